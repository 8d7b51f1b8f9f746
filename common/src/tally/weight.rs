//! The memory that sample rows take. It grows with `--samples` and with the rows' width, so it is held to a share.

use super::{ChangedRow, Tally};
use crate::{Error, Result};

/// What a cell costs beside its letters: its place in a list, its allocation, and its name in the report.
const CELL_BYTES: usize = 64;

pub fn text_weight<'a>(cells: impl IntoIterator<Item = &'a Option<String>>) -> usize {
    cells.into_iter().map(|cell| CELL_BYTES + cell.as_ref().map_or(0, String::len)).sum()
}

/// Refuses samples that weigh more than their room.
pub fn admit_samples(weight: usize, room: usize) -> Result<()> {
    if weight <= room {
        return Ok(());
    }
    Err(Error::too_large("keeping the sample rows", weight as u64)
        .hint("lower --samples or raise --memory; --manifest writes every differing row within any budget"))
}

impl ChangedRow {
    pub fn weight(&self) -> usize {
        let values = self.cells.iter().flat_map(|cell| [&cell.values.source, &cell.values.target]);
        let paths = self.cells.iter().flat_map(|cell| &cell.paths).flat_map(|path| [&path.source, &path.target]);
        text_weight(self.key.iter().chain(values).chain(paths))
    }
}

impl Tally {
    pub fn samples_weight(&self) -> usize {
        let causes = self.columns.values().flat_map(|column| column.causes.values());
        let examples = causes.flat_map(|cause| cause.examples.values());
        self.first_changed.values().chain(examples).map(ChangedRow::weight).sum()
    }
}
