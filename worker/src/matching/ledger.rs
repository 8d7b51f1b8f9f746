//! Where matching writes down each row's fate.

use crate::attempt::Attempt;
use crate::scatter::Wants;
use shardiff_common::job::Pairing;
use shardiff_common::split::{Position, SPAN, place_of, split_of};
use shardiff_common::staged::{Lane, Record, Want};
use shardiff_common::tally::{self, NEAR_KEYS, PROBES, SplitTally, Tally};
use shardiff_common::task::{Groups, Outcome};
use shardiff_common::{Result, Side, Sides};

pub struct Ledger<'a> {
    attempt: &'a Attempt<'a>,
    pub tally: Tally,
    wants: Sides<Wants<'a>>,
    splits: Sides<Vec<SplitTally>>,
}

impl<'a> Ledger<'a> {
    pub fn new(attempt: &'a Attempt, groups: &'a Groups) -> Self {
        let wants = Sides::new(|side| Wants::new(attempt, Lane::Wants(side, 0), &groups[side]));
        let splits = Sides::new(|side| vec![SplitTally::default(); attempt.job.tables[side].splits as usize]);
        Self { attempt, tally: Tally::default(), wants, splits }
    }

    /// Two rows that belong together. `number` is theirs if rows pair by position.
    #[inline(always)]
    pub fn pair(&mut self, source: &Record, target: &Record, number: u64) -> Result<()> {
        if source.hash != target.hash {
            return self.unequal(source, target, number);
        }
        self.tally.equal += 1;
        Ok(())
    }

    fn unequal(&mut self, source: &Record, target: &Record, number: u64) -> Result<()> {
        let job = self.attempt.job;
        let wants = Sides {
            source: Want { position: source.position, link: number, hash: source.hash },
            target: Want { position: target.position, link: source.position, hash: target.hash },
        };
        self.tally.unequal += 1;
        self.tally.first_unequal.offer(source.position, wants, job.samples);
        // How far into its table the later of the two rows is: the share of the splits, then the place.
        let share = |side: Side| (u64::from(split_of(wants[side].position)) << 20) / u64::from(job.tables[side].splits);
        let depth = share(Side::Source).max(share(Side::Target)) * SPAN
            + place_of(source.position).max(place_of(target.position));
        self.tally.probes.offer((depth, source.position), target.position, PROBES);
        self.wants.source.push(wants.source)?;
        self.wants.target.push(wants.target)
    }

    /// A missing or extra row. `copy` says that an earlier row of its side is the same.
    #[inline]
    pub fn lone(&mut self, side: Side, record: &Record, number: u64, copy: bool) -> Result<()> {
        let split = &mut self.splits[side][split_of(record.position) as usize];
        split.lone += 1;
        split.copies += u64::from(copy);
        self.tally.sides[side].lone += 1;
        self.tally.sides[side].first_lone.offer(record.position, number, self.attempt.job.samples);
        if self.attempt.job.manifest {
            self.wants[side].push(Want { position: record.position, link: Want::LONE, hash: record.hash })?;
        }
        Ok(())
    }

    /// A key with these many rows, of which these are the earliest.
    #[inline]
    pub fn key(&mut self, rows: Sides<u64>, earliest: Sides<Position>) -> Result<()> {
        if self.attempt.job.pairing != Pairing::Keyless
            && let Some(first) = Side::BOTH.into_iter().find(|&side| rows[side] > 1)
        {
            Side::BOTH.into_iter().for_each(|side| self.tally.sides[side].duplicated_keys += u64::from(rows[side] > 1));
            self.tally.first_duplicated.offer(
                (first, earliest[first]),
                rows,
                tally::duplicates(self.attempt.job.samples),
            );
        }
        self.attempt.go_on()
    }

    /// Two lone rows whose keys may differ only in case or outer spaces.
    pub fn near(&mut self, source: Position, target: Position) {
        self.tally.near_keys += 1;
        self.tally.first_near_keys.offer(source, target, NEAR_KEYS);
    }

    pub fn finish(mut self) -> Result<Outcome> {
        for side in Side::BOTH {
            let splits = (0..).zip(self.splits[side].iter().copied());
            self.tally.sides[side].splits = splits.filter(|(_, split)| split.lone > 0).collect();
        }
        let objects = [self.wants.source.finish()?, self.wants.target.finish()?].concat();
        Ok(Outcome { tally: self.tally, objects, ..Outcome::default() })
    }
}
