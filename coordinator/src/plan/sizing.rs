//! How large splits, tasks and buckets are. No choice here changes an answer.
//!
//! Embedded, tasks are small, so that the threads end each stage together. On a cluster every task writes objects that
//! every later task reads from, so requests grow as the product of the two counts, and tasks are large.

use crate::options::Options;
use serde::{Deserialize, Serialize};
use shardiff_common::Sides;
use shardiff_common::memory::process;
use shardiff_common::split::Split;
use shardiff_common::staged::{Chunk, MAX_BUCKETS, Record};
use std::ops::Range;

const MIB: u64 = 1 << 20;
/// Past this many tasks in the scan, tasks grow instead.
const SCAN_TASKS: u64 = 2048;
/// Records of both sides in a bucket whose hash table fits a core's cache.
const BUCKET_ROWS: u64 = 24 << 10;
/// A split with more rows could not be cut, and would be read from its start for each batch of wanted rows. So it is
/// spooled.
pub const REREAD_ROWS: u64 = 32 << 20;

/// Runs of adjacent splits. One task scans a group, and one reads it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Groups {
    pub firsts: Vec<u32>,
    pub weights: Vec<u64>,
    splits: u32,
}

impl Groups {
    pub fn count(&self) -> u32 {
        self.firsts.len() as u32
    }

    pub fn splits(&self, group: u32) -> Range<u32> {
        self.firsts[group as usize]..self.firsts.get(group as usize + 1).copied().unwrap_or(self.splits)
    }
}

fn task_weight(options: &Options, total: u64) -> u64 {
    let (tasks, least) = if options.cluster { (16, 8 * MIB) } else { (options.threads as u64 * 24, MIB) };
    (total / tasks).clamp(least, 128 * MIB).max(total / SCAN_TASKS)
}

/// How many splits to ask a table for, and how large, when the two tables store this many bytes.
pub fn splits(options: &Options, stored: u64) -> (usize, u64) {
    let bytes = if stored == 0 { 128 * MIB } else { task_weight(options, stored).max(16 * MIB) };
    (if options.cluster { 8 } else { options.threads }, bytes)
}

pub fn groups(options: &Options, splits: Sides<&[Split]>, remote: bool) -> Sides<Groups> {
    // Rows cost time however well they are compressed, and so does opening a file.
    let weight = |split: &Split| split.bytes.max(split.guess.rows * 8) + if remote { MIB / 2 } else { MIB / 32 };
    let limit = task_weight(options, splits.source.iter().chain(splits.target).map(weight).sum());
    splits.map(|splits| {
        let mut groups = Groups { splits: splits.len() as u32, ..Groups::default() };
        for (number, split) in (0..).zip(splits) {
            match groups.weights.last_mut() {
                // A guessed start opens a group, so that a wrong guess costs only that task.
                Some(held) if *held + weight(split) / 2 <= limit && !split.continues && !split.spooled => {
                    *held += weight(split)
                }
                _ => {
                    groups.firsts.push(number);
                    groups.weights.push(weight(split));
                }
            }
        }
        groups
    })
}

fn rows(splits: Sides<&[Split]>) -> u64 {
    splits.source.iter().chain(splits.target).map(|split| split.guess.rows).sum()
}

pub fn buckets(options: &Options, splits: Sides<&[Split]>) -> u32 {
    // The coordinator holds one index entry for each bucket of each object.
    let object_bytes = if options.cluster { 64 * MIB } else { 8 * MIB };
    let index_bytes = if options.cluster { 256 * MIB } else { process::INDEX.of(options.memory) as u64 };
    let affordable = index_bytes / size_of::<Chunk>() as u64 / (rows(splits) * Record::BYTES / object_bytes + 1);
    let wanted = (rows(splits) / BUCKET_ROWS).min(affordable.max(64));
    options.buckets.map_or(wanted, u64::from).clamp(1, MAX_BUCKETS.into()) as u32
}

pub fn match_bytes(options: &Options, splits: Sides<&[Split]>) -> u64 {
    let total = rows(splits) * Record::BYTES;
    match options {
        // Someone who counts out a few buckets means them to be the tasks.
        Options { buckets: Some(..=64), .. } => 1,
        Options { cluster: true, .. } => (total / 8).clamp(4 * MIB, 256 * MIB).max(total / 256),
        Options { threads, .. } => (total / (*threads as u64 * 12)).max(MIB),
    }
}
