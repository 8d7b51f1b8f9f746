//! The exchange: every stage hands its output to the next through here. [`shardiff_common::staged`] has the layout.

use crate::{Access, Entry, join};
use bytes::Bytes;
use shardiff_common::memory::{Pool, Reservation};
use shardiff_common::staged::{Chunk, Lane, Piece};
use shardiff_common::task::JobId;
use shardiff_common::{Class, Error, Result};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

/// Cheap to clone.
#[derive(Clone)]
pub enum Exchange {
    /// A folder that every process can reach. Objects outlive their writers, and stay until the run ends.
    Shared { access: Access, folder: String },
    /// This process's memory while the budget lasts, and then its [`Spill`] files.
    Own(Arc<Mutex<Own>>),
}

pub struct Own {
    memory: Pool,
    objects: HashMap<String, (JobId, Lane, Held)>,
    /// One for each thread, so that writers do not wait for each other, and for each lane, so that it can be freed.
    spills: HashMap<(JobId, Lane, ThreadId), Spill>,
}

#[derive(Clone)]
enum Held {
    Memory(Bytes),
    /// Where in the file the object's first byte is, or would be.
    Disk(Spill, u64),
}

/// An object's memory goes back to the pool when its last reader lets go.
struct Reserved {
    bytes: Vec<u8>,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Reserved {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A temporary file with no name, which the system removes even after `kill -9`. Clones share it. Only one thread
/// may append.
#[derive(Clone)]
pub struct Spill(Arc<File>);

impl Spill {
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(tempfile::tempfile().map_err(Self::fault)?)))
    }

    /// Returns where the bytes now are.
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let start = self.0.metadata().map_err(Self::fault)?.len();
        (&*self.0).write_all(bytes).map_err(Self::fault)?;
        Ok(start..start + bytes.len() as u64)
    }

    pub fn fill(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.0.read_exact_at(bytes, offset).map_err(Self::fault)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        crate::local::read_range(&self.0, range).map_err(Self::fault)
    }

    fn fault(error: std::io::Error) -> Error {
        Error::new(Class::Resources, format!("cannot spill to {}: {error}", std::env::temp_dir().display()))
            .hint("free some space there, set TMPDIR to another folder, or raise --memory")
    }
}

fn lock(own: &Mutex<Own>) -> MutexGuard<'_, Own> {
    own.lock().unwrap_or_else(PoisonError::into_inner)
}

fn damaged(piece: &Piece, how: &str) -> Error {
    Error::internal(format!("the staged object {} {how}", piece.name))
        .hint("run again, with a staging folder that nothing else writes to or cleans")
}

fn checked((piece, bytes): (&Piece, Bytes)) -> Result<Bytes> {
    let intact = |(chunk, span): (&Chunk, Range<u64>)| {
        let bytes = bytes.get((span.start - piece.start) as usize..(span.end - piece.start) as usize);
        bytes.is_some_and(|bytes| crc32fast::hash(bytes) == chunk.crc)
    };
    if piece.spans().all(intact) { Ok(bytes) } else { Err(damaged(piece, "is corrupt: its checksum does not match")) }
}

impl Exchange {
    pub fn own(memory: usize) -> Self {
        Self::Own(Arc::new(Mutex::new(Own {
            memory: Pool::new(memory),
            objects: HashMap::new(),
            spills: HashMap::new(),
        })))
    }

