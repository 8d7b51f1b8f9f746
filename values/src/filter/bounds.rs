//! Which statistics show that no row can pass, and what a database may test for us.

use super::{Answer, Filter, List, Op, Operand, Test, order_within_kind};
use crate::prune::{Bounds, Constant, Prune, Pushdown};
use crate::types::{Kind, Type};
use crate::value::{Number, Value};
use std::cmp::Ordering;

/// Which answers some row within a set of bounds may give. SQL's unknown is neither.
#[derive(Clone, Copy)]
struct Possible {
    yes: bool,
    no: bool,
}

const EITHER: Possible = Possible { yes: true, no: true };

/// Rows whose text does not read are not skipped, so that they are counted and warned of.
impl From<Answer> for Possible {
    fn from(Answer { holds, unread }: Answer) -> Self {
        Self { yes: unread || holds == Some(true), no: unread || holds == Some(false) }
    }
}

/// `ends` are the least and the greatest canonical form, NaN apart.
fn compared(ends: &[Value; 2], may_be_nan: bool, op: Op, literal: &Value) -> Possible {
    let [Some(low), Some(high)] = ends.each_ref().map(|end| order_within_kind(end, literal)) else { return EITHER };
    let nan = may_be_nan.then(|| order_within_kind(&Value::Number(Number::double(f64::NAN)), literal));
    let between =
        [Ordering::Less, Ordering::Equal, Ordering::Greater].into_iter().filter(|order| (low..=high).contains(order));
    let answers: Vec<_> = between.map(Some).chain(nan).map(|order| op.holds(order)).collect();
    Possible { yes: answers.contains(&true), no: answers.contains(&false) }
}

fn listed(ends: &[Value; 2], may_be_nan: bool, list: &List) -> Possible {
    let is_below = |operand: &Operand| order_within_kind(&operand.value, &ends[0]) == Some(Ordering::Less);
    // In an ordered list only these can matter: the first that is not below the range, and NaN, which is last.
    let deciding = match &list.operands[..] {
        [rest @ .., last] if list.uniform => vec![&list.operands[rest.partition_point(is_below)], last],
        all => all.iter().collect(),
    };
    any(deciding.into_iter().map(|operand| compared(ends, may_be_nan, Op::Equal, &operand.value)))
}

fn any(parts: impl Iterator<Item = Possible>) -> Possible {
    parts.fold(Possible { yes: false, no: true }, |a, b| Possible { yes: a.yes || b.yes, no: a.no && b.no })
}

impl Possible {
    fn not(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }
}

impl Filter {
    fn possible<'a>(&self, test: &Test, bounds: &dyn Fn(usize) -> Bounds<'a>) -> Possible {
        let column = match test {
            Test::Constant(answer) => return Answer::from(*answer).into(),
            Test::Columns(..) => return EITHER,
            Test::Not(inner) => return self.possible(inner, bounds).not(),
            Test::Join { all, parts } => {
                let parts = parts.iter().map(|part| self.possible(part, bounds));
                return if *all { any(parts.map(Possible::not)).not() } else { any(parts) };
            }
            Test::IsNull(column) | Test::Literal { column, .. } | Test::List(column, _) => *column,
        };
        let (rule, known) = (&self.rules[column], bounds(self.at[column]));
        if let Some(constant) = known.constant.or(known.all_null.then_some(Value::Null)) {
            return self.answer(test, &|_| Ok(constant.clone())).map_or(EITHER, Possible::from);
        }
        if !self.keeps_order(column) {
            return EITHER;
        }
        let end = |end| rule.canonical(self.side, end).ok();
        let ends = known.range.and_then(|(low, high)| Some([end(low)?, end(high)?]));
        let ends = ends.filter(|[low, high]| order_within_kind(low, high).is_some_and(Ordering::is_le));
        let may_be_nan = matches!(rule.spec().types[self.side], Type::Float { .. } | Type::Numeric);
        match (test, ends) {
            (Test::IsNull(_), _) => Possible { yes: !known.no_nulls, no: true },
            (Test::Literal { op, operand, .. }, Some(ends)) => compared(&ends, may_be_nan, *op, &operand.value),
            (Test::List(_, list), Some(ends)) => listed(&ends, may_be_nan, list),
            _ => EITHER,
        }
    }

    fn is_unmoved(&self, column: usize) -> bool {
        let rule = &self.rules[column];
        let ty = &rule.spec().types[self.side];
        rule.texts[self.side].is_none()
            && (rule.zones[self.side].is_none() || ty.kind() != Kind::Instant || ty.is_utc())
    }

    fn push(&self, test: &Test, found: &mut Vec<Pushdown>) {
        let constant = |column: usize, operand: &Operand| {
            let ty = &self.rules[column].spec().types[self.side];
            Constant::of(&operand.value).filter(|constant| match constant {
                Constant::Integer(_) => matches!(ty, Type::Int { .. }),
                Constant::Instant(_) => ty.kind() == Kind::Instant,
                _ => false,
            })
        };
        // A zone or a `type` makes other values of those that the database has.
        let constant = |column: usize, operand: &Operand| constant(column, operand).filter(|_| self.is_unmoved(column));
        match test {
            Test::Join { all, parts } if *all || parts.len() == 1 => {
                parts.iter().for_each(|part| self.push(part, found))
            }
            Test::Not(inner) if let Test::IsNull(column) = **inner => {
                found.push(Pushdown::NotNull { column: self.at[column] })
            }
            Test::Literal { column, op, operand, .. } if *op != Op::NotEqual => {
                let low = matches!(op, Op::Equal | Op::Greater | Op::AtLeast);
                let high = matches!(op, Op::Equal | Op::Less | Op::AtMost);
                found.extend(constant(*column, operand).and_then(|end| {
                    let column = self.at[*column];
                    match end {
                        Constant::Integer(end) => {
                            Some(Pushdown::Between { column, low: low.then_some(end), high: high.then_some(end) })
                        }
                        Constant::Instant(end) => {
                            Some(Pushdown::During { column, from: low.then_some(end), to: high.then_some(end) })
                        }
                        _ => None,
                    }
                }));
            }
            _ if let Some((column, operands)) = alternatives(test) => {
                let constants: Option<Vec<_>> = operands.iter().map(|operand| constant(column, operand)).collect();
                found.extend(constants.into_iter().flat_map(|constants| Pushdown::among(self.at[column], constants)));
            }
            _ => {}
        }
    }
}

/// The column and the literals of an `IN`, however short.
fn alternatives(test: &Test) -> Option<(usize, Vec<&Operand>)> {
    match test {
        Test::List(column, list) => Some((*column, list.operands.iter().collect())),
        Test::Literal { column, op: Op::Equal, operand, .. } => Some((*column, vec![operand])),
        Test::Join { all: false, parts } => parts.iter().map(alternatives).reduce(|a, b| {
            let ((column, some), (other, more)) = a.zip(b)?;
            (column == other).then(|| (column, [some, more].concat()))
        })?,
        _ => None,
    }
}

impl Prune for Filter {
    fn columns(&self) -> Vec<usize> {
        self.at.clone()
    }

    fn may_pass<'a>(&self, bounds: &dyn Fn(usize) -> Bounds<'a>) -> bool {
        self.possible(&self.test, bounds).yes
    }

    fn pushdown(&self) -> Vec<Pushdown> {
        let mut found = Vec::new();
        self.push(&self.test, &mut found);
        found
    }
}
