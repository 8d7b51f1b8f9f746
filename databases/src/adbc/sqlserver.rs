//! SQL Server, through the `mssql` driver.

use super::arrays::Reading;
use super::session::{Session, Setup};
use super::{Described, Dialect, Statement};
use crate::address::Address;
use crate::plan::{Column, Plan, Quotes};
use crate::{Found, settings};
use arrow_schema::Field;
use shardiff_common::{Error, Result};
use shardiff_values::types::Type;

const QUOTES: Quotes = Quotes('[', ']');

/// Without this, a statement may see rows that were committed while it ran. A database that does not allow snapshots
/// is read under shared locks, which make writers wait. Azure's databases allow them from the start.
const ISOLATION: &str =
    "IF EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() AND snapshot_isolation_state = 1)
    SET TRANSACTION ISOLATION LEVEL SNAPSHOT ELSE SET TRANSACTION ISOLATION LEVEL SERIALIZABLE";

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
    fn statement(&self, plan: &Plan<Reading>, columns: &[usize]) -> Statement {
        let (sql, places) = plan.statement(columns);
        Statement { sql: format!("{ISOLATION};\n{sql}"), places, ..Statement::default() }
    }

    fn quotes(&self) -> Quotes {
        QUOTES
    }

    fn describe(&self, session: &mut Session, subject: Described) -> Result<Found<Reading>> {
        let relation = subject.relation.sql();
        let types = session.texts(TYPES, Some(&format!("SELECT * FROM {relation}")))?.concat();
        if types.len() != subject.schema.fields().len() {
            return Err(Error::input("the server does not tell the types of the columns"));
        }
        let columns =
            subject.schema.fields().iter().zip(&types).map(|(field, declared)| column(field, declared)).collect();
        let key =
            if subject.table.is_some() { session.texts(PRIMARY_KEY, Some(&relation))?.concat() } else { Vec::new() };
        Ok(subject.found(columns, key))
    }
}

/// The driver gives every timestamp in microseconds with a zone, and `datetime2` has seven decimals and no zone.
fn column(field: &Field, declared: &str) -> Column<Reading> {
    let spelled = |ty, before: &str, after: &str| {
        super::spelled(field.name(), QUOTES, ty, |name| format!("{before}{name}{after}"))
    };
    match declared.split('(').next().unwrap_or_default() {
        "char" | "nchar" => spelled(Type::String, "RTRIM(", ")"),
        "smalldatetime" | "datetime" | "datetime2" => {
            spelled(Type::WideTimestamp { utc: false }, "CONVERT(varchar(40), ", ", 121)")
        }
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
