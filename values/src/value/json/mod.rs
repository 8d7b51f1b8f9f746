//! JSON text as a [`Value`], with every digit of its numbers. The grammar is [`token`]'s.

#[cfg(test)]
mod tests;
pub mod token;

use super::Value;
use crate::limits;
use std::borrow::Cow;
use token::{Broken, Step};

/// Why text is not a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Syntax,
    /// Nested beyond [`limits::DEPTH`].
    Depth,
}

/// A key, unescaped, and the raw text of its value.
pub type Member<'a> = (Cow<'a, [u8]>, &'a [u8]);

/// What the value rules hold for each item of a list or an object, while they compare it.
const ITEM_BYTES: usize = 128;

pub fn most_items(room: usize) -> usize {
    room.max(1 << 20) / ITEM_BYTES
}

/// Refuses a list or an object whose items would take more than `room` bytes.
pub fn admit(text: &[u8], room: usize) -> crate::Result<()> {
    let most = most_items(room);
    if text.len() <= most || !matches!(text.trim_ascii_start().first(), Some(b'[' | b'{')) {
        return Ok(());
    }
    match memchr::memchr3_iter(b',', b'[', b':', text).count() {
        items if items <= most => Ok(()),
        items => Err(crate::Error::too_large(format_args!("a value of {items} items"), (items * ITEM_BYTES) as u64)),
    }
}

/// Reads one document.
pub fn parse(text: &[u8]) -> Result<Value<'_>, Fault> {
    whole(text, |first, at| build(text, first, at, limits::DEPTH))
}

/// The raw text of each element, if this is an array.
pub fn elements(text: &[u8]) -> Result<Vec<&[u8]>, Fault> {
    raw_items(text, b'[', |_, raw| raw)
}

/// The members, if this is an object.
pub fn members(text: &[u8]) -> Result<Vec<Member<'_>>, Fault> {
    raw_items(text, b'{', |key, raw| (unescape(key), raw))
}

/// The bytes that a quoted string stands for.
pub fn unquote(text: &[u8]) -> Result<Cow<'_, [u8]>, Fault> {
    whole(text, |_, at| {
        let end = token::string(text, token::expect(text, at, b'"')?)?;
        Ok((unescape(&text[at + 1..end - 1]), end))
    })
}

/// Only white space may follow what `read` takes.
fn whole<T>(text: &[u8], read: impl FnOnce(u8, usize) -> Result<(T, usize), Broken>) -> Result<T, Fault> {
    match token::peek(text, 0).and_then(|(first, at)| read(first, at)) {
        Ok((read, end)) if token::peek(text, end).is_err() => Ok(read),
        Err(Broken::Depth(_)) => Err(Fault::Depth),
        _ => Err(Fault::Syntax),
    }
}

fn raw_items<'a, T>(text: &'a [u8], open: u8, item: impl Fn(&'a [u8], &'a [u8]) -> T) -> Result<Vec<T>, Fault> {
    whole(text, |_, at| {
        token::expect(text, at, open)?;
        let mut items = Vec::new();
        let end = token::items(text, at, limits::DEPTH, |key, first, start| {
            let end = token::value(text, first, start, limits::DEPTH - 1)?;
            items.push(item(key, &text[start..end]));
            Ok(end)
        })?;
        Ok((items, end))
    })
}

fn build(text: &[u8], first: u8, at: usize, levels: usize) -> Result<(Value<'_>, usize), Broken> {
    if !matches!(first, b'{' | b'[') {
        let end = token::value(text, first, at, 0)?;
        let value = match first {
            b'"' => Value::String(unescape(&text[at + 1..end - 1])),
            _ => token::scalar(&text[at..end]).ok_or(Broken::Syntax(at))?,
        };
        return Ok((value, end));
    }
    let (mut members, mut elements) = (Vec::new(), Vec::new());
    let end = token::items(text, at, levels, |key, inner, start| -> Step {
        let (value, end) = build(text, inner, start, levels - 1)?;
        if first == b'{' {
            members.push((unescape(key), value))
        } else {
            elements.push(value)
        }
        Ok(end)
    })?;
    Ok((if first == b'{' { Value::Object(members) } else { Value::List(elements) }, end))
}

/// For what lies between the quotes of a string that [`token::string`] passed.
fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    let mut out = Vec::new();
    while let Some(at) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        text = &text[at..];
        let Some(mut code) = token::code_unit(text) else {
            out.extend(token::escaped(text[1]));
            text = &text[2..];
            continue;
        };
        text = &text[6..];
        if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (code, token::code_unit(text)) {
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            text = &text[6..];
        }
        match char::from_u32(code) {
            Some(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            // A lone surrogate keeps its own bytes, so that two different ones stay different.
            None => out.extend_from_slice(&[0xed, 0x80 | (code >> 6 & 0x3f) as u8, 0x80 | (code & 0x3f) as u8]),
        }
    }
    if out.is_empty() {
        return Cow::Borrowed(text);
    }
    out.extend_from_slice(text);
    Cow::Owned(out)
}
