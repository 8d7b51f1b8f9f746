//! The rarer encodings of values, each rewritten as PLAIN a page at a time.

use super::bits::bits_at;
use super::{Source, damaged, short_page, unsupported, varint, zigzag};
use crate::parquet::schema::Physical;
use bytes::Bytes;
use parquet::basic::{Encoding, Repetition};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{AsBytes, DataType, DoubleType, FloatType};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{ColumnDescriptor, ColumnPath, Type};
use shardiff_common::{Class, Error, Result};
use std::sync::Arc;

const DELTA_BINARY_PACKED: i32 = 5;
const DELTA_LENGTH_BYTE_ARRAY: i32 = 6;
const DELTA_BYTE_ARRAY: i32 = 7;
const BYTE_STREAM_SPLIT: i32 = 9;
const ALP: i32 = 10;

/// The PLAIN form of a page's `count` values.
pub fn to_plain(source: &Source, encoding: i32, physical: Physical, data: Bytes, count: usize) -> Result<Bytes> {
    if count == 0 {
        return Ok(Bytes::new());
    }
    // A string's length and prefix take 4 bytes each while it is rebuilt.
    source.admit("a page", count.saturating_mul(physical.width().unwrap_or(8)))?;
    let rest = &mut &data[..];
    let plain = match (encoding, physical, physical.width()) {
        (DELTA_BINARY_PACKED, Physical::Int32, _) => {
            deltas(rest, count, |n| (n as i32).to_le_bytes()).map(Vec::into_flattened)
        }
        (DELTA_BINARY_PACKED, Physical::Int64, _) => deltas(rest, count, i64::to_le_bytes).map(Vec::into_flattened),
        (DELTA_LENGTH_BYTE_ARRAY, Physical::Bytes, _) => Some(strings(source, rest, &vec![0; count], None)?),
        (DELTA_BYTE_ARRAY, Physical::Bytes | Physical::Fixed(_), width) => {
            let shared = deltas(rest, count, |n| n as u32).ok_or_else(short_page)?;
            Some(strings(source, rest, &shared, width)?)
        }
        (BYTE_STREAM_SPLIT, _, Some(width)) => (data.len() == count * width).then(|| interleave(&data, width)),
        (ALP, Physical::Float, _) => alp::<FloatType>(data.clone(), count),
        (ALP, Physical::Double, _) => alp::<DoubleType>(data.clone(), count),
        _ => return Err(unsupported(format_args!("encoding number {encoding} for {physical}"))),
    };
    plain.map(Bytes::from).ok_or_else(|| damaged("a page's values do not decode"))
}

/// Takes `count` delta-encoded integers from the front of `data`. Sums wrap, as the writer's differences did.
fn deltas<T>(data: &mut &[u8], count: usize, store: impl Fn(i64) -> T) -> Option<Vec<T>> {
    let mut size = || varint(data).and_then(|size| u32::try_from(size).ok()).map(|size| size as usize);
    let (block, miniblocks, total) = (size()?, size()?, size()?);
    let each = block.checked_div(miniblocks).filter(|each| *each > 0 && each % 8 == 0 && total == count)?;
    let mut last = zigzag(data)?;
    let mut out = Vec::with_capacity(count);
    out.push(store(last));
    while out.len() < count {
        let least = zigzag(data)?;
        for &width in data.split_off(..miniblocks)? {
            let (width, now) = (usize::from(width), each.min(count - out.len()));
            if now == 0 {
                break;
            }
            if width > 64 || now * width > data.len() * 8 {
                return None;
            }
            out.extend((0..now).map(|at| {
                last = last.wrapping_add(least).wrapping_add(bits_at(data, at * width, width) as i64);
                store(last)
            }));
            *data = data.get(each / 8 * width..).unwrap_or_default();
        }
    }
    Some(out)
}

/// Strings that each begin with `shared` bytes of the one before. `data` has the lengths of the rest, then the rest.
fn strings(source: &Source, data: &mut &[u8], shared: &[u32], width: Option<usize>) -> Result<Vec<u8>> {
    let own = deltas(data, shared.len(), |n| n as u32).ok_or_else(short_page)?;
    let (mut total, mut stored, mut before) = (0, 0, 0);
    for (&shared, &own) in shared.iter().zip(&own) {
        let length = shared as usize + own as usize;
        stored += own as usize;
        if shared as usize > before || stored > data.len() || width.is_some_and(|width| width != length) {
            return Err(damaged("a page's strings do not decode"));
        }
        (total, before) = (total + length + 4, length);
    }
    source.admit("a page", total)?;
    if total > i32::MAX as usize {
        return Err(unsupported("a page of more than 2 GiB"));
    }
    let (mut out, mut last) = (Vec::with_capacity(total), 0);
    for (&shared, &own) in shared.iter().zip(&own) {
        if width.is_none() {
            out.extend((shared + own).to_le_bytes());
        }
        let start = out.len();
        out.extend_from_within(last..last + shared as usize);
        out.extend_from_slice(data.split_off(..own as usize).ok_or_else(short_page)?);
        last = start;
    }
    Ok(out)
}

fn interleave(data: &[u8], width: usize) -> Vec<u8> {
    let mut out = vec![0; data.len()];
    for (at, stream) in data.chunks_exact(data.len() / width).enumerate() {
        out.chunks_exact_mut(width).zip(stream).for_each(|(value, &byte)| value[at] = byte);
    }
    out
}

/// The `parquet` crate decodes it, given the values as the one page of a required column.
fn alp<T: DataType>(buf: Bytes, count: usize) -> Option<Vec<u8>> {
    let leaf = Type::primitive_type_builder("", T::get_physical_type()).with_repetition(Repetition::REQUIRED);
    let column = ColumnDescriptor::new(Arc::new(leaf.build().ok()?), 0, 0, ColumnPath::new(Vec::new()));
    let page = Page::DataPage {
        buf,
        num_values: count as u32,
        encoding: Encoding::ALP,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let mut values = Vec::with_capacity(count);
    let mut reader = ColumnReaderImpl::<T>::new(Arc::new(column), Box::new(OnePage(Some(page))));
    // It panics on some damaged pages.
    Error::catch(Class::BadInput, || Ok(reader.read_records(count, None, None, &mut values))).ok()?.ok()?;
    Some(values.iter().flat_map(AsBytes::as_bytes).copied().collect())
}

struct OnePage(Option<Page>);

impl Iterator for OnePage {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let levels = self.0.as_ref().map(|page| page.num_values() as usize);
        Ok(levels.map(|levels| PageMetadata { num_rows: None, num_levels: Some(levels), is_dict: false }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0 = None;
        Ok(())
    }
}
