//! A table that is a file, a folder or a glob: which files belong to it, and in what format.

mod part;

pub use part::{Part, add_partition_columns, each_part};

use crate::{Opening, Table};
use shardiff_common::{Error, Result};

pub fn open(_opening: Opening) -> Result<Box<dyn Table>> {
    Err(Error::input("files are not supported"))
}
