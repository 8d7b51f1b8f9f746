//! Arrow IPC. A file is cut by batch, and its spans are batches' numbers. A stream has no index, and stays whole.

use super::{Decoder, Node, Opened, Rows, Run, WHOLE, damaged, join, truncated, unsupported};
use crate::arrays;
use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_ipc::{Message, RecordBatch, reader};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use shardiff_common::{Error, Result};
use shardiff_storage::Blob;
use shardiff_values::types::Type;
use std::collections::HashMap;
use std::ops::Range;

const MAGIC: &[u8] = b"ARROW1";
/// The footer's length, and the magic again.
const TRAILER: u64 = 10;
const METADATA_BYTES: u64 = 64 << 20;

struct Ipc {
    blob: Blob,
    schema: SchemaRef,
    types: Vec<Type>,
    layout: Layout,
}

enum Layout {
    /// The bytes of each message.
    File { dictionaries: Vec<Range<u64>>, batches: Vec<Range<u64>> },
    /// Where the message after the schema begins.
    Stream(u64),
}

/// A message, before its body is read.
struct Envelope {
    metadata: Bytes,
    body: Range<u64>,
}

type Read<'a> = &'a dyn Fn(Range<u64>) -> Result<Bytes>;

impl Envelope {
    /// None for the mark that ends a stream, which must also end the file.
    fn at(read: Read, at: u64, size: u64) -> Result<Option<Self>> {
        let word = |at: u64| match at.saturating_add(4) <= size {
            true => read(at..at + 4).map(|bytes| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])),
            false => Err(truncated()),
        };
        // Before Arrow 0.15 the length came first.
        let (start, length) = match word(at)? {
            u32::MAX => (at + 8, u64::from(word(at + 4)?)),
            length => (at + 4, u64::from(length)),
        };
        match length {
            0 if start == size => return Ok(None),
            0 => return Err(damaged("there is more after its end")),
            _ if start + length > size => return Err(truncated()),
            METADATA_BYTES.. => return Err(damaged("a message is too long")),
            _ => {}
        }
        let mut envelope = Self { metadata: read(start..start + length)?, body: start + length..size };
        let end = u64::try_from(envelope.message()?.bodyLength()).ok().map(|body| envelope.body.start + body);
        envelope.body.end = end.filter(|end| *end <= size).ok_or_else(truncated)?;
        Ok(Some(envelope))
    }

    fn message(&self) -> Result<Message<'_>> {
        arrow_ipc::root_as_message(&self.metadata).map_err(|_| damaged("a message does not decode"))
    }

    /// The body, and what it takes once it is unpacked, if that is within `room`.
    fn body(&self, read: Read, batch: Option<RecordBatch>, room: u64) -> Result<(Buffer, u64)> {
        let fits = |bytes| if bytes > room { Err(Error::too_large("a batch", bytes)) } else { Ok(bytes) };
        let mut bytes = fits(self.body.end - self.body.start)?;
        let body = read(self.body.clone())?;
        let packed = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
        for buffer in packed.iter().flatten().filter(|buffer| buffer.length() > 0) {
            let length = body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk).ok_or_else(undecodable)?;
            bytes = fits(bytes + i64::from_le_bytes(*length).max(0) as u64)?;
        }
        // An object store's answer may begin anywhere.
        Ok((if body.as_ptr().addr().is_multiple_of(16) { body.into() } else { Buffer::from(&body[..]) }, bytes))
    }
}

fn undecodable() -> Error {
    damaged("a batch does not decode")
}

fn schema_of(schema: Option<arrow_ipc::Schema>) -> Result<SchemaRef> {
    let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(unsupported("Arrow in the other byte order"));
    }
    arrow_ipc::convert::try_fb_to_schema(schema).map(SchemaRef::new).map_err(damaged)
}

pub fn open(blob: &Blob) -> Result<Opened> {
    let size = blob.entry().size;
    let (schema, layout) = if blob.read(0..size.min(MAGIC.len() as u64))? == MAGIC {
        let end = size.checked_sub(TRAILER).ok_or_else(truncated)?;
        let length = blob.read(end..size)?.first_chunk().and_then(|bytes| reader::read_footer_length(*bytes).ok());
        let length = length.map(|length| length as u64).filter(|length| *length <= end.min(METADATA_BYTES));
        let footer = blob.read(end - length.ok_or_else(truncated)?..end)?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| damaged("its footer does not decode"))?;
        let bytes = |block: &arrow_ipc::Block| {
            let (start, length) =
                (block.offset() as u64, block.bodyLength().saturating_add(block.metaDataLength().into()));
            start.min(end)..start.saturating_add(length as u64).min(end)
        };
        let [dictionaries, batches] = [footer.dictionaries(), footer.recordBatches()]
            .map(|blocks| Vec::from_iter(blocks.iter().flatten().map(bytes)));
        // The footer of two files that were joined tells only of one, and so ends too early.
        let last = dictionaries.iter().chain(&batches).map(|message| message.end).max();
        if last.is_some_and(|last| last + 64 + length.unwrap_or(0) < end) {
            return Err(damaged("its footer does not tell of all of it"));
        }
        (schema_of(footer.schema())?, Layout::File { dictionaries, batches })
    } else {
        let first = Envelope::at(&|range| blob.read(range), 0, size)?.ok_or_else(|| damaged("it has no schema"))?;
        (schema_of(first.message()?.header_as_schema())?, Layout::Stream(first.body.end))
    };
    let columns: Vec<_> = schema.fields().iter().map(|field| Node::of_arrow(field)).collect();
    let types = columns.iter().map(|column| column.ty.clone()).collect();
    Ok(Opened { decoder: Box::new(Ipc { blob: blob.clone(), schema, types, layout }), columns, remarks: Vec::new() })
}

