//! Databases.

#[allow(dead_code)]
mod address;

use crate::{Opening, Reader, Spec, Table};
use shardiff_common::input::Input;
use shardiff_common::{Error, Result, Side};
use shardiff_storage::Access;
use std::sync::Arc;

pub const FORMAT: &str = "database";

const NO_METADATA_CALLS: [&str; 2] = ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "AWS_EC2_METADATA_DISABLED"];

pub fn is_url(location: &str) -> bool {
    let schemes = ["postgresql", "mysql", "sqlserver", "snowflake", "sqlite", "duckdb"];
    location.split_once("://").is_some_and(|(scheme, _)| schemes.contains(&scheme))
}

/// A database's URL without its password and secret parameters. Any other location is returned as it is.
pub fn redact(url: &str) -> String {
    if is_url(url) { address::Address::parse(url).to_string() } else { url.to_owned() }
}

/// Keeps Snowflake's driver from calling cloud metadata addresses when it is loaded, unless the user chose otherwise.
///
/// # Safety
///
/// It writes to the environment, so no other thread may be running.
pub unsafe fn prepare_environment() {
    for name in NO_METADATA_CALLS.into_iter().filter(|name| std::env::var_os(name).is_none()) {
        // SAFETY: the caller promises that this is the only thread.
        unsafe { std::env::set_var(name, "true") };
    }
}

pub fn open(_opening: Opening) -> Result<Box<dyn Table>> {
    Err(Error::input("databases are not supported"))
}

pub fn reader(_spec: &Spec, _side: Side, _access: &Access, _typed: Option<&Input>) -> Result<Arc<dyn Reader>> {
    Err(Error::input("databases are not supported"))
}
