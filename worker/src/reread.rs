//! Reading chosen rows again, from their split or its spool.
//!
//! Memory: a quarter for the reader, twice a tenth for a window, and an eighth for wants.

use crate::attempt::Attempt;
use crate::batches::Gather;
use crate::sorted::{Sorted, Sorter};
use arrow_array::ArrayRef;
use shardiff_common::job::Pairing;
use shardiff_common::split::{place_of, split_of};
use shardiff_common::staged::{self, Want};
use shardiff_common::task::{Assigned, Reread};
use shardiff_common::{Class, Error, Result, Side};
use shardiff_formats::Request;

/// A task's wants, in the table's order.
pub fn wants(attempt: &Attempt, task: &Reread) -> Result<Sorted<Want>> {
    let mut sorter = Sorter::new(attempt.memory / 12, staged::bytes(&task.wants));
    sorter.extend(&task.picked)?;
    attempt
        .context
        .exchange
        .each_chunk(&task.wants, attempt.memory / 8, |chunk| sorter.extend(bytemuck::cast_slice(&chunk)))?;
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
    let (mut next, mut slice) = (0, Vec::new());
    while let Some(first) = wants.get(next)? {
        let number = split_of(first.position);
        slice.clear();
        while let Some(want) = wants.get(next)?.filter(|want| split_of(want.position) == number)
            && slice.len() < attempt.memory / 16 / size_of::<Want>()
        {
            slice.push(*want);
            next += 1;
        }
        let at = splits.binary_search_by_key(&number, |assigned| assigned.number);
        let Assigned { split, spool, .. } = &splits[at.map_err(|_| Error::internal("a task lacks a row's split"))?];
        let places: Vec<_> = slice.iter().map(|want| place_of(want.position)).collect();
        let mut given = 0;
        let mut window = |found: &[u64], arrays| {
            attempt.go_on()?;
            let rows = given..given + found.len();
            if places.get(rows.clone()) != Some(found) {
                return Err(Error::changed(&split.path));
            }
            given = rows.end;
            take(&slice[rows], arrays).map_err(|error| match error.class {
                Class::InputChanged | Class::BadInput => error.at(&split.path),
                _ => error,
            })
        };
        if split.spooled {
            crate::spool::read(attempt, spool, columns, &places, &mut window)?;
        } else {
            let request = Request {
                columns: &table_columns,
                together: 0,
                places: Some(&places),
                window_bytes: Some(attempt.memory / 10),
                memory: attempt.memory / 4,
                largest: attempt.largest,
            };
            attempt.context.reader(side)?.read(split, &request, &mut Gather::new(columns.len(), window))?;
        }
        if given != places.len() {
            return Err(Error::changed(&split.path));
        }
        attempt.metrics.borrow_mut().rows_fetched += given as u64;
    }
    Ok(())
}

/// Holds rows that were read on all of the job's columns to their records.
pub fn verify(attempt: &Attempt, side: Side, hashes: impl Iterator<Item = u64>, cells: &[ArrayRef]) -> Result<()> {
    if attempt.job.pairing == Pairing::Keyless {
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
