//! The columns of a table of typed files: the union of its parts', and those that `name=value` folders give.

use super::{Part, add_partition_columns};
use crate::{Description, Opening};
use shardiff_common::error::place;
use shardiff_common::report::{InputRecord, Note};
use shardiff_common::{Error, Result};
use shardiff_storage::redact;
use shardiff_values::limits;
use shardiff_values::types::{self, Field, Kind, Origin, Type};
use shardiff_values::value::time::{self, Moment};
use shardiff_values::value::{self, Number, Value};
use std::collections::{HashMap, HashSet};

/// What the parts that have been added say of their table.
#[derive(Default)]
pub struct Union {
    columns: Vec<Field>,
    /// Each name with each type that it is stored as.
    stored: HashSet<Field>,
    /// It has only the notes so far.
    noted: Description,
}

impl Union {
    pub fn add(&mut self, part: &Part, fields: Vec<Field>, notes: Vec<Note>) -> Result<()> {
        // `unite` looks for each new column among the known ones, which the first part has no need of.
        if self.columns.is_empty() {
            self.columns.clone_from(&fields);
        } else {
            types::unite(&mut self.columns, &fields).map_err(|error| error.at(redact(&part.entry.location)))?;
        }
        self.stored.extend(fields);
        self.noted.add_notes(notes);
        Ok(())
    }

    pub fn describe(self, opening: &Opening, parts: &[Part], format: &str) -> Result<Description> {
        let Self { mut columns, stored, noted } = self;
        let folders: HashSet<_> = parts.iter().flat_map(|part| &part.partition).map(|(name, _)| name).collect();
        for column in columns.iter_mut().filter(|column| column.ty == Type::Null && folders.contains(&column.name)) {
            column.ty = Type::Text(Origin::Folder);
        }
        add_partition_columns(&mut columns, parts);
        let location = redact(&opening.input.location);
        if columns.len() > limits::COLUMNS {
            return Err(Error::input(
                place(&location) + format!(" has more than {} columns, which is the limit", limits::COLUMNS),
            ));
        }
        let united: HashMap<_, _> = columns.iter().map(|column| (&column.name, &column.ty)).collect();
        let gaining =
            stored.into_iter().filter(|field| united.get(&field.name).is_some_and(|ty| field.ty.gains_zone(ty)));
        let partly_zoned = Vec::from_iter(gaining.map(|field| field.name).collect::<HashSet<_>>());
        let files = parts.iter().map(Part::record).collect();
        let record = InputRecord { location, format: format.into(), snapshot: None, files };
        Ok(Description { columns, partly_zoned, record, ..noted })
    }
}

/// The values that a file's folders give to those of the table's `wanted` columns that it does not store, by place.
pub fn constants(
    partition: &[(String, Option<String>)],
    table: &[Field],
    wanted: &[usize],
    stores: impl Fn(&str) -> bool,
) -> Result<Vec<(usize, Value<'static>)>> {
    let given = wanted.iter().filter_map(|&at| {
        let (name, text) = partition.iter().rfind(|(name, _)| *name == table[at].name)?;
        (!stores(name)).then_some((at, text))
    });
    let constants = given.map(|(at, text)| {
        let Field { name, ty } = &table[at];
        let value = text.as_ref().map_or(Some(Value::Null), |text| read(ty, text)).ok_or_else(|| {
            Error::input(format!("column `{name}` is {ty} in other files, and this file's folder does not spell one"))
                .hint("write the parts with one type, or compare them separately")
        });
        Ok((at, value?))
    });
    constants.collect()
}

/// A column that other files store has their type, and the folder's text must spell a value of it exactly.
fn read(ty: &Type, text: &str) -> Option<Value<'static>> {
    let bytes = text.as_bytes();
    let value = match ty.kind() {
        Kind::Text => return Some(Value::string(text).into_owned()),
        Kind::Boolean => Value::Boolean(text.to_ascii_lowercase().parse().ok()?),
        Kind::Number => Value::Number(Number::parse(bytes, b'.', true)?),
        Kind::Instant => match Moment::parse(bytes)? {
            Moment::Date(day) => Value::Date(day),
            Moment::Local(nanos) | Moment::Utc(nanos) => Value::Instant { nanos, utc: ty.is_utc() },
        },
        Kind::Time => Value::Time(time::parse_time(bytes)?),
        _ => Value::string(text),
    };
    Some(value::read(ty, &value::build(ty, &[value]).ok()?, 0).ok()?.into_owned())
}
