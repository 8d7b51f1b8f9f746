//! The one place that decides who opens and reads a table: `formats`, `lakehouse` or `databases`. Internal to
//! shardiff: any release may change it.

mod collection;

pub use collection::{Collection, Member, table_name};

use shardiff_common::input::Input;
use shardiff_common::{Result, Side};
use shardiff_formats::files::folder;
use shardiff_formats::plain::{self, doubt};
use shardiff_formats::{Opening, Reader, Spec, Table};
use shardiff_storage::Access;
use std::sync::Arc;

/// Finds a table's format, files and columns.
pub fn open(opening: Opening) -> Result<Box<dyn Table>> {
    if shardiff_databases::is_url(&opening.input.location) {
        return shardiff_databases::open(opening);
    }
    if shardiff_lakehouse::is_in_catalog(opening.input) {
        return shardiff_lakehouse::open_in_catalog(opening);
    }
    let listing = opening.access.resolve(&opening.input.location)?;
    let Some(format) = folder::table_format(&listing, opening.input.format)? else {
        return plain::open(opening, listing);
    };
    let note = doubt::other_format(&opening, &listing, format);
    Ok(doubt::noted(shardiff_lakehouse::open(opening, format, listing)?, note))
}

/// The reader for a table's splits, in any process. `typed` is what the user gave this process, secrets included. A
/// cluster's worker has none, and finds its own in the environment.
pub fn reader(spec: &Spec, side: Side, access: &Access, typed: Option<&Input>) -> Result<Arc<dyn Reader>> {
    match spec.format.as_str() {
        shardiff_lakehouse::FORMAT => shardiff_lakehouse::reader(spec, access),
        shardiff_databases::FORMAT => shardiff_databases::reader(spec, side, access, typed),
        _ => plain::reader(spec, access),
    }
}
