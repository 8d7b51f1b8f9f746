//! Parquet files: how much of them is read, and what is said about them.

use crate::harness::{Sandbox, counts, note};
use arrow_array::*;
use arrow_schema::{DataType, Field};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use serde_json::Value;
use std::sync::Arc;

fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
}

fn numbers(rows: i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows))
}

/// The share of `a.parquet` that a diff of it with itself read, for each side.
fn share_read(sandbox: &Sandbox, report: &Value) -> f64 {
    report["metrics"]["bytes_read"].as_f64().unwrap() / 2.0 / sandbox.path("a.parquet").metadata().unwrap().len() as f64
}

/// Changes the first place in the footer of `a.parquet` that holds `from`.
fn patch_footer(sandbox: &Sandbox, from: [u8; 3], to: [u8; 3]) {
    let mut file = std::fs::read(sandbox.path("a.parquet")).unwrap();
    let start = file.len() - 8 - u32::from_le_bytes(*file[..file.len() - 4].last_chunk().unwrap()) as usize;
    let at = start + file[start..].windows(3).position(|bytes| bytes == from).unwrap();
    file[at..at + 3].copy_from_slice(&to);
    sandbox.write("a.parquet", file);
}

#[test]
fn only_the_compared_columns_are_read_and_only_once() {
    let (sandbox, names) = (Sandbox::new(), (0..105).map(|n| format!("c{n}")).collect::<Vec<_>>());
    sandbox.parquet(
        "a.parquet",
        names.iter().map(|name| (name.as_str(), numbers(3000))).collect(),
        properties().build(),
    );
    let narrow = sandbox.diff("a.parquet a.parquet --key c0 --columns c70").report();
    assert_eq!(counts(&narrow), [3000, 0, 0, 0]);
    assert!(share_read(&sandbox, &narrow) < 0.05);
    let whole = sandbox.diff("a.parquet a.parquet --key c0").report();
    assert!((0.95..1.05).contains(&share_read(&sandbox, &whole)));
}

#[test]
fn where_skips_the_row_groups_and_pages_outside_it() {
    for (group_rows, page_rows) in [(2000, 2000), (100_000, 2000)] {
        let layout = properties().set_max_row_group_row_count(Some(group_rows)).set_dictionary_enabled(false);
        let layout = layout.set_write_batch_size(page_rows).set_data_page_row_count_limit(page_rows);
        let sandbox = Sandbox::new();
        sandbox.parquet("a.parquet", vec![("id", numbers(100_000)), ("n", numbers(100_000))], layout.build());
        let filter = "id BETWEEN 41999 AND 42000 OR id > 99998";
        let report =
            sandbox.run(&["diff", "a.parquet", "a.parquet", "-k", "id", "--where", filter, "--json", "-"]).report();
        assert_eq!(counts(&report), [3, 0, 0, 0]);
        assert!(share_read(&sandbox, &report) < 0.1);
    }
}

#[test]
fn where_finds_the_rows_that_statistics_leave_out() {
    let sandbox = Sandbox::new();
    let floats = Arc::new(Float64Array::from(vec![Some(1.0), Some(f64::NAN), None]));
    let strings = Arc::new(StringArray::from(vec!["aaaa", "abzz", "abzzz"]));
    let short = properties().set_statistics_truncate_length(Some(2)).set_column_index_truncate_length(Some(2));
    sandbox.parquet("a.parquet", vec![("x", floats), ("s", strings)], short.build());
    for filter in ["x > 5", "x != 1", "x IS NULL", "s = 'abzzz'", "s <= 'aaaa'"] {
        let report = sandbox.run(&["diff", "a.parquet", "a.parquet", "--where", filter, "--json", "-"]).report();
        assert_eq!(counts(&report), [1, 0, 0, 0], "{filter}");
    }
}

#[test]
fn the_physical_schema_shows_both_footers() {
    let sandbox = Sandbox::new();
    let cents = |precision| Arc::new(Decimal128Array::from(vec![150]).with_precision_and_scale(precision, 2).unwrap());
    sandbox.parquet("a.parquet", vec![("amount", cents(9))], properties().set_created_by("one writer".into()).build());
    sandbox.parquet("b.parquet", vec![("amount", cents(30))], properties().set_compression(Compression::LZ4).build());
    let ran = sandbox.run(&["schema", "a.parquet", "b.parquet", "--physical"]);
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    for shown in ["one writer", "INT32", "DECIMAL(9,2)", "FIXED_LEN_BYTE_ARRAY(13)", "UNCOMPRESSED", "deprecated"] {
        assert!(ran.stdout.contains(shown), "{shown}: {}", ran.stdout);
    }
}

