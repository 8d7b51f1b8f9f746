//! The report of `shardiff fingerprint`. Users store its JSON, so fields are only ever added.

use crate::report::{FORMAT_VERSION, Note, Report};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Before a fingerprint's SHA-256, as the `snapshot` of a report's input.
const SNAPSHOT: &str = "sha256:";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Made {
    pub format_version: u32,
    pub rows: u64,
    /// Of the file, as `sha256sum` prints it. A folder has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tables: Option<IndexMap<String, Made>>,
    pub notes: Vec<Note>,
}

pub fn snapshot(file: &[u8]) -> String {
    format!("{SNAPSHOT}{}", hex::encode(<sha2::Sha256 as sha2::Digest>::digest(file)))
}

impl Made {
    /// From the report of a table against the fingerprint that was made of it.
    pub fn of(report: &Report) -> Self {
        let snapshot = report.provenance.inputs.target.snapshot.as_deref();
        Self {
            format_version: FORMAT_VERSION,
            rows: report.rows.source,
            sha256: snapshot.and_then(|snapshot| snapshot.strip_prefix(SNAPSHOT)).map(String::from),
            tables: None,
            notes: report.notes.clone(),
        }
    }

    pub fn of_tables(tables: IndexMap<String, Made>, notes: Vec<Note>) -> Self {
        let rows = tables.values().map(|table| table.rows).sum();
        Self { format_version: FORMAT_VERSION, rows, sha256: None, tables: Some(tables), notes }
    }
}
