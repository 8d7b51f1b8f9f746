//! Reading one row group: a window of rows at a time, and within it one column after another.

use super::assemble::{Assembly, Binder};
use super::column::Columns;
use super::decode::{BATCH_VALUES, Cursor, Source, mean_entry, unsupported};
use super::file::File;
use super::footer::{Group, PageIndex};
use super::metadata::Chunk;
use super::rows::Wanted;
use crate::{Places, Request, Sink};
use arrow_array::ArrayRef;
use shardiff_common::memory::ROW_BYTES;
use shardiff_common::memory::parquet::{AHEAD, FOOTER_PART, INDEXES, PAGES};
use shardiff_common::{Class, Error, Result};
use std::ops::{ControlFlow, Range};

/// Reading an index costs more than it can save in a chunk below this size.
const INDEXED_BYTES: u64 = 4 << 10;

/// A column of the request.
struct Lane<'a> {
    name: &'a str,
    assembly: Assembly<'a>,
    cursors: Vec<Cursor<'a>>,
}

impl Lane<'_> {
    fn held(&self) -> usize {
        self.cursors.iter().map(Cursor::held).sum()
    }
}

pub struct GroupReader<'a> {
    context: Context<'a>,
    lanes: Vec<Lane<'a>>,
}

#[derive(Clone, Copy)]
struct Context<'a> {
    file: &'a File,
    group: &'a Group,
    request: &'a Request<'a>,
}

impl Context<'_> {
    /// Runs a decoder, and says where it failed. The sink is never called within this, so its errors stay its own.
    fn decode<T>(&self, column: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        Error::catch(Class::Internal, work).map_err(|error| match self.file.name() {
            name if error.is_at(name) => error,
            name => error.at(format_args!("{name}, row group {}, column `{column}`", self.group.number)),
        })
    }

    fn source(&self, ranges: Vec<Range<u64>>) -> Result<Source> {
        self.file.source(ranges, AHEAD.of(self.request.memory), self.request.largest.max(self.request.memory))
    }
}

/// A window's places as rows of the row group.
#[derive(Clone, Copy)]
struct Window<'a> {
    places: &'a Places<'a>,
    /// Added to a place, with wrapping.
    shift: u64,
}

impl Window<'_> {
    fn row(&self, at: usize) -> u64 {
        match self.places {
            Places::Run(run) => run.start + at as u64,
            Places::Each(places) => places[at],
        }
        .wrapping_add(self.shift)
    }

    /// How many of its rows are before `row`.
    fn before(&self, row: u64) -> usize {
        match self.places {
            Places::Run(_) => (row.saturating_sub(self.row(0)) as usize).min(self.places.len()),
            Places::Each(places) => places.partition_point(|place| place.wrapping_add(self.shift) < row),
        }
    }
}

impl<'a> GroupReader<'a> {
    pub fn new(
        file: &'a File,
        group: &'a Group,
        chunks: &'a [Chunk],
        columns: Columns<'a>,
        request: &'a Request<'a>,
    ) -> Result<Self> {
        let (schema, context) = (&*file.footer.schema, Context { file, group, request });
        let lanes = request.columns.iter().map(|&at| {
            let (column, mut binder) = (&columns.table[at], Binder::new(schema));
            let assembly = binder.column(column, columns.absent(at)).map_err(|error| file.blame(error))?;
            if let Some(what) = binder.leaves.iter().find_map(|&leaf| chunks[leaf].unreadable) {
                context.decode(&column.name, || Err(unsupported(what)))?;
            }
            let cursors = binder.leaves.iter().map(|&leaf| Cursor::new(&schema.leaves[leaf], &chunks[leaf]));
            Ok(Lane { name: &column.name, assembly, cursors: cursors.collect() })
        });
        Ok(Self { context, lanes: lanes.collect::<Result<_>>()? })
    }

