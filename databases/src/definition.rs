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
    /// The bytes that it holds.
    pub bytes: Option<u32>,
    /// Of an interval: it keeps whole multiples of so many months, days and nanoseconds, and nothing where that is 0.
    pub steps: Option<[i64; 3]>,
    /// Of a composite type: those of its fields.
    pub members: Vec<Definition>,
    /// It takes the next number in place of a NULL.
    pub numbered: bool,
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
        let is_whole = |part: i128, step: i64| part.checked_rem(step.into()).unwrap_or(part) == 0;
        match value {
            &Value::Interval { months, days, nanos }
                if let Some([a, b, c]) = self.steps
                    && !(is_whole(months.into(), a) && is_whole(days.into(), b) && is_whole(nanos, c)) =>
            {
                Err("is finer than the fields that the column keeps")
            }
            Value::Number(number) => number.decimal().map_or(Ok(()), kept),
            Value::Instant { nanos, .. } | Value::Time(nanos) | Value::Interval { nanos, .. } => {
                kept(Decimal::new(*nanos, -9))
            }
            Value::String(text) if self.padded && text.ends_with(b" ") => {
                Err("ends in a space, which the column drops")
            }
            Value::String(text) if self.bytes.is_some_and(|bytes| text.len() > bytes as usize) => {
                Err("is longer than the column")
            }
            Value::String(text) => match self.length {
                Some(length) if String::from_utf8_lossy(text).chars().count() > length as usize => {
                    Err("is longer than the column")
                }
                _ => Ok(()),
            },
            Value::List(items) => items.iter().try_for_each(|item| self.admit(item)),
            Value::Object(fields) => self.members.iter().zip(fields).try_for_each(|(own, (_, field))| own.admit(field)),
            _ => Ok(()),
        }
    }
}
