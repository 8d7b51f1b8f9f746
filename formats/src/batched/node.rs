//! A file's own columns, and making the table's out of them.

use crate::arrays;
use crate::parquet::{Column, Find};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use shardiff_common::{Error, Result};
use shardiff_values::types::{self, Field, Type};
use shardiff_values::value;
use std::sync::Arc;

/// A stored column, or a part of one.
#[derive(Clone)]
pub struct Node {
    pub name: String,
    /// Iceberg's field id.
    pub id: Option<i32>,
    pub ty: Type,
    /// A struct's fields, a list's element, or a map's key and value.
    pub parts: Vec<Node>,
    /// Why it cannot be read. Its type is then shown as null.
    pub fault: Option<Error>,
}

impl Node {
    pub fn new(name: &str, ty: Result<Type>) -> Self {
        let (ty, fault) = ty.map_or_else(|fault| (Type::Null, Some(fault)), |ty| (ty, None));
        let part = |name: &str, ty: &Type| Self::new(name, Ok(ty.clone()));
        let parts = match &ty {
            Type::Struct(fields) => fields.iter().map(|field| part(&field.name, &field.ty)).collect(),
            Type::List(item) => vec![part("element", item)],
            Type::Map(key, value) => vec![part("key", key), part("value", value)],
            _ => Vec::new(),
        };
        Self { name: name.to_owned(), id: None, ty, parts, fault }
    }

    /// For a format whose library describes it in Arrow's types.
    pub fn of_arrow(field: &arrow_schema::Field) -> Self {
        let unreadable = || Error::input("its type cannot be read").hint("leave the column out with --ignore");
        Self::new(field.name(), arrays::type_of(field, arrays::Unions::Documents).ok_or_else(unreadable))
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.ty.clone())
    }

    /// Whether it is or holds a date or a timestamp.
    pub fn has_instants(&self) -> bool {
        self.ty.kind() == types::Kind::Instant || self.parts.iter().any(Self::has_instants)
    }

    /// Its cells as the table's type. `parts` is [`Column::parts`].
    pub fn project(&self, cells: &ArrayRef, ty: &Type, parts: &[Column]) -> Result<ArrayRef> {
        let list = |item: &Type, items| -> Result<ArrayRef> {
            let offsets = cells.as_list::<i32>().offsets().clone();
            Ok(Arc::new(ListArray::try_new(types::element(item.arrow()), offsets, items, cells.nulls().cloned())?))
        };
        let part = |at: usize, cells: &ArrayRef, part: &Column| self.parts[at].project(cells, &part.ty, &part.parts);
        match (&self.ty, ty, parts) {
            (Type::Struct(_), Type::Struct(fields), [_, ..]) => {
                let members = parts.iter().map(|column| match find(&column.find, &self.parts) {
                    Some(at) => part(at, cells.as_struct().column(at), column),
                    None => value::constant(&column.ty, &column.absent, cells.len()),
                });
                let (members, nulls) = (members.collect::<Result<_>>()?, cells.nulls().cloned());
                Ok(Arc::new(StructArray::try_new_with_length(types::members(fields), members, nulls, cells.len())?))
            }
            (Type::List(_), Type::List(item), [element]) => {
                list(item, part(0, cells.as_list::<i32>().values(), element)?)
            }
            (Type::Map(..), Type::Map(..), [key, value]) => {
                let (stored, entry) = (cells.as_list::<i32>().values().as_struct(), types::entry(&key.ty, &value.ty));
                let members = vec![part(0, stored.column(0), key)?, part(1, stored.column(1), value)?];
                let entries = Arc::new(StructArray::try_new(types::members(&entry), members, None)?);
                list(&Type::Struct(entry.into()), entries)
            }
            _ => arrays::convert(cells, &self.ty, ty),
        }
    }
}

/// The place among `nodes` of the one that is meant.
pub fn find(find: &Find, nodes: &[Node]) -> Option<usize> {
    let named = |name: &str| nodes.iter().find(|node| node.name == name);
    let numbered = |id| nodes.iter().find(|node| node.id == Some(id));
    let found = find.among(nodes, |node| (&node.name, node.id), named, numbered)?;
    nodes.iter().position(|node| std::ptr::eq(node, found))
}
