//! The scan stage: read splits, hash them column by column, and stage one record for each row.

use crate::attempt::Attempt;
use crate::gather::Gather;
use crate::scatter::Scatter;
use crate::spool::Spooler;
use arrow_array::ArrayRef;
use shardiff_common::error::place;
use shardiff_common::job::Pairing;
use shardiff_common::memory::{Share, scan, slot};
use shardiff_common::split::{Split, position};
use shardiff_common::staged::{Lane, Record};
use shardiff_common::tally::{SURVEYED, Tally, draw};
use shardiff_common::task::{Assigned, Outcome, Receipt};
use shardiff_common::{Error, Result, Side};
use shardiff_formats::{Places, Request, Sink, Summary};
use shardiff_values::value::Value;
use std::ops::ControlFlow;

pub fn run(attempt: &Attempt, side: Side, splits: &[Assigned]) -> Result<Outcome> {
    let spooled = splits.iter().any(|assigned| assigned.split.spooled);
    let mut records = staging(attempt, side, if spooled { scan::RECORDS_BESIDE_SPOOL } else { scan::RECORDS })?;
    let mut outcome = read(attempt, side, splits, |record| records.push(record))?;
    if !outcome.receipt.unproved {
        outcome.receipt.objects = records.finish()?;
    }
    Ok(outcome)
}

pub fn staging<'a>(
    attempt: &'a Attempt,
    side: Side,
    share: Share,
) -> Result<Scatter<'a, Record, impl Fn(&Record) -> usize + use<>>> {
    let buckets = attempt.job.buckets;
    let parts = (buckets as usize, move |record: &Record| record.bucket(buckets));
    Scatter::new(attempt, Lane::records(side), share, (attempt.job.pairing != Pairing::Position).then_some(parts))
}

/// Gives `take` the record of each row that passes the filter, in order.
pub fn read(
    attempt: &Attempt,
    side: Side,
    splits: &[Assigned],
    take: impl FnMut(Record) -> Result<()>,
) -> Result<Outcome> {
    let (reader, slots) = (attempt.context.reader(side)?, Slots::new(attempt, side));
    let reading = attempt.reserve(scan::READER)?;
    let mut scanner = Scanner {
        attempt,
        side,
        slots: &slots,
        take,
        split: 0,
        path: "".into(),
        rows: 0,
        window: Window::default(),
        tally: Tally::default(),
    };
    let mut outcome = Outcome::default();
    for Assigned { number, split, .. } in splits {
        (scanner.split, scanner.path, scanner.rows) = (*number, split.path.clone(), 0);
        let request = Request {
            columns: &slots.table_columns,
            together: slots.together,
            places: None,
            window_bytes: split.spooled.then_some(attempt.share(scan::SPOOL_WINDOW)),
            memory: reading.bytes(),
            largest: slot::OUTSIZE.of(attempt.ceiling),
        };
        let summary = if split.spooled {
            let mut spooler = Spooler::new(attempt, *number)?;
            let mut both =
                Gather::new(slots.table_columns.len(), usize::MAX, |places: &[u64], arrays: Vec<ArrayRef>| {
                    if places.is_empty() {
                        return attempt.go_on();
                    }
                    spooler.push(places, slots.of_job_columns.iter().map(|&slot| arrays[slot].clone()))?;
                    scanner.window(Places::Each(places), &arrays).map(drop)
                });
            let summary = reader.read(split, &request, &mut both)?;
            outcome.receipt.spools.extend(spooler.finish()?);
            summary
        } else {
            reader.read(split, &request, &mut scanner)?
        };
        if summary.unproved {
            return Ok(Outcome { receipt: Receipt { unproved: true, ..Receipt::default() }, ..Outcome::default() });
        }
        account(split, &summary, scanner.rows)?;
        scanner.tally.sides[side].scanned += 1;
        scanner.tally.sides[side].promised += split.rows.unwrap_or(0);
        outcome.receipt.extents.extend(summary.extent.map(|extent| (*number, extent)));
        outcome.receipt.new_columns.extend(summary.new_columns);
        scanner.tally.sides[side].blanks.merge(summary.blanks);
    }
    Ok(Outcome { tally: scanner.tally, ..outcome })
}

