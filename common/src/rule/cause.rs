//! Why two unequal cells differ.

use super::text::{As, lower, trim};
use super::{Rule, order};
use crate::report::Cause;
use crate::value::{Decimal, Number, Value, time};
use crate::{Error, Result, Side, Sides};
use arrow_array::Array;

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
    /// Explains the cells of these rows, which hashed differently.
    #[inline]
    pub fn changes(
        &self,
        cells: Sides<&dyn Array>,
        rows: &[u32],
        mut each: impl FnMut(usize, Change) -> Result<()>,
    ) -> Result<()> {
        rows.iter().try_for_each(|&row| each(row as usize, self.change(cells, row as usize)?))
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
        if cause == Cause::Other && shift.is_none() && spelled && !both_strings {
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

fn strings(source: &[u8], target: &[u8]) -> Cause {
    let ascii = source.is_ascii() && target.is_ascii();
    // Only bytes up to the space can be ASCII white space.
    let tight = |text: &[u8]| ascii && text.first().zip(text.last()).is_some_and(|(a, z)| *a.min(z) > b' ');
    if !(tight(source) && tight(target)) && trim(source) == trim(target) {
        Cause::Whitespace
    } else if if ascii { source.eq_ignore_ascii_case(target) } else { lower(source) == lower(target) } {
        Cause::LetterCase
    } else if target.len() < source.len() && source.starts_with(target) {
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
    (cause, Some(Shift { by: b.minus(&a).to_f64(), ratio: to / from, time: false }))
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
