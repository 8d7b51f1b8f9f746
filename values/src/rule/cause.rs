//! Why two unequal cells differ.

use super::text::{As, Text, lower, trim};
use super::{Rule, order};
use crate::types::Type;
use crate::value::{Decimal, Number, Value, is_infinite_date, time};
use crate::{Error, Result, Side, Sides};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, Int32Type, Int64Type};
use arrow_buffer::NullBuffer;
use serde::{Deserialize, Serialize};

/// Why a cell changed. A cell gets the first that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    NullToEmpty,
    EmptyToNull,
    BecameNull,
    WasNull,
    Whitespace,
    LetterCase,
    Truncated,
    Mojibake,
    Float32,
    Rounded,
    Scaled,
    TimePrecision,
    TimeShift,
    Other,
}

/// What became of a cell whose two hashes differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Tolerated,
    Changed(Cause, Option<Shift>),
}

/// How far a number or a time moved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    /// Target minus source. Nanoseconds if `time`.
    pub by: f64,
    /// Target over source, for numbers.
    pub ratio: f64,
    pub time: bool,
}

impl Rule {
    /// Explains the cells of these rows, which hashed differently. The commonest columns have loops of their own, which
    /// give up on a cell as soon as it needs the general path.
    #[inline]
    pub fn changes(
        &self,
        cells: Sides<&dyn Array>,
        rows: &[u32],
        mut each: impl FnMut(usize, Change) -> Result<()>,
    ) -> Result<()> {
        let nulls = NullBuffer::union(cells.source.nulls(), cells.target.nulls());
        macro_rules! each_row {
            ($quick:expr) => {
                rows.iter().map(|&row| row as usize).try_for_each(|row| {
                    let quick = if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { None } else { $quick(row) };
                    each(row, if let Some(change) = quick { change } else { self.change(cells, row)? })
                })
            };
        }
        let tolerance = &self.spec.tolerance;
        let allowed =
            [&tolerance.absolute, &tolerance.relative].map(|amount| amount.as_ref().map_or(0.0, Decimal::to_f64));
        let plain_bytes =
            |text: &Option<Text>| text.as_ref().is_some_and(|text| text.is_plain() && !text.empty_is_null);
        match (&self.spec.types.source, &self.spec.types.target) {
            _ if !self.keeps_values() => each_row!(|_| None),
            (Type::Float { bits: 64 }, Type::Float { bits: 64 }) => {
                let Sides { source, target } = cells.map(|cells| cells.as_primitive::<Float64Type>().values());
                each_row!(|row: usize| evident(source[row], target[row], allowed))
            }
            (Type::Int { bits: 64, signed: true }, Type::Int { bits: 64, signed: true }) => {
                let Sides { source, target } = cells.map(|cells| cells.as_primitive::<Int64Type>().values());
                each_row!(|row: usize| evident(source[row] as f64, target[row] as f64, allowed))
            }
            (Type::Int { bits: 32, signed: true }, Type::Int { bits: 32, signed: true }) => {
                let Sides { source, target } = cells.map(|cells| cells.as_primitive::<Int32Type>().values());
                each_row!(|row: usize| evident(source[row].into(), target[row].into(), allowed))
            }
            (Type::Date, Type::Date) if tolerance.nanos.is_none() => {
                let days = cells.map(|cells| cells.as_primitive::<Date32Type>().values());
                each_row!(|row: usize| dates(days.source[row], days.target[row]))
            }
            (Type::Boolean, Type::Boolean) => {
                let Sides { source, target } = cells.map(|cells| cells.as_boolean());
                each_row!(|row| (source.value(row) != target.value(row)).then_some(Change::Changed(Cause::Other, None)))
            }
            _ if self.compares_strings() && self.texts.all(plain_bytes) => {
                let Sides { source, target } = cells.map(|cells| cells.as_binary_view());
                each_row!(|row| Some(Change::Changed(strings(source.value(row), target.value(row)), None)))
            }
            _ => each_row!(|_| None),
        }
    }

