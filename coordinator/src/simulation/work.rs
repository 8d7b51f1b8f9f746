//! What a made-up worker answers. An outcome follows from its job and task alone, as a real one does.
//!
//! Records are only counted. Unequal pairs really pass through a staging store, so a compare task finds out if its
//! wants and its cells disagree. Every task adds a digest of itself to a wrapping sum in the tally, so one that is lost,
//! counted twice or run under the wrong job shows there.

use super::tables::Tables;
use shardiff_common::job::Job;
use shardiff_common::memory::{matching, scan};
use shardiff_common::report::Cause;
use shardiff_common::split::{Extent, Position, Start, position, split_of};
use shardiff_common::staged::{self, Chunk, Groups, Lane, Piece, Record, Want, group_of};
use shardiff_common::tally::{DRAWN, EARLY_PAIRS, SURVEYED, draw};
use shardiff_common::task::{Assigned, AttemptId, Match, Outcome, Receipt, Reread, Sample, SampleRow, Shard, Task};
use shardiff_common::{Side, Sides};
use shardiff_values::hash::mix;
use std::collections::{BTreeMap, HashMap};

/// The column in which pairs differ, as far as the early pairs show.
const SUSPECT: usize = 1;
/// One unequal pair in this many also differs in another column, and so needs the second round.
const UNEXPLAINED: u64 = 50;

type Pair = Sides<Position>;

/// What one kind of task asked of the staging store, dropped attempts included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    pub tasks: u64,
    pub puts: u64,
    pub gets: u64,
    pub bytes_staged: u64,
}

pub struct Work {
    pub tables: Tables,
    /// One task's share of its worker.
    memory: u64,
    /// Every object that was ever written, with its pairs.
    store: HashMap<String, Vec<Pair>>,
    pub requests: BTreeMap<&'static str, Requests>,
    pub wrong_guesses: u64,
    pub second_rounds: u64,
}

struct Attempt<'a> {
    work: &'a mut Work,
    job: &'a Job,
    id: AttemptId,
    gets: u64,
    outcome: Outcome,
}

impl Work {
    pub fn new(tables: &Tables, memory: u64) -> Self {
        let (store, requests) = Default::default();
        Self { tables: tables.clone(), memory, store, requests, wrong_guesses: 0, second_rounds: 0 }
    }

    pub fn run(&mut self, job: &Job, id: AttemptId, task: &Task) -> Outcome {
        let mut attempt = Attempt { work: self, job, id, gets: 0, outcome: Outcome::default() };
        let (kind, which) = match task {
            Task::Scan(task) => ("scan", attempt.scan(task.side(), &task.splits)),
            Task::Walk(_) => unreachable!("no simulated plan has walks"),
            Task::Match(task) => ("match", attempt.cancel(task)),
            Task::Sample(task) => ("sample", attempt.sample(task)),
            Task::Fetch(task) => ("fetch", attempt.fetch(task)),
            Task::Compare(task) => ("compare", attempt.compare(task, &task.cells)),
            Task::Review(_) => unreachable!("no simulated job settles"),
        };
        let Attempt { gets, mut outcome, .. } = attempt;
        outcome.tally.sides.source.add_spellings(0, mix(mix(which ^ job.seed << 63) ^ kind.len() as u64));
        let requests = self.requests.entry(kind).or_default();
        requests.tasks += 1;
        requests.gets += gets;
        requests.puts += outcome.receipt.objects.len() as u64;
        requests.bytes_staged += staged::bytes(&outcome.receipt.objects);
        outcome
    }
}

