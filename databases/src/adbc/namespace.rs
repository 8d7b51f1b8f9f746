//! A schema's tables, for the databases behind a driver.

use super::session::Session;
use crate::address::Address;
use crate::namespace::{Catalog, Namespace};
use shardiff_common::Result;

/// A virtual table's rows lie in its shadow tables, which count as its partitions so that they are not compared twice.
const SQLITE: Catalog = Catalog {
    usual: "SELECT 'main'",
    namespaces: "SELECT 'main'",
    tables: r"SELECT schema, name, CASE type WHEN 'shadow' THEN 'PARTITION' ELSE type END
        FROM pragma_table_list WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\'",
    ..Catalog::STANDARD
};

const DUCKDB: Catalog = Catalog {
    namespaces: "SELECT schema_name FROM information_schema.schemata WHERE catalog_name = current_database()",
    tables: "SELECT table_schema, table_name, table_type FROM information_schema.tables
        WHERE table_catalog = current_database()",
    ..Catalog::STANDARD
};

/// Lower case would not find these in a database whose collation tells the cases apart.
const SQL_SERVER: Catalog = Catalog {
    usual: "SELECT SCHEMA_NAME()",
    namespaces: "SELECT name FROM sys.schemas",
    tables: "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.TABLES",
    ..Catalog::STANDARD
};

pub fn list(address: &Address, wanted: Option<&str>) -> Result<Namespace> {
    let dialect = super::dialect_of(address)?;
    let catalog = match address.scheme.as_str() {
        "sqlite" => SQLITE,
        "duckdb" => DUCKDB,
        "sqlserver" | "mssql" => SQL_SERVER,
        _ => Catalog::STANDARD,
    };
    let mut session = Session::open(&dialect.setup(address, 0)?, address)?;
    Catalog { quotes: dialect.quotes(), ..catalog }.list(wanted, &mut |sql| session.texts(sql, None))
}
