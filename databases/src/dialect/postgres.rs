//! PostgreSQL. The script is ASCII, so no client encoding changes it, and a literal has no type until it meets its column.

use super::{Column, Dialect, NOT_HELD, Spelled, is_plain, micros, quoted};
use crate::definition::Definition;
use shardiff_values::types::{Kind, Type};
use shardiff_values::value::{Value, time};

/// These settings decide how some values are read or printed.
const BEGIN: &str = "BEGIN;
SET LOCAL extra_float_digits = 3;
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL lc_monetary = 'C';
SET LOCAL array_nulls = on;
SET LOCAL xmloption = content;
SET CONSTRAINTS ALL DEFERRED;
";

pub struct Postgres;

impl Dialect for Postgres {
    fn frame(&self) -> [&'static str; 2] {
        [BEGIN, "COMMIT;\n"]
    }

    fn name(&self, quoted: &str) -> String {
        if quoted.chars().all(is_plain) {
            return quoted.into();
        }
        let (mut name, mut inside) = (String::new(), false);
        for letter in quoted.chars() {
            match letter {
                // A doubled quote closes and opens again.
                '"' if !inside && !name.ends_with('"') => name += "U&\"",
                _ if is_plain(letter) => name.push(letter),
                _ => name += &format!("\\+{:06X}", u32::from(letter)),
            }
            inside ^= letter == '"';
        }
        name
    }

    fn can_spell(&self, _name: &str) -> bool {
        true
    }

    fn literal(&self, _column: &Definition, ty: &Type, value: &Value) -> Spelled {
        let text = spelled(ty, value)?;
        if text.chars().all(is_plain) {
            return Ok(quoted(&text));
        }
        let mut literal = String::from("E'");
        for letter in text.chars() {
            match letter {
                '\0' => return Err("holds a NUL, which PostgreSQL's text cannot"),
                '\'' | '\\' => literal.extend([letter; 2]),
                ' '..='~' => literal.push(letter),
                '\n' => literal += "\\n",
                ..='\u{ffff}' => literal += &format!("\\u{:04X}", u32::from(letter)),
                _ => literal += &format!("\\U{:08X}", u32::from(letter)),
            }
        }
        Ok(literal + "'")
    }

    fn holds(&self, Column { name, ty, key, definition, .. }: &Column, literal: &str) -> String {
        let exact = match ty {
            Type::String if !definition.spelled => format!("{name}::text COLLATE \"C\" = {literal}"),
            // An array's text would show its padding.
            Type::List(_) if definition.padded => return format!("{name} = {literal}"),
            // These have no `=`, or one that takes a month for 30 days. The CASE gives the literal the column's type.
            Type::String | Type::Json | Type::Interval | Type::List(_) | Type::Struct(_) | Type::Map(..) => {
                let typed = format!("CASE WHEN false THEN {name} ELSE {literal} END");
                let exact = format!("{name}::text COLLATE \"C\" = ({typed})::text");
                return if *key && definition.indexed { format!("{name} = {typed} AND {exact}") } else { exact };
            }
            _ => return format!("{name} = {literal}"),
        };
        if *key { format!("{name} = {literal} AND {exact}") } else { exact }
    }

    /// `IS NULL` also holds for a row whose fields are NULL.
    fn is_null(&self, Column { name, ty, definition, .. }: &Column) -> String {
        let may_be_row = ty.kind() == Kind::Struct || definition.spelled;
        if may_be_row { format!("num_nulls({name}) = 1") } else { format!("{name} IS NULL") }
    }
}

/// A value as its type's input function reads it.
fn spelled(ty: &Type, value: &Value) -> Spelled {
    let inner = |ty: &Type, value: &Value, null: &str| match value {
        Value::Null => Ok(null.into()),
        _ => spelled(ty, value).map(|text| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))),
    };
    let listed =
        |parts: &mut dyn Iterator<Item = Spelled>| parts.collect::<Result<Vec<_>, _>>().map(|all| all.join(","));
    Ok(match (ty, value) {
        (Type::Binary, Value::String(bytes)) => format!("\\x{}", hex::encode(bytes)),
        (_, Value::String(bytes)) => super::text(ty, bytes)?.into(),
        (_, &Value::Date(day)) => dated(day, ""),
        (_, &Value::Instant { nanos, .. }) if nanos.abs() < time::INFINITY => {
            let clock = time::show_time(micros(nanos.rem_euclid(time::DAY))? * 1000);
            dated(nanos.div_euclid(time::DAY) as i64, &format!(" {clock}{}", if ty.is_utc() { "+00" } else { "" }))
        }
        (_, &Value::Interval { months, days, nanos }) => {
            format!("{months} months {days} days {}", time::show_time(micros(nanos)? * 1000))
        }
        (Type::List(item), Value::List(items)) if item.kind() == Kind::List => {
            let length = |row: &Value| if let Value::List(row) = row { row.len() } else { 0 };
            if items.iter().any(|row| length(row) == 0 || length(row) != length(&items[0])) {
                return Err("has lists that are NULL, empty or of unequal lengths, which an array cannot");
            }
            format!("{{{}}}", listed(&mut items.iter().map(|row| spelled(item, row)))?)
        }
        (Type::List(item), Value::List(items)) => {
            format!("{{{}}}", listed(&mut items.iter().map(|one| inner(item, one, "NULL")))?)
        }
        (Type::Struct(fields), Value::Object(members)) => {
            format!("({})", listed(&mut fields.iter().zip(members).map(|(field, (_, one))| inner(&field.ty, one, "")))?)
        }
        (Type::Map(keys, items), Value::Map(entries)) => listed(&mut entries.iter().map(|(key, item)| match key {
            Value::Null => Err(NOT_HELD),
            _ => Ok(format!("{}=>{}", inner(keys, key, "")?, inner(items, item, "NULL")?)),
        }))?,
        _ => value.to_string(),
    })
}

/// It has no year 0.
fn dated(day: i64, time: &str) -> String {
    let (year, month, day) = time::civil(day);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    format!("{year:04}-{month:02}-{day:02}{time}{era}")
}
