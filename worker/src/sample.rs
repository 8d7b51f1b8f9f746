//! The sample stage: rows as text, for samples and hints. Values leave a worker only through [`text`].

use crate::attempt::Attempt;
use crate::reread;
use crate::sorted::Sorted;
use arrow_array::ArrayRef;
use shardiff_common::memory::slot;
use shardiff_common::report::MASK;
use shardiff_common::staged::Want;
use shardiff_common::tally::{admit_samples, text_weight};
use shardiff_common::task::{Outcome, Sample, SampleRow};
use shardiff_common::{Result, Side, Sides};
use shardiff_values::value::{Number, Value};

pub fn run(attempt: &Attempt, task: &Sample) -> Result<Outcome> {
    let (side, columns) = (task.side(), task.columns());
    let wants = task.positions.iter().map(|&position| Want::lone(position, 0));
    let (mut sampled, mut weight) = (Vec::new(), 0);
    reread::rows(attempt, side, &task.splits, &mut Sorted::in_memory(wants.collect()), &columns, |wants, arrays| {
        let first = sampled.len();
        sampled.extend(wants.iter().map(|want| SampleRow { position: want.position, ..SampleRow::default() }));
        for (&number, cells) in columns.iter().zip(&arrays) {
            let column = &attempt.context.columns[number];
            for (row, hash) in column.rule.hashes(side, cells, &column.seed)?.into_iter().enumerate() {
                sampled[first + row].hashes.push(hash);
                let text = text(attempt, side, number, cells, row, task.text_bytes as usize)?;
                weight += text_weight([&text]);
                sampled[first + row].cells.push(text);
            }
            admit_samples(weight, slot::SAMPLES.of(attempt.ceiling))?;
        }
        Ok(())
    })?;
    Ok(Outcome { sampled, ..Outcome::default() })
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
    Ok(attempt.context.columns[column].rule.show(side, cells, row)?.map(|text| cut(text, 0, bytes)))
}

/// Both sides of a changed cell, shown so that they look different.
pub fn change(
    attempt: &Attempt,
    column: usize,
    cells: Sides<&ArrayRef>,
    row: usize,
    bytes: usize,
) -> Result<Sides<Option<String>>> {
    let mut texts = Sides::try_new(|side| text(attempt, side, column, cells[side], row, usize::MAX))?;
    if texts.source == texts.target && attempt.job.shows(column) {
        // A float32's shortest digits may be those of the double that it was rounded from.
        for side in Side::BOTH {
            let stored = attempt.context.columns[column].rule.stored(side, cells[side], row)?;
            if let Value::Number(Number::Float { value, .. }) = stored {
                texts[side] = Value::float(value, 64).show();
            }
        }
    }
    Ok(cut_both(texts, bytes))
}

/// Keeps about `bytes` of each text, round the first place where they differ.
pub fn cut_both(texts: Sides<Option<String>>, bytes: usize) -> Sides<Option<String>> {
    let mut start = 0;
    if let (Some(source), Some(target)) = (&texts.source, &texts.target) {
        let shared = source.bytes().zip(target.bytes()).take_while(|(a, b)| a == b).count();
        if source.len().max(target.len()) > bytes && shared > bytes / 2 {
            start = source.floor_char_boundary(shared - bytes / 2);
        }
    }
    texts.map(|text| text.map(|text| cut(text, start, bytes)))
}

fn cut(text: String, start: usize, bytes: usize) -> String {
    if start == 0 && text.len() <= bytes {
        return text;
    }
    let end = text.floor_char_boundary(start + bytes);
    let dots = |cut: bool| if cut { "…" } else { "" };
    format!("{}{}{} ({} bytes)", dots(start > 0), &text[start..end], dots(end < text.len()), text.len())
}
