//! Short text as an Arrow view, tested and read a word at a time.
//!
//! ```text
//! bytes 0..4: the length      bytes 4..16: the text, padded with zeros
//! ```

/// The longest text that a view holds in itself.
pub const INLINE: usize = 12;

/// This byte in every place.
pub const fn each(byte: u8) -> u128 {
    u128::MAX / 255 * byte as u128
}

/// The view of text no longer than [`INLINE`].
#[inline(always)]
pub const fn of(text: &[u8]) -> u128 {
    let mut view = [0; 16];
    view[0] = text.len() as u8;
    view.split_at_mut(4).1.split_at_mut(text.len()).0.copy_from_slice(text);
    u128::from_le_bytes(view)
}

#[inline(always)]
pub fn length(view: u128) -> usize {
    view as u32 as usize
}

/// With its ASCII capitals made small. The text must be ASCII.
#[inline(always)]
pub fn lower(view: u128) -> u128 {
    u128::from(lower_word((view >> 64) as u64)) << 64 | u128::from(lower_word(view as u64))
}

/// The same for half of a view.
#[inline(always)]
pub fn lower_word(word: u64) -> u64 {
    let at_least = |letter: u8| word.wrapping_add(each(0x80 - letter) as u64);
    word | (at_least(b'A') & !at_least(b'Z' + 1) & each(0x80) as u64) >> 2
}

/// Whether the view with these halves holds its own text, which is ASCII with no white space.
#[inline(always)]
pub fn is_simple([low, high]: [u64; 2]) -> bool {
    let others = |word: u64| word | word.wrapping_add(each(0x7f) as u64) & !word.wrapping_add(each(0x7f - b' ') as u64);
    (low & 0xffff_ffff <= INLINE as u64) & ((others(low >> 32) | others(high)) & each(0x80) as u64 == 0)
}

/// Ones in the bytes of the first `n` letters.
pub static FIRST: [u128; 16] = {
    let mut masks = [0; 16];
    let mut n = 1;
    while n < 16 {
        masks[n] = (1 << (8 * n)) - 1;
        n += 1;
    }
    masks
};

/// The top bit of each of the text's bytes that is not a digit, with the first letter in the lowest byte.
#[inline(always)]
pub fn non_digits(view: u128) -> u128 {
    let flags = |word: u64| {
        let offset = word ^ each(b'0') as u64;
        (((offset & each(0x7f) as u64) + each(0x76) as u64) | offset) & each(0x80) as u64
    };
    let text = view >> 32;
    (u128::from(flags(text as u64)) | u128::from(flags((text >> 64) as u64)) << 64) & FIRST[length(view) & 15]
}

/// The value of the first `count` (1 to 8) bytes of a word, which are digits.
#[inline(always)]
fn eight_digits(word: u64, count: usize) -> u64 {
    let digits = (word << (64 - 8 * count)) & each(0x0f) as u64;
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The digits and the number of decimals of an unsigned plain number of up to 8 letters, such as `1250` or `0.5`.
#[inline(always)]
pub fn plain_number(view: u128) -> Option<(u64, usize)> {
    let (word, length) = ((view >> 32) as u64, length(view));
    if !(1..=8).contains(&length) {
        return None;
    }
    let others = non_digits(view) as u64;
    let zero_first = word as u8 == b'0';
    if others == 0 {
        return (!zero_first || length == 1).then(|| (eight_digits(word, length), 0));
    }
    let point = others.trailing_zeros() as usize / 8;
    let plain =
        others.is_power_of_two() && (word >> (8 * point)) as u8 == b'.' && point > 0 && (!zero_first || point == 1);
    let whole = FIRST[point] as u64;
    plain.then(|| (eight_digits(word & whole | word >> 8 & !whole, length - 1), length - 1 - point))
}
