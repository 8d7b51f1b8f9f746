//! A file's footer, cut down to what reading needs.

use super::decode::damaged;
use super::hints::Hints;
use super::metadata::{Chunk, Chunks, Metadata, Read, entries, page_locations, undecodable};
use super::schema::Schema;
use super::{elements, writer};
use bytes::Bytes;
use parquet::file::metadata::ParquetMetaDataReader;
use shardiff_common::memory::parquet::FOOTER_PART;
use shardiff_common::{Class, Error, Result};
use shardiff_values::limits;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

/// The deepest schema that is parsed at all: a list, or a shredded object, takes two groups for each level.
const SCHEMA_DEPTH: usize = 2 * limits::DEPTH + 16;

pub struct Footer {
    pub schema: Arc<Schema>,
    /// Those that have rows.
    pub groups: Vec<Group>,
    pub writer: Option<String>,
    /// The file's own count of its rows is below its row groups', as some writers leave it.
    pub undercounts: bool,
    /// See [`Metadata::orders`].
    pub orders: Vec<i32>,
    /// For each leaf.
    pub totals: Vec<Total>,
    file_size: u64,
}

/// A leaf's chunks in all row groups.
#[derive(Clone, Copy, Default)]
pub struct Total {
    /// Their bytes as stored, and as arrays.
    pub stored: u64,
    pub decoded: u64,
    /// A bit for each [`super::decode::Codec`].
    pub codecs: u16,
}

pub struct Group {
    /// Its place in the file, from 0.
    pub number: usize,
    /// Counted through the file.
    pub rows: Range<u64>,
    /// Where in the file its chunks are described. They are kept only if the footer is small.
    described: Range<u64>,
    kept: Option<Arc<Chunks>>,
}

impl Group {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// What [`Footer::chunks`] will read for it.
    pub fn to_read(&self) -> Option<Range<u64>> {
        self.kept.is_none().then(|| self.described.clone())
    }
}

/// A chunk's offset index: its data pages, which tile its bytes and its rows.
pub struct PageIndex {
    /// Where each page begins, as a byte of the file and a row of the row group, and then where the last ends.
    starts: Vec<(u64, u64)>,
}

