//! Files as people save them.

use super::*;

#[track_caller]
fn check(text: impl AsRef<[u8]>, rows: &str, notes: &[&str]) {
    let read = Run::default().file("t", text).unwrap();
    assert_eq!((read.show().as_str(), read.codes()), (rows, notes.to_vec()));
}

#[test]
fn delimiters() {
    check("a,b\n1,x;y;z\n", "a|b/1|x;y;z", &[]);
    check("a;b, c\n1;x\n2;y\n", "a|b, c/1|x/2|y", &["delimiter"]);
    check("a\tb,c\n1\t2,x\n", "a|b,c/1|2,x", &["delimiter"]);
    check("sep=;\na;b\n1;2\n", "a|b/1|2", &["delimiter"]);
    check("a, b\n1, \"x, y\"\n2, \n", "a|b/1|x, y/2|~", &["delimiter"]);
    check("a, b\n1,\"x, y\"\n2, z\n", "a|b/1|x, y/2|z", &["delimiter"]);
    check("a,b\n1, x\n", "a|b/1| x", &[]);
    check("path\na;b\n\nc\n", "path/a;b/~/c", &[]);
    check("a,b,\n1,2,\n", "a|b/1|2", &["trailing_delimiter"]);
    check(",a,\n0,1,2\n", "c1|a|c3/0|1|2", &["unnamed_column"]);
}

#[test]
fn encodings_and_line_ends() {
    check("\u{feff}a,b\r\n1,é\r\n", "a|b/1|é", &["bom", "line_ends"]);
    check("a,b\r1,2\r3,4", "a|b/1|2/3|4", &["line_ends"]);
    check("a,b\n1,2\r\n \n3,4\r5,6", "a|b/1|2/3|4/5|6", &[]);
    check(b"a,b\n1,Zo\xeb \x80\n", "a|b/1|Zoë €", &["encoding"]);
    check(utf16("a,b\n1,é\n"), "a|b/1|é", &["encoding"]);
    let russian = "Привет, это обычный русский текст из старой программы";
    let text = format!("a;b\n1;{russian}\n");
    check(encoding_rs::WINDOWS_1251.encode(&text).0, &format!("a|b/1|{russian}"), &["encoding", "delimiter"]);
    for western in ["ñ", "Ærø", "São João", "£5", "½ ± 3°", "Müßig", "crème brûlée", "þú", "“x”", "ÅÄ Ö", "naïve ®"]
    {
        let text = format!("a,b\n1,{western}\n");
        check(encoding_rs::WINDOWS_1252.encode(&text).0, &format!("a|b/1|{western}"), &["encoding"]);
    }
    let given =
        |label: &str, bytes: &[u8]| Run::with(|input| input.encoding = Some(label.into())).file("t", bytes).unwrap();
    assert_eq!(given("cp932", b"a,b\n\x95\x5c,1\n").show(), "a|b/表|1");
    assert_eq!(given("utf-8", b"a\n\xff\n").rows, [[Some(vec![0xff])]]);
    assert_eq!(given("utf-8", b"\xfd,\xfe\n").show(), r"\xfd|\xfe");
}

#[test]
fn quotes_and_nulls() {
    check("a,b\n\"\",\n7\" tall,\"x\"\"\"\n", "a|b/|~/7\" tall|x\"", &[]);
    check("\"a\",\"b\"\n\"\",\"1\"\n", "a|b/~|1", &["all_quoted"]);
    check("\"a\",\"b\"\n\"\",\n", "a|b/|~", &[]);
    check("a,b\n1,\"5\\\" \\\\ \\n\"\n", "a|b/1|5\" \\ \\n", &["escape"]);
    check("a,b\n1,\"C:\\\"\n2,x\n", "a|b/1|C:\\/2|x", &[]);
    let read = Run::with(|input| input.nulls = vec!["NA".into()]).file("t", "a,b,c\nNA,\"NA\",\n").unwrap();
    assert_eq!(read.show(), "a|b|c/~|NA|~");
}

