//! Text has no type of its own: this is how it takes the other side's.

use super::spec::{DateOrder, Declared, Spec, Step};
use crate::Side;
use crate::types::{Origin, Type};
use crate::value::time::{self, Moment};
use crate::value::{Number, Value, parse_uuid};
use std::borrow::Cow;

/// What text is read as.
#[derive(Clone, Debug, PartialEq)]
pub enum As {
    Bytes,
    /// A number, boolean or ISO instant, if it spells one.
    Spelled,
    Exact,
    Float(u8),
    Boolean,
    Instant(Option<String>),
    Time,
    Duration,
    Interval,
    Uuid,
    /// Binary against a UUID: its 16 bytes, or its text.
    UuidBytes,
    Document,
    /// JSON that is read as the other side's list, struct or map.
    Nested,
}

/// How one side's strings are read.
#[derive(Clone, Debug, PartialEq)]
pub struct Text {
    pub read_as: As,
    /// A cell is the raw JSON of a field.
    pub json: bool,
    /// Both sides are JSON, so a quoted number is not the bare one.
    pub json_on_both: bool,
    /// Planning saw objects or arrays in a JSON field that faces plain text, so such text is a document.
    pub may_be_document: bool,
    pub empty_is_null: bool,
    pub point: u8,
    pub leading_zeros: bool,
    /// The user said that the column holds booleans, so `t` and `1`, as databases export them, are true.
    pub short_booleans: bool,
    pub date_order: Option<DateOrder>,
    /// It was not stored as a string, so `round` and `nan-as-null` may take it for a number.
    pub untyped: bool,
}

impl As {
    /// Text against a column of this type.
    pub fn of(ty: &Type) -> As {
        match ty {
            Type::Null | Type::String | Type::Binary => As::Bytes,
            Type::Text(_) => As::Spelled,
            Type::Boolean => As::Boolean,
            Type::Int { .. } | Type::Decimal { .. } | Type::Numeric => As::Exact,
            Type::Float { bits } => As::Float(*bits),
            Type::Uuid => As::Uuid,
            Type::Date | Type::Timestamp { .. } | Type::WideTimestamp { .. } => As::Instant(None),
            Type::Time { .. } => As::Time,
            Type::Duration { .. } => As::Duration,
            Type::Interval => As::Interval,
            Type::List(_) | Type::Struct(_) | Type::Map(..) => As::Nested,
            Type::Json | Type::Variant => As::Document,
        }
    }
}

impl Spec {
    /// What `--type` says of a side, if the side holds strings for it to read.
    pub fn declared(&self, side: Side) -> Option<&Declared> {
        let holds_strings = matches!(self.types[side], Type::Text(_) | Type::String | Type::Binary | Type::Json);
        self.readings[side].declared.as_ref().filter(|_| holds_strings)
    }

    /// A side's type, once `--type` has been applied.
    pub fn effective(&self, side: Side) -> Cow<'_, Type> {
        Cow::Owned(match self.declared(side) {
            None => return Cow::Borrowed(&self.types[side]),
            Some(Declared::String) => Type::String,
            Some(Declared::Number) => Type::Numeric,
            Some(Declared::Boolean) => Type::Boolean,
            Some(Declared::Json) => Type::Json,
            Some(Declared::Uuid) => Type::Uuid,
            Some(Declared::Date(_)) => Type::Date,
            Some(Declared::Timestamp(_)) => Type::WideTimestamp { utc: false },
        })
    }
}

