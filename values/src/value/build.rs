//! From [`Value`]s to an array in a [`Type`]'s layout. Nothing is ever rounded: a value that does not fit is an error.

use super::{Number, Value, read, time};
use crate::types::{self, Type, Unit};
use crate::{Error, Result};
use arrow_array::builder::BinaryViewBuilder;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{IntervalMonthDayNano, NullBuffer, OffsetBuffer, i256};
use std::sync::Arc;

static NULL: Value<'static> = Value::Null;

/// A struct takes an [`Value::Object`] by name, with absent fields NULL. A Variant takes an object of `metadata` and
/// `value` bytes, or NULL.
pub fn build(ty: &Type, values: &[Value]) -> Result<ArrayRef> {
    build_from(ty, &values.iter().collect::<Vec<_>>())
}

/// One value, `rows` times: a partition's value, a default, or an absent column.
pub fn constant(ty: &Type, value: &Value, rows: usize) -> Result<ArrayRef> {
    Ok(arrow_select::take::take(&build_from(ty, &[value])?, &UInt32Array::from(vec![0; rows]), None)?)
}

/// Converts a part's column to the table's type, which is a [`Type::union`] or a promotion of it.
pub fn conform(array: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
    use arrow_array::cast::AsArray;
    let list = |from: &Type, to: &Type| -> Result<ArrayRef> {
        let list = array.as_list::<i32>();
        let items = conform(list.values(), from, to)?;
        Ok(Arc::new(ListArray::try_new(
            types::element(to.arrow()),
            list.offsets().clone(),
            items,
            list.nulls().cloned(),
        )?))
    };
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        (Type::Null, _) => Ok(new_null_array(&to.arrow(), array.len())),
        (
            Type::String | Type::Binary | Type::Json | Type::Text(_),
            Type::String | Type::Binary | Type::Json | Type::Text(_),
        ) => Ok(array.clone()),
        (Type::Timestamp { unit: a, .. }, Type::Timestamp { unit: b, .. }) if a == b => Ok(array.clone()),
        (Type::Int { bits: a, signed }, Type::Int { bits: b, signed: s }) if a < b && (signed == s || *s) => {
            Ok(arrow_cast::cast(array, &to.arrow())?)
        }
        (Type::List(from), Type::List(to)) => list(from, to),
        (Type::Map(a, x), Type::Map(b, y)) => {
            list(&Type::Struct(types::entry(a, x).into()), &Type::Struct(types::entry(b, y).into()))
        }
        (Type::Struct(known), Type::Struct(wanted)) => {
            let columns = wanted.iter().map(|field| match known.iter().position(|known| known.name == field.name) {
                Some(at) => conform(array.as_struct().column(at), &known[at].ty, &field.ty),
                None => Ok(new_null_array(&field.ty.arrow(), array.len())),
            });
            let (columns, nulls) = (columns.collect::<Result<_>>()?, array.nulls().cloned());
            Ok(Arc::new(StructArray::try_new_with_length(types::members(wanted), columns, nulls, array.len())?))
        }
        _ => build(to, &(0..array.len()).map(|row| read(from, array, row)).collect::<Result<Vec<_>>>()?),
    }
}

fn misfit(ty: &Type) -> Error {
    Error::input(format!("a value does not fit the column's type, {ty}"))
}

fn cells<'v, T>(ty: &Type, values: &[&'v Value], cell: impl Fn(&'v Value) -> Option<T>) -> Result<Vec<Option<T>>> {
    let cell =
        |&value: &&'v Value| if value.is_null() { Ok(None) } else { cell(value).map(Some).ok_or_else(|| misfit(ty)) };
    values.iter().map(cell).collect()
}

fn primitive<T: ArrowPrimitiveType>(
    ty: &Type,
    values: &[&Value],
    cell: impl Fn(&Value) -> Option<T::Native>,
) -> Result<ArrayRef> {
    Ok(Arc::new(cells(ty, values, cell)?.into_iter().collect::<PrimitiveArray<T>>().with_data_type(ty.arrow())))
}

fn exact(value: &Value) -> Option<super::Decimal> {
    let Value::Number(number) = value else { return None };
    let Number::Exact(decimal) = number.clone().exact() else { return None };
    Some(decimal)
}

fn int<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    exact(value)?.whole()?.try_into().ok()
}

fn float(value: &Value, bits: u8) -> Option<f64> {
    match value {
        Value::Number(Number::Exact(decimal)) => decimal.as_float(bits),
        Value::Number(Number::Float { value, .. }) => {
            (bits == 64 || value.is_nan() || f64::from(*value as f32) == *value).then_some(*value)
        }
        _ => None,
    }
}

fn nanos(value: &Value) -> Option<i128> {
    match *value {
        Value::Date(day) => Some(i128::from(day) * time::DAY),
        Value::Instant { nanos, .. } | Value::Time(nanos) | Value::Duration(nanos) => Some(nanos),
        _ => None,
    }
}

/// A count of `unit` nanoseconds, with `infinite` for a database's infinity.
fn count<T: TryFrom<i128>>(value: &Value, unit: i128, infinite: i128) -> Option<T> {
    match nanos(value)? {
        nanos if nanos.abs() == time::INFINITY && unit > 1 => (infinite * nanos.signum()).try_into().ok(),
        nanos => (nanos % unit == 0).then(|| (nanos / unit).try_into().ok())?,
    }
}

fn list(item: &Type, lengths: Vec<Option<usize>>, items: ArrayRef) -> Result<ArrayRef> {
    let nulls: NullBuffer = lengths.iter().map(Option::is_some).collect();
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    Ok(Arc::new(ListArray::try_new(types::element(item.arrow()), offsets, items, Some(nulls))?))
}

