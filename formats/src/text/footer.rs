//! Lines below the rows: those that the user leaves out, and the count that a database's client prints.

use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result, Side};

/// A count and the blank lines around it are within this many bytes of the end.
pub const COUNT_BYTES: usize = 1 << 10;
/// The lines of `--skip-footer` are within this many.
const SKIPPED_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Footer {
    /// The decoded bytes from here on are left out.
    pub end: u64,
    pub count: Count,
}

/// Whether the last line before that counts the rows. One scan must then read them all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Count {
    Absent,
    /// It begins here.
    Found(u64),
    /// Planning did not decode the file to its end.
    Possible,
}

impl Footer {
    pub const NONE: Self = Self { end: u64::MAX, count: Count::Absent };

    /// `tail` gives about so many of the file's last bytes, and their offset.
    pub fn find(
        skip: u64,
        may_count: bool,
        newline: u8,
        tail: impl Fn(usize) -> Result<(Vec<u8>, u64)>,
    ) -> Result<Option<Self>> {
        let wanted = usize::try_from(skip).unwrap_or(usize::MAX).saturating_mul(64 << 10).min(SKIPPED_BYTES);
        let (bytes, offset) = tail(wanted + 2 * COUNT_BYTES)?;
        let end = match skip.checked_sub(1) {
            None => bytes.len(),
            Some(more) => match memchr::memrchr_iter(newline, bytes.trim_ascii_end()).nth(more as usize) {
                Some(end) => end + 1,
                None if offset == 0 => 0,
                None => return Ok(None),
            },
        };
        let found = count(&bytes[..end]).filter(|_| may_count);
        Ok(Some(Self {
            end: if skip == 0 { u64::MAX } else { offset + end as u64 },
            count: found.map_or(Count::Absent, |(start, _)| Count::Found(offset + start as u64)),
        }))
    }

    pub fn rows_end(self) -> u64 {
        if let Count::Found(start) = self.count { start } else { self.end }
    }
}

/// If the last line counts the rows, where they end and how many it says.
pub fn count(bytes: &[u8]) -> Option<(usize, u64)> {
    let text = bytes.trim_ascii_end();
    let mut start = memchr::memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1);
    let line = str::from_utf8(&text[start..]).ok()?;
    let enclosed = line.strip_prefix('(').and_then(|line| line.strip_suffix(')'));
    let (number, words) = enclosed.unwrap_or(line).split_once(' ')?;
    match (enclosed.is_some(), ["row(s)", "rows", "row"].iter().find_map(|word| words.strip_prefix(word))?) {
        (true, "") => {}
        // These clients print an empty line first, which would be a NULL in a file of one column.
        (true, " affected") | (false, " selected.") => {
            let blanks = [&b"\n\r\n"[..], b"\n\n", b"\r\r"];
            start -= blanks.iter().find(|blank| bytes[..start].ends_with(blank)).map_or(0, |blank| blank.len() - 1);
        }
        _ => return None,
    }
    Some((start, number.parse().ok()?)).filter(|_| bytes.len() - start <= COUNT_BYTES)
}

/// Dashes under each name, with any marks between them.
pub fn is_rule(line: &[u8]) -> bool {
    let mark = |byte: &u8| !byte.is_ascii_alphanumeric() && byte.is_ascii() && *byte != b'"';
    line.starts_with(b"-") && line.iter().all(mark)
}

pub fn miscounted(stated: u64, read: u64, side: Side) -> Error {
    let hint = match stated == read + 1 {
        true => format!("export it again; or if its first line is a row, give --{side}-no-header"),
        false => "export it again".to_owned(),
    };
    let cause = if read < stated { ": the export was cut" } else { "" };
    Error::input(format!("the last line counts {stated} rows, and {read} were read{cause}")).hint(hint)
}
