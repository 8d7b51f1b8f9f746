//! The general path, for keys that are repeated or on one side only. It holds no more for a key that occurs a billion
//! times than for one that occurs once.
//!
//! Within a key, equal rows cancel one for one, earliest first. If what is left on each side is copies of one row,
//! those pair one for one. All else is lone.

use super::ledger::Ledger;
use crate::sorted::Sorted;
use shardiff_common::split::Position;
use shardiff_common::staged::{LOOSE_BITS, Record};
use shardiff_common::{Error, Result, Side, Sides};
use std::ops::Range;

/// A record's 96 bits of key.
type Key = u128;

/// Above every key.
const END: Key = Key::MAX;

/// One side's records, and the key and hash of the next.
struct Cursor {
    records: Sorted<Record>,
    at: usize,
    key: Key,
    hash: u64,
}

impl Cursor {
    #[inline(always)]
    fn seek(&mut self, at: usize) -> Result<()> {
        let next = self.records.get(at)?;
        (self.at, self.hash) = (at, next.map_or(0, |record| record.hash));
        self.key = next.map_or(END, |record| Key::from(record.key) << 32 | Key::from(record.key_rest));
        Ok(())
    }

    #[inline(always)]
    fn record(&mut self, at: usize) -> Result<&Record> {
        self.records.get(at)?.ok_or_else(|| Error::internal("a sorted record is gone"))
    }

    /// Steps over the copies of one row, and returns where they are.
    #[inline(always)]
    fn pass(&mut self, row: (Key, u64)) -> Result<Range<usize>> {
        let start = self.at;
        while (self.key, self.hash) == row {
            self.seek(self.at + 1)?;
        }
        Ok(start..self.at)
    }
}

/// Steps over the copies of the key's next row on both sides.
#[inline(always)]
fn copies(Sides { source, target }: &mut Sides<Cursor>, key: Key) -> Result<Option<Sides<Range<usize>>>> {
    let row = (source.key, source.hash).min((target.key, target.hash));
    Ok(if row.0 == key { Some(Sides { source: source.pass(row)?, target: target.pass(row)? }) } else { None })
}

/// Finds keys that one side lacks and that differ from one of its own only in case or outer spaces.
#[derive(Default)]
struct Near(Sides<Option<(u64, Position)>>);

impl Near {
    #[inline(always)]
    fn see(&mut self, side: Side, key: Key, position: Position, ledger: &mut Ledger) {
        self.0[side] = Some(((key >> 32) as u64 & LOOSE_BITS, position));
        if let (Some((a, source)), Some((b, target))) = (self.0.source, self.0.target)
            && a == b
        {
            ledger.near(source, target);
            *self = Self::default();
        }
    }
}

pub fn classify(records: Sides<Sorted<Record>>, ledger: &mut Ledger) -> Result<()> {
    let (mut cursors, mut near) =
        (records.map(|records| Cursor { records, at: 0, key: END, hash: 0 }), Near::default());
    Side::BOTH.into_iter().try_for_each(|side| cursors[side].seek(0))?;
    loop {
        let side = if cursors.source.key <= cursors.target.key { Side::Source } else { Side::Target };
        let (key, at) = (cursors[side].key, cursors[side].at);
        if key == END {
            return Ok(());
        }
        cursors[side].seek(at + 1)?;
        if cursors.source.key != key && cursors.target.key != key {
            // Nearly every key that comes here has this one row.
            let record = cursors[side].record(at)?;
            near.see(side, key, record.position, ledger);
            ledger.lone(side, record, 0, false)?;
        } else {
            cursors[side].seek(at)?;
            repeated(&mut cursors, key, &mut near, ledger)?;
        }
    }
}

/// One pass over a key's rows finds what would be left of them, and a second gives each its status.
fn repeated(cursors: &mut Sides<Cursor>, key: Key, near: &mut Near, ledger: &mut Ledger) -> Result<()> {
    let start = cursors.as_ref().map(|cursor| cursor.at);
    let (mut rows_left, mut last_left) = (Sides::<usize>::default(), Sides::<Range<usize>>::default());
    let (mut earliest, mut distinct) = (Sides::new(|_| Position::MAX), 0);
    while let Some(copies) = copies(cursors, key)? {
        distinct += 1;
        let equal = copies.source.len().min(copies.target.len());
        for side in Side::BOTH.into_iter().filter(|&side| !copies[side].is_empty()) {
            earliest[side] = earliest[side].min(cursors[side].record(copies[side].start)?.position);
            if copies[side].len() > equal {
                rows_left[side] += 1;
                last_left[side] = copies[side].start + equal..copies[side].end;
            }
        }
    }
    let counts = Sides::new(|side| (cursors[side].at - start[side]) as u64);
    ledger.key(counts, earliest)?;
    let undecided = distinct > 1 && counts.any(|rows| *rows > 1) && rows_left.any(|rows| *rows > 0);
    ledger.tally.undecided_keys += u64::from(undecided && ledger.by_lines());
    if let Some(side) = Side::BOTH.into_iter().find(|side| counts[side.other()] == 0) {
        near.see(side, key, earliest[side], ledger);
    }

    let paired = if rows_left.all(|rows| *rows == 1) { last_left.source.len().min(last_left.target.len()) } else { 0 };
    for nth in 0..paired {
        let Sides { source, target } = cursors;
        ledger.pair(source.record(last_left.source.start + nth)?, target.record(last_left.target.start + nth)?, 0)?;
    }
    Side::BOTH.into_iter().try_for_each(|side| cursors[side].seek(start[side]))?;
    while let Some(copies) = copies(cursors, key)? {
        let equal = copies.source.len().min(copies.target.len());
        ledger.tally.equal += equal as u64;
        for side in Side::BOTH {
            for at in copies[side].start + equal + paired..copies[side].end {
                ledger.lone(side, cursors[side].record(at)?, 0, at > copies[side].start)?;
            }
        }
    }
    Ok(())
}
