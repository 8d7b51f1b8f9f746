//! Rows as text, for samples and hints. Values leave a worker only through [`text`].

use crate::attempt::Attempt;
use crate::reread;
use crate::sorted::Sorted;
use arrow_array::ArrayRef;
use shardiff_common::report::MASK;
use shardiff_common::staged::Want;
use shardiff_common::task::{Outcome, Show, Shown};
use shardiff_common::{Result, Side};

pub fn run(attempt: &Attempt, task: &Show) -> Result<Outcome> {
    let wants = task.positions.iter().map(|&position| Want { position, ..Want::default() });
    let mut shown = Vec::new();
    reread::rows(
        attempt,
        task.side,
        &task.splits,
        &mut Sorted::in_memory(wants.collect()),
        &task.columns,
        |wants, arrays| {
            let first = shown.len();
            shown.extend(wants.iter().map(|want| Shown { position: want.position, ..Shown::default() }));
            for (&number, cells) in task.columns.iter().zip(&arrays) {
                let column = &attempt.context.columns[number];
                for (row, hash) in column.rule.hashes(task.side, cells, &column.seed)?.into_iter().enumerate() {
                    shown[first + row].hashes.push(hash);
                    shown[first + row].cells.push(text(attempt, task.side, number, cells, row, task.text_bytes)?);
                }
            }
            Ok(())
        },
    )?;
    Ok(Outcome { shown, ..Outcome::default() })
}

/// A cell of one of the job's columns, or the mask if its values may not be shown.
pub fn text(
    attempt: &Attempt,
    side: Side,
    column: usize,
    cells: &ArrayRef,
    row: usize,
    bytes: usize,
) -> Result<Option<String>> {
    if !attempt.job.shows(column) {
        return Ok(Some(MASK.into()));
    }
    Ok(attempt.context.columns[column].rule.show(side, cells, row)?.map(|text| cut(text, bytes)))
}

pub fn cut(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        text
    } else {
        format!("{}… ({} bytes)", &text[..text.floor_char_boundary(bytes)], text.len())
    }
}
