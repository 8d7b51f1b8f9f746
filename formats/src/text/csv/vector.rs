//! Finding the ends of cells 64 bytes at a time, with one bit for each byte.
//!
//! The running parity of the quotes says which bytes are within a quoted cell. That holds only if every quote opens a
//! cell, closes one or is doubled, so this is checked, and a block where it fails is left to [`super::Dialect::row`].

/// What a block holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    /// Delimiters and line feeds outside quotes. So many of `ends` are set.
    pub ends: usize,
    /// The line feeds among them.
    pub lines: usize,
    /// Those within quotes.
    pub quoted_lines: usize,
    pub quotes: bool,
    pub doubled: bool,
}

/// Writes where each cell of `bytes`, which begin with a row, ends. None if they have an irregular quote or a lone CR.
pub fn mark(bytes: &[u8], delimiter: u8, quote: Option<u8>, ends: &mut Vec<u32>) -> Option<Marks> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the processor has the features that the function is compiled for.
        return unsafe { avx512::mark(bytes, delimiter, quote, ends) };
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt")
    {
        // SAFETY: the processor has the features that the function is compiled for.
        return unsafe { avx2::mark(bytes, delimiter, quote, ends) };
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has the feature that the function is compiled for.
        return unsafe { neon::mark(bytes, delimiter, quote, ends) };
    }
    mark_with(bytes, delimiter, quote, ends, list, portable)
}

/// `equal` gives the bits of the bytes that equal one.
#[inline(always)]
fn mark_with(
    bytes: &[u8],
    delimiter: u8,
    quote: Option<u8>,
    ends: &mut Vec<u32>,
    list: impl Fn(u64, u32, &mut [u32]),
    equal: impl Fn(&[u8; 64], u8) -> u64,
) -> Option<Marks> {
    let (chunks, rest) = bytes.as_chunks::<64>();
    let mut tail = [0; 64];
    tail[..rest.len()].copy_from_slice(rest);
    let (quote, quoting) = (quote.unwrap_or(0), if quote.is_some() { u64::MAX } else { 0 });
    let mut marks = Marks::default();
    // What the last byte of the chunk before was. `within` is all ones or none, the others are one bit.
    let (mut within, mut after_end, mut after_close, mut after_return) = (0u64, 1, 0, 0);
    let (mut irregular, mut doubled) = (0, 0);
    for number in 0..=chunks.len() {
        let (chunk, live) = chunks.get(number).map_or((&tail, (1 << rest.len()) - 1), |chunk| (chunk, u64::MAX));
        let (mut feeds, mut returns) = (equal(chunk, b'\n'), equal(chunk, b'\r'));
        let mut cells = (equal(chunk, delimiter) | feeds) & live;
        let quotes = equal(chunk, quote) & quoting & live;
        if quotes | within | after_close != 0 {
            let quoted = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |parity, shift| parity ^ parity << shift) ^ within;
            marks.quoted_lines += (feeds & quoted).count_ones() as usize;
            (cells, feeds, returns) = (cells & !quoted, feeds & !quoted, returns & !quoted);
            let (opens, closes) = (quotes & quoted, quotes & !quoted);
            let closed = closes << 1 | after_close;
            irregular |= opens & !(cells << 1 | after_end | closed) | closed & !(cells | returns | quotes) & live;
            doubled |= opens & closed;
            (within, after_close) = ((quoted as i64 >> 63) as u64, closes >> 63);
            marks.quotes = true;
        }
        irregular |= (returns << 1 | after_return) & !feeds & live;
        (after_end, after_return) = (cells >> 63, returns >> 63);
        marks.lines += feeds.count_ones() as usize;
        if ends.len() < marks.ends + 64 {
            ends.resize(marks.ends * 2 + 64, 0);
        }
        list(cells, number as u32 * 64, &mut ends[marks.ends..marks.ends + 64]);
        marks.ends += cells.count_ones() as usize;
    }
    (irregular == 0).then_some(Marks { doubled: doubled != 0, ..marks })
}

