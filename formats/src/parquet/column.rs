//! How a table's columns are found in a file.

use super::schema::{Node, Schema};
use shardiff_values::types::{Field, Type};
use shardiff_values::value::Value;

/// A column of the table, or a part of one.
#[derive(Clone, Debug)]
pub struct Column {
    /// As the table and errors name it.
    pub name: String,
    /// The type that is delivered. Stored values are converted to it exactly, or the read fails. A group is read as
    /// a Variant if this says so, whether or not the file does.
    pub ty: Type,
    pub find: Find,
    /// What every cell is in a file that lacks it, in a form that [`shardiff_values::value::build`] takes.
    pub absent: Value<'static>,
    /// A struct's fields in the order of `ty`, a list's element, or a map's key and value; the last three are found
    /// by position. If this is empty, fields are found by name at every depth below, and absent ones are NULL.
    pub parts: Vec<Column>,
}

/// Which stored column or struct field is meant.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Find {
    Name(String),
    /// The same name, or else the only one that differs from it in letter case alone.
    AnyCase(String),
    /// The field id. Among fields that have no id, the first of these names that is there.
    Id(i32, Vec<String>),
    /// None, whatever the file holds: a partition's value that overrides the file's.
    Nowhere,
}

impl Column {
    /// Found by its own name, and NULL where it is absent.
    pub fn named(field: &Field) -> Self {
        let Field { name, ty } = field.clone();
        Self { find: Find::Name(name.clone()), name, ty, absent: Value::Null, parts: Vec::new() }
    }
}

impl Find {
    pub(super) fn column<'a>(&self, schema: &'a Schema) -> Option<&'a Node> {
        self.among(&schema.columns, |node| (&node.name, node.id), |name| schema.named(name), |id| schema.numbered(id))
    }

    pub(super) fn field<'a>(&self, group: &'a Node) -> Option<&'a Node> {
        let fields = group.children();
        self.among(
            fields,
            |node| (&node.name, node.id),
            |name| group.child(name),
            |id| fields.iter().find(|field| field.id == Some(id)),
        )
    }

    /// `marks` gives a node's name and id.
    pub(crate) fn among<'a, N>(
        &self,
        nodes: &'a [N],
        marks: impl Fn(&'a N) -> (&'a String, Option<i32>),
        named: impl Fn(&str) -> Option<&'a N>,
        numbered: impl Fn(i32) -> Option<&'a N>,
    ) -> Option<&'a N> {
        match self {
            Find::Name(name) => named(name),
            Find::AnyCase(name) => named(name).or_else(|| {
                let name = name.to_lowercase();
                let mut alike = nodes.iter().filter(|node| marks(node).0.to_lowercase() == name);
                alike.next().filter(|_| alike.next().is_none())
            }),
            Find::Id(id, names) => numbered(*id)
                .or_else(|| names.iter().find_map(|name| named(name).filter(|node| marks(node).1.is_none()))),
            Find::Nowhere => None,
        }
    }
}

/// A table's columns as one file gives them.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    /// All of them: requests and filters number them by their place here.
    pub table: &'a [Column],
    /// This file's own [`Column::absent`] for some of them, by place: its partition's values.
    pub constants: &'a [(usize, Value<'a>)],
}

impl<'a> Columns<'a> {
    pub(crate) fn absent(&self, column: usize) -> &'a Value<'a> {
        self.constants.iter().find(|(at, _)| *at == column).map_or(&self.table[column].absent, |(_, value)| value)
    }
}
