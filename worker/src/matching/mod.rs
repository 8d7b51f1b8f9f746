//! The match stage: cancel equal rows, count those with no partner, and ask for the unequal pairs.

mod duplicates;
mod known;
mod ledger;
mod listed;
mod met;
mod table;

pub use listed::review;

use crate::attempt::Attempt;
use crate::sorted::Sorter;
use bytes::Bytes;
use ledger::Ledger;
use shardiff_common::memory::{matching, slot};
use shardiff_common::staged::{self, Lane, Piece, Record};
use shardiff_common::task::{Match, Outcome, Shard};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_storage::Exchange;
use std::ops::Range;
use table::Table;

/// A bucket with more records than this is split by more bits of the key, so that its table stays in the cache.
const CACHED: usize = 64 << 10;

pub fn run(attempt: &Attempt, task: &Match) -> Result<Outcome> {
    let mut ledger = Ledger::new(attempt, &task.groups)?;
    let mut sifted = None;
    match task.shard.ok_or_else(|| Error::internal("a match has no shard"))? {
        _ if attempt.job.recheck.listed => sifted = Some(listed::classify(attempt, task, &mut ledger)?),
        Shard::Buckets(buckets) => by_key(attempt, task, buckets.start..buckets.end, &mut ledger)?,
        Shard::Rows(rows) => {
            let skip = Sides { source: rows.skip_source, target: rows.skip_target };
            by_position(attempt, task.records(), rows.start..rows.end, skip, &mut ledger)?
        }
    }
    if let Some(waiting) = ledger.waiting.take() {
        waiting.enter(attempt, task, &mut ledger)?;
    }
    let mut outcome = ledger.finish()?;
    sifted.into_iter().for_each(|counts| outcome.tally.merge(counts, attempt.job.samples));
    Ok(outcome)
}

fn by_key(attempt: &Attempt, task: &Match, buckets: Range<u32>, ledger: &mut Ledger) -> Result<()> {
    let (all, mut sizes) = ([&task.source[..], &task.target, &task.met].concat(), vec![0; buckets.len()]);
    for (chunk, span) in all.iter().flat_map(Piece::spans) {
        sizes[(chunk.part - buckets.start) as usize] += (span.end - span.start) as usize;
    }
    let (room, outsize) = (attempt.share(matching::READ), |size: usize| size > attempt.share(matching::BUCKET));
    let mut exchange = attempt.context.exchange.clone();
    if exchange.is_remote() && staged::worth_copying(all.len(), sizes.iter().sum::<usize>().div_ceil(room)) {
        exchange = exchange.copy(&all, room, || attempt.go_on())?;
    }
    let (mut table, mut first) = (Table::default(), buckets.start);
    while first < buckets.end {
        let (sizes, mut held) = (&sizes[(first - buckets.start) as usize..], 0);
        let fitting = sizes.iter().take_while(|&&size| {
            held += size;
            !outsize(size) && held <= room
        });
        let count = fitting.count();
        let shard = first..first + count.max(1) as u32;
        let held = if count == 0 {
            // A walk's keys are checked only in memory.
            ledger.tally.undecided_keys += staged::parts(&task.met, shard.clone()).len() as u64;
            on_disk(attempt, &exchange, &task.records().map(|pieces| staged::parts(pieces, shard.clone())), ledger)?;
            2 * attempt.share(matching::SORT)
        } else {
            in_memory(attempt, &exchange, &staged::parts(&all, shard.clone()), shard.clone(), &mut table, ledger)?;
            sizes[..count].iter().sum()
        };
        let peak = &mut attempt.metrics.borrow_mut().peak_index_bytes;
        *peak = (held as u64).max(*peak);
        first = shard.end;
    }
    Ok(())
}

