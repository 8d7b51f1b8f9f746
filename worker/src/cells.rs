//! The target's cells on their way from fetch to compare. A batch is its rows' [`Want`]s, then the round's columns.

use crate::attempt::Attempt;
use crate::batches;
use crate::sorted::Sorted;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray};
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

/// Calls `each` with every part that has rows in the batch, in order, and with those rows.
fn by_part(
    batch: &[ArrayRef],
    parts: usize,
    part_of: impl Fn(Position) -> usize,
    mut each: impl FnMut(usize, &[ArrayRef]) -> Result<()>,
) -> Result<()> {
    let mut rows = vec![Vec::new(); parts];
    wants_of(batch).iter().zip(0..).for_each(|(want, row)| rows[part_of(want.link)].push(row));
    let mut rows = rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    rows.try_for_each(|(part, rows)| each(part, &batches::take(batch, rows)?))
}

/// It holds a third of the attempt's memory at most.
pub struct Writer<'a> {
    attempt: &'a Attempt<'a>,
    task: &'a Reread,
    pending: Vec<Vec<ArrayRef>>,
    pending_bytes: usize,
    objects: Vec<Piece>,
}

impl<'a> Writer<'a> {
    pub fn new(attempt: &'a Attempt, task: &'a Reread) -> Self {
        Self { attempt, task, pending: Vec::new(), pending_bytes: 0, objects: Vec::new() }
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
        if self.pending_bytes >= self.attempt.object_bytes(self.attempt.memory / 16) { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let batch = batches::concat_columns(std::mem::take(&mut self.pending))?;
        let (mut object, mut ends) = (Vec::with_capacity(std::mem::take(&mut self.pending_bytes) * 9 / 8), Vec::new());
        let groups = &self.task.groups.source;
        by_part(
            &batch,
            groups.len(),
            |link| group_of(groups, link),
            |group, rows| {
                batches::encode(rows, &mut object)?;
                ends.push((group as u32, object.len()));
                Ok(())
            },
        )?;
        drop(batch);
        self.objects.push(self.attempt.stage(Lane::Cells(self.task.round), object, &ends)?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Piece>> {
        if !self.pending.is_empty() {
            self.flush()?;
        }
        Ok(self.objects)
    }
}

/// Up to this many ranges, reading the staged cells once for each costs less than sorting them out into a file.
const REREADS: usize = 4;

/// The staged cells of one group, in the order of their partners. It holds a third of the attempt's memory, so a
/// larger group is taken one range of partners at a time.
pub struct Reader<'a> {
    attempt: &'a Attempt<'a>,
    pieces: &'a [Piece],
    /// The ranges that are still to come.
    ranges: VecDeque<Range<Position>>,
    /// If there are many, each one's batches in a file.
    spilled: Option<(Spill, VecDeque<Vec<Range<u64>>>)>,
    batches: Vec<Vec<ArrayRef>>,
    /// The loaded rows that are still to come: the partner's position, the batch and the row.
    order: VecDeque<(Position, u32, u32)>,
}

impl<'a> Reader<'a> {
    /// `partners` are the source's wants, which show where to cut the rows into ranges that fit.
    pub fn new(attempt: &'a Attempt, pieces: &'a [Piece], partners: &mut Sorted<Want>) -> Result<Self> {
        let bytes = staged::bytes(pieces) as usize + 2 * partners.len() * size_of::<(Position, u32, u32)>();
        let count = bytes.div_ceil(attempt.memory / 3).min(partners.len());
        let cuts =
            (1..count).map(|nth| Ok(partners.get(nth * partners.len() / count)?.map_or(0, |want| want.position)));
        let cuts = cuts.collect::<Result<Vec<_>>>()?;
        let ranges =
            [0].iter().chain(&cuts).zip(cuts.iter().chain(&[Position::MAX])).map(|(from, to)| *from..*to).collect();
        let mut reader = Self { attempt, pieces, ranges, spilled: None, batches: Vec::new(), order: VecDeque::new() };
        if count > REREADS {
            let (spill, mut places, mut encoded) = (Spill::new()?, vec![Vec::new(); count], Vec::new());
            reader.each_batch(|batch| {
                by_part(
                    &batch,
                    count,
                    |link| cuts.partition_point(|cut| *cut <= link),
                    |range, rows| {
                        encoded.clear();
                        batches::encode(rows, &mut encoded)?;
                        places[range].push(spill.append(&encoded)?);
                        Ok(())
                    },
                )
            })?;
            reader.spilled = Some((spill, places.into()));
        }
        Ok(reader)
    }

    fn each_batch(&self, mut take: impl FnMut(Vec<ArrayRef>) -> Result<()>) -> Result<()> {
        self.attempt.context.exchange.each_chunk(self.pieces, self.attempt.memory / 16, |chunk| {
            self.attempt.go_on()?;
            take(batches::decode(chunk)?)
        })
    }

    fn load(&mut self, range: Range<Position>) -> Result<Vec<Vec<ArrayRef>>> {
        if let Some((spill, places)) = &mut self.spilled {
            return places.pop_front().into_iter().flatten().map(|place| batches::decode(spill.read(place)?)).collect();
        }
        let mut loaded = Vec::new();
        self.each_batch(|batch| {
            if range == (0..Position::MAX) {
                loaded.push(batch);
                return Ok(());
            }
            let rows = wants_of(&batch).iter().zip(0..).filter(|(want, _)| range.contains(&{ want.link }));
            loaded.push(
                batches::take(&batch, rows.map(|(_, row)| row))?.iter().map(batches::compact).collect::<Result<_>>()?,
            );
            Ok(())
        })?;
        Ok(loaded)
    }

    fn sort(&mut self) {
        let mut order = Vec::from(std::mem::take(&mut self.order));
        order.reserve_exact(self.batches.iter().map(|batch| batch[0].len()).sum());
        for (batch, number) in self.batches.iter().zip(0..) {
            order.extend(wants_of(batch).iter().zip(0..).map(|(want, row)| (want.link, number, row)));
        }
        radsort::sort_by_key(&mut order, |(link, ..)| *link);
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
