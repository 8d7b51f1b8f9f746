//! The rules on random values of every kind, and the right answers for the corners.

use super::*;
use crate::hash::Seed;
use crate::types::{Field, Unit};
use crate::value::{Decimal, build};
use arrow_array::ArrayRef;
use fastrand::Rng;

const CSV: Type = Type::Text(Origin::Csv);
const JSON: Type = Type::Text(Origin::Json { nested: false });
const INT: Type = Type::Int { bits: 64, signed: true };
const DOUBLE: Type = Type::Float { bits: 64 };
const FLOAT: Type = Type::Float { bits: 32 };
const MICROS: Type = Type::Timestamp { unit: Unit::Micro, utc: true };

fn text(text: impl Into<String>) -> Value<'static> {
    Value::String(text.into().into_bytes().into())
}

fn pick<T: Clone>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())].clone()
}

fn random_type(random: &mut Rng, depth: u8) -> Type {
    match random.u8(..if depth > 0 { 20 } else { 17 }) {
        17 => Type::List(Box::new(random_type(random, depth - 1))),
        18 => Type::Struct(["a", "b"].map(|name| Field::new(name, random_type(random, depth - 1))).into()),
        19 => Type::Map(Box::new(pick(random, &[INT, Type::String])), Box::new(random_type(random, depth - 1))),
        leaf => [
            Type::Boolean,
            Type::Int { bits: 8, signed: true },
            Type::Int { bits: 64, signed: false },
            INT,
            FLOAT,
            DOUBLE,
            Type::Decimal { precision: 20, scale: 3 },
            Type::Decimal { precision: 60, scale: 20 },
            Type::Numeric,
            Type::String,
            Type::Uuid,
            Type::Date,
            MICROS,
            Type::WideTimestamp { utc: false },
            Type::Time { unit: Unit::Milli },
            Type::Duration { unit: Unit::Second },
            Type::Interval,
        ][usize::from(leaf)]
        .clone(),
    }
}

/// Few enough different values that equal ones meet often.
fn random_value(random: &mut Rng, ty: &Type) -> Value<'static> {
    let small = random.i64(-3..12) * pick(random, &[1, 1, 10, 1_000_001]);
    let float = pick(random, &[0.1, -0.0, 2.5, 1e22, 16_777_216.0, 1e-7, f64::NAN, f64::INFINITY, small as f64]);
    let length = random.usize(..3);
    match ty {
        _ if random.u8(..8) == 0 => Value::Null,
        Type::Boolean => Value::Boolean(random.bool()),
        Type::Int { bits: 8, .. } => Value::int(small % 100),
        Type::Int { signed: false, .. } => Value::int(small as u64),
        Type::Int { .. } => Value::int(pick(random, &[small, small, i64::MIN, i64::MAX])),
        Type::Float { bits: 32 } => Value::float((float as f32).into(), 32),
        Type::Float { .. } => Value::float(float, 64),
        Type::Decimal { .. } | Type::Numeric => Value::decimal(Decimal::new(small.into(), random.i32(-3..3))),
        Type::Uuid => Value::Uuid([small as u8; 16]),
        Type::Date => Value::Date(small % 1000),
        Type::Timestamp { .. } | Type::WideTimestamp { .. } => Value::Instant {
            nanos: i128::from(small % 1000) * pick(random, &[1000, time::SECOND, time::DAY]),
            utc: ty.is_utc(),
        },
        Type::Time { .. } => Value::Time(i128::from(small.abs()) * 1_000_000),
        Type::Duration { .. } => Value::Duration(i128::from(small) * time::SECOND),
        Type::Interval => {
            Value::Interval { months: random.i32(..2) % 2, days: random.i32(0..2) * 30, nanos: small.into() }
        }
        Type::List(item) => Value::List((0..length).map(|_| random_value(random, item)).collect()),
        Type::Struct(fields) => Value::Object(
            fields
                .iter()
                .map(|field| (field.name.clone().into_bytes().into(), random_value(random, &field.ty)))
                .collect(),
        ),
        Type::Map(key, item) => {
            let key = |n: usize| if **key == INT { Value::int(n as u8) } else { text(n.to_string()) };
            Value::Map((0..length).map(|n| (key(n), random_value(random, item))).collect())
        }
        _ => text(pick(
            random,
            &["a", "A", " a", "é", "1", "1.0", "twelve bytes", "thirteen byte", "a \"long\" string, too"],
        )),
    }
}

