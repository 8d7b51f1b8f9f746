//! Reading chosen rows again, from their split or its spool.

use crate::attempt::Attempt;
use crate::batches;
use crate::gather::Gather;
use crate::sorted::{Sorted, Sorter};
use arrow_array::ArrayRef;
use shardiff_common::job::Pairing;
use shardiff_common::memory::{reread, slot};
use shardiff_common::split::{place_of, split_of};
use shardiff_common::staged::{self, Want};
use shardiff_common::task::{Assigned, Reread};
use shardiff_common::{Class, Error, Result, Side};
use shardiff_formats::Request;

/// With more columns than this, and fewer bytes of a window for each than the next, windows would be smaller than
/// pages. See [`crate::gather`].
const NARROW: usize = 8;
const COLUMN_BYTES: usize = 256 << 10;

pub fn comes_by_column(columns: usize, window_bytes: usize) -> bool {
    columns > NARROW && window_bytes / columns < COLUMN_BYTES
}

/// A task's wants, in the table's order.
pub fn wants(attempt: &Attempt, task: &Reread) -> Result<Sorted<Want>> {
    let mut sorter = Sorter::new(attempt.reserve(reread::WANTS)?, staged::bytes(&task.wants));
    sorter.extend(task.picked())?;
    attempt
        .context
        .exchange
        .each_chunk(&task.wants, attempt.share(slot::CHUNKS), |chunk| sorter.extend(bytemuck::cast_slice(&chunk)))?;
    sorter.finish()
}

/// Gives `take` these of the job's `columns` for each wanted row, in order, a window at a time.
pub fn rows(
    attempt: &Attempt,
    side: Side,
    splits: &[Assigned],
    wants: &mut Sorted<Want>,
    columns: &[usize],
    mut take: impl FnMut(&[Want], Vec<ArrayRef>) -> Result<()>,
) -> Result<()> {
    let table_columns: Vec<_> = columns.iter().map(|&column| attempt.job.columns[column].at[side]).collect();
    let (reading, window) = (attempt.reserve(reread::READER)?, attempt.reserve(reread::WINDOW)?);
    let (window_bytes, largest) = (window.bytes(), slot::OUTSIZE.of(attempt.ceiling));
    let (mut next, mut slice) = (0, Vec::new());
    while let Some(first) = wants.get(next)? {
        let number = split_of(first.position);
        slice.clear();
        while let Some(want) = wants.get(next)?.filter(|want| split_of(want.position) == number)
            && slice.len() < attempt.share(reread::SLICE) / size_of::<Want>()
        {
            slice.push(*want);
            next += 1;
        }
        let at = splits.binary_search_by_key(&number, |assigned| assigned.number);
        let Assigned { split, spool, .. } = &splits[at.map_err(|_| Error::internal("a task lacks a row's split"))?];
        let places: Vec<_> = slice.iter().map(|want| place_of(want.position)).collect();
        let mut given = 0;
        let mut window = |found: &[u64], arrays: Vec<ArrayRef>| {
            attempt.go_on()?;
            let row_bytes = batches::text_bytes(&arrays) / found.len().max(1);
            if row_bytes > reread::OUTSIZE_ROW.of(largest) {
                return Err(Error::too_large("comparing a row", row_bytes as u64).at(&split.path));
            }
            for (&column, cells) in columns.iter().zip(&arrays) {
                attempt.admit(side, column, cells).map_err(|error| attempt.in_column(column)(error).at(&split.path))?;
            }
            let rows = given..given + found.len();
            if places.get(rows.clone()) != Some(found) {
                return Err(Error::changed(&split.path));
            }
            given = rows.end;
            take(&slice[rows], arrays).map_err(|error| match error.class() {
                Class::InputChanged | Class::BadInput => error.at(&split.path),
                _ => error,
            })
        };
        if split.spooled {
            crate::spool::read(attempt, spool, columns, &places, &mut window)?;
        } else {
            let by_column = comes_by_column(columns.len(), window_bytes);
            let request = Request {
                columns: &table_columns,
                together: 0,
                places: Some(&places),
                window_bytes: (!by_column).then_some(window_bytes),
                memory: reading.bytes(),
                largest,
            };
            let room = if by_column { window_bytes } else { usize::MAX };
            let mut gather = Gather::new(columns.len(), room, window);
            gather.line_hashes = attempt.context.line_seed.map(|seed| (seed, Vec::new()));
            attempt.context.reader(side)?.read(split, &request, &mut gather)?;
            // A row that is wanted for a sample comes without its hash.
            let as_scanned = |(want, hash): (&Want, u64)| want.hash == hash || *want == Want::lone(want.position, 0);
            if let Some((_, hashes)) = gather.line_hashes
                && !(hashes.len() == slice.len() && slice.iter().zip(hashes).all(as_scanned))
            {
                return Err(not_as_scanned(side));
            }
        }
        if given != places.len() {
            return Err(Error::changed(&split.path));
        }
        attempt.metrics.borrow_mut().rows_fetched += given as u64;
    }
    Ok(())
}

/// Holds rows that were read on all of the job's columns to their records. Lines were, as they were read.
pub fn verify(attempt: &Attempt, side: Side, hashes: impl Iterator<Item = u64>, cells: &[ArrayRef]) -> Result<()> {
    if attempt.job.pairing == Pairing::Keyless || attempt.job.by_lines || attempt.job.digest.is_some() {
        return Ok(());
    }
    let mut sums = vec![0; cells[0].len()];
    for number in attempt.job.values() {
        let column = &attempt.context.columns[number];
        column.rule.add_hashes(side, &cells[number], &column.seed, &mut sums)?;
    }
    if hashes.eq(sums) { Ok(()) } else { Err(not_as_scanned(side)) }
}

pub fn not_as_scanned(side: Side) -> Error {
    Error::changed(format_args!("a row of the {side}"))
}
