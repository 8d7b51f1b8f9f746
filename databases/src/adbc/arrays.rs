//! From a driver's Arrow types and arrays to ours.

use super::sqlite::{self, Classes};
use crate::cells::Cells;
use crate::fault;
use crate::plan::Column;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, BinaryViewArray, ListArray, StructArray, new_null_array};
use arrow_cast::CastOptions;
use arrow_schema::{DataType, Field as ArrowField, TimeUnit};
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use shardiff_values::types::{self, Field, Type, Unit};
use shardiff_values::value::{self, Number, time};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// The driver's array holds the values.
    Arrow,
    /// Likewise, but its intervals were in microseconds, and wrap round if they are too long for nanoseconds.
    WrappingIntervals,
    /// The database spells the values out, and times in ISO 8601.
    Spelled,
    Sqlite(Classes),
}

fn unit(unit: &TimeUnit) -> Unit {
    match unit {
        TimeUnit::Second => Unit::Second,
        TimeUnit::Millisecond => Unit::Milli,
        TimeUnit::Microsecond => Unit::Micro,
        TimeUnit::Nanosecond => Unit::Nano,
    }
}

/// The database's name for a type that Arrow lacks, else Arrow's.
pub fn name_of(field: &ArrowField) -> String {
    let metadata =
        field.extension_type_metadata().and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
    metadata.and_then(|metadata| Some(metadata["type_name"].as_str()?.into())).unwrap_or(field.data_type().to_string())
}

/// None if it, or a part of it, has no counterpart.
pub fn type_of(field: &ArrowField) -> Option<Type> {
    match field.extension_type_name() {
        Some("arrow.bool8") => Some(Type::Boolean),
        Some("arrow.uuid") => Some(Type::Uuid),
        Some("arrow.json") => Some(Type::Json),
        Some("arrow.parquet.variant") => {
            matches!(field.data_type(), DataType::Struct(parts) if parts.len() == 2 && parts[1].name() == "value")
                .then_some(Type::Variant)
        }
        Some("arrow.opaque") => None,
        _ => stored_type(field.data_type()),
    }
}

