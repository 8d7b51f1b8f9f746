//! `--where`: which rows pass, and which statistics show that none can.

mod parse;

pub use parse::{Expr, Literal, Op};

use crate::prune::{Bounds, Prune, Pushdown};
use crate::rule::text::{self, As, Text};
use crate::rule::{Rule, Spec, order};
use crate::types::{Kind, Origin, Type};
use crate::value::{Number, Value};
use crate::{Error, Result, Side, Sides};
use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// A parsed filter whose columns have been found on both sides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilterSpec {
    /// Its columns are places in `columns`.
    pub expr: Expr,
    pub columns: Vec<FilterColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilterColumn {
    pub name: String,
    /// Its place in each side's table.
    pub at: Sides<usize>,
    /// With no normalizing, and not as a key.
    pub spec: Spec,
}

/// The filter of one side.
pub struct Filter {
    side: Side,
    test: Test,
    rules: Vec<Rule>,
    at: Vec<usize>,
}

enum Test {
    Constant(Option<bool>),
    Not(Box<Test>),
    /// AND if `all`, else OR.
    Join {
        all: bool,
        parts: Vec<Test>,
    },
    IsNull(usize),
    /// With its text, if it was in quotes.
    Literal(usize, Op, Value<'static>, Option<String>),
    Columns(usize, Op, usize),
}

/// Which answers some row within a set of bounds may give. SQL's unknown is neither.
#[derive(Clone, Copy)]
struct Possible {
    yes: bool,
    no: bool,
}

const EITHER: Possible = Possible { yes: true, no: true };

impl From<Option<bool>> for Possible {
    fn from(answer: Option<bool>) -> Self {
        Self { yes: answer == Some(true), no: answer == Some(false) }
    }
}

impl Op {
    /// Values with no order between them are only unequal.
    fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Op::NotEqual, |order| match self {
            Op::Equal => order.is_eq(),
            Op::NotEqual => order.is_ne(),
            Op::Less => order.is_lt(),
            Op::AtMost => order.is_le(),
            Op::Greater => order.is_gt(),
            Op::AtLeast => order.is_ge(),
        })
    }
}

fn order_within_kind(a: &Value, b: &Value) -> Option<Ordering> {
    (std::mem::discriminant(a) == std::mem::discriminant(b)).then(|| order(a, b))
}

impl Filter {
    pub fn new(spec: &FilterSpec, side: Side) -> Result<Self> {
        let rules = spec.columns.iter().map(|column| Rule::new(column.spec.clone())).collect::<Result<_>>()?;
        let at = spec.columns.iter().map(|column| column.at[side]).collect();
        let mut filter = Self { side, test: Test::Constant(None), rules, at };
        filter.test = filter.compile(spec, &spec.expr).map_err(|error| error.at("--where"))?;
        Ok(filter)
    }

    fn compile(&self, spec: &FilterSpec, expr: &Expr) -> Result<Test> {
        Ok(match expr {
            Expr::Constant(answer) => Test::Constant(*answer),
            Expr::Not(inner) => Test::Not(Box::new(self.compile(spec, inner)?)),
            Expr::Join { all, parts } => Test::Join {
                all: *all,
                parts: parts.iter().map(|part| self.compile(spec, part)).collect::<Result<_>>()?,
            },
            Expr::IsNull(column) => Test::IsNull(*column),
            Expr::Columns(left, op, right) => Test::Columns(*left, *op, *right),
            Expr::Literal(column, op, literal) => {
                let value = self.literal(&self.rules[*column], literal).ok_or_else(|| {
                    let FilterColumn { name, spec, .. } = &spec.columns[*column];
                    Error::input(format!(
                        "`{}` cannot be compared with `{name}`, which is {}",
                        literal.text, spec.types[self.side]
                    ))
                    .hint("write numbers bare, and dates and times in quotes, as '2026-03-14' or '2026-03-14 09:30:00'")
                })?;
                Test::Literal(*column, *op, value, literal.quoted.then(|| literal.text.clone()))
            }
        })
    }

