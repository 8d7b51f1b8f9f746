//! Enough of Thrift's compact protocol for footers and page headers.
//! None means that the bytes end early or are not Thrift.

use super::{varint, zigzag};

pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
pub const STRUCT: u8 = 12;

/// Parquet's own structures nest about five deep.
const NESTING: usize = 16;

/// The bytes that are still to be read.
pub struct Thrift<'a>(pub &'a [u8]);

impl<'a> Thrift<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn int(&mut self) -> Option<i32> {
        zigzag(&mut self.0)?.try_into().ok()
    }

    pub fn long(&mut self) -> Option<i64> {
        zigzag(&mut self.0)
    }

    /// A boolean in a list.
    pub fn flag(&mut self) -> Option<bool> {
        Some(self.byte()? == TRUE)
    }

    pub fn binary(&mut self) -> Option<&'a [u8]> {
        let length = varint(&mut self.0)?.try_into().ok()?;
        self.0.split_off(..length)
    }

    /// A size or a count.
    pub fn count(&mut self) -> Option<usize> {
        self.int()?.try_into().ok()
    }

    /// The id and kind of the field after the one whose id is `last`. Kind 0 ends the struct.
    pub fn field(&mut self, last: i32) -> Option<(i32, u8)> {
        let byte = self.byte()?;
        let id = if byte >> 4 == 0 && byte != 0 { self.int()? } else { last.checked_add((byte >> 4).into())? };
        Some((id, byte & 15))
    }

    /// Reads a struct. `field` takes each id and kind, and must read or skip the value.
    pub fn fields(&mut self, mut field: impl FnMut(&mut Self, i32, u8) -> Option<()>) -> Option<()> {
        let mut last = 0;
        loop {
            let (id, kind) = self.field(last)?;
            if kind == 0 {
                return Some(());
            }
            field(self, id, kind)?;
            last = id;
        }
    }

    /// A list's length, and the kind of its items.
    pub fn list(&mut self) -> Option<(u64, u8)> {
        let byte = self.byte()?;
        Some((if byte >> 4 == 15 { varint(&mut self.0)? } else { (byte >> 4).into() }, byte & 15))
    }

    /// Reads a list. `item` must take at least a byte.
    pub fn items<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let length = self.list()?.0;
        let mut items = Vec::with_capacity(length.min(1024) as usize);
        for _ in 0..length {
            items.push(item(self)?);
        }
        Some(items)
    }

    pub fn skip(&mut self, kind: u8) -> Option<()> {
        self.skip_within(kind, NESTING)
    }

    fn skip_within(&mut self, kind: u8, levels: usize) -> Option<()> {
        let levels = levels.checked_sub(1)?;
        let bytes = match kind {
            TRUE | FALSE => 0,
            3 => 1,
            4..=6 => varint(&mut self.0).map(|_| 0)?,
            7 => 8,
            BINARY => varint(&mut self.0)?.try_into().ok()?,
            LIST | 10 => {
                let (length, item) = self.list()?;
                // A boolean takes a byte in a list, and none in a struct.
                let item = if matches!(item, TRUE | FALSE) { 3 } else { item };
                return (0..length).try_for_each(|_| self.skip_within(item, levels));
            }
            STRUCT => return self.fields(|thrift, _, kind| thrift.skip_within(kind, levels)),
            _ => return None,
        };
        self.0 = self.0.get(bytes..)?;
        Some(())
    }
}
