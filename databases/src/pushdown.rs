//! The lists and times that a database tests for us, as bound values. A test is sent only where the database's own
//! comparison keeps every row that ours would: it may keep more, as under a collation that ignores case.

use crate::plan::{Column, Plan};
use shardiff_values::prune::{Constant, Pushdown};
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::{Value, time};
use std::ops::Range;

const MICROSECOND: i128 = 1_000;
/// The years 1000 to 9999, which every database reads.
const YEARS: Range<i128> = -354_285 * time::DAY..2_932_897 * time::DAY;
/// The years 1971 to 2037. MySQL's `TIMESTAMP` has no others.
const MYSQL_YEARS: Range<i128> = 365 * time::DAY..24_837 * time::DAY;
const MYSQL_PARAMETERS: usize = 60_000;
/// With `OR … IS NULL` a planner may go through the list for each row.
const LONGEST_WITH_NULL: usize = 1_000;
/// PostgreSQL goes through an array for each row. A longer list is joined, which may change the order of the rows.
const LONGEST_ARRAY: usize = 64;
/// MySQL and SQLite look up every combination of several lists' values.
const COMBINATIONS: usize = 1_000_000;

pub enum Syntax<'a> {
    Postgres {
        /// Whether the server can take any text. It is asked only if that matters.
        takes_unicode: &'a mut dyn FnMut() -> bool,
    },
    Mysql,
    Sqlite,
    Duckdb,
}

#[derive(Debug, PartialEq)]
pub enum Bound {
    Integer(i64),
    Text(String),
    Texts(Vec<String>),
    Time { micros: i64, utc: bool },
}

#[derive(Default)]
pub struct Conditions {
    pub sql: Vec<String>,
    /// In the order of their parameters.
    pub values: Vec<Bound>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Integer,
    Decimal,
    Text,
    Binary,
    Uuid,
    Date,
    Timestamp { utc: bool },
}

impl Sort {
    fn of<R>(column: &Column<R>) -> Option<Self> {
        Some(match column.field.ty {
            _ if column.expression.is_some() => return None,
            Type::Int { .. } if column.plain_integer => Self::Integer,
            Type::Decimal { scale: 0, .. } | Type::Numeric => Self::Decimal,
            Type::String => Self::Text,
            Type::Binary => Self::Binary,
            Type::Uuid => Self::Uuid,
            Type::Date => Self::Date,
            Type::Timestamp { unit: Unit::Micro, utc } | Type::WideTimestamp { utc } => Self::Timestamp { utc },
            _ => return None,
        })
    }

    /// Whether a cell could equal it.
    fn holds(self, value: &Constant) -> bool {
        matches!(
            (self, value),
            (Self::Integer | Self::Decimal, Constant::Integer(_))
                | (Self::Text | Self::Binary, Constant::Bytes(_))
                | (Self::Uuid, Constant::Uuid(_))
                | (Self::Date | Self::Timestamp { .. }, Constant::Instant(_))
        )
    }

    /// A time is cut down to what a cell can hold, which loses no cell from a range or a list.
    fn cut(self, nanos: i128) -> Option<i128> {
        let unit = if self == Self::Date { time::DAY } else { MICROSECOND };
        YEARS.contains(&nanos).then(|| nanos - nanos.rem_euclid(unit))
    }

    fn spell(self, value: &Constant) -> Option<String> {
        Some(match (self, value) {
            (_, Constant::Integer(number)) => number.to_string(),
            (Self::Binary, Constant::Bytes(bytes)) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            (_, Constant::Bytes(bytes)) => String::from_utf8(bytes.clone()).ok().filter(|text| !text.contains('\0'))?,
            (_, Constant::Uuid(bytes)) => Value::Uuid(*bytes).to_string(),
            (Self::Date, Constant::Instant(nanos)) => time::show_date((self.cut(*nanos)? / time::DAY) as i64),
            // Every session is in UTC.
            (_, Constant::Instant(nanos)) => time::show_instant(self.cut(*nanos)?, false).replace('T', " "),
            (_, Constant::Null) => return None,
        })
    }

