//! MySQL's types: what each is read as, and how a value becomes a cell.

use super::QUOTES;
use crate::cells::Cells;
use crate::definition::{Definition, Filled};
use crate::fault;
use crate::plan::Column;
use arrow_buffer::i256;
use mysql_async::Value;
use mysql_async::consts::ColumnFlags;
use mysql_async::consts::ColumnType::*;
use shardiff_common::Result;
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::{self, Decimal, time};

const BINARY_CHARSET: u16 = 63;

/// Whether its numbers come as big-endian bytes. An expression of type `BIT` that MariaDB did not store on the way
/// comes as decimal digits, and only this flag tells.
pub fn is_packed(sent: &mysql_async::Column) -> bool {
    sent.column_type() == MYSQL_TYPE_BIT && !sent.flags().contains(ColumnFlags::BINARY_FLAG)
}

/// `declared` is the type in the table's definition, which tells apart what the protocol sends alike.
pub fn column(sent: &mysql_async::Column, declared: &str, wide: bool, is_mariadb: bool) -> Column<()> {
    let signed = !sent.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let (kind, length) = (sent.column_type(), sent.column_length());
    let is_flag = length == 1 && !wide && (kind == MYSQL_TYPE_BIT || !sent.org_table_ref().is_empty());
    let ty = match kind {
        MYSQL_TYPE_NULL => Type::Null,
        MYSQL_TYPE_TINY | MYSQL_TYPE_BIT if is_flag => Type::Boolean,
        MYSQL_TYPE_TINY => Type::Int { bits: 8, signed },
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => Type::Int { bits: 16, signed },
        MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => Type::Int { bits: 32, signed },
        MYSQL_TYPE_LONGLONG => Type::Int { bits: 64, signed },
        MYSQL_TYPE_BIT => Type::Int { bits: 64, signed: false },
        MYSQL_TYPE_FLOAT => Type::Float { bits: 32 },
        MYSQL_TYPE_DOUBLE => Type::Float { bits: 64 },
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the sign and the point. An expression's value may exceed its length.
            let (scale, stored) = (sent.decimals(), !sent.org_table_ref().is_empty());
            match length.saturating_sub(u32::from(signed) + u32::from(scale > 0)) {
                digits @ 1..=65 if stored && !wide && digits >= scale.into() => {
                    Type::Decimal { precision: digits as u8, scale: scale as i8 }
                }
                _ => Type::Numeric,
            }
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Type::Date,
        MYSQL_TYPE_DATETIME => Type::Timestamp { unit: Unit::Micro, utc: false },
        MYSQL_TYPE_TIMESTAMP => Type::Timestamp { unit: Unit::Micro, utc: true },
        MYSQL_TYPE_TIME => Type::Time { unit: Unit::Micro },
        _ if kind == MYSQL_TYPE_JSON || declared == "json" => Type::Json,
        _ if declared == "uuid" => Type::Uuid,
        _ if sent.character_set() == BINARY_CHARSET => Type::Binary,
        _ => Type::String,
    };
    let mut column = Column::new(&sent.name_str(), QUOTES, ty, ());
    // `year > 70` means after 1970.
    column.plain_integer &= !matches!(kind, MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT);
    // MySQL too sends some expressions of this type as digits, but has no flag for it.
    if kind == MYSQL_TYPE_BIT && !is_mariadb {
        column.expression = Some(format!("CAST({0} AS UNSIGNED) AS {0}", column.name));
    }
    if declared.starts_with("inet") {
        column.note_text(declared);
    } else if kind == MYSQL_TYPE_GEOMETRY {
        column.note = Some("is a geometry, which is read as its SRID and WKB bytes".into());
    }
    column
}

/// `ty` and `extra` are as `SHOW COLUMNS` gives them.
pub fn definition(sent: &mysql_async::Column, ty: String, extra: &str) -> Definition {
    let says = |words: &[&str]| words.iter().any(|word| extra.to_ascii_lowercase().contains(word));
    let filled = match () {
        () if says(&["virtual", "stored", "persistent"]) => Filled::Generated,
        () if says(&["on update"]) => Filled::OnUpdate,
        () => Filled::AsWritten,
    };
    let has_decimals = [MYSQL_TYPE_DATETIME, MYSQL_TYPE_TIMESTAMP, MYSQL_TYPE_TIME].contains(&sent.column_type())
        || ["float(", "double(", "decimal("].iter().any(|name| ty.starts_with(name));
    let length =
        ty.trim_start_matches("var").strip_prefix("char(").and_then(|rest| rest.split(')').next()?.parse().ok());
    let (decimals, padded) = (has_decimals.then(|| sent.decimals().into()), ty.starts_with("char("));
    Definition { ty, filled, decimals, length, padded, numbered: says(&["auto_increment"]), ..Definition::default() }
}

