//! Character encodings: telling them apart, and turning them into UTF-8.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result, Side};
use std::io::{self, BufRead, BufReader, Read};

pub const BOM: &[u8] = "\u{feff}".as_bytes();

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

/// The encoding that the user named. Python's and Java's usual names count too.
pub fn named(label: &str, side: Side) -> Result<&'static Encoding> {
    let dashed = label.trim().to_ascii_lowercase().replace('_', "-");
    let standard = match dashed.as_str() {
        "utf-8-sig" => "utf-8",
        "utf16" | "utf16le" | "utf-16-le" => "utf-16le",
        "utf16be" | "utf-16-be" => "utf-16be",
        "latin-1" => "latin1",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "mac-roman" | "macroman" => "macintosh",
        other => other,
    };
    let found = [label, standard].into_iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    found.ok_or_else(|| {
        Error::input(format!("--{side}-encoding {label}: no such encoding is known"))
            .hint("try utf-8, utf-16le, windows-1252, shift_jis, gbk or another name of the Encoding Standard")
    })
}

/// The charset of a file that begins with `head`. A byte-order mark outranks `given`, which may be for the other side.
pub fn detect(head: &[u8], whole: bool, given: Option<&'static Encoding>) -> Result<Charset> {
    if head.starts_with(b"\xff\xfe\0\0") || head.starts_with(b"\0\0\xfe\xff") {
        return Err(Error::input("the UTF-32 encoding is unsupported").hint("convert it to UTF-8"));
    }
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    let encoding = marked.or(given).or_else(|| unmarked_utf16(head)).unwrap_or_else(|| guess(head, whole));
    Ok(match encoding == UTF_8 {
        true if given == Some(UTF_8) => Charset::Verbatim,
        true => Charset::Utf8,
        false => Charset::Other(encoding.name().to_owned()),
    })
}

pub fn not_utf8(side: Side) -> Error {
    Error::input("the text is not UTF-8, as its start was").hint(format!(
        "give it, as in --{side}-encoding windows-1252; --{side}-encoding utf-8 compares the bytes as they are"
    ))
}

/// Delimiters, digits and line ends have a zero byte in UTF-16, always in the same half.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let (units, _) = head[..head.len().min(512)].as_chunks::<2>();
    let zeros = |half: usize| units.iter().filter(|unit| unit[half] == 0).count();
    let mostly = |half: usize| zeros(half) * 3 > units.len() && zeros(1 - half) * 8 < zeros(half);
    [(1, UTF_16LE), (0, UTF_16BE)].into_iter().find(|(half, _)| mostly(*half)).map(|(_, encoding)| encoding)
}

/// The detector is slow on UTF-8, which it tells by validity alone. A Western domain settles its doubts among Latin
/// encodings, which a few names cannot, in favour of Windows-1252.
fn guess(head: &[u8], whole: bool) -> &'static Encoding {
    if simdutf8::compat::from_utf8(head).err().is_none_or(|cut| cut.error_len().is_none() && !whole) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(head, whole);
    detector.guess(Some(b"fr"), Utf8Detection::Deny)
}

/// Reads as UTF-8. A malformed sequence is an error: replacing it, as ready-made readers do, would make different bytes
/// equal.
pub fn transcode<'a>(source: impl Read + 'a, name: &str, path: &'a str) -> Result<impl Read + 'a> {
    let encoding = Encoding::for_label(name.as_bytes()).ok_or_else(|| Error::internal("an unknown encoding"))?;
    let (source, decoder) = (BufReader::with_capacity(32 << 10, source), encoding.new_decoder_without_bom_handling());
    // The decoder needs room for a whole character, which the outer buffer always gives.
    Ok(BufReader::new(Transcoder { source, decoder: Some(decoder), path, line: 1 }))
}

struct Transcoder<'a, R> {
    source: R,
    /// None once the text has ended.
    decoder: Option<Decoder>,
    path: &'a str,
    line: usize,
}

impl<R: BufRead> Read for Transcoder<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let stored = self.source.fill_buf()?;
            let last = stored.is_empty();
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(stored, buffer, last);
            self.source.consume(read);
            self.line += memchr::memchr_iter(b'\n', &buffer[..written]).count();
            if let DecoderResult::Malformed(..) = result {
                let error = Error::input(format!("the text is not valid {}", decoder.encoding().name()));
                let error = error.hint("give its encoding with --encoding");
                return Err(io::Error::other(error.at(format_args!("{}: line {}", self.path, self.line))));
            }
            self.decoder.take_if(|_| last && result == DecoderResult::InputEmpty);
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
