//! Our decoder against the `parquet` crate's, under every encoding, codec and selection of rows.

use super::*;
use arrow_array::builder::{Int64Builder, MapBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterVersion};
use std::sync::Arc;

fn maybe<T>(rng: &mut Rng, rows: usize, mut value: impl FnMut(&mut Rng) -> T) -> Vec<Option<T>> {
    let nulls = [0.0, 0.1, 0.9][rng.usize(..3)];
    (0..rows).map(|_| (rng.f64() >= nulls).then(|| value(rng))).collect()
}

fn text(rng: &mut Rng) -> String {
    "prefix-shared-by-some"[..rng.usize(..21)].to_owned() + &rng.u8(..).to_string()[..rng.usize(..2)]
}

fn nulls(rng: &mut Rng, rows: usize) -> Option<NullBuffer> {
    Some(maybe(rng, rows, |_| ()).iter().map(Option::is_some).collect())
}

fn list(rng: &mut Rng, rows: usize, items: impl FnOnce(&mut Rng, usize) -> ArrayRef) -> ArrayRef {
    let lengths = maybe(rng, rows, |rng| rng.usize(..4));
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    let items = items(rng, offsets[rows] as usize);
    let field = Arc::new(Field::new("element", items.data_type().clone(), true));
    Arc::new(ListArray::new(field, offsets, items, Some(lengths.iter().map(Option::is_some).collect())))
}

fn pair(rng: &mut Rng, rows: usize) -> ArrayRef {
    let numbers = list(rng, rows, |rng, rows| Arc::new(Int32Array::from(maybe(rng, rows, |rng| rng.i32(..)))));
    let parts = vec![Arc::new(StringArray::from(maybe(rng, rows, text))), numbers];
    let fields = ["a", "b"].iter().zip(&parts).map(|(name, part)| Field::new(*name, part.data_type().clone(), true));
    Arc::new(StructArray::new(fields.collect(), parts, nulls(rng, rows)))
}

pub fn random_columns(rng: &mut Rng, rows: usize) -> Vec<(&'static str, ArrayRef)> {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for entries in maybe(rng, rows, |rng| rng.usize(..3)) {
        for _ in 0..entries.unwrap_or(0) {
            map.keys().append_value(text(rng));
            map.values().append_option(rng.bool().then(|| rng.i64(..)));
        }
        map.append(entries.is_some()).unwrap();
    }
    let shift = rng.u32(..64);
    let decimals = Decimal128Array::from(maybe(rng, rows, |rng| rng.i128(-1 << 90..1 << 90)));
    vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        ("long", Arc::new(Int64Array::from(maybe(rng, rows, |rng| rng.i64(..) >> shift)))),
        ("int", Arc::new(Int32Array::from(maybe(rng, rows, |rng| rng.i32(..) >> (shift / 2))))),
        ("double", Arc::new(Float64Array::from(maybe(rng, rows, |rng| f64::from(rng.i16(..)) / 100.0)))),
        ("float", Arc::new(Float32Array::from(maybe(rng, rows, Rng::f32)))),
        ("flag", Arc::new(BooleanArray::from(maybe(rng, rows, Rng::bool)))),
        ("text", Arc::new(StringArray::from(maybe(rng, rows, text)))),
        ("decimal", Arc::new(decimals.with_precision_and_scale(30, 4).unwrap())),
        ("struct", pair(rng, rows)),
        ("deep", list(rng, rows, |rng, rows| list(rng, rows, pair))),
        ("map", Arc::new(map.finish())),
    ]
}

