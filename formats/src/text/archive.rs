//! Compression and zip archives, and the limits on what they take.

use crate::files::Seeker;
use serde::{Deserialize, Serialize};
use shardiff_common::error::place;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::Blob;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use zip::{CompressionMethod, ZipArchive, result::ZipError};

const BUFFER: usize = 32 << 10;
/// bzip2, xz and zip may unpack to this many times their size, or to [`ANY_RATIO`] bytes if that is more.
const RATIO: u64 = 256;
const ANY_RATIO: u64 = 256 << 20;
/// The history that xz and zstd keep at their usual levels. It is allowed under any budget.
const USUAL_WINDOW: usize = 9 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Zip(Box<Member>),
}

/// The one file in a zip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    stored: Range<u64>,
    deflated: bool,
    size: u64,
    crc: u32,
}

/// One stored file, as unpacking needs it.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    /// How errors name it.
    pub path: &'a str,
    pub size: u64,
    /// What a decompressor may keep of the bytes that it has given.
    pub window: usize,
}

impl Compression {
    /// `stored` begins with the file. Every member, frame or stream is read, and anything else after them is an error.
    pub fn unpack<'a>(&self, stored: impl Read + 'a, file: Packed<'a>) -> io::Result<Box<dyn Read + 'a>> {
        let mut stored = BufReader::with_capacity(BUFFER, stored);
        let window = file.window.max(USUAL_WINDOW);
        let (bytes, member): (Box<dyn Read + 'a>, _) = match self {
            Self::Gzip => return Ok(Box::new(flate2::bufread::MultiGzDecoder::new(stored))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored)?;
                decoder.window_log_max(window.ilog2().min(31))?;
                return Ok(Box::new(decoder));
            }
            Self::Bzip2 => (Box::new(bzip2::bufread::MultiBzDecoder::new(stored)), None),
            Self::Xz => {
                let kibibytes = u32::try_from(window >> 10).unwrap_or(u32::MAX);
                (Box::new(lzma_rust2::XzReader::new_mem_limit(stored, true, kibibytes)), None)
            }
            Self::Zip(member) => {
                io::copy(&mut stored.by_ref().take(member.stored.start), &mut io::sink())?;
                let stored = stored.take(member.stored.end - member.stored.start);
                let expected = Some((member.size, member.crc));
                match member.deflated {
                    true => (Box::new(flate2::bufread::DeflateDecoder::new(stored)), expected),
                    false => (Box::new(stored), expected),
                }
            }
        };
        Ok(Box::new(Checked { bytes, file, member, size: 0, crc: crc32fast::Hasher::new() }))
    }

    /// Refuses a file whose first bytes alone pass the limit, before any row is hashed.
    pub fn try_start(&self, start: &[u8], file: Packed) -> Result<()> {
        if !matches!(self, Self::Bzip2 | Self::Xz) {
            return Ok(());
        }
        let bytes = self.unpack(start, Packed { size: start.len() as u64, ..file });
        match bytes.and_then(|mut bytes| io::copy(&mut bytes, &mut io::sink())).map_err(io::Error::downcast::<Error>) {
            Err(Ok(limit)) => Err(limit),
            _ => Ok(()),
        }
    }
}

impl Packed<'_> {
    fn allows(&self, unpacked: u64) -> Result<()> {
        if unpacked <= ANY_RATIO.max(self.size.saturating_mul(RATIO)) {
            return Ok(());
        }
        let (path, least) = (self.path, ANY_RATIO >> 20);
        let message =
            place(path) + format!(" unpacks to more than {least} MiB and {RATIO} times its size, which is the limit");
        Err(Error::input(message).hint("if that is as it should be, unpack it first"))
    }
}

/// Holds unpacked bytes to the limit, and a zip's to the size and checksum in its directory.
struct Checked<'a> {
    bytes: Box<dyn Read + 'a>,
    file: Packed<'a>,
    member: Option<(u64, u32)>,
    size: u64,
    crc: crc32fast::Hasher,
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.size += count as u64;
        self.file.allows(self.size).map_err(io::Error::other)?;
        if let Some((size, crc)) = self.member {
            self.crc.update(&buffer[..count]);
            let ended = count == 0 && !buffer.is_empty();
            if self.size > size || (ended && (self.size, self.crc.clone().finalize()) != (size, crc)) {
                return Err(io::Error::other("its file does not have the size and checksum that it states"));
            }
        }
        Ok(count)
    }
}

impl Member {
    pub fn find(blob: &Blob, file: Packed) -> Result<Self> {
        let path = file.path;
        let damaged = |error: ZipError| match error {
            ZipError::Io(error) => fault(path, error),
            _ => {
                Error::input(place(path) + format!(" is truncated or damaged: {error}")).hint("copy or write it again")
            }
        };
        let mut zip = ZipArchive::new(Seeker::new(blob)).map_err(damaged)?;
        // macOS adds files of its own.
        let is_file =
            |name: &[u8]| !name.ends_with(b"/") && !name.starts_with(b"__MACOSX/") && !name.ends_with(b".DS_Store");
        let files = zip.file_names_raw().enumerate().filter(|(_, name)| is_file(name));
        let files: Vec<_> = files.map(|(index, _)| index).collect();
        // Bytes before an archive may be another one.
        let (&[index], false, 0) = (&files[..], zip.has_duplicate_names(), zip.offset()) else {
            let holds = if files.is_empty() { "no file" } else { "more than one file" };
            return Err(
                Error::input(place(path) + format!(" holds {holds}")).hint("unpack it, and name the table's files")
            );
        };
        let found = zip.by_index_raw(index).map_err(damaged)?;
        let deflated = found.compression() == CompressionMethod::DEFLATE;
        if found.encrypted() || !deflated && found.compression() != CompressionMethod::STORE {
            let how = if found.encrypted() { "is encrypted" } else { "is compressed by a method other than Deflate" };
            return Err(Error::input(place(path) + format!(" {how}, which is unsupported")).hint("unpack it first"));
        }
        file.allows(found.size())?;
        let start = found.data_start().ok_or_else(|| Error::internal("a zip's file has no start"))?;
        Ok(Self {
            name: String::from_utf8_lossy(found.name_raw()).into_owned(),
            stored: start..start.saturating_add(found.compressed_size()),
            deflated,
            size: found.size(),
            crc: found.crc32(),
        })
    }
}

/// For an error from reading a file's decoded bytes.
pub fn fault(path: &str, error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => error,
        // zstd's errors are only text.
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory || error.to_string().contains("too much memory") => {
            Error::new(Class::Resources, place(path) + ": its compression window is larger than the budget allows")
                .hint("raise --memory, lower --threads, or decompress it first")
        }
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Error::input(place(path) + " is truncated: its compressed data stops short").hint("copy or write it again")
        }
        Err(error) => {
            Error::input(place(path) + format!(" cannot be decompressed: {error}")).hint("copy or write it again")
        }
    }
}
