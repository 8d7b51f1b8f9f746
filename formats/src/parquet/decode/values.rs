//! The values of one page, plain or by dictionary.

use super::page::take_prefixed;
use super::runs::Runs;
use super::{Source, damaged, encodings, short_page};
use crate::parquet::schema::{Leaf, Physical};
use arrow_array::BinaryViewArray;
use arrow_array::builder::make_view;
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use bytes::Bytes;
use shardiff_common::Result;
use std::hint::select_unpredictable;

const PLAIN: i32 = 0;
const PLAIN_DICTIONARY: i32 = 2;
const RLE: i32 = 3;
const RLE_DICTIONARY: i32 = 8;

/// Stored values, by their bits.
pub enum Cells {
    /// BOOLEAN as 0 or 1, INT32 and FLOAT.
    Four(Vec<u32>),
    /// INT64 and DOUBLE.
    Eight(Vec<u64>),
    /// Big-endian integers of one width, up to 16 bytes, with their signs extended.
    Sixteen(Vec<u128>),
    /// Other byte arrays of both kinds, and INT96.
    Views(Views),
}

/// Arrow's views of strings that stay in their page. Buffer 0 is the dictionary's.
///
/// Only this file makes a view, always of bytes within the buffer that it names, which [`Views::finish`] relies on.
pub struct Views {
    views: Vec<u128>,
    buffers: Vec<Buffer>,
}

impl Views {
    pub fn finish(self, nulls: Option<NullBuffer>) -> BinaryViewArray {
        let Views { views, buffers } = self;
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == views.len()));
        if cfg!(debug_assertions) {
            return BinaryViewArray::new(views.into(), buffers, nulls);
        }
        // SAFETY: each view is zero, or was made by `view_plain` from a range that it checked against the buffer that
        // the view names, with inline padding cleared. Debug builds, and so all tests, have Arrow check that above.
        unsafe { BinaryViewArray::new_unchecked(views.into(), buffers.into(), nulls) }
    }
}

macro_rules! each {
    ($cells:expr, $values:ident => $work:expr) => {
        match $cells {
            Cells::Four($values) => $work,
            Cells::Eight($values) => $work,
            Cells::Sixteen($values) => $work,
            Cells::Views(Views { views: $values, .. }) => $work,
        }
    };
}

impl Cells {
    pub fn new(leaf: &Leaf) -> Self {
        match leaf.physical {
            _ if leaf.is_fixed_integer() => Cells::Sixteen(Vec::new()),
            Physical::Boolean | Physical::Int32 | Physical::Float => Cells::Four(Vec::new()),
            Physical::Int64 | Physical::Double => Cells::Eight(Vec::new()),
            _ => Cells::Views(Views { views: Vec::new(), buffers: vec![Buffer::default()] }),
        }
    }

    /// One value as statistics hold it: PLAIN, but with no length before a string.
    pub fn single(leaf: &Leaf, bytes: &[u8]) -> Result<Self> {
        if leaf.physical.width().is_some_and(|width| width != bytes.len()) {
            return Err(short_page());
        }
        let data = Bytes::copy_from_slice(bytes);
        let mut values = match leaf.physical {
            Physical::Boolean => Values::Bits(Runs::bits(data)),
            _ => Values::Plain { data, at: 0, width: Some(bytes.len()) },
        };
        let mut cells = Cells::new(leaf);
        values.read(1, None, &mut cells)?;
        Ok(cells)
    }

    pub fn len(&self) -> usize {
        each!(self, values => values.len())
    }

    /// Keeps the values at these places.
    pub fn keep(&mut self, places: &[u32]) {
        each!(self, values => *values = places.iter().map(|&at| values[at as usize]).collect());
    }

