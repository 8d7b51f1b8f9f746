//! Column types: what a column means, and the one Arrow layout in which every reader delivers it.

use crate::{Error, Result};
use arrow_schema::{DataType, Field as ArrowField, FieldRef, Fields, IntervalUnit};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Unit {
    Second,
    Milli,
    Micro,
    Nano,
}

impl Unit {
    pub fn nanos(self) -> i64 {
        [1_000_000_000, 1_000_000, 1_000, 1][self as usize]
    }
}

/// Where untyped text came from, which changes how it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// A CSV cell, unquoted and unescaped. The reader has already turned NULL's spellings into NULL.
    Csv,
    /// The value in a `name=value` folder, percent-decoded.
    Folder,
    /// A top-level field of a JSON row, as its raw JSON text (strings keep their quotes); null is NULL.
    /// `nested` says that planning saw an object or an array in it.
    Json { nested: bool },
}

/// Each variant names its Arrow layout, which [`Type::arrow`] returns.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// `Null`. Pairs with every kind.
    Null,
    /// `Boolean`.
    Boolean,
    /// The Arrow integer of that width and sign.
    Int { bits: u8, signed: bool },
    /// `Float16`, `Float32` or `Float64`.
    Float { bits: u8 },
    /// `Decimal128` up to 38 digits, `Decimal256` up to 76.
    Decimal { precision: u8, scale: i8 },
    /// An exact number of any size, `NaN` or `inf`, spelled out in a `BinaryView`.
    Numeric,
    /// `BinaryView`: comparing bytes needs no UTF-8 check. Enums too.
    String,
    /// `BinaryView`.
    Binary,
    /// `FixedSizeBinary(16)`.
    Uuid,
    /// `Date32`. `i32::MAX` and `i32::MIN` are a database's two infinities.
    Date,
    /// `Int64` units since 1970. `utc` is false if it has no zone. `i64::MAX` and `i64::MIN` (or its successor) of a
    /// unit above the nanosecond are a database's two infinities.
    Timestamp { unit: Unit, utc: bool },
    /// `Decimal128(38, 0)` nanoseconds since 1970, for what no `Int64` holds: INT96, or parts in several units.
    WideTimestamp { utc: bool },
    /// `Int64` units since midnight.
    Time { unit: Unit },
    /// `Int64` units.
    Duration { unit: Unit },
    /// `Interval(MonthDayNano)`.
    Interval,
    /// `List` of a nullable `element`.
    List(Box<Type>),
    /// `Struct` of nullable fields.
    Struct(Vec<Field>),
    /// `List` of a struct of `key` and `value`: Arrow's own map refuses the NULL keys that some files hold.
    Map(Box<Type>, Box<Type>),
    /// JSON text in a `BinaryView`.
    Json,
    /// Unshredded: a struct of `metadata` and `value`, both `BinaryView`.
    Variant,
    /// `BinaryView`.
    Text(Origin),
}

/// A column, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

/// Types of one kind hold the same sort of values, and differ only in range or precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Instant,
    Time,
    Duration,
    Interval,
    List,
    Struct,
    Map,
    Document,
    Text,
}

impl Type {
    pub fn kind(&self) -> Kind {
        match self {
            Type::Null => Kind::Null,
            Type::Boolean => Kind::Boolean,
            Type::Int { .. } | Type::Float { .. } | Type::Decimal { .. } | Type::Numeric => Kind::Number,
            Type::String | Type::Binary | Type::Uuid => Kind::String,
            Type::Date | Type::Timestamp { .. } | Type::WideTimestamp { .. } => Kind::Instant,
            Type::Time { .. } => Kind::Time,
            Type::Duration { .. } => Kind::Duration,
            Type::Interval => Kind::Interval,
            Type::List(_) => Kind::List,
            Type::Struct(_) => Kind::Struct,
            Type::Map(..) => Kind::Map,
            Type::Json | Type::Variant => Kind::Document,
            Type::Text(_) => Kind::Text,
        }
    }

