//! The footer's Thrift structures, as far as reading needs them.
//!
//! The `parquet` crate refuses a whole file for one private field or odd statistic that some writer left in it, and
//! takes several hundred bytes for each chunk. Here a field of an unexpected kind is passed over, as Thrift intends.
//! None means that the bytes do not decode.

use super::decode::Codec;
use super::decode::thrift::{BINARY, I32, I64, LIST, STRUCT, Thrift};
use std::ops::Range;

/// `FileMetaData`. The schema is left to the `parquet` crate.
#[derive(Default)]
pub struct Metadata<'a> {
    /// As it is encoded, and how deep its groups nest.
    pub schema: &'a [u8],
    pub depth: usize,
    pub rows: i64,
    /// Each row group's rows and chunks.
    pub groups: Vec<(i64, Vec<Chunk>)>,
    pub entries: Vec<(&'a [u8], &'a [u8])>,
    pub writer: Option<&'a [u8]>,
    /// For each leaf, the id of the order of its statistics. Old files have none.
    pub orders: Vec<i32>,
}

/// One leaf's pages in one row group. Its ranges are within the file.
#[derive(Default)]
pub struct Chunk {
    pub bytes: Range<u64>,
    pub codec: Codec,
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
    /// How far before the end of the footer its [`Statistics`] begin.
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

impl<'a> Metadata<'a> {
    pub fn parse(encoded: &'a [u8], file_size: u64) -> Option<Self> {
        let (mut file, mut rows, mut groups) = (Self::default(), None, None);
        Thrift(encoded).fields(|thrift, id, kind| {
            match (id, kind) {
                (2, LIST) if file.depth == 0 => {
                    let before = thrift.0;
                    file.depth = schema_depth(thrift).filter(|depth| *depth > 0)?;
                    file.schema = &before[..before.len() - thrift.0.len()];
                }
                (2, _) => return None,
                (3, I64) => rows = Some(thrift.long()?),
                (4, LIST) => groups = Some(thrift.items(|thrift| group(thrift, file_size))?),
                (5, LIST) => file.entries = thrift.items(entry)?,
                (6, BINARY) => file.writer = Some(thrift.binary()?),
                (7, LIST) => file.orders = thrift.items(order)?,
                _ => thrift.skip(kind)?,
            }
            Some(())
        })?;
        (file.depth > 0).then_some(Self { rows: rows?, groups: groups?, ..file })
    }
}

fn schema_depth(thrift: &mut Thrift) -> Option<usize> {
    // For each group that is open, how many of its fields are still to come.
    let (mut open, mut deepest) = (Vec::<usize>::new(), 0);
    for left in (0..thrift.list()?.0).rev() {
        let mut fields = 0;
        thrift.fields(|thrift, id, kind| match (id, kind) {
            (5, I32) => thrift.count().map(|count| fields = count),
            (5, _) => None,
            _ => thrift.skip(kind),
        })?;
        if fields as u64 > left {
            return None;
        }
        if let Some(to_come) = open.last_mut() {
            *to_come -= 1;
        }
        open.push(fields);
        deepest = deepest.max(open.len());
        while open.pop_if(|to_come| *to_come == 0).is_some() {}
    }
    Some(deepest)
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

fn group(thrift: &mut Thrift, file_size: u64) -> Option<(i64, Vec<Chunk>)> {
    let (mut rows, mut chunks) = (None, None);
    thrift.fields(|thrift, id, kind| match (id, kind) {
        (1, LIST) => thrift.items(|thrift| Chunk::parse(thrift, file_size)).map(|found| chunks = Some(found)),
        (3, I64) => thrift.long().map(|count| rows = Some(count)),
        _ => thrift.skip(kind),
    })?;
    rows.zip(chunks)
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

    /// `footer` is what it was parsed from.
    pub fn statistics<'a>(&self, footer: &'a [u8]) -> Option<Statistics<'a>> {
        // By field id: the deprecated greatest and least at 1 and 2, and their successors at 5 and 6.
        let (mut ends, mut nulls) = ([None; 7], None);
        Thrift(&footer[footer.len() - self.statistics? as usize..]).fields(|thrift, id, kind| match (id, kind) {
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
