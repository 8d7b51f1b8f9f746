//! Avro, in which Iceberg keeps its manifests, and Hudi its commits and logs.

use super::{damaged, literal};
pub use apache_avro::types::Value as Avro;
use apache_avro::{AvroResult, Reader, Schema, validator};
use shardiff_common::{Error, Result};
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::{Decimal, Value};
use std::sync::Once;

pub const MAGIC: &[u8] = b"Obj\x01";

/// The library's own messages may quote a value.
pub fn undecodable(_: apache_avro::Error) -> Error {
    damaged("its Avro cannot be decoded")
}

/// Java takes any letter in a name, as in a partition field's or a column's, and the library only those of ASCII.
struct AnyName;

impl validator::SchemaNameValidator for AnyName {
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

macro_rules! accept_all {
    ($($validator:ident),*) => {$(
        impl validator::$validator for AnyName {
            fn validate(&self, _: &str) -> AvroResult<()> {
                Ok(())
            }
        }
    )*};
}

accept_all!(SchemaNamespaceValidator, RecordFieldNameValidator, EnumSymbolNameValidator);

/// The library's first schema fixes its rules for good, so every way to one passes here.
fn accept_any_name() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        drop(validator::set_schema_name_validator(Box::new(AnyName)));
        drop(validator::set_schema_namespace_validator(Box::new(AnyName)));
        drop(validator::set_record_field_name_validator(Box::new(AnyName)));
        drop(validator::set_enum_symbol_name_validator(Box::new(AnyName)));
    });
}

pub fn schema(stated: serde_json::Value) -> AvroResult<Schema> {
    accept_any_name();
    Schema::parse(stated)
}

/// Of a container file.
pub fn reader(file: &[u8]) -> Result<Reader<'static, &[u8]>> {
    accept_any_name();
    Reader::new(file).map_err(undecodable)
}

/// The records of a container file.
pub fn records(file: &[u8]) -> Result<impl Iterator<Item = Result<Avro>>> {
    Ok(reader(file)?.map(|record| record.map_err(undecodable)))
}

/// The branch that a union has taken, or any other value itself.
pub fn taken(value: &Avro) -> &Avro {
    match value {
        Avro::Union(_, inner) => inner,
        other => other,
    }
}

/// Reading a record's fields. Each is None if it is absent, null, or of another type.
pub trait Record {
    fn get(&self, name: &str) -> Option<&Avro>;

    fn long(&self, name: &str) -> Option<i64> {
        self.get(name).and_then(long)
    }

    fn count(&self, name: &str) -> Option<u64> {
        self.long(name)?.try_into().ok()
    }

    fn text(&self, name: &str) -> Option<&str> {
        if let Avro::String(text) = self.get(name)? { Some(text) } else { None }
    }

    fn items(&self, name: &str) -> &[Avro] {
        if let Some(Avro::Array(items)) = self.get(name) { items } else { &[] }
    }
}

impl Record for Avro {
    fn get(&self, name: &str) -> Option<&Avro> {
        let Avro::Record(fields) = self else { return None };
        fields
            .iter()
            .find(|(field, _)| field == name)
            .map(|(_, value)| taken(value))
            .filter(|value| **value != Avro::Null)
    }
}

/// The integer that is stored, whatever its logical type.
pub fn long(value: &Avro) -> Option<i64> {
    match *taken(value) {
        Avro::Int(count) | Avro::Date(count) | Avro::TimeMillis(count) => Some(count.into()),
        Avro::Long(count)
        | Avro::TimeMicros(count)
        | Avro::TimestampMillis(count)
        | Avro::TimestampMicros(count)
        | Avro::TimestampNanos(count)
        | Avro::LocalTimestampMillis(count)
        | Avro::LocalTimestampMicros(count)
        | Avro::LocalTimestampNanos(count) => Some(count),
        _ => None,
    }
}

/// What a stored value means. `ty` is the type that it was written as: a decimal's scale comes from there.
pub fn value<'a>(stored: &'a Avro, ty: &'a Type) -> Result<Value<'a>> {
    let misfit = || damaged(format_args!("an Avro value is not of its type, {ty}"));
    let decimal = |bytes: &[u8], scale: i8| Value::decimal(Decimal::from_be_bytes(bytes, scale.into()));
    Ok(match (taken(stored), ty) {
        (Avro::Null, _) => Value::Null,
        (Avro::Boolean(value), _) => Value::Boolean(*value),
        (Avro::Float(value), _) => Value::float((*value).into(), 32),
        (Avro::Double(value), _) => Value::float(*value, 64),
        (Avro::Date(day), _) => Value::Date((*day).into()),
        (Avro::TimestampMillis(count) | Avro::LocalTimestampMillis(count), _) => {
            literal::counted(&Type::Timestamp { unit: Unit::Milli, utc: ty.is_utc() }, *count)
        }
        (Avro::Decimal(digits), Type::Decimal { scale, .. }) => {
            decimal(&Vec::try_from(digits).map_err(undecodable)?, *scale)
        }
        (Avro::Bytes(bytes) | Avro::Fixed(_, bytes), Type::Decimal { scale, .. }) => decimal(bytes, *scale),
        (Avro::Bytes(bytes) | Avro::Fixed(_, bytes), _) => Value::string(bytes),
        (Avro::String(text) | Avro::Enum(_, text), _) => Value::string(text),
        (Avro::Uuid(uuid), _) => Value::Uuid(uuid.into_bytes()),
        (Avro::Array(items), Type::List(item)) => {
            Value::List(items.iter().map(|stored| value(stored, item)).collect::<Result<_>>()?)
        }
        (Avro::Map(entries), Type::Map(_, item)) => {
            // Each reading of a row must give the same cells.
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_unstable_by_key(|(key, _)| *key);
            let entries = entries.into_iter().map(|(key, stored)| Ok((Value::string(key), value(stored, item)?)));
            Value::Map(entries.collect::<Result<_>>()?)
        }
        (Avro::Record(members), Type::Struct(fields)) => {
            let members = members.iter().zip(fields);
            let members =
                members.map(|((name, stored), field)| Ok((name.as_bytes().into(), value(stored, &field.ty)?)));
            Value::Object(members.collect::<Result<_>>()?)
        }
        (Avro::Record(members), Type::Variant) if members.len() == 2 => {
            let members =
                members.iter().map(|(name, stored)| Ok((name.as_bytes().into(), value(stored, &Type::Binary)?)));
            Value::Object(members.collect::<Result<_>>()?)
        }
        (other, _) => literal::counted(ty, long(other).ok_or_else(misfit)?),
    })
}
