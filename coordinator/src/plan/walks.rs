//! Whether to scan two tables side by side, as pays when they are in about one order, and in which stretches.

use super::SidePlan;
use super::trial::Trial;
use crate::options::Options;
use shardiff_common::job::{Job, Pairing};
use shardiff_common::{Side, Sides};
use std::collections::HashMap;
use std::ops::Range;

/// The records of smaller tables are matched in about the time that the trial takes.
const LEAST_ROWS: u64 = 200_000;
/// A task holds the source's records of its stretch, and a longer one would seldom fit.
const STRETCH_ROWS: u64 = 8 << 20;
/// A bucket with more keys might not be matched in memory.
const BUCKET_ROWS: u64 = 1 << 20;
/// The two sides' stretches may end apart by one part in so many of their length.
const OVERHANG: f64 = 8.0;

/// The splits of both tables that one task reads.
pub type Stretch = Sides<Range<u32>>;

/// None if the tables cannot be walked, or cannot be cut alike into enough stretches.
pub fn stretches(options: &Options, job: &Job, sides: &Sides<SidePlan>) -> Option<Vec<Stretch>> {
    // A repeated key has the job start again, which must not read a database twice.
    let is_file = |side: &SidePlan| !side.live && side.splits.iter().all(|split| !split.spooled);
    let before = sides.as_ref().map(|side| {
        let ends = side.splits.iter().scan(0, |rows, split| {
            *rows += split.guess.rows;
            Some(*rows)
        });
        Vec::from_iter([0].into_iter().chain(ends))
    });
    let rows = before.as_ref().map(|before| before[before.len() - 1]);
    let fits = rows.all(|rows| (LEAST_ROWS..BUCKET_ROWS * u64::from(job.buckets)).contains(rows));
    if !matches!(job.pairing, Pairing::Key(_)) || !sides.all(is_file) || !fits {
        return None;
    }
    let depths = Sides::new(|side| Vec::from_iter(before[side].iter().map(|&n| n as f64 / rows[side] as f64)));
    let stretches = cut(&depths, &sides.source.groups.firsts[1..]);
    let length =
        |Stretch { source, .. }: &Stretch| before.source[source.end as usize] - before.source[source.start as usize];
    let enough = stretches.len() >= if options.cluster { 2 } else { options.threads };
    (enough && stretches.iter().all(|stretch| length(stretch) <= STRETCH_ROWS)).then_some(stretches)
}

/// `depths` say how far into its table each split begins, and end with 1. A stretch ends at one of the source's
/// `offered` splits where one of the target's begins about as far in.
fn cut(depths: &Sides<Vec<f64>>, offered: &[u32]) -> Vec<Stretch> {
    let mut cuts = vec![Sides::new(|_| 0)];
    for &source in offered {
        let (depth, last) = (depths.source[source as usize], cuts[cuts.len() - 1]);
        let after = depths.target.partition_point(|&other| other < depth).clamp(1, depths.target.len() - 1);
        let apart = |target: usize| (depths.target[target] - depth).abs();
        let target = if apart(after - 1) < apart(after) { after - 1 } else { after };
        if apart(target) * OVERHANG <= depth - depths.source[last.source as usize] && target as u32 > last.target {
            cuts.push(Sides { source, target: target as u32 });
        }
    }
    cuts.push(depths.as_ref().map(|depths| depths.len() as u32 - 1));
    cuts.windows(2).map(|ends| Sides::new(|side| ends[0][side]..ends[1][side])).collect()
}

/// Whether no key repeats in the tables' first rows, and most of the target's follow the row that they do in the source.
pub fn pay(trial: &Sides<Trial>) -> bool {
    let numbers = trial.as_ref().map(|trial| HashMap::<_, _>::from_iter(trial.keys.iter().zip(0usize..)));
    let follows =
        |keys: &&[u64]| numbers.source.get(&keys[0]).and_then(|at| trial.source.keys.get(at + 1)) == Some(&keys[1]);
    let shorter = trial.source.keys.len().min(trial.target.keys.len());
    Side::BOTH.into_iter().all(|side| numbers[side].len() == trial[side].keys.len())
        && trial.target.keys.windows(2).filter(follows).count() * 2 > shorter
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_cover_every_split_once_and_end_where_both_sides_do() {
        let even = |splits: u32| Vec::from_iter((0..=splits).map(|n| f64::from(n) / f64::from(splits)));
        for (source, target, least) in [(20, 80, 20), (80, 20, 20), (24, 25, 6), (7, 1, 1), (1, 7, 1)] {
            let stretches = cut(&Sides { source: even(source), target: even(target) }, &Vec::from_iter(1..source));
            assert!(stretches.len() >= least, "{stretches:?}");
            for (side, splits) in [(Side::Source, source), (Side::Target, target)] {
                assert!(stretches.iter().flat_map(|stretch| stretch[side].clone()).eq(0..splits));
            }
        }
    }
}