fn build_from(ty: &Type, values: &[&Value]) -> Result<ArrayRef> {
    let units = |unit: &Unit| primitive::<Int64Type>(ty, values, |v| count(v, unit.nanos().into(), i64::MAX.into()));
    match ty {
        Type::Null => Ok(Arc::new(NullArray::new(cells(ty, values, |_| None::<()>)?.len()))),
        Type::Boolean => {
            let cells = cells(ty, values, |v| if let Value::Boolean(value) = v { Some(*value) } else { None })?;
            Ok(Arc::new(BooleanArray::from(cells)))
        }
        Type::Int { bits: 8, signed: true } => primitive::<Int8Type>(ty, values, int),
        Type::Int { bits: 16, signed: true } => primitive::<Int16Type>(ty, values, int),
        Type::Int { bits: 32, signed: true } => primitive::<Int32Type>(ty, values, int),
        Type::Int { signed: true, .. } => primitive::<Int64Type>(ty, values, int),
        Type::Int { bits: 8, .. } => primitive::<UInt8Type>(ty, values, int),
        Type::Int { bits: 16, .. } => primitive::<UInt16Type>(ty, values, int),
        Type::Int { bits: 32, .. } => primitive::<UInt32Type>(ty, values, int),
        Type::Int { .. } => primitive::<UInt64Type>(ty, values, int),
        Type::Float { bits: 16 } => primitive::<Float16Type>(ty, values, |v| float(v, 16).map(half::f16::from_f64)),
        Type::Float { bits: 32 } => primitive::<Float32Type>(ty, values, |v| float(v, 32).map(|value| value as f32)),
        Type::Float { .. } => primitive::<Float64Type>(ty, values, |v| float(v, 64)),
        Type::Decimal { precision: ..=38, scale } => {
            primitive::<Decimal128Type>(ty, values, |v| exact(v)?.scaled((*scale).into()).whole())
        }
        Type::Decimal { scale, .. } => {
            primitive::<Decimal256Type>(ty, values, |v| exact(v)?.to_le_bytes((*scale).into()).map(i256::from_le_bytes))
        }
        Type::Numeric | Type::String | Type::Binary | Type::Json | Type::Text(_) => {
            let mut builder = BinaryViewBuilder::with_capacity(values.len());
            for value in values {
                match (ty, value) {
                    (_, Value::Null) => builder.append_null(),
                    (_, Value::String(bytes)) => builder.append_value(bytes),
                    (Type::Numeric, Value::Number(number)) => builder.append_value(number.clone().exact().to_string()),
                    (Type::Binary, Value::Uuid(bytes)) => builder.append_value(bytes),
                    (Type::String, Value::Uuid(_)) => builder.append_value(value.to_string()),
                    _ => return Err(misfit(ty)),
                }
            }
            Ok(Arc::new(builder.finish()))
        }
        Type::Uuid => {
            let cells = cells(ty, values, |value| match value {
                Value::Uuid(bytes) => Some(*bytes),
                Value::String(bytes) => bytes.as_ref().try_into().ok().or_else(|| super::parse_uuid(bytes)),
                _ => None,
            })?;
            Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(cells.into_iter(), 16)?))
        }
        Type::Date => primitive::<Date32Type>(ty, values, |v| count(v, time::DAY, i32::MAX.into())),
        Type::Timestamp { unit, .. } | Type::Time { unit } | Type::Duration { unit } => units(unit),
        Type::WideTimestamp { .. } => primitive::<Decimal128Type>(ty, values, nanos),
        Type::Interval => primitive::<IntervalMonthDayNanoType>(ty, values, |value| match *value {
            Value::Interval { months, days, nanos } => {
                Some(IntervalMonthDayNano::new(months, days, nanos.try_into().ok()?))
            }
            _ => None,
        }),
        Type::List(item) => {
            let lists = cells(ty, values, |v| if let Value::List(items) = v { Some(items) } else { None })?;
            let items: Vec<_> = lists.iter().flatten().copied().flatten().collect();
            list(item, lists.iter().map(|items| items.map(Vec::len)).collect(), build_from(item, &items)?)
        }
        Type::Map(key, value) => {
            let maps = cells(ty, values, |v| if let Value::Map(entries) = v { Some(entries) } else { None })?;
            let (keys, items): (Vec<_>, Vec<_>) = maps.iter().flatten().copied().flatten().map(|(k, v)| (k, v)).unzip();
            let entry = types::entry(key, value);
            let columns = vec![build_from(key, &keys)?, build_from(value, &items)?];
            let entries = Arc::new(StructArray::try_new(types::members(&entry), columns, None)?);
            list(&Type::Struct(entry.into()), maps.iter().map(|entries| entries.map(Vec::len)).collect(), entries)
        }
        Type::Struct(fields) => {
            let objects = cells(ty, values, |v| if let Value::Object(members) = v { Some(members) } else { None })?;
            let columns = fields.iter().map(|field| {
                let members = objects.iter().map(|object| {
                    let member =
                        object.and_then(|members| members.iter().find(|(name, _)| **name == *field.name.as_bytes()));
                    member.map_or(&NULL, |(_, value)| value)
                });
                build_from(&field.ty, &members.collect::<Vec<_>>())
            });
            let (columns, nulls) = (columns.collect::<Result<_>>()?, objects.iter().map(Option::is_some).collect());
            Ok(Arc::new(StructArray::try_new_with_length(types::members(fields), columns, Some(nulls), values.len())?))
        }
        Type::Variant => build_from(&Type::Struct(types::variant_fields().into()), values),
    }
}
