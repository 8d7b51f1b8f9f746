//! Which rows of a batch pass, worked out a column at a time.

use super::{Answer, Filter, List, Op, Test};
use crate::Result;
use crate::types::Type;
use crate::value::{self, Value, time};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use std::cmp::Ordering;

pub struct Selection {
    pub passing: BooleanBuffer,
    /// Rows that do not pass, but might if their text could be read as what it is compared with.
    pub unread: u64,
}

/// The rows for which a test is false, and true. SQL's unknown is neither.
struct Truth {
    is: [BooleanBuffer; 2],
    /// The same, if text that does not read gives both answers.
    may_be: [BooleanBuffer; 2],
}

impl Truth {
    fn of_answers(rows: usize, answer: impl Fn(usize) -> Answer) -> Self {
        let rows = |test: &dyn Fn(Answer) -> bool| BooleanBuffer::collect_bool(rows, |row| test(answer(row)));
        let (is, unread) = ([false, true].map(|is| rows(&|answer| answer.holds == Some(is))), rows(&|a| a.unread));
        Self { may_be: is.each_ref().map(|is| is | &unread), is }
    }

    /// `holds` means nothing where `cells` are NULL.
    fn of_cells(cells: &dyn Array, holds: BooleanBuffer) -> Self {
        let is = [!&holds, holds].map(|is| cells.nulls().map_or(is.clone(), |valid| &is & valid.inner()));
        Self { may_be: is.clone(), is }
    }

    fn not(self) -> Self {
        let [is, may_be] = [self.is, self.may_be].map(|[no, yes]| [yes, no]);
        Self { is, may_be }
    }

    fn and(self, other: Self) -> Self {
        let [is, may_be] =
            [(self.is, other.is), (self.may_be, other.may_be)].map(|(a, b)| [&a[0] | &b[0], &a[1] & &b[1]]);
        Self { is, may_be }
    }
}

impl Filter {
    /// `cells` are the filter's columns, in its order, each of this many `rows`.
    pub fn select(&self, cells: &[&ArrayRef], rows: usize) -> Result<Selection> {
        let Truth { is: [_, passing], may_be: [_, might] } = self.truth(&self.test, cells, rows)?;
        Ok(Selection { unread: (might.count_set_bits() - passing.count_set_bits()) as u64, passing })
    }

    fn truth(&self, test: &Test, cells: &[&ArrayRef], rows: usize) -> Result<Truth> {
        let answer = |row| self.answer(test, &|column| self.rules[column].stored(self.side, cells[column], row));
        Ok(match test {
            Test::Constant(answer) => Truth::of_answers(rows, |_| (*answer).into()),
            Test::Not(inner) => self.truth(inner, cells, rows)?.not(),
            Test::Join { all, parts } => {
                // `a OR b` is `NOT (NOT a AND NOT b)`.
                let signed = |truth: Truth| if *all { truth } else { truth.not() };
                let mut each = parts.iter().map(|part| self.truth(part, cells, rows).map(signed));
                let first = each.next().unwrap_or_else(|| self.truth(&Test::Constant(Some(true)), cells, rows))?;
                signed(each.try_fold(first, |joined, part| part.map(|part| joined.and(part)))?)
            }
            Test::Literal { column, op, stored: Some(literal), .. }
                if let Some(holds) = compare(cells[*column], *op, literal) =>
            {
                Truth::of_cells(cells[*column], holds)
            }
            Test::List(column, list) if self.hashes_decide(*column, list) => {
                let hashes = self.rules[*column].hashes(self.side, cells[*column], &list.seed)?;
                let listed =
                    |row: usize| !list.with_hash(hashes[row]).is_empty() && answer(row).is_ok_and(Answer::is_true);
                Truth::of_cells(cells[*column], BooleanBuffer::collect_bool(rows, listed))
            }
            _ => {
                let answers = (0..rows).map(answer).collect::<Result<Vec<_>>>()?;
                Truth::of_answers(rows, |row| answers[row])
            }
        })
    }

    /// Whether a cell can equal a literal only if its column's quick hash is that literal's.
    fn hashes_decide(&self, column: usize, list: &List) -> bool {
        let is_exact = matches!(
            (&self.rules[column].spec().types[self.side], &list.operands[0].value),
            (Type::Int { .. } | Type::Decimal { .. }, Value::Number(_))
                | (Type::Date | Type::Timestamp { .. }, Value::Instant { .. })
                | (Type::String | Type::Text(_), Value::String(_))
        );
        is_exact && list.uniform && self.keeps_order(column)
    }

    /// A literal as one cell of its column, if cells compare with that as their values do with the literal.
    pub(super) fn as_stored(&self, column: usize, literal: &Value) -> Option<ArrayRef> {
        let rule = &self.rules[column];
        let ty = &rule.spec().types[self.side];
        let stored = match (ty, literal) {
            _ if !self.keeps_order(column) => return None,
            (_, Value::Instant { nanos, .. }) if nanos.abs() >= time::INFINITY => return None,
            (Type::Date, Value::Instant { nanos, .. }) => Value::Date((nanos / time::DAY) as i64),
            (Type::Timestamp { .. }, Value::Instant { .. }) | (Type::String | Type::Text(_), Value::String(_)) => {
                literal.clone()
            }
            (Type::Int { .. } | Type::Decimal { .. } | Type::Float { .. }, Value::Number(n)) if !n.is_nan() => {
                literal.clone()
            }
            _ => return None,
        };
        let cell = value::build(ty, &[stored]).ok()?;
        let is_kept = super::order_within_kind(&rule.cell(self.side, &cell, 0).ok()?, literal)?.is_eq();
        is_kept.then_some(cell)
    }
}

/// None for a layout that has no loop of its own.
fn compare(cells: &ArrayRef, op: Op, literal: &ArrayRef) -> Option<BooleanBuffer> {
    let [less, equal, greater] =
        [Ordering::Less, Ordering::Equal, Ordering::Greater].map(|order| op.holds(Some(order)));
    // What is neither below the literal nor equal to it is above, as NaN is.
    let holds = |below: bool, same: bool| (below & less) | (same & equal) | (!below & !same & greater);
    macro_rules! each {
        ($arrow:ty) => {{
            let (values, literal) =
                (cells.as_primitive::<$arrow>().values(), literal.as_primitive::<$arrow>().value(0));
            BooleanBuffer::collect_bool(values.len(), |row| holds(values[row] < literal, values[row] == literal))
        }};
    }
    Some(match cells.data_type() {
        DataType::Int8 => each!(Int8Type),
        DataType::Int16 => each!(Int16Type),
        DataType::Int32 => each!(Int32Type),
        DataType::Int64 => each!(Int64Type),
        DataType::Date32 => each!(Date32Type),
        DataType::Float32 => each!(Float32Type),
        DataType::Float64 => each!(Float64Type),
        DataType::Decimal128(..) => each!(Decimal128Type),
        DataType::BinaryView => {
            let (strings, literal) = (cells.as_binary_view(), literal.as_binary_view().value(0));
            BooleanBuffer::collect_bool(strings.len(), |row| op.holds(Some(strings.value(row).cmp(literal))))
        }
        _ => return None,
    })
}
