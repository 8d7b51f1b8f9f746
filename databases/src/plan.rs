//! What is read, and the SQL that reads it. A name reaches SQL only through [`Quotes`].

use super::address::Address;
use serde::{Deserialize, Serialize};
use shardiff_common::input::Input;
use shardiff_common::{Error, Result, Side};
use shardiff_values::prune::Pushdown;
use shardiff_values::types::{Field, Type};

/// The marks round an identifier. The closing one is doubled inside it.
#[derive(Clone, Copy)]
pub struct Quotes(pub char, pub char);

impl Quotes {
    pub const STANDARD: Self = Self('"', '"');

    pub fn name(self, name: &str) -> String {
        let Self(open, close) = self;
        format!("{open}{}{close}", name.replace(close, &format!("{close}{close}")))
    }

    pub fn path(self, parts: &[String]) -> String {
        parts.iter().map(|part| self.name(part)).collect::<Vec<_>>().join(".")
    }
}

/// What the user asked for.
pub struct Wanted<'a> {
    pub subject: Subject<'a>,
    /// The columns to read in a type that holds their every value, however rare.
    pub wide: Vec<String>,
    /// As in [`Input::snapshot`].
    pub snapshot: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Table(&'a str),
    Query(&'a str),
}

impl<'a> Wanted<'a> {
    pub fn new(input: &'a Input, address: &Address, side: Side) -> Result<Self> {
        if input.version.is_some() {
            return Err(Error::input("a database has no `version`").hint(format!("use --{}-version", side.other())));
        }
        let subject = match (&input.table, &input.query) {
            (Some(table), None) if !table.is_empty() && !table.contains('\0') => Subject::Table(table),
            (None, Some(query)) => Subject::Query(query.trim_end_matches(|c: char| c == ';' || c.is_whitespace())),
            (Some(_), Some(_)) => {
                let error = Error::input("both a `table` and a `query` are given");
                return Err(error.hint(format!("use one of --{side}-table and --{side}-query")));
            }
            _ => {
                let error = Error::input("a database needs a `table` or a `query`");
                return Err(error.hint(format!(
                    "add --{side}-table NAME or --{side}-query SQL; `shardiff suite` compares every table"
                )));
            }
        };
        let wide = address.get("wide").into_iter().flat_map(|names| names.split(','));
        Ok(Self { subject, wide: wide.map(Into::into).collect(), snapshot: input.snapshot.as_deref() })
    }

    pub fn is_wide(&self, column: &str) -> bool {
        self.wide.iter().any(|name| name == column)
    }
}

/// What a table's name may stand for, likeliest first: `schema.table`, that in the case which the database gives to
/// unquoted names, and one name with dots or quotes in it.
pub fn candidates(name: &str, quotes: Quotes, fold: fn(&str) -> String) -> Vec<Vec<String>> {
    let mut candidates = Vec::new();
    if let Some(parts) = parts(name, quotes).filter(|parts| parts.len() <= 3) {
        candidates.push(parts.iter().map(|(part, _)| part.clone()).collect());
        candidates.push(parts.iter().map(|(part, quoted)| if *quoted { part.clone() } else { fold(part) }).collect());
    }
    candidates.push(vec![name.to_owned()]);
    let mut seen = std::collections::HashSet::new();
    candidates.retain(|parts| seen.insert(parts.clone()));
    candidates
}

/// The parts between dots, and whether each was quoted.
fn parts(name: &str, quotes: Quotes) -> Option<Vec<(String, bool)>> {
    let (mut parts, mut chars) = (Vec::new(), name.chars().peekable());
    loop {
        let mut part = String::new();
        let open = chars.next_if(|&c| c == '"' || c == quotes.0);
        match open.map(|open| if open == '"' { '"' } else { quotes.1 }) {
            Some(close) => loop {
                match chars.next()? {
                    c if c == close && chars.next_if_eq(&close).is_none() => break,
                    c => part.push(c),
                }
            },
            None => part.extend(std::iter::from_fn(|| chars.next_if(|&c| c != '.'))),
        }
        parts.push((Some(part).filter(|part| !part.is_empty())?, open.is_some()));
        match chars.next() {
            None => return Some(parts),
            Some('.') => {}
            Some(_) => return None,
        }
    }
}

pub fn no_such_table(name: &str) -> Error {
    Error::input(format!("there is no table `{name}`")).hint("give its name, or SCHEMA.NAME; for SQL, use `query`")
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Relation {
    /// Its quoted name, or a subquery that adds its hidden columns.
    Table(String),
    Query(String),
}

impl Relation {
    /// What follows `FROM`.
    pub fn sql(&self) -> String {
        match self {
            Relation::Table(name) => name.clone(),
            // The line break ends a closing comment.
            Relation::Query(query) => format!("({query}\n) AS shardiff_query"),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Column<R> {
    pub field: Field,
    /// Its quoted name.
    pub name: String,
    /// What to select, if not the column itself.
    pub expression: Option<String>,
    /// The database compares it with an integer as we do.
    pub plain_integer: bool,
    pub codec: R,
    pub definition: Option<crate::definition::Definition>,
    /// What the user should know of how it is read, to follow its name.
    #[serde(skip)]
    pub note: Option<String>,
    /// Why its values cannot be compared.
    #[serde(skip)]
    pub refusal: Option<Error>,
}

impl<R> Column<R> {
    pub fn new(name: &str, quotes: Quotes, ty: Type, codec: R) -> Self {
        let plain_integer = matches!(ty, Type::Int { .. });
        Self {
            field: Field::new(name, ty),
            name: quotes.name(name),
            expression: None,
            plain_integer,
            codec,
            definition: None,
            note: None,
            refusal: None,
        }
    }

    pub fn note_text(&mut self, type_name: &str) {
        self.note = Some(format!("is of type {type_name}, which is read as its text"));
    }

    pub fn selected(&self) -> &str {
        self.expression.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Plan<R> {
    pub relation: Relation,
    pub columns: Vec<Column<R>>,
    pub filter: Vec<Pushdown>,
    pub snapshot: Option<String>,
    /// A guess, above zero.
    pub row_bytes: u64,
}

impl<R> Plan<R> {
    /// Selects what is `listed` from the rows that pass `conditions` and may pass the filter's tests of
    /// integers. The other tests need bound values: see [`Plan::conditions`].
    pub fn select(&self, listed: &[&str], mut conditions: Vec<String>) -> String {
        let integer = |column: usize| self.columns.get(column).filter(|column| column.plain_integer);
        for test in &self.filter {
            let (Pushdown::Between { column, .. } | Pushdown::NotNull { column }) = *test else { continue };
            // Even IS NOT NULL is not ours for every type: PostgreSQL applies it to each field of a row.
            let Some(Column { name, .. }) = integer(column) else { continue };
            match *test {
                Pushdown::Between { low, high, .. } => {
                    conditions.extend(low.map(|low| format!("{name} >= {low}")));
                    conditions.extend(high.map(|high| format!("{name} <= {high}")));
                }
                _ => conditions.push(format!("{name} IS NOT NULL")),
            }
        }
        let listed = if listed.is_empty() { "1".into() } else { listed.join(", ") };
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        format!("SELECT {listed} FROM {}{filter}", self.relation.sql())
    }

    pub fn selected(&self, columns: &[usize]) -> Vec<&str> {
        columns.iter().map(|&column| self.columns[column].selected()).collect()
    }

    /// The statement for these columns, and the place of each in its result. A query runs as it was typed if it can,
    /// because some databases drop or refuse the `ORDER BY` of a subquery.
    pub fn statement(&self, columns: &[usize]) -> (String, Vec<usize>) {
        match &self.relation {
            Relation::Query(query) if columns.iter().all(|&column| self.columns[column].expression.is_none()) => {
                (query.clone(), columns.to_vec())
            }
            _ => (self.select(&self.selected(columns), Vec::new()), (0..columns.len()).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_sql() {
        let read = |name: &str, quotes: Quotes| -> Vec<String> {
            candidates(name, quotes, str::to_lowercase).iter().map(|parts| quotes.path(parts)).collect()
        };
        assert_eq!(
            read("Shop.orders", Quotes::STANDARD),
            [r#""Shop"."orders""#, r#""shop"."orders""#, r#""Shop.orders""#]
        );
        assert_eq!(read(r#""a.""B""#, Quotes::STANDARD)[0], r#""a.""B""#);
        assert_eq!(read(r#"a"; drop table b; --"#, Quotes::STANDARD), [r#""a""; drop table b; --""#]);
        assert_eq!(read("a`; drop table b", Quotes('`', '`')), ["`a``; drop table b`"]);
        assert_eq!(read("[dbo].[a]]b]", Quotes('[', ']'))[0], "[dbo].[a]]b]");
        assert_eq!(read("a..b", Quotes::STANDARD), [r#""a..b""#]);
    }

    #[test]
    fn only_integer_tests_are_pushed_down() {
        let column = |name, ty| Column::new(name, Quotes::STANDARD, ty, ());
        let plan = Plan {
            relation: Relation::Table("\"t\"".into()),
            columns: vec![column("id", Type::Int { bits: 64, signed: true }), column("name", Type::String)],
            filter: vec![Pushdown::Between { column: 0, low: Some(-1), high: None }, Pushdown::NotNull { column: 1 }],
            snapshot: None,
            row_bytes: 1,
        };
        assert_eq!(plan.statement(&[1]), (r#"SELECT "name" FROM "t" WHERE "id" >= -1"#.into(), vec![0]));
    }
}
