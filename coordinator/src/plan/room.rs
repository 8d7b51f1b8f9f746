//! Whether a plan fits in the budget. It has no slower way for what does not.

use super::Tables;
use shardiff_common::error::place;
use shardiff_common::memory::{MIB, plan};
use shardiff_common::{Error, Result, Side};

impl Tables<'_> {
    /// Refuses tables with more files or columns than this process can keep track of.
    pub fn admit(&self) -> Result<()> {
        let needs = Side::BOTH.map(|side| self.tables[side].description()).map(|table| {
            let (files, columns) = (table.record.files.len(), table.columns.len());
            [(files * plan::FILE, files, "files"), (columns * plan::COLUMN, columns, "columns")]
                .map(|(bytes, count, what)| (bytes, count, what, &table.record.location))
        });
        let bytes: usize = needs.as_flattened().iter().map(|need| need.0).sum();
        match needs.as_flattened().iter().max() {
            Some((_, count, what, location)) if bytes > plan::SHARE.of(self.options.ceiling).max(plan::ALWAYS) => {
                let budget = (bytes / plan::SHARE.0 * plan::SHARE.1).div_ceil(MIB);
                Err(Error::too_large(place(location) + format!(" has {count} {what}, and the plan"), bytes as u64)
                    .hint(format!("raise --memory to {budget}MiB or more, or compare a part of the tables at a time")))
            }
            _ => Ok(()),
        }
    }
}
