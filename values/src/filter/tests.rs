use super::*;
use crate::prune::{Bounds, Prune, Pushdown};
use crate::types::Unit;
use crate::value::build;

fn filter(text: &str, own: &Type, other: &Type) -> Result<Filter> {
    let expr = Expr::parse(text, "--where", &mut |name| crate::names::find(name, &["v"], "source"))?;
    let column = FilterColumn { name: "v".into(), at: 0, masked: false, spec: Spec::plain(own.clone(), other.clone()) };
    Filter::new(&FilterSpec { expr, columns: vec![column] }, Side::Source)
}

fn passing(filter: &Filter, ty: &Type, values: &[Value]) -> Vec<usize> {
    let cells = build(ty, values).unwrap();
    filter.select(&[&cells], values.len()).unwrap().passing.set_indices().collect()
}

#[test]
fn text_is_read_as_comparing_reads_it() {
    let (csv, int) = (Type::Text(Origin::Csv), Type::Int { bits: 32, signed: true });
    let mut cells = ["100", "9.0", "abc", "007", "NaN"].map(Value::string).to_vec();
    cells.push(Value::Null);
    let cases: [(&str, &Type, &[usize]); 8] = [
        ("v > 9", &csv, &[0, 4]),
        ("v = 9", &int, &[1]),
        ("v <> 9", &int, &[0, 2, 3, 4]),
        ("v NOT IN (9, NULL)", &int, &[]),
        ("v = '007' OR v IS NULL", &csv, &[3, 5]),
        ("v < 'b'", &csv, &[0, 1, 2, 3, 4]),
        ("v = '9'", &Type::String, &[]),
        ("9 >= v", &Type::String, &[1]),
    ];
    for (text, other, rows) in cases {
        assert_eq!(passing(&filter(text, &csv, other).unwrap(), &csv, &cells), rows, "{text}");
    }
}

#[test]
fn a_quoted_literal_orders_text_that_looks_like_it() {
    let csv = Type::Text(Origin::Csv);
    let cells = ["00", "09", "12", "13", "n/a", "2026-03", "2025-12"].map(Value::string);
    assert_eq!(passing(&filter("v BETWEEN '00' AND '12'", &csv, &csv).unwrap(), &csv, &cells), [0, 1, 2]);
    assert_eq!(passing(&filter("v >= '2026-01-01'", &csv, &csv).unwrap(), &csv, &cells), [5]);
}

#[test]
fn equal_cells_of_the_two_sides_get_one_answer() {
    let texts = [Type::Text(Origin::Csv), Type::Text(Origin::Folder), Type::String];
    let floats = [Type::Float { bits: 32 }, Type::Float { bits: 64 }];
    let groups: [(&[Type], Vec<Value>); 2] = [
        (&texts, ["09", "9", "10", "1.1", "1.10", "x", "2026-01-01"].map(Value::string).to_vec()),
        (&floats, vec![Value::float(0.1f32.into(), 32), Value::float(9.0, 32)]),
    ];
    let literals = ["9", "'9'", "'09'", "'1.10'", "0.1", "'5'"];
    for (types, cells) in &groups {
        for (a, b) in types.iter().flat_map(|a| types.iter().map(move |b| (a, b))) {
            for text in literals.iter().flat_map(|literal| ["=", ">", "<="].map(|op| format!("v {op} {literal}"))) {
                let rows = |own, other| passing(&filter(&text, own, other).unwrap(), own, cells);
                assert_eq!(rows(a, b), rows(b, a), "{text} on {a:?} and {b:?}");
            }
        }
    }
}

#[test]
fn what_cannot_be_evaluated_is_refused() {
    let timestamp = Type::Timestamp { unit: Unit::Micro, utc: true };
    for text in
        ["v > 'yesterday'", "v > 5", "v LIKE 'a%'", "w IS NULL", "v IS NULL; DROP TABLE t", "year(v) = 2026", ""]
    {
        assert!(filter(text, &timestamp, &timestamp).is_err(), "{text}");
    }
    assert!(filter("v >= DATE '2026-01-02'", &timestamp, &timestamp).is_ok());
}

#[test]
fn statistics_never_rule_out_a_row_that_passes() {
    let (ty, mut random, mut pruned) = (Type::Float { bits: 64 }, fastrand::Rng::with_seed(5), 0);
    for _ in 0..3000 {
        let mut test = || match random.usize(..10) {
            8 => format!("v IN ({}, 1, 1, 9)", random.u8(..6)),
            9 => format!("v IN ({}, 0.5, 4, 'NaN')", random.u8(..6)),
            6 => "v IS NULL".to_owned(),
            7 => format!("v NOT BETWEEN {} AND 4", random.u8(..6)),
            op => format!("v {} {}", ["=", "<>", "<", "<=", ">", ">="][op], random.u8(..6)),
        };
        let (a, b) = (test(), test());
        let text = [format!("{a} AND {b}"), format!("NOT ({a} OR {b})"), format!("NOT ({a}) OR {b}"), a]
            [random.usize(..4)]
        .clone();
        let numbers: Vec<_> = (0..random.u8(1..4))
            .map(|_| [None, Some(f64::NAN), Some(random.u8(..6).into())][random.usize(..6).min(2)])
            .collect();
        let known = || numbers.iter().flatten().copied().filter(|number| !number.is_nan());
        let bounds = Bounds {
            range: known()
                .reduce(f64::min)
                .zip(known().reduce(f64::max))
                .map(|(low, high)| (Value::float(low, 64), Value::float(high, 64))),
            no_nulls: numbers.iter().all(Option::is_some),
            all_null: numbers.iter().all(Option::is_none),
            constant: None,
        };
        let values: Vec<_> =
            numbers.iter().map(|number| number.map_or(Value::Null, |number| Value::float(number, 64))).collect();
        let filter = filter(&text, &ty, &ty).unwrap();
        if !filter.may_pass(&|_| bounds.clone()) {
            assert!(passing(&filter, &ty, &values).is_empty(), "{text} on {numbers:?}");
            pruned += 1;
        }
    }
    assert!(pruned > 300, "only {pruned} were ruled out");
}

