//! From an array in its [`Type`]'s layout to a [`Value`].

use super::{Decimal, Number, Value, from_variant, time};
use crate::types::{Type, Unit};
use crate::{Error, Result};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;

/// The cell as it is stored: text and JSON are still strings. Only a damaged Variant or `Numeric` fails.
pub fn read<'a>(ty: &'a Type, array: &'a dyn Array, row: usize) -> Result<Value<'a>> {
    if matches!(ty, Type::Null) || array.is_null(row) {
        return Ok(Value::Null);
    }
    macro_rules! cell {
        ($arrow:ty) => {
            array.as_primitive::<$arrow>().value(row)
        };
    }
    let nanos = |unit: &Unit| i128::from(cell!(Int64Type)) * i128::from(unit.nanos());
    Ok(match ty {
        Type::Null => Value::Null,
        Type::Boolean => Value::Boolean(array.as_boolean().value(row)),
        Type::Int { bits: 8, signed: true } => Value::int(cell!(Int8Type)),
        Type::Int { bits: 16, signed: true } => Value::int(cell!(Int16Type)),
        Type::Int { bits: 32, signed: true } => Value::int(cell!(Int32Type)),
        Type::Int { signed: true, .. } => Value::int(cell!(Int64Type)),
        Type::Int { bits: 8, .. } => Value::int(cell!(UInt8Type)),
        Type::Int { bits: 16, .. } => Value::int(cell!(UInt16Type)),
        Type::Int { bits: 32, .. } => Value::int(cell!(UInt32Type)),
        Type::Int { .. } => Value::int(cell!(UInt64Type)),
        Type::Float { bits: 16 } => Value::float(cell!(Float16Type).into(), 16),
        Type::Float { bits: 32 } => Value::float(cell!(Float32Type).into(), 32),
        Type::Float { .. } => Value::float(cell!(Float64Type), 64),
        Type::Decimal { precision: ..=38, scale } => {
            Value::decimal(Decimal::new(cell!(Decimal128Type), -i32::from(*scale)))
        }
        Type::Decimal { scale, .. } => {
            Value::decimal(Decimal::from_be_bytes(&cell!(Decimal256Type).to_be_bytes(), (*scale).into()))
        }
        Type::Numeric => Value::Number(
            Number::parse(array.as_binary_view().value(row), b'.', true)
                .ok_or_else(|| Error::input("a numeric cell is not a number"))?,
        ),
        Type::String | Type::Binary | Type::Json | Type::Text(_) => Value::string(array.as_binary_view().value(row)),
        Type::Uuid => Value::Uuid(array.as_fixed_size_binary().value(row).try_into().unwrap_or_default()),
        Type::Date => match cell!(Date32Type) {
            day if is_infinite_date(day) => {
                Value::Instant { nanos: time::INFINITY * i128::from(day.signum()), utc: true }
            }
            day => Value::Date(day.into()),
        },
        Type::Timestamp { unit, utc } => Value::Instant { nanos: timestamp_nanos(cell!(Int64Type), *unit), utc: *utc },
        Type::WideTimestamp { utc } => Value::Instant { nanos: cell!(Decimal128Type), utc: *utc },
        Type::Time { unit } => Value::Time(nanos(unit)),
        Type::Duration { unit } => Value::Duration(nanos(unit)),
        Type::Interval => {
            let cell = cell!(IntervalMonthDayNanoType);
            Value::Interval { months: cell.months, days: cell.days, nanos: cell.nanoseconds.into() }
        }
        Type::List(item) => {
            let (items, rows) = items(array, row);
            Value::List(rows.map(|row| read(item, items, row)).collect::<Result<_>>()?)
        }
        Type::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members =
                members.map(|(field, cells)| Ok((field.name.as_bytes().into(), read(&field.ty, cells, row)?)));
            Value::Object(members.collect::<Result<_>>()?)
        }
        Type::Map(key, value) => {
            let (entries, rows) = items(array, row);
            let (keys, values) = (entries.as_struct().column(0), entries.as_struct().column(1));
            Value::Map(rows.map(|row| Ok((read(key, keys, row)?, read(value, values, row)?))).collect::<Result<_>>()?)
        }
        Type::Variant => {
            let [metadata, value] = [0, 1].map(|n| array.as_struct().column(n).as_binary_view().value(row));
            from_variant(metadata, value)?
        }
    })
}

/// DuckDB writes `-infinity` as the negated maximum, PostgreSQL as the minimum.
#[inline]
pub(crate) fn is_infinite_date(day: i32) -> bool {
    day == i32::MAX || day <= -i32::MAX
}

#[inline]
pub(crate) fn timestamp_nanos(count: i64, unit: Unit) -> i128 {
    if (count == i64::MAX || count <= -i64::MAX) && unit != Unit::Nano {
        return time::INFINITY * i128::from(count.signum());
    }
    i128::from(count) * i128::from(unit.nanos())
}

fn items(array: &dyn Array, row: usize) -> (&dyn Array, std::ops::Range<usize>) {
    let list = array.as_list::<i32>();
    (list.values().as_ref(), list.offsets()[row] as usize..list.offsets()[row + 1] as usize)
}
