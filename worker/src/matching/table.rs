//! The quick path: keys that occur once on each side meet in a hash table that fits the cache.

use super::duplicates;
use super::ledger::Ledger;
use crate::sorted::Sorted;
use shardiff_common::staged::Record;
use shardiff_common::{Result, Sides};

const NONE: u32 = u32::MAX;
const REPEATED: u32 = u32::MAX - 1;

/// Its buffers serve one bucket after another.
#[derive(Default)]
pub struct Table {
    records: Sides<Vec<Record>>,
    /// Open addressing: the number of the first source record with a key.
    slots: Vec<u32>,
    /// For each source record: its one target record's number, `NONE` or `REPEATED`.
    partners: Vec<u32>,
}

impl Table {
    pub fn cancel(&mut self, slices: Sides<&[&[Record]]>, ledger: &mut Ledger) -> Result<()> {
        let Self { records: Sides { source, target }, slots, partners } = self;
        for (records, slices) in [(&mut *source, slices.source), (&mut *target, slices.target)] {
            records.clear();
            slices.iter().for_each(|slice| records.extend_from_slice(slice));
        }
        // A sparse table makes the first probe right so often that the branch is predicted.
        let mask = (source.len() * 4).next_power_of_two() - 1;
        slots.clear();
        slots.resize(mask + 1, NONE);
        partners.clear();
        partners.resize(source.len(), NONE);
        let find = |slots: &[u32], record: &Record| {
            let mut at = record.key_rest as usize & mask;
            while source
                .get(slots[at] as usize)
                .is_some_and(|other| (other.key, other.key_rest) != (record.key, record.key_rest))
            {
                at = (at + 1) & mask;
            }
            at
        };

        for (number, record) in source.iter().enumerate() {
            let at = find(slots, record);
            match slots[at] {
                NONE => slots[at] = number as u32,
                first => (partners[first as usize], partners[number]) = (REPEATED, REPEATED),
            }
        }
        let mut rest: Sides<Vec<Record>> = Sides::default();
        for (number, record) in target.iter().enumerate() {
            match partners.get_mut(slots[find(slots, record)] as usize) {
                Some(partner @ &mut NONE) => *partner = number as u32,
                None | Some(&mut REPEATED) => rest.target.push(*record),
                Some(partner) => rest.target.extend([target[std::mem::replace(partner, REPEATED) as usize], *record]),
            }
        }
        for (record, partner) in source.iter().zip(&*partners) {
            match target.get(*partner as usize) {
                Some(partner) => ledger.pair(record, partner, 0)?,
                None => rest.source.push(*record),
            }
        }
        duplicates::classify(rest.map(Sorted::in_memory), ledger)
    }
}
