//! Arrow views over a block, made without copying a cell or branching on its length.

use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use std::sync::Arc;

/// Bytes that must follow a block's last cell, because a view is one load from the cell's start.
pub const PADDING: usize = 16;

/// The longest cell that a view holds itself.
const INLINE: usize = 12;

/// By a cell's length: which of its first 12 bytes stay in the view, and whether its offset goes there.
static MASKS: [(u32, u64, u64); INLINE + 2] = {
    let mut masks = [(u32::MAX, 0, u64::MAX); INLINE + 2];
    let mut length = 0;
    while length <= INLINE {
        let kept = (1u128 << (8 * length)) - 1;
        masks[length] = (kept as u32, (kept >> 32) as u64, 0);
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

    #[inline(always)]
    fn view(self, bytes: &[u8]) -> u128 {
        let [a, b, c, d, rest @ ..]: [u8; INLINE] = {
            let start = self.start as usize;
            bytes[start..start + INLINE].try_into().unwrap_or_default()
        };
        let (prefix, suffix, offset) = MASKS[(self.length as usize).min(INLINE + 1)];
        let low = u64::from(self.length) | u64::from(u32::from_le_bytes([a, b, c, d]) & prefix) << 32;
        let high = u64::from_le_bytes(rest) & suffix | u64::from(self.start) << 32 & offset;
        u128::from(low) | u128::from(high) << 64
    }
}

/// One column of a window. Its memory serves the next window, unless the sink kept the array.
#[derive(Default)]
pub struct Column {
    views: Vec<u128>,
    valid: Vec<u64>,
    /// No cell ends past this.
    reach: u64,
}

impl Column {
    /// `cell` gives each row's cell, in order, and may first change that cell's own bytes.
    #[inline(always)]
    pub fn fill(&mut self, bytes: &mut [u8], rows: usize, mut cell: impl FnMut(&mut [u8], usize) -> Cell) {
        self.views.resize(rows, 0);
        self.valid.clear();
        let mut reach = 0;
        for (word, views) in self.views.chunks_mut(64).enumerate() {
            let mut valid = 0;
            for (bit, view) in views.iter_mut().enumerate() {
                let cell = cell(bytes, word * 64 + bit);
                *view = cell.view(bytes);
                valid |= u64::from(cell.valid) << bit;
                reach = reach.max(u64::from(cell.start) + u64::from(cell.length));
            }
            self.valid.push(valid.to_le());
        }
        self.reach = reach;
    }

    /// `block` holds the bytes that the column was filled from.
    pub fn finish(&mut self, block: &Arc<[Buffer]>) -> ArrayRef {
        let rows = self.views.len();
        let valid: usize = self.valid.iter().map(|word| word.count_ones() as usize).sum();
        let nulls = (valid < rows).then(|| NullBuffer::new(BooleanBuffer::new(self.valid.clone().into(), 0, rows)));
        let views = std::mem::take(&mut self.views).into();
        assert!(self.reach <= block[0].len() as u64, "a cell lies outside its block");
        // SAFETY: `Cell::view` pads an inline view with zeros, and gives any other the cell's first four bytes and a
        // range of buffer 0, which was just checked. There is a validity bit for each view.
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
