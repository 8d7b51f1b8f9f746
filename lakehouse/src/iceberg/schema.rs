//! Iceberg's schemas, as columns that are found by field id.

use super::metadata::Metadata;
use crate::declared::{Declared, Schema, int, spelled_decimal};
use crate::literal::{self, Literal};
use crate::{damaged, unsupported};
use serde::Deserialize;
use shardiff_common::Result;
use shardiff_formats::parquet::Find;
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::{Number, Value, json};
use std::collections::HashMap;

pub struct Schemas<'a> {
    all: Vec<Value<'a>>,
    /// The name mapping: what each field is called in files that have no ids.
    names: Option<HashMap<i32, Vec<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Mapped {
    field_id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<Mapped>>,
}

fn member<'v, 'a>(object: &'v Value<'a>, name: &str) -> Option<&'v Value<'a>> {
    let Value::Object(members) = object else { return None };
    members.iter().find(|(key, _)| **key == *name.as_bytes()).map(|(_, value)| value)
}

fn text<'v>(value: &'v Value) -> Option<&'v str> {
    if let Value::String(bytes) = value { std::str::from_utf8(bytes).ok() } else { None }
}

fn number<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    let Value::Number(Number::Exact(number)) = value else { return None };
    number.whole()?.try_into().ok()
}

fn whole<T: TryFrom<i128>>(object: &Value, name: &str) -> Option<T> {
    number(member(object, name)?)
}

fn items<'v, 'a>(object: &'v Value<'a>, name: &str) -> Option<&'v [Value<'a>]> {
    if let Value::List(items) = member(object, name)? { Some(items) } else { None }
}

fn invalid() -> shardiff_common::Error {
    damaged("a schema is not valid")
}

impl<'a> Schemas<'a> {
    pub fn new(metadata: &'a Metadata) -> Result<Self> {
        let all = metadata.schemas.iter().map(|text| json::parse(text).map_err(|_| invalid()));
        let mut schemas = Self { all: all.collect::<Result<_>>()?, names: None };
        if let Some(mapping) = metadata.property("schema.name-mapping.default") {
            let mut due: Vec<Mapped> =
                serde_json::from_str(mapping).map_err(|_| damaged("its name mapping is not valid"))?;
            let names = schemas.names.insert(HashMap::new());
            while let Some(field) = due.pop() {
                due.extend(field.fields.into_iter().flatten());
                names.extend(field.field_id.map(|id| (id, field.names)));
            }
        }
        Ok(schemas)
    }

    fn numbered(&self, id: i64) -> Result<&Value<'a>> {
        let only = self.all.first().filter(|_| self.all.len() == 1);
        let found = self.all.iter().find(|schema| whole(schema, "schema-id") == Some(id));
        found.or(only).ok_or_else(|| damaged(format_args!("it has no schema {id}")))
    }

    pub fn declare(&self, id: i64) -> Result<Schema> {
        let mut schema = Schema { needs_ids: self.names.is_none(), ..Schema::default() };
        let stated = self.numbered(id)?;
        let fields = items(stated, "fields").ok_or_else(invalid)?;
        for field in fields {
            schema.push(member(field, "name").and_then(text).ok_or_else(invalid)?, self.field(field, None));
        }
        let identifiers = items(stated, "identifier-field-ids").unwrap_or_default().iter().filter_map(number::<i32>);
        let column = |id| fields.iter().position(|field| whole(field, "id") == Some(id));
        schema.set_key(identifiers.map(column).collect());
        Ok(schema)
    }

    /// A column that holds only this field, within its structs if it has any. An equality delete still applies after
    /// its field is dropped, so any schema may give it.
    pub fn key(&self, id: i32, schema: i64) -> Result<Declared> {
        let mut schemas = std::iter::once(self.numbered(schema)?).chain(self.all.iter().rev());
        let column = schemas.find_map(|schema| items(schema, "fields")?.iter().find(|field| holds(field, id)));
        let column = column.ok_or_else(|| damaged(format_args!("it deletes by field {id}, which no schema has")))?;
        self.field(column, Some(id))
    }

    /// With `only`, a struct keeps just the field that leads to that id.
    fn field(&self, field: &Value, only: Option<i32>) -> Result<Declared> {
        let name = member(field, "name").and_then(text).ok_or_else(invalid)?;
        let (id, ty) = whole(field, "id").zip(member(field, "type")).ok_or_else(invalid)?;
        let names = self.names.as_ref().and_then(|names| names.get(&id)).cloned().unwrap_or_default();
        let mut column = self.ty(ty, only.filter(|only| *only != id))?.named(name, Find::Id(id, names));
        if let Some(stated) = member(field, "initial-default") {
            let value = default(&column, stated).ok_or_else(|| damaged("its default is not of its type"))?;
            column.default = Literal::typed(&column.ty, value)?;
        }
        Ok(column)
    }

    fn ty(&self, ty: &Value, only: Option<i32>) -> Result<Declared> {
        if let Some(name) = text(ty) {
            let ty = primitive(name).ok_or_else(|| unsupported(format_args!("the Iceberg type `{name}`")))?;
            return Ok(Declared::new("", ty));
        }
        let part = |name: &str| self.ty(member(ty, name).ok_or_else(invalid)?, None);
        match member(ty, "type").and_then(text).ok_or_else(invalid)? {
            "struct" => {
                let fields = items(ty, "fields").ok_or_else(invalid)?.iter();
                let fields = fields.filter(|field| only.is_none_or(|id| holds(field, id)));
                Declared::structure(fields.map(|field| self.field(field, only)).collect::<Result<_>>()?)
            }
            "list" => Ok(Declared::list(part("element")?)),
            "map" => Ok(Declared::map(part("key")?, part("value")?)),
            other => Err(unsupported(format_args!("the Iceberg type `{other}`"))),
        }
    }
}

