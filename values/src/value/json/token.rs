//! The grammar of JSON: where a value ends, without building it.
//!
//! Beyond the standard it takes what common writers give: bare `NaN` and infinities, a lone surrogate, and a control
//! character other than a line feed in a string. General parsers refuse those.

use crate::value::{Decimal, Number, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Broken {
    /// The bytes end first.
    Short,
    Syntax(usize),
    Depth(usize),
}

/// The place after what was read.
pub type Step = Result<usize, Broken>;

/// The next byte that is not white space, and its place.
#[inline(always)]
pub fn peek(bytes: &[u8], mut at: usize) -> Result<(u8, usize), Broken> {
    loop {
        match *bytes.get(at).ok_or(Broken::Short)? {
            byte if byte > b' ' => return Ok((byte, at)),
            b' ' | b'\n' | b'\r' | b'\t' => at += 1,
            byte => return Ok((byte, at)),
        }
    }
}

#[inline(always)]
pub fn expect(bytes: &[u8], at: usize, wanted: u8) -> Step {
    let (byte, at) = peek(bytes, at)?;
    if byte == wanted { Ok(at + 1) } else { Err(Broken::Syntax(at)) }
}

/// The value that begins with `first` at `at`, which may nest `levels` deep.
#[inline(always)]
pub fn value(bytes: &[u8], first: u8, at: usize, levels: usize) -> Step {
    let is = |word: &[u8]| bytes.get(at..at + word.len()) == Some(word);
    match first {
        b'"' => string(bytes, at + 1),
        b'-' | b'0'..=b'9' => number(bytes, at),
        b'{' | b'[' => nested(bytes, at, levels),
        b't' if is(b"true") => Ok(at + 4),
        b'f' if is(b"false") => Ok(at + 5),
        b'n' if is(b"null") => Ok(at + 4),
        _ => word(bytes, at),
    }
}

fn nested(bytes: &[u8], at: usize, levels: usize) -> Step {
    items(bytes, at, levels, |_, first, start| value(bytes, first, start, levels - 1))
}

/// The array or object at `at`. `item` reads each value, given its key as it is written, its first byte and its place.
#[inline(always)]
pub fn items<'a>(bytes: &'a [u8], at: usize, levels: usize, mut item: impl FnMut(&'a [u8], u8, usize) -> Step) -> Step {
    if levels == 0 {
        return Err(Broken::Depth(at));
    }
    let close = if bytes[at] == b'{' { b'}' } else { b']' };
    let (first, mut at) = peek(bytes, at + 1)?;
    if first == close {
        return Ok(at + 1);
    }
    loop {
        let mut key = &bytes[..0];
        if close == b'}' {
            let start = expect(bytes, at, b'"')?;
            let end = string(bytes, start)?;
            (key, at) = (&bytes[start..end - 1], expect(bytes, end, b':')?);
        }
        let (first, start) = peek(bytes, at)?;
        match peek(bytes, item(key, first, start)?)? {
            (b',', comma) => at = comma + 1,
            (byte, end) if byte == close => return Ok(end + 1),
            (_, other) => return Err(Broken::Syntax(other)),
        }
    }
}

const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// Eight bytes from `at` on. Zeros follow the last.
#[inline(always)]
fn load(bytes: &[u8], at: usize) -> u64 {
    match bytes.get(at..at + 8).and_then(|word| word.try_into().ok()) {
        Some(word) => u64::from_le_bytes(word),
        None => bytes.get(at..).unwrap_or_default().iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// From after a string's opening quote. A line feed in it is a fault, so that a cut line is found where it is.
#[inline(always)]
pub fn string(bytes: &[u8], mut at: usize) -> Step {
    loop {
        // The lowest bit that is set marks the first quote, backslash or control byte. Higher ones may be false.
        let word = load(bytes, at);
        let below = |word: u64, limit| word.wrapping_sub(each(limit)) & !word;
        let special = (below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ')) & each(0x80);
        if special == 0 {
            at += 8;
            continue;
        }
        at += special.trailing_zeros() as usize / 8;
        match *bytes.get(at).ok_or(Broken::Short)? {
            b'"' => return Ok(at + 1),
            b'\\' => at = escape(bytes, at)?,
            b'\n' => return Err(Broken::Syntax(at)),
            _ => at += 1,
        }
    }
}

fn escape(bytes: &[u8], at: usize) -> Step {
    match *bytes.get(at + 1).ok_or(Broken::Short)? {
        b'u' if bytes.len() < at + 6 => Err(Broken::Short),
        b'u' => code_unit(&bytes[at..]).map(|_| at + 6).ok_or(Broken::Syntax(at)),
        letter => escaped(letter).map(|_| at + 2).ok_or(Broken::Syntax(at)),
    }
}

/// What a letter after a backslash stands for.
pub(super) fn escaped(letter: u8) -> Option<u8> {
    b"\"\\/bfnrt".iter().position(|&known| known == letter).map(|at| b"\"\\/\x08\x0c\n\r\t"[at])
}

/// The value of the `\uXXXX` that `text` begins with.
pub(super) fn code_unit(text: &[u8]) -> Option<u32> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |sum, &digit| Some(sum * 16 + char::from(digit).to_digit(16)?))
}

#[inline(always)]
fn digits(bytes: &[u8], mut at: usize) -> usize {
    loop {
        let offsets = load(bytes, at) ^ each(b'0');
        let others = (((offsets & each(0x7f)) + each(0x80 - 10)) | offsets) & each(0x80);
        at += others.trailing_zeros() as usize / 8;
        if others != 0 {
            return at;
        }
    }
}

/// Plain numbers are settled here, and the others by [`scalar`].
#[inline(always)]
fn number(bytes: &[u8], at: usize) -> Step {
    let whole = at + usize::from(bytes[at] == b'-');
    let mut end = digits(bytes, whole);
    let plain = end == whole + 1 || (end > whole && bytes[whole] != b'0');
    if bytes.get(end) == Some(&b'.') {
        end = digits(bytes, end + 1);
    }
    match bytes.get(end) {
        Some(byte) if plain && byte | 0x20 != b'e' && end - at < 100 => Ok(end),
        _ => word(bytes, at),
    }
}

#[cold]
fn word(bytes: &[u8], at: usize) -> Step {
    let end = at + bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    scalar(&bytes[at..end]).map(|_| end).ok_or(if end == bytes.len() { Broken::Short } else { Broken::Syntax(at) })
}

/// A value that has no quotes or brackets.
pub(super) fn scalar(word: &[u8]) -> Option<Value<'static>> {
    match word {
        b"null" => Some(Value::JsonNull),
        b"true" | b"false" => Some(Value::Boolean(word == b"true")),
        b"NaN" | b"Infinity" | b"-Infinity" => Number::parse(word, b'.', false).map(Value::Number),
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => Decimal::parse(word, b'.', false).map(Value::decimal),
        _ => None,
    }
}
