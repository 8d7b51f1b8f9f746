//! What tasks hand each other through staging, and how they say where it is.

use crate::split::{Position, split_of};
pub use crate::wire::{Chunk, Content, Groups, Lane, Piece, Spool};
use crate::{Side, Sides};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use shardiff_values::hash::mix;
use std::ops::Range;

/// The 96 bits of a key's hash.
pub type KeyHash = (u64, u32);

/// Readers subdivide a bucket that is too large. More would only multiply small reads.
pub const MAX_BUCKETS: u32 = 4096;

/// One row, as the scan stages it. Records are little-endian, like every machine that shardiff builds for.
///
/// ```text
/// | key 8 | key_rest 4 | hash 8 | position 8 |
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Record {
    /// The top 48 bits ignore case and outer spaces, so keys that nearly pair meet in one bucket, side by side.
    pub key: u64,
    pub key_rest: u32,
    /// The sum of the hashes of the cells that are not keys.
    pub hash: u64,
    pub position: Position,
}

/// The bits of [`Record::key`] that ignore case and outer spaces.
pub const LOOSE_BITS: u64 = u64::MAX << 16;

const _: () = assert!(cfg!(target_endian = "little"));

impl Record {
    pub const BYTES: u64 = size_of::<Record>() as u64;

    /// From the two sums of its key's hashes.
    #[inline(always)]
    pub fn new(loose: u64, exact: u64, hash: u64, position: Position) -> Self {
        // The sums are linear in the keys, and keys that count up would crowd some buckets for some seeds.
        let (loose, exact) = (mix(loose), mix(exact));
        Self { key: loose & LOOSE_BITS | exact >> 48, key_rest: exact as u32, hash, position }
    }

    #[inline(always)]
    pub fn key_hash(&self) -> KeyHash {
        (self.key, self.key_rest)
    }

    #[inline(always)]
    pub fn bucket(&self, buckets: u32) -> usize {
        (((self.key >> 32) * u64::from(buckets)) >> 32) as usize
    }
}

/// All that is staged of two equal rows that met in a walk: their [`Record`]s' key, so that a repeat of it is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Met {
    pub key: u64,
    pub key_rest: u32,
}

impl Met {
    #[inline(always)]
    pub fn of(record: &Record) -> Self {
        Self { key: record.key, key_rest: record.key_rest }
    }

    #[inline(always)]
    pub fn bucket(&self, buckets: u32) -> usize {
        Record { key: self.key, ..Record::default() }.bucket(buckets)
    }
}

/// A row that must be read again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, packed)]
pub struct Want {
    pub position: Position,
    /// What the row's side needs to know of its pair. See the constructors.
    pair: u64,
    /// Its record's hash.
    pub hash: u64,
}

impl Want {
    pub const BYTES: u64 = size_of::<Want>() as u64;
    const NO_PAIR: u64 = u64::MAX;
    const ACCEPTED_LONE: u64 = u64::MAX - 1;
    const ACCEPTED_PAIR: u64 = u64::MAX - 2;

    /// The rows of an unequal pair. `row_number` counts from 0, and means something only if rows pair by position.
    #[inline(always)]
    pub fn pair(source: &Record, target: &Record, row_number: u64) -> Sides<Self> {
        Sides {
            source: Self { position: source.position, pair: row_number, hash: source.hash },
            target: Self { position: target.position, pair: source.position, hash: target.hash },
        }
    }

    /// A row that is wanted by itself.
    pub fn lone(position: Position, hash: u64) -> Self {
        Self { position, pair: Self::NO_PAIR, hash }
    }

    pub fn is_lone(&self) -> bool {
        self.pair >= Self::ACCEPTED_LONE
    }

    /// A lone row, or a pair's source row, that `--accept` lists.
    pub fn accepted(self) -> Self {
        Self { pair: if self.is_lone() { Self::ACCEPTED_LONE } else { Self::ACCEPTED_PAIR }, ..self }
    }

