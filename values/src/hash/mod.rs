//! Hashes of canonical forms. Cells that are equal under a [`Rule`](crate::rule::Rule) hash equal, on every machine.
//!
//! A row's hash is the wrapping sum of its cells' hashes, each under its column's seed. So columns can be hashed in
//! any order, and a cell's hash can be taken out again.
//!
//! A sum is sound only if no change to a cell moves its hash by an amount that can be foreseen. A value of up to 128
//! bits is therefore hashed by pair-multiply-shift (Thorup, "High Speed Hashing for Integers and Strings"), which is
//! strongly universal: for any two values, every difference between their hashes has a chance of 2⁻⁶⁴. That family
//! is linear, so hashes under *one* seed are never added up without [`mix`]. Longer strings go through XXH3.

mod column;
mod spelling;
#[cfg(test)]
mod tests;
mod variant;
mod view;

use crate::value::{Decimal, Number, Value};
use std::hint::select_unpredictable as select;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// For the provenance. A change to any hash needs a new name here, and new golden values in the tests.
pub const ALGORITHM: &str = "shardiff-2 (multiply-shift and XXH3, 96-bit keys, 64-bit rows)";

/// SplitMix64's finalizer: a bijection in which each bit of the input flips half of the output.
#[inline(always)]
pub fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Each kind of value has its own seed, so that equal bits of two kinds do not collide.
#[derive(Clone, Copy)]
enum Tag {
    Null,
    JsonNull,
    Boolean,
    Integer,
    Decimal,
    Float,
    String,
    Unread,
    Quoted,
    Uuid,
    Date,
    Instant,
    Time,
    Duration,
    Interval,
    List,
    Object,
    Map,
}

/// The hash function of one column.
#[derive(Clone, Copy)]
pub struct Seed {
    /// For each half of the hash: a key for each 32 bits of a value, and one to add.
    halves: [[u64; 5]; 2],
    tags: [u64; Tag::Map as usize + 1],
}

#[inline(always)]
fn product(word: u64, first: u64, second: u64) -> u64 {
    first.wrapping_add(word >> 32).wrapping_mul(second.wrapping_add(word & 0xffff_ffff))
}

impl Seed {
    /// The `number`th function of a run.
    pub fn new(run: u64, number: u64) -> Self {
        let mut state = mix(mix(run) ^ number);
        let mut next = || {
            state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
            mix(state)
        };
        Self { halves: [[(); 5]; 2].map(|keys| keys.map(|()| next())), tags: std::array::from_fn(|_| next()) }
    }

    /// Only the top 32 bits of each half's sum are uniform.
    #[inline(always)]
    fn join(&self, tag: Tag, sum: impl Fn(&[u64; 5]) -> u64) -> u64 {
        let [low, high] = &self.halves;
        let (low, high) = (sum(low).wrapping_add(low[4]), sum(high).wrapping_add(high[4]));
        (low >> 32 | high & !0xffff_ffff).wrapping_add(self.tags[tag as usize])
    }

    #[inline(always)]
    fn word(&self, tag: Tag, word: u64) -> u64 {
        self.join(
            tag,
            #[inline(always)]
            |keys| product(word, keys[0], keys[1]),
        )
    }

    #[inline(always)]
    fn wide(&self, tag: Tag, wide: u128) -> u64 {
        self.words(tag, [wide as u64, (wide >> 64) as u64])
    }

    #[inline(always)]
    fn words(&self, tag: Tag, [low, high]: [u64; 2]) -> u64 {
        self.join(
            tag,
            #[inline(always)]
            |keys| product(low, keys[0], keys[1]).wrapping_add(product(high, keys[2], keys[3])),
        )
    }

    /// For two parts of a nested value. It is not linear, so these may be chained and added up.
    #[inline(always)]
    fn pair(&self, tag: Tag, low: u64, high: u64) -> u64 {
        mix(self.wide(tag, u128::from(high) << 64 | u128::from(low)))
    }

    #[inline(always)]
    fn null(&self) -> u64 {
        self.word(Tag::Null, 0)
    }

    #[inline(always)]
    fn integer(&self, value: i64) -> u64 {
        self.word(Tag::Integer, value as u64)
    }

