//! What each of Parquet's types and layouts is read as.

use super::stored::*;
use super::*;
use arrow_array::*;
use std::sync::Arc;

/// The one column's type, then its cells.
fn column(file: &[u8]) -> Result<String> {
    let mut fixture = Fixture::new(&[("a.parquet", file)])?;
    let cells = fixture.scan_all()?[0].join(" | ");
    Ok(format!("{}: {cells}", fixture.table.description().columns[0].ty))
}

#[track_caller]
fn check(fields: &str, leaves: Vec<Stored>, expected: &str) {
    assert_eq!(column(&write(fields, leaves)).unwrap(), expected);
}

fn interval(months: u32, days: u32, millis: u32) -> Stored {
    bytes(&[[months, days, millis].map(u32::to_le_bytes).as_flattened()])
}

#[test]
fn integers_keep_their_sign() {
    check("required int32 a (INT_8);", vec![ints(&[-128, 127])], "int8: -128 | 127");
    check("required int32 a (UINT_16);", vec![ints(&[65535])], "uint16: 65535");
    check("required int32 a (UINT_32);", vec![ints(&[-1])], "uint32: 4294967295");
    check("required int64 a (UINT_64);", vec![ints(&[-1])], "uint64: 18446744073709551615");
}

#[test]
fn a_value_outside_its_type_is_an_error_and_does_not_wrap() {
    let misfits = [
        ("required int32 a (INT_8);", ints(&[128])),
        ("required int32 a (UINT_8);", ints(&[-1])),
        ("required int32 a (INT_16);", ints(&[1 << 16])),
        ("required binary a (DECIMAL(38,0));", bytes(&[&[1; 17]])),
        ("required fixed_len_byte_array(12) a (INTERVAL);", interval(1 << 31, 0, 0)),
        ("required int32 a (UNKNOWN);", ints(&[1])),
    ];
    for (field, values) in misfits {
        let error = column(&write(field, vec![values])).unwrap_err();
        assert!(
            error.to_string().contains("a.parquet, row group 0, column `a`: a stored value does not fit"),
            "{error}"
        );
    }
}

#[test]
fn decimals_read_from_every_physical_type() {
    check("required int32 a (DECIMAL(9,2));", vec![ints(&[-150])], "decimal(9,2): -1.50");
    check("required int64 a (DECIMAL(18,2));", vec![ints(&[-150])], "decimal(18,2): -1.50");
    check("required fixed_len_byte_array(2) a (DECIMAL(4,2));", vec![bytes(&[&[0xff, 0x6a]])], "decimal(4,2): -1.50");
    let padded = [&[0xff; 40][..], &[0x6a]].concat();
    for (precision, ty) in [(38, "decimal(38,2)"), (76, "decimal(76,2)")] {
        let values = bytes(&[&padded, &[0, 150]]).levels(&[1, 0, 1], &[]);
        check(
            &format!("optional binary a (DECIMAL({precision},2));"),
            vec![values],
            &format!("{ty}: -1.50 | null | 1.50"),
        );
    }
    check("required binary a (DECIMAL(100,2));", vec![bytes(&[&[0xff, 0x67]])], "numeric: -1.53");
}

#[test]
fn int96_keeps_every_digit_from_year_1_to_9999() {
    let values = int96(&[(1_721_426, 1), (5_373_484, 86_399_999_999_999)]).levels(&[1, 0, 1], &[]);
    let read = column(&write("optional int96 a;", vec![values])).unwrap().replace('T', " ");
    assert_eq!(read, "timestamp(ns): 0001-01-01 00:00:00.000000001 | null | 9999-12-31 23:59:59.999999999");
}

#[test]
fn annotated_bytes_have_their_meaning() {
    let fixed = |width, annotation| format!("required fixed_len_byte_array({width}) a ({annotation});");
    check(&fixed(12, "INTERVAL"), vec![interval(14, 3, 1500)], "interval: 14 months 3 days 00:00:01.500");
    check(&fixed(2, "FLOAT16"), vec![bytes(&[&[0, 0x3e]])], "float16: 1.5");
    check(&fixed(16, "UUID"), vec![bytes(&[&[0xab; 16]])], "uuid: abababab-abab-abab-abab-abababababab");
    check("required binary a (ENUM);", vec![bytes(&[b"RED", &[0xff]])], "string: RED | 0xff");
    check("required binary a (JSON);", vec![bytes(&[b"[1]"])], "json: [1]");
    check("required int32 a (TIME_MILLIS);", vec![ints(&[61_001])], "time(ms): 00:01:01.001");
    check("optional int32 a (UNKNOWN);", vec![ints(&[]).levels(&[0, 0], &[])], "null: null | null");
}

#[test]
fn arrow_hints_give_the_types_that_parquet_lacks() {
    let hinted = |array: ArrayRef| column(&encode(vec![("a", array)], properties())).unwrap().replace('T', " ");
    assert_eq!(hinted(Arc::new(DurationSecondArray::from(vec![61]))), "duration(s): 00:01:01");
    assert_eq!(hinted(Arc::new(Time32SecondArray::from(vec![61]))), "time(s): 00:01:01");
    assert_eq!(hinted(Arc::new(TimestampSecondArray::from(vec![61]))), "timestamp(s): 1970-01-01 00:01:01");
    assert_eq!(hinted(Arc::new(Date64Array::from(vec![86_400_000]))), "timestamp(ms): 1970-01-02 00:00:00");
}

