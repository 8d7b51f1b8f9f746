//! A file's footer, cut down to what reading needs, and the small cache that holds the latest ones.

use super::decode::damaged;
use super::hints::Hints;
use super::metadata::{Chunk, Metadata, Statistics};
use super::schema::Schema;
use bytes::Bytes;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::PageLocation;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::{Blob, Entry, redact};
use shardiff_values::limits;
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// About 2,000 footers of small files. Planning and reading share the cache when they share a process.
const CACHE_BYTES: usize = 8 << 20;
/// One for each side stays whatever its size, or every split would read it again.
const CACHE_AT_LEAST: usize = 2;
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
    encoded: Bytes,
}

pub struct Group {
    /// Its place in the file, from 0.
    pub number: usize,
    /// Counted through the file.
    pub rows: Range<u64>,
    /// One for each leaf.
    pub chunks: Vec<Chunk>,
}

impl Group {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

/// A chunk's offset index: its data pages, which tile its bytes and its rows.
pub struct PageIndex {
    pages: Vec<PageLocation>,
    rows: u64,
}

impl PageIndex {
    /// None if it does not fit the chunk, which can be read without it.
    pub fn new(encoded: &[u8], chunk: &Chunk, rows: u64) -> Option<Self> {
        let pages = decode_offset_index(encoded).ok()?.page_locations().clone();
        let (first, last) = (pages.first()?, pages.last()?);
        let end = |page: &PageLocation| page.offset.saturating_add(page.compressed_page_size.into());
        let sound = first.first_row_index == 0
            && first.offset >= chunk.bytes.start as i64
            && last.first_row_index < rows as i64
            && end(last) <= chunk.bytes.end as i64
            && pages.iter().all(|page| page.compressed_page_size > 0)
            && pages.is_sorted_by(|a, b| end(a) == b.offset && a.first_row_index < b.first_row_index);
        sound.then_some(Self { pages, rows })
    }

    pub fn len(&self) -> usize {
        self.pages.len()
    }

    pub fn bytes(&self, page: usize) -> Range<u64> {
        let page = &self.pages[page];
        page.offset as u64..page.offset as u64 + page.compressed_page_size as u64
    }

    /// Counted within the row group.
    pub fn rows(&self, page: usize) -> Range<u64> {
        let end = self.pages.get(page + 1).map_or(self.rows, |next| next.first_row_index as u64);
        self.pages[page].first_row_index as u64..end
    }

