//! Avro container files, cut by block. A span is of bytes, from the start of one block to the end of another.
//!
//! ```text
//! header  marker | rows  length  packed rows  marker | rows  length  packed rows  marker | …
//! ```
//!
//! `arrow-avro` decodes the rows, and the blocks are found here: its own reader takes a file that ends inside a block
//! for a shorter one, and never returns from a block with bytes to spare.

mod block;
mod schema;

use super::{Decoder, Opened, Remark, Rows, Run, damaged, of_io};
use crate::arrays;
use crate::files::Seeker;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::{self, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use block::{Block, Unpacked};
use shardiff_common::{Error, Result};
use shardiff_storage::Blob;
use shardiff_values::types::Type;
use std::io::{BufReader, Read};
use std::ops::Range;

const HEADER_BYTES: u64 = 64 << 20;
/// How far a cut looks for a marker. Among larger blocks it goes from one to the next.
const SEARCH_BYTES: u64 = 256 << 10;

struct Avro {
    blob: Blob,
    schema: String,
    types: Vec<Type>,
    codec: Option<CompressionCodec>,
    marker: [u8; 16],
    /// Where the first block begins.
    start: u64,
}

pub fn open(blob: &Blob) -> Result<Opened> {
    let mut head = Kept { from: Seeker::new(blob).take(HEADER_BYTES), bytes: Vec::new(), failure: None };
    let header = reader::read_header_info(BufReader::new(&mut head));
    let header = header.map_err(|error| head.failure.take().map_or_else(|| damaged(error), of_io))?;
    let codec = header.compression().map_err(|_| super::unsupported("its codec"))?;
    let json = schema::as_record(&header.writer_schema().map_err(damaged)?.json_string)?;
    let schema = json.to_string();
    let columns = schema::columns(&json, &decoder(&schema, None)?.schema());
    let is_doubtful = columns.iter().any(|column| column.has_instants()) && has_hybrid_calendar(&head.bytes);
    let remark = is_doubtful.then(|| Remark {
        code: "legacy_calendar",
        warns: true,
        text:
            "uses the legacy calendar of Spark or Hive: values before 1900 are read as stored, and may be minutes or \
               days from what its writer shows"
                .into(),
    });
    let types = columns.iter().map(|column| column.ty.clone()).collect();
    let avro = Avro { blob: blob.clone(), schema, types, codec, marker: header.sync(), start: header.header_len() };
    Ok(Opened { decoder: Box::new(avro), columns, remarks: Vec::from_iter(remark) })
}

/// Keeps the header's bytes, and storage's error, neither of which the library hands back.
struct Kept<R> {
    from: R,
    bytes: Vec<u8>,
    failure: Option<std::io::Error>,
}

impl<R: Read> Read for Kept<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.from.read(buffer).map_err(|error| self.failure.insert(error).kind())?;
        self.bytes.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

fn has_hybrid_calendar(head: &[u8]) -> bool {
    ReaderBuilder::new().build(head).is_ok_and(|reader| {
        let said = |key: &str| reader.avro_header().get(key);
        said("org.apache.spark.legacyDateTime").is_some()
            || said("org.apache.spark.version").is_some_and(|version| version.starts_with(b"2."))
            || said("writer.proleptic") == Some(b"false")
    })
}

/// Decodes one row a call. A projection would bring in the rules of schema resolution, which may change values, so
/// the only one that is used is the empty one, to pass over rows.
fn decoder(schema: &str, projection: Option<Vec<usize>>) -> Result<reader::Decoder> {
    let unreadable = |error| super::unsupported(format_args!("its schema ({error})"));
    let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    store.set(Fingerprint::Id(0), AvroSchema::new(schema.to_owned())).map_err(unreadable)?;
    let builder = ReaderBuilder::new().with_writer_schema_store(store).with_decoder_mode(DecoderMode::UnframedDatum);
    let builder = projection.into_iter().fold(builder, ReaderBuilder::with_projection);
    builder.with_batch_size(usize::MAX).build_decoder().map_err(unreadable)
}

fn undecodable() -> Error {
    damaged("a block's rows do not decode")
}

impl Avro {
    fn block(&self, at: u64) -> Result<Block> {
        Block::at(&|range| self.blob.read(range), at, self.blob.entry().size)
    }

    /// The end of a block at or after `goal`, from a block that begins at `at`. A cell that holds the marker could
    /// mislead it, but then the read of the span before does not end there, and fails.
    fn boundary(&self, mut at: u64, goal: u64) -> Result<u64> {
        let mut searched = false;
        while at < goal {
            let end = self.block(at)?.end();
            if end < goal && end - at < SEARCH_BYTES / 2 && !std::mem::replace(&mut searched, true) {
                let bytes = self.blob.read(goal..self.blob.entry().size.min(goal + SEARCH_BYTES))?;
                if let Some(found) = memchr::memmem::find(&bytes, &self.marker) {
                    return Ok(goal + (found + self.marker.len()) as u64);
                }
            }
            at = end;
        }
        Ok(at)
    }

    fn flush(&self, decoder: &mut reader::Decoder, columns: &[usize], rows: &mut Rows) -> Result<()> {
        let Some(batch) = decoder.flush().map_err(|_| undecodable())? else { return Ok(()) };
        rows.give(columns.iter().map(|&at| arrays::adopt(batch.column(at), &self.types[at])).collect::<Result<_>>()?)
    }
}

impl Decoder for Avro {
    fn cut(&self, bytes: u64) -> Result<Vec<Run>> {
        let (size, mut start, mut runs) = (self.blob.entry().size, self.start, Vec::new());
        let first = (start < size).then(|| self.block(start)).transpose()?;
        let density = first.map_or(0.0, |first| (first.rows as f64 / (first.end() - start) as f64).min(64.0));
        while start < size {
            let end = if (size - start) / 3 * 2 < bytes { size } else { self.boundary(start, start + bytes)? };
            let rows = ((end - start) as f64 * density) as u64 + 1;
            runs.push(Run { span: start..end, bytes: end - start, rows, counted: false });
            start = end;
        }
        Ok(runs)
    }

    fn read(&self, span: Range<u64>, columns: &[usize], rows: &mut Rows) -> Result<()> {
        let (mut at, end) = (span.start.max(self.start), span.end.min(self.blob.entry().size));
        let ahead = self.blob.readahead(Vec::from_iter(Some(at..end)), rows.readahead_bytes());
        let read = |range| ahead.read(range);
        let (mut whole, mut passing) = (decoder(&self.schema, None)?, decoder(&self.schema, Some(Vec::new()))?);
        let (mut buffer, mut batch_bytes, most_bytes) = (Vec::new(), 0, rows.batch_bytes());
        while let Some(gap) = rows.gap().filter(|_| at < end) {
            let block = Block::at(&read, at, end)?;
            at = block.end();
            if gap >= block.rows && gap > 0 {
                rows.pass(block.rows);
                continue;
            }
            let mut unpacked = Unpacked::new(&read, &block, self.codec, &mut buffer, rows)?;
            let mut left = block.rows;
            while let Some(gap) = rows.gap().filter(|_| left > 0) {
                if gap >= left {
                    rows.pass(left);
                    break;
                }
                for _ in 0..gap {
                    unpacked.next_row(&mut passing, None)?;
                }
                rows.pass(gap);
                let (most, mut count) = (if rows.request.places.is_some() { 1 } else { rows.room() }, 0);
                while (count as u64) < left - gap && count < most && batch_bytes < most_bytes {
                    batch_bytes += unpacked.next_row(&mut passing, Some(&mut whole))?;
                    count += 1;
                }
                rows.hold(count);
                left -= gap + count as u64;
                if rows.room() == 0 || batch_bytes >= most_bytes {
                    self.flush(&mut whole, columns, rows)?;
                    batch_bytes = 0;
                }
            }
            if left == 0 {
                unpacked.finish()?;
                if read(block.body.end..at)? != self.marker[..] {
                    return Err(damaged("a block does not end with its marker"));
                }
            }
        }
        self.flush(&mut whole, columns, rows)
    }
}
