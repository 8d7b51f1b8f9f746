//! Unions. One of several types is a document: a Variant, which unlike JSON keeps dates apart from strings.

use super::adopt::{self, Unions, misfit};
use arrow_array::temporal_conversions::{
    date32_to_datetime, time64us_to_time, timestamp_ns_to_datetime, timestamp_us_to_datetime,
};
use arrow_array::{Array, ArrayRef, UnionArray};
use parquet_variant::{ObjectFieldBuilder, Uuid, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal16};
use shardiff_common::{Error, Result};
use shardiff_values::types::Type;
use shardiff_values::value::{self, Number, Value};
use std::collections::HashMap;

pub fn type_of(mut branches: Vec<Type>) -> Type {
    branches.retain(|branch| *branch != Type::Null);
    if branches.len() > 1 { Type::Variant } else { branches.pop().unwrap_or(Type::Null) }
}

pub fn adopt(union: &UnionArray, ty: &Type) -> Result<ArrayRef> {
    let mut branches = HashMap::new();
    for (id, field) in union.fields().iter() {
        // A slice of a dense union keeps the values of all its rows.
        let used = (0..union.len()).filter(|row| union.type_id(*row) == id).map(|row| union.value_offset(row));
        let (first, end) = used.fold((usize::MAX, 0), |(first, end), at| (first.min(at), end.max(at + 1)));
        let ty = adopt::type_of(field, Unions::Documents).ok_or_else(misfit)?;
        if first < end {
            branches.insert(id, (first, adopt::adopt(&union.child(id).slice(first, end - first), &ty)?, ty));
        }
    }
    let chosen = (0..union.len()).map(|row| {
        let (first, cells, stored) = &branches[&union.type_id(row)];
        value::read(stored, cells, union.value_offset(row) - first)
    });
    build(ty, chosen)
}

/// A union's array, from the value that each row holds. `ty` is what [`type_of`] gave.
pub fn build<'a>(ty: &Type, chosen: impl Iterator<Item = Result<Value<'a>>>) -> Result<ArrayRef> {
    let cell = |value: Value<'a>| if *ty == Type::Variant && !value.is_null() { document(&value) } else { Ok(value) };
    value::build(ty, &chosen.map(|value| cell(value?)).collect::<Result<Vec<_>>>()?)
}

/// In the form that [`value::build`] takes.
fn document(value: &Value) -> Result<Value<'static>> {
    let mut builder = VariantBuilder::new();
    append(&mut builder, value).ok_or_else(|| {
        Error::input("a value in a union is of a type or a size that no document holds")
            .hint("leave the column out with --ignore")
    })?;
    let (metadata, value) = builder.finish();
    let part = |name: &'static str, bytes: Vec<u8>| (name.as_bytes().into(), Value::String(bytes.into()));
    Ok(Value::Object(vec![part("metadata", metadata), part("value", value)]))
}

fn append(builder: &mut impl VariantBuilderExt, value: &Value) -> Option<()> {
    let members: Vec<(&[u8], _)> = match value {
        Value::List(items) => {
            let mut list = builder.new_list();
            items.iter().try_for_each(|item| append(&mut list, item))?;
            list.finish();
            return Some(());
        }
        Value::Object(members) => members.iter().map(|(name, member)| (&**name, member)).collect(),
        Value::Map(entries) => {
            let named = entries.iter().map(|entry| match entry {
                (Value::String(key), member) => Some((&**key, member)),
                _ => None,
            });
            named.collect::<Option<_>>()?
        }
        _ => return scalar(value).map(|scalar| builder.append_value(scalar)),
    };
    let (mut object, mut seen) = (builder.new_object(), std::collections::HashSet::new());
    for (name, member) in members {
        let name = std::str::from_utf8(name).ok().filter(|name| seen.insert(*name))?;
        append(&mut ObjectFieldBuilder::new(name, &mut object), member)?;
    }
    object.finish();
    Some(())
}

fn scalar<'a>(value: &'a Value) -> Option<Variant<'a, 'a>> {
    let micros = |nanos: i128| i64::try_from(nanos / 1000).ok().filter(|_| nanos % 1000 == 0);
    Some(match *value {
        Value::Null | Value::JsonNull => Variant::Null,
        Value::Boolean(value) => value.into(),
        Value::Number(Number::Float { value, .. }) => value.into(),
        Value::Number(Number::Exact(ref number)) => {
            let (digits, scale) = (0..=38).find_map(|scale| Some((number.scaled(scale).whole()?, scale as u8)))?;
            VariantDecimal16::try_new(digits, scale).ok()?.into()
        }
        Value::String(ref bytes) => std::str::from_utf8(bytes).map_or(Variant::Binary(bytes), Variant::from),
        Value::Uuid(bytes) => Variant::Uuid(Uuid::from_bytes(bytes)),
        Value::Date(day) => Variant::Date(date32_to_datetime(day.try_into().ok()?)?.date()),
        Value::Time(nanos) => Variant::Time(time64us_to_time(micros(nanos)?)?),
        Value::Instant { nanos, utc } => match (micros(nanos), utc) {
            (Some(count), true) => Variant::TimestampMicros(timestamp_us_to_datetime(count)?.and_utc()),
            (Some(count), false) => Variant::TimestampNtzMicros(timestamp_us_to_datetime(count)?),
            (None, true) => Variant::TimestampNanos(timestamp_ns_to_datetime(nanos.try_into().ok()?)?.and_utc()),
            (None, false) => Variant::TimestampNtzNanos(timestamp_ns_to_datetime(nanos.try_into().ok()?)?),
        },
        _ => return None,
    })
}
