//! Between numbers and the bits that they are packed in, lowest bit first.

use arrow_buffer::BooleanBuffer;

/// Eight numbers of up to this width, wherever they begin in a byte, each lie within four bytes.
const GROUP_WIDTH: usize = 24;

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

/// Fills `out` with the packed numbers from number `from` on.
#[inline]
pub fn unpack(data: &[u8], width: usize, from: usize, out: &mut [u32]) {
    let singly = |from: usize, out: &mut [u32]| {
        out.iter_mut().zip(from..).for_each(|(value, at)| *value = bits_at(data, at * width, width) as u32);
    };
    let (head, rest) = out.split_at_mut((from.next_multiple_of(8) - from).min(out.len()));
    singly(from, head);
    let from = from + head.len();
    let done = 8 * unpack_groups(&data[from / 8 * width..], width, rest.as_chunks_mut().0);
    singly(from + done, &mut rest[done..]);
}

/// Unpacks groups of eight for as long as whole words can be loaded, and returns how many.
#[inline]
fn unpack_groups(data: &[u8], width: usize, groups: &mut [[u32; 8]]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if width <= GROUP_WIDTH && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::unpack_groups(data, width, groups) };
    }
    portable_groups(data, width, groups)
}

#[inline(never)]
fn portable_groups(data: &[u8], width: usize, groups: &mut [[u32; 8]]) -> usize {
    fn of_width<const WIDTH: usize>(data: &[u8], groups: &mut [[u32; 8]]) -> usize {
        const { assert!(WIDTH <= GROUP_WIDTH) };
        for (done, group) in groups.iter_mut().enumerate() {
            let Some(bytes) = data.get(done * WIDTH..done * WIDTH + WIDTH + 4) else { return done };
            *group = std::array::from_fn(|at| {
                let word = bytes[at * WIDTH / 8..].first_chunk().map_or(0, |word| u32::from_le_bytes(*word));
                word >> (at * WIDTH % 8) & ((1 << WIDTH) - 1)
            });
        }
        groups.len()
    }
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => of_width::<$width>(data, groups),)*
                _ => 0,
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24)
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx2")]
    pub fn unpack_groups(data: &[u8], width: usize, groups: &mut [[u32; 8]]) -> usize {
        // Each half of the register takes four numbers from its own 16 bytes. These are the bits at which they begin.
        let (w, odd) = (width as i32, width as i32 % 2 * 4);
        let starts = _mm256_setr_epi32(0, w, 2 * w, 3 * w, odd, odd + w, odd + 2 * w, odd + 3 * w);
        let first_bytes = _mm256_mullo_epi32(_mm256_srli_epi32::<3>(starts), _mm256_set1_epi32(0x0101_0101));
        let shuffle = _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x0302_0100));
        let (shifts, mask) = (_mm256_and_si256(starts, _mm256_set1_epi32(7)), _mm256_set1_epi32((1 << w) - 1));
        for (done, group) in groups.iter_mut().enumerate() {
            let Some(bytes) = data.get(done * width..done * width + width / 2 + 16) else { return done };
            // SAFETY: `bytes` has 16 bytes from each of the two places, and neither load needs alignment.
            let halves = unsafe { _mm256_loadu2_m128i(bytes[width / 2..].as_ptr().cast(), bytes.as_ptr().cast()) };
            let numbers = _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(halves, shuffle), shifts), mask);
            // SAFETY: a group is 32 bytes, and the store needs no alignment.
            unsafe { _mm256_storeu_si256(group.as_mut_ptr().cast(), numbers) };
        }
        groups.len()
    }
}

/// A bit for each number: whether it is `least` or more. Both are below 2^31.
pub fn at_least(numbers: &[u32], least: u32) -> BooleanBuffer {
    let word = |numbers: &[u32]| {
        let mut flags = [0; 64];
        flags.iter_mut().zip(numbers).for_each(|(flag, &number)| *flag = u8::from(number as i32 >= least as i32));
        // The product gathers the low bit of each byte in its top byte.
        let byte = |flags: [u8; 8]| (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        u64::from_ne_bytes(std::array::from_fn(|at| byte(flags.as_chunks().0[at])))
    };
    let (whole, rest) = numbers.as_chunks::<64>();
    let words: Vec<_> = whole.iter().map(|numbers| word(numbers)).chain([word(rest)]).collect();
    BooleanBuffer::new(words.into(), 0, numbers.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_unpacking_gives_the_same_numbers() {
        let mut data = [0; 400];
        fastrand::Rng::with_seed(1).fill(&mut data);
        for width in 0..=32 {
            let data = &data[..12 * width];
            let bit = |at: usize| u32::from(data[at / 8] >> (at % 8) & 1);
            let expected: Vec<u32> = (0..96).map(|n| (0..width).map(|at| bit(n * width + at) << at).sum()).collect();
            for from in [0, 3, 8, 90] {
                let mut out = vec![7; 96 - from];
                unpack(data, width, from, &mut out);
                assert_eq!(out, expected[from..], "width {width}");
            }
            let mut groups = [[0; 8]; 12];
            let done = portable_groups(data, width, &mut groups);
            assert_eq!(groups[..done].as_flattened(), &expected[..8 * done]);
            assert!(done >= 8 || !(1..=GROUP_WIDTH).contains(&width));
        }
    }
}
