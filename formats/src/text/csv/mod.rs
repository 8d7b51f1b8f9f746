//! CSV and TSV.

pub mod advice;
mod decimal;
mod detect;
mod dialect;
pub mod export;
mod shape;
mod vector;

pub use decimal::Decimals;
pub use detect::{Found, detect, share_habits};
pub use dialect::Dialect;

use super::SplitRead;
use super::syntax::{Fault, Progress, Syntax, Until};
use super::views::{Cell, Column};
use dialect::{Broken, is_blank};
use shardiff_common::tally::Blanks;
use shardiff_common::{Error, Side};

/// A larger block is one long row. Listing its delimiters before counting them could take four times its size.
const VECTOR_BYTES: usize = 4 << 20;
/// Regular rows that make a guessed start likely. With more, a stray quote far on would count against a good guess.
const TRIAL_ROWS: usize = 32;
/// More lines than this after a row that does not fit are no footer.
const FOOTER_LINES: usize = 8;

/// The unquoted NULLs that a column had.
#[derive(Clone, Copy, Default)]
struct Nulls {
    empty: bool,
    spelled: bool,
}

pub struct Csv<'a> {
    dialect: Dialect,
    side: Side,
    nulls: &'a [String],
    empty_is_string: bool,
    skip_empty_rows: bool,
    /// Cells in a row, and how many of them have a name.
    width: usize,
    named: usize,
    /// Each requested column, its cell, and its NULLs so far.
    wanted: Vec<(usize, usize, Nulls)>,
    /// Lines of only delimiters so far.
    empty_rows: u64,
    starts: Vec<u32>,
    /// Where each cell of each row ends, then rubbish.
    ends: Vec<u32>,
    /// The block may have quoted cells; and cells to unescape.
    quotes: bool,
    escapes: bool,
}

impl<'a> Csv<'a> {
    pub(super) fn new(read: &SplitRead<'a>, dialect: Dialect, columns: &[usize]) -> Self {
        let header = &read.schema.headers[read.piece.header];
        let cell_of: std::collections::HashMap<_, _> = header.columns.iter().zip(0..).collect();
        Self {
            dialect,
            side: read.schema.side,
            nulls: &read.schema.nulls,
            empty_is_string: read.schema.empty_is_string,
            skip_empty_rows: read.schema.skip_empty_rows,
            width: header.width,
            named: header.columns.len(),
            wanted: columns.iter().map(|column| (*column, cell_of[column], Nulls::default())).collect(),
            empty_rows: 0,
            starts: Vec::new(),
            ends: Vec::new(),
            quotes: false,
            escapes: false,
        }
    }

    /// Returns the bytes consumed, or None if the block has anything unusual, faults included.
    fn split_quickly(&mut self, bytes: &[u8], until: Until) -> Option<(usize, Option<usize>)> {
        let Dialect { delimiter, quote, escape, spaced, return_is_text, .. } = self.dialect;
        let (&[delimiter], bytes) = (&*delimiter, &bytes[..=memchr::memrchr(b'\n', bytes)?]) else { return None };
        if spaced || bytes.len() > VECTOR_BYTES || (return_is_text && memchr::memchr(b'\r', bytes).is_some()) {
            return None;
        }
        // An escape before anything else does not move the end of a cell.
        let is_mark = |byte| byte == delimiter || Some(byte) == quote || matches!(byte, b'\n' | b'\r');
        let mut escaped = false;
        for at in escape.into_iter().flat_map(|escape| memchr::memchr_iter(escape, bytes)) {
            if is_mark(bytes[at + 1]) {
                return None;
            }
            escaped = true;
        }
        let marks = vector::mark(bytes, delimiter, quote, &mut self.ends)?;
        (self.quotes, self.escapes) = (marks.quotes, marks.doubled || escaped);
        let (width, ends) = (self.width, &mut self.ends[..marks.ends]);
        let (mut read, mut written, mut start) = (0, 0, 0);
        self.starts.resize(marks.lines, 0);
        let (starts, mut rows) = (&mut self.starts[..], 0);
        for _ in 0..marks.lines {
            if width > 1 && matches!(bytes.get(start)?, b'\n' | b'\r') {
                start = *ends.get(read)? as usize + 1;
                read += 1;
                continue;
            }
            // If every row ends with a line feed and there are as many rows as line feeds, no row has another in it.
            let feed = *ends.get(read + width - 1)? as usize;
            if bytes[feed] != b'\n' {
                return None;
            }
            if read != written {
                ends.copy_within(read..read + width, written);
            }
            (read, written) = (read + width, written + width);
            ends[written - 1] -= u32::from(feed > start && bytes[feed - 1] == b'\r');
            starts[rows] = start as u32;
            (start, rows) = (feed + 1, rows + 1);
        }
        let kept = starts[..rows].partition_point(|&start| (start as usize) < until.limit).min(until.rows);
        let consumed = starts[..rows].get(kept).map_or(start, |&next| next as usize);
        self.starts.truncate(kept);
        let feeds = (consumed == bytes.len()).then_some(marks.lines + marks.quoted_lines);
        (consumed > 0).then_some((consumed, feeds))
    }

