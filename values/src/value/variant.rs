//! A Variant's bytes as a document.
//!
//! Writers break the rules on order: DuckDB 1.5 sorts no keys though it says so, and Spark sorts them as UTF-16. So no
//! order is relied on here, where `parquet-variant` would refuse the value.

use super::{Decimal, Value};
use crate::{Error, Result, limits};

pub fn from_variant<'a>(metadata: &'a [u8], value: &'a [u8]) -> Result<Value<'a>> {
    let damaged = || {
        Error::input("a Variant value is damaged").hint("write the file again, or leave the column out with --ignore")
    };
    let mut walk = Walk { keys: keys(metadata).ok_or_else(damaged)?, fuel: value.len(), too_deep: false };
    walk.value(value, 0).ok_or_else(|| if walk.too_deep { Error::too_deep() } else { damaged() })
}

/// Little-endian numbers of one width.
#[derive(Clone, Copy)]
struct Numbers<'a>(&'a [u8], usize);

impl<'a> Numbers<'a> {
    fn take(bytes: &mut &'a [u8], count: usize, width: usize) -> Option<Self> {
        Some(Self(bytes.split_off(..count * width)?, width))
    }

    fn get(self, nth: usize) -> Option<usize> {
        let bytes = self.0.get(nth * self.1..(nth + 1) * self.1)?;
        Some(bytes.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte)))
    }
}

/// The offsets of the keys, and their text.
fn keys(mut metadata: &[u8]) -> Option<(Numbers<'_>, &[u8])> {
    let header = metadata.split_off_first().filter(|header| **header & 15 == 1)?;
    let width = usize::from(header >> 6) + 1;
    let count = Numbers::take(&mut metadata, 1, width)?.get(0)?;
    Some((Numbers::take(&mut metadata, count + 1, width)?, metadata))
}

struct Walk<'a> {
    keys: (Numbers<'a>, &'a [u8]),
    /// It ends the walk if offsets lead to the same bytes again and again: every value takes at least one.
    fuel: usize,
    too_deep: bool,
}

impl<'a> Walk<'a> {
    fn value(&mut self, mut bytes: &'a [u8], depth: usize) -> Option<Value<'a>> {
        self.fuel = self.fuel.checked_sub(1)?;
        if depth > limits::DEPTH {
            self.too_deep = true;
            return None;
        }
        let first = bytes.split_off_first()?;
        let header = usize::from(first >> 2);
        let (id_width, large) = match first & 3 {
            0 => return primitive(header, bytes),
            1 => return bytes.get(..header).map(Value::string),
            2 => ((header >> 2 & 3) + 1, header & 16 != 0),
            _ => (0, header & 4 != 0),
        };
        let count = Numbers::take(&mut bytes, 1, if large { 4 } else { 1 })?.get(0)?;
        let ids = Numbers::take(&mut bytes, count, id_width)?;
        let offsets = Numbers::take(&mut bytes, count + 1, (header & 3) + 1)?;
        let values = bytes.get(..offsets.get(count)?)?;
        if id_width == 0 {
            let item = |nth| self.value(values.get(offsets.get(nth)?..offsets.get(nth + 1)?)?, depth + 1);
            return (0..count).map(item).collect::<Option<_>>().map(Value::List);
        }
        let (ends, text) = self.keys;
        let member = |nth| {
            let id = ids.get(nth)?;
            let key = text.get(ends.get(id)?..ends.get(id + 1)?)?;
            Some((std::borrow::Cow::from(key), self.value(values.get(offsets.get(nth)?..)?, depth + 1)?))
        };
        let mut members = (0..count).map(member).collect::<Option<Vec<_>>>()?;
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members.is_sorted_by(|a, b| a.0 < b.0).then_some(Value::Object(members))
    }
}

fn primitive(kind: usize, mut body: &[u8]) -> Option<Value<'_>> {
    let signed = |bytes: &[u8], width: usize| {
        let (top, rest) = bytes.get(..width)?.split_last()?;
        Some(rest.iter().rfold(i128::from(*top as i8), |number, byte| number << 8 | i128::from(*byte)))
    };
    Some(match kind {
        0 => Value::JsonNull,
        1 | 2 => Value::Boolean(kind == 1),
        3..=6 => Value::int(signed(body, 1 << (kind - 3))?),
        7 => Value::float(f64::from_le_bytes(*body.first_chunk()?), 64),
        8..=10 => {
            let (scale, digits) = body.split_first()?;
            Value::decimal(Decimal::new(signed(digits, 4 << (kind - 8))?, -i32::from(*scale)))
        }
        11 => Value::Date(signed(body, 4)? as i64),
        12 | 13 => Value::Instant { nanos: signed(body, 8)? * 1_000, utc: kind == 12 },
        14 => Value::float(f32::from_le_bytes(*body.first_chunk()?).into(), 64),
        15 | 16 => {
            let length = Numbers::take(&mut body, 1, 4)?.get(0)?;
            Value::string(body.get(..length)?)
        }
        17 => Value::Time(signed(body, 8)? * 1_000),
        18 | 19 => Value::Instant { nanos: signed(body, 8)?, utc: kind == 18 },
        20 => Value::Uuid(*body.first_chunk()?),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its keys are `z` and `a`, and it says that they are sorted.
    const METADATA: &[u8] = b"\x11\x02\x00\x01\x02za";
    const OBJECT: &[u8] = b"\x02\x02\x00\x01\x00\x02\x04\x0c\xff\x05x";

    #[test]
    fn keys_may_come_in_any_order_but_not_twice() {
        assert_eq!(from_variant(METADATA, OBJECT).unwrap().to_string(), r#"{"a":"x","z":-1}"#);
        assert!(from_variant(b"\x01\x02\x00\x01\x02aa", OBJECT).is_err());
    }

    #[test]
    fn fuzz_variant_values() {
        let list = [&[3, 2, 0, OBJECT.len() as u8, OBJECT.len() as u8 + 1], OBJECT, &[0]].concat();
        let values =
            (0..=20).map(|kind| [&[kind << 2, 3, 0, 0, 0][..], &[7; 13]].concat()).chain([OBJECT.into(), list]);
        let valid: Vec<_> = values.map(|value| [METADATA, &value].concat()).collect();
        let read = |bytes: &[u8]| {
            let (metadata, value) = bytes.split_at_checked(METADATA.len())?;
            Some(from_variant(metadata, value).ok()?.to_string())
        };
        assert!(valid.iter().all(|bytes| read(bytes).is_some()));
        shardiff_fuzz::run(&valid, 50_000, |bytes| drop(read(bytes)));
    }
}
