//! Delta, Iceberg and Hudi tables. Internal to shardiff: any release may change it.
//!
//! Each format's module reads metadata into a [`table::Snapshot`]: the declared columns, and the live data files with
//! their partition values and what deletes their rows. From there on the formats share one path: `table` cuts the
//! files into splits, and `reader` gives a split's rows through the file's own reader. Only workers read deletes.

mod avro;
mod batches;
mod bounds;
mod declared;
mod delta;
mod file;
mod hudi;
mod iceberg;
mod literal;
mod partition;
mod reader;
mod snapshot;
mod store;
mod table;
mod vector;

use serde::{Deserialize, Serialize};
use shardiff_common::error::{Sentence, place, words};
use shardiff_common::input::{Format, Input};
use shardiff_common::{Error, Result};
use shardiff_formats::{Opening, Reader, Spec, Table};
use shardiff_storage::{Access, Listing, redact};
use std::fmt::Display;
use std::sync::Arc;
use store::Store;

pub const FORMAT: &str = "lakehouse";

/// `format` is Delta, Iceberg or Hudi. The listing is as it was resolved, hidden files included.
pub fn open(opening: Opening, format: Format, listing: Listing) -> Result<Box<dyn Table>> {
    refuse_option(&opening, "table", &opening.input.table)?;
    refuse_option(&opening, "query", &opening.input.query)?;
    let shown = redact(&opening.input.location);
    let snapshot = match (format, listing) {
        (Format::Iceberg, Listing::File(entry)) => snapshot::iceberg::from_file(&opening, entry)?,
        (_, Listing::Folder { root, files }) if same_folder(&root, &opening.input.location)? => {
            let store = Store::listed(opening.access, &root, files)?;
            match format {
                Format::Iceberg => snapshot::iceberg::from_folder(&opening, store)?,
                Format::Hudi => snapshot::hudi::open(&opening, store)?,
                _ => delta::open(&opening, store)?,
            }
        }
        _ => {
            return Err(Error::input(place(&shown) + format!(" is not the folder of a whole {format:?} table"))
                .hint("name the table's folder, without wildcards; --where chooses among its rows"));
        }
    };
    table::open(opening, snapshot)
}

/// Whether the input names a table in an Iceberg REST catalog.
pub fn is_in_catalog(input: &Input) -> bool {
    let location = input.location.to_ascii_lowercase();
    input.format == Some(Format::Iceberg) && ["http://", "https://"].iter().any(|web| location.starts_with(web))
}

pub fn open_in_catalog(opening: Opening) -> Result<Box<dyn Table>> {
    refuse_option(&opening, "query", &opening.input.query)?;
    table::open(opening, snapshot::iceberg::from_catalog(&opening)?)
}

/// The tables in a namespace of the REST catalog at `address`, in order. `NAMESPACE.NAME` is then the `table` of each.
pub fn tables_in_catalog(access: &Access, address: &str, namespace: &str) -> Result<Vec<String>> {
    iceberg::tables(access, address, namespace)
}

pub fn reader(spec: &Spec, access: &Access) -> Result<Arc<dyn Reader>> {
    Ok(Arc::new(reader::SplitReader::new(decode(&spec.detail)?, access)))
}

/// A glob's listing has only some of the files, and metadata that is missing from it would go unnoticed.
fn same_folder(root: &str, typed: &str) -> Result<bool> {
    let (root, typed) = (shardiff_storage::absolute(root)?, shardiff_storage::absolute(typed)?);
    Ok(root.trim_end_matches('/') == typed.trim_end_matches('/'))
}

fn refuse_option(Opening { input, side, .. }: &Opening, name: &str, value: &Option<String>) -> Result<()> {
    match value {
        None => Ok(()),
        Some(_) => {
            Err(Error::input(words(format!("--{side}-{name} does not apply to ")) + place(redact(&input.location)))
                .hint(format!("leave it out, or write --{}-{name} if it is meant for the other side", side.other())))
        }
    }
}

fn damaged(what: impl Into<Sentence>) -> Error {
    Error::input(words("it is damaged: ") + what).hint("restore the file, or choose another version of the table")
}

fn unsupported(what: impl Display) -> Error {
    Error::input(format!("{what} is not supported"))
        .hint("export the table to Parquet with an engine that reads it, and compare that")
}

/// Names the file in an error, unless it is named already.
fn blame(file: &str) -> impl Fn(Error) -> Error {
    move |error| if error.is_at(file) { error } else { error.at(file) }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|error| Error::internal(format!("a table's plan does not encode: {error}")))
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("a table's plan does not decode: {error}")))
}
