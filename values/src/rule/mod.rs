//! The value rules. A [`Rule`] gives each cell of a column pair its canonical form, and two cells are equal when
//! their canonical forms are. Hashing, comparing, filtering and causes all start here.

mod cause;
mod compare;
mod convert;
mod expected;
mod keys;
mod spec;
#[cfg(test)]
mod tests;
pub(crate) mod text;

pub use cause::{Cause, Change, Shift, cause_of};
pub use compare::PathChange;
pub use compare::order;
pub use convert::Conversion;
pub use expected::Expected;
pub use spec::{DateOrder, SideOptions, Spec, Step, TIME_UNITS, Tolerance, time_unit};
pub use text::{Declared, Dialect, LocalDate, lower, trim, usual_spellings, usual_truth};

use crate::types::{Kind, Origin, Type};
use crate::value::{self, Number, Value, json, time};
use crate::{Error, Result, Side, Sides, names};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use jiff::tz::TimeZone;
use std::borrow::Cow;
use text::{As, Text};

pub struct Rule {
    pub(crate) spec: Spec,
    pub(crate) shape: Shape,
    pub(crate) texts: Sides<Option<Text>>,
    pub(crate) zones: Sides<Option<TimeZone>>,
    /// Floats meet only floats, so they compare as they are and not as decimals.
    pub(crate) floats: bool,
    expectation: Option<Box<expected::Expectation>>,
}

pub(crate) enum Shape {
    /// Scalars, documents, and columns of two different kinds.
    Leaf,
    List(Box<Rule>),
    /// The fields that both sides have.
    Struct(Vec<Member>),
    Map(Box<Rule>, Box<Rule>),
}

pub(crate) struct Member {
    pub name: String,
    /// Its place among each side's fields.
    pub at: Sides<usize>,
    pub rule: Rule,
}

/// What is inside text that is read as a list, struct or map.
const INNER_JSON: Type = Type::Text(Origin::Json { nested: false });

impl Rule {
    /// Fails only if a time zone is unknown here.
    pub fn new(spec: Spec) -> Result<Self> {
        if !spec.expected.is_empty() {
            return Self::expecting(spec);
        }
        let texts = Sides::new(|side| Text::new(&spec, side));
        let zones = Sides::try_new(|side| spec.readings[side].zone.as_deref().map(time::named_zone).transpose())?;
        let floats = Side::BOTH.iter().all(|&side| match &texts[side] {
            Some(text) => matches!(text.read_as, As::Float(_)),
            None => matches!(spec.types[side], Type::Float { .. }),
        });
        Ok(Self { shape: Self::shape(&spec, &texts)?, spec, texts, zones, floats, expectation: None })
    }

    fn shape(spec: &Spec, texts: &Sides<Option<Text>>) -> Result<Shape> {
        let as_json = Sides::new(|side| texts[side].as_ref().is_some_and(|text| text.read_as == As::Nested));
        // Text that is read as a nested type has that type's shape, with JSON at every place in it.
        let list = Declared::List.gives();
        let shapes = Sides::new(|side| match (as_json[side], as_json[side.other()]) {
            (true, true) => &list,
            (true, false) => &spec.types[side.other()],
            (false, _) => &spec.types[side],
        });
        let inner = |source: &Type, target: &Type, spec: &Spec| {
            let inner = Sides { source, target };
            let types = Sides::new(|side| if as_json[side] { INNER_JSON } else { inner[side].clone() });
            let readings = Sides::new(|side| SideOptions {
                zone: spec.readings[side].zone.clone(),
                dialect: Text::dialect(spec, side),
                depth: spec.readings[side].depth.saturating_add(1 + u8::from(shapes[side].kind() == Kind::Map)),
                ..SideOptions::default()
            });
            Rule::new(Spec {
                types,
                readings,
                key: spec.key,
                steps: spec.steps.clone(),
                expected: Vec::new(),
                tolerance: spec.tolerance.clone(),
                loose_names: spec.loose_names,
            })
        };
        Ok(match (shapes.source, shapes.target) {
            (Type::List(a), Type::List(b)) => Shape::List(Box::new(inner(a, b, spec)?)),
            (Type::Map(a, x), Type::Map(b, y)) => {
                Shape::Map(Box::new(inner(a, b, spec)?), Box::new(inner(x, y, spec)?))
            }
            (Type::Struct(a), Type::Struct(b)) => {
                let members = names::pair_fields(a, b, spec.loose_names).into_iter().map(|at| {
                    let rule = inner(&a[at.source].ty, &b[at.target].ty, spec)?;
                    Ok(Member { name: a[at.source].name.clone(), at, rule })
                });
                Shape::Struct(members.collect::<Result<_>>()?)
            }
            _ => Shape::Leaf,
        })
    }

