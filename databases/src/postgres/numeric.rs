//! The binary format of `numeric`, whose digits are in base 10,000:
//!
//! ```text
//! digits: u16 | weight of the first: i16 | sign: u16 | decimals shown: u16 | each digit: u16
//! ```

use super::codec::{Fault, Wire};
use arrow_buffer::i256;
use shardiff_values::value::Decimal;

pub enum Numeric<'a> {
    Finite { negative: bool, weight: i32, decimals: usize, digits: &'a [[u8; 2]] },
    Word(&'static str),
}

const NOT_FINITE: Fault = Fault::Misfit("NaN, which a decimal cannot");

impl<'a> Numeric<'a> {
    pub fn read(mut wire: Wire<'a>) -> Result<Self, Fault> {
        let mut short = || wire.take().map(u16::from_be_bytes);
        let (count, weight, sign, decimals) = (short()?, short()? as i16, short()?, short()?);
        let (digits, _) = wire.0.as_chunks();
        let are_digits =
            digits.len() == usize::from(count) && digits.iter().all(|digit| u16::from_be_bytes(*digit) < 10_000);
        match sign {
            0 | 0x4000 if are_digits => {
                Ok(Self::Finite { negative: sign != 0, weight: weight.into(), decimals: decimals.into(), digits })
            }
            0xC000 => Ok(Self::Word("NaN")),
            0xD000 => Ok(Self::Word("inf")),
            0xF000 => Ok(Self::Word("-inf")),
            _ => Err(Fault::Malformed),
        }
    }

    pub fn text(&self) -> Vec<u8> {
        let (negative, weight, decimals, digits) = match *self {
            Self::Word(word) => return word.into(),
            Self::Finite { negative, weight, decimals, digits } => (negative, weight, decimals, digits),
        };
        let group = |power: i32| {
            let digit = usize::try_from(weight - power).ok().and_then(|at| digits.get(at));
            let digit = digit.map_or(0, |digit| u16::from_be_bytes(*digit));
            [digit / 1000, digit / 100, digit / 10, digit].map(|part| b'0' + (part % 10) as u8)
        };
        let mut text = Vec::with_capacity(32);
        text.extend(negative.then_some(b'-'));
        text.extend((0..=weight).rev().flat_map(group).skip_while(|&digit| digit == b'0'));
        if text.len() == usize::from(negative) {
            text.push(b'0');
        }
        if decimals > 0 {
            text.push(b'.');
            text.extend((1..).flat_map(|n| group(-n)).take(decimals));
        }
        text
    }

    /// Its digits at `scale`.
    pub fn narrow(&self, scale: i8) -> Result<i128, Fault> {
        let Self::Finite { negative, weight, digits, .. } = *self else { return Err(NOT_FINITE) };
        if digits.len() > 9 {
            return self.broad(scale)?.to_i128().ok_or(Fault::Malformed);
        }
        let whole = digits.iter().fold(0, |sum, digit| sum * 10_000 + i128::from(u16::from_be_bytes(*digit)));
        let exponent = (weight + 1 - digits.len() as i32) * 4 + i32::from(scale);
        Decimal::new(if negative { -whole } else { whole }, exponent).whole().ok_or(Fault::Malformed)
    }

    pub fn broad(&self, scale: i8) -> Result<i256, Fault> {
        let decimal = Decimal::parse(&self.text(), b'.', false).ok_or(NOT_FINITE)?;
        decimal.to_le_bytes(scale.into()).map(i256::from_le_bytes).ok_or(Fault::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_become_text_and_decimals() {
        for (shorts, text, cents) in [
            (&[0, 0, 0, 2][..], "0.00", Some(0)),
            (&[3, 1, 0x4000, 2, 12, 3456, 7800], "-123456.78", Some(-12_345_678)),
            (&[1, 2, 0, 0, 5], "500000000", Some(50_000_000_000)),
            (&[1, 0xfffe, 0, 7, 120], "0.0000012", None),
            (&[0, 0, 0xC000, 0], "NaN", None),
        ] {
            let bytes: Vec<_> = shorts.iter().flat_map(|short: &u16| short.to_be_bytes()).collect();
            let numeric = Numeric::read(Wire(&bytes)).ok().unwrap();
            assert_eq!((numeric.text(), numeric.narrow(2).ok()), (text.into(), cents));
            assert_eq!(numeric.broad(2).ok(), cents.map(i256::from_i128));
        }
    }
}