    /// Stages an object. `ends` gives each chunk's part and end, in order; empty chunks are left out of the index.
    pub fn write(
        &self,
        job: JobId,
        lane: Lane,
        name: &str,
        mut bytes: Vec<u8>,
        ends: &[(u32, usize)],
    ) -> Result<Piece> {
        let reservation = if let Self::Own(own) = self { lock(own).memory.reserve(bytes.len()) } else { None };
        let mut start = 0;
        let chunks = ends.iter().filter_map(|&(part, end)| {
            let chunk = &bytes[std::mem::replace(&mut start, end)..end];
            // What never leaves this process's memory needs no checksum.
            let crc = if reservation.is_some() { 0 } else { crc32fast::hash(chunk) };
            (!chunk.is_empty()).then_some(Chunk { part, crc, end: end as u64 })
        });
        let piece = Piece { lane, name: name.into(), start: 0, chunks: chunks.collect() };
        match self {
            Self::Shared { access, folder } => access.put(&join(folder, name), vec![bytes.into()])?,
            Self::Own(own) => {
                let held = if let Some(_reservation) = reservation {
                    bytes.shrink_to_fit();
                    Held::Memory(Bytes::from_owner(Reserved { bytes, _reservation }))
                } else {
                    let spill = lock(own).spill(job, lane)?;
                    Held::Disk(spill.clone(), spill.append(&bytes)?.start)
                };
                lock(own).objects.insert(piece.name.clone(), (job, lane, held));
            }
        }
        Ok(piece)
    }

    /// The bytes of each piece, checked against its checksums.
    pub fn read(&self, pieces: &[Piece]) -> Result<Vec<Bytes>> {
        match self {
            Self::Shared { access, folder } => {
                let range = |piece: &Piece| {
                    (Entry { location: join(folder, &piece.name), size: piece.range().end, etag: None }, piece.range())
                };
                let read = access.read_many(&pieces.iter().map(range).collect::<Vec<_>>());
                let is_lost = |piece: &&Piece| {
                    let found = access.head(&join(folder, &piece.name));
                    found.is_ok_and(|found| found.is_none_or(|found| found.size < piece.range().end))
                };
                // The user named no such file, so that it is missing is no fault of the input.
                let explained = |error: Error| match error.class() {
                    Class::BadInput | Class::InputChanged if let Some(lost) = pieces.iter().find(is_lost) => {
                        damaged(lost, "is gone or cut short")
                    }
                    _ => error.at("staging"),
                };
                pieces.iter().zip(read.map_err(explained)?).map(checked).collect()
            }
            Self::Own(own) => pieces.iter().map(|piece| Self::read_own(own, piece)).collect(),
        }
    }

    fn read_own(own: &Mutex<Own>, piece: &Piece) -> Result<Bytes> {
        let held = lock(own).objects.get(&piece.name).map(|(.., held)| held.clone());
        let Range { start, end } = piece.range();
        match held.ok_or_else(|| damaged(piece, "is gone"))? {
            Held::Memory(bytes) => Ok(bytes.slice(start as usize..end as usize)),
            Held::Disk(spill, at) => checked((piece, spill.read(at.wrapping_add(start)..at.wrapping_add(end))?)),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Shared { folder, .. } if !crate::is_local(folder))
    }

    /// An exchange on this machine's disk from which any chunks of these pieces, each of another object, can be read.
    pub fn copy(&self, pieces: &[Piece], memory: usize, go_on: impl Fn() -> Result<()>) -> Result<Self> {
        let spill = Spill::new()?;
        self.each_chunk(pieces, memory, |chunk| go_on().and_then(|()| spill.append(&chunk).map(drop)))?;
        let mut end = 0;
        let objects = pieces.iter().map(|piece| {
            end += piece.bytes();
            (piece.name.clone(), (0, piece.lane, Held::Disk(spill.clone(), end.wrapping_sub(piece.range().end))))
        });
        Ok(Self::Own(Arc::new(Mutex::new(Own {
            memory: Pool::new(0),
            objects: objects.collect(),
            spills: HashMap::new(),
        }))))
    }

