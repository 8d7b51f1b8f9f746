//! `--keys-from`, `--accept` and `--settle` on files. Whole runs without them are the model.

use crate::harness::{Sandbox, counts, note};
use arrow_array::{ArrayRef, DurationMillisecondArray, DurationSecondArray, Float64Array, Int64Array};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

/// Two key columns, which may be NULL, and a value.
type Row = [String; 3];

fn draw(random: &mut fastrand::Rng) -> Row {
    let shop = ["", "a", "A", "a long name of a shop"][random.usize(..4)];
    [shop.into(), random.u8(..12).to_string(), random.u8(..3).to_string()]
}

fn damaged(rows: &[Row], random: &mut fastrand::Rng) -> Vec<Row> {
    let fate = |row: &Row| match random.u8(..12) {
        0 => vec![],
        1 => vec![row.clone(), row.clone()],
        2 => vec![row.clone(), draw(random)],
        3 => vec![[row[0].clone(), row[1].clone(), random.u8(..3).to_string()]],
        _ => vec![row.clone()],
    };
    rows.iter().flat_map(fate).collect()
}

fn csv<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    rows.into_iter().fold("shop,line,v\n".into(), |text, row| text + &row.join(",") + "\n")
}

/// Every differing row that a report shows.
fn shown(report: &Value) -> Vec<String> {
    let of = |status| report["samples"][status].as_array().unwrap().iter().map(move |row| format!("{status} {row}"));
    let mut rows: Vec<_> = ["changed", "missing", "extra"].into_iter().flat_map(of).collect();
    rows.sort();
    rows
}

#[test]
fn listed_keys_give_the_report_of_tables_that_hold_no_others() {
    for seed in 0..12 {
        let (sandbox, random) = (Sandbox::new(), &mut fastrand::Rng::with_seed(seed));
        let source = Vec::from_iter((0..50).map(|_| draw(random)));
        let (target, list) = (damaged(&source, random), Vec::from_iter((0..seed * 3).map(|_| draw(random))));
        let is_listed = |row: &&Row| list.iter().any(|key| key[..2] == row[..2]);
        sandbox.write("s.csv", csv(&source)).write("t.csv", csv(&target)).write("keys.csv", csv(&list));
        sandbox.write("only/s.csv", csv(source.iter().filter(is_listed)));
        sandbox.write("only/t.csv", csv(target.iter().filter(is_listed)));
        let options = format!("-k shop,line --samples 999 --buckets {}", 1 + seed % 5);
        let found = sandbox.diff(&format!("s.csv t.csv {options} --keys-from keys.csv")).report();
        let wanted = sandbox.diff(&format!("only/s.csv only/t.csv {options}")).report();
        for field in ["verdict", "rows", "keys", "samples", "locations"] {
            assert_eq!(found[field], wanted[field], "seed {seed}");
        }
        let is_absent = |key: &Row| source.iter().chain(&target).all(|row| row[..2] != key[..2]);
        assert_eq!(found["notes"].to_string().contains("keys_absent"), list.iter().any(is_absent), "seed {seed}");
        assert_eq!(found["scope"]["filters"], json!(["--keys-from keys.csv"]));
    }
}

