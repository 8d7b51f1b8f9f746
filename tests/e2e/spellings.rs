//! A bare diff of an export against its table gives the options that read it, and those hide no real change.

use crate::harness::{Ran, Sandbox, counts, note};
use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Float64Array, Int64Array, ListArray, StringArray, StructArray,
    TimestampMillisecondArray,
};
use serde_json::Value;
use std::ops::Range;
use std::sync::Arc;

const ROWS: Range<i64> = 1..29;
/// 2023-02-01, in days and in milliseconds.
const DAY: i64 = 19_389;
const MILLIS: i64 = DAY * 86_400_000;

type Spell = fn(i64) -> String;
type Column = fn(&[i64]) -> ArrayRef;

const INTEGERS: Column = |rows| Arc::new(Int64Array::from(rows.to_vec()));
const BOOLEANS: Column = |rows| Arc::new(BooleanArray::from_iter(rows.iter().map(|n| Some(n % 2 == 0))));
const DATES: Column = |rows| Arc::new(Date32Array::from_iter_values(rows.iter().map(|n| (DAY + n - 1) as i32)));
const TIMES: Column =
    |rows| Arc::new(TimestampMillisecondArray::from_iter_values(rows.iter().map(|n| MILLIS + n * 1_000)));
const BYTES: Column = |rows| Arc::new(BinaryArray::from_iter_values(rows.iter().map(|&n| [0xff, 0, n as u8])));
const AMOUNTS: Column = |rows| Arc::new(Float64Array::from_iter_values(rows.iter().map(|&n| n as f64 * 1e3 + 0.5)));
const LISTS: Column =
    |rows| Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(rows.iter().map(|&n| Some([Some(n), None]))));
const WORDS: Column = |rows| Arc::new(StringArray::from_iter_values(rows.iter().map(|n| format!("é{n}"))));
const SPARSE: Column =
    |rows| Arc::new(StringArray::from_iter(rows.iter().map(|n| [None, Some(""), Some("a")][*n as usize % 3])));

fn export(sandbox: &Sandbox, header: &str, line: impl Fn(i64) -> String) {
    sandbox.write("export.txt", ROWS.fold(format!("{header}\n"), |text, n| text + &line(n) + "\n"));
}

fn table(sandbox: &Sandbox, columns: Vec<(&str, ArrayRef)>) {
    sandbox.parquet("table.parquet", columns, Default::default());
}

/// The options of all of a run's hints, and the report with those pasted into a shell.
#[track_caller]
fn paste(sandbox: &Sandbox, args: &str) -> (String, Value) {
    let report = sandbox.diff(args).report();
    let options: Vec<_> =
        report["hints"].as_array().unwrap().iter().filter_map(|hint| hint["option"].as_str()).collect();
    let line = format!("\"$0\" diff {args} --json - {}", options.join(" "));
    let mut shell = std::process::Command::new("sh");
    let pasted = shell.args(["-c", &line, env!("CARGO_BIN_EXE_shardiff")]).current_dir(sandbox.path("")).output();
    (options.join(" "), Ran::from(pasted.unwrap()).report())
}

