//! Rows that a stage keeps: made compact, and staged as Arrow IPC.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray, UInt32Array};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_ipc::reader::read_record_batch;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use flatbuffers::VerifierOptions;
use shardiff_common::{Error, Result};
use shardiff_values::limits;
use std::sync::Arc;

pub fn concat(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    match pieces {
        [whole] => Ok(whole.clone()),
        _ => Ok(arrow_select::concat::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    }
}

/// Joins batches of the same columns, freeing each column's pieces as it goes.
pub fn concat_columns(batches: Vec<Vec<ArrayRef>>) -> Result<Vec<ArrayRef>> {
    let mut columns = vec![Vec::new(); batches.first().map_or(0, Vec::len)];
    batches.into_iter().for_each(|batch| columns.iter_mut().zip(batch).for_each(|(column, cells)| column.push(cells)));
    columns.into_iter().map(|pieces| concat(&pieces)).collect()
}

pub fn take(columns: &[ArrayRef], rows: impl IntoIterator<Item = u32>) -> Result<Vec<ArrayRef>> {
    let rows = UInt32Array::from_iter_values(rows);
    columns.iter().map(|cells| Ok(arrow_select::take::take(cells, &rows, None)?)).collect()
}

pub fn bytes(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|cells| cells.get_array_memory_size()).sum()
}

/// The bytes of the long strings and nested values among these cells, which alone can make one row large.
pub fn text_bytes(columns: &[ArrayRef]) -> usize {
    let bytes = |cells: &ArrayRef| match cells.data_type() {
        DataType::BinaryView => cells.as_binary_view().data_buffers().iter().map(Buffer::len).sum(),
        DataType::List(_) | DataType::Struct(_) => cells.get_buffer_memory_size(),
        _ => 0,
    };
    columns.iter().map(bytes).sum()
}

/// The same cells, holding no page or block that they were cut from.
pub fn compact(cells: &ArrayRef) -> Result<ArrayRef> {
    Ok(match cells.data_type() {
        DataType::BinaryView if !cells.as_binary_view().data_buffers().is_empty() => {
            Arc::new(cells.as_binary_view().gc())
        }
        DataType::List(field) => {
            let list = cells.as_list::<i32>();
            let (first, last) = (list.offsets()[0], list.offsets()[list.len()]);
            let items = compact(&list.values().slice(first as usize, (last - first) as usize))?;
            let offsets = OffsetBuffer::new(list.offsets().iter().map(|offset| offset - first).collect());
            Arc::new(ListArray::try_new(field.clone(), offsets, items, list.nulls().cloned())?)
        }
        DataType::Struct(fields) => {
            let members = cells.as_struct().columns().iter().map(compact).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), members, cells.nulls().cloned(), cells.len())?)
        }
        _ => cells.clone(),
    })
}

/// Appends the columns to `out` as one IPC stream, padded so that the next can be read in place too.
pub fn encode(columns: &[ArrayRef], out: &mut Vec<u8>) -> Result<()> {
    const ALIGNMENT: usize = 16;
    let fields: Vec<_> = columns.iter().map(|cells| Field::new("", cells.data_type().clone(), true)).collect();
    let batch =
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns.iter().map(compact).collect::<Result<_>>()?)?;
    let options = IpcWriteOptions::try_new(ALIGNMENT, false, arrow_ipc::MetadataVersion::V5)?;
    // Every message is padded to the alignment. The end-of-stream mark is not, so it is left off.
    Ok(StreamWriter::try_new_with_options(out, batch.schema_ref(), options)?.write(&batch)?)
}

/// Arrow's stream reader would refuse a schema of more than 60 levels.
pub fn decode(bytes: Bytes) -> Result<Vec<ArrayRef>> {
    let (bytes, damaged) = (Buffer::from(bytes), || Error::internal("a staged batch is damaged"));
    // A map is two of Arrow's levels.
    let options = VerifierOptions { max_depth: 2 * limits::DEPTH + 16, max_tables: usize::MAX, ..Default::default() };
    // A message is a marker, its length in four bytes, and itself. Returns it and where it ends.
    let message = |at: usize| {
        let end = at + 8 + u32::from_le_bytes(*bytes.get(at + 4..)?.first_chunk()?) as usize;
        Some((arrow_ipc::root_as_message_with_opts(&options, bytes.get(at + 8..end)?).ok()?, end))
    };
    let (schema, end) = message(0).ok_or_else(damaged)?;
    let (rows, end) = message(end).ok_or_else(damaged)?;
    let schema = Arc::new(arrow_ipc::convert::try_fb_to_schema(schema.header_as_schema().ok_or_else(damaged)?)?);
    let header = rows.header_as_record_batch().ok_or_else(damaged)?;
    let batch = read_record_batch(&bytes.slice(end), header, schema, &Default::default(), None, &rows.version())?;
    Ok(batch.columns().to_vec())
}
