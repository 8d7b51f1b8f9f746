//! What an add action's statistics prove.

use crate::declared::Declared;
use crate::{bounds, literal};
use serde::Deserialize;
use serde_json::Value as Json;
use shardiff_formats::parquet::Find;
use shardiff_values::prune::Bounds;
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::Value;
use shardiff_values::value::time::Moment;

/// The rows of the file, deleted ones included.
pub fn rows(text: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct Counted {
        #[serde(rename = "numRecords")]
        rows: u64,
    }
    serde_json::from_str::<Counted>(text).ok().map(|counted| counted.rows)
}

#[derive(Default)]
pub struct Statistics(Json);

impl Statistics {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    pub fn bounds(&self, stored_name: &str, column: &Declared) -> Bounds<'static> {
        if column.find == Find::Nowhere || !column.parts.is_empty() {
            return Bounds::default();
        }
        let end = |which: &str, slack: i64| match (&column.ty, &self.0[which][stored_name]) {
            (Type::Int { .. }, Json::Number(number)) => number.as_i64().map(Value::int),
            (Type::Date, Json::String(text)) => literal::parse(&column.ty, text).map(Value::into_owned),
            (&Type::Timestamp { utc, .. }, Json::String(text)) => match Moment::parse(text.as_bytes())? {
                Moment::Utc(nanos) if utc => Some(Value::Instant { nanos: nanos + i128::from(slack), utc }),
                Moment::Local(nanos) if !utc => Some(Value::Instant { nanos: nanos + i128::from(slack), utc }),
                _ => None,
            },
            _ => None,
        };
        // Timestamps are cut to the millisecond.
        let slack = Unit::Milli.nanos();
        bounds::within(end("minValues", -slack).zip(end("maxValues", slack)))
    }
}
