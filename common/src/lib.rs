//! What the coordinator and the workers must agree on, with no I/O. Internal to shardiff: any release may change it.

pub mod fingerprint;
pub mod input;
pub mod job;
pub mod listed;
pub mod manifest;
pub mod memory;
pub mod report;
pub mod split;
pub mod staged;
pub mod suite;
pub mod tally;
pub mod task;

/// The messages of `proto/shardiff.proto`. [`split`], [`staged`] and [`task`] name them again, and give them methods.
#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "generated.rs"]
pub mod wire;

pub use shardiff_values::{Class, Error, Result, Side, Sides, error};
