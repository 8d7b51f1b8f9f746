//! One cell as a [`Value`]: read from an array, shown, and built into an array again.
//!
//! This is the general path. The hot loops work on arrays, and tests hold them to the same answers.

mod build;
pub mod json;
mod number;
mod read;
pub mod time;
mod variant;

pub use build::{build, conform, constant};
pub use number::{Decimal, Number};
pub use read::read;
pub(crate) use read::{is_infinite_date, timestamp_nanos};
pub use variant::from_variant;

use std::borrow::Cow;
use std::fmt;

/// `==` is structural, and for tests. The contract's equality is [`crate::rule`]'s.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Number(Number),
    /// A string, binary, or text that has not been read.
    String(Cow<'a, [u8]>),
    Uuid([u8; 16]),
    /// Days since 1970.
    Date(i64),
    /// Nanoseconds since 1970, or ±[`time::INFINITY`]. `utc` is false if it has no zone.
    Instant {
        nanos: i128,
        utc: bool,
    },
    /// Nanoseconds since midnight.
    Time(i128),
    /// Nanoseconds.
    Duration(i128),
    Interval {
        months: i32,
        days: i32,
        nanos: i128,
    },
    List(Vec<Value<'a>>),
    /// A struct, or an object in a document.
    Object(Vec<(Cow<'a, [u8]>, Value<'a>)>),
    Map(Vec<(Value<'a>, Value<'a>)>),
    /// The null inside a document, which is not SQL's.
    JsonNull,
    /// Text that had to be JSON and is not. It must not equal the JSON string of the same letters.
    Unread(Cow<'a, [u8]>),
    /// A number or boolean spelled inside a JSON string: `"1"` is not `1`.
    Quoted(Box<Value<'a>>),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn int(value: impl Into<i128>) -> Self {
        Value::Number(Number::int(value))
    }

    #[inline]
    pub fn decimal(value: Decimal) -> Self {
        Value::Number(Number::Exact(value))
    }

    #[inline]
    pub fn float(value: f64, bits: u8) -> Self {
        Value::Number(Number::Float { value, bits })
    }

    #[inline]
    pub fn string(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Value::String(Cow::Borrowed(bytes.as_ref()))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn into_owned(self) -> Value<'static> {
        let own = |bytes: Cow<'_, [u8]>| Cow::Owned(bytes.into_owned());
        match self {
            Value::Null => Value::Null,
            Value::Boolean(value) => Value::Boolean(value),
            Value::Number(number) => Value::Number(number),
            Value::String(bytes) => Value::String(own(bytes)),
            Value::Uuid(bytes) => Value::Uuid(bytes),
            Value::Date(day) => Value::Date(day),
            Value::Instant { nanos, utc } => Value::Instant { nanos, utc },
            Value::Time(nanos) => Value::Time(nanos),
            Value::Duration(nanos) => Value::Duration(nanos),
            Value::Interval { months, days, nanos } => Value::Interval { months, days, nanos },
            Value::List(items) => Value::List(items.into_iter().map(Value::into_owned).collect()),
            Value::Object(members) => {
                Value::Object(members.into_iter().map(|(k, v)| (own(k), v.into_owned())).collect())
            }
            Value::Map(entries) => {
                Value::Map(entries.into_iter().map(|(k, v)| (k.into_owned(), v.into_owned())).collect())
            }
            Value::JsonNull => Value::JsonNull,
            Value::Unread(bytes) => Value::Unread(own(bytes)),
            Value::Quoted(inner) => Value::Quoted(Box::new(inner.into_owned())),
        }
    }

    /// As a report shows it. NULL has no text.
    pub fn show(&self) -> Option<String> {
        (!self.is_null()).then(|| self.to_string())
    }

    /// As it is written inside a list, struct or document: in JSON, so strings are quoted.
    pub fn inner(&self) -> String {
        match self {
            Value::Null | Value::JsonNull | Value::Boolean(_) | Value::Number(_) => self.to_string(),
            Value::List(_) | Value::Object(_) | Value::Map(_) => self.to_string(),
            _ => serde_json::Value::from(self.to_string()).to_string(),
        }
    }
}

/// Reads the usual 36 characters, in either case.
pub fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    if text.len() != 36 {
        return None;
    }
    let number = text.iter().enumerate().try_fold(0u128, |number, (at, &byte)| match at {
        8 | 13 | 18 | 23 => (byte == b'-').then_some(number),
        _ => Some(number << 4 | u128::from(char::from(byte).to_digit(16)?)),
    })?;
    Some(number.to_be_bytes())
}

fn hex(bytes: &[u8]) -> String {
    let digit = |half: u8| char::from(b"0123456789abcdef"[usize::from(half)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null | Value::JsonNull => f.write_str("null"),
            Value::Boolean(value) => value.fmt(f),
            Value::Number(number) => number.fmt(f),
            Value::String(bytes) | Value::Unread(bytes) => match std::str::from_utf8(bytes) {
                Ok(text) => f.write_str(text),
                Err(_) => write!(f, "0x{}", hex(bytes)),
            },
            Value::Uuid(b) => f.write_str(&[&b[..4], &b[4..6], &b[6..8], &b[8..10], &b[10..]].map(hex).join("-")),
            Value::Date(day) => f.write_str(&time::show_date(*day)),
            Value::Instant { nanos, utc } => f.write_str(&time::show_instant(*nanos, *utc)),
            Value::Time(nanos) | Value::Duration(nanos) => f.write_str(&time::show_time(*nanos)),
            Value::Interval { months, days, nanos } => {
                write!(f, "{months} months {days} days {}", time::show_time(*nanos))
            }
            Value::List(items) => write!(f, "[{}]", items.iter().map(Value::inner).collect::<Vec<_>>().join(",")),
            Value::Object(members) => {
                let members =
                    members.iter().map(|(key, value)| format!("{}:{}", Value::string(key).inner(), value.inner()));
                write!(f, "{{{}}}", members.collect::<Vec<_>>().join(","))
            }
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{}:{}", key.inner(), value.inner()));
                write!(f, "{{{}}}", entries.collect::<Vec<_>>().join(","))
            }
            Value::Quoted(inner) => inner.fmt(f),
        }
    }
}
