//! What a job knows of some keys beside their rows: that only they count, how they are known to differ, or what earlier
//! reads saw. These entries are staged by bucket as records are, and meet them in the match stage.

use crate::job::Column;
use crate::staged::{KeyHash, Record};
use bytemuck::{Pod, Zeroable};
use shardiff_values::value::Value;

/// ```text
/// | key 8 | key_rest 4 | kind 2 | has_null 2 | source 8 | target 8 |
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Entry {
    /// As in a [`Record`].
    key: u64,
    key_rest: u32,
    kind: u16,
    /// 1 if the key holds a NULL.
    has_null: u16,
    /// The hash of each side's row, or of all of its rows with this key. It is 0 if there is none.
    pub source: u64,
    pub target: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// `--keys-from` lists it.
    Listed,
    /// It is what a listed key may also stand for, and so is not missed if it is absent.
    Respelled,
    /// It has a row that differs and is not accepted.
    Differing,
    /// One read of it.
    Seen,
    Changed,
    Missing,
    Extra,
}

impl Entry {
    pub fn new((key, key_rest): KeyHash, kind: Kind, source: u64, target: u64) -> Self {
        Self { key, key_rest, kind: kind as u16, has_null: 0, source, target }
    }

    /// For the key that has these canonical forms in the job's first columns.
    pub fn of_key(columns: &[Column], forms: &[Value], kind: Kind) -> Self {
        let (mut loose, mut exact) = (0u64, 0u64);
        for (column, form) in columns.iter().zip(forms) {
            loose = loose.wrapping_add(column.second_seed.value(column.rule.loosened(form).as_ref().unwrap_or(form)));
            exact = exact.wrapping_add(column.seed.value(form));
        }
        let has_null = forms.iter().any(Value::is_null).into();
        Self { has_null, ..Self::new(Record::new(loose, exact, 0, 0).key_hash(), kind, 0, 0) }
    }

    pub fn key_hash(&self) -> KeyHash {
        (self.key, self.key_rest)
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u16
    }

    pub fn has_null(&self) -> bool {
        self.has_null != 0
    }

    pub fn bucket(&self, buckets: u32) -> usize {
        Record { key: self.key, ..Record::default() }.bucket(buckets)
    }
}
