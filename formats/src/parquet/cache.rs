//! The footers that were read lately. Planning and reading share them when they share a process.

use super::footer::Footer;
use shardiff_common::Result;
use shardiff_common::input::Format;
use shardiff_common::memory::parquet::FOOTERS;
use shardiff_storage::{Access, Blob, Entry, redact};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// One for each side stays whatever its size, or every split would read it again.
const AT_LEAST: usize = 2;

/// A location alone does not name a file: an endpoint, an account or a URL's query is in the settings that read it.
type Key = (u64, Entry);

#[derive(Default)]
struct Cache {
    footers: HashMap<Key, Arc<Footer>>,
    /// Oldest first.
    order: VecDeque<Key>,
    bytes: usize,
}

/// The footer of a file that `access` opened.
pub fn footer(access: &Access, blob: &Blob) -> Result<Arc<Footer>> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    let (entry, key) = (blob.entry(), (access.identity(), blob.entry().clone()));
    if let Some(footer) = cache().footers.get(&key) {
        return Ok(footer.clone());
    }
    let footer = Footer::read(&redact(&entry.location), entry.size, |range| blob.read(range));
    let footer = Arc::new(footer.map_err(|error| crate::files::explain(blob, Format::Parquet, error))?);
    cache().insert(key, &footer);
    Ok(footer)
}

impl Cache {
    fn insert(&mut self, key: Key, footer: &Arc<Footer>) {
        self.bytes += footer.weight();
        match self.footers.insert(key.clone(), footer.clone()) {
            Some(replaced) => self.bytes -= replaced.weight(),
            None => self.order.push_back(key),
        }
        while self.bytes > FOOTERS && self.order.len() > AT_LEAST {
            let oldest = self.order.pop_front().and_then(|key| self.footers.remove(&key));
            self.bytes -= oldest.map_or(0, |footer| footer.weight());
        }
    }
}