#[test]
fn titles() {
    check("Report, May\n\na,b,c\nx,y,z\n", "a|b|c/x|y|z", &["title_rows"]);
    check("Report\na;b\n1;y\n", "a|b/1|y", &["delimiter", "title_rows"]);
    check("Report,,,\nFrom,2026-01-15,,\na,b,c,d\n1,x,y,z\n", "a|b|c|d/1|x|y|z", &["title_rows"]);
    check("# made by a, b, c\na,b\nx,y\n", "a|b/x|y", &["title_rows"]);
    check("\n\na,b\n\nx,y\n", "a|b/x|y", &[]);
    for ragged in ["a,b\n1,x,y\n2,x,y\n", "name\nLee, Ann\nRoy, Bo\n", "amount\n1,5\n2,5\n", "a,b\nx,y,z\nx,y,1\n"] {
        assert!(Run::default().file("t", ragged).unwrap_err().to_string().contains("line 2: the row has"), "{ragged}");
    }
}

#[test]
fn decimal_marks() {
    let found = |cells: &str| {
        let read = Run::default().file("t", format!("a;b\n{cells}\n")).unwrap();
        (read.description.decimal, read.codes()[1..].join(""))
    };
    assert_eq!(found("1,5;25.12.2026"), (Some(b','), "decimal_comma".into()));
    assert_eq!(found("1,500;x"), (None, "decimal_doubtful".into()));
    assert_eq!(found("1,5;2.5"), (None, "decimal_doubtful".into()));
    assert_eq!(found("1,2;x\n1,2,3;y"), (None, String::new()));
}

#[test]
fn parts_are_united_by_name() {
    let parts: [(&str, &[u8]); 4] =
        [("p=1/a.csv", b"a,b\n1,2\n"), ("p=1/b.csv", b""), ("p=2/c.csv", b"c;a\n3;4\n"), ("p=3/d.csv", b"a,p\n5,6\n")];
    let read = Run::default().folder(&parts).unwrap();
    assert_eq!(read.show(), "a|b|c|p/1|2|~|1/4|~|3|2/5|~|~|6");
    assert_eq!(read.description.notes[0].text, "in p=2/c.csv, the delimiter is `;`");
    let read = Run::default().folder(&[("p=x/a.jsonl", b"{\"a\":1}"), ("p=y/b.jsonl", b"{\"p\":2}")]).unwrap();
    assert_eq!(read.show(), "a|p/1|\"x\"/~|2");
}

#[test]
fn parts_share_their_writers_habits() {
    let read = |a: &str, b: &str| Run::default().folder(&[("a", a.as_bytes()), ("b", b.as_bytes())]).unwrap().show();
    assert_eq!(read("v\n\"a\\\\,\"\n", "v\n\"5\\\" b\"\n"), "v/a\\,/5\" b");
    assert_eq!(read("\"v\"\n\"\"\n", "\"v\"\n\n"), "v//~");
    assert_eq!(read("\"v\"\n\"\"\n", "v\n\"\"\n"), "v/~/");
}

#[test]
fn files_without_a_header() {
    let read = |names: &[&str], text| {
        let names = names.iter().map(|name| name.to_string()).collect();
        Run { input: Input { no_header: true, names, ..Input::default() }, ..Run::default() }.file("t", text)
    };
    assert_eq!(read(&[], "1,x\n2,y").unwrap().show(), "c1|c2/1|x/2|y");
    assert_eq!(read(&["v"], "\nx\n").unwrap().show(), "v/~/x");
    assert!(read(&["v"], "1,x\n").unwrap_err().to_string().contains("--source-names gives 1 names"));
}

#[test]
fn a_late_json_field_is_a_column() {
    let text = past_the_head(&format!("{{\"a\":\"{}\"}}\n", "x".repeat(999))) + "{\"late\":1}\n";
    let read = Run { split_bytes: 300_000, ..Run::default() }.file("t", text).unwrap();
    assert_eq!(read.rows.last().unwrap(), &[None, Some(b"1".to_vec())]);
}
