//! Damaged files. `tests/system/test_formats.py` holds the readers to other libraries' files.

use super::{File, WHOLE};
use crate::parquet::{Column, Columns};
use crate::{Places, Request, Sink};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use shardiff_common::input::{Format, Role};
use shardiff_common::{Class, Result, Side};
use shardiff_storage::Access;
use std::ops::ControlFlow;
use std::sync::Arc;

const ROWS: u64 = 40;
const FORMATS: [Format; 3] = [Format::Orc, Format::Avro, Format::Arrow];

struct Count(u64);

impl Sink for Count {
    fn begin(&mut self, places: Places) -> Result<()> {
        self.0 += places.len() as u64;
        Ok(())
    }

    fn cells(&mut self, _: usize, _: usize, _: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }
}

fn valid(format: Format) -> Vec<Vec<u8>> {
    let (ids, names) = (0..ROWS as i64, || (0..ROWS).map(|row| format!("row {row}")));
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("name", Arc::new(StringArray::from_iter_values(names()))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    match format {
        Format::Orc => {
            use orc_arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
            let columns: [(_, ArrayRef); 2] = [
                ("id", Arc::new(Int64Array::from_iter_values(ids))),
                ("name", Arc::new(StringArray::from_iter_values(names()))),
            ];
            let (batch, mut bytes) = (RecordBatch::try_from_iter(columns).unwrap(), Vec::new());
            let mut writer = orc_rust::ArrowWriterBuilder::new(&mut bytes, batch.schema()).try_build().unwrap();
            writer.write(&batch).unwrap();
            writer.close().unwrap();
            vec![bytes]
        }
        Format::Avro => {
            let mut writer = arrow_avro::writer::AvroWriter::new(Vec::new(), (*batch.schema()).clone()).unwrap();
            writer.write(&batch).unwrap();
            writer.finish().unwrap();
            vec![writer.into_inner()]
        }
        _ => {
            let mut file = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
            let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
            for half in [batch.slice(0, 20), batch.slice(20, 20)] {
                file.write(&half).unwrap();
                stream.write(&half).unwrap();
            }
            vec![file.into_inner().unwrap(), stream.into_inner().unwrap()]
        }
    }
}

fn count(format: Format, bytes: &[u8]) -> Result<u64> {
    let stored = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&stored, bytes).unwrap();
    let access = Access::new(Role::Side(Side::Source), &[]);
    let file = File::open(&access, &access.head(stored.path().to_str().unwrap())?.unwrap(), format)?;
    let table: Vec<_> = file.columns.iter().map(|column| Column::named(&column.field())).collect();
    let columns: Vec<_> = (0..table.len()).collect();
    let request =
        Request { columns: &columns, together: 0, places: None, window_bytes: None, memory: 1 << 20, largest: 1 << 24 };
    let (columns, mut rows) = (Columns { table: &table, constants: &[] }, Count(0));
    file.read_span((WHOLE, 0..1 << 16), columns, None, &request, &mut rows).map(|_| rows.0)
}

#[test]
fn a_file_that_is_cut_anywhere_is_not_a_shorter_table() {
    for (format, bytes) in FORMATS.into_iter().flat_map(|format| valid(format).into_iter().map(move |it| (format, it)))
    {
        assert_eq!(count(format, &bytes), Ok(ROWS));
        let read = (0..bytes.len()).filter_map(|length| count(format, &bytes[..length]).ok());
        // Nothing marks the end of an Avro file, so its header alone is a table.
        assert_eq!(Vec::from_iter(read), Vec::from_iter((format == Format::Avro).then_some(0)), "{format:?}");
    }
}

#[test]
fn two_files_that_were_joined_are_not_the_first() {
    for format in FORMATS {
        for bytes in valid(format) {
            assert_eq!(
                count(format, &bytes.repeat(2)).map_err(|error| error.class()),
                Err(Class::BadInput),
                "{format:?}"
            );
        }
    }
}

#[test]
fn an_avro_block_must_hold_its_count_of_rows() {
    let bytes = valid(Format::Avro).remove(0);
    let count_at = memchr::memmem::find(&bytes, &bytes[bytes.len() - 16..]).unwrap() + 16;
    for rows in [ROWS - 1, ROWS + 1] {
        let mut bytes = bytes.clone();
        bytes[count_at] = 2 * rows as u8;
        assert!(count(Format::Avro, &bytes).unwrap_err().to_string().contains("damaged"));
    }
}

#[test]
fn fuzz_orc_avro_and_arrow() {
    for format in FORMATS {
        shardiff_fuzz::run(&valid(format), 1_000, |bytes| {
            assert!(count(format, bytes).err().is_none_or(|error| error.class() != Class::Internal));
        });
    }
}
