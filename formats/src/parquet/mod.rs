//! Parquet files.
//!
//! [`open`] and [`reader`] serve a table of plain files. A table format that keeps its rows in Parquet uses what
//! they are built on:
//!
//! 1. Describe the table's schema once as [`Column`]s: each one's type, how to [`Find`] it in a file, and its default.
//! 2. To plan, [`File::open`] a data file and [`File::cut`] it into [`Piece`]s, which prunes by statistics. A small
//!    file whose rows are known can be one [`Piece::new`], unopened. [`Piece::split`] makes the split.
//! 3. To read a split, open the file again and [`File::read`] the piece, with the partition's values in
//!    [`Columns::constants`] and the numbers of the deleted rows.
//!
//! [`File::read_all`] reads a small file whole, and [`File::in_memory`] opens one that is embedded in another.
//!
//! Inside, a read goes from `window` (which rows and columns next) through `decode` (pages to levels and stored
//! values) and `convert` (stored values to the table's type) to `assemble` (lists, structs and Variants).

mod assemble;
mod cache;
mod column;
mod convert;
mod cut;
mod decode;
mod elements;
mod file;
mod footer;
mod hints;
mod metadata;
mod physical;
mod prune;
mod rows;
mod schema;
mod table;
#[cfg(test)]
mod tests;
mod variant;
mod window;
mod writer;

pub use column::{Column, Columns, Find};
pub use cut::{Cut, MOST_ROWS, Piece};
pub use file::File;
pub use prune::constant_bounds;

use crate::files::Part;
use crate::{Opening, Reader, Spec, Table};
use shardiff_common::Result;
use shardiff_storage::Access;
use std::sync::Arc;

pub const FORMAT: &str = "parquet";

/// Reads every part's footer.
pub fn open(opening: Opening, parts: Vec<Part>) -> Result<Box<dyn Table>> {
    Ok(Box::new(table::Files::open(opening, parts)?))
}

pub fn reader(spec: &Spec, access: &Access) -> Result<Arc<dyn Reader>> {
    Ok(Arc::new(table::SplitReader::new(spec, access)?))
}