    fn split_slowly(&mut self, bytes: &[u8], until: Until) -> Result<usize, Fault> {
        (self.quotes, self.escapes) = (true, true);
        self.starts.clear();
        self.ends.clear();
        // No row ends after the last line end, and one more byte tells CR from CRLF.
        let bytes = &bytes[..memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |end| bytes.len().min(end + 2))];
        let mut start = 0;
        while start < bytes.len().min(until.limit) && self.starts.len() < until.rows {
            let mut cells = 0;
            let row = self.dialect.row(bytes, start, |end| {
                cells += 1;
                if cells <= self.width {
                    self.ends.push(end as u32);
                }
            });
            let row = match row {
                Ok(row) => row,
                Err(Broken::Short(_)) if !until.last => break,
                Err(broken) => return Err(broken_row(broken, start, self.side)),
            };
            if cells == self.width {
                self.starts.push(start as u32);
            } else if is_blank(&bytes[start..row.end], self.dialect.delimiter[0]) {
                self.ends.pop();
            } else if self.skip_empty_rows && self.is_empty(row.end - start, cells) {
                self.ends.truncate(self.starts.len() * self.width);
                self.empty_rows += 1;
            } else {
                let rest = until.last.then_some(&bytes[start..]);
                return Err(Fault { at: start, error: self.ragged(cells, row.end - start, rest) });
            }
            start = row.next;
        }
        Ok(start)
    }

    /// Whether a line of this length has nothing but the delimiters between so many cells.
    #[inline(always)]
    fn is_empty(&self, length: usize, cells: usize) -> bool {
        length == (cells - 1) * self.dialect.delimiter.len()
    }

    /// Counts the block's lines of only delimiters, and takes them out if the user asked.
    fn settle_empty_rows(&mut self) {
        let width = self.width;
        let is_empty = |csv: &Self, row: usize| {
            csv.is_empty((csv.ends[row * width + width - 1] - csv.starts[row]) as usize, width)
        };
        let empty = (0..self.starts.len()).filter(|&row| is_empty(self, row)).count();
        self.empty_rows += empty as u64;
        if empty == 0 || !self.skip_empty_rows {
            return;
        }
        let mut kept = 0;
        for row in 0..self.starts.len() {
            if !is_empty(self, row) {
                self.starts[kept] = self.starts[row];
                self.ends.copy_within(row * width..(row + 1) * width, kept * width);
                kept += 1;
            }
        }
        self.starts.truncate(kept);
    }

    /// `rest` is the file from this row on, if it is all in hand.
    fn ragged(&self, cells: usize, length: usize, rest: Option<&[u8]>) -> Error {
        let (side, width) = (self.side, self.width);
        let hint = match rest.and_then(|rest| self.footer_lines(rest, length)) {
            _ if self.is_empty(length, cells) => format!("it has only delimiters: give --{side}-skip-empty-rows"),
            Some(lines) => format!(
                "if the file ends with a footer, give --{side}-skip-footer {lines}; else mend the row, or check --{side}-delimiter"
            ),
            None => format!(
                "mend the row; or if the file was misread, give --{side}-delimiter, --{side}-quote, --{side}-escape or --{side}-skip-rows"
            ),
        };
        let cells = if cells == 1 { "1 cell".to_owned() } else { format!("{cells} cells") };
        Error::input(format!("the row has {cells}, and {width} {} expected", if width == 1 { "is" } else { "are" }))
            .hint(hint)
    }

    /// How many of the file's last lines to skip, if they are few and none could be a row. A count is better checked.
    fn footer_lines(&self, rest: &[u8], first: usize) -> Option<usize> {
        let lines = memchr::memchr_iter(b'\n', rest.trim_ascii_end()).count() + 1;
        let no_row = |record: Result<shape::Record, _>| record.is_ok_and(|record| record.cells.len() != self.width);
        let counts = lines > 1 && super::footer::count(&rest[..first]).is_some();
        (lines <= FOOTER_LINES && shape::records(self.dialect, rest, 0).all(no_row))
            .then(|| lines - usize::from(counts))
    }

    /// The bytes of a cell as it is written.
    #[inline(always)]
    fn bounds(&self, row: usize, cell: usize) -> (u32, u32) {
        let at = row * self.width + cell;
        (
            if cell == 0 { self.starts[row] } else { self.ends[at - 1] + self.dialect.delimiter.len() as u32 },
            self.ends[at],
        )
    }

    fn check_unnamed(&self, bytes: &[u8]) -> Result<(), Fault> {
        let filled = |&row: &usize| {
            (self.named..self.width).map(|cell| self.bounds(row, cell)).any(|(start, end)| {
                !self.dialect.unquote(bytes[start as usize..end as usize].trim_ascii()).0.is_empty()
            })
        };
        let Some(row) = (0..self.starts.len()).find(filled) else { return Ok(()) };
        let error =
            Error::input("the row has a value past the header's last name").hint("name that column in the header");
        Err(Fault { at: self.starts[row] as usize, error })
    }

    /// Makes a column's views with the simplest loop that the block allows. It finds the unquoted NULLs if they matter.
    fn fill(
        &self,
        bytes: &mut [u8],
        column: &mut Column,
        cell: usize,
        bounds: impl ExactSizeIterator<Item = (u32, u32)> + Clone,
    ) -> Nulls {
        let dialect = self.dialect;
        let only_empty_is_null = self.nulls.is_empty() && !self.empty_is_string;
        if !self.quotes && !self.escapes && !dialect.all_quoted && only_empty_is_null {
            column.fill(bytes, bounds, |_, start, end| Cell::bare(start, end));
            return Nulls::default();
        }
        // No byte equals 256.
        let (quote, empty_is_valid) = (dialect.quote.map_or(256, u32::from), !dialect.all_quoted);
        let unquote = move |bytes: &[u8], start: u32, end: u32| {
            let quoted = u32::from(bytes[start as usize]) == quote;
            let text = Cell::bare(start + u32::from(quoted), end - u32::from(quoted));
            (Cell { valid: text.valid | (quoted & empty_is_valid), ..text }, quoted)
        };
        let spaced = dialect.spaced && cell > 0;
        let escapes = [self.escapes && dialect.escape.is_some(), self.escapes];
        let begins_quoted = bounds.clone().next().is_some_and(|(start, end)| unquote(bytes, start, end).1);
        if only_empty_is_null && !spaced && !escapes[usize::from(begins_quoted)] {
            let (mut empty, mut any_quoted) = (false, false);
            column.fill(bytes, bounds.clone(), |bytes, start, end| {
                let (cell, quoted) = unquote(bytes, start, end);
                (empty, any_quoted) = (empty | (start == end), any_quoted | quoted);
                cell
            });
            if !escapes[usize::from(any_quoted)] {
                return Nulls { empty, spelled: false };
            }
        }
        let mut nulls = Nulls::default();
        column.fill(bytes, bounds, |bytes, mut start, end| {
            start += u32::from(spaced && start < end && bytes[start as usize] == b' ');
            let (mut cell, quoted) = unquote(bytes, start, end);
            let text = &mut bytes[cell.start as usize..][..cell.length as usize];
            if !quoted && self.nulls.iter().any(|null| null.as_bytes() == text) {
                *if text.is_empty() { &mut nulls.empty } else { &mut nulls.spelled } = true;
                cell = Cell::default();
            } else if !quoted && text.is_empty() {
                cell.valid = self.empty_is_string;
                nulls.empty |= !self.empty_is_string;
            } else if escapes[usize::from(quoted)] {
                cell.length = dialect.unescape(text, quoted) as u32;
            }
            cell
        });
        nulls
    }

    /// How many whole rows there are from `start` on, up to [`TRIAL_ROWS`]. None if one of them is irregular.
    fn trial(&self, bytes: &[u8], mut start: usize) -> Option<usize> {
        for rows in 0..TRIAL_ROWS {
            let mut cells = 0;
            match self.dialect.row(bytes, start, |_| cells += 1) {
                Ok(row) if !row.stray && (cells == self.width || row.end == start) => start = row.next,
                Err(Broken::Short(_)) if cells <= self.width => return Some(rows),
                _ => return None,
            }
        }
        Some(TRIAL_ROWS)
    }
}

