//! What two sides' sums say of their rows.

use super::Sums;
use crate::{Side, Sides};
use bytemuck::{Pod, Zeroable};

/// A row that one side has more often than the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Surplus {
    pub key: u64,
    pub row: u64,
    /// The source's copies, less the target's.
    copies: i64,
    /// Of the copies that are left over, those that pair with another row.
    pub changed: u64,
}

impl Surplus {
    /// The copies that are left over on this side.
    pub fn copies(&self, side: Side) -> u64 {
        (if side == Side::Source { self.copies } else { -self.copies }).max(0) as u64
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Difference {
    /// In order. It is empty only if the tables are the same.
    pub surplus: Vec<Surplus>,
    pub changed: u64,
    /// Missing and extra rows.
    pub lone: Sides<u64>,
}

impl Difference {
    /// None if the tables differ, and their sums cannot tell in which rows.
    pub fn between(sums: Sides<&Sums>, rows: Sides<u64>) -> Option<Self> {
        let found = sums.source.sketch.minus(&sums.target.sketch)?;
        let mut surplus =
            Vec::from_iter(found.into_iter().map(|(key, row, copies)| Surplus { key, row, copies, changed: 0 }));
        surplus.sort_unstable();
        let mut changed = 0u64;
        // What is left of a key pairs if it is copies of one row on each side.
        for of_key in surplus.chunk_by_mut(|a, b| { a.key } == { b.key }) {
            if let [a, b] = of_key {
                let pairs = Side::BOTH.map(|side| a.copies(side).min(b.copies(side.other()))).into_iter().sum();
                (a.changed, b.changed, changed) = (pairs, pairs, changed.checked_add(pairs)?);
            }
        }
        let left = Sides::new(|side| surplus.iter().try_fold(0u64, |sum, row| sum.checked_add(row.copies(side))));
        let left = Sides { source: left.source?, target: left.target? };
        let adds_up = rows.source.checked_sub(left.source)? == rows.target.checked_sub(left.target)?;
        // The sketch is no match for chosen rows, so "same" rests on the lattice.
        let is_proved = !surplus.is_empty() || sums.source.lattice == sums.target.lattice;
        (adds_up && is_proved).then(|| Self { surplus, changed, lone: left.map(|left| left - changed) })
    }

    pub fn rows(&self) -> u64 {
        self.changed + self.lone.source + self.lone.target
    }

    /// The surplus rows of each key.
    pub fn keys(&self) -> impl Iterator<Item = &[Surplus]> {
        self.surplus.chunk_by(|a, b| { a.key } == { b.key })
    }
}