    /// Moves the values to the places of the set bits, of which there are as many, and puts zeros between.
    pub fn spread(&mut self, valid: &BooleanBuffer) {
        each!(self, values => {
            let mut spread = vec![0; valid.len()];
            let mut rest = &values[..];
            for (out, mut word) in spread.chunks_mut(64).zip(valid.bit_chunks().iter_padded()) {
                let now;
                (now, rest) = rest.split_at(word.count_ones() as usize);
                if now.len() == out.len() {
                    out.copy_from_slice(now);
                    continue;
                }
                for value in now {
                    out[word.trailing_zeros() as usize] = *value;
                    word &= word - 1;
                }
            }
            *values = spread;
        });
    }
}

pub struct Dictionary {
    /// Entries of 4 or 8 bytes are looked up here, where they lie.
    data: Bytes,
    /// Any others, as their [`Cells`] hold them.
    views: Vec<u128>,
    /// The most bytes in an entry.
    pub longest: usize,
}

impl Dictionary {
    pub fn new(source: &Source, leaf: &Leaf, encoding: i32, mut data: Bytes, count: usize) -> Result<Self> {
        let physical = leaf.physical;
        let least = count * physical.width().unwrap_or(4);
        if !matches!(encoding, PLAIN | PLAIN_DICTIONARY) || physical == Physical::Boolean || least > data.len() {
            return Err(damaged("a dictionary page does not decode"));
        }
        let mut views = Vec::new();
        if let Physical::Bytes | Physical::Fixed(_) | Physical::Int96 = physical {
            source.admit("a dictionary", data.len() + count * 16)?;
            if let Some(width) = physical.width().filter(|_| leaf.is_fixed_integer()) {
                integers(&data, &mut 0, width, count, &mut views)?;
                return Ok(Self { data: Bytes::new(), views, longest: 0 });
            }
            view_plain(&data, 0, physical.width(), count, 0, &mut views)?;
        } else {
            data.truncate(least);
        }
        let longest = views.iter().map(|view| *view as u32).max().unwrap_or(0) as usize;
        Ok(Self { data, views, longest })
    }

    pub fn held(&self) -> usize {
        self.data.len() + self.views.len() * 16
    }

    fn look_up(&self, indices: Indices, count: usize, out: &mut Cells) -> Result<()> {
        match out {
            Cells::Four(out) => gather(self.data.as_chunks().0, u32::from_le_bytes, indices, count, out),
            Cells::Eight(out) => gather(self.data.as_chunks().0, u64::from_le_bytes, indices, count, out),
            Cells::Sixteen(out) => gather(&self.views, |integer| integer, indices, count, out),
            Cells::Views(out) => {
                out.buffers[0] = self.data.clone().into();
                gather(&self.views, |view| view, indices, count, &mut out.views)
            }
        }
    }
}

/// Fills a block with the next places in a dictionary.
type Indices<'a> = &'a mut dyn FnMut(&mut [u32]) -> Result<()>;

#[inline(never)]
fn gather<E: Copy, T>(
    entries: &[E],
    value: impl Fn(E) -> T,
    indices: Indices,
    mut count: usize,
    out: &mut Vec<T>,
) -> Result<()> {
    out.reserve(count);
    let mut block = [0; 512];
    while count > 0 {
        let block = &mut block[..count.min(512)];
        indices(block)?;
        // One test for the block, in vector registers, leaves the loop below with no branch.
        let size = entries.len() as u32;
        if entries.is_empty() || block.iter().fold(false, |astray, &index| astray | (index >= size)) {
            return Err(damaged("a page refers to an entry that its dictionary lacks"));
        }
        let last = entries.len() - 1;
        out.extend(block.iter().map(|&index| value(entries[(index as usize).min(last)])));
        count -= block.len();
    }
    Ok(())
}

pub enum Values {
    /// Without a width, each value follows its length.
    Plain {
        data: Bytes,
        at: usize,
        width: Option<usize>,
    },
    Bits(Runs),
    Indices(Runs),
}

