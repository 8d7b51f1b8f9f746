//! How each database spells a value exactly. No literal or name depends on a session's quoting mode, or can be taken
//! for a client's command.

pub mod duckdb;
pub mod mysql;
pub mod postgres;
pub mod sqlite;

use crate::definition::Definition;
use shardiff_values::rule::{Conversion, Spec};
use shardiff_values::types::Type;
use shardiff_values::value::{Value, json};

/// What is wrong with a value, to follow "a value".
type Spelled = Result<String, &'static str>;

pub const NOT_HELD: &str = "does not fit the column's type";

pub trait Dialect: Sync {
    /// What comes before the statements, and after them.
    fn frame(&self) -> [&'static str; 2];

    /// A quoted name or path, as the script spells it.
    fn name(&self, quoted: &str) -> String {
        quoted.into()
    }

    /// Whether its client passes this name on as it is. Shells that work by lines drop a carriage return.
    fn can_spell(&self, name: &str) -> bool {
        !name.contains('\r')
    }

    /// The types in which a source's value may be written, to be tried in order. None if the column cannot be repaired.
    fn forms(&self, _column: &Definition, spec: &Spec, _from_mixed: bool) -> Option<Vec<Type>> {
        Some(vec![spec.types.target.clone()])
    }

    /// A value that is not NULL.
    fn literal(&self, column: &Definition, ty: &Type, value: &Value) -> Spelled;

    /// Why the column would not keep a new value as it is, beyond [`Definition::admit`].
    fn admit(&self, _column: &Definition, _ty: &Type, _value: &Value) -> Result<(), &'static str> {
        Ok(())
    }

    /// The test that a column holds exactly this. A key's test can use an index.
    fn holds(&self, column: &Column, literal: &str) -> String;

    fn is_null(&self, column: &Column) -> String {
        format!("{} IS NULL", column.name)
    }

    /// What a `SELECT` of constants needs before its `WHERE`.
    fn no_table(&self) -> &'static str {
        ""
    }

    /// What follows `UPDATE` and `INSERT`, so that a conflict is an error whatever the table says.
    fn on_conflict(&self) -> &'static str {
        ""
    }

    fn end(&self, statement: String) -> String {
        statement + ";\n"
    }
}

/// One of the job's columns, in the target.
pub struct Column {
    /// As the script spells it.
    pub name: String,
    pub ty: Type,
    pub key: bool,
    pub definition: Definition,
    /// The same, but [`Definition::mixed`] if the source's column is, since new values come from there.
    pub written: Definition,
    pub conversions: Vec<Conversion>,
}

/// For text with no backslash and no control character, which every mode and client reads alike.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn is_plain(letter: char) -> bool {
    matches!(letter, ' '..='~') && letter != '\\'
}

/// A string or document that a database which checks them would take.
fn text<'a>(ty: &Type, bytes: &'a [u8]) -> Result<&'a str, &'static str> {
    if *ty == Type::Json && json::parse(bytes).is_err() {
        return Err("is not JSON");
    }
    std::str::from_utf8(bytes).map_err(|_| "is not UTF-8")
}

fn micros(nanos: i128) -> Result<i128, &'static str> {
    if nanos % 1000 == 0 { Ok(nanos / 1000) } else { Err("is finer than a microsecond") }
}

/// SQLite and DuckDB limit how deep an expression is, and a chain is as deep as it is long.
pub fn joined(mut parts: Vec<String>, operator: &str) -> String {
    const CHAIN: usize = 64;
    while parts.len() > CHAIN {
        parts = parts.chunks(CHAIN).map(|chain| format!("({})", chain.join(operator))).collect();
    }
    parts.join(operator)
}
