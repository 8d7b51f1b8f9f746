//! Where a file is now. Iceberg records absolute locations, which a copy of the table still has.

use super::metadata::Metadata;
use crate::store::{Store, below, plain};
use serde::{Deserialize, Serialize};
use shardiff_storage::join;

/// The default leaves every file where the metadata says.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Paths {
    root: String,
    /// The folders whose files are now under `root`, the longest first.
    former: Vec<String>,
}

impl Paths {
    /// For a table that is now in the store's folder, wherever it was written.
    pub fn moved(metadata: &Metadata, store: &Store) -> Self {
        // A table may have had several locations. An earlier one was moved here too if a file from it is here.
        let earlier = metadata.manifest_lists().filter_map(|list| {
            let (folder, name) = list.rsplit_once("/metadata/")?;
            store.get(&format!("metadata/{name}")).map(|_| folder)
        });
        let mut former: Vec<_> = earlier.chain([metadata.location.as_str()]).map(plain).collect();
        former.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        former.dedup();
        Self { root: store.root.clone(), former }
    }

    pub fn locate(&self, recorded: &str) -> String {
        let recorded = plain(recorded);
        match self.former.iter().find_map(|folder| below(folder, &recorded)) {
            Some(path) => join(&self.root, path),
            None => recorded,
        }
    }
}
