//! How a job's lists reach its shards, and how its rows are counted when only listed keys are compared.

use super::{Pipeline, shards};
use shardiff_common::listed::Entry;
use shardiff_common::staged::{self, Lane, Piece, Record};
use shardiff_common::task::{Buckets, Match, Shard};
use shardiff_common::{Error, Result, Side, Sides};

fn of_shard<'a>(objects: impl Iterator<Item = &'a Piece>, shard: &Shard) -> Vec<Piece> {
    let Shard::Buckets(Buckets { start, end }) = *shard else { return Vec::new() };
    staged::parts(objects, start..end)
}

impl Pipeline {
    pub(super) fn shard_task(&self, index: u32) -> Match {
        let (shard, records) = (&self.shards[index as usize], Sides::new(|side| self.lane(Lane::records(side))));
        let entries = of_shard(self.plan.lists.entries.iter().chain(self.lane(Lane::DIFFERING)), shard);
        Match { entries, ..shards::task(shard, records, self.lane(Lane::MET), self.groups.clone()) }
    }

    /// The shards that have differing rows, and how many.
    pub(super) fn to_review(&self) -> impl Iterator<Item = (u32, u64)> {
        let rows = |shard| staged::bytes(&of_shard(self.lane(Lane::DIFFERING), shard)) / size_of::<Entry>() as u64;
        (0..).zip(self.shards.iter().map(rows)).filter(|(_, rows)| *rows > 0)
    }

    /// The scan does not know the list. So its counts of rows are dropped, and the match makes them anew.
    pub(super) fn await_sifting(&mut self) {
        if self.plan.job.recheck.listed {
            let tally = &mut self.findings.tally;
            tally.drawn = Default::default();
            for side in [&mut tally.sides.source, &mut tally.sides.target] {
                (side.staged, side.null_keys, side.splits) = Default::default();
            }
        }
    }

    /// Under `--settle`, every differing row has given its key. One that had not would count as settled.
    pub(super) fn account_for_differing(&self) -> Result<()> {
        let tally = &self.findings.tally;
        let rows = tally.changed + tally.sides.source.lone + tally.sides.target.lone - tally.accepted;
        let keys = self.lane(Lane::DIFFERING).map(Piece::bytes).sum::<u64>() / size_of::<Entry>() as u64;
        match self.plan.job.recheck.settling && keys != rows {
            true => Err(Error::internal(format!("{rows} rows differ, and {keys} of them are to be read again"))),
            false => Ok(()),
        }
    }

    /// Every record of the scan has met the list.
    pub(super) fn account_for_sifted(&self) -> Result<()> {
        let scanned = |side| self.lane(Lane::records(side)).map(Piece::bytes).sum::<u64>() / Record::BYTES;
        let is_lost = |&side: &Side| self.findings.tally.sides[side].sifted != scanned(side);
        match Side::BOTH.into_iter().filter(|_| self.plan.job.recheck.listed).find(is_lost) {
            Some(side) => Err(Error::internal(format!("not all of the {side}'s rows have met the list of keys"))),
            None => Ok(()),
        }
    }
}