impl Ipc {
    /// Gives `take` each message that a span needs, until it says no.
    fn each(
        &self,
        span: Range<u64>,
        memory: usize,
        mut take: impl FnMut(Read, &Envelope) -> Result<bool>,
    ) -> Result<()> {
        let size = self.blob.entry().size;
        let (listed, mut next) = match &self.layout {
            Layout::File { dictionaries, batches } => {
                let batches = batches.iter().take(span.end as usize).skip(span.start as usize);
                (Vec::from_iter(dictionaries.iter().chain(batches).cloned()), None)
            }
            Layout::Stream(start) => (Vec::from_iter(Some(*start..size)), Some(*start)),
        };
        let ahead = (memory > 0).then(|| self.blob.readahead(listed.clone(), memory));
        let read = |range| match &ahead {
            Some(ahead) => ahead.read(range),
            None => self.blob.read(range),
        };
        let mut listed = listed.iter().filter(|_| matches!(self.layout, Layout::File { .. })).map(|bytes| bytes.start);
        while let Some(at) = next.or_else(|| listed.next()) {
            match Envelope::at(&read, at, size)? {
                Some(envelope) if take(&read, &envelope)? => next = next.map(|_| envelope.body.end),
                _ => break,
            }
        }
        Ok(())
    }
}

impl Decoder for Ipc {
    fn cut(&self, bytes: u64) -> Result<Vec<Run>> {
        let mut density = 0.0;
        self.each(0..1, 0, |_, envelope| {
            let Some(batch) = envelope.message()?.header_as_record_batch() else { return Ok(true) };
            density = batch.length() as f64 / (envelope.body.end - envelope.body.start + 256) as f64;
            Ok(false)
        })?;
        let run =
            |span, bytes: u64| Run { span, bytes, rows: (bytes as f64 * density.min(8.0)) as u64 + 1, counted: false };
        Ok(match &self.layout {
            Layout::File { batches, .. } => {
                join((0..).zip(batches).map(|(at, batch)| run(at..at + 1, batch.end - batch.start)), bytes)
            }
            Layout::Stream(_) => vec![run(WHOLE, self.blob.entry().size)],
        })
    }

    fn read(&self, span: Range<u64>, columns: &[usize], rows: &mut Rows) -> Result<()> {
        let (mut dictionaries, mut held) = (HashMap::new(), HashMap::new());
        self.each(span, rows.readahead_bytes(), |read, envelope| {
            let (message, Some(gap)) = (envelope.message()?, rows.gap()) else { return Ok(false) };
            let room = rows.largest().saturating_sub(held.values().sum());
            if let Some(batch) = message.header_as_dictionary_batch() {
                let (body, bytes) = envelope.body(read, batch.data(), room)?;
                let held: &mut u64 = held.entry(batch.id()).or_default();
                *held = bytes + if batch.isDelta() { *held } else { 0 };
                let read = reader::read_dictionary(&body, batch, &self.schema, &mut dictionaries, &message.version());
                return read.map(|()| true).map_err(|_| undecodable());
            }
            let batch = message.header_as_record_batch().ok_or_else(undecodable)?;
            let count = u64::try_from(batch.length()).map_err(|_| undecodable())?;
            if gap >= count && gap > 0 {
                rows.pass(count);
                return Ok(true);
            }
            let (body, schema) = (envelope.body(read, Some(batch), room)?.0, self.schema.clone());
            let batch =
                reader::read_record_batch(&body, batch, schema, &dictionaries, Some(columns), &message.version());
            let (batch, mut offset) = (batch.map_err(|_| undecodable())?, 0);
            rows.take(count, |length| {
                offset += length;
                let adopt = |(cells, &at): (&ArrayRef, &usize)| {
                    arrays::adopt(&cells.slice(offset - length, length), &self.types[at])
                };
                batch.columns().iter().zip(columns).map(adopt).collect()
            })?;
            Ok(true)
        })
    }
}
