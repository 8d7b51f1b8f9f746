//! What each spelling equals, and the near misses that it must not.

use super::*;
use crate::Sides;
use crate::hash::Seed;
use crate::rule::{Rule, order};
use crate::types::{Field, Unit};
use crate::value::build;

const CSV: Type = Type::Text(Origin::Csv);
const INT: Type = Type::Int { bits: 64, signed: true };
const NANOS: Type = Type::WideTimestamp { utc: true };

fn list(item: Type) -> Type {
    Type::List(Box::new(item))
}

fn map() -> Type {
    Type::Map(Box::new(Type::String), Box::new(Type::String))
}

fn record() -> Type {
    Type::Struct(vec![Field::new("n", INT), Field::new("tags", list(Type::String))])
}

/// `how` is a dialect's name or a `TYPE`, for the source.
fn spec(how: &str, source: Type, target: Type) -> Spec {
    let mut spec = Spec::plain(source, target);
    match how {
        "" => {}
        "postgres" => spec.readings.source.dialect = Some(Dialect::Postgres),
        "mysql" => spec.readings.source.dialect = Some(Dialect::Mysql),
        "hive" => spec.readings.source.dialect = Some(Dialect::Hive),
        _ => spec.readings.source.declared = Some(how.parse().unwrap()),
    }
    spec
}

/// Each side's cell is given as text in its usual spelling. The hashes must agree with the answer.
#[track_caller]
fn equal(spec: Spec, source: &str, target: &str) -> bool {
    let (rule, texts) = (Rule::new(spec).unwrap(), Sides { source, target });
    let cells = Sides::new(|side| {
        let ty = &rule.spec.types[side];
        let reader = Rule::new(Spec::plain(Type::String, if *ty == Type::Json { CSV } else { ty.clone() })).unwrap();
        build(ty, &[reader.canonical(Side::Source, Value::string(texts[side])).unwrap()]).unwrap()
    });
    let values = Sides::new(|side| rule.cell(side, &cells[side], 0).unwrap());
    let hashes = Sides::new(|side| rule.hashes(side, &cells[side], &Seed::new(1, 2)).unwrap());
    assert_eq!(order(&values.source, &values.target).is_eq(), hashes.source == hashes.target, "{values:?}");
    hashes.source == hashes.target
}