/// Another type that holds the value, and the value as that type's writer would give it.
fn rewritten(random: &mut Rng, ty: &Type, values: &[Value<'static>]) -> (Type, Vec<Value<'static>>) {
    fn wider(ty: &Type) -> Type {
        match ty {
            Type::Int { .. } | Type::Decimal { precision: 20, .. } => Type::Decimal { precision: 40, scale: 5 },
            Type::Float { .. } => DOUBLE,
            Type::Decimal { .. } => Type::Numeric,
            Type::String => Type::Binary,
            Type::Uuid => Type::String,
            Type::Date | Type::Timestamp { .. } => Type::WideTimestamp { utc: true },
            Type::Time { .. } => Type::Time { unit: Unit::Nano },
            Type::List(item) => Type::List(Box::new(wider(item))),
            Type::Map(key, item) => Type::Map(Box::new(wider(key)), Box::new(wider(item))),
            Type::Struct(fields) => {
                Type::Struct(fields.iter().rev().map(|field| Field::new(&field.name, wider(&field.ty))).collect())
            }
            other => other.clone(),
        }
    }
    fn json(value: &Value) -> String {
        let joined = |parts: Vec<String>| parts.join(" , ");
        match value {
            Value::List(items) => format!("[{}]", joined(items.iter().map(json).collect())),
            Value::Object(members) => {
                json(&Value::Map(members.iter().map(|(key, item)| (Value::string(key), item.clone())).collect()))
            }
            Value::Map(entries) => format!(
                "{{{}}}",
                joined(entries.iter().rev().map(|(key, item)| format!("\"{key}\":{}", json(item))).collect())
            ),
            Value::Number(number) if number.decimal().is_none() => format!("\"{number}\""),
            other => other.inner(),
        }
    }
    let spelled = |spell: fn(&Value) -> String| {
        values.iter().map(|v| if v.is_null() { Value::Null } else { text(spell(v)) }).collect()
    };
    match random.u8(..3) {
        0 => (wider(ty), values.to_vec()),
        1 if !matches!(ty.kind(), Kind::List | Kind::Struct | Kind::Map) => (CSV, spelled(|value| value.to_string())),
        _ => (JSON, spelled(json)),
    }
}

struct Column {
    rule: Rule,
    cells: Sides<ArrayRef>,
}

impl Column {
    fn new(spec: Spec, values: Sides<&[Value]>) -> Self {
        Self {
            cells: Sides::new(|side| build(&spec.types[side], values[side]).unwrap()),
            rule: Rule::new(spec).unwrap(),
        }
    }

    /// For each source cell and each target cell, whether they are equal, having checked that their hashes agree.
    #[track_caller]
    fn equalities(&self) -> Vec<Vec<bool>> {
        let cells = Sides::new(|side| {
            let hashes = self.rule.hashes(side, &self.cells[side], &Seed::new(1, 2)).unwrap();
            hashes
                .into_iter()
                .enumerate()
                .map(|(row, hash)| (self.rule.cell(side, &self.cells[side], row).unwrap(), hash))
                .collect::<Vec<_>>()
        });
        let row = |(source, hash): &(Value, u64)| {
            let equal = |(target, other): &(Value, u64)| {
                assert_eq!(
                    order(source, target).is_eq(),
                    hash == other,
                    "{source:?} and {target:?} under {:?}",
                    self.rule.spec
                );
                hash == other
            };
            cells.target.iter().map(equal).collect()
        };
        cells.source.iter().map(row).collect()
    }

    fn change(&self, row: u32) -> Change {
        let mut found = None;
        self.rule
            .changes(self.cells.as_ref().map(AsRef::as_ref), &[row], |_, change| {
                found = Some(change);
                Ok(())
            })
            .unwrap();
        found.unwrap()
    }
}

#[test]
fn another_way_of_writing_keeps_equal_cells_equal_and_others_apart() {
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let ty = random_type(random, 2);
        let values: Vec<_> = (0..14).map(|_| random_value(random, &ty)).collect();
        let itself =
            Column::new(Spec::plain(ty.clone(), ty.clone()), Sides { source: &values, target: &values }).equalities();
        for (a, b) in (0..14).flat_map(|a| (0..14).map(move |b| (a, b))) {
            let unsigned = |text: String, end| text.replace(&format!("-0.0{end}"), &format!("0.0{end}"));
            let plain = |value: &Value| ",]}".chars().fold(value.inner() + ",", unsigned);
            assert!(itself[a][b] || plain(&values[a]) != plain(&values[b]), "seed {seed}");
            assert!(
                !itself[a][b]
                    || ty.to_string().contains("numeric")
                    || ty.to_string().contains("decimal")
                    || plain(&values[a]) == plain(&values[b]),
                "seed {seed}"
            );
        }
        let (other, written) = rewritten(random, &ty, &values);
        let across = Column::new(Spec::plain(ty.clone(), other.clone()), Sides { source: &values, target: &written });
        assert_eq!(across.equalities(), itself, "seed {seed}: {ty} as {other:?}: {written:?}");
    }
}

