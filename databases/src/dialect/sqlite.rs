//! SQLite, where a column takes a value of any class, but its affinity may convert it.

use super::{Column, Dialect, NOT_HELD, Spelled, joined, quoted};
use crate::definition::Definition;
use shardiff_values::rule::Spec;
use shardiff_values::types::{Kind, Type};
use shardiff_values::value::{Decimal, Number, Value, json};

const INTEGER: Type = Type::Int { bits: 64, signed: true };
const REAL: Type = Type::Float { bits: 64 };

#[derive(PartialEq)]
enum Affinity {
    Numeric,
    Text,
    None,
    Real,
}

/// By the rules of its manual, in their order.
fn affinity(column: &Definition) -> Affinity {
    let declares = |words: &[&str]| words.iter().any(|word| column.ty.contains(word));
    match () {
        () if declares(&["INT"]) => Affinity::Numeric,
        () if declares(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
        () if declares(&["BLOB"]) || ["", "ANY"].contains(&&*column.ty) => Affinity::None,
        () if declares(&["REAL", "FLOA", "DOUB"]) => Affinity::Real,
        () => Affinity::Numeric,
    }
}

pub struct Sqlite;

impl Dialect for Sqlite {
    fn frame(&self) -> [&'static str; 2] {
        ["BEGIN IMMEDIATE;\nPRAGMA defer_foreign_keys = ON;\n", "COMMIT;\n"]
    }

    fn on_conflict(&self) -> &'static str {
        " OR ABORT"
    }

    /// The type that a column was read in only tells what it holds so far.
    fn forms(&self, column: &Definition, spec: &Spec, from_mixed: bool) -> Option<Vec<Type>> {
        if from_mixed {
            return Some(vec![Type::Json]);
        }
        let (held, given) = (&spec.types.target, spec.effective(shardiff_common::Side::Source));
        let mut forms =
            Vec::from_iter((!column.mixed && ![Type::Null, Type::Numeric].contains(held)).then(|| held.clone()));
        forms.extend((*given == Type::Boolean || column.ty.starts_with("BOOL")).then_some(Type::Boolean));
        forms.extend((*given == Type::Binary).then_some(Type::Binary));
        let is_number = given.kind() == Kind::Number;
        match affinity(column) {
            Affinity::Text => {}
            Affinity::None if !is_number => {}
            Affinity::Numeric | Affinity::None if !matches!(*given, Type::Float { .. }) => {
                forms.extend([INTEGER, REAL])
            }
            _ => forms.push(REAL),
        }
        forms.extend((!is_number || affinity(column) == Affinity::Text).then_some(Type::String));
        Some(forms)
    }

    fn literal(&self, column: &Definition, ty: &Type, value: &Value) -> Spelled {
        Ok(match class(column, ty, value)? {
            Class::Integer(integer) => integer.to_string(),
            Class::Real(number) => real(number),
            Class::Text(bytes) => text(&bytes),
            Class::Blob(digits) => format!("X'{digits}'"),
        })
    }

    fn admit(&self, column: &Definition, ty: &Type, value: &Value) -> Result<(), &'static str> {
        let converted = match (class(column, ty, value)?, affinity(column)) {
            (Class::Text(text), Affinity::Numeric | Affinity::Real) => {
                Decimal::parse(text.trim_ascii(), b'.', true).is_some()
            }
            (Class::Integer(integer), Affinity::Real) => integer as f64 as i128 != integer.into(),
            (Class::Integer(_) | Class::Real(_), Affinity::Text) => true,
            _ => false,
        };
        if converted { Err("would be changed by the column's affinity") } else { Ok(()) }
    }

    fn holds(&self, Column { name, key, .. }: &Column, literal: &str) -> String {
        let (equal, is_text) = (format!("{name} = {literal}"), literal.contains('\'') && !literal.starts_with('X'));
        match (is_text, key) {
            (false, _) => equal,
            (true, false) => format!("{equal} COLLATE BINARY"),
            (true, true) => format!("{equal} AND {equal} COLLATE BINARY"),
        }
    }
}

enum Class {
    Integer(i64),
    Real(f64),
    Text(Vec<u8>),
    /// In hexadecimal.
    Blob(String),
}

/// What a cell stands for. Dates and mixed classes are read as JSON, which this undoes.
fn class(column: &Definition, ty: &Type, value: &Value) -> Result<Class, &'static str> {
    let is_spelled = matches!(ty, Type::Text(_)) || (*ty == Type::Json && column.mixed);
    let of_number = |number: &Number| match (number, number.decimal().and_then(|number| number.whole())) {
        (Number::Exact(_), Some(whole)) if let Ok(integer) = whole.try_into() => Ok(Class::Integer(integer)),
        _ if number.is_nan() => Err("is NaN, which SQLite would store as NULL"),
        _ => Ok(Class::Real(number.to_f64())),
    };
    match value {
        &Value::Boolean(truth) => Ok(Class::Integer(truth.into())),
        Value::Number(number) => of_number(number),
        Value::String(bytes) if *ty == Type::Binary => Ok(Class::Blob(hex::encode(bytes))),
        Value::String(bytes) if !is_spelled => Ok(Class::Text(bytes.to_vec())),
        Value::String(raw) if raw.starts_with(b"\"") => {
            Ok(Class::Text(json::unquote(raw).map_err(|_| NOT_HELD)?.into()))
        }
        Value::String(raw) => match raw.strip_prefix(br#"{"blob":""#).and_then(|rest| rest.strip_suffix(br#""}"#)) {
            Some(digits) => Ok(Class::Blob(hex::encode(hex::decode(digits).map_err(|_| NOT_HELD)?))),
            None => of_number(&Number::parse(raw, b'.', true).ok_or(NOT_HELD)?),
        },
        _ => Err(NOT_HELD),
    }
}

/// SQLite may read a decimal one bit off, but its arithmetic rounds correctly.
fn real(number: f64) -> String {
    const EXACT: u128 = 1 << 53;
    if number.is_infinite() {
        return if number > 0.0 { "9e999" } else { "-9e999" }.into();
    }
    match Decimal::shortest(number, 64) {
        _ if number.fract() == 0.0 && (number.abs() as u128) < EXACT => format!("{number:.1}"),
        Decimal::Small { digits, exponent: exponent @ -15..0 } if digits.unsigned_abs() < EXACT => {
            format!("({digits} / {}.0)", 10u64.pow(exponent.unsigned_abs()))
        }
        _ => {
            let (fraction, biased) = (number.to_bits() & ((1 << 52) - 1), (number.to_bits() >> 52 & 0x7ff) as i32);
            let (digits, power) = if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) };
            let (sign, operator) = (if number < 0.0 { "-" } else { "" }, if power < 0 { '/' } else { '*' });
            let steps = (0..power.abs())
                .step_by(62)
                .map(|done| format!(" {operator} {}", 1u64 << (power.abs() - done).min(62)));
            format!("({sign}{digits} * 1.0{})", steps.collect::<String>())
        }
    }
}

/// Its shell drops carriage returns, and ends a line at a NUL.
fn text(bytes: &[u8]) -> String {
    let Ok(text) = std::str::from_utf8(bytes) else { return format!("CAST(X'{}' AS TEXT)", hex::encode(bytes)) };
    let mut pieces = Vec::new();
    let mut controls = text.chars().filter(|letter| letter.is_control());
    for plain in text.split(char::is_control) {
        pieces.push(quoted(plain));
        pieces.extend(controls.next().map(|control| format!("char({})", u32::from(control))));
    }
    if pieces.len() == 1 { pieces.remove(0) } else { format!("({})", joined(pieces, " || ")) }
}
