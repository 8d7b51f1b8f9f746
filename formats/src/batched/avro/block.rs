//! One block of an Avro file: where it lies, and its rows' bytes.

use super::undecodable;
use crate::batched::{Rows, damaged, of_io, truncated};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::Decoder;
use bytes::{Buf, Bytes};
use shardiff_common::{Error, Result};
use std::io::{self, Read};
use std::ops::Range;

const MARKER_BYTES: u64 = 16;
/// A larger block is read and unpacked this much at a time. Polars writes a whole table as one.
const STEP_BYTES: usize = 1 << 20;

type Fetch<'a> = &'a dyn Fn(Range<u64>) -> Result<Bytes>;

pub struct Block {
    pub rows: u64,
    /// The packed rows.
    pub body: Range<u64>,
}

impl Block {
    /// The one that begins at `at`. It must end by `end`.
    pub fn at(read: Fetch, at: u64, end: u64) -> Result<Self> {
        let head = read(at..end.min(at + 20))?;
        let mut rest = &head[..];
        // Avro's longs are Protobuf's varints, with the sign in the lowest bit.
        let mut count = || match orc_prost::encoding::decode_varint(&mut rest).map_err(|_| truncated())? {
            zigzag if zigzag.is_multiple_of(2) => Ok(zigzag / 2),
            _ => Err(damaged("a block has a negative size")),
        };
        let (rows, length) = (count()?, count()?);
        let start = at + (head.len() - rest.len()) as u64;
        let block = Self { rows, body: start..start + length };
        if block.end() > end {
            return Err(truncated());
        }
        if rows > u64::from(u32::MAX) { Err(damaged("a block has too many rows")) } else { Ok(block) }
    }

    pub fn end(&self) -> u64 {
        self.body.end + MARKER_BYTES
    }
}

/// Some of a file's bytes, fetched a step at a time.
struct Stored<'a> {
    read: Fetch<'a>,
    left: Range<u64>,
    held: Bytes,
}

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && !self.left.is_empty() {
            let end = self.left.end.min(self.left.start + STEP_BYTES as u64);
            self.held = (self.read)(self.left.start..end).map_err(io::Error::other)?;
            self.left.start = end;
        }
        (&mut self.held).reader().read(buffer)
    }
}

pub struct Unpacked<'a> {
    /// None once all of it is in the buffer.
    source: Option<Box<dyn Read + 'a>>,
    buffer: &'a mut Vec<u8>,
    /// Where the next row begins in the buffer.
    at: usize,
    largest: u64,
}

impl<'a> Unpacked<'a> {
    pub fn new(
        read: Fetch<'a>,
        block: &Block,
        codec: Option<CompressionCodec>,
        buffer: &'a mut Vec<u8>,
        rows: &Rows,
    ) -> Result<Self> {
        buffer.clear();
        let (stored, largest) = (Stored { read, left: block.body.clone(), held: Bytes::new() }, rows.largest());
        let source: Box<dyn Read> = match codec {
            None => Box::new(stored),
            Some(CompressionCodec::Deflate) => Box::new(flate2::read::DeflateDecoder::new(stored)),
            Some(CompressionCodec::ZStandard) => Box::new(zstd::Decoder::new(stored).map_err(of_io)?),
            Some(CompressionCodec::Bzip2) => Box::new(bzip2::read::BzDecoder::new(stored)),
            Some(CompressionCodec::Xz) => Box::new(lzma_rust2::XzReader::new(stored, false)),
            Some(CompressionCodec::Snappy) => {
                unsnap(read, block, buffer, largest)?;
                return Ok(Self { source: None, buffer, at: 0, largest });
            }
        };
        let mut unpacked = Self { source: Some(source), buffer, at: 0, largest };
        unpacked.fill()?;
        Ok(unpacked)
    }

    /// Drops the rows that were taken, and at least doubles what is left.
    fn fill(&mut self) -> Result<()> {
        let Some(source) = &mut self.source else { return Ok(()) };
        self.buffer.drain(..std::mem::take(&mut self.at));
        let step = self.buffer.len().max(STEP_BYTES) as u64;
        if self.buffer.len() as u64 > self.largest / 4 {
            return Err(Error::too_large("a row", 4 * step));
        }
        if (source.take(step).read_to_end(self.buffer).map_err(of_io)? as u64) < step {
            self.source = None;
        }
        Ok(())
    }

    /// Gives the next row to `whole`, or passes over it. Returns its length.
    #[inline]
    pub fn next_row(&mut self, passing: &mut Decoder, whole: Option<&mut Decoder>) -> Result<usize> {
        // A decoder that keeps values cannot take back half a row, so first make sure that all of it is here.
        while self.source.is_some() && passing.decode(&self.buffer[self.at..]).is_err() {
            self.fill()?;
        }
        let length = whole.unwrap_or(passing).decode(&self.buffer[self.at..]).map_err(|_| undecodable())?;
        self.at += length;
        Ok(length)
    }

    /// After the last row.
    pub fn finish(mut self) -> Result<()> {
        self.fill()?;
        if self.at == self.buffer.len() { Ok(()) } else { Err(damaged("a block holds more than its count of rows")) }
    }
}

/// Snappy has no stream, and is followed by a checksum of what it unpacks to.
fn unsnap(read: Fetch, block: &Block, buffer: &mut Vec<u8>, largest: u64) -> Result<()> {
    let fits = |bytes: u64| if bytes > largest { Err(Error::too_large("a block", bytes)) } else { Ok(()) };
    fits(block.body.end - block.body.start)?;
    let body = read(block.body.clone())?;
    let (packed, checksum) = body.split_last_chunk().ok_or_else(undecodable)?;
    let length = snap::raw::decompress_len(packed).map_err(|_| undecodable())?;
    fits((packed.len() + length) as u64)?;
    buffer.resize(length, 0);
    snap::raw::Decoder::new().decompress(packed, buffer).map_err(|_| undecodable())?;
    if crc32fast::hash(buffer) == u32::from_be_bytes(*checksum) {
        Ok(())
    } else {
        Err(damaged("a block fails its checksum"))
    }
}
