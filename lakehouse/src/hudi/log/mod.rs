//! Log files: the blocks that count, and their records. Integers are big-endian.
//!
//! ```text
//! #HUDI# | size of the rest (8) | format (4) | type (4) | header | content's size (8) | content | footer | total (8)
//! header, footer: count (4), then for each: key (4) | size (4) | text
//! Avro content:   version (4) | records (4), then for each: size (4) | record
//! delete content: version (4) | size (4) | an Avro array of key, partition and ordering value
//! ```

use super::schema;
use super::timeline::Commits;
use crate::avro::{self, Avro, Record};
use crate::{blame, damaged, unsupported};
use apache_avro::reader::datum::GenericDatumReader;
use bytes::Bytes;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use shardiff_common::memory::deletes as shares;
use shardiff_common::{Error, Result};
use shardiff_formats::parquet::{Columns, File, Find, Piece};
use shardiff_formats::{Places, Request, Sink, Summary};
use shardiff_storage::{Access, Blob, Entry};
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::{self, Decimal, Value};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

const MAGIC: &[u8] = b"#HUDI#";
/// Keys of a header.
const INSTANT: u32 = 0;
const TARGET_INSTANT: u32 = 1;
const SCHEMA: u32 = 2;
const COMMAND: u32 = 3;
const COMPACTED: u32 = 4;
const PARTIAL: u32 = 7;
/// How much is read at once: of headers, and of records.
const GLANCE: u64 = 16 << 10;
const GULP: u64 = 1 << 20;
/// A guess, for sizing.
const RECORD_BYTES: u64 = 128;

/// A slice's log files, in the order in which they are merged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Logs {
    pub has_base: bool,
    pub files: Vec<LogFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LogFile {
    pub entry: Entry,
    /// Completed writes reach at least this far. Past it, a torn block is one of a write that failed.
    pub committed: u64,
    /// The commits that say they wrote to it, each with where its first block begins.
    pub writes: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Avro,
    Parquet,
    Deletes,
}

pub struct Block {
    pub kind: Kind,
    blob: Blob,
    instant: String,
    /// Where its header is, which is read again for the schema.
    header: u64,
    content: Range<u64>,
}

/// Reads on through a part of a file.
struct Cursor<'a> {
    blob: &'a Blob,
    rest: Range<u64>,
    ahead: Bytes,
    step: u64,
}

fn torn() -> Error {
    damaged("a log block is cut short")
}

fn surplus() -> Error {
    damaged("a log block holds more than it counts")
}

impl<'a> Cursor<'a> {
    fn new(blob: &'a Blob, rest: Range<u64>, step: u64) -> Self {
        Self { blob, rest, ahead: Bytes::new(), step }
    }

    /// None if fewer are left.
    fn take(&mut self, count: u64) -> Result<Option<Bytes>> {
        let Range { start, end } = self.rest;
        if count > end.saturating_sub(start) {
            return Ok(None);
        }
        if count > self.ahead.len() as u64 {
            self.ahead = self.blob.read(start..end.min(start + count.max(self.step)))?;
        }
        self.rest.start += count;
        Ok(Some(self.ahead.split_to(count as usize)))
    }

    fn number(&mut self, bytes: u64) -> Result<Option<u64>> {
        Ok(self.take(bytes)?.map(|bytes| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))))
    }

    /// Bytes that have their size before them.
    fn sized(&mut self, largest: usize) -> Result<Option<Bytes>> {
        match self.number(4)? {
            Some(size) if size > largest as u64 && size <= self.rest.end - self.rest.start => {
                Err(Error::too_large("a part of a log block", size))
            }
            Some(size) => self.take(size),
            None => Ok(None),
        }
    }

    /// As much of it as is there.
    fn header(&mut self, largest: usize) -> Result<HashMap<u32, String>> {
        let mut header = HashMap::new();
        for _ in 0..self.number(4)?.unwrap_or(0).min(64) {
            let (Some(key), Some(text)) = (self.number(4)?, self.sized(largest)?) else { break };
            header.insert(key as u32, String::from_utf8_lossy(&text).into_owned());
        }
        Ok(header)
    }
}

