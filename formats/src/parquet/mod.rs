//! Parquet files.

use crate::files::Part;
use crate::{Opening, Reader, Spec, Table};
use shardiff_common::{Error, Result};
use shardiff_storage::Access;
use std::sync::Arc;

pub const FORMAT: &str = "parquet";

pub fn open(_opening: Opening, _parts: Vec<Part>) -> Result<Box<dyn Table>> {
    Err(Error::input("this format is not supported"))
}

pub fn reader(_spec: &Spec, _access: &Access) -> Result<Arc<dyn Reader>> {
    Err(Error::input("this format is not supported"))
}