/// Every row that the metadata promises was given to us, deleted or pruned.
pub fn account(split: &Split, summary: &Summary, given: u64) -> Result<()> {
    let found = given + summary.deleted + summary.pruned;
    match split.rows.map(|rows| rows + summary.added) {
        Some(promised) if promised != found => Err(Error::input(
            place(&split.path) + format!(": its metadata promises {promised} rows here, but {found} were found"),
        )
        .hint("it is damaged: write it again")),
        _ => Ok(()),
    }
}

/// The columns that the reader is asked for: the filter's, and then the job's others.
pub struct Slots {
    pub table_columns: Vec<usize>,
    pub together: usize,
    job_columns: Vec<Option<usize>>,
    pub of_job_columns: Vec<usize>,
    pub of_filter_columns: Vec<usize>,
}

impl Slots {
    pub fn new(attempt: &Attempt, side: Side) -> Self {
        let (mut table_columns, mut slots) = (Vec::new(), std::collections::HashMap::new());
        let mut slot = |column: usize| {
            *slots.entry(column).or_insert_with(|| {
                table_columns.push(column);
                table_columns.len() - 1
            })
        };
        let filtered = attempt.job.filters[side].iter().flat_map(|filter| &filter.columns);
        let of_filter_columns: Vec<_> = filtered.map(|column| slot(column.at)).collect();
        let hashed = if attempt.job.by_lines { attempt.job.keys() } else { attempt.job.columns.len() };
        let of_job_columns: Vec<_> = attempt.job.columns[..hashed].iter().map(|pair| slot(pair.at[side])).collect();
        let mut job_columns = vec![None; table_columns.len()];
        of_job_columns.iter().enumerate().for_each(|(column, &slot)| job_columns[slot] = Some(column));
        let together = of_filter_columns.iter().max().map_or(0, |last| last + 1);
        Self { table_columns, together, job_columns, of_job_columns, of_filter_columns }
    }
}

/// What is known so far of each row of the window.
#[derive(Default)]
struct Window {
    first_place: u64,
    /// Empty if the places follow on from the first.
    places: Vec<u64>,
    loose: Vec<u64>,
    exact: Vec<u64>,
    hash: Vec<u64>,
    flags: Vec<u8>,
    cells_due: usize,
    scratch: Vec<u64>,
    /// The hashes of the next window's lines.
    lines: Vec<u64>,
}

const NULL_KEY: u8 = 1;
const FILTERED: u8 = 2;

struct Scanner<'a, F> {
    attempt: &'a Attempt<'a>,
    side: Side,
    slots: &'a Slots,
    take: F,
    split: u32,
    path: String,
    /// Rows that the reader has given from this split.
    rows: u64,
    window: Window,
    tally: Tally,
}

fn reset<T: Copy + Default>(items: &mut Vec<T>, length: usize) {
    items.clear();
    items.resize(length, T::default());
}

