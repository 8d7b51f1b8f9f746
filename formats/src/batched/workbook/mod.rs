//! Excel workbooks. A sheet is one stream of XML, so it is one run, and `survey` reads all of it to find its types.

mod book;
mod cell;
mod survey;

pub use survey::survey;

use super::{Decoder, Node, Opened, Rows, Run, WHOLE};
use book::Book;
use cell::Cell;
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use shardiff_storage::Blob;
use shardiff_values::types::{Field, Type};
use shardiff_values::value::{self, Value};
use std::ops::Range;

/// Where the table is in a workbook, and what its columns hold.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sheet {
    name: String,
    /// The sheet's rows that are the table's, from 0.
    rows: Range<u32>,
    /// Otherwise one among them that has no cell is a row of NULLs.
    skips_empty_rows: bool,
    /// The table's rows.
    count: u64,
    columns: Vec<SheetColumn>,
    /// Other spellings of NULL.
    nulls: Vec<String>,
    /// What the workbook's shared strings take once it is open.
    held: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct SheetColumn {
    /// Its place in the sheet, from 0.
    at: u32,
    field: Field,
    /// The first row in which it has a formula with no stored value.
    uncomputed: Option<u32>,
}

struct Workbook {
    blob: Blob,
    sheet: Sheet,
}

pub fn open(blob: &Blob, sheet: &Sheet) -> Opened {
    let node = |SheetColumn { field, uncomputed, .. }: &SheetColumn| {
        let fault = uncomputed.map(|row| {
            Error::input(format!("the formula in row {} has no stored value", row + 1))
                .hint("open the workbook in a spreadsheet and save it, or leave the column out with --ignore")
        });
        Node::new(&field.name, fault.map_or_else(|| Ok(field.ty.clone()), Err))
    };
    let decoder = Box::new(Workbook { blob: blob.clone(), sheet: sheet.clone() });
    Opened { decoder, columns: sheet.columns.iter().map(node).collect(), remarks: Vec::new() }
}

impl Sheet {
    /// Gives `take` the number and the cells of each of the table's rows, until it says no.
    fn each_row(&self, book: &mut Book, mut take: impl FnMut(u32, &[(u32, Cell)]) -> Result<bool>) -> Result<()> {
        let mut next = self.rows.start;
        book.each_row(&self.name, |row, cells| {
            if row < self.rows.start {
                return Ok(true);
            }
            for empty in (next..row.min(self.rows.end)).filter(|_| !self.skips_empty_rows) {
                if !take(empty, &[])? {
                    return Ok(false);
                }
            }
            next = row + 1;
            cells.retain(|(_, cell)| !matches!(cell, Cell::Text(text) if self.nulls.contains(text)));
            Ok(row < self.rows.end && take(row, cells)?)
        })
    }
}

impl Decoder for Workbook {
    fn cut(&self, _: u64) -> Result<Vec<Run>> {
        Ok(vec![Run { span: WHOLE, bytes: self.blob.entry().size, rows: self.sheet.count, counted: true }])
    }

    fn read(&self, _: Range<u64>, columns: &[usize], rows: &mut Rows) -> Result<()> {
        if self.sheet.held > rows.largest() {
            return Err(Error::too_large("its table of strings", self.sheet.held));
        }
        let mut held: Vec<(&SheetColumn, Vec<Value>)> =
            columns.iter().map(|&at| (&self.sheet.columns[at], Vec::new())).collect();
        let flush = |held: &mut Vec<(&SheetColumn, Vec<Value>)>, rows: &mut Rows| {
            let build = |(column, values): &mut (&SheetColumn, Vec<Value>)| {
                value::build(&column.field.ty, &std::mem::take(values))
            };
            rows.give(held.iter_mut().map(build).collect::<Result<_>>()?)
        };
        self.sheet.each_row(&mut Book::open(&self.blob)?, |_, cells| {
            match rows.gap() {
                None => return Ok(false),
                Some(0) => rows.hold(1),
                Some(_) => {
                    rows.pass(1);
                    return Ok(true);
                }
            }
            for (column, values) in &mut held {
                let cell = cells.binary_search_by_key(&column.at, |(at, _)| *at).map(|found| &cells[found].1);
                values.push(match (cell, &column.field.ty) {
                    (Err(_), _) => Value::Null,
                    (Ok(cell), Type::String | Type::Text(_)) => Value::String(cell.to_string().into_bytes().into()),
                    (Ok(cell), ty) => cell.value(ty),
                });
            }
            if rows.room() == 0 {
                flush(&mut held, rows)?;
            }
            Ok(true)
        })?;
        flush(&mut held, rows)
    }
}
