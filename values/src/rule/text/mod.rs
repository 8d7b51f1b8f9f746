//! Text has no type of its own: this is how it takes the other side's.

mod dates;
mod declared;
mod nested;
mod normalize;
mod spellings;
#[cfg(test)]
mod tests;

pub use dates::LocalDate;
pub use declared::Declared;
pub use normalize::{lower, normalize, trim};
pub use spellings::{SPELLINGS, Spelling, usual_spellings, usual_truth};

use super::spec::{DateOrder, Spec};
use crate::Side;
use crate::types::{Kind, Origin, Type};
use crate::value::time::{self, Moment};
use crate::value::{Number, Value, parse_uuid};
use serde::{Deserialize, Serialize};

/// The text format that a database's own tool writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    Postgres,
    Mysql,
    Hive,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Mysql, Self::Hive];

    pub fn name(self) -> &'static str {
        ["postgres", "mysql", "hive"][self as usize]
    }
}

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
    /// JSON, or a database's own text, that is read as the other side's list, struct or map.
    Nested,
}

/// How one side's strings are read.
#[derive(Clone, Debug)]
pub struct Text {
    pub read_as: As,
    /// What `--type` says.
    declared: Option<Declared>,
    /// How a cell spells what it is read as, if not in the usual way.
    spelling: Option<&'static Spelling>,
    /// Both sides spell bytes, so text that does not read must not equal the bytes of its letters.
    pub encoded_on_both: bool,
    dialect: Option<Dialect>,
    /// The column holds numbers, and a cell's text is its digits, with zeros before them up to this width.
    pub digits: Option<usize>,
    /// A cell is the raw JSON of a field.
    pub json: bool,
    /// Both sides are JSON, so a quoted number is not the bare one.
    pub json_on_both: bool,
    /// Planning saw objects or arrays in a JSON field that faces plain text, so such text is a document.
    pub may_be_document: bool,
    pub empty_is_null: bool,
    pub point: u8,
    pub leading_zeros: bool,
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

impl Text {
    /// None if the side holds nothing that is read as text.
    pub fn new(spec: &Spec, side: Side) -> Option<Self> {
        let (own, other, declared) = (&spec.types[side], &*spec.effective(side.other()), spec.declared(side));
        let is_json = |ty: &Type| matches!(ty, Type::Text(Origin::Json { .. }));
        let holds_documents = |ty: &Type| *ty == Type::Text(Origin::Json { nested: true });
        let read_as = match (declared.map(Declared::gives), own, other) {
            (Some(Type::Numeric), _, Type::Float { bits }) => As::Float(*bits),
            (Some(Type::Date | Type::WideTimestamp { .. }), ..) => As::Instant(declared?.pattern().cloned()),
            (Some(Type::Binary), _, Type::Uuid) | (Some(Type::Uuid), Type::Binary, _) => As::UuidBytes,
            (Some(gives), ..) => As::of(&gives),
            (None, Type::Json, _) if spec.declared(side.other()) == Some(&Declared::List) => As::Nested,
            (None, Type::Json, _) => As::Document,
            (None, Type::Binary, Type::Uuid) => As::UuidBytes,
            (None, Type::String | Type::Binary, Type::Text(_)) => As::Bytes,
            (None, Type::Text(_), Type::Text(_)) if spec.key => As::Bytes,
            (None, Type::Text(_) | Type::String | Type::Binary, _) => As::of(other),
            _ => return None,
        };
        let plain = declared.is_none() && spec.declared(side.other()).is_none();
        let json_on_both = plain && is_json(own) && is_json(other) && spec.readings.all(|of| of.dialect.is_none());
        let either_holds_documents = holds_documents(own) || holds_documents(other);
        let stays_text = matches!(read_as, As::Bytes | As::Spelled);
        let dialect = Self::dialect(spec, side);
        let empty_has_no_items = read_as == As::Nested && dialect.is_some_and(|dialect| dialect.leaves_empty(other));
        Some(Self {
            declared: declared.cloned(),
            spelling: Spelling::of(spec, side),
            encoded_on_both: Side::BOTH
                .iter()
                .all(|&side| Spelling::of(spec, side).is_some_and(|spelling| spelling.gives == Type::Binary)),
            dialect,
            digits: (own.kind() == Kind::Number).then(|| declared.and_then(Declared::pattern).map_or(0, |p| width(p))),
            json: is_json(own),
            json_on_both,
            may_be_document: plain && stays_text && !json_on_both && either_holds_documents,
            empty_is_null: *own == Type::Text(Origin::Csv)
                && (!stays_text || *other == Type::Null)
                && !empty_has_no_items,
            point: spec.readings[side].decimal.filter(|_| !is_json(own)).unwrap_or(b'.'),
            leading_zeros: declared == Some(&Declared::Number)
                || (*own == Type::Text(Origin::Folder) && read_as != As::Spelled),
            date_order: spec.readings[side].date_order,
            untyped: plain && matches!((own, other), (Type::Text(_), Type::Text(_))),
            read_as,
        })
    }