#[test]
fn each_spelling_equals_its_value_and_not_a_near_one() {
    const UUID: &str = "6b86b273-ff34-4ce1-9d6b-804eff5a3f57";
    const OTHER_UUID: &str = "73b2866b-34ff-e14c-9d6b-804eff5a3f57";
    let cases = [
        ("boolean:Sí/No", "SÍ", Type::Boolean, "true", "false"),
        ("boolean:false/true", "false", Type::Boolean, "true", "false"),
        ("boolean:Y/N", "TRUE", Type::Boolean, "true", "false"),
        ("hex", r"\x6162", Type::Binary, "ab", r"\x6162"),
        ("hex", "", Type::Binary, "", "\0"),
        ("hex", "616", Type::String, "616", "a"),
        ("hex", "6b86b273ff344ce19d6b804eff5a3f57", Type::Uuid, UUID, OTHER_UUID),
        ("base64", "YW\nI=", Type::Binary, "ab", "ab\0"),
        ("char", " a  ", Type::String, " a", "a"),
        ("uuid", "{6B86B273FF344CE19D6B804EFF5A3F57}", Type::String, UUID, OTHER_UUID),
        ("number:grouped", "-1,234.10000000000001", Type::Numeric, "-1234.10000000000001", "-1234.1"),
        ("number:grouped", "1,234.0999999999999", Type::Float { bits: 64 }, "1234.1", "1234.09"),
        ("epoch:s", "-1.5", NANOS, "1969-12-31 23:59:58.5", "1969-12-31 23:59:59.5"),
        ("epoch:excel", "46095.3504050926", NANOS, "2026-03-14 08:24:35", "2026-03-14 08:24:35.001"),
        ("epoch:excel", "59", Type::Date, "1900-02-28", "1900-02-27"),
        ("epoch:excel", "61", Type::Date, "1900-03-01", "1900-03-02"),
        ("date:%d-%b-%y", "13-FEB-69", Type::Date, "1969-02-13", "2069-02-13"),
        ("", "0044-03-15 12:00:00+01 BC", NANOS, "-0043-03-15 11:00:00", "0044-03-15 11:00:00"),
        ("", "10000-01-01", Type::Date, "10000-01-01", "1000-01-01"),
        ("list", r#"{{t,f},{NULL,t}}"#, list(list(Type::Boolean)), "[[true,false],[null,true]]", "[[true,false]]"),
        ("list", r#"{"\\x61","{"}"#, list(Type::Binary), r#"["a","{"]"#, r#"["\\x61","{"]"#),
        ("list", "{1,a}", CSV, r#"["1","a"]"#, r#"["a",1]"#),
        ("list", "{1,2}", Type::Json, "[1, 2]", "[1]"),
        ("postgres", "t", Type::Boolean, "true", "false"),
        ("postgres", "6162", Type::Binary, "6162", "ab"),
        ("postgres", r"\x6162", Type::String, r"\x6162", "ab"),
        ("postgres", "-$1,234.50", Type::Numeric, "-1234.5", "1234.5"),
        ("postgres", r#"(,"{a,""b c""}")"#, record(), r#"{"tags":["a","b c"]}"#, r#"{"n":0,"tags":["a","b c"]}"#),
        ("postgres", r#""a"=>"\"", "b"=>NULL"#, map(), r#"{"b":null,"a":"\""}"#, r#"{"b":"NULL","a":"\""}"#),
        ("postgres", "", map(), "{}", r#"{"":""}"#),
        ("postgres", "[1, 2]", list(INT), "[1,2]", "[2,1]"),
        ("mysql", "\0", Type::Boolean, "false", "true"),
        ("mysql", "-00:00:01.5", Type::Duration { unit: Unit::Micro }, "-PT1.5S", "PT1.5S"),
        ("hive", "YWI=", Type::Binary, "ab", "YWI="),
        ("hive", "7\x02a\x03\\N", record(), r#"{"n":7,"tags":["a",null]}"#, r#"{"n":7,"tags":["a"]}"#),
        ("hive", "a\x031\x02b\x03", map(), r#"{"a":"1","b":""}"#, r#"{"a":"1","b":null}"#),
        ("hive", "", list(INT), "[]", "[null]"),
    ];
    for (how, text, ty, same, near) in cases {
        assert!(equal(spec(how, CSV, ty.clone()), text, same), "{how}: {text} is {same}");
        assert!(!equal(spec(how, CSV, ty), text, near), "{how}: {text} is not {near}");
    }
}

#[test]
fn text_in_no_spelling_does_not_read() {
    let cases = [
        ("", "t", Type::Boolean, "true"),
        ("", "6b86b273ff344ce19d6b804eff5a3f57", Type::Uuid, "6b86b273-ff34-4ce1-9d6b-804eff5a3f57"),
        ("", "0000-03-15 BC", Type::Date, "0001-03-15"),
        ("boolean:Y/N", "1", Type::Boolean, "true"),
        ("number:grouped", "0,123", INT, "123"),
        ("number:grouped", ",123", INT, "123"),
        ("number:grouped", "1,2e3", INT, "12000"),
        ("epoch:ns", "0.5", NANOS, "1970-01-01"),
        ("epoch:excel", "60", Type::Date, "1900-02-28"),
        ("epoch:excel", "60", Type::Date, "1900-03-01"),
        ("list", "{{a}}", list(Type::String), r#"["{a}"]"#),
        ("list", "{a,}", list(Type::String), r#"["a",""]"#),
        ("list", "[0:0]={1}", list(INT), "[1]"),
        ("postgres", "(1)", record(), r#"{"n":1}"#),
    ];
    for (how, text, ty, near) in cases {
        assert!(!equal(spec(how, CSV, ty), text, near), "{how}: {text} is not {near}");
    }
    let mut both = spec("hex", CSV, CSV);
    both.readings.target = both.readings.source.clone();
    assert!(equal(both.clone(), "zz", "zz") && !equal(both, "zz", "7a7a"));
}

#[test]
fn numbers_are_read_as_their_digits() {
    assert!(equal(spec("date:%d%m%Y", INT, Type::Date), "1112026", "2026-11-01"));
    assert!(equal(spec("date:%Y%m%d", INT, CSV), "0", "0"));
    assert!(equal(spec("epoch:excel", Type::Float { bits: 64 }, NANOS), "46095.25", "2026-03-14 06:00:00"));
    assert!(!equal(spec("epoch:s", INT, INT), "5", "5"));
}

#[test]
fn every_usual_spelling_is_a_type_and_a_mistyped_one_is_not() {
    usual_spellings().for_each(|(name, _)| assert!(name.parse::<Declared>().is_ok(), "{name}"));
    for name in ["boolean:Y", "boolean:y/Y", "boolean:/N", "boolean:a/b/c", "epoch", "epoch:m", "hex:8", "list:int"] {
        assert!(name.parse::<Declared>().is_err(), "{name}");
    }
}

#[test]
fn fuzz_spelled_cells() {
    let valid = [
        r#"{{a,"b \" c"},{NULL,"}"}}"#,
        r#"(1,"{a,""b""}")"#,
        r#""a"=>"1", "b"=>NULL"#,
        "a\x031\x02b\x03\\N",
        "-$1,234,567.50",
        "294276-12-31 23:59:59.999999+05:41:16 BC",
        "-838:59:59.5",
        r"\x00ff",
        "1798156800.123e9",
        "{6b86b273ff344ce19d6b804eff5a3f57}",
    ];
    let time = Type::Time { unit: Unit::Micro };
    let types = [list(list(Type::String)), record(), map(), INT, NANOS, time, Type::Binary];
    let dialects = ["postgres", "mysql", "hive"].into_iter().flat_map(|how| types.clone().map(|ty| spec(how, CSV, ty)));
    let named = spellings::SPELLINGS.iter().map(|spelling| spelling.name).chain(["uuid", "list"]);
    let rules: Vec<_> =
        dialects.chain(named.map(|how| spec(how, CSV, CSV))).map(|spec| Rule::new(spec).unwrap()).collect();
    shardiff_fuzz::run(&valid, 3_000, |cell| {
        rules.iter().for_each(|rule| drop(rule.canonical(Side::Source, Value::string(cell))));
    });
}
