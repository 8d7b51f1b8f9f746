//! The keys of a short list, as a filter that prunes files and goes to a database.
//!
//! It holds each key column's values by themselves, so it may pass more rows than are listed, and never fewer. Which
//! rows are listed is decided later, by their hashes.

use crate::prune::{Bounds, Constant, Prune, Pushdown};
use crate::rule::Rule;
use crate::types::{Kind, Type};
use crate::value::Value;
use crate::{Result, Side};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::mem::discriminant;

/// What all columns' values may weigh: about 80,000 integers. It does not follow `--memory`, because a database may
/// give the rows that it looks up in another order, and the samples must not depend on the budget.
const ROOM: usize = 4 << 20;
const VALUE_BYTES: usize = 48;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortlist {
    /// None for a column with too many values, or with one that is no [`Constant`].
    columns: Vec<Option<Values>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Values {
    distinct: BTreeSet<Constant>,
    weight: usize,
}

impl Shortlist {
    /// With no key yet.
    pub fn new(columns: usize) -> Self {
        Self { columns: vec![Some(Values::default()); columns] }
    }

    /// Whether no column is left to go by.
    pub fn is_spent(&self) -> bool {
        self.columns.iter().all(Option::is_none)
    }

    /// Adds a key's canonical form in one column.
    pub fn add(&mut self, column: usize, form: &Value) {
        match Constant::of(form) {
            Some(constant) => self.insert(column, constant),
            None => self.give_up(column),
        }
    }

    pub fn give_up(&mut self, column: usize) {
        self.columns[column] = None;
    }

    fn insert(&mut self, column: usize, constant: Constant) {
        let Some(values) = &mut self.columns[column] else { return };
        let weight = VALUE_BYTES + if let Constant::Bytes(bytes) = &constant { bytes.len() } else { 0 };
        values.weight += if values.distinct.insert(constant) { weight } else { 0 };
        if self.columns.iter().flatten().map(|values| values.weight).sum::<usize>() > ROOM {
            let heaviest = self.columns.iter_mut().max_by_key(|values| values.as_ref().map(|values| values.weight));
            heaviest.map(Option::take);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (column, values) in other.columns.into_iter().enumerate() {
            match values {
                Some(values) => values.distinct.into_iter().for_each(|constant| self.insert(column, constant)),
                None => self.give_up(column),
            }
        }
    }

    /// The filter of one side. `keys` are each key column's place in its table, and its rule.
    pub fn on_side(&self, side: Side, keys: impl Iterator<Item = Result<(usize, Rule)>>) -> Result<Lookup<'_>> {
        let mut columns = Vec::new();
        for (key, values) in keys.zip(&self.columns) {
            let (at, rule) = key?;
            let is_stored = rule.is_as_stored(side);
            columns.extend(values.as_ref().map(|values| Column { at, rule, is_stored, values: &values.distinct }));
        }
        let is_whole = columns.len() == self.columns.len() && columns.iter().all(|column| column.is_stored);
        Ok(Lookup { side, columns, is_whole })
    }
}

impl Rule {
    /// Whether a side's stored values are their canonical forms, so that statistics and databases speak of those.
    fn is_as_stored(&self, side: Side) -> bool {
        let ty = &self.spec.types[side];
        let is_moved = self.zones[side].is_some() && ty.kind() == Kind::Instant && !ty.is_utc();
        let is_exact = matches!(ty.kind(), Kind::Null | Kind::Number | Kind::String | Kind::Instant)
            && !matches!(ty, Type::Float { .. });
        is_exact && !is_moved && self.keeps_values() && self.texts[side].as_ref().is_none_or(super::is_bytes)
    }
}

/// A [`Shortlist`], put to one side's table.
pub struct Lookup<'a> {
    side: Side,
    columns: Vec<Column<'a>>,
    /// Every column of the key can be looked up.
    is_whole: bool,
}

struct Column<'a> {
    at: usize,
    rule: Rule,
    is_stored: bool,
    values: &'a BTreeSet<Constant>,
}

