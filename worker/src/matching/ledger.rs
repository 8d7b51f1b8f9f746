//! Where matching writes down each row's fate.

use super::known::Waiting;
use crate::attempt::Attempt;
use crate::scatter::Wants;
use shardiff_common::job::Pairing;
use shardiff_common::split::{Position, SPAN, place_of, split_of};
use shardiff_common::staged::{Groups, Lane, Record, Want};
use shardiff_common::tally::{self, EARLY_PAIRS, NEAR_KEYS, SURVEYED, SplitTally, Tally, draw};
use shardiff_common::task::Outcome;
use shardiff_common::{Result, Side, Sides};

pub struct Ledger<'a> {
    attempt: &'a Attempt<'a>,
    pub tally: Tally,
    wants: Sides<Wants<'a>>,
    splits: Sides<Vec<SplitTally>>,
    depths: Sides<Vec<u64>>,
    /// Under `--accept`, differing rows go here first.
    pub waiting: Option<Waiting>,
    /// The row that is being entered is accepted.
    pub accepting: bool,
}

impl<'a> Ledger<'a> {
    pub fn new(attempt: &'a Attempt, groups: &'a Groups) -> Result<Self> {
        let wants = Sides::try_new(|side| Wants::new(attempt, Lane::wants(side, 0), &groups[side]))?;
        let splits = Sides::new(|side| vec![SplitTally::default(); attempt.job.tables[side].splits as usize]);
        // How far into its table a split is, as a share of the splits.
        let depths = splits
            .as_ref()
            .map(|splits| (0..splits.len()).map(|n| ((n as u64) << 20) / splits.len() as u64 * SPAN).collect());
        let waiting = attempt.job.recheck.accepting.then(|| Waiting::new(attempt)).transpose()?;
        Ok(Self { attempt, tally: Tally::default(), wants, splits, depths, waiting, accepting: false })
    }

    pub fn by_lines(&self) -> bool {
        self.attempt.job.by_lines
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
        if let Some(waiting) = &mut self.waiting {
            return waiting.pair(source, target);
        }
        let job = self.attempt.job;
        let wants = Want::pair(source, target, number);
        self.tally.unequal += 1;
        self.tally.first_unequal.offer(source.position, wants, job.samples);
        let depth = |side: Side| self.depths[side][split_of(wants[side].position) as usize];
        let depth =
            depth(Side::Source).max(depth(Side::Target)) + place_of(source.position).max(place_of(target.position));
        self.tally.early_pairs.offer((depth, source.position), target.position, EARLY_PAIRS);
        self.wants.source.push(if self.accepting { wants.source.accepted() } else { wants.source })?;
        self.wants.target.push(wants.target)
    }

    /// A missing or extra row. `copy` says that an earlier row of its side is the same.
    #[inline]
    pub fn lone(&mut self, side: Side, record: &Record, number: u64, copy: bool) -> Result<()> {
        if let Some(waiting) = &mut self.waiting {
            return waiting.lone(side, record, copy);
        }
        let split = &mut self.splits[side][split_of(record.position) as usize];
        split.lone += 1;
        split.copies += u64::from(copy);
        self.tally.sides[side].lone += 1;
        let mut want = Want::lone(record.position, record.hash);
        if self.accepting {
            (want, self.tally.accepted) = (want.accepted(), self.tally.accepted + 1);
        } else {
            self.tally.sides[side].first_lone.offer(record.position, number, self.attempt.job.samples);
        }
        if side == Side::Source {
            self.tally.drawn_missing.offer(draw(record.position), (), SURVEYED);
        }
        if self.attempt.job.manifest {
            self.wants[side].push(want)?;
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
        Ok(Outcome::new(self.tally, objects))
    }
}