    #[inline(always)]
    fn float(&self, value: f64) -> u64 {
        // Adding zero turns -0 into 0.
        self.word(Tag::Float, if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() })
    }

    #[inline]
    fn decimal(&self, decimal: &Decimal) -> u64 {
        let reduced = decimal.reduced();
        match reduced {
            Decimal::Small { exponent: 0.., .. } if let Some(Ok(whole)) = reduced.whole().map(i64::try_from) => {
                self.integer(whole)
            }
            Decimal::Small { digits, exponent } if let Ok(digits) = i64::try_from(digits) => {
                self.wide(Tag::Decimal, (exponent as u128) << 64 | u128::from(digits as u64))
            }
            Decimal::Small { digits, exponent } => {
                self.pair(Tag::Decimal, self.wide(Tag::Decimal, digits as u128), exponent as u64)
            }
            Decimal::Big(_) => self.word(Tag::Decimal, self.string(reduced.to_string().as_bytes())),
        }
    }

    /// [`Seed::decimal`] with no branch or division, for up to seven `places`.
    #[inline(always)]
    fn short_decimal(&self, digits: i64, mut places: u64) -> u64 {
        /// The inverse of 5 modulo 2⁶⁴.
        const FIFTH: u64 = 0xcccc_cccc_cccc_cccd;
        let mut size = digits.unsigned_abs();
        for zeros in [4, 2, 1] {
            // Only a multiple of the power comes out so small, and it comes out as the quotient.
            let quotient = size.wrapping_mul(FIFTH.wrapping_pow(zeros)).rotate_right(zeros);
            let divides = (quotient <= u64::MAX / 10u64.pow(zeros)) & (places >= zeros.into());
            (size, places) = (select(divides, quotient, size), places - select(divides, zeros.into(), 0));
        }
        let digits = select(digits < 0, size.wrapping_neg(), size);
        let fraction = self.words(Tag::Decimal, [digits, places.wrapping_neg()]);
        select(places == 0, self.integer(digits as i64), fraction)
    }

    /// A string that fits in an Arrow view is hashed as that view, which a column gives without a copy or a branch.
    #[inline(always)]
    fn string(&self, bytes: &[u8]) -> u64 {
        if bytes.len() <= view::INLINE { self.short(view::of(bytes)) } else { self.long(bytes) }
    }

    #[inline(always)]
    fn short(&self, view: u128) -> u64 {
        self.wide(Tag::String, view)
    }

    /// For bytes that are not a value, or are too many for a view.
    #[inline]
    pub fn long(&self, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, self.tags[Tag::String as usize])
    }

    #[inline(always)]
    fn instant(&self, nanos: i128) -> u64 {
        self.wide(Tag::Instant, nanos as u128)
    }

    #[inline]
    fn list(&self, items: impl Iterator<Item = u64>) -> u64 {
        items.fold(self.word(Tag::List, 0), |sum, item| self.pair(Tag::List, sum, item))
    }

    /// A key is mixed with its value before the sum, so that two keys cannot trade values unseen.
    #[inline]
    fn entries(&self, tag: Tag, entries: impl Iterator<Item = (u64, u64)>) -> u64 {
        self.word(tag, entries.fold(0, |sum, (key, value)| sum.wrapping_add(self.pair(tag, key, value))))
    }

    /// The hash of a canonical form.
    pub fn value(&self, value: &Value) -> u64 {
        match value {
            Value::Null => self.null(),
            Value::JsonNull => self.word(Tag::JsonNull, 0),
            Value::Boolean(value) => self.word(Tag::Boolean, u64::from(*value)),
            Value::Number(Number::Exact(decimal)) => self.decimal(decimal),
            Value::Number(Number::Float { value, .. }) => self.float(*value),
            Value::String(bytes) => self.string(bytes),
            Value::Unread(bytes) => self.word(Tag::Unread, self.string(bytes)),
            Value::Quoted(inner) => self.word(Tag::Quoted, self.value(inner)),
            Value::Uuid(bytes) => self.wide(Tag::Uuid, u128::from_le_bytes(*bytes)),
            Value::Date(day) => self.word(Tag::Date, *day as u64),
            Value::Instant { nanos, .. } => self.instant(*nanos),
            Value::Time(nanos) => self.wide(Tag::Time, *nanos as u128),
            Value::Duration(nanos) => self.wide(Tag::Duration, *nanos as u128),
            Value::Interval { months, days, nanos } => {
                let calendar = u64::from(*months as u32) << 32 | u64::from(*days as u32);
                self.pair(Tag::Interval, calendar, self.wide(Tag::Interval, *nanos as u128))
            }
            Value::List(items) => self.list(items.iter().map(|item| self.value(item))),
            Value::Object(members) => {
                self.entries(Tag::Object, members.iter().map(|(key, value)| (self.string(key), self.value(value))))
            }
            Value::Map(entries) => self.entries(Tag::Map, entries.iter().map(|(k, v)| (self.value(k), self.value(v)))),
        }
    }
}
