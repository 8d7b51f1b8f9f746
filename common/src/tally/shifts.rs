//! How far the numbers or times of one cause moved, in bounded memory.

use serde::{Deserialize, Serialize};
use shardiff_values::rule::Shift;

/// Leaves a float's sign, exponent and first three bits of mantissa: bins about a tenth wide.
const BIN_SHIFT: u32 = 49;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shifts {
    /// How many of the shifts are of times.
    pub times: u64,
    /// Target minus source.
    pub by: Spread,
    /// Target over source.
    pub ratio: Spread,
}

/// A histogram whose bins know their least and greatest value, so that one repeated value is known exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread(Vec<Bin>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Bin {
    number: u16,
    count: u64,
    low: f64,
    high: f64,
}

impl Bin {
    fn furthest(&self) -> f64 {
        if self.low < 0.0 { self.low } else { self.high }
    }
}

impl Shifts {
    #[inline]
    pub fn add(&mut self, shift: Shift) {
        self.times += u64::from(shift.time);
        self.by.add(shift.by);
        self.ratio.add(shift.ratio);
    }

    pub fn merge(&mut self, other: Self) {
        self.times += other.times;
        other.by.0.into_iter().for_each(|bin| self.by.fill(bin));
        other.ratio.0.into_iter().for_each(|bin| self.ratio.fill(bin));
    }
}

impl Spread {
    #[inline]
    fn add(&mut self, value: f64) {
        // Round numbers such as 1 or 10 lie in the middle of a bin, where a float's last bit cannot push them out.
        let number = (value.to_bits().wrapping_add(1 << (BIN_SHIFT - 2)) >> BIN_SHIFT) as u16;
        if value.is_finite() {
            self.fill(Bin { number, count: 1, low: value, high: value });
        }
    }

    #[inline]
    fn fill(&mut self, bin: Bin) {
        match self.0.binary_search_by_key(&bin.number, |known| known.number) {
            Ok(at) => {
                let known = &mut self.0[at];
                *known = Bin {
                    count: known.count + bin.count,
                    low: known.low.min(bin.low),
                    high: known.high.max(bin.high),
                    ..bin
                };
            }
            Err(at) => self.0.insert(at, bin),
        }
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|bin| bin.count).sum()
    }

    /// The value furthest from zero.
    pub fn largest(&self) -> f64 {
        self.0.iter().map(Bin::furthest).max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0)
    }

    /// A value from the bin that holds the median size.
    pub fn usual(&self) -> f64 {
        let (mut bins, mut below, half) = (self.0.clone(), 0, self.count().div_ceil(2));
        bins.sort_by(|a, b| a.furthest().abs().total_cmp(&b.furthest().abs()));
        let median = bins.iter().find(|bin| {
            below += bin.count;
            below >= half
        });
        median.map_or(0.0, Bin::furthest)
    }

    /// The commonest value and its count, if it has a bin to itself, give or take the noise of float arithmetic.
    pub fn commonest(&self) -> Option<(f64, u64)> {
        let bin = self.0.iter().max_by_key(|bin| bin.count)?;
        (bin.high - bin.low <= bin.furthest().abs() * 1e-7).then(|| (bin.furthest(), bin.count))
    }
}
