//! The mix of repeated and bit-packed runs in which levels, dictionary indices and booleans are stored.

use super::{damaged, short_page, varint};
use bytes::Bytes;
use shardiff_common::Result;

#[derive(Clone, Copy)]
enum Run {
    Repeat(u32),
    /// The run begins at this byte, and this many of its values were read.
    Packed {
        start: usize,
        done: usize,
    },
}

#[derive(Clone)]
pub struct Runs {
    data: Bytes,
    width: usize,
    /// Where the next run's header is.
    next: usize,
    run: Run,
    /// Values left in the run.
    left: usize,
}

impl Runs {
    pub fn new(data: Bytes, width: u32) -> Result<Self> {
        if width > 32 {
            return Err(damaged("a page's values are wider than 32 bits"));
        }
        Ok(Self { data, width: width as usize, next: 0, run: Run::Repeat(0), left: 0 })
    }

    /// Levels from 0 to `highest`.
    pub fn levels(data: Bytes, highest: u32) -> Result<Self> {
        Self::new(data, u32::BITS - highest.leading_zeros())
    }

    /// Bare bits, with no header.
    pub fn bits(data: Bytes) -> Self {
        Self { width: 1, next: data.len(), run: Run::Packed { start: 0, done: 0 }, left: data.len() * 8, data }
    }

    #[inline]
    fn refill(&mut self) -> Result<()> {
        while self.left == 0 {
            let mut rest = &self.data[self.next..];
            let header = varint(&mut rest).and_then(|header| u32::try_from(header).ok()).ok_or_else(short_page)?;
            let (start, count) = (self.data.len() - rest.len(), (header >> 1) as usize);
            if header & 1 == 0 {
                let value = rest.get(..self.width.div_ceil(8)).ok_or_else(short_page)?;
                self.run = Run::Repeat(value.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte)));
                (self.left, self.next) = (count, start + value.len());
            } else if count * self.width <= rest.len() {
                (self.run, self.left) = (Run::Packed { start, done: 0 }, count * 8);
                self.next = start + count * self.width;
            } else {
                // Some writers leave out the padding of the last run.
                (self.run, self.left) = (Run::Packed { start, done: 0 }, rest.len() * 8 / self.width);
                self.next = self.data.len();
            }
        }
        Ok(())
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.left -= count;
        if let Run::Packed { done, .. } = &mut self.run {
            *done += count;
        }
    }

    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            self.refill()?;
            let step = count.min(self.left);
            self.advance(step);
            count -= step;
        }
        Ok(())
    }

    /// Skips the next `count` values if one run says that they are all `value`.
    pub fn skip_all(&mut self, value: u32, count: usize) -> Result<bool> {
        if count > 0 {
            self.refill()?;
        }
        let all = count == 0 || (matches!(self.run, Run::Repeat(repeated) if repeated == value) && self.left >= count);
        if all {
            self.advance(count);
        }
        Ok(all)
    }

    /// Appends the next `count` values.
    pub fn read(&mut self, count: usize, out: &mut Vec<u32>) -> Result<()> {
        let from = out.len();
        out.resize(from + count, 0);
        self.fill(&mut out[from..])
    }

    pub fn fill(&mut self, mut out: &mut [u32]) -> Result<()> {
        while !out.is_empty() {
            self.refill()?;
            let (now, later) = out.split_at_mut(out.len().min(self.left));
            match self.run {
                Run::Repeat(value) => now.fill(value),
                Run::Packed { start, done } => unpack(&self.data[start..], self.width, done, now),
            }
            self.advance(now.len());
            out = later;
        }
        Ok(())
    }

    /// Skips `count` values, and says how many of them were `value`.
    pub fn tally(&mut self, value: u32, mut count: usize) -> Result<usize> {
        if self.skip_all(value, count)? {
            return Ok(count);
        }
        let (mut found, mut block) = (0, [0; 512]);
        while count > 0 {
            let block = &mut block[..count.min(512)];
            self.fill(block)?;
            found += occurrences(block, value);
            count -= block.len();
        }
        Ok(found)
    }
}

/// Summing in 32 bits keeps the loop in vector registers, and a page has fewer than 2^31 levels.
pub fn occurrences(levels: &[u32], value: u32) -> usize {
    levels.iter().map(|&level| u32::from(level == value)).sum::<u32>() as usize
}

/// The `width` bits (at most 64) from bit `at` on. Bits past the end are zero.
#[inline]
pub fn bits_at(data: &[u8], at: usize, width: usize) -> u64 {
    let rest = data.get(at / 8..).unwrap_or_default();
    let window = match rest.first_chunk() {
        Some(window) => u128::from_le_bytes(*window),
        None => rest.iter().rfold(0, |number, &byte| number << 8 | u128::from(byte)),
    };
    (window >> (at % 8) & ((1 << width) - 1)) as u64
}

/// Fills `out` with the packed values from number `from` on.
#[inline]
fn unpack(data: &[u8], width: usize, from: usize, out: &mut [u32]) {
    let singly = |from: usize, out: &mut [u32]| {
        out.iter_mut().zip(from..).for_each(|(value, at)| *value = bits_at(data, at * width, width) as u32);
    };
    let (head, rest) = out.split_at_mut((from.next_multiple_of(8) - from).min(out.len()));
    singly(from, head);
    let from = from + head.len();
    let (aligned, groups) = (&data[from / 8 * width..], rest.as_chunks_mut().0);
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(aligned, groups),)*
                _ => 0,
            }
        };
    }
    let done = 8 * by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
    singly(from + done, &mut rest[done..]);
}

/// Unpacks groups of eight for as long as whole words can be loaded, and returns how many.
fn unpack_groups<const WIDTH: usize>(data: &[u8], groups: &mut [[u32; 8]]) -> usize {
    for (done, group) in groups.iter_mut().enumerate() {
        let Some(bytes) = data.get(done * WIDTH..done * WIDTH + WIDTH + 4) else { return done };
        *group = std::array::from_fn(|at| {
            let word = bytes[at * WIDTH / 8..].first_chunk().map_or(0, |word| u32::from_le_bytes(*word));
            word >> (at * WIDTH % 8) & ((1 << WIDTH) - 1)
        });
    }
    groups.len()
}
