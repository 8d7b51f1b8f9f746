//! A canonical value as bytes: a tag, and then a fixed size or a length. So no value's bytes begin another's.

use crate::value::{Decimal, Number, Value};
use sha2::{Digest, Sha256};

/// A cell that takes more bytes is replaced by their hash.
pub const LONGEST: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Tag {
    Null = 0,
    JsonNull = 1,
    False = 2,
    True = 3,
    Integer = 4,
    Decimal = 5,
    LongDecimal = 6,
    Nan = 7,
    Infinity = 8,
    MinusInfinity = 9,
    String = 10,
    Unread = 11,
    Quoted = 12,
    Uuid = 13,
    Date = 14,
    Instant = 15,
    Time = 16,
    Duration = 17,
    Interval = 18,
    List = 19,
    Object = 20,
    Map = 21,
    Struct = 22,
    /// Before a number that no float of the fingerprint's width stands for.
    Foreign = 23,
    Hashed = 255,
}

/// The bytes of some cells of one column, end to end.
#[derive(Default)]
pub struct Cells {
    pub(super) bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Cells {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
        self.starts.push(0);
    }

    /// Ends the cell that was written last.
    #[inline(always)]
    pub(super) fn end_cell(&mut self) {
        let start = self.starts[self.starts.len() - 1];
        if self.bytes.len() - start > LONGEST {
            self.hash(start, &[]);
        }
        self.starts.push(self.bytes.len());
    }

    /// Writes a string without copying a long one.
    #[inline(always)]
    pub(super) fn string(&mut self, text: &[u8]) {
        let start = self.bytes.len();
        counted(Tag::String, text.len(), &mut self.bytes);
        if text.len() > LONGEST { self.hash(start, text) } else { self.bytes.extend_from_slice(text) }
    }

    #[inline(never)]
    fn hash(&mut self, start: usize, rest: &[u8]) {
        let hash = Sha256::new().chain_update(&self.bytes[start..]).chain_update(rest).finalize();
        self.bytes.truncate(start);
        fixed::<32>(Tag::Hashed, hash.into(), &mut self.bytes);
    }

    /// Lets [`Cells::padded`] reach past the last cell.
    pub(super) fn finish(&mut self) {
        self.bytes.extend_from_slice(&[0; LONGEST]);
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.starts[row]..self.starts[row + 1]]
    }

    /// [`LONGEST`] bytes that begin with the cell, and its length. A copy of a fixed size needs no call.
    #[inline(always)]
    pub fn padded(&self, row: usize) -> (&[u8], usize) {
        let start = self.starts[row];
        (&self.bytes[start..start + LONGEST], self.starts[row + 1] - start)
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.bytes[self.starts[row]] == Tag::Null as u8
    }
}

#[inline(always)]
pub(super) fn fixed<const N: usize>(tag: Tag, body: [u8; N], out: &mut Vec<u8>) {
    out.push(tag as u8);
    out.extend_from_slice(&body);
}

/// A tag and a count, in LEB128.
#[inline(always)]
pub(super) fn counted(tag: Tag, mut count: usize, out: &mut Vec<u8>) {
    out.push(tag as u8);
    while count >= 0x80 {
        out.push(count as u8 | 0x80);
        count >>= 7;
    }
    out.push(count as u8);
}

fn string(tag: Tag, text: &[u8], out: &mut Vec<u8>) {
    counted(tag, text.len(), out);
    out.extend_from_slice(text);
}

#[inline(always)]
pub(super) fn decimal(decimal: &Decimal, out: &mut Vec<u8>) {
    let reduced = decimal.reduced();
    let exponent = reduced.exponent();
    match reduced {
        Decimal::Small { exponent: 0.., .. } if let Some(Ok(whole)) = reduced.whole().map(i64::try_from) => {
            fixed(Tag::Integer, whole.to_le_bytes(), out)
        }
        Decimal::Small { digits, .. } if let Ok(digits) = i64::try_from(digits) => {
            fixed(Tag::Decimal, digits.to_le_bytes(), out);
            out.extend_from_slice(&exponent.to_le_bytes());
        }
        _ => {
            string(Tag::LongDecimal, reduced.scaled(-exponent).to_string().as_bytes(), out);
            out.extend_from_slice(&exponent.to_le_bytes());
        }
    }
}

/// A float as the decimal that it stands for at this width.
#[inline(always)]
pub(super) fn float(value: f64, bits: u8, out: &mut Vec<u8>) {
    match value {
        _ if value.is_finite() => decimal(&Decimal::of_float(value, bits), out),
        f64::INFINITY => out.push(Tag::Infinity as u8),
        f64::NEG_INFINITY => out.push(Tag::MinusInfinity as u8),
        _ => out.push(Tag::Nan as u8),
    }
}

pub(super) fn member((name, value): &(std::borrow::Cow<[u8]>, Value), out: &mut Vec<u8>) {
    string(Tag::String, name, out);
    plain(value, out);
}

/// A value that carries its own type at every depth.
pub(super) fn plain(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(Tag::Null as u8),
        Value::JsonNull => out.push(Tag::JsonNull as u8),
        Value::Boolean(value) => out.push(if *value { Tag::True } else { Tag::False } as u8),
        Value::Number(Number::Exact(exact)) => decimal(exact, out),
        Value::Number(Number::Float { value, bits }) => float(*value, *bits, out),
        Value::String(text) => string(Tag::String, text, out),
        Value::Unread(text) => string(Tag::Unread, text, out),
        Value::Quoted(inner) => {
            out.push(Tag::Quoted as u8);
            plain(inner, out);
        }
        Value::Uuid(bytes) => fixed(Tag::Uuid, *bytes, out),
        Value::Date(day) => fixed(Tag::Date, day.to_le_bytes(), out),
        Value::Instant { nanos, .. } => fixed(Tag::Instant, nanos.to_le_bytes(), out),
        Value::Time(nanos) => fixed(Tag::Time, nanos.to_le_bytes(), out),
        Value::Duration(nanos) => fixed(Tag::Duration, nanos.to_le_bytes(), out),
        Value::Interval { months, days, nanos } => {
            fixed(Tag::Interval, months.to_le_bytes(), out);
            out.extend(days.to_le_bytes().into_iter().chain(nanos.to_le_bytes()));
        }
        Value::List(items) => {
            counted(Tag::List, items.len(), out);
            items.iter().for_each(|item| plain(item, out));
        }
        Value::Object(members) => {
            counted(Tag::Object, members.len(), out);
            members.iter().for_each(|named| member(named, out));
        }
        Value::Map(entries) => {
            counted(Tag::Map, entries.len(), out);
            entries.iter().flat_map(|(key, value)| [key, value]).for_each(|part| plain(part, out));
        }
    }
}
