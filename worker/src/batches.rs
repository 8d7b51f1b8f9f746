//! Rows that a stage keeps: gathered from a reader, made compact, and staged as Arrow IPC.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray, UInt32Array};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use shardiff_common::{Error, Result};
use shardiff_formats::{Places, Sink};
use std::ops::ControlFlow;
use std::sync::Arc;

/// A sink that hands each window on whole.
pub struct Gather<F> {
    places: Vec<u64>,
    columns: Vec<Vec<ArrayRef>>,
    take: F,
}

impl<F: FnMut(&[u64], Vec<ArrayRef>) -> Result<()>> Gather<F> {
    pub fn new(columns: usize, take: F) -> Self {
        Self { places: Vec::new(), columns: vec![Vec::new(); columns], take }
    }
}

impl<F: FnMut(&[u64], Vec<ArrayRef>) -> Result<()>> Sink for Gather<F> {
    fn begin(&mut self, places: Places) -> Result<()> {
        self.places.clear();
        match places {
            Places::Run(run) => self.places.extend(run),
            Places::Each(places) => self.places.extend_from_slice(places),
        }
        Ok(())
    }

    fn cells(&mut self, _offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        for (column, cells) in self.columns[first..].iter_mut().zip(arrays) {
            column.push(compact(cells)?);
        }
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        (self.take)(&[], Vec::new())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        let columns = self.columns.iter_mut().map(std::mem::take);
        if self.places.is_empty() {
            columns.for_each(drop);
            return Ok(ControlFlow::Continue(()));
        }
        let columns = columns.map(|pieces| concat(&pieces)).collect::<Result<Vec<_>>>()?;
        if columns.iter().any(|cells| cells.len() != self.places.len()) {
            return Err(Error::internal("a reader did not give each cell once"));
        }
        (self.take)(&self.places, columns).map(ControlFlow::Continue)
    }
}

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

pub fn decode(bytes: Bytes) -> Result<Vec<ArrayRef>> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
    Ok(batch.ok_or_else(|| Error::internal("a staged batch is empty"))?.columns().to_vec())
}
