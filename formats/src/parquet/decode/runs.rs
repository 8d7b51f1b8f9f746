//! The mix of repeated and bit-packed runs in which levels, dictionary indices and booleans are stored.

use super::bits::unpack;
use super::{damaged, short_page, stray_level, varint};
use arrow_buffer::bit_chunk_iterator::UnalignedBitChunk;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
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

    #[inline(always)]
    fn refill(&mut self) -> Result<()> {
        while self.left == 0 {
            let mut rest = &self.data[self.next..];
            let header = varint(&mut rest).and_then(|header| u32::try_from(header).ok()).ok_or_else(short_page)?;
            let (start, count) = (self.data.len() - rest.len(), (header >> 1) as usize);
            if header & 1 == 0 {
                let value = rest.get(..self.width.div_ceil(8)).ok_or_else(short_page)?;
                self.run = Run::Repeat(match *value {
                    [byte] => byte.into(),
                    _ => value.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte)),
                });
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

    /// The next `count` values, which are one bit wide. Packed ones are already laid out as Arrow's bits are.
    pub fn read_bits(&mut self, count: usize) -> Result<BooleanBuffer> {
        let mut bits = BooleanBufferBuilder::new(count);
        while bits.len() < count {
            self.refill()?;
            let step = self.left.min(count - bits.len());
            match self.run {
                Run::Repeat(value @ 0..=1) => bits.append_n(step, value == 1),
                Run::Repeat(_) => return Err(stray_level()),
                Run::Packed { start, done } => bits.append_packed_range(done..done + step, &self.data[start..]),
            }
            self.advance(step);
        }
        Ok(bits.finish())
    }

    /// Skips `count` values, and says how many of them were `value`.
    pub fn tally(&mut self, value: u32, mut count: usize) -> Result<usize> {
        if self.skip_all(value, count)? {
            return Ok(count);
        }
        if (self.width, value) == (1, 1) {
            return self.tally_bits(count);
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

    fn tally_bits(&mut self, mut count: usize) -> Result<usize> {
        let mut found = 0;
        while count > 0 {
            self.refill()?;
            let step = self.left.min(count);
            found += match self.run {
                Run::Repeat(value) => step * usize::from(value == 1),
                Run::Packed { start, done } => UnalignedBitChunk::new(&self.data[start..], done, step).count_ones(),
            };
            self.advance(step);
            count -= step;
        }
        Ok(found)
    }
}

/// Summing in 32 bits keeps the loop in vector registers, and a page has fewer than 2^31 levels.
pub fn occurrences(levels: &[u32], value: u32) -> usize {
    levels.iter().map(|&level| u32::from(level == value)).sum::<u32>() as usize
}
