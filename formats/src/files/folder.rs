//! What the names in a folder mean: hidden files, partitions, and the marks of a table format.

use super::Part;
use percent_encoding::percent_decode_str;
use shardiff_common::error::place;
use shardiff_common::input::Format;
use shardiff_common::{Error, Result};
use shardiff_storage::{Entry, Listing};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub fn relative<'a>(root: &str, location: &'a str) -> &'a str {
    let below = location.strip_prefix(root.trim_end_matches('/')).filter(|rest| rest.starts_with('/'));
    below.unwrap_or(location).trim_start_matches('/')
}

/// The part that a file under `root` is, unless it is hidden.
pub fn part(root: &str, entry: Entry) -> Option<Part> {
    let relative = relative(root, &entry.location).to_owned();
    let (folders, name) = relative.rsplit_once('/').unwrap_or(("", &relative));
    // The last two are how some tools mark a folder in an object store.
    if name.starts_with(['.', '_']) || name.is_empty() || name.ends_with("_$folder$") {
        return None;
    }
    let mut partition = Vec::new();
    for folder in folders.split('/').filter(|folder| !matches!(*folder, "." | "..")) {
        match folder.split_once('=') {
            _ if folder.starts_with('.') => return None,
            Some((name, value)) if !name.is_empty() => {
                partition.push((decode(name), (value != NULL_PARTITION).then(|| decode(value))));
            }
            _ if folder.starts_with('_') => return None,
            _ => {}
        }
    }
    Some(Part { entry, relative, partition })
}

/// Escapes that are not UTF-8 stay as they are, so that two different values stay different.
pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from)
}

/// The table format that the user named, or that the listing shows. One deeper in the folder is an error, because its
/// files would be read loose.
pub fn table_format(listing: &Listing, given: Option<Format>) -> Result<Option<Format>> {
    if let Some(Format::Delta | Format::Iceberg | Format::Hudi) = given {
        return Ok(given);
    }
    let (root, files) = match listing {
        Listing::File(entry) if given.is_none() && is_iceberg_metadata(&entry.location) => {
            return Ok(Some(Format::Iceberg));
        }
        Listing::Folder { root, files } => (root, files),
        _ => return Ok(None),
    };
    let marks = files.iter().filter_map(|entry| mark(relative(root, &entry.location)));
    // Of two formats over the same files, the one listed first here writes and the other mirrors it.
    let rank = |format| [Format::Delta, Format::Hudi, Format::Iceberg].iter().position(|known| *known == format);
    match marks.min_by_key(|(folder, format)| (folder.len(), rank(*format))) {
        None => Ok(None),
        Some(("", format)) => Ok(Some(format)),
        Some((folder, format)) => Err(Error::input(
            place(shardiff_storage::join(root, folder.trim_end_matches('/')))
                + format!(" is a table of its own ({format:?}), and cannot be read as loose files"),
        )
        .hint("name that folder itself")),
    }
}

/// The table format that a file shows, and the table's folder with its final slash.
pub fn mark(path: &str) -> Option<(&str, Format)> {
    let mut at = 0;
    for folder in path.split_inclusive('/') {
        let format = match folder {
            "_delta_log/" => Some(Format::Delta),
            ".hoodie/" => Some(Format::Hudi),
            "metadata/" if is_iceberg_metadata(path) => Some(Format::Iceberg),
            _ if folder.starts_with(['.', '_']) && !folder.contains('=') => return None,
            _ => None,
        };
        if let Some(format) = format {
            return Some((&path[..at], format));
        }
        at += folder.len();
    }
    None
}

fn is_iceberg_metadata(path: &str) -> bool {
    path.ends_with(".metadata.json") || path.ends_with(".metadata.json.gz")
}