impl Column<'_> {
    /// None if the bounds do not tell.
    fn occurs(&self, side: Side, known: Bounds) -> Option<bool> {
        let form = |stored| Constant::of(&self.rule.canonical(side, stored).ok()?);
        if let Some(constant) = known.constant.or(known.all_null.then_some(Value::Null)) {
            // Whether the day or the month comes first is not known yet.
            let is_open = |form: &Constant| self.rule.reads_dates(side) && matches!(form, Constant::Bytes(_));
            return Some(self.values.contains(&form(constant).filter(|form| !is_open(form))?));
        }
        let (low, high) = known.range.filter(|_| self.is_stored)?;
        let (low, high) = (form(low)?, form(high)?);
        let has_null = !known.no_nulls && self.values.contains(&Constant::Null);
        (discriminant(&low) == discriminant(&high) && low <= high)
            .then(|| has_null || self.values.range(low..=high).next().is_some())
    }
}

impl Prune for Lookup<'_> {
    fn columns(&self) -> Vec<usize> {
        self.columns.iter().map(|column| column.at).collect()
    }

    fn may_pass<'a>(&self, bounds: &dyn Fn(usize) -> Bounds<'a>) -> bool {
        self.columns.iter().all(|column| column.occurs(self.side, bounds(column.at)).unwrap_or(true))
    }

    fn pushdown(&self) -> Vec<Pushdown> {
        let stored = self.columns.iter().filter(|column| column.is_stored);
        stored.flat_map(|column| Pushdown::among(column.at, column.values.iter().cloned().collect())).collect()
    }

    fn lookups(&self) -> Option<u64> {
        self.columns.iter().map(|column| column.values.len() as u64).max().filter(|_| self.is_whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::{Spec, Step};
    use crate::types::Origin;

    const INT: Type = Type::Int { bits: 64, signed: true };

    fn lookup(list: &Shortlist, spec: Spec) -> Lookup<'_> {
        list.on_side(Side::Source, [Rule::new(Spec { key: true, ..spec }).map(|rule| (0, rule))].into_iter()).unwrap()
    }

    fn of(forms: &[Value]) -> Shortlist {
        let mut list = Shortlist::new(1);
        forms.iter().for_each(|form| list.add(0, form));
        list
    }

    #[test]
    fn only_bounds_that_hold_no_key_are_skipped() {
        let passes = |list: &Shortlist, low: i64, high: i64, no_nulls| {
            let range = Some((Value::int(low), Value::int(high)));
            let bounds = Bounds { range, no_nulls, ..Bounds::default() };
            lookup(list, Spec::plain(INT, INT)).may_pass(&|_| bounds.clone())
        };
        let (plain, with_null) = (of(&[Value::int(10), Value::int(20)]), of(&[Value::int(10), Value::Null]));
        let ranges = [(11, 19), (11, 20), (21, 30), (30, 21)];
        assert_eq!(ranges.map(|(low, high)| passes(&plain, low, high, false)), [false, true, false, true]);
        assert_eq!([true, false].map(|no_nulls| passes(&with_null, 11, 19, no_nulls)), [false, true]);
    }

    #[test]
    fn a_key_that_options_change_prunes_only_folders() {
        let list = of(&[Value::string("a")]);
        let lowered = |ty: Type| lookup(&list, Spec { steps: vec![Step::Lower], ..Spec::plain(ty, Type::String) });
        let range = Bounds { range: Some((Value::string("A"), Value::string("B"))), ..Bounds::default() };
        assert!(lowered(Type::String).may_pass(&|_| range.clone()) && lowered(Type::String).pushdown().is_empty());
        let folder = |name: &'static str| Bounds { constant: Some(Value::string(name)), ..Bounds::default() };
        let passes = ["A", "B"].map(|name| lowered(Type::Text(Origin::Folder)).may_pass(&|_| folder(name)));
        assert_eq!(passes, [true, false]);
    }

    #[test]
    fn a_column_with_too_many_values_is_given_up_alone() {
        let mut list = Shortlist::new(2);
        for number in 0..100_000 {
            list.add(0, &Value::int(number % 3));
            list.add(1, &Value::int(number));
        }
        assert_eq!(Vec::from_iter(list.columns.iter().map(Option::is_some)), [true, false]);
        assert!(of(&[Value::float(0.5, 64)]).is_spent());
    }
}