#[test]
fn sparks_legacy_calendar_is_honoured_for_dates_and_warned_of_for_timestamps() {
    let sandbox = Sandbox::new();
    let spark = vec![KeyValue::new("org.apache.spark.version".into(), "2.4.8".to_owned())];
    let (day, at) = (Date32Array::from(vec![-719_164]), TimestampMicrosecondArray::from(vec![0]).with_timezone_utc());
    let columns: Vec<(_, ArrayRef)> = vec![("day", Arc::new(day)), ("at", Arc::new(at))];
    sandbox.parquet("a.parquet", columns, properties().set_key_value_metadata(Some(spark)).build());
    let ran = sandbox.write("b.csv", "day,at\n0001-01-01,1970-01-01T00:00:00Z\n").diff("a.parquet b.csv");
    let report = ran.report();
    assert_eq!(counts(&report), [1, 0, 0, 0]);
    assert_eq!(note(&report, "legacy_calendar_read")["level"], "note");
    assert_eq!(note(&report, "legacy_calendar")["side"], "source");
    assert!(ran.stderr.contains("legacy calendar") && ran.stderr.contains("`at`"), "{}", ran.stderr);
}

#[test]
fn a_footer_may_count_too_few_rows_but_not_too_many() {
    let diff_counting = |rows: u8| {
        let sandbox = Sandbox::new();
        sandbox.parquet("a.parquet", vec![("n", numbers(7))], properties().build());
        patch_footer(&sandbox, [0x16, 2 * 7, 0x19], [0x16, 2 * rows, 0x19]);
        sandbox.diff("a.parquet a.parquet")
    };
    let report = diff_counting(0).report();
    assert_eq!((counts(&report), &note(&report, "footer_row_count")["level"]), ([7, 0, 0, 0], &"note".into()));
    assert!(diff_counting(8).error().contains("a.parquet: the file is damaged: it counts 8 rows"));
}

#[test]
fn an_unknown_logical_type_is_read_as_stored_with_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.parquet("a.parquet", vec![("x", new_null_array(&DataType::Float16, 2))], properties().build());
    // FLOAT16 is logical type 15, and none has the number 9.
    patch_footer(&sandbox, [0xfc, 0, 0], [0x9c, 0, 0]);
    let report = sandbox.diff("a.parquet a.parquet").report();
    assert_eq!((counts(&report), &note(&report, "unknown_logical_type")["level"]), ([2, 0, 0, 0], &"warning".into()));
}

#[test]
fn a_column_that_cannot_be_read_is_refused_unless_it_is_ignored() {
    let (sandbox, twice) = (Sandbox::new(), vec![Field::new("x", DataType::Int64, false); 2]);
    let odd = Arc::new(StructArray::new(twice.into(), vec![numbers(2); 2], None));
    sandbox.parquet("a.parquet", vec![("id", numbers(2)), ("odd", odd)], properties().build());
    assert!(sandbox.diff("a.parquet a.parquet").error().contains("column `odd`: a struct with two fields named `x`"));
    let report = sandbox.diff("a.parquet a.parquet --ignore odd").report();
    assert_eq!((counts(&report), &note(&report, "unreadable_type")["level"]), ([2, 0, 0, 0], &"warning".into()));
}

#[test]
fn a_zone_is_refused_for_a_column_that_has_one_in_some_parts() {
    let (sandbox, local) = (Sandbox::new(), TimestampMicrosecondArray::from(vec![0]));
    sandbox.parquet("t/a.parquet", vec![("at", Arc::new(local.clone()))], properties().build());
    sandbox.parquet("t/b.parquet", vec![("at", Arc::new(local.with_timezone_utc()))], properties().build());
    assert_eq!(sandbox.diff("t t").report()["schema"]["columns"][0]["source"], "timestamp(us, UTC)");
    assert!(sandbox.diff("t t --source-timezone Asia/Tokyo").error().contains("`at` has a zone in some parts"));
}

#[test]
fn common_columns_must_hold_a_value_to_compare() {
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        let fields = StructArray::try_from(vec![(name, numbers(1))]).unwrap();
        sandbox.parquet(name, vec![("id", numbers(1)), ("s", Arc::new(fields))], properties().build());
    }
    assert!(sandbox.diff("a b -k id --schema common").error().contains("would compare no value"));
    sandbox.run(&["schema", "a", "b", "-k", "id", "--schema", "common"]).error();
    assert_eq!(sandbox.diff("a b -k id").report()["verdict"], "different");
}

