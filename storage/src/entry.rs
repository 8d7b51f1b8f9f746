//! What a listing finds.

use serde::{Deserialize, Serialize};
use shardiff_common::Error;
use shardiff_common::error::place;

/// A file as it was when it was listed. Reads fail once it is another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    /// Never holds a secret: a web URL's query stays with the [`Access`] that resolved it.
    pub location: String,
    pub size: u64,
    /// None if only table metadata has named the file so far, or a writer may append to it.
    pub etag: Option<String>,
}

/// What a table's location stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    File(Entry),
    /// A folder, or a glob's matches under `root`, the part before the first wildcard. The files are in path order.
    /// Hidden ones are included, but for the insides of local folders that no table format uses, such as `.git`.
    Folder {
        root: String,
        files: Vec<Entry>,
    },
    /// A pipe, or `-`: it can be read once, and only by this process.
    Pipe,
}

/// A file or folder directly in a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Child {
    pub name: String,
    pub is_folder: bool,
}

pub(crate) fn truncated(location: &str, end: u64) -> Error {
    Error::input(place(location) + format!(" is truncated: it ends before byte {end}"))
}
