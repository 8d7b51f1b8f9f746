//! DuckDB. A value is written as text, or as lists and structs of text, and cast to its column's type.

use super::{Column, Dialect, NOT_HELD, Spelled, micros, quoted};
use crate::definition::Definition;
use shardiff_values::rule::Spec;
use shardiff_values::types::{Kind, Type};
use shardiff_values::value::{Value, time};

pub struct Duckdb;

impl Dialect for Duckdb {
    fn frame(&self) -> [&'static str; 2] {
        ["BEGIN TRANSACTION;\n", "COMMIT;\n"]
    }

    /// What is read of these does not tell the types of their members.
    fn forms(&self, column: &Definition, spec: &Spec, _from_mixed: bool) -> Option<Vec<Type>> {
        (!has_untold_types(column)).then(|| vec![spec.types.target.clone()])
    }

    fn literal(&self, column: &Definition, ty: &Type, value: &Value) -> Spelled {
        let literal = untyped(ty, value)?;
        Ok(match ty {
            Type::Boolean | Type::Int { .. } => value.to_string(),
            Type::Binary => literal,
            _ if column.ty == "VARCHAR" => literal,
            _ => format!("CAST({literal} AS {})", column.ty),
        })
    }

    /// `=` obeys collations, and takes a month for 30 days.
    fn holds(&self, Column { name, ty, key, definition, .. }: &Column, literal: &str) -> String {
        let equal = format!("{name} = {literal}");
        if *ty != Type::String
            && ![Kind::Document, Kind::Interval, Kind::List, Kind::Struct, Kind::Map].contains(&ty.kind())
        {
            return equal;
        }
        let exact = format!("encode(CAST({name} AS VARCHAR)) = encode(CAST({literal} AS VARCHAR))");
        if *key && definition.ty == "VARCHAR" { format!("{equal} AND {exact}") } else { exact }
    }
}

fn untyped(ty: &Type, value: &Value) -> Spelled {
    let listed =
        |parts: &mut dyn Iterator<Item = Spelled>| parts.collect::<Result<Vec<_>, _>>().map(|all| all.join(", "));
    Ok(match (ty, value) {
        (_, Value::Null) => "NULL".into(),
        (Type::Binary, Value::String(bytes)) => format!("unhex('{}')", hex::encode(bytes)),
        (_, Value::String(bytes)) => string(super::text(ty, bytes)?),
        (_, &Value::Instant { nanos, .. }) if nanos.abs() < time::INFINITY => {
            format!("'{}{}'", time::show_instant(nanos, false).replace('T', " "), if ty.is_utc() { "+00" } else { "" })
        }
        (_, &Value::Interval { months, days, nanos }) => {
            format!("'{months} months {days} days {} microseconds'", micros(nanos)?)
        }
        (Type::List(item), Value::List(items)) => {
            format!("[{}]", listed(&mut items.iter().map(|one| untyped(item, one)))?)
        }
        (Type::Struct(fields), Value::Object(members)) => {
            let mut members = fields
                .iter()
                .zip(members)
                .map(|(field, (_, one))| Ok(format!("{}: {}", quoted(&field.name), untyped(&field.ty, one)?)));
            format!("{{{}}}", listed(&mut members)?)
        }
        (Type::Map(keys, items), Value::Map(entries)) => format!(
            "MAP([{}], [{}])",
            listed(&mut entries.iter().map(|(key, _)| if key.is_null() { Err(NOT_HELD) } else { untyped(keys, key) }))?,
            listed(&mut entries.iter().map(|(_, item)| untyped(items, item)))?
        ),
        _ => format!("'{value}'"),
    })
}

/// Its shell works by lines, and its parser turns Unicode's spaces into plain ones.
fn string(text: &str) -> String {
    let is_odd =
        |letter: char| letter != ' ' && (letter.is_control() || !(letter.is_ascii() || letter.is_alphanumeric()));
    if text.contains(is_odd) { format!("decode(unhex('{}'))", hex::encode(text)) } else { quoted(text) }
}

/// Whether a column's values have types of their own, which their text does not tell.
pub fn has_untold_types(column: &Definition) -> bool {
    // Names and an ENUM's members may hold any word, and are in quotes.
    let words = column.ty.split(['\'', '"']).step_by(2);
    words
        .flat_map(|words| words.split(|letter: char| !letter.is_alphabetic()))
        .any(|word| ["UNION", "VARIANT"].contains(&word))
}
