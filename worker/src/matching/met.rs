//! The pairs that met in a walk. Each is a match, unless its key occurs again: a repeated key is counted and its rows
//! are paired in ways that need all of their records.

use super::ledger::Ledger;
use shardiff_common::Side;
use shardiff_common::staged::{Met, Record};

const FREE: u64 = 0;

/// Open addressing. Its buffer serves one bucket after another.
#[derive(Default)]
pub struct Keys(Vec<u64>);

impl Keys {
    /// Enters one bucket's pairs in the ledger. `records` are its other rows.
    pub fn enter<'r>(&mut self, met: &[&[Met]], records: impl Iterator<Item = &'r Record>, ledger: &mut Ledger) {
        let count: usize = met.iter().map(|keys| keys.len()).sum();
        if count == 0 {
            return;
        }
        let mask = (count * 5 / 2).next_power_of_two() - 1;
        self.0.clear();
        self.0.resize(mask + 1, FREE);
        let mut repeated = 0;
        // Two keys that agree in these 63 bits only make the job take the long way.
        let find = |slots: &[u64], met: Met| {
            let (print, mut at) = ((met.key ^ u64::from(met.key_rest) << 32) | 1, met.key_rest as usize & mask);
            while slots[at] != FREE && slots[at] != print {
                at = (at + 1) & mask;
            }
            (at, print)
        };
        for &key in met.iter().copied().flatten() {
            let (at, print) = find(&self.0, key);
            repeated += u64::from(std::mem::replace(&mut self.0[at], print) != FREE);
        }
        repeated += records.filter(|record| self.0[find(&self.0, Met::of(record)).0] != FREE).count() as u64;
        ledger.tally.undecided_keys += repeated;
        ledger.tally.equal += count as u64;
        Side::BOTH.into_iter().for_each(|side| ledger.tally.sides[side].classified += count as u64);
    }
}
