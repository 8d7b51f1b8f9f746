//! What a table's definition says of a column, beyond how to read it.

use serde::{Deserialize, Serialize};
use shardiff_values::value::{Decimal, Value};

/// The columns of views and queries have none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Definition {
    /// The database's name for its type. In PostgreSQL, the type's number.
    pub ty: String,
    pub filled: Filled,
    /// The decimals that it keeps, of a number or of a second. The database would round any more away.
    pub decimals: Option<i16>,
    /// The characters that it holds.
    pub length: Option<u32>,
    /// It drops the spaces that end a string.
    pub padded: bool,
    /// It is read as the text of a type that has no mapping.
    pub spelled: bool,
    /// It is part of the primary key, so its type has an `=`.
    pub indexed: bool,
    /// In SQLite: it holds values of several classes, and is read as documents.
    pub mixed: bool,
}

/// Where a column's values come from.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Filled {
    #[default]
    AsWritten,
    /// An expression of other columns.
    Generated,
    /// A sequence, unless an `INSERT` overrides it. No `UPDATE` can.
    Identity,
    /// The clock, at each `UPDATE` that does not set it.
    OnUpdate,
}

impl Definition {
    /// Why the column would not keep this value of its type as it is.
    pub fn admit(&self, value: &Value) -> Result<(), &'static str> {
        let kept = |number: Decimal| match self.decimals {
            Some(decimals) if number.cut(decimals.into()) != number => Err("has more decimals than the column keeps"),
            _ => Ok(()),
        };
        match value {
            Value::Number(number) => number.decimal().map_or(Ok(()), kept),
            Value::Instant { nanos, .. } | Value::Time(nanos) | Value::Interval { nanos, .. } => {
                kept(Decimal::new(*nanos, -9))
            }
            Value::String(text) if self.padded && text.ends_with(b" ") => {
                Err("ends in a space, which the column drops")
            }
            Value::String(text) => match self.length {
                Some(length) if String::from_utf8_lossy(text).chars().count() > length as usize => {
                    Err("is longer than the column")
                }
                _ => Ok(()),
            },
            Value::List(items) => items.iter().try_for_each(|item| self.admit(item)),
            _ => Ok(()),
        }
    }
}
