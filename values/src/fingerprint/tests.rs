use super::column::simple_types;
use super::*;
use crate::rule::{Dialect, Rule, Spec, order};
use crate::types::{Field, Kind, Origin, Type, Unit};
use crate::value::{self, Value};
use crate::{Side, Sides};
use arrow_array::ArrayRef;

/// Spellings that one rule or another takes for the same value.
const FAMILIES: [&[&str]; 12] = [
    &["1", "1.0", "1,0", "01", "+1", "1e0", " 1", "true", "t", "TRUE", "$1", "\"1\"", "31", "MQ==", "1.004"],
    &["0.1", "0.10", "0,1", ".1", "0.100000001", "0.10000000149011612", "0.10000000000000001", "0.5"],
    &["16777216", "16777217", "1e23", "99999999999999991611392", "100000000000000000000000", "1e11", "99999997952"],
    &["", " ", "null", "NaN", "nan", "\"\"", "0", "-0"],
    &["infinity", "inf", "Infinity", "-inf"],
    &["2026-07-14", "2026-07-14 00:00:00", "2026-07-14T00:00:00Z", "2026/07/14", "2026-07-13T22:00:00Z", "20260714"],
    &[
        "123e4567-e89b-12d3-a456-426614174000",
        "123E4567-E89B-12D3-A456-426614174000",
        "123e4567e89b12d3a456426614174000",
    ],
    &["abcdefghijklmnop", "61626364-6566-6768-696a-6b6c6d6e6f70", "6162636465666768696a6b6c6d6e6f70"],
    &["09:30:00", "09:30", "09:30:00.000", "PT9H30M", "570 min"],
    &["word", "Word", "\"word\"", "776f7264", "\\x776f7264", "d29yZA==", "word "],
    &["[1]", "[1.0]", "[ 1 ]", "{1}", "[\"1\"]", "{01}", "{1.0}", "[0.1]", "{0.1}", "[]", "{}"],
    &["{\"a\":1}", "{\"a\":\"1\"}", "{\"A\":1.0}", "{\"a\":1,\"b\":null}", "{\"a\":1,\"b\":2}", "(1)"],
];

fn types() -> Vec<Type> {
    let int = || Type::Int { bits: 64, signed: true };
    let mut types = vec![int(), Type::Decimal { precision: 38, scale: 9 }, Type::Time { unit: Unit::Micro }];
    types.extend([Type::Timestamp { unit: Unit::Micro, utc: true }, Type::Duration { unit: Unit::Milli }]);
    types.extend([Type::Null, Type::Boolean, Type::Uuid, Type::Date, Type::Interval, Type::Json, Type::Binary]);
    for item in [int(), Type::String, Type::Float { bits: 32 }] {
        types.push(Type::Struct(vec![Field::new("a", item.clone())]));
        types.extend([Type::List(item.clone().into()), Type::Map(Type::String.into(), item.into())]);
    }
    for _ in 0..3 {
        types.extend([Origin::Csv, Origin::Csv, Origin::Folder].map(Type::Text));
        types.extend([false, true].map(|nested| Type::Text(Origin::Json { nested })));
        types.extend([Type::String, Type::Float { bits: 32 }, Type::Float { bits: 64 }]);
    }
    types
}

fn column(random: &mut fastrand::Rng, ty: Type) -> Column {
    let mut column = Column::new(Field::new("c", ty.clone()));
    let declared = ["string", "number", "boolean", "json", "uuid", "date", "timestamp", "list", "hex", "date:%Y%m%d"];
    column.reading.declared = random.choice(declared).filter(|_| random.u8(..5) == 0).map(|it| it.parse().unwrap());
    column.reading.zone = (random.u8(..8) == 0).then(|| "+02:00".into());
    if ty == Type::Text(Origin::Csv) {
        column.reading.decimal = (random.u8(..6) == 0).then_some(b',');
        column.reading.dialect = random.choice(Dialect::ALL).filter(|_| random.u8(..5) == 0);
    }
    column
}

/// The text as a cell of this type, or NULL if it does not read as one.
fn cell(random: &mut fastrand::Rng, ty: &Type, text: &str) -> ArrayRef {
    let text = match ty {
        Type::Text(Origin::Json { .. })
            if random.bool() || text.trim() != text || value::json::parse(text.as_bytes()).is_err() =>
        {
            serde_json::Value::from(text).to_string()
        }
        _ => text.into(),
    };
    let reader = Rule::new(Spec::plain(Type::Text(Origin::Csv), ty.clone())).unwrap();
    let read = match reader.canonical(Side::Source, Value::string(&text)).unwrap() {
        _ if matches!(ty, Type::Text(_) | Type::String | Type::Binary | Type::Json) => Value::string(&text),
        Value::Instant { nanos, .. } if *ty == Type::Date => Value::Date((nanos / value::time::DAY) as i64),
        read => read,
    };
    value::build(ty, &[read]).or_else(|_| value::build(ty, &[Value::Null])).unwrap()
}