    pub fn read(mut self, mut wanted: Wanted, sink: &mut dyn Sink) -> Result<ControlFlow<()>> {
        let Context { group, request, .. } = self.context;
        let most = self.prepare(&wanted)?;
        // Windows of one size, rather than a small last one.
        let rows = wanted.count.div_ceil(wanted.count.div_ceil(most));
        let (shift, mut list) = (wanted.origin.wrapping_sub(group.rows.start), Vec::new());
        while wanted.count > 0 {
            let places = wanted.take(rows, &mut list);
            let window = Window { places: &places, shift };
            let source = self.announce(window)?;
            let ends_group = wanted.to_end && window.row(places.len() - 1) + 1 == group.len();
            sink.begin(places.clone())?;
            let (mut first, mut kept) = (0, 0);
            while first < self.lanes.len() {
                let lanes = &mut self.lanes[first..request.together.max(first + 1)];
                read_lanes(self.context, &source, window, lanes, |offset, arrays| sink.cells(offset, first, arrays))?;
                first += lanes.len();
                for lane in lanes {
                    if ends_group {
                        self.context
                            .decode(lane.name, || lane.cursors.iter_mut().try_for_each(|c| c.finish(&source)))?;
                    }
                    if wanted.count == 0 || kept + lane.held() > PAGES.of(request.memory) {
                        lane.cursors.iter_mut().for_each(Cursor::park);
                    }
                    lane.assembly.park();
                    kept += lane.held();
                }
            }
            if sink.end()?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Reads the offset indexes if some rows are passed over, and returns the most rows that a window may have.
    fn prepare(&mut self, wanted: &Wanted) -> Result<u64> {
        let Context { group, request, .. } = self.context;
        let useful = |chunk: &Chunk| {
            chunk.offset_index.clone().filter(|_| wanted.count < group.len() && chunk.stored() >= INDEXED_BYTES)
        };
        let cursors = || self.lanes.iter().flat_map(|lane| &lane.cursors);
        let indexes = cursors().filter_map(|cursor| useful(cursor.chunk)).map(|range| range.end - range.start);
        // They take about twice as much once they are decoded.
        let fit = indexes.sum::<u64>() <= (INDEXES.of(request.memory) / 2).max(FOOTER_PART) as u64;
        let index = |cursor: &Cursor| useful(cursor.chunk).filter(|_| fit);
        // Its dictionary's header tells how long its strings are.
        let start = |Cursor { chunk, leaf, .. }: &Cursor| {
            let asked = request.window_bytes.is_some() && chunk.is_opaque(leaf.physical.width()) && wanted.count > 16;
            asked.then(|| chunk.bytes.start..chunk.bytes.end.min(chunk.bytes.start + 48))
        };
        let source = self.context.source(cursors().filter_map(index).chain(cursors().filter_map(start)).collect())?;
        let mut bytes = 8.0 * self.lanes.len() as f64 * group.len() as f64;
        for lane in &mut self.lanes {
            for cursor in &mut lane.cursors {
                let (chunk, encoded) = (cursor.chunk, index(cursor).map(&source.read).transpose()?);
                cursor.index = encoded.and_then(|encoded| PageIndex::new(&encoded, chunk, group.len()));
                let entry = start(cursor).map(&source.read).transpose()?.and_then(|start| mean_entry(&start));
                let by_dictionary = entry.unwrap_or(0) as f64 * chunk.values as f64;
                bytes += by_dictionary.max(chunk.decoded(cursor.leaf.physical.width()) as f64);
            }
        }
        let by_bytes = request.window_bytes.map_or(f64::MAX, |most| most as f64 * group.len() as f64 / bytes.max(1.0));
        Ok(((request.memory / ROW_BYTES) as u64).min(by_bytes as u64).max(1))
    }

    fn announce(&self, window: Window) -> Result<Source> {
        let share = (window.row(window.places.len() - 1) + 1) as f64 / self.context.group.len() as f64;
        let mut ranges = Vec::new();
        for cursor in self.lanes.iter().flat_map(|lane| &lane.cursors) {
            cursor.announce(|rows| window.before(rows.start) < window.before(rows.end), share, &mut ranges);
        }
        self.context.source(ranges)
    }
}

/// Reads the window's cells of some columns in step, in batches that end where any of their pages does.
fn read_lanes(
    context: Context,
    source: &Source,
    window: Window,
    lanes: &mut [Lane],
    mut deliver: impl FnMut(usize, &[ArrayRef]) -> Result<()>,
) -> Result<()> {
    let (mut done, mut keep) = (0, Vec::new());
    let (mut batches, mut arrays) = (Vec::new(), Vec::new());
    while done < window.places.len() {
        let (first, mut reach, mut held) = (window.row(done), BATCH_VALUES, 0);
        for lane in lanes.iter_mut() {
            context.decode(lane.name, || {
                lane.cursors.iter_mut().try_for_each(|cursor| {
                    reach = reach.min(cursor.seek(source, first)?);
                    held += cursor.held();
                    source.admit("reading a page of each leaf", held)
                })
            })?;
        }
        let end = window.before(first + reach as u64);
        let (rows, span) = (end - done, (window.row(end - 1) + 1 - first) as usize);
        keep.clear();
        if rows < span {
            keep.extend((done..end).map(|at| (window.row(at) - first) as u32));
        }
        for lane in lanes.iter_mut() {
            arrays.push(context.decode(lane.name, || {
                batches.clear();
                for cursor in &mut lane.cursors {
                    batches.push(cursor.read(source, span, (rows < span).then_some(&keep))?);
                }
                lane.assembly.array(&mut batches, rows, source.largest)
            })?);
        }
        deliver(done, &arrays)?;
        arrays.clear();
        done = end;
    }
    Ok(())
}