impl<F> Scanner<'_, F> {
    fn hash(&mut self, number: usize, offset: usize, cells: &ArrayRef) -> Result<()> {
        self.attempt.admit(self.side, number, cells)?;
        let (column, side, window) = (&self.attempt.context.columns[number], self.side, &mut self.window);
        let rows = offset..offset + cells.len();
        let spellings = if self.attempt.job.pairing == Pairing::Keyless {
            column.rule.add_hashes(side, cells, &column.second_seed, &mut window.loose[rows.clone()])?;
            column.rule.add_hashes(side, cells, &column.seed, &mut window.exact[rows])?
        } else if number < self.attempt.job.keys() {
            if self.attempt.job.recheck.from_manifest {
                shardiff_common::manifest::admit_keys(&self.attempt.job.columns[number].spec.types, side, cells)?;
            }
            column.rule.add_loose_hashes(side, cells, &column.second_seed, &mut window.loose[rows.clone()])?;
            reset(&mut window.scratch, cells.len());
            let spellings = column.rule.add_hashes(side, cells, &column.seed, &mut window.scratch)?;
            let null = column.seed.value(&Value::Null);
            for ((sum, flags), hash) in
                window.exact[rows.clone()].iter_mut().zip(&mut window.flags[rows]).zip(&window.scratch)
            {
                *sum = sum.wrapping_add(*hash);
                *flags |= if *hash == null { NULL_KEY } else { 0 };
            }
            spellings
        } else {
            column.rule.add_hashes(side, cells, &column.seed, &mut window.hash[rows])?
        };
        self.tally.sides[side].add_spellings(number, spellings);
        Ok(())
    }
}

impl<F: FnMut(Record) -> Result<()>> Sink for Scanner<'_, F> {
    fn lines(&mut self, lines: &mut dyn Iterator<Item = &[u8]>) {
        if let Some(seed) = &self.attempt.context.line_seed {
            self.window.lines.extend(lines.map(|line| seed.long(line)));
        }
    }

    fn begin(&mut self, places: Places) -> Result<()> {
        let (window, rows) = (&mut self.window, places.len());
        window.places.clear();
        match places {
            Places::Run(run) => window.first_place = run.start,
            Places::Each(places) => window.places.extend_from_slice(places),
        }
        [&mut window.loose, &mut window.exact, &mut window.hash].into_iter().for_each(|sums| reset(sums, rows));
        reset(&mut window.flags, rows);
        if self.attempt.job.by_lines {
            std::mem::swap(&mut window.hash, &mut window.lines);
            window.lines.clear();
        }
        window.cells_due = rows * self.slots.table_columns.len();
        Ok(())
    }

    fn cells(&mut self, offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        self.attempt.go_on()?;
        if let (0, Some(filter), Some(any)) = (first, &self.attempt.context.filters[self.side], arrays.first()) {
            let cells: Vec<_> = self.slots.of_filter_columns.iter().map(|&slot| &arrays[slot]).collect();
            let selection = filter.select(&cells, any.len())?;
            self.tally.sides[self.side].unread += selection.unread;
            for (flags, passes) in self.window.flags[offset..].iter_mut().zip(&selection.passing) {
                *flags |= if passes { 0 } else { FILTERED };
            }
        }
        for (cells, column) in arrays.iter().zip(&self.slots.job_columns[first..]) {
            self.window.cells_due = self.window.cells_due.wrapping_sub(cells.len());
            if let Some(column) = *column {
                let hashed = self.hash(column, offset, cells);
                hashed.map_err(|error| self.attempt.in_column(column)(error).at(&self.path))?;
            }
        }
        Ok(())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        let window = &self.window;
        if window.cells_due != 0 || window.hash.len() != window.flags.len() {
            return Err(Error::internal("a reader did not give each cell once"));
        }
        let (mut staged, mut null_keys) = (0, 0);
        let sums = window.loose.iter().zip(&window.exact).zip(&window.hash).zip(&window.flags);
        for (row, (((loose, exact), &hash), flags)) in sums.enumerate() {
            if flags & FILTERED != 0 {
                continue;
            }
            let position =
                position(self.split, window.places.get(row).copied().unwrap_or(window.first_place + row as u64));
            (self.take)(Record::new(*loose, *exact, hash, position))?;
            if self.side == Side::Source {
                self.tally.drawn.offer(draw(position), position, SURVEYED);
            }
            (staged, null_keys) = (staged + 1, null_keys + u64::from(flags & NULL_KEY));
        }
        self.rows += window.flags.len() as u64;
        let tally = &mut self.tally.sides[self.side];
        tally.staged += staged;
        tally.null_keys += null_keys;
        tally.splits.entry(self.split).or_default().rows += staged;
        Ok(ControlFlow::Continue(()))
    }
}
