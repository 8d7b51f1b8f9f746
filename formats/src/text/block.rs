//! The bytes in hand, and reading on from them.

use super::views::PADDING;
use arrow_buffer::Buffer;
use shardiff_common::Result;
use std::io::Read;
use std::sync::Arc;

/// Bytes with padding after them.
#[derive(Default)]
pub struct Block {
    room: Vec<u8>,
    length: usize,
}

impl Block {
    pub fn bytes(&self) -> &[u8] {
        &self.room[..self.length]
    }

    pub fn padded(&mut self) -> &mut [u8] {
        &mut self.room
    }

    /// Room for so many more bytes.
    fn spare(&mut self, more: usize) -> &mut [u8] {
        let needed = self.length + more + PADDING;
        if self.room.len() < needed {
            self.room.resize(needed, 0);
        }
        &mut self.room[self.length..self.length + more]
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    /// Drops the first bytes.
    pub fn consume(&mut self, count: usize) {
        self.room.copy_within(count..self.length, 0);
        self.length -= count;
    }

    /// Lends the memory to arrays. If one of them outlives `borrow`, the block goes on in a copy.
    pub fn lend<T>(&mut self, borrow: impl FnOnce(&Arc<[Buffer]>) -> T) -> T {
        let buffer = Buffer::from_vec(std::mem::take(&mut self.room));
        let result = borrow(&Arc::from([buffer.clone()]));
        self.room = buffer.into_vec().unwrap_or_else(|kept| kept.to_vec());
        result
    }
}

/// A block that moves along a file's decoded bytes. A line feed is added to a file that ends without one.
pub struct Feed<'a> {
    source: Box<dyn Read + 'a>,
    /// How errors name the file.
    path: &'a str,
    pub block: Block,
    /// Of the block's first byte.
    pub offset: u64,
    /// The block ends with the file.
    pub last: bool,
}

impl<'a> Feed<'a> {
    pub fn new(source: Box<dyn Read + 'a>, path: &'a str, offset: u64) -> Self {
        Self { source, path, block: Block::default(), offset, last: false }
    }

    /// Reads until the block has this many bytes, or the file ends.
    pub fn fill(&mut self, length: usize) -> Result<()> {
        while self.block.length < length && !self.last {
            // Room grows with what was read, so that a small file costs little.
            let more = (length - self.block.length).min(self.block.room.len().max(16 << 10));
            let read =
                self.source.read(self.block.spare(more)).map_err(|error| super::archive::fault(self.path, error))?;
            self.block.length += read;
            self.last = read == 0;
            if self.last {
                self.end_at(self.block.length);
            }
        }
        Ok(())
    }

    /// Makes the file end after so many bytes of its last block.
    pub fn end_at(&mut self, length: usize) {
        self.block.length = length;
        if self.block.bytes().last().is_some_and(|byte| *byte != b'\n') {
            self.block.push(b"\n");
        }
    }

    pub fn consume(&mut self, count: usize) {
        self.block.consume(count);
        self.offset += count as u64;
    }

    /// Moves on until the block begins at `offset`, or the file ends.
    pub fn skip_to(&mut self, offset: u64) -> Result<()> {
        loop {
            self.consume((offset - self.offset).min(self.block.length as u64) as usize);
            if self.offset == offset || self.last {
                return Ok(());
            }
            self.fill((offset - self.offset).min(128 << 10) as usize)?;
        }
    }
}
