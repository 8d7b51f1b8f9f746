//! The wire protocol between the coordinator and its workers. Internal to shardiff: any release may change it.
//!
//! `shardiff.proto` and `error.proto` describe it. Their messages are generated into the crates that give them methods
//! (`common` and `values`), and the service here. That code is committed, so that building needs no protoc, and a test
//! holds it to them.

pub mod flight;
mod token;

#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "generated.rs"]
pub mod rpc;

pub use token::Token;

/// The largest message. A task may name many thousands of staged pieces, and gRPC's usual 4 MiB is too few.
pub const MESSAGE_BYTES: usize = 1 << 30;
