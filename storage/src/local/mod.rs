//! Local files. They are read directly: going through the I/O runtime would cost a thread switch for each page.

mod list;
#[cfg(test)]
mod tests;
mod write;

pub use list::{list, resolve};
pub use write::{Draft, check_writable, check_writable_folder, put, remove, remove_all};

use crate::Entry;
use bytes::Bytes;
use object_store::ObjectStore;
use shardiff_common::{Class, Error, Result};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

/// macOS refuses to read 2 GiB at once.
const LONGEST_READ: usize = 1 << 30;

pub fn path(location: &str) -> &Path {
    Path::new(location.strip_prefix("file://").unwrap_or(location))
}

pub fn fault(location: &str, error: io::Error) -> Error {
    let message = format!("{location}: {error}");
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            Error::new(Class::Resources, message).hint("free some space, or name another place")
        }
        ErrorKind::OutOfMemory => Error::new(Class::Resources, message),
        _ if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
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

/// The inode is left out: a mounted bucket gives one file another on each machine.
fn etag(metadata: &Metadata) -> String {
    format!("{:x}.{:x}-{:x}", metadata.mtime(), metadata.mtime_nsec(), metadata.len())
}

fn entry(location: String, metadata: &Metadata) -> Entry {
    Entry { location, size: metadata.len(), etag: Some(etag(metadata)) }
}

pub fn absolute(location: &str) -> Result<String> {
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
    let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path(&entry.location));
    opened.map_err(|error| match is_absent(&error) && entry.etag.is_some() {
        true => Error::changed(&entry.location),
        false => fault(&entry.location, error),
    })
}

pub fn check_unchanged(file: &File, entry: &Entry) -> Result<()> {
    let Some(planned) = &entry.etag else { return Ok(()) };
    let now = file.metadata().map_err(|error| fault(&entry.location, error))?;
    if *planned == etag(&now) { Ok(()) } else { Err(Error::changed(&entry.location)) }
}

/// `read_exact_at` into a new buffer, without the pass that zeroes it.
pub fn read_range(file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let length = (range.end - range.start) as usize;
    let mut bytes = Vec::<u8>::new();
    bytes.try_reserve_exact(length)?;
    while bytes.len() < length {
        let (done, offset) = (bytes.len(), range.start + bytes.len() as u64);
        let spare = &mut bytes.spare_capacity_mut()[..(length - done).min(LONGEST_READ)];
        // SAFETY: `spare` is ours to write, and the system writes no more than its length.
        let read = unsafe { libc::pread(file.as_raw_fd(), spare.as_mut_ptr().cast(), spare.len(), offset as _) };
        match usize::try_from(read).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            // SAFETY: the system has just filled that many bytes of the spare capacity.
            Ok(read) => unsafe { bytes.set_len(done + read) },
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(bytes.into())
}

pub fn object_store(location: &str) -> Result<(Arc<dyn ObjectStore>, object_store::path::Path)> {
    let path = object_store::path::Path::from_absolute_path(absolute(location)?);
    let path = path.map_err(|error| Error::input(format!("{location}: {error}")))?;
    Ok((Arc::new(object_store::local::LocalFileSystem::new()), path))
}
