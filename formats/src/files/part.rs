//! One file of a table, and the columns that its folders give it.

use serde::{Deserialize, Serialize};
use shardiff_common::report::FileRecord;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::Entry;
use shardiff_values::types::{Field, Origin, Type};
use shardiff_values::value::Value;
use std::borrow::Borrow;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Object stores answer slowly but take many requests at once.
const REMOTE_THREADS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Its location is absolute.
    pub entry: Entry,
    /// Its path within the table, or its name if it is the whole table.
    pub relative: String,
    /// From its `name=value` folders, decoded. None is NULL.
    pub partition: Vec<(String, Option<String>)>,
}

impl Borrow<Entry> for Part {
    fn borrow(&self) -> &Entry {
        &self.entry
    }
}

impl Part {
    /// For [`shardiff_common::split::Split::location`].
    pub fn location(&self) -> &str {
        match self.relative.rsplit_once('/') {
            Some((folder, _)) if !self.partition.is_empty() => folder,
            _ => &self.relative,
        }
    }

    /// The text that its folders give a column, if they give it.
    pub fn folder_value(&self, column: &str) -> Option<Value<'_>> {
        let (_, value) = self.partition.iter().rfind(|(name, _)| name == column)?;
        Some(value.as_ref().map_or(Value::Null, Value::string))
    }

    pub fn record(&self) -> FileRecord {
        FileRecord { path: self.relative.clone(), size: self.entry.size, etag: self.entry.etag.clone() }
    }
}

/// Appends the columns that only folders give. A column that some file stores keeps its type.
pub fn add_partition_columns(columns: &mut Vec<Field>, parts: &[Part]) {
    for (name, _) in parts.iter().flat_map(|part| &part.partition) {
        if !columns.iter().rev().any(|column| column.name == *name) {
            columns.push(Field::new(name, Type::Text(Origin::Folder)));
        }
    }
}

/// Looks at every part, several at once. The results, and the error if there are several, are in the parts' order.
pub fn each_part<P: Borrow<Entry> + Sync, T: Send>(
    parts: &[P],
    threads: usize,
    look: impl Fn(&P) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let local = parts.first().is_none_or(|part| shardiff_storage::is_local(&part.borrow().location));
    let next = AtomicUsize::new(0);
    let work = || {
        let mut found = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(part) = parts.get(at) else { return found };
            let seen = Error::catch(Class::BadInput, || Ok(look(part)));
            let seen = seen.unwrap_or_else(|error| Err(error.at(shardiff_storage::redact(&part.borrow().location))));
            if seen.is_err() {
                next.store(parts.len(), Ordering::Relaxed);
            }
            found.push((at, seen));
        }
    };
    let mut found = std::thread::scope(|scope| {
        let others: Vec<_> =
            (1..parts.len().min(if local { threads } else { REMOTE_THREADS })).map(|_| scope.spawn(work)).collect();
        let mut found = work();
        for other in others {
            found.extend(other.join().map_err(|_| Error::internal("a planning thread failed"))?);
        }
        Ok::<_, Error>(found)
    })?;
    found.sort_by_key(|(at, _)| *at);
    found.into_iter().map(|(_, seen)| seen).collect()
}
