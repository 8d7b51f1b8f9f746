//! Iceberg tables, format versions 1 to 3.
//!
//! `metadata` chooses a snapshot and a schema, `manifest` lists the snapshot's files, and `snapshot::iceberg` pairs data files
//! with the delete files that may apply. `deletes` applies those on a worker.

pub mod catalog;
pub mod deletes;
pub mod manifest;
pub mod metadata;
pub mod paths;
pub mod schema;

pub use catalog::{Ticket, tables};
pub use deletes::{Cache, Scope, Shared, Target};