    pub fn arrow(&self) -> DataType {
        match *self {
            Type::Null => DataType::Null,
            Type::Boolean => DataType::Boolean,
            Type::Int { bits: 8, signed: true } => DataType::Int8,
            Type::Int { bits: 16, signed: true } => DataType::Int16,
            Type::Int { bits: 32, signed: true } => DataType::Int32,
            Type::Int { signed: true, .. } => DataType::Int64,
            Type::Int { bits: 8, .. } => DataType::UInt8,
            Type::Int { bits: 16, .. } => DataType::UInt16,
            Type::Int { bits: 32, .. } => DataType::UInt32,
            Type::Int { .. } => DataType::UInt64,
            Type::Float { bits: 16 } => DataType::Float16,
            Type::Float { bits: 32 } => DataType::Float32,
            Type::Float { .. } => DataType::Float64,
            Type::Decimal { precision: precision @ ..=38, scale } => DataType::Decimal128(precision, scale),
            Type::Decimal { precision, scale } => DataType::Decimal256(precision, scale),
            Type::Numeric | Type::String | Type::Binary | Type::Json | Type::Text(_) => DataType::BinaryView,
            Type::Uuid => DataType::FixedSizeBinary(16),
            Type::Date => DataType::Date32,
            Type::Timestamp { .. } | Type::Time { .. } | Type::Duration { .. } => DataType::Int64,
            Type::WideTimestamp { .. } => DataType::Decimal128(38, 0),
            Type::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Type::List(ref item) => DataType::List(element(item.arrow())),
            Type::Struct(ref fields) => DataType::Struct(members(fields)),
            Type::Map(ref key, ref value) => DataType::List(element(DataType::Struct(members(&entry(key, value))))),
            Type::Variant => DataType::Struct(members(&variant_fields())),
        }
    }

    /// The digits before and after the point that hold every value of an integer or decimal type.
    pub fn digits(&self) -> Option<(i32, i32)> {
        match *self {
            Type::Int { bits: 64, signed } => Some((if signed { 19 } else { 20 }, 0)),
            Type::Int { bits, .. } => Some((i32::from(bits) * 3 / 10 + 1, 0)),
            Type::Decimal { precision, scale } => Some((i32::from(precision) - i32::from(scale), scale.into())),
            _ => None,
        }
    }

    /// The type that holds every value of both, for a column whose parts differ. [`crate::value::conform`] converts to it.
    pub fn union(&self, other: &Type) -> Result<Type> {
        use Type::*;
        Ok(match (self, other) {
            (a, b) if a == b => a.clone(),
            (Null, known) | (known, Null) => known.clone(),
            (&Int { bits: a, signed }, &Int { bits: b, signed: s }) if signed == s => Int { bits: a.max(b), signed },
            (&Float { bits: a }, &Float { bits: b }) => Float { bits: a.max(b) },
            (a, b) if a.kind() == Kind::Number && b.kind() == Kind::Number => match a.digits().zip(b.digits()) {
                Some((a, b)) if a.0.max(b.0) + a.1.max(b.1) <= 76 => {
                    Decimal { precision: (a.0.max(b.0) + a.1.max(b.1)) as u8, scale: a.1.max(b.1) as i8 }
                }
                _ => Numeric,
            },
            (Uuid, String) | (String, Uuid) => String,
            (a, b) if a.kind() == Kind::String && b.kind() == Kind::String => Binary,
            (&Timestamp { unit, .. }, &Timestamp { unit: other, .. }) if unit == other => Timestamp { unit, utc: true },
            (a, b) if a.kind() == Kind::Instant && b.kind() == Kind::Instant => {
                WideTimestamp { utc: a.is_utc() || b.is_utc() }
            }
            (&Time { unit: a }, &Time { unit: b }) => Time { unit: a.max(b) },
            (&Duration { unit: a }, &Duration { unit: b }) => Duration { unit: a.max(b) },
            (List(a), List(b)) => List(Box::new(a.union(b)?)),
            (Map(a, x), Map(b, y)) => Map(Box::new(a.union(b)?), Box::new(x.union(y)?)),
            (Struct(a), Struct(b)) => {
                let mut fields = a.clone();
                unite(&mut fields, b)?;
                Struct(fields)
            }
            (Json | String, Json | String) => Json,
            (Text(Origin::Json { .. }), Text(Origin::Json { .. })) => Text(Origin::Json { nested: true }),
            _ => {
                return Err(Error::input(format!("it is {self} in one part and {other} in another"))
                    .hint("write the parts with one type, or compare them separately"));
            }
        })
    }