    /// Whose spellings a side's cells, and the items in them, may have.
    pub fn dialect(spec: &Spec, side: Side) -> Option<Dialect> {
        if spec.declared(side) == Some(&Declared::List) { Some(Dialect::Postgres) } else { spec.readings[side].dialect }
    }

    /// Whether a cell's bytes are its text, in the usual spelling, and its numbers have a point.
    pub fn is_plain(&self) -> bool {
        !self.json
            && !self.may_be_document
            && self.spelling.is_none()
            && !matches!(self.declared, Some(Declared::Boolean(Some(_))))
            && (self.point == b'.' || !matches!(self.read_as, As::Spelled | As::Exact | As::Float(_)))
    }

    /// Whether it reads dates with no pattern given.
    pub fn reads_dates(&self) -> bool {
        self.read_as == As::Instant(None) && self.spelling.is_none()
    }

    /// Reads a scalar, or returns None. A float's text that no float gives back is an exact number.
    #[inline]
    pub fn scalar(&self, text: &[u8]) -> Option<Value<'static>> {
        if let Some(spelling) = self.spelling {
            return self.respelled(spelling, text);
        }
        match &self.read_as {
            As::Bytes | As::Document | As::Nested => None,
            As::Spelled => spelled(text, self.point, self.leading_zeros),
            As::Exact | As::Float(_) => match Number::parse(text, self.point, self.leading_zeros) {
                None if self.dialect == Some(Dialect::Postgres) => spellings::money(text),
                number => number,
            }
            .map(|number| self.number(number)),
            As::Boolean => self.boolean(text).map(Value::Boolean),
            As::Instant(Some(pattern)) => Moment::parse_as(pattern, text).map(Value::from),
            As::Instant(None) => {
                let moment = Moment::parse(text).or_else(|| LocalDate::parse(text)?.read(self.date_order));
                moment.or_else(|| dates::far(text, self.dialect)).map(Value::from)
            }
            // MySQL's time may be negative, or longer than a day.
            As::Time => time::parse_time(text)
                .or_else(|| duration(text).filter(|_| self.dialect == Some(Dialect::Mysql)))
                .map(Value::Time),
            As::Duration => duration(text).map(Value::Duration),
            As::Interval => {
                time::parse_interval(text).map(|(months, days, nanos)| Value::Interval { months, days, nanos })
            }
            As::Uuid => self.uuid(text),
            As::UuidBytes => text.try_into().ok().map(Value::Uuid).or_else(|| self.uuid(text)),
        }
    }

    fn respelled(&self, spelling: &Spelling, text: &[u8]) -> Option<Value<'static>> {
        match (spelling.read)(text, self.point) {
            Some(Value::Number(number)) => Some(self.number(number)),
            Some(Value::String(bytes)) if self.read_as == As::UuidBytes && bytes.len() == 16 => {
                bytes[..].try_into().ok().map(Value::Uuid)
            }
            None if self.encoded_on_both => Some(Value::Unread(text.to_vec().into())),
            read => read,
        }
    }

    #[inline]
    fn number(&self, number: Number) -> Value<'static> {
        match (number, &self.read_as) {
            (Number::Exact(exact), &As::Float(bits)) => {
                exact.as_float(bits).map_or(Value::decimal(exact), |value| Value::float(value, bits))
            }
            (number, _) => Value::Number(number),
        }
    }

    fn boolean(&self, text: &[u8]) -> Option<bool> {
        let among = |[yes, no]: [&[u8]; 2], text: &[u8]| (text == yes || text == no).then_some(text == yes);
        let own = match (&self.declared, self.dialect) {
            (Some(Declared::Boolean(Some([yes, no]))), _) => among([yes, no], &lower(text)),
            (Some(_), _) => among([b"t", b"f"], text).or(among([b"1", b"0"], text)),
            (None, Some(Dialect::Postgres)) => among([b"t", b"f"], text),
            // A BIT(1) is written as its byte.
            (None, Some(Dialect::Mysql)) => among([b"1", b"0"], text).or(among([b"\x01", b"\0"], text)),
            (None, _) => None,
        };
        own.or_else(|| boolean(text))
    }

    fn uuid(&self, text: &[u8]) -> Option<Value<'static>> {
        parse_uuid(text).or_else(|| self.declared.as_ref().and_then(|_| spellings::guid(text))).map(Value::Uuid)
    }
}

/// The length of what a strftime pattern writes. An integer has lost the zeros that `%d%m%Y` begins with.
fn width(pattern: &str) -> usize {
    let sample = jiff::civil::DateTime::constant(2001, 1, 1, 1, 1, 1, 0);
    jiff::fmt::strtime::format(pattern, sample).map_or(0, |written| written.len())
}

fn duration(text: &[u8]) -> Option<i128> {
    let (0, days, nanos) = time::parse_interval(text)? else { return None };
    nanos.checked_add(i128::from(days) * time::DAY)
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
