//! What planning tells the reader.

use super::csv::Dialect;
use super::footer::Footer;
use super::source::Coding;
use crate::Advice;
use crate::files::Part;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result, Side};
use shardiff_values::types::Field;
use std::ops::Range;

/// A table's [`crate::Spec::detail`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub side: Side,
    pub columns: Vec<Field>,
    /// The distinct headers of the parts. For JSON, the fields that a part's head has.
    pub headers: Vec<Header>,
    pub nulls: Vec<String>,
    /// An unquoted empty cell is the empty string.
    pub empty_is_string: bool,
    pub skip_empty_rows: bool,
    /// For the remedy of a row that cannot be read.
    pub advice: Option<Advice>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// The table's column for each of a row's first cells.
    pub columns: Vec<usize>,
    /// Cells in a row. Those past `columns` come from a delimiter at the end of each line, and must be empty.
    pub width: usize,
}

/// A split's detail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub part: Part,
    pub coding: Coding,
    pub grammar: Grammar,
    /// Which of [`Schema::headers`].
    pub header: usize,
    /// It owns the rows that begin in these decoded bytes. A file's last range ends at `u64::MAX`.
    pub range: Range<u64>,
    pub footer: Footer,
    /// Planning decoded all of the file.
    pub short: bool,
    /// Line ends before the file's first range.
    pub header_lines: u64,
    /// The byte that is counted as a line end.
    pub newline: u8,
    /// A usual row's length.
    pub row_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grammar {
    Csv(Dialect),
    Json { array: bool },
}

pub fn encode(plan: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(plan).map_err(|error| Error::internal(format!("a text plan cannot be written: {error}")))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("a text plan cannot be read: {error}")))
}
