//! The scan that adds up a fingerprint's sums. Against a fingerprint it also stages a record for each row, by which the
//! differing ones are found.

use crate::attempt::Attempt;
use crate::gather::Gather;
use crate::reread::comes_by_column;
use crate::scan::{Slots, account};
use crate::scatter::Scatter;
use crate::spool::Spooler;
use arrow_array::{ArrayRef, BooleanArray};
use shardiff_common::fingerprint::{Digester, Fingerprint};
use shardiff_common::job::Digest;
use shardiff_common::memory::{fingerprint, scan, slot};
use shardiff_common::split::position;
use shardiff_common::staged::{Lane, Record};
use shardiff_common::tally::SideTally;
use shardiff_common::task::{Assigned, Outcome, Receipt};
use shardiff_common::{Error, Result};
use shardiff_formats::Request;
use shardiff_values::fingerprint::{Cells, Form};

/// A window of this size is still in the cache when it is hashed.
const WINDOW_BYTES: usize = 1 << 20;
/// Rows of a filter's column whose sorts are noted at a time.
const FILTER_ROWS: usize = 1024;

pub fn run(attempt: &Attempt, digest: &Digest, splits: &[Assigned]) -> Result<Outcome> {
    let (job, side) = (attempt.job, digest.anchor.other());
    let (reader, slots) = (attempt.context.reader(side)?, Slots::new(attempt, side));
    let [sums, reading, window] = [fingerprint::SUMS, scan::READER, fingerprint::WINDOW].map(|it| attempt.reserve(it));
    let (sums, reading, window) = (sums?, reading?, window?);
    if Fingerprint::memory(digest.capacity) > sums.bytes().max(fingerprint::SUMS.of(attempt.ceiling)) {
        return Err(Error::too_large("a fingerprint of this capacity", Fingerprint::memory(digest.capacity) as u64)
            .hint("raise --memory, or make the fingerprint with a lower --capacity"));
    }
    let parts = Some((job.buckets as usize, |record: &Record| record.bucket(job.buckets)));
    let records = (!digest.makes).then(|| Scatter::new(attempt, Lane::records(side), fingerprint::RECORDS, parts));
    let (mut records, mut digester) = (records.transpose()?, Digester::new(job, digest, &attempt.context.columns)?);
    let columns = slots.table_columns.len();
    let by_column = comes_by_column(columns, window.bytes());
    let (mut outcome, mut tally) = (Outcome::default(), SideTally::default());
    for Assigned { number, split, .. } in splits {
        let mut spooler = (split.spooled && !digest.makes).then(|| Spooler::new(attempt, *number)).transpose()?;
        let (mut given, mut passed) = (0, 0);
        let take = |places: &[u64], arrays: Vec<ArrayRef>| {
            attempt.go_on()?;
            if places.is_empty() {
                return Ok(());
            }
            given += places.len() as u64;
            let mut cells: Vec<_> = slots.of_job_columns.iter().map(|&slot| arrays[slot].clone()).collect();
            for (column, cells) in cells.iter().enumerate() {
                attempt.admit(side, column, cells).map_err(|error| attempt.in_column(column)(error).at(&split.path))?;
            }
            spooler.iter_mut().try_for_each(|spooler| spooler.push(places, cells.iter().cloned()))?;
            let mut places = places.to_vec();
            let filtered: Vec<_> = slots.of_filter_columns.iter().map(|&slot| &arrays[slot]).collect();
            if let Some(filter) = &attempt.context.filters[side] {
                let selection = filter.select(&filtered, places.len())?;
                tally.unread += selection.unread;
                see_filtered(attempt, digest, &filtered, &mut digester)?;
                places = selection.passing.set_indices().map(|row| places[row]).collect();
                let passing = BooleanArray::new(selection.passing, None);
                cells =
                    cells.iter().map(|all| arrow_select::filter::filter(all, &passing)).collect::<Result<_, _>>()?;
            }
            passed += places.len() as u64;
            let added = digester.add(&cells, |row, tags| {
                let position = position(*number, places[row]);
                // A bucket is the top bits of a key, and a tag has none in the top three.
                let record = Record { key: tags.key << 3, key_rest: tags.key_rest, hash: tags.row, position };
                records.as_mut().map_or(Ok(()), |records| records.push(record))
            });
            added.map_err(|error| error.at(&split.path))
        };
        let request = Request {
            columns: &slots.table_columns,
            together: slots.together,
            places: None,
            window_bytes: (!by_column || split.spooled)
                .then(|| window.bytes().min(WINDOW_BYTES * columns.div_ceil(16))),
            memory: reading.bytes(),
            largest: slot::OUTSIZE.of(attempt.ceiling),
        };
        let room = if request.window_bytes.is_none() { window.bytes() } else { usize::MAX };
        let summary = reader.read(split, &request, &mut Gather::new(columns, room, take))?;
        if summary.unproved {
            return Ok(Outcome { receipt: Receipt { unproved: true, ..Receipt::default() }, ..Outcome::default() });
        }
        account(split, &summary, given)?;
        tally.scanned += 1;
        tally.promised += split.rows.unwrap_or(0);
        tally.staged += passed;
        tally.splits.entry(*number).or_default().rows += passed;
        tally.blanks.merge(summary.blanks);
        outcome.receipt.spools.extend(spooler.map(Spooler::finish).transpose()?.into_iter().flatten());
        outcome.receipt.extents.extend(summary.extent.map(|extent| (*number, extent)));
        outcome.receipt.new_columns.extend(summary.new_columns);
    }
    outcome.receipt.objects = records.map(Scatter::finish).transpose()?.unwrap_or_default();
    outcome.tally.sides[side] =
        SideTally { null_keys: digester.null_keys, sums: Some(Box::new(digester.sums)), ..tally };
    Ok(outcome)
}

/// Notes the sorts of text that the filter met. A partner of another type might have had it choose other rows.
fn see_filtered(attempt: &Attempt, digest: &Digest, cells: &[&ArrayRef], digester: &mut Digester) -> Result<()> {
    let side = digest.anchor.other();
    let (Some(filter), Some(spec), true) = (&attempt.context.filters[side], &attempt.job.filters[side], digest.makes)
    else {
        return Ok(());
    };
    for ((rule, column), cells) in filter.rules().iter().zip(&spec.columns).zip(cells) {
        let (form, mut bytes) = (Form::new(rule, side, side), Cells::default());
        let seen = &mut digester.sums.columns.entry(column.at).or_default().seen_by_filter;
        for first in (0..cells.len()).step_by(FILTER_ROWS).filter(|_| column.may_be_text(side)) {
            form.write(cells, first..cells.len().min(first + FILTER_ROWS), &mut bytes, seen)?;
        }
    }
    Ok(())
}
