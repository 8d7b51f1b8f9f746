//! Snowflake. One statement is one snapshot.

use super::arrays::Transfer;
use super::session::{Session, Setup};
use super::{Described, Dialect, Found, Statement};
use crate::address::Address;
use crate::plan::{Column, Plan, Quotes};
use crate::{NO_METADATA_CALLS, fault, settings};
use arrow_array::{ArrayRef, BinaryViewArray};
use shardiff_common::{Class, Error, Result};
use shardiff_values::types::{Type, Unit};
use std::borrow::Cow;
use std::sync::Arc;

/// By default the driver fetches ten chunks at once, and queues a hundred batches or more for each.
const SHORT_QUEUES: [(&str, i64); 2] =
    [("adbc.rpc.result_queue_size", 2), ("adbc.snowflake.rpc.prefetch_concurrency", 2)];

/// How `EXPLAIN` marks a table with a row access policy. Unlike `POLICY_REFERENCES`, it tells every role.
const ROW_POLICY: &str = "(+ RowAccessPolicy)";
/// The place of `policy name` in the result of `DESCRIBE TABLE`.
const MASKING_POLICY: usize = 10;

pub struct Snowflake;

impl Dialect for Snowflake {
    fn setup(&self, address: &Address, _memory: usize) -> Result<Setup> {
        if std::env::var_os(NO_METADATA_CALLS[0]).is_none() {
            return Err(Error::internal("the environment was not prepared for Snowflake's driver"));
        }
        let mut address = address.clone();
        let password = || ["SNOWFLAKE_PASSWORD", "SNOWSQL_PWD"].into_iter().find_map(settings::variable);
        address.password = address.password.or_else(password);
        address.user = address.user.or_else(|| settings::variable("SNOWFLAKE_USER"));
        use_key_pair(&mut address)?;
        // An account's own limit on results would cut the table short.
        address.set("ROWS_PER_RESULTSET", "0");
        address.set("TIMEZONE", "UTC");
        let (uri, mut options) = super::uri_and_options(&address, "snowflake");
        // The driver takes the last slash for the one before the schema, even among the parameters.
        let (path, parameters) = uri.split_at(uri.rfind('?').unwrap_or(uri.len()));
        options.insert(
            0,
            ("uri".into(), format!("{}{}", path.trim_start_matches("snowflake://"), parameters.replace('/', "%2F"))),
        );
        options.push(("adbc.snowflake.sql.client_option.use_high_precision".into(), "true".into()));
        Ok(Setup { driver: "snowflake".into(), options, ..Setup::default() })
    }

    fn statement(&self, plan: &Plan<Transfer>, columns: &[usize]) -> Statement {
        let (sql, places) = plan.statement(columns);
        Statement { values: Vec::new(), sql, places, options: SHORT_QUEUES.into(), guarded: false }
    }

    fn fold(&self) -> fn(&str) -> String {
        str::to_ascii_uppercase
    }

    fn describe(&self, session: &mut Session, subject: Described) -> Result<Found> {
        let columns = subject.schema.fields().iter().map(|field| {
            let declared = ["SNOWFLAKE_TYPE", "logicalType"].iter().find_map(|key| field.metadata().get(key));
            // The driver's nanoseconds end in 2262, and its microseconds drop digits.
            let formatted = |ty, format: &str| {
                super::spelled(field.name(), Quotes::STANDARD, ty, |name| format!("TO_CHAR({name}, '{format}')"))
            };
            match declared.map(|name| name.to_ascii_lowercase()).unwrap_or_default().as_str() {
                "time" => formatted(Type::Time { unit: Unit::Nano }, "HH24:MI:SS.FF9"),
                "timestamp_ntz" => formatted(Type::WideTimestamp { utc: false }, "YYYY-MM-DD HH24:MI:SS.FF9"),
                "timestamp_ltz" | "timestamp_tz" => {
                    formatted(Type::WideTimestamp { utc: true }, "YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM")
                }
                "variant" | "object" | "array" | "map" => {
                    Column::new(field.name(), Quotes::STANDARD, Type::Json, Transfer::SnowflakeJson)
                }
                // The driver describes these two as strings, and sends something else.
                "vector" => {
                    super::spelled(field.name(), Quotes::STANDARD, Type::Json, |name| format!("TO_JSON({name}::ARRAY)"))
                }
                "decfloat" => {
                    super::spelled(field.name(), Quotes::STANDARD, Type::Numeric, |name| format!("TO_VARCHAR({name})"))
                }
                _ => super::column(field, Quotes::STANDARD, "VARCHAR"),
            }
        });
        let (columns, table) = (columns.collect(), subject.table.is_some().then(|| subject.relation.sql()));
        let mut found = subject.found(columns, Vec::new());
        if let Some(table) = table {
            // A view has none, and the command fails.
            let mut key = session.texts(&format!("SHOW PRIMARY KEYS IN TABLE {table}"), None).unwrap_or_default();
            key.sort_by_key(|row| row.get(5).and_then(|place| place.parse::<u32>().ok()));
            found.primary_key = key.into_iter().filter_map(|row| row.into_iter().nth(4)).collect();
            match find_policies(session, &table, &mut found) {
                Err(error) if error.class() == Class::Transient => return Err(error),
                Err(_) => found.notes.push(fault::policies_unchecked("DESCRIBE TABLE or EXPLAIN failed")),
                Ok(()) => {}
            }
        }
        Ok(found)
    }
}

