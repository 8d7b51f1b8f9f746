//! Files as databases and their clients write them.

use super::*;
use crate::Advice;
use fastrand::Rng;
use shardiff_common::input::{Delimiter, Dialect, Empty};

fn dialect(dialect: Dialect) -> Run {
    Run::with(|input| (input.dialect, input.no_header) = (Some(dialect), true))
}

#[test]
fn exports_come_back_as_they_were_written() {
    let pieces = ["a", "N", "é", "\\", "\t", "\n", "\r", "\"", "\0", "\x0c", "|", "||", " ", "(1 row)"];
    let postgres = [("\\", r"\\"), ("\t", r"\t"), ("\n", r"\n"), ("\r", r"\r"), ("\x0c", r"\f"), ("\0", r"\000")];
    let mysql = [("\\", r"\\"), ("\t", "\\\t"), ("\n", "\\\n"), ("\0", r"\0")];
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (run, escapes) = if seed % 2 == 0 {
            (dialect(Dialect::Postgres), &postgres[..])
        } else {
            (dialect(Dialect::Mysql), &mysql[..])
        };
        let (width, variety) = (random.usize(1..4), [4, pieces.len()][random.usize(..2)]);
        let (mut rows, mut text) = (Vec::<Row>::new(), String::new());
        for _ in 0..random.usize(1..30) {
            let cell = |_| {
                let cell: String = (0..random.usize(..4)).map(|_| pieces[random.usize(..variety)]).collect();
                let written = escapes.iter().fold(cell.clone(), |cell, (byte, escape)| cell.replace(byte, escape));
                if random.u8(..6) == 0 { (None, r"\N".to_owned()) } else { (Some(cell.into_bytes()), written) }
            };
            let (row, written): (Row, Vec<_>) = (0..width).map(cell).unzip();
            text += &(written.join("\t") + "\n");
            rows.push(row);
        }
        let run =
            Run { split_bytes: [7, 50, 1 << 20][random.usize(..3)], memory: [1, 1 << 24][random.usize(..2)], ..run };
        assert_eq!(run.file("t", &text).map(|read| read.rows), Ok(rows), "seed {seed}: {text:?}");
    }
}

#[test]
fn each_dialect_has_its_own_escapes() {
    let read = |name, text: &str| dialect(name).file("t", text).unwrap().show();
    let text = "\\101\\x4g\\q\\Z\\v\t\\N\t\t\\\\N\r\n";
    assert_eq!(read(Dialect::Postgres, text), "c1|c2|c3|c4/A\x04gqZ\x0b|~||\\N");
    assert_eq!(read(Dialect::Mysql, text), "c1|c2|c3|c4/101x4gq\x1av|~||\\N\r");
    assert_eq!(read(Dialect::Hive, "\"a\\n\\\x01\\N\x01\n"), "c1|c2|c3/\"a\\n\\|~|");
    assert_eq!(dialect(Dialect::Mysql).file("t", b"\xff\xe9\t1\n").unwrap().rows[0][0], Some(vec![0xff, 0xe9]));
}

#[test]
fn a_given_escape_protects_only_marks() {
    let read = Run::with(|input| input.escape = Some(b'\\')).file("t", "a,b\nx\\,y\\\nz,\\\"\\\\\\n\n");
    assert_eq!(read.unwrap().show(), "a|b/x,y\nz|\"\\\\n");
}

#[test]
fn a_delimiter_may_be_long() {
    for mark in ["||", "~|~", "§"] {
        let run = Run { split_bytes: 5, ..Run::with(|input| input.delimiter = Delimiter::new(mark.as_bytes())) };
        let read = run.file("t", format!("a{mark}b\nx|y{mark}\"p{mark}q\"\n\"\"{mark}\n{mark}~\n")).unwrap();
        assert_eq!(read.show(), format!("a|b/x|y|p{mark}q/|~/~|~"));
    }
}

#[test]
fn a_trailing_delimiter_adds_no_column_beyond_the_names() {
    let read = |names: &[&str], text| {
        Run::with(|input| (input.no_header, input.names) = (true, names.iter().map(|it| it.to_string()).collect()))
            .file("t", text)
    };
    assert_eq!(read(&["a", "b"], "1|x|\n2||\n").unwrap().show(), "a|b/1|x/2|~");
    assert_eq!(read(&["a", "b", "c"], "1|x|\n").unwrap().show(), "a|b|c/1|x|~");
    assert!(read(&["a", "b"], "1|x|\n2|y|z\n").is_err());
}

