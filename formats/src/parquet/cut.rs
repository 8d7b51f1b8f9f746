//! Cutting a file into pieces: small row groups are joined, and large ones are divided.

use super::assemble::Binder;
use super::column::Columns;
use super::file::File;
use super::footer::Group;
use super::metadata::Chunk;
use super::prune::Pruner;
use crate::Need;
use serde::{Deserialize, Serialize};
use shardiff_common::Result;
use shardiff_common::split::{Guess, Split};
use std::ops::Range;

/// Row groups are joined up to this size, below which a split costs more to hand out than to read.
const JOINED_BYTES: u64 = 4 << 20;
/// A piece is not made smaller than this for the sake of having more.
const LEAST_ROWS: u64 = 1 << 16;
/// A row group is divided to keep a piece within these, whatever that costs.
pub const MOST_ROWS: u64 = 1 << 22;
const MOST_BYTES: u64 = 256 << 20;
/// Each cut reads a page, and perhaps a dictionary, twice. Other cuts may add this share to a scan.
const WASTE: f64 = 0.03;

/// Consecutive rows of a file. It goes into a split's detail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// By their number in the file.
    pub rows: Range<u64>,
    /// Those of them that the filter may pass, if not all.
    kept: Option<Vec<Range<u64>>>,
    /// Of the needed columns: as stored, and as arrays.
    pub bytes: u64,
    pub decoded_bytes: u64,
}

impl Piece {
    /// All these rows, of unknown size.
    pub fn new(rows: Range<u64>) -> Self {
        Self { rows, ..Self::default() }
    }

    pub(super) fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    pub(super) fn runs(&self) -> &[Range<u64>] {
        self.kept.as_deref().unwrap_or(std::slice::from_ref(&self.rows))
    }

    /// Its split. `detail` must give the reader this piece back.
    pub fn split(&self, path: &str, location: &str, detail: Vec<u8>) -> Split {
        let rows = self.runs().iter().map(|run| run.end - run.start).sum();
        let guess = Guess { rows, places: self.len(), decoded_bytes: self.decoded_bytes };
        let (path, location) = (path.into(), location.into());
        Split { path, location, bytes: self.bytes, rows: Some(self.len()), guess, detail, ..Split::default() }
    }
}

/// What [`File::cut`] gives.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// In order.
    pub pieces: Vec<Piece>,
    /// Rows that are in no piece.
    pub pruned: u64,
}

/// What the needed leaves take in one row group.
#[derive(Clone, Copy)]
struct Survey {
    /// As stored, and as arrays.
    bytes: u64,
    decoded: u64,
    /// What a cut would read twice. None without an offset index.
    waste: Option<u64>,
}

impl Survey {
    fn new(file: &File, chunks: &[Chunk], leaves: &[usize]) -> Self {
        /// What an offset index spends on a page, at least.
        const ENTRY_BYTES: u64 = 10;
        let mut survey = Self { bytes: 0, decoded: 0, waste: Some(0) };
        for (chunk, leaf) in leaves.iter().map(|&leaf| (&chunks[leaf], &file.footer.schema.leaves[leaf])) {
            survey.bytes = survey.bytes.saturating_add(chunk.stored());
            survey.decoded = survey.decoded.saturating_add(chunk.decoded(leaf.physical.width()));
            survey.waste = survey.waste.zip(chunk.offset_index.as_ref()).map(|(waste, index)| {
                let pages = ((index.end - index.start) / (2 * ENTRY_BYTES)).max(1);
                waste.saturating_add(chunk.shared_bytes + chunk.stored() / pages)
            });
        }
        survey
    }
}

