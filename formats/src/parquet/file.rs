//! One Parquet file, as plain tables and lakehouse tables read it.

use super::column::{Column, Columns};
use super::cut::{self, Cut, Piece};
use super::decode::{Source, damaged};
use super::footer::{Footer, Group};
use super::schema::{Calendar, Leaf, Node, Schema};
use super::window::GroupReader;
use super::{cache, physical, rows};
use crate::{Need, Places, Request, Sink, Summary};
use arrow_array::{ArrayRef, new_empty_array};
use bytes::Bytes;
use roaring::RoaringTreemap;
use shardiff_common::memory::parquet::{FOOTER_PART, WHOLE_FILE};
use shardiff_common::report::{self, Note};
use shardiff_common::{Error, Result, Side};
use shardiff_storage::{Access, Blob, Entry, is_local, redact};
use shardiff_values::types::Field;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

/// An open file with its footer. Opening one again is cheap while its footer is cached.
pub struct File {
    pub(super) footer: Arc<Footer>,
    name: String,
    stored: Stored,
}

enum Stored {
    Blob(Blob),
    Memory(Bytes),
}

fn slice(bytes: &Bytes, range: Range<u64>) -> Result<Bytes> {
    let range = range.start as usize..range.end as usize;
    bytes.get(range).map(|part| bytes.slice_ref(part)).ok_or_else(|| damaged("it is truncated"))
}

impl File {
    pub fn open(access: &Access, entry: &Entry) -> Result<Self> {
        let blob = access.open(entry)?;
        Ok(Self { footer: cache::footer(access, &blob)?, name: redact(&entry.location), stored: Stored::Blob(blob) })
    }

    /// A file that is embedded in another, or was read whole. Errors call it `name`.
    pub fn in_memory(name: &str, bytes: Bytes) -> Result<Self> {
        let footer = Footer::read(name, bytes.len() as u64, |range| slice(&bytes, range))?;
        Ok(Self { footer: Arc::new(footer), name: name.to_owned(), stored: Stored::Memory(bytes) })
    }

