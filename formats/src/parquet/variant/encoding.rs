//! The Variant binary encoding, as far as unshredding needs it.
//!
//! The `parquet-variant` builder would look up every key of every row, and parse what can simply be copied.

use super::invalid;
use crate::parquet::decode::unsupported;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::BooleanBuffer;
use shardiff_common::Result;
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::{self, Number, Value};

/// The low two bits of a value's first byte.
const PRIMITIVE: u8 = 0;
const SHORT_STRING: u8 = 1;
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;

/// The first bytes of primitives.
pub const NULL: u8 = 0;
const TRUE: u8 = 1 << 2;
const FALSE: u8 = 2 << 2;
const INT32: u8 = 5 << 2;
const INT64: u8 = 6 << 2;
const DOUBLE: u8 = 7 << 2;
const DECIMAL16: u8 = 10 << 2;
const DATE: u8 = 11 << 2;
const MICROS_UTC: u8 = 12 << 2;
const MICROS_LOCAL: u8 = 13 << 2;
const FLOAT: u8 = 14 << 2;
const BINARY: u8 = 15 << 2;
const STRING: u8 = 16 << 2;
const TIME: u8 = 17 << 2;
const NANOS_UTC: u8 = 18 << 2;
const NANOS_LOCAL: u8 = 19 << 2;
const UUID: u8 = 20 << 2;

/// The bytes after the first, for each primitive but the two strings.
const SIZES: [u8; 21] = [0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4, 0, 0, 8, 8, 8, 16];

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// The bytes that `highest` takes.
fn width(highest: usize) -> usize {
    (highest | 1).ilog2() as usize / 8 + 1
}

/// A value's dictionary of keys.
pub struct Keys<'a> {
    keys: Vec<&'a [u8]>,
    /// How many the file gave. Some writers leave out the keys that they shred.
    stored: usize,
    sorted: bool,
}

impl<'a> Keys<'a> {
    pub fn new(mut encoded: &'a [u8]) -> Option<Self> {
        let header = encoded.split_off_first().filter(|header| **header & 15 == 1)?;
        let width = usize::from(header >> 6) + 1;
        let stored = number(encoded.split_off(..width)?);
        let offsets = encoded.split_off(..(stored + 1) * width)?.chunks_exact(width).map(number);
        let keys = offsets.clone().zip(offsets.skip(1)).map(|(start, end)| encoded.get(start..end));
        let keys: Vec<_> = keys.collect::<Option<_>>()?;
        Some(Self { sorted: keys.is_sorted(), keys, stored })
    }

    pub fn stored(&self, id: u32) -> Option<&'a [u8]> {
        self.keys[..self.stored].get(id as usize).copied()
    }

    /// Adds the key if it is new.
    pub fn id(&mut self, key: &'a [u8]) -> u32 {
        let found = if self.sorted { self.keys[..self.stored].binary_search(&key).ok() } else { None };
        found.or_else(|| self.keys.iter().position(|known| *known == key)).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        }) as u32
    }

    /// The dictionary encoded afresh, if keys were added.
    pub fn grown(&self) -> Option<Vec<u8>> {
        if self.keys.len() == self.stored {
            return None;
        }
        let text = self.keys.concat();
        let width = width(text.len().max(self.keys.len()));
        let mut out = vec![1 | (width as u8 - 1) << 6];
        let ends = self.keys.iter().scan(0, |end, key| {
            *end += key.len();
            Some(*end)
        });
        for number in [self.keys.len(), 0].into_iter().chain(ends) {
            out.extend_from_slice(&number.to_le_bytes()[..width]);
        }
        out.extend(text);
        Some(out)
    }
}

