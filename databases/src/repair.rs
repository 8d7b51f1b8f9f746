//! `--repair`: the statement that puts one differing row of the target right, in the target's dialect.
//!
//! A statement names every compared value that was seen, and compares strings by their bytes, so it touches no row that
//! has changed since.

use crate::address::Address;
use crate::definition::{Definition, Filled};
use crate::dialect::{Column, Dialect, NOT_HELD, duckdb, joined, mysql, postgres, sqlite};
use crate::plan::Plan;
use crate::{Backend, damaged};
use arrow_array::ArrayRef;
use shardiff_common::job::{Job, Table};
use shardiff_common::{Error, Result, Side};
use shardiff_values::rule::Conversion;
use shardiff_values::value;

/// A table's quoted name, and each column's with its definition.
type Outline = (String, Vec<(String, Option<Definition>)>);

/// None unless it is in a database for which there is a dialect.
fn outline(table: &Table) -> Result<Option<(&'static dyn Dialect, Outline)>> {
    fn of<B: Backend>(plan: &[u8]) -> Result<Outline> {
        let plan: Plan<B::Codec> = postcard::from_bytes(plan).map_err(damaged)?;
        Ok((plan.relation.sql(), plan.columns.into_iter().map(|column| (column.name, column.definition)).collect()))
    }
    if table.format != crate::FORMAT {
        return Ok(None);
    }
    let (address, plan): (Address, _) = postcard::take_from_bytes(&table.detail).map_err(damaged)?;
    Ok(Some(match address.scheme.as_str() {
        scheme if crate::postgres::SCHEMES.contains(&scheme) => {
            (&postgres::Postgres, of::<crate::postgres::Postgres>(plan)?)
        }
        scheme if crate::mysql::SCHEMES.contains(&scheme) => (&mysql::Mysql, of::<crate::mysql::Mysql>(plan)?),
        "sqlite" => (&sqlite::Sqlite, of::<crate::adbc::Adbc>(plan)?),
        "duckdb" => (&duckdb::Duckdb, of::<crate::adbc::Adbc>(plan)?),
        _ => return Ok(None),
    }))
}

/// Writes the statements of one job. Each takes the job's columns of a side, and a row of them.
pub struct Statements<'a> {
    job: &'a Job,
    dialect: &'static dyn Dialect,
    table: String,
    columns: Vec<Column>,
}

impl<'a> Statements<'a> {
    /// Refuses a target for which no script can be written.
    pub fn new(job: &'a Job) -> Result<Self> {
        let (dialect, (table, defined)) = outline(&job.tables.target)?.ok_or_else(|| {
            Error::input("--repair needs a target in PostgreSQL, MySQL, MariaDB, SQLite or DuckDB")
                .hint("for any other, --manifest lists the differing rows")
        })?;
        let in_source = outline(&job.tables.source)?.map_or(Vec::new(), |(_, (_, columns))| columns);
        let columns = job.columns.iter().map(|pair| {
            let (name, definition) = &defined[pair.at.target];
            let definition = definition.clone().ok_or_else(|| {
                Error::input("--repair needs a table as its target, and this is a view or a query")
                    .hint("name the table with --target-table, and choose its rows with --where")
            })?;
            let source = in_source.get(pair.at.source).and_then(|(_, definition)| definition.as_ref());
            let written = Definition { mixed: source.is_some_and(|source| source.mixed), ..definition.clone() };
            if ![&table, name, &definition.ty].iter().all(|name| dialect.can_spell(name)) {
                let error =
                    Error::input("--repair cannot write a name with a carriage return, which the client would drop");
                return Err(error.in_column(&pair.name).hint("rename the column, or its table"));
            }
            let forms = dialect.forms(&definition, &pair.spec, written.mixed).ok_or_else(|| {
                let error = Error::input(format!("--repair cannot write values of type {}", definition.ty));
                error.in_column(&pair.name).hint("leave the column out with --ignore")
            })?;
            let conversions = forms.into_iter().map(|ty| {
                let mut spec = pair.spec.clone();
                spec.types.target = ty;
                Conversion::new(spec)
            });
            let (conversions, ty) = (conversions.collect::<Result<_>>()?, pair.spec.types.target.clone());
            Ok(Column { name: dialect.name(name), ty, key: pair.spec.key, definition, written, conversions })
        });
        Ok(Self { job, dialect, table: dialect.name(&table), columns: columns.collect::<Result<_>>()? })
    }

    /// What comes before the statements, and after them.
    pub fn frame(&self) -> [&'static str; 2] {
        self.dialect.frame()
    }

    pub fn delete(&self, target: &[ArrayRef], row: usize) -> Result<String> {
        Ok(self.dialect.end(format!("DELETE FROM {} WHERE {}", self.table, self.as_seen(target, row)?)))
    }