    /// Whether no option changes a value, so that the quick loops may take cells as they are.
    pub(crate) fn keeps_values(&self) -> bool {
        let reads_digits = self.texts.any(|text| text.as_ref().is_some_and(|text| text.digits.is_some()));
        self.spec.steps.is_empty() && self.expectation.is_none() && !reads_digits
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Refuses text that is read as a document, if it has too many items for `room` bytes.
    pub fn admit(&self, side: Side, cells: &dyn Array, room: usize) -> Result<()> {
        let parses = |text: &&Text| matches!(text.read_as, As::Document | As::Nested) || text.may_be_document;
        let documents = self.texts[side].as_ref().filter(parses).and(cells.as_binary_view_opt());
        let mut documents = documents.into_iter().flatten().flatten();
        documents.try_for_each(|text| json::admit(text.strip_prefix(b"\"").unwrap_or(text), room))
    }

    /// A cell as it is stored.
    #[inline]
    pub fn stored<'a>(&'a self, side: Side, cells: &'a dyn Array, row: usize) -> Result<Value<'a>> {
        value::read(&self.spec.types[side], cells, row)
    }

    /// A cell's canonical form.
    #[inline]
    pub fn cell<'a>(&'a self, side: Side, cells: &'a dyn Array, row: usize) -> Result<Value<'a>> {
        self.canonical(side, self.stored(side, cells, row)?)
    }

    /// A cell as a report shows it: as it was written, but for the quotes round a JSON string against other text.
    pub fn show(&self, side: Side, cells: &dyn Array, row: usize) -> Result<Option<String>> {
        let stored = self.stored(side, cells, row)?;
        if let (Some(text), Value::String(raw)) = (&self.texts[side], &stored)
            && text.json
            && text.read_as != As::Document
            && let Ok(bare) = json::unquote(raw)
            && !(text.json_on_both
                && matches!(text::spelled(&bare, b'.', false), Some(Value::Number(_) | Value::Boolean(_))))
        {
            return Ok(Value::String(bare).show());
        }
        Ok(stored.show())
    }

    /// Whether a side's text is read as dates or timestamps with no pattern given, so that planning must find their order.
    pub fn reads_dates(&self, side: Side) -> bool {
        self.texts[side].as_ref().is_some_and(Text::reads_dates)
    }

    /// A cell's text after normalizing, if the side holds strings.
    pub fn normalized_text<'a>(&self, side: Side, stored: &'a Value) -> Option<Cow<'a, [u8]>> {
        let (Some(text), Value::String(raw)) = (&self.texts[side], stored) else { return None };
        let bare = if text.json { json::unquote(raw).ok() } else { None };
        text::normalize(bare.unwrap_or(Cow::Borrowed(raw)), &self.spec.steps)
    }

    #[inline]
    pub fn canonical<'a>(&'a self, side: Side, stored: Value<'a>) -> Result<Value<'a>> {
        if let (Side::Source, Some(expectation)) = (side, &self.expectation) {
            return self.expected(expectation, stored);
        }
        Ok(match (stored, &self.texts[side], &self.shape) {
            (Value::Null, ..) => Value::Null,
            (Value::String(Cow::Borrowed(raw)), Some(text), _) => self.text(side, text, raw)?,
            (Value::String(Cow::Owned(raw)), Some(text), _) => self.text(side, text, &raw)?.into_owned(),
            (Value::Number(number), Some(text @ Text { digits: Some(width), .. }), _) => {
                let digits = number.decimal().map_or(number.to_string(), |decimal| decimal.reduced().to_string());
                match self.text(side, text, format!("{digits:0>width$}").as_bytes())? {
                    Value::String(_) => Value::String(digits.into_bytes().into()),
                    read => read.into_owned(),
                }
            }
            (Value::List(items), _, Shape::List(rule)) => {
                self.list(items.into_iter().map(|item| rule.canonical(side, item)).collect::<Result<_>>()?)
            }
            (Value::Map(entries), _, Shape::Map(keys, values)) => {
                let entry = |(key, value)| Ok((keys.canonical(side, key)?, values.canonical(side, value)?));
                map(entries.into_iter().map(entry).collect::<Result<_>>()?)
            }
            (Value::Object(mut fields), _, Shape::Struct(members)) => {
                let member = |member: &'a Member| {
                    let stored = std::mem::replace(&mut fields[member.at[side]].1, Value::Null);
                    Ok((member.name.as_bytes().into(), member.rule.canonical(side, stored)?))
                };
                Value::Object(members.iter().map(member).collect::<Result<_>>()?)
            }
            (stored, ..) if self.spec.types[side] == Type::Variant => self.document(stored),
            (stored, ..) => self.scalar(side, stored),
        })
    }

    #[inline]
    fn scalar<'a>(&self, side: Side, value: Value<'a>) -> Value<'a> {
        let local = |nanos| self.zones[side].as_ref().map_or(nanos, |zone| time::localize(nanos, zone));
        match value {
            Value::Number(number) => self.number(number, self.floats),
            Value::Date(day) => {
                let midnight = i128::from(day) * time::DAY;
                let moves = self.zones[side].is_some() && {
                    let other = self.spec.effective(side.other());
                    other.kind() == Kind::Instant && *other != Type::Date
                };
                Value::Instant { nanos: if moves { local(midnight) } else { midnight }, utc: moves }
            }
            Value::Instant { nanos, utc: false } => {
                Value::Instant { nanos: local(nanos), utc: self.zones[side].is_some() }
            }
            Value::List(_) | Value::Object(_) | Value::Map(_) => self.document(value),
            other => other,
        }
    }

    #[inline]
    fn number<'a>(&self, mut number: Number, keep_floats: bool) -> Value<'a> {
        for step in &self.spec.steps {
            match (step, number.decimal()) {
                (Step::NanAsNull, _) if number.is_nan() => return Value::Null,
                (Step::Round(places), Some(decimal)) => number = Number::Exact(decimal.round((*places).into())),
                _ => {}
            }
        }
        Value::Number(if keep_floats { number } else { number.exact() })
    }

    fn list<'a>(&self, mut items: Vec<Value<'a>>) -> Value<'a> {
        if self.spec.steps.contains(&Step::Unordered) {
            items.sort_by(order);
        }
        Value::List(items)
    }

    /// A document's values carry their own types, and none is read as another.
    fn document<'a>(&self, value: Value<'a>) -> Value<'a> {
        // What normalizing makes NULL within a document is the document's null.
        let inner = |value| match self.document(value) {
            Value::Null => Value::JsonNull,
            other => other,
        };
        match value {
            Value::Number(number) => self.number(number, false),
            Value::String(text) => text::normalize(text, &self.spec.steps).map_or(Value::Null, Value::String),
            Value::List(items) => self.list(items.into_iter().map(inner).collect()),
            Value::Map(entries) => map(entries.into_iter().map(|(key, value)| (inner(key), inner(value))).collect()),
            Value::Object(members) => {
                let mut members: Vec<_> = members.into_iter().map(|(key, value)| (key, inner(value))).collect();
                members.sort_by(|a, b| a.0.cmp(&b.0));
                // JSON allows a key twice, and readers disagree on which counts, so both do, in their order.
                if members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                    let numbered = members
                        .into_iter()
                        .zip(0..)
                        .map(|((key, value), at)| (Value::List(vec![Value::String(key), Value::int(at)]), value));
                    return Value::Map(numbered.collect());
                }
                Value::Object(members)
            }
            other => other,
        }
    }

    #[inline]
    fn text<'a>(&'a self, side: Side, text: &Text, raw: &'a [u8]) -> Result<Value<'a>> {
        if !text.json {
            return self.bare_text(side, text, raw.into());
        }
        let quoted = raw.first() == Some(&b'"');
        let as_it_is = text.read_as == As::Document && self.spec.declared(side).is_none();
        if raw == b"null" {
            return Ok(Value::Null);
        } else if as_it_is || (text.json_on_both && !quoted) {
            return Ok(self.parsed(raw)?.unwrap_or(Value::Unread(raw.into())));
        }
        let bare = if quoted { json::unquote(raw).unwrap_or(raw.into()) } else { raw.into() };
        Ok(match self.bare_text(side, text, bare)? {
            read @ (Value::Number(_) | Value::Boolean(_)) if text.json_on_both => Value::Quoted(Box::new(read)),
            Value::Unread(string) if quoted => Value::String(string),
            read => read,
        })
    }

    #[inline]
    fn bare_text<'a>(&'a self, side: Side, text: &Text, bare: Cow<'a, [u8]>) -> Result<Value<'a>> {
        if text.empty_is_null && bare.is_empty() {
            return Ok(Value::Null);
        }
        let opens = || matches!(bare.trim_ascii_start().first(), Some(b'{' | b'['));
        if matches!(text.read_as, As::Document | As::Nested) || (text.may_be_document && opens()) {
            let read = match &bare {
                Cow::Borrowed(bare) => self.structured(side, text, bare)?,
                Cow::Owned(bare) => self.structured(side, text, bare)?.map(Value::into_owned),
            };
            if let Some(read) = read {
                return Ok(read);
            }
        }
        let bare = text::normalize(bare, &self.spec.steps).filter(|bare| !(text.empty_is_null && bare.is_empty()));
        let Some(bare) = bare else { return Ok(Value::Null) };
        Ok(match text.scalar(&bare).or_else(|| self.number_in_key(text, &bare)) {
            Some(Value::String(bytes)) => text::normalize(bytes, &self.spec.steps).map_or(Value::Null, Value::String),
            Some(read) => self.scalar(side, read),
            None if text.read_as == As::Document => Value::Unread(bare),
            None => Value::String(bare),
        })
    }

    /// Text keys compare by bytes, but a step for numbers can only mean that they are numbers.
    #[inline]
    fn number_in_key(&self, text: &Text, bare: &[u8]) -> Option<Value<'static>> {
        let asked = |number: &Number| {
            let applies =
                |step: &Step| matches!((step, number.is_nan()), (Step::Round(_), false) | (Step::NanAsNull, true));
            self.spec.steps.iter().any(applies)
        };
        let possible = text.untyped && text.read_as == As::Bytes && !self.spec.steps.is_empty();
        possible.then(|| Number::parse(bare, text.point, false))?.filter(asked).map(Value::Number)
    }

    fn parsed<'a>(&self, text: &'a [u8]) -> Result<Option<Value<'a>>> {
        Ok(tolerate_syntax(json::parse(text))?.map(|document| self.document(document)))
    }

    /// A database's text, or JSON, in the pair's shape, or None if it has another.
    fn structured<'a>(&'a self, side: Side, how: &Text, text: &'a [u8]) -> Result<Option<Value<'a>>> {
        if let Some(read) = self.exported(side, how, text)? {
            return Ok(Some(read));
        }
        Ok(Some(match &self.shape {
            Shape::Leaf => return self.parsed(text),
            Shape::List(rule) => {
                let Some(items) = tolerate_syntax(json::elements(text))? else { return Ok(None) };
                self.list(items.into_iter().map(|raw| rule.canonical(side, Value::string(raw))).collect::<Result<_>>()?)
            }
            Shape::Map(keys, values) => {
                let Some(members) = tolerate_syntax(json::members(text))? else { return Ok(None) };
                let Some(key_text) = &keys.texts[side] else { return Ok(None) };
                let entry = |(key, raw)| {
                    Ok((keys.bare_text(side, key_text, key)?, values.canonical(side, Value::string(raw))?))
                };
                map(members.into_iter().map(entry).collect::<Result<_>>()?)
            }
            Shape::Struct(members) => {
                let Some(found) = tolerate_syntax(json::members(text))? else { return Ok(None) };
                let known: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
                let keys: Vec<_> = found.iter().map(|(key, _)| String::from_utf8_lossy(key).into_owned()).collect();
                let mut found: Vec<_> = found.into_iter().map(Some).collect();
                let mut fields: Vec<_> = known.iter().map(|name| (Cow::from(name.as_bytes()), Value::Null)).collect();
                for at in names::pair_as(&known, &keys, self.spec.loose_names) {
                    let Some((_, raw)) = found[at.target].take() else { continue };
                    fields[at.source].1 = members[at.source].rule.canonical(side, Value::string(raw))?;
                }
                // A value that the struct has no field for was lost, so it must make the cells differ.
                let unknown = found.into_iter().flatten().filter(|(_, raw)| raw != b"null");
                fields.extend(unknown.map(|(key, raw)| (key, Value::Unread(raw.into()))));
                fields[members.len()..].sort_by(|a, b| a.0.cmp(&b.0));
                Value::Object(fields)
            }
        }))
    }
}

fn map<'a>(mut entries: Vec<(Value<'a>, Value<'a>)>) -> Value<'a> {
    entries.sort_by(|a, b| order(&a.0, &b.0).then_with(|| order(&a.1, &b.1)));
    Value::Map(entries)
}

/// Text that is not JSON is no error. JSON past the limit is.
fn tolerate_syntax<T>(parsed: Result<T, json::Fault>) -> Result<Option<T>> {
    match parsed {
        Ok(parsed) => Ok(Some(parsed)),
        Err(json::Fault::Syntax) => Ok(None),
        Err(json::Fault::Depth) => Err(Error::too_deep()),
    }
}
