//! Staging fixed-size items, ordered by part.

use crate::attempt::Attempt;
use bytemuck::Pod;
use shardiff_common::Result;
use shardiff_common::listed::Entry;
use shardiff_common::memory::{Reservation, Share, listed, slot};
use shardiff_common::split::{position, split_of};
use shardiff_common::staged::{Lane, Piece, Want, group_of};

/// Rows that pair by position are staged in row order, in chunks of this many.
const ORDERED_CHUNK: usize = 32 << 10;

pub struct Scatter<'a, T, F> {
    attempt: &'a Attempt<'a>,
    lane: Lane,
    /// How many parts there are, and an item's. None keeps the items in their order.
    parts: Option<(usize, F)>,
    capacity: usize,
    pending: Vec<T>,
    objects: Vec<Piece>,
    _memory: Reservation,
}

impl<'a, T: Pod, F: Fn(&T) -> usize> Scatter<'a, T, F> {
    pub fn new(attempt: &'a Attempt, lane: Lane, share: Share, parts: Option<(usize, F)>) -> Result<Self> {
        // The items are held twice while they are put in order.
        let _memory = attempt.reserve(share)?;
        let capacity = (attempt.object_bytes(_memory.bytes() / 2) / size_of::<T>()).max(1);
        // Pages that are never touched cost nothing, and growing would copy.
        Ok(Self { attempt, lane, parts, capacity, pending: Vec::with_capacity(capacity), objects: Vec::new(), _memory })
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) -> Result<()> {
        self.pending.push(item);
        if self.pending.len() == self.capacity { self.flush() } else { Ok(()) }
    }

    #[inline(never)]
    fn flush(&mut self) -> Result<()> {
        let size = size_of::<T>();
        let (bytes, ends): (Vec<u8>, Vec<usize>) = if let Some((parts, part_of)) = &self.parts {
            let mut next = vec![0; *parts];
            self.pending.iter().for_each(|item| next[part_of(item)] += 1);
            next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
            let mut bytes = vec![0; self.pending.len() * size];
            let items: &mut [T] = bytemuck::cast_slice_mut(&mut bytes);
            for item in &self.pending {
                let at = &mut next[part_of(item)];
                items[*at] = *item;
                *at += 1;
            }
            (bytes, next)
        } else {
            let ends = (ORDERED_CHUNK..self.pending.len()).step_by(ORDERED_CHUNK).chain([self.pending.len()]);
            (bytemuck::cast_slice(&self.pending).to_vec(), ends.collect())
        };
        self.pending.clear();
        let ends: Vec<_> = (0..).zip(ends.iter().map(|end| end * size)).collect();
        self.objects.push(self.attempt.stage(self.lane, bytes, &ends)?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Piece>> {
        if !self.pending.is_empty() {
            self.flush()?;
        }
        Ok(self.objects)
    }
}

/// Stages a list's entries by bucket.
pub type Entries<'a> = Scatter<'a, Entry, Box<dyn Fn(&Entry) -> usize>>;

impl<'a> Entries<'a> {
    pub fn of_entries(attempt: &'a Attempt, lane: Lane) -> Result<Self> {
        let buckets = attempt.job.buckets;
        Self::new(
            attempt,
            lane,
            listed::NEW_ENTRIES,
            Some((buckets as usize, Box::new(move |entry: &Entry| entry.bucket(buckets)))),
        )
    }
}

/// Stages wants by the group that must read their rows.
pub struct Wants<'a>(Scatter<'a, Want, PartOfWant<'a>>);

type PartOfWant<'a> = Box<dyn Fn(&Want) -> usize + 'a>;

impl<'a> Wants<'a> {
    pub fn new(attempt: &'a Attempt, lane: Lane, groups: &'a [u32]) -> Result<Self> {
        let splits = 0..groups.last().map_or(0, |first| first + 1);
        let of_split: Vec<_> = splits.map(|split| group_of(groups, position(split, 0)) as u32).collect();
        let part_of: PartOfWant =
            Box::new(move |want| of_split[(split_of(want.position) as usize).min(of_split.len() - 1)] as usize);
        Scatter::new(attempt, lane, slot::NEW_WANTS, Some((groups.len(), part_of))).map(Self)
    }

    #[inline]
    pub fn push(&mut self, want: Want) -> Result<()> {
        self.0.push(want)
    }

    pub fn finish(self) -> Result<Vec<Piece>> {
        self.0.finish()
    }
}
