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

type Key = (u64, u32);

struct Cursor {
    records: Sides<Sorted<Record>>,
    at: Sides<usize>,
}

impl Cursor {
    #[inline]
    fn head(&mut self, side: Side) -> Result<Option<Record>> {
        self.records[side].get(self.at[side])
    }

    #[inline]
    fn record(&mut self, side: Side, at: usize) -> Result<Record> {
        self.records[side].get(at)?.ok_or_else(|| Error::internal("a sorted record is gone"))
    }

    #[inline]
    fn least(&mut self) -> Result<Option<(Key, u64)>> {
        let heads = [self.head(Side::Source)?, self.head(Side::Target)?];
        Ok(heads.into_iter().flatten().map(|record| ((record.key, record.key_rest), record.hash)).min())
    }

    /// Steps over the copies of the key's next row, and returns where they are on each side.
    #[inline]
    fn copies(&mut self, key: Key) -> Result<Option<Sides<Range<usize>>>> {
        let Some(row) = self.least()?.filter(|(least, _)| *least == key) else { return Ok(None) };
        let copies = Sides::try_new(|side| {
            let start = self.at[side];
            while self.head(side)?.is_some_and(|record| ((record.key, record.key_rest), record.hash) == row) {
                self.at[side] += 1;
            }
            Ok::<_, Error>(start..self.at[side])
        })?;
        Ok(Some(copies))
    }
}

pub fn classify(records: Sides<Sorted<Record>>, ledger: &mut Ledger) -> Result<()> {
    let mut cursor = Cursor { records, at: Sides::default() };
    // For each side, its latest key that the other lacks.
    let mut unmatched: Sides<Option<(u64, Position)>> = Sides::default();
    while let Some((key, _)) = cursor.least()? {
        let start = cursor.at;
        let (mut rows_left, mut last_left) = (Sides::<usize>::default(), Sides::<Range<usize>>::default());
        let mut earliest = Sides::new(|_| Position::MAX);
        while let Some(copies) = cursor.copies(key)? {
            let equal = copies.source.len().min(copies.target.len());
            for side in Side::BOTH.into_iter().filter(|&side| !copies[side].is_empty()) {
                earliest[side] = earliest[side].min(cursor.record(side, copies[side].start)?.position);
                if copies[side].len() > equal {
                    rows_left[side] += 1;
                    last_left[side] = copies[side].start + equal..copies[side].end;
                }
            }
        }
        let counts = Sides::new(|side| (cursor.at[side] - start[side]) as u64);
        ledger.key(counts, earliest)?;
        if let Some(side) = Side::BOTH.into_iter().find(|side| counts[side.other()] == 0) {
            unmatched[side] = Some((key.0 & LOOSE_BITS, earliest[side]));
            if let (Some((a, source)), Some((b, target))) = (unmatched.source, unmatched.target)
                && a == b
            {
                ledger.near(source, target);
                unmatched = Sides::default();
            }
        }

        let paired =
            if rows_left.all(|rows| *rows == 1) { last_left.source.len().min(last_left.target.len()) } else { 0 };
        for nth in 0..paired {
            let pair = Sides::try_new(|side| cursor.record(side, last_left[side].start + nth))?;
            ledger.pair(&pair.source, &pair.target, 0)?;
        }
        cursor.at = start;
        while let Some(copies) = cursor.copies(key)? {
            let equal = copies.source.len().min(copies.target.len());
            ledger.tally.equal += equal as u64;
            for side in Side::BOTH {
                for at in copies[side].start + equal + paired..copies[side].end {
                    ledger.lone(side, &cursor.record(side, at)?, 0, at > copies[side].start)?;
                }
            }
        }
    }
    Ok(())
}
