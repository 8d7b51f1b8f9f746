//! What a file's first bytes say that it is.

use super::Seeker;
use shardiff_common::error::place;
use shardiff_common::input::Format;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::{Access, Blob, Entry, redact};

/// Enough for every signature, and for the name of a zip file's first member.
const SIGNATURE_BYTES: u64 = 64;
/// It can be a table, but no part of one.
pub(crate) const FINGERPRINT: &str = "fingerprint";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// One that [`Format::is_typed`].
    Typed(Format),
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    /// An archive that is not known to be a workbook.
    Zip,
    /// A format that is known and not read, by its name.
    Unsupported(&'static str),
    /// No signature: text, or damage.
    Plain,
}

impl Content {
    pub fn of(head: &[u8]) -> Self {
        // A header may begin with the letters of a signature, but no control byte follows them there.
        let binary = || head.iter().take(SIGNATURE_BYTES as usize).any(|b| matches!(b, 0..=8 | 14..=31));
        let holds = |name: &[u8]| memchr::memmem::find(head, name).is_some();
        match head {
            _ if shardiff_common::fingerprint::has_magic(head) => Self::Unsupported(FINGERPRINT),
            [b'P', b'A', b'R', b'1', ..] if head.len() == 4 || binary() => Self::Typed(Format::Parquet),
            [b'P', b'A', b'R', b'E', rest @ ..]
                if binary() || std::str::from_utf8(&rest[..rest.len().min(4)]).is_err() =>
            {
                Self::Typed(Format::Parquet)
            }
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'O', b'R', b'C', ..] if head.len() == 3 || binary() => Self::Typed(Format::Orc),
            [b'O', b'b', b'j', 1, ..] => Self::Typed(Format::Avro),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Unsupported(".xls or encrypted Excel"),
            [b'P', b'K', 3, 4, ..]
                if [&b"[Content_Types]"[..], b"xl/", b"_rels/", b"docProps/"].into_iter().any(holds) =>
            {
                Self::Typed(Format::Xlsx)
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, b'r', b'E', ..] => {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Unsupported("LZ4"),
            [0xff, 0xff, 0xff, 0xff, ..] => Self::Typed(Format::Arrow),
            _ if head.starts_with(b"ARROW1\0") => Self::Typed(Format::Arrow),
            _ if head.starts_with(b"SQLite format 3\0") => Self::Unsupported("SQLite"),
            _ if head.get(8..12) == Some(b"DUCK") && binary() => Self::Unsupported("DuckDB"),
            _ => Self::Plain,
        }
    }

    pub fn is_database(self) -> bool {
        matches!(self, Self::Unsupported("SQLite" | "DuckDB"))
    }

    pub fn read(access: &Access, entry: &Entry) -> Result<Self> {
        let blob = access.open(entry)?;
        let content = Self::of(&blob.read(0..entry.size.min(SIGNATURE_BYTES))?);
        // A workbook's members may be in any order.
        let is_workbook = || {
            zip::ZipArchive::new(Seeker::new(&blob)).is_ok_and(|zip| zip.index_for_name("xl/workbook.xml").is_some())
        };
        Ok(if content == Self::Zip && is_workbook() { Self::Typed(Format::Xlsx) } else { content })
    }
}

/// For a part that could not be opened as `format`: a better error, if its first bytes show another.
pub fn explain(blob: &Blob, format: Format, error: Error) -> Error {
    let entry = blob.entry();
    let head = (error.class() == Class::BadInput).then(|| blob.read(0..entry.size.min(SIGNATURE_BYTES)));
    let other =
        |what| Error::input(place(redact(&entry.location)) + format!(" is not {}: it is {what}", format.title()));
    match head.and_then(Result::ok).map(|head| Content::of(&head)) {
        Some(Content::Unsupported(name)) => unsupported(entry, name),
        Some(Content::Typed(found)) if found != format => other(found.title())
            .hint("a table's parts must have one format: choose them with a glob, or check --format"),
        Some(Content::Gzip | Content::Zstd | Content::Bzip2 | Content::Xz) => {
            other("compressed as a whole").hint("decompress it, or choose the table's parts with a glob")
        }
        _ => error,
    }
}

pub(crate) fn unsupported(entry: &Entry, name: &str) -> Error {
    if name == FINGERPRINT {
        return Error::input(place(redact(&entry.location)) + " holds a fingerprint, which is no part of a table")
            .hint("name it by itself, and not compressed; or give a folder of fingerprints to `shardiff suite`");
    }
    Error::input(place(redact(&entry.location)) + format!(": the {name} format is unsupported")).hint(match name {
        "SQLite" => "name it as sqlite://PATH, with --table or --query",
        "DuckDB" => "name it as duckdb://PATH, with --table or --query",
        "LZ4" => "decompress it, or pipe it in",
        ".xls or encrypted Excel" => "save it as .xlsx, without a password",
        _ => "convert it to Parquet, CSV or JSON",
    })
}

/// The typed format that a file's extension stands for.
pub(crate) fn by_extension(name: &str) -> Option<Format> {
    match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "parquet" | "parq" | "pq" => Some(Format::Parquet),
        "orc" => Some(Format::Orc),
        "avro" => Some(Format::Avro),
        "arrow" | "arrows" | "feather" => Some(Format::Arrow),
        "xlsx" | "xlsm" => Some(Format::Xlsx),
        _ => None,
    }
}
