//! A look at both tables' first rows, which shows whether a shortcut is likely to pay. It decides no answer.

use super::{SidePlan, Tables, peek};
use arrow_array::ArrayRef;
use shardiff_common::job::{Column, Job};
use shardiff_common::{Result, Side, Sides};
use shardiff_formats::{Places, Sink};
use shardiff_values::hash::Seed;
use std::ops::ControlFlow;

/// Of each side. Two shuffled tables of ten million rows have about sixty keys in common among so many.
const ROWS: usize = 24 << 10;

/// The hashes of one side's first rows.
#[derive(Default)]
pub struct Trial {
    pub keys: Vec<u64>,
    /// Empty unless the table is text.
    pub lines: Vec<u64>,
}

/// None if those rows have a fault, which is the scan's to report.
pub fn take(tables: &Tables, job: &Job, sides: &Sides<SidePlan>) -> Option<Sides<Trial>> {
    let columns = job.prepare().ok()?;
    let of_side = |side| -> Result<Trial> {
        let mut taker = Taker { side, columns: &columns, seed: job.line_seed(), trial: Trial::default(), first: 0 };
        let keys: Vec<_> = job.columns[..job.keys()].iter().map(|pair| pair.at[side]).collect();
        peek::first_split(tables, job, side, &sides[side].splits[0], &keys, &mut taker)?;
        taker.trial.keys.truncate(ROWS);
        Ok(taker.trial)
    };
    Sides::try_new(of_side).ok()
}

struct Taker<'a> {
    side: Side,
    columns: &'a [Column],
    seed: Seed,
    trial: Trial,
    /// The window's first row.
    first: usize,
}

impl Sink for Taker<'_> {
    fn lines(&mut self, lines: &mut dyn Iterator<Item = &[u8]>) {
        self.trial.lines.extend(lines.map(|line| self.seed.long(line)));
    }

    fn begin(&mut self, places: Places) -> Result<()> {
        self.first = self.trial.keys.len();
        self.trial.keys.resize(self.first + places.len(), 0);
        Ok(())
    }

    fn cells(&mut self, offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        self.columns[first..].iter().zip(arrays).try_for_each(|(column, cells)| {
            let sums = &mut self.trial.keys[self.first + offset..][..cells.len()];
            column.rule.add_hashes(self.side, cells, &column.seed, sums).map(drop)
        })
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        Ok(if self.trial.keys.len() < ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }
}
