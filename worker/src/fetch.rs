//! The fetch stage: read the target's rows of unequal pairs, and stage their cells where their partners are.
//! The source's cells never move.

use crate::attempt::Attempt;
use crate::manifest::Manifest;
use crate::repair::Repair;
use crate::{cells, reread};
use shardiff_common::task::{Outcome, Reread};
use shardiff_common::{Result, Side};

pub fn run(attempt: &Attempt, task: &Reread) -> Result<Outcome> {
    // A manifest has the keys of extra rows, and its round compares every other column.
    let keys = if attempt.job.manifest { attempt.job.keys() } else { 0 };
    let columns: Vec<_> = (0..keys).chain(task.columns()).collect();
    let (mut writer, mut manifest) = (cells::Writer::new(attempt, task)?, Manifest::new(attempt));
    // A statement finds its row by the target's own spelling of the key.
    let (mut repair, unsent) = (Repair::new(attempt), if attempt.job.repair { 0 } else { keys });
    reread::rows(
        attempt,
        Side::Target,
        &task.splits,
        &mut reread::wants(attempt, task)?,
        &columns,
        |wants, arrays| {
            repair.lone(Side::Target, wants, &arrays)?;
            let (wants, arrays) = manifest.take_lone(Side::Target, wants, arrays)?;
            writer.push(&wants, &arrays[unsent..])
        },
    )?;
    Ok(Outcome::new(Default::default(), [writer.finish()?, manifest.finish()?, repair.finish()?].concat()))
}