impl Logs {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.entry.size).sum()
    }

    pub fn guess_rows(&self) -> u64 {
        self.bytes().div_ceil(RECORD_BYTES)
    }

    /// The blocks of records and of deletes that completed writes made, and that no later block rolls back.
    pub fn blocks(&self, access: &Access, commits: &Commits, largest: usize) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        let placed: HashSet<_> = self.files.iter().flat_map(|file| file.writes.keys().map(String::as_str)).collect();
        for file in &self.files {
            // A task that was tried again leaves its failed attempt's blocks under the commit's own instant: in another
            // file, or ahead of the good ones. The commit tells where those are.
            let counts = |instant: &str, start: u64| match file.writes.get(instant) {
                Some(first) => start >= *first,
                None => commits.count(instant) && !placed.contains(instant),
            };
            scan(access.open(&file.entry)?, file, counts, largest, &mut blocks).map_err(blame(&file.entry.location))?;
        }
        Ok(blocks)
    }
}

/// `counts` tells by a block's instant and its first byte whether a completed write made it.
fn scan(
    blob: Blob,
    file: &LogFile,
    counts: impl Fn(&str, u64) -> bool,
    largest: usize,
    blocks: &mut Vec<Block>,
) -> Result<()> {
    let (mut start, size, mut unseen) = (0, file.entry.size, file.writes.clone());
    while start < size {
        let mut cursor = Cursor::new(&blob, start..size, GLANCE);
        let begins = cursor.take(MAGIC.len() as u64)?.is_some_and(|magic| magic == MAGIC);
        let (length, format, kind) = (cursor.number(8)?, cursor.number(4)?, cursor.number(4)?);
        let at = cursor.rest.start;
        let mut header = if begins { cursor.header(largest)? } else { HashMap::new() };
        let content = cursor.number(8)?.map(|size| cursor.rest.start..cursor.rest.start.saturating_add(size));
        let instant = header.remove(&INSTANT);
        let end = length.map(|length| length.saturating_add(start + MAGIC.len() as u64 + 8)).filter(|end| *end <= size);
        let whole = match end.zip(content).filter(|(end, content)| begins && content.end.saturating_add(8) <= *end) {
            Some((end, content)) if Cursor::new(&blob, end - 8..end, 8).number(8)? == Some(end - 8 - start) => {
                Some((end, content))
            }
            _ => None,
        };
        let Some((end, content)) = whole else {
            if start < file.committed && instant.is_none_or(|instant| counts(&instant, start)) {
                return Err(torn());
            }
            start = next_magic(&blob, start + 1..size)?;
            continue;
        };
        let instant = instant.ok_or_else(|| damaged("a log block has no instant"))?;
        let is_committed = counts(&instant, start);
        if is_committed {
            unseen.remove(&instant);
        }
        start = end;
        let kind = match (format.unwrap_or(0), kind.unwrap_or(0)) {
            (1, 0) if header.get(&COMMAND).is_some_and(|command| command == "0") => {
                blocks.retain(|block| Some(&block.instant) != header.get(&TARGET_INSTANT));
                continue;
            }
            // A compacted block only sums up others, which are still there. Change logs are not rows.
            (1, 1..) if !is_committed || header.contains_key(&COMPACTED) || kind == Some(6) => continue,
            _ if header.get(&PARTIAL).is_some_and(|partial| partial == "true") => {
                return Err(unsupported("a log block of partial updates (IS_PARTIAL)").hint("compact the table first"));
            }
            (1, 1) => Kind::Deletes,
            (1, 3) => Kind::Avro,
            (1, 5) => Kind::Parquet,
            (1, 4) => return Err(unsupported("an HFile log block")),
            (1, other) => return Err(unsupported(format_args!("a log block of type {other}"))),
            (other, _) => return Err(unsupported(format_args!("Hudi's log format {other}"))),
        };
        blocks.push(Block { kind, blob: blob.clone(), instant, header: at, content });
    }
    match unseen.keys().next() {
        Some(instant) => Err(damaged(format_args!("it lacks the block that the commit {instant} wrote"))),
        None => Ok(()),
    }
}

/// Where a block next begins, or else the range's end.
fn next_magic(blob: &Blob, within: Range<u64>) -> Result<u64> {
    for start in within.clone().step_by(GULP as usize) {
        let bytes = blob.read(start..within.end.min(start + GULP + MAGIC.len() as u64))?;
        if let Some(at) = memchr::memmem::find(&bytes, MAGIC) {
            return Ok(start + at as u64);
        }
    }
    Ok(within.end)
}

