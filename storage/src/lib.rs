//! Files and object stores, read only as they were planned, and the exchange between stages.
//! Internal to shardiff: any release may change it.
//!
//! A location is a string: a local path, an `https://` URL, or an `s3://`, `gs://` or `az://` URL whose path is the
//! object's name as it is, not percent-encoded. Every call blocks; see [`io`].

mod access;
mod blob;
mod exchange;
mod glob;
pub mod io;
mod local;
mod location;
mod output;
mod readahead;
mod remote;

pub use access::{Access, Entry, Listing, Settings};
pub use blob::Blob;
pub use exchange::{Exchange, Spill};
pub use glob::matcher as glob_matcher;
pub use local::is_draft;
pub use location::{absolute, is_local, is_secret, join, redact};
pub use output::Output;
pub use readahead::{Readahead, Stream};
pub use remote::store_fault;