    /// Whether a time of this type that has no zone, at any depth, is taken for UTC in a [`Type::union`] of it.
    pub fn gains_zone(&self, union: &Type) -> bool {
        match (self, union) {
            (Type::List(a), Type::List(b)) => a.gains_zone(b),
            (Type::Map(a, x), Type::Map(b, y)) => a.gains_zone(b) || x.gains_zone(y),
            (Type::Struct(a), Type::Struct(b)) if a != b => {
                a.iter().any(|a| b.iter().any(|b| a.name == b.name && a.ty.gains_zone(&b.ty)))
            }
            _ => self.kind() == Kind::Instant && !self.is_utc() && union.is_utc(),
        }
    }

    pub fn is_utc(&self) -> bool {
        matches!(self, Type::Timestamp { utc: true, .. } | Type::WideTimestamp { utc: true })
    }
}

/// Adds a part's columns to a table's, by name.
pub fn unite(columns: &mut Vec<Field>, part: &[Field]) -> Result<()> {
    for (place, field) in part.iter().enumerate() {
        let same_place = columns.get(place).is_some_and(|known| known.name == field.name).then_some(place);
        match same_place.or_else(|| columns.iter().position(|known| known.name == field.name)) {
            Some(at) => {
                let united = columns[at].ty.union(&field.ty);
                columns[at].ty = united.map_err(|error| error.at(format_args!("column `{}`", field.name)))?;
            }
            None => columns.push(field.clone()),
        }
    }
    Ok(())
}

/// The Arrow field of a list's items.
pub fn element(item: DataType) -> FieldRef {
    Arc::new(ArrowField::new("element", item, true))
}

/// The Arrow fields of a struct.
pub fn members(fields: &[Field]) -> Fields {
    fields.iter().map(|field| ArrowField::new(&field.name, field.ty.arrow(), true)).collect()
}

/// The struct that is one entry of a map.
pub fn entry(key: &Type, value: &Type) -> [Field; 2] {
    [Field::new("key", key.clone()), Field::new("value", value.clone())]
}

/// The struct that holds a Variant.
pub fn variant_fields() -> [Field; 2] {
    [Field::new("metadata", Type::Binary), Field::new("value", Type::Binary)]
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["s", "ms", "us", "ns"][*self as usize])
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = if self.is_utc() { ", UTC" } else { "" };
        match self {
            Type::Null => f.write_str("null"),
            Type::Boolean => f.write_str("boolean"),
            Type::Int { bits, signed } => write!(f, "{}int{bits}", if *signed { "" } else { "u" }),
            Type::Float { bits } => write!(f, "float{bits}"),
            Type::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Type::Numeric => f.write_str("numeric"),
            Type::String => f.write_str("string"),
            Type::Binary => f.write_str("binary"),
            Type::Uuid => f.write_str("uuid"),
            Type::Date => f.write_str("date"),
            Type::Timestamp { unit, .. } => write!(f, "timestamp({unit}{zone})"),
            Type::WideTimestamp { .. } => write!(f, "timestamp(ns{zone})"),
            Type::Time { unit } => write!(f, "time({unit})"),
            Type::Duration { unit } => write!(f, "duration({unit})"),
            Type::Interval => f.write_str("interval"),
            Type::List(item) => write!(f, "list<{item}>"),
            Type::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|field| format!("{}: {}", field.name, field.ty)).collect();
                write!(f, "struct<{}>", fields.join(", "))
            }
            Type::Map(key, value) => write!(f, "map<{key}, {value}>"),
            Type::Json => f.write_str("json"),
            Type::Variant => f.write_str("variant"),
            Type::Text(_) => f.write_str("text"),
        }
    }
}
