//! Databases.

use crate::{Opening, Reader, Spec, Table};
use shardiff_common::input::Input;
use shardiff_common::{Error, Result, Side};
use shardiff_storage::Access;
use std::sync::Arc;

pub const FORMAT: &str = "database";

pub fn is_url(location: &str) -> bool {
    let schemes = ["postgresql", "mysql", "sqlserver", "snowflake", "sqlite", "duckdb"];
    location.split_once("://").is_some_and(|(scheme, _)| schemes.contains(&scheme))
}

pub fn open(_opening: Opening) -> Result<Box<dyn Table>> {
    Err(Error::input("databases are not supported"))
}

pub fn reader(_spec: &Spec, _side: Side, _access: &Access, _typed: Option<&Input>) -> Result<Arc<dyn Reader>> {
    Err(Error::input("databases are not supported"))
}