fn holds(field: &Value, id: i32) -> bool {
    let inner = member(field, "type").and_then(|ty| items(ty, "fields")).unwrap_or_default();
    whole(field, "id") == Some(id) || inner.iter().any(|field| holds(field, id))
}

fn primitive(name: &str) -> Option<Type> {
    Some(match name {
        "unknown" => Type::Null,
        "boolean" => Type::Boolean,
        "int" => int(32),
        "long" => int(64),
        "float" => Type::Float { bits: 32 },
        "double" => Type::Float { bits: 64 },
        "date" => Type::Date,
        "time" => Type::Time { unit: Unit::Micro },
        "timestamp" | "timestamptz" => Type::Timestamp { unit: Unit::Micro, utc: name.contains("tz") },
        "timestamp_ns" | "timestamptz_ns" => Type::Timestamp { unit: Unit::Nano, utc: name.contains("tz") },
        "string" => Type::String,
        "uuid" => Type::Uuid,
        "variant" => Type::Variant,
        // Shapes are stored as well-known binary.
        _ if ["binary", "fixed[", "geometry", "geography"].iter().any(|start| name.starts_with(start)) => Type::Binary,
        _ => spelled_decimal(name)?,
    })
}

/// Reads the specification's JSON form of a single value.
fn default(column: &Declared, stated: &Value) -> Option<Value<'static>> {
    let all = |part: usize, stated: &[Value]| -> Option<Vec<_>> {
        stated.iter().map(|item| default(&column.parts[part], item)).collect()
    };
    Some(match (&column.ty, stated) {
        (_, Value::JsonNull) => Value::Null,
        (Type::Struct(_), Value::Object(_)) => {
            let members = column.parts.iter().map(|field| {
                let Find::Id(id, _) = field.find else { return None };
                let value = match member(stated, &id.to_string()) {
                    Some(stated) => default(field, stated)?,
                    None => field.default.value().into_owned(),
                };
                Some((field.name.clone().into_bytes().into(), value))
            });
            Value::Object(members.collect::<Option<_>>()?)
        }
        (Type::List(_), Value::List(stated)) => Value::List(all(0, stated)?),
        (Type::Map(..), _) => {
            Value::Map(all(0, items(stated, "keys")?)?.into_iter().zip(all(1, items(stated, "values")?)?).collect())
        }
        (Type::Binary, Value::String(hex)) if hex.len() % 2 == 0 => {
            let bytes = hex.chunks(2).map(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok());
            Value::String(bytes.collect::<Option<Vec<_>>>()?.into())
        }
        (Type::Binary, _) => return None,
        (ty, Value::String(_) | Value::Number(_) | Value::Boolean(_)) => {
            literal::parse(ty, &stated.to_string())?.into_owned()
        }
        _ => return None,
    })
}
