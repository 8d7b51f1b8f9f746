//! CSV and JSON files as people save them: what is detected, what is said about it, and what is refused.

use crate::harness::{Ran, Sandbox, counts, note};
use std::io::Write;
use std::process::Stdio;

const CLEAN: &str = "id,name,amount\n1,\"Zoë \"\"Z\"\"\",1.5\n2,,-2.25\n";

fn against_clean(bytes: impl AsRef<[u8]>, options: &str) -> Ran {
    Sandbox::new().write("clean.csv", CLEAN).write("saved.csv", bytes).diff(&format!("clean.csv saved.csv {options}"))
}

#[test]
fn what_is_detected_is_noted_and_changes_no_row() {
    let files: [(&str, Vec<u8>); 9] = [
        ("delimiter", CLEAN.replace(',', "\t").into()),
        ("encoding", CLEAN.chars().map(|letter| letter as u8).collect()),
        ("bom", format!("\u{feff}{CLEAN}").into()),
        ("line_ends", CLEAN.replace('\n', "\r").into()),
        ("escape", CLEAN.replace("\"\"Z\"\"", "\\\"Z\\\"").into()),
        ("title_rows", format!("Balances\n\n{CLEAN}").into()),
        ("decimal_comma", CLEAN.replace(',', ";").replace('.', ",").into()),
        ("trailing_delimiter", CLEAN.replace('\n', ",\n").into()),
        ("all_quoted", "\"id\",\"name\",\"amount\"\n\"1\",\"Zoë \"\"Z\"\"\",\"1.5\"\n\"2\",\"\",\"-2.25\"\n".into()),
    ];
    for (code, bytes) in files {
        let report = against_clean(bytes, "--key id").report();
        assert_eq!((&report["verdict"], counts(&report)), (&"same".into(), [2, 0, 0, 0]), "{code}");
        let note = note(&report, code);
        assert_eq!((&note["level"], &note["side"]), (&"note".into(), &"target".into()), "{code}");
    }
}

#[test]
fn a_column_with_no_name_is_still_a_column() {
    let report = against_clean(",id,name,amount\n0,2,,-2.25\n", "--key id").report();
    note(&report, "unnamed_column");
    assert_eq!(report["schema"]["only_in_target"], serde_json::json!(["c1"]));
}

#[test]
fn a_comma_that_may_part_thousands_is_warned_of_and_not_guessed() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id;v\n1;1,000\n").write("b.csv", "id,v\n1,1\n");
    let ran = sandbox.diff("a.csv b.csv --key id");
    assert_eq!(counts(&ran.report()), [0, 1, 0, 0]);
    assert_eq!(note(&ran.report(), "decimal_doubtful")["level"], "warning");
    assert!(ran.stderr.contains("--source-decimal"), "{}", ran.stderr);
    assert_eq!(counts(&sandbox.diff("a.csv b.csv --key id --source-decimal ,").report()), [1, 0, 0, 0]);
}

#[test]
fn names_for_a_file_with_a_header_are_warned_of() {
    let report = against_clean(CLEAN, "--target-names a,b,c").report();
    assert_eq!(note(&report, "names_unused")["level"], "warning");
}

#[test]
fn options_of_other_kinds_of_table_are_refused() {
    for option in ["version", "table", "query"] {
        let ran = against_clean(CLEAN, &format!("--target-{option} 1"));
        assert!(ran.error().contains(&format!("--target-{option} does not apply to saved.csv")), "{}", ran.stderr);
    }
}

#[test]
fn a_pipe_is_read_once_and_named_as_it_was_typed() {
    let sandbox = Sandbox::new();
    sandbox.write("clean.csv", CLEAN);
    let piped = |text: &str| -> Ran {
        let mut command = sandbox.command(&["diff", "clean.csv", "/dev/stdin", "--key", "id", "--json", "-"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    };
    assert_eq!(counts(&piped(&CLEAN.replace("1.5", "9")).report()), [1, 1, 0, 0]);
    assert!(piped("id,name,amount\n1\n").error().contains("/dev/stdin: line 2"));
}

/// Each cell holds lines that read as rows, so the start of a split cannot be guessed.
#[test]
fn rows_inside_a_cell_are_never_taken_for_rows() {
    let cell = "7,looks like a row\n".repeat(2000);
    let rows: String = (0..60).map(|id| format!("{id},\"{cell}\"\n")).collect();
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", format!("id,v\n{rows}"))
        .write("b.csv", format!("id,v\n{}", rows.replace("41,\"7", "41,\"8")));
    assert_eq!(counts(&sandbox.diff("a.csv b.csv --key id --threads 4").report()), [59, 1, 0, 0]);
    sandbox.write("b.csv", format!("id,v\n{rows}short\n"));
    assert!(sandbox.diff("a.csv b.csv --key id --threads 4").error().contains("b.csv: line 120062:"));
}

#[test]
fn a_json_field_that_appears_late_is_compared() {
    let rows: String = (0..1200).map(|id| format!("{{\"id\":{id},\"pad\":\"{}\"}}\n", "x".repeat(1000))).collect();
    let sandbox = Sandbox::new();
    sandbox
        .write("a.jsonl", format!("{rows}{{\"id\":-1,\"late\":1}}"))
        .write("b.jsonl", format!("{rows}{{\"id\":-1,\"late\":2}}"));
    let report = sandbox.diff("a.jsonl b.jsonl --key id").report();
    assert_eq!((counts(&report), &report["columns"]["late"]["changed"]), ([1200, 1, 0, 0], &1.into()));
}

#[test]
fn a_partition_that_cannot_pass_the_filter_is_not_scanned() {
    let sandbox = Sandbox::new();
    sandbox.write("t/day=01/a.csv", "id,v\n1,x\n").write("t/day=02/a.csv", "id,v\nragged\n");
    assert_eq!(counts(&sandbox.diff("t t --where day<2").report()), [1, 0, 0, 0]);
    assert!(sandbox.diff("t t --where day<3").error().contains("day=02/a.csv: line 2"));
}

#[test]
fn an_empty_null_spelling_keeps_quoted_empty_cells_as_strings() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "\"id\",\"v\"\n\"1\",\"\"\n").write("b.csv", "id,v\n1,\n");
    assert_eq!(sandbox.run(&["diff", "a.csv", "b.csv"]).status, Some(0));
    assert_eq!(sandbox.run(&["diff", "a.csv", "b.csv", "--source-null", ""]).status, Some(1));
}