pub fn random_properties(rng: &mut Rng, round: usize) -> WriterPropertiesBuilder {
    use Encoding::*;
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::BROTLI(Default::default()),
    ];
    let mut properties = properties()
        .set_compression(codecs[round % codecs.len()])
        .set_writer_version(if rng.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
        .set_dictionary_enabled(round.is_multiple_of(2))
        .set_dictionary_page_size_limit(rng.usize(100..5000))
        .set_write_batch_size(50)
        .set_data_page_row_count_limit(rng.usize(50..700))
        .set_max_row_group_row_count(Some(rng.usize(700..3000)))
        .set_write_page_header_statistics(rng.bool());
    if rng.bool() {
        properties = properties.set_statistics_enabled(EnabledStatistics::None).set_offset_index_disabled(true);
    }
    let choices: [(&str, &[Encoding]); 7] = [
        ("long", &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        ("int", &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        ("double", &[PLAIN, BYTE_STREAM_SPLIT, ALP]),
        ("float", &[PLAIN, BYTE_STREAM_SPLIT, ALP]),
        ("flag", &[PLAIN, RLE]),
        ("text", &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY]),
        ("decimal", &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT]),
    ];
    for (column, encodings) in choices {
        properties = properties.set_column_encoding(column.into(), encodings[round / 2 % encodings.len()]);
    }
    properties
}

/// Every cell as the `parquet` crate reads it.
fn oracle(file: &[u8], types: &[Type]) -> Vec<Vec<String>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::copy_from_slice(file)).unwrap();
    let batch = reader.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap();
    let cells = batch.columns().iter().zip(types).map(|(array, ty)| {
        let array = match array.data_type() {
            DataType::Map(..) => {
                let map = array.as_map();
                let fields = ["key", "value"].iter().zip(map.entries().columns());
                let fields = fields.map(|(name, part)| Field::new(*name, part.data_type().clone(), true)).collect();
                let entries = Arc::new(StructArray::new(fields, map.entries().columns().to_vec(), None));
                let field = Arc::new(Field::new("element", entries.data_type().clone(), true));
                &(Arc::new(ListArray::new(field, map.offsets().clone(), entries, map.nulls().cloned())) as ArrayRef)
            }
            _ => array,
        };
        show(ty, &arrow_cast::cast(array, &ty.arrow()).unwrap())
    });
    cells.collect()
}

#[test]
fn scans_and_fetches_give_what_the_arrow_reader_does() {
    for round in 0..14 {
        let rng = &mut Rng::with_seed(round as u64);
        let file = encode(random_columns(rng, 2000), random_properties(rng, round));
        let mut fixture = Fixture::of(&file);
        let all = fixture.all();
        let layout = fixture.layout(&all, None, rng.usize(1..4)).unwrap();
        // Little memory makes many windows, between which some columns are parked.
        let request = Request { together: rng.usize(..4), memory: [20_000, 64 << 20][rng.usize(..2)], ..scan(&all) };
        let scanned = fixture.read(&layout, &layout.splits, &request).unwrap();
        let expected = oracle(&file, &scanned.types);
        assert_eq!(scanned.columns, expected, "round {round}");
        assert_eq!(scanned.widths[0], request.together.max(1));

        for density in [0.003, 0.04, 0.3, 0.99] {
            let places: Vec<_> = (0..layout.splits[0].rows.unwrap()).filter(|_| rng.f64() < density).collect();
            let request = Request { places: Some(&places), window_bytes: rng.bool().then_some(50_000), ..request };
            let fetched = fixture.read(&layout, &layout.splits[..1], &request).unwrap();
            let pick = |column: &Vec<String>| places.iter().map(|&at| column[at as usize].clone()).collect::<Vec<_>>();
            assert_eq!(fetched.places, places);
            assert_eq!(fetched.columns, expected.iter().map(pick).collect::<Vec<_>>(), "round {round}");
        }
    }
}

#[test]
fn dictionary_indices_of_every_width_unpack() {
    for bits in [0, 1, 2, 3, 5, 7, 8, 9, 11, 13, 16, 17] {
        let values = Int32Array::from_iter_values(
            (0..(1 << bits) + 9001).map(|n: i32| n.wrapping_mul(7919) & ((1 << bits) - 1)),
        );
        let one_page = properties().set_data_page_row_count_limit(usize::MAX).set_data_page_size_limit(usize::MAX);
        let file = encode(vec![("n", Arc::new(values.clone()))], one_page);
        let file = crate::parquet::File::in_memory("a", file.into()).unwrap();
        let read = file.read_all(&[crate::parquet::Column::named(&file.fields()[0])]).unwrap();
        assert_eq!(read[0].as_primitive::<Int32Type>(), &values, "{bits} bits");
    }
}