impl Values {
    /// `count` gives the number of values, which costs a pass over the levels.
    pub fn new(
        source: &Source,
        physical: Physical,
        encoding: i32,
        mut data: Bytes,
        count: impl Fn() -> Result<usize>,
    ) -> Result<Self> {
        let plain = |data, width| Values::Plain { data, at: 0, width };
        Ok(match (encoding, physical) {
            // A page of NULLs may hold nothing at all, whatever its encoding.
            _ if data.is_empty() => plain(data, physical.width()),
            (PLAIN, Physical::Boolean) => Values::Bits(Runs::bits(data)),
            (RLE, Physical::Boolean) => Values::Bits(Runs::new(take_prefixed(&mut data)?, 1)?),
            (PLAIN_DICTIONARY | RLE_DICTIONARY, _) => Values::Indices(Runs::new(data.slice(1..), data[0].into())?),
            // Old releases of arrow-rs put a length before each fixed-length value.
            (PLAIN, Physical::Fixed(width)) if has_lengths(&data, width) && data.len() == count()? * (width + 4) => {
                plain(data.chunks(width + 4).map(|value| &value[4..]).collect::<Vec<_>>().concat().into(), Some(width))
            }
            (PLAIN, _) => plain(data, physical.width()),
            _ => plain(encodings::to_plain(source, encoding, physical, data, count()?)?, physical.width()),
        })
    }

    /// The bytes of plain values.
    pub fn plain_bytes(&self) -> usize {
        if let Values::Plain { data, .. } = self { data.len() } else { 0 }
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        match self {
            Values::Plain { at, width: Some(width), .. } => *at += count * *width,
            Values::Plain { data, at, width: None } => {
                for _ in 0..count {
                    *at += 4 + length_at(data, *at)?;
                }
            }
            Values::Bits(runs) | Values::Indices(runs) => runs.skip(count)?,
        }
        Ok(())
    }

    /// Appends the next `count` values.
    pub fn read(&mut self, count: usize, dictionary: Option<&Dictionary>, out: &mut Cells) -> Result<()> {
        match (self, out, dictionary) {
            _ if count == 0 => Ok(()),
            (Values::Plain { data, at, .. }, Cells::Four(out), _) => copy(data, at, count, u32::from_le_bytes, out),
            (Values::Plain { data, at, .. }, Cells::Eight(out), _) => copy(data, at, count, u64::from_le_bytes, out),
            (Values::Plain { data, at, width: Some(width) }, Cells::Sixteen(out), _) => {
                integers(data, at, *width, count, out)
            }
            (Values::Plain { data, at, width }, Cells::Views(out), _) => {
                if out.buffers[1..].last().is_none_or(|last| !std::ptr::eq(&last[..], &data[..])) {
                    out.buffers.push(data.clone().into());
                }
                *at = view_plain(data, *at, *width, count, out.buffers.len() as u32 - 1, &mut out.views)?;
                Ok(())
            }
            (Values::Bits(runs), Cells::Four(out), _) => runs.read(count, out),
            (Values::Indices(runs), out, Some(dictionary)) => {
                dictionary.look_up(&mut |block| runs.fill(block), count, out)
            }
            _ => Err(damaged("a page needs a dictionary that is not there")),
        }
    }

    /// Moves past the next `count` values, and gives `out`, which is empty, those at `places`.
    pub fn pick(
        &mut self,
        count: usize,
        places: &[u32],
        dictionary: Option<&Dictionary>,
        out: &mut Cells,
    ) -> Result<()> {
        /// Seeking one value costs about as much as decoding this many.
        const SPARSE: usize = 16;
        let mut next = 0;
        let mut gaps = places.iter().map(|&place| place as usize - std::mem::replace(&mut next, place as usize + 1));
        match (&mut *self, dictionary) {
            (Values::Indices(runs), Some(dictionary)) if places.len() * SPARSE < count => {
                let mut indices = |block: &mut [u32]| {
                    let mut each = block.chunks_mut(1).zip(&mut gaps);
                    each.try_for_each(|(index, gap)| runs.skip(gap).and_then(|()| runs.fill(index)))
                };
                dictionary.look_up(&mut indices, places.len(), out)?;
            }
            (Values::Plain { .. }, _) if places.len() * SPARSE < count => {
                gaps.try_for_each(|gap| self.skip(gap).and_then(|()| self.read(1, None, out)))?;
            }
            _ => return self.read(count, dictionary, out).map(|()| out.keep(places)),
        }
        self.skip(count - next)
    }
}

