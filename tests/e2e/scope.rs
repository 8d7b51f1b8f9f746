//! A "same" says what it does not cover, and warns where it may mean less than it seems to.

use crate::harness::{Sandbox, counts, note};
use arrow_array::{Array, ArrayRef, Int64Array, StructArray};
use serde_json::{Value, json};
use std::sync::Arc;

fn people() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,email,pay\n1,ada@x.org,10\n2,bo@x.org,20\n007,cy@x.org,30\n");
    sandbox.write("b.csv", "id,email,pay,gone\n1,ada@x.org,10,false\n2,bo@x.org,20,true\n007,cy@x.org,31,false\n");
    sandbox
}

fn has_note(report: &Value, code: &str) -> bool {
    report["notes"].as_array().unwrap().iter().any(|note| note["code"] == code)
}

/// The terminal report, the JSON, the page, the summary and standard error.
fn outputs(sandbox: &Sandbox, args: &[&str]) -> [String; 5] {
    let named = ["diff", "a.csv", "b.csv", "-k", "id", "--json", "json", "--html", "html", "--summary", "summary"];
    let ran = sandbox.run(&[&named, args].concat());
    let [json, html, summary] =
        ["json", "html", "summary"].map(|name| std::fs::read_to_string(sandbox.path(name)).unwrap_or_default());
    [ran.stdout, json, html, summary, ran.stderr]
}

#[test]
fn every_output_states_the_scope() {
    let args = ["--ignore", "gone", "--where", "email <> 'x'", "--tolerance", "pay=1.25", "--max-diffs", "0"];
    let [terminal, json, page, summary, _] = outputs(&people(), &args);
    assert_eq!(
        serde_json::from_str::<Value>(&json).unwrap()["scope"],
        json!({
            "exact": false, "columns_left_out": ["gone"], "filters": ["--where \"email <> 'x'\""],
            "rules": ["--tolerance pay=1.25", "--max-diffs 0"], "tables": {"source": null, "target": null},
        })
    );
    let header = page.split_once("<header").unwrap().1.split_once("</header>").unwrap().0;
    for text in [&terminal, header, &summary] {
        assert!(["limited scope", "gone", "--where", "pay=1.25"].iter().all(|part| text.contains(part)), "{text}");
    }
    assert!(outputs(&people(), &["--columns", "id"])[0].starts_with("SAME  all 3 rows match, on the key alone"));
    assert!(outputs(&people(), &["--ignore", "gone", "--where", "pay > 99"])[0].contains("nothing was compared"));
}

#[test]
fn a_masked_columns_values_are_in_no_output() {
    let typed = [
        ["--where", "id <> 4711 AND email NOT IN ('wexford')"],
        ["--quiet", "--target-where=id <> 4711 AND email <> 'wexford'"],
        ["--expect", r#"email=recode:{"wexford":"x"}"#],
        ["--where", "email = 'wexford' AND"],
        ["--where", "email = 'wexford"],
        ["--where", "email LIKE 'wexford%'"],
        ["--where", "email = \"wexford\""],
        ["--expect", "email=recode:{wexford:x}"],
    ];
    for args in typed {
        let all = outputs(&people(), &[&args[..], &["--mask", "email"]].concat());
        assert!(all[1].contains("--") && !all.concat().contains("wexford"), "{all:?}");
        assert_eq!(all[1].contains("4711"), args[1].contains("4711"));
    }
}

#[test]
fn a_side_has_conditions_of_its_own() {
    let report =
        people().diff("a.csv b.csv -k id --ignore gone --target-where gone=false --source-where pay<30").report();
    assert_eq!(counts(&report), [1, 0, 1, 1]);
    assert!(people().diff("a.csv b.csv --source-where gone=false").error().contains("--source-where"));
}

#[test]
fn too_few_rows_are_an_error() {
    assert_eq!(people().diff("a.csv b.csv -k id --min-rows 3").status, Some(1));
    let ran = people().diff("a.csv b.csv -k id --min-rows 3 --target-where gone=false --fail-fast");
    assert!(ran.error().contains("the target, b.csv, has 2 rows after --where") && !ran.error().contains("source"));
}

#[test]
fn text_that_a_filter_cannot_read_is_warned_of() {
    let sandbox = people();
    sandbox.write("parts/n=1/a.csv", "v\n1\n").write("parts/n=x/a.csv", "v\n2\n");
    for args in [
        "a.csv b.csv -k id --where id>0",
        "a.csv b.csv --where id=1OR(id=2)OR(id=5)OR(id=7)",
        "parts parts --where n>0",
    ] {
        let report = sandbox.diff(args).report();
        assert!(note(&report, "where_unread")["text"].as_str().unwrap().contains("left out 1 row of the source"));
    }
    for args in ["--where id>0 --type id=number", "--where id>0 --where pay<30", "--where id<>1", "--where email='12'"]
    {
        assert!(!has_note(&sandbox.diff(&format!("a.csv b.csv -k id {args}")).report(), "where_unread"), "{args}");
    }
}

#[test]
fn a_table_compared_with_itself_is_warned_of() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a.csv", "v\n1\n").write("u/a.csv", "v\n1\n");
    std::os::unix::fs::symlink(sandbox.path("t"), sandbox.path("link")).unwrap();
    for (tables, same) in [("t t", true), ("t ./t/", true), ("t link", true), ("t/*.csv t/a.csv", true), ("t u", false)]
    {
        assert_eq!(has_note(&sandbox.diff(tables).report(), "same_input"), same, "{tables}");
    }
}

#[test]
fn a_fraction_of_an_epoch_second_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,at\n1,5.25\n2,-0.5\n3,7.50\n").write("b.csv", "id,at\n1,5.75\n2,0.5\n3,7.5\n");
    assert_eq!(counts(&sandbox.diff("a.csv b.csv -k id --type at=timestamp:%s%.f").report()), [1, 2, 0, 0]);
}

#[test]
fn deeply_nested_rows_that_differ_are_compared() {
    let write = |sandbox: &Sandbox, name: &str, value: i64| {
        let ints = |value| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
        let nest = |inner: ArrayRef, _| {
            let field = arrow_schema::Field::new("f", inner.data_type().clone(), true);
            Arc::new(StructArray::from(vec![(Arc::new(field), inner)])) as ArrayRef
        };
        sandbox.parquet(name, vec![("id", ints(1)), ("v", (0..120).fold(ints(value), nest))], Default::default());
    };
    let compare = move || {
        let sandbox = Sandbox::new();
        write(&sandbox, "a", 1);
        write(&sandbox, "b", 2);
        ["", "--manifest m.parquet"].map(|args| counts(&sandbox.diff(&format!("a b -k id {args}")).report()))
    };
    // The Parquet writer recurses.
    let compared = std::thread::Builder::new().stack_size(64 << 20).spawn(compare).unwrap().join().unwrap();
    assert_eq!(compared, [[0, 1, 0, 0]; 2]);
}

#[test]
fn a_note_hides_the_masked_folder_and_keeps_its_words() {
    let sandbox = Sandbox::new();
    sandbox.write("t/city=Oslo/a.csv", "id,v\n1,2\n").write("t/city=Rome/a.csv", "id;v\n2;3\n");
    let notes = sandbox.diff("t t --mask city").report()["notes"].to_string();
    assert!(notes.contains("in city=***/a.csv, ") && !notes.contains("Rome") && !notes.contains("Oslo"), "{notes}");
}
