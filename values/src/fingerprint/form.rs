//! From one side's cells to bytes that are equal exactly when the rule's canonical forms are.
//!
//! Where a rule leaves a choice, the bytes are those that most other rules give too. So between two columns of strings
//! `12` is written as the number, and a narrow float as the double that it equals.

use super::bytes::{self, Cells, Tag};
use super::seen::{Seen, Sort};
use crate::rule::text::{As, Text};
use crate::rule::{Member, Rule, Shape, Step};
use crate::types::Type;
use crate::value::{Decimal, Number, Value, is_infinite_date, time, timestamp_nanos};
use crate::{Result, Side};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use std::ops::Range;

/// Sorts columns, and the fields of structs, so that names which pair however loosely take the same place.
pub fn name_order(name: &str) -> (String, &str) {
    (name.to_lowercase().replace(|c: char| c == '_' || c == '-' || c.is_whitespace(), ""), name)
}

/// The places of a struct's members, in the order of one side's names for them.
pub(super) fn member_order(rule: &Rule, members: &[Member], side: Side) -> Vec<usize> {
    let mut order: Vec<_> = (0..members.len()).collect();
    if let Type::Struct(fields) = &rule.spec.types[side] {
        order.sort_by_cached_key(|&at| name_order(&fields[members[at].at[side]].name));
    }
    order
}

pub struct Form<'a> {
    pub(super) rule: &'a Rule,
    side: Side,
    /// Both sides' text stays text, or is read only for its spelling.
    pub(super) letters: bool,
    /// The width of the fingerprint's floats, if it holds floats that no step rounds.
    floats: Option<u8>,
    inner: Inner<'a>,
}

