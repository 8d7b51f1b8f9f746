//! Tables in. Internal to shardiff: any release may change it.
//!
//! The coordinator [`open`]s a [`Table`] and cuts it into splits; a worker makes a [`Reader`] and reads them.

pub mod database;
pub mod files;
mod lakehouse;
pub mod parquet;
mod reader;
mod table;
pub mod text;

pub use reader::{Places, Reader, Request, Sink, Summary};
pub use table::{Description, Layout, Need, Opening, Spec, Table, Title};

use shardiff_common::input::Input;
use shardiff_common::{Error, Result, Side};
use shardiff_storage::Access;
use std::sync::Arc;

/// Finds a table's format, files and columns.
pub fn open(opening: Opening) -> Result<Box<dyn Table>> {
    if database::is_url(&opening.input.location) {
        database::open(opening)
    } else if lakehouse::is_in_catalog(opening.input) {
        lakehouse::open_in_catalog(opening)
    } else {
        files::open(opening)
    }
}

/// The reader for a [`Layout`]'s splits, in any process. `typed` is what the user gave this process, secrets
/// included. A cluster's worker has none, and finds its own in the environment.
pub fn reader(spec: &Spec, side: Side, access: &Access, typed: Option<&Input>) -> Result<Arc<dyn Reader>> {
    match spec.format.as_str() {
        parquet::FORMAT => parquet::reader(spec, access),
        lakehouse::FORMAT => lakehouse::reader(spec, access),
        text::FORMAT => text::reader(spec, access),
        database::FORMAT => database::reader(spec, side, access, typed),
        other => Err(Error::internal(format!("no reader for the format `{other}`"))),
    }
}