    /// In PostgreSQL and DuckDB.
    fn cast(self, text: &str) -> String {
        let name = match self {
            Self::Integer => "bigint",
            Self::Decimal => "numeric(19, 0)",
            Self::Text | Self::Binary => "text",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Timestamp { utc: true } => "timestamptz",
            Self::Timestamp { utc: false } => "timestamp",
        };
        format!("CAST({text} AS {name})")
    }
}

impl<R> Plan<R> {
    /// Whether every list is of a column that can be looked up.
    pub fn can_look_up(&self) -> bool {
        let is_sent = |test: &Pushdown| match test {
            Pushdown::Among { column, .. } => Sort::of(&self.columns[*column]).is_some(),
            _ => true,
        };
        self.filter.iter().all(is_sent)
    }

    /// What [`Plan::select`] does not add by itself. `values` are those of the parameters that come before.
    pub fn conditions(&self, mut syntax: Syntax, values: Vec<Bound>) -> Conditions {
        let (mut found, mut combinations) = (Conditions { sql: Vec::new(), values }, 1usize);
        let sorted = |column: usize| self.columns.get(column).and_then(|column| Some((column, Sort::of(column)?)));
        for test in &self.filter {
            match *test {
                Pushdown::During { column, from, to } if let Some((column, sort)) = sorted(column) => {
                    for (op, end) in [(">=", from), ("<=", to)] {
                        let end = end.and_then(|end| found.time(&syntax, sort, op, end));
                        found.sql.extend(end.map(|end| format!("{} {op} {end}", column.name)));
                    }
                }
                Pushdown::Among { column, ref values } if let Some((column, sort)) = sorted(column) => {
                    let more = combinations.saturating_mul(values.len());
                    if (more <= COMBINATIONS || !matches!(syntax, Syntax::Mysql | Syntax::Sqlite))
                        && let Some(condition) = found.among(&mut syntax, column, sort, values)
                    {
                        found.sql.push(condition);
                        combinations = more;
                    }
                }
                _ => {}
            }
        }
        found
    }
}

impl Conditions {
    /// Returns the parameter's number.
    fn bind(&mut self, value: Bound) -> usize {
        self.values.push(value);
        self.values.len()
    }

    fn time(&mut self, syntax: &Syntax, sort: Sort, op: &str, nanos: i128) -> Option<String> {
        let utc = sort == Sort::Timestamp { utc: true };
        let (value, end) = match syntax {
            Syntax::Postgres { .. } => {
                let micros = (sort.cut(nanos)? / MICROSECOND) as i64;
                return Some(format!("${}", self.bind(Bound::Time { micros, utc })));
            }
            // A date such as 2026-00-15 is before all others for us, and not for MySQL.
            Syntax::Mysql if (utc && MYSQL_YEARS.contains(&nanos)) || (!utc && op == ">=") => {
                (sort.spell(&Constant::Instant(nanos))?, "CAST(? AS DATETIME(6))".into())
            }
            Syntax::Duckdb => (sort.spell(&Constant::Instant(nanos))?, sort.cast("?")),
            Syntax::Mysql | Syntax::Sqlite => return None,
        };
        self.bind(Bound::Text(value));
        Some(end)
    }