impl PageIndex {
    /// None if it does not fit the chunk, which can be read without it.
    pub fn new(encoded: &[u8], chunk: &Chunk, rows: u64) -> Option<Self> {
        let pages = page_locations(encoded)?;
        let end = pages.last().map(|[offset, size, _]| offset + size)?;
        let starts: Vec<_> = pages.iter().map(|&[offset, _, row]| (offset, row)).chain([(end, rows)]).collect();
        let tile = pages
            .iter()
            .zip(&starts[1..])
            .all(|(&[offset, size, row], next)| size > 0 && offset + size == next.0 && row < next.1);
        let within = starts[0].1 == 0 && starts[0].0 >= chunk.bytes.start && end <= chunk.bytes.end;
        (tile && within).then_some(Self { starts })
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn bytes(&self, page: usize) -> Range<u64> {
        self.starts[page].0..self.starts[page + 1].0
    }

    /// Counted within the row group.
    pub fn rows(&self, page: usize) -> Range<u64> {
        self.starts[page].1..self.starts[page + 1].1
    }

    pub fn page_of(&self, row: u64) -> usize {
        self.starts[..self.len()].partition_point(|start| start.1 <= row) - 1
    }
}

impl Footer {
    pub fn read(name: &str, size: u64, read: impl Fn(Range<u64>) -> Result<Bytes>) -> Result<Self> {
        let truncated = || {
            Error::input(format!("{name} is truncated, or is not Parquet: it does not end with a footer"))
                .hint("copy or write the file again, and wait until that has finished")
        };
        // A request to an object store costs more than a few kilobytes too many.
        let guess = if shardiff_storage::is_local(name) { 8 } else { (size / 256).clamp(8 << 10, 1 << 20) };
        let tail = read(size.saturating_sub(guess)..size)?;
        let length = match tail.last_chunk::<8>().filter(|_| size >= 12) {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])),
            Some([.., b'P', b'A', b'R', b'E']) => {
                return Err(Error::input(format!("{name} is encrypted Parquet, which is not supported"))
                    .hint("compare a decrypted copy"));
            }
            _ => return Err(truncated()),
        };
        let start = (size - 8).checked_sub(length).filter(|start| *start >= 4).ok_or_else(truncated)?;
        let (known, known_from) = (&tail[..tail.len() - 8], size - tail.len() as u64);
        let encoded = match start.checked_sub(known_from) {
            _ if length > FOOTER_PART as u64 => Bytes::new(),
            Some(skip) => Bytes::copy_from_slice(&known[skip as usize..]),
            None if known.is_empty() => read(start..known_from)?,
            None => [&read(start..known_from)?, known].concat().into(),
        };
        let held = |range: Range<u64>| Ok(encoded.slice((range.start - start) as usize..(range.end - start) as usize));
        let (footer, keep) = (start..size - 8, !encoded.is_empty());
        Error::catch(Class::Internal, || Self::decode(if keep { &held } else { &read }, footer, keep))
            .map_err(|error| error.at(name))
    }

    fn decode(read: Read, place: Range<u64>, keep: bool) -> Result<Self> {
        let file = Metadata::parse(read, place.clone())?;
        let schema = schema(&file)?;
        let Metadata { writer, orders, groups, rows: counted, .. } = file;
        let (totals, file_size) = (vec![Total::default(); schema.leaves.len()], place.end + 8);
        let mut footer = Self { schema, groups: Vec::new(), writer, undercounts: false, orders, totals, file_size };
        let mut rows = 0;
        for (number, described) in groups.into_iter().enumerate() {
            let (count, chunks) = footer.parse_chunks(read(described.clone())?)?;
            let (count, leaves) = (u64::try_from(count).unwrap_or(u64::MAX), &footer.schema.leaves);
            // Every row has at least one level in every leaf, and just one unless the leaf repeats.
            let agree = chunks.all.iter().zip(leaves).all(|(chunk, leaf)| {
                // A chunk with no rows is at most an empty dictionary and an empty page.
                let plausible = count > 0 || chunk.stored() <= 256;
                (chunk.values == count && plausible)
                    || chunk.unreadable.is_some()
                    || (leaf.repeated > 0 && count > 0 && chunk.values > count)
            });
            if !agree || chunks.all.len() != leaves.len() || count >= shardiff_common::split::SPAN - rows {
                return Err(damaged(format_args!("row group {number} and its columns disagree on the number of rows")));
            }
            if count == 0 {
                continue;
            }
            for ((total, chunk), leaf) in footer.totals.iter_mut().zip(&chunks.all).zip(leaves) {
                total.stored = total.stored.saturating_add(chunk.stored());
                total.decoded = total.decoded.saturating_add(chunk.decoded(leaf.physical.width()));
                total.codecs |= 1 << chunk.codec as u8;
            }
            let kept = keep.then(|| Arc::new(chunks));
            footer.groups.push(Group { number, rows: rows..rows + count, described, kept });
            rows += count;
        }
        if counted > rows as i64 {
            return Err(damaged(format_args!("it counts {counted} rows, and its row groups hold {rows}")));
        }
        Ok(Self { undercounts: counted != rows as i64, ..footer })
    }

    fn parse_chunks(&self, encoded: Bytes) -> Result<(i64, Chunks)> {
        let (rows, mut chunks) = Chunks::parse(encoded, self.file_size).ok_or_else(undecodable)?;
        if self.writer.as_deref().is_some_and(writer::always_compresses) {
            chunks.all.iter_mut().for_each(|chunk| chunk.always_compressed = true);
        }
        Ok((rows, chunks))
    }

    pub fn chunks(&self, group: &Group, read: Read) -> Result<Arc<Chunks>> {
        if let Some(kept) = &group.kept {
            return Ok(kept.clone());
        }
        let (rows, chunks) = self.parse_chunks(read(group.described.clone())?)?;
        let is_same = rows == group.len() as i64 && chunks.all.len() == self.totals.len();
        if is_same { Ok(Arc::new(chunks)) } else { Err(Error::changed("its footer")) }
    }

    pub fn rows(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.rows.end)
    }

    /// About the memory that it holds, with its key in a cache.
    pub fn weight(&self) -> usize {
        let group = |group: &Group| size_of::<Group>() + group.kept.as_deref().map_or(0, Chunks::weight);
        1024 + self.totals.len() * 256 + self.groups.iter().map(group).sum::<usize>()
    }
}

/// A table's files mostly have one schema, so each thread remembers its last.
fn schema(file: &Metadata) -> Result<Arc<Schema>> {
    const REMEMBERED_BYTES: usize = 256 << 10;
    /// With all the bytes that it was made from.
    type Remembered = ([Vec<u8>; 3], Arc<Schema>);
    thread_local! {
        static LAST: RefCell<Option<Remembered>> = const { RefCell::new(None) };
    }
    let writer = file.writer.as_deref().unwrap_or_default();
    let inputs = [&file.schema[..], &file.entries[..], writer.as_bytes()];
    let known = LAST.with_borrow(|last| last.as_ref().filter(|last| last.0 == inputs).map(|last| last.1.clone()));
    if let Some(schema) = known {
        return Ok(schema);
    }
    // The schema's parser recurses, and a stack overflow cannot be caught.
    if file.depth > SCHEMA_DEPTH {
        return Err(Error::too_deep().hint("write the file again with less nesting"));
    }
    let mended = elements::mended(&file.schema).ok_or_else(undecodable)?;
    let entries = entries(&file.entries).ok_or_else(undecodable)?;
    let stored = ParquetMetaDataReader::decode_schema(&mended)
        .map_err(|error| damaged(format_args!("its schema does not decode ({error})")))?;
    let schema = Arc::new(Schema::new(&stored, &Hints::new(&stored, &entries, writer))?);
    if inputs.iter().map(|input| input.len()).sum::<usize>() <= REMEMBERED_BYTES {
        LAST.set(Some((inputs.map(<[u8]>::to_vec), schema.clone())));
    }
    Ok(schema)
}
