//! One file, as plain tables and Iceberg read it.

use super::node::{self, Node};
use super::rows::Rows;
use super::{Decoder, Opened, Remark, Run, WHOLE, avro, damaged, ipc, orc};
use crate::files::content;
use crate::parquet::{Column, Columns, Cut, Piece};
use crate::{Need, Places, Request, Sink, Summary};
use arrow_array::ArrayRef;
use roaring::RoaringTreemap;
use shardiff_common::input::Format;
use shardiff_common::report::Note;
use shardiff_common::{Class, Error, Result, Side};
use shardiff_storage::{Access, Blob, Entry, redact};
use shardiff_values::value;
use std::collections::HashSet;
use std::ops::{ControlFlow, Range};

/// For sizing: how much larger arrays are than a file, and the least that a cell takes.
const EXPANSION: u64 = 2;
const CELL_BYTES: u64 = 16;
/// Below this a split costs more to hand out than to read.
const LEAST_BYTES: u64 = 1 << 20;

pub struct File {
    name: String,
    decoder: Box<dyn Decoder>,
    pub(super) columns: Vec<Node>,
    remarks: Vec<Remark>,
    /// All of it.
    pub(super) whole: Run,
}

impl File {
    /// `format` is ORC, Avro or Arrow. A workbook needs its table's options.
    pub fn open(access: &Access, entry: &Entry, format: Format) -> Result<Self> {
        Self::new(access, entry, format, |blob| match format {
            Format::Orc => orc::open(blob),
            Format::Avro => avro::open(blob),
            Format::Arrow => ipc::open(blob),
            _ => Err(Error::internal(format!("{} was opened without its options", format.title()))),
        })
    }

    pub(super) fn new(
        access: &Access,
        entry: &Entry,
        format: Format,
        open: impl FnOnce(&Blob) -> Result<Opened>,
    ) -> Result<Self> {
        let (blob, name) = (access.open(entry)?, redact(&entry.location));
        let file = Error::catch(Class::BadInput, || {
            let Opened { decoder, columns, remarks } = open(&blob)?;
            let none = Run { span: WHOLE, bytes: 0, rows: 0, counted: true };
            let whole = Run { span: WHOLE, ..decoder.cut(u64::MAX)?.pop().unwrap_or(none) };
            distinct(&columns)?;
            Ok(Self { name: name.clone(), decoder, columns, remarks, whole })
        });
        file.map_err(|error| content::explain(&blob, format, blame(&name, error)))
    }

    /// Gives its first columns these names.
    pub(super) fn rename(&mut self, names: &[String]) -> Result<()> {
        self.columns.iter_mut().zip(names).for_each(|(column, name)| column.name.clone_from(name));
        distinct(&self.columns).map_err(|error| error.at(&self.name))
    }

    /// As errors name it: without credentials.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// If it says how many.
    pub fn rows(&self) -> Option<u64> {
        self.whole.counted.then_some(self.whole.rows)
    }

    /// Whether it stores the column.
    pub fn has(&self, column: &Column) -> bool {
        node::find(&column.find, &self.columns).is_some()
    }

    pub fn has_field_ids(&self) -> bool {
        self.columns.iter().any(|column| column.id.is_some())
    }

    /// What a user should be told about how it is read.
    pub fn notes(&self, side: Side) -> Vec<Note> {
        let unreadable = self.columns.iter().find_map(|column| {
            let text = format!("has a column `{}` that is shown as null: {}", column.name, column.fault.as_ref()?);
            Some(Remark { code: "unreadable_type", warns: true, text })
        });
        let note = |Remark { code, warns, text }: &Remark| {
            let note = if *warns { Note::warning(code, side, "") } else { Note::new(code, side, "") };
            note.file(&self.name, &format!(" {text}"))
        };
        self.remarks.iter().chain(&unreadable).map(note).collect()
    }

    pub(super) fn runs(&self, bytes: u64) -> Result<Vec<Run>> {
        Error::catch(Class::BadInput, || self.decoder.cut(bytes)).map_err(|error| blame(&self.name, error))
    }

