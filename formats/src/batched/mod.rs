//! The formats that a library decodes into Arrow batches: ORC, Avro, Arrow IPC and Excel workbooks.
//!
//! Each has a [`Decoder`], which tells a file's columns, cuts it into [`Run`]s, and decodes a run in our layouts. The
//! rest is shared: `table` plans a folder of files, [`File`] finds the table's columns in one (`node`), and `rows`
//! keeps the rows that a read wants. A row's place is its number in its split.

mod avro;
mod file;
mod ipc;
mod node;
mod orc;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod workbook;

pub use file::File;
pub use table::{open, reader};

use node::Node;
use rows::Rows;
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use std::fmt::Display;
use std::ops::Range;

pub const FORMAT: &str = "batched";

/// One open file of a format.
trait Decoder: Send + Sync {
    /// Its runs in order, each of about `bytes` stored bytes, or of one stripe, block or batch that is larger.
    fn cut(&self, bytes: u64) -> Result<Vec<Run>>;

    /// Gives `rows` the batches of a [`Run::span`], or of [`WHOLE`], for these of its columns, which ascend.
    fn read(&self, span: Range<u64>, columns: &[usize], rows: &mut Rows) -> Result<()>;
}

/// What opening a file finds.
struct Opened {
    decoder: Box<dyn Decoder>,
    columns: Vec<Node>,
    remarks: Vec<Remark>,
}

/// A note, less its side. The text follows the file's name.
struct Remark {
    code: &'static str,
    warns: bool,
    text: String,
}

/// The span of all of a file.
const WHOLE: Range<u64> = 0..u64::MAX;

/// Consecutive rows of a file that can be read alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Run {
    /// In its decoder's own terms.
    span: Range<u64>,
    bytes: u64,
    rows: u64,
    /// The file promises that number of rows. Otherwise it is a guess.
    counted: bool,
}

/// Joins runs that follow each other while they stay within `bytes`.
fn join(runs: impl IntoIterator<Item = Run>, bytes: u64) -> Vec<Run> {
    let mut joined = Vec::<Run>::new();
    for run in runs {
        match joined.last_mut().filter(|last| last.bytes.saturating_add(run.bytes) <= bytes) {
            Some(last) => {
                last.span.end = run.span.end;
                (last.bytes, last.rows) = (last.bytes.saturating_add(run.bytes), last.rows.saturating_add(run.rows));
            }
            None => joined.push(run),
        }
    }
    joined
}

/// A library's words about rows may quote a cell, so `what` has them only if they are about metadata.
fn damaged(what: impl Display) -> Error {
    Error::input(format!("it is damaged: {what}")).hint("write it again")
}

fn truncated() -> Error {
    Error::input("it is truncated").hint("copy it or write it again")
}

fn unsupported(what: impl Display) -> Error {
    Error::input(format!("{what} is not supported")).hint("convert the file to Parquet with a tool that reads it")
}

/// Storage's own error if that is what failed, and else the fault of the bytes.
fn of_io(error: std::io::Error) -> Error {
    error.downcast().unwrap_or_else(|_| damaged("its bytes do not unpack"))
}
