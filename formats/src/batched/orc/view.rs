//! One column of a stripe, shown to `orc-rust` as a small file of its own, in types that it decodes without loss.
//!
//! | stored | shown | because the library |
//! |---|---|---|
//! | a column | a struct of it, with the root's NULLs | takes no row for NULL |
//! | a map | a list of structs | refuses NULL keys |
//! | a timestamp | a struct of it, in no zone, and of its seconds | misreads some: see `time` |
//! | a string without a dictionary | binary | refuses what is not UTF-8 |
//! | a stream that is not compressed | chunks that are marked as such | would hold it twice |

use super::column::{Form, Shape};
use crate::batched::damaged;
use bytes::{Buf, Bytes};
use orc_arrow::array::{ArrayRef, AsArray};
use orc_arrow::datatypes::{DataType as Arrow, Field, UnionMode};
use orc_prost::Message;
use orc_rust::array_decoder::{ArrayBatchDecoder, array_decoder_factory};
use orc_rust::compression::Compression;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{
    self, ColumnEncoding, CompressionKind, Footer, PostScript, StripeFooter, StripeInformation, stream,
};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::DataType;
use shardiff_common::{Error, Result};
use shardiff_storage::Readahead;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// The most that a chunk's header can count.
pub const CHUNK_BYTES: usize = (1 << 23) - 1;
/// For sizing: how much larger a stream is once it is unpacked, and what a dictionary takes for an entry.
const EXPANSION: u64 = 4;
const ENTRY_BYTES: u64 = 12;

/// A stripe's streams, by column.
pub struct Stripe<'a> {
    streams: HashMap<u32, Vec<(stream::Kind, Range<u64>)>>,
    encodings: &'a [ColumnEncoding],
    postscript: &'a PostScript,
    types: &'a [proto::Type],
}

pub struct View<'a> {
    stripe: &'a Stripe<'a>,
    types: Vec<proto::Type>,
    footer: StripeFooter,
    /// Where each of the footer's streams is in the file.
    pub ranges: Vec<Range<u64>>,
    /// About what its decoder will hold.
    pub held: u64,
}

fn undecodable<E>(_: E) -> Error {
    damaged("a column does not decode")
}

impl<'a> Stripe<'a> {
    pub fn new(
        footer: &'a StripeFooter,
        bytes: Range<u64>,
        postscript: &'a PostScript,
        types: &'a [proto::Type],
    ) -> Result<Self> {
        let (mut streams, mut at) = (HashMap::<_, Vec<_>>::new(), bytes.start);
        for stream in &footer.streams {
            let range = at..at.saturating_add(stream.length());
            at = range.end;
            // The rest are indexes, and kinds that the library would take for the first.
            if (0..=stream::Kind::Secondary as i32).contains(&stream.kind.unwrap_or(0)) {
                streams.entry(stream.column()).or_default().push((stream.kind(), range));
            }
        }
        if at > bytes.end || footer.columns.len() < types.len() {
            return Err(damaged("its footer does not fit it"));
        }
        Ok(Self { streams, encodings: &footer.columns, postscript, types })
    }

    pub fn view(&self, shape: &Shape) -> Result<View<'_>> {
        let mut view =
            View { stripe: self, types: Vec::new(), footer: StripeFooter::default(), ranges: Vec::new(), held: 0 };
        let root = view.add(Kind::Struct, None)?;
        let row = view.add(Kind::Struct, Some(0).filter(|_| shape.id != 0))?;
        view.attach(root, row);
        let column = view.column(shape)?;
        view.attach(row, column);
        Ok(view)
    }
}