fn bytes(rule: &Rule, side: Side, anchor: Side, cells: &ArrayRef) -> (Vec<u8>, Seen) {
    let (form, mut out, mut seen) = (Form::new(rule, side, anchor), Cells::default(), Seen::default());
    form.write(cells, 0..1, &mut out, &mut seen).unwrap();
    let mut slowly = Vec::new();
    form.stored(rule.stored(side, cells, 0).unwrap(), &mut slowly, &mut Seen::default()).unwrap();
    assert!(slowly.len() > LONGEST || slowly == out.get(0), "a shortcut disagrees: {:?} {cells:?}", rule.spec());
    (out.get(0).to_vec(), seen)
}

#[test]
fn a_column_that_fits_gets_the_answers_of_the_tables_own_rule() {
    let (mut random, types) = (fastrand::Rng::with_seed(19), types());
    let (mut fitting, mut equal) = (0, 0);
    for _ in 0..150_000 {
        let columns = Sides::new(|_| {
            let ty = random.choice(&types).unwrap().clone();
            column(&mut random, ty)
        });
        let step = random.choice(["trim", "lower", "empty-as-null", "nan-as-null", "round:2", "unordered"]);
        let steps = Vec::from_iter(step.filter(|_| random.u8(..4) == 0).map(|step| step.parse().unwrap()));
        let key = random.u8(..4) == 0;
        let rule = |spec| Rule::new(Spec { key, steps: steps.clone(), ..spec }).unwrap();
        let readings = columns.as_ref().map(|column| column.reading.clone());
        let pair =
            rule(Spec { readings, ..Spec::plain(columns.source.field.ty.clone(), columns.target.field.ty.clone()) });
        let own = columns.as_ref().map(|column| rule(column.alone()));
        let family = random.choice(FAMILIES).unwrap();
        let cells = columns.as_ref().map(|column| {
            let text = random.choice(family).unwrap();
            cell(&mut random, &column.field.ty, text)
        });
        let values = Sides::new(|side| pair.cell(side, &cells[side], 0).unwrap());
        let truth = order(&values.source, &values.target).is_eq();
        let stored = Sides::new(|side| bytes(&own[side], side, side, &cells[side]));
        let fits = |side, both| Stored { own: &own[side], pair: &pair, side, seen: stored[side].1, both }.fit().is_ok();
        let mut check = |found: bool, how: &str| {
            let shown = Sides::new(|side| pair.show(side, &cells[side], 0).unwrap());
            assert_eq!(found, truth, "{how}: {shown:?} as {values:?} under {:?}", pair.spec());
            (fitting, equal) = (fitting + 1, equal + u32::from(truth && !values.source.is_null()));
        };
        for side in Side::BOTH.into_iter().filter(|&side| fits(side, false)) {
            check(stored[side].0 == bytes(&pair, side.other(), side, &cells[side.other()]).0, &side.to_string());
        }
        if Side::BOTH.into_iter().all(|side| fits(side, true)) {
            check(stored.source.0 == stored.target.0, "both");
        }
    }
    assert!(fitting > 250_000 && equal > 5_000, "too much is refused: {fitting} fit, and {equal} were equal");
}

#[test]
fn typed_columns_of_one_kind_fit_whatever_they_held() {
    let typed = || simple_types().into_iter().filter(|ty| ty.kind() != Kind::Text);
    for (ty, other) in typed().flat_map(|ty| typed().map(move |other| (ty.clone(), other))) {
        let [own, pair] = [&ty, &other].map(|other| Rule::new(Spec::plain(ty.clone(), other.clone())).unwrap());
        let fit = Stored { own: &own, pair: &pair, side: Side::Source, seen: Seen(u32::MAX.into()), both: false }.fit();
        let needs_type = ty != other && other == Type::Uuid;
        if ty.kind() == other.kind() {
            assert_eq!(fit, if needs_type { Err(Misfit::Values(Some("uuid"))) } else { Ok(()) }, "{ty}, {other}");
        }
    }
}

#[test]
fn the_stored_words_for_types_never_change() {
    let word = |ty| serde_json::to_value(Column::new(Field::new("c", ty))).unwrap()["type"][0].clone();
    let words = Vec::from_iter(simple_types().into_iter().map(word));
    let stored = "null;boolean;numeric;string;binary;uuid;date;interval;json;variant;float16;float32;float64;text(csv);\
        text(folder);text(json);text(json, nested);wide timestamp(ns);wide timestamp(ns, UTC);int8;int16;int32;int64;\
        uint8;uint16;uint32;uint64;time(#);duration(#);timestamp(#);timestamp(#, UTC)";
    for word in stored.split(';').flat_map(|word| ["s", "ms", "us", "ns"].map(|unit| word.replace('#', unit))) {
        assert!(words.contains(&word.as_str().into()), "{word}");
    }
}

#[test]
fn a_column_is_read_back_from_its_words() {
    let mut random = fastrand::Rng::with_seed(3);
    let deep = (1..crate::limits::DEPTH).fold(Type::Json, |ty, _| Type::Struct(vec![Field::new("list", ty)]));
    for ty in simple_types().into_iter().chain(types()).chain([deep]) {
        let mut column = column(&mut random, ty);
        column.steps = "trim lower nfc collapse-spaces empty-as-null nan-as-null round:-2 unordered"
            .split(' ')
            .map(|step| step.parse().unwrap())
            .collect();
        assert_eq!(serde_json::from_str::<Column>(&serde_json::to_string(&column).unwrap()).unwrap(), column);
    }
}