    pub fn page_of(&self, row: u64) -> usize {
        self.pages.partition_point(|page| page.first_row_index as u64 <= row) - 1
    }
}

impl Footer {
    /// From the cache, if the same version of the file was read lately.
    pub fn of(blob: &Blob) -> Result<Arc<Self>> {
        static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
        let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = blob.entry();
        if let Some((_, footer)) = cache().footers.get(&entry.location).filter(|(known, _)| known == entry) {
            return Ok(footer.clone());
        }
        let footer = Self::read(&redact(&entry.location), entry.size, |range| blob.read(range));
        let footer = Arc::new(footer.map_err(|error| crate::files::explain(blob, error))?);
        cache().insert(entry, &footer);
        Ok(footer)
    }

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
            Some(skip) => Bytes::copy_from_slice(&known[skip as usize..]),
            None if known.is_empty() => read(start..known_from)?,
            None => [&read(start..known_from)?, known].concat().into(),
        };
        Error::catch(Class::BadInput, || Self::decode(encoded, size)).map_err(|error| error.at(name))
    }

    fn decode(encoded: Bytes, file_size: u64) -> Result<Self> {
        let file = Metadata::parse(&encoded, file_size).ok_or_else(|| damaged("its footer does not decode"))?;
        let schema = schema(&file, &encoded)?;
        let (mut groups, mut rows) = (Vec::with_capacity(file.groups.len()), 0);
        for (number, (count, chunks)) in file.groups.into_iter().enumerate() {
            let count = u64::try_from(count).unwrap_or(u64::MAX);
            // Every row has at least one level in every leaf, and just one unless the leaf repeats.
            let agree = chunks.iter().zip(&schema.leaves).all(|(chunk, leaf)| {
                // A chunk with no rows is at most an empty dictionary and an empty page.
                let plausible = count > 0 || chunk.stored() <= 256;
                (chunk.values == count && plausible)
                    || chunk.unreadable.is_some()
                    || (leaf.repeated > 0 && count > 0 && chunk.values > count)
            });
            if !agree || chunks.len() != schema.leaves.len() || count >= shardiff_common::split::SPAN - rows {
                return Err(damaged(format_args!("row group {number} and its columns disagree on the number of rows")));
            }
            if count > 0 {
                groups.push(Group { number, rows: rows..rows + count, chunks });
            }
            rows += count;
        }
        if file.rows > rows as i64 {
            return Err(damaged(format_args!("it counts {} rows, and its row groups hold {rows}", file.rows)));
        }
        let writer = file.writer.map(|writer| String::from_utf8_lossy(writer).into_owned());
        Ok(Self { schema, groups, writer, undercounts: file.rows != rows as i64, orders: file.orders, encoded })
    }

    pub fn rows(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.rows.end)
    }

    pub fn statistics(&self, chunk: &Chunk) -> Option<Statistics<'_>> {
        chunk.statistics(&self.encoded)
    }

    /// The stored bytes of a leaf in a row group, and its bytes as arrays.
    pub fn sizes(&self, group: &Group, leaf: usize) -> (u64, u64) {
        (group.chunks[leaf].stored(), group.chunks[leaf].decoded(self.schema.leaves[leaf].physical.width()))
    }

    fn weight(&self) -> usize {
        512 + self.encoded.len() + self.schema.leaves.len() * (256 + self.groups.len() * size_of::<Chunk>())
    }
}

/// The schema of the footer `encoded`. A table's files mostly have one, so each thread remembers its last.
fn schema(file: &Metadata, encoded: &[u8]) -> Result<Arc<Schema>> {
    const REMEMBERED_BYTES: usize = 256 << 10;
    /// With all the bytes that it was made from.
    type Remembered = (Vec<Vec<u8>>, Arc<Schema>);
    thread_local! {
    static LAST: RefCell<Option<Remembered>> = const { RefCell::new(None) };
       }
    let inputs = || file.entries.iter().flat_map(|(key, value)| [*key, *value]).chain([file.schema]);
    let known = LAST
        .with_borrow(|last| last.as_ref().filter(|(known, _)| inputs().eq(known)).map(|(_, schema)| schema.clone()));
    if let Some(schema) = known {
        return Ok(schema);
    }
    // The schema's parser recurses, and a stack overflow cannot be caught.
    if file.depth > SCHEMA_DEPTH {
        return Err(Error::too_deep().hint("write the file again with less nesting"));
    }
    let stored = ParquetMetaDataReader::decode_schema(encoded)
        .map_err(|error| damaged(format_args!("its schema does not decode ({error})")))?;
    let schema = Arc::new(Schema::new(&stored, &Hints::new(&stored, &file.entries))?);
    if inputs().map(<[u8]>::len).sum::<usize>() <= REMEMBERED_BYTES {
        LAST.set(Some((inputs().map(<[u8]>::to_vec).collect(), schema.clone())));
    }
    Ok(schema)
}

#[derive(Default)]
struct Cache {
    footers: HashMap<String, (Entry, Arc<Footer>)>,
    /// Oldest first.
    order: VecDeque<String>,
    bytes: usize,
}

impl Cache {
    fn insert(&mut self, entry: &Entry, footer: &Arc<Footer>) {
        self.bytes += footer.weight();
        match self.footers.insert(entry.location.clone(), (entry.clone(), footer.clone())) {
            Some((_, replaced)) => self.bytes -= replaced.weight(),
            None => self.order.push_back(entry.location.clone()),
        }
        while self.bytes > CACHE_BYTES && self.order.len() > CACHE_AT_LEAST {
            let oldest = self.order.pop_front().and_then(|location| self.footers.remove(&location));
            self.bytes -= oldest.map_or(0, |(_, footer)| footer.weight());
        }
    }
}
