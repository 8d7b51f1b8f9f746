//! Turning a window that comes a column at a time into rows.
//!
//! A wide table's pages cannot all be kept, so with small windows each page would be decoded many times. Such a table
//! is read in large windows instead, whose cells wait in a file until all columns have come.

use crate::batches;
use arrow_array::ArrayRef;
use shardiff_common::{Error, Result};
use shardiff_formats::{Places, Sink};
use shardiff_storage::Spill;
use shardiff_values::hash::Seed;
use std::ops::{ControlFlow, Range};

/// The cells of some rows of one column.
struct Piece {
    rows: Range<usize>,
    cells: Kept,
}

enum Kept {
    Memory(ArrayRef),
    Disk(Spill, Range<u64>),
}

/// A sink that hands on whole rows.
pub struct Gather<F> {
    places: Vec<u64>,
    columns: Vec<Vec<Piece>>,
    /// The bytes of cells to keep in memory, and to hand on at a time.
    room: usize,
    bytes: usize,
    spill: Option<Spill>,
    take: F,
    /// If set, the hashes of all lines that have come are kept.
    pub line_hashes: Option<(Seed, Vec<u64>)>,
}

impl<F: FnMut(&[u64], Vec<ArrayRef>) -> Result<()>> Gather<F> {
    pub fn new(columns: usize, room: usize, take: F) -> Self {
        let columns = (0..columns).map(|_| Vec::new()).collect();
        Self { places: Vec::new(), columns, room, bytes: 0, spill: None, take, line_hashes: None }
    }

    fn keep(&mut self, cells: &ArrayRef) -> Result<Kept> {
        let cells = batches::compact(cells)?;
        self.bytes += cells.get_buffer_memory_size();
        if self.bytes <= self.room {
            return Ok(Kept::Memory(cells));
        }
        let (spill, mut encoded) = (self.spill.take().map_or_else(Spill::new, Ok)?, Vec::new());
        batches::encode(&[cells], &mut encoded)?;
        let range = spill.append(&encoded)?;
        Ok(Kept::Disk(self.spill.insert(spill).clone(), range))
    }
}

/// These rows of a column. Pieces that end with them or before are dropped.
fn join(pieces: &mut Vec<Piece>, rows: &Range<usize>) -> Result<ArrayRef> {
    let within = pieces.iter().take_while(|piece| piece.rows.start < rows.end).map(|piece| {
        let cells = match &piece.cells {
            Kept::Memory(cells) => cells.clone(),
            Kept::Disk(spill, range) => batches::decode(spill.read(range.clone())?)?.remove(0),
        };
        let (start, end) = (piece.rows.start.max(rows.start), piece.rows.end.min(rows.end));
        let is_whole = (start..end) == piece.rows;
        if is_whole { Ok(cells) } else { batches::compact(&cells.slice(start - piece.rows.start, end - start)) }
    });
    let joined = batches::concat(&within.collect::<Result<Vec<_>>>()?)?;
    pieces.retain(|piece| piece.rows.end > rows.end);
    Ok(joined)
}

impl<F: FnMut(&[u64], Vec<ArrayRef>) -> Result<()>> Sink for Gather<F> {
    fn lines(&mut self, lines: &mut dyn Iterator<Item = &[u8]>) {
        if let Some((seed, hashes)) = &mut self.line_hashes {
            hashes.extend(lines.map(|line| seed.long(line)));
        }
    }

    fn begin(&mut self, places: Places) -> Result<()> {
        self.columns.iter_mut().for_each(Vec::clear);
        (self.bytes, self.spill) = (0, None);
        self.places.clear();
        match places {
            Places::Run(run) => self.places.extend(run),
            Places::Each(places) => self.places.extend_from_slice(places),
        }
        Ok(())
    }

    fn cells(&mut self, _offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        for (column, cells) in (first..).zip(arrays) {
            let start = self.columns[column].last().map_or(0, |piece| piece.rows.end);
            let piece = Piece { rows: start..start + cells.len(), cells: self.keep(cells)? };
            self.columns[column].push(piece);
        }
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        (self.take)(&[], Vec::new())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        let count = self.places.len();
        if self.columns.iter().any(|pieces| pieces.last().map_or(0, |piece| piece.rows.end) != count) {
            return Err(Error::internal("a reader did not give each cell once"));
        }
        let step = count.div_ceil(self.bytes.div_ceil(self.room).max(1)).max(1);
        for start in (0..count).step_by(step) {
            let rows = start..count.min(start + step);
            let columns = self.columns.iter_mut().map(|pieces| join(pieces, &rows)).collect::<Result<_>>()?;
            (self.take)(&self.places[rows], columns)?;
        }
        Ok(ControlFlow::Continue(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use arrow_array::BinaryViewArray;
    use arrow_array::cast::AsArray;
    use std::sync::Arc;

    #[test]
    fn any_room_gives_the_same_rows() {
        let texts = |column: usize| (0..100).map(move |row| format!("row {row:03} of column {column}"));
        let columns: Vec<ArrayRef> =
            (0..3).map(|at| Arc::new(BinaryViewArray::from_iter_values(texts(at))) as _).collect();
        for (room, least_calls) in [(1, 100), (2000, 3), (usize::MAX, 1)] {
            let (mut calls, mut places, mut given) = (0, Vec::new(), vec![Vec::new(); 3]);
            let mut gather = Gather::new(3, room, |found: &[u64], arrays: Vec<ArrayRef>| {
                calls += 1;
                places.extend_from_slice(found);
                for (given, cells) in given.iter_mut().zip(arrays) {
                    given.extend(
                        cells.as_binary_view().iter().flatten().map(|text| String::from_utf8_lossy(text).into_owned()),
                    );
                }
                Ok(())
            });
            gather.begin(Places::Run(5..105)).unwrap();
            for (at, (cells, step)) in columns.iter().zip([7, 100, 33]).enumerate() {
                (0..100)
                    .step_by(step)
                    .for_each(|row| gather.cells(row, at, &[cells.slice(row, step.min(100 - row))]).unwrap());
            }
            assert!(gather.end().unwrap().is_continue());
            assert!(calls >= least_calls && places == Vec::from_iter(5..105));
            assert_eq!(given, Vec::from_iter((0..3).map(|at| Vec::from_iter(texts(at)))));
        }
    }
}
