//! Snowflake. One statement is one snapshot.

use super::arrays::Reading;
use super::session::{Session, Setup};
use super::{Described, Dialect, Statement};
use crate::address::Address;
use crate::plan::{Column, Plan, Quotes};
use crate::{Found, NO_METADATA_CALLS, settings};
use shardiff_common::{Error, Result};
use shardiff_values::types::{Type, Unit};

/// By default the driver fetches ten chunks at once, and queues a hundred batches or more for each.
const SHORT_QUEUES: [(&str, i64); 2] =
    [("adbc.rpc.result_queue_size", 2), ("adbc.snowflake.rpc.prefetch_concurrency", 2)];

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
        // Variables cannot keep the case of the driver's names.
        if let Some(key) = address.take("private_key").or_else(|| address.take("privateKey")) {
            address.set("privateKey", &key);
        }
        // An account's own limit on results would cut the table short.
        address.set("ROWS_PER_RESULTSET", "0");
        address.set("TIMEZONE", "UTC");
        let (uri, mut options) = super::uri_and_options(&address, "snowflake");
        options.insert(0, ("uri".into(), uri.trim_start_matches("snowflake://").into()));
        options.push(("adbc.snowflake.sql.client_option.use_high_precision".into(), "true".into()));
        Ok(Setup { driver: "snowflake".into(), options, ..Setup::default() })
    }

    fn statement(&self, plan: &Plan<Reading>, columns: &[usize]) -> Statement {
        let (sql, places) = plan.statement(columns);
        Statement { sql, places, options: SHORT_QUEUES.into(), guarded: false }
    }

    fn fold(&self) -> fn(&str) -> String {
        str::to_ascii_uppercase
    }

    fn describe(&self, session: &mut Session, subject: Described) -> Result<Found<Reading>> {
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
                    Column::new(field.name(), Quotes::STANDARD, Type::Json, Reading::Arrow)
                }
                _ => super::column(field, Quotes::STANDARD, "VARCHAR"),
            }
        });
        let (columns, mut key) = (columns.collect(), Vec::new());
        if subject.table.is_some() {
            // A view has none, and the command fails.
            key = session
                .texts(&format!("SHOW PRIMARY KEYS IN TABLE {}", subject.relation.sql()), None)
                .unwrap_or_default();
            key.sort_by_key(|row| row.get(5).and_then(|place| place.parse::<u32>().ok()));
        }
        Ok(subject.found(columns, key.into_iter().filter_map(|row| row.into_iter().nth(4)).collect()))
    }
}
