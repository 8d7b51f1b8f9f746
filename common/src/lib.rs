//! What the coordinator and the workers must agree on, with no I/O. Internal to shardiff: any release may change it.

mod error;
pub mod filter;
pub mod hash;
pub mod input;
pub mod job;
pub mod limits;
pub mod manifest;
pub mod names;
pub mod prune;
pub mod report;
pub mod rule;
mod side;
pub mod split;
pub mod staged;
pub mod tally;
pub mod task;
pub mod types;
pub mod value;

pub use error::{Class, Error, Result};
pub use side::{Side, Sides};

/// A worker, or a journal, is accepted only from the same build.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("SOURCE_DIGEST"));
