//! A connection through an ADBC driver. Every call blocks.

use super::driver;
use crate::address::Address;
use crate::fault;
use adbc_core::error::Status;
use adbc_core::options::{OptionDatabase, OptionValue};
use adbc_core::{Connection, Database, Driver, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedStatement};
use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use shardiff_common::memory::Reservation;
use shardiff_common::{Class, Error, Result};

/// How to connect.
#[derive(Clone, Default)]
pub struct Setup {
    pub driver: String,
    pub options: Vec<(String, String)>,
    /// Run first.
    pub statements: Vec<String>,
}

pub struct Session {
    connection: ManagedConnection,
    _permit: Option<Reservation>,
}

pub fn names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}

impl Session {
    pub fn open(setup: &Setup, address: &Address) -> Result<Self> {
        let option =
            |(key, value): &(String, String)| (OptionDatabase::from(key.as_str()), OptionValue::from(value.as_str()));
        let _permit = address.caps.permit();
        let database = driver::load(&setup.driver, address)?.new_database_with_opts(setup.options.iter().map(option));
        let connection = database.and_then(|database| database.new_connection()).map_err(failed)?;
        let mut session = Self { connection, _permit };
        for sql in &setup.statements {
            session.statement(sql)?.execute_update().map_err(failed)?;
        }
        Ok(session)
    }

    pub fn statement(&mut self, sql: &str) -> Result<ManagedStatement> {
        let mut statement = self.connection.new_statement().map_err(failed)?;
        statement.set_sql_query(sql).map_err(failed)?;
        Ok(statement)
    }

    /// The columns of what follows `FROM`.
    pub fn schema(&mut self, relation: &str) -> Result<SchemaRef> {
        let mut statement = self.statement(&format!("SELECT * FROM {relation} WHERE 1 = 0"))?;
        let rows = statement.execute().map_err(failed)?;
        Ok(rows.schema())
    }

    /// A small result as text, with NULL as the empty string. `value` is bound to its one parameter.
    pub fn texts(&mut self, sql: &str, value: Option<&str>) -> Result<Vec<Vec<String>>> {
        let mut statement = self.statement(sql)?;
        if let Some(value) = value {
            let values = RecordBatch::try_from_iter([(
                "0",
                std::sync::Arc::new(arrow_array::StringArray::from(vec![value])) as _,
            )])?;
            statement.bind(values).map_err(failed)?;
        }
        let mut rows = Vec::new();
        for batch in statement.execute().map_err(failed)? {
            let batch = batch.map_err(interrupted)?;
            let columns: Vec<_> =
                batch.columns().iter().map(|column| arrow_cast::cast(column, &DataType::Utf8).ok()).collect();
            let text = |row, column: &Option<arrow_array::ArrayRef>| match column {
                Some(column) if column.is_valid(row) => column.as_string::<i32>().value(row).to_owned(),
                _ => String::new(),
            };
            rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| text(row, column)).collect()));
        }
        Ok(rows)
    }
}

/// Few drivers give a lost connection its SQLSTATE, and a stream of batches passes on nothing but words.
fn is_lost(message: &str) -> bool {
    let signs = [
        "connection refused",
        "connection reset",
        "broken pipe",
        "unexpected EOF",
        "i/o timeout",
        "database is locked",
    ];
    signs.iter().any(|sign| message.contains(sign))
}

pub fn failed(error: adbc_core::error::Error) -> Error {
    // The rest repeats our SQL.
    let message = error.message.split("\n\n").next().unwrap_or_default().split("\nquery: ").next().unwrap_or_default();
    let message = message.trim().replace('\n', " ");
    let is_connection = error.sqlstate.map(|byte| byte as u8).starts_with(b"08");
    if error.status == Status::Timeout || is_connection || is_lost(&message) {
        Error::transient(message)
    } else {
        Error::input(message)
    }
}

/// A query failed on its rows, so the message may quote a cell.
pub fn stopped(message: &str) -> Error {
    if is_lost(message) {
        return Error::transient("the connection was lost");
    }
    if message.contains("Out of Memory Error") {
        return Error::new(Class::Resources, "the query needs more memory than its share")
            .hint("give DuckDB more, as with --source-option memory_limit=4GiB");
    }
    let message = message.rsplit("): ").next().unwrap_or(message);
    Error::input(format!("the query failed: {}", fault::before_values(message))).hint(fault::RUN_IT_YOURSELF)
}

pub fn interrupted(error: ArrowError) -> Error {
    let message = error.to_string();
    stopped(message.split_once("Producer error: ").map_or(&message, |(_, own)| own))
}
