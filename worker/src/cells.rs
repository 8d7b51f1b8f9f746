//! The target's cells on their way from fetch to compare. A batch is its rows' [`Want`]s, then the round's columns.
//! A group's rows in one object are in the order of their partners.

use crate::attempt::Attempt;
use crate::sorted::Sorted;
use crate::{batches, order};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray};
use shardiff_common::memory::{Reservation, reread};
use shardiff_common::split::Position;
use shardiff_common::staged::{self, Lane, Piece, Want, group_of};
use shardiff_common::task::Reread;
use shardiff_common::{Error, Result};
use shardiff_storage::Spill;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

fn wants_of(batch: &[ArrayRef]) -> &[Want] {
    bytemuck::cast_slice(&batch[0].as_fixed_size_binary().value_data()[..batch[0].len() * size_of::<Want>()])
}

/// The rows of a batch whose partners are in a range.
fn within(batch: &[ArrayRef], partners: &Range<Position>) -> Range<u32> {
    let before = |position| wants_of(batch).partition_point(|want| want.partner() < position) as u32;
    before(partners.start)..before(partners.end)
}

/// A group's rows in one object are cut into up to this many batches, so that a reader can take some and leave the rest.
const BATCHES: usize = 8;
/// Smaller batches would cost more in headers and index entries than they save.
const LEAST_BATCH_BYTES: usize = 128 << 10;

pub struct Writer<'a> {
    attempt: &'a Attempt<'a>,
    task: &'a Reread,
    pending: Vec<Vec<ArrayRef>>,
    pending_bytes: usize,
    objects: Vec<Piece>,
    memory: Reservation,
}

impl<'a> Writer<'a> {
    pub fn new(attempt: &'a Attempt, task: &'a Reread) -> Result<Self> {
        let memory = attempt.reserve(reread::CELLS)?;
        Ok(Self { attempt, task, pending: Vec::new(), pending_bytes: 0, objects: Vec::new(), memory })
    }

