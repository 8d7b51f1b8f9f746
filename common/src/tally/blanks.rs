//! What a side's CSV files left empty, which their cells no longer show once they are read.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blanks {
    /// Lines of only delimiters, skipped or not.
    pub rows: u64,
    /// If NULL has a spelling: the table's columns that had an empty cell read as NULL, and those that had the spelling.
    pub empty: BTreeSet<usize>,
    pub spelled: BTreeSet<usize>,
}

impl Blanks {
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.empty.extend(other.empty);
        self.spelled.extend(other.spelled);
    }
}