/// A list is an index, and a simple comparison a loop of its own. Both must answer as one test of one cell does.
#[test]
fn lists_and_loops_agree_with_single_tests() {
    let texts = ["09", "9", "9.0", "10", "0.1", "x", "true", "NaN", "2026-01-01", "2026-01-01T00:00:00Z", "2026-03"];
    let numbers = ["9", "10", "-3", "0", "9.5", "0.1", "'9'", "'NaN'", "1e30", "300"];
    let instants =
        ["'1970-01-02'", "'1970-01-01 00:00:01'", "'1969-12-31'", "'1970-01-01 00:00:00.0005'", "'infinity'"];
    let mixed = [&numbers[..], &["'09'", "'x'", "true", "'2026-01-01'", "'2026-03'"]].concat();
    let floats = |bits| [9.0, 9.5, -0.0, f64::from(0.1f32), f64::NAN].map(|x| Value::float(x, bits)).to_vec();
    let numeric = vec![
        (Type::Int { bits: 8, signed: true }, [9, 10, -3, 0].map(Value::int).to_vec()),
        (Type::Decimal { precision: 9, scale: 2 }, [9, 300, -3].map(Value::int).to_vec()),
        (Type::Float { bits: 32 }, floats(32)),
        (Type::Float { bits: 64 }, [floats(64), vec![Value::float(0.1, 64)]].concat()),
    ];
    let at = |seconds: i128| Value::Instant { nanos: seconds * 1_000_000_000, utc: true };
    let timed = vec![
        (Type::Date, [-1, 0, 1].map(Value::Date).to_vec()),
        (Type::Timestamp { unit: Unit::Milli, utc: true }, [0, 1, 86_400].map(at).to_vec()),
    ];
    let text = |ty| (ty, texts.map(Value::string).to_vec());
    let untyped = [Type::Text(Origin::Csv), Type::Text(Origin::Folder), Type::String].map(text).to_vec();
    let with_text = |typed: Vec<_>| [typed, untyped.clone()].concat();
    let groups = [(with_text(numeric), &numbers[..]), (with_text(timed), &instants), (untyped.clone(), &mixed)];
    let mut random = fastrand::Rng::with_seed(2);
    for (columns, literals) in &groups {
        for ((ty, cells), (other, _)) in columns.iter().flat_map(|a| columns.iter().map(move |b| (a, b))) {
            let cells = [&cells[..], &[Value::Null]].concat();
            let one_by_one = |op: &str, literal: &str| {
                let filter = filter(&format!("v {op} {literal}"), ty, other).unwrap();
                let holds = |row: &usize| filter.answer(&filter.test, &|_| Ok(cells[*row].clone())).unwrap().is_true();
                let rows: Vec<_> = (0..cells.len()).filter(holds).collect();
                assert_eq!(passing(&filter, ty, &cells), rows, "{op} {literal} on {ty} against {other}");
                rows
            };
            for _ in 0..12 {
                let list: Vec<_> = (0..list::LEAST).map(|_| literals[random.usize(..literals.len())]).collect();
                one_by_one(["<", "<=", "<>", ">", ">="][random.usize(..5)], list[0]);
                let equal: Vec<_> = list.iter().flat_map(|literal| one_by_one("=", literal)).collect();
                let (within, without): (Vec<_>, Vec<_>) = (0..cells.len() - 1).partition(|row| equal.contains(row));
                for (op, rows) in [("IN", within), ("NOT IN", without)] {
                    let text = format!("v {op} ({})", list.join(", "));
                    assert_eq!(passing(&filter(&text, ty, other).unwrap(), ty, &cells), rows, "{text}: {ty}, {other}");
                }
            }
        }
    }
}

#[test]
fn a_long_list_is_one_test() {
    let (ty, numbers) =
        (Type::Int { bits: 64, signed: true }, Vec::from_iter((0..10_000).map(|n| (n * 10).to_string())));
    let filter = filter(&format!("v IN ({})", numbers.join(",")), &ty, &ty).unwrap();
    assert!(matches!(&filter.test, Test::Join { parts, .. } if matches!(parts[..], [Test::List(..)])));
    let may_pass = |low: i64, high: i64| {
        filter.may_pass(&|_| Bounds { range: Some((Value::int(low), Value::int(high))), ..Bounds::default() })
    };
    assert_eq!([may_pass(11, 19), may_pass(11, 20), may_pass(99_991, 100_000)], [false, true, false]);
    let [range, Pushdown::Among { column: 0, values }] = &filter.pushdown()[..] else { panic!("no list is sent") };
    assert_eq!((range, values.len()), (&Pushdown::Between { column: 0, low: Some(0), high: Some(99_990) }, 10_000));
}

#[test]
fn only_a_masked_columns_literals_are_concealed() {
    let shown = |text| conceal_condition(text, &|name| name == "pay");
    assert_eq!(shown("pay BETWEEN -1 AND 2 AND city = 'O''Hare'"), "pay BETWEEN '***' AND '***' AND city = 'O''Hare'");
    assert_eq!(shown("id > 3 OR \"pay\" IN (\"a\", true) /* 7 */"), "id > 3 OR \"pay\" IN ('***', '***') '***'");
    assert_eq!(shown("pay = 'open"), "***");
}
