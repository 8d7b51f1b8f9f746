//! One side's connection settings: its URL, then its options, then `SHARDIFF_SOURCE_<KEY>` and its like.

use super::address::{Address, is_secret};
use super::caps::Caps;
use object_store::{aws::AmazonS3ConfigKey, azure::AzureConfigKey, gcp::GoogleConfigKey};
use shardiff_common::input::{Input, Role};
use shardiff_common::{Result, Side};
use std::path::PathBuf;

pub fn of(input: &Input, side: Side) -> Result<Address> {
    let mut address = Address { caps: Caps::new(input, side), ..Address::parse(&input.location) };
    if address.is_file() && !address.path.is_empty() {
        address.path = shardiff_storage::absolute(&address.path)?;
    }
    for (key, value) in &input.options {
        match address.get("wide") {
            Some(earlier) if key == "wide" => address.set(key, &format!("{earlier},{value}")),
            _ if is_for_storage(key, &address) => {}
            _ => address.set(key, value),
        }
    }
    Ok(with_environment(address, side))
}

/// Fills in the secrets that are absent.
pub fn with_environment(mut address: Address, side: Side) -> Address {
    for (key, value) in Role::Side(side).environment() {
        match key.as_str() {
            "password" => _ = address.password.get_or_insert(value),
            "user" => _ = address.user.get_or_insert(value),
            _ if is_for_storage(&key, &address) || !is_secret(&key) || address.get(&key).is_some() => {}
            _ => address.set(&key, &value),
        }
    }
    address
}

/// `--option` reaches both sides, and the other may be in a bucket.
fn is_for_storage(key: &str, address: &Address) -> bool {
    let ours_too = key == "connect_timeout" || (key == "token" && address.scheme == "snowflake");
    let known = key.parse::<AmazonS3ConfigKey>().is_ok()
        || key.parse::<AzureConfigKey>().is_ok()
        || key.parse::<GoogleConfigKey>().is_ok();
    known && !ours_too
}

/// A variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn in_home(path: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path))
}

/// The name that clients log in with when none is given.
pub fn login_name() -> Option<String> {
    variable("USER").or_else(|| variable("LOGNAME"))
}
