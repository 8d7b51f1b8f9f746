//! SQL Server, through the `mssql` driver.

use super::arrays::Transfer;
use super::session::{Session, Setup};
use super::{Described, Dialect, Found, Statement};
use crate::address::Address;
use crate::plan::{Column, Plan, Quotes, Relation};
use crate::{fault, settings};
use arrow_schema::{Field, Schema};
use shardiff_common::{Error, Result};
use shardiff_values::types::{Type, Unit};

const QUOTES: Quotes = Quotes('[', ']');

/// Without this, a statement may see rows that were committed while it ran. A database that does not allow snapshots
/// is read under shared locks, which make writers wait. Azure's databases allow them from the start.
const ISOLATION: &str =
    "IF EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() AND snapshot_isolation_state = 1)
    SET TRANSACTION ISOLATION LEVEL SNAPSHOT ELSE SET TRANSACTION ISOLATION LEVEL SERIALIZABLE";

/// A login's trigger or a driver may have set a limit on rows, or on the length of a text.
const NO_LIMITS: &str = "SET ROWCOUNT 0; SET TEXTSIZE 2147483647";

/// Policies, masks and hidden columns all came with SQL Server 2016. Only who may view definitions sees a policy.
const FEATURES: &str = "SELECT CASE WHEN OBJECT_ID('sys.security_policies') IS NULL THEN 0 ELSE 1 END,
    HAS_PERMS_BY_NAME(DB_NAME(), 'DATABASE', 'VIEW DEFINITION')";

/// The other hidden columns are a graph's internals, which cannot be selected.
const HIDDEN: &str = "SELECT name FROM sys.columns
    WHERE object_id = OBJECT_ID(@p1) AND is_hidden = 1 AND generated_always_type <> 0 ORDER BY column_id";

/// For each column of a statement, whether its table has a filter, and whether it is masked for this user. Browse mode
/// finds the tables under a view, and adds their keys as hidden columns.
const POLICIES: &str = "SELECT CASE WHEN d.is_hidden = 0 THEN d.name END,
        (SELECT COUNT(*) FROM sys.security_predicates p JOIN sys.security_policies s ON s.object_id = p.object_id
            WHERE p.target_object_id = t.id AND p.predicate_type = 0 AND s.is_enabled = 1),
        (SELECT COUNT(*) FROM sys.masked_columns m
            WHERE m.object_id = t.id AND m.column_id = COLUMNPROPERTY(t.id, d.source_column, 'ColumnId')
                AND m.is_masked = 1 AND HAS_PERMS_BY_NAME(DB_NAME(), 'DATABASE', 'UNMASK') = 0)
    FROM sys.dm_exec_describe_first_result_set(@p1, NULL, 1) d
    CROSS APPLY (SELECT OBJECT_ID(QUOTENAME(d.source_schema) + '.' + QUOTENAME(d.source_table))) AS t (id)";

const TYPES: &str =
    "SELECT system_type_name FROM sys.dm_exec_describe_first_result_set(@p1, NULL, 0) ORDER BY column_ordinal";

const PRIMARY_KEY: &str = "SELECT COL_NAME(c.object_id, c.column_id) FROM sys.indexes i
    JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id
    WHERE i.object_id = OBJECT_ID(@p1) AND i.is_primary_key = 1 ORDER BY c.key_ordinal";

pub struct SqlServer;

impl Dialect for SqlServer {
    fn setup(&self, address: &Address, _memory: usize) -> Result<Setup> {
        let mut address = address.clone();
        address.user = address.user.or_else(|| settings::variable("SQLCMDUSER"));
        address.password = address.password.or_else(|| settings::variable("SQLCMDPASSWORD"));
        let (uri, mut options) = super::uri_and_options(&address, "sqlserver");
        options.insert(0, ("uri".into(), uri));
        Ok(Setup { driver: "mssql".into(), options, ..Setup::default() })
    }

    /// In one batch, the isolation holds even if the driver resets its connection between statements.
    fn statement(&self, plan: &Plan<Transfer>, columns: &[usize]) -> Statement {
        let (sql, places) = plan.statement(columns);
        Statement { sql: format!("{NO_LIMITS}; {ISOLATION};\n{sql}"), places, ..Statement::default() }
    }

    fn quotes(&self) -> Quotes {
        QUOTES
    }

