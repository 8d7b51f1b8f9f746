//! How many of a suite's tables are at work together. Their tasks share the one scheduler and its workers' memory; a
//! lane is only the thread that plans a table, waits for it, and makes its report.

use crate::options::Options;
use crate::run::{Jobs, STACK};
use shardiff_common::memory::suite;
use shardiff_common::{Class, Error, Result};
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

/// A small table spends most of its time waiting for its next stage, a server or a store.
const PER_THREAD: usize = 4;
const MOST: usize = 32;
/// A large table keeps about this many threads busy between its stages' starts and ends.
const THREADS_OF_A_LARGE_TABLE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lanes {
    all: usize,
    /// Those that take large tables too. More of them would only push each other's staged objects out of memory.
    wide: usize,
    /// In bytes.
    large: u64,
}

impl Lanes {
    pub fn new(options: &Options) -> Self {
        let wanted = if options.cluster { MOST } else { (options.threads * PER_THREAD).min(MOST) };
        let all = wanted.min(options.memory / suite::LANE).max(1);
        let wide = (all / PER_THREAD / THREADS_OF_A_LARGE_TABLE).max(if options.cluster { all / 8 } else { 0 }).max(1);
        Self { all, wide, large: (suite::SMALL_TABLES.of(options.memory) / all) as u64 }
    }

    /// Does `work` for each of the tables of these sizes, the largest first, and gives the results in the tables'
    /// order. A table's failure is its result. It fails only if the run ends first.
    pub fn each<R: Send>(
        &self,
        jobs: &Jobs,
        sizes: &[u64],
        work: impl Fn(usize) -> Result<R> + Sync,
    ) -> Result<Vec<Result<R>>> {
        self.run(jobs, sizes, work, |done| jobs.count_tables(done, sizes.len()))
    }

    /// The same for a first look at so many tables, whose sizes are not yet known.
    pub fn survey<R: Send>(
        &self,
        jobs: &Jobs,
        tables: usize,
        work: impl Fn(usize) -> Result<R> + Sync,
    ) -> Result<Vec<Result<R>>> {
        jobs.announce("plan");
        self.run(jobs, &vec![0; tables], work, |_| {})
    }

    fn run<R: Send>(
        &self,
        jobs: &Jobs,
        sizes: &[u64],
        work: impl Fn(usize) -> Result<R> + Sync,
        count: impl Fn(usize) + Sync,
    ) -> Result<Vec<Result<R>>> {
        let mut order = Vec::from_iter(0..sizes.len());
        order.sort_by_key(|&table| Reverse(sizes[table]));
        let queues: (VecDeque<_>, VecDeque<_>) = order.into_iter().partition(|&table| sizes[table] > self.large);
        let (queues, results) = (Mutex::new(queues), Mutex::new(Vec::new()));
        let next = |lane: usize| {
            let (large, small) = &mut *queues.lock().unwrap_or_else(PoisonError::into_inner);
            (lane < self.wide).then(|| large.pop_front()).flatten().or_else(|| small.pop_front())
        };
        let lane = &|lane: usize| {
            while let Some(table) = next(lane).filter(|_| !jobs.is_over()) {
                let result = Error::catch(Class::Internal, || work(table));
                let mut results = results.lock().unwrap_or_else(PoisonError::into_inner);
                results.push((table, result));
                count(results.len());
            }
        };
        count(0);
        std::thread::scope(|scope| {
            for number in 1..self.all.min(sizes.len()) {
                // A lane that the system refuses leaves its tables to the others.
                drop(std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, move || lane(number)));
            }
            lane(0);
        });
        if jobs.is_over() {
            return Err(Error::cancelled());
        }
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|(table, _)| *table);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}
