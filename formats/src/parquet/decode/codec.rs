//! Decompression, into buffers that each thread uses again.

use super::{damaged, unsupported};
use bytes::Bytes;
use shardiff_common::Result;
use std::cell::RefCell;
use std::io::Read;

/// A page and a dictionary are in use at a time, and a third buffer covers the change of page.
const SPARES: usize = 3;
/// Writers aim at pages of 1 MiB. Larger buffers are not worth keeping outside the budget.
const SPARE_BYTES: usize = 3 << 19;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Codec {
    Uncompressed,
    Snappy,
    Gzip,
    Lzo,
    Brotli,
    Lz4,
    Zstd,
    Lz4Raw,
    #[default]
    Unknown,
}

impl Codec {
    pub fn from_id(id: i32) -> Self {
        use Codec::*;
        [Uncompressed, Snappy, Gzip, Lzo, Brotli, Lz4, Zstd, Lz4Raw].get(id as usize).copied().unwrap_or(Unknown)
    }

    pub fn name(self) -> &'static str {
        ["UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "LZ4", "ZSTD", "LZ4_RAW", "unknown"][self as usize]
    }
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
    static ZSTD: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::new(zstd::zstd_safe::DCtx::create());
}

/// A buffer that holds whatever its last user left, which saves zeroing it.
struct Reused {
    bytes: Vec<u8>,
    length: usize,
}

impl Reused {
    fn new(length: usize) -> Self {
        let spare = SPARE.with_borrow_mut(|spare| {
            // One far too large would hold memory that its page is not charged for.
            let at = spare.iter().rposition(|bytes| (length..=length.saturating_mul(2)).contains(&bytes.len()))?;
            Some(spare.remove(at))
        });
        let room = if length < SPARE_BYTES { length + length / 8 } else { length };
        Self { bytes: spare.unwrap_or_else(|| vec![0; room]), length }
    }
}

impl AsRef<[u8]> for Reused {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Drop for Reused {
    fn drop(&mut self) {
        if self.bytes.len() <= SPARE_BYTES {
            // The list is gone if the thread is ending.
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() == SPARES {
                    spare.remove(0);
                }
                spare.push(std::mem::take(&mut self.bytes));
            });
        }
    }
}

/// The `size` bytes that `stored` stands for. Any other length is an error.
pub fn decompress(codec: Codec, stored: Bytes, size: usize) -> Result<Bytes> {
    if size == 0 {
        return Ok(Bytes::new());
    }
    let mut buffer = Reused::new(size);
    let out = &mut buffer.bytes[..size];
    let written = match codec {
        Codec::Snappy => snap::raw::Decoder::new().decompress(&stored, out).ok(),
        Codec::Zstd => ZSTD.with_borrow_mut(|context| context.decompress(out, &stored).ok()),
        Codec::Gzip => drain(flate2::bufread::MultiGzDecoder::new(&stored[..]), out),
        Codec::Brotli => drain(brotli::Decompressor::new(&stored[..], 1 << 16), out),
        Codec::Lz4Raw => lz4_flex::block::decompress_into(&stored, out).ok(),
        // Writers have meant three things by this id.
        Codec::Lz4 => hadoop_lz4(&stored, out)
            .or_else(|| drain(lz4_flex::frame::FrameDecoder::new(&stored[..]), out))
            .or_else(|| lz4_flex::block::decompress_into(&stored, out).ok()),
        other => return Err(unsupported(format_args!("{} compression", other.name()))),
    };
    if written == Some(size) { Ok(Bytes::from_owner(buffer)) } else { Err(damaged("a page does not decompress")) }
}

/// Reading to the end is what makes gzip test its checksum.
fn drain(mut stream: impl Read, out: &mut [u8]) -> Option<usize> {
    stream.read_exact(out).ok()?;
    (stream.read(&mut [0]).ok()? == 0).then_some(out.len())
}

/// Each block is its decompressed size, then pieces that each follow their stored size, all big-endian.
fn hadoop_lz4(mut stored: &[u8], out: &mut [u8]) -> Option<usize> {
    let size = |stored: &mut &[u8]| Some(u32::from_be_bytes(stored.split_off(..4)?.try_into().ok()?) as usize);
    let mut written = 0;
    while !stored.is_empty() {
        let end = written + size(&mut stored)?;
        while written < end {
            let piece = size(&mut stored)?;
            written += lz4_flex::block::decompress_into(stored.split_off(..piece)?, out.get_mut(written..end)?).ok()?;
        }
    }
    (written == out.len()).then_some(written)
}
