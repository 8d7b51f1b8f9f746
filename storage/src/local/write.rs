//! Writing local files whole or not at all: a hidden file beside the target takes its name when it is complete.

use super::{fault, is_absent, path};
use bytes::Bytes;
use shardiff_common::error::place;
use shardiff_common::{Error, Result};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, SpooledTempFile};

/// Linux follows no more than this.
const LINKS: usize = 40;
/// An output that cannot be renamed into place waits in memory up to this size, and then in the temporary folder.
const SPOOL: usize = 4 << 20;
const DRAFT: &str = ".shardiff-";

/// Whether a file's name is that of one being written, which a killed process leaves behind.
pub fn is_draft(name: &str) -> bool {
    name.strip_prefix(DRAFT)
        .is_some_and(|rest| rest.len() == 6 && rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

fn beside(file: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let made =
        builder.prefix(DRAFT).rand_bytes(6).permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(file));
    // The crate adds the temporary name to the message, which would only confuse.
    made.map_err(|error| error.kind().into())
}

pub fn put(location: &str, parts: &[Bytes], replace: bool) -> Result<bool> {
    let target = path(location);
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder_of(target))?;
        let file = beside(target, 0o600)?;
        let mut writer = BufWriter::with_capacity(64 << 10, file.as_file());
        parts.iter().try_for_each(|part| writer.write_all(part))?;
        writer.into_inner()?;
        match if replace { file.persist(target) } else { file.persist_noclobber(target) } {
            Ok(_) => Ok(true),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists && !replace => Ok(false),
            Err(failure) => Err(failure.error),
        }
    };
    write().map_err(|error| fault(location, error))
}

/// What an output's name stands for, once its links are followed.
enum Target {
    Stdout,
    Stderr,
    /// A device, a pipe or an open descriptor, which is written to and never replaced.
    Special(PathBuf),
    File(PathBuf),
}

impl Target {
    fn of(location: &str) -> Self {
        let mut file = path(location).to_owned();
        for _ in 0..LINKS {
            match file.to_str() {
                Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => return Self::Stdout,
                Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => return Self::Stderr,
                _ if file.starts_with("/dev/fd") || file.starts_with("/proc") => return Self::Special(file),
                _ => {}
            }
            let Ok(link) = fs::read_link(&file) else { break };
            file = folder_of(&file).join(link);
        }
        match fs::metadata(&file) {
            Ok(metadata) if !metadata.is_file() && !metadata.is_dir() => Self::Special(file),
            _ => Self::File(file),
        }
    }

    fn open(&self) -> io::Result<File> {
        match self {
            Self::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Self::Stderr => io::stderr().as_fd().try_clone_to_owned().map(File::from),
            Self::Special(file) => File::options().append(true).open(file),
            Self::File(file) => File::create(file),
        }
    }

    fn copy(&self, from: &mut (impl io::Read + Seek)) -> io::Result<()> {
        from.rewind()?;
        let mut to = self.open()?;
        match io::copy(from, &mut to) {
            // A reader that has seen enough is no failure.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                if matches!(self, Self::File(_)) {
                    to.set_len(0)?;
                }
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

fn can_overwrite(file: &Path) -> bool {
    File::options().write(true).open(file).is_ok()
}

/// A local output that is not yet under its name.
pub struct Draft {
    location: String,
    target: Target,
    body: Body,
}

enum Body {
    Beside(BufWriter<NamedTempFile>),
    Apart(BufWriter<SpooledTempFile>),
}

impl Draft {
    pub fn new(location: &str) -> Result<Self> {
        let target = Target::of(location);
        let apart = || Body::Apart(BufWriter::new(SpooledTempFile::new(SPOOL)));
        let body = match &target {
            Target::File(file) if file.is_dir() || location.ends_with('/') => {
                return Err(Error::input(place(location) + " is a folder").hint("name a file to write"));
            }
            Target::File(file) => match fs::create_dir_all(folder_of(file)).and_then(|()| beside(file, 0o666)) {
                Ok(draft) => Body::Beside(BufWriter::with_capacity(64 << 10, draft)),
                // A container's termination log is a file that may be written, in a folder that may not.
                Err(_) if can_overwrite(file) => apart(),
                Err(error) => return Err(fault(location, error)),
            },
            _ => apart(),
        };
        Ok(Self { location: location.to_owned(), target, body })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.body {
            Body::Beside(file) => file.write_all(bytes),
            Body::Apart(spool) => spool.write_all(bytes),
        };
        written.map_err(|error| fault(&self.location, error))
    }

    pub fn commit(self) -> Result<()> {
        let Self { location, target, body } = self;
        let place = || match (body, &target) {
            (Body::Beside(draft), Target::File(file)) => {
                let draft = draft.into_inner()?;
                if let Ok(old) = fs::metadata(file) {
                    draft.as_file().set_permissions(old.permissions())?;
                }
                // A network file system may report a full disk no earlier than this.
                draft.as_file().sync_data()?;
                match draft.persist(file) {
                    Ok(_) => Ok(()),
                    // A file that is mounted by itself cannot be replaced.
                    Err(mut failure) if can_overwrite(file) => target.copy(&mut failure.file),
                    Err(failure) => Err(failure.error),
                }
            }
            (Body::Beside(draft), _) => target.copy(&mut draft.into_inner()?),
            (Body::Apart(spool), _) => target.copy(&mut spool.into_inner()?),
        };
        place().map_err(|error| fault(&location, error))
    }
}

pub fn check_writable(location: &str) -> Result<()> {
    match Target::of(location) {
        Target::File(file) if !folder_of(&file).is_dir() => {
            let message = place(location) + ": the folder " + place(folder_of(&file).display()) + " does not exist";
            Err(Error::input(message).hint("create it, or name another place"))
        }
        Target::File(file) => match fs::metadata(&file) {
            Err(error) if !is_absent(&error) => Err(fault(location, error)),
            _ => Draft::new(location).map(drop),
        },
        // Opening a pipe would wait for its reader, and closing it would end what the reader gets.
        Target::Special(file) => fs::metadata(file).map(drop).map_err(|error| fault(location, error)),
        Target::Stdout | Target::Stderr => Ok(()),
    }
}

pub fn check_writable_folder(folder: &str) -> Result<()> {
    match fs::metadata(path(folder)) {
        Ok(metadata) if metadata.is_dir() => {
            beside(&path(folder).join("part"), 0o600).map(drop).map_err(|error| fault(folder, error))
        }
        Ok(_) => Err(Error::input(place(folder) + " is not a folder").hint("remove it, or name another place")),
        Err(_) => check_writable(folder.trim_end_matches('/')),
    }
}

pub fn remove(location: &str) -> Result<()> {
    let Target::File(file) = Target::of(location) else { return Ok(()) };
    match fs::remove_file(&file) {
        Err(error) if !is_absent(&error) && fs::symlink_metadata(&file).is_ok() => {
            // What cannot be removed can often be emptied.
            File::options().write(true).truncate(true).open(&file).map(drop).map_err(|_| fault(location, error))
        }
        _ => Ok(()),
    }
}

pub fn remove_all(folder: &str) -> Result<()> {
    let mut tries = 0;
    loop {
        match fs::remove_dir_all(path(folder)) {
            // A task that has not yet seen the end of the run may still add a file.
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && tries < 10 => tries += 1,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(fault(folder, error)),
            _ => return Ok(()),
        }
    }
}
