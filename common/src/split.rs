//! Splits, the pieces of a table that are read alone, and the positions of their rows.

use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A row's place within its split must be below this.
pub const SPAN: u64 = 1 << 40;
/// A table has fewer splits than this.
pub const SPLITS: usize = 1 << 24;

/// Where a row is in its table: the split's number, then the row's place in it. Order is the table's order.
///
/// A place is whatever lets the reader find the row again: a row number in Parquet, a byte offset in text.
pub type Position = u64;

#[inline]
pub fn position(split: u32, place: u64) -> Position {
    u64::from(split) * SPAN + place
}

#[inline]
pub fn split_of(position: Position) -> u32 {
    (position / SPAN) as u32
}

#[inline]
pub fn place_of(position: Position) -> u64 {
    position % SPAN
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The file, or the database table, as errors name it.
    pub path: Arc<str>,
    /// What `locations` counts it under: its partition folder if it has one, else its file, relative to the table.
    pub location: Arc<str>,
    /// Stored bytes that a scan reads, roughly. It balances tasks and drives progress.
    pub bytes: u64,
    /// Rows that the metadata promises, deleted ones included. The accounting check holds the scan to it.
    pub rows: Option<u64>,
    /// A guess at the rows, and at the places that they take, for sizing.
    pub guess: Guess,
    pub start: Start,
    /// It cannot be read again, so the scan keeps a copy in staging and later stages read that.
    pub spooled: bool,
    /// The reader's own description of it.
    pub detail: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guess {
    pub rows: u64,
    /// Places run from 0 to about this.
    pub places: u64,
    /// Bytes that the needed columns of all rows take as arrays.
    pub decoded_bytes: u64,
}

/// Where a split's first row begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Start {
    /// The plan knows.
    #[default]
    Known,
    /// It continues the split before it, in the middle of a text file, and the reader must guess.
    Guessed,
    /// It continues the split before it, which ended here.
    Proved(Seam),
}

/// The boundary between two rows of a text file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seam {
    /// The byte at which the later row begins.
    pub offset: u64,
    /// Line ends before that byte.
    pub lines: u64,
}

impl Seam {
    /// The seam that follows this one's split, which started as `start` says and covered `extent`.
    pub fn after(self, start: Start, extent: Extent) -> Seam {
        Seam { offset: extent.end, lines: extent.lines + if start == Start::Known { 0 } else { self.lines } }
    }
}

/// The bytes that a split of a text file turned out to cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub begin: u64,
    pub end: u64,
    /// Line ends from `begin` (or from the file's first byte, if the start was `Known`) up to `end`.
    pub lines: u64,
}
