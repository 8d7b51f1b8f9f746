//! Splits, the pieces of a table that are read alone, and the positions of their rows.

pub use crate::wire::{Extent, Guess, Seam, Split};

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

/// Where a split's first row begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// The plan knows.
    Known,
    /// It continues the split before it, and the reader must guess.
    Guessed,
    /// It continues the split before it, which ended here.
    Proved(Seam),
}

impl Split {
    pub fn start(&self) -> Start {
        if self.continues { self.seam.map_or(Start::Guessed, Start::Proved) } else { Start::Known }
    }
}

impl Seam {
    /// The seam after the split that follows this one, and that covered `extent`.
    pub fn after(self, split: &Split, extent: Extent) -> Seam {
        Seam { offset: extent.end, lines: extent.lines + if split.continues { self.lines } else { 0 } }
    }
}
