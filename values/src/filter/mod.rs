//! `--where`: what each test says of a row. `select` puts the tests to batches, and `bounds` to statistics.

mod bounds;
mod conceal;
mod list;
mod parse;
mod select;
mod shortlist;

pub use conceal::{conceal_condition, conceal_query};
pub use parse::{Expr, Literal, Op};
pub use select::Selection;
pub use shortlist::Shortlist;

use crate::rule::text::{self, As, Text};
use crate::rule::{Rule, Spec, order};
use crate::types::{Kind, Origin, Type};
use crate::value::Value;
use crate::{Error, Result, Side};
use arrow_array::ArrayRef;
use list::List;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::BTreeMap;

/// One side's parsed filter, whose columns have been found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilterSpec {
    /// Its columns are places in `columns`.
    pub expr: Expr,
    pub columns: Vec<FilterColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilterColumn {
    pub name: String,
    /// Its place in the side's table.
    pub at: usize,
    /// No error may quote what it is compared with.
    pub masked: bool,
    /// With no normalizing, and not as a key.
    pub spec: Spec,
}

impl FilterColumn {
    pub fn may_be_text(&self, side: Side) -> bool {
        Text::new(&self.spec, side).is_some()
    }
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
    Literal {
        column: usize,
        op: Op,
        operand: Operand,
        /// The literal as a cell of the column, if that compares alike.
        stored: Option<ArrayRef>,
    },
    /// The cell equals one of several literals.
    List(usize, Box<List>),
    Columns(usize, Op, usize),
}

/// A literal, read as its column's cells are.
struct Operand {
    value: Value<'static>,
    /// Its text, if it was in quotes.
    quoted: Option<String>,
}

/// What one test says of one row.
#[derive(Clone, Copy)]
struct Answer {
    /// None is SQL's unknown.
    holds: Option<bool>,
    /// The answer is that for text which does not read as what it is compared with.
    unread: bool,
}

impl From<Option<bool>> for Answer {
    fn from(holds: Option<bool>) -> Self {
        Self { holds, unread: false }
    }
}

impl Answer {
    fn is_true(self) -> bool {
        self.holds == Some(true)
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

/// Whether text is taken for the bytes that are stored.
fn is_bytes(text: &Text) -> bool {
    text.read_as == As::Bytes && text.is_plain() && !text.empty_is_null
}

fn order_within_kind(a: &Value, b: &Value) -> Option<Ordering> {
    (std::mem::discriminant(a) == std::mem::discriminant(b)).then(|| order(a, b))
}

/// How a condition's literals are read. A list may have thousands.
struct Literals<'a> {
    spec: &'a FilterSpec,
    /// For each column, bare and in quotes: the rule, and whether text that it does not read is an error.
    readers: Vec<[Option<(Rule, bool)>; 2]>,
}

impl Filter {
    pub fn new(spec: &FilterSpec, side: Side) -> Result<Self> {
        let rules = spec.columns.iter().map(|column| Rule::new(column.spec.clone())).collect::<Result<_>>()?;
        let at = spec.columns.iter().map(|column| column.at).collect();
        let mut filter = Self { side, test: Test::Constant(None), rules, at };
        let readers = filter.rules.iter().map(|rule| [false, true].map(|quoted| filter.reader(rule, quoted)));
        let literals = Literals { spec, readers: readers.collect() };
        filter.test = filter.compile(&literals, &spec.expr).map_err(|error| error.at("--where"))?;
        Ok(filter)
    }

    /// Those of its columns, in their order.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    fn compile(&self, literals: &Literals, expr: &Expr) -> Result<Test> {
        Ok(match expr {
            Expr::Constant(answer) => Test::Constant(*answer),
            Expr::Not(inner) => Test::Not(Box::new(self.compile(literals, inner)?)),
            Expr::Join { all, parts } => {
                let (mut tests, mut equal) = (Vec::new(), BTreeMap::<usize, Vec<_>>::new());
                for part in parts {
                    match part {
                        Expr::Literal(column, Op::Equal, literal) if !all => {
                            equal.entry(*column).or_default().push(self.operand(literals, *column, literal)?)
                        }
                        _ => tests.push(self.compile(literals, part)?),
                    }
                }
                for (column, operands) in equal {
                    if operands.len() >= list::LEAST {
                        tests.push(Test::List(column, Box::new(List::new(operands))));
                    } else {
                        tests.extend(operands.into_iter().map(|operand| self.comparison(column, Op::Equal, operand)));
                    }
                }
                Test::Join { all: *all, parts: tests }
            }
            Expr::IsNull(column) => Test::IsNull(*column),
            Expr::Columns(left, op, right) => Test::Columns(*left, *op, *right),
            Expr::Literal(column, op, literal) => {
                self.comparison(*column, *op, self.operand(literals, *column, literal)?)
            }
        })
    }

