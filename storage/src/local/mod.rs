//! Local files. They are read directly: going through the I/O runtime would cost a thread switch for each page.

mod list;
mod pin;
#[cfg(test)]
mod tests;
mod write;

pub use list::{children, list, resolve};
pub use pin::check_unchanged;
pub use write::{Draft, check_writable, check_writable_folder, is_draft, put, remove, remove_all};

use crate::Entry;
use bytes::Bytes;
use object_store::ObjectStore;
use pin::entry;
use rustix::buffer::spare_capacity;
use rustix::fs::OFlags;
use rustix::io::{Errno, pread, retry_on_intr};
use shardiff_common::error::place;
use shardiff_common::{Class, Error, Result};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

pub fn path(location: &str) -> &Path {
    Path::new(location.strip_prefix("file://").unwrap_or(location))
}

pub fn fault(location: &str, error: io::Error) -> Error {
    let message = place(location) + format!(": {error}");
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            Error::new(Class::Resources, message).hint("free some space, or name another place")
        }
        ErrorKind::OutOfMemory => Error::new(Class::Resources, message),
        _ if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
            Error::new(Class::Resources, message).hint("raise the limit with ulimit -n, or lower --threads")
        }
        ErrorKind::StaleNetworkFileHandle => Error::changed(location),
        ErrorKind::NotFound => Error::input(message).hint("check the path"),
        _ => Error::input(message),
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The same location from any working folder.
pub fn absolute(location: &str) -> Result<String> {
    if !crate::is_local(location) {
        return Ok(location.to_owned());
    }
    let path = std::path::absolute(path(location)).map_err(|error| fault(location, error))?;
    path.into_os_string().into_string().map_err(|path| list::not_unicode(&path.to_string_lossy()))
}

pub fn head(location: &str) -> Result<Option<Entry>> {
    match fs::metadata(path(location)) {
        Ok(metadata) => Ok(metadata.is_file().then(|| entry(location.to_owned(), &metadata))),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(fault(location, error)),
    }
}

pub fn open(entry: &Entry) -> Result<File> {
    // Without the flag, a pipe that has taken the file's place would block for ever.
    let opened = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path(&entry.location));
    opened.map_err(|error| match is_absent(&error) && entry.etag.is_some() {
        true => Error::changed(&entry.location),
        false => fault(&entry.location, error),
    })
}

/// `read_exact_at` into a new buffer, without the pass that zeroes it.
pub fn read_range(file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let length = (range.end - range.start) as usize;
    let mut bytes = Vec::<u8>::new();
    bytes.try_reserve_exact(length)?;
    while bytes.len() < length {
        let offset = range.start + bytes.len() as u64;
        if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), offset))? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(length);
    Ok(bytes.into())
}

pub fn object_store(location: &str) -> Result<(Arc<dyn ObjectStore>, object_store::path::Path)> {
    let path = object_store::path::Path::from_absolute_path(absolute(location)?);
    let path = path.map_err(|error| Error::input(place(location) + format!(": {error}")))?;
    Ok((Arc::new(object_store::local::LocalFileSystem::new()), path))
}
