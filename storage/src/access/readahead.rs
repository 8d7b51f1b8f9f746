//! Hiding an object store's latency: announced ranges are cut into chunks, which are fetched before they are read.
//!
//! A chunk is fetched early only into free memory, and only a chunk that is needed now may push another out. One that
//! was read from and then pushed out is never fetched whole again, so no order of reads multiplies the traffic.

use crate::Blob;
use bytes::{Buf, Bytes};
use futures::FutureExt;
use futures::future::{RemoteHandle, Shared};
use shardiff_common::Result;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

/// Smaller chunks cost more in requests than they save in memory. Larger ones delay the first byte.
const CHUNK: Range<u64> = 128 << 10..4 << 20;
/// The memory is divided so that at least this many requests can be under way.
const CHUNKS_HELD: u64 = 8;
/// Ranges are fetched together across a gap below the first size always, and below the second if there would
/// otherwise be more than [`FEW`] requests. That is where, with all connections busy, a gap costs as much as a request.
const NEAR: Range<u64> = 16 << 10..256 << 10;
const FEW: usize = 16;
/// How far a stream reads beyond its range at first: its reader has a row to finish.
const OVERRUN: u64 = 32 << 10;

type Fetch = Shared<RemoteHandle<Result<Bytes>>>;

struct Chunk {
    range: Range<u64>,
    /// What was announced here and has not been read, in order.
    unread: Vec<Range<u64>>,
    fetch: Option<Fetch>,
    /// The last read that touched it, or 0.
    used: u64,
}

impl Chunk {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn mark_read(&mut self, read: &Range<u64>) {
        let first = self.unread.partition_point(|range| range.end <= read.start);
        let after = self.unread.partition_point(|range| range.start < read.end);
        if first < after {
            let rest = [self.unread[first].start..read.start, read.end..self.unread[after - 1].end];
            self.unread.splice(first..after, rest.into_iter().filter(|range| !range.is_empty()));
        }
    }
}

struct Window {
    /// In the file's order.
    chunks: Vec<Chunk>,
    /// The chunks that are yet to be fetched early, the first announced last.
    queue: Vec<usize>,
    /// The chunks that have a fetch.
    held: Vec<usize>,
    free: i64,
    reads: u64,
}

/// Cuts and joins `ranges` into chunks of at most `size` bytes.
fn chunks(mut ranges: Vec<Range<u64>>, size: u64) -> Vec<Chunk> {
    ranges.sort_by_key(|range| range.start);
    let mut gaps: Vec<_> = ranges.windows(2).map(|pair| pair[1].start.saturating_sub(pair[0].end)).collect();
    gaps.sort_unstable();
    let near = gaps.iter().nth_back(FEW - 1).map_or(NEAR.start, |gap| *gap).clamp(NEAR.start, NEAR.end);
    let mut chunks: Vec<Chunk> = Vec::new();
    let mut wanted = 0;
    for Range { mut start, end } in ranges {
        start = start.max(chunks.last().map_or(0, |last| last.range.end));
        while start < end {
            let open = chunks.last().filter(|last| start - last.range.end <= near && start < last.range.start + size);
            let piece = start..end.min(open.map_or(start, |last| last.range.start) + size);
            let length = piece.end - start;
            let joins = |last: &&mut Chunk| {
                let joined = piece.end - last.range.start;
                joined <= size && (start - last.range.end <= near || joined <= (wanted + length) * 9 / 8)
            };
            match chunks.last_mut().filter(joins) {
                Some(last) => {
                    last.range.end = piece.end;
                    last.unread.push(piece);
                    wanted += length;
                }
                None => {
                    chunks.push(Chunk { range: piece.clone(), unread: vec![piece], fetch: None, used: 0 });
                    wanted = length;
                }
            }
            start += length;
        }
    }
    chunks
}

impl Window {
    fn new(blob: &Blob, ranges: &[Range<u64>], memory: usize) -> Self {
        let ranges: Vec<_> = ranges.iter().map(|range| range.start..range.end.min(blob.entry().size)).collect();
        let memory = (memory as u64).clamp(2 * CHUNK.start, i64::MAX as u64);
        let chunks = chunks(ranges.clone(), (memory / CHUNKS_HELD).clamp(CHUNK.start, CHUNK.end));
        let mut window = Self { chunks, queue: Vec::new(), held: Vec::new(), free: memory as i64, reads: 0 };
        window.queue = ranges.iter().flat_map(|range| window.covering(range)).collect();
        window.queue.reverse();
        window.fetch_early(blob);
        window
    }

    fn covering(&self, range: &Range<u64>) -> Range<usize> {
        let first = self.chunks.partition_point(|chunk| chunk.range.end <= range.start);
        first..self.chunks.partition_point(|chunk| chunk.range.start < range.end)
    }

    fn hold(&mut self, blob: &Blob, at: usize) {
        let chunk = &mut self.chunks[at];
        chunk.fetch = Some(blob.fetch(chunk.range.clone()).shared());
        self.free -= chunk.size() as i64;
        self.held.push(at);
    }

    /// Drops chunks until `at` fits: those that are read to their end, and then if `needed` the others. Those of the
    /// present read stay, since a decoder often reads a header and then the same place again.
    fn make_room(&mut self, at: usize, needed: bool) -> bool {
        while self.free < self.chunks[at].size() as i64 {
            let held = self.held.iter().map(|&at| &self.chunks[at]).enumerate();
            let spare =
                held.filter(|(_, chunk)| chunk.used != self.reads.max(1) && (needed || chunk.unread.is_empty()));
            let least = spare.min_by_key(|(place, chunk)| (!chunk.unread.is_empty(), chunk.used, usize::MAX - place));
            let Some((place, _)) = least else { return false };
            let chunk = &mut self.chunks[self.held.remove(place)];
            chunk.fetch = None;
            self.free += chunk.size() as i64;
        }
        true
    }

