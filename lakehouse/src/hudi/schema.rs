//! Avro schemas, in which commits and log blocks give a table's columns.

use crate::declared::{Declared, Schema, decimal, int};
use crate::{damaged, unsupported};
use serde_json::Value as Json;
use shardiff_common::{Error, Result};
use shardiff_formats::parquet::Find;
use shardiff_values::limits;
use shardiff_values::types::{Type, Unit};
use std::collections::HashMap;

/// What the names of Hudi's own columns begin with.
const OWN: &str = "_hoodie_";

/// A record's fields, by name. One of a type that cannot be read has the reason.
pub type Fields = Vec<(String, Result<Declared>)>;

fn invalid() -> Error {
    damaged("an Avro schema is not valid")
}

/// The table's columns, without Hudi's own.
pub fn declare(text: &str) -> Result<Schema> {
    let mut schema = Schema::default();
    for (name, column) in fields(&serde_json::from_str(text).map_err(|_| invalid())?)? {
        if !name.starts_with(OWN) {
            schema.push(&name, column);
        }
    }
    Ok(schema)
}

/// How to decode a block's records, and their fields.
pub fn of_block(text: &str) -> Result<(apache_avro::Schema, Fields)> {
    let mut stated: Json = serde_json::from_str(text).map_err(|_| invalid())?;
    let fields = fields(&stated)?;
    simplify(&mut stated);
    Ok((crate::avro::schema(stated).map_err(|_| invalid())?, fields))
}

/// Decoding needs no defaults, and the library refuses some that Java writes. Nor need it check a UUID's text.
fn simplify(schema: &mut Json) {
    match schema {
        Json::Array(parts) => parts.iter_mut().for_each(simplify),
        Json::Object(members) => {
            members.retain(|key, value| key != "default" && !(key == "logicalType" && value == "uuid"));
            members.values_mut().for_each(simplify);
        }
        _ => {}
    }
}

fn fields(record: &Json) -> Result<Fields> {
    let mut names = Names::default();
    let namespace = record["namespace"].as_str().unwrap_or_default();
    let field =
        |stated: &Json| Ok((stated["name"].as_str().ok_or_else(invalid)?.to_owned(), names.field(stated, namespace)));
    record["fields"].as_array().ok_or_else(invalid)?.iter().map(field).collect()
}

/// The named types so far, by their full names. One that holds itself is not among them yet, and so is refused.
#[derive(Default)]
struct Names {
    known: HashMap<String, Declared>,
    /// Types that name one another can spell a huge one in a few lines.
    copied: usize,
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn size(column: &Declared) -> usize {
    1 + column.parts.iter().map(size).sum::<usize>()
}

impl Names {
    fn field(&mut self, field: &Json, namespace: &str) -> Result<Declared> {
        let name = field["name"].as_str().ok_or_else(invalid)?;
        Ok(self.ty(&field["type"], namespace)?.named(name, Find::AnyCase(name.into())))
    }

    fn ty(&mut self, stated: &Json, namespace: &str) -> Result<Declared> {
        if let Json::Array(branches) = stated {
            return match branches.iter().filter(|branch| *branch != "null").collect::<Vec<_>>()[..] {
                [] => Ok(Declared::new("", Type::Null)),
                [only] => self.ty(only, namespace),
                _ => Err(unsupported("an Avro union of several types")),
            };
        }
        let kind = stated.as_str().or(stated["type"].as_str()).ok_or_else(invalid)?;
        let name =
            stated["name"].as_str().map(|name| full_name(name, stated["namespace"].as_str().unwrap_or(namespace)));
        let column = match (kind, scalar(kind, stated)) {
            (_, Some(ty)) => Declared::new("", ty),
            ("array", _) => Declared::list(self.ty(&stated["items"], namespace)?),
            ("map", _) => Declared::map(Declared::new("", Type::String), self.ty(&stated["values"], namespace)?),
            ("record", _) => {
                let within = name.as_deref().and_then(|name| name.rsplit_once('.')).map_or("", |(within, _)| within);
                let fields = stated["fields"].as_array().ok_or_else(invalid)?;
                Declared::structure(fields.iter().map(|field| self.field(field, within)).collect::<Result<_>>()?)?
            }
            (other, _) => {
                let known = self.known.get(&full_name(other, namespace)).or(self.known.get(other));
                self.copied += known.map_or(0, size);
                let known = known.filter(|_| self.copied <= limits::COLUMNS).cloned();
                return known.ok_or_else(|| unsupported(format_args!("the Avro type `{other}`")));
            }
        };
        self.known.extend(name.map(|name| (name, column.clone())));
        Ok(column)
    }
}

fn scalar(kind: &str, stated: &Json) -> Option<Type> {
    let timestamp = |unit, utc| Type::Timestamp { unit, utc };
    Some(match (kind, stated["logicalType"].as_str().unwrap_or_default()) {
        ("int", "date") => Type::Date,
        ("int", "time-millis") => Type::Time { unit: Unit::Milli },
        ("long", "time-micros") => Type::Time { unit: Unit::Micro },
        ("long", "timestamp-millis") => timestamp(Unit::Milli, true),
        ("long", "timestamp-micros") => timestamp(Unit::Micro, true),
        ("long", "timestamp-nanos") => timestamp(Unit::Nano, true),
        ("long", "local-timestamp-millis") => timestamp(Unit::Milli, false),
        ("long", "local-timestamp-micros") => timestamp(Unit::Micro, false),
        ("long", "local-timestamp-nanos") => timestamp(Unit::Nano, false),
        ("bytes" | "fixed", "decimal") => {
            decimal(stated["precision"].as_u64()?, stated["scale"].as_u64().unwrap_or(0))?
        }
        ("record", "variant") => Type::Variant,
        ("null", _) => Type::Null,
        ("boolean", _) => Type::Boolean,
        ("int", _) => int(32),
        ("long", _) => int(64),
        ("float", _) => Type::Float { bits: 32 },
        ("double", _) => Type::Float { bits: 64 },
        ("string" | "enum", _) => Type::String,
        ("bytes" | "fixed", _) => Type::Binary,
        _ => return None,
    })
}
