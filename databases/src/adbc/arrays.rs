//! From a driver's Arrow types and arrays to ours.

use super::sqlite::{self, Classes};
use crate::cells::Cells;
use crate::fault;
use crate::plan::Column;
use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_schema::Field as ArrowField;
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use shardiff_formats::arrays::{self, Unions};
use shardiff_values::types::{self, Type, Unit};
use shardiff_values::value::{self, Number, time};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Transfer {
    /// The driver's array holds the values.
    Arrow,
    /// Likewise, but its intervals were in microseconds, and wrap round if they are too long for nanoseconds.
    WrappingIntervals,
    /// The database spells the values out, and times in ISO 8601.
    Spelled,
    /// JSON in which an array may hold `undefined`.
    SnowflakeJson,
    Sqlite(Classes),
}

/// The database's name for a type that Arrow lacks, else Arrow's.
pub fn name_of(field: &ArrowField) -> String {
    let metadata =
        field.extension_type_metadata().and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
    metadata.and_then(|metadata| Some(metadata["type_name"].as_str()?.into())).unwrap_or(field.data_type().to_string())
}

/// None if it, or a part of it, has no counterpart. A database's union has named members, which a document would lose.
pub fn type_of(field: &ArrowField) -> Option<Type> {
    arrays::type_of(field, Unions::Refused)
}

/// A column's cells, from the arrays that begin at its place in a batch.
pub fn read(column: &Column<Transfer>, arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let (ty, first) = (&column.field.ty, arrays.first().ok_or_else(fault::changed_columns)?);
    match column.codec {
        Transfer::Arrow | Transfer::WrappingIntervals => {
            let cells = arrays::adopt(first, ty).map_err(|_| fault::changed_columns())?;
            if column.codec == Transfer::WrappingIntervals && has_wrapped(ty, &cells) {
                return Err(fault::misfit(&column.field.name, "an interval of over 2,562,047 hours"));
            }
            Ok(cells)
        }
        Transfer::Spelled => {
            parse(&bytes(first)?, ty).map_err(|error| error.at(format_args!("column `{}`", column.field.name)))
        }
        Transfer::SnowflakeJson => Ok(super::snowflake::documents(&bytes(first)?)),
        Transfer::Sqlite(classes) => sqlite::read(classes, ty, arrays),
    }
}

/// Strings as bytes. Their UTF-8 is never looked at, because SQLite's may be invalid.
pub fn bytes(array: &ArrayRef) -> Result<BinaryViewArray> {
    arrays::bytes(array).map_err(|_| fault::changed_columns())
}

fn has_wrapped(ty: &Type, cells: &ArrayRef) -> bool {
    let items = || cells.as_list::<i32>().values();
    match ty {
        Type::Interval => {
            cells.as_primitive::<IntervalMonthDayNanoType>().iter().flatten().any(|cell| cell.nanoseconds % 1000 != 0)
        }
        Type::List(item) => has_wrapped(item, items()),
        Type::Map(key, value) => has_wrapped(&Type::Struct(types::entry(key, value).into()), items()),
        Type::Struct(fields) => {
            fields.iter().zip(cells.as_struct().columns()).any(|(field, cells)| has_wrapped(&field.ty, cells))
        }
        _ => false,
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
