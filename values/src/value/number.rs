//! Numbers: exact decimals of any size, floats, and the reading of both from text.

use crate::limits;
use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    Exact(Decimal),
    /// A float of `bits` bits, widened. The width decides its shortest decimal.
    Float {
        value: f64,
        bits: u8,
    },
}

/// `digits × 10^exponent`. It keeps its trailing zeros, for display, until it is [`Decimal::reduced`].
/// Equality and order are by value.
#[derive(Clone, Debug)]
pub enum Decimal {
    Small { digits: i128, exponent: i32 },
    Big(Box<BigDecimal>),
}

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut n = 1;
    while n < 39 {
        powers[n] = powers[n - 1] * 10;
        n += 1;
    }
    powers
};

/// `digits × 10^by`, unless that overflows.
#[inline]
fn shifted(digits: i128, by: i32) -> Option<i128> {
    if by == 0 { Some(digits) } else { digits.checked_mul(*POWERS.get(by as usize)?) }
}

impl Decimal {
    #[inline]
    pub fn new(digits: i128, exponent: i32) -> Self {
        Decimal::Small { digits, exponent }
    }

    /// From big-endian two's complement, as Parquet and Avro store it.
    pub fn from_be_bytes(bytes: &[u8], scale: i32) -> Self {
        Self::from_big(BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale.into()))
    }

    fn from_big(big: BigDecimal) -> Self {
        let (digits, scale) = big.as_bigint_and_scale();
        match digits.to_i128() {
            Some(digits) => Self::new(digits, -scale as i32),
            None => Decimal::Big(Box::new(big)),
        }
    }

    fn big(&self) -> BigDecimal {
        match self {
            Decimal::Small { digits, exponent } => BigDecimal::new((*digits).into(), (-exponent).into()),
            Decimal::Big(big) => (**big).clone(),
        }
    }

    /// The one representation of this value: no trailing zero in `digits`, and `Small` if that can hold it.
    #[inline]
    pub fn reduced(&self) -> Self {
        match *self {
            Decimal::Small { digits: 0, .. } => Self::new(0, 0),
            Decimal::Small { mut digits, mut exponent } => {
                // Division is many times quicker in 64 bits.
                if let Ok(mut short) = i64::try_from(digits) {
                    while short % 10 == 0 {
                        (short, exponent) = (short / 10, exponent + 1);
                    }
                    return Self::new(short.into(), exponent);
                }
                while digits % 10 == 0 {
                    (digits, exponent) = (digits / 10, exponent + 1);
                }
                Self::new(digits, exponent)
            }
            Decimal::Big(ref big) => Self::from_big(big.normalized()),
        }
    }

    /// The power of ten of the last digit.
    pub fn exponent(&self) -> i32 {
        match self {
            Decimal::Small { exponent, .. } => *exponent,
            Decimal::Big(big) => -big.fractional_digit_count() as i32,
        }
    }

    /// This value times `10^by`.
    pub fn scaled(&self, by: i32) -> Self {
        match self {
            Decimal::Small { digits, exponent } => Self::new(*digits, exponent + by),
            Decimal::Big(big) => {
                let (digits, scale) = big.as_bigint_and_exponent();
                Decimal::Big(Box::new(BigDecimal::new(digits, scale - i64::from(by))))
            }
        }
    }

    /// The value as an integer, if it is one and fits.
    #[inline]
    pub fn whole(&self) -> Option<i128> {
        match self {
            Decimal::Small { digits, exponent: 0 } => Some(*digits),
            _ => match self.reduced() {
                Decimal::Small { digits, exponent: exponent @ 0.. } => shifted(digits, exponent),
                _ => None,
            },
        }
    }

    /// The digits at `scale` as 32 bytes of little-endian two's complement, if nothing is lost.
    pub fn to_le_bytes(&self, scale: i32) -> Option<[u8; 32]> {
        let scaled = self.scaled(scale).big();
        let digits = scaled.is_integer().then(|| scaled.with_scale(0).into_bigint_and_scale().0)?;
        let mut bytes = [if digits.sign() == Sign::Minus { 0xff } else { 0 }; 32];
        let low = digits.to_signed_bytes_le();
        bytes.get_mut(..low.len())?.copy_from_slice(&low);
        Some(bytes)
    }

    #[inline]
    fn aligned(&self, other: &Self) -> Option<(i128, i128, i32)> {
        let (&Decimal::Small { digits: a, exponent: x }, &Decimal::Small { digits: b, exponent: y }) = (self, other)
        else {
            return None;
        };
        let low = x.min(y);
        Some((shifted(a, x - low)?, shifted(b, y - low)?, low))
    }

    pub fn minus(&self, other: &Self) -> Self {
        let small = self.aligned(other).and_then(|(a, b, exponent)| Some(Self::new(a.checked_sub(b)?, exponent)));
        small.unwrap_or_else(|| Self::from_big(self.big() - other.big()))
    }

    pub fn plus(&self, other: &Self) -> Self {
        let small = self.aligned(other).and_then(|(a, b, exponent)| Some(Self::new(a.checked_add(b)?, exponent)));
        small.unwrap_or_else(|| Self::from_big(self.big() + other.big()))
    }

    pub fn times(&self, other: &Self) -> Self {
        if let (Decimal::Small { digits: a, exponent: x }, Decimal::Small { digits: b, exponent: y }) = (self, other)
            && let Some(digits) = a.checked_mul(*b)
        {
            return Self::new(digits, x + y);
        }
        Self::from_big(self.big() * other.big())
    }

    pub fn abs(&self) -> Self {
        match *self {
            Decimal::Small { digits, exponent } if digits != i128::MIN => Self::new(digits.abs(), exponent),
            _ => Self::from_big(self.big().abs()),
        }
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Decimal::Small { digits: 0, .. })
    }

    /// To `decimals` places, ties away from zero.
    pub fn round(&self, decimals: i32) -> Self {
        self.shorten(decimals, RoundingMode::HalfUp)
    }

    /// To `decimals` places, ties to the even digit.
    pub fn round_to_even(&self, decimals: i32) -> Self {
        self.shorten(decimals, RoundingMode::HalfEven)
    }

    /// To `decimals` places, toward zero.
    pub fn cut(&self, decimals: i32) -> Self {
        self.shorten(decimals, RoundingMode::Down)
    }

    fn shorten(&self, decimals: i32, mode: RoundingMode) -> Self {
        let dropped = -decimals - self.exponent();
        match *self {
            _ if dropped <= 0 => self.clone(),
            Decimal::Small { digits, .. } if dropped < 38 => {
                let unit = POWERS[dropped as usize];
                let kept = digits / unit;
                let up = match ((digits - kept * unit).abs() * 2).cmp(&unit) {
                    _ if mode == RoundingMode::Down => false,
                    Ordering::Equal => mode == RoundingMode::HalfUp || kept % 2 != 0,
                    order => order.is_gt(),
                };
                Self::new(kept + if up { digits.signum() } else { 0 }, -decimals)
            }
            _ => Self::from_big(self.big().with_scale_round(decimals.into(), mode)),
        }
    }

    /// The nearest double.
    #[inline]
    pub fn to_f64(&self) -> f64 {
        match *self {
            // Both operands are exact doubles, so the one division rounds correctly.
            Decimal::Small { digits, exponent: exponent @ -18..=0 } if digits.unsigned_abs() < 1 << 53 => {
                digits as i64 as f64 / POWERS[-exponent as usize] as i64 as f64
            }
            _ => self.scientific().parse().unwrap_or(f64::NAN),
        }
    }

    /// The nearest float of `bits` bits, widened.
    pub fn to_float(&self, bits: u8) -> f64 {
        match bits {
            16 => half::f16::from_f64(self.to_f64()).to_f64(),
            32 => self.scientific().parse::<f32>().map_or(f64::NAN, f64::from),
            _ => self.to_f64(),
        }
    }

    fn digit_text(&self) -> String {
        match self {
            Decimal::Small { digits, .. } => itoa::Buffer::new().format(*digits).to_owned(),
            Decimal::Big(big) => big.as_bigint_and_scale().0.to_string(),
        }
    }

    fn scientific(&self) -> String {
        format!("{}e{}", self.digit_text(), self.exponent())
    }

    /// How many digits it was written with, leading zeros apart.
    pub fn precision(&self) -> usize {
        match self {
            Decimal::Small { digits, .. } => digits.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1,
            Decimal::Big(big) => big.digits() as usize,
        }
    }

    /// Reads `-12`, `+1.50`, `.25`, `5.` or `1e-7`. `007` is read only with `leading_zeros`.
    pub fn parse(text: &[u8], point: u8, leading_zeros: bool) -> Option<Self> {
        fn digits(text: &[u8]) -> (&[u8], &[u8]) {
            text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
        }
        let negative = text.first() == Some(&b'-');
        let (whole, rest) = digits(&text[usize::from(negative || text.first() == Some(&b'+'))..]);
        let (fraction, rest) = if rest.first() == Some(&point) { digits(&rest[1..]) } else { (&rest[..0], rest) };
        if whole.len() + fraction.len() == 0 || (!leading_zeros && whole.len() > 1 && whole[0] == b'0') {
            return None;
        }
        let power = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] => std::str::from_utf8(power).ok()?.parse::<i32>().ok()?,
            _ => return None,
        };
        if !(-limits::EXPONENT..=limits::EXPONENT).contains(&power) {
            return None;
        }
        let exponent = power - i32::try_from(fraction.len()).ok()?;
        let all = whole.iter().chain(fraction);
        let digits = match whole.len() + fraction.len() {
            ..=18 => all.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')).into(),
            19..=38 => all.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0')),
            // PostgreSQL's largest number has 147,455 digits. Reading is quadratic, so longer text stays text.
            39..=150_000 => {
                let digits = BigInt::parse_bytes(&[whole, fraction].concat(), 10)?;
                return Some(Self::from_big(BigDecimal::new(
                    if negative { -digits } else { digits },
                    (-exponent).into(),
                )));
            }
            _ => return None,
        };
        Some(Self::new(if negative { -digits } else { digits }, exponent))
    }

    /// A double's shortest decimal in millionths, if it has at most six decimals and fifteen digits.
    #[inline(always)]
    pub fn millionths(value: f64) -> Option<i64> {
        // Two decimals of at most 15 digits never read as one double, so one that reads back is the shortest.
        let guess = (value * 1e6 + 0.5f64.copysign(value)) as i64;
        (value.abs() < 1e9 && guess as f64 / 1e6 == value).then_some(guess)
    }

    /// The shortest decimal that reads back as this finite float of `bits` bits.
    #[inline]
    pub fn shortest(value: f64, bits: u8) -> Self {
        if let (64, Some(millionths)) = (bits, Self::millionths(value)) {
            return Self::new(millionths.into(), -6).reduced();
        }
        let read = |text: &str| Self::parse(text.as_bytes(), b'.', false).unwrap_or(Self::new(0, 0)).reduced();
        match bits {
            16 => (0..5)
                .map(|digits| read(&format!("{value:.digits$e}")))
                .find(|decimal| decimal.to_float(16) == value)
                .unwrap_or_else(|| Self::shortest(value, 32)),
            32 => read(zmij::Buffer::new().format_finite(value as f32)),
            _ => read(zmij::Buffer::new().format_finite(value)),
        }
    }

    /// What a finite float stands for against an integer or decimal: itself if whole, else its shortest decimal.
    #[inline]
    pub fn of_float(value: f64, bits: u8) -> Self {
        if value as i64 as f64 == value && value.abs() < 9e18 {
            Self::new((value as i64).into(), 0)
        } else if value.abs() >= 9e18 {
            BigDecimal::try_from(value).map_or(Self::new(0, 0), Self::from_big)
        } else {
            Self::shortest(value, bits)
        }
    }

    /// The nearest float, if printing it (shortest, or to as many digits) gives this decimal back.
    pub fn as_float(&self, bits: u8) -> Option<f64> {
        let value = self.to_float(bits);
        let precision = self.precision();
        let always_kept = bits == 64 && precision <= 15 && value.is_normal();
        let printed = || {
            let exact = Self::from_big(BigDecimal::try_from(value).ok()?);
            Some(exact.round(-self.exponent()) == *self || exact.round_to_even(-self.exponent()) == *self)
        };
        let reads = value.is_finite()
            && (always_kept || Self::shortest(value, bits) == *self || (value != 0.0 && printed() == Some(true)));
        reads.then_some(value)
    }
}