#[test]
fn a_file_with_no_rows_has_columns() {
    let file = encode(vec![("n", Arc::new(Int32Array::from(Vec::<i32>::new())))], properties());
    assert_eq!(Fixture::of(&file).scan_all().unwrap(), [Vec::<String>::new()]);
}

#[test]
fn a_row_may_run_through_several_pages() {
    let runs = |levels: &[u8]| {
        let runs = levels.iter().flat_map(|&level| [2, level]);
        (2 * levels.len() as u32).to_le_bytes().into_iter().chain(runs).collect::<Vec<_>>()
    };
    // Each digit is a string of a list, and each space begins a row.
    let page = |text: &str| {
        let digits = text.bytes().enumerate().filter(|(_, byte)| *byte != b' ');
        let repeats: Vec<_> = digits.clone().map(|(at, _)| u8::from(!text[..at].ends_with(' '))).collect();
        let values = digits.flat_map(|(_, digit)| [13, 0, 0, 0].into_iter().chain([digit; 13])).collect();
        (repeats.len() as u32, [runs(&repeats), runs(&vec![1; repeats.len()]), values].concat())
    };
    let pages = [" 1 23", "45", "", "6 7", " 8 9", "0"].map(page);
    let mut fixture = Fixture::of(&super::stored::write_pages("repeated binary a (STRING);", 5, &pages));
    let layout = fixture.layout(&[0], None, 1).unwrap();
    let expected = ["1", "23456", "7", "8", "90"].map(|row| {
        let strings: Vec<_> = row.chars().map(|digit| format!("\"{}\"", digit.to_string().repeat(13))).collect();
        format!("[{}]", strings.join(","))
    });
    assert_eq!(fixture.scan(&[0]).unwrap()[0], expected);
    for (subset, memory) in (1..32).flat_map(|subset| [(subset, 64), (subset, 1 << 20)]) {
        let places: Vec<u64> = (0..5).filter(|row| subset >> row & 1 == 1).collect();
        let fetched = fixture.read(&layout, &layout.splits, &Request { places: Some(&places), memory, ..scan(&[0]) });
        let expected: Vec<_> = places.iter().map(|&row| expected[row as usize].clone()).collect();
        assert_eq!(fetched.unwrap().columns[0], expected);
    }
}

#[test]
fn fixed_length_values_that_carry_their_length_are_not_misread() {
    for body in [&b"abcd"[..], b"\x02\0\0\0ab\x02\0\0\0cd"] {
        let file = super::stored::write_pages("required fixed_len_byte_array(2) a;", 2, &[(2, body.into())]);
        assert_eq!(Fixture::of(&file).scan_all().unwrap(), [["ab", "cd"]]);
    }
}

#[test]
fn decimals_of_every_width_keep_their_sign() {
    for (precision, dictionary) in (19..=38).flat_map(|precision| [(precision, false), (precision, true)]) {
        let most = 10i128.pow(precision) - 1;
        let values = Decimal128Array::from(vec![Some(most), None, Some(-most), Some(-1), Some(0), Some(128)]);
        let values: ArrayRef = Arc::new(values.with_precision_and_scale(precision as u8, 0).unwrap());
        let properties = properties().set_writer_version(WriterVersion::PARQUET_2_0).set_encoding(Encoding::PLAIN);
        let file = encode(vec![("n", values.clone())], properties.set_dictionary_enabled(dictionary));
        let expected = show(&Type::Decimal { precision: precision as u8, scale: 0 }, &values);
        assert_eq!(Fixture::of(&file).scan_all().unwrap(), [expected]);
    }
}
