//! From a file's stored bytes to UTF-8.

use super::encoding::Transcoder;
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use std::io::{self, BufReader, Read};

const COMPRESSED_BUFFER: usize = 32 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coding {
    pub compression: Option<Compression>,
    pub charset: Charset,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Charset {
    /// The head is UTF-8, and the scan checks the rest.
    #[default]
    Utf8,
    /// The user said UTF-8, so bytes are taken as they are.
    Verbatim,
    /// By its name in the Encoding Standard.
    Other(String),
}

impl Coding {
    /// Whether decoded offsets are stored offsets, so that reading can start anywhere.
    pub fn is_plain(&self) -> bool {
        self.compression.is_none() && !matches!(self.charset, Charset::Other(_))
    }

    /// A byte-order mark stays, as UTF-8's.
    pub fn decode<'a>(&self, stored: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
        let buffered = |stored| BufReader::with_capacity(COMPRESSED_BUFFER, stored);
        let bytes: Box<dyn Read> = match self.compression {
            None => Box::new(stored),
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(stored))),
            Some(Compression::Zstd) => Box::new(
                zstd::Decoder::with_buffer(buffered(stored))
                    .map_err(|error| Error::internal(format!("zstd: {error}")))?,
            ),
        };
        Ok(match &self.charset {
            Charset::Other(name) => Box::new(Transcoder::new(bytes, name)?),
            _ => bytes,
        })
    }
}

/// For an error from a reader that [`Coding::decode`] made.
pub fn fault(path: &str, error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => error,
        Err(error) if error.get_ref().is_some_and(|cause| cause.is::<super::encoding::Malformed>()) => {
            Error::input(format!("{path}: {error}")).hint("give its encoding with --encoding")
        }
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Error::input(format!("{path} is truncated: its compressed data stops short")).hint("copy or write it again")
        }
        Err(error) => Error::input(format!("{path} cannot be decompressed: {error}")).hint("copy or write it again"),
    }
}