impl PartialEq for Decimal {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.aligned(other).map_or_else(|| self.big().cmp(&other.big()), |(a, b, _)| a.cmp(&b))
    }
}

/// Plain digits, or an exponent where those would need more than 80 zeros.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.digit_text();
        let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
        match self.exponent() {
            0.. if self.is_zero() => f.write_str("0"),
            zeros @ 0..=80 => write!(f, "{text}{}", "0".repeat(zeros as usize)),
            exponent if exponent < 0 && -exponent as usize <= digits.len() + 80 => {
                let places = -exponent as usize;
                let padded = format!("{}{digits}", "0".repeat((places + 1).saturating_sub(digits.len())));
                let (whole, fraction) = padded.split_at(padded.len() - places);
                write!(f, "{sign}{whole}.{fraction}")
            }
            _ => f.write_str(&self.scientific()),
        }
    }
}

impl Number {
    #[inline]
    pub fn int(value: impl Into<i128>) -> Self {
        Number::Exact(Decimal::new(value.into(), 0))
    }

    #[inline]
    pub fn double(value: f64) -> Self {
        Number::Float { value, bits: 64 }
    }

    /// A decimal as [`Decimal::parse`] reads it, or `NaN`, `inf` or `Infinity`, signed and in any case.
    pub fn parse(text: &[u8], point: u8, leading_zeros: bool) -> Option<Self> {
        Decimal::parse(text, point, leading_zeros).map(Number::Exact).or_else(|| {
            let word = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
            if word.eq_ignore_ascii_case(b"nan") {
                return Some(Self::double(f64::NAN));
            }
            let infinite = word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"infinity");
            infinite.then(|| Self::double(if text[0] == b'-' { f64::NEG_INFINITY } else { f64::INFINITY }))
        })
    }

    /// For tolerances, rounding and causes: a float's shortest decimal. None for NaN and the infinities.
    #[inline]
    pub fn decimal(&self) -> Option<Decimal> {
        match *self {
            Number::Exact(ref decimal) => Some(decimal.clone()),
            Number::Float { value, bits } => value.is_finite().then(|| Decimal::shortest(value, bits)),
        }
    }

    /// For comparing with integers and decimals. Only NaN and the infinities stay floats.
    #[inline]
    pub fn exact(self) -> Self {
        match self {
            Number::Float { value, bits } if value.is_finite() => Number::Exact(Decimal::of_float(value, bits)),
            other => other,
        }
    }

    #[inline]
    pub fn to_f64(&self) -> f64 {
        match self {
            Number::Exact(decimal) => decimal.to_f64(),
            Number::Float { value, .. } => *value,
        }
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Number::Float { value, .. } if value.is_nan())
    }

    /// The order of `--where`: by value, with NaN above every number.
    pub fn order(&self, other: &Self) -> Ordering {
        let floats = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
        if let (Number::Float { value: a, .. }, Number::Float { value: b, .. }) = (self, other) {
            return floats(*a, *b);
        }
        match (self.clone().exact(), other.clone().exact()) {
            (Number::Exact(a), Number::Exact(b)) => a.cmp(&b),
            (Number::Float { value, .. }, _) => floats(value, 0.0),
            (_, Number::Float { value, .. }) => floats(0.0, value),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Number::Exact(ref decimal) => decimal.fmt(f),
            Number::Float { value, bits: 16 } if value.is_finite() => Decimal::shortest(value, 16).fmt(f),
            Number::Float { value, bits: 32 } => f.write_str(zmij::Buffer::new().format(value as f32)),
            Number::Float { value, .. } => f.write_str(zmij::Buffer::new().format(value)),
        }
    }
}

impl serde::Serialize for Decimal {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Decimal {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(from)?.as_bytes(), b'.', true).ok_or(serde::de::Error::custom("not a decimal"))
    }
}
