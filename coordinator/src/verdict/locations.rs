//! Where the differing rows are: by partition folder, or else by file.

use crate::plan::Plan;
use shardiff_common::report::{Location, MASK};
use shardiff_common::tally::{SplitTally, Tally};
use shardiff_common::{Side, Sides, names};
use std::collections::BTreeMap;

/// For each side.
const LISTED: usize = 20;

pub struct Places<'a> {
    plan: &'a Plan,
    pub counts: Sides<BTreeMap<&'a str, SplitTally>>,
}

impl<'a> Places<'a> {
    pub fn new(plan: &'a Plan, tally: &Tally) -> Self {
        let counts = Sides::new(|side| {
            let mut counts: BTreeMap<&str, SplitTally> = BTreeMap::new();
            for (number, split) in &tally.sides[side].splits {
                counts.entry(&plan.sides[side].splits[*number as usize].location).or_default().merge(*split);
            }
            counts
        });
        Self { plan, counts }
    }

    /// A location as it may be shown. A partition folder's name holds a value, which may be masked.
    pub fn show(&self, location: &str) -> String {
        let is_masked =
            |name: &str| self.plan.masked.iter().any(|masked| names::position(&decode(name), &[masked]).is_some());
        // Iceberg names a partition that is derived from a column `COLUMN_day`, `COLUMN_trunc` and so on.
        let is_masked = |name: &str| is_masked(name) || name.match_indices('_').any(|(at, _)| is_masked(&name[..at]));
        let folders = location.split('/').map(|folder| match folder.split_once('=') {
            Some((name, _)) if self.plan.job.samples == 0 || is_masked(name) => format!("{name}={MASK}"),
            _ => folder.to_owned(),
        });
        folders.collect::<Vec<_>>().join("/")
    }

    pub fn worst(&self) -> Vec<Location> {
        let mut worst = Vec::new();
        for side in Side::BOTH {
            let mut places: Vec<_> = self.counts[side]
                .iter()
                .map(|(path, counts)| (path, counts.rows, counts.changed + counts.lone))
                .collect();
            places.sort_by_key(|(.., differing)| std::cmp::Reverse(*differing));
            let places = places.into_iter().filter(|(.., differing)| *differing > 0).take(LISTED);
            worst.extend(places.map(|(path, rows, differing)| Location {
                side,
                path: self.show(path),
                rows,
                differing,
            }));
        }
        worst.sort_by_key(|location| std::cmp::Reverse(location.differing));
        worst
    }
}

pub fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