enum Inner<'a> {
    Leaf,
    List(Box<Form<'a>>),
    Struct(Vec<(usize, Form<'a>)>),
    Map(Box<Form<'a>>, Box<Form<'a>>),
}

impl Rule {
    pub(super) fn rounds(&self) -> bool {
        self.spec.steps.iter().any(|step| matches!(step, Step::Round(_)))
    }
}

impl<'a> Form<'a> {
    /// `anchor` is the side whose bytes are in a fingerprint already, or are about to be.
    pub fn new(rule: &'a Rule, side: Side, anchor: Side) -> Self {
        let form = |rule| Self::new(rule, side, anchor);
        let inner = match &rule.shape {
            Shape::Leaf => Inner::Leaf,
            Shape::List(items) => Inner::List(Box::new(form(items))),
            Shape::Map(keys, values) => Inner::Map(Box::new(form(keys)), Box::new(form(values))),
            Shape::Struct(members) => Inner::Struct(
                member_order(rule, members, anchor).into_iter().map(|at| (at, form(&members[at].rule))).collect(),
            ),
        };
        let stays = |text: &Option<Text>| matches!(text, Some(Text { read_as: As::Bytes | As::Spelled, .. }));
        let floats = match rule.spec.types[anchor] {
            Type::Float { bits } if !rule.rounds() && rule.texts[anchor].is_none() => Some(bits),
            _ => None,
        };
        Self { rule, side, letters: rule.texts.all(stays), floats, inner }
    }

    fn text(&self) -> Option<&Text> {
        self.rule.texts[self.side].as_ref()
    }

    /// Puts the bytes of these rows in `out`, in place of what it held.
    pub fn write(&self, cells: &dyn Array, rows: Range<usize>, out: &mut Cells, seen: &mut Seen) -> Result<()> {
        out.clear();
        let nulls = cells.nulls().filter(|nulls| nulls.null_count() > 0);
        macro_rules! each {
            (|$row:ident| $write:expr) => {
                for $row in rows {
                    if nulls.is_some_and(|nulls| nulls.is_null($row)) {
                        out.bytes.push(Tag::Null as u8)
                    } else {
                        $write
                    }
                    out.end_cell();
                }
            };
            ($arrow:ty, $tag:ident, $number:expr) => {{
                let values = cells.as_primitive::<$arrow>().values();
                each!(|row| bytes::fixed(Tag::$tag, $number(values[row]).to_le_bytes(), &mut out.bytes))
            }};
        }
        let (rule, side) = (self.rule, self.side);
        let as_stored = rule.keeps_values() && rule.zones[side].is_none() && self.floats.is_none_or(|bits| bits == 64);
        // These loops are shortcuts to what the last arm writes.
        match (as_stored.then_some(&rule.spec.types[side]), self.text()) {
            (Some(Type::Int { bits: 64, signed: true }), None) => each!(Int64Type, Integer, i64::from),
            (Some(Type::Int { bits: 32, signed: true }), None) => each!(Int32Type, Integer, i64::from),
            (Some(&Type::Timestamp { unit, .. }), None) => each!(Int64Type, Instant, |at| timestamp_nanos(at, unit)),
            (Some(Type::Date), None) => each!(Date32Type, Instant, |day: i32| match is_infinite_date(day) {
                true => time::INFINITY * i128::from(day.signum()),
                false => time::DAY * i128::from(day),
            }),
            (Some(Type::Float { bits: 64 }), None) => {
                let values = cells.as_primitive::<Float64Type>().values();
                each!(|row| bytes::float(values[row], 64, &mut out.bytes))
            }
            (Some(Type::Boolean), None) => {
                let values = cells.as_boolean().values();
                each!(|row| out.bytes.push(Tag::False as u8 + u8::from(values.value(row))))
            }
            (Some(_), Some(text @ Text { read_as: As::Bytes, empty_is_null: false, .. }))
                if text.is_plain() && self.letters =>
            {
                let strings = cells.as_binary_view();
                each!(|row| {
                    let string = strings.value(row);
                    match self.see_text(string, false, text, seen).usual(string) {
                        Some(value) => bytes::plain(&value, &mut out.bytes),
                        None => out.string(string),
                    }
                })
            }
            _ => each!(|row| self.stored(rule.stored(side, cells, row)?, &mut out.bytes, seen)?),
        }
        out.finish();
        Ok(())
    }

    /// Writes a cell as it is stored. How its text was spelled is known only here, before it is read.
    pub(super) fn stored(&self, stored: Value, out: &mut Vec<u8>, seen: &mut Seen) -> Result<()> {
        let (rule, mut aside) = (self.rule, Seen::default());
        let mut by_value = &mut *seen;
        if let (Some(text), Value::String(raw), None) = (self.text(), &stored, rule.spec.declared(self.side)) {
            if text.read_as != As::Document || text.json {
                let quoted = text.json && raw.first() == Some(&b'"');
                rule.normalized_text(self.side, &stored).map(|bare| self.see_text(&bare, quoted, text, by_value));
            }
            by_value = &mut aside;
        }
        self.value(&rule.canonical(self.side, stored)?, out, by_value);
        Ok(())
    }

    #[inline]
    fn see_text(&self, bare: &[u8], quoted: bool, text: &Text, seen: &mut Seen) -> Sort {
        let sort = Sort::of(bare, text.point);
        seen.add_as(sort, quoted);
        if matches!(sort, Sort::Integer | Sort::Number) {
            Decimal::parse(bare, text.point, false).inspect(|number| seen.add_digits(number, false));
        }
        sort
    }

    /// Notes what text may have been, from what it was read as.
    fn see_read(&self, value: &Value, text: &Text, seen: &mut Seen) {
        let sorts: &[Sort] = match value {
            Value::String(string) => &[self.see_text(string, false, text, seen)],
            Value::Number(Number::Exact(_)) if self.rule.rounds() => {
                &[Sort::Integer, Sort::Number, Sort::PastDouble, Sort::PastFloat]
            }
            Value::Number(Number::Exact(number)) => {
                seen.add_digits(number, true);
                &[Sort::Integer, Sort::Number]
            }
            Value::Number(_) => &[Sort::NotFinite],
            Value::Null if text.read_as == As::Spelled && !self.rule.spec.steps.is_empty() => &[Sort::NotFinite],
            Value::Boolean(_) => &[Sort::Truth, Sort::OtherTruth],
            Value::Instant { .. } => &[Sort::Day, Sort::Instant],
            Value::Unread(_) => &[Sort::Unread],
            _ => &[],
        };
        sorts.iter().for_each(|&sort| seen.add(sort));
    }

    fn value(&self, value: &Value, out: &mut Vec<u8>, seen: &mut Seen) {
        self.text().inspect(|text| self.see_read(value, text, seen));
        match (value, &self.inner) {
            (Value::List(items), Inner::List(form)) => {
                bytes::counted(Tag::List, items.len(), out);
                if self.rule.spec.steps.contains(&Step::Unordered) {
                    sorted(items, out, |item, out| form.value(item, out, seen));
                } else {
                    items.iter().for_each(|item| form.value(item, out, seen));
                }
            }
            (Value::Map(entries), Inner::Map(keys, values)) => {
                bytes::counted(Tag::Map, entries.len(), out);
                sorted(entries, out, |(key, value), out| {
                    keys.value(key, out, seen);
                    values.value(value, out, seen);
                });
            }
            (Value::Object(fields), Inner::Struct(members)) => {
                bytes::counted(Tag::Struct, fields.len(), out);
                members.iter().for_each(|(at, form)| form.value(&fields[*at].1, out, seen));
                // What JSON holds beyond the struct's fields.
                fields[members.len()..].iter().for_each(|field| bytes::member(field, out));
            }
            (Value::String(string), _) if self.letters => {
                // Between two JSON tables, `"1"` is not `1`.
                let in_json = self.text().is_some_and(|text| text.json_on_both);
                let usual = Sort::of(string, b'.').usual(string);
                let usual = usual.filter(|usual| !(in_json && matches!(usual, Value::Number(_) | Value::Boolean(_))));
                bytes::plain(usual.as_ref().unwrap_or(value), out);
            }
            (Value::Number(number), _) => self.number(number, out, seen),
            _ => bytes::plain(value, out),
        }
    }

    fn number(&self, number: &Number, out: &mut Vec<u8>, seen: &mut Seen) {
        match (number, self.floats) {
            (&Number::Float { value, bits }, Some(_)) => {
                let is_narrow = || value.is_finite() && Decimal::of_float(value, bits) != Decimal::of_float(value, 64);
                if bits < 64 && !seen.has(Sort::Narrow) && is_narrow() {
                    seen.add(Sort::Narrow);
                }
                bytes::float(value, 64, out)
            }
            (&Number::Float { value, bits }, None) => bytes::float(value, bits, out),
            // It equals the one narrow float that stands for it, and that was widened.
            (Number::Exact(exact), Some(bits @ ..64)) => match exact.to_float(bits) {
                float if float.is_finite() && Decimal::of_float(float, bits) == *exact => bytes::float(float, 64, out),
                _ => {
                    out.push(Tag::Foreign as u8);
                    bytes::decimal(exact, out)
                }
            },
            (Number::Exact(exact), _) => bytes::decimal(exact, out),
        }
    }
}

/// The order of canonical forms depends on the rule, and that of their bytes does not.
fn sorted<T>(items: &[T], out: &mut Vec<u8>, mut write: impl FnMut(&T, &mut Vec<u8>)) {
    let mut each = vec![Vec::new(); items.len()];
    items.iter().zip(&mut each).for_each(|(item, bytes)| write(item, bytes));
    each.sort();
    each.iter().for_each(|bytes| out.extend_from_slice(bytes));
}
