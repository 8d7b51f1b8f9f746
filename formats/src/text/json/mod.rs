//! JSON Lines and JSON arrays. A cell is the raw text of a top-level field.

mod rows;

use super::SplitRead;
use super::syntax::{Fault, Progress, Syntax, Until};
use super::views::{Cell, Column};
use rows::{Rows, Visitor};
use shardiff_common::Error;
use shardiff_values::limits;
use shardiff_values::value::json::{self, token};
use std::collections::HashMap;
use std::ops::Range;

/// Whether text with no telling name begins as JSON rows do.
pub fn looks_like(head: &[u8]) -> bool {
    let mut bytes = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!((bytes.next(), bytes.next()), (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')))
}

/// What the first rows of a file hold.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub array: bool,
    pub names: Vec<String>,
    /// For each name, whether an object or an array was seen in it.
    pub nested: Vec<bool>,
    pub rows: usize,
}

pub fn detect(head: &[u8], whole: bool) -> Result<Found, Fault> {
    let mut found = Found { array: head.trim_ascii_start().starts_with(b"["), ..Found::default() };
    Rows::new(found.array).read(head, Until { limit: usize::MAX, rows: usize::MAX, last: whole }, &mut found)?;
    Ok(found)
}

impl Visitor for Found {
    fn key(&mut self, name: &str) -> Result<(), Error> {
        self.names.push(name.to_owned());
        self.nested.push(false);
        Ok(())
    }

    fn row(&mut self, _: usize) {
        self.rows += 1;
    }

    fn field(&mut self, key: usize, first: u8, _: Range<usize>) {
        self.nested[key] |= matches!(first, b'{' | b'[');
    }

    fn retract(&mut self) {
        self.rows -= 1;
    }
}

pub struct Json<'a> {
    rows: Rows,
    grid: Grid<'a>,
}

/// The requested fields of a block's rows.
struct Grid<'a> {
    read: &'a SplitRead<'a>,
    by_name: &'a HashMap<String, usize>,
    /// Each requested column's slot in a row. Slot 0 takes the fields that are not requested.
    slot_of_column: HashMap<usize, usize>,
    slot_of_key: Vec<usize>,
    starts: Vec<u32>,
    /// The start and end in each slot of each row.
    bounds: Vec<(u32, u32)>,
    /// Where the last row's slots begin.
    row: usize,
    new_columns: Vec<String>,
}

impl<'a> Json<'a> {
    pub(super) fn new(
        read: &'a SplitRead,
        array: bool,
        by_name: &'a HashMap<String, usize>,
        columns: &[usize],
    ) -> Self {
        let grid = Grid {
            read,
            by_name,
            slot_of_column: columns.iter().copied().zip(1..).collect(),
            slot_of_key: Vec::new(),
            starts: Vec::new(),
            bounds: Vec::new(),
            row: 0,
            new_columns: Vec::new(),
        };
        // A fetch gathers an array's elements as lines.
        Self { rows: Rows::new(array && read.request.places.is_none()), grid }
    }
}

impl Grid<'_> {
    fn slots(&self) -> usize {
        self.slot_of_column.len() + 1
    }
}

impl Visitor for Grid<'_> {
    fn key(&mut self, name: &str) -> Result<(), Error> {
        let SplitRead { piece, schema, .. } = self.read;
        let column = self.by_name.get(name);
        let in_head = |column| schema.headers[piece.header].columns.contains(column);
        if piece.part.folder_value(name).is_some() && !column.is_some_and(in_head) {
            return Err(Error::input(format!(
                "`{name}` is a field here, but came from the folder's name in the rows above"
            ))
            .hint("give every row of the file that field, or none"));
        }
        if column.is_none_or(|&column| schema.columns[column].ty == super::table::FOLDER) {
            self.new_columns.push(name.to_owned());
        }
        self.slot_of_key.push(column.and_then(|column| self.slot_of_column.get(column)).copied().unwrap_or(0));
        Ok(())
    }

    #[inline]
    fn row(&mut self, start: usize) {
        self.starts.push(start as u32);
        self.row = self.bounds.len();
        self.bounds.resize(self.row + self.slots(), (0, 0));
    }

    #[inline]
    fn field(&mut self, key: usize, first: u8, value: Range<usize>) {
        let end = if first == b'n' { value.start } else { value.end };
        self.bounds[self.row + self.slot_of_key[key]] = (value.start as u32, end as u32);
    }

    fn retract(&mut self) {
        self.starts.pop();
    }
}

impl Syntax for Json<'_> {
    fn guess(&self, bytes: &[u8], last: bool) -> Option<usize> {
        memchr::memmem::find(bytes, b"\n{").map(|feed| feed + 1).or(last.then_some(bytes.len()))
    }

    fn split(&mut self, bytes: &[u8], until: Until) -> Result<Progress, Fault> {
        self.grid.starts.clear();
        self.grid.bounds.clear();
        self.rows.read(bytes, until, &mut self.grid)
    }

    fn starts(&self) -> &[u32] {
        &self.grid.starts
    }

    fn lines<'a>(&'a self, bytes: &'a [u8]) -> Box<dyn Iterator<Item = &'a [u8]> + 'a> {
        let starts = self.grid.starts.iter().map(|&start| start as usize);
        let rows = starts.clone().zip(starts.skip(1).chain([bytes.len()])).map(|(start, next)| &bytes[start..next]);
        Box::new(rows.map(|row| &row[..row.iter().rposition(|byte| *byte == b'}').map_or(row.len(), |end| end + 1)]))
    }

    fn cells(&mut self, number: usize, bytes: &mut [u8], column: &mut Column) -> Result<(), Fault> {
        let rows = self.grid.bounds.chunks_exact(self.grid.slots()).take(self.grid.starts.len());
        let bounds = rows.map(|slots| slots[number + 1]);
        let room = self.grid.read.outsize_bytes();
        for ((start, end), &row) in
            bounds.clone().zip(self.starts()).take_while(|_| bytes.len() > json::most_items(room))
        {
            json::admit(&bytes[start as usize..end as usize], room)
                .map_err(|error| Fault { at: row as usize, error })?;
        }
        column.fill(bytes, bounds, |_, start, end| Cell::bare(start, end));
        Ok(())
    }

    fn row_length(&self, bytes: &[u8]) -> Option<usize> {
        match token::value(bytes, *bytes.first()?, 0, limits::DEPTH + 1) {
            Ok(length) => Some(length),
            Err(token::Broken::Short) => None,
            // The file has changed, and splitting the row will say so.
            Err(_) => Some(1),
        }
    }

    fn new_columns(&mut self) -> Vec<String> {
        std::mem::take(&mut self.grid.new_columns)
    }
}
