//! Files that are damaged, or whose footers lie.

use super::*;
use arrow_array::Int64Array;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{ParquetMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterVersion;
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
    assert_eq!(error.class(), Class::BadInput);
    assert!(error.to_string().contains("a.parquet"), "{error}");
    error.to_string()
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
    assert_eq!(read().class(), Class::InputChanged);
}

#[test]
fn a_mark_of_no_compression_is_not_believed_against_the_sizes_or_the_writer() {
    // The mark is the last field of a version 2 header, after the two lengths of levels.
    let marked = |values: Vec<i64>, writer: &str| {
        let properties = properties().set_writer_version(WriterVersion::PARQUET_2_0).set_created_by(writer.into());
        let properties = properties.set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
        let properties = properties.set_encoding(Encoding::PLAIN).set_data_page_v2_compression_ratio_threshold(9.0);
        let mut file = encode(vec![("n", Arc::new(Int64Array::from(values)))], properties);
        let at = file.windows(5).position(|bytes| bytes == [0x15, 0, 0x15, 0, 0x11]).unwrap();
        file[at + 4] = 0x12;
        file
    };
    assert_eq!(Fixture::of(&marked(vec![7], "any")).scan_all().unwrap(), [["7"]]);
    // A page's header begins with its kind and its two sizes, which may happen to agree.
    let rng = &mut fastrand::Rng::with_seed(1);
    let lists = (0..1000).map(|_| (0..4).map(|_| rng.i64(..) >> rng.u32(..64)).collect::<Vec<_>>());
    let mut files = lists.map(|values| (marked(values.clone(), "parquet-cpp version 1.5.1"), values));
    let (file, values) = files.find(|(file, _)| file[7] == file[9]).unwrap();
    assert_eq!(Fixture::of(&file).scan_all().unwrap()[0], values.iter().map(i64::to_string).collect::<Vec<_>>());
}
