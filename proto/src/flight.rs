//! An attempt's outcome as an Arrow Flight stream: a table of counts, then one of sample rows. `shardiff.proto` has
//! their schemas.

use arrow_array::builder::{ListBuilder, StringBuilder, UInt64Builder};
use arrow_array::cast::AsArray;
use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array, UInt64Array};
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use shardiff_common::tally::{Counter, Tally};
use shardiff_common::task::{AttemptId, Outcome, SampleRow};
use shardiff_common::wire::Trailer;
use shardiff_common::{Error, Result};
use std::collections::HashMap;
use std::sync::Arc;

const BATCH_ROWS: usize = 64;

/// A count's name, side, split, column and cause.
type Key = (Option<String>, Option<String>, Option<u32>, Option<u32>, Option<String>);

fn key(Counter { name, side, split, column, cause }: Counter) -> Key {
    (Some(name.into()), side.map(|side| side.to_string()), split, column, cause.map(|cause| format!("{cause:?}")))
}

/// Leaves the tally's counts at 0.
fn take_counts(tally: &mut Tally) -> Result<RecordBatch> {
    let counts = tally.counts().into_iter().filter(|(_, count)| **count > 0);
    let (keys, counts): (Vec<Key>, Vec<u64>) = counts.map(|(of, count)| (key(of), std::mem::take(count))).unzip();
    let texts = |of: fn(&Key) -> Option<&str>| Arc::new(StringArray::from_iter(keys.iter().map(of))) as ArrayRef;
    let numbers = |of: fn(&Key) -> Option<u32>| Arc::new(UInt32Array::from_iter(keys.iter().map(of))) as ArrayRef;
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("name", texts(|key| key.0.as_deref()), false),
        ("side", texts(|key| key.1.as_deref()), true),
        ("split", numbers(|key| key.2), true),
        ("column", numbers(|key| key.3), true),
        ("cause", texts(|key| key.4.as_deref()), true),
        ("count", Arc::new(UInt64Array::from(counts)), false),
    ])?)
}

fn counts(batch: &RecordBatch) -> Option<Vec<(Key, u64)>> {
    let texts =
        |name| Some(batch.column_by_name(name)?.as_string_opt::<i32>()?.iter().map(|text| text.map(String::from)));
    let numbers = |name| Some(batch.column_by_name(name)?.as_primitive_opt::<UInt32Type>()?.iter());
    let counts = batch.column_by_name("count")?.as_primitive_opt::<UInt64Type>()?.values();
    let [mut names, mut sides, mut causes] = [texts("name")?, texts("side")?, texts("cause")?];
    let [mut splits, mut columns] = [numbers("split")?, numbers("column")?];
    let row =
        |count: &u64| Some(((names.next()?, sides.next()?, splits.next()?, columns.next()?, causes.next()?), *count));
    counts.iter().map(row).collect()
}

fn fault(error: FlightError) -> Error {
    Error::transient(format!("a result did not arrive whole: {error}"))
}

