//! Tasks, their outcomes, and the messages that carry them between the coordinator and a worker.

use crate::job::Job;
use crate::split::{Extent, Position, Split};
use crate::staged::{Piece, Spool, Want};
use crate::tally::Tally;
use crate::{Error, Side, Sides};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// One comparison of two tables. A run may hold several.
pub type JobId = u32;

/// One run of one task. No two share a number, across coordinator restarts too.
pub type AttemptId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Read splits, and stage a record for each row.
    Scan { side: Side, splits: Vec<Assigned> },
    /// Cancel equal rows, and ask for the pairs that are left.
    Match(Match),
    /// Read a few rows again, for the coordinator to look at.
    Sample(Sample),
    /// Read target rows again, and stage their cells for the task that will read their partners.
    Fetch(Reread),
    /// Read source rows again, and compare them with the staged `cells`.
    Compare { source: Reread, cells: Vec<Piece> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assigned {
    pub number: u32,
    pub split: Split,
    /// What the accepted scan kept of it, if it is spooled.
    pub spool: Vec<Spool>,
}

/// The first split of each group, for each side. A group is what one task scans, and later reads again.
pub type Groups = Arc<Sides<Vec<u32>>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Match {
    pub records: Sides<Vec<Piece>>,
    pub shard: Shard,
    pub groups: Groups,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shard {
    Buckets(Range<u32>),
    /// The rows with these numbers, which begin after `skip` records of each side's pieces.
    Rows {
        numbers: Range<u64>,
        skip: Sides<u64>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub side: Side,
    pub splits: Vec<Assigned>,
    /// Ascending.
    pub positions: Vec<Position>,
    /// Of the job's, ascending.
    pub columns: Vec<usize>,
    /// Longer text is cut.
    pub text_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reread {
    pub round: u8,
    pub splits: Vec<Assigned>,
    pub wants: Vec<Piece>,
    /// Wants that the coordinator picked itself.
    pub picked: Vec<Want>,
    /// The job's columns that this round compares, ascending. Pairs that differ elsewhere go to the next round.
    pub columns: Vec<usize>,
    pub groups: Groups,
}

/// How much text a sample keeps of each cell, in a row that shows so many. The manifest has all of it.
pub fn sample_bytes(cells: usize) -> usize {
    ((512 << 10) / cells.max(1)).clamp(1 << 10, 16 << 10)
}

/// One row, for samples and hints. Both lists follow the task's columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub position: Position,
    /// A column that may not be shown has the mask.
    pub cells: Vec<Option<String>>,
    pub hashes: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub tally: Tally,
    pub objects: Vec<Piece>,
    pub spools: Vec<Spool>,
    pub shown: Vec<Shown>,
    /// From a scan: the bytes that each split of a text file covered, by the split's number.
    pub extents: Vec<(u32, Extent)>,
    /// From a scan: its first split's start was guessed wrong, and all else here is void.
    pub unproved: bool,
    /// From a scan: columns that the plan lacks.
    pub new_columns: Vec<String>,
}

/// From the coordinator to a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// A job, before the first of its tasks.
    Job(JobId, Arc<Job>),
    /// The job has ended. Its number may come again, if it is planned again.
    Forget(JobId),
    /// The answer to one [`Message::Pull`].
    Run(AttemptId, JobId, Box<Task>),
    /// Its result is no longer wanted.
    Cancel(AttemptId),
    /// The run is over. The worker answers [`Message::Leave`] once it writes no more.
    End,
}

/// From a worker to the coordinator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// There is room for one more task.
    Pull,
    Heartbeat,
    Done(AttemptId, Box<Outcome>),
    Failed(AttemptId, Error),
    /// The worker has stopped on purpose, so its tasks are not to blame.
    Leave,
}
