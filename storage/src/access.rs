//! One role's way into storage: its settings, its connections, and listing.

use crate::{Blob, local, remote};
use bytes::Bytes;
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};
use shardiff_common::Result;
use shardiff_common::input::Role;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A file as it was when it was listed. Reads fail once it is another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub location: String,
    pub size: u64,
    /// None if only table metadata named the file. Such formats never overwrite one.
    pub etag: Option<String>,
}

/// What a table's location stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    File(Entry),
    /// A folder, or a glob's matches under `root`, the part before the first wildcard. Hidden files are included,
    /// and the files are in path order.
    Folder {
        root: String,
        files: Vec<Entry>,
    },
    /// A pipe, or `-`: it can be read once, and only by this process.
    Pipe,
}

/// Storage settings that hold no secret, and so may be sent to workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub role: Role,
    pub options: Vec<(String, String)>,
}

/// Cheap to clone. Connections are made at first use, one for each bucket.
#[derive(Clone)]
pub struct Access(Arc<Inner>);

struct Inner {
    remote: remote::Stores,
    read: AtomicU64,
}

pub fn is_local(location: &str) -> bool {
    !location.contains("://") || location.starts_with("file://")
}

/// The same location from any working folder.
pub fn absolute(location: &str) -> Result<String> {
    if is_local(location) { local::absolute(location) } else { Ok(location.to_owned()) }
}

pub fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

impl Access {
    /// `options` are the user's `--option`s. The role's variables, and then the usual ones, fill in the rest.
    pub fn new(role: Role, options: &[(String, String)]) -> Self {
        Self(Arc::new(Inner { remote: remote::Stores::new(role, options), read: AtomicU64::new(0) }))
    }

    /// A worker's access: the coordinator's settings, and its own credentials.
    pub fn from_settings(settings: &Settings) -> Self {
        Self::new(settings.role, &settings.options)
    }

    pub fn settings(&self) -> Settings {
        self.0.remote.settings()
    }

    /// A file, folder or glob. A location that does not exist is an error.
    pub fn resolve(&self, location: &str) -> Result<Listing> {
        if is_local(location) { local::resolve(location) } else { self.0.remote.resolve(location) }
    }

    /// Every file under a folder, at any depth, in path order. A folder that does not exist has none.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        if is_local(folder) { local::list(folder) } else { self.0.remote.list(folder) }
    }

    /// The file, if it exists.
    pub fn head(&self, location: &str) -> Result<Option<Entry>> {
        if is_local(location) { local::head(location) } else { self.0.remote.head(location) }
    }

    pub fn open(&self, entry: &Entry) -> Result<Blob> {
        Blob::open(self, entry)
    }

    /// The whole of a small file.
    pub fn read(&self, entry: &Entry) -> Result<Bytes> {
        self.open(entry)?.read(0..entry.size)
    }

    /// Writes a file whole or not at all, making its folders.
    pub fn put(&self, location: &str, parts: Vec<Bytes>) -> Result<()> {
        if is_local(location) {
            local::put(location, &parts, true).map(drop)
        } else {
            self.0.remote.put(location, parts, true).map(drop)
        }
    }

    /// Like [`Access::put`], but returns false and changes nothing if the file exists.
    pub fn put_new(&self, location: &str, parts: Vec<Bytes>) -> Result<bool> {
        if is_local(location) { local::put(location, &parts, false) } else { self.0.remote.put(location, parts, false) }
    }

    /// Removes a folder and all in it. One that does not exist is no error.
    pub fn remove_all(&self, folder: &str) -> Result<()> {
        if is_local(folder) { local::remove_all(folder) } else { self.0.remote.remove_all(folder) }
    }

    /// The store that holds a location, and its path there, for a library that reads by itself.
    pub fn object_store(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, object_store::path::Path)> {
        if is_local(location) { local::object_store(location) } else { self.0.remote.locate(location) }
    }

    /// Adds to the bytes read, for a reader that has its own connection.
    pub fn count(&self, bytes: u64) {
        self.0.read.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The bytes read since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.0.read.swap(0, Ordering::Relaxed)
    }
}
