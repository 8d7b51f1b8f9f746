//! Delta's schema, as columns that are found by name, by physical name or by field id.

use super::log::{Log, Mapping};
use crate::declared::{Declared, Schema, int, spelled_decimal};
use crate::{damaged, unsupported};
use serde_json::Value as Json;
use shardiff_common::{Error, Result};
use shardiff_formats::parquet::Find;
use shardiff_values::types::{Type, Unit};

fn invalid() -> Error {
    damaged("its schema is not valid")
}

/// The columns, and what partition values and statistics call each.
pub fn declare(log: &Log) -> Result<(Schema, Vec<String>)> {
    let (all, mapping) = (serde_json::from_str::<Json>(log.schema()).map_err(|_| invalid())?, log.mapping());
    let (mut schema, mut stored_names) =
        (Schema { needs_ids: mapping == Mapping::Id, ..Schema::default() }, Vec::new());
    for stated in all["fields"].as_array().ok_or_else(invalid)? {
        let name = stated["name"].as_str().ok_or_else(invalid)?;
        let in_log = log.partition_columns().iter().any(|column| column.to_lowercase() == name.to_lowercase());
        let column = field(stated, mapping).map(|it| if in_log { it.named(name, Find::Nowhere) } else { it });
        schema.push(name, column);
        stored_names.push(stored_name(stated, mapping)?.to_owned());
    }
    Ok((schema, stored_names))
}

fn stored_name(field: &Json, mapping: Mapping) -> Result<&str> {
    let name =
        if mapping == Mapping::None { &field["name"] } else { &field["metadata"]["delta.columnMapping.physicalName"] };
    name.as_str().ok_or_else(invalid)
}

fn field(field: &Json, mapping: Mapping) -> Result<Declared> {
    let stored = stored_name(field, mapping)?.to_owned();
    let find = match mapping {
        Mapping::Id => {
            let id = field["metadata"]["delta.columnMapping.id"].as_i64().and_then(|id| id.try_into().ok());
            Find::Id(id.ok_or_else(invalid)?, vec![stored])
        }
        Mapping::Name | Mapping::None => Find::AnyCase(stored),
    };
    Ok(ty(&field["type"], mapping)?.named(field["name"].as_str().ok_or_else(invalid)?, find))
}

fn ty(stated: &Json, mapping: Mapping) -> Result<Declared> {
    let primitive = match stated.as_str().or(stated["type"].as_str()).ok_or_else(invalid)? {
        "struct" => {
            let fields = stated["fields"].as_array().ok_or_else(invalid)?;
            return Declared::structure(fields.iter().map(|stated| field(stated, mapping)).collect::<Result<_>>()?);
        }
        "array" => return Ok(Declared::list(ty(&stated["elementType"], mapping)?)),
        "map" => return Ok(Declared::map(ty(&stated["keyType"], mapping)?, ty(&stated["valueType"], mapping)?)),
        "void" => Type::Null,
        "boolean" => Type::Boolean,
        "byte" => int(8),
        "short" => int(16),
        "integer" => int(32),
        "long" => int(64),
        "float" => Type::Float { bits: 32 },
        "double" => Type::Float { bits: 64 },
        "string" => Type::String,
        "binary" => Type::Binary,
        "date" => Type::Date,
        "timestamp" => Type::Timestamp { unit: Unit::Micro, utc: true },
        "timestamp_ntz" => Type::Timestamp { unit: Unit::Micro, utc: false },
        "variant" => Type::Variant,
        other => spelled_decimal(other).ok_or_else(|| unsupported(format_args!("the Delta type `{other}`")))?,
    };
    Ok(Declared::new("", primitive))
}
