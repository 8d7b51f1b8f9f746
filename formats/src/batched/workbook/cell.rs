//! A cell's value, and the type of a column of them.

use calamine::DataRef;
use shardiff_values::rule::LocalDate;
use shardiff_values::types::{Origin, Type, Unit};
use shardiff_values::value::time::{self, DAY, Moment};
use shardiff_values::value::{Number, Value};
use std::fmt;

const MILLI: i128 = 1_000_000;
/// The last day that a sheet shows, 9999-12-31.
const LAST_SERIAL: f64 = 2_958_466.0;
const TEXT: Type = Type::Text(Origin::Csv);

/// Times are in nanoseconds, rounded to the millisecond.
#[derive(Clone)]
pub enum Cell {
    Number(f64),
    Boolean(bool),
    Instant(i128),
    /// A time within the first day, and that day's start. It is an instant only among others.
    Clock(i128, i128),
    Duration(i128),
    Text(String),
    /// A formula with no stored value.
    Uncomputed,
}

impl Cell {
    /// None if it is empty.
    pub fn new(stored: DataRef, has_formula: bool, from_1904: bool) -> Option<Self> {
        Some(match stored {
            DataRef::Empty => return has_formula.then_some(Self::Uncomputed),
            DataRef::Int(number) => Self::Number(number as f64),
            DataRef::Float(number) => Self::Number(number),
            DataRef::Bool(value) => Self::Boolean(value),
            DataRef::String(text) | DataRef::DurationIso(text) => Self::Text(text),
            DataRef::SharedString(text) => Self::Text(text.to_owned()),
            DataRef::Error(error) => Self::Text(error.to_string()),
            DataRef::DateTimeIso(text) => match Moment::parse(text.as_bytes()) {
                Some(Moment::Date(day)) => Self::Instant(i128::from(day) * DAY),
                Some(Moment::Local(nanos) | Moment::Utc(nanos)) => {
                    Self::Instant((nanos + MILLI / 2).div_euclid(MILLI) * MILLI)
                }
                None => Self::Text(text),
            },
            DataRef::DateTime(serial) => Self::of_serial(serial.as_f64(), serial.is_duration(), from_1904),
        })
    }

    fn of_serial(days: f64, is_duration: bool, from_1904: bool) -> Self {
        if !(-LAST_SERIAL..LAST_SERIAL).contains(&days) {
            return Self::Number(days);
        }
        let nanos = (days * 86_400_000.0).round() as i128 * MILLI;
        // In the 1900 system the days before March count from a day later, for a 29 February that never was.
        let origin = match (from_1904, nanos.div_euclid(DAY)) {
            _ if is_duration => return Self::Duration(nanos),
            (true, _) => -24_107,
            (false, 0..60) => -25_568,
            (false, 60) => return Self::Text(format!("1900-02-29 {}", time::show_time(nanos % DAY))),
            (false, _) => -25_569,
        } * DAY;
        if (0..DAY).contains(&nanos) { Self::Clock(nanos, origin) } else { Self::Instant(origin + nanos) }
    }

    /// Its value in a column of `ty`, which is not one of text.
    pub fn value(&self, ty: &Type) -> Value<'static> {
        match *self {
            Self::Number(number) => Value::float(number, 64),
            Self::Boolean(value) => Value::Boolean(value),
            Self::Instant(nanos) => Value::Instant { nanos, utc: false },
            Self::Clock(nanos, origin) if matches!(ty, Type::Timestamp { .. }) => {
                Value::Instant { nanos: origin + nanos, utc: false }
            }
            Self::Clock(nanos, _) => Value::Time(nanos),
            Self::Duration(nanos) => Value::Duration(nanos),
            Self::Text(_) | Self::Uncomputed => Value::Null,
        }
    }

    /// The type of a column that has only such cells. Text that may be a number or a date that was stored as text has
    /// no type of its own, as in CSV.
    pub fn ty(&self) -> Type {
        let unit = Unit::Milli;
        match self {
            Self::Number(_) => Type::Float { bits: 64 },
            Self::Boolean(_) => Type::Boolean,
            Self::Instant(_) => Type::Timestamp { unit, utc: false },
            Self::Clock(..) => Type::Time { unit },
            Self::Duration(_) => Type::Duration { unit },
            Self::Text(text) if is_figure(text.trim().as_bytes()) => TEXT,
            Self::Text(_) => Type::String,
            Self::Uncomputed => Type::Null,
        }
    }
}

fn is_figure(text: &[u8]) -> bool {
    text.is_empty()
        || b".,".iter().any(|&point| Number::parse(text, point, true).is_some())
        || [&b"true"[..], b"false"].iter().any(|word| text.eq_ignore_ascii_case(word))
        || Moment::parse(text).is_some()
        || LocalDate::parse(text).is_some()
        || time::parse_time(text).is_some()
}

/// What a column's cells have been so far.
#[derive(Clone, Default)]
pub struct Kinds(Vec<Type>);

impl Kinds {
    pub fn add(&mut self, ty: Type) {
        if ty != Type::Null && !self.0.contains(&ty) {
            self.0.push(ty);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().cloned().for_each(|ty| self.add(ty));
    }

    /// Cells of several kinds are spelled out, and read as text is.
    pub fn ty(&self) -> Type {
        match &self.0[..] {
            [] => Type::Null,
            [only] => only.clone(),
            [Type::String, Type::Text(_)] | [Type::Text(_), Type::String] => Type::String,
            [instant @ Type::Timestamp { .. }, Type::Time { .. }]
            | [Type::Time { .. }, instant @ Type::Timestamp { .. }] => instant.clone(),
            _ => TEXT,
        }
    }
}

/// Spelled so that it reads back as the same value.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Text(ref text) => f.write_str(text),
            Self::Uncomputed => f.write_str("="),
            Self::Number(number) => Number::double(number).exact().fmt(f),
            Self::Instant(nanos) if nanos % DAY == 0 => Value::Date((nanos / DAY) as i64).fmt(f),
            _ => self.value(&Type::Null).fmt(f),
        }
    }
}
