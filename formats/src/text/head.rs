//! What the first bytes of one part say: its compression, encoding, format and columns.

use super::block::Feed;
use super::source::{self, Charset, Coding, Compression};
use super::syntax::Fault;
use super::{csv, encoding, json};
use crate::Opening;
use crate::files::{Content, Part, unsupported};
use shardiff_common::input::Format;
use shardiff_common::{Error, Result};
use shardiff_storage::Stream;
use std::cell::LazyCell;
use std::io::{self, Read};

/// A head is made longer until it has a few rows, but no longer than this.
const LONGEST: usize = 32 << 20;
/// The lines that it should have, for a title to be told from a header.
const LINES: usize = 4;

pub enum Kind {
    Csv(csv::Found),
    Json(json::Found),
}

pub struct Head {
    pub coding: Coding,
    pub kind: Kind,
    pub bom: bool,
    /// The first line's end, if it is not a line feed alone.
    pub line_end: Option<&'static str>,
    pub newline: u8,
    /// Where the rows begin, and the line ends before that.
    pub start: u64,
    pub lines: u64,
    /// Lines of a title that was found.
    pub title_lines: usize,
    pub row_bytes: usize,
    /// The decoded size, if the head was the whole file.
    pub size: Option<u64>,
    /// A reader could find a row from the middle of the file.
    pub divisible: bool,
}

/// Looks at about `length` decoded bytes. `path` is how errors name the part, and `like` is the head of another.
/// None if the part has neither a header nor a row.
pub fn look(
    opening: &Opening,
    part: &Part,
    path: &str,
    mut length: usize,
    like: Option<&Head>,
) -> Result<Option<Head>> {
    if part.entry.size == 0 {
        return Ok(None);
    }
    let blob = opening.access.open(&part.entry)?;
    loop {
        let stored = blob.read(0..part.entry.size.min(length as u64))?;
        let rest = || Later(LazyCell::new(|| blob.stream(stored.len() as u64..stored.len() as u64, length)));
        let decode = |coding: &Coding| coding.decode(stored[..].chain(rest()));
        let compression = match Content::of(&stored) {
            Content::Gzip => Some(Compression::Gzip),
            Content::Zstd => Some(Compression::Zstd),
            _ => None,
        };
        let mut coding = Coding { compression, charset: Charset::Utf8 };
        let mut bytes = Vec::with_capacity(stored.len() + 1);
        decode(&coding)?.take(length as u64).read_to_end(&mut bytes).map_err(|error| source::fault(path, error))?;
        refuse_binary(part, path, &bytes, compression.is_some())?;
        let mut whole = bytes.len() < length;
        let given = opening.input.encoding.as_deref().map(|label| encoding::named(label, opening.side)).transpose()?;
        coding.charset = encoding::detect(&bytes, whole, given, opening.side).map_err(|error| error.at(path))?;
        if let Charset::Other(_) = coding.charset {
            let mut feed = Feed::new(decode(&coding)?, path, 0);
            feed.fill(length)?;
            (bytes, whole) = (feed.block.bytes().to_vec(), feed.last);
        } else if whole && bytes.last().is_some_and(|byte| *byte != b'\n') && !bytes.ends_with(encoding::BOM) {
            bytes.push(b'\n');
        }
        let text = Text::new(&bytes, whole);
        let enough = whole || length >= LONGEST;
        if enough || text.lines(bytes.len()) >= LINES || json::looks_like(&bytes[text.bom..]) {
            match text.head(opening, part, coding, like) {
                Err(Fault { at, error }) => return Err(error.at(format_args!("{path}: line {}", text.lines(at) + 1))),
                Ok(None) if !enough => {}
                Ok(None) if !whole => {
                    return Err(Error::input(format!(
                        "{path}: no header or row ends in the first {} MiB",
                        LONGEST >> 20
                    ))
                    .hint(format!("if a quote is never closed, mend it or give --{}-quote none", opening.side)));
                }
                Ok(head) => return Ok(head),
            }
        }
        length = (length * 8).min(LONGEST);
    }
}

/// A stream that asks an object store for nothing unless it is read.
struct Later<F>(LazyCell<Stream, F>);

impl<F: FnOnce() -> Stream> Read for Later<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        LazyCell::force_mut(&mut self.0).read(buffer)
    }
}

