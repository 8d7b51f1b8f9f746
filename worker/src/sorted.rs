//! Sorting more fixed-size items than memory holds.

use bytemuck::Pod;
use shardiff_common::Result;
use shardiff_common::memory::Reservation;
use shardiff_common::staged::{Record, Want};
use shardiff_storage::Spill;
use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::ops::Range;

/// Items read from disk at a time. With [`FAN_IN`] runs open, that is a few megabytes.
const WINDOW: usize = 2048;
const FAN_IN: usize = 64;

pub trait Item: Pod + Ord {
    /// It may take as much memory again.
    fn sort(items: &mut [Self]) {
        items.sort_unstable();
    }
}

impl Item for Record {
    fn sort(records: &mut [Self]) {
        crate::order::by_hashes(records);
    }
}

impl Item for shardiff_common::listed::Entry {}

impl Item for Want {
    /// No two wants of a side share a position.
    fn sort(wants: &mut [Self]) {
        crate::order::by_position(wants, |want| want.position);
    }
}

/// Items in order, by their number. Reading near the last read is cheap.
pub struct Sorted<T> {
    /// All of the items, unless they are on disk.
    window: Vec<T>,
    window_start: usize,
    length: usize,
    /// The file, and where in it the items begin.
    disk: Option<(Spill, u64)>,
    _memory: Option<Reservation>,
}

impl<T: Item> Sorted<T> {
    pub fn in_memory(mut items: Vec<T>) -> Self {
        T::sort(&mut items);
        Self { length: items.len(), window: items, window_start: 0, disk: None, _memory: None }
    }

    fn on_disk(spill: &Spill, bytes: Range<u64>) -> Self {
        let length = (bytes.end - bytes.start) as usize / size_of::<T>();
        Self { window: Vec::new(), window_start: 0, length, disk: Some((spill.clone(), bytes.start)), _memory: None }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// None past the end.
    #[inline(always)]
    pub fn get(&mut self, at: usize) -> Result<Option<&T>> {
        if at.wrapping_sub(self.window_start) >= self.window.len() && at < self.length {
            self.load(at)?;
        }
        Ok(self.window.get(at.wrapping_sub(self.window_start)))
    }

    #[cold]
    fn load(&mut self, at: usize) -> Result<()> {
        let Some((spill, offset)) = &self.disk else { return Ok(()) };
        self.window_start = at - at % WINDOW;
        self.window.resize(WINDOW.min(self.length - self.window_start), T::zeroed());
        spill.fill(offset + (self.window_start * size_of::<T>()) as u64, bytemuck::cast_slice_mut(&mut self.window))
    }
}

pub struct Sorter<T> {
    capacity: usize,
    pending: Vec<T>,
    spill: Option<Spill>,
    runs: Vec<Sorted<T>>,
    memory: Reservation,
}

impl<T: Item> Sorter<T> {
    /// For about `expected` bytes of items, holding `memory` at most.
    pub fn new(memory: Reservation, expected: u64) -> Self {
        let capacity = (memory.bytes() / size_of::<T>()).max(1);
        let pending = Vec::with_capacity(capacity.min(expected as usize / size_of::<T>()));
        Self { capacity, pending, spill: None, runs: Vec::new(), memory }
    }

    pub fn extend(&mut self, mut items: &[T]) -> Result<()> {
        while !items.is_empty() {
            if self.pending.len() == self.capacity {
                self.spill()?;
            }
            let fitting;
            (fitting, items) = items.split_at(items.len().min(self.capacity - self.pending.len()));
            self.pending.extend_from_slice(fitting);
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let spill = self.spill.take().map_or_else(Spill::new, Ok)?;
        T::sort(&mut self.pending);
        self.runs.push(Sorted::on_disk(&spill, spill.append(bytemuck::cast_slice(&self.pending))?));
        self.pending.clear();
        self.spill = Some(spill);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted<T>> {
        if self.runs.is_empty() {
            return Ok(Sorted { _memory: Some(self.memory), ..Sorted::in_memory(self.pending) });
        }
        self.spill()?;
        let mut runs = self.runs;
        drop((self.pending, self.spill));
        while runs.len() > 1 {
            let spill = Spill::new()?;
            runs = runs.chunks_mut(FAN_IN).map(|runs| merge(runs, &spill)).collect::<Result<_>>()?;
        }
        Ok(runs.remove(0))
    }
}

fn merge<T: Item>(runs: &mut [Sorted<T>], spill: &Spill) -> Result<Sorted<T>> {
    let mut heads = BinaryHeap::new();
    for (run, items) in runs.iter_mut().enumerate() {
        heads.extend(items.get(0)?.map(|item| Reverse((*item, run, 0))));
    }
    let (mut written, mut merged) = (spill.append(&[])?, Vec::<T>::new());
    loop {
        let Some(mut least) = heads.peek_mut() else { break };
        let Reverse((item, run, at)) = *least;
        merged.push(item);
        match runs[run].get(at + 1)? {
            Some(next) => {
                *least = Reverse((*next, run, at + 1));
                drop(least);
            }
            None => drop(PeekMut::pop(least)),
        }
        if merged.len() == 16 * WINDOW || heads.is_empty() {
            written.end = spill.append(bytemuck::cast_slice(&merged))?.end;
            merged.clear();
        }
    }
    runs.iter_mut().for_each(|run| run.window = Vec::new());
    Ok(Sorted::on_disk(spill, written))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Item for u64 {}

    #[test]
    fn any_memory_gives_the_same_order() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut items: Vec<u64> = (0..10_000).map(|_| random.u64(..500)).collect();
        let sorters = [80, 8_000, 80_000, 1 << 20].map(|memory| {
            let mut sorter = Sorter::new(shardiff_common::memory::Pool::new(memory).reserve(memory).unwrap(), 0);
            items.chunks(333).for_each(|chunk| sorter.extend(chunk).unwrap());
            sorter
        });
        items.sort();
        for sorter in sorters {
            let mut sorted = sorter.finish().unwrap();
            let read: Vec<_> = (0..).map_while(|at| sorted.get(at).unwrap().copied()).collect();
            assert_eq!(read, items);
            assert_eq!(sorted.get(3).unwrap(), Some(&items[3]));
        }
    }
}
