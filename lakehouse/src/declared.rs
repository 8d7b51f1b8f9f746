//! A table's columns as its metadata declares them. They, and not the files, decide names, types and defaults.

use super::literal::Literal;
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use shardiff_formats::parquet::{Column, Find};
use shardiff_values::types::{Field, Kind, Type};
use std::collections::HashSet;

/// A [`Column`] that can be sent to workers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declared {
    pub name: String,
    pub ty: Type,
    pub find: Find,
    pub default: Literal,
    pub parts: Vec<Declared>,
}

impl Declared {
    /// Found by its name, and NULL where it is absent.
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, find: Find::Name(name.into()), default: Literal::Null, parts: Vec::new() }
    }

    pub fn structure(fields: Vec<Self>) -> Result<Self> {
        distinct(&fields)?;
        let ty = Type::Struct(fields.iter().map(Self::field).collect());
        Ok(Self { parts: fields, ..Self::new("", ty) })
    }

    pub fn list(element: Self) -> Self {
        let ty = Type::List(Box::new(element.ty.clone()));
        Self { parts: vec![element], ..Self::new("", ty) }
    }

    pub fn map(key: Self, value: Self) -> Self {
        let ty = Type::Map(Box::new(key.ty.clone()), Box::new(value.ty.clone()));
        Self { parts: vec![key, value], ..Self::new("", ty) }
    }

    pub fn named(self, name: &str, find: Find) -> Self {
        Self { name: name.into(), find, ..self }
    }

    pub fn has_instants(&self) -> bool {
        self.ty.kind() == Kind::Instant || self.parts.iter().any(Self::has_instants)
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.ty.clone())
    }

    pub fn column(&self) -> Column {
        Column {
            name: self.name.clone(),
            ty: self.ty.clone(),
            find: self.find.clone(),
            absent: self.default.value().into_owned(),
            parts: self.parts.iter().map(Self::column).collect(),
        }
    }
}

#[derive(Default)]
pub struct Schema {
    pub columns: Vec<Declared>,
    /// Why some of them, by place, cannot be read. That matters only if they are needed.
    pub unreadable: Vec<(usize, Error)>,
    /// Columns are found by field id alone, so a file without ids would pass for one that is all NULL.
    pub needs_ids: bool,
    /// The columns that the table says identify a row.
    pub key: Vec<String>,
}

impl Schema {
    /// By the columns' places. None stands for a field that is not a column, and the others alone are no key.
    pub fn set_key(&mut self, places: Option<Vec<usize>>) {
        self.key = places.into_iter().flatten().map(|at| self.columns[at].name.clone()).collect();
    }

    pub fn push(&mut self, name: &str, column: Result<Declared>) {
        let column = column.unwrap_or_else(|error| {
            let error = error.at(format_args!("column `{name}`")).hint("leave the column out with --ignore");
            self.unreadable.push((self.columns.len(), error));
            Declared::new(name, Type::Null).named(name, Find::Nowhere)
        });
        self.columns.push(column);
    }
}

pub fn distinct(fields: &[Declared]) -> Result<()> {
    let mut seen = HashSet::new();
    match fields.iter().find(|field| !seen.insert(&field.name)) {
        Some(field) => Err(Error::input(format!("its schema has two fields named `{}`", field.name))),
        None => Ok(()),
    }
}

pub fn int(bits: u8) -> Type {
    Type::Int { bits, signed: true }
}

pub fn decimal(precision: u64, scale: u64) -> Option<Type> {
    let fits = (1..=38).contains(&precision) && scale <= 38;
    fits.then_some(Type::Decimal { precision: precision as u8, scale: scale as i8 })
}

/// Reads `decimal(9, 2)`.
pub fn spelled_decimal(name: &str) -> Option<Type> {
    let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
}
