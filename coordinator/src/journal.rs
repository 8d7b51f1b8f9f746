//! The journal, from which a restarted coordinator resumes: numbered objects in the run's staging folder.
//!
//! Each coordinator first writes a [`Header`] with the outcomes that it keeps, and then appends what it accepts. Every
//! write is conditional on its number being free, so a coordinator that has been replaced fails at its next write.
//! The run does not wait for writes: an outcome that a crash loses is only computed again.

use crate::fleet::Notice;
use crate::options::Options;
use crate::pipeline::{Accepted, Stage, TaskId};
use crate::plan::{Plan, SidePlan};
use serde::{Deserialize, Serialize};
use shardiff_common::job::Job;
use shardiff_common::task::Outcome;
use shardiff_common::{Class, Error, Result, Side, Sides};
use shardiff_storage::{Access, join};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Covers the version, the options, and every file's size and ETag.
    fingerprint: u128,
    pub seed: u64,
    pub found_columns: Sides<Vec<String>>,
    buckets: u32,
    match_bytes: u64,
    /// A database's plan names a snapshot, and cannot be made again.
    live: Sides<Option<SidePlan>>,
}

#[derive(Serialize, Deserialize)]
struct Object {
    header: Option<Header>,
    accepted: Accepted,
}

impl Header {
    pub fn new(plan: &Plan, options: &Options, found_columns: Sides<Vec<String>>) -> Result<Self> {
        let Job { seed, pairing, columns, filter, tables, buckets, .. } = &*plan.job;
        let sides = Sides::new(|side| match (&plan.sides[side], &options.inputs[side]) {
            (SidePlan { live: true, record, .. }, input) => (None, &record.location, &input.table, &input.query),
            (files, input) => (
                Some((&files.splits, &files.groups, &files.record, &tables[side].detail)),
                &files.record.location,
                &input.table,
                &input.query,
            ),
        });
        let asked = (shardiff_common::BUILD, format!("{:?}", options.comparison), options.buckets);
        let fingerprint = xxhash_rust::xxh3::xxh3_128(&encode(&(asked, pairing, columns, filter, sides))?);
        let live = plan.sides.as_ref().map(|side| side.live.then(|| side.clone()));
        Ok(Self { fingerprint, seed: *seed, found_columns, buckets: *buckets, match_bytes: plan.match_bytes, live })
    }

    /// What a run under this header did that still counts under `plan`, which has its seed and whose header is `new`.
    /// The plan takes over what those outcomes rest on.
    pub fn carry_over(self, mut accepted: Accepted, new: &Header, plan: &mut Plan) -> Option<Accepted> {
        if self.fingerprint != new.fingerprint {
            return None;
        }
        let job = Arc::make_mut(&mut plan.job);
        (job.buckets, plan.match_bytes) = (self.buckets, self.match_bytes);
        for (side, old) in Side::BOTH.into_iter().zip([self.live.source, self.live.target]) {
            let Some(old) = old else { continue };
            let scans = |id: &TaskId| id.stage == Stage::Scan && id.side == side;
            if accepted.iter().filter(|(id, _)| scans(id)).count() == old.groups.count() as usize {
                job.tables[side].splits = old.splits.len() as u32;
                plan.sides[side] = old;
            } else {
                // Its snapshot is gone, and rows of two snapshots must never mix.
                accepted.retain(|(id, _)| !scans(id));
            }
        }
        Some(accepted)
    }
}

fn encode(what: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(what).map_err(|error| Error::internal(format!("cannot encode the journal: {error}")))
}

/// The way to the writing thread, and the thread, which returns the next free number.
type Writer = (Sender<(TaskId, Outcome)>, JoinHandle<Result<u32>>);

pub struct Journal {
    access: Access,
    folder: String,
    next: u32,
    writer: Option<Writer>,
}

