//! An ORC file's types, as ours.

use super::column::{Form, Shape};
use crate::arrays::union;
use crate::batched::{Node, damaged};
use orc_rust::proto::{self, r#type::Kind};
use shardiff_common::{Error, Result};
use shardiff_values::limits;
use shardiff_values::types::{Type, Unit};
use std::collections::HashSet;

/// A file of anything but structs is a table of one column, `value`.
pub fn columns(types: &[proto::Type]) -> Result<(Vec<Node>, Vec<Option<Shape>>)> {
    let root = types.first().filter(|_| is_tree(types)).ok_or_else(|| damaged("its types do not make a tree"))?;
    let column = |name: &str, id: u32| match describe(types, name, id, 0) {
        Ok((node, shape)) => (node, Some(shape)),
        Err(fault) => (Node { id: field_id(&types[id as usize]), ..Node::new(name, Err(fault)) }, None),
    };
    Ok(match root.kind() {
        Kind::Struct => root.field_names.iter().zip(&root.subtypes).map(|(name, id)| column(name, *id)).unzip(),
        _ => [column("value", 0)].into_iter().unzip(),
    })
}

fn is_tree(types: &[proto::Type]) -> bool {
    let mut seen = HashSet::new();
    types.iter().enumerate().all(|(id, ty)| {
        let children = match ty.kind() {
            Kind::Struct => ty.field_names.len(),
            Kind::List => 1,
            Kind::Map => 2,
            Kind::Union => ty.subtypes.len().max(1),
            _ => 0,
        };
        let is_new = |child: &u32| (id + 1..types.len()).contains(&(*child as usize)) && seen.insert(*child);
        ty.subtypes.len() == children && ty.subtypes.iter().all(is_new)
    })
}

fn attribute<'a>(ty: &'a proto::Type, key: &str) -> Option<&'a str> {
    ty.attributes.iter().find(|pair| pair.key() == key).map(|pair| pair.value())
}

fn field_id(ty: &proto::Type) -> Option<i32> {
    attribute(ty, "iceberg.id")?.parse().ok()
}

fn describe(types: &[proto::Type], name: &str, id: u32, depth: usize) -> Result<(Node, Shape)> {
    if depth > limits::DEPTH {
        return Err(Error::too_deep());
    }
    let stored = &types[id as usize];
    let child =
        |(at, id): (usize, &u32)| describe(types, stored.field_names.get(at).map_or("", |name| name), *id, depth + 1);
    let (mut parts, children): (Vec<Node>, Vec<Shape>) =
        stored.subtypes.iter().enumerate().map(child).collect::<Result<_>>()?;
    let part = |at: usize| Box::new(parts[at].ty.clone());
    let unreadable =
        |what: &str| Err(Error::input(format!("{what} cannot be read")).hint("leave the column out with --ignore"));
    let int = |bits| Type::Int { bits, signed: true };
    let Ok(kind) = Kind::try_from(stored.kind.unwrap_or(0)) else { return unreadable("its type") };
    let ty = match kind {
        Kind::Boolean => Type::Boolean,
        Kind::Byte => int(8),
        Kind::Short => int(16),
        Kind::Int => int(32),
        // Iceberg and Spark keep the types that ORC lacks in others.
        Kind::Long => match attribute(stored, "iceberg.long-type").or(attribute(stored, "spark.sql.catalyst.type")) {
            Some("TIME") => Type::Time { unit: Unit::Micro },
            Some("timestamp_ntz") => Type::Timestamp { unit: Unit::Micro, utc: false },
            _ => int(64),
        },
        Kind::Float => Type::Float { bits: 32 },
        Kind::Double => Type::Float { bits: 64 },
        Kind::String | Kind::Varchar | Kind::Char => Type::String,
        Kind::Binary if attribute(stored, "iceberg.binary-type") == Some("UUID") => Type::Uuid,
        Kind::Binary => Type::Binary,
        Kind::Decimal if (1..=38).contains(&stored.precision()) && stored.scale() <= stored.precision() => {
            Type::Decimal { precision: stored.precision() as u8, scale: stored.scale() as i8 }
        }
        // Each value has its own scale, and the decoder would cut them all to one.
        Kind::Decimal => return unreadable("Hive 0.11's decimal of no precision"),
        Kind::Date => Type::Date,
        Kind::Timestamp | Kind::TimestampInstant => Type::WideTimestamp { utc: kind == Kind::TimestampInstant },
        Kind::List => Type::List(part(0)),
        Kind::Map => Type::Map(part(0), part(1)),
        Kind::Struct if parts.is_empty() => return unreadable("a struct of no fields"),
        Kind::Struct if HashSet::<&String>::from_iter(&stored.field_names).len() < parts.len() => {
            return unreadable("a struct with two fields of one name");
        }
        Kind::Struct => Type::Struct(parts.iter().map(Node::field).collect()),
        Kind::Union => union::type_of(parts.drain(..).map(|part| part.ty).collect()),
    };
    let form = match kind {
        Kind::Timestamp | Kind::TimestampInstant => Form::Timestamp,
        Kind::Map => Form::Map,
        Kind::Union => Form::Union,
        _ => Form::Plain,
    };
    let node = Node { name: name.to_owned(), id: field_id(stored), ty: ty.clone(), parts, fault: None };
    Ok((node, Shape { id, form, ty, children }))
}
