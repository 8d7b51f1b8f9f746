//! Seeded tables, written in any dialect and read with any split and block size, come back as they were.

use super::*;
use fastrand::Rng;
use shardiff_common::input::Delimiter;
use shardiff_values::value::json;

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn sized(random: &mut Rng, input: Input) -> Run {
    let split_bytes = pick(random, &[7, 50, 333, 1 << 20]);
    Run { input, split_bytes, memory: pick(random, &[1, 700, 9000, 1 << 24]), ..Run::default() }
}

/// Stores text in one of the ways that a file can hold it.
fn stored(random: &mut Rng, text: &str) -> Vec<u8> {
    let (first, second) = text.as_bytes().split_at(random.usize(..=text.len()));
    match random.u8(..10) {
        0 => [gzip(first), gzip(second)].concat(),
        1 => [first, second].map(|half| zstd::encode_all(half, 1).unwrap()).concat(),
        2 => utf16(&format!("\u{feff}{text}")),
        3 => format!("\u{feff}{text}").into_bytes(),
        _ => text.as_bytes().to_vec(),
    }
}

#[test]
fn csv_comes_back_as_it_was_written() {
    let pieces = ["a", "12", "é", "a longer piece", " ", ",", ";", "\t", "\"", "\\", "\n", "\r\n", "\r", "1,2\n"];
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let (delimiter, line_end) = (pick(random, &[",", ";", "\t"]), pick(random, &["\n", "\n", "\r\n", "\r"]));
        let (quoting, escaping) = pick(random, &[(true, false), (true, false), (true, true), (false, true)]);
        let (width, variety) = (random.usize(1..6), pick(random, &[4, 8, pieces.len()]));
        let mut text = (0..width).map(|at| format!("h{at}")).collect::<Vec<_>>().join(delimiter) + line_end;
        let mut rows: Vec<Row> = Vec::new();
        for _ in 0..random.usize(..40) {
            let mut cell = |_| {
                let cell: String = (0..random.usize(..4)).map(|_| pick(random, &pieces[..variety])).collect();
                let breaks = cell.contains(['\n', '\r']) || cell.contains(delimiter);
                let needs_quotes =
                    breaks || cell.is_empty() || cell.starts_with('"') || (escaping && cell.contains(['"', '\\']));
                let written = match quoting {
                    _ if random.u8(..6) == 0 || (cell.is_empty() && !quoting) => return (None, String::new()),
                    true if !needs_quotes && random.u8(..8) > 0 => cell.clone(),
                    true if escaping => format!("\"{}\"", cell.replace('\\', "\\\\").replace('"', "\\\"")),
                    true => format!("\"{}\"", cell.replace('"', "\"\"")),
                    false => ["\\", "\n", "\r", delimiter]
                        .iter()
                        .fold(cell.clone(), |cell, mark| cell.replace(mark, &format!("\\{mark}"))),
                };
                (Some(cell.into_bytes()), written)
            };
            let (row, written): (Row, Vec<_>) = (0..width).map(&mut cell).unzip();
            text += &(written.join(delimiter) + line_end);
            if width > 1 && random.u8(..10) == 0 {
                text += line_end;
            }
            rows.push(row);
        }
        if width > 1 && random.bool() && !text.ends_with(&format!("\\\n{line_end}")) {
            text.truncate(text.len() - line_end.len());
        }
        let input = Input {
            delimiter: Delimiter::new(delimiter.as_bytes()),
            quote: Some(quoting.then_some(b'"')),
            escape: Some(if escaping { b'\\' } else { b'"' }),
            skip_rows: Some(0),
            ..Input::default()
        };
        let mut columns: Vec<_> = (0..width).filter(|_| random.u8(..4) > 0).collect();
        random.shuffle(&mut columns);
        let expected: Vec<Row> = rows.iter().map(|row| columns.iter().map(|&at| row[at].clone()).collect()).collect();
        let read = Run { columns: Some(columns), ..sized(random, input) }.file("t.csv", stored(random, &text));
        assert_eq!(read.map(|read| read.rows), Ok(expected), "seed {seed}: {text:?}");
    }
}