/// One delete. Its ordering value is wrapped in a record for each type, in Hudi's order: boolean, int, long, float,
/// double, bytes, string, date, decimal, time and timestamp.
static DELETE: LazyLock<Result<apache_avro::Schema>> = LazyLock::new(|| {
    let kinds = ["boolean", "int", "long", "float", "double", "bytes", "string", "int", "bytes", "long", "long"];
    let record = |name: &str, fields: &[(&str, Json)]| {
        let fields: Vec<_> = fields.iter().map(|(name, ty)| json!({"name": name, "type": ty})).collect();
        json!({"type": "record", "name": name, "fields": fields})
    };
    let wrappers = kinds.iter().enumerate().map(|(at, kind)| record(&format!("w{at}"), &[("value", json!(kind))]));
    let (text, order) = (json!(["null", "string"]), [json!("null")].into_iter().chain(wrappers).collect());
    avro::schema(record("delete", &[("key", text.clone()), ("partition", text), ("order", order)]))
        .map_err(|error| Error::internal(error.to_string()))
});

/// None where the delete gives none, which Hudi also writes as the int 0.
fn ordering_value(delete: &Avro) -> Result<Option<Value<'static>>> {
    /// The wrapper of decimals fixes it.
    const SCALE: i32 = 15;
    let Avro::Record(fields) = delete else { return Ok(None) };
    let Some((_, Avro::Union(branch, wrapper))) = fields.last() else { return Ok(None) };
    let ty = match (branch, wrapper.get("value")) {
        (_, None) | (2, Some(Avro::Int(0))) => return Ok(None),
        (9, Some(Avro::Bytes(bytes))) => return Ok(Some(Value::decimal(Decimal::from_be_bytes(bytes, SCALE)))),
        (8, _) => Type::Date,
        (10, _) => Type::Time { unit: Unit::Micro },
        (11, _) => Type::Timestamp { unit: Unit::Micro, utc: true },
        _ => Type::Null,
    };
    wrapper.get("value").map(|stored| avro::value(stored, &ty).map(Value::into_owned)).transpose()
}

impl Block {
    pub fn file(&self) -> &str {
        &self.blob.entry().location
    }

    /// A cursor past the content's version.
    fn content(&self, versions: Range<u64>) -> Result<Cursor<'_>> {
        let mut cursor = Cursor::new(&self.blob, self.content.clone(), GULP);
        match cursor.number(4)?.ok_or_else(torn)? {
            version if versions.contains(&version) => Ok(cursor),
            version => {
                Err(unsupported(format_args!("a log block of version {version}")).hint("compact the table first"))
            }
        }
    }

    /// Each deleted key, with its ordering value if it has one.
    pub fn each_delete(
        &self,
        largest: usize,
        mut take: impl FnMut(&str, Option<Value<'static>>) -> Result<()>,
    ) -> Result<()> {
        let bytes = self.content(3..4)?.sized(largest)?.ok_or_else(torn)?;
        let reader = |schema| GenericDatumReader::builder(schema).build().map_err(avro::undecodable);
        let (counts, deletes) = (reader(&apache_avro::Schema::Long)?, reader(DELETE.as_ref().map_err(Error::clone)?)?);
        let mut rest = &bytes[..];
        // The array comes in runs, and is walked here so that it is never decoded whole.
        loop {
            let count = avro::long(&counts.read_value(&mut rest).map_err(avro::undecodable)?).ok_or_else(torn)?;
            if count == 0 {
                return if rest.is_empty() { Ok(()) } else { Err(surplus()) };
            } else if count < 0 {
                counts.read_value(&mut rest).map_err(avro::undecodable)?;
            }
            for _ in 0..count.unsigned_abs() {
                let delete = deletes.read_value(&mut rest).map_err(|_| {
                    unsupported("a delete whose ordering value is of several fields, or damaged,")
                        .hint("compact the table first")
                })?;
                take(delete.text("key").ok_or_else(|| damaged("a delete has no key"))?, ordering_value(&delete)?)?;
            }
        }
    }

    pub fn records(&self, largest: usize) -> Result<Records<'_>> {
        if self.kind == Kind::Avro {
            let mut cursor = self.content(1..4)?;
            let count = cursor.number(4)?.ok_or_else(torn)?;
            return Ok(Records { block: self, count, stored: Stored::Avro(cursor.rest) });
        }
        let size = self.content.end - self.content.start;
        if size > largest as u64 {
            return Err(Error::too_large(format_args!("a Parquet block of {}", self.file()), size));
        }
        let file = File::in_memory(self.file(), self.blob.read(self.content.clone())?)?;
        Ok(Records { block: self, count: file.rows(), stored: Stored::Parquet(file) })
    }
}

