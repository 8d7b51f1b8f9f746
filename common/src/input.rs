//! What the user said about one side: where its table is, and how to read it.

use crate::Side;
use serde::{Deserialize, Serialize};
pub use shardiff_values::rule::Dialect;

/// The per-side options, with `--X` and `--source-X` (or `--target-X`) already combined. None means "detect".
///
/// It may hold secrets, in `location` and `options`, so it is never sent or shown as it is.
#[derive(Clone, Default, PartialEq)]
pub struct Input {
    /// A path, glob or URL as it was typed, or `-`.
    pub location: String,
    pub format: Option<Format>,
    pub dialect: Option<Dialect>,
    pub delimiter: Option<Delimiter>,
    /// `Some(None)` is `--quote none`.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub encoding: Option<String>,
    pub decimal: Option<u8>,
    pub skip_rows: Option<u64>,
    pub skip_footer: Option<u64>,
    pub skip_empty_rows: bool,
    /// Globs of the paths below a folder that are no part of the table.
    pub exclude: Vec<String>,
    /// The user said that the first line has the names.
    pub header: bool,
    /// The user said that it is a row, or named a dialect and did not say `header`.
    pub no_header: bool,
    /// What an unquoted empty cell is.
    pub empty: Option<Empty>,
    pub names: Vec<String>,
    pub nulls: Vec<String>,
    pub version: Option<String>,
    pub table: Option<String>,
    pub query: Option<String>,
    /// What the whole run may ask of a database.
    pub max_connections: Option<u32>,
    pub max_rows_per_second: Option<u64>,
    /// A snapshot of the database that is held elsewhere, as for all tables of a suite, to read in place of a new one.
    pub snapshot: Option<String>,
    /// Storage, catalog or driver settings.
    pub options: Vec<(String, String)>,
    /// `COL=TYPE`, as typed: only the columns' names can tell where a name with `=` in it ends.
    pub types: Vec<String>,
    /// `[COL=]ZONE`, as typed.
    pub timezones: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Parquet,
    Csv,
    Tsv,
    /// JSON Lines or a JSON array.
    Json,
    Delta,
    Iceberg,
    Hudi,
    Orc,
    Avro,
    /// Arrow IPC, as a file or a stream.
    Arrow,
    Xlsx,
}

impl Format {
    /// As messages name it.
    pub fn title(self) -> &'static str {
        match self {
            Format::Parquet => "Parquet",
            Format::Csv => "CSV",
            Format::Tsv => "TSV",
            Format::Json => "JSON",
            Format::Delta => "Delta",
            Format::Iceberg => "Iceberg",
            Format::Hudi => "Hudi",
            Format::Orc => "ORC",
            Format::Avro => "Avro",
            Format::Arrow => "Arrow IPC",
            Format::Xlsx => "Excel",
        }
    }

    /// Whether it is a binary format of single files, which carry their own types.
    pub fn is_typed(self) -> bool {
        matches!(self, Format::Parquet | Format::Orc | Format::Avro | Format::Arrow | Format::Xlsx)
    }
}

/// One byte or a few, and no line end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delimiter {
    bytes: [u8; Self::LONGEST],
    length: u8,
}

impl Delimiter {
    pub const LONGEST: usize = 16;

    pub fn new(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; Self::LONGEST];
        bytes.get_mut(..text.len())?.copy_from_slice(text);
        let usable = !text.is_empty() && !text.iter().any(|byte| matches!(byte, b'\n' | b'\r'));
        usable.then_some(Self { bytes, length: text.len() as u8 })
    }
}

impl From<u8> for Delimiter {
    fn from(byte: u8) -> Self {
        Self { bytes: u128::from(byte).to_le_bytes(), length: 1 }
    }
}

impl std::ops::Deref for Delimiter {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length).clamp(1, Self::LONGEST)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Empty {
    Null,
    String,
}

/// Whose credentials and settings apply to a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Side(Side),
    /// Staging, and the outputs.
    Staging,
}

impl Role {
    /// The settings in `SHARDIFF_SOURCE_<KEY>` and its like, with the keys in lower case.
    pub fn environment(self) -> Vec<(String, String)> {
        let prefix = format!("SHARDIFF_{}_", self.to_string().to_uppercase());
        let setting = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.strip_prefix(&prefix)?.to_lowercase(), value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(setting).collect()
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Role::Side(side) => side.fmt(f),
            Role::Staging => f.write_str("staging"),
        }
    }
}
