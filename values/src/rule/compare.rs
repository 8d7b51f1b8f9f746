//! Comparing canonical forms: exactly, within a tolerance, and to find where two nested values part.

use super::{Rule, Tolerance};
use crate::value::{Decimal, Value, time};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// `payload.items[2].qty`, and each side's value there in JSON, or None where it is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PathChange {
    pub path: String,
    pub source: Option<String>,
    pub target: Option<String>,
}

/// Enough to show the kind of change, and few enough to read.
const PATHS: usize = 5;

/// The variant's number, which orders values of different kinds and keeps their hashes apart.
pub(crate) fn rank(value: &Value) -> u8 {
    match value {
        Value::Null => 0,
        Value::JsonNull => 1,
        Value::Boolean(_) => 2,
        Value::Number(_) => 3,
        Value::String(_) => 4,
        Value::Unread(_) => 5,
        Value::Quoted(_) => 6,
        Value::Uuid(_) => 7,
        Value::Date(_) => 8,
        Value::Instant { .. } => 9,
        Value::Time(_) => 10,
        Value::Duration(_) => 11,
        Value::Interval { .. } => 12,
        Value::List(_) => 13,
        Value::Object(_) => 14,
        Value::Map(_) => 15,
    }
}

/// A total order on one rule's canonical forms. `Equal` is the contract's equality.
pub fn order(a: &Value, b: &Value) -> Ordering {
    fn each<T>(a: &[T], b: &[T], order: impl Fn(&T, &T) -> Ordering) -> Ordering {
        a.iter().zip(b).map(|(a, b)| order(a, b)).find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
    }
    use Value::*;
    match (a, b) {
        (Boolean(a), Boolean(b)) => a.cmp(b),
        (Number(a), Number(b)) => a.order(b),
        (String(a), String(b)) | (Unread(a), Unread(b)) => a.cmp(b),
        (Quoted(a), Quoted(b)) => order(a, b),
        (Uuid(a), Uuid(b)) => a.cmp(b),
        (Date(a), Date(b)) => a.cmp(b),
        (Instant { nanos: a, .. }, Instant { nanos: b, .. }) | (Time(a), Time(b)) | (Duration(a), Duration(b)) => {
            a.cmp(b)
        }
        (Interval { months, days, nanos }, Interval { months: m, days: d, nanos: n }) => {
            (months, days, nanos).cmp(&(m, d, n))
        }
        (List(a), List(b)) => each(a, b, order),
        (Object(a), Object(b)) => each(a, b, |a, b| a.0.cmp(&b.0).then_with(|| order(&a.1, &b.1))),
        (Map(a), Map(b)) => each(a, b, |a, b| order(&a.0, &b.0).then_with(|| order(&a.1, &b.1))),
        _ => rank(a).cmp(&rank(b)),
    }
}

impl Tolerance {
    #[inline]
    pub(super) fn covers_numbers(&self, source: &Decimal, target: &Decimal) -> bool {
        let relative = self.relative.as_ref().map(|share| share.times(&source.abs()));
        let allowed = match (relative, &self.absolute) {
            (Some(relative), Some(absolute)) => relative.plus(absolute),
            (Some(relative), None) => relative,
            (None, Some(absolute)) => absolute.clone(),
            (None, None) => return false,
        };
        source.minus(target).abs() <= allowed
    }

    /// Whether two canonical forms are equal but for differences within this tolerance.
    pub(super) fn covers(&self, source: &Value, target: &Value) -> bool {
        fn each<T>(a: &[T], b: &[T], covers: impl Fn(&T, &T) -> bool) -> bool {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| covers(a, b))
        }
        use Value::*;
        match (source, target) {
            (Number(a), Number(b)) => {
                a.decimal().zip(b.decimal()).is_some_and(|(a, b)| self.covers_numbers(&a, &b)) || a.order(b).is_eq()
            }
            (Instant { nanos: a, .. }, Instant { nanos: b, .. }) | (Time(a), Time(b)) | (Duration(a), Duration(b)) => {
                let finite = a.unsigned_abs().max(b.unsigned_abs()) < time::INFINITY as u128;
                a == b || (finite && self.nanos.is_some_and(|allowed| (a - b).abs() <= allowed))
            }
            (Quoted(a), Quoted(b)) => self.covers(a, b),
            (List(a), List(b)) => each(a, b, |a, b| self.covers(a, b)),
            (Object(a), Object(b)) => each(a, b, |a, b| a.0 == b.0 && self.covers(&a.1, &b.1)),
            (Map(a), Map(b)) => each(a, b, |a, b| order(&a.0, &b.0).is_eq() && self.covers(&a.1, &b.1)),
            _ => order(source, target).is_eq(),
        }
    }
}

impl Rule {
    /// Whether two canonical forms are equal, or within the tolerance.
    pub fn agree(&self, source: &Value, target: &Value) -> bool {
        self.spec.tolerance.covers(source, target)
    }

    /// The first places inside two canonical forms where they differ. Scalars have none.
    pub fn paths(&self, column: &str, source: &Value, target: &Value) -> Vec<PathChange> {
        let mut found = Vec::new();
        self.walk(column, Some(source), Some(target), &mut found);
        found.retain(|change| change.path != column);
        found
    }

    fn walk(&self, path: &str, source: Option<&Value>, target: Option<&Value>, found: &mut Vec<PathChange>) {
        if found.len() == PATHS || source.zip(target).is_some_and(|(a, b)| self.spec.tolerance.covers(a, b)) {
            return;
        }
        let alike = source.map(rank) == target.map(rank);
        let (true, Some(a), Some(b)) = (alike, source.and_then(children), target.and_then(children)) else {
            let (source, target) = (source.map(Value::inner), target.map(Value::inner));
            return found.push(PathChange { path: path.into(), source, target });
        };
        for (step, _) in a.iter().chain(b.iter().filter(|(step, _)| !a.contains_key(*step))) {
            self.walk(&format!("{path}{step}"), a.get(step).copied(), b.get(step).copied(), found);
        }
    }
}

/// What a nested value holds, by the step of a path that leads there.
fn children<'v, 'a>(value: &'v Value<'a>) -> Option<indexmap::IndexMap<String, &'v Value<'a>>> {
    let field = |key: &[u8]| match std::str::from_utf8(key) {
        Ok(name) if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_') => format!(".{name}"),
        _ => format!("[{}]", Value::string(key).inner()),
    };
    Some(match value {
        Value::List(items) => items.iter().enumerate().map(|(at, item)| (format!("[{at}]"), item)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (field(key), value)).collect(),
        Value::Map(entries) => entries.iter().map(|(key, value)| (format!("[{}]", key.inner()), value)).collect(),
        _ => return None,
    })
}
