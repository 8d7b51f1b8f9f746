//! An attempt's outcome as an Arrow Flight stream: the sample rows are its batches, and the rest is its metadata.

use crate::messages::{decode, encode};
use arrow_array::builder::{ListBuilder, StringBuilder, UInt64Builder};
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::{Stream, StreamExt, TryStreamExt};
use shardiff_common::task::{AttemptId, Outcome, Shown};
use shardiff_common::{Error, Result};
use std::sync::Arc;

const BATCH_ROWS: usize = 64;

fn fault(error: FlightError) -> Error {
    Error::transient(format!("a result did not arrive whole: {error}"))
}

fn batch(rows: &[Shown]) -> Result<RecordBatch> {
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

fn rows(batch: &RecordBatch) -> Option<Vec<Shown>> {
    let [positions, cells, hashes] = batch.columns() else { return None };
    let (cells, hashes) = (cells.as_list_opt::<i32>()?.iter(), hashes.as_list_opt::<i32>()?.iter());
    let rows = positions.as_primitive_opt::<UInt64Type>()?.values().iter().zip(cells).zip(hashes);
    rows.map(|((&position, cells), hashes)| {
        let cells = cells?.as_string_opt::<i32>()?.iter().map(|cell| cell.map(String::from)).collect();
        Some(Shown { position, cells, hashes: hashes?.as_primitive_opt::<UInt64Type>()?.values().to_vec() })
    })
    .collect()
}

/// The messages of one `DoPut`.
pub async fn write(worker: u64, attempt: AttemptId, mut outcome: Outcome) -> Result<Vec<FlightData>> {
    let shown = std::mem::take(&mut outcome.shown);
    let batches = shown.chunks(BATCH_ROWS).map(batch).collect::<Result<Vec<_>>>()?;
    let encoder = FlightDataEncoderBuilder::new()
        .with_flight_descriptor(Some(FlightDescriptor::new_path(vec![worker.to_string(), attempt.to_string()])))
        .with_schema(batch(&[])?.schema())
        .with_metadata(encode(&(outcome, shown.len()))?.into());
    encoder.build(futures::stream::iter(batches).map(Ok)).try_collect().await.map_err(fault)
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
    let (mut outcome, count): (Outcome, usize) = decode(&first.app_metadata)?;
    while let Some(message) = messages.try_next().await.map_err(fault)? {
        if let DecodedPayload::RecordBatch(batch) = message.payload {
            outcome.shown.extend(rows(&batch).ok_or_else(malformed)?);
        }
    }
    if outcome.shown.len() == count { Ok((worker, attempt, outcome)) } else { Err(malformed()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_survives_the_wire_and_a_cut_one_is_refused() {
        let shown =
            (0..200).map(|n| Shown { position: n, cells: vec![None, Some(format!("é{n}"))], hashes: vec![n, !n] });
        let mut outcome = Outcome { shown: shown.collect(), ..Outcome::default() };
        outcome.tally.equal = 7;
        futures::executor::block_on(async {
            let mut messages = write(3, 9, outcome.clone()).await.unwrap();
            assert_eq!(read(futures::stream::iter(messages.clone()).map(Ok)).await.unwrap(), (3, 9, outcome));
            messages.pop();
            assert!(read(futures::stream::iter(messages).map(Ok)).await.is_err());
        });
    }
}
