//! The journal, from which a restarted coordinator resumes: numbered objects in the run's staging folder.
//!
//! For each job a coordinator first writes a [`Header`] with the outcomes that it keeps, and then what it accepts. Every
//! write is conditional on its number being free, so a coordinator that has been replaced fails at its next write.
//! The run does not wait for writes: an outcome that a crash loses is only computed again.

use crate::fleet::Notice;
use crate::options::Options;
use crate::pipeline::{Accepted, Stage, TaskId};
use crate::plan::{Plan, SidePlan};
use serde::{Deserialize, Serialize};
use shardiff_common::job::Job;
use shardiff_common::report::Note;
use shardiff_common::task::{JobId, Outcome};
use shardiff_common::{Class, Error, Result, Side, Sides};
use shardiff_storage::{Access, Entry, is_secret, join};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Covers the options, and every file's size and ETag.
    fingerprint: u128,
    pub seed: u64,
    pub found_columns: Sides<Vec<String>>,
    pub has_shortcut: bool,
    buckets: u32,
    match_bytes: u64,
    /// A database's plan names a snapshot, and cannot be made again.
    live: Sides<Option<SidePlan>>,
}

/// An object is a list of these, and a checksum that also covers the build.
#[derive(Serialize, Deserialize)]
struct Record {
    job: JobId,
    /// The plan's. A coordinator that was frozen until its run was over may write into a later run of the same name.
    seed: u64,
    header: Option<Header>,
    accepted: Accepted,
}

/// What the last coordinators had done of each job.
pub type Earlier = BTreeMap<JobId, (Header, Accepted)>;

/// Objects that are read at once.
const READ_TOGETHER: usize = 64;

impl Header {
    pub fn new(plan: &Plan, options: &Options, found_columns: Sides<Vec<String>>) -> Result<Self> {
        let Job { seed, pairing, columns, filters, tables, buckets, by_lines, .. } = &*plan.job;
        let sides = Sides::new(|side| {
            let (SidePlan { splits, groups, live, record, .. }, input) = (&plan.sides[side], &options.inputs[side]);
            let cut = (!live).then_some((splits, groups, &record.snapshot, &tables[side].detail));
            // A database's plan is new each time, so what decides its rows has to be taken from the options.
            let settings: Vec<_> = input.options.iter().filter(|(key, _)| !is_secret(key)).collect();
            let reading = live.then_some((settings, &input.nulls, &input.types, &input.timezones));
            (cut, reading, &record.location, &record.files, &input.table, &input.query)
        });
        let shortcuts = (by_lines, &plan.walks, plan.identical.is_some());
        let asked =
            (format!("{:?}", options.comparison), options.buckets, shortcuts, &plan.job.digest, &plan.lists.records);
        let fingerprint = xxhash_rust::xxh3::xxh3_128(&encode(&(asked, pairing, columns, filters, sides))?);
        let live = plan.sides.as_ref().map(|side| side.live.then(|| side.clone()));
        Ok(Self {
            fingerprint,
            seed: *seed,
            found_columns,
            has_shortcut: plan.has_shortcut(),
            buckets: *buckets,
            match_bytes: plan.match_bytes,
            live,
        })
    }