#[test]
fn each_known_difference_accepts_one_row_like_it() {
    for seed in 0..12 {
        let (sandbox, random) = (Sandbox::new(), &mut fastrand::Rng::with_seed(seed));
        let source = Vec::from_iter((0..50).map(|_| draw(random)));
        let then = damaged(&source, random);
        sandbox
            .write("s.csv", csv(&source))
            .write("then.csv", csv(&then))
            .write("now.csv", csv(&damaged(&then, random)));
        let options = format!("-k shop,line --samples 999 --buckets {}", 1 + seed % 5);
        let mut known = shown(&sandbox.diff(&format!("s.csv then.csv {options} --manifest known")).report());
        let plain = sandbox.diff(&format!("s.csv now.csv {options}")).report();
        let (mut new, listed) = (shown(&plain), known.len());
        new.retain(|row| known.iter().position(|known| known == row).map(|at| known.remove(at)).is_none());

        let found = sandbox.diff(&format!("s.csv now.csv {options} --accept known --manifest all.parquet")).report();
        assert_eq!((shown(&found), counts(&found)), (new, counts(&plain)), "seed {seed}");
        assert_eq!(found["rows"]["accepted"], listed - known.len());
        assert_eq!(found["notes"].to_string().contains("accepted_gone"), !known.is_empty());
        let again = sandbox.diff(&format!("s.csv now.csv {options} --accept all.parquet --fail-fast"));
        assert_eq!((again.status, &again.report()["verdict"]), (Some(0), &json!("within_threshold")));
    }
}

#[test]
fn a_manifest_of_the_first_release_serves_both() {
    let (sandbox, root) = (Sandbox::new(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")));
    for (name, path) in [
        ("s.csv", "examples/before.csv"),
        ("t.csv", "examples/after.csv"),
        ("m.parquet", "tests/format-1/manifest.parquet"),
    ] {
        sandbox.write(name, std::fs::read(root.join(path)).unwrap());
    }
    let accepted = sandbox.diff("s.csv t.csv -k order_id --accept m.parquet").report();
    assert_eq!((&accepted["verdict"], &accepted["rows"]["accepted"]), (&json!("within_threshold"), &json!(21)));
    assert_eq!(counts(&sandbox.diff("s.csv t.csv -k order_id --keys-from m.parquet").report()), [0, 19, 1, 1]);
}

#[test]
fn a_manifest_is_read_back_under_the_options_of_its_sides() {
    let json =
        |id: &str, zip: &str, n: &str| format!("{{\"id\":{id},\"zip\":{zip},\"n\":{n},\"d\":{{\"a\":[{n}]}}}}\n");
    let pairs = [
        (
            "jsonl",
            json("\"1\"", "\"10115\"", "1") + &json("\"2\"", "\"x\"", "2"),
            json("\"1\"", "10115", "1.5") + &json("\"3\"", "7", "3"),
            "",
        ),
        ("csv", "id,v\n1,5\n2,6\n".into(), "id,v\n100,501\n1,7\n".into(), "--expect id=times:100 --expect v=times:100"),
        ("csv", "id,v\n A ,1\nb,2\n".into(), "id,v\na,3\nC,4\n".into(), "--normalize id=trim,lower"),
        (
            "csv",
            "id;v\n25.12.2026 10:00;1,5\n26.12.2026 10:00;2,5\n".into(),
            "id,v\n2026-12-25T09:00:00Z,1.6\n2026-12-26T10:00:00Z,2.5\n".into(),
            "--source-type 'id=timestamp:%d.%m.%Y %H:%M' --source-timezone Europe/Berlin",
        ),
    ];
    for (format, source, target, options) in pairs {
        let (sandbox, tables) = (Sandbox::new(), format!("s.{format} t.{format} -k id {options}"));
        sandbox.write(&format!("s.{format}"), source).write(&format!("t.{format}"), target);
        assert_eq!(
            counts(&sandbox.pasted(&format!("{tables} --manifest m.parquet")).report()),
            [0, 1, 1, 1],
            "{tables}"
        );
        assert_eq!(sandbox.pasted(&format!("{tables} --accept m.parquet")).report()["rows"]["accepted"], 3, "{tables}");
        assert_eq!(
            counts(&sandbox.pasted(&format!("{tables} --keys-from m.parquet")).report()),
            [0, 1, 1, 1],
            "{tables}"
        );
    }
}

#[test]
fn no_listed_key_is_lost_to_its_spelling() {
    let (sandbox, plain) = (Sandbox::new(), WriterProperties::default);
    let again = |tables: &str| {
        let first = counts(&sandbox.diff(&format!("{tables} --manifest m.parquet")).report());
        assert_eq!(counts(&sandbox.diff(&format!("{tables} --keys-from m.parquet")).report())[1..], first[1..]);
        first
    };
    let rows =
        |v| format!("{{\"a\":1,\"b\":1,\"v\":1}}\n{{\"a\":2,\"b\":2,\"v\":1}}\n{{\"a\":\"3\",\"b\":3,\"v\":{v}}}\n");
    sandbox.write("s.jsonl", rows(1)).write("t.jsonl", rows(2));
    assert_eq!(again("s.jsonl t.jsonl -k a,b"), [2, 1, 0, 0]);
    sandbox.parquet("s.parquet", vec![("k", Arc::new(DurationMillisecondArray::from(vec![1000, 5])))], plain());
    sandbox.parquet("t.parquet", vec![("k", Arc::new(DurationSecondArray::from(vec![1, 7])))], plain());
    assert_eq!(again("s.parquet t.parquet -k k"), [1, 0, 1, 1]);

    sandbox.write("s.csv", "k,v\n2,1\n3.0,1\n4.50,1\n").write("t.csv", "k,v\n2,2\n3.0,2\n4.50,2\n");
    let listed = |keys: Vec<f64>, options: &str| {
        sandbox.parquet("keys.parquet", vec![("k", Arc::new(Float64Array::from(keys)))], plain());
        sandbox.diff(&format!("s.csv t.csv -k k --keys-from keys.parquet {options}"))
    };
    assert_eq!(counts(&listed(vec![2.0, 3.0], "").report()), [0, 2, 0, 0]);
    assert!(listed(vec![4.5], "").error().contains("--type"));
    assert_eq!(counts(&listed(vec![4.5], "--type k=number").report()), [0, 1, 0, 0]);
}

#[test]
fn a_short_list_leaves_most_of_a_file_unread() {
    let (sandbox, numbers) = (Sandbox::new(), || Arc::new(Int64Array::from_iter_values(0..100_000)) as ArrayRef);
    for name in ["s.parquet", "t.parquet"] {
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2_000)).build();
        sandbox.parquet(name, vec![("id", numbers()), ("v", numbers())], properties);
    }
    sandbox.write("keys.csv", "\u{feff}why;ID\r\nlate;7\r\nlost;99999\r\n");
    let [whole, listed] =
        ["", "--keys-from keys.csv"].map(|list| sandbox.diff(&format!("s.parquet t.parquet -k id {list}")).report());
    let bytes = |report: &Value| report["metrics"]["bytes_read"].as_u64().unwrap();
    assert!(counts(&listed) == [2, 0, 0, 0] && bytes(&listed) * 5 < bytes(&whole), "{}", listed["metrics"]);
}

