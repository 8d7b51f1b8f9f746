//! Hashing a Variant from its bytes, without building the document. Whatever is unusual is left to the general path,
//! which also reports damage.

use super::{Seed, Tag};
use crate::limits;
use crate::value::{Decimal, Number, Value};

/// What rows with the same metadata share.
#[derive(Default)]
pub struct Names<'a> {
    metadata: &'a [u8],
    /// Each name, and its hash.
    names: Vec<(&'a [u8], u64)>,
}

/// The little-endian number of `width` bytes at place `nth` of a table of them.
#[inline(always)]
fn entry(table: &[u8], width: usize, nth: usize) -> Option<usize> {
    if width == 1 {
        return table.get(nth).map(|byte| usize::from(*byte));
    }
    Some(table.get(nth * width..)?.get(..width)?.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte)))
}

#[inline(always)]
fn bytes<const N: usize>(from: &[u8]) -> Option<[u8; N]> {
    from.first_chunk().copied()
}

impl<'a> Names<'a> {
    pub fn hash(&mut self, seed: &Seed, metadata: &'a [u8], value: &[u8]) -> Option<u64> {
        if !(std::ptr::eq(metadata, self.metadata) || metadata == self.metadata) {
            self.metadata = &[];
            self.names.clear();
            let (header, rest) = metadata.split_first().filter(|(header, _)| *header & 15 == 1)?;
            let width = usize::from(header >> 6) + 1;
            let count = entry(rest, width, 0)?;
            let text = rest.get((count + 2) * width..)?;
            for nth in 1..=count {
                let name = text.get(entry(rest, width, nth)?..entry(rest, width, nth + 1)?)?;
                self.names.push((name, seed.string(name)));
            }
            self.metadata = metadata;
        }
        if self.metadata.is_empty() { None } else { self.value(seed, value, 0, &mut { value.len() }) }
    }

    /// `fuel` ends the walk if offsets lead to the same bytes again and again: every value takes at least one.
    fn value(&self, seed: &Seed, value: &[u8], depth: usize, fuel: &mut usize) -> Option<u64> {
        *fuel = fuel.checked_sub(1)?;
        let (first, body) = value.split_first()?;
        let header = usize::from(first >> 2);
        let offset_width = (header & 3) + 1;
        match first & 3 {
            0 => primitive(seed, header, body),
            1 => Some(seed.string(body.get(..header)?)),
            _ if depth >= limits::DEPTH => None,
            2 => {
                let (count_width, id_width) = (if header & 16 == 0 { 1 } else { 4 }, (header >> 2 & 3) + 1);
                let count = entry(body, count_width, 0)?;
                let (ids, rest) = body[count_width..].split_at_checked(count * id_width)?;
                let (offsets, values) = rest.split_at_checked((count + 1) * offset_width)?;
                let (mut sum, mut before) = (0u64, None::<&[u8]>);
                for nth in 0..count {
                    let (name, key) = *self.names.get(entry(ids, id_width, nth)?)?;
                    // Names in order are distinct. Most differ in their first letter.
                    if before.replace(name).is_some_and(|before| before.first() >= name.first() && before >= name) {
                        return None;
                    }
                    let item = self.value(seed, values.get(entry(offsets, offset_width, nth)?..)?, depth + 1, fuel)?;
                    sum = sum.wrapping_add(seed.pair(Tag::Object, key, item));
                }
                Some(seed.word(Tag::Object, sum))
            }
            _ => {
                let count_width = if header & 4 == 0 { 1 } else { 4 };
                let count = entry(body, count_width, 0)?;
                let (offsets, values) = body[count_width..].split_at_checked((count + 1) * offset_width)?;
                (0..count).try_fold(seed.word(Tag::List, 0), |sum, nth| {
                    let item =
                        values.get(entry(offsets, offset_width, nth)?..entry(offsets, offset_width, nth + 1)?)?;
                    Some(seed.pair(Tag::List, sum, self.value(seed, item, depth + 1, fuel)?))
                })
            }
        }
    }
}

