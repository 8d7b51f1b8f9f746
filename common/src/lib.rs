//! What the coordinator and the workers must agree on, with no I/O. Internal to shardiff: any release may change it.

pub mod input;
pub mod job;
pub mod manifest;
pub mod memory;
pub mod report;
pub mod split;
pub mod staged;
pub mod tally;
pub mod task;

pub use shardiff_values::{Class, Error, Result, Side, Sides};

/// A worker, or a journal, is accepted only from the same build.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("SOURCE_DIGEST"));
