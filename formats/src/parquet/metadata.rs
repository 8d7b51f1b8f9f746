//! The footer's Thrift structures, as far as reading needs them.
//!
//! The `parquet` crate refuses a whole file for one private field or odd statistic that some writer left in it, and
//! takes several hundred bytes for each chunk. Here a field of an unexpected kind is passed over, as Thrift intends.
//! None means that the bytes do not decode.

use super::decode::thrift::{BINARY, I32, I64, LIST, STRUCT, Thrift};
use super::decode::{Codec, damaged};
use super::elements;
use bytes::Bytes;
use shardiff_common::memory::parquet::FOOTER_PART;
use shardiff_common::{Error, Result};
use std::ops::Range;

/// Gives bytes of the file.
pub type Read<'a> = &'a dyn Fn(Range<u64>) -> Result<Bytes>;

/// `FileMetaData`. The schema is left to the `parquet` crate.
#[derive(Default)]
pub struct Metadata {
    /// As it is encoded, and how deep its groups nest.
    pub schema: Bytes,
    pub depth: usize,
    pub rows: i64,
    /// Where in the file each row group is described. See [`Chunks::parse`].
    pub groups: Vec<Range<u64>>,
    /// As they are encoded. See [`entries`].
    pub entries: Bytes,
    pub writer: Option<String>,
    /// For each leaf, the id of the order of its statistics. Old files have none.
    pub orders: Vec<i32>,
}

/// A row group's chunks, one for each leaf.
pub struct Chunks {
    pub all: Vec<Chunk>,
    encoded: Bytes,
}

/// One leaf's pages in one row group. Its ranges are within the file.
#[derive(Clone, Default)]
pub struct Chunk {
    pub bytes: Range<u64>,
    pub codec: Codec,
    /// Even the pages that are marked as not compressed are.
    pub always_compressed: bool,
    /// NULLs included.
    pub values: u64,
    /// Its bytes once decompressed, and those of its strings once decoded if the writer counted them.
    pub decompressed: u64,
    pub string_bytes: Option<u64>,
    pub has_dictionary: bool,
    /// The stored bytes of its dictionary, if every page needs that.
    pub shared_bytes: u64,
    pub offset_index: Option<Range<u64>>,
    pub column_index: Option<Range<u64>>,
    /// How far before the end of its row group's description its [`Statistics`] begin.
    statistics: Option<u32>,
    /// Names what keeps it from being read.
    pub unreadable: Option<&'static str>,
}

/// Of a chunk or a page. The ends are PLAIN values, with no length before a string.
#[derive(Clone, Copy, Default)]
pub struct Statistics<'a> {
    pub ends: Option<(&'a [u8], &'a [u8])>,
    /// The ends were chosen by signed comparison, whatever the type.
    pub deprecated: bool,
    pub nulls: Option<u64>,
}

/// Sums of several of these cannot overflow.
fn size(thrift: &mut Thrift) -> Option<u64> {
    Some(thrift.long()?.clamp(0, 1 << 48) as u64)
}

pub fn undecodable() -> Error {
    damaged("its footer does not decode")
}

/// Goes through a footer a part at a time, since it grows as the product of a file's columns and row groups.
struct Stream<'a> {
    read: Read<'a>,
    rest: Range<u64>,
    /// The start of the rest.
    held: Bytes,
}

impl Stream<'_> {
    /// What `parse` makes of the next bytes, and those that it took.
    fn take<T>(&mut self, parse: impl Fn(&mut Thrift) -> Option<T>) -> Result<(T, Bytes)> {
        loop {
            let (mut thrift, have) = (Thrift(&self.held), self.held.len() as u64);
            if let Some(found) = parse(&mut thrift) {
                let length = self.held.len() - thrift.0.len();
                self.rest.start += length as u64;
                return Ok((found, self.held.split_to(length)));
            }
            let Range { start, end } = self.rest;
            if start + have == end {
                return Err(undecodable());
            }
            self.held = (self.read)(start..end.min(start + (2 * have).max(FOOTER_PART as u64)))?;
        }
    }
}