fn has_lengths(data: &[u8], width: usize) -> bool {
    data.chunks(width + 4).all(|value| value.starts_with(&(width as u32).to_le_bytes()))
}

fn copy<const N: usize, T>(
    data: &[u8],
    at: &mut usize,
    count: usize,
    value: impl Fn([u8; N]) -> T,
    out: &mut Vec<T>,
) -> Result<()> {
    let bytes = data.get(*at..*at + count * N).ok_or_else(short_page)?;
    out.extend(bytes.as_chunks().0.iter().map(|bytes| value(*bytes)));
    *at += bytes.len();
    Ok(())
}

/// Appends `count` big-endian integers of `width` bytes, which is 1 to 16.
fn integers(data: &[u8], at: &mut usize, width: usize, count: usize, out: &mut Vec<u128>) -> Result<()> {
    let bytes = data.get(*at..).filter(|bytes| bytes.len() >= count * width).ok_or_else(short_page)?;
    // All but a page's last few are one load, with whatever follows them shifted out.
    let integer = |bytes: &[u8]| {
        let word = bytes.first_chunk().copied();
        let word = word.unwrap_or_else(|| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        (i128::from_be_bytes(word) >> (128 - 8 * width)) as u128
    };
    out.extend((0..count).map(|nth| integer(&bytes[nth * width..])));
    *at += count * width;
    Ok(())
}

#[inline]
fn length_at(data: &[u8], at: usize) -> Result<usize> {
    let length = data.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(short_page)?;
    Ok(u32::from_le_bytes(*length) as usize)
}

/// For each length that a view holds inline, the bits that it uses.
const INLINE: [u128; 13] = {
    let (mut masks, mut length) = ([0; 13], 0);
    while length <= 12 {
        masks[length] = u128::MAX >> (96 - 8 * length);
        length += 1;
    }
    masks
};

/// The view of the value at byte `at` of a buffer, given its length and the 12 bytes from there.
#[inline]
fn view(head: u128, buffer: u32, at: usize) -> u128 {
    let length = head as u32 as usize;
    let apart = u128::from(head as u64) | u128::from(buffer) << 64 | (at as u128) << 96;
    select_unpredictable(length <= 12, head & INLINE[length.min(12)], apart)
}

/// Appends views of `count` plain values from byte `at` of `data`, which is under 2 GiB and is buffer number
/// `buffer`. Returns where they end. After an error, `out` must be dropped.
fn view_plain(
    data: &[u8],
    mut at: usize,
    width: Option<usize>,
    count: usize,
    buffer: u32,
    out: &mut Vec<u128>,
) -> Result<usize> {
    if let Some(width) = width {
        let bytes = data.get(at..at + count * width).ok_or_else(short_page)?;
        out.extend((0..count).map(|n| at + n * width).map(|at| match data[at..].first_chunk() {
            Some(bytes) => view(u128::from_le_bytes(*bytes) << 32 | width as u128, buffer, at),
            None => make_view(&data[at..at + width], buffer, at as u32),
        }));
        return Ok(at + bytes.len());
    }
    // A closure would keep `at` in memory, and each value waits for it.
    out.reserve(count);
    for _ in 0..count {
        let start = at + 4;
        // A length and the bytes after it are already laid out as a view is.
        if let Some(head) = data.get(at..at + 16).and_then(<[u8]>::first_chunk).map(|head| u128::from_le_bytes(*head)) {
            at = start + head as u32 as usize;
            out.push(view(head, buffer, start));
        } else {
            at = start + length_at(data, at)?;
            out.push(make_view(data.get(start..at).ok_or_else(short_page)?, buffer, start as u32));
        }
    }
    // Each value ends where the next length was found, so only the last can run past the end.
    if at <= data.len() { Ok(at) } else { Err(short_page()) }
}