    /// A literal is read as the cells that it meets are, and so that equal cells of the two sides get one answer.
    fn literal(&self, rule: &Rule, literal: &Literal) -> Option<Value<'static>> {
        let [own, other] = [self.side, self.side.other()].map(|side| rule.spec().effective(side));
        let meets = match (&*own, &*other) {
            (Type::String | Type::Binary, Type::Text(_)) => own,
            (Type::String | Type::Binary | Type::Text(_), _) => other,
            (Type::Float { bits }, Type::Float { bits: fewer }) if fewer < bits => other,
            (Type::Float { .. }, Type::Int { .. } | Type::Decimal { .. }) => other,
            _ => own,
        };
        let against = match meets.kind() {
            Kind::Document | Kind::String | Kind::Null if literal.quoted && *meets != Type::Uuid => Type::String,
            Kind::Document | Kind::String | Kind::Null if !literal.quoted => Type::Text(Origin::Csv),
            _ => meets.into_owned(),
        };
        let must_read = !matches!(As::of(&against), As::Bytes | As::Spelled) && rule.texts[self.side].is_none();
        let reader = Rule::new(Spec::plain(Type::Text(Origin::Folder), against)).ok()?;
        let value = reader.canonical(Side::Source, Value::string(&literal.text)).ok()?.into_owned();
        (!(must_read && matches!(value, Value::String(_)))).then_some(value)
    }

    /// Whether a row passes. `cells` are the filter's columns, in its order.
    pub fn passes(&self, cells: &[&ArrayRef], row: usize) -> Result<bool> {
        Ok(self.answer(&self.test, &|column| self.rules[column].stored(self.side, cells[column], row))? == Some(true))
    }

    fn answer<'a>(&'a self, test: &Test, stored: &dyn Fn(usize) -> Result<Value<'a>>) -> Result<Option<bool>> {
        let cell = |column: usize| self.rules[column].canonical(self.side, stored(column)?);
        Ok(match test {
            Test::Constant(answer) => *answer,
            Test::Not(inner) => self.answer(inner, stored)?.map(|answer| !answer),
            Test::Join { all, parts } => {
                let mut answer = Some(*all);
                for part in parts {
                    match self.answer(part, stored)? {
                        Some(decided) if decided != *all => return Ok(Some(decided)),
                        None => answer = None,
                        Some(_) => {}
                    }
                }
                answer
            }
            Test::IsNull(column) => Some(cell(*column)?.is_null()),
            Test::Literal(column, op, literal, quoted) => {
                let value = cell(*column)?;
                if value.is_null() {
                    return Ok(None);
                }
                Some(op.holds(match order_within_kind(&value, literal) {
                    None => self.order_of_text(*column, &stored(*column)?, literal, quoted.as_deref()),
                    order => order,
                }))
            }
            Test::Columns(left, op, right) => {
                let (left, right) = (cell(*left)?, cell(*right)?);
                (!left.is_null() && !right.is_null()).then(|| op.holds(order_within_kind(&left, &right)))
            }
        })
    }

    /// Text that comparing leaves untyped takes the literal's kind.
    fn order_of_text(&self, column: usize, stored: &Value, literal: &Value, quoted: Option<&str>) -> Option<Ordering> {
        let rule = &self.rules[column];
        let Text { read_as: As::Bytes | As::Spelled, point, .. } = rule.texts[self.side].as_ref()? else { return None };
        let bare = rule.normalized_text(self.side, stored)?;
        let in_folder = rule.spec().types.any(|ty| *ty == Type::Text(Origin::Folder));
        let by_value = || {
            let spelled = text::spelled(&bare, *point, in_folder && quoted.is_none())?;
            order_within_kind(&rule.canonical(self.side, spelled).ok()?, literal)
        };
        // `09` is no number and `2026-03` no date, but one who writes '12' or '2026-01-01' means to order them.
        let is_alike = match literal {
            Value::String(literal) => return Some(bare.cmp(literal)),
            Value::Number(_) => bare.first().is_some_and(u8::is_ascii_digit),
            _ => bare.get(4) == Some(&b'-') && bare[0].is_ascii_digit(),
        };
        by_value().or_else(|| quoted.filter(|_| is_alike).map(|quoted| (*bare).cmp(quoted.as_bytes())))
    }

    fn possible<'a>(&self, test: &Test, bounds: &dyn Fn(usize) -> Bounds<'a>) -> Possible {
        let column = match test {
            Test::Constant(answer) => return (*answer).into(),
            Test::Columns(..) => return EITHER,
            Test::Not(inner) => {
                let Possible { yes, no } = self.possible(inner, bounds);
                return Possible { yes: no, no: yes };
            }
            Test::Join { all, parts } => {
                let parts: Vec<_> = parts.iter().map(|part| self.possible(part, bounds)).collect();
                return match all {
                    true => Possible { yes: parts.iter().all(|part| part.yes), no: parts.iter().any(|part| part.no) },
                    false => Possible { yes: parts.iter().any(|part| part.yes), no: parts.iter().all(|part| part.no) },
                };
            }
            Test::IsNull(column) | Test::Literal(column, ..) => *column,
        };
        let (rule, known) = (&self.rules[column], bounds(self.at[column]));
        if let Some(constant) = known.constant.or(known.all_null.then_some(Value::Null)) {
            return self.answer(test, &|_| Ok(constant.clone())).map_or(EITHER, Possible::from);
        }
        if !self.keeps_order(column) {
            return EITHER;
        }
        let Test::Literal(_, op, literal, _) = test else { return Possible { yes: !known.no_nulls, no: true } };
        let end = |end| order_within_kind(&rule.canonical(self.side, end).ok()?, literal);
        let Some((Some(low), Some(high))) = known.range.map(|(low, high)| (end(low), end(high))) else { return EITHER };
        let may_be_nan = matches!(rule.spec().types[self.side], Type::Float { .. } | Type::Numeric);
        let nan = may_be_nan.then(|| order_within_kind(&Value::Number(Number::double(f64::NAN)), literal));
        let between = [Ordering::Less, Ordering::Equal, Ordering::Greater]
            .into_iter()
            .filter(|order| (low..=high).contains(order));
        let answers: Vec<_> = between.map(Some).chain(nan).map(|order| op.holds(order)).collect();
        if low > high { EITHER } else { Possible { yes: answers.contains(&true), no: answers.contains(&false) } }
    }

    /// Whether the column's canonical forms are in the order of its stored values, with the same NULLs.
    fn keeps_order(&self, column: usize) -> bool {
        let rule = &self.rules[column];
        let as_stored = |text: &Text| text.read_as == As::Bytes && text.is_plain() && !text.empty_is_null;
        rule.zones[self.side].is_none()
            && rule.texts[self.side].as_ref().is_none_or(as_stored)
            && rule.spec().types[self.side] != Type::Variant
    }

    fn push(&self, test: &Test, found: &mut Vec<Pushdown>) {
        match test {
            Test::Join { all: true, parts } => parts.iter().for_each(|part| self.push(part, found)),
            Test::Not(inner) if let Test::IsNull(column) = **inner => {
                found.push(Pushdown::NotNull { column: self.at[column] })
            }
            Test::Literal(column, op, Value::Number(Number::Exact(number)), _)
                if matches!(self.rules[*column].spec().types[self.side], Type::Int { .. })
                    && let Some(Ok(number)) = number.whole().map(i64::try_from) =>
            {
                let low = matches!(op, Op::Equal | Op::Greater | Op::AtLeast).then_some(number);
                let high = matches!(op, Op::Equal | Op::Less | Op::AtMost).then_some(number);
                found.extend(low.or(high).map(|_| Pushdown::Between { column: self.at[*column], low, high }));
            }
            _ => {}
        }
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

#[cfg(test)]
mod tests;
