//! Character encodings: telling them apart, and turning them into UTF-8.

use super::source::Charset;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use shardiff_common::{Error, Result, Side};
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

pub const BOM: &[u8] = "\u{feff}".as_bytes();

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
pub fn detect(head: &[u8], whole: bool, given: Option<&'static Encoding>, side: Side) -> Result<Charset> {
    if head.starts_with(b"\xff\xfe\0\0") || head.starts_with(b"\0\0\xfe\xff") {
        return Err(Error::input("the UTF-32 encoding is unsupported").hint("convert it to UTF-8"));
    }
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    let encoding = match marked.or(given).or_else(|| unmarked_utf16(head)) {
        Some(encoding) => encoding,
        None => match simdutf8::compat::from_utf8(head) {
            Ok(_) => UTF_8,
            Err(cut) if cut.error_len().is_none() && !whole => UTF_8,
            Err(_) if is_western(head) => WINDOWS_1252,
            Err(fault) => {
                let line = memchr::memchr_iter(b'\n', &head[..fault.valid_up_to()]).count() + 1;
                return Err(not_utf8(side).at(format_args!("line {line}")));
            }
        },
    };
    Ok(match encoding == UTF_8 {
        true if given == Some(UTF_8) => Charset::Verbatim,
        true => Charset::Utf8,
        false => Charset::Other(encoding.name().to_owned()),
    })
}

pub fn not_utf8(side: Side) -> Error {
    Error::input("the text is not UTF-8, and its encoding cannot be told").hint(format!(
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

/// Western text has its accents between ASCII letters. Other scripts come in runs, and damaged UTF-8 has sound parts.
fn is_western(head: &[u8]) -> bool {
    let (mut lone, mut in_runs) = (0, 0);
    for run in head.split(u8::is_ascii) {
        *if run.len() < 3 { &mut lone } else { &mut in_runs } += run.len();
    }
    let sound: usize = head.utf8_chunks().map(|chunk| chunk.valid().bytes().filter(|b| !b.is_ascii()).count()).sum();
    in_runs < lone && sound * 10 < lone + in_runs
}

/// Bytes that the encoding does not have.
#[derive(Debug)]
pub struct Malformed {
    encoding: &'static str,
    line: u64,
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: the text is not valid {}", self.line, self.encoding)
    }
}

impl std::error::Error for Malformed {}

/// Reads as UTF-8. A malformed sequence is an error: replacing it would make different bytes equal.
pub struct Transcoder<R> {
    source: BufReader<R>,
    decoder: Decoder,
    decoded: Vec<u8>,
    unread: std::ops::Range<usize>,
    lines: u64,
    ended: bool,
}

impl<R: Read> Transcoder<R> {
    const BUFFER: usize = 32 << 10;

    pub fn new(source: R, name: &str) -> Result<Self> {
        let encoding = Encoding::for_label(name.as_bytes()).ok_or_else(|| Error::internal("an unknown encoding"))?;
        Ok(Self {
            source: BufReader::with_capacity(Self::BUFFER, source),
            decoder: encoding.new_decoder_without_bom_handling(),
            decoded: vec![0; Self::BUFFER],
            unread: 0..0,
            lines: 0,
            ended: false,
        })
    }
}

impl<R: Read> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.ended {
            let stored = self.source.fill_buf()?;
            let last = stored.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(stored, &mut self.decoded, last);
            self.source.consume(read);
            self.unread = 0..written;
            self.lines += memchr::memchr_iter(b'\n', &self.decoded[..written]).count() as u64;
            self.ended = last && result == DecoderResult::InputEmpty;
            if let DecoderResult::Malformed(..) = result {
                return Err(io::Error::other(Malformed {
                    encoding: self.decoder.encoding().name(),
                    line: self.lines + 1,
                }));
            }
        }
        let count = (&self.decoded[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}
