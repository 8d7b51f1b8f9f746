//! An even sample of a column's changed cells, on which hints are tried.

use super::{First, SURVEYED};
use crate::Sides;
use serde::{Deserialize, Serialize};

/// Longer text is cut. No pattern is looked for in it.
pub const CELL_BYTES: usize = 100;

/// Cells that are kept over all columns, unless that would leave each too few.
const IN_ALL: usize = 16 * SURVEYED;
const LEAST: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DrawnCells {
    /// How many are kept. With none, the column is not sampled.
    pub limit: usize,
    /// As reports show them, by the source row's lot.
    pub cells: First<u64, Sides<Option<String>>>,
}

impl DrawnCells {
    /// For one of a job's `columns`.
    pub fn new(columns: usize) -> Self {
        Self { limit: (IN_ALL / columns).clamp(LEAST, SURVEYED), cells: First::default() }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.limit = self.limit.max(other.limit);
        self.cells.merge(other.cells, self.limit);
    }
}
