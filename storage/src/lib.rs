//! Files and object stores, read only as they were planned, and the exchange between stages.
//! Internal to shardiff: any release may change it.
//!
//! A location is a string: a local path, an `https://` URL, or an `s3://`, `gs://` or `az://` URL whose path is the
//! object's name as it is, not percent-encoded. Every call blocks; see [`io`].

mod access;
mod entry;
mod exchange;
mod glob;
pub mod io;
mod local;
mod location;
mod remote;

pub use access::{Access, Blob, Output, Readahead, Settings, Stream};
pub use entry::{Child, Entry, Listing};
pub use exchange::{Exchange, Spill};
pub use glob::matcher as glob_matcher;
pub use local::{absolute, is_draft};
pub use location::{is_local, is_secret, join, redact};
pub use remote::{Lender, Loan, Signer, store_fault};
