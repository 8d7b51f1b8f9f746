//! Settling a file's dialect and header from its first bytes and the user's options.

use super::decimal::Decimals;
use super::dialect::{Broken, Dialect, Escaping};
use super::shape::{Record, Shape, records};
use crate::Title;
use crate::text::syntax::Fault;
use shardiff_common::input::{Delimiter, Input};
use shardiff_common::{Error, Side};
use shardiff_values::limits;
use std::sync::Arc;

/// The last is Hive's.
pub const DELIMITERS: [u8; 5] = [b',', b'\t', b';', b'|', 1];

#[derive(Clone, Debug)]
pub struct Found {
    pub dialect: Dialect,
    /// The header's names, without the empty ones that a delimiter at the end of each line gives. Empty if it has none.
    pub names: Arc<[String]>,
    pub width: usize,
    /// Where the header begins, or the first row if there is none.
    pub header_start: usize,
    pub title: Option<Title>,
    /// The header has a number or a date above others of its kind.
    pub like_a_row: bool,
    /// There is no header, and a delimiter ends each line.
    pub trailing: bool,
    /// The file's bytes up to its first row.
    pub preamble: Arc<[u8]>,
    /// The head shows how quotes are escaped.
    escape_seen: bool,
    /// It begins by quoting every cell and then leaves one bare, so its writer tells `""` from NULL.
    selective: bool,
    pub decimals: Decimals,
}

/// `start` is past any byte-order mark and skipped lines. `like` is what another part of the table was found to be.
/// None if `head` has no row, or too little of one.
pub fn detect(
    head: &[u8],
    start: usize,
    whole: bool,
    tabs: bool,
    like: Option<&Found>,
    (input, side): (&Input, Side),
) -> Result<Option<Found>, Fault> {
    let fallback = like.map_or(Delimiter::from(if tabs { b'\t' } else { b',' }), |like| like.dialect.delimiter);
    let given = Dialect::given(input, fallback);
    let detection = Detection { head, whole, input, side };
    let same_header = like.filter(|like| {
        like.names.len() == like.width && like.preamble.ends_with(b"\n") && head.starts_with(&like.preamble)
    });
    let found = match same_header {
        Some(like) => Some(Found { dialect: Dialect { spaced: like.dialect.spaced, ..given }, ..like.clone() }),
        None => detection.header(given, start)?,
    };
    Ok(found.map(|found| detection.rows(found)))
}

struct Detection<'a> {
    head: &'a [u8],
    whole: bool,
    input: &'a Input,
    side: Side,
}

