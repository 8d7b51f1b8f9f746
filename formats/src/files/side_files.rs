//! Files in a table's folder that are no part of it: those that the user excludes, and those that an export adds.

use super::folder::{decode, relative};
use crate::Opening;
use serde::Deserialize;
use shardiff_common::error::{place, words};
use shardiff_common::report::Note;
use shardiff_common::{Error, Result};
use shardiff_storage::{Entry, Listing, redact};
use std::collections::HashMap;

/// A manifest this large would list 100,000 parts.
const MANIFEST_BYTES: u64 = 16 << 20;

/// What Redshift's `UNLOAD … MANIFEST` writes.
#[derive(Deserialize)]
struct Manifest {
    entries: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    url: String,
    meta: Option<Meta>,
}

#[derive(Deserialize)]
struct Meta {
    content_length: Option<u64>,
}

/// Takes them out of a folder's listing. An export's own files are known by their names and their content together.
pub fn remove(opening: &Opening, listing: &mut Listing) -> Result<Vec<Note>> {
    let Opening { input, side, access, .. } = *opening;
    let glob = |text: &String| {
        shardiff_storage::glob_matcher(text.trim_start_matches("./"))
            .map_err(|why| Error::input(format!("--exclude {text}: {why}")))
    };
    let globs = input.exclude.iter().map(glob).collect::<Result<Vec<_>>>()?;
    let Listing::Folder { root, files } = listing else { return Ok(Vec::new()) };
    let (mut notes, mut skipped, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for entry in files.iter() {
        let path = relative(root, &entry.location);
        let read = |most: u64| access.open(entry)?.read(0..entry.size.min(most));
        let (excluded, shown) =
            (globs.iter().any(|glob| glob.is_match(path)), || super::folder::part(root, entry.clone()));
        let is_named = |end| !excluded && path.ends_with(end) && shown().is_some();
        let added = if is_named("manifest")
            && let Ok(manifest) = serde_json::from_slice::<Manifest>(&read(MANIFEST_BYTES)?)
        {
            notes.extend(check(opening, &manifest, entry, files)?);
            true
        } else {
            is_named(".metadata") && is_athena_metadata(&read(1 << 10)?)
        };
        skipped.extend(added.then_some(path));
        kept.push(!excluded && !added);
    }
    if let Some(first) = skipped.first() {
        let others =
            if skipped.len() > 1 { format!(", and so were {} more", skipped.len() - 1) } else { String::new() };
        notes.push(
            Note::new("side_files", side, "").file(first, &format!(" describes the export, and was skipped{others}")),
        );
    }
    if !globs.is_empty() && !files.is_empty() && !kept.contains(&true) {
        return Err(Error::input(words("--exclude leaves no file of ") + place(redact(&input.location))));
    }
    let mut kept = kept.into_iter();
    files.retain(|_| kept.next() == Some(true));
    Ok(notes)
}

/// A Protocol Buffers message that begins with the query's id, and then the statement's kind or a column.
fn is_athena_metadata(head: &[u8]) -> bool {
    let [b'\n', length, rest @ ..] = head else { return false };
    matches!(rest.get(usize::from(*length)), Some(0x12 | 0x18 | 0x22))
        && rest.iter().any(|byte| matches!(byte, 0 | 2..=8))
}

/// The folder may have been moved, so a listed URL need only end with a file's path from the manifest's folder.
fn check(opening: &Opening, manifest: &Manifest, own: &Entry, files: &[Entry]) -> Result<Option<Note>> {
    let folder = &own.location[..own.location.rfind('/').map_or(0, |slash| slash + 1)];
    let sizes: HashMap<_, _> =
        files.iter().filter_map(|file| Some((file.location.strip_prefix(folder)?, file.size))).collect();
    let find = |url: &str| url.match_indices('/').find_map(|(slash, _)| sizes.get(&url[slash + 1..]).copied());
    let mut note = None;
    for Listed { url, meta } in &manifest.entries {
        let lists = || place(redact(&own.location)) + " lists " + place(redact(url));
        let size = find(&format!("/{url}")).or_else(|| find(&decode(url))).ok_or_else(|| {
            Error::input(lists() + ", which the folder lacks").hint(format!(
                "copy it there; or to compare the rest, leave the manifest out with --{}-exclude",
                opening.side
            ))
        })?;
        if let Some(stated) = meta.as_ref().and_then(|meta| meta.content_length).filter(|stated| *stated != size) {
            let manifest = Note::warning("manifest_size", opening.side, "").file(&redact(&own.location), " lists ");
            note.get_or_insert(manifest.file(&redact(url), &format!(" with {stated} bytes, and it has {size}")));
        }
    }
    Ok(note)
}
