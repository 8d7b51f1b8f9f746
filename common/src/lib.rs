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
