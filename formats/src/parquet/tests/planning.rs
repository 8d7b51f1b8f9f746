//! Splits, pruning, memory, and how many bytes each read takes.

use super::stored::*;
use super::*;
use arrow_array::*;
use parquet::file::properties::EnabledStatistics;
use shardiff_common::Class;
use shardiff_values::prune::{Bounds, Pushdown};
use shardiff_values::value::{Number, Value};
use std::sync::{Arc, Mutex};

fn numbers(rows: i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows))
}

fn paged(rows: usize) -> WriterPropertiesBuilder {
    properties().set_dictionary_enabled(false).set_write_batch_size(rows).set_data_page_row_count_limit(rows)
}

/// A filter on one column.
pub struct Filter<F>(pub usize, pub F);

impl<F: Fn(Bounds) -> bool + Send + Sync> Prune for Filter<F> {
    fn columns(&self) -> Vec<usize> {
        vec![self.0]
    }

    fn may_pass<'a>(&self, bounds: &dyn Fn(usize) -> Bounds<'a>) -> bool {
        self.1(bounds(self.0))
    }

    fn pushdown(&self) -> Vec<Pushdown> {
        Vec::new()
    }
}

fn may_hold(bounds: &Bounds, number: i64) -> bool {
    let Some((Value::Number(least), Value::Number(greatest))) = &bounds.range else { return true };
    least.order(&Number::int(number)).is_le() && greatest.order(&Number::int(number)).is_ge()
}

#[test]
fn a_scan_reads_each_needed_byte_about_once() {
    let names: Vec<_> = (0..105).map(|n| format!("c{n}")).collect();
    for page_rows in [10, 3000] {
        let file = encode(names.iter().map(|name| (name.as_str(), numbers(9000))).collect(), paged(page_rows));
        let mut fixture = Fixture::of(&file);
        fixture.scan(&[3, 70]).unwrap();
        assert!(fixture.access.take_bytes_read() < file.len() as u64 / 20);
        let all = fixture.all();
        let layout = fixture.layout(&all[..20], None, 8).unwrap();
        fixture.read(&layout, &layout.splits, &scan(&all[..20])).unwrap();
        assert!(fixture.access.take_bytes_read() < file.len() as u64 * 21 / 105);
    }
}

#[test]
fn a_fetch_reads_only_the_pages_of_its_rows() {
    for indexed in [true, false] {
        let properties =
            paged(5000).set_statistics_enabled(EnabledStatistics::None).set_offset_index_disabled(!indexed);
        let file = encode(vec![("n", numbers(200_000))], properties);
        let mut fixture = Fixture::of(&file);
        let layout = fixture.layout(&[0], None, 1).unwrap();
        let request = Request { places: Some(&[7, 123_456]), ..scan(&[0]) };
        assert_eq!(fixture.read(&layout, &layout.splits, &request).unwrap().columns, [["7", "123456"]]);
        assert!(fixture.access.take_bytes_read() < file.len() as u64 / 15);
    }
}

#[test]
fn a_large_row_group_is_divided_and_small_ones_are_joined() {
    let file = encode(vec![("n", numbers(270_000))], paged(1000));
    let mut fixture = Fixture::of(&file);
    let layout = fixture.layout(&[0], None, 4).unwrap();
    assert_eq!(layout.splits.len(), 4);
    let cells = fixture.read(&layout, &layout.splits, &scan(&[0])).unwrap();
    assert_eq!(cells.columns[0], (0..270_000).map(|n| n.to_string()).collect::<Vec<_>>());
    assert!(fixture.access.take_bytes_read() < file.len() as u64 * 105 / 100);

    let mut fixture = Fixture::of(&encode(vec![("n", numbers(1000))], paged(10).set_max_row_group_row_count(Some(10))));
    let layout = fixture.layout(&[0], None, 4).unwrap();
    assert!((4..=5).contains(&layout.splits.len()));
    assert_eq!(fixture.read(&layout, &layout.splits, &scan(&[])).unwrap().places.len(), 1000);
}

#[test]
fn a_filter_skips_row_groups_and_pages() {
    let file = encode(vec![("n", numbers(100_000))], paged(1000).set_max_row_group_row_count(Some(20_000)));
    let mut fixture = Fixture::of(&file);
    let filter = Filter(0, |bounds: Bounds| may_hold(&bounds, 41_500) || may_hold(&bounds, 45_000));
    let layout = fixture.layout(&[0], Some(&filter), 1).unwrap();
    assert_eq!((layout.rows, layout.pruned, layout.splits.len()), (Some(100_000), 95_000, 1));
    let cells = fixture.read(&layout, &layout.splits, &scan(&[0])).unwrap();
    assert_eq!(cells.columns[0], (41_000..42_000).chain(45_000..46_000).map(|n| n.to_string()).collect::<Vec<_>>());
    assert!(fixture.access.take_bytes_read() < file.len() as u64 / 30);
}