    /// Gives each chunk to `take`, in order, holding about `memory` bytes at a time.
    pub fn each_chunk(&self, pieces: &[Piece], memory: usize, mut take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
        let mut flush = |batch: &mut Vec<Piece>| {
            for (piece, bytes) in batch.iter().zip(self.read(batch)?) {
                for (_, span) in piece.spans() {
                    take(bytes.slice((span.start - piece.start) as usize..(span.end - piece.start) as usize))?;
                }
            }
            batch.clear();
            Ok::<_, Error>(())
        };
        let (mut batch, mut held) = (Vec::new(), 0);
        for piece in pieces {
            let mut from = 0;
            for (at, (_, span)) in piece.spans().enumerate() {
                held += (span.end - span.start) as usize;
                if held >= memory || at + 1 == piece.chunks.len() {
                    batch.push(piece.slice(std::mem::replace(&mut from, at + 1)..at + 1));
                }
                if held >= memory {
                    flush(&mut batch)?;
                    held = 0;
                }
            }
        }
        flush(&mut batch)
    }

    /// Frees what no task will read again. A shared folder keeps it, because a resumed run may.
    pub fn release(&self, done: impl Fn(JobId, Lane) -> bool) {
        let Self::Own(own) = self else { return };
        let own = &mut *lock(own);
        let spills: Vec<_> = own.spills.extract_if(|(job, lane, _), _| done(*job, *lane)).collect();
        own.objects.retain(|_, (job, lane, _)| !done(*job, *lane));
        if !spills.is_empty() {
            // Closing a large file takes long, and the next stage need not wait for it.
            drop(std::thread::Builder::new().spawn(|| drop(spills)));
        }
    }
}

impl Own {
    fn spill(&mut self, job: JobId, lane: Lane) -> Result<Spill> {
        Ok(match self.spills.entry((job, lane, std::thread::current().id())) {
            std::collections::hash_map::Entry::Occupied(open) => open.get().clone(),
            std::collections::hash_map::Entry::Vacant(place) => place.insert(Spill::new()?).clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_common::input::Role;

    fn chunks(exchange: &Exchange, pieces: &[Piece], memory: usize) -> Result<Vec<Bytes>> {
        let mut chunks = Vec::new();
        exchange.each_chunk(pieces, memory, |chunk| {
            chunks.push(chunk);
            Ok(())
        })?;
        Ok(chunks)
    }

    #[test]
    fn parts_come_back_from_memory_disk_and_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let shared =
            Exchange::Shared { access: Access::new(Role::Staging, &[]), folder: folder.path().display().to_string() };
        for exchange in [Exchange::own(1 << 20), Exchange::own(0), shared] {
            let write = |name| {
                exchange.write(0, Lane::SPOOL, name, b"aabbbc".into(), &[(0, 2), (1, 2), (2, 5), (3, 6)]).unwrap()
            };
            let pieces = shardiff_common::staged::parts(&[write("x"), write("y")], 1..4);
            for memory in [1, 4, 100] {
                assert_eq!(chunks(&exchange, &pieces, memory).unwrap(), ["bbb", "c", "bbb", "c"]);
            }
            if !matches!(&exchange, Exchange::Own(own) if lock(own).spills.is_empty()) {
                let copy = exchange.copy(&pieces, 4, || Ok(())).unwrap();
                assert_eq!(chunks(&copy, &shardiff_common::staged::parts(&pieces, 3..4), 100).unwrap(), ["c", "c"]);
            }
        }
    }

    #[test]
    fn a_changed_cut_or_lost_object_is_an_internal_fault() {
        let folder = tempfile::tempdir().unwrap();
        let exchange =
            Exchange::Shared { access: Access::new(Role::Staging, &[]), folder: folder.path().display().to_string() };
        let piece = exchange.write(0, Lane::SPOOL, "x", b"abc".into(), &[(0, 3)]).unwrap();
        for (left, said) in [(Some("abd"), "checksum"), (Some("a"), "cut short"), (None, "gone")] {
            let file = folder.path().join("x");
            left.map_or_else(|| std::fs::remove_file(&file), |left| std::fs::write(&file, left)).unwrap();
            let error = exchange.read(std::slice::from_ref(&piece)).unwrap_err();
            assert!(error.class() == Class::Internal && error.to_string().contains(said), "{error}");
        }
    }
}
