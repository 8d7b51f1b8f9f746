//! The copy that a scan keeps of a split that cannot be read again: the rows' places, then the job's columns.

use crate::attempt::Attempt;
use crate::batches;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, UInt64Array};
use shardiff_common::memory::{Reservation, scan, slot};
use shardiff_common::staged::{Lane, Piece, Spool};
use shardiff_common::{Error, Result};
use std::sync::Arc;

/// A fetch reads whole chunks, so small ones waste less.
const CHUNK: usize = 1 << 20;

pub struct Spooler<'a> {
    attempt: &'a Attempt<'a>,
    split: u32,
    pending: Vec<Vec<ArrayRef>>,
    pending_bytes: usize,
    last: u64,
    object: Vec<u8>,
    ends: Vec<(u32, usize)>,
    lasts: Vec<u64>,
    spools: Vec<Spool>,
    memory: Reservation,
}

impl<'a> Spooler<'a> {
    pub fn new(attempt: &'a Attempt, split: u32) -> Result<Self> {
        let (pending, object, ends, lasts, spools) = Default::default();
        let memory = attempt.reserve(scan::SPOOL_OBJECT)?;
        Ok(Self { attempt, split, pending, pending_bytes: 0, last: 0, object, ends, lasts, spools, memory })
    }

    pub fn push(&mut self, places: &[u64], columns: impl Iterator<Item = ArrayRef>) -> Result<()> {
        let batch: Vec<_> =
            [Arc::new(UInt64Array::from(places.to_vec())) as ArrayRef].into_iter().chain(columns).collect();
        self.pending_bytes += batches::bytes(&batch);
        self.pending.push(batch);
        self.last = places.last().copied().unwrap_or(self.last);
        if self.pending_bytes >= CHUNK { self.flush(self.attempt.object_bytes(self.memory.bytes())) } else { Ok(()) }
    }

    /// Ends the chunk, and the object too if it has reached `full` bytes.
    fn flush(&mut self, full: usize) -> Result<()> {
        if !self.pending.is_empty() {
            self.object.reserve((full + 2 * self.pending_bytes).saturating_sub(self.object.len()));
            batches::encode(&batches::concat_columns(std::mem::take(&mut self.pending))?, &mut self.object)?;
            self.ends.push((0, self.object.len()));
            self.lasts.push(self.last);
            self.pending_bytes = 0;
        }
        if self.object.len() >= full {
            let object =
                self.attempt.stage(Lane::SPOOL, std::mem::take(&mut self.object), &std::mem::take(&mut self.ends))?;
            self.spools.push(Spool { split: self.split, object, lasts: std::mem::take(&mut self.lasts) });
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Spool>> {
        self.flush(1)?;
        Ok(self.spools)
    }
}

/// Gives `take` some of the job's `columns` for the rows at `places`.
pub fn read(
    attempt: &Attempt,
    spools: &[Spool],
    columns: &[usize],
    mut places: &[u64],
    mut take: impl FnMut(&[u64], Vec<ArrayRef>) -> Result<()>,
) -> Result<()> {
    let (mut pieces, mut wanted) = (Vec::<Piece>::new(), Vec::new());
    for spool in spools {
        for (at, last) in spool.lasts.iter().enumerate() {
            let here;
            (here, places) = places.split_at(places.partition_point(|place| place <= last));
            if here.is_empty() {
                continue;
            }
            wanted.push(here);
            let chunk = spool.object.slice(at..at + 1);
            match pieces.last_mut() {
                Some(piece) if piece.name == chunk.name && piece.range().end == chunk.start => {
                    piece.chunks.extend(chunk.chunks)
                }
                _ => pieces.push(chunk),
            }
        }
    }
    let mut wanted = wanted.into_iter();
    attempt.context.exchange.each_chunk(&pieces, attempt.share(slot::CHUNKS), |chunk| {
        let (batch, places) = (batches::decode(chunk)?, wanted.next().unwrap_or_default());
        let held = batch[0].as_primitive::<UInt64Type>().values();
        let rows = places.iter().map(|place| held.binary_search(place).map(|row| row as u32));
        let rows =
            rows.collect::<Result<Vec<_>, _>>().map_err(|_| Error::internal("a row is missing from the spool"))?;
        let columns: Vec<_> = columns.iter().map(|column| batch[column + 1].clone()).collect();
        take(places, batches::take(&columns, rows)?.iter().map(batches::compact).collect::<Result<_>>()?)
    })
}