#[test]
fn equal_cells_hash_equal_for_any_two_types_and_options() {
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let columns = Sides::new(|_| {
            let ty = random_type(random, 1);
            let values: Vec<_> = (0..12).map(|_| random_value(random, &ty)).collect();
            if random.bool() { rewritten(random, &ty, &values) } else { (ty, values) }
        });
        let mut spec = Spec { key: random.bool(), ..Spec::plain(columns.source.0.clone(), columns.target.0.clone()) };
        let steps = [Step::Trim, Step::Lower, Step::EmptyAsNull, Step::NanAsNull, Step::Round(1), Step::Unordered];
        spec.steps.extend(steps.into_iter().filter(|_| random.u8(..8) == 0));
        spec.readings.source.zone = (random.u8(..6) == 0).then(|| "+02:00".into());
        spec.readings.target.decimal = (random.u8(..6) == 0).then_some(b',');
        Column::new(spec, columns.as_ref().map(|(_, values)| &values[..])).equalities();
    }
}

/// The word-at-a-time readers against the plain ones, on text that is nearly a number, a date or a word.
#[test]
fn quick_readings_of_text_agree_with_the_rules() {
    let parts = [
        "0", "0", "1", "5", "00", "12", ".", ".", "-", "+", "e", "e1", " ", "é", "\0", "true", "TRUE", "nan", "Inf",
        "inity",
    ];
    let dates =
        ["1970-01-01", "1970-01-02", "1970-13-01", " 00:00:00", "T00:00", "T01:00:00.0", "Z", "+01", "000000000"];
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let parts = if seed % 5 == 0 { &dates[..] } else { &parts[..if seed % 2 == 0 { 9 } else { 20 }] };
        let texts: Vec<_> =
            (0..80).map(|_| text((0..random.u8(..6)).map(|_| pick(random, parts)).collect::<String>())).collect();
        Column::new(Spec::plain(CSV, CSV), Sides { source: &texts, target: &texts }).equalities();
        for ty in [INT, DOUBLE, FLOAT, Type::Boolean, Type::Date] {
            let (rule, cells, seed) =
                (Rule::new(Spec::plain(CSV, ty)).unwrap(), build(&CSV, &texts).unwrap(), Seed::new(3, 4));
            for (row, hash) in rule.hashes(Side::Source, &cells, &seed).unwrap().into_iter().enumerate() {
                assert_eq!(hash, seed.value(&rule.cell(Side::Source, &cells, row).unwrap()), "{:?}", texts[row]);
            }
        }
    }
}

/// The loops for plain columns against the general path.
#[test]
fn quick_causes_agree_with_the_rules() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let ty = pick(random, &[INT, DOUBLE, Type::String, Type::Date, Type::Boolean]);
        let mut value = || match random.u8(..3) {
            0 if ty == DOUBLE => {
                Value::float(f64::from(random.i16(-300..300)) / pick(random, &[1.0, 10.0, 100.0, 1e3, 7.0]), 64)
            }
            1 if ty == DOUBLE => Value::float(f64::from(random.i16(-300..300) as f32 / 10.0), 64),
            0 if ty == INT => {
                Value::int(pick(random, &[16_777_216, 16_777_217, 16_777_220, 1 << 60, (1i64 << 60) + 1]))
            }
            _ => random_value(random, &ty),
        };
        let values = Sides::new(|_| (0..200).map(|_| value()).collect::<Vec<_>>());
        let mut spec = Spec::plain(ty.clone(), ty.clone());
        spec.tolerance.absolute = (seed % 3 == 0).then(|| Decimal::new(25, -1));
        spec.tolerance.relative = (seed % 6 == 0).then(|| Decimal::new(1, -1));
        let column = Column::new(spec, values.as_ref().map(Vec::as_slice));
        for row in 0..200 {
            if let Ok(change) = column.rule.change(column.cells.as_ref().map(AsRef::as_ref), row) {
                assert_eq!(
                    format!("{:?}", column.change(row as u32)),
                    format!("{change:?}"),
                    "{:?}",
                    values.as_ref().map(|v| &v[row])
                );
            }
        }
    }
}