impl Text {
    /// None if the side does not hold strings.
    pub fn new(spec: &Spec, side: Side) -> Option<Self> {
        let (own, other, declared) = (&spec.types[side], &*spec.effective(side.other()), spec.declared(side));
        let is_json = |ty: &Type| matches!(ty, Type::Text(Origin::Json { .. }));
        let holds_documents = |ty: &Type| *ty == Type::Text(Origin::Json { nested: true });
        let read_as = match (declared, own, other) {
            (Some(Declared::Number), _, Type::Float { bits }) => As::Float(*bits),
            (Some(Declared::Date(pattern) | Declared::Timestamp(pattern)), ..) => As::Instant(pattern.clone()),
            (Some(_), ..) => As::of(&spec.effective(side)),
            (None, Type::Json, _) => As::Document,
            (None, Type::Binary, Type::Uuid) => As::UuidBytes,
            (None, Type::String | Type::Binary, Type::Text(_)) => As::Bytes,
            (None, Type::Text(_), Type::Text(_)) if spec.key => As::Bytes,
            (None, Type::Text(_) | Type::String | Type::Binary, _) => As::of(other),
            _ => return None,
        };
        let plain = declared.is_none() && spec.declared(side.other()).is_none();
        let json_on_both = plain && is_json(own) && is_json(other);
        let either_holds_documents = holds_documents(own) || holds_documents(other);
        let stays_text = matches!(read_as, As::Bytes | As::Spelled);
        Some(Self {
            json: is_json(own),
            json_on_both,
            may_be_document: plain && stays_text && !json_on_both && either_holds_documents,
            empty_is_null: *own == Type::Text(Origin::Csv) && (!stays_text || *other == Type::Null),
            point: spec.readings[side].decimal.filter(|_| !is_json(own)).unwrap_or(b'.'),
            leading_zeros: declared == Some(&Declared::Number)
                || (*own == Type::Text(Origin::Folder) && read_as != As::Spelled),
            short_booleans: declared == Some(&Declared::Boolean),
            date_order: spec.readings[side].date_order,
            untyped: plain && matches!((own, other), (Type::Text(_), Type::Text(_))),
            read_as,
        })
    }

    /// Whether a cell's bytes are its text, and its numbers have a point.
    pub fn is_plain(&self) -> bool {
        !self.json
            && !self.may_be_document
            && (self.point == b'.' || !matches!(self.read_as, As::Spelled | As::Exact | As::Float(_)))
    }

    /// Reads a scalar, or returns None. A float's text that no float gives back is an exact number.
    #[inline]
    pub fn scalar(&self, text: &[u8]) -> Option<Value<'static>> {
        let number = || Number::parse(text, self.point, self.leading_zeros);
        match &self.read_as {
            As::Bytes | As::Document | As::Nested => None,
            As::Spelled => spelled(text, self.point, self.leading_zeros),
            As::Exact => number().map(Value::Number),
            As::Float(bits) => Some(match number()? {
                Number::Exact(exact) => exact.as_float(*bits).map_or(Value::decimal(exact), |v| Value::float(v, *bits)),
                special => Value::Number(special),
            }),
            As::Boolean => boolean(text).map(Value::Boolean).or(match text {
                _ if !self.short_booleans => None,
                b"t" | b"1" => Some(Value::Boolean(true)),
                b"f" | b"0" => Some(Value::Boolean(false)),
                _ => None,
            }),
            As::Instant(Some(pattern)) => Moment::parse_as(pattern, text).map(Value::from),
            As::Instant(None) => {
                let moment = Moment::parse(text).or_else(|| LocalDate::parse(text)?.read(self.date_order));
                moment.map(Value::from).or_else(|| infinite_instant(text))
            }
            As::Time => time::parse_time(text).map(Value::Time),
            As::Duration => {
                let (0, days, nanos) = time::parse_interval(text)? else { return None };
                Some(Value::Duration(nanos.checked_add(i128::from(days) * time::DAY)?))
            }
            As::Interval => {
                time::parse_interval(text).map(|(months, days, nanos)| Value::Interval { months, days, nanos })
            }
            As::Uuid => parse_uuid(text).map(Value::Uuid),
            As::UuidBytes => text.try_into().ok().or_else(|| parse_uuid(text)).map(Value::Uuid),
        }
    }
}

fn infinite_instant(text: &[u8]) -> Option<Value<'static>> {
    let (sign, word) = text.strip_prefix(b"-").map_or((1, text), |word| (-1, word));
    word.eq_ignore_ascii_case(b"infinity").then_some(Value::Instant { nanos: sign * time::INFINITY, utc: true })
}

#[inline]
fn boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") { Some(true) } else { text.eq_ignore_ascii_case(b"false").then_some(false) }
}

/// The number, boolean or ISO 8601 instant that text spells.
#[inline]
pub fn spelled(text: &[u8], point: u8, leading_zeros: bool) -> Option<Value<'static>> {
    if text.get(7) == Some(&b'-') && text[4] == b'-' {
        return Moment::parse(text).map(Value::from);
    }
    Number::parse(text, point, leading_zeros).map(Value::Number).or_else(|| boolean(text).map(Value::Boolean))
}

