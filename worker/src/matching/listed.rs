//! The records of listed keys: matching only those, and under `--settle`, keeping what was seen of them.
//!
//! A sieve turns away most other records. What passes is sorted, and walked in step with the sorted list, so neither
//! has to fit in memory.

use super::duplicates;
use super::ledger::Ledger;
use crate::attempt::Attempt;
use crate::scatter::Scatter;
use crate::sorted::{Sorted, Sorter};
use shardiff_common::listed::{Entry, Kind};
use shardiff_common::memory::{listed, slot};
use shardiff_common::split::split_of;
use shardiff_common::staged::{self, KeyHash, Lane, Piece, Record};
use shardiff_common::tally::{SURVEYED, Tally, draw};
use shardiff_common::task::{Match, Outcome};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_values::hash::mix;
use std::ops::Range;

/// So many for each key let one unlisted record in as many pass.
const SIEVE_BITS: usize = 64;

pub fn sorted(attempt: &Attempt, pieces: &[Piece]) -> Result<Sorted<Entry>> {
    let mut sorter = Sorter::new(attempt.reserve(listed::SORT)?, staged::bytes(pieces));
    attempt.context.exchange.each_chunk(pieces, attempt.share(slot::CHUNKS), |chunk| {
        attempt.go_on()?;
        sorter.extend(bytemuck::cast_slice(&chunk))
    })?;
    sorter.finish()
}

/// A list's keys in order, each with its records.
struct Walk<'a> {
    attempt: &'a Attempt<'a>,
    entries: Sorted<Entry>,
    next: usize,
    records: Sides<Sorted<Record>>,
    /// Of the key in hand: its distinct entries, and where its records are.
    own: Vec<Entry>,
    rows: Sides<Range<usize>>,
}

impl<'a> Walk<'a> {
    fn new(attempt: &'a Attempt, task: &Match, lanes: &[Lane]) -> Result<Self> {
        let mut entries = sorted(attempt, &task.listed(lanes))?;
        let memory = attempt.reserve(listed::SIEVE)?;
        let mut sieve = vec![0u8; (entries.len() * SIEVE_BITS / 8).min(memory.bytes()).max(1)];
        let bits = (sieve.len() as u64 * 8).min(1 << 32);
        let mark = |(_, rest): KeyHash| {
            let bit = (u64::from(rest) * bits) >> 32;
            ((bit / 8) as usize, 1u8 << (bit % 8))
        };
        for at in 0..entries.len() {
            entries.get(at)?.map(|entry| mark(entry.key_hash())).into_iter().for_each(|(at, bit)| sieve[at] |= bit);
        }
        let records = Sides::try_new(|side| {
            let mut sorter = Sorter::new(attempt.reserve(listed::SORT)?, staged::bytes(task.records()[side]));
            attempt.context.exchange.each_chunk(task.records()[side], attempt.share(slot::CHUNKS), |chunk| {
                attempt.go_on()?;
                bytemuck::cast_slice::<_, Record>(&chunk).iter().try_for_each(|record| {
                    let (at, bit) = mark(record.key_hash());
                    if sieve[at] & bit == 0 { Ok(()) } else { sorter.extend(&[*record]) }
                })
            })?;
            sorter.finish()
        })?;
        Ok(Self { attempt, entries, next: 0, records, own: Vec::new(), rows: Sides::default() })
    }

    /// Takes the next key in hand, and returns what each side holds for it now.
    fn step(&mut self) -> Result<Option<Entry>> {
        self.attempt.go_on()?;
        let Some(key) = self.entries.get(self.next)?.map(Entry::key_hash) else { return Ok(None) };
        self.own.clear();
        while let Some(&entry) = self.entries.get(self.next)?.filter(|entry| entry.key_hash() == key) {
            self.next += 1;
            self.own.extend(Some(entry).filter(|entry| self.own.last() != Some(entry)));
        }
        let held = Sides::try_new(|side| {
            let (records, mut at, mut sum) = (&mut self.records[side], self.rows[side].end, 0u64);
            while records.get(at)?.is_some_and(|record| record.key_hash() < key) {
                at += 1;
            }
            let start = at;
            while let Some(record) = records.get(at)?.filter(|record| record.key_hash() == key) {
                // A row that is all key has the hash 0, and must not look like no row.
                (at, sum) = (at + 1, sum.wrapping_add(mix(!record.hash)));
            }
            self.rows[side] = start..at;
            Ok::<_, Error>(sum)
        })?;
        Ok(Some(Entry::new(key, Kind::Seen, held.source, held.target)))
    }

    fn has(&self, kind: Kind) -> bool {
        self.own.iter().any(|entry| entry.is(kind))
    }

    fn seen(&self) -> impl Iterator<Item = &Entry> {
        self.own.iter().filter(|entry| entry.is(Kind::Seen))
    }
}

/// Matches the rows of the listed keys that have not settled. Returns the counts that the scan could not make.
pub fn classify(attempt: &Attempt, task: &Match, ledger: &mut Ledger) -> Result<Tally> {
    let (mut walk, mut tally) = (Walk::new(attempt, task, &[Lane::KEYS])?, Tally::default());
    let mut kept = Sides::try_new(|side| {
        attempt.reserve(listed::SORT).map(|memory| Sorter::new(memory, walk.records[side].len() as u64 * Record::BYTES))
    })?;
    while let Some(now) = walk.step()? {
        tally.absent_keys += u64::from(walk.has(Kind::Listed) && walk.rows.all(Range::is_empty));
        if walk.seen().any(|earlier| earlier.source == now.target) {
            continue;
        }
        for side in Side::BOTH {
            for at in walk.rows[side].clone() {
                let Some(&record) = walk.records[side].get(at)? else { break };
                kept[side].extend(&[record])?;
                let counts = &mut tally.sides[side];
                (counts.staged, counts.classified) = (counts.staged + 1, counts.classified + 1);
                counts.null_keys += u64::from(walk.own[0].has_null());
                counts.splits.entry(split_of(record.position)).or_default().rows += 1;
                if side == Side::Source {
                    tally.drawn.offer(draw(record.position), record.position, SURVEYED);
                }
            }
        }
    }
    drop(walk);
    for side in Side::BOTH {
        tally.sides[side].sifted = staged::bytes(task.records()[side]) / Record::BYTES;
    }
    duplicates::classify(Sides { source: kept.source.finish()?, target: kept.target.finish()? }, ledger)?;
    Ok(tally)
}

/// The review stage: lists the keys that still differ, each with all that has been seen of it.
pub fn review(attempt: &Attempt, task: &Match) -> Result<Outcome> {
    let (mut walk, mut tally) = (Walk::new(attempt, task, &[Lane::KEYS, Lane::DIFFERING])?, Tally::default());
    let mut left = Scatter::of_entries(attempt, Lane::KEYS)?;
    while let Some(now) = walk.step()? {
        if !walk.has(Kind::Differing) {
            continue;
        } else if walk.rows.all(Range::is_empty) {
            return Err(Error::internal("a key that differs has no record"));
        }
        let mut has_moved = false;
        for earlier in walk.seen().filter(|earlier| **earlier != now) {
            has_moved = true;
            left.push(*earlier)?;
        }
        left.push(now)?;
        *(if has_moved { &mut tally.moving_keys } else { &mut tally.stuck_keys }) += 1;
    }
    Ok(Outcome::new(tally, left.finish()?))
}