fn find_policies(session: &mut Session, table: &str, found: &mut Found) -> Result<()> {
    let described = session.texts(&format!("DESCRIBE TABLE {table}"), None)?;
    let masked = |name: &str| {
        described.iter().any(|row| row[0] == name && row.get(MASKING_POLICY).is_some_and(|policy| !policy.is_empty()))
    };
    for column in found.columns.iter_mut().filter(|column| masked(&column.field.name)) {
        column.refusal = Some(fault::masked(&column.field.name));
    }
    let steps = session.texts(&format!("EXPLAIN SELECT * FROM {table}"), None)?.concat();
    found.refusal = steps.iter().any(|cell| cell.contains(ROW_POLICY)).then(fault::row_policy);
    Ok(())
}

/// Gives the driver a private key in the way that it takes one. Variables cannot keep the case of its names.
fn use_key_pair(address: &mut Address) -> Result<()> {
    const PEM: &str = "adbc.snowflake.sql.client_option.jwt_private_key_pkcs8";
    let read = |path: String| {
        std::fs::read_to_string(&path)
            .map_err(|error| Error::input(format!("the private key {path} cannot be read: {error}")))
    };
    let from_file = address.take("private_key_file").map(read).transpose()?;
    match address.take("private_key").or_else(|| address.take("privateKey")).or(from_file) {
        Some(key) if key.contains("-----BEGIN") => address.set(&format!("{PEM}_value"), &key),
        // In the URI it is base64 of the alphabet for URLs.
        Some(key) => address.set("privateKey", &key.replace('+', "-").replace('/', "_")),
        None => return Ok(()),
    }
    if let Some(passphrase) = address.take("private_key_passphrase") {
        address.set(&format!("{PEM}_password"), &passphrase);
    }
    if address.get("authenticator").is_none() {
        address.set("authenticator", "SNOWFLAKE_JWT");
    }
    Ok(())
}

/// Snowflake prints SQL's NULL in an array as `undefined`, which is not JSON, and is not JSON's null either.
pub fn documents(texts: &BinaryViewArray) -> ArrayRef {
    Arc::new(texts.iter().map(|text| text.map(define)).collect::<BinaryViewArray>())
}

fn define(text: &[u8]) -> Cow<'_, [u8]> {
    const WORD: &[u8] = b"undefined";
    let (mut json, mut copied, mut quoted, mut at) = (Vec::new(), 0, false, 0);
    while at < text.len() {
        match text[at] {
            b'"' => quoted = !quoted,
            b'\\' => at += 1,
            b'u' if !quoted && text[at..].starts_with(WORD) => {
                json.extend([&text[copied..at], br#"{"undefined":true}"#].concat());
                copied = at + WORD.len();
            }
            _ => {}
        }
        at += 1;
    }
    if json.is_empty() { text.into() } else { [&json, &text[copied..]].concat().into() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn undefined_is_replaced_only_outside_strings() {
        let json = super::define(br#"[undefined, "\"undefined", null, [undefined]]"#);
        assert_eq!(&*json, br#"[{"undefined":true}, "\"undefined", null, [{"undefined":true}]]"#);
    }
}
