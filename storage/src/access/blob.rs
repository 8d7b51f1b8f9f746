//! Reading one file, pinned to the version that was planned.

use crate::entry::truncated;
use crate::remote::{Opened, Origin, REQUESTS, spawn};
use crate::{Access, Entry, Readahead, Stream, is_local, local};
use bytes::Bytes;
use futures::future::RemoteHandle;
use futures::{StreamExt, TryStreamExt, stream};
use shardiff_common::{Error, Result};
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

/// One connection gives about 80 MB/s, so a longer read is made of several requests.
const LONGEST_REQUEST: u64 = 16 << 20;

/// Cheap to clone. Every read fails with [`Error::changed`] once the file is no longer its [`Entry`].
#[derive(Clone)]
pub struct Blob(Arc<Inner>);

struct Inner {
    access: Access,
    entry: Entry,
    source: Source,
}

enum Source {
    File(File),
    /// Our own copy of a download, which nobody else can change.
    Copy(Arc<File>),
    Remote(Origin),
}

impl Blob {
    pub(crate) fn open(access: &Access, entry: &Entry) -> Result<Self> {
        let source = match is_local(&entry.location) {
            true => Source::File(local::open(entry)?),
            false => match access.remote().open(entry)? {
                Opened::Copy(file) => Source::Copy(file),
                Opened::Ranged(origin) => Source::Remote(origin),
            },
        };
        Ok(Self(Arc::new(Inner { access: access.clone(), entry: entry.clone(), source })))
    }

    pub fn entry(&self) -> &Entry {
        &self.0.entry
    }

    /// Exactly these bytes. A range past the end means that the file is truncated.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        if self.is_remote() {
            return self.wait(self.fetch(range));
        }
        self.read_file(range.end - range.start, |file| local::read_range(file, range))
    }

    /// For reading within `ranges`, roughly in the order given. From an object store, near ranges are joined and
    /// fetched ahead, holding about `memory` bytes.
    pub fn readahead(&self, ranges: Vec<Range<u64>>, memory: usize) -> Readahead {
        Readahead::new(self.clone(), &ranges, memory)
    }

    /// For reading on from `range.start`, to the end of the file if need be. From an object store, `range` is
    /// fetched ahead, holding about `memory` bytes.
    pub fn stream(&self, range: Range<u64>, memory: usize) -> Stream {
        Stream::new(self.clone(), range, memory)
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.0.source, Source::Remote(_))
    }

    pub(crate) fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.entry().size {
            return Err(truncated(&self.entry().location, range.end));
        }
        self.0.access.remote().cancel.check()
    }

    pub(crate) fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.0.access.remote().cancel.wait(future)
    }

    /// Runs `read`, which takes `length` bytes, on a blob that is not remote.
    pub(crate) fn read_file<T>(&self, length: u64, read: impl FnOnce(&File) -> std::io::Result<T>) -> Result<T> {
        let Inner { access, entry, source } = &*self.0;
        let read = match source {
            Source::File(file) => {
                let read = read(file);
                // Afterwards, so that a write during the read shows too.
                local::check_unchanged(file, entry)?;
                read
            }
            Source::Copy(file) => read(file),
            Source::Remote(_) => return Err(Error::internal("an object was read as a file")),
        };
        access.count(length);
        read.map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => truncated(&entry.location, entry.size),
            _ => local::fault(&entry.location, error),
        })
    }

    /// Starts to read on the I/O runtime. Dropping the handle abandons the read.
    pub(crate) fn fetch(&self, range: Range<u64>) -> RemoteHandle<Result<Bytes>> {
        let blob = self.clone();
        spawn(async move {
            let Inner { access, entry, source: Source::Remote(origin) } = &*blob.0 else { return blob.read(range) };
            let length = range.end - range.start;
            let bytes = if length == 0 {
                Bytes::new()
            } else if length <= LONGEST_REQUEST {
                origin.get(entry, range).await?
            } else {
                let step = LONGEST_REQUEST / 4;
                let starts = stream::iter(range.clone().step_by(step as usize));
                let mut parts = starts.map(|start| origin.get(entry, start..range.end.min(start + step))).buffered(4);
                let mut whole = Vec::with_capacity(length as usize);
                while let Some(part) = parts.try_next().await? {
                    whole.extend_from_slice(&part);
                }
                whole.into()
            };
            access.count(length);
            Ok(bytes)
        })
    }
}

pub(crate) fn read_many(access: &Access, ranges: &[(Entry, Range<u64>)]) -> Result<Vec<Bytes>> {
    let mut read = vec![Bytes::new(); ranges.len()];
    let mut remote = Vec::new();
    // Only one file is open at a time.
    let mut last: Option<Blob> = None;
    for (at, (entry, range)) in ranges.iter().enumerate().filter(|(_, (_, range))| range.start != range.end) {
        let blob = last.take().filter(|blob| blob.entry() == entry).map_or_else(|| access.open(entry), Ok)?;
        if blob.is_remote() {
            blob.check(range)?;
            remote.push((at, blob.clone(), range.clone()));
        } else {
            read[at] = blob.read(range.clone())?;
        }
        last = Some(blob);
    }
    if !remote.is_empty() {
        let fetch = async |(at, blob, range): (usize, Blob, _)| Ok((at, blob.fetch(range).await?));
        let all = stream::iter(remote).map(fetch).buffer_unordered(REQUESTS).try_collect::<Vec<_>>();
        for (at, bytes) in access.remote().cancel.wait(all)? {
            read[at] = bytes;
        }
    }
    Ok(read)
}
