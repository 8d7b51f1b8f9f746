//! Files that must be refused, with the place and the remedy.

use super::*;

#[track_caller]
fn refused(read: Result<Read>, message: &str, hint: &str) {
    let error = read.map(|read| read.rows.len()).unwrap_err();
    assert!(error.to_string().contains(message) && error.remedy.as_ref().unwrap().contains(hint), "{error:?}");
}

#[test]
fn a_broken_row_is_named_by_its_line() {
    for split_bytes in [5, 1 << 20] {
        let read =
            |row: &str| Run { split_bytes, ..Run::default() }.file("t.csv", format!("a,b\n1,\"x\ny\"\n\n{row}\n3,4\n"));
        refused(read("2"), "t.csv: line 5: the row has 1 cell, and 2 are expected", "--source-delimiter");
        refused(read("2,3,4"), "line 5: the row has 3 cells", "--source-delimiter");
        refused(read("2\n3"), "line 5: the row has 1 cell", "--source-delimiter");
        refused(read("2,\"x"), "line 5: a quote is never closed", "--source-quote none");
        refused(read("2,\"x\n3,\"y\""), "line 5: a quote is not closed", "--source-escape");
    }
}

#[test]
fn broken_json_is_named_by_its_line() {
    let read = |text: &str| Run::default().file("t.json", text);
    refused(read("{\"a\":1}\n{\"a\":2\n{\"a\":3}"), "t.json: line 2: the text is not valid JSON", "mend");
    refused(read("{\"a\":1}\n{\"a\":"), "line 2: the JSON is cut short", "again");
    refused(read("[{\"a\":1},\n{\"a\":2}"), "line 2: the JSON is cut short", "again");
    refused(read("[{\"a\":1}]\n[]"), "line 2: the text is not valid JSON", "mend");
    refused(read("[1]"), "not a JSON object", "object");
    refused(read("{\"a\":1,\"\\u0061\":2}"), "two fields named `a`", "rename");
    refused(read(&format!("{{\"a\":{}", "[".repeat(9999))), "128 levels", "flatten");
}

#[test]
fn what_contradicts_the_head_is_not_misread() {
    let long = "x".repeat(2000);
    let read = |header: &str, row: &str, late: &[u8]| {
        Run::default()
            .file("t.csv", [header.as_bytes(), past_the_head(&row.replace('x', &long)).as_bytes(), late].concat())
    };
    refused(read("a,b\n", "1,x\n", b"2,\xe9\n"), "line 526: the text is not UTF-8", "--source-encoding");
    refused(read("a,b\n", "1,x\n", b"2,\"5\\\" nail\"\n"), "line 526: a quote", "--source-escape");
    refused(read("a,b,\n", "1,x,\n", b"2,y,z\n"), "past the header's last name", "name that column");
    refused(read("\"a\",\"b\"\n", "\"\",\"x\"\n", b",\"y\"\n"), "line 525: a NULL has no quotes", "--source-null ''");
}

#[test]
fn what_is_ambiguous_is_not_guessed() {
    let read = |bytes: &[u8]| Run::default().file("t", bytes);
    refused(read(b"a,b;c\n1,2;3\n"), "the delimiter may be `,` or `;`", "--source-delimiter");
    refused(read(b"a,b,a\n1,2,3\n"), "two columns are named `a`", "rename");
}

#[test]
fn damage_and_other_formats() {
    let (run, text) = (Run::default(), b"a,b\n1,2\n");
    for packed in [gzip(text), zstd::encode_all(&text[..], 1).unwrap()] {
        refused(run.file("t", &packed[..packed.len() - 3]), "is truncated", "again");
        for rest in [&b"3"[..], b"3,4\n5,6\n7,8\n9,0\n", &[0; 32]] {
            assert!(run.file("t", [&packed, rest].concat()).is_err());
        }
    }
    refused(run.file("t", b"\xff\xfea\0\n\0\0\xd8\n\0"), "line 2: the text is not valid UTF-16LE", "--encoding");
    refused(run.file("t", "\n\n"), "has no header", "check");
    refused(run.folder(&[("a", text), ("b", b"PAR1\x15\0")]), "b is Parquet", "one format");
    refused(run.folder(&[("a", text), ("b", b"{\"a\":1}")]), "b is JSON", "one format");
}

#[test]
fn a_row_must_fit_the_budget() {
    let text = format!("a,b\n1,2\n3,{}\n", "x".repeat(100_000));
    let read = |largest| Run { memory: 4000, largest, ..Run::default() }.file("t.csv", &text);
    assert_eq!(read(200_000).unwrap().rows.len(), 2);
    refused(read(50_000), "line 3: the row is longer", "--memory");
}

#[test]
fn a_json_value_must_fit_the_budget_item_by_item() {
    let read = |value: String| Run { memory: 1 << 20, largest: 1 << 20, ..Run::default() }.file("t.json", value);
    refused(read(format!("{{}}\n{{\"a\":[{}1]}}", "1,".repeat(20_000))), "line 2: a value of 20001 items", "--memory");
    assert!(read(format!("{{\"a\":\"{}\"}}", "1,".repeat(20_000))).is_ok());
}

#[test]
fn a_compression_window_must_fit_the_budget_if_the_file_can_fill_it() {
    let read = |text: &str, largest| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(27).unwrap();
        encoder.write_all(text.as_bytes()).unwrap();
        Run { largest, ..Run::default() }.file("t", encoder.finish().unwrap())
    };
    let long = past_the_head(&format!("a,{}\n", "x".repeat(4000)));
    refused(read(&long, 32 << 20), "compression window", "--memory");
    assert!(read(&long, 128 << 20).is_ok() && read("a,b\n1,2\n", 32 << 20).is_ok());
}