    fn comparison(&self, column: usize, op: Op, operand: Operand) -> Test {
        Test::Literal { column, op, stored: self.as_stored(column, &operand.value), operand }
    }

    fn operand(&self, literals: &Literals, column: usize, literal: &Literal) -> Result<Operand> {
        let read = literals.readers[column][usize::from(literal.quoted)].as_ref().and_then(|(reader, must_read)| {
            let value = reader.canonical(Side::Source, Value::string(&literal.text)).ok()?.into_owned();
            (!(*must_read && matches!(value, Value::String(_)))).then_some(value)
        });
        let value = read.ok_or_else(|| {
            let FilterColumn { name, spec, masked, .. } = &literals.spec.columns[column];
            let shown = if *masked { "a value".into() } else { format!("`{}`", literal.text) };
            Error::input(format!("{shown} cannot be compared with `{name}`, which is {}", spec.types[self.side]))
                .hint("write numbers bare, and dates and times in quotes, as '2026-03-14' or '2026-03-14 09:30:00'")
        })?;
        Ok(Operand { value, quoted: literal.quoted.then(|| literal.text.clone()) })
    }

    /// A literal is read as the cells that it meets are, and so that equal cells of the two sides get one answer.
    fn reader(&self, rule: &Rule, quoted: bool) -> Option<(Rule, bool)> {
        let [own, other] = [self.side, self.side.other()].map(|side| rule.spec().effective(side));
        let meets = match (&*own, &*other) {
            (Type::String | Type::Binary, Type::Text(_)) => own,
            (Type::String | Type::Binary | Type::Text(_), _) => other,
            (Type::Float { bits }, Type::Float { bits: fewer }) if fewer < bits => other,
            (Type::Float { .. }, Type::Int { .. } | Type::Decimal { .. }) => other,
            _ => own,
        };
        let against = match meets.kind() {
            Kind::Document | Kind::String | Kind::Null if quoted && *meets != Type::Uuid => Type::String,
            Kind::Document | Kind::String | Kind::Null if !quoted => Type::Text(Origin::Csv),
            _ => meets.into_owned(),
        };
        let must_read = !matches!(As::of(&against), As::Bytes | As::Spelled) && rule.texts[self.side].is_none();
        Some((Rule::new(Spec::plain(Type::Text(Origin::Folder), against)).ok()?, must_read))
    }

    /// The answer of a test that has no parts.
    fn answer<'a>(&'a self, test: &Test, stored: &dyn Fn(usize) -> Result<Value<'a>>) -> Result<Answer> {
        let cell = |column: usize| {
            let stored = stored(column)?;
            let value = self.rules[column].canonical(self.side, stored.clone())?;
            Ok::<_, Error>((!value.is_null()).then_some((stored, value)))
        };
        Ok(match test {
            Test::IsNull(column) => Some(cell(*column)?.is_none()).into(),
            Test::Literal { column, op, operand, .. } if let Some((stored, value)) = cell(*column)? => {
                self.compare(*column, &stored, &value, *op, operand)
            }
            Test::List(column, list) if let Some((stored, value)) = cell(*column)? => {
                self.is_listed(*column, &stored, &value, list)?
            }
            Test::Columns(left, op, right) if let Some(((_, left), (_, right))) = cell(*left)?.zip(cell(*right)?) => {
                let order = order_within_kind(&left, &right);
                let has_text = [left, right].iter().any(|value| matches!(value, Value::String(_)));
                Answer { holds: Some(op.holds(order)), unread: order.is_none() && has_text }
            }
            _ => None.into(),
        })
    }

    /// `value` is the canonical form of `stored`, and not NULL.
    fn compare(&self, column: usize, stored: &Value, value: &Value, op: Op, operand: &Operand) -> Answer {
        let Operand { value: literal, quoted } = operand;
        let order = order_within_kind(value, literal)
            .or_else(|| self.order_of_text(column, stored, literal, quoted.as_deref()));
        // `= '12'` asks for a string, and `north` is plainly another.
        let as_string =
            || quoted.is_some() && matches!(op, Op::Equal | Op::NotEqual) && !matches!(literal, Value::Instant { .. });
        let unread = order.is_none() && self.rules[column].texts[self.side].is_some() && !as_string();
        Answer { holds: Some(op.holds(order)), unread }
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

    /// Whether the column's canonical forms are in the order of its stored values, with the same NULLs.
    fn keeps_order(&self, column: usize) -> bool {
        let rule = &self.rules[column];
        rule.zones[self.side].is_none()
            && rule.texts[self.side].as_ref().is_none_or(is_bytes)
            && rule.spec().types[self.side] != Type::Variant
    }
}

#[cfg(test)]
mod tests;