fn stored_type(arrow: &DataType) -> Option<Type> {
    use DataType::*;
    let bits = arrow.primitive_width().unwrap_or(0).min(8) as u8 * 8;
    Some(match arrow {
        Null => Type::Null,
        Boolean => Type::Boolean,
        _ if arrow.is_integer() => Type::Int { bits, signed: arrow.is_signed_integer() },
        Float16 | Float32 | Float64 => Type::Float { bits },
        &(Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)) => Type::Decimal { precision, scale },
        Utf8 | LargeUtf8 | Utf8View => Type::String,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Binary,
        Date32 => Type::Date,
        Date64 => Type::Timestamp { unit: Unit::Milli, utc: false },
        Timestamp(count, zone) => Type::Timestamp { unit: unit(count), utc: zone.is_some() },
        Time32(count) | Time64(count) => Type::Time { unit: unit(count) },
        Duration(count) => Type::Duration { unit: unit(count) },
        Interval(_) => Type::Interval,
        Dictionary(_, values) => stored_type(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => Type::List(Box::new(type_of(item)?)),
        Struct(fields) => Type::Struct(
            fields.iter().map(|field| Some(Field::new(field.name(), type_of(field)?))).collect::<Option<_>>()?,
        ),
        Map(entry, _) => match entry.data_type() {
            Struct(parts) if parts.len() == 2 => {
                Type::Map(Box::new(type_of(&parts[0])?), Box::new(type_of(&parts[1])?))
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// A column's cells, from the arrays that begin at its place in a batch.
pub fn read(column: &Column<Reading>, arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let (ty, first) = (&column.field.ty, arrays.first().ok_or_else(fault::changed_columns)?);
    match column.reading {
        Reading::Arrow | Reading::WrappingIntervals => adopt(first, ty, column),
        Reading::Spelled => {
            parse(&bytes(first)?, ty).map_err(|error| error.at(format_args!("column `{}`", column.field.name)))
        }
        Reading::Sqlite(classes) => sqlite::read(classes, ty, arrays),
    }
}

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    arrow_cast::cast_with_options(array, to, &options).map_err(|_| fault::changed_columns())
}

/// Strings as bytes. Their UTF-8 is never looked at, because SQLite's may be invalid.
pub fn bytes(array: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(match array.data_type() {
        DataType::Utf8 => BinaryViewArray::from(&arrow_array::BinaryArray::from(array.as_string::<i32>().clone())),
        DataType::Utf8View => array.as_string_view().clone().to_binary_view(),
        DataType::BinaryView => array.as_binary_view().clone(),
        DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
            BinaryViewArray::from(cast(array, &DataType::LargeBinary)?.as_binary::<i64>())
        }
        _ => return Err(fault::changed_columns()),
    })
}

fn adopt(array: &ArrayRef, ty: &Type, column: &Column<Reading>) -> Result<ArrayRef> {
    let list = |item: &Type, offsets: &arrow_buffer::OffsetBuffer<i32>, items: &ArrayRef| -> Result<ArrayRef> {
        // A slice of a batch keeps the items of all its rows.
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        let items = adopt(&items.slice(first, last - first), item, column)?;
        let offsets = arrow_buffer::OffsetBuffer::from_lengths(offsets.lengths());
        Ok(Arc::new(ListArray::try_new(types::element(item.arrow()), offsets, items, array.nulls().cloned())?))
    };
    match (ty, array.data_type()) {
        (_, DataType::Null) => Ok(new_null_array(&ty.arrow(), array.len())),
        (_, DataType::Dictionary(_, values)) => adopt(&cast(array, values)?, ty, column),
        (_, DataType::LargeList(item) | DataType::FixedSizeList(item, _)) => {
            adopt(&cast(array, &DataType::List(item.clone()))?, ty, column)
        }
        (Type::String | Type::Binary | Type::Json, _) => Ok(Arc::new(bytes(array)?)),
        (Type::List(item), DataType::List(_)) => list(item, array.as_list().offsets(), array.as_list::<i32>().values()),
        (Type::Map(key, value), DataType::Map(..)) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            list(&Type::Struct(types::entry(key, value).into()), array.as_map().offsets(), &entries)
        }
        (Type::Variant, _) => adopt(array, &Type::Struct(types::variant_fields().into()), column),
        (Type::Struct(fields), DataType::Struct(sent)) if fields.len() == sent.len() => {
            let members = array.as_struct().columns().iter().zip(fields);
            let members = members.map(|(member, field)| adopt(member, &field.ty, column)).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(
                types::members(fields),
                members,
                array.nulls().cloned(),
                array.len(),
            )?))
        }
        (Type::Boolean, DataType::Int8) | (Type::Uuid, DataType::FixedSizeBinary(16)) => cast(array, &ty.arrow()),
        (_, sent) if stored_type(sent).as_ref() != Some(ty) => Err(fault::changed_columns()),
        (_, DataType::Time32(_)) => {
            let counts = cast(array, &DataType::Int32)?;
            Ok(Arc::new(counts.as_primitive::<arrow_array::types::Int32Type>().unary::<_, Int64Type>(i64::from)))
        }
        (Type::Interval, _) => {
            let intervals = cast(array, &ty.arrow())?;
            let mut cells = intervals.as_primitive::<IntervalMonthDayNanoType>().iter().flatten();
            if column.reading == Reading::WrappingIntervals && cells.any(|cell| cell.nanoseconds % 1000 != 0) {
                return Err(fault::misfit(&column.field.name, "an interval of over 2,562,047 hours"));
            }
            Ok(intervals)
        }
        _ => cast(array, &ty.arrow()),
    }
}

fn parse(texts: &BinaryViewArray, ty: &Type) -> Result<ArrayRef> {
    if matches!(ty, Type::String | Type::Json) {
        return Ok(Arc::new(texts.clone()));
    }
    let mut cells = Cells::new(&ty.arrow());
    for text in texts {
        let Some(text) = text else {
            cells.push_null();
            continue;
        };
        let instant = || match time::Moment::parse(text)? {
            time::Moment::Date(day) => Some(i128::from(day) * time::DAY),
            time::Moment::Local(nanos) | time::Moment::Utc(nanos) => Some(nanos),
        };
        let pushed = match ty {
            Type::Numeric => Number::parse(text, b'.', true).map(|_| cells.push_bytes(text)),
            Type::Uuid => value::parse_uuid(text).map(|uuid| cells.push_bytes(&uuid)),
            Type::Time { unit: Unit::Nano } => time::parse_time(text).map(|nanos| cells.push(nanos as i64)),
            Type::WideTimestamp { .. } => instant().map(|nanos| cells.push(nanos)),
            _ => None,
        };
        pushed.ok_or_else(|| {
            Error::input(format!("a value does not read as {ty}")).hint("select it as text, with `query`")
        })?;
    }
    cells.finish()
}
