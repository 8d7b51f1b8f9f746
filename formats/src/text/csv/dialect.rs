//! The grammar of a CSV row, a byte at a time. It is the authority: the vector path gives way to it on anything unusual.
//!
//! A row ends at LF, CRLF or CR. A quote opens a cell only as its first byte, and is an ordinary byte elsewhere in a bare
//! cell. After the closing quote the cell must end.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Never the quote, which may always be doubled.
    pub escape: Option<u8>,
    /// A space follows each delimiter, and is not part of the cell.
    pub spaced: bool,
    /// Every cell is quoted, so `""` is NULL.
    pub all_quoted: bool,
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
    /// Reads the row at `start`, and tells `cell` where each of its cells ends.
    #[inline]
    pub fn row(&self, bytes: &[u8], start: usize, mut cell: impl FnMut(usize)) -> Result<Row, Broken> {
        let (mut at, mut stray) = (start, false);
        loop {
            if self.quote.is_some() && bytes.get(at).copied() == self.quote {
                let open = at;
                at = self.close(bytes, open + 1).ok_or(Broken::Short(Some(open)))?;
                if !self.ends_cell(bytes[at]) {
                    return Err(Broken::Quote(open));
                }
            }
            let byte = loop {
                let byte = *bytes.get(at).ok_or(Broken::Short(None))?;
                if self.ends_cell(byte) {
                    break byte;
                }
                stray |= Some(byte) == self.quote;
                let escapes = Some(byte) == self.escape && bytes.get(at + 1).is_some_and(|&b| self.escapes(b, false));
                at += 1 + usize::from(escapes);
            };
            cell(at);
            let following = bytes.get(at + 1).copied();
            match byte {
                b'\n' => return Ok(Row { end: at, next: at + 1, stray }),
                b'\r' if following.is_none() => return Err(Broken::Short(None)),
                b'\r' => return Ok(Row { end: at, next: at + 1 + usize::from(following == Some(b'\n')), stray }),
                _ => at += 1 + usize::from(self.spaced && following == Some(b' ')),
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

    #[inline]
    pub fn ends_cell(&self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Whether the escape before this byte is dropped. Writers that quote leave a bare cell's backslashes alone.
    fn escapes(&self, byte: u8, quoted: bool) -> bool {
        match self.quote {
            Some(quote) => byte == quote || (quoted && Some(byte) == self.escape),
            None => self.ends_cell(byte) || Some(byte) == self.escape,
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
        while let Some(&byte) = text.get(from) {
            if byte == mark || Some(byte) == doubled {
                from += usize::from(
                    text.get(from + 1).is_some_and(|&next| Some(byte) == doubled || self.escapes(next, quoted)),
                );
            }
            text[to] = text[from];
            (from, to) = (from + 1, to + 1);
        }
        text[to..].fill(b' ');
        to
    }
}

/// A line with nothing but spaces, which is no row unless the file has one column.
pub fn is_blank(line: &[u8], delimiter: u8) -> bool {
    line.iter().all(|&byte| byte == b' ' && byte != delimiter)
}