fn sample_batch(rows: &[SampleRow]) -> Result<RecordBatch> {
    let (mut cells, mut hashes) = (ListBuilder::new(StringBuilder::new()), ListBuilder::new(UInt64Builder::new()));
    for row in rows {
        cells.append_value(row.cells.iter().map(Option::as_deref));
        hashes.append_value(row.hashes.iter().copied().map(Some));
    }
    let positions = UInt64Array::from_iter_values(rows.iter().map(|row| row.position));
    let columns: [(&str, ArrayRef); 3] =
        [("position", Arc::new(positions)), ("cells", Arc::new(cells.finish())), ("hashes", Arc::new(hashes.finish()))];
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn sample_rows(batch: &RecordBatch) -> Option<Vec<SampleRow>> {
    let [positions, cells, hashes] = batch.columns() else { return None };
    let (cells, hashes) = (cells.as_list_opt::<i32>()?.iter(), hashes.as_list_opt::<i32>()?.iter());
    let rows = positions.as_primitive_opt::<UInt64Type>()?.values().iter().zip(cells).zip(hashes);
    rows.map(|((&position, cells), hashes)| {
        let cells = cells?.as_string_opt::<i32>()?.iter().map(|cell| cell.map(String::from)).collect();
        Some(SampleRow { position, cells, hashes: hashes?.as_primitive_opt::<UInt64Type>()?.values().to_vec() })
    })
    .collect()
}

/// The messages of one `DoPut`.
pub async fn write(worker: u64, attempt: AttemptId, outcome: Outcome) -> Result<Vec<FlightData>> {
    let Outcome { mut tally, sampled, receipt } = outcome;
    let counts = take_counts(&mut tally)?;
    let examples =
        postcard::to_stdvec(&tally).map_err(|error| Error::internal(format!("cannot encode a tally: {error}")))?;
    let trailer = Trailer { receipt, table_rows: (counts.num_rows() + sampled.len()) as u64, examples };
    let counts = FlightDataEncoderBuilder::new()
        .with_flight_descriptor(Some(FlightDescriptor::new_path(vec![worker.to_string(), attempt.to_string()])))
        .with_schema(counts.schema())
        .with_metadata(trailer.encode_to_vec().into())
        .build(stream::iter([Ok(counts)]));
    let rows = sampled.chunks(BATCH_ROWS).map(sample_batch).collect::<Result<Vec<_>>>()?;
    counts.chain(FlightDataEncoderBuilder::new().build(stream::iter(rows).map(Ok))).try_collect().await.map_err(fault)
}

/// The worker, the attempt and its outcome, once the whole stream has arrived.
pub async fn read(
    stream: impl Stream<Item = Result<FlightData, FlightError>> + Send + 'static,
) -> Result<(u64, AttemptId, Outcome)> {
    let malformed = || Error::internal("a result is malformed");
    let mut messages = FlightDataDecoder::new(stream);
    let first = messages.try_next().await.map_err(fault)?.ok_or_else(malformed)?.inner;
    let path = first.flight_descriptor.ok_or_else(malformed)?.path;
    let [Ok(worker), Ok(attempt)] = path.iter().map(|part| part.parse()).collect::<Vec<_>>()[..] else {
        return Err(malformed());
    };
    let Trailer { receipt, table_rows, examples } = Trailer::decode(first.app_metadata).map_err(|_| malformed())?;
    let mut tally: Tally = postcard::from_bytes(&examples).map_err(|_| malformed())?;
    let (mut counted, mut sampled) = (HashMap::new(), Vec::new());
    while let Some(message) = messages.try_next().await.map_err(fault)? {
        let DecodedPayload::RecordBatch(batch) = message.payload else { continue };
        match counts(&batch) {
            Some(counts) => counted.extend(counts),
            None => sampled.extend(sample_rows(&batch).ok_or_else(malformed)?),
        }
    }
    let is_whole = (counted.len() + sampled.len()) as u64 == table_rows;
    tally.counts().into_iter().for_each(|(of, count)| *count = counted.remove(&key(of)).unwrap_or(0));
    if is_whole && counted.is_empty() {
        Ok((worker, attempt, Outcome { tally, sampled, receipt }))
    } else {
        Err(malformed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_survives_the_wire_and_a_cut_one_is_refused() {
        let sampled =
            (0..200).map(|n| SampleRow { position: n, cells: vec![None, Some(format!("é{n}"))], hashes: vec![n, !n] });
        let mut outcome = Outcome { sampled: sampled.collect(), ..Outcome::default() };
        outcome.tally.sides.target.splits.entry(4).or_default();
        outcome.tally.columns.entry(2).or_default().causes.entry(shardiff_common::report::Cause::Other).or_default();
        outcome.tally.counts().into_iter().zip(0..).for_each(|((_, count), number)| *count = number);
        outcome.receipt.new_columns.push("late".into());
        futures::executor::block_on(async {
            let mut messages = write(3, 9, outcome.clone()).await.unwrap();
            assert_eq!(read(futures::stream::iter(messages.clone()).map(Ok)).await.unwrap(), (3, 9, outcome));
            messages.pop();
            assert!(read(futures::stream::iter(messages).map(Ok)).await.is_err());
        });
    }
}