    /// As errors name it: without credentials.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn size(&self) -> u64 {
        match &self.stored {
            Stored::Blob(blob) => blob.entry().size,
            Stored::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Its row groups' rows, which a read is held to.
    pub fn rows(&self) -> u64 {
        self.footer.rows()
    }

    /// Its columns by its own schema.
    pub fn fields(&self) -> Vec<Field> {
        self.footer.schema.fields()
    }

    /// Whether it stores the column.
    pub fn has(&self, column: &Column) -> bool {
        column.find.column(&self.footer.schema).is_some()
    }

    /// Whether any of its columns has a field id.
    pub fn has_field_ids(&self) -> bool {
        self.footer.schema.columns.iter().any(|column| column.id.is_some())
    }

    /// What a user should be told about how it is read. A table keeps the first note of each code.
    pub fn notes(&self, side: Side) -> Vec<Note> {
        notes(self.name(), &self.footer.schema, self.footer.undercounts, side)
    }

    /// For `schema --physical`.
    pub fn physical(&self) -> report::Footer {
        physical::describe(self.name(), &self.footer)
    }

    /// Cuts it into pieces that are read alone, leaving out what `need.filter` rules out by statistics and
    /// constants. `need.splits` is this file's share of the table's. Fails if a needed column cannot be read.
    pub fn cut(&self, columns: Columns, need: &Need) -> Result<Cut> {
        cut::cut(self, columns, need).map_err(|error| self.blame(error))
    }

    /// Gives `sink` the rows of `piece` as [`crate::Reader::read`] does, without those whose number in the file is
    /// in `deleted`. A row's place is its number in the file less `piece.rows.start`.
    pub fn read(
        &self,
        piece: &Piece,
        columns: Columns,
        deleted: Option<&RoaringTreemap>,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Summary> {
        if piece.rows.end > self.rows() {
            return Err(self.blame(damaged(format_args!("it has {} rows, fewer than its table says", self.rows()))));
        }
        if request.places.and_then(<[u64]>::last).is_some_and(|last| *last >= piece.len()) {
            return Err(Error::internal(format!("{}: a row was asked for that its split lacks", self.name())));
        }
        let first = self.footer.groups.partition_point(|group| group.rows.end <= piece.rows.start);
        for group in self.footer.groups[first..].iter().take_while(|group| group.rows.start < piece.rows.end) {
            let wanted = rows::Wanted::new(piece, &group.rows, deleted, request.places);
            if wanted.count == 0 {
                continue;
            }
            let chunks = self.footer.chunks(group, &self.descriptions(std::slice::from_ref(group))?.read);
            let chunks = chunks.map_err(|error| self.blame(error))?;
            if GroupReader::new(self, group, &chunks.all, columns, request)?.read(wanted, sink)?.is_break() {
                break;
            }
        }
        Ok(if request.places.is_some() { Summary::default() } else { rows::account(piece, deleted) })
    }

    /// One array for each column, of every row. For files that are known to be small.
    pub fn read_all(&self, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        struct Collect(Vec<Vec<ArrayRef>>);
        impl Sink for Collect {
            fn begin(&mut self, _: Places) -> Result<()> {
                Ok(())
            }

            fn cells(&mut self, _: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
                self.0[first..].iter_mut().zip(arrays).for_each(|(column, array)| column.push(array.clone()));
                Ok(())
            }

            fn end(&mut self) -> Result<ControlFlow<()>> {
                Ok(ControlFlow::Continue(()))
            }
        }
        let mut all = Collect(columns.iter().map(|column| vec![new_empty_array(&column.ty.arrow())]).collect());
        let numbers: Vec<_> = (0..columns.len()).collect();
        let request = Request {
            columns: &numbers,
            together: 0,
            places: None,
            window_bytes: None,
            memory: WHOLE_FILE,
            largest: 1 << 30,
        };
        self.read(&Piece::new(0..self.rows()), Columns { table: columns, constants: &[] }, None, &request, &mut all)?;
        let join = |arrays: &Vec<ArrayRef>| {
            arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        };
        Ok(all.0.iter().map(join).collect::<Result<_, _>>()?)
    }

    /// For [`Footer::chunks`] of these row groups, in order.
    pub(super) fn descriptions(&self, groups: &[Group]) -> Result<Source> {
        self.source(groups.iter().filter_map(Group::to_read).collect(), FOOTER_PART, usize::MAX)
    }

    /// For reading `ranges` in about that order.
    pub(super) fn source(&self, mut ranges: Vec<Range<u64>>, memory: usize, largest: usize) -> Result<Source> {
        /// The columns of a small local file are read in one call.
        const AT_ONCE: u64 = 256 << 10;
        ranges.retain(|range| !range.is_empty());
        let read: Box<dyn Fn(Range<u64>) -> Result<Bytes>> = match &self.stored {
            Stored::Blob(blob) if is_local(self.name()) => {
                let start = ranges.iter().map(|range| range.start).min().unwrap_or(0);
                let span = ranges.iter().map(|range| range.end - start).max().unwrap_or(0);
                let wanted: u64 = ranges.iter().map(|range| range.end - range.start).sum();
                let at_once = ranges.len() > 1 && span <= AT_ONCE.min(wanted + wanted / 32);
                let (early, blob) =
                    (if at_once { blob.read(start..start + span)? } else { Bytes::new() }, blob.clone());
                Box::new(move |range| match range.start.checked_sub(start) {
                    Some(from) if range.end - start <= early.len() as u64 => slice(&early, from..range.end - start),
                    _ => blob.read(range),
                })
            }
            Stored::Blob(blob) => {
                let ahead = blob.readahead(ranges, memory);
                // A page that is kept must not keep the whole of the store's answer that it came in.
                Box::new(move |range| ahead.read(range).map(|bytes| Bytes::copy_from_slice(&bytes)))
            }
            Stored::Memory(bytes) => {
                let bytes = bytes.clone();
                Box::new(move |range| slice(&bytes, range))
            }
        };
        Ok(Source { read, file_size: self.size(), largest })
    }

    /// Names the file, unless the storage layer already has.
    pub(super) fn blame(&self, error: Error) -> Error {
        if error.is_at(self.name()) { error } else { error.at(self.name()) }
    }
}

pub(super) fn notes(file: &str, schema: &Schema, undercounts: bool, side: Side) -> Vec<Note> {
    let named = |test: &dyn Fn(&Node) -> bool| {
        let mut names = schema.columns.iter().filter(|node| test(node)).map(|node| format!("`{}`", node.name));
        let shown: Vec<_> = names.by_ref().take(5).collect();
        (!shown.is_empty()).then(|| shown.join(", ") + if names.next().is_some() { " and more" } else { "" })
    };
    let leaves = |test: &dyn Fn(&Leaf) -> bool| named(&|node| schema.leaves[node.leaves.clone()].iter().any(test));
    let rebased = leaves(&|leaf| leaf.calendar == Calendar::Julian).map(|names| {
        let text =
            format!(" uses Spark's legacy calendar: days before 1582-10-15 in {names} are read as Spark shows them");
        Note::new("legacy_calendar_read", side, "").file(file, &text)
    });
    let doubtful = leaves(&|leaf| leaf.calendar == Calendar::Doubtful).map(|names| {
        let text = format!(
            " may use Spark's legacy calendar, and does not say enough to undo it: values before 1900 in {names} \
             are read as stored, and may be minutes or days from what Spark shows"
        );
        Note::warning("legacy_calendar", side, "").file(file, &text)
    });
    let unknown = leaves(&|leaf| leaf.unknown).map(|names| {
        Note::warning("unknown_logical_type", side, "")
            .file(file, &format!(" has an unknown logical type in {names}, read as stored"))
    });
    let unreadable = named(&|node| node.check().is_err()).map(|names| {
        Note::warning("unreadable_type", side, "")
            .file(file, &format!(" has a type that cannot be read in {names}, shown as null"))
    });
    let count = undercounts.then(|| {
        Note::new("footer_row_count", side, "").file(file, " counts fewer rows than its row groups hold; all were read")
    });
    [rebased, doubtful, unknown, unreadable, count].into_iter().flatten().collect()
}