    pub fn push(&mut self, wants: &[Want], columns: &[ArrayRef]) -> Result<()> {
        if wants.is_empty() {
            return Ok(());
        }
        let wants =
            FixedSizeBinaryArray::try_new(size_of::<Want>() as i32, bytemuck::cast_slice::<_, u8>(wants).into(), None)?;
        let batch = [&[Arc::new(wants) as ArrayRef], columns].concat();
        self.pending_bytes += batches::bytes(&batch);
        self.pending.push(batch);
        if self.pending_bytes >= self.attempt.object_bytes(self.memory.bytes()) { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let batch = batches::concat_columns(std::mem::take(&mut self.pending))?;
        let bytes = std::mem::take(&mut self.pending_bytes);
        let (mut object, mut ends) = (Vec::with_capacity(bytes * 9 / 8), Vec::new());
        let mut order: Vec<_> = wants_of(&batch).iter().map(|want| want.partner()).zip(0u32..).collect();
        order::by_position(&mut order, |(partner, _)| *partner);
        let (groups, least_rows) = (&self.task.groups.source, (LEAST_BATCH_BYTES * order.len()).div_ceil(bytes));
        let mut rest = &order[..];
        while let Some(group) = rest.first().map(|(partner, _)| group_of(groups, *partner)) {
            let rows;
            (rows, rest) = rest.split_at(rest.partition_point(|(partner, _)| group_of(groups, *partner) == group));
            for rows in rows.chunks(rows.len().div_ceil((rows.len() / least_rows).clamp(1, BATCHES))) {
                batches::encode(&batches::take(&batch, rows.iter().map(|(_, row)| *row))?, &mut object)?;
                ends.push((group as u32, object.len()));
            }
        }
        drop(batch);
        self.objects.push(self.attempt.stage(Lane::cells(self.task.round), object, &ends)?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Piece>> {
        if !self.pending.is_empty() {
            self.flush()?;
        }
        Ok(self.objects)
    }
}

/// A batch that spans a cut between two ranges is read for both. If that would read everything this many times more,
/// it costs less to sort the cells out into a file.
const REREADS: usize = 3;

/// The staged cells of one group, in the order of their partners. A group that is larger than its memory is taken
/// one range of partners at a time.
pub struct Reader<'a> {
    attempt: &'a Attempt<'a>,
    /// The batches that have rows still to come.
    pieces: Vec<Piece>,
    /// The ranges that are still to come.
    ranges: VecDeque<Range<Position>>,
    /// If there are many, each one's batches in a file.
    spilled: Option<(Spill, VecDeque<Vec<Range<u64>>>)>,
    batches: Vec<Vec<ArrayRef>>,
    /// The loaded rows that are still to come: the partner's position, the batch and the row.
    order: VecDeque<(Position, u32, u32)>,
    _memory: Reservation,
}

impl<'a> Reader<'a> {
    /// `partners` are the source's wants, which show where to cut the rows into ranges that fit.
    pub fn new(
        attempt: &'a Attempt,
        pieces: &[Piece],
        partners: &mut Sorted<Want>,
        memory: Reservation,
    ) -> Result<Self> {
        let bytes = staged::bytes(pieces) as usize + 2 * partners.len() * size_of::<(Position, u32, u32)>();
        let count = bytes.div_ceil(memory.bytes()).min(partners.len());
        let cuts =
            (1..count).map(|nth| Ok(partners.get(nth * partners.len() / count)?.map_or(0, |want| want.position)));
        let cuts = cuts.collect::<Result<Vec<_>>>()?;
        let ranges =
            [0].iter().chain(&cuts).zip(cuts.iter().chain(&[Position::MAX])).map(|(from, to)| *from..*to).collect();
        let (pieces, batches, order) = (pieces.to_vec(), Vec::new(), VecDeque::new());
        let mut reader = Self { attempt, pieces, ranges, spilled: None, batches, order, _memory: memory };
        let batches: usize = reader.pieces.iter().map(|piece| piece.chunks.len()).sum();
        if cuts.len() * reader.pieces.len() > REREADS * batches {
            reader.spill()?;
        }
        Ok(reader)
    }

    fn spill(&mut self) -> Result<()> {
        let (spill, mut places, mut encoded) = (Spill::new()?, vec![Vec::new(); self.ranges.len()], Vec::new());
        self.each_batch(&self.pieces, |batch| {
            for (range, places) in self.ranges.iter().zip(&mut places) {
                let rows = within(&batch, range);
                if !rows.is_empty() {
                    encoded.clear();
                    batches::encode(&batches::take(&batch, rows)?, &mut encoded)?;
                    places.push(spill.append(&encoded)?);
                }
            }
            Ok(())
        })?;
        self.spilled = Some((spill, places.into()));
        Ok(())
    }

    fn each_batch(&self, pieces: &[Piece], mut take: impl FnMut(Vec<ArrayRef>) -> Result<()>) -> Result<()> {
        self.attempt.context.exchange.each_chunk(pieces, self.attempt.share(reread::CELLS), |chunk| {
            self.attempt.go_on()?;
            take(batches::decode(chunk)?)
        })
    }

    fn load(&mut self, range: Range<Position>) -> Result<Vec<Vec<ArrayRef>>> {
        if let Some((spill, places)) = &mut self.spilled {
            return places.pop_front().into_iter().flatten().map(|place| batches::decode(spill.read(place)?)).collect();
        }
        let (mut loaded, mut open) = (Vec::new(), std::mem::take(&mut self.pieces));
        // The last range takes all that is left. Before it, each piece is read up to its batch that passes the end.
        while !open.is_empty() {
            let reach = |piece: &Piece| if self.ranges.is_empty() { piece.chunks.len() } else { 1 };
            let heads: Vec<_> = open.iter().map(|piece| piece.slice(0..reach(piece))).collect();
            let mut passes = Vec::new();
            self.each_batch(&heads, |batch| {
                let rows = within(&batch, &range);
                passes.push((rows.end as usize) < batch[0].len());
                if rows.len() == batch[0].len() {
                    loaded.push(batch);
                } else if !rows.is_empty() {
                    loaded.push(batches::take(&batch, rows)?.iter().map(batches::compact).collect::<Result<_>>()?);
                }
                Ok(())
            })?;
            for (piece, passes) in std::mem::take(&mut open).into_iter().zip(passes) {
                if passes {
                    self.pieces.push(piece);
                } else if reach(&piece) < piece.chunks.len() {
                    open.push(piece.slice(1..piece.chunks.len()));
                }
            }
        }
        Ok(loaded)
    }

    fn sort(&mut self) {
        let mut order = Vec::from(std::mem::take(&mut self.order));
        order.reserve_exact(self.batches.iter().map(|batch| batch[0].len()).sum());
        for (batch, number) in self.batches.iter().zip(0..) {
            order.extend(wants_of(batch).iter().zip(0..).map(|(want, row)| (want.partner(), number, row)));
        }
        order::by_position(&mut order, |(partner, ..)| *partner);
        self.order = order.into();
    }

    /// The next rows, at least one and at most `rows`.
    pub fn next(&mut self, rows: usize) -> Result<(Vec<Want>, Vec<ArrayRef>)> {
        while self.order.is_empty() {
            self.batches.clear();
            let range =
                self.ranges.pop_front().ok_or_else(|| Error::internal("a pair's target cells were not staged"))?;
            self.batches = self.load(range)?;
            self.sort();
        }
        let rows = self.order.drain(..rows.min(self.order.len()));
        let rows: Vec<_> = rows.map(|(_, batch, row)| (batch as usize, row as usize)).collect();
        let wants: Vec<_> = self.batches.iter().map(|batch| wants_of(batch)).collect();
        let columns = (1..self.batches[0].len()).map(|column| {
            let pieces: Vec<&dyn Array> = self.batches.iter().map(|batch| batch[column].as_ref()).collect();
            Ok(arrow_select::interleave::interleave(&pieces, &rows)?)
        });
        Ok((rows.iter().map(|&(batch, row)| wants[batch][row]).collect(), columns.collect::<Result<_>>()?))
    }
}
