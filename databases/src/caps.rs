//! `--max-connections` and `--max-rows-per-second`: what a whole run may ask of one side's server.
//!
//! The coordinator keeps the count. Its own connections wait for a permit, and its scheduler leases a scan only with
//! the permits of [`gates`], so the caps hold over every job and worker. Under a rate one scan runs at a time, at all of it.

use crate::PATIENCE;
use serde::{Deserialize, Serialize};
use shardiff_common::input::Input;
use shardiff_common::memory::{Pool, Reservation};
use shardiff_common::{Result, Side};
use shardiff_storage::io;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gate {
    Connections(u32),
    Pace,
}

/// A process has one run, whose jobs all draw on these.
static POOLS: Mutex<BTreeMap<(Side, Gate), Pool>> = Mutex::new(BTreeMap::new());

fn pool(side: Side, gate: Gate) -> Pool {
    let permits = if let Gate::Connections(most) = gate { most as usize } else { 1 };
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    pools.entry((side, gate)).or_insert_with(|| Pool::new(permits)).clone()
}

/// A scan of this side holds one permit of each of these while it runs.
pub fn gates(input: &Input, side: Side) -> Vec<Pool> {
    let gates = [input.max_connections.map(Gate::Connections), input.max_rows_per_second.map(|_| Gate::Pace)];
    gates.into_iter().flatten().filter(|_| crate::is_url(&input.location)).map(|gate| pool(side, gate)).collect()
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Caps {
    pub rows_per_second: Option<u64>,
    /// None in a scan, whose permit the scheduler holds.
    #[serde(skip)]
    pub connections: Option<Pool>,
}

impl Caps {
    pub fn new(input: &Input, side: Side) -> Self {
        let connections = input.max_connections.map(|most| pool(side, Gate::Connections(most)));
        Self { rows_per_second: input.max_rows_per_second, connections }
    }

    /// Waits until one more connection may be open, which it may be for as long as the permit is kept.
    pub fn permit(&self) -> Option<Reservation> {
        let pool = self.connections.as_ref()?;
        loop {
            match pool.reserve(1) {
                None => std::thread::sleep(Duration::from_millis(10)),
                permit => return permit,
            }
        }
    }

    /// A connection may stay to hold a snapshot only if so. Otherwise holders could leave scans no permit.
    pub fn has_spare(&self) -> bool {
        self.connections.as_ref().is_none_or(|pool| pool.reserve(1).is_some())
    }

    /// The most rows in a window, so that the pauses between windows are short.
    pub fn window_rows(&self) -> usize {
        self.rows_per_second.map_or(usize::MAX, |rate| rate.div_ceil(10) as usize)
    }

    /// Waits until `rows` that were asked for at `since` have taken their time. Time lost earlier is not made up.
    pub fn pace(&self, since: Instant, rows: usize, mut go_on: impl FnMut() -> Result<()>) -> Result<()> {
        let due =
            self.rows_per_second.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(rows as f64 / rate as f64));
        while let Some(left) = due.checked_sub(since.elapsed()).filter(|left| !left.is_zero()) {
            io::wait(async { tokio::time::sleep(left.min(PATIENCE)).await });
            go_on()?;
        }
        Ok(())
    }
}
