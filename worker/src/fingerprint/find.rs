//! The match stage against a fingerprint. The sums have told which rows differ, and this finds where the table has them.
//! The fingerprint's rows are the table's, less and plus those, so it also counts both sides' duplicated keys.

use crate::attempt::Attempt;
use crate::scatter::Wants;
use crate::sorted::{Sorted, Sorter};
use shardiff_common::fingerprint::Surplus;
use shardiff_common::job::Digest;
use shardiff_common::memory::{matching, slot};
use shardiff_common::split::{Position, split_of};
use shardiff_common::staged::{self, Lane, Record, Want};
use shardiff_common::tally::{self, Tally};
use shardiff_common::task::{Match, Outcome};
use shardiff_common::{Error, Result, Side, Sides};

/// In place of a want's hash, for a changed row whose partner is in the fingerprint. No tag is so large.
const CHANGED: u64 = u64::MAX;

/// Whether a row that is wanted by itself is a changed one all the same.
pub fn is_changed(attempt: &Attempt, want: &Want) -> bool {
    attempt.job.digest.is_some() && { want.hash } == CHANGED
}

pub fn run(attempt: &Attempt, digest: &Digest, task: &Match) -> Result<Outcome> {
    let side = digest.anchor.other();
    let pieces = task.records()[side];
    let mut sorter = Sorter::new(attempt.reserve(matching::READ)?, staged::bytes(pieces));
    attempt.context.exchange.each_chunk(pieces, attempt.share(slot::CHUNKS), |chunk| {
        attempt.go_on()?;
        sorter.extend(bytemuck::cast_slice(&chunk))
    })?;
    let wants = Wants::new(attempt, Lane::wants(side, 0), &task.groups[side])?;
    let mut finder = Finder { attempt, side, records: sorter.finish()?, wants, tally: Tally::default() };
    let (mut surplus, mut at): (&[Surplus], _) = (bytemuck::cast_slice(task.surplus()), 0);
    while let Some(&Record { key, .. }) = finder.records.get(at)? {
        surplus = &surplus[surplus.iter().take_while(|row| row.key < key >> 3).count()..];
        at = finder.key(at, &surplus[..surplus.iter().take_while(|row| { row.key } == key >> 3).count()])?;
    }
    finder.tally.sides[side].classified = at as u64;
    Ok(Outcome::new(finder.tally, finder.wants.finish()?))
}

struct Finder<'a> {
    attempt: &'a Attempt<'a>,
    side: Side,
    records: Sorted<Record>,
    wants: Wants<'a>,
    tally: Tally,
}

impl Finder<'_> {
    fn record(&mut self, at: usize) -> Result<Record> {
        self.records.get(at)?.copied().ok_or_else(|| Error::internal("a sorted record is gone"))
    }

    /// Takes the rows of the key that begins at `start`, and returns where the next begins.
    fn key(&mut self, start: usize, surplus: &[Surplus]) -> Result<usize> {
        let (side, first) = (self.side, self.record(start)?);
        let has_key = |record: &&Record| (record.key, record.key_rest) == (first.key, first.key_rest);
        let (mut end, mut earliest, mut left) = (start, Position::MAX, 0);
        while let Some(&row) = self.records.get(end)?.filter(has_key) {
            let copies = end;
            while self.records.get(end)?.filter(has_key).is_some_and(|next| { next.hash } == { row.hash }) {
                end += 1;
            }
            earliest = earliest.min(row.position);
            let Ok(at) = surplus.binary_search_by_key(&{ row.hash }, |surplus| surplus.row) else { continue };
            // Equal rows cancel earliest first, so the last copies are left, and the first of those pair.
            let count = (surplus[at].copies(side) as usize).min(end - copies);
            for (nth, copy) in (0..).zip(end - count..end) {
                let record = self.record(copy)?;
                self.differs(record, nth < surplus[at].changed, copy > copies)?;
            }
            left += count as u64;
        }
        let (own, absent) = ((end - start) as u64, surplus.iter().map(|row| row.copies(side.other())).sum::<u64>());
        let rows = Sides::new(|of| if of == side { own } else { own - left + absent });
        if self.attempt.job.keys() > 0 && rows.any(|rows| *rows > 1) {
            self.tally.sides[side].duplicated_keys += u64::from(own > 1);
            // The coordinator counts the keys that the surplus alone shows to be duplicated.
            self.tally.sides[side.other()].duplicated_keys += u64::from(rows[side.other()] > 1 && absent <= 1);
            self.tally.first_duplicated.offer((side, earliest), rows, tally::duplicates(self.attempt.job.samples));
        }
        Ok(end)
    }

    fn differs(&mut self, Record { position, hash, .. }: Record, changed: bool, is_copy: bool) -> Result<()> {
        let (job, tally) = (self.attempt.job, &mut self.tally.sides[self.side]);
        let split = tally.splits.entry(split_of(position)).or_default();
        let want = if changed { Want::lone(position, CHANGED) } else { Want::lone(position, hash) };
        if changed {
            (split.changed, self.tally.changed) = (split.changed + 1, self.tally.changed + 1);
            self.tally.first_unequal.offer(position, Sides::new(|_| want), job.samples);
        } else {
            (split.lone, split.copies) = (split.lone + 1, split.copies + u64::from(is_copy));
            tally.lone += 1;
            tally.first_lone.offer(position, 0, job.samples);
        }
        if job.manifest { self.wants.push(want) } else { Ok(()) }
    }
}
