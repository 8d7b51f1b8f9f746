//! Files that are damaged, or whose footers lie.

use super::decoding::{random_columns, random_properties};
use super::*;
use crate::parquet::{Column, File};
use arrow_array::Int64Array;
use parquet::file::metadata::{ParquetMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter};
use shardiff_common::{Class, Error};
use std::sync::Arc;

fn hundred_rows() -> Vec<u8> {
    let paged = properties().set_write_batch_size(10).set_data_page_row_count_limit(10);
    encode(vec![("n", Arc::new(Int64Array::from_iter_values(0..100)))], paged)
}

/// With a footer that gives the row group `rows` rows, and its chunk `values` values.
fn recounted(rows: i64, values: i64) -> Vec<u8> {
    let mut file = hundred_rows();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(file.clone())).unwrap();
    let chunk = footer.row_group(0).column(0).clone().into_builder().set_num_values(values).build().unwrap();
    let group = footer.row_group(0).clone().into_builder().set_num_rows(rows).set_column_metadata(vec![chunk]);
    let footer = ParquetMetaDataBuilder::new(footer.file_metadata().clone()).add_row_group(group.build().unwrap());
    ParquetMetaDataWriter::new(&mut file, &footer.build()).finish().unwrap();
    file
}

fn fault(file: &[u8]) -> String {
    let error = Fixture::new(&[("a.parquet", file)]).and_then(|mut fixture| fixture.scan_all()).unwrap_err();
    assert_eq!(error.class, Class::BadInput);
    assert!(error.message.contains("a.parquet"), "{error}");
    error.message
}

#[test]
fn a_footer_that_miscounts_never_loses_rows() {
    assert_eq!(Fixture::of(&recounted(100, 100)).scan_all().unwrap()[0].len(), 100);
    for (rows, values) in [(0, 100), (90, 100), (110, 100), (0, 0)] {
        assert!(fault(&recounted(rows, values)).contains("disagree on the number of rows"));
    }
    for rows in [90, 95] {
        assert!(fault(&recounted(rows, rows)).contains("more rows than its footer says"));
    }
    assert!(fault(&recounted(101, 101)).contains("fewer rows than its footer says"));
}

#[test]
fn a_cut_or_encrypted_file_is_named() {
    let file = hundred_rows();
    for length in [4, 11, file.len() / 2, file.len() - 1] {
        assert!(fault(&file[..length]).contains("truncated"));
    }
    assert!(fault(&[&file[..file.len() - 1], b"E"].concat()).contains("encrypted"));
}

#[test]
fn a_page_is_held_to_its_checksum() {
    let value = 0x0102_0304_0506_0708_i64;
    let roomy = properties().set_dictionary_enabled(false).set_write_page_header_statistics(true);
    let plain = encode(vec![("n", Arc::new(Int64Array::from(vec![value])))], roomy);
    // The writer has no checksums, so its page is written again with one in place of the statistics.
    let with_checksum = |crc: u32| {
        let zigzag = u64::from((crc << 1) ^ ((crc as i32 >> 31) as u32));
        let crc = (0..5).map(|at| (zigzag >> (7 * at)) as u8 & 0x7f | if at < 4 { 0x80 } else { 0 });
        let header = [0x15, 0, 0x15, 16, 0x15, 16, 0x15].into_iter().chain(crc).chain([0x1c, 0x15, 2, 0x15, 0, 0, 0]);
        let page: Vec<u8> = header.chain(value.to_le_bytes()).collect();
        let mut file = plain.clone();
        file[4..4 + page.len()].copy_from_slice(&page);
        file
    };
    let crc = crc32fast::hash(&value.to_le_bytes());
    assert_eq!(Fixture::of(&with_checksum(crc)).scan_all().unwrap(), [[value.to_string()]]);
    assert!(
        fault(&with_checksum(crc ^ 1)).contains("column `n`: the file is damaged: the page at byte 4 does not match")
    );
}

#[test]
fn the_sinks_and_the_storages_errors_keep_their_class() {
    struct Full;
    impl Sink for Full {
        fn begin(&mut self, _: Places) -> Result<()> {
            Ok(())
        }

        fn cells(&mut self, _: usize, _: usize, _: &[ArrayRef]) -> Result<()> {
            Err(Error::transient("full"))
        }

        fn end(&mut self) -> Result<ControlFlow<()>> {
            Ok(ControlFlow::Continue(()))
        }
    }
    let mut fixture = Fixture::of(&hundred_rows());
    let layout = fixture.layout(&[0], None, 1).unwrap();
    let reader = crate::plain::reader(&layout.spec, &fixture.access).unwrap();
    let read = || reader.read(&layout.splits[0], &scan(&[0]), &mut Full).unwrap_err();
    assert_eq!(read(), Error::transient("full"));
    std::fs::write(&*layout.splits[0].path, recounted(100, 100)).unwrap();
    assert_eq!(read().class, Class::InputChanged);
}

#[test]
fn random_damage_is_bad_input_or_goes_unnoticed() {
    let mut refused = 0;
    for round in 0..14 {
        let rng = &mut fastrand::Rng::with_seed(round as u64);
        let sound = encode(random_columns(rng, 40), random_properties(rng, round));
        for _ in 0..100 {
            let mut file = sound.clone();
            for _ in 0..rng.usize(1..4) {
                file[rng.usize(..sound.len())] = rng.u8(..);
            }
            let read = File::in_memory("a", file.into()).and_then(|file| {
                Ok((file.read_all(&file.fields().iter().map(Column::named).collect::<Vec<_>>())?, file.rows()))
            });
            match read {
                Ok((arrays, rows)) => assert!(rows == 40 && arrays.iter().all(|array| array.len() == 40)),
                Err(error) => {
                    assert!(matches!(error.class, Class::BadInput | Class::Resources), "{error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > 400, "{refused}");
}
