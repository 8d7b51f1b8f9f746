//! Local files. They are read directly: going through the I/O runtime would cost a thread switch for each page.

use crate::{Entry, Listing};
use bytes::Bytes;
use object_store::ObjectStore;
use shardiff_common::{Class, Error, Result};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

pub fn path(location: &str) -> &Path {
    Path::new(location.strip_prefix("file://").unwrap_or(location))
}

pub fn fault(location: &str, error: io::Error) -> Error {
    let message = format!("{location}: {error}");
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            Error::new(Class::Resources, message).hint("free some space, or name another place with --staging")
        }
        ErrorKind::NotFound => Error::input(message).hint("check the path"),
        _ => Error::input(message),
    }
}

pub fn etag(metadata: &Metadata) -> String {
    format!("{:x}.{:x}-{:x}", metadata.mtime(), metadata.mtime_nsec(), metadata.len())
}

fn entry(location: String, metadata: &Metadata) -> Entry {
    Entry { location, size: metadata.len(), etag: Some(etag(metadata)) }
}

pub fn absolute(location: &str) -> Result<String> {
    Ok(std::path::absolute(path(location)).map_err(|error| fault(location, error))?.to_string_lossy().into_owned())
}

pub fn head(location: &str) -> Result<Option<Entry>> {
    match fs::metadata(path(location)) {
        Ok(metadata) => Ok(metadata.is_file().then(|| entry(location.to_owned(), &metadata))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(fault(location, error)),
    }
}

pub fn resolve(location: &str) -> Result<Listing> {
    if location == "-" {
        return Ok(Listing::Pipe);
    }
    let metadata = fs::metadata(path(location)).map_err(|error| fault(location, error))?;
    Ok(if metadata.is_dir() {
        Listing::Folder { root: location.trim_end_matches('/').to_owned(), files: list(location)? }
    } else if metadata.is_file() {
        Listing::File(entry(location.to_owned(), &metadata))
    } else {
        Listing::Pipe
    })
}

pub fn list(folder: &str) -> Result<Vec<Entry>> {
    let mut files = Vec::new();
    let mut folders = if path(folder).is_dir() { vec![folder.to_owned()] } else { vec![] };
    while let Some(folder) = folders.pop() {
        for child in fs::read_dir(path(&folder)).map_err(|error| fault(&folder, error))? {
            let name = child.map_err(|error| fault(&folder, error))?.file_name();
            let location = crate::join(&folder, &name.to_string_lossy());
            let metadata = fs::metadata(path(&location)).map_err(|error| fault(&location, error))?;
            if metadata.is_dir() { folders.push(location) } else { files.push(entry(location, &metadata)) }
        }
    }
    files.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}

pub fn put(location: &str, parts: &[Bytes], replace: bool) -> Result<bool> {
    let write = || {
        let folder = path(location).parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        let placed = if replace { file.persist(path(location)) } else { file.persist_noclobber(path(location)) };
        placed.map_err(|failure| failure.error)
    };
    match write() {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !replace => Ok(false),
        Err(error) => Err(fault(location, error)),
    }
}

pub fn remove_all(folder: &str) -> Result<()> {
    match fs::remove_dir_all(path(folder)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(fault(folder, error)),
        _ => Ok(()),
    }
}

pub fn object_store(location: &str) -> Result<(Arc<dyn ObjectStore>, object_store::path::Path)> {
    let path = object_store::path::Path::from_absolute_path(absolute(location)?);
    let path = path.map_err(|error| Error::input(format!("{location}: {error}")))?;
    Ok((Arc::new(object_store::local::LocalFileSystem::new()), path))
}