    pub(super) fn change(&self, cells: Sides<&dyn Array>, row: usize) -> Result<Change> {
        let (source, target) =
            (self.cell(Side::Source, cells.source, row)?, self.cell(Side::Target, cells.target, row)?);
        if order(&source, &target).is_eq() {
            return Err(Error::internal("two equal values have different hashes"));
        }
        if !self.spec.tolerance.is_none() && self.spec.tolerance.covers(&source, &target) {
            return Ok(Change::Tolerated);
        }
        let (cause, shift) = explain(&source, &target);
        let spelled = self.texts.all(|text| text.as_ref().is_some_and(|text| text.read_as == As::Spelled));
        let both_strings = matches!((&source, &target), (Value::String(_), Value::String(_)));
        if cause == Cause::Other && shift.is_none() && spelled && !both_strings && self.expectation.is_none() {
            // Two texts that do not both spell a number, or both an instant, are strings.
            let stored = Sides::try_new(|side| self.stored(side, cells[side], row))?;
            let texts = Sides::new(|side| self.normalized_text(side, &stored[side]));
            if let (Some(source), Some(target)) = (texts.source, texts.target) {
                return Ok(Change::Changed(if source == target { cause } else { strings(&source, &target) }, None));
            }
        }
        Ok(Change::Changed(cause, shift))
    }
}

/// Why two canonical forms differ.
pub fn cause_of(source: &Value, target: &Value) -> Cause {
    explain(source, target).0
}

fn explain(source: &Value, target: &Value) -> (Cause, Option<Shift>) {
    use Value::*;
    let elapsed = |a: i128, b: i128| {
        let finite = a.unsigned_abs().max(b.unsigned_abs()) < time::INFINITY as u128;
        finite.then(|| Shift { by: (b - a) as f64, ratio: f64::NAN, time: true })
    };
    match (source, target) {
        (Null, String(text)) if text.is_empty() => (Cause::NullToEmpty, None),
        (String(text), Null) if text.is_empty() => (Cause::EmptyToNull, None),
        (_, Null) => (Cause::BecameNull, None),
        (Null, _) => (Cause::WasNull, None),
        (String(a), String(b)) => (strings(a, b), None),
        (Number(a), Number(b)) => numbers(a, b),
        (Quoted(a), Quoted(b)) => explain(a, b),
        (Instant { nanos: a, .. }, Instant { nanos: b, .. }) => (instants(*a, *b), elapsed(*a, *b)),
        (Time(a), Time(b)) | (Duration(a), Duration(b)) => (Cause::Other, elapsed(*a, *b)),
        _ => (Cause::Other, None),
    }
}

#[inline]
fn strings(source: &[u8], target: &[u8]) -> Cause {
    // Most changes put another visible ASCII letter where both strings go on, and no cause does that.
    let visible = |byte: u8| byte.is_ascii_graphic();
    if let Some((a, b)) = source.iter().zip(target).find(|(a, b)| a != b)
        && visible(*a)
        && visible(*b)
        && !a.eq_ignore_ascii_case(b)
    {
        return Cause::Other;
    }
    string_pattern(source, target)
}

fn string_pattern(source: &[u8], target: &[u8]) -> Cause {
    let ascii = source.is_ascii() && target.is_ascii();
    let same_letters = || if ascii { source.eq_ignore_ascii_case(target) } else { lower(source) == lower(target) };
    if trim(source) == trim(target) {
        Cause::Whitespace
    } else if same_letters() {
        Cause::LetterCase
    } else if source.starts_with(target) {
        Cause::Truncated
    } else if !ascii && is_mojibake(source, target) {
        Cause::Mojibake
    } else {
        Cause::Other
    }
}

/// Whether `target` has one character for each byte of `source`, as Latin-1 or Windows-1252 reads it.
fn is_mojibake(source: &[u8], target: &[u8]) -> bool {
    const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
    let Ok(target) = std::str::from_utf8(target) else { return false };
    let misread = |(&byte, letter): (&u8, char)| {
        letter == char::from(byte)
            || (byte >= 0x80 && WINDOWS_1252.chars().nth(usize::from(byte - 0x80)) == Some(letter))
    };
    target.chars().count() == source.len() && source.iter().zip(target.chars()).all(misread)
}