#[test]
fn each_spelling_gets_its_option_and_a_real_change_still_differs() {
    let planted: [(Spell, Column, &str); 14] = [
        (|n| ["t", "f"][n as usize % 2].into(), BOOLEANS, "--source-type v=boolean:t/f"),
        (|n| ((n + 1) % 2).to_string(), BOOLEANS, "--source-type v=boolean:1/0"),
        (|n| format!("{n:02}-FEB-23"), DATES, "--source-type v=date:%d-%b-%y"),
        (|n| format!("202302{n:02}"), DATES, "--source-type v=date:%Y%m%d"),
        (|n| format!("01-FEB-23 12.00.{n:02}.000000 AM"), TIMES, "--source-type 'v=timestamp:%d-%b-%y %I.%M.%S%.f %p'"),
        (|n| (MILLIS / 1_000 + n).to_string(), TIMES, "--source-type v=epoch:s"),
        (|n| (44_957 + n).to_string(), DATES, "--source-type v=epoch:excel"),
        (|n| format!("\\xff00{n:02x}"), BYTES, "--source-type v=hex"),
        (
            |n| format!("/wA{}", char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabc"[n as usize])),
            BYTES,
            "--source-type v=base64",
        ),
        (|n| format!("\"{n},000.50\""), AMOUNTS, "--source-type v=number:grouped"),
        (|n| format!("\"{{{n},NULL}}\""), LISTS, "--source-type v=list"),
        (|n| format!("é{n:<5}"), WORDS, "--source-type v=char"),
        (|n| format!("e\u{301}{n}"), WORDS, "--normalize v=nfc"),
        (|n| ["\\N", "", "a"][n as usize % 3].into(), SPARSE, r"--source-null '\N' --source-empty string"),
    ];
    let rows = Vec::from_iter(ROWS);
    let changed = Vec::from_iter(ROWS.map(|n| if n == 4 { 5 } else { n }));
    for (spell, column, option) in planted {
        let sandbox = Sandbox::new();
        export(&sandbox, "id,v", |n| format!("{n},{}", spell(n)));
        table(&sandbox, vec![("id", INTEGERS(&rows)), ("v", column(&changed))]);
        let (options, pasted) = paste(&sandbox, "export.txt table.parquet -k id");
        assert_eq!((&options[..], counts(&pasted)), (option, [27, 1, 0, 0]));
        let (options, pasted) = paste(&sandbox, "table.parquet export.txt -k id");
        assert_eq!((options, counts(&pasted)), (option.replace("source", "target"), [27, 1, 0, 0]));
    }
}

#[test]
fn a_spelled_key_gets_its_option_whatever_the_order_of_the_rows() {
    let planted: [(Spell, Column, &str); 6] = [
        (|n| format!("FF00{n:02X}"), BYTES, "--source-type k=hex"),
        (|n| (MILLIS + n * 1_000).to_string(), TIMES, "--source-type k=epoch:ms"),
        (|n| format!("{n:02}-FEB-23"), DATES, "--source-type k=date:%d-%b-%y"),
        (|n| format!("\"{n},000.5\""), AMOUNTS, "--source-type k=number:grouped"),
        (|n| format!("{n:05}"), INTEGERS, "--source-type k=number"),
        (|n| format!("e\u{301}{n}"), WORDS, "--normalize k=nfc"),
    ];
    for (spell, column, option) in planted {
        for rows in [Vec::from_iter(ROWS), Vec::from_iter(ROWS.rev())] {
            let sandbox = Sandbox::new();
            export(&sandbox, "k,v", |n| format!("{},{n}", spell(n)));
            table(&sandbox, vec![("k", column(&rows)), ("v", INTEGERS(&rows))]);
            let (options, pasted) = paste(&sandbox, "export.txt table.parquet -k k");
            assert_eq!((&options[..], counts(&pasted)), (option, [28, 0, 0, 0]));
        }
    }
}

#[test]
fn two_exports_may_each_have_a_spelling() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,v\n1,t\n2,f\n3,t\n").write("b.csv", "id,v\n1,1\n2,0\n3,1\n");
    let (options, pasted) = paste(&sandbox, "a.csv b.csv -k id");
    assert_eq!(options, "--source-type v=boolean:t/f --target-type v=boolean:1/0");
    assert_eq!(pasted["verdict"], "same");
}

#[test]
fn what_may_be_a_loss_gets_no_spelling() {
    let planted: [(Spell, Column); 3] = [
        (|n| (n % 2).to_string(), BOOLEANS),
        (|n| format!("{n:05}"), INTEGERS),
        (|n| ["NA", "\"\"", "a"][n as usize % 3].into(), SPARSE),
    ];
    let rows = Vec::from_iter(ROWS);
    for (spell, column) in planted {
        let sandbox = Sandbox::new();
        export(&sandbox, "id,v", |n| format!("{n},{}", spell(n)));
        table(&sandbox, vec![("id", INTEGERS(&rows)), ("v", column(&rows))]);
        let (options, pasted) = paste(&sandbox, "export.txt table.parquet -k id");
        assert_eq!((&options[..], pasted["verdict"].as_str()), ("", Some("different")));
    }
}

#[test]
fn a_year_of_two_digits_is_told_its_century_unless_it_is_masked() {
    let (sandbox, rows) = (Sandbox::new(), Vec::from_iter(ROWS));
    export(&sandbox, "id,v", |n| format!("{n},{n:02}-FEB-23"));
    table(&sandbox, vec![("id", INTEGERS(&rows)), ("v", DATES(&rows))]);
    assert!(sandbox.diff("export.txt table.parquet -k id").stdout.contains("00 to 68 are 2000 to 2068"));
    assert_eq!(paste(&sandbox, "export.txt table.parquet -k id --mask v").0, "");
}