    /// What a run under this header did that still counts under `plan`, which has its seed and whose header is `new`.
    /// The plan takes over what those outcomes rest on.
    pub fn carry_over(self, mut accepted: Accepted, new: &Header, plan: &mut Plan) -> Option<Accepted> {
        // Which rows a database found identical holds for one snapshot only. It is not asked again for a new plan.
        if plan.identical.is_some() {
            return Some(Accepted::new());
        } else if self.fingerprint != new.fingerprint {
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

/// The folder, and the number of its next object.
#[derive(Clone)]
struct Pen {
    access: Access,
    folder: String,
    build: u64,
    next: u32,
    replaced: Arc<AtomicBool>,
}

pub struct Journal {
    pen: Pen,
    seeds: BTreeMap<JobId, u64>,
    /// The way to the writing thread, and the thread.
    writer: Option<(Sender<Record>, JoinHandle<Result<()>>)>,
}

impl Journal {
    pub fn open(access: &Access, run_folder: &str, build: &str) -> Result<(Self, Earlier)> {
        let (folder, build) = (join(run_folder, "journal"), xxhash_rust::xxh3::xxh3_64(build.as_bytes()));
        let numbered = |entry: Entry| Some((entry.location.rsplit('/').next()?.parse::<u32>().ok()?, entry));
        let entries: Vec<_> = access.list(&folder)?.into_iter().filter_map(numbered).collect();
        let mut pen = Pen { access: access.fork(), folder, build, next: 0, replaced: Arc::default() };
        // Outcomes count only in an unbroken line from their header.
        let (mut earlier, mut unbroken) = (Earlier::new(), BTreeSet::new());
        for entries in entries.chunks(READ_TOGETHER) {
            let ranges: Vec<_> = entries.iter().map(|(_, entry)| (entry.clone(), 0..entry.size)).collect();
            for (&(number, _), bytes) in entries.iter().zip(access.read_many(&ranges)?) {
                let records = pen.decode(&bytes);
                if records.is_none() || number != pen.next {
                    unbroken.clear();
                }
                for Record { job, seed, header, accepted } in records.into_iter().flatten() {
                    match (header, earlier.get_mut(&job)) {
                        (Some(header), _) => drop((earlier.insert(job, (header, accepted)), unbroken.insert(job))),
                        (None, Some((header, before))) if unbroken.contains(&job) && seed == header.seed => {
                            before.extend(accepted)
                        }
                        _ => unbroken.clear(),
                    }
                }
                pen.next = number + 1;
            }
        }
        if earlier.is_empty() && !entries.is_empty() {
            tracing::warn!("the journal is damaged or is another version's, so the run starts again");
        }
        Ok((Self { pen, seeds: BTreeMap::new(), writer: None }, earlier))
    }

    /// Whether this coordinator has taken the run over.
    pub fn has_begun(&self) -> bool {
        !self.seeds.is_empty()
    }

    /// Whether another has taken it from this one, which must then leave the workers and the staging alone.
    pub fn is_replaced(&self) -> bool {
        self.pen.replaced.load(Ordering::Relaxed)
    }

    /// Begins a job. The first takes the run over, and returns a number that no other coordinator of it has. A write
    /// that fails later aborts the run.
    pub fn begin(
        &mut self,
        job: JobId,
        header: Header,
        accepted: Accepted,
        abort: Sender<Notice>,
    ) -> Result<Option<u32>> {
        let seed = header.seed;
        let record = Record { job, seed, header: Some(header), accepted };
        if self.has_begun() {
            self.seeds.insert(job, seed);
            self.send(record);
            return Ok(None);
        }
        let epoch = self.pen.next;
        self.pen.write(&[record])?;
        self.seeds.insert(job, seed);
        let ((sender, records), mut pen) = (channel(), self.pen.clone());
        let writer = std::thread::spawn(move || {
            while let Ok(first) = records.recv() {
                pen.write(&Vec::from_iter([first].into_iter().chain(records.try_iter())))
                    .inspect_err(|error| drop(abort.send(Notice::Abort(error.clone()))))?;
            }
            // One more write proves that no other coordinator has begun since the last.
            pen.write(&[])
        });
        self.writer = Some((sender, writer));
        Ok(Some(epoch))
    }

    /// Passes over a job that was not begun, as a round of `--settle` is not.
    pub fn record(&self, job: JobId, id: TaskId, outcome: Outcome) {
        if let Some(&seed) = self.seeds.get(&job) {
            self.send(Record { job, seed, header: None, accepted: vec![(id, outcome)] });
        }
    }

    fn send(&self, record: Record) {
        // If the writer has failed, it has said so.
        if let Some((records, _)) = &self.writer {
            let _ = records.send(record);
        }
    }

    /// Waits until all is written, and fails if the run is no longer this coordinator's.
    pub fn close(&mut self) -> Result<()> {
        let Some((records, writer)) = self.writer.take() else { return Ok(()) };
        drop(records);
        writer.join().map_err(|_| Error::internal("the journal's writer failed"))?
    }
}

impl Pen {
    fn checksum(&self, body: &[u8]) -> [u8; 8] {
        xxhash_rust::xxh3::xxh3_64_with_seed(body, self.build).to_le_bytes()
    }

    /// None if it is damaged, or another build wrote it.
    fn decode(&self, bytes: &[u8]) -> Option<Vec<Record>> {
        let (body, sum) = bytes.split_last_chunk()?;
        (self.checksum(body) == *sum).then(|| postcard::from_bytes(body).ok())?
    }

    fn write(&mut self, records: &[Record]) -> Result<()> {
        let (mut bytes, number) = (encode(&records)?, self.next);
        bytes.extend(self.checksum(&bytes));
        if !self.access.put_new(&join(&self.folder, &format!("{number:08}")), vec![bytes.into()])? {
            self.replaced.store(true, Ordering::Relaxed);
            return Err(Error::new(Class::Cancelled, "another coordinator has this --run-id"));
        }
        self.next += 1;
        let outcomes: usize = records.iter().map(|record| record.accepted.len()).sum();
        tracing::info!(number, outcomes, "wrote the journal");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_common::input::Role;

    fn header() -> Header {
        let (found_columns, live) = Default::default();
        Header { fingerprint: 1, seed: 2, found_columns, has_shortcut: false, buckets: 3, match_bytes: 4, live }
    }

    fn scan(index: u32) -> (TaskId, Outcome) {
        (TaskId { stage: Stage::Scan, side: Side::Source, index, proved: false }, Outcome::default())
    }

    fn open(folder: &tempfile::TempDir, build: &str) -> (Journal, Earlier) {
        Journal::open(&Access::new(Role::Staging, &[]), folder.path().to_str().unwrap(), build).unwrap()
    }

    #[test]
    fn each_jobs_outcomes_count_up_to_the_first_damaged_absent_or_foreign_object() {
        let folder = tempfile::tempdir().unwrap();
        let (pen, journal) = (open(&folder, "this").0.pen, folder.path().join("journal"));
        let write = |next: u32, seed| {
            let record = Record { job: next % 2, seed, header: (next < 2).then(header), accepted: vec![scan(next)] };
            Pen { next, ..pen.clone() }.write(&[record]).unwrap()
        };
        (0..100).for_each(|number| write(number, 2));
        let kept = || Vec::from_iter(open(&folder, "this").1.into_values().map(|(_, accepted)| accepted));
        let up_to = |end| [0, 1].map(|job| Vec::from_iter((job..end).step_by(2).map(scan)));
        assert_eq!(kept(), up_to(100));
        assert!(open(&folder, "another").1.is_empty());
        std::fs::remove_file(journal.join("00000070")).unwrap();
        assert_eq!(kept(), up_to(70));
        write(70, 9);
        assert_eq!(kept(), up_to(70));
        let mut bytes = std::fs::read(journal.join("00000005")).unwrap();
        bytes[4] ^= 1;
        std::fs::write(journal.join("00000005"), &bytes).unwrap();
        assert_eq!(kept(), up_to(5));
        std::fs::write(journal.join("00000000"), &bytes).unwrap();
        assert_eq!(kept(), [[scan(1)]]);
    }

    #[test]
    fn of_two_coordinators_the_later_to_write_is_stopped() {
        let folder = tempfile::tempdir().unwrap();
        let begin = |journal: &mut Journal| journal.begin(0, header(), Vec::new(), channel().0);
        let (mut first, mut rival) = (open(&folder, "").0, open(&folder, "").0);
        assert_eq!(begin(&mut first), Ok(Some(0)));
        assert!(begin(&mut rival).is_err() && rival.is_replaced() && !rival.has_begun());
        let mut heir = open(&folder, "").0;
        assert_eq!(begin(&mut heir), Ok(Some(1)));
        assert!(first.close().is_err() && first.is_replaced());
        assert_eq!(heir.close(), Ok(()));
    }
}
