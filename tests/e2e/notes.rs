//! The notes and warnings about rows, values and schemas, and the options that end a run early.

use crate::harness::{Sandbox, counts, note};
use arrow_array::{ArrayRef, Float64Array, Int32Array, Int64Array, StringArray};
use serde_json::json;
use std::sync::Arc;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let typed = |name: &str, column: &str, cells: ArrayRef| {
        sandbox.parquet(name, vec![("id", Arc::new(Int64Array::from(vec![1]))), (column, cells)], Default::default());
    };
    typed("long.parquet", "v", Arc::new(Int64Array::from(vec![5])));
    typed("int.parquet", "v", Arc::new(Int32Array::from(vec![5])));
    typed("double.parquet", "v", Arc::new(Float64Array::from(vec![5.0])));
    typed("string.parquet", "v", Arc::new(StringArray::from(vec!["5"])));
    typed("upper.parquet", " V", Arc::new(Int64Array::from(vec![5])));
    typed("date.parquet", "v", Arc::new(arrow_array::Date32Array::from(vec![20_812])));
    for (name, text) in [
        ("five", "1,5\n"),
        ("spelled", "1,5.00\n"),
        ("twice", "1,5\n1,5\n"),
        ("null", ",5\n"),
        ("empty", ""),
        ("slashed", "1,25/12/2026\n"),
    ] {
        sandbox.write(&format!("{name}.csv"), format!("id,v\n{text}"));
    }
    sandbox.write("more.csv", "id,v,w\n1,5,6\n");
    sandbox
}

#[test]
fn each_note_is_given_and_none_changes_the_verdict() {
    let sandbox = sandbox();
    let cases = [
        ("twice.csv twice.csv", "duplicated_keys", "warning", json!("source")),
        ("null.csv null.csv", "null_keys", "warning", json!("source")),
        ("empty.csv empty.csv", "no_rows", "warning", json!(null)),
        ("five.csv spelled.csv", "other_spellings", "note", json!(null)),
        ("long.parquet int.parquet", "narrower", "warning", json!("target")),
        ("int.parquet double.parquet", "retyped", "note", json!(null)),
        ("long.parquet string.parquet --schema common", "other_kind", "note", json!(null)),
        ("more.csv five.csv --schema common", "only_in_source", "note", json!("source")),
        ("five.csv more.csv --schema common", "only_in_target", "note", json!("target")),
        ("long.parquet upper.parquet", "paired_loosely", "note", json!(null)),
        ("long.parquet five.csv --schema strict", "untyped", "note", json!(null)),
        ("date.parquet slashed.csv", "date_order", "note", json!("target")),
        ("five.csv five.csv --fail-fast --manifest m.parquet", "fail_fast_off", "note", json!(null)),
    ];
    for (args, code, level, side) in cases {
        let report = sandbox.diff(&format!("{args} -k id")).report();
        assert_eq!(
            (&report["verdict"], &note(&report, code)["level"], &note(&report, code)["side"]),
            (&json!("same"), &json!(level), &side),
            "{args}"
        );
    }
    for name in ["spelled.csv", "int.parquet"] {
        sandbox.write(&format!("copy-{name}"), std::fs::read(sandbox.path(name)).unwrap());
        assert_eq!(sandbox.diff(&format!("{name} copy-{name} -k id")).report()["notes"], json!([]), "{name}");
    }
    assert!(!sandbox.diff("int.parquet double.parquet").stderr.contains("narrower"));
}

#[test]
fn fail_fast_fetches_only_its_samples() {
    let sandbox = Sandbox::new();
    for (name, by) in [("a.csv", 0), ("b.csv", 1)] {
        sandbox.write(name, (0..20_000).fold("id,v\n".to_owned(), |text, n| text + &format!("{n},{}\n", n + by)));
    }
    let report = sandbox.diff("a.csv b.csv -k id --max-diffs 1000 --fail-fast --buckets 8").report();
    assert_eq!((&report["verdict"], &report["complete"]), (&json!("different"), &json!(false)));
    assert!((1001..20_000).contains(&counts(&report)[1]));
    assert_eq!(report["samples"]["changed"].as_array().unwrap().len(), 10);
    assert_eq!(report["metrics"]["rows_fetched"], 20);
    // With a tolerance an unequal pair proves nothing.
    let report = sandbox.diff("a.csv b.csv -k id --tolerance 1 --fail-fast").report();
    assert_eq!((&report["verdict"], &report["complete"]), (&json!("same"), &json!(true)));
}

#[test]
fn a_json_field_that_first_comes_late_is_known_to_every_option() {
    let sandbox = Sandbox::new();
    let early = (0..30_000).fold(String::new(), |text, n| text + &format!("{{\"id\":{n},\"pad\":\"{n:040}\"}}\n"));
    sandbox.write("late.jsonl", format!("{early}{{\"id\":-1,\"v\":1}}\n"));
    sandbox.write("changed.jsonl", format!("{early}{{\"id\":-1,\"v\":2}}\n"));
    sandbox.write("first.jsonl", format!("{{\"id\":-1,\"v\":1}}\n{early}"));
    for (args, verdict) in [
        ("changed.jsonl", "different"),
        ("changed.jsonl --ignore v", "same"),
        ("changed.jsonl --tolerance v=1", "same"),
        ("changed.jsonl --where v=1", "different"),
        ("first.jsonl --fail-fast", "same"),
    ] {
        assert_eq!(sandbox.diff(&format!("late.jsonl {args} -k id")).report()["verdict"], verdict, "{args}");
    }
    assert_eq!(sandbox.run(&["schema", "late.jsonl", "first.jsonl"]).status, Some(0));
    assert!(sandbox.diff("late.jsonl first.jsonl -k id --ignore w").error().contains("`w`"));
}

#[test]
fn an_option_that_cannot_apply_is_refused() {
    let sandbox = sandbox();
    for (args, says) in [
        ("--tolerance id=1", "keys take no"),
        ("--tolerance v=1s", "holds numbers"),
        ("--ignore id", "is a key"),
        ("--type v=date:%H", "%H"),
    ] {
        assert!(sandbox.diff(&format!("long.parquet long.parquet -k id {args}")).error().contains(says), "{args}");
    }
}