#[test]
fn ambiguous_dates_are_offered_patterns_with_their_separator_and_their_time() {
    let sandbox = Sandbox::new();
    sandbox.write("export.txt", "id,v\n1,01.02.2023 00:00:01\n");
    table(&sandbox, vec![("id", INTEGERS(&[1])), ("v", TIMES(&[1]))]);
    let ran = sandbox.diff("export.txt table.parquet -k id");
    let [day_first, month_first] = ["%d.%m", "%m.%d"].map(|start| format!("v=timestamp:{start}.%Y %H:%M:%S%.f"));
    assert!(ran.error().contains(&format!("--source-type '{day_first}' or --source-type '{month_first}'")));
    assert_eq!(sandbox.run(&["diff", "export.txt", "table.parquet", "--source-type", &day_first]).status, Some(0));
}

#[test]
fn integers_are_read_as_times_by_filters_and_zones_too() {
    let (sandbox, rows) = (Sandbox::new(), Vec::from_iter(ROWS));
    let digits = Vec::from_iter(ROWS.map(|n| 20_230_201_010_000 + n));
    sandbox.parquet("digits.parquet", vec![("id", INTEGERS(&rows)), ("v", INTEGERS(&digits))], Default::default());
    table(&sandbox, vec![("id", INTEGERS(&rows)), ("v", TIMES(&rows))]);
    let options = "--type v=timestamp:%Y%m%d%H%M%S --source-timezone +01:00 --where v>'2023-02-01T00:00:20'";
    let report = sandbox.diff(&format!("digits.parquet table.parquet -k id {options}")).report();
    assert_eq!((report["verdict"].as_str(), counts(&report)), (Some("same"), [8, 0, 0, 0]));
    assert!(!report.to_string().contains("type_unused"));
}

#[test]
fn a_type_for_the_wrong_side_is_warned_of() {
    let (sandbox, rows) = (Sandbox::new(), Vec::from_iter(ROWS));
    export(&sandbox, "id,v", |n| format!("{n},Y"));
    table(&sandbox, vec![("id", INTEGERS(&rows)), ("v", BOOLEANS(&rows))]);
    let ran = sandbox.diff("export.txt table.parquet -k id --target-type v=boolean:Y/N");
    assert_eq!(note(&ran.report(), "type_unused")["side"], "target");
    assert!(ran.stderr.contains("--source-type"), "{}", ran.stderr);
}

#[test]
fn the_index_that_pandas_writes_is_offered_to_be_ignored() {
    let (sandbox, rows) = (Sandbox::new(), Vec::from_iter(ROWS));
    export(&sandbox, ",id,v", |n| format!("{},{n},{n}", n - 1));
    table(&sandbox, ["id", "v", "__index_level_0__"].map(|name| (name, INTEGERS(&rows))).into());
    let (options, pasted) = paste(&sandbox, "export.txt table.parquet -k id");
    assert_eq!((&options[..], pasted["verdict"].as_str()), ("--ignore c1 --ignore __index_level_0__", Some("same")));
}

#[test]
fn loose_names_pair_columns_and_fields_and_find_them_for_options() {
    let (sandbox, rows) = (Sandbox::new(), Vec::from_iter(ROWS));
    let record = |name, rows| Arc::new(StructArray::try_from(vec![(name, INTEGERS(rows))]).unwrap()) as ArrayRef;
    let source = vec![("Order Id", INTEGERS(&rows)), ("to", record("zip-code", &rows))];
    sandbox.parquet("source.parquet", source, Default::default());
    table(&sandbox, vec![("order_id", INTEGERS(&rows)), ("to", record("ZipCode", &rows))]);
    let (options, pasted) = paste(&sandbox, "source.parquet table.parquet");
    assert_eq!((&options[..], pasted["verdict"].as_str()), ("--loose-names", Some("same")));
    assert!(sandbox.diff("source.parquet table.parquet -k order_id").error().contains("--loose-names"));

    let others = Vec::from_iter(ROWS.map(|n| n.max(2)));
    table(&sandbox, vec![("order_id", INTEGERS(&rows)), ("to", record("ZipCode", &others))]);
    assert_eq!(counts(&sandbox.diff("source.parquet table.parquet -k order_id --loose-names").report()), [27, 1, 0, 0]);
}
