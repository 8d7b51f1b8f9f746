//! Arrow views over a block, made without copying a cell or branching on its length.

use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use std::sync::Arc;

/// Bytes that must follow a block's last cell, because a view is one load from the cell's start.
pub const PADDING: usize = 16;

/// The longest cell that a view holds itself.
const INLINE: usize = 12;

/// By a cell's length, the bytes of it that stay in its view: all of a short one, and four of a long one.
static MASKS: [[u8; 16]; INLINE + 2] = {
    let mut masks = [(u32::MAX as u128).to_le_bytes(); INLINE + 2];
    let mut length = 0;
    while length <= INLINE {
        masks[length] = ((1u128 << (8 * length)) - 1).to_le_bytes();
        length += 1;
    }
    masks
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub start: u32,
    /// 0 for NULL.
    pub length: u32,
    pub valid: bool,
}

impl Cell {
    /// NULL if it has no bytes.
    #[inline(always)]
    pub fn bare(start: u32, end: u32) -> Self {
        Self { start, length: end - start, valid: end != start }
    }

    /// Writes its view, and zeros over the length of the next one. That lets its bytes move as one vector.
    #[inline(always)]
    fn write(self, bytes: &[u8], view: &mut [u8]) {
        let (start, length) = (self.start as usize, self.length as usize);
        let (text, mask) = (&bytes[start..start + length + PADDING], &MASKS[length.min(INLINE + 1)]);
        let mut kept = [0; 16];
        kept.copy_from_slice(&text[..16]);
        kept.iter_mut().zip(mask).for_each(|(byte, mask)| *byte &= mask);
        view[4..].copy_from_slice(&kept);
        // A short cell has no offset, so its offset goes where the length will cover it.
        let offset = if length > INLINE { 12 } else { 0 };
        view[offset..offset + 4].copy_from_slice(&self.start.to_le_bytes());
        view[..4].copy_from_slice(&self.length.to_le_bytes());
    }
}

/// One column of a window. Its memory serves the next window, unless the sink kept the array.
#[derive(Default)]
pub struct Column {
    rows: usize,
    views: Vec<u128>,
    valid: Vec<u64>,
    /// The size of the block that the views are of.
    reach: usize,
}

impl Column {
    /// `bounds` gives each row's start and end. `cell` says what lies there, and may first change those bytes.
    // Inlined, it would share its few registers with the caller.
    #[inline(never)]
    pub fn fill(
        &mut self,
        bytes: &mut [u8],
        mut bounds: impl ExactSizeIterator<Item = (u32, u32)>,
        mut cell: impl FnMut(&mut [u8], u32, u32) -> Cell,
    ) {
        (self.rows, self.reach) = (bounds.len(), bytes.len());
        self.views.resize(self.rows.next_multiple_of(64) + 1, 0);
        self.valid.clear();
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut self.views);
        while let Some(views) = rest.first_chunk_mut::<{ 65 * 16 }>() {
            let (mut valid, mut row) = (0u64, 0);
            while row < 64
                && let Some((start, end)) = bounds.next()
            {
                let cell = cell(bytes, start, end);
                cell.write(bytes, &mut views[row * 16..][..20]);
                (valid, row) = (valid * 2 + u64::from(cell.valid), row + 1);
            }
            assert!(row == 64 || self.valid.len() * 64 + row == self.rows, "a row has no cell");
            self.valid.push((valid << (64 - row)).reverse_bits().to_le());
            rest = &mut rest[64 * 16..];
        }
    }

    /// `block` holds the bytes that the column was filled from.
    pub fn finish(&mut self, block: &Arc<[Buffer]>) -> ArrayRef {
        let rows = self.rows;
        self.views.truncate(rows);
        let valid: usize = self.valid.iter().map(|word| word.count_ones() as usize).sum();
        let nulls = (valid < rows).then(|| NullBuffer::new(BooleanBuffer::new(self.valid.clone().into(), 0, rows)));
        let views = std::mem::take(&mut self.views).into();
        assert!(self.reach <= block[0].len(), "the views are of another block");
        // SAFETY: `Cell::write` pads an inline view with zeros, and gives any other the cell's first four bytes and a
        // range of buffer 0, which it checked. There is a validity bit for each view.
        let array = unsafe { BinaryViewArray::new_unchecked(views, block.clone(), nulls) };
        debug_assert!(!cfg!(test) || array.to_data().validate_full().is_ok());
        Arc::new(array)
    }

    pub fn reclaim(&mut self, array: ArrayRef) {
        let views = array.as_any().downcast_ref::<BinaryViewArray>().map(|array| array.views().inner().clone());
        drop(array);
        self.views = views.and_then(|views| views.into_vec().ok()).unwrap_or_default();
    }
}