#[inline(always)]
fn primitive(seed: &Seed, kind: usize, body: &[u8]) -> Option<u64> {
    let float = |value: f64| match Number::double(value).exact() {
        Number::Exact(decimal) => seed.decimal(&decimal),
        Number::Float { value, .. } => seed.float(value),
    };
    let decimal = |digits: i128| Some(seed.decimal(&Decimal::new(digits, -i32::from(*body.first()?))));
    Some(match kind {
        0 => seed.word(Tag::JsonNull, 0),
        1 | 2 => seed.word(Tag::Boolean, u64::from(kind == 1)),
        3 => seed.integer(i8::from_le_bytes(bytes(body)?).into()),
        4 => seed.integer(i16::from_le_bytes(bytes(body)?).into()),
        5 => seed.integer(i32::from_le_bytes(bytes(body)?).into()),
        6 => seed.integer(i64::from_le_bytes(bytes(body)?)),
        7 => float(f64::from_le_bytes(bytes(body)?)),
        8 => decimal(i32::from_le_bytes(bytes(body.get(1..)?)?).into())?,
        9 => decimal(i64::from_le_bytes(bytes(body.get(1..)?)?).into())?,
        10 => decimal(i128::from_le_bytes(bytes(body.get(1..)?)?))?,
        11 => seed.value(&Value::Date(i32::from_le_bytes(bytes(body)?).into())),
        12 | 13 => seed.instant(i128::from(i64::from_le_bytes(bytes(body)?)) * 1_000),
        14 => float(f32::from_le_bytes(bytes(body)?).into()),
        15 | 16 => seed.string(body.get(4..)?.get(..entry(body, 4, 0)?)?),
        18 | 19 => seed.instant(i64::from_le_bytes(bytes(body)?).into()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::{Rule, Spec};
    use crate::types::Type;
    use arrow_array::temporal_conversions::{date32_to_datetime, timestamp_ns_to_datetime, timestamp_us_to_datetime};
    use parquet_variant::{
        Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4, VariantDecimal8, VariantDecimal16,
    };

    fn add(random: &mut fastrand::Rng, to: &mut impl VariantBuilderExt, depth: u8) {
        let (n, long) = (random.i16(..), "text that is too long for a short string, and so for a view, by some way");
        match random.u8(..if depth > 0 { 22 } else { 16 }) {
            0 => to.append_value(Variant::Null),
            1 => to.append_value(n > 0),
            2 => to.append_value(n as i8),
            3 => to.append_value(n),
            4 => to.append_value(i32::from(n)),
            5 => to.append_value(i64::from(n) << 40),
            6 => to.append_value([f64::from(n) / 8.0, f64::from(n) / 7.0, f64::NAN, 1e300][random.usize(..4)]),
            7 => to.append_value(f32::from(n) / 10.0),
            8 => to.append_value(VariantDecimal4::try_new(n.into(), 1).unwrap()),
            9 => to.append_value(VariantDecimal8::try_new(n.into(), 0).unwrap()),
            10 => to.append_value(VariantDecimal16::try_new(i128::from(n) << 70, 9).unwrap()),
            11 => to.append_value(date32_to_datetime(n.into()).unwrap().date()),
            12 => to.append_value(Variant::TimestampMicros(timestamp_us_to_datetime(n.into()).unwrap().and_utc())),
            13 => to.append_value(Variant::TimestampNtzNanos(timestamp_ns_to_datetime(n.into()).unwrap())),
            14 => to.append_value(&long[..random.usize(..long.len())]),
            15 => to.append_value(&long.as_bytes()[..random.usize(..20)]),
            16..19 => {
                let mut list = to.new_list();
                (0..if n % 50 == 0 { 300 } else { n & 3 }).for_each(|_| add(random, &mut list, depth - 1));
                list.finish();
            }
            _ => {
                let mut object = to.new_object();
                for nth in 0..if n % 50 == 0 { 300 } else { n & 3 } {
                    let name = format!("k{}", nth ^ n);
                    add(random, &mut parquet_variant::ObjectFieldBuilder::new(&name, &mut object), depth - 1);
                }
                object.finish();
            }
        }
    }

    #[test]
    fn the_bytes_hash_as_the_document_does_and_damage_is_no_panic() {
        let (rule, seed) = (Rule::new(Spec::plain(Type::Variant, Type::Variant)).unwrap(), Seed::new(5, 6));
        let random = &mut fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mut builder = VariantBuilder::new();
            add(random, &mut builder, 2);
            let (metadata, mut value) = builder.finish();
            let document = crate::value::from_variant(&metadata, &value).unwrap();
            let expected = seed.value(&rule.canonical(crate::Side::Source, document).unwrap());
            assert_eq!(Names::default().hash(&seed, &metadata, &value), Some(expected));
            let at = random.usize(..value.len());
            value[at] = random.u8(..);
            Names::default().hash(&seed, &metadata, &value);
        }
    }
}