fn refuse_binary(part: &Part, path: &str, bytes: &[u8], compressed: bool) -> Result<()> {
    match Content::of(bytes) {
        Content::Plain => Ok(()),
        Content::Unsupported(name) => Err(unsupported(&part.entry, name)),
        Content::Zip => Err(unsupported(&part.entry, "zip")),
        Content::Typed(format) if !compressed => {
            Err(Error::input(format!("{path} is {}, and another part is text", format.title()))
                .hint("a table's parts must have one format: choose them with a glob"))
        }
        _ => {
            Err(Error::input(format!("{path} is compressed, and what it holds is not text"))
                .hint("decompress it first"))
        }
    }
}

/// The decoded start of a file.
struct Text<'a> {
    bytes: &'a [u8],
    whole: bool,
    /// The length of its byte-order mark.
    bom: usize,
    line_end: Option<&'static str>,
    newline: u8,
}

impl<'a> Text<'a> {
    fn new(bytes: &'a [u8], whole: bool) -> Self {
        let line_end = match memchr::memchr2(b'\n', b'\r', bytes).map(|at| &bytes[at..]) {
            Some([b'\r', b'\n', ..]) => Some("CRLF"),
            Some([b'\r', ..]) => Some("CR"),
            _ => None,
        };
        let bom = if bytes.starts_with(encoding::BOM) { encoding::BOM.len() } else { 0 };
        Self { bytes, whole, bom, line_end, newline: if line_end == Some("CR") { b'\r' } else { b'\n' } }
    }

    fn lines(&self, end: usize) -> usize {
        memchr::memchr_iter(self.newline, &self.bytes[..end]).count()
    }

    fn head(&self, opening: &Opening, part: &Part, coding: Coding, like: Option<&Head>) -> Result<Option<Head>, Fault> {
        let Self { bytes, whole, .. } = *self;
        let input = opening.input;
        let format = match input.format.or_else(|| format_by_name(&part.relative)) {
            Some(format) => format,
            None if json::looks_like(&bytes[self.bom..]) => Format::Json,
            None => Format::Csv,
        };
        let (kind, start, rows, title_lines) = if format == Format::Json {
            let found =
                json::detect(&bytes[self.bom..], whole).map_err(|fault| Fault { at: fault.at + self.bom, ..fault })?;
            if found.rows == 0 && !(whole && found.array) {
                return Ok(None);
            }
            let rows = found.rows;
            (Kind::Json(found), self.bom, rows, 0)
        } else {
            let skipped = match input.skip_rows.unwrap_or(0).checked_sub(1) {
                Some(last) => memchr::memchr_iter(self.newline, bytes).nth(last as usize).map(|end| end + 1),
                None => Some(self.bom),
            };
            let Some(start) = skipped else { return Ok(None) };
            let like = like.and_then(|like| if let Kind::Csv(found) = &like.kind { Some(found) } else { None });
            let Some(found) = csv::detect(bytes, start, whole, format == Format::Tsv, like, (input, opening.side))?
            else {
                return Ok(None);
            };
            let (start, title_lines) =
                (found.preamble.len(), if found.title.is_some() { self.lines(found.header_start) } else { 0 });
            let rows = csv::count_rows(found.dialect, &bytes[start..]);
            (Kind::Csv(found), start, rows, title_lines)
        };
        let divisible = match &kind {
            Kind::Csv(_) => true,
            Kind::Json(found) => !found.array && memchr::memmem::find(bytes, b"\n{").is_some(),
        };
        Ok(Some(Head {
            divisible: divisible && coding.is_plain(),
            coding,
            kind,
            bom: self.bom > 0,
            line_end: self.line_end,
            newline: self.newline,
            start: start as u64,
            lines: self.lines(start) as u64,
            title_lines,
            row_bytes: (bytes.len() - start).div_ceil(rows.max(1)).max(1),
            size: whole.then_some(bytes.len() as u64),
        }))
    }
}

fn format_by_name(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    match name.rsplit('.').find(|extension| !matches!(*extension, "gz" | "gzip" | "zst" | "zstd"))? {
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        "json" | "jsonl" | "ndjson" => Some(Format::Json),
        _ => None,
    }
}
