//! The grammar of a CSV row, a byte at a time. It is the authority: the vector path gives way to it on anything unusual.
//!
//! A row ends at LF, CRLF or CR. A quote opens a cell only as its first byte, and is an ordinary byte elsewhere in a bare
//! cell. After the closing quote the cell must end.

use super::export::Export;
use serde::{Deserialize, Serialize};
use shardiff_common::input::{self, Delimiter, Input};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub quote: Option<u8>,
    /// Never the quote, which may always be doubled.
    pub escape: Option<u8>,
    pub escaping: Escaping,
    /// Only LF ends a row.
    pub return_is_text: bool,
    /// A space follows each delimiter, and is not part of the cell.
    pub spaced: bool,
    /// Every cell is quoted, so `""` is NULL.
    pub all_quoted: bool,
}

/// What the escape protects. Before anything else it is text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Escaping {
    /// A quote, and within quotes itself. It was detected, and such writers leave a bare cell's backslashes alone.
    Quotes,
    /// A quote, a delimiter, a line end or itself.
    Marks,
    /// Any byte, with the meaning that a database gives it.
    Export(input::Dialect),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// Where its line end is.
    pub end: usize,
    /// Where the next row begins.
    pub next: usize,
    /// A bare cell has a quote in it.
    pub stray: bool,
}

/// Why there is no row. A place is that of the opening quote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Broken {
    /// The bytes end first, perhaps within a quoted cell.
    Short(Option<usize>),
    /// Text follows a closing quote.
    Quote(usize),
}

impl Dialect {
    /// What the options say, with this delimiter if they give none.
    pub fn given(input: &Input, fallback: Delimiter) -> Self {
        let export = input.dialect.map(Export::of);
        let quote = input.quote.unwrap_or(export.is_none().then_some(b'"'));
        let escaping = if input.escape.is_some() { Escaping::Marks } else { Escaping::Quotes };
        Self {
            delimiter: input.delimiter.or(export.map(|export| export.delimiter.into())).unwrap_or(fallback),
            quote,
            escape: input.escape.or(export.and_then(|export| export.escape)).filter(|escape| Some(*escape) != quote),
            escaping: input.dialect.map_or(escaping, Escaping::Export),
            return_is_text: export.is_some_and(|export| export.return_is_text),
            spaced: false,
            all_quoted: false,
        }
    }

    /// Reads the row at `start`, and tells `cell` where each of its cells ends.
    #[inline]
    pub fn row(&self, bytes: &[u8], start: usize, mut cell: impl FnMut(usize)) -> Result<Row, Broken> {
        let (mut at, mut stray) = (start, false);
        loop {
            if self.quote.is_some() && bytes.get(at).copied() == self.quote {
                let open = at;
                at = self.close(bytes, open + 1).ok_or(Broken::Short(Some(open)))?;
                if !self.ends_cell(bytes, at) && !self.delimiter.starts_with(&bytes[at..]) {
                    return Err(Broken::Quote(open));
                }
            }
            let byte = loop {
                let byte = *bytes.get(at).ok_or(Broken::Short(None))?;
                if self.ends_cell(bytes, at) {
                    break byte;
                }
                stray |= Some(byte) == self.quote;
                at += 1 + if Some(byte) == self.escape { self.protected(&bytes[at + 1..], false) } else { 0 };
            };
            cell(at);
            let following = bytes.get(at + 1).copied();
            match byte {
                b'\n' => return Ok(Row { end: at, next: at + 1, stray }),
                b'\r' if following.is_none() => return Err(Broken::Short(None)),
                b'\r' => return Ok(Row { end: at, next: at + 1 + usize::from(following == Some(b'\n')), stray }),
                _ => at += self.delimiter.len() + usize::from(self.spaced && following == Some(b' ')),
            }
        }
    }

    /// From within a quoted cell, the place of the byte after its closing quote, if there is such a byte.
    pub fn close(&self, bytes: &[u8], mut at: usize) -> Option<usize> {
        let quote = self.quote?;
        loop {
            at += memchr::memchr2(quote, self.escape.unwrap_or(quote), bytes.get(at..)?)?;
            if *bytes.get(at + 1)? != quote && bytes[at] == quote {
                return Some(at + 1);
            }
            at += 2;
        }
    }

    #[inline(always)]
    pub fn ends_cell(&self, bytes: &[u8], at: usize) -> bool {
        let (byte, delimiter) = (bytes[at], &*self.delimiter);
        (byte == delimiter[0] && (delimiter.len() == 1 || bytes[at..].starts_with(delimiter)))
            || byte == b'\n'
            || (byte == b'\r' && !self.return_is_text)
    }

    /// How many of the bytes after an escape it protects.
    fn protected(&self, rest: &[u8], quoted: bool) -> usize {
        let Some(&byte) = rest.first() else { return 0 };
        let (quote, itself) = (Some(byte) == self.quote, Some(byte) == self.escape);
        match self.escaping {
            Escaping::Quotes => usize::from(quote || (quoted && itself)),
            _ if rest.starts_with(&self.delimiter) => self.delimiter.len(),
            Escaping::Marks => usize::from(quote || itself || matches!(byte, b'\n' | b'\r')),
            Escaping::Export(_) => 1,
        }
    }

    /// The text of a cell without its quotes, still escaped, and whether it had them.
    #[inline]
    pub fn unquote<'a>(&self, cell: &'a [u8]) -> (&'a [u8], bool) {
        match cell {
            [first, text @ .., _] if Some(*first) == self.quote => (text, true),
            _ => (cell, false),
        }
    }

    /// Unescapes that text where it lies, and returns its new length. The bytes left over become spaces, so that the
    /// block keeps its count of lines.
    #[inline]
    pub fn unescape(&self, text: &mut [u8], quoted: bool) -> usize {
        let doubled = self.quote.filter(|_| quoted);
        let Some(mark) = self.escape.or(doubled) else { return text.len() };
        let Some(first) = memchr::memchr2(mark, doubled.unwrap_or(mark), text) else { return text.len() };
        let (mut from, mut to) = (first, first);
        while let [byte, ref rest @ ..] = text[from..] {
            let (byte, taken) = match (rest, self.escaping) {
                ([quote, ..], _) if Some(byte) == doubled => (*quote, 1),
                _ if Some(byte) != self.escape || self.protected(rest, quoted) == 0 => (byte, 0),
                (_, Escaping::Export(dialect)) => Export::of(dialect).unescape(rest),
                _ => (rest[0], 1),
            };
            text[to] = byte;
            (from, to) = (from + 1 + taken, to + 1);
        }
        text[to..].fill(b' ');
        to
    }
}

/// A line with nothing but spaces, which is no row unless the file has one column.
pub fn is_blank(line: &[u8], delimiter: u8) -> bool {
    line.iter().all(|&byte| byte == b' ' && byte != delimiter)
}