    fn among<R>(&mut self, syntax: &mut Syntax, column: &Column<R>, sort: Sort, values: &[Constant]) -> Option<String> {
        let (name, has_null) = (&column.name, values.first() == Some(&Constant::Null));
        let held: Vec<_> = values.iter().filter(|value| sort.holds(value)).collect();
        let texts = held.iter().map(|value| sort.spell(value)).collect::<Option<Vec<_>>>()?;
        let is_ascii = texts.iter().all(|text| text.is_ascii());
        let listed = match syntax {
            _ if texts.is_empty() => return Some(if has_null { format!("{name} IS NULL") } else { "1 = 0".into() }),
            _ if has_null && texts.len() > LONGEST_WITH_NULL => return None,
            Syntax::Postgres { takes_unicode } => {
                let value = match sort {
                    _ if !is_ascii && !takes_unicode() => return None,
                    Sort::Binary => "pg_catalog.decode(listed, 'hex')".into(),
                    Sort::Text if column.definition.as_ref().is_some_and(|declared| declared.padded) => {
                        "CAST(listed AS bpchar)".into()
                    }
                    _ => sort.cast("listed"),
                };
                let is_short = texts.len() <= LONGEST_ARRAY && !has_null;
                let list =
                    format!("SELECT {value} FROM pg_catalog.unnest(${}) AS listed", self.bind(Bound::Texts(texts)));
                if is_short {
                    return Some(format!("{name} = ANY (ARRAY({list}))"));
                }
                list
            }
            Syntax::Duckdb => {
                self.bind(Bound::Texts(texts));
                let value = if sort == Sort::Binary { "unhex(listed)".into() } else { sort.cast("listed") };
                format!("SELECT {value} FROM (SELECT unnest(CAST(? AS text[])) AS listed)")
            }
            Syntax::Sqlite if matches!(sort, Sort::Integer | Sort::Text) => {
                let list = if sort == Sort::Text {
                    serde_json::Value::from(texts).to_string()
                } else {
                    format!("[{}]", texts.join(","))
                };
                self.bind(Bound::Text(list));
                "SELECT value FROM json_each(?)".into()
            }
            // Text that the column's character set lacks would be an error.
            Syntax::Mysql if is_ascii && self.values.len() + texts.len() <= MYSQL_PARAMETERS => {
                let parameter = match sort {
                    Sort::Binary => "UNHEX(?)",
                    Sort::Date | Sort::Timestamp { .. } => "CAST(? AS DATETIME(6))",
                    _ => "?",
                };
                self.values.extend(held.iter().zip(texts).map(|(value, text)| match value {
                    Constant::Integer(number) => Bound::Integer(*number),
                    _ => Bound::Text(text),
                }));
                vec![parameter; held.len()].join(", ")
            }
            Syntax::Sqlite | Syntax::Mysql => return None,
        };
        Some(if has_null {
            format!("({name} IN ({listed}) OR {name} IS NULL)")
        } else {
            format!("{name} IN ({listed})")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Quotes, Relation};

    fn sent(ty: Type, test: Pushdown, syntax: Syntax) -> (String, Vec<Bound>) {
        let columns = vec![Column::new("k", Quotes::STANDARD, ty, ())];
        let plan =
            Plan { relation: Relation::Table("t".into()), columns, filter: vec![test], snapshot: None, row_bytes: 1 };
        let Conditions { sql, values } = plan.conditions(syntax, Vec::new());
        (sql.concat(), values)
    }

    #[test]
    fn a_listed_value_is_never_sql_and_a_doubtful_list_is_not_sent() {
        let list =
            |text: &[u8]| Pushdown::Among { column: 0, values: vec![Constant::Null, Constant::Bytes(text.into())] };
        let (sql, values) = sent(Type::String, list(b"'); --"), Syntax::Mysql);
        assert_eq!((&*sql, values), (r#"("k" IN (?) OR "k" IS NULL)"#, vec![Bound::Text("'); --".into())]));
        for text in ["é".as_bytes(), b"a\0b", b"\xff"] {
            assert_eq!(sent(Type::String, list(text), Syntax::Mysql), Default::default());
        }
    }

    #[test]
    fn mysql_is_not_sent_the_end_of_a_range_of_dates() {
        let noon = time::days(2026, 3, 14).map(|day| i128::from(day) * time::DAY + 12 * time::HOUR);
        let (sql, values) = sent(Type::Date, Pushdown::During { column: 0, from: noon, to: noon }, Syntax::Mysql);
        assert_eq!((&*sql, values), (r#""k" >= CAST(? AS DATETIME(6))"#, vec![Bound::Text("2026-03-14".into())]));
        let ends =
            [YEARS.start, YEARS.end - 1, MYSQL_YEARS.end].map(|end| time::show_date(end.div_euclid(time::DAY) as i64));
        assert_eq!(ends, ["1000-01-01", "9999-12-31", "2038-01-01"]);
    }
}
