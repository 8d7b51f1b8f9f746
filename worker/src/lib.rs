//! The stages of a diff, and the worker that runs them. Internal to shardiff: any release may change it.
//!
//! A [`Crew`] obeys the coordinator's orders, whether they come over gRPC or from the same process. Each task is
//! blocking code that stays within one slot's memory, whatever the size of its input.

mod attempt;
mod batches;
mod cells;
mod client;
mod compare;
mod crew;
mod differing;
mod fetch;
mod fingerprint;
mod gather;
mod manifest;
mod matching;
mod order;
mod repair;
mod reread;
mod sample;
mod scan;
mod scatter;
mod sorted;
mod spool;
mod walk;

pub use attempt::{Apart, Embedded};
pub use client::{Client, DIAL_EVERY};
pub use crew::{Budget, Crew};
