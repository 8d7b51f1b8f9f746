//! A table of plain files, named by a file, a folder or a glob: which files belong to it, and in what format.

pub mod doubt;
mod pipe;
#[cfg(test)]
pub(crate) mod tests;

use crate::files::{Content, Part, content, folder, side_files};
use crate::{Opening, Reader, Spec, Table, batched, fingerprint, parquet, text};
use shardiff_common::error::{place, words};
use shardiff_common::input::Format;
use shardiff_common::{Error, Result};
use shardiff_storage::{Access, Entry, Listing, redact};
use std::sync::Arc;

/// The listing is as it was resolved, hidden files included.
pub fn open(opening: Opening, mut listing: Listing) -> Result<Box<dyn Table>> {
    let notes = side_files::remove(&opening, &mut listing)?;
    Ok(notes.into_iter().map(Some).fold(open_parts(opening, listing)?, doubt::noted))
}

fn open_parts(opening: Opening, listing: Listing) -> Result<Box<dyn Table>> {
    let surroundings = doubt::Surroundings::of(&opening, &listing);
    let parts = parts(&opening, listing)?;
    let alone = if let [part] = &parts[..] { Some(part.clone()) } else { None };
    // No format takes a fingerprint, so it is looked for last, which spares other files a request.
    open_format(opening, parts, surroundings).or_else(|error| {
        let part = alone.filter(|part| fingerprint::is_one(opening.access, &part.entry)).ok_or(error)?;
        fingerprint::open(&opening, &part.entry, &part.relative)
    })
}

fn open_format(
    opening: Opening,
    parts: Vec<Part>,
    surroundings: Option<doubt::Surroundings>,
) -> Result<Box<dyn Table>> {
    let format = typed_format(&opening, &parts)?;
    refuse_options(&opening, format)?;
    let Some(format) = format else { return text::open(opening, parts) };
    let note = surroundings.and_then(|surroundings| surroundings.table(&opening, parts.first()?));
    let table = match format {
        Format::Parquet => parquet::open(opening, parts)?,
        _ => batched::open(opening, parts, format)?,
    };
    Ok(doubt::noted(table, note))
}

pub fn reader(spec: &Spec, access: &Access) -> Result<Arc<dyn Reader>> {
    match spec.format.as_str() {
        parquet::FORMAT => parquet::reader(spec, access),
        batched::FORMAT => batched::reader(spec, access),
        text::FORMAT => text::reader(spec, access),
        other => Err(Error::internal(format!("no reader for the format `{other}`"))),
    }
}

/// Options for text are not refused here: one given for both sides may be meant for the other.
fn refuse_options(opening: &Opening, format: Option<Format>) -> Result<()> {
    let Opening { input, side, .. } = opening;
    let table = if format == Some(Format::Xlsx) { &None } else { &input.table };
    let given = [("version", &input.version), ("table", table), ("query", &input.query)];
    match given.iter().find(|(_, value)| value.is_some()) {
        Some((option, _)) => Err(Error::input(
            words(format!("--{side}-{option} does not apply to "))
                + place(redact(&input.location))
                + ", which is plain files",
        )
        .hint(format!("leave it out, or write --{}-{option} if it is meant for the other side", side.other()))),
        None => Ok(()),
    }
}

/// The table's files, in path order. At least one is not empty.
fn parts(opening: &Opening, listing: Listing) -> Result<Vec<Part>> {
    let location = &redact(&opening.input.location);
    let alone = |entry: Entry, name: &str| {
        let name = name.split_once("://").map_or(name, |(_, path)| path.split('?').next().unwrap_or(path));
        let relative = name.rsplit('/').next().unwrap_or(name).to_owned();
        vec![Part { entry, relative, partition: Vec::new() }]
    };
    let mut parts = match listing {
        Listing::File(entry) => alone(entry, location),
        Listing::Pipe => alone(pipe::copy(opening)?, location),
        Listing::Folder { root, files } => files.into_iter().filter_map(|entry| folder::part(&root, entry)).collect(),
    };
    if parts.is_empty() {
        return Err(Error::input(place(location) + " has no data files")
            .hint("check the path; names that begin with `.` or `_` are skipped"));
    }
    if parts.iter().all(|part| part.entry.size == 0) {
        let what = if parts.len() == 1 && location.ends_with(&parts[0].relative) { "it" } else { "every file in it" };
        return Err(Error::input(place(location) + format!(" is empty: {what} has zero bytes"))
            .hint("check the job that wrote it; a table with no rows still has a header or a schema"));
    }
    for part in &mut parts {
        part.entry.location = shardiff_storage::absolute(&part.entry.location)?;
    }
    Ok(parts)
}

/// None for text. Goes by the first part that has bytes. The format's own reader looks at every part, and names one
/// that is another.
fn typed_format(opening: &Opening, parts: &[Part]) -> Result<Option<Format>> {
    let Some(first) = parts.iter().find(|part| part.entry.size > 0) else { return Ok(None) };
    let format = match (opening.input.format, content::by_extension(&first.relative)) {
        // Its footer's reader tells what else it may be, which saves a request.
        (Some(Format::Parquet), _) | (None, Some(Format::Parquet)) => Some(Format::Parquet),
        (given, named) => match Content::read(opening.access, &first.entry)? {
            // A format given for both sides is meant for the side that needs it.
            Content::Typed(format) => Some(format),
            Content::Unsupported(name) if given.is_none() || name == content::FINGERPRINT => {
                return Err(content::unsupported(&first.entry, name));
            }
            _ => given.or(named).filter(|format| format.is_typed()),
        },
    };
    if format == Some(Format::Orc) {
        parts.iter().try_for_each(refuse_acid)?;
    }
    let empty = |part: &&Part| part.entry.size == 0 && format.or(content::by_extension(&part.relative)).is_some();
    match parts.iter().find(empty) {
        Some(part) => Err(Error::input(place(redact(&part.entry.location)) + " is truncated: it has zero bytes")
            .hint("write it again, or remove it if it should hold no rows")),
        None => Ok(format),
    }
}

/// Its files are a log of inserts and deletes, and only the metastore knows which of them count.
fn refuse_acid(part: &Part) -> Result<()> {
    let mut names = part.entry.location.rsplit('/');
    let (Some(file), Some(folder)) = (names.next(), names.next()) else { return Ok(()) };
    if file.starts_with("bucket_") && ["base_", "delta_", "delete_delta_"].iter().any(|mark| folder.starts_with(mark)) {
        let path = redact(&part.entry.location);
        return Err(Error::input(
            place(&path) + " belongs to a Hive ACID (transactional) table, which is not supported",
        )
        .hint("export the table with Hive, as with CREATE EXTERNAL TABLE … AS SELECT, and compare that"));
    }
    Ok(())
}
