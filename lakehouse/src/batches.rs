//! Reading the few columns that decide which rows are deleted.

use super::literal::Literal;
use arrow_array::ArrayRef;
use shardiff_common::memory::deletes as shares;
use shardiff_common::{Error, Result};
use shardiff_formats::{Places, Request, Sink, Summary};
use shardiff_values::value::Value;
use std::hash::Hash;
use std::ops::ControlFlow;
use xxhash_rust::xxh3::Xxh3Default;

/// Calls `take` with the places and cells of each batch that `read` gives of its first `columns` columns. The read
/// has a share of the memory of the request that it serves.
pub fn each_batch(
    columns: usize,
    serving: &Request,
    read: impl FnOnce(&Request, &mut dyn Sink) -> Result<Summary>,
    take: impl FnMut(&[u64], &[ArrayRef]) -> Result<()>,
) -> Result<()> {
    let numbers: Vec<_> = (0..columns).collect();
    let memory = shares::READER.of(serving.memory);
    let request =
        Request { columns: &numbers, together: columns, places: None, window_bytes: None, memory, ..*serving };
    read(&request, &mut Batches { places: Vec::new(), take }).map(drop)
}

struct Batches<F> {
    places: Vec<u64>,
    take: F,
}

impl<F: FnMut(&[u64], &[ArrayRef]) -> Result<()>> Sink for Batches<F> {
    fn begin(&mut self, places: Places) -> Result<()> {
        self.places.clear();
        match places {
            Places::Run(run) => self.places.extend(run),
            Places::Each(places) => self.places.extend_from_slice(places),
        }
        Ok(())
    }

    fn cells(&mut self, offset: usize, _: usize, arrays: &[ArrayRef]) -> Result<()> {
        (self.take)(&self.places[offset..][..arrays.first().map_or(0, |cells| cells.len())], arrays)
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }
}

/// 128 bits that stand for a key's values, which are of the same types wherever two digests are compared.
pub fn digest<'a>(values: impl IntoIterator<Item = Result<Value<'a>>>) -> Result<u128> {
    let mut hasher = Xxh3Default::new();
    for value in values {
        let literal = Literal::of(&value?).ok_or_else(|| Error::input("a delete's key is not of a key's type"))?;
        literal.hash(&mut hasher);
    }
    Ok(hasher.digest128())
}
