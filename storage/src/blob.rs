//! Reading one file, pinned to the version that was planned.

use crate::{Access, Entry, local};
use bytes::Bytes;
use shardiff_common::{Error, Result};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Cheap to clone. Every read fails with [`Error::changed`] once the file is no longer its [`Entry`].
#[derive(Clone)]
pub struct Blob(Arc<Inner>);

struct Inner {
    access: Access,
    entry: Entry,
    file: File,
}

impl Blob {
    pub(crate) fn open(access: &Access, entry: &Entry) -> Result<Self> {
        let file = File::open(local::path(&entry.location)).map_err(|error| local::fault(&entry.location, error))?;
        Ok(Self(Arc::new(Inner { access: access.clone(), entry: entry.clone(), file })))
    }

    pub fn entry(&self) -> &Entry {
        &self.0.entry
    }

    /// Exactly these bytes. A range past the end means that the file is truncated.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let Entry { location, size, .. } = &self.0.entry;
        if range.start > range.end || range.end > *size {
            return Err(Error::input(format!("{location} is truncated: it ends before byte {}", range.end)));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.fill(range.start, &mut bytes)?;
        Ok(bytes.into())
    }

    fn fill(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let Inner { access, entry, file } = &*self.0;
        let read = file.read_exact_at(bytes, offset);
        let now = file.metadata().map_err(|error| local::fault(&entry.location, error))?;
        if entry.etag.as_ref().is_some_and(|etag| *etag != local::etag(&now)) {
            return Err(Error::changed(&entry.location));
        }
        access.count(bytes.len() as u64);
        read.map_err(|error| local::fault(&entry.location, error))
    }

    /// For reading within `ranges`, roughly in the order given. From an object store, near ranges are joined and
    /// fetched ahead, holding about `memory` bytes.
    pub fn readahead(&self, _ranges: Vec<Range<u64>>, _memory: usize) -> Readahead {
        Readahead(self.clone())
    }

    /// For reading on from `range.start`, to the end of the file if need be. From an object store, `range` is
    /// fetched ahead, holding about `memory` bytes.
    pub fn stream(&self, range: Range<u64>, _memory: usize) -> Stream {
        Stream { blob: self.clone(), offset: range.start }
    }
}

/// See [`Blob::readahead`]. Threads may share it.
pub struct Readahead(Blob);

impl Readahead {
    /// Any range may be read, also one that was not announced.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.0.read(range)
    }
}

/// See [`Blob::stream`]. Its `io::Error`s wrap an [`Error`], which `io::Error::downcast` gives back.
pub struct Stream {
    blob: Blob,
    offset: u64,
}

impl io::Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.blob.entry().size.saturating_sub(self.offset).min(buffer.len() as u64);
        self.blob.fill(self.offset, &mut buffer[..length as usize]).map_err(io::Error::other)?;
        self.offset += length;
        Ok(length as usize)
    }
}
