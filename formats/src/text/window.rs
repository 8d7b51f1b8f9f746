//! Handing a block's rows to the sink, with the columns that the file does not store.

use super::SplitRead;
use super::block::Block;
use super::plan::Grammar;
use super::syntax::{Fault, Syntax};
use super::views::Column;
use crate::{Places, Sink};
use arrow_array::{ArrayRef, BinaryViewArray};
use shardiff_common::Result;
use shardiff_values::value::Value;
use std::ops::ControlFlow;
use std::sync::Arc;

/// Where a requested column's cells come from.
enum Cells {
    Stored(Box<Column>),
    /// From a folder's name. The array grows to the longest window.
    Constant(Box<(Vec<u8>, BinaryViewArray)>),
    /// All such columns share one array, since a part may lack thousands.
    Null,
}

pub struct Windows<'a> {
    sink: &'a mut dyn Sink,
    columns: Vec<Cells>,
    stored: Vec<usize>,
}

impl<'a> Windows<'a> {
    pub fn new(read: &SplitRead, sink: &'a mut dyn Sink) -> Self {
        let SplitRead { piece, schema, request, .. } = read;
        let mut in_header = vec![false; schema.columns.len()];
        schema.headers[piece.header].columns.iter().for_each(|&column| in_header[column] = true);
        let json = matches!(piece.grammar, Grammar::Json { .. });
        let mut windows = Self { sink, columns: Vec::new(), stored: Vec::new() };
        for &column in request.columns {
            let field = &schema.columns[column];
            let folder = piece.part.folder_value(&field.name);
            let json_field = json && field.ty != super::table::FOLDER;
            if in_header[column] || (json_field && folder.is_none()) {
                windows.stored.push(column);
                windows.columns.push(Cells::Stored(Box::default()));
                continue;
            }
            let text = match folder {
                Some(Value::String(text)) if json_field => {
                    Some(serde_json::Value::from(String::from_utf8_lossy(&text)).to_string().into_bytes())
                }
                Some(Value::String(text)) => Some(text.into_owned()),
                _ => None,
            };
            let constant = |text| Cells::Constant(Box::new((text, BinaryViewArray::new_null(0))));
            windows.columns.push(text.map_or(Cells::Null, constant));
        }
        windows
    }

    /// The requested columns that are read from the file.
    pub fn stored(&self) -> &[usize] {
        &self.stored
    }

    /// Makes the views of the rows that `syntax` found in so many of the block's first bytes.
    pub fn fill(&mut self, syntax: &mut dyn Syntax, block: &mut Block, consumed: usize) -> Result<(), Fault> {
        self.sink.lines(&mut *syntax.lines(&block.bytes()[..consumed]));
        let stored = self.columns.iter_mut().filter_map(|cells| match cells {
            Cells::Stored(column) => Some(column),
            _ => None,
        });
        stored.enumerate().try_for_each(|(number, column)| syntax.cells(number, block.padded(), column))
    }

    /// Gives what [`Windows::fill`] made to the sink.
    pub fn give(&mut self, places: &[u64], block: &mut Block) -> Result<ControlFlow<()>> {
        let rows = places.len();
        block.lend(|buffer| {
            let mut null: Option<ArrayRef> = None;
            let array = |cells: &mut Cells| -> ArrayRef {
                match cells {
                    Cells::Stored(column) => column.finish(buffer),
                    Cells::Null => null.get_or_insert_with(|| Arc::new(BinaryViewArray::new_null(rows))).clone(),
                    Cells::Constant(constant) => {
                        let (text, array) = &mut **constant;
                        if array.views().len() < rows {
                            *array = repeat(text, rows);
                        }
                        Arc::new(array.slice(0, rows))
                    }
                }
            };
            let arrays: Vec<_> = self.columns.iter_mut().map(array).collect();
            let flow = self.sink.window(Places::Each(places), &arrays);
            for (cells, array) in self.columns.iter_mut().zip(arrays) {
                if let Cells::Stored(column) = cells {
                    column.reclaim(array);
                }
            }
            flow
        })
    }
}

fn repeat(text: &[u8], rows: usize) -> BinaryViewArray {
    let (view, buffers, _) = BinaryViewArray::from_iter_values([text]).into_parts();
    BinaryViewArray::new(vec![view[0]; rows].into(), buffers, None)
}
