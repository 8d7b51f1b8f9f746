//! What tells one version of a local file from another: `MODIFIED-SIZE-CHANGED-INODE`, in hexadecimal.
//!
//! Anyone can set the first two, as `cp -p` does. Nobody can set the change time, and the inode tells apart two files
//! that were made in one tick of the clock. The device is left out: each machine numbers a shared volume its own way.

use super::{fault, path};
use crate::Entry;
use shardiff_common::{Error, Result};
use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};

/// Linux's numbers for the file systems that may give one file another inode on each machine, or at each look:
/// FUSE, SMB (three), 9P, VirtualBox's shared folders, FAT and exFAT.
const INVENT_INODES: [u32; 8] =
    [0x6573_5546, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x786f_4256, 0x4d44, 0x2011_bab0];

fn has_lasting_inode(location: &str, metadata: &Metadata) -> bool {
    static BY_DEVICE: Mutex<BTreeMap<u64, bool>> = Mutex::new(BTreeMap::new());
    let ask = || rustix::fs::statfs(path(location)).is_ok_and(|fs| !INVENT_INODES.contains(&(fs.f_type as u32)));
    *BY_DEVICE.lock().unwrap_or_else(PoisonError::into_inner).entry(metadata.dev()).or_insert_with(ask)
}

fn pin(file: &Metadata, with_inode: bool) -> String {
    let inode = if with_inode { format!("-{:x}", file.ino()) } else { String::new() };
    format!(
        "{:x}.{:x}-{:x}-{:x}.{:x}{inode}",
        file.mtime(),
        file.mtime_nsec(),
        file.len(),
        file.ctime(),
        file.ctime_nsec()
    )
}

pub fn entry(location: String, metadata: &Metadata) -> Entry {
    let etag = Some(pin(metadata, has_lasting_inode(&location, metadata)));
    Entry { location, size: metadata.len(), etag }
}

pub fn check_unchanged(file: &File, entry: &Entry) -> Result<()> {
    let Entry { location, etag: Some(planned), .. } = entry else { return Ok(()) };
    let now = file.metadata().map_err(|error| fault(location, error))?;
    // The inode counts only if the mounts of both the planner and the reader keep it.
    match planned.split('-').zip(pin(&now, true).split('-')).position(|(planned, now)| planned != now) {
        None => Ok(()),
        Some(0 | 1) => Err(Error::changed(location)),
        Some(3) if !has_lasting_inode(location, &now) => Ok(()),
        Some(_) => Err(Error::changed(location).hint(
            "its size and time are as they were, but it was replaced, or got a new owner, mode or hard link; run again \
             when nothing touches it, and give workers the file itself and not a copy",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_from_a_mount_without_inodes_still_holds_the_change_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let metadata = file.as_file().metadata().unwrap();
        let check = |etag: String| {
            let entry = Entry { location: file.path().to_str().unwrap().to_owned(), size: 0, etag: Some(etag) };
            check_unchanged(file.as_file(), &entry).is_ok()
        };
        assert!(check(pin(&metadata, false)) && check(pin(&metadata, true)));
        assert!(!check(pin(&metadata, false) + "0f"));
    }
}
