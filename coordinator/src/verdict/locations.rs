//! Where the differing rows are: by partition folder, or else by file.

use crate::mask::Mask;
use crate::plan::Plan;
use shardiff_common::report::Location;
use shardiff_common::tally::{SplitTally, Tally};
use shardiff_common::{Side, Sides};
use std::collections::BTreeMap;

/// For each side.
const LISTED: usize = 20;

pub struct Places<'a> {
    mask: &'a Mask,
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
        Self { mask: &plan.mask, counts }
    }

    /// A location as it may be shown.
    pub fn show(&self, location: &str) -> String {
        self.mask.path(location)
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