/// A block of records, opened.
pub struct Records<'a> {
    block: &'a Block,
    pub count: u64,
    stored: Stored,
}

enum Stored {
    Avro(Range<u64>),
    Parquet(File),
}

impl Records<'_> {
    /// As [`File::read`] does for a whole file: places are the records' numbers in the block.
    pub fn read(
        &self,
        columns: Columns,
        deleted: Option<&RoaringTreemap>,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Summary> {
        let range = match &self.stored {
            Stored::Parquet(file) => return file.read(&Piece::new(0..self.count), columns, deleted, request, sink),
            Stored::Avro(range) => range.clone(),
        };
        let Block { blob, header, content, .. } = self.block;
        let named = blame(self.block.file());
        let header = Cursor::new(blob, *header..content.start, GLANCE).header(request.largest)?;
        let (schema, fields) = schema::of_block(header.get(&SCHEMA).map_or("", String::as_str)).map_err(&named)?;
        let reader = GenericDatumReader::builder(&schema).build().map_err(avro::undecodable).map_err(&named)?;
        let mut cursor = Cursor::new(blob, range, GULP);
        let room = request.window_bytes.unwrap_or(usize::MAX).min(shares::AVRO.of(request.memory));
        let end = request.places.map_or(self.count, |places| places.last().map_or(0, |last| last + 1));
        let (mut places, mut records, mut bytes) = (Vec::new(), Vec::new(), 0);
        for number in 0..end {
            let record = cursor
                .sized(shares::AVRO_RECORD.of(request.largest))
                .and_then(|record| record.ok_or_else(torn))
                .map_err(&named)?;
            let wanted = request.places.is_none_or(|places| places.binary_search(&number).is_ok());
            if wanted && deleted.is_none_or(|deleted| !deleted.contains(number)) {
                let mut rest = &record[..];
                records.push(reader.read_value(&mut rest).map_err(avro::undecodable).map_err(&named)?);
                if !rest.is_empty() {
                    return Err(named(damaged("a log record is longer than its schema says")));
                }
                places.push(number);
                bytes += record.len() + fields.len();
            }
            if !places.is_empty() && (bytes >= room || number + 1 == end) {
                let arrays = request.columns.iter().map(|&at| array(&records, &fields, columns, at));
                let arrays = arrays.collect::<Result<Vec<_>>>().map_err(&named)?;
                if sink.window(Places::Each(&places), &arrays)?.is_break() {
                    return Ok(Summary::default());
                }
                (places, records, bytes) = (Vec::new(), Vec::new(), 0);
            }
        }
        if request.places.is_none() && !cursor.rest.is_empty() { Err(named(surplus())) } else { Ok(Summary::default()) }
    }
}

/// One column of some records, which have the `fields` that the table had when they were written.
fn array(records: &[Avro], fields: &schema::Fields, columns: Columns, at: usize) -> Result<arrow_array::ArrayRef> {
    let column = &columns.table[at];
    let exact = fields.iter().position(|(name, _)| *name == column.name);
    let found = exact.or_else(|| fields.iter().position(|(name, _)| name.eq_ignore_ascii_case(&column.name)));
    let made = match found.filter(|_| column.find != Find::Nowhere) {
        None => {
            let constant = columns.constants.iter().find(|(column, _)| *column == at);
            value::constant(&column.ty, constant.map_or(&Value::Null, |(_, value)| value), records.len())
        }
        Some(field) => fields[field].1.as_ref().map_err(Error::clone).and_then(|written| {
            let cells = records.iter().map(|record| match record {
                Avro::Record(cells) => avro::value(&cells[field].1, &written.ty),
                _ => Err(torn()),
            });
            // A column of integers may have become one of strings.
            let spelled = matches!((&written.ty, &column.ty), (Type::Int { .. }, Type::String));
            let spell = |cell: Value| cell.show().map_or(Value::Null, |text| Value::String(text.into_bytes().into()));
            let cells = cells.map(|cell| cell.map(|cell| if spelled { spell(cell) } else { cell }));
            value::build(&column.ty, &cells.collect::<Result<Vec<_>>>()?)
        }),
    };
    made.map_err(|error| error.at(format_args!("column `{}`", column.name)))
}

#[cfg(test)]
mod tests;