#[test]
fn json_comes_back_as_it_was_written() {
    let values = [
        "null",
        "true",
        "false",
        "0",
        "-12.50",
        "1e400",
        "NaN",
        "123456789012345678901234567890",
        "\"\"",
        "\"é\\n{\\\"\"",
        "\"a string that is longer than a view\"",
        "\"\\ud83d\\\\\"",
        "[]",
        "[1, [\"]\"],\n{\"a\": null}]",
        "{\"k\":{}}",
    ];
    let keys =
        [("a", "a"), ("a", "\\u0061"), ("ab", "ab"), ("", ""), ("a longer name than most", "a longer name than most")];
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (array, space) = (random.u8(..3) == 0, pick(random, &["", "", " ", "\r\n  "]));
        let mut objects = Vec::new();
        let mut rows = Vec::new();
        for _ in 0..random.usize(1..30) {
            let mut fields: Vec<_> =
                keys[random.usize(..2)..].iter().map(|key| (*key, pick(random, &values))).collect();
            fields.dedup_by_key(|((name, _), _)| *name);
            fields.retain(|_| random.u8(..5) > 0);
            if random.bool() {
                random.shuffle(&mut fields);
            }
            let written = fields.iter().map(|((_, key), value)| format!("{space}\"{key}\"{space}:{space}{value}"));
            objects.push(format!("{{{}{space}}}", written.collect::<Vec<_>>().join(",")));
            rows.push(fields);
        }
        let text = match array {
            true => format!("[{space}{}{space}]", objects.join(",\n")),
            false => objects.join(pick(random, &["\n", "\r\n", "\n\n", " "])),
        };
        let read = sized(random, Input::default()).file("t.json", stored(random, &text)).unwrap();
        let cell = |row: &[((&str, &str), &str)], column: &str| {
            let field = row.iter().find(|((name, _), value)| *name == column && *value != "null");
            field.map(|(_, value)| value.as_bytes().to_vec())
        };
        let columns = &read.description.columns;
        assert!(rows.iter().flatten().all(|((name, _), _)| columns.iter().any(|column| column.name == *name)));
        let expected: Vec<Row> =
            rows.iter().map(|row| columns.iter().map(|column| cell(row, &column.name)).collect()).collect();
        assert_eq!(read.rows, expected, "seed {seed}: {text:?}");
    }
}

#[test]
fn json_is_valid_exactly_when_the_value_rules_read_it() {
    let pieces = [
        "{", "}", "[", "]", ",", ":", "\"", "\"k\":", "\\", "\\u00e9", "0", "1", "-", ".", "e", "null", "tru", "e5",
        " ", "\t",
    ];
    let random = &mut Rng::with_seed(0);
    let mut valid = 0;
    for _ in 0..60_000 {
        let value: String = (0..random.usize(1..6)).map(|_| pick(random, &pieces)).collect();
        let row = format!("{{\"v\":[{value}]}}\n");
        let read = crate::text::json::detect(row.as_bytes(), true).is_ok();
        assert_eq!(read, json::parse(row.as_bytes()).is_ok(), "{row}");
        valid += usize::from(read);
    }
    assert!(valid > 2000);
}

/// Neither the rows nor the error, with its line, depend on how the file is cut.
#[test]
fn any_bytes_give_one_result_however_they_are_cut() {
    let csv: [&[u8]; 12] =
        [b"a,b\n", b"1,2\n", b"\"x\n\",y\r\n", b",", b"\n", b"\"", b"\r", b"\\", b" ", b";", b"\0", b"\xc3"];
    let json: [&[u8]; 12] =
        [b"{\"a\":1}\n", b"{\"b\":[{}]}\n", b"{\"a\":\n{}}", b"\n", b"{", b"}", b"[", b"]", b",", b"\"", b"\\", b"1"];
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let (name, pieces) = pick(random, &[("t.csv", &csv), ("t.json", &json), ("t", &csv)]);
        let noise = pick(random, &[2, 20]);
        let piece = |_| {
            let choices = if random.u8(..noise) == 0 { 12 } else { 3 };
            pick(random, &pieces[..choices])
        };
        let bytes = (0..1 + seed % 30).map(piece).collect::<Vec<_>>().concat();
        let input = Input { no_header: random.u8(..5) == 0, ..Input::default() };
        let outcome = |run: Run| {
            let error = |error: shardiff_common::Error| {
                assert_eq!(error.class(), shardiff_common::Class::BadInput, "seed {seed}: {error}");
                error.to_string().split_once(": ").map(|(_, what)| what.to_owned())
            };
            run.file(name, &bytes).map(|read| read.rows).map_err(error)
        };
        let whole = outcome(Run { input: input.clone(), ..Run::default() });
        assert_eq!(outcome(sized(random, input)), whole, "seed {seed}: {}", bytes.escape_ascii());
    }
}

#[test]
fn starts_among_quoted_newlines_are_guessed_well() {
    for row in ["\"one\ntwo\",1,x\n", "1,x,\"a,b,c\nd,e,f\n\"\n", "1,\"say \"\"a\"\",\n\"\"b\"\"\",\"\"\n"] {
        let read =
            Run { split_bytes: 101, ..Run::default() }.file("t.csv", format!("a,b,c\n{}", row.repeat(200))).unwrap();
        assert_eq!((read.rows.len(), read.misguessed), (200, 0), "{row}");
    }
}
