//! Lists, structs and maps as PostgreSQL and Hive write them.

use super::{Dialect, Text};
use crate::rule::{Rule, Shape, map};
use crate::types::{Kind, Type};
use crate::value::Value;
use crate::{Result, Side};
use std::borrow::Cow;

/// An item of a list, a field of a struct, or a key or a value of a map.
enum Item<'a> {
    Null,
    Text(Cow<'a, [u8]>),
    /// One of an array's inner arrays, which is not the string of its letters.
    Array(&'a [u8]),
}

impl Dialect {
    /// Whether it writes a value of this type that has no items as no text.
    pub(super) fn leaves_empty(self, ty: &Type) -> bool {
        matches!((self, ty.kind()), (Dialect::Postgres | Dialect::Hive, Kind::Map) | (Dialect::Hive, Kind::List))
    }
}

impl Rule {
    /// A database's text in the pair's shape, or None if it has another.
    pub(in crate::rule) fn exported<'a>(
        &'a self,
        side: Side,
        text: &Text,
        cell: &'a [u8],
    ) -> Result<Option<Value<'a>>> {
        let items = match (text.dialect, &self.shape) {
            (Some(Dialect::Postgres), Shape::List(_)) => array(cell),
            (Some(Dialect::Postgres), Shape::Struct(_)) => record(cell),
            (Some(Dialect::Postgres), Shape::Map(..)) => hstore(cell),
            (Some(Dialect::Hive), shape) => hive(cell, self.spec.readings[side].depth, matches!(shape, Shape::Map(..))),
            _ => None,
        };
        let Some(mut items) = items.map(Vec::into_iter) else { return Ok(None) };
        Ok(Some(match &self.shape {
            Shape::List(rule) => self.list(items.map(|item| rule.item(side, item)).collect::<Result<_>>()?),
            Shape::Struct(members) if members.len() == items.len() => {
                let fields = members.iter().zip(items);
                let fields =
                    fields.map(|(member, item)| Ok((member.name.as_bytes().into(), member.rule.item(side, item)?)));
                Value::Object(fields.collect::<Result<_>>()?)
            }
            Shape::Map(keys, values) => {
                let entries = std::iter::from_fn(|| items.next().zip(items.next()));
                map(entries
                    .map(|(key, value)| Ok((keys.item(side, key)?, values.item(side, value)?)))
                    .collect::<Result<_>>()?)
            }
            _ => return Ok(None),
        }))
    }

    fn item<'a>(&'a self, side: Side, item: Item<'a>) -> Result<Value<'a>> {
        match (item, &self.texts[side], &self.shape) {
            (Item::Text(item), Some(text), _) => self.bare_text(side, text, item),
            (Item::Array(item), Some(text), Shape::List(_)) => self.bare_text(side, text, item.into()),
            (Item::Text(item), ..) => Ok(Value::Unread(item)),
            (Item::Array(item), ..) => Ok(Value::Unread(item.into())),
            (Item::Null, ..) => Ok(Value::Null),
        }
    }
}

/// Takes the text in quotes that `rest` begins with. A backslash protects any byte, and a quote another.
fn quoted<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    let (mut text, mut left) = (Vec::new(), rest.strip_prefix(b"\"")?);
    loop {
        left = match left {
            [b'\\', byte, after @ ..] | [b'"', byte @ b'"', after @ ..] | [byte @ (..=b'!' | b'#'..), after @ ..] => {
                text.push(*byte);
                after
            }
            _ => {
                *rest = left.strip_prefix(b"\"")?;
                return Some(Item::Text(text.into()));
            }
        };
    }
}

/// Takes the text before the next comma, if it needs no quotes.
fn word<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let word = rest.split_off(..rest.iter().position(|&byte| byte == b',').unwrap_or(rest.len()))?;
    (!word.contains(&b'"') && !word.contains(&b'\\')).then_some(word)
}

/// Takes an array's inner array, with its braces.
fn braced<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (mut left, mut depth) = (*rest, 0usize);
    loop {
        match left.first()? {
            b'"' => {
                quoted(&mut left)?;
                continue;
            }
            b'{' => depth += 1,
            b'}' => depth -= 1,
            _ => {}
        }
        left = &left[1..];
        if depth == 0 {
            return rest.split_off(..rest.len() - left.len());
        }
    }
}

/// What `take` finds between commas.
fn separated<'a, T>(mut rest: &'a [u8], mut take: impl FnMut(&mut &'a [u8]) -> Option<T>) -> Option<Vec<T>> {
    let mut found = vec![take(&mut rest)?];
    while !rest.is_empty() {
        rest = rest.strip_prefix(b",")?;
        found.push(take(&mut rest)?);
    }
    Some(found)
}

fn element<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    *rest = rest.trim_ascii_start();
    match rest.first()? {
        b'"' => quoted(rest),
        b'{' => braced(rest).map(Item::Array),
        _ => match word(rest)?.trim_ascii_end() {
            word if word.is_empty() || word.contains(&b'{') || word.contains(&b'}') => None,
            word if word.eq_ignore_ascii_case(b"null") => Some(Item::Null),
            word => Some(Item::Text(word.into())),
        },
    }
}

/// `{a,"b c",NULL}`.
fn array(cell: &[u8]) -> Option<Vec<Item<'_>>> {
    match cell.strip_prefix(b"{")?.strip_suffix(b"}")? {
        [] => Some(Vec::new()),
        elements => separated(elements, element),
    }
}

/// `(a,"b c",)`, whose last field is NULL.
fn record(cell: &[u8]) -> Option<Vec<Item<'_>>> {
    separated(cell.strip_prefix(b"(")?.strip_suffix(b")")?, |rest| match rest.first() {
        Some(b'"') => quoted(rest),
        _ => word(rest).map(|word| if word.is_empty() { Item::Null } else { Item::Text(word.into()) }),
    })
}

/// `"a"=>"1", "b"=>NULL`, as each key and then its value.
fn hstore(cell: &[u8]) -> Option<Vec<Item<'_>>> {
    if cell.is_empty() {
        return Some(Vec::new());
    }
    let entries = separated(cell, |rest| {
        *rest = rest.trim_ascii_start();
        let key = quoted(rest)?;
        *rest = rest.strip_prefix(b"=>")?;
        Some([key, element(rest)?])
    });
    Some(entries?.into_iter().flatten().collect())
}

/// Ctrl-B parts the outermost items, Ctrl-C those inside them or a key from its value, and so on up to Ctrl-H.
fn hive(cell: &[u8], depth: u8, is_map: bool) -> Option<Vec<Item<'_>>> {
    let delimiter = (depth <= 6 - u8::from(is_map)).then(|| depth + 2)?;
    let mut items = Vec::new();
    for entry in cell.split(|&byte| byte == delimiter).filter(|_| !cell.is_empty()) {
        let mut parts = entry.splitn(1 + usize::from(is_map), |&byte| byte == delimiter + 1);
        for _ in 0..=u8::from(is_map) {
            items.push(parts.next().filter(|&part| part != br"\N").map_or(Item::Null, |part| Item::Text(part.into())));
        }
    }
    Some(items)
}
