//! What the coordinator and the workers must agree on, with no I/O. Internal to shardiff: any release may change it.

mod error;
pub mod input;
pub mod limits;
pub mod prune;
pub mod report;
mod side;
pub mod split;
pub mod types;
pub mod value;

pub use error::{Class, Error, Result};
pub use side::{Side, Sides};
