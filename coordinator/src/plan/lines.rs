//! Whether two text tables can be matched by the bytes of their lines, and whether that is likely to pay.

use super::{SidePlan, Tables, peek};
use arrow_array::ArrayRef;
use shardiff_common::job::{Column, Job, Pairing};
use shardiff_common::{Result, Side, Sides};
use shardiff_formats::{Places, Sink};
use shardiff_values::hash::Seed;
use std::collections::HashMap;
use std::ops::ControlFlow;

/// Smaller tables are compared in about the time that the trial takes.
const LEAST_BYTES: u64 = 1 << 20;
/// Of each side. Two shuffled tables of ten million rows have about sixty keys in common among so many.
const TRIAL_ROWS: usize = 24 << 10;

pub fn serve(tables: &Tables, job: &Job, sides: &Sides<SidePlan>) -> bool {
    let values = &job.columns[job.values()];
    let forms =
        Sides::new(|side| tables.tables[side].line_form(&Vec::from_iter(values.iter().map(|pair| pair.at[side]))));
    let sound = forms.source.is_some()
        && forms.source == forms.target
        && values.iter().all(|pair| pair.spec.is_symmetric())
        // Without a key, rows that are spelled in two ways would never meet.
        && job.pairing != Pairing::Keyless
        && sides.all(|side| side.splits.iter().all(|split| !split.spooled));
    let large = sides.all(|side| side.splits.iter().map(|split| split.bytes).sum::<u64>() >= LEAST_BYTES);
    // A fault in the first rows is the scan's to report.
    sound && large && !values.is_empty() && mostly_equal(tables, job, sides).unwrap_or(false)
}

/// Whether the tables' first rows have no repeated key with two lines, and few keys whose lines differ.
fn mostly_equal(tables: &Tables, job: &Job, sides: &Sides<SidePlan>) -> Result<bool> {
    let (keys, mut lines) = (job.prepare()?, Sides::<HashMap<u64, u64>>::default());
    for side in Side::BOTH {
        let mut trial =
            Trial { side, columns: &keys, seed: job.line_seed(), keys: Vec::new(), lines: Vec::new(), first: 0 };
        let columns: Vec<_> = job.columns[..job.keys()].iter().map(|pair| pair.at[side]).collect();
        peek::first_split(tables, job, side, &sides[side].splits[0], &columns, &mut trial)?;
        lines[side].reserve(trial.lines.len());
        for (row, (key, line)) in (0..).zip(trial.keys.into_iter().zip(trial.lines)) {
            let key = if job.pairing == Pairing::Position { row } else { key };
            if *lines[side].entry(key).or_insert(line) != line {
                return Ok(false);
            }
        }
    }
    let pairs = lines.source.iter().filter_map(|(key, line)| Some(lines.target.get(key)? == line));
    let (shared, unequal) = pairs.fold((0, 0), |(shared, unequal), equal| (shared + 1, unequal + u32::from(!equal)));
    Ok(unequal <= 1 || unequal * 5 <= shared)
}

/// The hashes of the first rows' keys and lines.
struct Trial<'a> {
    side: Side,
    columns: &'a [Column],
    seed: Seed,
    keys: Vec<u64>,
    lines: Vec<u64>,
    /// The window's first row.
    first: usize,
}

impl Sink for Trial<'_> {
    fn lines(&mut self, lines: &mut dyn Iterator<Item = &[u8]>) {
        self.lines.extend(lines.map(|line| self.seed.long(line)));
    }

    fn begin(&mut self, places: Places) -> Result<()> {
        self.first = self.keys.len();
        self.keys.resize(self.first + places.len(), 0);
        Ok(())
    }

    fn cells(&mut self, offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        self.columns[first..].iter().zip(arrays).try_for_each(|(column, cells)| {
            let sums = &mut self.keys[self.first + offset..][..cells.len()];
            column.rule.add_hashes(self.side, cells, &column.seed, sums).map(drop)
        })
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        Ok(if self.keys.len() < TRIAL_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }
}
