//! What a file's first rows look like under one dialect: where the header is, and how well the rows fit it.

use super::detect::DELIMITERS;
use super::dialect::{Broken, Dialect, is_blank};
use crate::Title;
use shardiff_values::value::Decimal;

/// The rows that are looked at. A header is among the first half.
const ROWS: usize = 80;

pub struct Record<'a> {
    pub start: usize,
    pub next: usize,
    /// As they are written.
    pub cells: Vec<&'a [u8]>,
}

/// The whole rows from `start` on, blank ones included, until one is broken.
pub fn records<'a>(
    dialect: Dialect,
    bytes: &'a [u8],
    mut start: usize,
) -> impl Iterator<Item = Result<Record<'a>, Broken>> {
    let mut width = 0;
    std::iter::from_fn(move || {
        (start < bytes.len()).then(|| {
            let (mut cells, mut from) = (Vec::with_capacity(width), start);
            let row = dialect.row(bytes, start, |end| {
                // One more than the limit is enough to refuse the file.
                if cells.len() <= shardiff_values::limits::COLUMNS {
                    cells.push(&bytes[from..end]);
                }
                from = end + dialect.delimiter.len() + usize::from(dialect.spaced && bytes.get(end + 1) == Some(&b' '));
            });
            width = cells.len();
            let record = row.map(|row| Record { start, next: row.next, cells });
            start = record.as_ref().map_or(bytes.len(), |record| record.next);
            record
        })
    })
}

impl Record<'_> {
    pub fn is_blank(&self) -> bool {
        matches!(self.cells[..], [cell] if is_blank(cell, 0))
    }

    /// Its cells up to the last that has text.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !text(cell).is_empty()).map_or(0, |last| last + 1)
    }
}

/// Near enough for telling names from values.
fn text(cell: &[u8]) -> &[u8] {
    let cell = cell.trim_ascii();
    cell.strip_prefix(b"\"").and_then(|cell| cell.strip_suffix(b"\"")).unwrap_or(cell)
}

/// A number, a date or a time.
fn is_figure(cell: &[u8]) -> bool {
    let cell = text(cell);
    cell.iter().any(u8::is_ascii_digit)
        && cell.iter().all(|byte| byte.is_ascii_digit() || b"+-.,:/ TZ".contains(byte))
        && !cell[0].is_ascii_alphabetic()
}

pub struct Shape<'a> {
    pub dialect: Dialect,
    /// The first is the header, or the first row if there is none. There are no blank ones.
    pub rows: Vec<Record<'a>>,
    pub title: Option<Title>,
    /// What ended the rows early.
    pub broken: Option<Broken>,
}

impl<'a> Shape<'a> {
    pub fn new(dialect: Dialect, bytes: &'a [u8], start: usize, find_title: bool) -> Self {
        let (mut rows, mut broken) = (Vec::new(), None);
        let mut filled = 0;
        for record in records(dialect, bytes, start) {
            match record {
                Ok(record) if record.is_blank() && rows.last().is_none_or(Record::is_blank) => {}
                Ok(record) => {
                    filled += usize::from(!record.is_blank());
                    rows.push(record);
                }
                Err(fault) => broken = Some(fault),
            }
            if filled == ROWS {
                break;
            }
        }
        let header = if find_title { (1..rows.len().min(ROWS / 2)).find(|&at| is_header(&rows, at)) } else { None };
        let title = header.map(|at| title(&rows, at));
        rows.drain(..header.unwrap_or(0));
        rows.retain(|row| !row.is_blank());
        Self { dialect, rows, title, broken }
    }

