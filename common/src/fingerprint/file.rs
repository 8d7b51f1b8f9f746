//! The stored form. Numbers are little-endian.
//!
//! ```text
//! | magic 16 | version 4 | header's length 4 | header, in JSON | rows 8 | NULL keys 8 | keys' sum 8 |
//! | for each column: cells' sum 8, seen 8, seen by the filter 8 | lattice 8192 | sketch | SHA-256 of all that 32 |
//! ```

use super::sketch::{PRIME, Sketch};
use super::sums::LANES;
use super::{ColumnSums, Fingerprint, Header, MOST_CAPACITY, Sums};
use crate::{Error, Result};
use sha2::{Digest, Sha256};
use shardiff_values::fingerprint::Seen;
use std::collections::HashSet;

/// As in PNG, a transfer that takes the file for text cannot leave it whole.
pub const MAGIC: &[u8; 16] = b"\x89shardiff fp\r\n\x1a\n";
const VERSION: u32 = 1;

/// Whether a file that begins so is a fingerprint, or what is left of one. Its damage must not be read as a table.
pub fn has_magic(head: &[u8]) -> bool {
    let wrong = head.iter().zip(MAGIC).filter(|(byte, magic)| byte != magic).count();
    let is_cut = !head.is_empty() && wrong == 0;
    is_cut || (head.len() >= MAGIC.len() && (wrong == 1 || head[..12] == MAGIC[..12] || head.starts_with(&MAGIC[1..])))
}

impl Fingerprint {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Self { header, rows, null_keys, sums } = self;
        let text =
            serde_json::to_vec(header).map_err(|error| Error::internal(format!("cannot encode a header: {error}")))?;
        let mut file = [&MAGIC[..], &VERSION.to_le_bytes(), &(text.len() as u32).to_le_bytes(), &text].concat();
        let columns = (0..header.columns.len()).map(|place| sums.column(place));
        let columns = columns.flat_map(|column| [column.cells, column.seen.0, column.seen_by_filter.0]);
        file.extend([*rows, *null_keys, sums.keys].into_iter().chain(columns).flat_map(u64::to_le_bytes));
        file.reserve_exact(size_of::<[u64; LANES]>() + Sketch::bytes(header.capacity) + 32);
        file.extend_from_slice(bytemuck::cast_slice(&sums.lattice));
        file.extend_from_slice(bytemuck::cast_slice(&sums.sketch.0));
        file.extend_from_slice(&Sha256::digest(&file));
        Ok(file)
    }

    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let damaged = |why: &str| {
            Error::input(format!("the fingerprint is damaged: {why}")).hint("copy it again, as a binary file")
        };
        let whole = file.split_last_chunk::<32>().filter(|(body, sum)| Sha256::digest(body)[..] == sum[..]);
        let (body, _) = whole.ok_or_else(|| damaged("it is cut short, or its checksum is wrong"))?;
        let mut rest = body.strip_prefix(MAGIC).ok_or_else(|| damaged("it does not begin as one"))?;
        let mut number = || take::<u32>(&mut rest, 1).map(|one| one[0]).ok_or_else(|| damaged("it has no header"));
        let (version, length) = (number()?, number()?);
        if version != VERSION {
            return Err(Error::input(format!(
                "the fingerprint is of version {version}, and this release reads {VERSION}"
            ))
            .hint("use a later release of shardiff"));
        }
        let text = rest.split_off(..length as usize).ok_or_else(|| damaged("it has no header"))?;
        let header: Header = serde_json::from_slice(text).map_err(|error| damaged(&error.to_string()))?;
        header.is_sound().then(|| Self::after(header, rest)).flatten().ok_or_else(|| damaged("its parts do not agree"))
    }

    fn after(header: Header, mut rest: &[u8]) -> Option<Self> {
        let [rows, null_keys, keys] = take::<[u64; 3]>(&mut rest, 1)?[0];
        let column = |[cells, seen, by_filter]: [u64; 3]| ColumnSums {
            cells,
            seen: Seen(seen),
            seen_by_filter: Seen(by_filter),
        };
        let columns = take(&mut rest, header.columns.len())?.into_iter().map(column).enumerate().collect();
        let lattice = take(&mut rest, LANES)?;
        let sketch = Sketch(take(&mut rest, Sketch::bytes(header.capacity) / size_of::<[u64; 4]>())?);
        let sound = rest.is_empty() && rows < PRIME / 2 && sketch.0.as_flattened().iter().all(|sum| *sum < PRIME);
        sound.then_some(Self { header, rows, null_keys, sums: Sums { lattice, sketch, keys, columns } })
    }
}

fn take<T: bytemuck::Pod>(rest: &mut &[u8], count: usize) -> Option<Vec<T>> {
    let bytes = rest.split_off(..count * size_of::<T>())?;
    let mut items = vec![T::zeroed(); count];
    bytemuck::cast_slice_mut(&mut items).copy_from_slice(bytes);
    Some(items)
}

impl Header {
    /// Anyone can write a checksum.
    fn is_sound(&self) -> bool {
        let set = |places: &[usize]| HashSet::<usize>::from_iter(places.iter().copied());
        let names: HashSet<_> = self.columns.iter().map(|column| &column.field.name).collect();
        (1..=MOST_CAPACITY).contains(&self.capacity)
            && names.len() == self.columns.len()
            && !self.hashed.is_empty()
            && set(&self.hashed).len() == self.hashed.len()
            && self.hashed.iter().all(|place| *place < self.columns.len())
            && self.hashed.get(..self.key.len()).is_some_and(|first| set(first) == set(&self.key))
    }
}
