//! Whether two text tables can be matched by the bytes of their lines, and whether that is likely to pay.

use super::trial::Trial;
use super::{SidePlan, Tables};
use shardiff_common::job::{Job, Pairing};
use shardiff_common::{Side, Sides};
use std::collections::HashMap;

/// Smaller tables are compared in about the time that the trial takes.
const LEAST_BYTES: u64 = 1 << 20;

pub fn may_serve(tables: &Tables, job: &Job, sides: &Sides<SidePlan>) -> bool {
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
    sound && large && !values.is_empty()
}

/// Whether the tables' first rows have no repeated key with two lines, and few keys whose lines differ.
pub fn pay(job: &Job, trial: &Sides<Trial>) -> bool {
    let mut lines = Sides::new(|side| HashMap::with_capacity(trial[side].keys.len()));
    for side in Side::BOTH {
        for (row, (&key, line)) in (0..).zip(trial[side].keys.iter().zip(&trial[side].lines)) {
            let key = if job.pairing == Pairing::Position { row } else { key };
            if *lines[side].entry(key).or_insert(line) != line {
                return false;
            }
        }
    }
    let pairs = lines.source.iter().filter_map(|(key, line)| Some(lines.target.get(key)? == line));
    let (shared, unequal) = pairs.fold((0, 0), |(shared, unequal), equal| (shared + 1, unequal + u32::from(!equal)));
    unequal <= 1 || unequal * 5 <= shared
}
