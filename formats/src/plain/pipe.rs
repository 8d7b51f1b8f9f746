//! A pipe can be read only once, and a diff reads twice, so it is copied to a file.

use crate::Opening;
use shardiff_common::error::place;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::Entry;
use std::fs::File;
use std::io::{self, ErrorKind};

pub fn copy(opening: &Opening) -> Result<Entry> {
    let location = &opening.input.location;
    let Some(folder) = opening.pipes else {
        return Err(Error::input(place(location) + " is a pipe, which a cluster's workers cannot read")
            .hint("write it to a file that every worker can reach, or use `shardiff diff`"));
    };
    let copy = folder.join(opening.side.to_string());
    if !copy.exists() {
        let write = || {
            let mut file = File::create(&copy)?;
            match location.as_str() {
                "-" => io::copy(&mut io::stdin().lock(), &mut file),
                path => io::copy(&mut File::open(path.strip_prefix("file://").unwrap_or(path))?, &mut file),
            }
        };
        write().map_err(|error| {
            let message = place(location) + format!(" cannot be copied to {}: {error}", folder.display());
            match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    Error::new(Class::Resources, message).hint("free some space, or name another place with --staging")
                }
                _ => Error::input(message),
            }
        })?;
    }
    opening.access.head(&copy.to_string_lossy())?.ok_or_else(|| Error::changed(copy.display()))
}