    #[inline(always)]
    pub fn is_accepted(&self) -> bool {
        matches!(self.pair, Self::ACCEPTED_LONE | Self::ACCEPTED_PAIR)
    }

    /// Of a pair's target row: where its source row is.
    #[inline(always)]
    pub fn partner(&self) -> Position {
        self.pair
    }

    /// Of a pair's source row.
    pub fn row_number(&self) -> u64 {
        self.pair
    }
}

/// The group of splits that holds a row, given each group's first split.
#[inline]
pub fn group_of(groups: &[u32], position: Position) -> usize {
    groups.partition_point(|first| *first <= split_of(position)) - 1
}

impl std::ops::Index<Side> for Groups {
    type Output = [u32];

    fn index(&self, side: Side) -> &[u32] {
        if side == Side::Source { &self.source } else { &self.target }
    }
}

impl Lane {
    pub const MET: Self = Self::new(Content::Met, Side::Source, 0);
    pub const SPOOL: Self = Self::new(Content::Spool, Side::Source, 0);
    pub const REPAIR: Self = Self::new(Content::Manifest, Side::Target, 0);
    pub const MANIFEST: Self = Self::new(Content::Manifest, Side::Source, 0);
    pub const KEYS: Self = Self::new(Content::Keys, Side::Source, 0);
    pub const KNOWN: Self = Self::new(Content::Known, Side::Source, 0);
    pub const DIFFERING: Self = Self::new(Content::Differing, Side::Source, 0);
    pub const SHORTLIST: Self = Self::new(Content::Shortlist, Side::Source, 0);

    const fn new(content: Content, side: Side, round: u32) -> Self {
        Self { content: content as i32, side: side as i32, round }
    }

    pub fn records(side: Side) -> Self {
        Self::new(Content::Records, side, 0)
    }

    pub fn wants(side: Side, round: u32) -> Self {
        Self::new(Content::Wants, side, round)
    }

    pub fn cells(round: u32) -> Self {
        Self::new(Content::Cells, Side::Target, round)
    }
}

impl Piece {
    pub fn range(&self) -> Range<u64> {
        self.start..self.chunks.last().map_or(self.start, |chunk| chunk.end)
    }

    pub fn bytes(&self) -> u64 {
        self.range().end - self.start
    }

    /// Each chunk, with its bytes' range in the object.
    pub fn spans(&self) -> impl Iterator<Item = (&Chunk, Range<u64>)> {
        let starts = std::iter::once(self.start).chain(self.chunks.iter().map(|chunk| chunk.end));
        self.chunks.iter().zip(starts).map(|(chunk, start)| (chunk, start..chunk.end))
    }

    /// The chunks at these places.
    pub fn slice(&self, at: Range<usize>) -> Piece {
        let start = at.start.checked_sub(1).map_or(self.start, |before| self.chunks[before].end);
        Piece { lane: self.lane, name: self.name.clone(), start, chunks: self.chunks[at].to_vec() }
    }

    /// The chunks of these parts, if there are any.
    pub fn parts(&self, parts: &Range<u32>) -> Option<Piece> {
        let [from, to] = [parts.start, parts.end].map(|part| self.chunks.partition_point(|chunk| chunk.part < part));
        (from < to).then(|| self.slice(from..to))
    }
}

/// The chunks of these parts in each of some objects.
pub fn parts<'a>(objects: impl IntoIterator<Item = &'a Piece>, parts: Range<u32>) -> Vec<Piece> {
    objects.into_iter().filter_map(|object| object.parts(&parts)).collect()
}

pub fn bytes(pieces: &[Piece]) -> u64 {
    pieces.iter().map(Piece::bytes).sum()
}

/// Whether a task that would read each of these pieces in so many passes should fetch them once, to its own disk.
/// Requests to a store grow as the product of the scan's objects and the passes, and a store takes only so many.
pub fn worth_copying(pieces: usize, passes: usize) -> bool {
    passes > 1 && pieces * passes > 1024
}