/// A date as people write it: three numbers between slashes, dots or dashes, the year first or last.
pub struct LocalDate<'a> {
    year: i64,
    year_first: bool,
    /// The other two numbers, as they stand.
    numbers: [u32; 2],
    rest: &'a [u8],
}

impl<'a> LocalDate<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (date, rest) = text.split_at(text.iter().position(|byte| b" Tt".contains(byte)).unwrap_or(text.len()));
        let separator = date.iter().find(|byte| !byte.is_ascii_digit()).filter(|byte| b"/.-".contains(byte))?;
        let mut parts = date.split(|byte| byte == separator).map(|part| {
            let digits = (part.len() <= 4 && part.iter().all(u8::is_ascii_digit)).then_some(part)?;
            Some((digits.len(), digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))))
        });
        match [parts.next()??, parts.next()??, parts.next()??] {
            _ if parts.next().is_some() => None,
            [(4, year), (1 | 2, a), (1 | 2, b)] => {
                Some(Self { year: year.into(), year_first: true, numbers: [a, b], rest })
            }
            [(1 | 2, a), (1 | 2, b), (4, year)] => {
                Some(Self { year: year.into(), year_first: false, numbers: [a, b], rest })
            }
            _ => None,
        }
    }

    /// Whether its column's order matters to it.
    pub fn needs_order(&self) -> bool {
        !self.year_first
    }

    pub fn read(&self, order: Option<DateOrder>) -> Option<Moment> {
        let [a, b] = self.numbers;
        let month_first = match order {
            _ if self.year_first || a == b => true,
            Some(order) => order == DateOrder::MonthFirst,
            None if a.max(b) > 12 => a < b,
            None => return None,
        };
        let (month, day) = if month_first { (a, b) } else { (b, a) };
        let day = time::days(self.year, month, day)?;
        Moment::on(day, self.rest).or_else(|| {
            // Spreadsheets write `9:05` and `9:05:00 PM`.
            let clock = std::str::from_utf8(self.rest).ok()?.strip_prefix(' ')?.to_ascii_uppercase();
            let (hour, rest) = clock.split_once(':')?;
            let (hour, rest) = match (hour.parse::<u8>().ok()?, rest.rsplit_once(' ')) {
                (hour @ 1..=12, Some((rest, "AM"))) => (hour % 12, rest),
                (hour @ 1..=12, Some((rest, "PM"))) => (hour % 12 + 12, rest),
                (hour, _) => (hour, rest),
            };
            Moment::on(day, format!(" {hour:02}:{rest}").as_bytes())
        })
    }
}

/// Without its outer white space, Unicode's included.
pub fn trim(text: &[u8]) -> &[u8] {
    if text.first().zip(text.last()).is_some_and(|(first, last)| first.is_ascii_graphic() && last.is_ascii_graphic()) {
        return text;
    }
    std::str::from_utf8(text).map_or(text.trim_ascii(), |text| text.trim().as_bytes())
}

pub fn lower(text: &[u8]) -> Vec<u8> {
    std::str::from_utf8(text).map_or_else(|_| text.to_ascii_lowercase(), |text| text.to_lowercase().into_bytes())
}

/// Applies the steps that act on strings, in order. None is NULL.
pub fn normalize<'a>(mut text: Cow<'a, [u8]>, steps: &[Step]) -> Option<Cow<'a, [u8]>> {
    for step in steps {
        text = match (step, text) {
            (Step::Trim, Cow::Borrowed(text)) => trim(text).into(),
            (Step::Trim, Cow::Owned(text)) => trim(&text).to_vec().into(),
            (Step::Lower, text) => lower(&text).into(),
            (Step::CollapseSpaces, text) => {
                let mut spaced: Vec<u8> =
                    text.iter().map(|&b| if b.is_ascii_whitespace() { b' ' } else { b }).collect();
                spaced.dedup_by(|a, b| *a == b' ' && *b == b' ');
                spaced.into()
            }
            (Step::EmptyAsNull, text) if text.is_empty() => return None,
            (_, text) => text,
        };
    }
    Some(text)
}