    fn describe(&self, session: &mut Session, subject: Described) -> Result<Found> {
        if subject.table.is_none() {
            let columns = columns(session, &subject.relation, subject.schema)?;
            return Ok(subject.found(columns, Vec::new()));
        }
        let table = subject.relation.sql();
        let features = session.texts(FEATURES, None)?.concat();
        let [has_policies, sees_policies] = [0, 1].map(|n| features.get(n).is_some_and(|has| has == "1"));
        let hidden = if has_policies { session.texts(HIDDEN, Some(&table))?.concat() } else { Vec::new() };
        let relation = with_hidden(&table, &hidden);
        let schema = session.schema(&relation.sql())?;
        let columns = columns(session, &relation, &schema)?;
        let mut found = Found::new(relation, columns);
        found.primary_key = session.texts(PRIMARY_KEY, Some(&table))?.concat();
        if has_policies {
            refuse_policies(&mut found, &session.texts(POLICIES, Some(&format!("SELECT * FROM {table}")))?);
            found.notes.extend((!sees_policies).then(|| fault::policies_unchecked("this user lacks VIEW DEFINITION")));
        }
        Ok(found)
    }
}

fn with_hidden(table: &str, hidden: &[String]) -> Relation {
    let listed: String = hidden.iter().map(|name| format!(", {}", QUOTES.name(name))).collect();
    Relation::Table(if hidden.is_empty() {
        table.into()
    } else {
        format!("(SELECT *{listed} FROM {table}) AS shardiff_table")
    })
}

/// `rows` are those of [`POLICIES`].
fn refuse_policies(found: &mut Found, rows: &[Vec<String>]) {
    found.refusal = rows.iter().any(|row| row[1] != "0").then(fault::row_policy);
    for column in &mut found.columns {
        let name = &column.field.name;
        column.refusal = rows.iter().any(|row| row[0] == *name && row[2] != "0").then(|| fault::masked(name));
    }
}

fn columns(session: &mut Session, relation: &Relation, schema: &Schema) -> Result<Vec<Column<Transfer>>> {
    let types = session.texts(TYPES, Some(&format!("SELECT * FROM {}", relation.sql())))?.concat();
    if types.len() != schema.fields().len() {
        return Err(Error::input("the server does not tell the types of the columns"));
    }
    Ok(schema.fields().iter().zip(&types).map(|(field, declared)| column(field, declared)).collect())
}

/// The driver gives times in microseconds, and timestamps with a zone. The server has seven decimals.
fn column(field: &Field, declared: &str) -> Column<Transfer> {
    let spelled = |ty, before: &str, after: &str| {
        super::spelled(field.name(), QUOTES, ty, |name| format!("{before}{name}{after}"))
    };
    match declared.split('(').next().unwrap_or_default() {
        "char" | "nchar" => spelled(Type::String, "RTRIM(", ")"),
        "smalldatetime" | "datetime" | "datetime2" => {
            spelled(Type::WideTimestamp { utc: false }, "CONVERT(varchar(40), ", ", 121)")
        }
        "time" => spelled(Type::Time { unit: Unit::Nano }, "CONVERT(varchar(40), ", ", 121)"),
        "datetimeoffset" => spelled(Type::WideTimestamp { utc: true }, "CONVERT(varchar(40), ", ", 121)"),
        "uniqueidentifier" => spelled(Type::Uuid, "CONVERT(char(36), ", ")"),
        "json" => spelled(Type::Json, "CONVERT(nvarchar(max), ", ")"),
        "sql_variant" | "hierarchyid" => {
            // Style 126 keeps the seconds of a time and the digits of a float, which the default drops.
            let style = if declared == "sql_variant" { ", 126)" } else { ")" };
            let mut column = spelled(Type::String, "CONVERT(nvarchar(max), ", style);
            column.note_text(declared);
            column
        }
        _ => super::column(field, QUOTES, "nvarchar(max)"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use arrow_array::{ArrayRef, StringArray};
    use shardiff_values::value;
    use std::sync::Arc;

    #[test]
    fn the_documented_spellings_read_without_loss() {
        for (declared, text, shown) in [
            ("datetime2(7)", "9999-12-31 23:59:59.9999999", "9999-12-31T23:59:59.999999900"),
            ("datetimeoffset(7)", "0001-01-01 14:00:00.0000001 +14:00", "0001-01-01T00:00:00.000000100Z"),
            ("time(7)", "23:59:59.9999999", "23:59:59.999999900"),
            ("datetime", "1753-01-01 00:00:00.997", "1753-01-01T00:00:00.997"),
            ("uniqueidentifier", "6F9619FF-8B86-D011-B42D-00C04FC964FF", "6f9619ff-8b86-d011-b42d-00c04fc964ff"),
        ] {
            let column = column(&Field::new("a]b", arrow_schema::DataType::Utf8, true), declared);
            assert!(column.selected().starts_with("CONVERT(") && column.selected().contains("[a]]b]"));
            let array =
                super::super::arrays::read(&column, &[Arc::new(StringArray::from(vec![text])) as ArrayRef]).unwrap();
            assert_eq!(value::read(&column.field.ty, &array, 0).unwrap().to_string(), shown);
        }
    }
}
