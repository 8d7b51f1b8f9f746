//! Damaged files are read or refused, and give one result however they are cut.

use super::*;
use shardiff_common::Class;
use shardiff_common::input::{Delimiter, Dialect};

fn one_result(name: &str, input: &Input, bytes: &[u8]) {
    let outcome = |split_bytes, memory| {
        let read = Run { input: input.clone(), split_bytes, memory, ..Run::default() }.file(name, bytes);
        // Of two faults, either may be met first.
        assert!(read.as_ref().err().is_none_or(|error| error.class() == Class::BadInput), "{read:?}");
        read.ok().map(|read| read.rows)
    };
    assert_eq!(outcome(9, 300), outcome(1 << 20, 1 << 24));
}

#[test]
fn fuzz_csv() {
    let valid: [&[u8]; 7] = [
        b"id,name,qty\n1,\"a \"\"b\"\",\nc\",2\n2,,\n,,\n3,x,\"\"\n",
        b"\xef\xbb\xbfTitle\r\n\r\na;b;c\r\n1,5;\"5\\\" x\";Zo\xc3\xab\r\n",
        b"a,b\r\n--,-\r\n1,2\r\n\r\n(1 row affected)\r\n",
        b"1\ta\\\nb\\t\t\\N\n2\t\\x41\\101\r\t\\\\\n",
        b"a||b\n\"x||\"||y\\||z\nTotal\n",
        b"\xff\xfea\0\t\0b\0\n\0\xe9\0\t\x001\0\n\0",
        b"\"a\",\"b\"\r\"\",\"Zo\xeb\"\r",
    ];
    let dialect = |dialect| Input { dialect: Some(dialect), no_header: true, ..Input::default() };
    let inputs = [
        Input::default(),
        dialect(Dialect::Postgres),
        dialect(Dialect::Mysql),
        Input { delimiter: Delimiter::new(b"||"), escape: Some(b'\\'), skip_footer: Some(1), ..Input::default() },
        Input { no_header: true, skip_empty_rows: true, ..Input::default() },
    ];
    shardiff_fuzz::run(&valid, 150, |bytes| inputs.iter().for_each(|input| one_result("t.csv", input, bytes)));
}

#[test]
fn fuzz_json_rows() {
    let valid = [
        "{\"a\":1,\"b\":\"x\\u00e9\"}\n{\"a\": 2.5e1, \"b\": [null, {\"c\": true}]}\n{}\n{\"a\":1,\"b\":null}\n",
        "[\n  {\"a\": NaN},\n  {\"a\":\n{\"b\": \"]\"}}\n]\n",
    ];
    shardiff_fuzz::run(&valid, 600, |bytes| one_result("t.json", &Input::default(), bytes));
}