    pub fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.cells.len())
    }

    /// The share of the rows that have the first one's width, in hundredths.
    pub fn fit(&self) -> usize {
        let fitting = self.rows.iter().filter(|row| row.cells.len() == self.width()).count();
        fitting * 100 / (self.rows.len() + usize::from(matches!(self.broken, Some(Broken::Quote(_))))).max(1)
    }

    /// The first row has a number or a date above others of its kind.
    pub fn begins_like_a_row(&self) -> bool {
        let kind = |cell: &[u8]| {
            let number = |point| Decimal::parse(text(cell), point, true).is_some();
            let number = number(b'.') || number(b',');
            (number || is_figure(cell)).then_some(number)
        };
        let Some((first, below)) = self.rows.split_first() else { return false };
        first.cells.iter().enumerate().any(|(at, cell)| {
            kind(cell).is_some()
                && below.iter().filter_map(|row| row.cells.get(at)).any(|other| kind(other) == kind(cell))
        })
    }

    /// Every delimiter has a space after it, as in a file that was typed. Below the header a quote may follow instead.
    pub fn is_spaced(&self) -> bool {
        let spaced = |(at, row): (usize, &Record)| {
            row.cells[1..].iter().all(|cell| cell.starts_with(b" ") || (at > 0 && self.dialect.unquote(cell).1))
        };
        self.width() > 1 && self.rows.len() > 1 && self.rows.iter().enumerate().all(spaced)
    }
}

/// Whether the rows above this one are a title. A header with too few names must not pass for one, so it takes a row of
/// names, narrower rows above it, and one more sign.
fn is_header(rows: &[Record], at: usize) -> bool {
    let (above, header, below) = (&rows[..at], &rows[at], &rows[at + 1..]);
    let (width, extent) = (header.cells.len(), header.extent());
    let names = &header.cells[..extent];
    // The first may be an index without a name, and a few may be years.
    let named = extent > 1
        && names[1..].iter().all(|name| !text(name).is_empty())
        && !is_figure(names[0])
        && (extent > 3 || !names.iter().any(|name| is_figure(name)))
        && names.iter().filter(|name| is_figure(name)).count() * 4 <= extent;
    if !named {
        return false;
    }
    let set_apart = above[at - 1].extent() == 0;
    let comment = |row: &Record| row.cells[0].starts_with(b"#") && row.cells.len() != width;
    let narrow = |row: &Record| row.extent() * 2 <= extent || (set_apart && row.extent() < extent) || comment(row);
    let data = || below.iter().filter(|row| !row.is_blank());
    let fitting = || data().filter(|row| row.cells.len() == width);
    if !above.iter().all(narrow) || fitting().count() * 2 < data().count() {
        return false;
    }
    let prose = names.iter().any(|name| name.starts_with(b" "));
    let lone_title = above.iter().all(|row| row.extent() <= 1) && extent > 2 && !prose && fitting().next().is_some();
    set_apart || lone_title || above.iter().all(comment) || names_figures(header, below)
}

/// Whether a column has a name in this row, and mostly figures below it.
fn names_figures(header: &Record, below: &[Record]) -> bool {
    let fitting = || below.iter().filter(|row| !row.is_blank() && row.cells.len() == header.cells.len());
    (0..header.extent()).any(|cell| {
        let figures = fitting().filter(|row| is_figure(row.cells[cell])).count();
        !is_figure(header.cells[cell]) && figures > 0 && figures * 2 >= fitting().count()
    })
}

fn title(rows: &[Record], header: usize) -> Title {
    let above = || rows[..header].iter().filter(|row| row.extent() > 0);
    let cells = above().flat_map(|row| &row.cells[..row.extent()]).map(|cell| text(cell));
    let lines: Vec<_> = above().filter(|row| !row.cells[0].starts_with(b"#")).collect();
    let marks = |row: &Record, mark| memchr::memchr_iter(mark, row.cells[0]).count();
    let alike = |pair: &[&Record]| {
        pair[0].extent() == pair[1].extent()
            && (pair[0].extent() > 1 || DELIMITERS.iter().any(|&mark| pair.iter().all(|row| marks(row, mark) > 0)))
    };
    Title {
        hash: cells.fold(0, |hash, cell| xxhash_rust::xxh3::xxh3_64_with_seed(cell, hash)),
        may_be_rows: lines.windows(2).any(alike)
            || (lines.len() > 1 && !names_figures(&rows[header], &rows[header + 1..])),
    }
}
