//! From a table's rows to their sums: bytes a column at a time, and then one hash of each key and one of each row.

use super::{Secret, Sums, sketch};
use crate::job::{Column, Digest, Job};
use crate::{Result, Side};
use arrow_array::ArrayRef;
use sha2::{Digest as _, Sha256};
use shardiff_values::fingerprint::{Cells, Form, LONGEST};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Cells whose bytes are made at a time, so that they stay in the cache.
const BLOCK_CELLS: usize = 4096;

/// What the sketch knows of a row, and more of its key's hash for telling keys apart in a large table.
#[derive(Clone, Copy)]
pub struct Tags {
    pub key: u64,
    pub key_rest: u32,
    pub row: u64,
}

pub struct Digester<'a> {
    job: &'a Job,
    side: Side,
    /// In the order of hashing: each of the job's columns, its form, and the bytes of a block's cells.
    columns: Vec<(usize, Form<'a>, Cells)>,
    key_hasher: Sha256,
    row_hasher: Sha256,
    row: Vec<u8>,
    key_hashes: Vec<[u8; 32]>,
    row_hashes: Vec<[u8; 32]>,
    pub null_keys: u64,
    pub sums: Sums,
}

fn word(hash: &[u8; 32], at: usize) -> u64 {
    u64::from_le_bytes(hash.as_chunks().0[at])
}

impl<'a> Digester<'a> {
    pub fn new(job: &'a Job, digest: &Digest, columns: &'a [Column]) -> Result<Self> {
        let (secret, side) = (Secret::with_check(&digest.secret)?, digest.anchor.other());
        let column =
            |&number: &usize| (number, Form::new(&columns[number].rule, side, digest.anchor), Cells::default());
        Ok(Self {
            job,
            side,
            columns: digest.order.iter().map(column).collect(),
            key_hasher: secret.hasher("key"),
            row_hasher: secret.hasher("row"),
            row: vec![0; digest.order.len() * LONGEST],
            key_hashes: Vec::new(),
            row_hashes: Vec::new(),
            null_keys: 0,
            sums: Sums::new(digest.capacity),
        })
    }

    /// Adds rows, given as the job's columns, and gives `each` their numbers and tags.
    pub fn add(&mut self, arrays: &[ArrayRef], mut each: impl FnMut(usize, Tags) -> Result<()>) -> Result<()> {
        let (rows, step) = (arrays.first().map_or(0, |cells| cells.len()), (BLOCK_CELLS / arrays.len().max(1)).max(8));
        for first in (0..rows).step_by(step) {
            self.hash(arrays, first..rows.min(first + step))?;
            self.sums.add_to_lattice(&self.row_hashes);
            for (at, (key, row)) in self.key_hashes.iter().zip(&self.row_hashes).enumerate() {
                let tags = Tags {
                    key: sketch::tag(word(key, 0)),
                    key_rest: word(key, 1) as u32,
                    row: sketch::tag(word(row, 1)),
                };
                self.sums.sketch.insert(tags.key, tags.row);
                self.sums.keys = self.sums.keys.wrapping_add(word(key, 3));
                each(first + at, tags)?;
            }
        }
        Ok(())
    }

    fn hash(&mut self, arrays: &[ArrayRef], rows: Range<usize>) -> Result<()> {
        let (job, side, keys) = (self.job, self.side, self.job.keys());
        for (number, form, cells) in &mut self.columns {
            let pair = &job.columns[*number];
            let seen = &mut self.sums.columns.entry(pair.at[side]).or_default().seen;
            form.write(&arrays[*number], rows.clone(), cells, seen).map_err(|error| error.in_column(&pair.name))?;
        }
        self.key_hashes.clear();
        self.row_hashes.clear();
        let (key_columns, others) = self.columns.split_at(keys);
        for row in 0..rows.len() {
            let key_end = append(key_columns, row, &mut self.row, 0);
            let end = append(others, row, &mut self.row, key_end);
            let hash = |hasher: &Sha256, end| hasher.clone().chain_update(&self.row[..end]).finalize().into();
            let row_hash = hash(&self.row_hasher, end);
            self.key_hashes.push(if keys == 0 { row_hash } else { hash(&self.key_hasher, key_end) });
            self.row_hashes.push(row_hash);
            self.null_keys += u64::from(key_columns.iter().any(|(.., cells)| cells.is_null(row)));
        }
        // Without a key no row is changed, so there is no column to name.
        for (number, _, cells) in others.iter().filter(|_| keys > 0) {
            let hashes =
                self.key_hashes.iter().enumerate().map(|(row, key)| xxh3_64_with_seed(cells.get(row), word(key, 2)));
            let sum = &mut self.sums.columns.entry(job.columns[*number].at[side]).or_default().cells;
            *sum = hashes.fold(*sum, u64::wrapping_add);
        }
        Ok(())
    }
}

/// Writes a row's cells from `end` on, and returns where they end.
#[inline(always)]
fn append(columns: &[(usize, Form, Cells)], row: usize, bytes: &mut [u8], mut end: usize) -> usize {
    for (.., cells) in columns {
        let (padded, length) = cells.padded(row);
        bytes[end..end + LONGEST].copy_from_slice(padded);
        end += length;
    }
    end
}
