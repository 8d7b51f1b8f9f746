//! Databases that are read through an ADBC driver, which is loaded when it is needed.
//!
//! Drivers lose some values on the way to Arrow, so a [`Dialect`] may have the database spell those out.

mod arrays;
mod driver;
mod duckdb;
mod file;
pub mod namespace;
mod session;
mod sieve;
mod snowflake;
mod sqlite;
mod sqlserver;
mod stream;

use super::address::Address;
use super::plan::{self, Column, Plan, Quotes, Relation, Subject, Wanted};
use super::pushdown::Bound;
use super::{Backend, Rows, Scan};
use arrays::Transfer;
use arrow_schema::{Field as ArrowField, Schema, SchemaRef};
use session::{Session, Setup};
use shardiff_common::{Class, Error, Result};
use shardiff_values::types::Type;

type Found = super::Found<Transfer, Option<file::Pin>>;

/// What differs between databases. The defaults are standard SQL.
trait Dialect: Sync {
    /// `memory` is what the database may use, if it runs in this process.
    fn setup(&self, address: &Address, memory: usize) -> Result<Setup>;

    fn quotes(&self) -> Quotes {
        Quotes::STANDARD
    }

    /// The case of a name that was created without quotes.
    fn fold(&self) -> fn(&str) -> String {
        str::to_owned
    }

    fn describe(&self, session: &mut Session, subject: Described) -> Result<Found>;

    /// The statement for these columns, and where each begins in its result.
    fn statement(&self, plan: &Plan<Transfer>, columns: &[usize]) -> Statement {
        let (sql, places) = plan.statement(columns);
        Statement { sql, places, ..Statement::default() }
    }
}

/// A table or query that exists.
struct Described<'a> {
    relation: Relation,
    /// The parts of a table's name.
    table: Option<Vec<String>>,
    schema: &'a Schema,
    wanted: &'a Wanted<'a>,
}

impl Described<'_> {
    fn found(self, columns: Vec<Column<Transfer>>, primary_key: Vec<String>) -> Found {
        Found { primary_key, ..Found::new(self.relation, columns) }
    }
}

#[derive(Default)]
struct Statement {
    sql: String,
    values: Vec<Bound>,
    places: Vec<usize>,
    options: Vec<(&'static str, i64)>,
    /// Its first row is not data, and its last column is 0 while the rows fit the plan.
    guarded: bool,
}

pub fn serves(scheme: &str) -> bool {
    dialect(scheme).is_some()
}

fn dialect(scheme: &str) -> Option<&'static dyn Dialect> {
    Some(match scheme {
        "sqlite" => &sqlite::Sqlite,
        "duckdb" => &duckdb::Duckdb,
        "snowflake" => &snowflake::Snowflake,
        "sqlserver" | "mssql" => &sqlserver::SqlServer,
        "adbc+bigquery" | "adbc+databricks" | "adbc+mysql" | "adbc+spark" => &Other(Quotes('`', '`')),
        _ if scheme.starts_with("adbc+") => &Other(Quotes::STANDARD),
        _ => return None,
    })
}

fn dialect_of(address: &Address) -> Result<&'static dyn Dialect> {
    dialect(&address.scheme).ok_or_else(|| Error::internal("no driver serves this URL"))
}

pub struct Adbc;

impl Backend for Adbc {
    type Codec = Transfer;
    type Pin = Option<file::Pin>;

    fn describe(address: &Address, wanted: &Wanted) -> Result<Found> {
        let dialect = dialect_of(address)?;
        let setup = dialect.setup(address, 0)?;
        let identity = address.is_file().then(|| file::Identity::of(&address.path)).transpose()?;
        let mut session = Session::open(&setup, address)?;
        let (relation, table, schema) = match wanted.subject {
            Subject::Table(name) => {
                let (parts, schema) = find(&mut session, dialect, name)?;
                (Relation::Table(dialect.quotes().path(&parts)), Some(parts), schema)
            }
            Subject::Query(query) => {
                // Only what reads can be a subquery, so this also refuses a statement that writes.
                let relation = Relation::Query(query.into());
                let schema = session.schema(&relation.sql())?;
                (relation, None, schema)
            }
        };
        let pin = identity.map(|identity| file::Pin {
            identity,
            from: relation.sql(),
            columns: session::names(&schema),
            state: None,
        });
        Ok(Found { pin, ..dialect.describe(&mut session, Described { relation, table, schema: &schema, wanted })? })
    }

