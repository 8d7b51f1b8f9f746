//! Planning, scheduling and the verdict. Internal to shardiff: any release may change it.
//!
//! [`plan`] opens the tables and makes a job. The `Pipeline` says which tasks follow from the results so far, and the
//! `Scheduler` leases them to workers; both are pure, with no I/O and no clock. [`Run`] drives them from a channel of
//! [`Notice`]s, which the embedded shell fills from threads and the server fills from gRPC. Each [`Diff`] plans one
//! pair of tables, hands it to the run as a numbered job, and makes the report.

mod diff;
mod fleet;
mod journal;
mod list;
mod manifest;
mod mask;
mod options;
mod patterns;
mod pipeline;
pub mod plan;
mod repair;
mod run;
mod scheduler;
mod server;
mod shell;
#[cfg(test)]
mod simulation;
pub mod suite;
mod verdict;

pub use diff::Diff;
pub use fleet::{Fleet, Notice};
pub use manifest::Manifest;
pub use mask::Mask;
pub use options::{Allowance, Comparison, Options, Patience, SchemaMode};
pub use repair::Repair;
pub use run::{Jobs, Progress, Run, Settling, Stopped};
pub use scheduler::{Policy, WorkerId};
pub use server::Listener;
pub use shell::shell_quote;