#[inline]
pub fn push(column: &Column<()>, packed: bool, value: &Value, cells: &mut Cells) -> Result<()> {
    let ty = &column.field.ty;
    let pushed = match (value, ty) {
        (Value::NULL, _) => {
            cells.push_null();
            Some(())
        }
        (Value::Int(int), _) => integer(ty, (*int).into(), cells),
        (Value::UInt(int), _) => integer(ty, (*int).into(), cells),
        (Value::Bytes(bytes), _) if packed && bytes.len() <= 8 => {
            integer(ty, bytes.iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte)), cells)
        }
        (Value::Bytes(bytes), _) => spelled(ty, bytes, cells),
        _ => fixed(ty, value, cells),
    };
    pushed.ok_or_else(|| match ty {
        Type::Boolean => fault::misfit(&column.field.name, "a number other than 0 and 1, so it is not a boolean"),
        Type::Decimal { .. } => fault::misfit(&column.field.name, "a number with more digits than its type declares"),
        _ => fault::changed_columns(),
    })
}

#[inline]
fn integer(ty: &Type, int: i128, cells: &mut Cells) -> Option<()> {
    match *ty {
        Type::Int { bits: 64, signed: true } => cells.push(i64::try_from(int).ok()?),
        Type::Int { bits: 32, signed: true } => cells.push(i32::try_from(int).ok()?),
        Type::Int { bits: 16, signed: true } => cells.push(i16::try_from(int).ok()?),
        Type::Int { bits: 8, signed: true } => cells.push(i8::try_from(int).ok()?),
        Type::Int { bits: 64, .. } => cells.push(u64::try_from(int).ok()?),
        Type::Int { bits: 32, .. } => cells.push(u32::try_from(int).ok()?),
        Type::Int { bits: 16, .. } => cells.push(u16::try_from(int).ok()?),
        Type::Int { .. } => cells.push(u8::try_from(int).ok()?),
        Type::Boolean if (0..=1).contains(&int) => cells.push(int as u8),
        _ => return None,
    }
    Some(())
}

#[inline]
fn spelled(ty: &Type, text: &[u8], cells: &mut Cells) -> Option<()> {
    let decimal = || Decimal::parse(text, b'.', true);
    match *ty {
        Type::String | Type::Binary | Type::Json | Type::Numeric => cells.push_bytes(text),
        Type::Int { .. } | Type::Boolean => integer(ty, decimal()?.whole()?, cells)?,
        Type::Uuid => cells.push_bytes(&value::parse_uuid(text)?),
        Type::Decimal { precision: ..=38, scale } => cells.push(decimal()?.scaled(scale.into()).whole()?),
        Type::Decimal { scale, .. } => cells.push(i256::from_le_bytes(decimal()?.to_le_bytes(scale.into())?)),
        _ => return None,
    }
    Some(())
}

#[inline]
fn fixed(ty: &Type, value: &Value, cells: &mut Cells) -> Option<()> {
    let micros = |days: i64, hour: u8, minute: u8, second: u8, micros: u32| {
        let seconds = ((days * 24 + i64::from(hour)) * 60 + i64::from(minute)) * 60 + i64::from(second);
        seconds.checked_mul(1_000_000)?.checked_add(micros.into())
    };
    match (ty, value) {
        (Type::Float { bits: 32 }, &Value::Float(float)) => cells.push(float),
        (Type::Float { bits: 64 }, &Value::Double(float)) => cells.push(float),
        (Type::Date, &Value::Date(year, month, day, 0, 0, 0, 0)) => cells.push(days(year, month, day)? as i32),
        (Type::Timestamp { .. }, &Value::Date(year, month, day, hour, minute, second, fraction)) => {
            cells.push(micros(days(year, month, day)?, hour, minute, second, fraction)?);
        }
        (Type::Time { .. }, &Value::Time(negative, days, hour, minute, second, fraction)) => {
            cells.push(micros(days.into(), hour, minute, second, fraction)? * if negative { -1 } else { 1 });
        }
        _ => return None,
    }
    Some(())
}

fn days(year: u16, month: u8, day: u8) -> Option<i64> {
    time::lenient_days(year.into(), month.into(), day.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_dates_equal_only_themselves() {
        let mut seen = std::collections::HashSet::new();
        for year in [0, 1, 2023, 2024, 9999] {
            assert!((0..=12).all(|month| (0..=31).all(|day| seen.insert(days(year, month, day).unwrap()))));
        }
        assert_eq!(time::show_date(days(0, 0, 0).unwrap()), "-99999-01-01");
        assert!(days(9999, 12, 0) < time::days(-4713, 1, 1));
    }
}
