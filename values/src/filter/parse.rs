//! From SQL text to the few tests that `--where` knows.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

/// Columns are numbers that the caller of [`Expr::parse`] gave out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    Constant(Option<bool>),
    Not(Box<Expr>),
    /// AND if `all`, else OR.
    Join {
        all: bool,
        parts: Vec<Expr>,
    },
    IsNull(usize),
    Literal(usize, Op, Literal),
    Columns(usize, Op, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Literal {
    pub text: String,
    /// A string, rather than a number, a boolean or a `DATE '…'`.
    pub quoted: bool,
}

enum Operand {
    Column(usize),
    Literal(Literal),
    Null,
}

struct Reader<'a> {
    option: &'a str,
    column: &'a mut dyn FnMut(&str) -> Result<usize>,
}

const HELP: &str = "use comparisons, IN, BETWEEN, IS NULL, AND, OR and NOT, with 'strings' and \"odd names\" in quotes";

impl Expr {
    /// `column` finds a name and returns its number. `option` is the one that gave the text.
    pub fn parse(text: &str, option: &str, column: &mut dyn FnMut(&str) -> Result<usize>) -> Result<Self> {
        let parsed = Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| {
            let expr = parser.parse_expr()?;
            parser.expect_token(&Token::EOF).map(|_| expr)
        });
        let parsed =
            parsed.map_err(|error| Error::input(format!("{option} `{text}` does not parse: {error}")).hint(HELP));
        Reader { option, column }.test(&parsed?)
    }

    fn not_if(self, negated: bool) -> Self {
        if negated { Expr::Not(Box::new(self)) } else { self }
    }
}

impl Reader<'_> {
    fn unsupported(&self, what: &ast::Expr) -> Error {
        Error::input(format!("`{what}` is not supported")).at(self.option).hint(HELP)
    }

    fn test(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr::*;
        Ok(match expr {
            Nested(inner) => self.test(inner)?,
            UnaryOp { op: UnaryOperator::Not, expr } => self.test(expr)?.not_if(true),
            BinaryOp { op: join @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                // A long chain leans left, and is walked without recursion.
                let (mut parts, mut rest) = (Vec::new(), expr);
                while let BinaryOp { left, op, right } = rest
                    && op == join
                {
                    parts.push(self.test(right)?);
                    rest = left;
                }
                parts.push(self.test(rest)?);
                parts.reverse();
                Expr::Join { all: *join == BinaryOperator::And, parts }
            }
            BinaryOp { left, op, right } => {
                let op = match op {
                    BinaryOperator::Eq => Op::Equal,
                    BinaryOperator::NotEq => Op::NotEqual,
                    BinaryOperator::Lt => Op::Less,
                    BinaryOperator::LtEq => Op::AtMost,
                    BinaryOperator::Gt => Op::Greater,
                    BinaryOperator::GtEq => Op::AtLeast,
                    _ => return Err(self.unsupported(expr)),
                };
                self.comparison(left, op, right)?
            }
            IsNull(inner) | IsNotNull(inner) => match self.operand(inner)? {
                Operand::Column(column) => Expr::IsNull(column).not_if(matches!(expr, IsNotNull(_))),
                _ => return Err(self.unsupported(expr)),
            },
            In { expr, target: ast::InTarget::List(list), negated, .. } => {
                let parts = list.iter().map(|item| self.comparison(expr, Op::Equal, item)).collect::<Result<_>>()?;
                Expr::Join { all: false, parts }.not_if(*negated)
            }
            Between { expr, negated, low, high } => {
                let parts = vec![self.comparison(expr, Op::AtLeast, low)?, self.comparison(expr, Op::AtMost, high)?];
                Expr::Join { all: true, parts }.not_if(*negated)
            }
            _ => match self.operand(expr)? {
                Operand::Column(column) => {
                    Expr::Literal(column, Op::Equal, Literal { text: "true".into(), quoted: false })
                }
                Operand::Literal(Literal { text, quoted: false }) if let Ok(answer) = text.parse() => {
                    Expr::Constant(Some(answer))
                }
                _ => return Err(self.unsupported(expr)),
            },
        })
    }

    fn comparison(&mut self, left: &ast::Expr, op: Op, right: &ast::Expr) -> Result<Expr> {
        let mirrored = match op {
            Op::Less => Op::Greater,
            Op::AtMost => Op::AtLeast,
            Op::Greater => Op::Less,
            Op::AtLeast => Op::AtMost,
            same => same,
        };
        Ok(match (self.operand(left)?, self.operand(right)?) {
            (Operand::Null, _) | (_, Operand::Null) => Expr::Constant(None),
            (Operand::Column(left), Operand::Column(right)) => Expr::Columns(left, op, right),
            (Operand::Column(column), Operand::Literal(literal)) => Expr::Literal(column, op, literal),
            (Operand::Literal(literal), Operand::Column(column)) => Expr::Literal(column, mirrored, literal),
            _ => {
                return Err(Error::input(format!("the comparison of {left} with {right} names no column"))
                    .at(self.option)
                    .hint(HELP));
            }
        })
    }

    fn operand(&mut self, expr: &ast::Expr) -> Result<Operand> {
        use ast::Expr::*;
        let bare = |text: String| Operand::Literal(Literal { text, quoted: false });
        Ok(match expr {
            Nested(inner) => self.operand(inner)?,
            Identifier(name) => Operand::Column((self.column)(&name.value)?),
            CompoundIdentifier(parts) => {
                Operand::Column((self.column)(&parts.iter().map(|part| &*part.value).collect::<Vec<_>>().join("."))?)
            }
            UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr: inner } => {
                match self.operand(inner)? {
                    Operand::Literal(Literal { text, quoted: false }) => bare(format!("{sign}{text}")),
                    _ => return Err(self.unsupported(expr)),
                }
            }
            TypedString(typed) => bare(typed.value.clone().into_string().ok_or_else(|| self.unsupported(expr))?),
            Value(value) => match &value.value {
                ast::Value::Null => Operand::Null,
                ast::Value::Boolean(value) => bare(value.to_string()),
                ast::Value::Number(digits, _) => bare(digits.clone()),
                ast::Value::SingleQuotedString(text) => Operand::Literal(Literal { text: text.clone(), quoted: true }),
                _ => return Err(self.unsupported(expr)),
            },
            // SQL's functions without parentheses, such as `user`, are likelier to be columns here.
            Function(function) if function.args == ast::FunctionArguments::None => {
                Operand::Column((self.column)(&function.name.to_string())?)
            }
            _ => return Err(self.unsupported(expr)),
        })
    }
}
