//! Dividing the staged records among match tasks.

use crate::plan::Plan;
use shardiff_common::Sides;
use shardiff_common::job::Pairing;
use shardiff_common::staged::{self, Groups, Piece, Record};
use shardiff_common::task::{Buckets, Match, Rows, Shard};
use std::ops::Range;

/// Each match task makes a request to every object of records. S3 serves this many in two minutes.
const REQUESTS: u64 = 600_000;

/// The shards, each with its number of records.
pub fn cut<'a>(plan: &Plan, objects: impl Iterator<Item = &'a Piece>) -> Vec<(Shard, u64)> {
    let per_task = (plan.match_bytes / Record::BYTES).max(1);
    if plan.job.pairing == Pairing::Position {
        let mut rows = Sides::<u64>::default();
        objects.for_each(|object| rows[object.lane.side()] += object.bytes() / Record::BYTES);
        let rows = rows.source.max(rows.target);
        let step = (per_task / 2).max(rows.div_ceil(plan.job.buckets.into())).max(1);
        let shard = |start: u64| (Shard::Rows(Rows { start, end: rows.min(start + step), ..Rows::default() }), step);
        return (0..rows).step_by(step as usize).map(shard).collect();
    }
    let mut rows = vec![0; plan.job.buckets as usize];
    let mut count = 0;
    for (chunk, span) in objects.inspect(|_| count += 1).flat_map(Piece::spans) {
        rows[chunk.part as usize] += (span.end - span.start).div_ceil(Record::BYTES);
    }
    let most_tasks = (REQUESTS / count.max(1)).max(64);
    let per_task = if plan.job.remote { per_task.max(rows.iter().sum::<u64>() / most_tasks) } else { per_task };
    let mut shards: Vec<(Buckets, u64)> = Vec::new();
    for (bucket, rows) in (0..).zip(rows).filter(|(_, rows)| *rows > 0) {
        match shards.last_mut() {
            Some((buckets, held)) if *held + rows / 2 < per_task => (buckets.end, *held) = (bucket + 1, *held + rows),
            _ => shards.push((Buckets { start: bucket, end: bucket + 1 }, rows)),
        }
    }
    shards.into_iter().map(|(buckets, rows)| (Shard::Buckets(buckets), rows)).collect()
}

/// `records` are each side's objects, in row order.
pub fn task<'a>(
    shard: &Shard,
    records: Sides<impl Iterator<Item = &'a Piece>>,
    met: impl Iterator<Item = &'a Piece>,
    groups: Groups,
) -> Match {
    let met =
        if let Shard::Buckets(buckets) = shard { staged::parts(met, buckets.start..buckets.end) } else { Vec::new() };
    let (shard, Sides { source, target }) = match *shard {
        Shard::Buckets(Buckets { start, end }) => (*shard, records.map(|objects| staged::parts(objects, start..end))),
        Shard::Rows(rows) => {
            let found = records.map(|objects| covering(objects, rows.start * Record::BYTES..rows.end * Record::BYTES));
            let skip = found.as_ref().map(|(_, skip)| skip / Record::BYTES);
            (
                Shard::Rows(Rows { skip_source: skip.source, skip_target: skip.target, ..rows }),
                found.map(|(pieces, _)| pieces),
            )
        }
    };
    Match { shard: Some(shard), source, target, met, groups, ..Match::default() }
}

/// The chunks that hold these bytes of the objects laid end to end, and how far into the first chunk they begin.
fn covering<'a>(objects: impl Iterator<Item = &'a Piece>, bytes: Range<u64>) -> (Vec<Piece>, u64) {
    let (mut pieces, mut skip, mut base) = (Vec::new(), 0, 0);
    for object in objects {
        let from = object.chunks.partition_point(|chunk| base + chunk.end <= bytes.start);
        let to = object.chunks.len().min(object.chunks.partition_point(|chunk| base + chunk.end < bytes.end) + 1);
        if from < to && base < bytes.end {
            let piece = object.slice(from..to);
            if pieces.is_empty() {
                skip = bytes.start - (base + piece.start);
            }
            pieces.push(piece);
        }
        base += object.bytes();
    }
    (pieces, skip)
}
