//! Decoded copies of large compressed files. One thread decompresses such a file from its start, and each later stage
//! would wait for that again.

use shardiff_storage::Spill;
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

/// Smaller files are many, or soon decoded.
pub const LEAST_STORED_BYTES: u64 = 32 << 20;
/// Of `TMPDIR`, for one table. Past it, or on a full disk, files are decoded again.
const ROOM: u64 = 2 << 30;

#[derive(Default)]
pub struct Copies {
    /// By the file's location, with their lengths.
    whole: Mutex<HashMap<String, (Spill, u64)>>,
    written: AtomicU64,
}

impl Copies {
    pub fn open(&self, location: &str) -> Option<impl Read + use<>> {
        let (spill, length) = self.whole.lock().unwrap_or_else(PoisonError::into_inner).get(location)?.clone();
        Some(Replay { spill, offset: 0, length })
    }

    /// Passes a file's decoded bytes on, and keeps them if they are read to their end.
    pub fn keep<'a>(&'a self, location: &'a str, decoded: impl Read + 'a) -> impl Read + 'a {
        Tee { copies: self, location, decoded, copy: Spill::new().ok().map(|spill| (spill, 0)) }
    }
}

struct Replay {
    spill: Spill,
    offset: u64,
    length: u64,
}

impl Read for Replay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.length - self.offset).min(buffer.len() as u64) as usize;
        self.spill.fill(self.offset, &mut buffer[..count]).map_err(io::Error::other)?;
        self.offset += count as u64;
        Ok(count)
    }
}

struct Tee<'a, R> {
    copies: &'a Copies,
    location: &'a str,
    decoded: R,
    copy: Option<(Spill, u64)>,
}

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoded.read(buffer)?;
        let Some((spill, length)) = self.copy.take() else { return Ok(count) };
        if count == 0 && !buffer.is_empty() {
            let mut whole = self.copies.whole.lock().unwrap_or_else(PoisonError::into_inner);
            whole.insert(self.location.into(), (spill, length));
        } else if self.copies.written.fetch_add(count as u64, Ordering::Relaxed) < ROOM {
            self.copy = spill.append(&buffer[..count]).ok().map(|kept| (spill, kept.end));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_was_read_to_its_end_is_kept() {
        let (copies, bytes) = (Copies::default(), Vec::from_iter((0..100_000u32).map(|n| (n % 251) as u8)));
        copies.keep("a", &bytes[..]).read_exact(&mut [0; 70_000]).unwrap();
        assert!(copies.open("a").is_none());
        let [mut first, mut again] = [Vec::new(), Vec::new()];
        copies.keep("a", &bytes[..]).read_to_end(&mut first).unwrap();
        copies.open("a").unwrap().read_to_end(&mut again).unwrap();
        assert!(first == bytes && again == bytes && copies.open("b").is_none());
    }
}
