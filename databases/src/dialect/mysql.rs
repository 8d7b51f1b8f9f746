//! MySQL and MariaDB. A string that a quoting mode or a client's character set could change is written in hexadecimal.

use super::{Column, Dialect, NOT_HELD, Spelled, is_plain, micros, quoted};
use crate::definition::Definition;
use shardiff_values::types::Type;
use shardiff_values::value::{Number, Value, time};

/// In this mode a value that does not fit is an error, and a zero is written as it is.
const BEGIN: &str = "SET NAMES utf8mb4;
SET @shardiff_mode = @@sql_mode, @shardiff_zone = @@time_zone;
SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00';
START TRANSACTION;
";

const END: &str = "COMMIT;
SET sql_mode = @shardiff_mode, time_zone = @shardiff_zone;
";

pub struct Mysql;

impl Dialect for Mysql {
    fn frame(&self) -> [&'static str; 2] {
        [BEGIN, END]
    }

    fn can_spell(&self, _name: &str) -> bool {
        true
    }

    fn literal(&self, _column: &Definition, ty: &Type, value: &Value) -> Spelled {
        Ok(match (ty, value) {
            (_, &Value::Boolean(truth)) => u8::from(truth).to_string(),
            // With an exponent it is a double, and a FLOAT is widened to one when it is compared.
            (_, Value::Number(Number::Float { value, .. })) if value.is_finite() => format!("{value:e}"),
            (_, Value::Number(Number::Exact(number))) => number.to_string(),
            (Type::Binary, Value::String(bytes)) => format!("X'{}'", hex::encode(bytes)),
            (_, Value::String(bytes)) => string(super::text(ty, bytes)?),
            (_, &Value::Date(day)) => format!("'{}'", date(day)?),
            (_, &Value::Instant { nanos, .. }) if nanos.abs() < time::INFINITY => {
                let clock = time::show_time(micros(nanos.rem_euclid(time::DAY))? * 1000);
                format!("'{} {clock}'", date(nanos.div_euclid(time::DAY) as i64)?)
            }
            (_, Value::Time(_) | Value::Uuid(_)) => format!("'{value}'"),
            _ => return Err(NOT_HELD),
        })
    }

    fn admit(&self, Definition { ty, .. }: &Definition, _ty: &Type, value: &Value) -> Result<(), &'static str> {
        let is_listed = |text: &str| !text.chars().all(is_plain) || ty.contains(&quoted(text));
        match value {
            // It would take another case for the member, and digits for a member's number.
            Value::String(text) if ty.starts_with("enum(") && !is_listed(&String::from_utf8_lossy(text)) => {
                Err("is not a member of the column's ENUM")
            }
            Value::String(bytes) if ty.starts_with("binary(") && *ty != format!("binary({})", bytes.len()) => {
                Err("has another length than the column")
            }
            Value::Number(year) if ty.starts_with("year") && (1.0..100.0).contains(&year.to_f64()) => Err(NOT_HELD),
            _ => Ok(()),
        }
    }

    fn holds(&self, Column { name, ty, key, .. }: &Column, literal: &str) -> String {
        let exact = match ty {
            Type::String | Type::Json => format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) = {literal}"),
            _ => return format!("{name} = {literal}"),
        };
        if *key && *ty == Type::String { format!("{name} = {literal} AND {exact}") } else { exact }
    }

    fn no_table(&self) -> &'static str {
        " FROM DUAL"
    }

    /// Only a name can have brought such a character, and names have no escapes. Clients differ on what a backslash
    /// means in one, and drop carriage returns, so the statement passes them as a string.
    fn end(&self, statement: String) -> String {
        if !statement.contains(|letter: char| letter == '\\' || letter.is_control()) {
            return statement + ";\n";
        }
        let sql = string(&statement);
        format!("SET @shardiff_sql = {sql}; PREPARE shardiff FROM @shardiff_sql; EXECUTE shardiff;\n")
    }
}

fn string(text: &str) -> String {
    if text.chars().all(is_plain) { quoted(text) } else { format!("_utf8mb4 X'{}'", hex::encode(text)) }
}

fn date(day: i64) -> Spelled {
    match time::lenient_civil(day) {
        (year @ 0..=9999, month, day) => Ok(format!("{year:04}-{month:02}-{day:02}")),
        _ => Err(NOT_HELD),
    }
}
