//! The compare stage: read the source's rows of unequal pairs, and explain each cell that differs.
//!
//! A round may compare only some columns. Their hashes are taken out of the two row hashes; if what is left agrees,
//! the other columns are equal. If not, the pair is asked for again in the next round.

use crate::attempt::Attempt;
use crate::manifest::{self, Manifest};
use crate::repair::Repair;
use crate::scatter::Wants;
use crate::{cells, reread, sample};
use arrow_array::ArrayRef;
use shardiff_common::job::Pairing;
use shardiff_common::memory::reread::{PARTNERS, PARTNERS_BESIDE_MANIFEST};
use shardiff_common::memory::slot;
use shardiff_common::report::{Cause, PathChange};
use shardiff_common::split::{Position, split_of};
use shardiff_common::staged::{Lane, Want};
use shardiff_common::tally::{
    self, CELL_BYTES, CauseTally, ChangedCell, ChangedRow, ColumnTally, DRAWN, DrawnCells, First, Tally, draw,
};
use shardiff_common::task::{Outcome, Reread, sample_bytes};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_values::rule::Change;

/// Pairs compared at a time, so that a column of them stays in the cache.
const BATCH: usize = 8192;

pub fn run(attempt: &Attempt, task: &Reread) -> Result<Outcome> {
    let keys = attempt.job.keys();
    let columns: Vec<_> = (0..keys).chain(task.columns()).collect();
    let mut wants = reread::wants(attempt, task)?;
    let (share, batch) = if attempt.job.manifest {
        (PARTNERS_BESIDE_MANIFEST, manifest::batch_rows(attempt))
    } else {
        (PARTNERS, BATCH)
    };
    let mut partners = cells::Reader::new(attempt, &task.cells, &mut wants, attempt.reserve(share)?)?;
    let mut comparer = Comparer::new(attempt, task)?;
    reread::rows(attempt, Side::Source, &task.splits, &mut wants, &columns, |wants, arrays| {
        comparer.repair.lone(Side::Source, wants, &arrays)?;
        let (wants, arrays) = comparer.manifest.take_lone(Side::Source, wants, arrays)?;
        let mut done = 0;
        while done < wants.len() {
            attempt.go_on()?;
            let (target_wants, target) = partners.next(batch.min(wants.len() - done))?;
            let source: Vec<_> = arrays.iter().map(|cells| cells.slice(done, target_wants.len())).collect();
            let wants = Sides { source: &wants[done..done + target_wants.len()], target: &target_wants };
            comparer.compare(&Pairs {
                wants,
                keys: &source[..keys],
                cells: Sides { source: &source[keys..], target: &target[if attempt.job.repair { keys } else { 0 }..] },
                staged: Sides { source: &source, target: &target },
            })?;
            done += target_wants.len();
        }
        Ok(())
    })?;
    comparer.finish()
}

struct Pairs<'a> {
    wants: Sides<&'a [Want]>,
    keys: &'a [ArrayRef],
    /// The round's columns.
    cells: Sides<&'a [ArrayRef]>,
    /// The same after the keys, which the target has only under `--repair`.
    staged: Sides<&'a [ArrayRef]>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Status {
    Unexplained,
    /// The lines differ, and no value does.
    Respelled,
    Tolerated,
    Changed,
}

struct Comparer<'a> {
    attempt: &'a Attempt<'a>,
    task: &'a Reread,
    tally: Tally,
    /// For each of the round's columns: its tally, but for the causes that it has shown, which follow.
    columns: Vec<(ColumnTally, Vec<(Cause, CauseTally)>)>,
    changed_in_split: Sides<Vec<u64>>,
    again: Sides<Wants<'a>>,
    manifest: Manifest<'a>,
    repair: Repair<'a>,
    samples: Samples<'a>,
}

impl<'a> Comparer<'a> {
    fn new(attempt: &'a Attempt, task: &'a Reread) -> Result<Self> {
        let column = |&number: &usize| {
            let job = attempt.job;
            let drawn = if job.shows(number) { DrawnCells::new(job.columns.len()) } else { DrawnCells::default() };
            (ColumnTally { drawn, ..ColumnTally::default() }, Vec::new())
        };
        Ok(Self {
            attempt,
            task,
            tally: Tally::default(),
            columns: task.columns().iter().map(column).collect(),
            changed_in_split: Sides::new(|side| vec![0; attempt.job.tables[side].splits as usize]),
            again: Sides::try_new(|side| Wants::new(attempt, Lane::wants(side, task.round + 1), &task.groups[side]))?,
            manifest: Manifest::new(attempt),
            repair: Repair::new(attempt),
            samples: Samples { attempt, task, differing_cells: Vec::new(), weight: 0 },
        })
    }