impl Metadata {
    pub fn parse(read: Read, footer: Range<u64>) -> Result<Self> {
        let mut stream = Stream { read, rest: footer, held: Bytes::new() };
        let (mut file, mut rows, mut groups, mut last) = (Self::default(), None, None, 0);
        loop {
            let (id, kind) = stream.take(|thrift| thrift.field(last))?.0;
            match (id, kind) {
                (_, 0) => break,
                (2, LIST) if file.depth == 0 => (file.depth, file.schema) = stream.take(elements::depth)?,
                (3, I64) => rows = Some(stream.take(|thrift| thrift.long())?.0),
                (4, LIST) if groups.is_none() => {
                    let ranges = (0..stream.take(|thrift| thrift.list())?.0.0).map(|_| {
                        let start = stream.rest.start;
                        stream.take(|thrift| thrift.skip(STRUCT)).map(|_| start..stream.rest.start)
                    });
                    groups = Some(ranges.collect::<Result<_>>()?);
                }
                (2 | 4, _) => return Err(undecodable()),
                (5, LIST) => file.entries = stream.take(|thrift| thrift.skip(LIST))?.1,
                (6, BINARY) => {
                    let text = |thrift: &mut Thrift| Some(String::from_utf8_lossy(thrift.binary()?).into_owned());
                    file.writer = Some(stream.take(text)?.0);
                }
                (7, LIST) => file.orders = stream.take(|thrift| thrift.items(order))?.0,
                _ => drop(stream.take(|thrift| thrift.skip(kind))?),
            }
            last = id;
        }
        let (rows, groups) = rows.zip(groups).filter(|_| file.depth > 0).ok_or_else(undecodable)?;
        Ok(Self { rows, groups, ..file })
    }
}

/// The keys and values of [`Metadata::entries`].
pub fn entries(encoded: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    if encoded.is_empty() { Some(Vec::new()) } else { Thrift(encoded).items(entry) }
}

fn entry<'a>(thrift: &mut Thrift<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let mut entry = (&[][..], &[][..]);
    thrift.fields(|thrift, id, kind| match (id, kind) {
        (1, BINARY) => thrift.binary().map(|key| entry.0 = key),
        (2, BINARY) => thrift.binary().map(|value| entry.1 = value),
        _ => thrift.skip(kind),
    })?;
    Some(entry)
}

fn order(thrift: &mut Thrift) -> Option<i32> {
    let mut order = 0;
    thrift.fields(|thrift, id, kind| thrift.skip(kind).map(|()| order = id))?;
    Some(order)
}

impl Chunks {
    /// Reads a `RowGroup`, and gives its rows too.
    pub fn parse(encoded: Bytes, file_size: u64) -> Option<(i64, Self)> {
        let (mut rows, mut chunks) = (None, None);
        Thrift(&encoded).fields(|thrift, id, kind| match (id, kind) {
            (1, LIST) => thrift.items(|thrift| Chunk::parse(thrift, file_size)).map(|found| chunks = Some(found)),
            (3, I64) => thrift.long().map(|count| rows = Some(count)),
            _ => thrift.skip(kind),
        })?;
        Some((rows?, Self { all: chunks?, encoded }))
    }

    pub fn statistics(&self, leaf: usize) -> Option<Statistics<'_>> {
        self.all[leaf].statistics(&self.encoded)
    }

    /// About the memory that it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.encoded.len() + self.all.capacity() * size_of::<Chunk>()
    }
}

impl Chunk {
    fn parse(thrift: &mut Thrift, file_size: u64) -> Option<Self> {
        let (mut chunk, mut described, mut indexes) = (Chunk::default(), false, [0; 4]);
        thrift.fields(|thrift, id, kind| {
            match (id, kind) {
                (1, BINARY) if thrift.0.first() != Some(&0) => {
                    chunk.unreadable = thrift.binary().map(|_| "a column that is stored in another file");
                }
                (3, STRUCT) => described = chunk.describe(thrift, file_size).map(|()| true)?,
                (4 | 6, I64) | (5 | 7, I32) => indexes[id as usize - 4] = size(thrift)?,
                (8, STRUCT) => chunk.unreadable = Some(thrift.skip(kind).map(|()| "an encrypted column")?),
                _ => thrift.skip(kind)?,
            }
            Some(())
        })?;
        let range =
            |start, length| (start > 0 && length > 0 && start + length <= file_size).then_some(start..start + length);
        (chunk.offset_index, chunk.column_index) = (range(indexes[0], indexes[1]), range(indexes[2], indexes[3]));
        (described || chunk.unreadable.is_some()).then_some(chunk)
    }

