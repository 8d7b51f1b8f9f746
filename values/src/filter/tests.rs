use super::*;
use crate::types::Unit;
use crate::value::build;

fn filter(text: &str, own: &Type, other: &Type) -> Result<Filter> {
    let expr = Expr::parse(text, &mut |name| crate::names::find(name, &["v"], "source"))?;
    let column = FilterColumn { name: "v".into(), at: Sides::default(), spec: Spec::plain(own.clone(), other.clone()) };
    Filter::new(&FilterSpec { expr, columns: vec![column] }, Side::Source)
}

fn passing(filter: &Filter, ty: &Type, values: &[Value]) -> Vec<usize> {
    let cells = build(ty, values).unwrap();
    (0..values.len()).filter(|&row| filter.passes(&[&cells], row).unwrap()).collect()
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
        let mut test = || match random.usize(..8) {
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
