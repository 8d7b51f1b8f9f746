//! Reading the rows at given places. They are gathered into a block, which is then read as a scan reads one.

use super::SplitRead;
use super::block::{Block, Feed};
use super::syntax::{Syntax, Until};
use super::window::Windows;
use bytes::Bytes;
use shardiff_common::{Error, Result};
use shardiff_storage::Readahead;
use std::ops::{ControlFlow, Range};

/// Reading this many unwanted bytes costs about as much as one more read of a local file.
const GAP: u64 = 8 << 10;

pub fn fetch(read: &SplitRead, places: &[u64], syntax: &mut dyn Syntax, windows: &mut Windows) -> Result<()> {
    let mut file = File::new(read, places)?;
    let (block_bytes, window_rows) = (read.block_bytes(), read.window_rows());
    let mut block = Block::default();
    let mut first = 0;
    for (at, row) in places.iter().enumerate() {
        let offset = read.piece.range.start + row;
        let mut wanted = 1;
        loop {
            let (bytes, last) = file.from(offset, wanted)?;
            if let Some(length) = syntax.row_length(bytes).or(last.then_some(bytes.len())) {
                block.push(&bytes[..length]);
                block.push(b"\n");
                break;
            }
            wanted = bytes.len() * 2 + 256;
        }
        if block.bytes().len() >= block_bytes || at + 1 - first >= window_rows || at + 1 == places.len() {
            if give(read, &places[first..=at], &mut block, syntax, windows)?.is_break() {
                break;
            }
            first = at + 1;
        }
    }
    Ok(())
}

fn give(
    read: &SplitRead,
    places: &[u64],
    block: &mut Block,
    syntax: &mut dyn Syntax,
    windows: &mut Windows,
) -> Result<ControlFlow<()>> {
    let split = syntax.split(block.bytes(), Until { limit: usize::MAX, rows: usize::MAX, last: true });
    // The scan split these rows without a fault.
    if split.is_err() || syntax.starts().len() != places.len() {
        return Err(Error::changed(&read.split.path));
    }
    windows.fill(syntax, block, block.bytes().len()).map_err(|fault| fault.error.at(&read.split.path))?;
    let flow = windows.give(places, block);
    block.consume(block.bytes().len());
    flow
}

/// Decoded bytes, at offsets that ascend.
enum File<'a> {
    Plain { file: Readahead, size: u64, ranges: std::vec::IntoIter<Range<u64>>, held: Bytes, offset: u64 },
    Coded { feed: Feed<'a>, block_bytes: usize },
}

impl<'a> File<'a> {
    fn new(read: &'a SplitRead, places: &[u64]) -> Result<Self> {
        let SplitRead { piece, blob, .. } = read;
        let (size, block_bytes) = (blob.entry().size, read.block_bytes());
        if !piece.coding.is_plain() {
            return Ok(File::Coded { feed: read.feed(0..size)?, block_bytes });
        }
        let row = piece.row_bytes as u64 * 2 + 128;
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for start in places.iter().map(|place| (piece.range.start + place).min(size)) {
            let end = (start + row).min(size);
            match ranges.last_mut() {
                Some(last) if start <= last.end + GAP && start - last.start < block_bytes as u64 => last.end = end,
                _ => ranges.push(start..end),
            }
        }
        let file = blob.readahead(ranges.clone(), read.readahead_bytes());
        Ok(File::Plain { file, size, ranges: ranges.into_iter(), held: Bytes::new(), offset: 0 })
    }

    /// At least `wanted` bytes from `start` on, or else the rest of the file; and whether they are the rest.
    fn from(&mut self, start: u64, wanted: usize) -> Result<(&[u8], bool)> {
        match self {
            File::Plain { file, size, ranges, held, offset } => {
                let start = start.min(*size);
                let end = (start + wanted as u64).min(*size);
                if end > *offset + held.len() as u64 {
                    let mut planned_end = end;
                    while let Some(range) = ranges.as_slice().first().filter(|range| range.start <= start) {
                        planned_end = planned_end.max(range.end);
                        ranges.next();
                    }
                    // Dropped first, so that a long row is not held twice.
                    *held = Bytes::new();
                    (*held, *offset) = (file.read(start..planned_end)?, start);
                }
                Ok((&held[(start - *offset) as usize..], *offset + held.len() as u64 == *size))
            }
            File::Coded { feed, block_bytes } => {
                if start + wanted as u64 > feed.offset + feed.block.bytes().len() as u64 {
                    feed.skip_to(start)?;
                    feed.fill(wanted.max(*block_bytes))?;
                }
                Ok((feed.block.bytes().get((start - feed.offset) as usize..).unwrap_or_default(), feed.last))
            }
        }
    }
}
