//! Fingerprints: sums over a table's rows that can stand in for it. They merge by addition, so they are one more tally
//! of the scan. `docs/fingerprint-format.md` defines every byte, and no release may change what it says of version 1.

mod difference;
mod file;
mod made;
mod rows;
mod secret;
mod sketch;
mod sums;
#[cfg(test)]
mod tests;

pub use difference::{Difference, Surplus};
pub use file::{MAGIC, has_magic};
pub use made::{Made, snapshot};
pub use rows::{Digester, Tags};
pub use secret::Secret;
pub use sums::{ColumnSums, Sums};

use serde::{Deserialize, Serialize};
use shardiff_values::fingerprint::Column;

/// Of those in a suite's folder. Elsewhere a fingerprint may have any name.
pub const EXTENSION: &str = ".fp";
pub const ALGORITHM: &str = "fingerprint-1 (SHA-256 of each row, summed by LtHash16)";
pub const USUAL_CAPACITY: u32 = 10_000;
pub const MOST_CAPACITY: u32 = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Fingerprint {
    pub header: Header,
    pub rows: u64,
    /// Rows with a NULL in the key.
    pub null_keys: u64,
    pub sums: Sums,
}

/// The table's columns, and the options that it was read with. Columns are named by their places.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub capacity: u32,
    /// [`Secret::check`].
    pub secret: Option<String>,
    pub columns: Vec<Column>,
    pub key: Vec<usize>,
    /// The columns that were hashed, in that order. The key's come first.
    pub hashed: Vec<usize>,
    /// `--columns` chose them, so a column that only the other side has is left out too.
    pub chosen: bool,
    #[serde(rename = "where")]
    pub filters: Vec<String>,
    /// As typed, for the scope. Each column has its own steps.
    pub normalize: Vec<String>,
    pub table: Option<String>,
    pub query: Option<String>,
    pub version: Option<String>,
    /// What else left rows out, as the scope lists it.
    pub left_out: Vec<String>,
    pub first_lines: FirstLines,
}

/// What was guessed of a text file's first lines, which only the other side can confirm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FirstLines {
    /// The table had no names of its own.
    pub nameless: bool,
    pub assumed_header: bool,
    pub header_like_a_row: bool,
    /// Each title's hash, and whether it may be rows.
    pub titles: Vec<(u64, bool)>,
}

impl Fingerprint {
    /// Of a table that has no rows.
    pub fn empty(header: Header) -> Self {
        Self { sums: Sums::new(header.capacity), header, rows: 0, null_keys: 0 }
    }

    /// The bytes that one copy of its sums takes, but for a few KiB.
    pub fn memory(capacity: u32) -> usize {
        sketch::Sketch::bytes(capacity)
    }
}