    /// As [`crate::parquet::File::cut`] does, for a table that says that it has `rows`. A piece must know the numbers
    /// of its rows, so a file that does not count them stays whole.
    pub fn cut(&self, rows: u64, need: &Need) -> Result<Cut> {
        let runs = match self.whole.counted {
            true => self.runs(split_bytes(self.whole.bytes, need))?,
            false => vec![Run { rows, ..self.whole.clone() }],
        };
        let mut end = 0;
        let pieces = runs.iter().map(|run| {
            end += run.rows;
            let mut piece = Piece::new(end - run.rows..end);
            (piece.bytes, piece.decoded_bytes) = (run.bytes, run.decoded_bytes(need, self.columns.len()));
            piece
        });
        Ok(Cut { pieces: pieces.collect(), pruned: 0 })
    }

    /// As [`crate::parquet::File::read`] does.
    pub fn read(
        &self,
        piece: &Piece,
        columns: Columns,
        deleted: Option<&RoaringTreemap>,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Summary> {
        let numbers = if self.whole.counted { piece.rows.clone() } else { WHOLE };
        match self.read_span((WHOLE, numbers), columns, deleted, request, sink)? {
            (_, Some(rows)) if !self.whole.counted && rows != piece.rows.end => {
                Err(damaged(format_args!("it has {rows} rows, and its table says {}", piece.rows.end)).at(&self.name))
            }
            (summary, _) => Ok(summary),
        }
    }

    /// Reads the rows of these numbers in a span. Also gives [`Rows::counted`].
    pub(super) fn read_span(
        &self,
        (span, numbers): (Range<u64>, Range<u64>),
        columns: Columns,
        deleted: Option<&RoaringTreemap>,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<(Summary, Option<u64>)> {
        let in_column =
            |column: &Column, error: Error| error.at(format_args!("{}, column `{}`", self.name, column.name));
        let found: Vec<_> =
            request.columns.iter().map(|&at| node::find(&columns.table[at].find, &self.columns)).collect();
        for (&at, found) in request.columns.iter().zip(&found) {
            if let Some(fault) = found.and_then(|found| self.columns[found].fault.clone()) {
                return Err(in_column(&columns.table[at], fault));
            }
        }
        let mut stored: Vec<_> = found.iter().flatten().copied().collect();
        stored.sort_unstable();
        stored.dedup();
        // The sink's errors and panics are not the file's fault, so they go round the decoder.
        let mut failure = None;
        let mut deliver = |places: Places, cells: Vec<ArrayRef>| {
            let arrays = request.columns.iter().zip(&found).map(|(&at, found)| {
                let column = &columns.table[at];
                let array = match found.and_then(|found| Some((found, stored.binary_search(&found).ok()?))) {
                    Some((found, at)) => self.columns[found].project(&cells[at], &column.ty, &column.parts),
                    None => value::constant(&column.ty, columns.absent(at), places.len()),
                };
                array.map_err(|error| in_column(column, error))
            });
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            Ok(Error::catch(Class::Internal, || sink.window(places, &arrays)).unwrap_or_else(|error| {
                failure = Some(error);
                ControlFlow::Break(())
            }))
        };
        let mut rows = Rows::new(request, numbers, deleted, &mut deliver);
        let read = Error::catch(Class::BadInput, || self.decoder.read(span, &stored, &mut rows));
        let found = (Summary { deleted: rows.deleted, ..Summary::default() }, rows.counted());
        failure.map_or(read.map_err(|error| blame(&self.name, error)), Err).map(|()| found)
    }
}

impl Run {
    /// A guess at what the needed columns take as arrays, in a file of `width` columns.
    pub fn decoded_bytes(&self, need: &Need, width: usize) -> u64 {
        let needed = need.columns.len() as u64;
        let share = (self.bytes / width.max(1) as u64).saturating_mul(needed * EXPANSION);
        self.rows.saturating_mul(needed * CELL_BYTES).max(share)
    }
}

/// The size of a split, for files of `total` bytes.
pub fn split_bytes(total: u64, need: &Need) -> u64 {
    (total / need.splits.max(1) as u64).max(LEAST_BYTES).min(need.split_bytes).max(1)
}

fn distinct(columns: &[Node]) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(&column.name)) {
        Some(twice) => Err(Error::input(format!("two columns are named `{}`", twice.name)).hint("rename one")),
        None => Ok(()),
    }
}

/// Names the file, unless the storage layer already has.
fn blame(name: &str, error: Error) -> Error {
    if error.is_at(name) { error } else { error.at(name) }
}
