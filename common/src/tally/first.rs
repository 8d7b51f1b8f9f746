//! The few least of many items: how samples stay the same whatever the order of the work.

use serde::{Deserialize, Serialize};

/// Sorted. The limit is the caller's, and must be the same in every call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct First<K, V = ()>(Vec<(K, V)>);

impl<K, V> Default for First<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord, V> First<K, V> {
    /// Whether an item with this key would be kept, so that its value need not be made otherwise.
    #[inline(always)]
    pub fn admits(&self, key: &K, limit: usize) -> bool {
        self.0.len() < limit || self.0.last().is_some_and(|(last, _)| key < last)
    }

    #[inline(always)]
    pub fn offer(&mut self, key: K, value: V, limit: usize) {
        if self.admits(&key, limit) {
            self.insert(key, value, limit);
        }
    }

    /// For an item that it admits. Returns the one that has made way, if any has.
    #[cold]
    pub fn insert(&mut self, key: K, value: V, limit: usize) -> Option<V> {
        self.0.insert(self.0.partition_point(|(other, _)| *other < key), (key, value));
        (self.0.len() > limit).then(|| self.0.pop()).flatten().map(|(_, value)| value)
    }

    pub fn merge(&mut self, other: Self, limit: usize) {
        self.0.extend(other.0);
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        self.0.truncate(limit);
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.0.iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }
}
