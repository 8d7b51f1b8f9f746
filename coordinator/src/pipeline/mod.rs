//! The stages of a run, as a pure state machine: accepted outcomes in, tasks out.
//!
//! ```text
//! scan → match → sample → fetch → compare → (fetch → compare on all columns) → review → context
//! ```
//!
//! Stages with nothing to do are passed over. The same outcomes in the same order give the same tasks, which is all
//! that resuming from the journal needs.

pub mod digest;
mod listed;
mod sample;
mod scans;
mod shards;
mod walks;

use crate::plan::Plan;
use scans::Scans;
use serde::{Deserialize, Serialize};
use shardiff_common::error::{Sentence, place, words};
use shardiff_common::split::{Position, split_of};
use shardiff_common::staged::{self, Content, Groups, Lane, Piece, Want, group_of};
use shardiff_common::tally::{Tally, admit_samples, text_weight};
use shardiff_common::task::{Outcome, Reread, Sample, SampleRow, Scan, Shard, Task, Walk, sample_bytes};
use shardiff_common::{Error, Result, Side, Sides};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A value longer than this is not what a group of rows has in common.
const CONTEXT_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Scan,
    Match,
    /// The rows of samples, and the early pairs that show which columns differ.
    Sample,
    Fetch(u32),
    Compare(u32),
    /// Under `--settle`: what each side holds for the keys that differ.
    Review,
    /// Rows drawn from each cause, to see what they share.
    Context,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskId {
    pub stage: Stage,
    pub side: Side,
    /// The group of splits, or the shard.
    pub index: u32,
    /// A scan that runs again, from a proved start.
    pub proved: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Complete,
    /// `--fail-fast` stopped it.
    Stopped,
    /// `--unique-key` stopped it.
    DuplicatedKey,
    /// `--min-rows` stopped it.
    TooFewRows,
    /// The job goes by lines or by walks, and must be planned again without them.
    NeedsValues,
    /// The scan met these columns, which the plan lacks.
    Replan(Sides<Vec<String>>),
}

/// Outcomes that count, in the order in which they came.
pub type Accepted = Vec<(TaskId, Outcome)>;

/// All that a run found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub tally: Tally,
    /// With all of the job's columns.
    pub sampled: Sides<BTreeMap<Position, SampleRow>>,
    /// Source rows, with only `context_columns`.
    pub context: BTreeMap<Position, SampleRow>,
    pub context_columns: Vec<usize>,
    pub manifest: Vec<Piece>,
    pub repair: Vec<Piece>,
    /// Against a fingerprint: the rows that differ, if the sums can list them.
    pub difference: Option<shardiff_common::fingerprint::Difference>,
    /// Under `--settle`: the keys to read again, as entries and as shortlists.
    pub left: Vec<Piece>,
    pub shortlists: Vec<Piece>,
}

pub struct Pipeline {
    plan: Arc<Plan>,
    groups: Groups,
    stage: Stage,
    /// The stage's tasks that have no accepted outcome, and their weights.
    open: BTreeMap<TaskId, u64>,
    ready: Vec<TaskId>,
    done: u64,
    scans: Scans,
    walked: walks::Walked,
    shards: Vec<Shard>,
    /// By the task that wrote them, so that their order does not depend on timing.
    objects: BTreeMap<Lane, BTreeMap<TaskId, Vec<Piece>>>,
    /// The rows of the current sample or context stage, by group.
    showing: BTreeMap<(Side, u32), BTreeSet<Position>>,
    round_columns: Vec<usize>,
    stopped: bool,
    /// The memory that sample rows may take.
    pub sample_room: usize,
    pub findings: Findings,
    pub end: Option<End>,
}

