//! Reading every row of a split.

use super::SplitRead;
use super::block::Feed;
use super::encoding::Charset;
use super::footer::{self, Count};
use super::syntax::{Fault, Progress, Syntax, Until};
use super::window::Windows;
use crate::{Advice, Summary};
use shardiff_common::error::place;
use shardiff_common::split::{Extent, SPAN, Start};
use shardiff_common::{Class, Error, Result};
use shardiff_values::limits;

/// The longest row that is read from a guessed start. A wrong guess can take all that follows for one quoted cell.
const GUESSED_ROW_BYTES: usize = 8 << 20;
/// The bytes that a guess looks at first.
const GUESS_BYTES: usize = 16 << 10;
/// What is read beyond a range at first, to finish its last row.
const OVERRUN: u64 = 4 << 10;

enum Stop {
    /// It is the user's fault only if the start is certain.
    Unreadable(Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Failed(error)
    }
}

pub fn scan(read: &SplitRead, syntax: &mut dyn Syntax, windows: &mut Windows) -> Result<Summary> {
    let SplitRead { split, piece, blob, .. } = read;
    let (begin, lines_before) = match split.start() {
        Start::Known => (piece.range.start, 0),
        Start::Guessed => (piece.range.start - 1, 0),
        Start::Proved(seam) => (seam.offset, seam.lines),
    };
    let (size, plain) = (blob.entry().size.min(piece.footer.end), piece.coding.is_plain());
    let from = if plain { begin.min(size) } else { 0 };
    let until = if plain { piece.range.end.saturating_add(OVERRUN).clamp(from, size) } else { blob.entry().size };
    let mut feed = read.feed(from..until)?;
    feed.skip_to(begin)?;
    let lines = if !split.continues { piece.header_lines } else { 0 };
    let mut scan = Scan { read, feed, lines_before, lines };
    match scan.rows(syntax, windows) {
        Ok(begin) => {
            // The line feed that is added to a file without one is not part of the file.
            let extent = Extent { begin: begin.min(size), end: scan.feed.offset.min(size), lines: scan.lines };
            let (new_columns, blanks) = (syntax.new_columns(), syntax.blanks());
            Ok(Summary { extent: plain.then_some(extent), new_columns, blanks, ..Summary::default() })
        }
        Err(Stop::Unreadable(_)) if split.start() == Start::Guessed => {
            Ok(Summary { unproved: true, ..Summary::default() })
        }
        Err(Stop::Unreadable(error) | Stop::Failed(error)) => Err(error),
    }
}

struct Scan<'a> {
    read: &'a SplitRead<'a>,
    feed: Feed<'a>,
    /// Line ends before the split, and in it before the block.
    lines_before: u64,
    lines: u64,
}

