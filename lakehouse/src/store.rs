//! Finding the files that a table's metadata names.

use shardiff_common::error::place;
use shardiff_common::{Error, Result};
use shardiff_storage::{Access, Entry, absolute, is_local, join, redact};
use std::collections::BTreeMap;

pub struct Store {
    pub access: Access,
    /// The table's folder: absolute, and without a final slash.
    pub root: String,
    /// By their path below the root. None if the folder was not listed.
    listed: Option<BTreeMap<String, Entry>>,
}

/// What follows `folder/`.
pub fn below<'a>(folder: &str, location: &'a str) -> Option<&'a str> {
    location.strip_prefix(folder.trim_end_matches('/'))?.strip_prefix('/').map(|rest| rest.trim_start_matches('/'))
}

/// One spelling for the several that writers use for a location: Hadoop's `file:/a` is `/a`, and `s3a` is `s3`.
pub fn plain(location: &str) -> String {
    match location.split_once(':') {
        Some(("file", path)) if path.starts_with('/') => {
            format!("/{}", path.strip_prefix("//localhost/").unwrap_or(path).trim_start_matches('/'))
        }
        Some(("s3a" | "s3n", rest)) if rest.starts_with("//") => format!("s3:{rest}"),
        _ => location.to_owned(),
    }
}

fn head(access: &Access, location: &str) -> Result<Entry> {
    access.head(location)?.ok_or_else(|| {
        Error::input(place(location) + " is missing, though the table's metadata names it")
            .hint("restore it; if this is an old version of the table, it has expired")
    })
}

/// A file with its version, at the cost of a request if only metadata has named it. Without that, a worker whose
/// variables lead to another account could read a copy of the file there, such as the other side's.
pub fn pinned(access: &Access, entry: &Entry) -> Result<Entry> {
    if entry.etag.is_some() {
        return Ok(entry.clone());
    }
    Ok(Entry { location: entry.location.clone(), ..head(access, &entry.location)? })
}

impl Store {
    pub fn listed(access: &Access, root: &str, files: Vec<Entry>) -> Result<Self> {
        let mut store = Self::unlisted(access, root)?;
        let mut listed = BTreeMap::new();
        for entry in files {
            let entry = Entry { location: absolute(&entry.location)?, ..entry };
            listed.extend(below(&store.root, &entry.location).map(str::to_owned).map(|path| (path, entry)));
        }
        store.listed = Some(listed);
        Ok(store)
    }

    pub fn unlisted(access: &Access, root: &str) -> Result<Self> {
        Ok(Self { access: access.clone(), root: absolute(root)?.trim_end_matches('/').to_owned(), listed: None })
    }

    /// The listed files, with their paths below the root.
    pub fn files(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.listed.iter().flatten().map(|(path, entry)| (path.as_str(), entry))
    }

    /// The listed files directly in a folder below the root, with their names.
    pub fn files_in<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        let files = self.files().filter_map(move |(path, entry)| Some((below(folder, path)?, entry)));
        files.filter(|(name, _)| !name.contains('/'))
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.listed.as_ref()?.get(path)
    }

    pub fn location(&self, path: &str) -> String {
        join(&self.root, path)
    }

    /// How reports name a file.
    pub fn relative<'a>(&self, location: &'a str) -> &'a str {
        below(&self.root, location).unwrap_or(location)
    }

    /// A file that the metadata names, and whose size it may give. Without a listing that size is trusted until
    /// the file is [`pinned`]. The location keeps its spelling, by which deletes find their file.
    pub fn entry(&self, location: &str, size: Option<u64>) -> Result<Entry> {
        self.find(location, size).map(|entry| Entry { location: location.to_owned(), ..entry })
    }

    fn find(&self, location: &str, size: Option<u64>) -> Result<Entry> {
        let path = below(&self.root, location);
        if let Some(entry) = path.and_then(|path| self.get(path)) {
            return Ok(entry.clone());
        }
        self.admit(location)?;
        match size.filter(|_| !is_local(location) && (path.is_none() || self.listed.is_none())) {
            Some(size) => Ok(Entry { location: location.to_owned(), size, etag: None }),
            // A listing is not one moment's: it may have a commit, and lack a file that was written just before.
            None => head(&self.access, location),
        }
    }

    /// Whoever writes a table must not be able to make us read this machine's files, or call a web address.
    fn admit(&self, location: &str) -> Result<()> {
        let is_web = location.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http")) && !is_local(location);
        if is_web || (is_local(location) && !is_local(&self.root)) {
            return Err(Error::input(
                place(&self.root) + " names " + place(redact(location)) + ", outside its own store",
            )
            .hint("a table's files must be in buckets, or on this machine with the table"));
        }
        Ok(())
    }
}
