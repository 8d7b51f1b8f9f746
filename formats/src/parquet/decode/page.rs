//! Pages as they are stored: their headers, checksums and parts.

use super::thrift::{FALSE, I32, STRUCT, Thrift};
use super::{codec, damaged, short_page, unsupported};
use crate::parquet::metadata::Chunk;
use crate::parquet::schema::Leaf;
use bytes::Bytes;
use shardiff_common::{Error, Result};
use std::ops::Range;

/// A header without statistics takes about 25 bytes, and one with them seldom more than this.
const HEADER_BYTES: u64 = 256;
/// Pages below a quarter of this are read several at a time.
const BLOCK_BYTES: u64 = 64 << 10;
const RLE: i32 = 3;

/// Where pages come from.
pub struct Source {
    pub read: Box<dyn Fn(Range<u64>) -> Result<Bytes>>,
    pub file_size: u64,
    /// See [`crate::Request::largest`].
    pub largest: usize,
}

impl Source {
    /// Called before `bytes` are allocated for `what`.
    pub fn admit(&self, what: &str, bytes: usize) -> Result<()> {
        if bytes > self.largest { Err(Error::too_large(what, bytes as u64)) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    Dictionary,
    V1,
    V2,
    /// An index page, or a kind that readers are told to pass over.
    #[default]
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct Header {
    pub kind: Kind,
    /// Where it begins in the file.
    pub at: u64,
    pub body: Range<u64>,
    /// Of the body, decompressed.
    pub size: usize,
    /// Levels in a data page, or entries in a dictionary.
    pub count: usize,
    pub encoding: i32,
    crc: Option<u32>,
    /// Of the repetition levels, then the definition levels.
    level_encodings: [i32; 2],
    level_bytes: [usize; 2],
    rows: usize,
    uncompressed: bool,
}

impl Header {
    fn parse(bytes: &[u8], at: u64) -> Option<Self> {
        let mut header = Header { at, ..Header::default() };
        let (mut declared, mut stored) = (None, None);
        let mut thrift = Thrift(bytes);
        thrift.fields(|thrift, id, kind| {
            match (id, kind) {
                (1, I32) => declared = Some(thrift.int()?),
                (2, I32) => header.size = thrift.count()?,
                (3, I32) => stored = Some(thrift.count()?),
                (4, I32) => header.crc = Some(thrift.int()? as u32),
                (5, STRUCT) if declared == Some(0) => header.detail(thrift, Kind::V1)?,
                (7, STRUCT) if declared == Some(2) => header.detail(thrift, Kind::Dictionary)?,
                (8, STRUCT) if declared == Some(3) => header.detail(thrift, Kind::V2)?,
                _ => thrift.skip(kind)?,
            }
            Some(())
        })?;
        let start = at + (bytes.len() - thrift.0.len()) as u64;
        header.body = start..start + stored? as u64;
        (matches!(declared?, 0 | 2 | 3) != (header.kind == Kind::Other)).then_some(header)
    }

    fn detail(&mut self, thrift: &mut Thrift, page: Kind) -> Option<()> {
        self.kind = page;
        thrift.fields(|thrift, id, kind| {
            match (page, id, kind) {
                (_, 1, I32) => self.count = thrift.count()?,
                (Kind::V1 | Kind::Dictionary, 2, I32) | (Kind::V2, 4, I32) => self.encoding = thrift.int()?,
                (Kind::V1, 3, I32) => self.level_encodings[1] = thrift.int()?,
                (Kind::V1, 4, I32) => self.level_encodings[0] = thrift.int()?,
                (Kind::V2, 3, I32) => self.rows = thrift.count()?,
                (Kind::V2, 5, I32) => self.level_bytes[1] = thrift.count()?,
                (Kind::V2, 6, I32) => self.level_bytes[0] = thrift.count()?,
                (Kind::V2, 7, FALSE) => self.uncompressed = true,
                _ => thrift.skip(kind)?,
            }
            Some(())
        })
    }

    /// The rows that begin in a data page, if that is known without reading it.
    pub fn rows(&self, leaf: &Leaf) -> Option<u64> {
        match self.kind {
            _ if leaf.repeated == 0 => Some(self.count as u64),
            Kind::V2 => Some(self.rows as u64),
            _ => None,
        }
    }
}

/// The mean size of a dictionary's entries, from the first bytes of its chunk.
pub fn mean_entry(start: &[u8]) -> Option<usize> {
    Header::parse(start, 0)
        .filter(|header| header.kind == Kind::Dictionary)
        .and_then(|header| header.size.checked_div(header.count))
}

/// A page, decompressed.
pub struct Body {
    pub repetitions: Bytes,
    pub definitions: Bytes,
    pub values: Bytes,
}

/// Reads the pages of one chunk, and keeps the bytes that it read ahead of them.
#[derive(Clone)]
pub struct Pages<'a> {
    chunk: &'a Chunk,
    held: Bytes,
    held_at: u64,
}

impl<'a> Pages<'a> {
    pub fn new(chunk: &'a Chunk) -> Self {
        Self { chunk, held: Bytes::new(), held_at: 0 }
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    fn held_from(&self, at: u64) -> &[u8] {
        at.checked_sub(self.held_at).and_then(|skip| self.held.get(skip as usize..)).unwrap_or_default()
    }

    /// Makes sure that `range` is held. If that takes a read, up to `ahead` more bytes of the chunk come with it.
    pub fn hold(&mut self, source: &Source, range: Range<u64>, ahead: u64) -> Result<()> {
        let known = self.held_from(range.start);
        let (have, length) = (known.len() as u64, range.end - range.start);
        if have >= length {
            return Ok(());
        }
        if range.end > source.file_size {
            return Err(damaged("a page runs past the end of the file"));
        }
        source.admit("a page", length as usize)?;
        let end = (range.end + ahead).min(self.chunk.bytes.end).max(range.end);
        // Reading a few bytes twice costs less than copying a large page.
        self.held = if have <= length / 64 {
            (source.read)(range.start..end)?
        } else {
            [known, &(source.read)(range.start + have..end)?].concat().into()
        };
        self.held_at = range.start;
        Ok(())
    }

    pub fn header(&mut self, source: &Source, at: u64) -> Result<Header> {
        let left = self.chunk.bytes.end.saturating_sub(at);
        let mut length = if left <= BLOCK_BYTES { left } else { HEADER_BYTES };
        loop {
            let known = self.held_from(at);
            if let Some(header) = Header::parse(known, at) {
                return Ok(header);
            }
            if known.len() as u64 >= left.min(source.largest as u64) {
                return Err(damaged(format_args!("there is no page at byte {at}")));
            }
            length = length.max(known.len() as u64 * 4).min(left).min(source.largest as u64);
            self.hold(source, at..at + length, 0)?;
        }
    }

    pub fn body(&mut self, source: &Source, header: &Header, leaf: &Leaf) -> Result<Body> {
        let length = (header.body.end - header.body.start) as usize;
        // A mark that the sizes or the writer belie would have compressed bytes taken for values.
        let as_stored = header.uncompressed && length == header.size && !self.chunk.always_compressed;
        let compressed = self.chunk.codec != codec::Codec::Uncompressed && !as_stored;
        if !compressed && length != header.size {
            return Err(damaged(format_args!("the page at byte {} is not compressed, yet has two sizes", header.at)));
        }
        source.admit("a page", length + if compressed { header.size } else { 0 })?;
        let small = (length as u64) < BLOCK_BYTES / 4;
        self.hold(source, header.body.clone(), if small { BLOCK_BYTES } else { HEADER_BYTES })?;
        let mut stored = match header.body.start.checked_sub(self.held_at) {
            Some(skip) if length > 0 => self.held.slice(skip as usize..skip as usize + length),
            _ => Bytes::new(),
        };
        if self.held.len() as u64 > 2 * BLOCK_BYTES {
            // The stored form of a large page is freed as soon as it is decompressed.
            (self.held, self.held_at) = (Bytes::copy_from_slice(self.held_from(header.body.end)), header.body.end);
        }
        if header.crc.is_some_and(|crc| crc != crc32fast::hash(&stored)) {
            return Err(damaged(format_args!("the page at byte {} does not match its checksum", header.at)));
        }
        let mut levels = [take(&mut stored, header.level_bytes[0])?, take(&mut stored, header.level_bytes[1])?];
        let size = header.size.checked_sub(levels[0].len() + levels[1].len()).ok_or_else(short_page)?;
        let mut values = if compressed { codec::decompress(self.chunk.codec, stored, size)? } else { stored };
        for (at, highest) in [leaf.repeated, leaf.defined].into_iter().enumerate() {
            if header.kind == Kind::V1 && highest > 0 {
                if header.level_encodings[at] != RLE {
                    // Its writers disagreed on the order of the bits.
                    return Err(unsupported("the deprecated BIT_PACKED encoding of levels"));
                }
                levels[at] = take_prefixed(&mut values)?;
            }
        }
        let [repetitions, definitions] = levels;
        Ok(Body { repetitions, definitions, values })
    }
}

fn take(bytes: &mut Bytes, length: usize) -> Result<Bytes> {
    if length <= bytes.len() { Ok(bytes.split_to(length)) } else { Err(short_page()) }
}

/// Takes a 4-byte length and that many bytes from the front.
pub fn take_prefixed(bytes: &mut Bytes) -> Result<Bytes> {
    let length = u32::from_le_bytes(*bytes.first_chunk().ok_or_else(short_page)?);
    take(bytes, 4)?;
    take(bytes, length as usize)
}
