//! Tasks, their outcomes, and the messages that carry them. `proto/shardiff.proto` defines and describes them.

use crate::job::Job;
use crate::split::Position;
use crate::staged::{Lane, Piece, Want};
use crate::tally::Tally;
pub use crate::wire::from_coordinator::Order;
pub use crate::wire::from_worker::Message;
pub use crate::wire::r#match::Shard;
pub use crate::wire::run::Task;
pub use crate::wire::{Assigned, Buckets, Failed, Match, NewJob, Receipt, Reread, Rows, Run, Sample, Scan, Walk};
use crate::{Error, Result, Sides};
use serde::{Deserialize, Serialize};

/// One comparison of two tables. A run may hold several.
pub type JobId = u32;

/// A table's rounds of `--settle` take these two numbers beside its own by turns, since each reads what the last staged.
pub const ROUNDS: [JobId; 2] = [1 << 30, 1 << 31];

/// The number of the first job on this one's tables.
pub fn first_job(job: JobId) -> JobId {
    job % ROUNDS[0]
}

/// One run of one task. No two share a number, across coordinator restarts too.
pub type AttemptId = u64;

impl NewJob {
    pub fn new(number: JobId, job: &Job) -> Result<Self> {
        let job = postcard::to_stdvec(job).map_err(|error| Error::internal(format!("cannot encode a job: {error}")))?;
        Ok(Self { number, job: job.into() })
    }

    pub fn open(&self) -> Result<Job> {
        postcard::from_bytes(&self.job).map_err(|error| Error::internal(format!("cannot decode a job: {error}")))
    }
}

impl Match {
    pub fn records(&self) -> Sides<&[Piece]> {
        Sides { source: &self.source, target: &self.target }
    }

    /// Its entries in these lanes.
    pub fn listed(&self, lanes: &[Lane]) -> Vec<Piece> {
        self.entries.iter().filter(|piece| lanes.contains(&piece.lane)).cloned().collect()
    }
}

impl Sample {
    pub fn columns(&self) -> Vec<usize> {
        self.columns.iter().map(|&column| column as usize).collect()
    }
}

impl Reread {
    pub fn columns(&self) -> Vec<usize> {
        self.columns.iter().map(|&column| column as usize).collect()
    }

    pub fn picked(&self) -> &[Want] {
        bytemuck::cast_slice(&self.picked)
    }
}

/// How much text a sample keeps of each cell, in a row that shows so many. The manifest has all of it.
pub fn sample_bytes(cells: usize) -> usize {
    ((512 << 10) / cells.max(1)).clamp(1 << 10, 16 << 10)
}

/// One row, for samples and hints. Both lists follow the task's columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleRow {
    pub position: Position,
    /// A column that may not be shown has the mask.
    pub cells: Vec<Option<String>>,
    pub hashes: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub tally: Tally,
    pub sampled: Vec<SampleRow>,
    pub receipt: Receipt,
}

impl Outcome {
    pub fn new(tally: Tally, objects: Vec<Piece>) -> Self {
        Self { tally, sampled: Vec::new(), receipt: Receipt { objects, ..Receipt::default() } }
    }
}

/// What a worker tells the coordinator. On a cluster a message goes by gRPC, and an outcome by Arrow Flight.
#[derive(Clone, Debug, PartialEq)]
pub enum Said {
    Message(Message),
    Done(AttemptId, Box<Outcome>),
}

impl Said {
    pub const PULL: Self = Self::Message(Message::Pull(()));
    pub const HEARTBEAT: Self = Self::Message(Message::Heartbeat(()));
    pub const LEAVE: Self = Self::Message(Message::Leave(()));

    pub fn failed(attempt: AttemptId, error: Error) -> Self {
        Self::Message(Message::Failed(Failed { attempt, error }))
    }
}
