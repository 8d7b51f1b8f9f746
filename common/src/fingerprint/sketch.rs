//! An invertible Bloom lookup table (Goodrich and Mitzenmacher) of rows. Equal rows vanish from the difference of two,
//! and if few are left, they can be listed.
//!
//! A row is added to one cell in each of four parts. Sums are modulo a prime, so a cell that holds only copies of one
//! row can be divided by their number. A part's width is a power of two, so a larger table folds into a smaller one.

use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

pub const PRIME: u64 = (1 << 61) - 1;
const PARTS: usize = 4;

/// The number of rows, and the sums of their keys' tags, of their own tags, and of their checks.
pub type Cell = [u64; 4];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sketch(pub(super) Vec<Cell>);

/// 61 bits of a hash, below the prime.
#[inline(always)]
pub fn tag(hash: u64) -> u64 {
    plus(hash >> 3, 0)
}

#[inline(always)]
fn plus(a: u64, b: u64) -> u64 {
    (a + b).min((a + b).wrapping_sub(PRIME))
}

fn times(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    plus(product as u64 & PRIME, (product >> 61) as u64)
}

fn inverse(number: u64) -> u64 {
    let bits = (0..61).rev().map(|bit| (PRIME - 2) >> bit & 1);
    bits.fold(1, |power, bit| times(times(power, power), if bit == 1 { number } else { 1 }))
}

#[inline(always)]
fn add(cell: &mut Cell, other: Cell) {
    *cell = std::array::from_fn(|at| plus(cell[at], other[at]));
}

fn negated(cell: Cell) -> Cell {
    cell.map(|sum| plus(PRIME - sum, 0))
}

impl Sketch {
    /// A changed row is two entries. Listing needs 1.3 cells for each, and the spare ones keep two entries of a small
    /// table from sharing all of theirs.
    fn width(capacity: u32) -> usize {
        (capacity as usize * 7 / 10 + 96).next_power_of_two()
    }

    pub fn bytes(capacity: u32) -> usize {
        PARTS * Self::width(capacity) * size_of::<Cell>()
    }

    pub fn new(capacity: u32) -> Self {
        Self(vec![Cell::default(); PARTS * Self::width(capacity)])
    }

    /// One copy of a row, and its cells' places.
    #[inline(always)]
    fn entry(&self, key: u64, row: u64) -> (Cell, [usize; PARTS]) {
        let (tags, width) = ((u128::from(row) << 64 | u128::from(key)).to_le_bytes(), self.0.len() / PARTS);
        let places = xxh3_128(&tags);
        let place = |part: usize| part * width + ((places >> (32 * part)) as usize & (width - 1));
        ([1, key, row, tag(xxh3_64(&tags))], std::array::from_fn(place))
    }

    #[inline(always)]
    pub fn insert(&mut self, key: u64, row: u64) {
        let (entry, places) = self.entry(key, row);
        places.into_iter().for_each(|place| add(&mut self.0[place], entry));
    }

    /// Adds one of the same capacity or a larger one.
    pub fn merge(&mut self, other: &Self) {
        self.fold_in(other, |cell| cell);
    }

    fn fold_in(&mut self, other: &Self, signed: impl Fn(Cell) -> Cell) {
        let width = self.0.len() / PARTS;
        for (part, wider) in self.0.chunks_mut(width).zip(other.0.chunks(other.0.len() / PARTS)) {
            wider.iter().enumerate().for_each(|(at, cell)| add(&mut part[at & (width - 1)], signed(*cell)));
        }
    }

    /// Each row that one has more often than the other: its two tags, and the copies that `self` has more. None if they
    /// are too many to list.
    pub fn minus(&self, other: &Self) -> Option<Vec<(u64, u64, i64)>> {
        let mut left = Self(vec![Cell::default(); self.0.len().min(other.0.len())]);
        left.merge(self);
        left.fold_in(other, negated);
        let (mut rows, mut inverses) = (Vec::new(), HashMap::new());
        let mut due: Vec<_> = (0..left.0.len()).collect();
        while let Some(place) = due.pop() {
            let cell @ [copies, ..] = left.0[place];
            if copies == 0 {
                continue;
            }
            let inverse = *inverses.entry(copies).or_insert_with(|| inverse(copies));
            let one = cell.map(|sum| times(sum, inverse));
            let (entry, places) = left.entry(one[1], one[2]);
            if entry != one || !places.contains(&place) {
                continue;
            }
            // Each row empties a cell for good, unless the file was made up.
            if rows.len() == left.0.len() {
                return None;
            }
            rows.push((one[1], one[2], copies as i64 - if copies > PRIME / 2 { PRIME as i64 } else { 0 }));
            places.into_iter().for_each(|place| add(&mut left.0[place], negated(cell)));
            due.extend(places);
        }
        left.0.iter().all(|cell| *cell == Cell::default()).then_some(rows)
    }
}
