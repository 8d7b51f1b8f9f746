//! What the first bytes of one part say: its compression, encoding, format and columns.

use super::archive::{self, Compression, Member, Packed};
use super::block::Feed;
use super::encoding::Charset;
use super::footer::{self, Count, Footer};
use super::source::Coding;
use super::syntax::Fault;
use super::{csv, encoding, json};
use crate::files::{Content, Part, unsupported};
use crate::{Advice, Opening};
use shardiff_common::error::place;
use shardiff_common::input::{Format, Input};
use shardiff_common::memory::text as share;
use shardiff_common::{Error, Result};
use shardiff_storage::{Blob, Stream};
use std::cell::LazyCell;
use std::io::{self, Read};

/// A head is made longer until it has a few rows, but no longer than this.
const LONGEST: usize = 32 << 20;
/// The lines that it should have, for a title to be told from a header.
const LINES: usize = 4;
/// A rule of dashes is looked for in so many of its lines.
const RULE_LINES: usize = 50;
/// What is read at a time beyond a file's first bytes.
const STEP: usize = 1 << 20;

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
    /// A rule of dashes was found under the header.
    pub rule: bool,
    pub footer: Footer,
    /// Only a table's first part is looked at for this.
    pub advice: Option<Advice>,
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
    let Opening { input, side, .. } = *opening;
    let blob = opening.access.open(&part.entry)?;
    // A head fills little of a window.
    let file = Packed { path, size: part.entry.size, window: usize::MAX };
    let budgeted = Packed { window: share::PLANNED_WINDOW.of(opening.memory), ..file };
    let raw = input.dialect.is_some_and(|dialect| csv::export::Export::of(dialect).raw);
    let given = input.encoding.as_deref().or(raw.then_some("utf-8"));
    let given = given.map(|label| encoding::named(label, side)).transpose()?;
    let stored = blob.read(0..part.entry.size.min(length as u64))?;
    loop {
        let rest = || Later(LazyCell::new(|| blob.stream(stored.len() as u64..stored.len() as u64, STEP)));
        let decode = |coding: &Coding| coding.decode(stored[..].chain(rest()), file);
        let compression = match Content::of(&stored) {
            Content::Gzip => Some(Compression::Gzip),
            Content::Zstd => Some(Compression::Zstd),
            Content::Bzip2 => Some(Compression::Bzip2),
            Content::Xz => Some(Compression::Xz),
            Content::Zip => Some(Compression::Zip(Box::new(Member::find(&blob, file)?))),
            _ => None,
        };
        let mut coding = Coding { compression, charset: Charset::Utf8 };
        let mut bytes = Vec::with_capacity(part.entry.size.min(length as u64) as usize + 1);
        decode(&coding)?.take(length as u64).read_to_end(&mut bytes).map_err(|error| archive::fault(path, error))?;
        refuse_binary(part, path, &bytes, coding.compression.is_some())?;
        let mut whole = bytes.len() < length;
        if let (Some(compression), false) = (&coding.compression, whole) {
            compression.try_start(&stored, budgeted)?;
        }
        coding.charset = encoding::detect(&bytes, whole, given).map_err(|error| error.at(path))?;
        if let Charset::Other(_) = coding.charset {
            let mut feed = Feed::new(decode(&coding)?, path, 0);
            feed.fill(length)?;
            (bytes, whole) = (feed.block.bytes().to_vec(), feed.last);
        }
        let text = Text::new(&bytes, whole, input);
        let format = text.format(input, part, &coding);
        let enough = whole || length >= LONGEST;
        if enough || text.lines(bytes.len()) >= LINES || format == Format::Json {
            let footer =
                if format == Format::Json { Footer::NONE } else { text.footer(opening, &blob, &coding, budgeted)? };
            if footer.rows_end() <= bytes.len() as u64 {
                bytes.truncate(footer.rows_end() as usize);
                whole = true;
            }
            if whole && bytes.last().is_some_and(|byte| *byte != b'\n') && !bytes.ends_with(encoding::BOM) {
                bytes.push(b'\n');
            }
            let text = Text::new(&bytes, whole, input);
            let advice = (like.is_none() && format != Format::Json).then(|| csv::advice::of(&bytes, input)).flatten();
            match text.head(opening, format, coding, footer, like) {
                Err(Fault { at, error }) => {
                    let error = error.at(format_args!("{path}: line {}", text.lines(at) + 1));
                    return Err(Advice::add(advice.as_ref(), side, error));
                }
                Ok(None) if !enough && !whole => {}
                Ok(None) if !whole => {
                    return Err(Error::input(
                        place(path) + format!(": no header or row ends in the first {} MiB", LONGEST >> 20),
                    )
                    .hint(format!("if a quote is never closed, mend it or give --{}-quote none", opening.side)));
                }
                Ok(head) => return Ok(head.map(|head| Head { advice, ..head })),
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
        Content::Typed(format) if !compressed => {
            Err(Error::input(place(path) + format!(" is {}, and another part is text", format.title()))
                .hint("a table's parts must have one format: choose them with a glob"))
        }
        _ => {
            Err(Error::input(place(path) + " is compressed, and what it holds is not text").hint("decompress it first"))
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
    fn new(bytes: &'a [u8], whole: bool, input: &Input) -> Self {
        let line_end = match memchr::memchr2(b'\n', b'\r', bytes).map(|at| &bytes[at..]) {
            _ if input.dialect.is_some_and(|dialect| csv::export::Export::of(dialect).return_is_text) => None,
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

    fn format(&self, input: &Input, part: &Part, coding: &Coding) -> Format {
        let name = if let Some(Compression::Zip(member)) = &coding.compression { &member.name } else { &part.relative };
        match input.format.or_else(|| format_by_name(name)) {
            Some(format) => format,
            None if input.dialect.is_none() && json::looks_like(&self.bytes[self.bom..]) => Format::Json,
            None => Format::Csv,
        }
    }

    /// A file that must be decoded from its start is read to its end only if the rows' bounds depend on that.
    fn footer(&self, opening: &Opening, blob: &Blob, coding: &Coding, file: Packed) -> Result<Footer> {
        let Opening { input, side, .. } = opening;
        let (skip, may_count) = (input.skip_footer.unwrap_or(0), input.dialect.is_none());
        let ruled = || self.bytes.split(|byte| *byte == self.newline).take(RULE_LINES).any(footer::is_rule);
        if skip == 0 && !(may_count && (self.whole || coding.is_plain() || ruled())) {
            return Ok(Footer { count: if may_count { Count::Possible } else { Count::Absent }, ..Footer::NONE });
        }
        let tail = |length: usize| {
            if self.whole {
                let from = self.bytes.len().saturating_sub(length);
                return Ok((self.bytes[from..].to_vec(), from as u64));
            } else if coding.is_plain() {
                let from = file.size.saturating_sub(length as u64);
                return Ok((blob.read(from..file.size)?.to_vec(), from));
            }
            let mut feed = Feed::new(coding.decode(blob.stream(0..file.size, STEP), file)?, file.path, 0);
            while !feed.last {
                feed.consume(feed.block.bytes().len().saturating_sub(length));
                feed.fill(length + length.max(STEP))?;
            }
            Ok((feed.block.bytes().to_vec(), feed.offset))
        };
        Footer::find(skip, may_count, self.newline, tail)?.ok_or_else(|| {
            Error::input(place(file.path) + format!(": its last {skip} lines are too long to be a footer"))
                .hint(format!("check --{side}-skip-footer"))
        })
    }

    fn head(
        &self,
        opening: &Opening,
        format: Format,
        coding: Coding,
        footer: Footer,
        like: Option<&Head>,
    ) -> Result<Option<Head>, Fault> {
        let Self { bytes, whole, .. } = *self;
        let input = opening.input;
        let mut rule = None;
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
            if matches!(footer.count, Count::Found(_)) && !input.no_header {
                let line = found.dialect.row(bytes, start, |_| ()).ok();
                rule = line.filter(|line| footer::is_rule(&bytes[start..line.end])).map(|line| line.next);
            }
            let start = rule.unwrap_or(start);
            let rows = csv::count_rows(found.dialect, &bytes[start..]);
            (Kind::Csv(found), start, rows, title_lines)
        };
        let divisible = match &kind {
            Kind::Csv(_) => footer.count == Count::Absent,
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
            rule: rule.is_some(),
            footer,
            advice: None,
            row_bytes: (bytes.len() - start).div_ceil(rows.max(1)).max(1),
            size: whole.then_some(bytes.len() as u64),
        }))
    }
}

fn format_by_name(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    match name.rsplit('.').find(|extension| !matches!(*extension, "gz" | "gzip" | "zst" | "zstd" | "bz2" | "xz"))? {
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        "json" | "jsonl" | "ndjson" => Some(Format::Json),
        _ => None,
    }
}
