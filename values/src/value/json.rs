//! JSON text as a [`Value`]. General parsers pass numbers through a float; this one keeps every digit.

use super::{Decimal, Number, Value};
use crate::limits;
use std::borrow::Cow;

/// Why text is not a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Syntax,
    /// Nested beyond [`limits::DEPTH`].
    Depth,
}

/// A key, unescaped, and the raw text of its value.
pub type Member<'a> = (Cow<'a, [u8]>, &'a [u8]);

/// Reads one document. `NaN` and the infinities, which Python and Spark write bare, are numbers.
pub fn parse(text: &[u8]) -> Result<Value<'_>, Fault> {
    Parser::all(text, |parser| parser.value(0))
}

/// The raw text of each element, if this is an array.
pub fn elements(text: &[u8]) -> Result<Vec<&[u8]>, Fault> {
    Parser::all(text, |parser| parser.sequence(b'[', b']', Parser::raw))
}

/// The members, if this is an object.
pub fn members(text: &[u8]) -> Result<Vec<Member<'_>>, Fault> {
    Parser::all(text, |parser| parser.sequence(b'{', b'}', |parser| Ok((parser.key()?, parser.raw()?))))
}

/// The bytes that a quoted string stands for.
pub fn unquote(text: &[u8]) -> Result<Cow<'_, [u8]>, Fault> {
    Parser::all(text, Parser::string)
}

struct Parser<'a> {
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    fn all<T>(text: &'a [u8], read: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let mut parser = Self { rest: text };
        let read = read(&mut parser)?;
        if parser.peek().is_none() { Ok(read) } else { Err(Fault::Syntax) }
    }

    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    fn eat(&mut self, byte: u8) -> Result<(), Fault> {
        if self.peek() != Some(byte) {
            return Err(Fault::Syntax);
        }
        self.rest = &self.rest[1..];
        Ok(())
    }

    fn sequence<T>(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        self.eat(open)?;
        let mut items = Vec::new();
        while self.eat(close).is_err() {
            if !items.is_empty() {
                self.eat(b',')?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn key(&mut self) -> Result<Cow<'a, [u8]>, Fault> {
        let key = self.string()?;
        self.eat(b':')?;
        Ok(key)
    }

    fn raw(&mut self) -> Result<&'a [u8], Fault> {
        self.peek();
        let start = self.rest;
        self.value(1)?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    fn value(&mut self, depth: usize) -> Result<Value<'a>, Fault> {
        match self.peek().ok_or(Fault::Syntax)? {
            b'{' | b'[' if depth >= limits::DEPTH => Err(Fault::Depth),
            b'{' => {
                self.sequence(b'{', b'}', |parser| Ok((parser.key()?, parser.value(depth + 1)?))).map(Value::Object)
            }
            b'[' => self.sequence(b'[', b']', |parser| parser.value(depth + 1)).map(Value::List),
            b'"' => self.string().map(Value::String),
            _ => {
                let length = self.rest.iter().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count();
                let word;
                (word, self.rest) = self.rest.split_at(length);
                match word {
                    b"null" => Ok(Value::JsonNull),
                    b"true" | b"false" => Ok(Value::Boolean(word == b"true")),
                    b"NaN" | b"Infinity" | b"-Infinity" => {
                        Number::parse(word, b'.', false).map(Value::Number).ok_or(Fault::Syntax)
                    }
                    [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => {
                        Decimal::parse(word, b'.', false).map(Value::decimal).ok_or(Fault::Syntax)
                    }
                    _ => Err(Fault::Syntax),
                }
            }
        }
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, Fault> {
        self.eat(b'"')?;
        let mut unescaped = Vec::new();
        loop {
            let (plain, rest) = self.rest.split_at(memchr::memchr2(b'"', b'\\', self.rest).ok_or(Fault::Syntax)?);
            self.rest = &rest[1..];
            if rest[0] == b'"' && unescaped.is_empty() {
                return Ok(Cow::Borrowed(plain));
            }
            unescaped.extend_from_slice(plain);
            if rest[0] == b'"' {
                return Ok(Cow::Owned(unescaped));
            }
            self.escape(&mut unescaped).ok_or(Fault::Syntax)?;
        }
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let hex =
            |text: &[u8]| text.get(..4)?.iter().try_fold(0, |sum, &b| Some(sum * 16 + char::from(b).to_digit(16)?));
        let (&letter, rest) = self.rest.split_first()?;
        self.rest = rest;
        if letter != b'u' {
            out.push(b"\"\\/\x08\x0c\n\r\t"[b"\"\\/bfnrt".iter().position(|&known| known == letter)?]);
            return Some(());
        }
        let mut code = hex(rest)?;
        self.rest = &rest[4..];
        if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (code, self.rest.strip_prefix(b"\\u").and_then(hex)) {
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            self.rest = &self.rest[6..];
        }
        match char::from_u32(code) {
            Some(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            // A lone surrogate keeps its own bytes, so that two different ones stay different.
            None => out.extend_from_slice(&[0xed, 0x80 | (code >> 6 & 0x3f) as u8, 0x80 | (code & 0x3f) as u8]),
        }
        Some(())
    }
}