/// Marks the error of a coordinator that another has replaced. It must leave the workers and the staging alone.
pub fn is_replaced(error: &Error) -> bool {
    error.class == Class::Cancelled && error.message == REPLACED
}

const REPLACED: &str = "another coordinator has taken over this --run-id";

impl Journal {
    /// Opens a run's journal, and returns what its last coordinator had done.
    pub fn open(access: &Access, run_folder: &str) -> Result<(Self, Option<(Header, Accepted)>)> {
        let folder = join(run_folder, "journal");
        let numbered =
            |entry: shardiff_storage::Entry| Some((entry.location.rsplit('/').next()?.parse::<u32>().ok()?, entry));
        let (numbers, entries): (Vec<_>, Vec<_>) = access.list(&folder)?.into_iter().filter_map(numbered).unzip();
        let ranges: Vec<_> = entries.into_iter().map(|entry| (entry.clone(), 0..entry.size)).collect();
        let mut earlier: Option<(Header, Accepted)> = None;
        // Outcomes count only in an unbroken line from their header.
        let (mut next, mut unbroken) = (0, false);
        for (number, bytes) in numbers.into_iter().zip(access.read_many(&ranges)?) {
            let intact =
                bytes.split_last_chunk().filter(|(body, sum)| xxhash_rust::xxh3::xxh3_64(body).to_le_bytes() == **sum);
            match (intact.and_then(|(body, _)| postcard::from_bytes(body).ok()), &mut earlier) {
                (Some(Object { header: Some(header), accepted }), _) => {
                    (earlier, unbroken) = (Some((header, accepted)), true)
                }
                (Some(Object { accepted, .. }), Some((_, before))) if unbroken && number == next => {
                    before.extend(accepted)
                }
                _ => unbroken = false,
            }
            next = number + 1;
        }
        Ok((Self { access: access.fork(), folder, next, writer: None }, earlier))
    }

    /// Takes the run over, and returns a number that no other coordinator of it has. A failed write aborts the run.
    pub fn begin(&mut self, header: Header, accepted: Accepted, abort: Sender<Notice>) -> Result<u32> {
        self.flush()?;
        let (access, folder, epoch) = (self.access.clone(), self.folder.clone(), self.next);
        write(&access, &folder, epoch, &Object { header: Some(header), accepted })?;
        let (sender, entries) = channel();
        let writer = std::thread::spawn(move || {
            let mut next = epoch + 1;
            while let Ok(first) = entries.recv() {
                let object = Object { header: None, accepted: [first].into_iter().chain(entries.try_iter()).collect() };
                write(&access, &folder, next, &object)
                    .inspect_err(|error| drop(abort.send(Notice::Abort(error.clone()))))?;
                next += 1;
            }
            // One more write proves that no other coordinator has begun since the last.
            write(&access, &folder, next, &Object { header: None, accepted: Vec::new() }).map(|()| next + 1)
        });
        self.writer = Some((sender, writer));
        Ok(epoch)
    }

    pub fn record(&self, id: TaskId, outcome: Outcome) {
        // If the writer has failed, it has said so.
        self.writer.iter().zip([outcome]).for_each(|((entries, _), outcome)| drop(entries.send((id, outcome))));
    }

    /// Waits until all is written, and fails if the run is no longer this coordinator's.
    pub fn flush(&mut self) -> Result<()> {
        if let Some((entries, writer)) = self.writer.take() {
            drop(entries);
            self.next = writer.join().map_err(|_| Error::internal("the journal's writer failed"))??;
        }
        Ok(())
    }
}

fn write(access: &Access, folder: &str, number: u32, object: &Object) -> Result<()> {
    let mut bytes = encode(object)?;
    bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
    if !access.put_new(&join(folder, &format!("{number:08}")), vec![bytes.into()])? {
        return Err(Error::new(Class::Cancelled, REPLACED));
    }
    tracing::info!(number, outcomes = object.accepted.len(), "wrote the journal");
    Ok(())
}
