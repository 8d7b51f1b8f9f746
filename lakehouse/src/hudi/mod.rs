//! Hudi tables, of table versions 6, 8 and 9.
//!
//! The `timeline` says which writes completed, and `slices` picks each file group's latest base file and the logs
//! after it. On a worker, `log` reads those logs' blocks and `merge` decides which row of each key survives.

mod log;
mod merge;
pub mod properties;
pub mod schema;
pub mod slices;
pub mod timeline;

pub use log::Logs;
pub use merge::Merge;
