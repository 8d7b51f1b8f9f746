//! A file for libraries that read and seek.

use bytes::Bytes;
use shardiff_storage::Blob;
use std::io::{self, Read, Seek, SeekFrom};

/// Reads of an object store begin at the first size, and double while they follow on from each other.
const READ_BYTES: std::ops::Range<u64> = 64 << 10..4 << 20;

/// Its `io::Error`s wrap an [`Error`](shardiff_common::Error), which `io::Error::downcast` gives back.
pub struct Seeker {
    blob: Blob,
    offset: u64,
    /// The bytes that were read last, and where they begin.
    held: (u64, Bytes),
}

impl Seeker {
    pub fn new(blob: &Blob) -> Self {
        Self { blob: blob.clone(), offset: 0, held: (0, Bytes::new()) }
    }
}

impl Read for Seeker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (size, held) = (self.blob.entry().size, self.held.0..self.held.0 + self.held.1.len() as u64);
        if self.offset >= size {
            return Ok(0);
        }
        if !held.contains(&self.offset) {
            let doubled = if self.offset == held.end { 2 * (held.end - held.start) } else { 0 };
            let end = size.min(self.offset + doubled.clamp(READ_BYTES.start, READ_BYTES.end));
            self.held = (self.offset, self.blob.read(self.offset..end).map_err(io::Error::other)?);
        }
        let length = (&self.held.1[(self.offset - self.held.0) as usize..]).read(buffer)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl Seek for Seeker {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.blob.entry().size.checked_add_signed(by),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
