//! CSV and JSON files, plain or compressed, in any encoding.
//!
//! Planning looks at the head of each part ([`head`]) and cuts plain UTF-8 files into byte ranges ([`table`]). Reading
//! takes a block of decoded bytes at a time ([`block`]), has a [`syntax::Syntax`] find its cells, and hands on views
//! into the block ([`views`]). A row's place is its byte offset from the start of its split's range.

mod archive;
mod block;
mod copies;
mod csv;
mod encoding;
mod fetch;
mod footer;
mod grid;
mod head;
mod json;
mod notes;
mod plan;
mod scan;
mod source;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod views;
mod window;

pub(crate) use grid::header_of;
pub(crate) use table::{position_name, positional_names};

use crate::files::Part;
use crate::{Opening, Reader, Request, Sink, Spec, Summary, Table};
use plan::{Grammar, Piece, Schema};
use shardiff_common::Result;
use shardiff_common::memory::text as share;
use shardiff_common::split::Split;
use shardiff_storage::Access;
use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;
use syntax::Syntax;
use window::Windows;

pub const FORMAT: &str = "text";

pub fn open(opening: Opening, parts: Vec<Part>) -> Result<Box<dyn Table>> {
    Ok(Box::new(table::TextTable::open(&opening, parts)?))
}

pub fn reader(spec: &Spec, access: &Access) -> Result<Arc<dyn Reader>> {
    let schema: Schema = plan::decode(&spec.detail)?;
    let by_name = schema.columns.iter().enumerate().map(|(at, column)| (column.name.clone(), at)).collect();
    Ok(Arc::new(TextReader { access: access.clone(), schema, by_name, copies: Default::default() }))
}

struct TextReader {
    access: Access,
    schema: Schema,
    by_name: HashMap<String, usize>,
    copies: copies::Copies,
}

impl Reader for TextReader {
    fn read(&self, split: &Split, request: &Request, sink: &mut dyn Sink) -> Result<Summary> {
        let piece: Piece = plan::decode(&split.detail)?;
        let blob = self.access.open(&piece.part.entry)?;
        let read = SplitRead { split, piece: &piece, request, blob, schema: &self.schema, copies: &self.copies };
        let mut windows = Windows::new(&read, sink);
        let mut syntax: Box<dyn Syntax> = match piece.grammar {
            Grammar::Csv(dialect) => Box::new(csv::Csv::new(&read, dialect, windows.stored())),
            Grammar::Json { array } => Box::new(json::Json::new(&read, array, &self.by_name, windows.stored())),
        };
        match request.places {
            Some(places) => fetch::fetch(&read, places, &mut *syntax, &mut windows).map(|()| Summary::default()),
            None => scan::scan(&read, &mut *syntax, &mut windows),
        }
    }
}

/// One read of one split.
struct SplitRead<'a> {
    split: &'a Split,
    piece: &'a Piece,
    request: &'a Request<'a>,
    schema: &'a Schema,
    blob: shardiff_storage::Blob,
    copies: &'a copies::Copies,
}

impl SplitRead<'_> {
    /// A block of this size, its cell ends and its views fit a core's second-level cache together.
    const BLOCK_BYTES: usize = 128 << 10;
    /// Each array has a fixed cost, so a block of long rows is made larger.
    const BLOCK_ROWS: usize = 64;
    /// A byte can be a row of one empty cell, with its end, its start, its place and its view.
    const MEMORY_PER_BYTE: usize = 36;

    fn block_bytes(&self) -> usize {
        let wanted = Self::BLOCK_BYTES.max(self.piece.row_bytes.saturating_mul(Self::BLOCK_ROWS));
        let allowed =
            (self.request.memory / Self::MEMORY_PER_BYTE).min(self.request.window_bytes.unwrap_or(usize::MAX));
        wanted.min(allowed).clamp(1, 4 << 20)
    }

    /// The most rows in a window. It binds where rows are short and the table has many columns that they lack.
    fn window_rows(&self) -> usize {
        let memory = share::WINDOW.of(self.request.memory).min(self.request.window_bytes.unwrap_or(usize::MAX));
        (memory / (32 + 24 * self.request.columns.len())).max(1)
    }

    /// What an object store may fetch ahead.
    fn readahead_bytes(&self) -> usize {
        share::READAHEAD.of(self.request.memory)
    }

    /// What one row, or one file's compression window, may take.
    fn outsize_bytes(&self) -> usize {
        self.request.largest.max(self.request.memory)
    }

    /// The file's decoded bytes up to its skipped lines. `stored` is what is likely to be read, and begins with the file
    /// unless that is plain.
    fn feed(&self, stored: std::ops::Range<u64>) -> Result<block::Feed<'_>> {
        let (Self { split, piece, blob, .. }, from) = (self, stored.start);
        let location = &blob.entry().location;
        if let Some(copy) = self.copies.open(location) {
            return Ok(block::Feed::new(Box::new(copy), &split.path, from));
        }
        // A window is only filled as far as the file goes.
        let window = if piece.short { usize::MAX } else { self.outsize_bytes() };
        let file = archive::Packed { path: &split.path, size: blob.entry().size, window };
        let source = piece.coding.decode(blob.stream(stored, self.readahead_bytes()), file)?;
        let source = source.take(piece.footer.end.saturating_sub(from));
        let is_large = !piece.coding.is_plain() && blob.entry().size >= copies::LEAST_STORED_BYTES;
        let source: Box<dyn Read> = match is_large && !split.spooled && self.request.places.is_none() {
            true => Box::new(self.copies.keep(location, source)),
            false => Box::new(source),
        };
        Ok(block::Feed::new(source, &split.path, from))
    }
}
