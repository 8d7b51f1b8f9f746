//! Deletion vectors, which Delta and Iceberg store alike.
//!
//! ```text
//! length (4, big-endian) | magic (4) | 64-bit Roaring bitmap | CRC-32 (4, big-endian)
//!                          └─ the length and the CRC cover this ─┘
//! ```

use super::{blame, damaged, unsupported};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use shardiff_common::error::{place, words};
use shardiff_common::{Error, Result};
use shardiff_storage::{Access, Entry};

const MAGIC: [u8; 4] = 1_681_511_377u32.to_le_bytes();
/// The length and the CRC.
pub const FRAME: u64 = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Vector {
    pub stored: Stored,
    /// The rows that it deletes.
    pub rows: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Stored {
    /// The magic and the bitmap, which a Delta log may hold itself if they are small.
    Inline(Vec<u8>),
    /// `length` includes the [`FRAME`].
    File { entry: Entry, offset: u64, length: u64 },
}

impl Vector {
    /// It may take up to `largest` bytes.
    pub fn load(&self, access: &Access, largest: usize) -> Result<RoaringTreemap> {
        match &self.stored {
            Stored::Inline(body) => self.bitmap(body),
            Stored::File { entry, length, .. } if length.saturating_mul(2) > largest as u64 => {
                Err(Error::too_large(words("a deletion vector in ") + place(&entry.location), length.saturating_mul(2)))
            }
            Stored::File { entry, offset, length } => {
                let framed = access.open(entry)?.read(*offset..offset.saturating_add(*length))?;
                unframe(&framed).and_then(|body| self.bitmap(body)).map_err(blame(&entry.location))
            }
        }
    }

    fn bitmap(&self, body: &[u8]) -> Result<RoaringTreemap> {
        let bitmap = body.strip_prefix(&MAGIC).ok_or_else(|| unsupported("this encoding of a deletion vector"))?;
        let bitmap = RoaringTreemap::deserialize_from(bitmap).ok().filter(|bitmap| bitmap.len() == self.rows);
        bitmap.ok_or_else(|| damaged("a deletion vector does not hold the rows that its table counts"))
    }
}

fn unframe(framed: &[u8]) -> Result<&[u8]> {
    let sound = framed.split_first_chunk().and_then(|(length, rest)| {
        let (body, crc) = rest.split_last_chunk()?;
        let agree =
            u32::from_be_bytes(*length) as usize == body.len() && u32::from_be_bytes(*crc) == crc32fast::hash(body);
        agree.then_some(body)
    });
    sound.ok_or_else(|| damaged("a deletion vector fails its checksum"))
}