impl Pipeline {
    pub fn new(plan: Arc<Plan>) -> Result<Self> {
        let groups = plan.sides.as_ref().map(|side| side.groups.firsts.clone());
        let groups = Groups { source: groups.source, target: groups.target };
        let (open, ready, scans, shards, objects, showing, round_columns, findings) = Default::default();
        let stage = Stage::Scan;
        let mut pipeline = Self {
            plan,
            groups,
            stage,
            open,
            ready,
            done: 0,
            scans,
            walked: Default::default(),
            shards,
            objects,
            showing,
            round_columns,
            stopped: false,
            sample_room: usize::MAX,
            findings,
            end: None,
        };
        pipeline.findings.tally = pipeline.plan.identical.clone().unwrap_or_default();
        digest::count_given(&pipeline.plan, &mut pipeline.findings.tally);
        if pipeline.plan.fail_fast
            && pipeline.plan.schema.different
            && !pipeline.plan.unique_key
            && pipeline.plan.min_rows == 0
        {
            pipeline.end = Some(End::Stopped);
        } else {
            pipeline.enter(Stage::Scan);
            pipeline.advance()?;
        }
        Ok(pipeline)
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The tasks that have come up since the last call, heaviest first, so that a stage ends with small ones.
    pub fn take_ready(&mut self) -> Vec<TaskId> {
        let mut ready = std::mem::take(&mut self.ready);
        ready.retain(|id| self.is_open(*id));
        // A scan's sums are large, and wait here until the split before them is proved, so those go in order.
        if self.plan.job.digest.is_none() {
            ready.sort_by_key(|id| std::cmp::Reverse(self.open[id]));
        }
        ready
    }

    /// False once a task has been accepted, or is no longer needed.
    pub fn is_open(&self, id: TaskId) -> bool {
        self.open.contains_key(&id)
    }

    /// Counts a task's outcome. The task must be open.
    pub fn accept(&mut self, id: TaskId, outcome: Outcome) -> Result<()> {
        let weight =
            self.open.remove(&id).ok_or_else(|| Error::internal(format!("{id:?} was accepted, but is not open")))?;
        self.done += weight;
        if id.stage == Stage::Scan && !self.plan.walks.is_empty() {
            self.walked.accept(&self.plan, &outcome.receipt);
            self.keep(id, outcome);
        } else if id.stage == Stage::Scan {
            let (proved, again) = self.scans.accept(&self.plan, id, outcome)?;
            proved.into_iter().for_each(|(id, outcome)| self.keep(id, outcome));
            again.into_iter().for_each(|id| self.add(id, weight));
        } else {
            self.keep(id, outcome);
            let Findings { tally, sampled, .. } = &self.findings;
            let cells = sampled.source.values().chain(sampled.target.values()).flat_map(|row| &row.cells);
            admit_samples(tally.samples_weight() + text_weight(cells), self.sample_room)?;
        }
        self.advance()
    }

    fn keep(&mut self, id: TaskId, outcome: Outcome) {
        self.findings.tally.merge(outcome.tally, self.plan.job.samples);
        let (respelled, tally) = (std::mem::take(&mut self.findings.tally.respelled), &mut self.findings.tally);
        (tally.unequal, tally.equal) = (tally.unequal - respelled, tally.equal + respelled);
        for object in outcome.receipt.objects {
            self.objects.entry(object.lane).or_default().entry(id).or_default().push(object);
        }
        let sampled =
            if id.stage == Stage::Context { &mut self.findings.context } else { &mut self.findings.sampled[id.side] };
        sampled.extend(outcome.sampled.into_iter().map(|row| (row.position, row)));
    }

    fn add(&mut self, id: TaskId, weight: u64) {
        self.open.insert(id, weight);
        self.ready.push(id);
    }

    fn lane(&self, lane: Lane) -> impl Iterator<Item = &Piece> + Clone {
        self.objects.get(&lane).into_iter().flat_map(BTreeMap::values).flatten()
    }

    /// Whether no task will read this lane again.
    pub fn is_spent(&self, lane: Lane) -> bool {
        match (lane.content(), self.stage) {
            (Content::Records | Content::Differing, stage) if self.plan.job.recheck.settling => stage > Stage::Review,
            (Content::Records | Content::Met | Content::Differing, stage) => stage > Stage::Match,
            (Content::Wants | Content::Cells, Stage::Fetch(now) | Stage::Compare(now)) => lane.round < now,
            (Content::Wants | Content::Cells, stage) => stage >= Stage::Review,
            (Content::Spool | Content::Manifest | Content::Keys | Content::Known | Content::Shortlist, _) => false,
        }
    }

    fn is_certain(&self) -> bool {
        let tally = &self.findings.tally;
        let changed = if self.plan.job.has_tolerance() { tally.changed } else { tally.unequal };
        let allowed = self.plan.max_diffs.rows(tally.sides.as_ref().map(|side| side.staged));
        self.plan.schema.different || changed + tally.sides.source.lone + tally.sides.target.lone > allowed
    }

    fn advance(&mut self) -> Result<()> {
        let tally = &self.findings.tally;
        // Where many lines differ, hashing by value again costs less than fetching all of their cells.
        let too_many_lines = self.plan.job.by_lines && tally.unequal > tally.sides.source.staged / 4;
        if too_many_lines || tally.undecided_keys > 0 || self.walked.is_void {
            self.end = Some(End::NeedsValues);
            self.open.clear();
        }
        let finished = self.open.is_empty() && tally.unequal == tally.changed + tally.tolerated;
        let may_stop = match self.stage {
            // The listed rows are counted in the match, and `--max-diffs` and `--min-rows` need them all.
            Stage::Match if self.plan.job.recheck.listed => self.open.is_empty(),
            // Stopping within the match could miss the duplicated key that makes the run an error.
            Stage::Match => self.open.is_empty() || !self.plan.unique_key,
            Stage::Compare(_) => true,
            _ => false,
        };
        if self.plan.fail_fast && may_stop && !finished && !self.stopped && self.is_certain() {
            self.stopped = true;
            self.open.clear();
        }
        while self.open.is_empty() && self.end.is_none() {
            let tally = &self.findings.tally;
            match self.stage {
                Stage::Scan if let Some(columns) = self.scans.new_columns() => self.end = Some(End::Replan(columns)),
                Stage::Scan | Stage::Match if tally.sides.any(|side| side.staged < self.plan.min_rows) => {
                    self.end = Some(End::TooFewRows)
                }
                Stage::Scan => self.enter(Stage::Match),
                Stage::Match => self.account_for_sifted().map(|()| self.enter(Stage::Sample))?,
                Stage::Sample if self.plan.unique_key && tally.first_duplicated.keys().next().is_some() => {
                    self.end = Some(End::DuplicatedKey);
                }
                Stage::Sample => self.enter(Stage::Fetch(0)),
                Stage::Fetch(round) => self.enter(Stage::Compare(round)),
                Stage::Compare(_) if self.stopped => self.end = Some(End::Stopped),
                Stage::Compare(0) => self.enter(Stage::Fetch(1)),
                Stage::Compare(_) => self.account_for_differing().map(|()| self.enter(Stage::Review))?,
                Stage::Review => self.enter(Stage::Context),
                Stage::Context => {
                    self.findings.manifest = self.lane(Lane::MANIFEST).cloned().collect();
                    self.findings.repair = self.lane(Lane::REPAIR).cloned().collect();
                    self.findings.left = self.lane(Lane::KEYS).cloned().collect();
                    self.findings.shortlists = self.lane(Lane::SHORTLIST).cloned().collect();
                    self.end = Some(End::Complete);
                }
            }
        }
        Ok(())
    }

    fn enter(&mut self, stage: Stage) {
        (self.stage, self.done) = (stage, 0);
        let spent: Vec<_> = self.objects.keys().copied().filter(|&lane| self.is_spent(lane)).collect();
        spent.iter().for_each(|lane| drop(self.objects.remove(lane)));
        let plan = self.plan.clone();
        let mut weights: BTreeMap<(Side, u32), u64> = BTreeMap::new();
        match stage {
            Stage::Scan if !plan.walks.is_empty() => weights.extend(walks::weights(&plan)),
            Stage::Scan => {
                for side in Side::BOTH {
                    weights.extend(
                        (0..).zip(&plan.sides[side].groups.weights).map(|(group, weight)| ((side, group), *weight)),
                    );
                }
            }
            Stage::Match => {
                self.findings.difference = digest::difference(&plan, &self.findings.tally);
                self.await_sifting();
                let lanes = [Lane::records(Side::Source), Lane::records(Side::Target), Lane::MET];
                // A bucket with a listed key needs a task, though it may have no record.
                let shards =
                    shards::cut(&plan, lanes.into_iter().flat_map(|lane| self.lane(lane)).chain(&plan.lists.entries));
                weights.extend((0..).zip(&shards).map(|(index, (_, rows))| ((Side::Source, index), *rows)));
                self.shards = shards.into_iter().map(|(shard, _)| shard).collect();
            }
            Stage::Review => weights.extend(self.to_review().map(|(index, rows)| ((Side::Source, index), rows))),
            Stage::Sample | Stage::Context => {
                let rows = if stage == Stage::Sample {
                    sample::rows(&plan, &self.findings.tally, self.stopped)
                } else {
                    sample::context(&plan, &mut self.findings)
                };
                self.showing.clear();
                for (side, position) in rows {
                    self.showing
                        .entry((side, group_of(&self.groups[side], position) as u32))
                        .or_default()
                        .insert(position);
                }
                weights.extend(self.showing.iter().map(|(group, rows)| (*group, rows.len() as u64)));
            }
            Stage::Fetch(round) | Stage::Compare(round) => {
                let side = if stage == Stage::Fetch(round) { Side::Target } else { Side::Source };
                self.round_columns =
                    if round == 0 { sample::suspects(&plan, &self.findings) } else { plan.job.values().collect() };
                for want in self.picked(side) {
                    *weights.entry((side, group_of(&self.groups[side], want.position) as u32)).or_default() += 1;
                }
                for (chunk, span) in self.wants(side, round).flat_map(Piece::spans) {
                    *weights.entry((side, chunk.part)).or_default() += (span.end - span.start) / Want::BYTES;
                }
            }
        }
        for ((side, index), weight) in weights {
            self.add(TaskId { stage, side, index, proved: false }, weight);
        }
    }

    fn wants(&self, side: Side, round: u32) -> impl Iterator<Item = &Piece> {
        self.lane(Lane::wants(side, round)).filter(|_| !self.stopped)
    }

    /// A stopped run compares only the pairs that it will show.
    fn picked(&self, side: Side) -> impl Iterator<Item = Want> {
        self.findings.tally.first_unequal.values().map(move |pair| pair[side]).filter(|_| self.stopped)
    }

    /// An open task in full. It is made when it is leased, since all of a stage's together may be large.
    pub fn task(&self, id: TaskId) -> Task {
        let TaskId { stage, side, index, .. } = id;
        let group = || self.plan.sides[side].groups.splits(index);
        let splits = |numbers: &mut dyn Iterator<Item = u32>| {
            numbers.map(|n| self.scans.assigned(&self.plan, side, n)).collect()
        };
        let numbers = |columns: &[usize]| columns.iter().map(|&column| column as u32).collect();
        let reread = |round, cells| Reread {
            cells,
            round,
            splits: splits(&mut group()),
            wants: staged::parts(self.wants(side, round), index..index + 1),
            picked: bytemuck::cast_slice(&Vec::from_iter(
                self.picked(side).filter(|want| group().contains(&split_of(want.position))),
            ))
            .to_vec(),
            columns: numbers(&self.round_columns),
            groups: self.groups.clone(),
        };
        match stage {
            Stage::Scan if let Some(stretch) = self.plan.walks.get(index as usize) => {
                let splits =
                    |side: Side| stretch[side].clone().map(|n| self.scans.assigned(&self.plan, side, n)).collect();
                Task::Walk(Walk { source: splits(Side::Source), target: splits(Side::Target) })
            }
            Stage::Scan => Task::Scan(Scan { side: side.into(), splits: splits(&mut group()) }),
            Stage::Match => {
                Task::Match(digest::with_surplus(self.shard_task(index), &self.plan, &self.findings.difference))
            }
            Stage::Review => Task::Review(self.shard_task(index)),
            Stage::Sample | Stage::Context => {
                let positions: Vec<_> = self.showing[&(side, index)].iter().copied().collect();
                let held: BTreeSet<_> = positions.iter().map(|&position| split_of(position)).collect();
                let (columns, text_bytes) = match stage {
                    Stage::Sample => {
                        let count = self.plan.job.columns.len();
                        ((0..count).collect(), sample_bytes(count))
                    }
                    _ => (self.findings.context_columns.clone(), CONTEXT_BYTES),
                };
                Task::Sample(Sample {
                    side: side.into(),
                    splits: splits(&mut held.into_iter()),
                    positions,
                    columns: numbers(&columns),
                    text_bytes: text_bytes as u32,
                })
            }
            Stage::Fetch(round) => Task::Fetch(reread(round, Vec::new())),
            Stage::Compare(round) => {
                Task::Compare(reread(round, staged::parts(self.lane(Lane::cells(round)), index..index + 1)))
            }
        }
    }

    /// What a task works on, for an error.
    pub fn describe(&self, id: TaskId) -> Sentence {
        if matches!(id.stage, Stage::Match | Stage::Review) {
            return words(format!("matching shard {}", id.index));
        }
        let splits = |side: Side| match self.plan.walks.get(id.index as usize).filter(|_| id.stage == Stage::Scan) {
            Some(stretch) => stretch[side].clone(),
            None if side == id.side => self.plan.sides[side].groups.splits(id.index),
            None => 0..0,
        };
        let paths = |side| splits(side).map(move |number| &*self.plan.sides[side].splits[number as usize].path);
        let mut paths: Vec<_> = Side::BOTH.into_iter().flat_map(paths).collect();
        paths.dedup();
        match paths[..] {
            [first, _, _, _, _, _, .., last] => {
                words(format!("reading the {} files from ", paths.len())) + place(first) + " to " + place(last)
            }
            _ => paths
                .iter()
                .enumerate()
                .fold(words("reading "), |said, (nth, path)| said + if nth > 0 { ", " } else { "" } + place(path)),
        }
    }

    /// A second query would only slow the first.
    pub fn may_race(&self, id: TaskId) -> bool {
        !(id.stage == Stage::Scan && self.plan.sides[id.side].live)
    }

    pub fn stage_name(&self) -> &'static str {
        match self.stage {
            Stage::Scan => "scan",
            Stage::Match | Stage::Review => "match",
            Stage::Sample | Stage::Context => "sample",
            Stage::Fetch(_) => "fetch",
            Stage::Compare(_) => "compare",
        }
    }

    /// The stage's work that is done, and all of it: bytes of input in the scan, and rows in the other stages.
    pub fn work(&self) -> (u64, u64) {
        (self.done, self.done + self.open.values().sum::<u64>())
    }
}