impl View<'_> {
    /// Adds a type, with the streams of the column that is `stored`, and returns its number.
    fn add(&mut self, kind: Kind, stored: Option<u32>) -> Result<u32> {
        let Stripe { streams, encodings, postscript, types } = self.stripe;
        let id = self.types.len() as u32;
        let (precision, scale) =
            stored.map_or((None, None), |at| (types[at as usize].precision, types[at as usize].scale));
        self.types.push(proto::Type { kind: Some(kind as i32), precision, scale, ..Default::default() });
        let encoding = stored.map(|at| encodings[at as usize].clone()).unwrap_or_default();
        Encoding::try_from(encoding.kind.unwrap_or(0)).map_err(undecodable)?;
        self.held += ENTRY_BYTES * u64::from(encoding.dictionary_size());
        self.footer.columns.push(encoding);
        for (role, range) in stored.and_then(|at| streams.get(&at)).into_iter().flatten() {
            if kind == Kind::Long && *role == stream::Kind::Secondary {
                continue;
            }
            let length = range.end - range.start;
            let unpacked = if postscript.compression() == CompressionKind::None { 0 } else { EXPANSION * length };
            let block =
                if *role == stream::Kind::DictionaryData { u64::MAX } else { postscript.compression_block_size() };
            self.held += length + unpacked.min(block);
            self.footer.streams.push(proto::Stream { kind: Some(*role as i32), column: Some(id), length: None });
            self.ranges.push(range.clone());
        }
        Ok(id)
    }

    fn attach(&mut self, parent: u32, child: u32) {
        let parent = &mut self.types[parent as usize];
        parent.subtypes.push(child);
        parent.field_names.push(child.to_string());
    }

    fn column(&mut self, shape: &Shape) -> Result<u32> {
        let (stored, kind) = (Some(shape.id), self.stripe.types[shape.id as usize].kind());
        let is_direct =
            matches!(self.stripe.encodings[shape.id as usize].kind(), Encoding::Direct | Encoding::DirectV2);
        let id = match (shape.form, kind) {
            (Form::Timestamp, _) => self.add(Kind::Struct, None)?,
            (Form::Map, _) => self.add(Kind::List, stored)?,
            (_, Kind::String | Kind::Varchar | Kind::Char) if is_direct => self.add(Kind::Binary, stored)?,
            _ => self.add(kind, stored)?,
        };
        let mut parent = id;
        match shape.form {
            Form::Timestamp => {
                for kind in [Kind::Timestamp, Kind::Long] {
                    let child = self.add(kind, stored)?;
                    self.attach(id, child);
                }
            }
            Form::Map => {
                parent = self.add(Kind::Struct, None)?;
                self.attach(id, parent);
            }
            Form::Plain | Form::Union => {}
        }
        for child in &shape.children {
            let child = self.column(child)?;
            self.attach(parent, child);
        }
        Ok(id)
    }

    pub fn decoder(mut self, ahead: &Readahead) -> Result<Decoder> {
        let mut postscript = self.stripe.postscript.clone();
        let is_packed = postscript.compression() != CompressionKind::None;
        if !is_packed {
            postscript.set_compression(CompressionKind::Zlib);
        }
        let mut bytes =
            Vec::with_capacity(self.ranges.iter().map(|range| (range.end - range.start) as usize + 1024).sum());
        for (stream, range) in self.footer.streams.iter_mut().zip(self.ranges) {
            let (before, stored) = (bytes.len(), ahead.read(range)?);
            if is_packed {
                bytes.extend_from_slice(&stored)
            } else {
                frame(&stored, &mut bytes)
            }
            stream.length = Some((bytes.len() - before) as u64);
        }
        let data = bytes.len() as u64;
        frame(&self.footer.encode_to_vec(), &mut bytes);
        let (data_length, footer_length) = (Some(data), Some(bytes.len() as u64 - data));
        let information = StripeInformation { data_length, footer_length, ..Default::default() };
        let file = metadata(self.types, &postscript)?;
        let information = (&information).try_into().map_err(undecodable)?;
        let stripe =
            orc_rust::stripe::Stripe::new(&mut Memory(bytes.into()), &file, file.root_data_type(), &information);
        let stripe = stripe.map_err(undecodable)?;
        let row = &stripe.columns()[0];
        array_decoder_factory(row, &arrow(row.data_type()), &stripe).map(Decoder).map_err(undecodable)
    }
}

pub struct Decoder(Box<dyn ArrayBatchDecoder>);

impl Decoder {
    pub fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        Ok(self.0.next_batch(rows, None).map_err(undecodable)?.as_struct().column(0).clone())
    }
}

/// What to decode a type into. Only a decimal holds a timestamp of any year to the nanosecond.
fn arrow(ty: &DataType) -> Arrow {
    let field = |name: &str, ty| Field::new(name, arrow(ty), true);
    match ty {
        DataType::Timestamp { .. } => Arrow::Decimal128(38, 9),
        DataType::Struct { children, .. } => {
            Arrow::Struct(children.iter().map(|child| field(child.name(), child.data_type())).collect())
        }
        DataType::List { child, .. } => Arrow::new_list(arrow(child), true),
        DataType::Union { variants, .. } => {
            let variants = (0..).zip(variants).map(|(id, ty)| (id, Arc::new(field("branch", ty))));
            Arrow::Union(variants.collect(), UnionMode::Sparse)
        }
        other => other.to_arrow_data_type(),
    }
}

/// Appends `bytes` as the chunks of a compressed stream that were stored as they are.
fn frame(bytes: &[u8], out: &mut Vec<u8>) {
    for chunk in bytes.chunks(CHUNK_BYTES) {
        out.extend_from_slice(&((chunk.len() as u32) << 1 | 1).to_le_bytes()[..3]);
        out.extend_from_slice(chunk);
    }
}

/// The library's account of a file of these types, which it gives only for a file's tail.
fn metadata(types: Vec<proto::Type>, like: &PostScript) -> Result<FileMetadata> {
    let mut tail = Vec::new();
    frame(&Footer { types, ..Default::default() }.encode_to_vec(), &mut tail);
    let postscript = PostScript {
        footer_length: Some(tail.len() as u64),
        metadata_length: Some(0),
        compression: like.compression,
        compression_block_size: like.compression_block_size,
        ..Default::default()
    };
    tail.extend(postscript.encode_to_vec());
    tail.push(postscript.encoded_len() as u8);
    read_metadata(&mut Memory(tail.into())).map_err(undecodable)
}

pub fn compression(postscript: &PostScript) -> Result<Option<Compression>> {
    if postscript.compression() == CompressionKind::None {
        return Ok(None);
    }
    let root = proto::Type { kind: Some(Kind::Struct as i32), ..Default::default() };
    Ok(metadata(vec![root], postscript)?.compression())
}

/// Unlike `Bytes` itself, it is read without a copy.
struct Memory(Bytes);

impl ChunkReader for Memory {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn get_read(&self, offset: u64) -> std::io::Result<Self::T> {
        Ok(self.0.slice(offset as usize..).reader())
    }

    fn get_bytes(&self, offset: u64, length: u64) -> std::io::Result<Bytes> {
        Ok(self.0.slice(offset as usize..(offset + length) as usize))
    }
}
