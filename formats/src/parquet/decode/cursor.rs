//! Moving forward through the rows of one column chunk.

use super::page::{Header, Kind, Pages};
use super::runs::{Runs, occurrences};
use super::values::{Cells, Dictionary, Values};
use super::{Source, damaged, stray_level};
use crate::parquet::footer::PageIndex;
use crate::parquet::metadata::Chunk;
use crate::parquet::schema::Leaf;
use arrow_buffer::BooleanBuffer;
use shardiff_common::{Class, Error, Result};
use std::borrow::Cow;
use std::ops::Range;

/// Values in a batch, unless one row has more. Their arrays stay in the second-level cache.
pub const BATCH_VALUES: usize = 4096;
/// A dictionary can make a small page stand for any number of bytes, so its batches are held to this many.
const BATCH_BYTES: usize = 4 << 20;
/// Two levels and a view, twice over while NULLs are put between the values.
const BYTES_PER_VALUE: usize = 48;

/// Some whole rows of one leaf.
pub struct Batch {
    /// Empty if the leaf does not repeat.
    pub repetitions: Vec<u32>,
    /// Empty if the leaf does not repeat and no value is NULL, or if `valid` stands for them.
    pub definitions: Vec<u32>,
    /// The definitions of a leaf that does not repeat and has only the levels 0 and 1, if some may be 0.
    pub valid: Option<BooleanBuffer>,
    /// Those that are not NULL.
    pub cells: Cells,
}

impl Batch {
    /// Keeps the levels of these rows, which ascend, and returns the places of their values.
    fn keep<'r>(&mut self, rows: &'r [u32], defined: u32) -> Cow<'r, [u32]> {
        if let Some(valid) = self.valid.take() {
            let (mut values, mut from, mut before) = (Vec::with_capacity(rows.len()), 0, 0);
            for row in rows.iter().map(|&row| row as usize).filter(|&row| valid.value(row)) {
                before += match row - from {
                    1 => usize::from(valid.value(from)),
                    between => valid.inner().count_set_bits_offset(valid.offset() + from, between),
                };
                values.push(before as u32);
                from = row;
            }
            self.valid = Some(BooleanBuffer::collect_bool(rows.len(), |at| valid.value(rows[at] as usize)));
            return values.into();
        }
        if self.definitions.is_empty() {
            return rows.into();
        }
        let mut values = Vec::with_capacity(rows.len());
        let (mut rows, mut row, mut value, mut kept, mut wanted) = (rows, 0, 0, 0, false);
        for at in 0..self.definitions.len() {
            let (repetition, definition) = (self.repetitions.get(at).copied().unwrap_or(0), self.definitions[at]);
            if repetition == 0 {
                wanted = rows.first() == Some(&row);
                (rows, row) = (&rows[usize::from(wanted)..], row + 1);
            }
            if wanted {
                self.definitions[kept] = definition;
                if let Some(level) = self.repetitions.get_mut(kept) {
                    *level = repetition;
                }
                if definition == defined {
                    values.push(value);
                }
                kept += 1;
            }
            value += u32::from(definition == defined);
        }
        self.definitions.truncate(kept);
        self.repetitions.truncate(kept);
        values.into()
    }
}

/// The data page that is being read.
struct Page {
    /// Where it is in the file, and the first row that begins in it.
    origin: (u64, u64),
    /// Rows that begin in what is left of it.
    rows: u64,
    /// All of them, because only they tell where rows begin. Empty if the leaf does not repeat.
    repetitions: Vec<u32>,
    /// Levels that were read or skipped.
    done: usize,
    definitions: Runs,
    values: Values,
    held: usize,
}

impl Page {
    /// How many levels lie before the start of the row that is `rows` on. With 0, they end an earlier page's row.
    fn levels(&self, rows: usize) -> usize {
        if self.repetitions.is_empty() {
            return rows;
        }
        let rest = &self.repetitions[self.done..];
        rest.iter().enumerate().filter(|(_, level)| **level == 0).nth(rows).map_or(rest.len(), |(at, _)| at)
    }

    fn skip(&mut self, rows: usize, leaf: &Leaf) -> Result<()> {
        let levels = self.levels(rows);
        let values = if leaf.defined == 0 { levels } else { self.definitions.tally(leaf.defined, levels)? };
        (self.done, self.rows) = (self.done + levels, self.rows - rows as u64);
        self.values.skip(values)
    }
}

pub struct Cursor<'a> {
    pub leaf: &'a Leaf,
    pub chunk: &'a Chunk,
    /// With it, pages that are not wanted are not touched.
    pub index: Option<PageIndex>,
    pages: Pages<'a>,
    /// Where the next page is.
    next: u64,
    /// The next row to begin, counted within the row group.
    row: u64,
    page: Option<Page>,
    /// Read when a page first needs it, and dropped when the writer stopped using it.
    dictionary: Option<Dictionary>,
}

