//! Files and object stores, read only as they were planned, and the exchange between stages.
//! Internal to shardiff: any release may change it.
//!
//! A location is a string: a local path, or an `s3://`, `gs://`, `az://` or `https://` URL whose path is the
//! object's name as it is, not percent-encoded. Every call blocks; see [`io`].

mod access;
mod blob;
pub mod io;
mod local;
mod remote;

pub use access::{Access, Entry, Listing, Settings, absolute, is_local, join};
pub use blob::{Blob, Readahead, Stream};