    fn scan(
        Scan { address, plan, pin, columns, kept, bound, limits, .. }: Scan<Transfer, Self::Pin>,
    ) -> Result<Box<dyn Rows>> {
        let dialect = dialect_of(address)?;
        let (setup, mut statement) = (dialect.setup(address, limits.largest)?, dialect.statement(plan, columns));
        statement.values.splice(..0, bound);
        if let Some(kept) = kept {
            statement.sql = plan.select(&plan.selected(columns), vec![sieve::among(kept)]);
            statement.values.clear();
        }
        let columns = columns.iter().map(|&column| plan.columns[column].clone()).collect();
        Ok(Box::new(stream::Stream::start(setup, address.clone(), pin.clone(), statement, columns, limits)?))
    }
}

fn find(session: &mut Session, dialect: &dyn Dialect, name: &str) -> Result<(Vec<String>, SchemaRef)> {
    let mut refusal = None;
    for parts in plan::candidates(name, dialect.quotes(), dialect.fold()) {
        // Where names are quoted with backticks, a backslash may escape the closing one.
        if dialect.quotes().0 == '`' && parts.iter().any(|part| part.contains(['\\', '`'])) {
            continue;
        }
        match session.schema(&dialect.quotes().path(&parts)) {
            Ok(schema) => return Ok((parts, schema)),
            Err(error) if error.class() == Class::Transient => return Err(error),
            Err(error) => _ = refusal.get_or_insert(error),
        }
    }
    Err(refusal
        .map_or_else(|| plan::no_such_table(name), |error| error.at(format_args!("table `{name}` cannot be read"))))
}

/// A column as the driver sends it, or else as the `text` type that the database casts it to.
fn column(field: &ArrowField, quotes: Quotes, text: &str) -> Column<Transfer> {
    match arrays::type_of(field) {
        Some(ty) => Column::new(field.name(), quotes, ty, Transfer::Arrow),
        None => {
            let mut column = spelled(field.name(), quotes, Type::String, |name| format!("CAST({name} AS {text})"));
            column.note_text(&arrays::name_of(field));
            column
        }
    }
}

/// A column that an expression of its quoted name spells out.
fn spelled(name: &str, quotes: Quotes, ty: Type, expression: impl Fn(&str) -> String) -> Column<Transfer> {
    let column = Column::new(name, quotes, ty, Transfer::Spelled);
    Column { expression: Some(expression(&column.name)), ..column }
}

/// The URL for a driver, and the parameters that are options of the driver's own.
fn uri_and_options(address: &Address, scheme: &str) -> (String, Vec<(String, String)>) {
    let mut address = Address { scheme: scheme.into(), ..address.clone() };
    let [uri, ..] = ["uri", "driver", "entrypoint", "wide"].map(|key| address.take(key));
    let options = address.parameters.extract_if(.., |(key, _)| key.contains('.')).collect();
    (uri.unwrap_or_else(|| address.reveal()), options)
}

/// `adbc+NAME://…`: any driver, taken at its word.
struct Other(Quotes);

impl Dialect for Other {
    fn setup(&self, address: &Address, _memory: usize) -> Result<Setup> {
        let driver = address.scheme.trim_start_matches("adbc+");
        if driver.is_empty() || !driver.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
            return Err(Error::input("what follows `adbc+` is not a driver's name"));
        }
        let (uri, mut options) = uri_and_options(address, driver);
        if !uri.ends_with("://") {
            options.insert(0, ("uri".into(), uri));
        }
        Ok(Setup { driver: driver.into(), options, ..Setup::default() })
    }

    fn quotes(&self) -> Quotes {
        self.0
    }

    fn describe(&self, _session: &mut Session, subject: Described) -> Result<Found> {
        let text = if self.0.0 == '`' { "STRING" } else { "VARCHAR" };
        let columns = subject.schema.fields().iter().map(|field| column(field, self.0, text)).collect();
        Ok(subject.found(columns, Vec::new()))
    }
}