#[test]
fn a_footer_that_is_too_large_to_keep_is_read_in_parts() {
    let names: Vec<_> = (0..50).map(|n| format!("{n:0>500}")).collect();
    let columns = names.iter().map(|name| (name.as_str(), numbers(200))).collect();
    let file = encode(columns, properties().set_max_row_group_row_count(Some(2)));
    assert!(crate::parquet::File::in_memory("a", file.clone().into()).unwrap().footer.weight() < 50_000);
    let mut fixture = Fixture::of(&file);
    assert_eq!(fixture.scan(&[49]).unwrap()[0], (0..200).map(|n| n.to_string()).collect::<Vec<_>>());
    let layout = fixture.layout(&[0], Some(&Filter(0, |bounds: Bounds| may_hold(&bounds, 151))), 1).unwrap();
    assert_eq!(fixture.read(&layout, &layout.splits, &scan(&[0])).unwrap().columns, [["150", "151"]]);
}

#[test]
fn a_filter_skips_folders() {
    let file = encode(vec![("n", numbers(3))], properties());
    let mut fixture = Fixture::new(&[("r=a/0.parquet", &file), ("r=b/0.parquet", &file)]).unwrap();
    let filter = Filter(1, |bounds: Bounds| bounds.constant == Some(Value::string("b")));
    let layout = fixture.layout(&[0, 1], Some(&filter), 1).unwrap();
    assert_eq!((layout.pruned, layout.splits.len(), &*layout.splits[0].location), (3, 1, "r=b"));
}

#[test]
fn only_statistics_in_a_known_order_give_a_range() {
    let range = |file: Vec<u8>| {
        let seen = Mutex::new(None);
        let note = |bounds: Bounds| {
            *seen.lock().unwrap() = bounds.range.map(|(least, greatest)| format!("{least} {greatest}"));
            true
        };
        Fixture::of(&file).layout(&[0], Some(&Filter(0, note)), 1).unwrap();
        seen.into_inner().unwrap()
    };
    let of =
        |array: ArrayRef| range(encode(vec![("a", array)], properties().set_column_index_truncate_length(Some(2))));
    assert_eq!(of(Arc::new(UInt32Array::from(vec![u32::MAX, 1]))).unwrap(), "1 4294967295");
    assert_eq!(of(Arc::new(StringArray::from(vec!["abc", "xyz"]))).unwrap(), "ab xz");
    assert_eq!(of(Arc::new(Float64Array::from(vec![f64::NAN]))), None);
    assert_eq!(range(write("required int32 a (DECIMAL(9,1));", vec![ints(&[-15, 5])])).unwrap(), "-1.5 0.5");
    assert_eq!(range(write("required int96 a;", vec![int96(&[(2_440_588, 0)])])), None);
    assert_eq!(range(write("required binary a (DECIMAL(9,1));", vec![bytes(&[&[1]])])), None);
    assert_eq!(
        range(write_with("required int32 a (DATE);", vec![ints(&[0])], &[("org.apache.spark.version", "2.4.0")])),
        None
    );
}

#[test]
fn statistics_count_only_from_writers_that_are_known_to_get_them_right() {
    let columns: [ArrayRef; 5] = [
        numbers(2),
        Arc::new(UInt64Array::from(vec![1])),
        Arc::new(Float64Array::from(vec![1.0])),
        Arc::new(Decimal128Array::from(vec![1])),
        Arc::new(StringArray::from(vec![None::<&str>])),
    ];
    let trusted = |writer: &str| {
        let is_pruned = |column: &&ArrayRef| {
            let file = encode(vec![("a", (*column).clone())], properties().set_created_by(writer.into()));
            let filter = Filter(0, |bounds: Bounds| bounds.range.is_none() && !bounds.all_null);
            Fixture::of(&file).layout(&[0], Some(&filter), 1).unwrap().pruned > 0
        };
        columns.iter().filter(is_pruned).count()
    };
    for writer in ["parquet-mr version 1.13.1 (build 0)", "parquet-cpp-arrow version 13.0.0", "DuckDB version v2.0.1"] {
        assert_eq!(trusted(writer), 5, "{writer}");
    }
    for writer in ["Polars", "parquet-mr version 1.8.2", "parquet-cpp-arrow version 5.0.0", "DuckDB"] {
        assert_eq!(trusted(writer), 1, "{writer}");
    }
    assert_eq!((trusted("a new writer 99.0"), trusted("")), (0, 0));
}

#[test]
fn large_cells_come_a_few_at_a_time_or_are_refused_by_name() {
    let cells: ArrayRef = Arc::new(StringArray::from_iter_values((0..40).map(|_| "x".repeat(1 << 20))));
    let dictionary =
        properties().set_dictionary_page_size_limit(8 << 20).set_statistics_enabled(EnabledStatistics::None);
    let mut fixture = Fixture::of(&encode(vec![("a", cells)], dictionary));
    let layout = fixture.layout(&[0], None, 1).unwrap();
    let read = |request| fixture.read(&layout, &layout.splits, &request);
    assert!(read(scan(&[0])).unwrap().widths.len() >= 10);
    assert!((8..=10).contains(&read(Request { window_bytes: Some(5 << 20), ..scan(&[0]) }).unwrap().windows));
    let error = read(Request { memory: 1 << 18, largest: 1 << 19, ..scan(&[0]) }).err().unwrap();
    assert_eq!(error.class(), Class::Resources);
    assert!(error.to_string().contains("a.parquet, row group 0, column `a`: a page needs 2 MiB"), "{error}");
}
