//! What every table offers, and the file formats. Internal to shardiff: any release may change it.
//!
//! The coordinator opens a [`Table`] and cuts it into splits; a worker makes a [`Reader`] and reads them.

mod advice;
pub mod arrays;
pub mod batched;
pub mod files;
pub mod fingerprint;
pub mod parquet;
pub mod plain;
mod reader;
mod table;
pub mod text;

pub use advice::Advice;
pub use reader::{Places, Reader, Request, Sink, Summary};
pub use table::{Description, Layout, Need, Opening, Spec, Table, Title};
