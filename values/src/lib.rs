//! What "equal" means: types, canonical values, rules, hashes and filters, with no I/O and no idea of a run.
//! Internal to shardiff: any release may change it.

pub mod error;
pub mod filter;
pub mod fingerprint;
pub mod hash;
pub mod limits;
pub mod listed;
pub mod names;
pub mod prune;
pub mod rule;
mod side;
pub mod types;
pub mod value;

pub use error::{Class, Error, Result};
pub use side::{Side, Sides};
