//! From the bytes of one column chunk to its levels and stored values. Nothing here knows what the values mean.
//!
//! The `parquet` crate's Arrow reader sizes batches by rows, allocates each page afresh, and interprets some types
//! with loss. This one keeps a batch within a page, so that its memory is known. Tests hold the two to one answer.

mod bits;
mod codec;
mod cursor;
mod encodings;
mod page;
mod runs;
pub(super) mod thrift;
mod values;

pub(super) use bits::at_least;
pub(super) use codec::Codec;
pub(super) use cursor::{BATCH_VALUES, Batch, Cursor};
pub(super) use page::{Source, mean_entry};
pub(super) use values::Cells;

use shardiff_common::Error;

/// `what` completes "the file is damaged: ".
#[cold]
pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::input(format!("the file is damaged: {what}")).hint("copy or write the file again")
}

/// `what` names something valid that cannot be read.
#[cold]
pub(super) fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::input(format!("{what} is not supported"))
        .hint("write the file another way, or leave the column out with --ignore")
}

#[cold]
fn short_page() -> Error {
    damaged("a page ends before its values do")
}

#[cold]
fn stray_level() -> Error {
    damaged("a page's levels do not fit the schema")
}

/// Takes an unsigned LEB128 number from the front of `bytes`.
#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for (at, byte) in bytes.iter().take(10).enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * at);
        if byte & 0x80 == 0 {
            *bytes = &bytes[at + 1..];
            return Some(number);
        }
    }
    None
}

fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}
