//! What the options say about one column pair, and how those options are spelled.

use super::{Declared, Dialect};
use crate::types::Type;
use crate::value::{Decimal, time};
use crate::{Error, Result, Sides};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// All that decides a [`super::Rule`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub types: Sides<Type>,
    pub key: bool,
    pub readings: Sides<SideOptions>,
    pub steps: Vec<Step>,
    /// What is done to the source's value after the steps.
    pub expected: Vec<super::Expected>,
    pub tolerance: Tolerance,
    /// `--loose-names`, for the fields of structs.
    pub loose_names: bool,
}

impl Spec {
    /// A pair that no option names.
    pub fn plain(source: Type, target: Type) -> Self {
        let (readings, expected, tolerance) = Default::default();
        Self {
            types: Sides { source, target },
            key: false,
            readings,
            steps: Vec::new(),
            expected,
            tolerance,
            loose_names: false,
        }
    }

    /// Whether a stored cell has one canonical form, whichever side it is on.
    pub fn is_symmetric(&self) -> bool {
        let Self { types, readings, expected, key: _, steps: _, tolerance: _, loose_names: _ } = self;
        types.source == types.target && readings.source == readings.target && expected.is_empty()
    }
}

/// One side's options for a column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SideOptions {
    pub declared: Option<Declared>,
    pub zone: Option<String>,
    pub decimal: Option<u8>,
    /// The order of dates such as `25/12/2026`, if planning saw some.
    pub date_order: Option<DateOrder>,
    /// The database that wrote the text, whose own spellings are read too.
    pub dialect: Option<Dialect>,
    /// How many delimiters Hive has used on the lists, structs and maps that this is inside.
    pub depth: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// One `OP` of `--normalize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Trim,
    Lower,
    Nfc,
    CollapseSpaces,
    EmptyAsNull,
    NanAsNull,
    Round(i16),
    Unordered,
}

impl FromStr for Step {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "trim" => Step::Trim,
            "lower" => Step::Lower,
            "nfc" => Step::Nfc,
            "collapse-spaces" => Step::CollapseSpaces,
            "empty-as-null" => Step::EmptyAsNull,
            "nan-as-null" => Step::NanAsNull,
            "unordered" => Step::Unordered,
            _ => Step::Round(text.strip_prefix("round:").and_then(|places| places.parse().ok()).ok_or_else(|| {
                Error::input(format!("`{text}` is not a way to normalize"))
                    .hint("use trim, lower, nfc, collapse-spaces, empty-as-null, nan-as-null, round:N or unordered")
            })?),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub absolute: Option<Decimal>,
    pub relative: Option<Decimal>,
    /// For instants, times and durations.
    pub nanos: Option<i128>,
}

/// The units of a time tolerance, largest first.
pub const TIME_UNITS: [(&str, i128); 7] = [
    ("d", time::DAY),
    ("h", time::HOUR),
    ("min", 60 * time::SECOND),
    ("s", time::SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// The nanoseconds in a unit of time, by its name.
pub fn time_unit(name: &str) -> Option<i128> {
    let name = match name {
        "m" => "min",
        "µs" | "μs" => "us",
        name => name,
    };
    TIME_UNITS.iter().find(|(known, _)| *known == name).map(|(_, nanos)| *nanos)
}

impl Tolerance {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// Takes the `X` of `--tolerance`: a number, or a time with its unit.
    pub fn set_absolute(&mut self, text: &str) -> Result<()> {
        let amount = text.trim_end_matches(char::is_alphabetic);
        let nanos = match &text[amount.len()..] {
            "" => return amount_of(text).map(|amount| self.absolute = Some(amount)),
            unit => time_unit(unit).ok_or_else(|| not_an_amount(text))?,
        };
        let nanos = amount_of(amount).ok().and_then(|amount| amount.times(&Decimal::new(nanos, 0)).cut(0).whole());
        self.nanos = Some(nanos.ok_or_else(|| not_an_amount(text))?);
        Ok(())
    }

    /// Takes the `X` of `--rel-tolerance`.
    pub fn set_relative(&mut self, text: &str) -> Result<()> {
        amount_of(text).map(|amount| self.relative = Some(amount))
    }
}

fn amount_of(text: &str) -> Result<Decimal> {
    let amount = Decimal::parse(text.trim().as_bytes(), b'.', true);
    amount.filter(|amount| *amount >= Decimal::new(0, 0)).ok_or_else(|| not_an_amount(text))
}

fn not_an_amount(text: &str) -> Error {
    Error::input(format!("`{text}` is not a tolerance"))
        .hint("give a number that is not negative, such as 0.01 or 1e-9; a time takes ns, us, ms, s, min, h or d")
}
