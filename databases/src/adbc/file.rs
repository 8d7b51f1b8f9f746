//! A database in a file. Its own locks order its writers, but not a program that replaces or overwrites the file.

use super::session::{self, Session};
use crate::address::Address;
use crate::fault;
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

/// A driver would create the file if it were absent.
pub fn existing(address: &Address) -> Result<&str> {
    match std::fs::metadata(&address.path) {
        Ok(file) if file.is_file() => Ok(&address.path),
        Ok(_) => Err(Error::input(format!("{} is not a file", address.path))),
        Err(error) => Err(Error::input(format!("{} cannot be opened: {error}", address.path))
            .hint(format!("write {0}://relative/path or {0}:///absolute/path", address.scheme))),
    }
}

fn changed() -> Error {
    Error::changed("the file")
}

fn metadata(path: &str) -> Result<Metadata> {
    std::fs::metadata(path).map_err(|_| changed())
}

/// What a write leaves alone. The device is not part of it, because each machine numbers a shared volume its own way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    inode: u64,
    /// An inode's number is used again once its file is deleted.
    created: Option<SystemTime>,
}

impl Identity {
    pub fn of(path: &str) -> Result<Self> {
        metadata(path).map(|file| Self { inode: file.ino(), created: file.created().ok() })
    }

    fn check(&self, file: &Metadata) -> Result<()> {
        let as_old = self.created.zip(file.created().ok()).is_none_or(|(then, now)| then == now);
        if self.inode == file.ino() && as_old { Ok(()) } else { Err(changed()) }
    }
}

/// The file and the columns that were described.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pin {
    pub identity: Identity,
    /// What follows `FROM`.
    pub from: String,
    pub columns: Vec<String>,
    /// If the scan must see the very rows that another statement saw.
    pub state: Option<State>,
}

/// What any write to a DuckDB file or to its log changes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct State([i64; 3], Option<[i64; 3]>);

impl State {
    pub fn of(path: &str) -> Result<Self> {
        let log = std::fs::canonicalize(path).ok().and_then(|file| metadata(&format!("{}.wal", file.display())).ok());
        Ok(Self(stamp(&metadata(path)?), log.as_ref().map(stamp)))
    }
}

impl Pin {
    /// Takes the database's lock for reading, which lasts as long as the session.
    pub fn hold(self, session: &mut Session, path: &str) -> Result<Held> {
        self.identity.check(&metadata(path)?)?;
        if session::names(&*session.schema(&self.from)?) != self.columns {
            return Err(fault::changed_columns());
        }
        if self.state.is_some_and(|then| State::of(path).ok() != Some(then)) {
            return Err(changed());
        }
        // With a write-ahead log, SQLite's writers go on writing to the file while it is read.
        let has_log =
            std::fs::canonicalize(path).is_ok_and(|file| metadata(&format!("{}-wal", file.display())).is_ok());
        Ok(Held { identity: self.identity, stamp: Some(stamp(&metadata(path)?)).filter(|_| !has_log) })
    }
}

pub struct Held {
    identity: Identity,
    stamp: Option<[i64; 3]>,
}

impl Held {
    /// After the last row, and before the session ends.
    pub fn check(&self, path: &str) -> Result<()> {
        let file = metadata(path)?;
        self.identity.check(&file)?;
        if self.stamp.is_none_or(|then| then == stamp(&file)) { Ok(()) } else { Err(changed()) }
    }
}

fn stamp(file: &Metadata) -> [i64; 3] {
    [file.len() as i64, file.ctime(), file.ctime_nsec()]
}
