//! `--type COL=TYPE`: what it may say, and which columns it can read.

use super::lower;
use super::spellings::{SPELLINGS, Spelling};
use crate::rule::Spec;
use crate::types::{Kind, Origin, Type};
use crate::value::time;
use crate::{Error, Result, Side};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::str::FromStr;

/// The `TYPE` of `--type COL=TYPE`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Declared {
    String,
    Number,
    /// With the words for true and for false in lower case, if they were given.
    Boolean(Option<[Vec<u8>; 2]>),
    Json,
    Uuid,
    Date(Option<String>),
    Timestamp(Option<String>),
    /// PostgreSQL's array text.
    List,
    /// By its place in the table of spellings.
    Spelling(usize),
}

impl FromStr for Declared {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(at) = SPELLINGS.iter().position(|spelling| spelling.name.eq_ignore_ascii_case(text)) {
            return Ok(Declared::Spelling(at));
        }
        let (name, detail) = text.split_once(':').map_or((text, None), |(name, rest)| (name, Some(rest)));
        Ok(match (name.to_ascii_lowercase().as_str(), detail) {
            ("string", None) => Declared::String,
            ("number", None) => Declared::Number,
            ("boolean", words) => Declared::Boolean(words.map(two_words).transpose()?),
            ("json", None) => Declared::Json,
            ("uuid", None) => Declared::Uuid,
            ("list", None) => Declared::List,
            ("date", pattern) => Declared::Date(pattern.map(checked_pattern).transpose()?),
            ("timestamp", pattern) => Declared::Timestamp(pattern.map(checked_pattern).transpose()?),
            _ => {
                let named: Vec<_> = SPELLINGS.iter().map(|spelling| spelling.name).collect();
                return Err(Error::input(format!("`{text}` is not a type")).hint(format!(
                    "use string, number, boolean[:YES/NO], json, uuid, date[:STRFTIME], timestamp[:STRFTIME], list, {}",
                    named.join(", ")
                )));
            }
        })
    }
}

impl Declared {
    pub(super) fn spelling(&self) -> Option<&'static Spelling> {
        if let Declared::Spelling(at) = self { SPELLINGS.get(*at) } else { None }
    }

    pub(super) fn pattern(&self) -> Option<&String> {
        if let Declared::Date(pattern) | Declared::Timestamp(pattern) = self { pattern.as_ref() } else { None }
    }

    /// The type of what it reads.
    pub fn gives(&self) -> Type {
        match self {
            Declared::String => Type::String,
            Declared::Number => Type::Numeric,
            Declared::Boolean(_) => Type::Boolean,
            Declared::Json => Type::Json,
            Declared::Uuid => Type::Uuid,
            Declared::Date(_) => Type::Date,
            Declared::Timestamp(_) => Type::WideTimestamp { utc: false },
            Declared::List => Type::List(Box::new(Type::Text(Origin::Json { nested: false }))),
            Declared::Spelling(at) => SPELLINGS[*at].gives.clone(),
        }
    }

    /// Whether it reads a column of this type: any that holds strings, and numbers that spell a time.
    pub fn reads(&self, ty: &Type) -> bool {
        let in_digits =
            self.pattern().is_some() || self.spelling().is_some_and(|spelling| spelling.gives.kind() == Kind::Instant);
        matches!(ty, Type::Text(_) | Type::String | Type::Binary | Type::Json)
            || (in_digits && ty.kind() == Kind::Number)
    }
}

impl Spec {
    /// What `--type` says of a side, if it can read the side's column.
    pub fn declared(&self, side: Side) -> Option<&Declared> {
        self.readings[side].declared.as_ref().filter(|declared| declared.reads(&self.types[side]))
    }

    /// A side's type, once `--type` has been applied.
    pub fn effective(&self, side: Side) -> Cow<'_, Type> {
        self.declared(side).map_or(Cow::Borrowed(&self.types[side]), |declared| Cow::Owned(declared.gives()))
    }
}

fn two_words(text: &str) -> Result<[Vec<u8>; 2]> {
    let words = <[_; 2]>::try_from(Vec::from_iter(text.split('/').map(|word| lower(word.as_bytes())))).ok();
    words.filter(|[yes, no]| yes != no && !yes.is_empty() && !no.is_empty()).ok_or_else(|| {
        Error::input(format!("`{text}` is not two different words")).hint("give true's, then false's, as boolean:Y/N")
    })
}

fn checked_pattern(pattern: &str) -> Result<String> {
    // A pattern must read back what it writes, or every cell would silently stay text.
    let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let written = jiff::fmt::strtime::format(pattern, &sample).ok();
    if let Some(why) = drops_a_field(pattern) {
        return Err(Error::input(format!("`{pattern}` {why}")).hint("%m is the month, and %M the minute"));
    } else if written.and_then(|written| time::Moment::parse_as(pattern, written.as_bytes())).is_none() {
        return Err(Error::input(format!("`{pattern}` is not a strftime pattern for a whole date"))
            .hint("write it like %d/%m/%Y or %Y%m%d %H:%M:%S%.f"));
    }
    Ok(pattern.into())
}

/// Why a pattern would read a part of its text and not keep it, so that different times became equal.
fn drops_a_field(pattern: &str) -> Option<&'static str> {
    let pattern = pattern.replace("%%", "");
    let letters = pattern.split('%').skip(1).filter_map(|directive| directive.chars().find(char::is_ascii_alphabetic));
    let fields = letters.map(|letter| match letter {
        'F' | 'D' => "Ymd",
        'T' => "HMS",
        'R' => "HM",
        's' => "YmdHMS",
        'j' => "md",
        'Y' | 'y' => "Y",
        'm' | 'b' | 'B' | 'h' => "m",
        'd' | 'e' => "d",
        'H' | 'k' | 'I' | 'l' => "H",
        'M' => "M",
        'S' => "S",
        'f' | 'N' => "f",
        'p' | 'P' => "p",
        'z' => "z",
        _ => "",
    });
    let fields: String = fields.collect();
    if fields.chars().any(|field| fields.matches(field).count() > 1) {
        Some("reads one field twice")
    } else {
        (!fields.contains('H') && fields.contains(['M', 'S', 'f', 'p', 'z'])).then_some("reads a time that has no hour")
    }
}
