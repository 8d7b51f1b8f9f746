//! A table compared with itself is the same, which proves nothing. That is usually a slip in a path or a variable.

use shardiff_common::input::{Input, Role};
use shardiff_common::report::{FileRecord, Note};
use shardiff_common::{Side, Sides};
use shardiff_formats::Description;
use shardiff_storage::{is_local, is_secret, join};
use std::collections::{BTreeMap, BTreeSet};

pub fn check(inputs: &Sides<Input>, tables: Sides<&Description>) -> Option<Note> {
    let identity = Sides::new(|side| Identity::of(side, &inputs[side], tables[side]));
    let text = "the source and the target are the very same files or table, so this compares a table with itself";
    (identity.source == identity.target).then(|| Note::warning("same_input", None, text))
}

#[derive(PartialEq)]
struct Identity<'a> {
    /// Each file, with its size and ETag; or the location, if it has no files.
    places: BTreeSet<(String, u64, Option<&'a str>)>,
    /// The table, the query and the snapshot.
    chosen: [Option<&'a str>; 3],
    /// These may choose the server.
    settings: BTreeMap<String, String>,
}

impl<'a> Identity<'a> {
    fn of(side: Side, input: &'a Input, table: &'a Description) -> Self {
        let (record, is_database) = (&table.record, shardiff_databases::is_url(&input.location));
        let location = &input.location;
        let place = |FileRecord { path, size, etag }: &'a FileRecord| {
            let place = if is_database { path.clone() } else { whole_path(location, path, record.files.len()) };
            let resolved = std::fs::canonicalize(&place).ok().map(|path| path.to_string_lossy().into_owned());
            (resolved.unwrap_or(place), *size, etag.as_deref())
        };
        let mut places: BTreeSet<_> = record.files.iter().map(place).collect();
        if places.is_empty() {
            places.insert((record.location.clone(), 0, None));
        }
        // Each side of a database has a snapshot of its own, of the one table.
        let snapshot = record.snapshot.as_deref().filter(|_| !is_database);
        let settings = Role::Side(side).environment().into_iter().chain(input.options.iter().cloned());
        let is_remote = is_database || !is_local(location);
        Self {
            places,
            chosen: [input.table.as_deref(), input.query.as_deref(), snapshot],
            settings: settings.filter(|(key, _)| is_remote && !is_secret(key)).collect(),
        }
    }
}

/// `path` is below the folder that `location` names or in which its glob begins, or it is the one file's name.
fn whole_path(location: &str, path: &str, files: usize) -> String {
    let is_the_file = files == 1 && !std::path::Path::new(location).is_dir() && location.ends_with(path);
    match location.find(['*', '?', '[', '{']).filter(|_| !location.starts_with("http")) {
        _ if is_the_file => location.into(),
        Some(glob) => join(location[..glob].rsplit_once('/').map_or(".", |(folder, _)| folder), path),
        None => join(location, path),
    }
}
