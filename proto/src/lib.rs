//! The wire protocol between the coordinator and its workers. Internal to shardiff: any release may change it.
//!
//! `shardiff.proto` describes it. Its generated code is committed, so that building needs no protoc, and a test
//! holds the two together.

pub mod flight;
mod messages;
mod token;

#[rustfmt::skip]
#[allow(clippy::all)]
#[path = "generated.rs"]
pub mod rpc;

pub use token::Token;

/// The largest message. A task may name many thousands of staged pieces, and gRPC's usual 4 MiB is too few.
pub const MESSAGE_BYTES: usize = 1 << 30;
