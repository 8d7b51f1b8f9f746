//! The scan of tables that are in about one order. Equal rows meet here, and are staged as one key and not two records.
//!
//! Which rows meet changes no answer: all others are staged as a scan stages them, and the match has the job done again
//! if the key of a pair that met occurs anywhere else.

use crate::attempt::Attempt;
use crate::scan;
use crate::scatter::Scatter;
use shardiff_common::memory::walk;
use shardiff_common::split::Position;
use shardiff_common::staged::{Lane, Met, Record};
use shardiff_common::task::{Outcome, Walk};
use shardiff_common::{Result, Side, Sides};
use std::collections::HashMap;

/// So many missing rows in a row are stepped over at once.
const LOOK_AHEAD: usize = 16;
/// After a longer gap the walk finds its place again at the next landmark, which one key in so many is.
const LANDMARKS: u32 = 256;
/// No row has this position. It marks a record whose partner has come.
const TAKEN: Position = Position::MAX;

pub fn run(attempt: &Attempt, task: &Walk) -> Result<Outcome> {
    let (buckets, memory) = (attempt.job.buckets, attempt.reserve(walk::HELD)?);
    let by_bucket = (buckets as usize, |met: &Met| met.bucket(buckets));
    let mut met = Scatter::new(attempt, Lane::MET, walk::MET, Some(by_bucket))?;
    let mut others = Sides::try_new(|side| scan::staging(attempt, side, walk::RECORDS))?;
    let mut held = Held::new(memory.bytes() / size_of::<Record>());
    let mut outcome = scan::read(attempt, Side::Source, &task.source, |record| match held.keep(record) {
        true => Ok(()),
        false => others.source.push(record),
    })?;
    let target = scan::read(attempt, Side::Target, &task.target, |record| match held.take(&record) {
        true => met.push(Met::of(&record)),
        false => others.target.push(record),
    })?;
    held.left().try_for_each(|record| others.source.push(record))?;

    outcome.tally.merge(target.tally, attempt.job.samples);
    let receipt = &mut outcome.receipt;
    receipt.objects = [met.finish()?, others.source.finish()?, others.target.finish()?].concat();
    receipt.target_extents = target.receipt.extents;
    receipt.unproved |= target.receipt.unproved;
    receipt.new_columns.extend(target.receipt.new_columns);
    Ok(outcome)
}

/// The source's records in their order, and where among them the target's next row is expected.
struct Held {
    records: Vec<Record>,
    landmarks: HashMap<u64, usize>,
    next: usize,
}

impl Held {
    fn new(capacity: usize) -> Self {
        Self { records: Vec::with_capacity(capacity), landmarks: HashMap::new(), next: 0 }
    }

    /// False if there is no room.
    #[inline(always)]
    fn keep(&mut self, record: Record) -> bool {
        if self.records.len() == self.records.capacity() {
            return false;
        }
        if record.key_rest.is_multiple_of(LANDMARKS) {
            self.landmarks.insert(record.key, self.records.len());
        }
        self.records.push(record);
        true
    }

    /// Takes out a record that equals this one of the target's, if one is where it is looked for.
    #[inline(always)]
    fn take(&mut self, record: &Record) -> bool {
        let is_next = self.records.get(self.next).is_some_and(|held| Met::of(held) == Met::of(record));
        if !is_next && !self.seek(Met::of(record)) {
            return false;
        }
        let held = &mut self.records[self.next];
        self.next += 1;
        let equal = held.hash == record.hash && held.position != TAKEN;
        if equal {
            held.position = TAKEN;
        }
        equal
    }

    /// Moves to the record with this key, if it is near or a landmark.
    #[cold]
    fn seek(&mut self, key: Met) -> bool {
        let landmark = key.key_rest.is_multiple_of(LANDMARKS).then(|| self.landmarks.get(&{ key.key }).copied());
        let mut places = (self.next..self.records.len()).take(LOOK_AHEAD).chain(landmark.flatten());
        places.find(|&at| Met::of(&self.records[at]) == key).map(|at| self.next = at).is_some()
    }

    fn left(self) -> impl Iterator<Item = Record> {
        self.records.into_iter().filter(|record| record.position != TAKEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_values::hash::mix;

    fn record(id: u64, hash: u64) -> Record {
        Record { key: mix(id), key_rest: mix(!id) as u32, hash, position: id }
    }

    #[test]
    fn it_finds_its_place_after_gaps_and_takes_each_equal_record_once() {
        let mut held = Held::new(20_000);
        assert!((0..20_000).all(|id| held.keep(record(id, 1))) && !held.keep(record(0, 1)));
        let ids =
            (0..100).chain(110..200).chain(50_000..50_100).chain(200..300).chain(10_000..20_000).chain(300..9_000);
        let met = ids.filter(|&id| held.take(&record(id, 1 + u64::from(id == 7)))).count();
        assert!((17_000..18_990).contains(&met), "{met}");
        assert!(!(0..7).chain(8..100).chain(110..300).any(|id| held.take(&record(id, 1))));
        let left: Vec<_> = held.left().map(|record| record.position).collect();
        assert_eq!((left.len() + met, &left[..3]), (20_000, &[7, 100, 101][..]));
    }
}