    fn compare(&mut self, pairs: &Pairs) -> Result<()> {
        let (mut differing, mut statuses) = self.find_differences(pairs)?;
        self.samples.differing_cells = vec![0; statuses.len()];
        differing.iter().flatten().for_each(|&row| self.samples.differing_cells[row as usize] += 1);
        for (nth, rows) in differing.iter_mut().enumerate() {
            self.explain(pairs, nth, rows, &mut statuses)
                .map_err(self.attempt.in_column(self.task.columns[nth] as usize))?;
        }
        let samples = self.attempt.job.samples;
        for (row, status) in statuses.iter().enumerate() {
            let wants = pairs.wants.map(|wants| wants[row]);
            match status {
                Status::Unexplained => {
                    Side::BOTH.into_iter().try_for_each(|side| self.again[side].push(wants[side]))?
                }
                Status::Respelled => self.tally.respelled += 1,
                Status::Tolerated => self.tally.tolerated += 1,
                Status::Changed => {
                    self.tally.changed += 1;
                    Side::BOTH
                        .into_iter()
                        .for_each(|side| self.changed_in_split[side][split_of(wants[side].position) as usize] += 1);
                    if wants.source.is_accepted() {
                        self.tally.accepted += 1;
                    } else if self.tally.first_changed.admits(&{ wants.source.position }, samples) {
                        let columns =
                            (0..differing.len()).filter(|&nth| differing[nth].binary_search(&(row as u32)).is_ok());
                        self.samples.keep(&mut self.tally.first_changed, samples, pairs, row, columns)?;
                    }
                }
            }
        }
        self.repair.changed(pairs.wants.source, pairs.staged, &differing)?;
        self.manifest.changed(pairs.wants.source, pairs.keys, pairs.cells, &differing)
    }

    /// For each column, the rows whose cells hash differently; and for each row, whether those are all that differ.
    fn find_differences(&mut self, pairs: &Pairs) -> Result<(Vec<Vec<u32>>, Vec<Status>)> {
        if pairs.wants.source.iter().zip(pairs.wants.target).any(|(source, target)| source.position != target.partner())
        {
            return Err(Error::internal("staged cells do not line up with their partners"));
        }
        let mut rest = pairs.wants.map(|wants| wants.iter().map(|want| want.hash).collect::<Vec<_>>());
        let mut differing: Vec<Vec<u32>> = Vec::new();
        for (nth, &number) in self.task.columns().iter().enumerate() {
            let column = &self.attempt.context.columns[number];
            let mut hashes = Sides::new(|_| vec![0; rest.source.len()]);
            for side in Side::BOTH {
                let spellings =
                    column.rule.add_hashes(side, &pairs.cells[side][nth], &column.seed, &mut hashes[side])?;
                if self.attempt.job.by_lines {
                    self.tally.sides[side].add_spellings(number, spellings);
                }
                rest[side].iter_mut().zip(&hashes[side]).for_each(|(rest, hash)| *rest = rest.wrapping_sub(*hash));
            }
            let rows = hashes.source.iter().zip(&hashes.target).zip(0..);
            differing.push(rows.filter(|((source, target), _)| source != target).map(|(_, row)| row).collect());
        }
        if self.attempt.job.by_lines {
            let mut statuses = vec![Status::Respelled; rest.source.len()];
            differing.iter().flatten().for_each(|&row| statuses[row as usize] = Status::Tolerated);
            return Ok((differing, statuses));
        }
        if self.task.columns.len() == self.attempt.job.values().len()
            && let Some(side) = Side::BOTH.into_iter().find(|&side| rest[side].iter().any(|rest| *rest != 0))
        {
            return Err(reread::not_as_scanned(side));
        }
        let status = |(source, target)| if source == target { Status::Tolerated } else { Status::Unexplained };
        Ok((differing, rest.source.iter().zip(&rest.target).map(status).collect()))
    }

