//! The report: what a run found. Its JSON is the format that users store, so fields are only ever added.

use crate::{Side, Sides};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
pub use shardiff_values::rule::{Cause, PathChange};

pub const FORMAT_VERSION: u32 = 1;
/// The `format` of an input that is a fingerprint.
pub const FINGERPRINT: &str = "fingerprint";

/// What stands in for a masked value.
pub const MASK: &str = "***";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format_version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub verdict: Verdict,
    /// False after `--fail-fast` stopped the run. The counts are then lower bounds.
    pub complete: bool,
    pub rows: Rows,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settle: Option<Settle>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<Repair>,
    #[serde(default)]
    pub scope: Scope,
    pub keys: Keys,
    /// Every compared column that is not a key, in the source's order.
    pub columns: IndexMap<String, Column>,
    pub schema: Schema,
    pub samples: Samples,
    pub locations: Vec<Location>,
    pub hints: Vec<Hint>,
    pub notes: Vec<Note>,
    pub provenance: Provenance,
    pub metrics: Metrics,
}

impl Report {
    /// Whether a side has hashes in place of values. Then no cell is counted, and a sample shows one side at most.
    pub fn has_fingerprint(&self) -> bool {
        self.provenance.inputs.any(|input| input.format == FINGERPRINT)
    }
}

/// The report of `shardiff schema`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SchemaReport {
    pub format_version: u32,
    pub verdict: Verdict,
    pub schema: Schema,
    pub notes: Vec<Note>,
    /// With `--physical`: each distinct layout among a side's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub physical: Option<Sides<Vec<Footer>>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    #[default]
    Different,
    WithinThreshold,
    Settled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    pub source: u64,
    pub target: u64,
    #[serde(rename = "match")]
    pub matched: u64,
    pub changed: u64,
    pub missing: u64,
    pub extra: u64,
    /// Of the matched rows, those that needed a tolerance.
    pub tolerated: u64,
    /// Under `--accept`: of the changed, missing and extra rows, those that it lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<u64>,
}

/// What `--settle` made of the keys that differed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settle {
    /// How often they were read again.
    pub rounds: u64,
    pub settled: u64,
    /// They changed on some side, and the target was never seen to catch up.
    pub moving: u64,
    /// They changed on neither side.
    pub stuck: u64,
}

/// The script of `--repair`, and its statements of each kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    pub path: String,
    pub delete: u64,
    pub update: u64,
    pub insert: u64,
}

/// What the verdict does not cover. Options are listed as typed, used or not, less masked values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// See [`Scope::covers_all`].
    pub exact: bool,
    /// Either side's columns and struct fields that were not compared, sorted.
    pub columns_left_out: Vec<String>,
    /// What left rows out.
    pub filters: Vec<String>,
    /// What let unequal values pass.
    pub rules: Vec<String>,
    /// Each side's `--table`.
    pub tables: Sides<Option<String>>,
}