    /// Reads `ColumnMetaData`.
    fn describe(&mut self, thrift: &mut Thrift, file_size: u64) -> Option<()> {
        const DICTIONARY_ENCODINGS: [i32; 2] = [2, 8];
        const DICTIONARY_PAGE: i32 = 2;
        let (mut stored, mut data, mut dictionary, mut falls_back) = (0, 0, 0, false);
        thrift.fields(|thrift, id, kind| {
            match (id, kind) {
                (2, LIST) => {
                    for _ in 0..thrift.list()?.0 {
                        self.has_dictionary |= DICTIONARY_ENCODINGS.contains(&thrift.int()?);
                    }
                }
                (4, I32) => self.codec = Codec::from_id(thrift.int()?),
                (5, I64) => self.values = size(thrift)?,
                (6, I64) => self.decompressed = size(thrift)?,
                (7, I64) => stored = size(thrift)?,
                (9, I64) => data = size(thrift)?,
                (11, I64) => dictionary = size(thrift)?,
                (12, STRUCT) => {
                    self.statistics = thrift.0.len().try_into().ok();
                    thrift.skip(kind)?;
                }
                (13, LIST) => {
                    for _ in 0..thrift.list()?.0 {
                        let mut page_and_encoding = [0; 2];
                        thrift.fields(|thrift, id, kind| match (id, kind) {
                            (1 | 2, I32) => thrift.int().map(|n| page_and_encoding[id as usize - 1] = n),
                            _ => thrift.skip(kind),
                        })?;
                        let [page, encoding] = page_and_encoding;
                        falls_back |= page != DICTIONARY_PAGE && !DICTIONARY_ENCODINGS.contains(&encoding);
                    }
                }
                (16, STRUCT) => thrift.fields(|thrift, id, kind| match (id, kind) {
                    (1, I64) => size(thrift).map(|bytes| self.string_bytes = Some(bytes)),
                    _ => thrift.skip(kind),
                })?,
                _ => thrift.skip(kind)?,
            }
            Some(())
        })?;
        // An offset of zero means that there is no such page.
        let start = if dictionary > 0 && (dictionary < data || data == 0) { dictionary } else { data };
        self.bytes = start.min(file_size)..(start + stored).min(file_size);
        self.shared_bytes = if falls_back { 0 } else { data.saturating_sub(start) };
        Some(())
    }

    pub fn stored(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Its bytes as arrays, given the [`super::schema::Physical::width`] of its values. See [`Chunk::is_opaque`].
    pub fn decoded(&self, width: Option<usize>) -> u64 {
        let strings = if width.is_none() { self.string_bytes.unwrap_or(self.decompressed) } else { 0 };
        self.values.saturating_mul(width.unwrap_or(16) as u64).min(1 << 48) + strings
    }

    /// Whether a dictionary holds strings of unknown length, so that [`Chunk::decoded`] may be far too low.
    pub fn is_opaque(&self, width: Option<usize>) -> bool {
        width.is_none() && self.has_dictionary && self.string_bytes.is_none()
    }

    /// `group` is what it was parsed from.
    fn statistics<'a>(&self, group: &'a [u8]) -> Option<Statistics<'a>> {
        // By field id: the deprecated greatest and least at 1 and 2, and their successors at 5 and 6.
        let (mut ends, mut nulls) = ([None; 7], None);
        Thrift(&group[group.len() - self.statistics? as usize..]).fields(|thrift, id, kind| match (id, kind) {
            (1 | 2 | 5 | 6, BINARY) => thrift.binary().map(|end| ends[id as usize] = Some(end)),
            (3, I64) => thrift.long().map(|count| nulls = count.try_into().ok()),
            _ => thrift.skip(kind),
        })?;
        let current = ends[6].zip(ends[5]);
        Some(Statistics { ends: current.or(ends[2].zip(ends[1])), deprecated: current.is_none(), nulls })
    }
}

/// Reads a `ColumnIndex`.
pub fn page_statistics(encoded: &[u8]) -> Option<Vec<Statistics<'_>>> {
    let (mut blank, mut least, mut greatest, mut nulls) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    Thrift(encoded).fields(|thrift, id, kind| {
        match (id, kind) {
            (1, LIST) => blank = thrift.items(Thrift::flag)?,
            (2, LIST) => least = thrift.items(Thrift::binary)?,
            (3, LIST) => greatest = thrift.items(Thrift::binary)?,
            (5, LIST) => nulls = thrift.items(Thrift::long)?,
            _ => thrift.skip(kind)?,
        }
        Some(())
    })?;
    // The flag for a page of NULLs only says that there are no ends: some writers set it when they have none to give.
    let page = |at: usize| Statistics {
        ends: (!blank[at]).then(|| (least[at], greatest[at])),
        deprecated: false,
        nulls: nulls.get(at).and_then(|&count| count.try_into().ok()),
    };
    (least.len() == blank.len() && greatest.len() == blank.len()).then(|| (0..blank.len()).map(page).collect())
}

/// Reads an `OffsetIndex`: each page's offset, size and first row.
pub fn page_locations(encoded: &[u8]) -> Option<Vec<[u64; 3]>> {
    let location = |thrift: &mut Thrift| {
        let mut location = [0; 3];
        thrift.fields(|thrift, id, kind| match (id, kind) {
            (1 | 3, I64) | (2, I32) => size(thrift).map(|number| location[id as usize - 1] = number),
            _ => thrift.skip(kind),
        })?;
        Some(location)
    };
    let mut pages = None;
    Thrift(encoded).fields(|thrift, id, kind| match (id, kind) {
        (1, LIST) => thrift.items(location).map(|found| pages = Some(found)),
        _ => thrift.skip(kind),
    })?;
    pages
}
