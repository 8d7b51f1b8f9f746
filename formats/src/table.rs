//! Planning: what the coordinator asks of a format.

use serde::{Deserialize, Serialize};
use shardiff_common::input::Input;
use shardiff_common::report::{Footer, InputRecord, Note};
use shardiff_common::split::Split;
use shardiff_common::{Result, Side};
use shardiff_storage::Access;
use shardiff_values::prune::Prune;
use shardiff_values::types::Field;
use std::collections::BTreeSet;
use std::path::Path;

/// What opening a table works from.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub side: Side,
    pub input: &'a Input,
    pub access: &'a Access,
    /// The other side's column names, if this side was opened before and is [`Description::nameless`].
    pub other_names: Option<&'a [String]>,
    /// Columns that an earlier scan met and its plan lacked. See [`crate::Summary::new_columns`].
    pub found_columns: &'a [String],
    /// A private folder, removed when the run ends, where a pipe is copied to a file named after its side. If that
    /// file exists, the pipe was read already. None on a cluster, which cannot take a pipe.
    pub pipes: Option<&'a Path>,
    /// How many files to look at at once, if they are local.
    pub threads: usize,
    /// What the process must stay within.
    pub memory: usize,
}

/// What opening a table found, without reading rows of a typed format.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// Names are distinct.
    pub columns: Vec<Field>,
    /// The decimal mark of its text, if that is not a point.
    pub decimal: Option<u8>,
    /// Its primary key, if it declares one.
    pub primary_key: Vec<String>,
    /// The first line of a text file was taken for a header without the user saying so.
    pub assumed_header: bool,
    /// That line has a number or a date above others of its kind.
    pub header_like_a_row: bool,
    /// It has no names of its own, and should be opened again with the other side's.
    pub nameless: bool,
    pub advice: Option<crate::Advice>,
    /// The distinct titles that were found above its parts' headers.
    pub titles: BTreeSet<Title>,
    /// Columns whose type has a zone, but whose times have none in some parts.
    pub partly_zoned: Vec<String>,
    pub notes: Vec<Note>,
    pub record: InputRecord,
    /// What stands in for its rows, if it has none to read.
    pub fingerprint: Option<std::sync::Arc<shardiff_common::fingerprint::Fingerprint>>,
}

impl Description {
    /// Of what many files have to say, it keeps the first note of each code.
    pub fn add_notes(&mut self, notes: impl IntoIterator<Item = Note>) {
        for note in notes {
            if self.notes.iter().all(|known| known.code != note.code) {
                self.notes.push(note);
            }
        }
    }
}

/// Text above a header, which is not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Title {
    pub hash: u64,
    /// It could as well be a header and rows.
    pub may_be_rows: bool,
}

/// What the run will read.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    /// By their place in [`Description::columns`], ascending. No request names any other.
    pub columns: &'a [usize],
    pub filter: Option<&'a dyn Prune>,
    /// Cut at least about this many splits where cutting is cheap, so that every core has work.
    pub splits: usize,
    /// Keep a split to about this many stored bytes where the format allows.
    pub split_bytes: u64,
}

/// The table, cut up.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub spec: Spec,
    /// In the table's order: files in path order, and rows in file order.
    pub splits: Vec<Split>,
    /// Rows that the metadata promises in all that `Need::filter` was put to, if it promises any.
    pub rows: Option<u64>,
    /// Of those, the rows that are in no split, because none of them can pass the filter.
    pub pruned: u64,
}

/// What a worker needs, beside the splits, in order to read a table. It never holds a credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// Which reader.
    pub format: String,
    /// The reader's own settings.
    pub detail: Vec<u8>,
}

/// An open table. It lives until the run ends, so it may hold a database's snapshot.
pub trait Table: Send {
    fn description(&self) -> &Description;

    /// May be called more than once. A column of a type that cannot be read is an error here, if it is needed. It may
    /// add to the description's notes.
    fn layout(&mut self, need: &Need) -> Result<Layout>;

    /// Whether its rows may have columns that the description lacks. See [`crate::Summary::new_columns`].
    fn is_open_ended(&self) -> bool {
        false
    }

    /// All that decides how a row's bytes become its cells in these columns, if nothing but those bytes does. Where two
    /// tables give the same answer, equal lines hold equal cells. See [`crate::Sink::lines`].
    fn line_form(&self, _columns: &[usize]) -> Option<Vec<u8>> {
        None
    }

    /// For `schema --physical`.
    fn footers(&self) -> Result<Vec<Footer>> {
        Ok(Vec::new())
    }
}
