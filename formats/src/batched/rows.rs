//! The rows that one read wants, as a decoder goes through a file.
//!
//! A decoder asks for the [`Rows::gap`] before the next wanted row. It may [`Rows::pass`] over that many without decoding
//! them. It tells of those that it does decode with [`Rows::hold`], and hands their batch to [`Rows::give`].

use crate::{Places, Request};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::DataType;
use roaring::RoaringTreemap;
use shardiff_common::Result;
use shardiff_common::memory::batched as shares;
use std::ops::{ControlFlow, Range};

/// Batches grow from the first size, at which long rows still fit, to the last, at which short ones stay in the cache.
const BATCH_ROWS: Range<usize> = 16..8192;

/// Takes the places and the cells of some wanted rows.
type Deliver<'a> = &'a mut dyn FnMut(Places, Vec<ArrayRef>) -> Result<ControlFlow<()>>;

pub struct Rows<'a> {
    pub request: &'a Request<'a>,
    /// Deleted rows that were met.
    pub deleted: u64,
    /// The number of the next row.
    next: u64,
    /// The numbers of the split's rows. The first has the place 0.
    numbers: Range<u64>,
    gone: Option<&'a RoaringTreemap>,
    /// Those that a fetch has still to meet.
    places: Option<&'a [u64]>,
    batch: Batch,
    batch_rows: usize,
    stopped: bool,
    deliver: Deliver<'a>,
}

/// The rows that the decoder holds.
#[derive(Default)]
struct Batch {
    rows: usize,
    /// The wanted ones: where they are in the batch, and their places.
    kept: Vec<u32>,
    places: Vec<u64>,
}

impl<'a> Rows<'a> {
    pub fn new(
        request: &'a Request<'a>,
        numbers: Range<u64>,
        gone: Option<&'a RoaringTreemap>,
        deliver: Deliver<'a>,
    ) -> Self {
        let (places, batch, batch_rows) = (request.places, Batch::default(), BATCH_ROWS.start);
        Self { request, deleted: 0, next: 0, numbers, gone, places, batch, batch_rows, stopped: false, deliver }
    }

    /// How many rows come before the next wanted one. None if no more are wanted.
    #[inline]
    pub fn gap(&self) -> Option<u64> {
        let place = self.places.map_or(Some(&0), <[u64]>::first)?;
        (!self.stopped && self.next < self.numbers.end).then(|| (self.numbers.start + place).saturating_sub(self.next))
    }

    /// The rows that a scan has met, unless it was stopped.
    pub fn counted(&self) -> Option<u64> {
        (self.places.is_none() && !self.stopped).then_some(self.next)
    }

    pub fn pass(&mut self, rows: u64) {
        self.next += rows;
    }

    /// How many more rows the batch should take.
    pub fn room(&self) -> usize {
        self.batch_rows.saturating_sub(self.batch.rows)
    }

    /// The most that a batch's cells should take.
    pub fn batch_bytes(&self) -> usize {
        shares::BATCH.of(self.request.memory).min(self.request.window_bytes.unwrap_or(usize::MAX))
    }

    pub fn readahead_bytes(&self) -> usize {
        shares::READAHEAD.of(self.request.memory)
    }

    /// The most that may be held for the sake of one stripe, block or batch of the file.
    pub fn largest(&self) -> u64 {
        self.request.largest.max(self.request.memory) as u64
    }

    pub fn hold(&mut self, rows: usize) {
        let (first, origin, batch) = (self.next, self.numbers.start, &mut self.batch);
        let numbers = first.max(origin)..(first + rows as u64).min(self.numbers.end);
        let (held, listed) = (batch.rows as u64, batch.places.len());
        match (&mut self.places, self.gone) {
            (Some(places), _) => {
                let (here, later) = places.split_at(places.iter().take_while(|at| origin + **at < numbers.end).count());
                batch.places.extend_from_slice(here);
                *places = later;
            }
            (None, None) => batch.places.extend(numbers.map(|row| row - origin)),
            (None, Some(gone)) => {
                batch.places.extend(numbers.clone().filter(|row| !gone.contains(*row)).map(|row| row - origin));
                self.deleted += numbers.end.saturating_sub(numbers.start) - (batch.places.len() - listed) as u64;
            }
        }
        batch.kept.extend(batch.places[listed..].iter().map(|place| (origin + place - first + held) as u32));
        batch.rows += rows;
        self.next += rows as u64;
    }

    /// One array for each column that was asked for, of the rows that are held.
    pub fn give(&mut self, mut cells: Vec<ArrayRef>) -> Result<()> {
        let Batch { rows, kept, places } = std::mem::take(&mut self.batch);
        if cells.iter().any(|cells| cells.len() != rows) {
            return Err(super::damaged("its columns differ in length"));
        }
        let row_bytes = cells.iter().map(bytes_of).sum::<usize>() / rows.max(1) + 8;
        self.batch_rows = (self.batch_bytes() / row_bytes).clamp(1, BATCH_ROWS.end.min(8 * self.batch_rows));
        let (Some(&first), Some(&last)) = (places.first(), places.last()) else { return Ok(()) };
        if kept.len() < rows {
            let kept = UInt32Array::from(kept);
            cells = cells.iter().map(|cells| arrow_select::take::take(cells, &kept, None)).collect::<Result<_, _>>()?;
        }
        let is_run = last - first + 1 == places.len() as u64;
        let places = if is_run { Places::Run(first..last + 1) } else { Places::Each(&places) };
        self.stopped = (self.deliver)(places, cells)?.is_break();
        Ok(())
    }

    /// For a decoder that cannot pass over rows: takes `count` of them, or as many as are wanted, a batch at a time.
    pub fn take(&mut self, count: u64, mut next: impl FnMut(usize) -> Result<Vec<ArrayRef>>) -> Result<()> {
        let end = self.next.saturating_add(count);
        while let Some(gap) = self.gap().filter(|_| self.next < end) {
            let left = end - self.next;
            if gap >= left {
                self.pass(left);
            } else {
                let rows = left.min(self.room() as u64) as usize;
                let cells = next(rows)?;
                self.hold(rows);
                self.give(cells)?;
            }
        }
        Ok(())
    }
}

/// What an array in one of our layouts takes, without what it shares with others.
fn bytes_of(cells: &ArrayRef) -> usize {
    match cells.data_type() {
        DataType::BinaryView => 16 * cells.len() + cells.as_binary_view().total_buffer_bytes_used(),
        DataType::List(_) => 4 * cells.len() + bytes_of(cells.as_list::<i32>().values()),
        DataType::Struct(_) => cells.as_struct().columns().iter().map(bytes_of).sum(),
        other => other.primitive_width().unwrap_or(16) * cells.len(),
    }
}