    fn is_new(&self, at: usize) -> bool {
        self.chunks.get(at).is_some_and(|chunk| chunk.fetch.is_none() && chunk.used == 0)
    }

    fn fetch_early(&mut self, blob: &Blob) {
        while let Some(&at) = self.queue.last() {
            if self.is_new(at) {
                if !self.make_room(at, false) {
                    return;
                }
                self.hold(blob, at);
            }
            self.queue.pop();
        }
    }

    /// The fetches that make up a range, each with the part of its bytes to take.
    fn take(&mut self, blob: &Blob, range: &Range<u64>) -> Vec<(Fetch, Range<usize>)> {
        self.reads += 1;
        let covering = self.covering(range);
        let new: Vec<_> = covering.clone().filter(|&at| self.is_new(at)).collect();
        for chunk in &mut self.chunks[covering.clone()] {
            chunk.used = self.reads;
            chunk.mark_read(range);
        }
        for at in new {
            self.make_room(at, true);
            self.hold(blob, at);
        }
        let alone = |range: Range<u64>| (blob.fetch(range.clone()).shared(), 0..(range.end - range.start) as usize);
        let (mut parts, mut offset) = (Vec::new(), range.start);
        for chunk in &self.chunks[covering.clone()] {
            let Some(fetch) = &chunk.fetch else { continue };
            let Range { start, end } = chunk.range;
            if offset < start {
                parts.push(alone(offset..start));
            }
            let from = offset.max(start);
            offset = end.min(range.end);
            parts.push((fetch.clone(), (from - start) as usize..(offset - start) as usize));
        }
        if offset < range.end {
            parts.push(alone(offset..range.end));
        }
        // A reader that has left the announced order most likely reads on from here.
        let next = covering.end;
        let adjoins = !covering.is_empty() && self.is_new(next);
        if adjoins && self.chunks[next - 1].range.end == self.chunks[next].range.start && self.make_room(next, false) {
            self.hold(blob, next);
        }
        self.fetch_early(blob);
        parts
    }
}

/// See [`Blob::readahead`]. Threads may share it.
pub struct Readahead {
    blob: Blob,
    /// None for a local file, which the system reads ahead.
    window: Option<Mutex<Window>>,
}

impl Readahead {
    pub(crate) fn new(blob: Blob, ranges: &[Range<u64>], memory: usize) -> Self {
        let window = blob.is_remote().then(|| Mutex::new(Window::new(&blob, ranges, memory)));
        Self { blob, window }
    }

    /// Any range may be read, also one that was not announced.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let Some(window) = self.window.as_ref().filter(|_| !range.is_empty()) else { return self.blob.read(range) };
        self.blob.check(&range)?;
        let parts = window.lock().unwrap_or_else(PoisonError::into_inner).take(&self.blob, &range);
        // Waiting gives up the turn to compute, so bytes that are here already are taken without it.
        let finish = |(fetch, part): (Fetch, _)| {
            Ok(fetch.clone().now_or_never().unwrap_or_else(|| self.blob.wait(fetch))?.slice(part))
        };
        let mut parts = parts.into_iter().map(finish).collect::<Result<Vec<_>>>()?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }

    /// The end of the chunk that holds a byte.
    fn chunk_end(&self, offset: u64) -> Option<u64> {
        let window = self.window.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        window.covering(&(offset..offset + 1)).next().map(|at| window.chunks[at].range.end)
    }
}

/// See [`Blob::stream`]. Its `io::Error`s wrap an [`Error`](shardiff_common::Error), which `io::Error::downcast`
/// gives back.
pub struct Stream {
    ahead: Readahead,
    /// Where `fetched` ends.
    offset: u64,
    fetched: Bytes,
    /// The next request beyond the range. It doubles, so that a reader that goes far needs few.
    step: u64,
}

impl Stream {
    pub(crate) fn new(blob: Blob, range: Range<u64>, memory: usize) -> Self {
        let announced = range.start..range.end.saturating_add(OVERRUN);
        let ahead = Readahead::new(blob, &[announced], memory);
        Self { ahead, offset: range.start, fetched: Bytes::new(), step: 2 * OVERRUN }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let blob = &self.ahead.blob;
        let left = blob.entry().size.saturating_sub(self.offset);
        if !blob.is_remote() {
            let length = left.min(buffer.len() as u64);
            blob.check(&(0..0))?;
            blob.read_file(length, |file| file.read_exact_at(&mut buffer[..length as usize], self.offset))?;
            self.offset += length;
            return Ok(length as usize);
        }
        if self.fetched.is_empty() && left > 0 && !buffer.is_empty() {
            let end = self.ahead.chunk_end(self.offset).unwrap_or_else(|| {
                let length = self.step.max(buffer.len() as u64).min(left);
                self.step = (2 * self.step).min(CHUNK.end);
                self.offset + length
            });
            self.fetched = self.ahead.read(self.offset..end)?;
            self.offset = end;
        }
        let length = self.fetched.len().min(buffer.len());
        self.fetched.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

impl io::Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill(buffer).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_fetched_only_to_save_many_requests() {
        let requests =
            |rows: u64, gap: u64| chunks((0..rows).map(|row| row * gap..row * gap + 100).collect(), CHUNK.end).len();
        assert_eq!(requests(10, 1_000), 1);
        assert_eq!(requests(10, 100_000), 10);
        assert_eq!(requests(40, 100_000), 1);
        assert_eq!(requests(40, 1_000_000), 40);
    }
}