fn in_memory(
    attempt: &Attempt,
    exchange: &Exchange,
    pieces: &[Piece],
    shard: Range<u32>,
    table: &mut Table,
    ledger: &mut Ledger,
) -> Result<()> {
    let (_memory, read) = (attempt.reserve(matching::READ)?, exchange.read(pieces)?);
    let mut buckets: Vec<Sides<Vec<&[Record]>>> = vec![Sides::default(); shard.len()];
    let (mut met, mut keys) = (vec![Vec::new(); shard.len()], met::Keys::default());
    for (piece, bytes) in pieces.iter().zip(&read) {
        for (chunk, span) in piece.spans() {
            let bytes = &bytes[(span.start - piece.start) as usize..(span.end - piece.start) as usize];
            let (bucket, side) = ((chunk.part - shard.start) as usize, piece.lane.side());
            if piece.lane == Lane::MET {
                met[bucket].push(bytemuck::cast_slice(bytes));
            } else {
                ledger.tally.sides[side].classified += bytes.len() as u64 / Record::BYTES;
                buckets[bucket][side].push(bytemuck::cast_slice(bytes));
            }
        }
    }
    for (bucket, met) in buckets.into_iter().zip(met) {
        attempt.go_on()?;
        keys.enter(&met, bucket.source.iter().chain(&bucket.target).copied().flatten(), ledger);
        let records: usize = bucket.source.iter().chain(&bucket.target).map(|records| records.len()).sum();
        if records <= CACHED {
            table.cancel(bucket.as_ref().map(Vec::as_slice), ledger)?;
            continue;
        }
        // The bucket took the key's top bits, and its lowest 16 would part keys that nearly pair.
        let count = (records * 2 / CACHED).next_power_of_two().min(1 << 12);
        let parts = bucket.map(|slices| {
            let each = slices.iter().map(|records| records.len()).sum::<usize>() / count;
            let mut parts: Vec<Vec<Record>> = (0..count).map(|_| Vec::with_capacity(each + each / 16)).collect();
            slices
                .into_iter()
                .flatten()
                .for_each(|record| parts[(record.key >> 16) as usize & (count - 1)].push(*record));
            parts
        });
        for (source, target) in parts.source.into_iter().zip(parts.target) {
            table.cancel(Sides { source: &[&source], target: &[&target] }, ledger)?;
        }
    }
    Ok(())
}

/// A bucket that does not fit, such as one that holds a hugely repeated key.
fn on_disk(attempt: &Attempt, exchange: &Exchange, pieces: &Sides<Vec<Piece>>, ledger: &mut Ledger) -> Result<()> {
    let sorted = Sides::try_new(|side| {
        let mut sorter = Sorter::new(attempt.reserve(matching::SORT)?, staged::bytes(&pieces[side]));
        exchange.each_chunk(&pieces[side], attempt.share(slot::CHUNKS), |chunk| {
            attempt.go_on()?;
            sorter.extend(bytemuck::cast_slice(&chunk))
        })?;
        sorter.finish().inspect(|sorted| ledger.tally.sides[side].classified += sorted.len() as u64)
    })?;
    duplicates::classify(sorted, ledger)
}

fn by_position(
    attempt: &Attempt,
    records: Sides<&[Piece]>,
    numbers: Range<u64>,
    skip: Sides<u64>,
    ledger: &mut Ledger,
) -> Result<()> {
    let mut streams = records.map(|pieces| Stream { attempt, pieces: pieces.to_vec(), bytes: Bytes::new() });
    for side in Side::BOTH {
        (0..skip[side]).try_for_each(|_| streams[side].next().map(drop))?;
    }
    for number in numbers {
        let pair = Sides::try_new(|side| streams[side].next())?;
        Side::BOTH.into_iter().for_each(|side| ledger.tally.sides[side].classified += u64::from(pair[side].is_some()));
        match (pair.source, pair.target) {
            (Some(source), Some(target)) => ledger.pair(&source, &target, number)?,
            (Some(source), None) => ledger.lone(Side::Source, &source, number, false)?,
            (None, Some(target)) => ledger.lone(Side::Target, &target, number, false)?,
            (None, None) => break,
        }
    }
    Ok(())
}

/// One side's records in row order.
struct Stream<'a> {
    attempt: &'a Attempt<'a>,
    pieces: Vec<Piece>,
    bytes: Bytes,
}

impl Stream<'_> {
    #[inline]
    fn next(&mut self) -> Result<Option<Record>> {
        if self.bytes.is_empty() && !self.pieces.is_empty() {
            self.attempt.go_on()?;
            let piece = self.pieces.remove(0);
            let room = piece.start + self.attempt.share(matching::STREAM) as u64;
            let fitting = piece.chunks.partition_point(|chunk| chunk.end <= room).max(1);
            if fitting < piece.chunks.len() {
                self.pieces.insert(0, piece.slice(fitting..piece.chunks.len()));
            }
            self.bytes = self.attempt.context.exchange.read(&[piece.slice(0..fitting)])?.remove(0);
        }
        let record = self.bytes.get(..size_of::<Record>()).map(bytemuck::pod_read_unaligned);
        bytes::Buf::advance(&mut self.bytes, record.map_or(0, |record: Record| size_of_val(&record)));
        Ok(record)
    }
}