#[test]
fn a_part_in_another_format_is_named_wherever_it_sorts() {
    let sandbox = Sandbox::new();
    let ids = std::sync::Arc::new(arrow_array::Int64Array::from(vec![1]));
    sandbox.parquet("t/a", vec![("id", ids)], Default::default()).write("t/b", b"ORC\x0a\x03 and its stripes");
    assert!(sandbox.diff("t t").error().contains("t/b is not Parquet: it is ORC"));
}

#[test]
fn rows_that_pass_for_a_title_never_hide_a_difference() {
    for text in [
        "genres\nDrama\nA|B|C\nD|E|F\n",
        "email\nDrama@x\n\nb@x;c@x\nd@x;e@x\n",
        "region,sales,,\nDrama,10,,\n,,,\nproduct,qty,price,tax\npen,1,2,3\n",
        "id,name\n1,Drama\nx,y,z,w\n1,2,3,4\n",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", text).write("b.csv", text.replace("Drama", "Comedy"));
        assert!(sandbox.diff("a.csv b.csv").error().contains("--skip-rows 0"), "{text}");
        assert_eq!(sandbox.diff("a.csv a.csv").report()["verdict"], "same", "{text}");
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", format!("Sales\nin May\n\n{CLEAN}")).write("b.csv", format!("Sales\nin June\n\n{CLEAN}"));
    assert_eq!(note(&sandbox.diff("a.csv b.csv").report(), "titles_differ")["level"], "warning");
    let report = against_clean(format!("from,May\nto,June\n\n{CLEAN}"), "").report();
    assert_eq!((counts(&report), &note(&report, "title_doubtful")["side"]), ([2, 0, 0, 0], &"target".into()));
}

#[test]
fn a_pattern_keeps_all_that_it_reads() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "t\n20261231T23:59:59.600\n").write("b.csv", "t\n20261231T23:59:60.600\n");
    sandbox.write("c.csv", "t\n20261231T23:59:59.6\n");
    let typed = |files: &str, pattern: &str| sandbox.diff(&format!("{files} --type t=timestamp:{pattern}"));
    assert_eq!(typed("a.csv b.csv", "%Y%m%dT%H:%M:%S%.f").report()["verdict"], "different");
    assert_eq!(typed("a.csv c.csv", "%Y%m%dT%H:%M:%S%.f").report()["verdict"], "same");
    assert!(typed("a.csv b.csv", "%Y%m%dT%H:%m").error().contains("twice"));
    assert!(typed("a.csv b.csv", "%FT%M:%S").error().contains("no hour"));
}

#[test]
fn a_masked_partition_is_not_named_in_a_note_or_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("t/who=Ann Lee/a.csv", "id;v\n1;2\n").write("t/who=Bo/a.csv", "id,v\n2,2\n");
    for hide in ["--mask v,who", "--samples 0"] {
        let ran = sandbox.diff(&format!("t t {hide}"));
        assert!(note(&ran.report(), "delimiter")["text"].as_str().unwrap().starts_with("in who=***/a.csv, "));
        assert!(!ran.stdout.contains("Ann"));
    }
    sandbox.write("t/who=Bo/a.csv", "id,v\n2\n");
    assert!(sandbox.diff("t t --mask who").error().contains("t/who=***/a.csv"));
}

#[test]
fn a_usage_error_leaves_no_earlier_verdict_and_spares_what_may_be_a_table() {
    let sandbox = Sandbox::new();
    sandbox.write("a.json", "{\"id\":1}").write("b.json", "{\"id\":1}");
    let read = |name: &str| std::fs::read_to_string(sandbox.path(name)).unwrap_or_default();
    for mistake in ["--threads=many", "--colums"] {
        assert_eq!(sandbox.run(&["diff", "a.json", "b.json", "--json", "r.json", "--html=r.html"]).status, Some(0));
        sandbox.run(&["diff", "a.json", "b.json", mistake, "--json", "r.json", "--html=r.html"]).error();
        assert!(read("r.json").contains("bad_input") && !read("r.json").contains("verdict"));
        assert!(!sandbox.path("r.html").exists());
    }
    sandbox.run(&["diff", "--json", "a.json", "b.json"]).error();
    sandbox.run(&["diff", "--json", "a.json", "b.json", "--colums", "id"]).error();
    assert_eq!(read("a.json"), "{\"id\":1}");
}

#[test]
fn the_manifest_holds_a_json_string_without_its_quotes() {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", r#"{"id":"k","v":"\u00e9"}"#).write("b.jsonl", r#"{"id":"k","v":["x"]}"#);
    sandbox.diff("a.jsonl b.jsonl -k id --manifest m.parquet").report();
    let manifest = SerializedFileReader::new(std::fs::File::open(sandbox.path("m.parquet")).unwrap()).unwrap();
    let row = manifest.get_row_iter(None).unwrap().next().unwrap().unwrap().to_string();
    assert!(row.contains(r#"key: {id: "k"}"#) && row.ends_with(r#"source: {v: "é"}, target: {v: "["x"]"}}"#), "{row}");
}
