//! What scanning and fetching need of CSV and of JSON.

use super::views::Column;
use shardiff_common::Error;
use shardiff_common::tally::Blanks;

/// A fault at a byte of a block. The scan knows its line.
#[derive(Debug)]
pub struct Fault {
    pub at: usize,
    pub error: Error,
}

/// Where [`Syntax::split`] must stop.
#[derive(Clone, Copy)]
pub struct Until {
    /// Rows that begin here or later are another split's.
    pub limit: usize,
    pub rows: usize,
    /// No bytes follow the block, which ends with a line feed unless it is empty.
    pub last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The bytes that are dealt with. None, if the first row is longer than the block.
    pub consumed: usize,
    /// The line feeds among them, if they were counted on the way.
    pub feeds: Option<usize>,
    /// They end where the next split begins, or with the file.
    pub done: bool,
}

pub trait Syntax {
    /// Where the first row after byte 0 probably begins. None if it takes more bytes to say.
    fn guess(&self, bytes: &[u8], last: bool) -> Option<usize>;

    /// Finds the whole rows at the start of a block, and their cells.
    fn split(&mut self, bytes: &[u8], until: Until) -> Result<Progress, Fault>;

    /// Where those rows begin.
    fn starts(&self) -> &[u32];

    /// Their bytes, without what lies between rows. `bytes` are those that were consumed, before any is unescaped.
    fn lines<'a>(&'a self, bytes: &'a [u8]) -> Box<dyn Iterator<Item = &'a [u8]> + 'a>;

    /// Their cells in one of the columns that the syntax was made for, once for each. `bytes` is the block with its
    /// padding, and cells are unescaped where they lie. A fault's place is the start of a row.
    fn cells(&mut self, number: usize, bytes: &mut [u8], column: &mut Column) -> Result<(), Fault>;

    /// The length of the row at the start of `bytes`, which a scan accepted, without its line end. None if it may go on.
    fn row_length(&self, bytes: &[u8]) -> Option<usize>;

    /// The fields that were met and are no columns of the table.
    fn new_columns(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The empty rows and cells that were met.
    fn blanks(&self) -> Blanks {
        Blanks::default()
    }
}