impl Scan<'_> {
    /// Returns where the first row began.
    fn rows(&mut self, syntax: &mut dyn Syntax, windows: &mut Windows) -> Result<u64, Stop> {
        let range = &self.read.piece.range;
        if self.read.split.start() == Start::Guessed {
            self.guess(syntax)?;
        }
        let begin = self.feed.offset;
        let (block_bytes, rows) = (self.read.block_bytes(), self.read.window_rows());
        let mut places = Vec::new();
        // What the block must hold for its first row, which is taken to be like the rows before it.
        let mut least = 0;
        // Bytes that may be a count are held back until the file is known to go on.
        let mut held = if self.read.piece.footer.count == Count::Absent { 0 } else { footer::COUNT_BYTES };
        let (mut stated, mut given) = (None, 0);
        loop {
            let left = range.end.saturating_sub(self.feed.offset);
            self.feed.fill(least.max(left.saturating_add(OVERRUN).min(block_bytes as u64) as usize) + held)?;
            if self.feed.last
                && std::mem::take(&mut held) > 0
                && let Some((end, count)) = footer::count(self.feed.block.bytes())
            {
                self.feed.end_at(end);
                stated = Some(count);
            }
            let until = Until { limit: left.min(u32::MAX.into()) as usize, rows, last: self.feed.last };
            let bytes = self.feed.block.bytes();
            let progress = syntax.split(&bytes[..bytes.len() - held], until);
            let Progress { consumed, feeds, done } = progress.map_err(|fault| self.locate(fault))?;
            self.check_text(consumed)?;
            let feeds = feeds.filter(|_| self.read.piece.newline == b'\n');
            let lines = feeds.map_or_else(|| self.lines_until(consumed), |feeds| feeds as u64);
            if !syntax.starts().is_empty() {
                let base = self.feed.offset - range.start;
                if base + consumed as u64 >= SPAN {
                    return Err(self.too_long().into());
                }
                places.clear();
                places.extend(syntax.starts().iter().map(|&start| base + u64::from(start)));
                windows.fill(syntax, &mut self.feed.block, consumed).map_err(|fault| self.locate(fault))?;
                if windows.give(&places, &mut self.feed.block)?.is_break() {
                    return Ok(begin);
                }
            }
            self.lines += lines;
            self.feed.consume(consumed);
            given += syntax.starts().len() as u64;
            if done {
                let SplitRead { schema, split, .. } = self.read;
                let found = given + if schema.skip_empty_rows { syntax.blanks().rows } else { 0 };
                return match stated.filter(|stated| *stated != found) {
                    Some(stated) => Err(footer::miscounted(stated, found, schema.side).at(&split.path).into()),
                    None => Ok(begin),
                };
            }
            let row = consumed / syntax.starts().len().max(1);
            least = if consumed == 0 { self.more()? } else { (row + row / 8).min(self.longest_row()) };
        }
    }

    fn guess(&mut self, syntax: &dyn Syntax) -> Result<(), Stop> {
        self.feed.fill(GUESS_BYTES)?;
        loop {
            if let Some(start) = syntax.guess(self.feed.block.bytes(), self.feed.last) {
                self.feed.consume(start);
                return Ok(());
            }
            let more = self.more()?;
            self.feed.fill(more)?;
        }
    }

    fn longest_row(&self) -> usize {
        let stated = if self.read.split.start() == Start::Guessed { GUESSED_ROW_BYTES } else { limits::ROW_BYTES };
        stated.min(self.read.outsize_bytes())
    }

    /// The size to try next, for a row that is longer than the block.
    fn more(&self) -> Result<usize, Stop> {
        let (held, most) = (self.feed.block.bytes().len(), self.longest_row());
        if held < most && !self.feed.last {
            return Ok((held * 2).clamp(1, most));
        }
        let stray = format!("if a quote there is never closed, mend it or give --{}-quote none", self.read.schema.side);
        let error = if held < limits::ROW_BYTES {
            let message = format!("the row is longer than the {} MiB that the budget allows", held.div_ceil(1 << 20));
            Error::new(Class::Resources, message).hint(format!("raise --memory or lower --threads; {stray}"))
        } else {
            Error::input(format!("the row is longer than {} MiB, which is the limit", held >> 20)).hint(stray)
        };
        Err(self.locate(Fault { at: 0, error }))
    }

    fn check_text(&self, length: usize) -> Result<(), Stop> {
        let text = &self.feed.block.bytes()[..length];
        if self.read.piece.coding.charset != Charset::Utf8 || simdutf8::basic::from_utf8(text).is_ok() {
            return Ok(());
        }
        let at = std::str::from_utf8(text).err().map_or(0, |fault| fault.valid_up_to());
        Err(self.locate(Fault { at, error: super::encoding::not_utf8(self.read.schema.side) }))
    }

    fn lines_until(&self, end: usize) -> u64 {
        memchr::memchr_iter(self.read.piece.newline, &self.feed.block.bytes()[..end]).count() as u64
    }

    fn locate(&self, Fault { at, error }: Fault) -> Stop {
        let line = self.lines_before + self.lines + self.lines_until(at) + 1;
        let SplitRead { schema, split, .. } = self.read;
        let error = error.at(format_args!("{}: line {line}", split.path));
        Stop::Unreadable(Advice::add(schema.advice.as_ref(), schema.side, error))
    }

    fn too_long(&self) -> Error {
        Error::input(place(&self.read.split.path) + " holds more than 1 TiB that must be read in one piece")
            .hint("write it as several files")
    }
}
