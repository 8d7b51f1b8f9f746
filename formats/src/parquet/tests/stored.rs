//! Files with any schema, written from each leaf's values and levels.

use super::properties;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter};
use parquet::data_type::{ByteArray, Int96};
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use std::sync::Arc;

/// Values in their PLAIN form, then definition and repetition levels.
pub struct Stored(Vec<Vec<u8>>, Vec<i16>, Vec<i16>);

pub fn bytes(values: &[&[u8]]) -> Stored {
    Stored(values.iter().map(|value| value.to_vec()).collect(), Vec::new(), Vec::new())
}

/// For INT32 and INT64.
pub fn ints(values: &[i64]) -> Stored {
    Stored(values.iter().map(|value| value.to_le_bytes().into()).collect(), Vec::new(), Vec::new())
}

pub fn int96(values: &[(i32, i64)]) -> Stored {
    let values = values.iter().map(|(day, nanos)| [&nanos.to_le_bytes()[..], &day.to_le_bytes()].concat());
    Stored(values.collect(), Vec::new(), Vec::new())
}

impl Stored {
    pub fn levels(self, definitions: &[i16], repetitions: &[i16]) -> Self {
        Self(self.0, definitions.into(), repetitions.into())
    }
}

/// `fields` is what goes between the braces of a message type.
pub fn write(fields: &str, leaves: Vec<Stored>) -> Vec<u8> {
    write_with(fields, leaves, &[])
}

pub fn write_with(fields: &str, leaves: Vec<Stored>, entries: &[(&str, &str)]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {fields} }}")).unwrap());
    let entries = entries.iter().map(|(key, value)| KeyValue::new(key.to_string(), value.to_string()));
    let properties = Arc::new(properties().set_key_value_metadata(Some(entries.collect())).build());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    let mut group = file.next_row_group().unwrap();
    for Stored(values, definitions, repetitions) in leaves {
        let mut column = group.next_column().unwrap().unwrap();
        macro_rules! write {
            ($writer:ident, $value:expr) => {{
                let [definitions, repetitions] =
                    [&definitions, &repetitions].map(|l| (!l.is_empty()).then_some(&l[..]));
                $writer.write_batch(&values.iter().map($value).collect::<Vec<_>>(), definitions, repetitions).unwrap()
            }};
        }
        match column.untyped() {
            ColumnWriter::Int32ColumnWriter(to) => write!(to, |v| i32::from_le_bytes(*v.first_chunk().unwrap())),
            ColumnWriter::Int64ColumnWriter(to) => write!(to, |v| i64::from_le_bytes(*v.first_chunk().unwrap())),
            ColumnWriter::Int96ColumnWriter(to) => {
                write!(to, |v| Int96::from(
                    v.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect::<Vec<_>>()
                ))
            }
            ColumnWriter::ByteArrayColumnWriter(to) => write!(to, |v| ByteArray::from(v.clone())),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => write!(to, |v| ByteArray::from(v.clone()).into()),
            _ => panic!("no test needs this type"),
        };
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

/// A file of one leaf whose PLAIN v1 pages are given: each one's number of levels, and its body.
pub fn write_pages(field: &str, rows: u64, pages: &[(u32, Vec<u8>)]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {field} }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut chunk = TrackedWrite::new(Vec::new());
    for (levels, body) in pages.iter().cloned() {
        let size = body.len();
        let page = Page::DataPage {
            buf: body.into(),
            num_values: levels,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, size)).unwrap();
    }
    let chunk = ::bytes::Bytes::from(chunk.into_inner().unwrap());
    let metadata = ColumnChunkMetaData::builder(file.schema_descr().column(0))
        .set_num_values(pages.iter().map(|page| i64::from(page.0)).sum())
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(chunk.len() as i64);
    let written = ColumnCloseResult {
        bytes_written: chunk.len() as u64,
        rows_written: rows,
        metadata: metadata.build().unwrap(),
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    let mut group = file.next_row_group().unwrap();
    group.append_column(&chunk, written).unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}