#[test]
fn a_list_that_cannot_serve_is_refused_and_none_is_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write("s.csv", "id,v\n1,1\n2,2\n").write("t.csv", "id,v\n1,2\n2,2\n").write("bare.csv", "1\n2\n");
    let run = |options: &str| sandbox.diff(&format!("s.csv t.csv -k id {options}"));
    for options in ["--manifest m.parquet", "--manifest cut", "--manifest masked.parquet --mask id"] {
        run(options).report();
    }
    std::fs::remove_file(sandbox.path("cut/_SUCCESS")).unwrap();
    for (options, cause) in [
        ("--keys-from bare.csv", "header"),
        ("--keys-from nowhere.csv", "nowhere.csv"),
        ("--keys-from cut", "_SUCCESS"),
        ("--keys-from masked.parquet", "--mask"),
        ("--accept s.csv", "not a manifest"),
        ("--keys-from m.parquet --min-rows 2", "after --keys-from"),
        ("--keys-from m.parquet --manifest ./m.parquet", "another name"),
    ] {
        assert!(run(options).error().contains(cause), "{options}");
    }
    assert_eq!(run("--accept m.parquet").status, Some(0));
    assert!(sandbox.diff("s.csv t.csv --by-position --settle 1s").error().contains("--settle needs --key"));
}

