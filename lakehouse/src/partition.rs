//! A file's partition values: their name in a report, and their part in finding columns.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use shardiff_formats::parquet::{Column, Find};
use shardiff_values::value::Value;
use std::borrow::Cow;

/// A partition as `name=value` folders.
pub fn folders<'a>(partition: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'=').add(b'%');
    let folder = |(name, value): (&str, Option<String>)| {
        let value = value.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__");
        format!("{}={}", utf8_percent_encode(name, ESCAPED), utf8_percent_encode(value, ESCAPED))
    };
    partition.into_iter().map(folder).collect::<Vec<_>>().join("/")
}

/// The columns as a file with these partition values is read. Such a value comes before Iceberg's name mapping, so
/// only a field id finds a stored column in its place.
pub fn in_partition<'a>(table: &'a [Column], constants: &[(usize, Value)]) -> Cow<'a, [Column]> {
    let mut table = Cow::Borrowed(table);
    for &(at, _) in constants {
        if let Find::Id(id, names) = &table[at].find
            && !names.is_empty()
        {
            table.to_mut()[at].find = Find::Id(*id, Vec::new());
        }
    }
    table
}