#[test]
fn empty_cells_and_rows() {
    let text = "a,b\n,\n1,\n,,,\n,\n";
    let read = Run::with(|input| (input.skip_empty_rows, input.empty) = (true, Some(Empty::String))).file("t", text);
    assert_eq!(read.unwrap().show(), "a|b/1|");
    assert!(Run::default().file("t", text).unwrap_err().remedy.unwrap().contains("--source-skip-empty-rows"));
}

#[test]
fn a_count_is_checked_however_the_file_is_stored() {
    let row = format!("1,{}\n", "x".repeat(4000));
    for rows in [row.clone(), past_the_head(&row)] {
        let count = rows.len() / row.len();
        for (rule, footer) in [("", "(N rows)\n"), ("--,-\n", "\n(N rows affected)"), ("", "\nN rows selected.\n\n")] {
            for store in [|text: &str| text.as_bytes().to_vec(), |text: &str| gzip(text.as_bytes())] {
                let read = |stated: usize| {
                    let text = format!("id,v\n{rule}{rows}{}", footer.replace('N', &stated.to_string()));
                    Run { split_bytes: 300_000, ..Run::default() }.file("t", store(&text))
                };
                assert_eq!(read(count).unwrap().rows.len(), count);
                assert!(read(count + 2).unwrap_err().to_string().ends_with("were read: the export was cut"));
                assert!(read(count - 1).is_err());
            }
        }
    }
}

#[test]
fn only_a_count_makes_dashes_a_rule() {
    let read = |text| Run::default().file("t", text).unwrap();
    assert_eq!(read("a,b\n-,-\n1,2\n").show(), "a|b/-|-/1|2");
    assert!(Run::default().file("t", "a,b\n--,-\n1,2\n(2 rows affected)\n").is_err());
    assert_eq!(read("a,b\n-,-\n1,2\n(1 row)\n").codes(), ["footer", "header_rule"]);
    assert_eq!(read("v\r\n-\r\nx\r\n\r\n\r\n(2 rows affected)\r\n").show(), "v/x/~");
    assert_eq!(read("a,b\r1,2\r(1 row)\r").show(), "a|b/1|2");
    assert_eq!(dialect(Dialect::Postgres).file("t", "x\n(1 row)\n").unwrap().show(), "c1/x/(1 row)");
}

#[test]
fn a_footer_is_skipped_by_its_lines() {
    let row = format!("1,{}\n", "x".repeat(4000));
    for rows in [row.clone(), past_the_head(&row)] {
        let text = format!("id,v\n{rows}\nTotal \"\nEnd\n\n");
        for bytes in [text.clone().into_bytes(), gzip(text.as_bytes())] {
            let run = Run { split_bytes: 300_000, ..Run::with(|input| input.skip_footer = Some(2)) };
            assert_eq!(run.file("t", &bytes).unwrap().rows.len(), rows.len() / row.len());
            assert!(Run::default().file("t", &bytes).unwrap_err().remedy.unwrap().contains("--source-skip-footer 2;"));
        }
    }
}

#[test]
fn an_unusual_form_is_advised_and_not_assumed() {
    let advice = |text: &str| crate::text::csv::advice::of(text.as_bytes(), &Input::default());
    assert_eq!(advice("1\ta\\nb\tt\n2\t\\N\tf\n"), Some(Advice::Dialect(Dialect::Postgres)));
    assert_eq!(advice("1\ta\\\nb\n"), Some(Advice::Dialect(Dialect::Mysql)));
    assert_eq!(advice("1\x01a\n"), Some(Advice::Dialect(Dialect::Hive)));
    assert_eq!(advice("id||v\n1||a|b\n"), Some(Advice::Delimiter("||".into())));
    assert_eq!(advice("id~v\n1~a\n"), Some(Advice::Delimiter("~".into())));
    for usual in ["id\tpath\n1\tC:\\temp\\data\n", "a,b\n1,\\N\n", "a,,b\n1,2,3\n", "a@b.c\nd@e.f\n"] {
        assert_eq!(advice(usual), None, "{usual}");
    }
}

#[test]
fn the_columns_that_a_part_lacks_share_one_array() {
    let parts: Vec<_> = (0..5).map(|at| (format!("{at}.csv"), format!("v{at}\n1\n"))).collect();
    let parts: Vec<_> = parts.iter().map(|(name, text)| (name.as_str(), text.as_bytes())).collect();
    assert_eq!(Run::default().folder(&parts).unwrap().most_arrays, 2);
}