#[test]
fn the_contracts_corners_hold() {
    let decimal = |digits, exponent| Value::decimal(Decimal::new(digits, exponent));
    let cases = [
        (DOUBLE, Value::float(0.1, 64), Type::Decimal { precision: 9, scale: 2 }, decimal(10, -2), true),
        (DOUBLE, Value::float(9_007_199_254_740_992.0, 64), INT, Value::int(9_007_199_254_740_993i64), false),
        (DOUBLE, Value::float(0.1, 64), FLOAT, Value::float(0.1f32.into(), 32), false),
        (CSV, text("4.9E-324"), DOUBLE, Value::float(5e-324, 64), true),
        (CSV, text("1e-400"), DOUBLE, Value::float(0.0, 64), false),
        (CSV, text("0.10000000000000001"), DOUBLE, Value::float(0.1, 64), true),
        (CSV, text("0.10000000000000002"), DOUBLE, Value::float(0.1, 64), false),
        (CSV, text("16777217"), FLOAT, Value::float(16_777_216.0, 32), false),
        (CSV, text("1.005"), Type::Decimal { precision: 9, scale: 2 }, decimal(101, -2), false),
        (CSV, text("007"), INT, Value::int(7), false),
        (Type::Text(Origin::Folder), text("007"), INT, Value::int(7), true),
        (CSV, text(""), INT, Value::Null, true),
        (CSV, text(""), Type::String, Value::Null, false),
        (CSV, text("1.5e0"), CSV, text("1.50"), true),
        (CSV, text("2026-03-14"), CSV, text("2026-03-14T01:00+01:00"), true),
        (CSV, text("1970-01-01 00:00:00.0000000001"), MICROS, Value::Instant { nanos: 0, utc: true }, false),
        (JSON, text("\"1\""), JSON, text("1"), false),
        (JSON, text("\"1\""), CSV, text("1.0"), true),
        (Type::Json, text("null"), Type::Json, Value::Null, false),
        (Type::Json, text(r#"{"a":1,"b":[2.0]}"#), Type::String, text(r#"{ "b": [2], "a": 1e0 }"#), true),
        (Type::Json, text(r#"{"a":null}"#), Type::Json, text("{}"), false),
        (Type::Json, text(r#"{"a":1,"a":2}"#), Type::Json, text(r#"{"a":2,"a":1}"#), false),
        (Type::Json, text("\"abc\""), Type::String, text("abc"), false),
        (Type::Json, text("[12345678901234567890123]"), Type::Json, text("[12345678901234567890124]"), false),
    ];
    for (source_type, source, target_type, target, equal) in cases {
        let column = Column::new(
            Spec::plain(source_type, target_type),
            Sides { source: std::slice::from_ref(&source), target: std::slice::from_ref(&target) },
        );
        assert_eq!(column.equalities(), [[equal]], "{source:?} against {target:?}");
    }
}

#[test]
fn a_nested_change_has_a_path() {
    let values =
        Sides { source: [text(r#"{"items":[{"qty":1}],"a b":0}"#)], target: [text(r#"{"items":[{"qty":2}]}"#)] };
    let column = Column::new(Spec::plain(Type::Json, Type::Json), values.as_ref().map(|values| &values[..]));
    let forms = Sides::new(|side| column.rule.cell(side, &column.cells[side], 0).unwrap());
    let paths = column.rule.paths("doc", &forms.source, &forms.target);
    let paths: Vec<_> =
        paths.iter().map(|change| (&*change.path, change.source.as_deref(), change.target.as_deref())).collect();
    assert_eq!(paths, [("doc[\"a b\"]", Some("0"), None), ("doc.items[0].qty", Some("1"), Some("2"))]);
    assert_eq!(column.change(0), Change::Changed(Cause::Other, None));
}

/// Workers on other processors must compute these too.
#[test]
fn hashes_are_the_same_on_every_machine() {
    let values = [
        Value::Null,
        Value::int(-7),
        Value::float(0.5, 64),
        text("short"),
        text("longer than a view"),
        Value::List(vec![Value::Date(1)]),
    ];
    let hashes = values.map(|value| Seed::new(1, 2).value(&value));
    let golden = [
        3850325593843187493,
        632612128161891961,
        16736357444950136615,
        15914262547222238336,
        16286820455350603567,
        6135924390324017258,
    ];
    assert_eq!(hashes, golden);
}

#[test]
fn no_text_makes_a_parser_panic() {
    let times = [
        "P",
        "T",
        "1",
        "M",
        "S",
        "-",
        ":",
        "00",
        " ",
        "day",
        "99999999999999999999",
        ".",
        "é",
        "2026-12-25",
        "/",
        "+",
        "PM",
    ];
    let random = &mut Rng::with_seed(1);
    for _ in 0..60_000 {
        let moment: String = (0..random.u8(..8)).map(|_| pick(random, &times)).collect();
        let _ = (
            time::parse_interval(moment.as_bytes()),
            time::Moment::parse(moment.as_bytes()),
            Number::parse(moment.as_bytes(), b'.', true),
        );
        let _ = LocalDate::parse(moment.as_bytes()).map(|date| date.read(Some(DateOrder::DayFirst)));
    }
}

#[test]
fn the_calendar_agrees_with_another() {
    let epoch = jiff::civil::date(1970, 1, 1);
    for day in (-719_162..2_932_896).step_by(97) {
        let date = epoch + jiff::SignedDuration::from_hours(day * 24);
        assert_eq!(time::show_date(day), date.to_string());
        assert_eq!(time::Moment::parse(date.to_string().as_bytes()), Some(time::Moment::Date(day)));
    }
}