/// What float arithmetic alone shows of two doubles: that they are well within `[absolute, relative]`, or well outside
/// it and like no pattern.
#[inline(always)]
fn evident(from: f64, to: f64, allowed: [f64; 2]) -> Option<Change> {
    let (gap, size) = ((to - from).abs(), from.abs().max(to.abs()));
    // More than a double's distance from its shortest decimal, and than the error of these sums.
    let (allowed, doubt) = (allowed[0] + allowed[1] * from.abs(), (size + allowed[0]) * 1e-14);
    if !(gap > doubt && size < 1e9) {
        return None;
    } else if gap + doubt < allowed * (1.0 - 1e-14) {
        return Some(Change::Tolerated);
    }
    // Rounding moves a number by less than a unit in the target's last place.
    let last_place = |to: i64| {
        [10, 100, 1_000, 10_000, 100_000, 1_000_000]
            .into_iter()
            .fold(1, |unit, step| if to % step == 0 { step } else { unit })
    };
    let not_rounded = match (Decimal::millionths(from), Decimal::millionths(to)) {
        (Some(from), Some(to)) => (to - from).abs() >= 1_000_000 || (to - from).abs() >= last_place(to),
        (_, to) => gap > to.map_or(1, last_place) as f64 * 1e-6 + doubt,
    };
    let by = distance(from, to);
    let ratio = to / from;
    let fits_none = to as f32 != from as f32 && ratio > 0.11 && ratio < 9.0 && not_rounded;
    (fits_none && gap - doubt > allowed * (1.0 + 1e-14))
        .then_some(Change::Changed(Cause::Other, Some(Shift { by, ratio, time: false })))
}

/// `to - from`, without float noise if both are short decimals.
#[inline(always)]
fn distance(from: f64, to: f64) -> f64 {
    Decimal::millionths(from).zip(Decimal::millionths(to)).map_or(to - from, |(from, to)| (to - from) as f64 / 1e6)
}

fn numbers(source: &Number, target: &Number) -> (Cause, Option<Shift>) {
    let (from, to) = (source.to_f64(), target.to_f64());
    let (Some(a), Some(b)) = (source.decimal(), target.decimal()) else {
        let overflowed = from.is_finite() && f64::from(from as f32) == to;
        return (if overflowed { Cause::Float32 } else { Cause::Other }, None);
    };
    let (a, b) = (a.reduced(), b.reduced());
    let places = |decimal: &Decimal| (-decimal.exponent()).max(0);
    // A float32 arrives widened, or as its own shortest decimal if it went through text or a decimal.
    let narrowed = f64::from(from as f32);
    let is_float32 = narrowed == to && (from != to || b == Decimal::of_float(to, 64) || b == Decimal::shortest(to, 32))
        || (to as f32 == from as f32 && narrowed.is_finite() && b == Decimal::shortest(narrowed, 32));
    let kept = places(&b);
    let cause = if is_float32 {
        Cause::Float32
    } else if kept < places(&a) && (a.round(kept) == b || a.cut(kept) == b || a.round_to_even(kept) == b) {
        Cause::Rounded
    } else if a.exponent() != b.exponent() && !a.is_zero() && a.scaled(b.exponent() - a.exponent()) == b {
        Cause::Scaled
    } else {
        Cause::Other
    };
    let doubles = matches!((source, target), (Number::Float { bits: 64, .. }, Number::Float { bits: 64, .. }));
    (
        cause,
        Some(Shift {
            by: if doubles { distance(from, to) } else { b.minus(&a).to_f64() },
            ratio: to / from,
            time: false,
        }),
    )
}

#[inline]
fn dates(source: i32, target: i32) -> Option<Change> {
    let midnight = |day| Value::Instant { nanos: i128::from(day) * time::DAY, utc: false };
    let (cause, shift) = explain(&midnight(source), &midnight(target));
    (source != target && !is_infinite_date(source) && !is_infinite_date(target))
        .then_some(Change::Changed(cause, shift))
}

fn instants(source: i128, target: i128) -> Cause {
    let lost_below = |unit: i128| {
        let (down, rest) = (source - source.rem_euclid(unit), source.rem_euclid(unit));
        // Before 1970, cutting the count toward zero moves a time later.
        target == down || (target == down + unit && rest != 0 && (rest * 2 >= unit || source < 0))
    };
    let moved = target - source;
    if [1_000, 1_000_000, time::SECOND, time::DAY].into_iter().any(lost_below) {
        Cause::TimePrecision
    } else if moved.abs() <= time::DAY && moved % (time::HOUR / 4) == 0 {
        Cause::TimeShift
    } else {
        Cause::Other
    }
}