impl<'a> Detection<'a> {
    fn header(&self, given: Dialect, start: usize) -> Result<Option<Found>, Fault> {
        let Self { head, input, side, .. } = *self;
        let shape = match head[start..] {
            _ if input.dialect.is_some() => self.shape(given, start),
            // Excel's way to name the delimiter.
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..]
                if delimiter.is_ascii_punctuation() && delimiter != b'"' || delimiter == b'\t' =>
            {
                self.shape(Dialect { delimiter: input.delimiter.unwrap_or(delimiter.into()), ..given }, start + 5)
            }
            _ if input.delimiter.is_some() => self.shape(given, start),
            _ => self.best_shape(given, start)?,
        };
        let Some(first) = shape.rows.first() else {
            return match shape.broken {
                Some(broken) if self.whole || matches!(broken, Broken::Quote(_)) => {
                    Err(super::broken_row(broken, start, side))
                }
                // Without a header, empty lines are the NULLs of one column.
                None if self.whole && input.no_header && start < head.len() => Ok(Some(self.found(given, 1, start))),
                _ => Ok(None),
            };
        };
        let (width, dialect) = (shape.width(), shape.dialect);
        let fault = |error| Err(Fault { at: first.start, error });
        if width > limits::COLUMNS {
            return fault(crate::text::table::too_many_columns());
        }
        if input.no_header {
            let ends_empty = |row: Record| row.is_blank() || row.cells.last().is_some_and(|cell| cell.is_empty());
            let trailing = width > 1 && records(dialect, head, first.start).map_while(Result::ok).all(ends_empty);
            return Ok(Some(Found {
                trailing,
                ..self.found(dialect, width, if width == 1 { start } else { first.start })
            }));
        }
        if first.cells.iter().any(|name| name.contains(&0)) {
            return fault(
                Error::input("this is neither Parquet nor text: the header has a zero byte")
                    .hint(format!("check the file; if it is text, give --{side}-encoding")),
            );
        }
        let name = |cell: &&[u8]| -> String {
            let (text, quoted) = dialect.unquote(cell);
            let mut text = text.to_vec();
            let length = dialect.unescape(&mut text, quoted);
            // Bytes that are not UTF-8 are spelled out, so that different names stay different.
            text[..length]
                .utf8_chunks()
                .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
                .collect()
        };
        let mut names: Vec<_> = first.cells.iter().map(name).collect();
        let used = || records(dialect, head, first.next).map_while(Result::ok).map(|row| row.extent()).max();
        if names.last().is_some_and(|name| name.trim().is_empty()) {
            names.truncate(used().unwrap_or(0).max(first.extent()).max(1));
        }
        Ok(Some(Found {
            names: names.into(),
            header_start: first.start,
            title: shape.title,
            like_a_row: shape.begins_like_a_row(),
            ..self.found(dialect, width, first.next)
        }))
    }

    fn found(&self, dialect: Dialect, width: usize, rows: usize) -> Found {
        let preamble = self.head[..rows].into();
        Found {
            dialect,
            names: [].into(),
            width,
            header_start: rows,
            title: None,
            like_a_row: false,
            trailing: false,
            preamble,
            escape_seen: false,
            selective: false,
            decimals: Decimals::default(),
        }
    }

    fn shape(&self, dialect: Dialect, start: usize) -> Shape<'a> {
        let has_names = !self.input.no_header && self.input.dialect.is_none();
        let find_title = has_names && self.input.skip_rows.is_none();
        let shape = |dialect| Shape::new(self.with_escape(dialect, start), self.head, start, find_title);
        let plain = shape(dialect);
        let may_be_spaced = has_names && self.input.delimiter.is_none() && *dialect.delimiter != *b"\t";
        if may_be_spaced && plain.is_spaced() { shape(Dialect { spaced: true, ..dialect }) } else { plain }
    }

    /// The delimiter under which the most rows fit the header. With none in the header, the file has one column.
    fn best_shape(&self, fallback: Dialect, start: usize) -> Result<Shape<'a>, Fault> {
        let possible = |delimiter: &u8| {
            ![fallback.quote, fallback.escape].contains(&Some(*delimiter))
                && memchr::memchr(*delimiter, &self.head[start..]).is_some()
        };
        let shapes = DELIMITERS
            .into_iter()
            .filter(possible)
            .map(|delimiter| self.shape(Dialect { delimiter: delimiter.into(), ..fallback }, start));
        // Without a header, a first row that has some mark proves nothing unless most rows have it.
        let plausible = |shape: &Shape| !self.input.no_header || shape.fit() > 50;
        let mut shapes: Vec<_> = shapes.filter(|shape| shape.width() > 1 && plausible(shape)).collect();
        let rank = |shape: &Shape| {
            let delimiter = shape.dialect.delimiter[0];
            let named = self.input.no_header && shape.width() == self.input.names.len();
            (
                shape.fit(),
                shape.title.is_none(),
                named,
                delimiter <= b'\t',
                Some(delimiter) != self.input.decimal,
                shape.width(),
            )
        };
        shapes.sort_by_key(rank);
        match (shapes.pop(), shapes.last()) {
            (Some(best), Some(second)) if rank(&best) == rank(second) => {
                let [one, other] = [second, &best].map(|shape| shape.dialect.delimiter[0].escape_ascii());
                let error = Error::input(format!("the delimiter may be `{one}` or `{other}`"))
                    .hint(format!("give it with --{}-delimiter", self.side));
                Err(Fault { at: start, error })
            }
            (Some(best), _) => Ok(best),
            // A column of numbers with decimal commas has no delimiter that could be in it.
            (None, _) if self.input.decimal == Some(fallback.delimiter[0]) => {
                Ok(self.shape(Dialect { delimiter: b';'.into(), ..fallback }, start))
            }
            (None, _) => Ok(self.shape(fallback, start)),
        }
    }

    /// A backslash escapes quotes only if the head reads better so: `"C:\temp\"` is a whole cell in most files.
    fn with_escape(&self, dialect: Dialect, start: usize) -> Dialect {
        if dialect.escaping != Escaping::Quotes || !self.has_backslash_quote(dialect) {
            return dialect;
        }
        let reach = |dialect: Dialect| {
            let (mut at, mut strays) = (start, 0usize);
            while let Ok(row) = dialect.row(self.head, at, |_| ()) {
                (at, strays) = (row.next, strays + usize::from(row.stray));
            }
            (at, std::cmp::Reverse(strays))
        };
        let [doubled, backslash] = [None, Some(b'\\')].map(|escape| Dialect { escape, ..dialect });
        if reach(backslash) > reach(doubled) { backslash } else { doubled }
    }

    fn has_backslash_quote(&self, dialect: Dialect) -> bool {
        dialect.quote.is_some_and(|quote| memchr::memmem::find(self.head, &[b'\\', quote]).is_some())
    }

    /// Adds what the rows below the header show.
    fn rows(&self, found: Found) -> Found {
        if self.input.dialect.is_some() {
            return found;
        }
        let (head, start) = (self.head, found.preamble.len());
        let mut dialect = self.with_escape(found.dialect, found.header_start);
        let doubled = |quote| {
            memchr::memmem::find_iter(&head[start..], &[quote, quote])
                .any(|at| at > 0 && !dialect.ends_cell(head, start + at - 1))
        };
        let escape_seen = self.has_backslash_quote(dialect) || dialect.quote.is_some_and(doubled);
        let (quoted, bare) = self.quoted_rows(dialect, &found);
        let bare_null_given = self.input.nulls.iter().any(String::is_empty);
        dialect.all_quoted = !bare && !bare_null_given && quoted > usize::from(!self.input.no_header);
        let comma_is_free = *dialect.delimiter != *b"," && self.input.decimal.is_none();
        let decimals =
            if comma_is_free { Decimals::of(dialect, head, start, found.width) } else { Decimals::default() };
        Found { dialect, escape_seen, selective: bare && quoted > 0, decimals, ..found }
    }

    /// How many lines, from the header on, quote every cell; and whether one that does not follows them.
    fn quoted_rows(&self, dialect: Dialect, found: &Found) -> (usize, bool) {
        let named = if found.names.is_empty() { found.width } else { found.names.len() };
        let records = records(dialect, self.head, found.header_start).map_while(Result::ok);
        let mut rows = 0;
        for record in records.filter(|record| !record.is_blank() || found.width == 1) {
            if !record.cells.iter().take(named).all(|cell| dialect.unquote(cell).1) {
                return (rows, true);
            }
            rows += 1;
        }
        (rows, false)
    }
}

/// One writer wrote a table's parts, so a habit that only some heads show is taken to hold for the others.
pub fn share_habits(parts: &mut [&mut Found]) {
    let doubles = parts.iter().any(|found| found.escape_seen && found.dialect.escape.is_none());
    let escape = parts.iter().find_map(|found| found.dialect.escape).filter(|_| !doubles);
    let selective = parts.iter().any(|found| found.selective);
    for Found { dialect, .. } in parts {
        dialect.escape = dialect.escape.or(escape);
        dialect.all_quoted &= !selective;
    }
}