impl Scope {
    pub fn covers_all(&self) -> bool {
        self.columns_left_out.is_empty() && self.filters.is_empty() && self.rules.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub columns: Vec<String>,
    pub by_position: bool,
    /// Distinct keys that occur more than once.
    pub duplicated: Sides<u64>,
    /// Rows with a NULL in the key.
    pub null: Sides<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub changed: u64,
    pub tolerated: u64,
    pub causes: IndexMap<Cause, u64>,
    /// A fingerprint counts no cells. When no row is missing or extra, it tells whether any of them changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub differs: Option<bool>,
    /// The first few cells of each cause, in the source's order.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub examples: IndexMap<Cause, Vec<Example>>,
    /// Target minus source over the changed numbers or times of each cause.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub differences: IndexMap<Cause, Difference>,
    /// Where the rows of a cause share a value in another column, and other rows mostly do not.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub shared: IndexMap<Cause, Shared>,
}

/// Column names to values. NULL is None. By position, the one entry is `row`, counted from 1.
pub type Key = IndexMap<String, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Example {
    pub key: Key,
    #[serde(flatten)]
    pub cell: Cell,
}

/// Signed amounts, such as `+0.01` or `-2h`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub largest: String,
    /// The median, to about a tenth; exact if `constant`.
    pub usual: String,
    /// Every cell moved by that amount.
    pub constant: bool,
    /// Every cell was multiplied by this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub factor: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shared {
    pub column: String,
    pub value: Option<String>,
    /// It rests on a sample of the rows.
    pub estimate: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub only_in_source: Vec<String>,
    pub only_in_target: Vec<String>,
    pub retyped: Vec<Retyped>,
    /// Whether the schemas alone make the tables different.
    pub different: bool,
    /// Every column that the check covered, paired or not.
    pub columns: Vec<SchemaColumn>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retyped {
    pub column: String,
    pub source: String,
    pub target: String,
    pub compatible: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SchemaColumn {
    /// The source's name, if the source has it.
    pub name: String,
    /// The target's name, where that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_name: Option<String>,
    /// The type, or None on the side that lacks the column.
    pub source: Option<String>,
    pub target: Option<String>,
}

/// How some of a side's Parquet files are laid out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Footer {
    /// The first file with this layout.
    pub file: String,
    pub files: u64,
    pub writer: Option<String>,
    pub leaves: Vec<Leaf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaf {
    /// The path without the names that only a list's or map's layout adds, such as `tags[]`: equal on both sides.
    pub path: String,
    pub physical: String,
    pub logical: Option<String>,
    /// Such as `3-level list` or `shredded Variant`.
    pub layout: Vec<String>,
    pub field_id: Option<i32>,
    pub codec: String,
    /// How it departs from the Parquet specification.
    pub departures: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Samples {
    /// Only the cells that changed.
    pub changed: Vec<Sample>,
    pub missing: Vec<Sample>,
    pub extra: Vec<Sample>,
    pub duplicated: Vec<Duplicated>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub key: Key,
    pub cells: IndexMap<String, Cell>,
}

/// A side is absent if it lacks the row, and `Some(None)` if the cell is NULL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub source: Option<Option<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub target: Option<Option<String>>,
    /// In a changed document or nested cell, the first places that differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathChange>,
}

fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(from).map(Some)
}

/// A key that occurs more than once on a side, and its rows on each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Duplicated {
    pub key: Key,
    pub source: u64,
    pub target: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub side: Side,
    pub path: String,
    pub rows: u64,
    pub differing: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    pub text: String,
    /// Quoted for a POSIX shell.
    pub option: Option<String>,
    /// The column whose cause this explains, if it explains one.
    pub column: Option<String>,
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub level: Level,
    pub code: String,
    pub side: Option<Side>,
    pub text: String,
    /// Where the text names a table's files, whose folders may hold masked values.
    #[serde(skip)]
    files: Vec<std::ops::Range<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Note,
    Warning,
}

impl Note {
    pub fn new(code: &str, side: impl Into<Option<Side>>, text: impl Into<String>) -> Self {
        Self { level: Level::Note, code: code.into(), side: side.into(), text: text.into(), files: Vec::new() }
    }

    pub fn warning(code: &str, side: impl Into<Option<Side>>, text: impl Into<String>) -> Self {
        Self { level: Level::Warning, ..Self::new(code, side, text) }
    }

    /// Goes on with the path of one of a table's files, and the words after it. A path given as text is not masked.
    pub fn file(mut self, path: &str, after: &str) -> Self {
        self.files.push(self.text.len()..self.text.len() + path.len());
        self.text.extend([path, after]);
        self
    }

    /// With each file as `show` gives it.
    pub fn showing(&self, show: impl Fn(&str) -> String) -> Self {
        let mut text = self.text.clone();
        self.files.iter().rev().for_each(|at| text.replace_range(at.clone(), &show(&self.text[at.clone()])));
        Self { text, files: Vec::new(), ..self.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub version: String,
    pub started: String,
    pub finished: String,
    pub hash: String,
    /// In hexadecimal.
    pub seed: String,
    /// The arguments, without credentials.
    pub options: Vec<String>,
    /// A shell command that repeats the run.
    pub command: String,
    pub columns: Vec<String>,
    pub inputs: Sides<InputRecord>,
    /// What `keys-from` and `accept` read.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub lists: IndexMap<String, InputRecord>,
}

/// What one side was when it was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InputRecord {
    /// Without credentials.
    pub location: String,
    pub format: String,
    /// A Delta version, an Iceberg snapshot id, a Hudi instant, a database's snapshot or a fingerprint's SHA-256.
    pub snapshot: Option<String>,
    pub files: Vec<FileRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    pub path: String,
    pub size: u64,
    pub etag: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub bytes_read: u64,
    pub bytes_staged: u64,
    pub rows_compared_total: u64,
    /// Changed cells.
    pub value_diverged_total: u64,
    /// The most memory that one match task held in records.
    pub peak_index_bytes: u64,
    /// Rows that were read a second time, for comparing or for samples.
    pub rows_fetched: u64,
    /// Attempts that were lost, raced or failed.
    pub attempts_dropped: u64,
    pub seconds: f64,
}

/// A count as the report's sentences write it: `380,112`.
pub fn grouped(count: u64) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}
