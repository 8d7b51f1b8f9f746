//! The sorts of value that a column held. Every rule treats all text of one sort alike, or else as one of that sort's
//! examples, so the examples can stand in for values that are gone.

use crate::rule::text::spelled;
use crate::value::time::{self, Moment};
use crate::value::{Decimal, Number, Value, parse_uuid};
use serde::{Deserialize, Serialize};

/// Its number is its bit in a [`Seen`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    Empty = 0,
    /// Text that nothing reads.
    Word = 1,
    /// Text that spells none of the sorts below, but that some type or dialect may read.
    Odd = 2,
    /// Digits and perhaps a minus, as a number is printed.
    Integer = 3,
    Number = 4,
    NotFinite = 5,
    /// `true` or `false`.
    Truth = 6,
    OtherTruth = 7,
    /// `2026-03-14`.
    Day = 8,
    Instant = 9,
    /// In small letters.
    Uuid = 10,
    OtherUuid = 11,
    /// `09:30:00`, as a time is printed.
    Clock = 12,
    /// Text that its `type` did not read.
    Unread = 13,
    /// A number in text that reads as a float64 which stands for another decimal, as `0.10000000000000001` does.
    PastDouble = 14,
    /// The same for a narrower float, or a number that is long enough to be such.
    PastFloat = 15,
    /// A narrow float that stands for another decimal once it is widened, as 0.1 does.
    Narrow = 16,
}

/// The sorts of the strings in JSON have the bits this much higher.
const QUOTED: u32 = 32;

/// The sorts that have one spelling for each value.
pub(super) const USUAL: [Sort; 5] = [Sort::Integer, Sort::Truth, Sort::Day, Sort::Uuid, Sort::Clock];

pub(super) const EXAMPLES: [(Sort, &[&str]); 13] = [
    (Sort::Empty, &[""]),
    (Sort::Word, &["word"]),
    (Sort::Odd, &["007", "2026/12/25", "1 day", "12:30", "t", "\x01", "$1", "null", "\"a\"", "[1]", "{\"a\":\"1\"}"]),
    (Sort::Integer, &["1", "-123456789012345671"]),
    (Sort::Number, &["1.50", "+2.5", "1e3"]),
    (Sort::NotFinite, &["NaN", "infinity"]),
    (Sort::Truth, &["true"]),
    (Sort::OtherTruth, &["TRUE"]),
    (Sort::Day, &["2026-03-14"]),
    (Sort::Instant, &["2026-03-14 09:30:00", "2026-03-14T09:30:00Z"]),
    (Sort::Uuid, &["123e4567-e89b-12d3-a456-426614174000"]),
    (Sort::OtherUuid, &["123E4567-E89B-12D3-A456-426614174000"]),
    (Sort::Clock, &["09:30:00"]),
];

impl Sort {
    /// `point` is the decimal mark.
    #[inline]
    pub fn of(text: &[u8], point: u8) -> Self {
        if text.len() == 36 && parse_uuid(text).is_some() {
            return if text.iter().any(u8::is_ascii_uppercase) { Sort::OtherUuid } else { Sort::Uuid };
        }
        match text {
            [] => Sort::Empty,
            [b't' | b'T' | b'f' | b'F' | b'n' | b'N' | b'i' | b'I', ..] if text.len() <= 8 => Self::of_short_word(text),
            // An interval in ISO 8601.
            [b'p' | b'P', b't' | b'T' | ..=b'9', ..] => Sort::Odd,
            [b'a'..=b'z' | b'A'..=b'Z' | 0x80.., ..] => Sort::Word,
            _ => Self::of_figures(text, point),
        }
    }

    #[inline]
    fn of_short_word(text: &[u8]) -> Self {
        let is = |word: &str| text.eq_ignore_ascii_case(word.as_bytes());
        match text {
            b"true" | b"false" => Sort::Truth,
            b"t" | b"f" | b"null" => Sort::Odd,
            _ if is("true") || is("false") => Sort::OtherTruth,
            _ if is("nan") || is("inf") || is("infinity") => Sort::NotFinite,
            _ => Sort::Word,
        }
    }

    fn of_figures(text: &[u8], point: u8) -> Self {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        if (matches!(digits, [b'1'..=b'9', ..]) || text == b"0")
            && digits.len() <= 38
            && digits.iter().all(u8::is_ascii_digit)
        {
            return Sort::Integer;
        }
        match spelled(text, point, false) {
            Some(Value::Number(Number::Exact(_))) => Sort::Number,
            Some(Value::Number(_)) => Sort::NotFinite,
            Some(Value::Date(_)) => Sort::Day,
            Some(_) => Sort::Instant,
            None if time::parse_time(text).is_some_and(|time| time::show_time(time).as_bytes() == text) => Sort::Clock,
            None => Sort::Odd,
        }
    }

    /// What text of this sort spells, if no other text of these sorts spells it.
    #[inline]
    pub fn usual(self, text: &[u8]) -> Option<Value<'static>> {
        match self {
            Sort::Integer => Decimal::parse(text, b'.', false).map(Value::decimal),
            Sort::Truth => Some(Value::Boolean(text == b"true")),
            Sort::Day => Moment::parse(text).map(|day| Value::Instant { nanos: day.nanos(), utc: false }),
            Sort::Uuid => parse_uuid(text).map(Value::Uuid),
            Sort::Clock => time::parse_time(text).map(Value::Time),
            _ => None,
        }
    }
}

/// A set of sorts, over every depth of one column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen(pub u64);

impl Seen {
    #[inline]
    pub(super) fn add(&mut self, sort: Sort) {
        self.add_as(sort, false);
    }

    #[inline]
    pub(super) fn add_as(&mut self, sort: Sort, quoted: bool) {
        self.0 |= 1 << (sort as u32 + QUOTED * u32::from(quoted));
    }

    #[inline]
    pub(super) fn has_as(self, sort: Sort, quoted: bool) -> bool {
        self.0 >> (sort as u32 + QUOTED * u32::from(quoted)) & 1 == 1
    }

    #[inline]
    pub(super) fn has(self, sort: Sort) -> bool {
        self.has_as(sort, false) || self.has_as(sort, true)
    }

    /// Notes whether reading this text's number as a float would make another number of it. Finding that out is slow
    /// for the narrow floats, so it is done only if `exactly`.
    #[inline]
    pub(super) fn add_digits(&mut self, number: &Decimal, exactly: bool) {
        let kept = |digits| number.precision() <= digits && (-30..=0).contains(&number.exponent());
        let moves = |bits| {
            let other = |float| Decimal::of_float(float, bits) != *number || Decimal::shortest(float, bits) != *number;
            number.as_float(bits).is_some_and(other)
        };
        if !self.has(Sort::PastDouble) && !kept(15) && moves(64) {
            self.add(Sort::PastDouble);
        }
        if !self.has(Sort::PastFloat) && !kept(6) && (!exactly || moves(32)) {
            self.add(Sort::PastFloat);
        }
    }
}
