//! What writers say in a footer's key-value metadata that Parquet's own schema cannot.

use super::schema::{Calendar, Physical};
use super::writer;
use arrow_schema::{DataType, Field, TimeUnit};
use base64::Engine;
use parquet::basic::{ConvertedType, Type as Stored};
use parquet::schema::types::SchemaDescriptor;
use shardiff_values::types::{Type, Unit};

pub struct Hints {
    /// The writer knows of Variant columns, so a group with a Variant's fields is one even if it is not marked.
    pub bare_variants: bool,
    /// Arrow's type for each leaf, or none.
    arrow: Vec<DataType>,
    /// Of dates and INT64 timestamps, and of INT96 ones, leaving the time zone aside.
    calendar: Calendar,
    int96_calendar: Calendar,
    spark_in_utc: bool,
}

impl Hints {
    pub fn new(stored: &SchemaDescriptor, entries: &[(&[u8], &[u8])], writer: &str) -> Self {
        let entry = |key: &str| std::str::from_utf8(entries.iter().find(|entry| entry.0 == key.as_bytes())?.1).ok();
        let spark_schema = entry("org.apache.spark.sql.parquet.row.metadata");
        let flagged = |flag: &str| entry(&format!("org.apache.spark.{flag}")).is_some();
        // `since` is the release from which Spark flags the legacy calendar. It has given its release since 2.4.6.
        let calendar = |flag, since| match entry("org.apache.spark.version").and_then(writer::release) {
            _ if flagged(flag) => Calendar::Julian,
            Some(release) if release < since => Calendar::Julian,
            None if spark_schema.is_some() && writer::may_be_spark_2(writer) => Calendar::Julian,
            // Another tool may have copied an old file's values along with its metadata, or only imitate Spark.
            None if spark_schema.is_some() || flagged("legacyDateTime") => Calendar::Doubtful,
            _ => Calendar::Gregorian,
        };
        let mut hints = Hints {
            bare_variants: spark_schema.is_some_and(|schema| schema.contains(r#"ype":"variant""#)),
            arrow: Vec::new(),
            calendar: calendar("legacyDateTime", (3, 0)),
            int96_calendar: calendar("legacyINT96", (3, 1)),
            spark_in_utc: matches!(
                entry("org.apache.spark.timeZone"),
                Some("UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00")
            ),
        };
        let leaves = stored.columns();
        let open_to_hints = leaves.iter().any(|leaf| {
            let bare = leaf.logical_type_ref().is_none() && leaf.converted_type() == ConvertedType::NONE;
            bare && matches!(leaf.physical_type(), Stored::INT32 | Stored::INT64 | Stored::BYTE_ARRAY)
        });
        if let Some(schema) = entry("ARROW:schema").filter(|_| open_to_hints).and_then(arrow_schema) {
            schema.fields().iter().for_each(|field| hints.add_field(field));
            // A tool that rewrote the file may have carried over a schema that no longer fits it.
            let names = stored.root_schema().get_fields().iter().map(|field| field.name());
            if hints.arrow.len() != leaves.len() || !names.eq(schema.fields().iter().map(|field| field.name())) {
                hints.arrow.clear();
            }
        }
        hints
    }

    fn add_field(&mut self, field: &Field) {
        self.bare_variants |= field.extension_type_name().is_some_and(|name| name.ends_with("parquet.variant"));
        self.add_type(field.data_type());
    }

    fn add_type(&mut self, ty: &DataType) {
        use DataType::*;
        match ty {
            Struct(fields) => fields.iter().for_each(|field| self.add_field(field)),
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) => self.add_field(item),
            FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => self.add_field(item),
            Dictionary(_, values) => self.add_type(values),
            leaf => self.arrow.push(leaf.clone()),
        }
    }

    /// What the integers of a leaf stand for, where Arrow has a type that Parquet lacks.
    pub fn integer_meaning(&self, leaf: usize, physical: Physical) -> Option<Type> {
        let unit = |unit: &TimeUnit| match unit {
            TimeUnit::Second => Unit::Second,
            TimeUnit::Millisecond => Unit::Milli,
            TimeUnit::Microsecond => Unit::Micro,
            TimeUnit::Nanosecond => Unit::Nano,
        };
        Some(match (self.arrow.get(leaf)?, physical) {
            (DataType::Duration(per), Physical::Int64) => Type::Duration { unit: unit(per) },
            (DataType::Timestamp(per, zone), Physical::Int64) => {
                Type::Timestamp { unit: unit(per), utc: zone.is_some() }
            }
            (DataType::Date64, Physical::Int64) => Type::Timestamp { unit: Unit::Milli, utc: false },
            (DataType::Time32(per), Physical::Int32) => Type::Time { unit: unit(per) },
            _ => return None,
        })
    }

    /// The calendar of a leaf of this type.
    pub fn calendar(&self, ty: &Type) -> Calendar {
        let (calendar, exact) = match ty {
            Type::Date => (self.calendar, true),
            // Spark does not move a timestamp that has no zone, but a tool that rewrote the file may have dropped it.
            Type::Timestamp { utc, .. } => (self.calendar, *utc && self.spark_in_utc),
            Type::WideTimestamp { .. } => (self.int96_calendar, self.spark_in_utc),
            _ => return Calendar::Gregorian,
        };
        if calendar == Calendar::Julian && !exact { Calendar::Doubtful } else { calendar }
    }
}

/// A hint that does not decode is no hint.
fn arrow_schema(encoded: &str) -> Option<arrow_schema::Schema> {
    let bytes = base64::prelude::BASE64_STANDARD.decode(encoded).ok()?;
    let message = if bytes.starts_with(&[0xff; 4]) { bytes.get(8..)? } else { &bytes };
    let schema = arrow_ipc::root_as_message(message).ok()?.header_as_schema()?;
    arrow_ipc::convert::try_fb_to_schema(schema).ok()
}