impl<'a> Cursor<'a> {
    pub fn new(leaf: &'a Leaf, chunk: &'a Chunk) -> Self {
        let (pages, next) = (Pages::new(chunk), chunk.bytes.start);
        Self { leaf, chunk, index: None, pages, next, row: 0, page: None, dictionary: None }
    }

    /// The memory that it holds.
    pub fn held(&self) -> usize {
        self.pages.held()
            + self.page.as_ref().map_or(0, |page| page.held)
            + self.dictionary.as_ref().map_or(0, Dictionary::held)
    }

    /// Frees that memory. The next [`Cursor::seek`] reads again what it needs.
    pub fn park(&mut self) {
        if let Some(page) = self.page.take().filter(|page| page.rows > 0) {
            (self.next, self.row) = page.origin;
        }
        (self.pages, self.dictionary) = (Pages::new(self.chunk), None);
    }

    /// Adds the bytes that reading on will need. `wanted` says whether any of some rows will be read; without an
    /// index, the rows reach this `share` of the way through the chunk.
    pub fn announce(&self, wanted: impl Fn(Range<u64>) -> bool, share: f64, ranges: &mut Vec<Range<u64>>) {
        let Range { start, end } = self.chunk.bytes;
        let Some(index) = &self.index else {
            return ranges.push(
                self.next.min(end)..(start + ((end - start) as f64 * share) as u64).clamp(self.next.min(end), end),
            );
        };
        let dictionary = self.dictionary.is_none().then(|| start..index.bytes(0).start);
        let pages = (0..index.len()).filter(|&page| index.bytes(page).start >= self.next && wanted(index.rows(page)));
        for range in dictionary.into_iter().chain(pages.map(|page| index.bytes(page))) {
            match ranges.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => ranges.push(range),
            }
        }
    }

    /// Moves forward to `row`, and returns how many rows from there make a batch: at least one.
    pub fn seek(&mut self, source: &Source, row: u64) -> Result<usize> {
        loop {
            if let Some(page) = &mut self.page {
                if row - self.row < page.rows {
                    page.skip((row - self.row) as usize, self.leaf)?;
                    self.row = row;
                    let longest = self.dictionary.as_ref().map_or(0, |dictionary| dictionary.longest);
                    let most = BATCH_VALUES.min(BATCH_BYTES / longest.max(1));
                    let rows = match page.repetitions.get(page.done..page.done + most) {
                        Some(levels) => occurrences(levels, 0).saturating_sub(1),
                        None => most.min(page.rows as usize),
                    };
                    return Ok(rows.max(1));
                }
                self.row += page.rows;
                self.page = None;
            }
            if let Some(index) = &self.index {
                let page = index.page_of(row);
                (self.next, self.row) = (index.bytes(page).start, index.rows(page).start);
                self.pages.hold(source, index.bytes(page), 0)?;
            }
            let Some(header) = self.data_header(source, row == self.row)? else {
                return Err(damaged("its pages hold fewer rows than its footer says"));
            };
            if self.index.is_some() || header.rows(self.leaf).is_none_or(|rows| row - self.row < rows) {
                self.load(source, &header)?;
            } else {
                self.row += header.rows(self.leaf).unwrap_or(0);
            }
        }
    }

    /// Reads `rows` rows, no more than [`Cursor::seek`] allowed, and keeps those listed, or all.
    pub fn read(&mut self, source: &Source, rows: usize, keep: Option<&[u32]>) -> Result<Batch> {
        let cells = Cells::new(self.leaf);
        let mut batch = Batch { repetitions: Vec::new(), definitions: Vec::new(), valid: None, cells };
        if self.leaf.repeated == 0 {
            return self.append(source, rows, keep, &mut batch).map(|()| batch);
        }
        self.append(source, rows, None, &mut batch)?;
        // The last row of a page may go on in the next, unless the pages are indexed.
        let mut held = 0;
        while self.index.is_none() && self.page.as_ref().is_some_and(|page| page.rows == 0) {
            held += self.page.take().map_or(0, |page| page.held);
            if let Some(header) = self.data_header(source, false)? {
                self.load(source, &header)?;
                self.append(source, 0, None, &mut batch)?;
                source.admit("a row", held)?;
            }
        }
        if let Some(keep) = keep {
            let places = batch.keep(keep, self.leaf.defined);
            batch.cells.keep(&places);
        }
        Ok(batch)
    }

    /// After the last row that the footer promises: makes sure that there is no other.
    pub fn finish(&mut self, source: &Source) -> Result<()> {
        let surplus = || damaged("its pages hold more rows than its footer says");
        if self.page.take().is_some_and(|page| page.rows > 0) {
            return Err(surplus());
        }
        loop {
            match self.data_header(source, false) {
                Ok(Some(header)) if header.count > 0 => return Err(surplus()),
                Ok(Some(_)) => {}
                Err(error) if error.class() != Class::BadInput => return Err(error),
                // Some writers count padding or metadata in a chunk's size.
                Ok(None) | Err(_) => return Ok(()),
            }
        }
    }

    /// The header of the next data page. A dictionary on the way is read at once if the first row is `wanted`.
    fn data_header(&mut self, source: &Source, wanted: bool) -> Result<Option<Header>> {
        while self.next < self.chunk.bytes.end {
            let header = self.pages.header(source, self.next)?;
            self.next = header.body.end;
            match header.kind {
                Kind::V1 | Kind::V2 => return Ok(Some(header)),
                Kind::Dictionary if header.at != self.chunk.bytes.start => {
                    return Err(damaged("a dictionary is not the first page of its column"));
                }
                Kind::Dictionary if wanted => {
                    self.dictionary = dictionary(&mut self.pages, source, &header, self.leaf)?
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn load(&mut self, source: &Source, header: &Header) -> Result<()> {
        let leaf = self.leaf;
        // For a small chunk, this still holds the dictionary's bytes.
        let mut earlier = self.pages.clone();
        let body = self.pages.body(source, header, leaf)?;
        let mut repetitions = Vec::new();
        if leaf.repeated > 0 {
            source.admit("a page", header.size + header.count * 4)?;
            Runs::levels(body.repetitions, leaf.repeated)?.read(header.count, &mut repetitions)?;
            check_levels(&repetitions, leaf.repeated)?;
        }
        let rows = if leaf.repeated > 0 { occurrences(&repetitions, 0) } else { header.count } as u64;
        let continues = repetitions.first().is_some_and(|level| *level > 0);
        if continues && (self.row == 0 || self.index.is_some()) {
            return Err(damaged("a page begins in the middle of a row"));
        }
        if self.index.as_ref().is_some_and(|index| index.rows(index.page_of(self.row)).end != self.row + rows) {
            return Err(damaged("a page does not hold the rows that the offset index says"));
        }
        let definitions = Runs::levels(body.definitions, leaf.defined)?;
        let count =
            || if leaf.defined == 0 { Ok(header.count) } else { definitions.clone().tally(leaf.defined, header.count) };
        let values = Values::new(source, leaf.physical, header.encoding, body.values, count)?;
        if values.plain_bytes() > 0 {
            self.dictionary = None;
        } else if matches!(values, Values::Indices(_)) && self.dictionary.is_none() {
            let start = self.chunk.bytes.start;
            if let Some(index) = &self.index {
                earlier.hold(source, start..index.bytes(0).start, 0)?;
            }
            let header = earlier.header(source, start)?;
            self.dictionary = dictionary(&mut earlier, source, &header, leaf)?;
        }
        let held = header.size.max(values.plain_bytes()) + repetitions.len() * 4;
        self.page = Some(Page { origin: (header.at, self.row), rows, repetitions, done: 0, definitions, values, held });
        Ok(())
    }

    /// With `keep`, the batch must be empty.
    fn append(&mut self, source: &Source, rows: usize, keep: Option<&[u32]>, batch: &mut Batch) -> Result<()> {
        let Leaf { defined, repeated, .. } = *self.leaf;
        let page = self.page.as_mut().ok_or_else(|| Error::internal("a column was read before it was positioned"))?;
        let levels = page.levels(rows);
        if repeated > 0 {
            source.admit("a row", (batch.repetitions.len() + levels).saturating_sub(BATCH_VALUES) * BYTES_PER_VALUE)?;
            batch.repetitions.extend_from_slice(&page.repetitions[page.done..page.done + levels]);
        }
        let mut values = levels;
        let has_levels = defined > 0 && (repeated > 0 || !page.definitions.skip_all(defined, levels)?);
        if has_levels && (defined, repeated) == (1, 0) {
            values = batch.valid.insert(page.definitions.read_bits(levels)?).count_set_bits();
        } else if has_levels {
            let from = batch.definitions.len();
            page.definitions.read(levels, &mut batch.definitions)?;
            check_levels(&batch.definitions[from..], defined)?;
            values = occurrences(&batch.definitions[from..], defined);
        }
        (page.done, page.rows, self.row) = (page.done + levels, page.rows - rows as u64, self.row + rows as u64);
        match keep.map(|rows| batch.keep(rows, defined)) {
            Some(places) => page.values.pick(values, &places, self.dictionary.as_ref(), &mut batch.cells),
            None => page.values.read(values, self.dictionary.as_ref(), &mut batch.cells),
        }
    }
}

fn dictionary(pages: &mut Pages, source: &Source, header: &Header, leaf: &Leaf) -> Result<Option<Dictionary>> {
    if header.kind != Kind::Dictionary {
        return Ok(None);
    }
    let entries = pages.body(source, header, leaf)?.values;
    Dictionary::new(source, leaf, header.encoding, entries, header.count).map(Some)
}

fn check_levels(levels: &[u32], highest: u32) -> Result<()> {
    let over = levels.iter().fold(false, |over, level| over | (*level > highest));
    if over { Err(stray_level()) } else { Ok(()) }
}