/// An encoded object or array.
pub struct Object<'a> {
    /// With the width of each.
    ids: (&'a [u8], usize),
    offsets: (&'a [u8], usize),
    pub values: &'a [u8],
    /// What follows it.
    rest: &'a [u8],
}

impl<'a> Object<'a> {
    pub fn new(encoded: &'a [u8]) -> Option<Self> {
        Self::container(encoded).filter(|_| encoded[0] & 3 == OBJECT)
    }

    fn container(mut rest: &'a [u8]) -> Option<Self> {
        let header = usize::from(*rest.split_off_first()?);
        let offset_width = (header >> 2 & 3) + 1;
        let (id_width, large) = match header as u8 & 3 {
            OBJECT => ((header >> 4 & 3) + 1, header >> 6 & 1 == 1),
            ARRAY => (0, header >> 4 & 1 == 1),
            _ => return None,
        };
        let count = number(rest.split_off(..if large { 4 } else { 1 })?);
        let (ids, offsets) = (rest.split_off(..count * id_width)?, rest.split_off(..count * offset_width)?);
        let size = number(rest.split_off(..offset_width)?);
        let values = rest.split_off(..size)?;
        Some(Self { ids: (ids, id_width), offsets: (offsets, offset_width), values, rest })
    }

    /// Each field's id, and its offset in `values`.
    pub fn members(&self) -> impl Iterator<Item = (u32, usize)> {
        let numbers = |(bytes, width): (&'a [u8], usize)| bytes.chunks_exact(width).map(number);
        numbers(self.ids).map(|id| id as u32).zip(numbers(self.offsets))
    }
}

/// The one value at the start of `encoded`, all of which must be there.
pub fn whole(encoded: &[u8]) -> Result<&[u8]> {
    let size = encoded.first().and_then(|&first| match (first & 3, first) {
        (_, BINARY | STRING) => Some(5 + number(encoded.get(1..5)?)),
        (PRIMITIVE, _) => SIZES.get(usize::from(first >> 2)).map(|size| 1 + usize::from(*size)),
        (SHORT_STRING, _) => Some(1 + usize::from(first >> 2)),
        _ => Object::container(encoded).map(|container| encoded.len() - container.rest.len()),
    });
    size.and_then(|size| encoded.get(..size)).ok_or_else(|| invalid("does not decode"))
}

/// A field of an object, or with no name and id an element of an array.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a [u8],
    pub id: u32,
    /// Of its value, from the first value.
    pub offset: usize,
}

/// Makes an object or an array of the values from `start` on, by putting its header before them.
pub fn enclose(object: bool, members: &[Member], start: usize, out: &mut Vec<u8>) {
    let size = out.len() - start;
    let large = members.len() > 255;
    let (count_width, offset_width) = (if large { 4 } else { 1 }, width(size));
    let id_width = if object { width(members.iter().fold(0, |bits, member| bits | member.id) as usize) } else { 0 };
    let length = 1 + count_width + members.len() * (id_width + offset_width) + offset_width;
    out.resize(out.len() + length, 0);
    out.copy_within(start..start + size, start + length);
    let header = &mut out[start..start + length];
    let kind =
        if object { OBJECT | (id_width as u8 - 1) << 4 | u8::from(large) << 6 } else { ARRAY | u8::from(large) << 4 };
    header[0] = kind | (offset_width as u8 - 1) << 2;
    let mut at = 1;
    let mut put = |number: usize, width: usize| {
        match width {
            1 => header[at] = number as u8,
            _ => header[at..at + width].copy_from_slice(&number.to_le_bytes()[..width]),
        }
        at += width;
    };
    put(members.len(), count_width);
    if object {
        members.iter().for_each(|member| put(member.id as usize, id_width));
    }
    members.iter().for_each(|member| put(member.offset, offset_width));
    put(size, offset_width);
}

#[inline(always)]
fn primitive<const N: usize>(first: u8, bytes: [u8; N], out: &mut Vec<u8>) {
    out.push(first);
    out.extend_from_slice(&bytes);
}

/// A `typed_value` leaf, with what its type means for the encoding worked out once.
pub enum Scalars<'a> {
    Booleans(&'a BooleanBuffer),
    /// The first byte, and the rest of each.
    Four(u8, &'a [[u8; 4]]),
    Eight(u8, &'a [[u8; 8]]),
    /// With their scale.
    Decimals(u8, &'a [i128]),
    Strings(u8, &'a BinaryViewArray),
    Rare(&'a Type, &'a dyn Array),
}

impl<'a> Scalars<'a> {
    pub fn new(ty: &'a Type, cells: &'a dyn Array) -> Self {
        macro_rules! bytes {
            ($arrow:ty) => {
                cells.as_primitive::<$arrow>().values().inner().as_chunks().0
            };
        }
        match *ty {
            Type::Boolean => Self::Booleans(cells.as_boolean().values()),
            Type::Int { bits: 32, signed: true } => Self::Four(INT32, bytes!(Int32Type)),
            Type::Int { bits: 64, signed: true } => Self::Eight(INT64, bytes!(Int64Type)),
            Type::Float { bits: 32 } => Self::Four(FLOAT, bytes!(Float32Type)),
            Type::Float { bits: 64 } => Self::Eight(DOUBLE, bytes!(Float64Type)),
            Type::Date => Self::Four(DATE, bytes!(Date32Type)),
            Type::Timestamp { unit: Unit::Micro, utc } => {
                Self::Eight(if utc { MICROS_UTC } else { MICROS_LOCAL }, bytes!(Int64Type))
            }
            Type::Decimal { precision: ..=38, scale } => {
                Self::Decimals(scale as u8, cells.as_primitive::<Decimal128Type>().values())
            }
            Type::String => Self::Strings(STRING, cells.as_binary_view()),
            Type::Binary => Self::Strings(BINARY, cells.as_binary_view()),
            _ => Self::Rare(ty, cells),
        }
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match *self {
            Self::Booleans(cells) => out.push(if cells.value(row) { TRUE } else { FALSE }),
            Self::Four(first, cells) => primitive(first, cells[row], out),
            Self::Eight(first, cells) => primitive(first, cells[row], out),
            Self::Decimals(scale, cells) => {
                out.push(DECIMAL16);
                primitive(scale, cells[row].to_le_bytes(), out);
            }
            Self::Strings(first, cells) => {
                let bytes = cells.value(row);
                match bytes.len() {
                    length @ ..64 if first == STRING => out.push((length as u8) << 2 | SHORT_STRING),
                    length => primitive(first, (length as u32).to_le_bytes(), out),
                }
                out.extend_from_slice(bytes);
            }
            Self::Rare(ty, cells) => return write_rare(ty, cells, row, out),
        }
        Ok(())
    }
}

#[inline(never)]
fn write_rare(ty: &Type, cells: &dyn Array, row: usize, out: &mut Vec<u8>) -> Result<()> {
    rare(value::read(ty, cells, row)?, out).ok_or_else(|| unsupported(format_args!("a Variant shredded as {ty}")))
}

/// The other types, which include some that the specification forbids but whose meaning is plain.
fn rare(value: Value, out: &mut Vec<u8>) -> Option<()> {
    let micros = |nanos: i128| i64::try_from(nanos / 1000).ok().filter(|_| nanos % 1000 == 0);
    match value {
        Value::Number(Number::Exact(exact)) => match exact.whole().filter(|_| exact.exponent() == 0)? {
            whole if whole <= i64::MAX.into() => primitive(INT64, i64::try_from(whole).ok()?.to_le_bytes(), out),
            whole => {
                out.push(DECIMAL16);
                primitive(0, whole.to_le_bytes(), out);
            }
        },
        Value::Number(Number::Float { value, .. }) => primitive(DOUBLE, value.to_le_bytes(), out),
        Value::Instant { nanos, utc } => match micros(nanos) {
            Some(micros) => primitive(if utc { MICROS_UTC } else { MICROS_LOCAL }, micros.to_le_bytes(), out),
            None => primitive(if utc { NANOS_UTC } else { NANOS_LOCAL }, i64::try_from(nanos).ok()?.to_le_bytes(), out),
        },
        Value::Time(nanos) => primitive(TIME, micros(nanos)?.to_le_bytes(), out),
        Value::Uuid(bytes) => primitive(UUID, bytes, out),
        _ => return None,
    }
    Some(())
}
