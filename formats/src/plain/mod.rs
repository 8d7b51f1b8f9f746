//! A table of plain files, named by a file, a folder or a glob: which files belong to it, and in what format.

pub mod doubt;
mod pipe;
#[cfg(test)]
pub(crate) mod tests;

use crate::files::{Content, Part, content, folder, side_files};
use crate::{Opening, Reader, Spec, Table, parquet, text};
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
    refuse_options(&opening)?;
    let surroundings = doubt::Surroundings::of(&opening, &listing);
    let parts = parts(&opening, listing)?;
    let Some(format) = typed_format(&opening, &parts)? else { return text::open(opening, parts) };
    if format != Format::Parquet {
        return Err(content::unsupported(&parts[0].entry, format.title()));
    }
    let note = surroundings.and_then(|surroundings| surroundings.table(&opening, parts.first()?));
    Ok(doubt::noted(parquet::open(opening, parts)?, note))
}

pub fn reader(spec: &Spec, access: &Access) -> Result<Arc<dyn Reader>> {
    match spec.format.as_str() {
        parquet::FORMAT => parquet::reader(spec, access),
        text::FORMAT => text::reader(spec, access),
        other => Err(Error::internal(format!("no reader for the format `{other}`"))),
    }
}

/// Options for text are not refused here: one given for both sides may be meant for the other.
fn refuse_options(opening: &Opening) -> Result<()> {
    let Opening { input, side, .. } = opening;
    let given = [("version", &input.version), ("table", &input.table), ("query", &input.query)];
    match given.iter().find(|(_, value)| value.is_some()) {
        Some((option, _)) => Err(Error::input(format!(
            "--{side}-{option} does not apply to {}, which is plain files",
            redact(&input.location)
        ))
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
        return Err(Error::input(format!("{location} has no data files"))
            .hint("check the path; names that begin with `.` or `_` are skipped"));
    }
    if parts.iter().all(|part| part.entry.size == 0) {
        let what = if parts.len() == 1 && location.ends_with(&parts[0].relative) { "it" } else { "every file in it" };
        return Err(Error::input(format!("{location} is empty: {what} has zero bytes"))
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
            Content::Unsupported(name) if given.is_none() => return Err(content::unsupported(&first.entry, name)),
            _ => given.or(named).filter(|format| format.is_typed()),
        },
    };
    let empty = |part: &&Part| part.entry.size == 0 && format.or(content::by_extension(&part.relative)).is_some();
    match parts.iter().find(empty) {
        Some(part) => Err(Error::input(format!("{} is truncated: it has zero bytes", redact(&part.entry.location)))
            .hint("write it again, or remove it if it should hold no rows")),
        None => Ok(format),
    }
}