pub(super) fn cut(file: &File, columns: Columns, need: &Need) -> Result<Cut> {
    let mut binder = Binder::new(&file.footer.schema);
    for &at in need.columns {
        binder.column(&columns.table[at], columns.absent(at))?;
    }
    let groups = &file.footer.groups;
    let source = file.descriptions(groups)?;
    let survey = |group| Ok(Survey::new(file, &file.footer.chunks(group, &source.read)?.all, &binder.leaves));
    let surveys = groups.iter().map(survey).collect::<Result<Vec<_>>>()?;
    let mut kept: Vec<_> = groups.iter().map(|group| vec![group.rows.clone()]).collect();
    if let Some(filter) = need.filter {
        Pruner::new(file, columns, filter)?.prune(&mut kept)?;
    }
    let total = surveys.iter().zip(&kept).filter(|(_, kept)| !kept.is_empty()).map(|(survey, _)| survey.bytes);
    let target = (total.fold(0, u64::saturating_add) / need.splits.max(1) as u64).clamp(1, need.split_bytes.max(1));
    let mut pieces = Vec::<Piece>::new();
    for ((group, survey), kept) in groups.iter().zip(surveys).zip(&kept).filter(|(_, kept)| !kept.is_empty()) {
        let Survey { bytes, decoded, .. } = survey;
        let count = divisions(file, group, &binder.leaves, survey, target, need);
        let at = |n: u64| group.rows.start + (u128::from(group.len()) * u128::from(n) / u128::from(count)) as u64;
        for rows in (0..count).map(|n| at(n)..at(n + 1)) {
            let runs = kept.iter().map(|run| run.start.max(rows.start)..run.end.min(rows.end));
            let runs: Vec<_> = runs.filter(|run| !run.is_empty()).collect();
            let (Some(first), Some(last)) = (runs.first(), runs.last()) else { continue };
            let share = runs.iter().map(|run| run.end - run.start).sum::<u64>() as f64 / group.len() as f64;
            let piece = Piece {
                rows: first.start..last.end,
                bytes: (bytes as f64 * share) as u64,
                decoded_bytes: (decoded as f64 * share) as u64,
                kept: (runs.len() > 1).then_some(runs),
            };
            match pieces.last_mut() {
                Some(last) if count == 1 && joins(last, &piece, target) => {
                    last.rows.end = piece.rows.end;
                    last.bytes += piece.bytes;
                    last.decoded_bytes = last.decoded_bytes.saturating_add(piece.decoded_bytes);
                }
                _ => pieces.push(piece),
            }
        }
    }
    Ok(Cut { pruned: file.rows() - pieces.iter().map(Piece::len).sum::<u64>(), pieces })
}

fn joins(a: &Piece, b: &Piece, target: u64) -> bool {
    let whole = a.rows.end == b.rows.start && a.kept.is_none() && b.kept.is_none();
    whole && a.bytes + b.bytes <= target.min(JOINED_BYTES) && a.len() + b.len() <= MOST_ROWS
}

/// Into how many pieces a row group is divided, given its needed `leaves`.
fn divisions(file: &File, group: &Group, leaves: &[usize], survey: Survey, target: u64, need: &Need) -> u64 {
    /// A footer that claims trillions of rows must fail in reading, not fill the plan.
    const MOST_PIECES: u64 = 4096;
    let Survey { bytes, waste, .. } = survey;
    let forced = bytes.div_ceil(MOST_BYTES.max(need.split_bytes)).max(group.len().div_ceil(MOST_ROWS)).min(MOST_PIECES);
    let count = match waste {
        Some(waste) => {
            let cheap = 1 + (WASTE * bytes as f64 / waste.max(1) as f64) as u64;
            let sized = (group.len() / LEAST_ROWS).max(bytes / JOINED_BYTES);
            bytes.div_ceil(target).min(cheap).min(sized).max(forced)
        }
        // Without an index a piece passes over the pages before it, which an object store would send.
        None if !shardiff_storage::is_local(file.name()) => 1,
        // Lists must even be decompressed, to count their rows.
        None if leaves.iter().any(|&leaf| file.footer.schema.leaves[leaf].repeated > 0) => forced.min(4),
        None => forced,
    };
    count.clamp(1, group.len())
}
