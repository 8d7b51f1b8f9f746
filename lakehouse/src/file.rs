//! A data or delete file. Iceberg's may be ORC or Avro, and all others are Parquet.

use super::damaged;
use roaring::RoaringTreemap;
use shardiff_common::input::Format;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result, Side};
use shardiff_formats::files::Content;
use shardiff_formats::parquet::{self, Column, Columns, Cut, Piece};
use shardiff_formats::{Need, Request, Sink, Summary, batched};
use shardiff_storage::{Access, Entry};

/// Its methods are [`parquet::File`]'s.
pub enum File {
    Parquet(parquet::File),
    /// With its rows, which for Avro only its table tells.
    Batched(batched::File, u64),
}

macro_rules! either {
    ($this:expr, $file:ident => $call:expr) => {
        match $this {
            File::Parquet($file) => $call,
            File::Batched($file, _) => $call,
        }
    };
}

impl File {
    /// `rows` is what its table says.
    pub fn open(access: &Access, entry: &Entry, rows: Option<u64>) -> Result<Self> {
        // Going by the usual name saves a request.
        if let Some(rows) = rows.filter(|_| !entry.location.ends_with(".parquet"))
            && let Content::Typed(format @ (Format::Orc | Format::Avro)) = Content::read(access, entry)?
        {
            let file = batched::File::open(access, entry, format)?;
            let rows = file.rows().unwrap_or(rows);
            return Ok(Self::Batched(file, rows));
        }
        parquet::File::open(access, entry).map(Self::Parquet)
    }

    pub fn parquet(&self) -> Option<&parquet::File> {
        if let Self::Parquet(file) = self { Some(file) } else { None }
    }

    pub fn name(&self) -> &str {
        either!(self, file => file.name())
    }

    pub fn rows(&self) -> u64 {
        match self {
            Self::Parquet(file) => file.rows(),
            Self::Batched(_, rows) => *rows,
        }
    }

    pub fn has(&self, column: &Column) -> bool {
        either!(self, file => file.has(column))
    }

    pub fn has_field_ids(&self) -> bool {
        either!(self, file => file.has_field_ids())
    }

    pub fn notes(&self, side: Side) -> Vec<Note> {
        either!(self, file => file.notes(side))
    }

    pub fn cut(&self, columns: Columns, need: &Need) -> Result<Cut> {
        match self {
            Self::Parquet(file) => file.cut(columns, need),
            Self::Batched(file, rows) => file.cut(*rows, need),
        }
    }

    pub fn read(
        &self,
        piece: &Piece,
        columns: Columns,
        deleted: Option<&RoaringTreemap>,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Summary> {
        either!(self, file => file.read(piece, columns, deleted, request, sink))
    }
}

/// Opens a data or delete file, and holds it to what the metadata says of it.
pub fn open_data(access: &Access, entry: &Entry, rows: Option<u64>, needs_ids: bool) -> Result<File> {
    let file = File::open(access, entry, rows)?;
    if let Some(rows) = rows.filter(|rows| *rows != file.rows()) {
        return Err(damaged(format_args!("it has {} rows, and its table says {rows}", file.rows())).at(file.name()));
    }
    if needs_ids && !file.has_field_ids() {
        return Err(Error::input(format!("{} has no field ids, by which its table finds columns", file.name()))
            .hint("rewrite the file, or give an Iceberg table the property schema.name-mapping.default"));
    }
    Ok(file)
}
