//! Reading: what a worker asks of a format.

use arrow_array::ArrayRef;
use shardiff_common::Result;
use shardiff_common::split::{Extent, Split};
use std::ops::{ControlFlow, Range};

/// Reads the splits of one table, from many threads at once.
pub trait Reader: Send + Sync {
    /// Gives the split's live rows to `sink`, in order. Reading again gives the same rows at the same places,
    /// unless the split is spooled. An error from the sink is returned as it is.
    fn read(&self, split: &Split, request: &Request, sink: &mut dyn Sink) -> Result<Summary>;
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// By their place in the table's columns, distinct, in any order. There may be none.
    pub columns: &'a [usize],
    /// The first this many of `columns` must reach the sink in the same calls, because `--where` reads them together.
    pub together: usize,
    /// Only the rows at these places, which ascend and which a scan of this split gave. None is a scan.
    pub places: Option<&'a [u64]>,
    /// The sink keeps a copy of each window's cells, so that a window should hold about this many bytes of them.
    /// Otherwise it keeps 32 bytes a row, and a window has at most `memory / 64` rows.
    pub window_bytes: Option<usize>,
    /// What the reader may hold for itself: stored and decompressed pages, buffers and arrays.
    pub memory: usize,
    /// What it may hold for the sake of one row or page that is larger. Past this it returns `Error::too_large`.
    pub largest: usize,
}

/// The places of a window's rows. They ascend, and are below [`shardiff_common::split::SPAN`].
#[derive(Clone, Debug)]
pub enum Places<'a> {
    Run(Range<u64>),
    Each(&'a [u64]),
}

impl Places<'_> {
    pub fn len(&self) -> usize {
        match self {
            Places::Run(run) => (run.end - run.start) as usize,
            Places::Each(places) => places.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Takes rows a window at a time. Within a window a columnar reader may go one column after another, so that
/// memory follows the window's rows and not the width of the table.
pub trait Sink {
    /// Before each window of a text file: its rows as they are written, without their line ends.
    fn lines(&mut self, _lines: &mut dyn Iterator<Item = &[u8]>) {}

    fn begin(&mut self, places: Places) -> Result<()>;

    /// Cells of the window's rows from `offset` on, for the request's columns from number `first` on. The arrays have
    /// one length, and the layout of the table's type for their column. Each column's calls come in row order, and
    /// give each cell once. A few thousand rows a call stay in the cache.
    fn cells(&mut self, offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()>;

    /// `Break` asks the reader to stop.
    fn end(&mut self) -> Result<ControlFlow<()>>;

    /// Called between windows while a server is silent, so that the sink can end the wait with an error.
    fn idle(&mut self) -> Result<()> {
        Ok(())
    }

    /// A window that comes whole.
    fn window(&mut self, places: Places, arrays: &[ArrayRef]) -> Result<ControlFlow<()>> {
        self.begin(places)?;
        self.cells(0, 0, arrays)?;
        self.end()
    }
}

/// What a scan learned beside the rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// For the accounting check: [`Split::rows`] + `added` = rows given + `deleted` + `pruned`.
    pub deleted: u64,
    pub pruned: u64,
    /// Rows that came from a log and not from the file.
    pub added: u64,
    /// For a split of an uncompressed text file.
    pub extent: Option<Extent>,
    /// The start was guessed and what followed did not parse. The rows given are void, and the split will be read
    /// again from a proved start, where a real fault shows with its line.
    pub unproved: bool,
    /// JSON fields that the table's columns lack. The run is planned again with them.
    pub new_columns: Vec<String>,
    pub blanks: shardiff_common::tally::Blanks,
}
