//! A file for the user, which appears whole or not at all.

use crate::local::Draft;
use crate::remote::Upload;
use crate::{Access, is_local};
use shardiff_common::{Error, Result};
use std::io;

/// See [`Access::create`]. It is buffered. Dropped before [`Output::commit`], it leaves nothing.
///
/// Its `io::Error`s wrap an [`Error`], which `io::Error::downcast` gives back.
pub struct Output {
    /// The first failure stays, so that a caller that overlooked it cannot commit a file with a hole.
    sink: Result<Sink>,
}

enum Sink {
    Local(Draft),
    Remote(Upload),
}

impl Output {
    pub(crate) fn create(access: &Access, location: &str) -> Result<Self> {
        let sink = match is_local(location) {
            true => Sink::Local(Draft::new(location)?),
            false => Sink::Remote(access.remote().upload(location)?),
        };
        Ok(Self { sink: Ok(sink) })
    }

    /// Like `write_all`, with our own error.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match self.sink.as_mut().map_err(|error| error.clone())? {
            Sink::Local(draft) => draft.append(bytes),
            Sink::Remote(upload) => upload.append(bytes),
        };
        written.inspect_err(|error| self.sink = Err(error.clone()))
    }

    /// The first failure to write, for a caller whose library has turned it into text.
    pub fn check(&self) -> Result<()> {
        self.sink.as_ref().map(drop).map_err(Error::clone)
    }

    /// Puts the file under its name, in place of any other.
    pub fn commit(self) -> Result<()> {
        match self.sink? {
            Sink::Local(draft) => draft.commit(),
            Sink::Remote(upload) => upload.commit(),
        }
    }
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len()).map_err(io::Error::other::<Error>)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
