//! Tallies: all that tasks count and keep. Merging is associative and commutative, so the order in which results
//! arrive cannot show in a report.

mod blanks;
mod cells;
mod counts;
mod first;
mod shifts;
mod weight;

pub use blanks::Blanks;
pub use cells::{CELL_BYTES, DrawnCells};
pub use counts::Counter;
pub use first::First;
pub use shifts::Shifts;
pub use weight::{admit_samples, text_weight};

use crate::report::{Cause, PathChange};
use crate::split::Position;
use crate::staged::Want;
use crate::{Side, Sides};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Pairs that are compared on every column, to learn which columns to fetch for the rest.
pub const EARLY_PAIRS: usize = 32;
/// Cells that are kept for each cause in each column.
pub const EXAMPLES: usize = 3;
/// Unexplained changes are what people came to see, so more of those are kept.
pub const UNEXPLAINED_EXAMPLES: usize = 10;
/// Rows drawn from each cause, and from the whole source, to see what a cause's rows have in common.
pub const DRAWN: usize = 48;
/// Source rows drawn to see whether a pattern fits nearly every row. The first [`DRAWN`] of them serve for causes.
pub const SURVEYED: usize = 512;
/// Keys that nearly pair, kept to learn how they differ.
pub const NEAR_KEYS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub sides: Sides<SideTally>,
    /// Pairs of equal rows.
    pub equal: u64,
    /// Pairs of rows that are not equal. Comparing sorts each into `changed` or `tolerated`.
    pub unequal: u64,
    pub changed: u64,
    pub tolerated: u64,
    /// Pairs of unequal lines that comparing found equal. The coordinator moves them from `unequal` to `equal`.
    pub respelled: u64,
    /// Repeated keys that a shortcut cannot settle: their lines did not all cancel, or some of their rows met in a walk.
    pub undecided_keys: u64,
    /// Changed and lone rows that `--accept` lists.
    pub accepted: u64,
    /// Listed keys that neither side has.
    pub absent_keys: u64,
    /// Under `--settle`: keys that differ and have changed since the first read, and those that have not.
    pub moving_keys: u64,
    pub stuck_keys: u64,
    /// By the job's column.
    pub columns: BTreeMap<usize, ColumnTally>,
    /// The first unequal pairs, by the source's position.
    pub first_unequal: First<Position, Sides<Want>>,
    /// Unequal pairs near the start of both tables, where reading them touches few pages.
    pub early_pairs: First<(u64, Position), Position>,
    pub first_changed: First<Position, ChangedRow>,
    /// A duplicated key's first row, on the source if it is duplicated there, and its rows on each side.
    pub first_duplicated: First<(Side, Position), Sides<u64>>,
    /// Missing rows whose keys differ from an extra row's only in case or outer spaces.
    pub near_keys: u64,
    /// Such a source row, and the target's.
    pub first_near_keys: First<Position, Position>,
    /// Source rows drawn evenly, by [`draw`].
    pub drawn: First<u64, Position>,
    /// The lowest lots of the missing rows.
    pub drawn_missing: First<u64>,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SideTally {
    /// Splits that were scanned to their ends.
    pub scanned: u64,
    /// Rows that the scanned splits' metadata promised.
    pub promised: u64,
    /// Rows that the scan staged a record for.
    pub staged: u64,
    /// Records that were put to a list of keys. Then only those that it lists count as staged.
    pub sifted: u64,
    /// Records that matching read.
    pub classified: u64,
    /// Missing rows on the source, extra rows on the target.
    pub lone: u64,
    pub null_keys: u64,
    pub duplicated_keys: u64,
    /// Rows that the filter left out because their text does not read.
    pub unread: u64,
    /// The first lone rows, with their numbers if rows pair by position.
    pub first_lone: First<Position, u64>,
    pub splits: BTreeMap<u32, SplitTally>,
    /// By the job's column: see [`shardiff_values::rule::Rule::add_hashes`].
    pub spellings: BTreeMap<usize, u64>,
    pub blanks: Blanks,
    /// If the job has a [`crate::job::Digest`].
    pub sums: Option<Box<crate::fingerprint::Sums>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SplitTally {
    pub rows: u64,
    pub changed: u64,
    pub lone: u64,
    /// Lone rows that are copies of an earlier row of their own side.
    pub copies: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnTally {
    pub tolerated: u64,
    pub causes: BTreeMap<Cause, CauseTally>,
    pub drawn: DrawnCells,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CauseTally {
    pub cells: u64,
    /// Each with that one cell.
    pub examples: First<Position, ChangedRow>,
    pub shifts: Shifts,
    /// Its source rows, drawn evenly by [`draw`].
    pub drawn: First<u64, Position>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedRow {
    /// The key's cells, or the row's number from 1.
    pub key: Vec<Option<String>>,
    pub cells: Vec<ChangedCell>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedCell {
    pub column: usize,
    pub values: Sides<Option<String>>,
    pub paths: Vec<PathChange>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub bytes_read: u64,
    pub bytes_staged: u64,
    pub rows_fetched: u64,
    pub peak_index_bytes: u64,
}

/// A row's lot. The rows with the lowest are an even sample, and the same one on every run.
#[inline(always)]
pub fn draw(position: Position) -> u64 {
    shardiff_values::hash::mix(!position)
}

/// How many examples a cause keeps when `samples` rows are shown.
pub fn examples(cause: Cause, samples: usize) -> usize {
    samples.min(if cause == Cause::Other { UNEXPLAINED_EXAMPLES } else { EXAMPLES })
}

/// `--unique-key` needs one duplicated key even when no sample is shown.
pub fn duplicates(samples: usize) -> usize {
    samples.max(1)
}

impl Tally {
    pub fn merge(&mut self, other: Tally, samples: usize) {
        self.sides.source.merge(other.sides.source, samples);
        self.sides.target.merge(other.sides.target, samples);
        self.equal += other.equal;
        self.unequal += other.unequal;
        self.changed += other.changed;
        self.tolerated += other.tolerated;
        self.respelled += other.respelled;
        self.undecided_keys += other.undecided_keys;
        self.accepted += other.accepted;
        self.absent_keys += other.absent_keys;
        self.moving_keys += other.moving_keys;
        self.stuck_keys += other.stuck_keys;
        for (number, column) in other.columns {
            self.columns.entry(number).or_default().merge(column, samples);
        }
        self.first_unequal.merge(other.first_unequal, samples);
        self.early_pairs.merge(other.early_pairs, EARLY_PAIRS);
        self.first_changed.merge(other.first_changed, samples);
        self.first_duplicated.merge(other.first_duplicated, duplicates(samples));
        self.near_keys += other.near_keys;
        self.first_near_keys.merge(other.first_near_keys, NEAR_KEYS);
        self.drawn.merge(other.drawn, SURVEYED);
        self.drawn_missing.merge(other.drawn_missing, SURVEYED);
        self.metrics.bytes_read += other.metrics.bytes_read;
        self.metrics.bytes_staged += other.metrics.bytes_staged;
        self.metrics.rows_fetched += other.metrics.rows_fetched;
        self.metrics.peak_index_bytes = self.metrics.peak_index_bytes.max(other.metrics.peak_index_bytes);
    }

    /// Rows that have their status.
    pub fn rows_compared(&self) -> u64 {
        self.equal + self.changed + self.tolerated + self.sides.source.lone + self.sides.target.lone
    }

    pub fn cells_changed(&self) -> u64 {
        self.columns.values().map(ColumnTally::changed).sum()
    }
}

impl SideTally {
    fn merge(&mut self, other: SideTally, samples: usize) {
        self.scanned += other.scanned;
        self.promised += other.promised;
        self.staged += other.staged;
        self.sifted += other.sifted;
        self.classified += other.classified;
        self.lone += other.lone;
        self.null_keys += other.null_keys;
        self.unread += other.unread;
        self.duplicated_keys += other.duplicated_keys;
        self.first_lone.merge(other.first_lone, samples);
        for (number, split) in other.splits {
            self.splits.entry(number).or_default().merge(split);
        }
        self.blanks.merge(other.blanks);
        match (&mut self.sums, other.sums) {
            (Some(sums), Some(other)) => sums.merge(&other),
            (sums, other) => *sums = sums.take().or(other),
        }
        for (column, sum) in other.spellings {
            self.add_spellings(column, sum);
        }
    }

    pub fn add_spellings(&mut self, column: usize, sum: u64) {
        if sum != 0 {
            let known = self.spellings.entry(column).or_default();
            *known = known.wrapping_add(sum);
        }
    }
}

impl SplitTally {
    pub fn merge(&mut self, other: SplitTally) {
        self.rows += other.rows;
        self.changed += other.changed;
        self.lone += other.lone;
        self.copies += other.copies;
    }
}

impl ColumnTally {
    pub fn changed(&self) -> u64 {
        self.causes.values().map(|cause| cause.cells).sum()
    }

    fn merge(&mut self, other: ColumnTally, samples: usize) {
        self.tolerated += other.tolerated;
        self.drawn.merge(other.drawn);
        for (cause, tally) in other.causes {
            let known = self.causes.entry(cause).or_default();
            known.cells += tally.cells;
            known.examples.merge(tally.examples, examples(cause, samples));
            known.shifts.merge(tally.shifts);
            known.drawn.merge(tally.drawn, DRAWN);
        }
    }
}
