//! CSV and TSV.

mod decimal;
mod detect;
mod dialect;
mod shape;
mod vector;

pub use decimal::Decimals;
pub use detect::{Found, detect, share_habits};
pub use dialect::Dialect;

use super::Reading;
use super::syntax::{Fault, Progress, Syntax, Until};
use super::views::{Cell, Column};
use dialect::{Broken, is_blank};
use shardiff_common::{Error, Side};

/// A larger block is one long row. Listing its delimiters before counting them could take four times its size.
const VECTOR_BYTES: usize = 4 << 20;
/// Regular rows that make a guessed start likely. With more, a stray quote far on would count against a good guess.
const TRIAL_ROWS: usize = 32;

pub struct Csv<'a> {
    dialect: Dialect,
    side: Side,
    nulls: &'a [String],
    /// Cells in a row, and how many of them have a name.
    width: usize,
    named: usize,
    /// The cell of each requested column.
    wanted: Vec<usize>,
    starts: Vec<u32>,
    /// Where each cell of each row ends, then rubbish.
    ends: Vec<u32>,
    /// The block may have quoted cells; and cells to unescape.
    quotes: bool,
    escapes: bool,
}

impl<'a> Csv<'a> {
    pub(super) fn new(reading: &Reading<'a>, dialect: Dialect, columns: &[usize]) -> Self {
        let header = &reading.schema.headers[reading.piece.header];
        let mut cell_of = vec![0; reading.schema.columns.len()];
        header.columns.iter().enumerate().for_each(|(cell, &column)| cell_of[column] = cell);
        Self {
            dialect,
            side: reading.schema.side,
            nulls: &reading.schema.nulls,
            width: header.width,
            named: header.columns.len(),
            wanted: columns.iter().map(|&column| cell_of[column]).collect(),
            starts: Vec::new(),
            ends: Vec::new(),
            quotes: false,
            escapes: false,
        }
    }

    /// Returns the bytes consumed, or None if the block has anything unusual, faults included.
    fn split_quickly(&mut self, bytes: &[u8], until: Until) -> Option<usize> {
        let Dialect { delimiter, quote, escape, spaced, .. } = self.dialect;
        let bytes = &bytes[..=memchr::memrchr(b'\n', bytes)?];
        if spaced || bytes.len() > VECTOR_BYTES || escape.is_some_and(|escape| memchr::memchr(escape, bytes).is_some())
        {
            return None;
        }
        let marks = vector::mark(bytes, delimiter, quote, &mut self.ends)?;
        (self.quotes, self.escapes) = (marks.quotes, marks.doubled);
        let (width, ends) = (self.width, &mut self.ends[..marks.ends]);
        let (mut read, mut written, mut start) = (0, 0, 0);
        let mut stop = None;
        for _ in 0..marks.lines {
            if stop.is_none() && (start >= until.limit || self.starts.len() >= until.rows) {
                stop = Some((start, self.starts.len()));
            }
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
            self.starts.push(start as u32);
            start = feed + 1;
        }
        let (consumed, rows) = stop.unwrap_or((start, self.starts.len()));
        self.starts.truncate(rows);
        (consumed > 0).then_some(consumed)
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
            } else if is_blank(&bytes[start..row.end], self.dialect.delimiter) {
                self.ends.pop();
            } else {
                return Err(Fault { at: start, error: self.ragged(cells) });
            }
            start = row.next;
        }
        Ok(start)
    }

    fn ragged(&self, cells: usize) -> Error {
        let (side, width) = (self.side, self.width);
        let cells = if cells == 1 { "1 cell".to_owned() } else { format!("{cells} cells") };
        Error::input(format!("the row has {cells}, and {width} {} expected", if width == 1 { "is" } else { "are" })).hint(format!(
            "mend the row; or if the file was misread, give --{side}-delimiter, --{side}-quote, --{side}-escape or --{side}-skip-rows"
        ))
    }

    /// The bytes of a cell as it is written.
    #[inline(always)]
    fn bounds(&self, row: usize, cell: usize) -> (u32, u32) {
        let at = row * self.width + cell;
        (if cell == 0 { self.starts[row] } else { self.ends[at - 1] + 1 }, self.ends[at])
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

    /// Makes a column's views with the simplest loop that the block allows. Returns whether a NULL had no quotes.
    fn fill(
        &self,
        bytes: &mut [u8],
        column: &mut Column,
        cell: usize,
        bounds: impl ExactSizeIterator<Item = (u32, u32)> + Clone,
    ) -> bool {
        let dialect = self.dialect;
        if !self.quotes && !dialect.all_quoted && self.nulls.is_empty() {
            column.fill(bytes, bounds, |_, start, end| Cell::bare(start, end));
            return false;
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
        let mut bare_null = false;
        if self.nulls.is_empty() && !spaced && !escapes[usize::from(begins_quoted)] {
            let mut any_quoted = false;
            column.fill(bytes, bounds.clone(), |bytes, start, end| {
                let (cell, quoted) = unquote(bytes, start, end);
                (bare_null, any_quoted) = (bare_null | (start == end), any_quoted | quoted);
                cell
            });
            if !escapes[usize::from(any_quoted)] {
                return bare_null;
            }
        }
        column.fill(bytes, bounds, |bytes, mut start, end| {
            start += u32::from(spaced && start < end && bytes[start as usize] == b' ');
            let (mut cell, quoted) = unquote(bytes, start, end);
            let text = &mut bytes[cell.start as usize..][..cell.length as usize];
            if !quoted && (text.is_empty() || self.nulls.iter().any(|null| null.as_bytes() == text)) {
                (cell, bare_null) = (Cell::default(), true);
            } else if escapes[usize::from(quoted)] {
                cell.length = dialect.unescape(text, quoted) as u32;
            }
            cell
        });
        bare_null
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
            Some(closed) if !self.dialect.ends_cell(bytes[closed]) => Err(Broken::Quote(line)),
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
        let consumed = match self.split_quickly(bytes, until) {
            Some(consumed) => consumed,
            None => self.split_slowly(bytes, until)?,
        };
        // A column is taken in steps of a row from its own first end, so the last step reaches past the last row.
        self.ends.resize(self.ends.len().max((self.starts.len() + 1) * self.width), 0);
        if self.named < self.width {
            self.check_unnamed(bytes)?;
        }
        Ok(Progress { consumed, done: consumed >= until.limit || (until.last && consumed == bytes.len()) })
    }

    fn starts(&self) -> &[u32] {
        &self.starts
    }

    fn cells(&self, number: usize, bytes: &mut [u8], column: &mut Column) -> Result<(), Fault> {
        let (cell, rows, width) = (self.wanted[number], self.starts.len(), self.width);
        let bare_null = match cell.checked_sub(1) {
            None => {
                let ends = self.ends[..rows * width].chunks_exact(width);
                self.fill(bytes, column, cell, self.starts.iter().zip(ends).map(|(&start, ends)| (start, ends[0])))
            }
            Some(before) => {
                let ends = self.ends[before..][..rows * width].chunks_exact(width.max(2));
                self.fill(bytes, column, cell, ends.map(|ends| (ends[0] + 1, ends[1])))
            }
        };
        if !(self.dialect.all_quoted && bare_null) {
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
        let first = memchr::memchr3(b'\n', b'\r', self.dialect.quote.or(self.dialect.escape).unwrap_or(b'\n'), bytes)?;
        match bytes[first] {
            b'\n' | b'\r' => Some(first),
            _ => self.dialect.row(bytes, 0, |_| ()).ok().map(|row| row.end),
        }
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