/// Each stage returns a number that tells its task from the others of its kind.
impl Attempt<'_> {
    fn stage(&mut self, lane: Lane, chunks: Vec<Chunk>, pairs: Vec<Pair>) {
        let name = format!("object-{:x}-{}", self.id, self.outcome.receipt.objects.len());
        assert!(self.work.store.insert(name.clone(), pairs).is_none(), "two attempts wrote {name}");
        self.outcome.receipt.objects.push(Piece { lane, name, start: 0, chunks });
    }

    /// By the group that holds each pair's row on `side`.
    fn stage_pairs(&mut self, lane: Lane, side: Side, groups: &Groups, mut pairs: Vec<Pair>) {
        pairs.sort_unstable_by_key(|pair| pair[side]);
        let mut chunks: Vec<Chunk> = Vec::new();
        for (pair, count) in pairs.iter().zip(1..) {
            let part = group_of(&groups[side], pair[side]) as u32;
            chunks.pop_if(|last| last.part == part);
            chunks.push(Chunk { part, crc: 0, end: count * Want::BYTES });
        }
        if !pairs.is_empty() {
            self.stage(lane, chunks, pairs);
        }
    }

    fn want(&mut self, round: u32, groups: &Groups, pairs: &[Pair]) {
        Side::BOTH.into_iter().for_each(|side| self.stage_pairs(Lane::wants(side, round), side, groups, pairs.into()));
    }

    fn read(&mut self, pieces: &[Piece]) -> Vec<Pair> {
        self.gets += pieces.len() as u64;
        let held = |piece: &Piece| {
            let [from, to] = [piece.start, piece.range().end].map(|at| (at / Want::BYTES) as usize);
            &self.work.store[&piece.name][from..to]
        };
        pieces.iter().flat_map(held).copied().collect()
    }

    fn scan(&mut self, side: Side, splits: &[Assigned]) -> u64 {
        let (tables, first) = (self.work.tables.clone(), &splits[0]);
        let which = u64::from(first.number) << 1 | side as u64;
        for Assigned { number, split, .. } in splits {
            let (rows, tally) = (split.guess.rows, &mut self.outcome.tally.sides[side]);
            tally.scanned += 1;
            tally.promised += split.rows.unwrap_or(0);
            tally.staged += rows;
            tally.splits.entry(*number).or_default().rows = rows;
            let begin = u64::from(number % tables.splits_per_file) * split.bytes;
            if let Start::Proved(seam) = split.start() {
                self.work.wrong_guesses += 1;
                assert_eq!((seam.offset, seam.lines), (begin, begin / split.bytes * rows));
            }
            let extent = Extent { begin, end: begin + split.bytes, lines: rows };
            self.outcome.receipt.extents.extend(tables.text.then_some((*number, extent)));
        }
        // A wrong guess either fails to parse, or gives rows that are not the table's.
        match (first.split.start(), mix(which ^ tables.split_rows << 32) % 6) {
            (Start::Guessed, 0) => {
                self.outcome =
                    Outcome { receipt: Receipt { unproved: true, ..Receipt::default() }, ..Outcome::default() }
            }
            (Start::Guessed, 1) => {
                let extent = self.outcome.receipt.extents.get_mut(&first.number).unwrap();
                (extent.begin, extent.end) = (extent.begin + 1, extent.end + 1);
                self.outcome.tally.sides[side].staged += 1;
            }
            _ if tables.late_column && self.job.seed == 0 => self.outcome.receipt.new_columns.push("late".into()),
            _ => {}
        }
        if side == Side::Source {
            let row = position(first.number, 0);
            self.outcome.tally.drawn.offer(draw(row), row, SURVEYED);
        }
        let capacity = (scan::RECORDS.of(self.work.memory as usize) / 2).min(512 << 20) as u64 / Record::BYTES;
        let (mut left, buckets) = (self.outcome.tally.sides[side].staged, u64::from(self.job.buckets));
        while left > 0 {
            let rows = left.min(capacity);
            left -= rows;
            let mut chunks: Vec<Chunk> = Vec::with_capacity(buckets as usize);
            let mut last = 0;
            for part in 0..buckets {
                let end = rows * (part + 1) / buckets * Record::BYTES;
                if end > std::mem::replace(&mut last, end) {
                    chunks.push(Chunk { part: part as u32, crc: 0, end });
                }
            }
            self.stage(Lane::records(side), chunks, Vec::new());
        }
        which
    }

    fn cancel(&mut self, task: &Match) -> u64 {
        let bytes = task.records().map(staged::bytes);
        let (which, rows, passes) = match task.shard.unwrap() {
            Shard::Buckets(buckets) => {
                let (count, memory, total) = (
                    (buckets.end - buckets.start) as usize,
                    self.work.memory as usize,
                    (bytes.source + bytes.target) as usize,
                );
                let (size, room) = ((total / count).max(1), matching::READ.of(memory));
                let together = if size > matching::BUCKET.of(memory) { 1 } else { room / size };
                let copied = staged::worth_copying(task.source.len() + task.target.len(), total.div_ceil(room));
                let passes = if copied { 1 } else { count.div_ceil(together) as u64 };
                (buckets.start.into(), bytes.map(|bytes| bytes / Record::BYTES), passes)
            }
            Shard::Rows(numbers) => {
                let skip = Sides { source: numbers.skip_source, target: numbers.skip_target };
                let rows = |side| (bytes[side] / Record::BYTES - skip[side]).min(numbers.end - numbers.start);
                (numbers.start, Sides::new(rows), 1)
            }
        };
        self.gets += passes * (task.source.len() + task.target.len()) as u64;
        let (paired, tally) = (rows.source.min(rows.target), &mut self.outcome.tally);
        tally.unequal = self.work.tables.differing.map_or(0, |one_in| paired / one_in);
        tally.equal = paired - tally.unequal;
        let (mut random, splits) = (fastrand::Rng::with_seed(which), self.job.tables.as_ref().map(|side| side.splits));
        for side in Side::BOTH {
            (tally.sides[side].classified, tally.sides[side].lone) = (rows[side], rows[side] - paired);
            if rows[side] > paired {
                let row = position(random.u32(..splits[side]), random.u64(..1 << 39));
                tally.sides[side].first_lone.offer(row, 0, self.job.samples);
            }
        }
        let mut pairs = Vec::new();
        for _ in 0..tally.unequal {
            let (source, place) = (random.u32(..splits.source), random.u64(..1 << 39));
            let target = if self.work.tables.shuffled { random.u32(..splits.target) } else { source };
            let pair = Sides { source: position(source, place), target: position(target, place) };
            let records = pair.map(|position| Record { position, ..Record::default() });
            // A made-up source row knows its partner too, by its number.
            let wants = Want::pair(&records.source, &records.target, pair.target);
            tally.first_unequal.offer(pair.source, wants, self.job.samples);
            tally.early_pairs.offer((place, pair.source), pair.target, EARLY_PAIRS);
            pairs.push(pair);
        }
        self.want(0, &task.groups, &pairs);
        which
    }

    fn sample(&mut self, task: &Sample) -> u64 {
        for &position in &task.positions {
            assert!(task.splits.iter().any(|split| split.number == split_of(position)));
            let hashes =
                task.columns().into_iter().map(|column| u64::from(column == SUSPECT && task.side() == Side::Target));
            let cells = task.columns.iter().map(|column| Some(column.to_string())).collect();
            self.outcome.sampled.push(SampleRow { position, cells, hashes: hashes.collect() });
        }
        mix(task.positions[0]) ^ (task.text_bytes as u64) << 1 ^ task.side as u64
    }

    /// The pairs whose rows on `side` the task reads, which must lie in its splits.
    fn wanted(&mut self, side: Side, task: &Reread) -> (Vec<Pair>, u64) {
        let mut pairs = self.read(&task.wants);
        pairs.extend(
            task.picked().iter().map(|want| Sides::new(|of| if of == side { want.position } else { want.partner() })),
        );
        let splits = task.splits[0].number..=task.splits[task.splits.len() - 1].number;
        assert!(pairs.iter().all(|pair| splits.contains(&split_of(pair[side]))));
        (pairs, u64::from(*splits.start()) << 1 | u64::from(task.round))
    }

    fn fetch(&mut self, task: &Reread) -> u64 {
        let (pairs, which) = self.wanted(Side::Target, task);
        self.stage_pairs(Lane::cells(task.round), Side::Source, &task.groups, pairs);
        which
    }

    fn compare(&mut self, task: &Reread, cells: &[Piece]) -> u64 {
        let ((mut pairs, which), mut partners) = (self.wanted(Side::Source, task), self.read(cells));
        pairs.sort_unstable_by_key(|pair| pair.source);
        partners.sort_unstable_by_key(|pair| pair.source);
        assert!(pairs == partners, "the staged cells are not those of the wanted pairs");
        self.work.second_rounds += u64::from(task.round);
        let on_all = task.columns.len() == self.job.values().len();
        let (changed, again): (Vec<Pair>, Vec<Pair>) =
            pairs.into_iter().partition(|pair| on_all || !pair.source.is_multiple_of(UNEXPLAINED));
        let tally = &mut self.outcome.tally;
        for pair in &changed {
            tally.changed += 1;
            tally.sides.source.splits.entry(split_of(pair.source)).or_default().changed += 1;
            let cause = tally.columns.entry(SUSPECT).or_default().causes.entry(Cause::Other).or_default();
            cause.cells += 1;
            cause.drawn.offer(draw(pair.source), pair.source, DRAWN);
        }
        self.want(task.round + 1, &task.groups, &again);
        if self.job.manifest {
            self.stage(Lane::MANIFEST, vec![Chunk { part: 0, crc: 0, end: changed.len() as u64 }], Vec::new());
        }
        which
    }
}