/// Writes the places of the bits, and some rubbish after them: a loop that stopped exactly would be mispredicted.
#[inline(always)]
fn list(mut bits: u64, base: u32, places: &mut [u32]) {
    let mut write = |places: &mut [u32]| {
        for place in places {
            *place = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        bits != 0
    };
    let (first, rest) = places.split_at_mut(12);
    if write(first) {
        rest.as_chunks_mut::<4>().0.iter_mut().all(|places| write(places));
    }
}

/// Eight bytes at a time, in an ordinary register.
#[inline(always)]
fn portable(chunk: &[u8; 64], byte: u8) -> u64 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    chunk.as_chunks::<8>().0.iter().enumerate().fold(0, |bits, (number, word)| {
        let differs = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
        let tops = !(((differs & LOW) + LOW) | differs | LOW);
        bits | (tops >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (number * 8)
    })
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx512vbmi2,popcnt")]
    pub fn mark(bytes: &[u8], delimiter: u8, quote: Option<u8>, ends: &mut Vec<u32>) -> Option<super::Marks> {
        let numbers: [u8; 64] = std::array::from_fn(|at| at as u8);
        // SAFETY: the load is of exactly the 64 bytes, and needs no alignment.
        let load = |chunk: &[u8; 64]| unsafe { _mm512_loadu_si512(chunk.as_ptr().cast()) };
        let list = |bits: u64, base: u32, places: &mut [u32]| {
            let mut listed = _mm512_maskz_compress_epi8(bits, load(&numbers));
            for (places, done) in places.as_chunks_mut::<16>().0.iter_mut().zip([16, 32, 48, 64]) {
                let wide = _mm512_add_epi32(
                    _mm512_cvtepu8_epi32(_mm512_castsi512_si128(listed)),
                    _mm512_set1_epi32(base as i32),
                );
                // SAFETY: sixteen places are 64 bytes, and the store needs no alignment.
                unsafe { _mm512_storeu_si512(places.as_mut_ptr().cast(), wide) };
                if done >= bits.count_ones() {
                    break;
                }
                listed = _mm512_alignr_epi32::<4>(listed, listed);
            }
        };
        let equal = |chunk: &[u8; 64], byte| _mm512_cmpeq_epi8_mask(load(chunk), _mm512_set1_epi8(byte as i8));
        super::mark_with(bytes, delimiter, quote, ends, list, equal)
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8, _mm256_set1_epi8};

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn mark(bytes: &[u8], delimiter: u8, quote: Option<u8>, ends: &mut Vec<u32>) -> Option<super::Marks> {
        // Only a closure is compiled with this function's features.
        let list = |bits, base, places: &mut [u32]| super::list(bits, base, places);
        super::mark_with(bytes, delimiter, quote, ends, list, |chunk, byte| {
            // SAFETY: both loads lie within the 64 bytes, and need no alignment.
            let (low, high) =
                unsafe { (_mm256_loadu_si256(chunk.as_ptr().cast()), _mm256_loadu_si256(chunk[32..].as_ptr().cast())) };
            let byte = _mm256_set1_epi8(byte as i8);
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, byte)) as u32;
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, byte)) as u32;
            u64::from(low) | u64::from(high) << 32
        })
    }
}

#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon {
    use std::arch::aarch64::*;

    #[target_feature(enable = "neon")]
    pub fn mark(bytes: &[u8], delimiter: u8, quote: Option<u8>, ends: &mut Vec<u32>) -> Option<super::Marks> {
        super::mark_with(bytes, delimiter, quote, ends, super::list, |chunk, byte| {
            // SAFETY: the load is of exactly the 64 bytes, and needs no alignment.
            let uint8x16x4_t(a, b, c, d) = unsafe { vld1q_u8_x4(chunk.as_ptr()) };
            // Each byte that is equal keeps the value of its own bit, and three rounds of sums join eight of them.
            let weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
            let bits = |part| vandq_u8(vceqq_u8(part, vdupq_n_u8(byte)), weights);
            let fours = vpaddq_u8(vpaddq_u8(bits(a), bits(b)), vpaddq_u8(bits(c), bits(d)));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::Dialect;
    use super::*;

    #[test]
    fn every_path_agrees_with_the_grammar() {
        let dialect = Dialect::given(&Default::default(), b','.into());
        let pieces =
            ["a,", ",", "\n", "é-\r\n", "\"b,\n\",", "\"\"\"\"\n", "\"\"\r\n", "long enough,", "\"", "\r", "c"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut regular = 0;
        for round in 0..3000 {
            let choices = pieces.len() - if round % 2 == 0 { 3 } else { 0 };
            let text: String = (0..random.usize(..60)).map(|_| pieces[random.usize(..choices)]).chain(["\n"]).collect();
            let bytes = text.as_bytes();
            let (mut ends, mut portable_ends) = (Vec::new(), Vec::new());
            let marks = mark(bytes, b',', Some(b'"'), &mut ends);
            assert_eq!(marks, mark_with(bytes, b',', Some(b'"'), &mut portable_ends, list, portable));
            #[cfg(target_arch = "x86_64")]
            if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") {
                // SAFETY: the processor has those features, and every one that has them counts bits.
                assert_eq!(marks, unsafe { avx2::mark(bytes, b',', Some(b'"'), &mut Vec::new()) });
            }
            let Some(marks) = marks else { continue };
            assert_eq!(marks.lines + marks.quoted_lines, text.matches('\n').count());
            assert_eq!(ends[..marks.ends], portable_ends[..marks.ends]);
            let (mut expected, mut at) = (Vec::new(), 0);
            while let Ok(row) = dialect.row(bytes, at, |end| expected.push(end as u32 + u32::from(bytes[end] == b'\r')))
            {
                at = row.next;
            }
            assert_eq!(ends[..marks.ends], expected, "{text:?}");
            regular += 1;
        }
        assert!(regular >= 1500);
    }
}
