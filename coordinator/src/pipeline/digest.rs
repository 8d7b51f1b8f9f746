//! What the pipeline does for a side that is a fingerprint: its counts are given, and the sums say which rows differ.

use crate::plan::Plan;
use shardiff_common::fingerprint::{Difference, Sums};
use shardiff_common::staged::Record;
use shardiff_common::tally::Tally;
use shardiff_common::task::{Match, Shard};
use shardiff_common::{Side, Sides};
use std::borrow::Cow;

pub fn count_given(plan: &Plan, tally: &mut Tally) {
    for (side, fingerprint) in Side::BOTH.into_iter().filter_map(|side| Some((side, plan.fingerprints[side].as_ref()?)))
    {
        (tally.sides[side].staged, tally.sides[side].null_keys) = (fingerprint.rows, fingerprint.null_keys);
    }
}

/// Once the scan has ended. A table with no splits has had no task.
pub fn sums<'a>(plan: &'a Plan, tally: &'a Tally, side: Side) -> Cow<'a, Sums> {
    let known = tally.sides[side].sums.as_deref().or(plan.fingerprints[side].as_ref().map(|it| &it.sums));
    known.map_or_else(|| Cow::Owned(Sums::new(plan.job.digest.as_ref().map_or(1, |it| it.capacity))), Cow::Borrowed)
}

pub fn difference(plan: &Plan, tally: &Tally) -> Option<Difference> {
    plan.job.digest.as_ref().filter(|digest| !digest.makes)?;
    let sums = Sides::new(|side| sums(plan, tally, side));
    Difference::between(sums.as_ref().map(AsRef::as_ref), tally.sides.as_ref().map(|side| side.staged))
}

/// The task, with the differing rows whose keys are in its buckets.
pub fn with_surplus(task: Match, plan: &Plan, difference: &Option<Difference>) -> Match {
    let (Some(Shard::Buckets(buckets)), Some(Difference { surplus, .. })) = (task.shard, difference) else {
        return task;
    };
    let bucket = |key: u64| Record { key: key << 3, ..Record::default() }.bucket(plan.job.buckets) as u32;
    let [start, end] = [buckets.start, buckets.end].map(|first| surplus.partition_point(|row| bucket(row.key) < first));
    Match { surplus: Some(bytemuck::cast_slice(&surplus[start..end]).to_vec()), ..task }
}