/// Runs `--settle`, and gives the files their next contents each time that a round has seen the last.
fn settled(options: &str, states: &[[&str; 2]]) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    let put = |state: &[&str; 2]| {
        for (name, rows) in ["s.csv", "t.csv"].into_iter().zip(state) {
            sandbox.write("next", format!("id,v\n{}\n", rows.replace(' ', "\n")));
            std::fs::rename(sandbox.path("next"), sandbox.path(name)).unwrap();
        }
    };
    put(&states[0]);
    let line = format!("diff s.csv t.csv -k id --json - --log-level info {options}");
    let mut child = sandbox.command(&Vec::from_iter(line.split_whitespace())).spawn().unwrap();
    let mut rounds =
        BufReader::new(child.stderr.take().unwrap()).lines().filter(|line| line.as_ref().unwrap().contains("settling"));
    for state in &states[1..] {
        // The first may have begun before the files were replaced.
        rounds.nth(1).unwrap().unwrap();
        put(state);
    }
    rounds.count();
    let mut report = String::new();
    child.stdout.take().unwrap().read_to_string(&mut report).unwrap();
    child.wait().unwrap();
    (sandbox, serde_json::from_str(&report).unwrap())
}

#[test]
fn a_key_settles_on_what_the_source_held_in_an_earlier_read() {
    // 1 is always a step behind, 2 arrives, 3 is deleted late, and 4 is within the tolerance.
    let states = [["1,20 2,20 4,40", "1,10 3,30 4,41"], ["1,30 2,20 4,40", "1,20 2,20 4,41"]];
    let (_, report) = settled("--settle 2min --tolerance 1 --mask id", &states);
    assert_eq!((&report["verdict"], counts(&report), shown(&report)), (&json!("settled"), [1, 1, 1, 1], vec![]));
    assert_eq!([&report["settle"]["settled"], &report["scope"]["rules"][1]], [&json!(3), &json!("--settle 2min")]);
}

#[test]
fn lag_beside_an_accepted_row_is_within_the_threshold() {
    let known = Sandbox::new();
    known.write("s.csv", "id,v\n1,1\n").write("t.csv", "id,v\n1,9\n").diff("s.csv t.csv -k id --manifest m.parquet");
    let options = format!("--settle 2min --accept {}", known.path("m.parquet").display());
    // The known difference is there from the start, or is what a late row turns into.
    for late in ["1,9", "2,2"] {
        let (_, report) = settled(&options, &[["1,1 2,2", late], ["1,1 2,2", "1,9 2,2"]]);
        assert_eq!(report["verdict"], "within_threshold");
    }
}

#[test]
fn only_the_keys_that_never_settled_are_shown_as_last_read() {
    // 1 is stuck, 2 moves from one wrong value to another, 3 settles, 4 stays doubled, and 5 differs only later.
    let states = [["1,1 2,2 3,3 4,4 5,5", "1,9 2,8 4,4 4,4 5,5"], ["1,1 2,2 3,3 4,4 5,5", "1,9 2,7 3,3 4,4 4,4 5,6"]];
    let (sandbox, report) = settled("--settle 3s --manifest left.parquet", &states);
    assert_eq!((&report["verdict"], counts(&report)), (&json!("different"), [2, 2, 1, 1]));
    assert_eq!(["settled", "moving", "stuck"].map(|count| &report["settle"][count]), [1, 1, 2]);
    assert_eq!((shown(&report).len(), &report["samples"]["changed"][1]["cells"]["v"]["target"]), (3, &json!("7")));
    let rest = sandbox.diff("s.csv t.csv -k id --accept left.parquet --settle 0").report();
    assert_eq!([&rest["rows"]["accepted"], &rest["settle"]["stuck"], &rest["settle"]["rounds"]], [3, 1, 1]);
    assert!(note(&rest, "duplicated_keys")["side"] == "target" && rest["verdict"] == "different");
}