impl Syntax for Csv<'_> {
    /// The first line end is either between two rows or within a quoted cell. Both are tried.
    fn guess(&self, bytes: &[u8], last: bool) -> Option<usize> {
        let unquoted = Dialect { quote: None, escape: None, ..self.dialect };
        let line = unquoted.row(bytes, 0, |_| ()).ok()?.next;
        let between = self.trial(bytes, line);
        if between.is_some_and(|rows| rows > 0) || self.dialect.quote.is_none() {
            return Some(line);
        }
        let within = match self.dialect.close(bytes, line) {
            Some(closed) if !self.dialect.ends_cell(bytes, closed) => Err(Broken::Quote(line)),
            Some(closed) => self.dialect.row(bytes, closed, |_| ()),
            None => Err(Broken::Short(None)),
        };
        match within {
            Ok(row) if self.trial(bytes, row.next).is_some() => Some(row.next),
            Err(Broken::Short(_)) if !last => None,
            _ => Some(line),
        }
    }

    fn split(&mut self, bytes: &[u8], until: Until) -> Result<Progress, Fault> {
        self.starts.clear();
        let (consumed, feeds) = match self.split_quickly(bytes, until) {
            Some(found) => found,
            None => (self.split_slowly(bytes, until)?, None),
        };
        self.settle_empty_rows();
        // A column is taken in steps of a row from its own first end, so the last step reaches past the last row.
        self.ends.resize(self.ends.len().max((self.starts.len() + 1) * self.width), 0);
        if self.named < self.width {
            self.check_unnamed(bytes)?;
        }
        Ok(Progress { consumed, feeds, done: consumed >= until.limit || (until.last && consumed == bytes.len()) })
    }

    fn starts(&self) -> &[u32] {
        &self.starts
    }

    fn lines<'a>(&'a self, bytes: &'a [u8]) -> Box<dyn Iterator<Item = &'a [u8]> + 'a> {
        let rows = self.starts.iter().zip(self.ends.chunks_exact(self.width));
        Box::new(rows.map(|(&start, ends)| &bytes[start as usize..ends[ends.len() - 1] as usize]))
    }

    fn cells(&mut self, number: usize, bytes: &mut [u8], column: &mut Column) -> Result<(), Fault> {
        let ((_, cell, before), rows, width) = (self.wanted[number], self.starts.len(), self.width);
        let Nulls { empty, spelled } = match cell.checked_sub(1) {
            None => {
                let ends = self.ends[..rows * width].chunks_exact(width);
                self.fill(bytes, column, cell, self.starts.iter().zip(ends).map(|(&start, ends)| (start, ends[0])))
            }
            Some(before) => {
                let ends = self.ends[before..][..rows * width].chunks_exact(width.max(2));
                let gap = self.dialect.delimiter.len() as u32;
                self.fill(bytes, column, cell, ends.map(move |ends| (ends[0] + gap, ends[1])))
            }
        };
        self.wanted[number].2 = Nulls { empty: before.empty | empty, spelled: before.spelled | spelled };
        if !(self.dialect.all_quoted && (empty || spelled)) {
            return Ok(());
        }
        let quoted = |row| Some(bytes[self.bounds(row, cell).1.saturating_sub(1) as usize]) == self.dialect.quote;
        let row = (0..rows).find(|&row| !quoted(row)).unwrap_or(0);
        let error =
            Error::input("a NULL has no quotes, but the file began by quoting every cell, so \"\" was read as NULL")
                .hint(format!("give --{}-null '' to read \"\" as the empty string", self.side));
        Err(Fault { at: self.starts[row] as usize, error })
    }

    #[inline]
    fn row_length(&self, bytes: &[u8]) -> Option<usize> {
        let Dialect { quote, escape, return_is_text, .. } = self.dialect;
        let first = memchr::memchr3(b'\n', b'\r', quote.unwrap_or(b'\n'), bytes)?;
        match bytes[first] {
            b'\n' | b'\r' if !return_is_text && escape.is_none() => Some(first),
            _ => self.dialect.row(bytes, 0, |_| ()).ok().map(|row| row.end),
        }
    }

    fn blanks(&self) -> Blanks {
        let columns = |had: fn(&Nulls) -> bool| {
            let found = self.wanted.iter().filter(|(.., nulls)| had(nulls) && !self.nulls.is_empty());
            found.map(|(column, ..)| *column).collect()
        };
        Blanks { rows: self.empty_rows, empty: columns(|nulls| nulls.empty), spelled: columns(|nulls| nulls.spelled) }
    }
}

/// For the row at `start`, when no more bytes will come.
fn broken_row(broken: Broken, start: usize, side: Side) -> Fault {
    let (at, message) = match broken {
        Broken::Short(Some(quote)) => (quote, "a quote is never closed"),
        Broken::Short(None) => (start, "the file ends with an escape"),
        Broken::Quote(quote) => (quote, "a quote is not closed, or text follows its close"),
    };
    let hint = format!(
        "mend the cell; or give --{side}-escape '\\' if quotes are written \\\", or --{side}-quote none if they are plain text"
    );
    Fault { at, error: Error::input(message).hint(hint) }
}

/// About how many rows these bytes hold.
pub fn count_rows(dialect: Dialect, bytes: &[u8]) -> usize {
    let lines = |newline| memchr::memchr_iter(newline, bytes).count();
    match dialect.quote.and_then(|quote| memchr::memchr(quote, bytes)) {
        Some(_) => {
            std::iter::successors(Some(0), |&at| dialect.row(bytes, at, |_| ()).ok().map(|row| row.next)).count() - 1
        }
        None => lines(b'\n').max(lines(b'\r')),
    }
}
