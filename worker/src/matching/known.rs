//! `--accept`: a shard's differing rows wait until all are found, and then meet the known ones in order.

use super::ledger::Ledger;
use crate::attempt::Attempt;
use crate::sorted::{Item, Sorter};
use bytemuck::{Pod, Zeroable};
use shardiff_common::listed::{Entry, Kind};
use shardiff_common::memory::listed;
use shardiff_common::split::Position;
use shardiff_common::staged::{Lane, Record};
use shardiff_common::task::Match;
use shardiff_common::{Result, Side};

/// An unequal pair, or a lone row. Of those that one entry would fit, the earliest is first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C, packed)]
struct Difference {
    entry: Entry,
    source: Position,
    target: Position,
    /// 1 for a lone row that is a copy of an earlier one.
    copy: u8,
}

impl Item for Difference {}

pub struct Waiting(Sorter<Difference>);

impl Waiting {
    pub fn new(attempt: &Attempt) -> Result<Self> {
        Ok(Self(Sorter::new(attempt.reserve(listed::SORT)?, u64::MAX)))
    }

    #[cold]
    pub fn pair(&mut self, source: &Record, target: &Record) -> Result<()> {
        let entry = Entry::new(source.key_hash(), Kind::Changed, source.hash, target.hash);
        self.0.extend(&[Difference { entry, source: source.position, target: target.position, copy: 0 }])
    }

    #[cold]
    pub fn lone(&mut self, side: Side, record: &Record, copy: bool) -> Result<()> {
        let entry = match side {
            Side::Source => Entry::new(record.key_hash(), Kind::Missing, record.hash, 0),
            Side::Target => Entry::new(record.key_hash(), Kind::Extra, 0, record.hash),
        };
        self.0.extend(&[Difference { entry, source: record.position, target: record.position, copy: copy.into() }])
    }

    /// Enters each row in the ledger, as accepted if a known one is left for it.
    pub fn enter(self, attempt: &Attempt, task: &Match, ledger: &mut Ledger) -> Result<()> {
        let (mut found, mut known) = (self.0.finish()?, super::listed::sorted(attempt, &task.listed(&[Lane::KNOWN]))?);
        let (mut at, mut next) = (0, 0);
        while let Some(&Difference { entry, source, target, copy }) = found.get(at)? {
            attempt.go_on()?;
            while known.get(next)?.is_some_and(|known| *known < entry) {
                next += 1;
            }
            ledger.accepting = known.get(next)? == Some(&entry);
            (at, next) = (at + 1, next + usize::from(ledger.accepting));
            let (key, key_rest) = entry.key_hash();
            let source = Record { key, key_rest, hash: entry.source, position: source };
            let target = Record { key, key_rest, hash: entry.target, position: target };
            if entry.is(Kind::Missing) {
                ledger.lone(Side::Source, &source, 0, copy == 1)?;
            } else if entry.is(Kind::Extra) {
                ledger.lone(Side::Target, &target, 0, copy == 1)?;
            } else {
                ledger.pair(&source, &target, 0)?;
            }
        }
        Ok(())
    }
}