    /// Tallies the differing cells of the round's `nth` column, and leaves in `rows` those that count as changed.
    fn explain(&mut self, pairs: &Pairs, nth: usize, rows: &mut Vec<u32>, statuses: &mut [Status]) -> Result<()> {
        let (attempt, (ColumnTally { tolerated, drawn, .. }, causes)) = (self.attempt, &mut self.columns[nth]);
        let rule = &attempt.context.columns[self.task.columns[nth] as usize].rule;
        rows.retain(|&row| statuses[row as usize] != Status::Unexplained);
        let mut changed = Vec::with_capacity(rows.len());
        rule.changes(pairs.cells.map(|cells| cells[nth].as_ref()), rows, |row, change| {
            let Change::Changed(cause, shift) = change else {
                *tolerated += 1;
                return Ok(());
            };
            changed.push(row as u32);
            statuses[row] = Status::Changed;
            let at = causes.iter().position(|(known, _)| *known == cause).unwrap_or_else(|| {
                causes.push((cause, CauseTally::default()));
                causes.len() - 1
            });
            let (tally, position) = (&mut causes[at].1, pairs.wants.source[row].position);
            tally.cells += 1;
            shift.into_iter().for_each(|shift| tally.shifts.add(shift));
            let lot = draw(position);
            tally.drawn.offer(lot, position, DRAWN);
            if drawn.cells.admits(&lot, drawn.limit) {
                let text = |side| {
                    sample::text(
                        attempt,
                        side,
                        self.task.columns[nth] as usize,
                        &pairs.cells[side][nth],
                        row,
                        CELL_BYTES,
                    )
                };
                drawn.cells.offer(lot, Sides::try_new(text)?, drawn.limit);
            }
            let examples = tally::examples(cause, attempt.job.samples);
            if tally.examples.admits(&position, examples) && !pairs.wants.source[row].is_accepted() {
                self.samples.keep(&mut tally.examples, examples, pairs, row, [nth])?;
            }
            Ok(())
        })?;
        *rows = changed;
        Ok(())
    }

    fn finish(mut self) -> Result<Outcome> {
        for (&number, (column, causes)) in self.task.columns().iter().zip(self.columns) {
            if column.tolerated > 0 || !causes.is_empty() {
                self.tally.columns.insert(number, ColumnTally { causes: causes.into_iter().collect(), ..column });
            }
        }
        for side in Side::BOTH {
            for (split, &changed) in (0..).zip(&self.changed_in_split[side]).filter(|(_, changed)| **changed > 0) {
                self.tally.sides[side].splits.entry(split).or_default().changed = changed;
            }
        }
        let objects =
            [self.again.source.finish()?, self.again.target.finish()?, self.manifest.finish()?, self.repair.finish()?]
                .concat();
        Ok(Outcome::new(self.tally, objects))
    }
}

/// Makes sample rows, and holds them to their share of the memory.
struct Samples<'a> {
    attempt: &'a Attempt<'a>,
    task: &'a Reread,
    /// For each of the pairs in hand.
    differing_cells: Vec<u32>,
    weight: usize,
}

impl Samples<'_> {
    fn keep(
        &mut self,
        kept: &mut First<Position, ChangedRow>,
        limit: usize,
        pairs: &Pairs,
        row: usize,
        columns: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let bytes = sample_bytes(self.differing_cells[row] as usize);
        let sample = changed_row(self.attempt, self.task, pairs, row, columns, bytes)?;
        self.weight += sample.weight();
        self.weight -= kept.insert(pairs.wants.source[row].position, sample, limit).map_or(0, |old| old.weight());
        tally::admit_samples(self.weight, slot::SAMPLES.of(self.attempt.ceiling))
    }
}

/// One pair's key, and its cells in some of the round's columns.
fn changed_row(
    attempt: &Attempt,
    task: &Reread,
    pairs: &Pairs,
    row: usize,
    columns: impl IntoIterator<Item = usize>,
    bytes: usize,
) -> Result<ChangedRow> {
    let key = match attempt.job.pairing {
        Pairing::Position => vec![Some((pairs.wants.source[row].row_number() + 1).to_string())],
        _ => {
            let cells = pairs.keys.iter().enumerate();
            cells
                .map(|(key, cells)| sample::text(attempt, Side::Source, key, cells, row, bytes))
                .collect::<Result<_>>()?
        }
    };
    let cell = |nth: usize| {
        let (column, cells) = (task.columns[nth] as usize, pairs.cells.map(|cells| &cells[nth]));
        let values = sample::change(attempt, column, cells, row, bytes)?;
        let rule = &attempt.context.columns[column].rule;
        let mut paths = Vec::new();
        if attempt.job.shows(column) {
            let forms = Sides::try_new(|side| rule.cell(side, cells[side], row))?;
            let found = rule.paths(&attempt.job.columns[column].name, &forms.source, &forms.target).into_iter();
            paths.extend(found.map(|PathChange { path, source, target }| {
                let Sides { source, target } = sample::cut_both(Sides { source, target }, bytes);
                PathChange { path, source, target }
            }));
        }
        Ok(ChangedCell { column, values, paths })
    };
    Ok(ChangedRow { key, cells: columns.into_iter().map(cell).collect::<Result<_>>()? })
}
