//! The text formats of databases' own tools. None has quotes or a header, and each writes `\N` for NULL.

use shardiff_common::input::{Dialect, Input};

pub struct Export {
    pub delimiter: u8,
    pub escape: Option<u8>,
    /// A letter after the escape, and the byte that it stands for. Any other stands for itself.
    pub letters: &'static [(u8, u8)],
    /// The escape also takes up to three octal digits, or `x` and up to two hexadecimal ones.
    digits: bool,
    pub return_is_text: bool,
    /// Binary columns are written as they are, so the file has no one encoding.
    pub raw: bool,
}

const POSTGRES: Export = Export {
    delimiter: b'\t',
    escape: Some(b'\\'),
    letters: &[(b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'v', 11)],
    digits: true,
    return_is_text: false,
    raw: false,
};

const MYSQL: Export = Export {
    delimiter: b'\t',
    escape: Some(b'\\'),
    letters: &[(b'0', 0), (b'b', 8), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'Z', 26)],
    digits: false,
    return_is_text: true,
    raw: true,
};

/// Its letters are for a table that is `ESCAPED BY` something, which `--escape` then gives.
const HIVE: Export = Export {
    delimiter: 1,
    escape: None,
    letters: &[(b'n', b'\n'), (b'r', b'\r')],
    digits: false,
    return_is_text: true,
    raw: false,
};

impl Export {
    pub fn of(dialect: Dialect) -> &'static Self {
        match dialect {
            Dialect::Postgres => &POSTGRES,
            Dialect::Mysql => &MYSQL,
            Dialect::Hive => &HIVE,
        }
    }

    /// The byte that an escape stands for, and how many of the bytes after it say so. There is at least one.
    pub fn unescape(&self, rest: &[u8]) -> (u8, usize) {
        let number = |skip: usize, radix: u32| {
            let digits = rest.iter().take(3).skip(skip).map_while(|&byte| char::from(byte).to_digit(radix));
            let (value, end) = digits.fold((0, skip), |(value, end), digit| (value * radix + digit, end + 1));
            (self.digits && end > skip).then_some((value as u8, end))
        };
        let letter = self.letters.iter().find(|(letter, _)| *letter == rest[0]).map_or(rest[0], |(_, byte)| *byte);
        if rest[0] == b'x' { number(1, 16) } else { number(0, 8) }.unwrap_or((letter, 1))
    }
}

/// The user's spellings of NULL, and the dialect's.
pub fn nulls(input: &Input) -> Vec<String> {
    let escape = input.escape.filter(|_| input.dialect == Some(Dialect::Mysql)).map_or('\\', char::from);
    input.nulls.iter().cloned().chain(input.dialect.map(|_| format!("{escape}N"))).collect()
}