#[test]
fn legacy_lists_and_maps_follow_the_rules_for_older_files() {
    let numbers = || ints(&[1, 2]).levels(&[1, 1, 0], &[0, 1, 0]);
    let list = |inner: &str| format!("required group a (LIST) {{ {inner} }}");
    check("repeated int32 a;", vec![numbers()], "list<int32>: [1,2] | []");
    check(&list("repeated int32 x;"), vec![numbers()], "list<int32>: [1,2] | []");
    check(&list("repeated group bag { required int32 x; }"), vec![numbers()], "list<int32>: [1,2] | []");
    for name in ["array", "a_tuple"] {
        let fields = list(&format!("repeated group {name} {{ required int32 x; }}"));
        check(&fields, vec![numbers()], r#"list<struct<x: int32>>: [{"x":1},{"x":2}] | []"#);
    }
    let nested = ints(&[1, 2, 3]).levels(&[2, 2, 1, 2], &[0, 2, 1, 1]);
    check(
        &list("repeated group array (LIST) { repeated int32 array; }"),
        vec![nested],
        "list<list<int32>>: [[1,2],[],[3]]",
    );

    let map = "required group a (MAP_KEY_VALUE) { repeated group map { optional int32 k; required int32 v; } }";
    check(map, vec![ints(&[7]).levels(&[2, 1, 0], &[0, 1, 0]), numbers()], "map<int32, int32>: {7:1,null:2} | {}");
    let set = "required group a (MAP) { repeated group key_value { required int32 key; } }";
    check(set, vec![numbers()], "map<int32, null>: {1:null,2:null} | {}");
}

#[test]
fn sparks_legacy_calendar_is_honoured_or_warned_of() {
    let read = |entries: &[(&str, &str)]| {
        // 0001-01-01, 1000-02-29, 1582-10-04 and 1582-10-15, as that calendar counts them.
        let days = [-719_164, -354_221, -141_428, -141_427];
        let leaves = vec![ints(&days), int96(&days.map(|day| (day as i32 + 2_440_588, 0)))];
        let mut fixture = Fixture::of(&write_with("required int32 a (DATE); required int96 b;", leaves, entries));
        let columns = fixture.scan_all().unwrap();
        let days = columns.iter().map(|cells| cells.iter().map(|cell| &cell[..10]).collect::<Vec<_>>().join(" "));
        (
            days.collect::<Vec<_>>(),
            fixture.table.description().notes.iter().map(|note| note.code.clone()).collect::<Vec<_>>(),
        )
    };
    let (stored, shown) =
        ("0000-12-30 1000-03-06 1582-10-14 1582-10-15", "0001-01-01 1000-03-01 1582-10-04 1582-10-15");
    let version = |version| ("org.apache.spark.version", version);
    let (days, notes) = read(&[version("3.5.1")]);
    assert_eq!((days, notes), (vec![stored.into(); 2], vec![]));
    let (days, notes) = read(&[version("2.4.8")]);
    assert_eq!(
        (days, notes),
        (vec![shown.into(), stored.into()], vec!["legacy_calendar_read".into(), "legacy_calendar".into()])
    );
    let (days, notes) =
        read(&[version("3.5.1"), ("org.apache.spark.legacyINT96", ""), ("org.apache.spark.timeZone", "UTC")]);
    assert_eq!((days, notes), (vec![stored.into(), shown.into()], vec!["legacy_calendar_read".into()]));
}

#[test]
fn parts_are_united_by_name_and_folders_fill_in() {
    let old = write(
        "required int32 n; required int32 day (DATE); required group s { required int32 x; }",
        vec![ints(&[1]), ints(&[0]), ints(&[5])],
    );
    let new = write(
        "required group s { required int32 y; } required int64 n; required binary t (STRING);",
        vec![ints(&[6]), ints(&[2]), bytes(&[b"t"])],
    );
    let mut fixture =
        Fixture::new(&[("day=2020-01-01/r=a/0.parquet", &old), ("day=2020-01-02/r=b/0.parquet", &new)]).unwrap();
    let columns: Vec<_> = fixture.scan_all().unwrap().iter().map(|cells| cells.join(" ")).collect();
    assert_eq!(columns, ["1 2", "1970-01-01 2020-01-02", r#"{"x":5,"y":null} {"x":null,"y":6}"#, "null t", "a b"]);

    let mut fixture = Fixture::new(&[("day=x/0.parquet", &old), ("day=y/0.parquet", &new)]).unwrap();
    assert!(
        fixture.scan_all().unwrap_err().to_string().contains("day=y/0.parquet: column `day` is date in other files")
    );
    assert_eq!(fixture.scan(&[0]).unwrap(), [["1", "2"]]);
}

#[test]
fn an_unreadable_column_is_an_error_only_if_it_is_needed() {
    let fields = "required int32 a; required group b { required int32 x; required int32 x; }";
    let mut fixture = Fixture::of(&write(fields, vec![ints(&[1]), ints(&[2]), ints(&[3])]));
    assert_eq!(fixture.table.description().notes[0].code, "unreadable_type");
    assert_eq!(fixture.scan(&[0]).unwrap(), [["1"]]);
    let error = fixture.layout(&[0, 1], None, 1).unwrap_err();
    assert!(error.to_string().ends_with("column `b`: a struct with two fields named `x` is not supported"), "{error}");
}

#[test]
fn nesting_is_read_up_to_its_limit_and_refused_past_it() {
    let nested = |depth: usize| {
        column(&write(
            &("required group g {".repeat(depth) + "required int32 a;" + &"}".repeat(depth)),
            vec![ints(&[7])],
        ))
    };
    assert!(nested(128).unwrap().contains(r#"{"a":7}"#));
    for depth in [129, 300] {
        assert!(nested(depth).unwrap_err().to_string().contains("more than 128 levels deep"));
    }
}
