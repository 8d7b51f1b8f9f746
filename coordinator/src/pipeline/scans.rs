//! Proving the scan. A split in the middle of a text file starts at a guess, and its outcome counts only once the
//! split before it is known to have ended exactly there.

use super::{Accepted, TaskId};
use crate::plan::Plan;
use shardiff_common::error::place;
use shardiff_common::split::{Seam, Split};
use shardiff_common::staged::Spool;
use shardiff_common::task::{Assigned, Outcome};
use shardiff_common::{Error, Result, Side, Sides};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Scans(Sides<SideScans>);

#[derive(Default)]
struct SideScans {
    /// Outcomes by group, waiting for the group before them.
    waiting: BTreeMap<u32, Outcome>,
    /// Where each proved group ended.
    ends: BTreeMap<u32, Seam>,
    /// Splits whose guess was wrong.
    starts: BTreeMap<u32, Seam>,
    spools: BTreeMap<u32, Vec<Spool>>,
    /// By the split that met them, so that their order is the table's.
    new_columns: BTreeMap<u32, Vec<String>>,
}

impl Scans {
    /// Returns the outcomes that now count, and a task that must run again.
    pub fn accept(&mut self, plan: &Plan, id: TaskId, outcome: Outcome) -> Result<(Accepted, Option<TaskId>)> {
        let (side, scans) = (&plan.sides[id.side], &mut self.0[id.side]);
        scans.waiting.insert(id.index, outcome);
        let mut proved = Vec::new();
        for index in id.index..side.groups.count() {
            let first = side.groups.splits(index).start;
            let split = &side.splits[first as usize];
            let before = if !split.continues { Some(Seam::default()) } else { scans.ends.get(&(index - 1)).copied() };
            let Some((mut seam, mut outcome)) = before.and_then(|seam| Some((seam, scans.waiting.remove(&index)?)))
            else {
                break;
            };
            let began = outcome.receipt.extents.get(&first).map(|extent| extent.begin);
            if outcome.receipt.unproved || (split.continues && began != Some(seam.offset)) {
                if !split.continues || scans.starts.insert(first, seam).is_some() {
                    return Err(Error::internal(
                        place(&split.path) + format!(": its splits do not meet at byte {}", seam.offset),
                    ));
                }
                return Ok((proved, Some(TaskId { index, proved: true, ..id })));
            }
            for (number, extent) in &outcome.receipt.extents {
                seam = seam.after(&side.splits[*number as usize], *extent);
            }
            scans.ends.insert(index, seam);
            outcome.receipt.spools.drain(..).for_each(|spool| scans.spools.entry(spool.split).or_default().push(spool));
            scans.new_columns.insert(first, std::mem::take(&mut outcome.receipt.new_columns));
            proved.push((TaskId { index, proved: false, ..id }, outcome));
        }
        Ok((proved, None))
    }

    pub fn assigned(&self, plan: &Plan, side: Side, number: u32) -> Assigned {
        let (split, scans) = (&plan.sides[side].splits[number as usize], &self.0[side]);
        Assigned {
            number,
            split: Split { seam: scans.starts.get(&number).copied(), ..split.clone() },
            spool: scans.spools.get(&number).cloned().unwrap_or_default(),
        }
    }

    pub fn new_columns(&self) -> Option<Sides<Vec<String>>> {
        let distinct =
            |scans: &SideScans| indexmap::IndexSet::<_>::from_iter(scans.new_columns.values().flatten().cloned());
        Some(self.0.as_ref().map(|scans| Vec::from_iter(distinct(scans))))
            .filter(|columns| columns.any(|names| !names.is_empty()))
    }
}
