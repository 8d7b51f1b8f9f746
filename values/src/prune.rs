//! What a reader needs to know of `--where`, or of a list of keys, in order to skip data.

use crate::value::{Number, Value};
use serde::{Deserialize, Serialize};

/// What statistics say of one column in a file, row group or page. The default says nothing.
#[derive(Clone, Debug, Default)]
pub struct Bounds<'a> {
    /// No value but NULL and NaN lies outside this range. The ends are values of the table's type for the column,
    /// and need not occur: leave it out if the writer's order, or its truncation, makes that doubtful.
    pub range: Option<(Value<'a>, Value<'a>)>,
    /// No cell is NULL.
    pub no_nulls: bool,
    /// Every cell is NULL.
    pub all_null: bool,
    /// Every cell is this, as [`crate::value::read`] would give it: a partition's value.
    pub constant: Option<Value<'a>>,
}

/// A canonical form that statistics and databases can be asked about. Those of one kind are in the order of their values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Constant {
    Null,
    Integer(i64),
    Bytes(Vec<u8>),
    Uuid([u8; 16]),
    /// Nanoseconds since 1970.
    Instant(i128),
}

impl Constant {
    pub fn of(form: &Value) -> Option<Self> {
        Some(match form {
            Value::Null => Self::Null,
            Value::Number(Number::Exact(number)) => Self::Integer(number.whole()?.try_into().ok()?),
            Value::String(bytes) => Self::Bytes(bytes.to_vec()),
            Value::Uuid(bytes) => Self::Uuid(*bytes),
            Value::Instant { nanos, .. } => Self::Instant(*nanos),
            _ => return None,
        })
    }
}

/// A test that every passing row passes. A database is given it only if it would not drop a row that we keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pushdown {
    /// An integer column of the table lies in this range, ends included.
    Between {
        column: usize,
        low: Option<i64>,
        high: Option<i64>,
    },
    /// A date or timestamp lies in this range of nanoseconds since 1970, ends included.
    During {
        column: usize,
        from: Option<i128>,
        to: Option<i128>,
    },
    /// The cell is one of these, which ascend.
    Among {
        column: usize,
        values: Vec<Constant>,
    },
    NotNull {
        column: usize,
    },
}

impl Pushdown {
    /// A list, and before it the range of its integers, for a database that cannot be sent the list.
    pub fn among(column: usize, mut values: Vec<Constant>) -> impl Iterator<Item = Self> {
        values.sort();
        let range = match (values.first(), values.last()) {
            (Some(&Constant::Integer(low)), Some(&Constant::Integer(high))) => {
                Some(Self::Between { column, low: Some(low), high: Some(high) })
            }
            _ => None,
        };
        range.into_iter().chain([Self::Among { column, values }])
    }
}

/// The `--where` of one side. Columns are numbered as in that side's table.
pub trait Prune: Send + Sync {
    /// The columns that it looks at.
    fn columns(&self) -> Vec<usize>;

    /// False only if no row within these bounds can pass.
    fn may_pass<'a>(&self, bounds: &dyn Fn(usize) -> Bounds<'a>) -> bool;

    /// Tests that a database may apply first. The scan still applies the whole filter.
    fn pushdown(&self) -> Vec<Pushdown>;

    /// If it lists whole keys, about how many. So few rows are not worth cutting a table up for.
    fn lookups(&self) -> Option<u64> {
        None
    }
}

/// A row must pass them all.
impl Prune for Vec<&dyn Prune> {
    fn columns(&self) -> Vec<usize> {
        std::collections::BTreeSet::from_iter(self.iter().flat_map(|part| part.columns())).into_iter().collect()
    }

    fn may_pass<'a>(&self, bounds: &dyn Fn(usize) -> Bounds<'a>) -> bool {
        self.iter().all(|part| part.may_pass(bounds))
    }

    fn pushdown(&self) -> Vec<Pushdown> {
        self.iter().flat_map(|part| part.pushdown()).collect()
    }

    fn lookups(&self) -> Option<u64> {
        self.iter().find_map(|part| part.lookups())
    }
}
