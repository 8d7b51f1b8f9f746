//! What a scan adds up. The lattice decides "same", the sketch lists what differs, and the rest names the columns.

use super::sketch::Sketch;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256Enc, Block};
use serde::{Deserialize, Serialize};
use shardiff_values::fingerprint::Seen;
use std::collections::BTreeMap;

/// LtHash16 (Lewi, Kim, Maykov and Weis) adds up this many numbers of 16 bits. It drops the carries, and so cannot see
/// 65,536 copies of a row. We keep them.
pub const LANES: usize = 1024;
const BLOCKS: usize = LANES * size_of::<u16>() / size_of::<Block>();

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    pub(super) lattice: Vec<u64>,
    pub(super) sketch: Sketch,
    /// Equal if each key has as many rows on both sides.
    pub keys: u64,
    /// By the column's place in its table.
    pub columns: BTreeMap<usize, ColumnSums>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnSums {
    /// Of each cell's hash under its row's key.
    pub cells: u64,
    pub seen: Seen,
    /// In all the rows that a filter on it was put to.
    pub seen_by_filter: Seen,
}

impl Sums {
    pub fn new(capacity: u32) -> Self {
        Self { lattice: vec![0; LANES], sketch: Sketch::new(capacity), keys: 0, columns: BTreeMap::new() }
    }

    pub fn column(&self, place: usize) -> ColumnSums {
        self.columns.get(&place).copied().unwrap_or_default()
    }

    pub fn merge(&mut self, other: &Self) {
        add(&mut self.lattice, &other.lattice);
        self.sketch.merge(&other.sketch);
        self.keys = self.keys.wrapping_add(other.keys);
        for (&place, other) in &other.columns {
            let column = self.columns.entry(place).or_default();
            column.cells = column.cells.wrapping_add(other.cells);
            column.seen.0 |= other.seen.0;
            column.seen_by_filter.0 |= other.seen_by_filter.0;
        }
    }

    /// Adds rows to the lattice. A row's numbers are the key stream of AES-256-CTR under its hash, which a processor
    /// makes several times as fast as any hash function's output.
    pub(super) fn add_to_lattice(&mut self, hashes: &[[u8; 32]]) {
        let counters: [Block; BLOCKS] = std::array::from_fn(|count| (count as u128).to_be_bytes().into());
        let mut numbers = [0u16; LANES];
        // Narrow sums are quicker, and this many rows cannot overflow them.
        for hashes in hashes.chunks(1 << 16) {
            let mut sums = [0u32; LANES];
            for &hash in hashes {
                let (blocks, _) = Block::slice_as_chunks_mut(bytemuck::cast_slice_mut(&mut numbers));
                Aes256Enc::new(&hash.into()).encrypt_blocks_b2b(&counters, blocks).expect("both have as many blocks");
                sums.iter_mut().zip(&numbers).for_each(|(sum, number)| *sum += u32::from(*number));
            }
            add(&mut self.lattice, &sums);
        }
    }
}

fn add<T: Copy + Into<u64>>(sums: &mut [u64], numbers: &[T]) {
    sums.iter_mut().zip(numbers).for_each(|(sum, &number)| *sum = sum.wrapping_add(number.into()));
}
