//! A file's footer, cut down to what reading needs, and the small cache that holds the latest ones.

use super::decode::damaged;
use super::decode::thrift::{I32, LIST, Thrift};
use super::hints::Hints;
use super::schema::Schema;
use bytes::Bytes;
use parquet::basic::{CompressionCodec, Encoding};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::PageLocation;
use shardiff_common::{Class, Error, Result, limits};
use shardiff_storage::{Blob, Entry};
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

/// One leaf's pages in one row group.
pub struct Chunk {
    pub bytes: Range<u64>,
    pub codec: CompressionCodec,
    /// NULLs included.
    pub values: u64,
    /// Its bytes as arrays, at least.
    pub decoded: u64,
    /// `decoded` may be far too low, because a dictionary holds strings of unknown length.
    pub opaque: bool,
    /// The stored bytes of its dictionary, if every page needs that.
    pub shared_bytes: u64,
    pub offset_index: Option<Range<u64>>,
    /// Its pages are in another file.
    pub elsewhere: bool,
}

impl Chunk {
    fn new(stored: &ColumnChunkMetaData, width: Option<usize>, file_size: u64) -> Self {
        let size = |size: i64| size.clamp(0, 1 << 56) as u64;
        let data = size(stored.data_page_offset());
        // An offset of zero means that there is no such page.
        let dictionary = stored.dictionary_page_offset().map(size).filter(|&at| at > 0 && (at < data || data == 0));
        let start = dictionary.unwrap_or(data).min(file_size);
        let values = size(stored.num_values());
        let strings = stored.unencoded_byte_array_data_bytes().map(size);
        let plain = stored.page_encoding_stats_mask().is_some_and(|pages| pages.is_set(Encoding::PLAIN));
        let arrays = values.saturating_mul(width.unwrap_or(16) as u64).min(1 << 56);
        let bytes = if width.is_none() { strings.unwrap_or(size(stored.uncompressed_size())) } else { 0 };
        Self {
            bytes: start..(start + size(stored.compressed_size())).min(file_size),
            codec: stored.compression_codec(),
            values,
            decoded: arrays + bytes,
            opaque: width.is_none()
                && strings.is_none()
                && stored.encodings().any(|used| matches!(used, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)),
            shared_bytes: if plain { 0 } else { data.saturating_sub(start) },
            offset_index: index_range(stored.offset_index_offset(), stored.offset_index_length(), file_size),
            elsewhere: stored.file_path().is_some_and(|path| !path.is_empty()),
        }
    }

    pub fn stored(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

/// Where an index is, if that is within the file.
pub fn index_range(offset: Option<i64>, length: Option<i32>, file_size: u64) -> Option<Range<u64>> {
    let (start, length) = (u64::try_from(offset?).ok()?, u64::try_from(length?).ok()?);
    (length > 0 && start + length <= file_size).then_some(start..start + length)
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
        let footer = Arc::new(Self::read(&entry.location, entry.size, |range| blob.read(range))?);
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
        // The parser recurses, and a stack overflow cannot be caught.
        if schema_depth(&encoded).ok_or_else(|| damaged("its footer does not decode"))? > SCHEMA_DEPTH {
            return Err(Error::too_deep().hint("write the file again with less nesting"));
        }
        let stored = parse(&encoded, ParquetStatisticsPolicy::SkipAll)?;
        let file = stored.file_metadata();
        let schema = Schema::new(file.schema_descr(), &Hints::new(file))?;
        let (mut groups, mut rows) = (Vec::with_capacity(stored.num_row_groups()), 0);
        for (number, group) in stored.row_groups().iter().enumerate() {
            let chunks = group.columns().iter().zip(&schema.leaves);
            let chunks: Vec<_> =
                chunks.map(|(chunk, leaf)| Chunk::new(chunk, leaf.physical.width(), file_size)).collect();
            let count = u64::try_from(group.num_rows()).unwrap_or(u64::MAX);
            // Every row has at least one level in every leaf, and just one unless the leaf repeats.
            let agree = chunks
                .iter()
                .zip(&schema.leaves)
                .all(|(chunk, leaf)| chunk.values == count || (leaf.repeated > 0 && count > 0 && chunk.values > count));
            if !agree || chunks.len() != schema.leaves.len() || count >= shardiff_common::split::SPAN {
                return Err(damaged(format_args!("row group {number} and its columns disagree on the number of rows")));
            }
            if count > 0 {
                groups.push(Group { number, rows: rows..rows + count, chunks });
            }
            rows += count;
        }
        if i128::from(file.num_rows()) > i128::from(rows) {
            return Err(damaged(format_args!("it counts {} rows, and its row groups hold {rows}", file.num_rows())));
        }
        let (writer, undercounts) = (file.created_by().map(str::to_owned), file.num_rows() != rows as i64);
        Ok(Self { schema: Arc::new(schema), groups, writer, undercounts, encoded })
    }

    pub fn rows(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.rows.end)
    }

    /// The whole footer, with the statistics of these leaves.
    pub fn with_statistics(&self, leaves: &[usize]) -> Result<ParquetMetaData> {
        parse(&self.encoded, ParquetStatisticsPolicy::skip_except(leaves))
    }

    fn weight(&self) -> usize {
        512 + self.encoded.len() + self.schema.leaves.len() * (256 + self.groups.len() * size_of::<Chunk>())
    }
}

fn parse(encoded: &[u8], statistics: ParquetStatisticsPolicy) -> Result<ParquetMetaData> {
    let options = ParquetMetaDataOptions::new().with_column_stats_policy(statistics).with_encoding_stats_as_mask(true);
    ParquetMetaDataReader::decode_metadata_with_options(encoded, Some(&options))
        .map_err(|error| damaged(format_args!("its footer does not decode ({error})")))
}

/// How deep the groups of an encoded footer's schema nest.
fn schema_depth(encoded: &[u8]) -> Option<usize> {
    let mut thrift = Thrift(encoded);
    let mut field = thrift.field(0)?;
    while field != (2, LIST) {
        thrift.skip(field.1)?;
        field = thrift.field(field.0)?;
    }
    // For each group that is open, how many of its fields are still to come.
    let (mut open, mut deepest) = (Vec::<usize>::new(), 0);
    for left in (0..thrift.list()?.0).rev() {
        let mut fields = 0;
        thrift.fields(|thrift, id, kind| match (id, kind) {
            (5, I32) => thrift.count().map(|count| fields = count),
            _ => thrift.skip(kind),
        })?;
        if fields as u64 > left {
            return None;
        }
        open.last_mut().into_iter().for_each(|to_come| *to_come -= 1);
        open.push(fields);
        deepest = deepest.max(open.len());
        while open.pop_if(|to_come| *to_come == 0).is_some() {}
    }
    Some(deepest)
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
