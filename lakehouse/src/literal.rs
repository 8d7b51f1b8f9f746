//! Values that metadata holds: partition values and defaults.

use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use shardiff_values::types::Type;
use shardiff_values::value::time::{self, Moment};
use shardiff_values::value::{self, Decimal, Number, Value};

/// A [`Value`] that can be sent to workers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Literal {
    #[default]
    Null,
    Boolean(bool),
    /// Digits and their power of ten.
    Exact(i128, i32),
    /// The bits of it as a double, and its own width.
    Float(u64, u8),
    Bytes(Vec<u8>),
    Uuid([u8; 16]),
    Date(i64),
    Instant(i128, bool),
    Time(i128),
    List(Vec<Literal>),
    Object(Vec<(Vec<u8>, Literal)>),
    Map(Vec<(Literal, Literal)>),
}

fn misfit(ty: &Type) -> Error {
    Error::input(format!("it is not a value of type {ty}"))
}

impl Literal {
    /// The value as a column of this type holds it.
    pub fn typed(ty: &Type, value: Value) -> Result<Self> {
        if value.is_null() {
            return Ok(Self::Null);
        }
        let array = value::build(ty, &[value])?;
        Self::of(&value::read(ty, &array, 0)?).ok_or_else(|| misfit(ty))
    }

    /// From the spelling that [`parse`] reads.
    pub fn spelled(ty: &Type, text: &str) -> Result<Self> {
        Self::typed(ty, parse(ty, text).ok_or_else(|| misfit(ty))?)
    }

    /// None for what no table format's metadata holds.
    pub fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Boolean(value) => Self::Boolean(*value),
            Value::Number(Number::Exact(Decimal::Small { digits, exponent })) => Self::Exact(*digits, *exponent),
            Value::Number(Number::Float { value, bits }) => {
                Self::Float(if value.is_nan() { f64::NAN } else { *value }.to_bits(), *bits)
            }
            Value::String(bytes) => Self::Bytes(bytes.to_vec()),
            Value::Uuid(bytes) => Self::Uuid(*bytes),
            Value::Date(day) => Self::Date(*day),
            Value::Instant { nanos, utc } => Self::Instant(*nanos, *utc),
            Value::Time(nanos) => Self::Time(*nanos),
            Value::List(items) => Self::List(items.iter().map(Self::of).collect::<Option<_>>()?),
            Value::Object(members) => {
                let members = members.iter().map(|(name, value)| Some((name.to_vec(), Self::of(value)?)));
                Self::Object(members.collect::<Option<_>>()?)
            }
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Self::of(key).zip(Self::of(value)));
                Self::Map(entries.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(*value),
            Self::Exact(digits, exponent) => Value::decimal(Decimal::new(*digits, *exponent)),
            Self::Float(value, bits) => Value::float(f64::from_bits(*value), *bits),
            Self::Bytes(bytes) => Value::string(bytes),
            Self::Uuid(bytes) => Value::Uuid(*bytes),
            Self::Date(day) => Value::Date(*day),
            Self::Instant(nanos, utc) => Value::Instant { nanos: *nanos, utc: *utc },
            Self::Time(nanos) => Value::Time(*nanos),
            Self::List(items) => Value::List(items.iter().map(Self::value).collect()),
            Self::Object(members) => {
                Value::Object(members.iter().map(|(name, value)| (name.into(), value.value())).collect())
            }
            Self::Map(entries) => Value::Map(entries.iter().map(|(key, value)| (key.value(), value.value())).collect()),
        }
    }
}

/// Reads a value of a type that is not nested, as Java prints one. A timestamp without a zone is in UTC.
pub fn parse<'a>(ty: &Type, text: &'a str) -> Option<Value<'a>> {
    Some(match ty {
        Type::Boolean => Value::Boolean(text.to_ascii_lowercase().parse().ok()?),
        Type::Float { bits: 32 } => Value::float(text.parse::<f32>().ok()?.into(), 32),
        Type::Float { .. } => Value::float(text.parse().ok()?, 64),
        Type::Int { .. } | Type::Decimal { .. } => Value::decimal(Decimal::parse(text.as_bytes(), b'.', true)?),
        Type::Date | Type::Timestamp { .. } => match Moment::parse(text.as_bytes())? {
            Moment::Date(day) => Value::Date(day),
            Moment::Local(nanos) | Moment::Utc(nanos) => Value::Instant { nanos, utc: ty.is_utc() },
        },
        Type::Time { .. } => Value::Time(time::parse_time(text.as_bytes())?),
        Type::Uuid => Value::Uuid(value::parse_uuid(text.as_bytes())?),
        Type::String | Type::Binary | Type::Text(_) => Value::string(text),
        _ => return None,
    })
}

/// What a stored integer stands for in a column of this type.
pub fn counted(ty: &Type, count: i64) -> Value<'static> {
    match *ty {
        Type::Date => Value::Date(count),
        Type::Timestamp { unit, utc } => Value::Instant { nanos: i128::from(count) * i128::from(unit.nanos()), utc },
        Type::Time { unit } => Value::Time(i128::from(count) * i128::from(unit.nanos())),
        _ => Value::int(count),
    }
}
