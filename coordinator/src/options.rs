//! What the user asked for. Columns are still names, which only the opened tables can resolve.

use shardiff_common::input::Input;
use shardiff_common::{Error, Result, Sides};
use shardiff_values::value::Decimal;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Options {
    pub inputs: Sides<Input>,
    pub comparison: Comparison,
    pub buckets: Option<u32>,
    /// This process's threads and memory.
    pub threads: usize,
    pub memory: usize,
    /// What it must stay within. That is more than it aims for, unless the user gave `--memory`.
    pub ceiling: usize,
    /// The workers are other processes, and their number is unknown.
    pub cluster: bool,
    /// `--staging-option`. They reach the outputs, and so the lists that an earlier run wrote.
    pub list_settings: Vec<(String, String)>,
}

/// The options that decide the answer, beside the inputs'. Each list has one entry for each use of its option.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub keys: Vec<String>,
    pub by_position: bool,
    pub columns: Vec<String>,
    pub ignore: Vec<String>,
    pub maps: Vec<String>,
    pub loose_names: bool,
    pub tolerances: Vec<String>,
    pub rel_tolerances: Vec<String>,
    pub normalize: Vec<String>,
    pub expect: Vec<String>,
    pub masks: Vec<String>,
    /// A row must pass all of them.
    pub filters: Vec<String>,
    /// So must a row of that side.
    pub side_filters: Sides<Vec<String>>,
    pub min_rows: u64,
    pub schema: SchemaMode,
    pub unique_key: bool,
    pub max_diffs: Option<Allowance>,
    /// Where the table of the only keys to compare is.
    pub keys_from: Option<String>,
    /// Where the manifest of known differences is.
    pub accept: Option<String>,
    pub settle: Option<Patience>,
    pub fail_fast: bool,
    pub samples: usize,
    /// Every differing row is read in full.
    pub manifest: bool,
    pub repair: bool,
    /// `--in-database never`.
    pub streamed: bool,
    /// Make a fingerprint of the source, with this capacity. See [`Options::for_fingerprint`].
    pub fingerprint: Option<u32>,
}

impl Options {
    /// The same, but the target is a fingerprint that is to be made at this location.
    pub fn for_fingerprint(mut self, capacity: u32, location: &str) -> Self {
        let Input { types, timezones, decimal, dialect, .. } = self.inputs.source.clone();
        self.inputs.target =
            Input { location: location.into(), types, timezones, decimal, dialect, ..Input::default() };
        self.comparison.fingerprint = Some(capacity);
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SchemaMode {
    #[default]
    Compatible,
    Strict,
    Common,
}

/// `--settle`.
#[derive(Clone, Debug, PartialEq)]
pub struct Patience {
    pub time: Duration,
    pub typed: String,
}

/// `--max-diffs`.
#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    Rows(u64),
    Percent(Decimal),
}

impl Default for Allowance {
    fn default() -> Self {
        Allowance::Rows(0)
    }
}

impl FromStr for Allowance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let percent = |number: &str| {
            let range = Decimal::new(0, 0)..=Decimal::new(100, 0);
            Decimal::parse(number.as_bytes(), b'.', true)
                .filter(|percent| range.contains(percent))
                .map(Allowance::Percent)
        };
        let allowance = text.strip_suffix('%').map_or_else(|| text.parse().ok().map(Allowance::Rows), percent);
        allowance.ok_or_else(|| Error::input("give a number of rows, such as 100, or a share from 0% to 100%"))
    }
}

impl std::fmt::Display for Allowance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Allowance::Rows(rows) => rows.fmt(f),
            Allowance::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Allowance {
    /// The differing rows allowed between tables of these sizes.
    pub fn rows(&self, sizes: Sides<u64>) -> u64 {
        match self {
            Allowance::Rows(rows) => *rows,
            Allowance::Percent(percent) => {
                let rows = percent.times(&Decimal::new(sizes.source.max(sizes.target).into(), -2));
                rows.cut(0).whole().unwrap_or(0) as u64
            }
        }
    }
}
