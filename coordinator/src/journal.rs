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
use shardiff_common::report::Note;
use shardiff_common::task::Outcome;
use shardiff_common::{Class, Error, Result, Side, Sides};
use shardiff_storage::{Access, Entry, is_secret, join};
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

/// What one object holds, before its checksum. It begins with its plan's seed: a coordinator that was frozen until its
/// run was over may write one object into a later run of the same name.
type Object = (u64, Option<Header>, Accepted);

/// Objects that are read at once.
const READ_TOGETHER: usize = 64;

impl Header {
    pub fn new(plan: &Plan, options: &Options, found_columns: Sides<Vec<String>>) -> Result<Self> {
        let Job { seed, pairing, columns, filter, tables, buckets, .. } = &*plan.job;
        let sides = Sides::new(|side| {
            let (SidePlan { splits, groups, live, record, .. }, input) = (&plan.sides[side], &options.inputs[side]);
            let cut = (!live).then_some((splits, groups, &record.snapshot, &tables[side].detail));
            // A database's plan is new each time, so what decides its rows has to be taken from the options.
            let settings: Vec<_> = input.options.iter().filter(|(key, _)| !is_secret(key)).collect();
            let reading = live.then_some((settings, &input.nulls, &input.types, &input.timezones));
            (cut, reading, &record.location, &record.files, &input.table, &input.query)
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
                let text = format!("the run was resumed, and the {side}'s rows are those that it had read before");
                plan.notes.push(Note::new("earlier_snapshot", side, text));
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
    begun: bool,
    writer: Option<Writer>,
}

/// Marks the error of a coordinator that another has replaced. It must leave the workers and the staging alone.
pub fn is_replaced(error: &Error) -> bool {
    error.class == Class::Cancelled && error.message == REPLACED
}

const REPLACED: &str = "another coordinator has this --run-id";

impl Journal {
    /// Opens a run's journal, and returns what its last coordinator had done.
    pub fn open(access: &Access, run_folder: &str) -> Result<(Self, Option<(Header, Accepted)>)> {
        let folder = join(run_folder, "journal");
        let numbered = |entry: Entry| Some((entry.location.rsplit('/').next()?.parse::<u32>().ok()?, entry));
        let entries: Vec<_> = access.list(&folder)?.into_iter().filter_map(numbered).collect();
        let mut earlier: Option<(Header, Accepted)> = None;
        // Outcomes count only in an unbroken line from their header.
        let (mut next, mut unbroken) = (0, false);
        for entries in entries.chunks(READ_TOGETHER) {
            let ranges: Vec<_> = entries.iter().map(|(_, entry)| (entry.clone(), 0..entry.size)).collect();
            for (&(number, _), bytes) in entries.iter().zip(access.read_many(&ranges)?) {
                match (decode(&bytes), &mut earlier) {
                    (Some((_, Some(header), accepted)), _) => (earlier, unbroken) = (Some((header, accepted)), true),
                    (Some((seed, None, accepted)), Some((header, before)))
                        if unbroken && number == next && seed == header.seed =>
                    {
                        before.extend(accepted)
                    }
                    _ => unbroken = false,
                }
                next = number + 1;
            }
        }
        Ok((Self { access: access.fork(), folder, next, begun: false, writer: None }, earlier))
    }

    /// Whether this coordinator has taken the run over.
    pub fn has_begun(&self) -> bool {
        self.begun
    }

    /// Takes the run over, and returns a number that no other coordinator of it has. A failed write aborts the run.
    pub fn begin(&mut self, header: &Header, accepted: &Accepted, abort: Sender<Notice>) -> Result<u32> {
        self.flush()?;
        let (access, folder, epoch, seed) = (self.access.clone(), self.folder.clone(), self.next, header.seed);
        write(&access, &folder, epoch, seed, Some(header), accepted)?;
        self.begun = true;
        let (sender, entries) = channel();
        let writer = std::thread::spawn(move || {
            let mut next = epoch + 1;
            while let Ok(first) = entries.recv() {
                let accepted = [first].into_iter().chain(entries.try_iter()).collect();
                write(&access, &folder, next, seed, None, &accepted)
                    .inspect_err(|error| drop(abort.send(Notice::Abort(error.clone()))))?;
                next += 1;
            }
            // One more write proves that no other coordinator has begun since the last.
            write(&access, &folder, next, seed, None, &Vec::new()).map(|()| next + 1)
        });
        self.writer = Some((sender, writer));
        Ok(epoch)
    }

    pub fn record(&self, id: TaskId, outcome: Outcome) {
        // If the writer has failed, it has said so.
        if let Some((entries, _)) = &self.writer {
            let _ = entries.send((id, outcome));
        }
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

/// None if it is damaged.
fn decode(bytes: &[u8]) -> Option<Object> {
    let (body, sum) = bytes.split_last_chunk()?;
    (xxhash_rust::xxh3::xxh3_64(body).to_le_bytes() == *sum).then(|| postcard::from_bytes(body).ok())?
}

fn write(
    access: &Access,
    folder: &str,
    number: u32,
    seed: u64,
    header: Option<&Header>,
    accepted: &Accepted,
) -> Result<()> {
    let mut bytes = encode(&(seed, header, accepted))?;
    bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
    if !access.put_new(&join(folder, &format!("{number:08}")), vec![bytes.into()])? {
        return Err(Error::new(Class::Cancelled, REPLACED));
    }
    tracing::info!(number, outcomes = accepted.len(), "wrote the journal");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_common::input::Role;

    fn header() -> Header {
        let (found_columns, live) = Default::default();
        Header { fingerprint: 1, seed: 2, found_columns, buckets: 3, match_bytes: 4, live }
    }

    fn scan(index: u32) -> (TaskId, Outcome) {
        (TaskId { stage: Stage::Scan, side: Side::Source, index, proved: false }, Outcome::default())
    }

    #[test]
    fn outcomes_count_up_to_the_first_damaged_absent_or_foreign_object() {
        let (folder, access) = (tempfile::tempdir().unwrap(), Access::new(Role::Staging, &[]));
        let (run, journal) = (folder.path().to_str().unwrap(), folder.path().join("journal"));
        for number in 0..100 {
            let header = (number == 0).then(header);
            write(&access, journal.to_str().unwrap(), number, 2, header.as_ref(), &vec![scan(number)]).unwrap();
        }
        let kept = || Journal::open(&access, run).unwrap().1.map(|(_, accepted)| accepted);
        assert_eq!(kept(), Some((0..100).map(scan).collect()));
        std::fs::remove_file(journal.join("00000070")).unwrap();
        assert_eq!(kept(), Some((0..70).map(scan).collect()));
        write(&access, journal.to_str().unwrap(), 70, 9, None, &vec![scan(70)]).unwrap();
        assert_eq!(kept(), Some((0..70).map(scan).collect()));
        let mut bytes = std::fs::read(journal.join("00000005")).unwrap();
        bytes[4] ^= 1;
        std::fs::write(journal.join("00000005"), &bytes).unwrap();
        assert_eq!(kept(), Some((0..5).map(scan).collect()));
        std::fs::write(journal.join("00000000"), &bytes).unwrap();
        assert_eq!(kept(), None);
    }

    #[test]
    fn of_two_coordinators_the_later_to_write_is_stopped() {
        let (folder, access) = (tempfile::tempdir().unwrap(), Access::new(Role::Staging, &[]));
        let open = || Journal::open(&access, folder.path().to_str().unwrap()).unwrap().0;
        let begin = |journal: &mut Journal| journal.begin(&header(), &Vec::new(), channel().0);
        let (mut first, mut rival) = (open(), open());
        assert_eq!(begin(&mut first), Ok(0));
        assert!(is_replaced(&begin(&mut rival).unwrap_err()) && !rival.has_begun());
        let mut heir = open();
        assert_eq!(begin(&mut heir), Ok(1));
        assert!(is_replaced(&first.flush().unwrap_err()));
        assert_eq!(heir.flush(), Ok(()));
    }
}
