//! The values that `name=value` folders give to the columns that a file does not store.

use super::column::Column;
use super::schema::Schema;
use shardiff_common::{Error, Result};
use shardiff_values::types::{Kind, Type};
use shardiff_values::value::time::{self, Moment};
use shardiff_values::value::{self, Number, Value};

/// For [`super::Columns::constants`], among the columns that are `wanted`.
pub fn constants(
    partition: &[(String, Option<String>)],
    table: &[Column],
    wanted: &[usize],
    stored: &Schema,
) -> Result<Vec<(usize, Value<'static>)>> {
    let given = wanted.iter().filter_map(|&at| {
        let (name, text) = partition.iter().rfind(|(name, _)| *name == table[at].name)?;
        stored.named(name).is_none().then_some((at, text))
    });
    let constants = given.map(|(at, text)| {
        let Column { name, ty, .. } = &table[at];
        let value = text.as_ref().map_or(Some(Value::Null), |text| read(ty, text)).ok_or_else(|| {
            Error::input(format!("column `{name}` is {ty} in other files, and this file's folder does not spell one"))
                .hint("write the parts with one type, or compare them separately")
        });
        Ok((at, value?))
    });
    constants.collect()
}

/// A column that other files store has their type, and the folder's text must spell a value of it exactly.
fn read(ty: &Type, text: &str) -> Option<Value<'static>> {
    let bytes = text.as_bytes();
    let value = match ty.kind() {
        Kind::Text => return Some(Value::string(text).into_owned()),
        Kind::Boolean => Value::Boolean(text.to_ascii_lowercase().parse().ok()?),
        Kind::Number => Value::Number(Number::parse(bytes, b'.', true)?),
        Kind::Instant => match Moment::parse(bytes)? {
            Moment::Date(day) => Value::Date(day),
            Moment::Local(nanos) | Moment::Utc(nanos) => Value::Instant { nanos, utc: ty.is_utc() },
        },
        Kind::Time => Value::Time(time::parse_time(bytes)?),
        _ => Value::string(text),
    };
    Some(value::read(ty, &value::build(ty, &[value]).ok()?, 0).ok()?.into_owned())
}