#[test]
fn text_is_read_after_normalizing_and_a_late_date_that_reads_one_way_is_a_date() {
    let (sandbox, rows) = (Sandbox::new(), 200_000);
    let days = Date32Array::from_iter((0..=rows).map(|row| (row == rows).then_some(20_812)));
    sandbox.parquet("a", vec![("id", numbers(rows + 1)), ("day", Arc::new(days))], properties().build());
    let blank = (0..rows).fold("id,day\n".to_owned(), |text, row| text + &format!("{row},  \n"));
    sandbox.write("b.csv", format!("{blank}{rows},25/12/2026\n"));
    assert_eq!(sandbox.diff("a b.csv -k id --normalize trim --delimiter ,").report()["verdict"], "same");
}

#[test]
fn spark_without_a_version_is_honoured_if_its_library_is_old_and_else_warned_of() {
    let diff = |writer: &str| {
        let spark = vec![KeyValue::new("org.apache.spark.sql.parquet.row.metadata".into(), "{}".to_owned())];
        let spark = properties().set_key_value_metadata(Some(spark)).set_created_by(writer.into());
        let sandbox = Sandbox::new();
        sandbox.parquet("a.parquet", vec![("day", Arc::new(Date32Array::from(vec![-719_164])))], spark.build());
        sandbox.write("b.csv", "day\n0001-01-01\n").diff("a.parquet b.csv").report()
    };
    let (old, copied) = (diff("parquet-mr version 1.10.1 (build 0)"), diff("parquet-cpp-arrow version 20.0.0"));
    assert_eq!((counts(&old), &note(&old, "legacy_calendar_read")["level"]), ([1, 0, 0, 0], &"note".into()));
    assert_eq!((counts(&copied), &note(&copied, "legacy_calendar")["level"]), ([0, 0, 1, 1], &"warning".into()));
}

#[test]
fn a_timestamp_without_a_zone_under_the_legacy_calendar_is_warned_of() {
    let (sandbox, flag) = (Sandbox::new(), KeyValue::new("org.apache.spark.legacyDateTime".into(), String::new()));
    let at = Arc::new(TimestampMicrosecondArray::from(vec![0]));
    sandbox.parquet("a.parquet", vec![("at", at)], properties().set_key_value_metadata(Some(vec![flag])).build());
    assert_eq!(note(&sandbox.diff("a.parquet a.parquet").report(), "legacy_calendar")["level"], "warning");
}

#[test]
fn a_compressed_page_that_is_marked_as_not_is_decompressed() {
    let sandbox = Sandbox::new();
    let v2 = properties().set_writer_version(WriterVersion::PARQUET_2_0).set_compression(Compression::SNAPPY);
    let v2 = v2.set_dictionary_enabled(false).set_encoding(Encoding::PLAIN);
    sandbox.parquet("b.parquet", vec![("n", numbers(1))], v2.set_data_page_v2_compression_ratio_threshold(9.0).build());
    // The mark follows the two lengths of levels.
    let mut file = std::fs::read(sandbox.path("b.parquet")).unwrap();
    let at = file.windows(5).position(|bytes| bytes == [0x15, 0, 0x15, 0, 0x11]).unwrap();
    file[at + 4] = 0x12;
    assert_eq!(counts(&sandbox.write("a.parquet", file).diff("a.parquet b.parquet").report()), [1, 0, 0, 0]);
}

#[test]
fn old_writers_columns_of_nulls_and_decimals_with_no_scale_are_read() {
    let sandbox = Sandbox::new();
    sandbox.write("b.csv", "id,x\n0,\n");
    sandbox.parquet(
        "a.parquet",
        vec![("id", numbers(1)), ("x", new_null_array(&DataType::Int32, 1))],
        properties().build(),
    );
    let mut file = std::fs::read(sandbox.path("a.parquet")).unwrap();
    let at = file.windows(4).position(|bytes| bytes == [0x18, 1, b'x', 0]).unwrap();
    let grow = |file: &mut Vec<u8>, at: usize, fields: &[u8]| {
        file.splice(at..at, fields.iter().copied());
        let end = file.len() - 8;
        let length = u32::from_le_bytes(*file[end..].first_chunk().unwrap()) + fields.len() as u32;
        file[end..end + 4].copy_from_slice(&length.to_le_bytes());
    };
    // After the name, the converted type 24.
    grow(&mut file, at + 3, &[0x25, 2 * 24]);
    // DECIMAL, and a precision of 9.
    let at = file.windows(5).position(|bytes| bytes == [0x18, 2, b'i', b'd', 0]).unwrap();
    grow(&mut file, at + 4, &[0x25, 2 * 5, 0x25, 2 * 9]);
    let report = sandbox.write("a.parquet", file).diff("a.parquet b.csv").report();
    assert_eq!(counts(&report), [1, 0, 0, 0]);
    assert_eq!([0, 1].map(|at| &report["schema"]["columns"][at]["source"]), ["decimal(9,0)", "null"]);
}