    /// `changed` says whether one of the job's columns differs.
    pub fn update(
        &self,
        source: &[ArrayRef],
        target: &[ArrayRef],
        row: usize,
        changed: impl Fn(usize) -> bool,
    ) -> Result<String> {
        let (mut set, mut kept, mut generated) = (Vec::new(), Vec::new(), None);
        for at in self.job.values() {
            let Column { name, definition, .. } = &self.columns[at];
            match (changed(at), definition.filled) {
                (false, Filled::OnUpdate) => kept.push(format!("{name} = {name}")),
                (false, _) => {}
                (true, Filled::Generated) => generated = Some(at),
                (true, Filled::Identity) => {
                    return Err(self.refusal(
                        at,
                        Side::Source,
                        source,
                        row,
                        "differs, and no UPDATE may set an identity",
                    ));
                }
                (true, _) => {
                    set.push(format!("{name} = {}", self.wanted(at, source, row)?.as_deref().unwrap_or("NULL")))
                }
            }
        }
        if let Some(at) = generated.filter(|_| set.is_empty()) {
            return Err(self.refusal(at, Side::Source, source, row, "differs, and the target generates it"));
        }
        set.extend(kept);
        Ok(self.dialect.end(format!(
            "UPDATE{} {} SET {} WHERE {}",
            self.dialect.on_conflict(),
            self.table,
            set.join(", "),
            self.as_seen(target, row)?
        )))
    }

    pub fn insert(&self, source: &[ArrayRef], row: usize) -> Result<String> {
        let (mut names, mut values, mut key) = (Vec::new(), Vec::new(), Vec::new());
        for (at, column) in self.columns.iter().enumerate() {
            let is_written = column.definition.filled != Filled::Generated;
            let literal = if is_written || column.key { self.wanted(at, source, row)? } else { None };
            key.extend(column.key.then(|| self.holds(column, literal.as_deref())));
            if is_written {
                names.push(column.name.as_str());
                values.push(literal.unwrap_or_else(|| "NULL".into()));
            }
        }
        let has_identity = self.columns.iter().any(|column| column.definition.filled == Filled::Identity);
        Ok(self.dialect.end(format!(
            "INSERT{} INTO {table} ({}){} SELECT {}{} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {})",
            self.dialect.on_conflict(),
            names.join(", "),
            if has_identity { " OVERRIDING SYSTEM VALUE" } else { "" },
            values.join(", "),
            self.dialect.no_table(),
            joined(key, " AND "),
            table = self.table,
        )))
    }

    fn holds(&self, column: &Column, literal: Option<&str>) -> String {
        literal.map_or_else(|| self.dialect.is_null(column), |literal| self.dialect.holds(column, literal))
    }

    /// The test that a row of the target is still this one.
    fn as_seen(&self, target: &[ArrayRef], row: usize) -> Result<String> {
        let tests = self.columns.iter().zip(target).enumerate().map(|(at, (column, cells))| {
            let seen = Some(value::read(&column.ty, cells, row)?).filter(|seen| !seen.is_null());
            let literal = seen.map(|seen| self.dialect.literal(&column.definition, &column.ty, &seen)).transpose();
            Ok(self.holds(column, literal.map_err(|why| self.refusal(at, Side::Target, target, row, why))?.as_deref()))
        });
        Ok(joined(tests.collect::<Result<_>>()?, " AND "))
    }

    /// What the target should hold for a cell of the source. None is NULL.
    fn wanted(&self, at: usize, source: &[ArrayRef], row: usize) -> Result<Option<String>> {
        let (Column { written: definition, conversions, .. }, mut why) = (&self.columns[at], NOT_HELD);
        let stored = value::read(&self.job.columns[at].spec.types.source, &source[at], row)?;
        for conversion in conversions {
            let (Some(cell), ty) = (conversion.apply(&stored)?, conversion.target()) else { continue };
            if cell.is_null() && definition.numbered {
                return Err(self.refusal(
                    at,
                    Side::Source,
                    source,
                    row,
                    "is NULL, for which the column makes a number",
                ));
            } else if cell.is_null() {
                return Ok(None);
            }
            let admitted = definition.admit(&cell).and_then(|()| self.dialect.admit(definition, ty, &cell));
            match admitted.and_then(|()| self.dialect.literal(definition, ty, &cell)) {
                Ok(literal) => return Ok(Some(literal)),
                Err(reason) => why = reason,
            }
        }
        Err(self.refusal(at, Side::Source, source, row, why))
    }

    fn refusal(&self, at: usize, side: Side, cells: &[ArrayRef], row: usize, why: &str) -> Error {
        let key = self.job.columns[..self.job.keys()].iter().zip(cells).map(|(pair, cells)| {
            let cell = value::read(&pair.spec.types[side], cells, row).map_or(String::new(), |cell| cell.to_string());
            cell.chars().take(100).collect::<String>()
        });
        let mut said = shardiff_common::error::words(format!("--repair cannot be exact: a value of the {side}"));
        if self.job.samples > 0 {
            said = said + ", at the key " + shardiff_common::error::value(&key.collect::<Vec<_>>().join(", ")) + ",";
        }
        Error::input(said + format!(" {why}")).in_column(&self.job.columns[at].name).hint(
            "alter the target's column, say with --expect what it should hold, or leave the column out with --ignore",
        )
    }
}
