//! From a file's stored bytes to UTF-8.

use super::archive::{self, Compression, Packed};
use super::encoding::{self, Charset};
use serde::{Deserialize, Serialize};
use shardiff_common::Result;
use std::io::Read;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coding {
    pub compression: Option<Compression>,
    pub charset: Charset,
}

impl Coding {
    /// Whether decoded offsets are stored offsets, so that reading can start anywhere.
    pub fn is_plain(&self) -> bool {
        self.compression.is_none() && !matches!(self.charset, Charset::Other(_))
    }

    /// A byte-order mark stays, as UTF-8's. [`archive::fault`] explains the reader's errors.
    pub fn decode<'a>(&self, stored: impl Read + 'a, file: Packed<'a>) -> Result<Box<dyn Read + 'a>> {
        let bytes = match &self.compression {
            None => Box::new(stored),
            Some(compression) => compression.unpack(stored, file).map_err(|error| archive::fault(file.path, error))?,
        };
        Ok(match &self.charset {
            Charset::Other(name) => Box::new(encoding::transcode(bytes, name, file.path)?),
            _ => bytes,
        })
    }
}
