//! What a file's first bytes say that it is.

use shardiff_common::{Class, Error, Result};
use shardiff_storage::{Access, Blob, Entry, redact};

/// Enough for every signature, and for the name of a zip file's first member.
const SIGNATURE_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Parquet,
    Gzip,
    Zstd,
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
            [b'P', b'A', b'R', b'1', ..] if head.len() == 4 || binary() => Self::Parquet,
            [b'P', b'A', b'R', b'E', rest @ ..]
                if binary() || std::str::from_utf8(&rest[..rest.len().min(4)]).is_err() =>
            {
                Self::Parquet
            }
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'O', b'R', b'C', ..] if head.len() == 3 || binary() => Self::Unsupported("ORC"),
            [b'O', b'b', b'j', 1, ..] => Self::Unsupported("Avro"),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Unsupported("Excel"),
            [b'P', b'K', 3, 4, ..]
                if [&b"[Content_Types]"[..], b"xl/", b"_rels/", b"docProps/"].into_iter().any(holds) =>
            {
                Self::Unsupported("Excel")
            }
            [b'P', b'K', 3, 4, ..] => Self::Unsupported("zip or Excel"),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Self::Unsupported("bzip2"),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Unsupported("xz"),
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Unsupported("LZ4"),
            _ if head.starts_with(b"ARROW1\0") => Self::Unsupported("Arrow IPC"),
            _ if head.starts_with(b"SQLite format 3\0") => Self::Unsupported("SQLite"),
            _ if head.get(8..12) == Some(b"DUCK") && binary() => Self::Unsupported("DuckDB"),
            _ => Self::Plain,
        }
    }

    pub fn read(access: &Access, entry: &Entry) -> Result<Self> {
        Ok(Self::of(&access.open(entry)?.read(0..entry.size.min(SIGNATURE_BYTES))?))
    }
}

/// For a part whose Parquet footer could not be read: a better error, if its first bytes show another format.
pub fn explain(blob: &Blob, error: Error) -> Error {
    let entry = blob.entry();
    let head = (error.class == Class::BadInput).then(|| blob.read(0..entry.size.min(SIGNATURE_BYTES)));
    match head.and_then(Result::ok).map(|head| Content::of(&head)) {
        Some(Content::Unsupported(name)) => unsupported(entry, name),
        Some(Content::Gzip | Content::Zstd) => {
            Error::input(format!("{} is not Parquet: it is compressed as a whole", redact(&entry.location)))
                .hint("decompress it, or choose the table's parts with a glob")
        }
        _ => error,
    }
}

pub(crate) fn unsupported(entry: &Entry, name: &str) -> Error {
    Error::input(format!("{}: the {name} format is unsupported", redact(&entry.location))).hint(match name {
        "SQLite" => "name it as sqlite://PATH, with --table or --query",
        "DuckDB" => "name it as duckdb://PATH, with --table or --query",
        "bzip2" | "xz" | "LZ4" => "decompress it, or pipe it in",
        _ => "convert it to Parquet, CSV or JSON",
    })
}

pub(crate) fn named_parquet(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["parquet", "parq", "pq"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
