//! Text against text. Nearly every cell is already the one spelling of its value, or spells none, and then its bytes
//! are its hash. The others are hashed as that spelling if it fits in a view, and by value if not.

use super::{Seed, view};
use crate::rule::text::spelled;
use crate::value::{Decimal, Number, Value, time};

/// The usual spelling of a short cell, where a look at its view shows it.
#[inline(always)]
pub fn usual(cell: u128) -> Option<u128> {
    let (text, length) = (cell >> 32, view::length(cell));
    if text as u8 > b'9' {
        // These words have no letter past the eighth, and setting the bit of case changes no letter but a capital.
        const fn word(text: &[u8]) -> u64 {
            (view::of(text) >> 32) as u64 | view::each(0x20) as u64
        }
        let lower = text as u64 | view::each(0x20) as u64;
        let boolean = (lower == const { word(b"true") }) | (lower == const { word(b"false") });
        let number = (lower == const { word(b"nan") })
            | (lower == const { word(b"inf") })
            | (lower == const { word(b"infinity") });
        let small = (cell == const { view::of(b"true") }) | (cell == const { view::of(b"false") });
        return (small | !(boolean | number)).then_some(cell);
    }
    let others = view::non_digits(cell);
    const DASHES: u128 = 0x80 << 32 | 0x80 << 56;
    if others == 0 || (others == DASHES && text & (0xff << 32 | 0xff << 56) == 0x2d << 32 | 0x2d << 56 && length == 10)
    {
        return Some(cell);
    }
    let negative = text as u8 == b'-';
    let others = others & !(u128::from(negative) << 7);
    let first = usize::from(negative);
    let zero_first = (text >> (8 * first)) as u8 == b'0';
    if others == 0 {
        return (!zero_first).then_some(cell);
    }
    let point = others.trailing_zeros() as usize / 8;
    if !others.is_power_of_two()
        || (text >> (8 * point)) as u8 != b'.'
        || point == first
        || (zero_first && point > first + 1)
    {
        return None;
    }
    // Drop the trailing zeros, and then the point if it is last.
    let kept = 16 - ((text ^ view::each(b'0')) & view::FIRST[length & 15]).leading_zeros() as usize / 8;
    let kept = kept - usize::from(kept == point + 1);
    (!(negative && zero_first && kept == point)).then(|| (text & view::FIRST[kept & 15]) << 32 | kept as u128)
}

/// The hash of any cell, and whether it may be spelled in a way that is not the usual one.
#[inline]
pub fn hash(seed: &Seed, text: &[u8]) -> (u64, bool) {
    let starts_a_value = text.len() <= 9 || matches!(text[0], b'0'..=b'9' | b'+' | b'-' | b'.');
    let Some(value) = starts_a_value.then(|| spelled(text, b'.', false)).flatten() else {
        return (seed.string(text), false);
    };
    let usual = match &value {
        Value::Boolean(value) => Some(view::of(if *value { b"true" } else { b"false" })),
        Value::Number(Number::Exact(decimal)) => short_decimal(decimal),
        Value::Date(_) => Some(view::of(text)),
        Value::Instant { nanos, .. } if nanos % time::DAY == 0 => {
            let date = time::show_date((nanos / time::DAY) as i64);
            (date.len() == 10).then(|| view::of(date.as_bytes()))
        }
        _ => None,
    };
    match usual {
        Some(usual) => (seed.short(usual), text.len() > view::INLINE || usual != view::of(text)),
        None => (seed.value(&value), !is_usual(text, &value)),
    }
}

/// Whether text too long for a view is in its value's one plainest form, so that two such cells are equal only if
/// their bytes are.
fn is_usual(text: &[u8], value: &Value) -> bool {
    let no_trailing_zero =
        |fraction: Option<&[u8]>| fraction.is_none_or(|digits| matches!(digits.last(), Some(b'1'..=b'9')));
    match value {
        Value::Instant { utc: false, .. } => {
            text.len() >= 19 && text[10] == b' ' && no_trailing_zero(text.get(20..)) && text.get(19) != Some(&b',')
        }
        Value::Number(Number::Exact(_)) => {
            let digits = text.strip_prefix(b"-").unwrap_or(text);
            let point = digits.iter().position(|byte| !byte.is_ascii_digit());
            point.is_none_or(|at| at > 0 && digits[at] == b'.' && digits[at + 1..].iter().all(u8::is_ascii_digit))
                && no_trailing_zero(point.map(|at| &digits[at..]))
        }
        _ => false,
    }
}

/// The view of a decimal's plain digits, if they fit in one.
fn short_decimal(decimal: &Decimal) -> Option<u128> {
    let Decimal::Small { digits, exponent: exponent @ -11..=11 } = decimal.reduced() else { return None };
    let mut left = u64::try_from(digits.unsigned_abs()).ok()?.checked_mul(10u64.pow(exponent.max(0) as u32))?;
    let (mut text, mut length, places) = (0u128, 0, -exponent.min(0));
    let mut prepend = |byte: u8| (text, length) = (text << 8 | u128::from(byte), length + 1);
    let mut written = 0;
    while left > 0 || written <= places {
        if written == places && places > 0 {
            prepend(b'.');
        }
        prepend(b'0' + (left % 10) as u8);
        (left, written) = (left / 10, written + 1);
    }
    if digits < 0 {
        prepend(b'-');
    }
    (length <= view::INLINE).then_some(text << 32 | length as u128)
}
