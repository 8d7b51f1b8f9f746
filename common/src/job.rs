//! The job: what holds for every task of a run. The coordinator sends it to each worker once.

use crate::{Result, Side, Sides};
use serde::{Deserialize, Serialize};
use shardiff_values::filter::FilterSpec;
use shardiff_values::hash::Seed;
use shardiff_values::rule::{Rule, Spec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Drawn for each run, so that no pair of tables collides twice.
    pub seed: u64,
    pub pairing: Pairing,
    /// The compared columns: the keys first, then the others in the source's order.
    pub columns: Vec<Pair>,
    pub filters: Sides<Option<FilterSpec>>,
    pub tables: Sides<Table>,
    pub buckets: u32,
    /// A record's hash is that of its row's line in a text file, so the scan reads no cell but the key. Equal lines are
    /// equal rows, and unequal ones go on to be compared by value.
    pub by_lines: bool,
    /// A fingerprint is made, or is a side.
    pub digest: Option<Digest>,
    /// Rows to keep for each status.
    pub samples: usize,
    pub manifest: bool,
    /// Each row of the manifest that is not accepted also becomes a statement.
    pub repair: bool,
    pub recheck: Recheck,
    /// None when the one process keeps staged data itself.
    pub staging: Option<Staging>,
    /// Some input or the staging is across a network, so tasks should overlap their waits.
    pub remote: bool,
}

/// How rows find their partners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pairing {
    /// By the first this many columns.
    Key(usize),
    /// They do not: whole rows are compared as multisets.
    Keyless,
    Position,
}

/// A source column and the target's that it is compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// The source's name.
    pub name: String,
    /// Its place in each side's table.
    pub at: Sides<usize>,
    pub spec: Spec,
    pub masked: bool,
}

/// How to read one side. It holds no credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub format: String,
    pub detail: Vec<u8>,
    pub storage: Vec<(String, String)>,
    pub splits: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Staging {
    /// This run's own folder.
    pub folder: String,
    pub storage: Vec<(String, String)>,
}

/// A [`Pair`], ready for work.
pub struct Column {
    pub rule: Rule,
    /// For the row hash, or for a key's exact hash.
    pub seed: Seed,
    /// For the other half of a key's 96 bits.
    pub second_seed: Seed,
}

impl Job {
    /// How many of the columns are keys.
    pub fn keys(&self) -> usize {
        if let Pairing::Key(keys) = self.pairing { keys } else { 0 }
    }

    /// The columns that are not keys.
    pub fn values(&self) -> std::ops::Range<usize> {
        self.keys()..self.columns.len()
    }

    /// Whether a column's values may appear in a report, log or error.
    pub fn shows(&self, column: usize) -> bool {
        self.samples > 0 && !self.columns[column].masked
    }

    pub fn is_filtered(&self) -> bool {
        self.filters.any(Option::is_some) || self.recheck.listed
    }

    pub fn has_tolerance(&self) -> bool {
        self.columns.iter().any(|pair| !pair.spec.tolerance.is_none())
    }

    pub fn line_seed(&self) -> Seed {
        Seed::new(self.seed, u64::MAX)
    }

    pub fn prepare(&self) -> Result<Vec<Column>> {
        let column = |(pair, number): (&Pair, u64)| {
            let [seed, second_seed] = [0, 1].map(|half| Seed::new(self.seed, 2 * number + half));
            Ok(Column { rule: Rule::new(pair.spec.clone())?, seed, second_seed })
        };
        self.columns.iter().zip(0..).map(column).collect()
    }
}

/// What a job does beyond a first run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    /// Only the listed keys are compared.
    pub listed: bool,
    /// Their list is a manifest, so the scan refuses a key that one could not have listed.
    pub from_manifest: bool,
    /// Differing rows may be known.
    pub accepting: bool,
    /// The keys that differ are listed for another read.
    pub settling: bool,
}

impl Recheck {
    pub fn is_any(self) -> bool {
        self != Self::default()
    }
}

/// What a job's scan does in place of its usual hashing, when a fingerprint is made or is a side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    /// The side that is not scanned. Its bytes are given, and the other side's must suit them.
    pub anchor: Side,
    /// The job's columns, in the order in which they are hashed.
    pub order: Vec<usize>,
    pub capacity: u32,
    /// The secret's check. Each process finds the secret itself in its environment.
    pub secret: Option<String>,
    /// The sums are all that is wanted, so nothing is staged.
    pub makes: bool,
}
