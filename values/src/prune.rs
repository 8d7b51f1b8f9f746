//! What a reader needs to know of `--where` in order to skip data.

use crate::value::Value;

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

/// A test that every passing row passes, and that any SQL database evaluates as we do.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Pushdown {
    /// An integer column of the table lies in this range, ends included.
    Between {
        column: usize,
        low: Option<i64>,
        high: Option<i64>,
    },
    NotNull {
        column: usize,
    },
}

/// The `--where` of one side. Columns are numbered as in that side's table.
pub trait Prune: Send + Sync {
    /// The columns that it looks at.
    fn columns(&self) -> Vec<usize>;

    /// False only if no row within these bounds can pass.
    fn may_pass<'a>(&self, bounds: &dyn Fn(usize) -> Bounds<'a>) -> bool;

    /// Tests that a database may apply first. The scan still applies the whole filter.
    fn pushdown(&self) -> Vec<Pushdown>;
}
