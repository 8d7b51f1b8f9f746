//! `hoodie.properties`, a table's settings.

use crate::store::Store;
use crate::{blame, damaged, unsupported};
use shardiff_common::error::place;
use shardiff_common::{Error, Result};
use std::collections::HashMap;

pub struct Properties(HashMap<String, String>);

impl Properties {
    /// Refuses a table that no part of this module could read.
    pub fn read(store: &Store) -> Result<Self> {
        // A writer that changes the file keeps the backup meanwhile.
        let file = store.get(".hoodie/hoodie.properties").or(store.get(".hoodie/hoodie.properties.backup"));
        let file = file.ok_or_else(|| {
            Error::input(place(&store.root) + " has no .hoodie/hoodie.properties, as a Hudi table does")
                .hint("name the table's own folder")
        })?;
        let properties = Self::parse(&String::from_utf8_lossy(&store.access.read(file)?));
        properties.check().map_err(blame(&file.location))?;
        Ok(properties)
    }

    /// Java's format, as Java writes it: one line each.
    fn parse(text: &str) -> Self {
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', '!']));
        let pairs = lines.filter_map(|line| line.split_once('='));
        Self(pairs.map(|(key, value)| (key.trim().to_owned(), unescape(value.trim()))).collect())
    }

    fn check(&self) -> Result<()> {
        match self.get("hoodie.table.version").ok_or_else(|| damaged("it has no hoodie.table.version"))? {
            "6" | "8" | "9" => {}
            other => return Err(unsupported(format_args!("Hudi table version {other}"))),
        }
        for (key, known) in [("hoodie.table.base.file.format", "PARQUET"), ("hoodie.table.format", "native")] {
            if let Some(other) = self.get(key).filter(|value| !value.eq_ignore_ascii_case(known)) {
                return Err(unsupported(format_args!("{key}={other}")));
            }
        }
        match self.get("hoodie.bootstrap.base.path") {
            Some(_) => Err(unsupported("a bootstrapped table (hoodie.bootstrap.base.path)")),
            None => Ok(()),
        }
    }

    /// An empty value is none.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect()
    }

    /// Whether Hudi 0.x's layout and rules hold.
    pub fn is_version_6(&self) -> bool {
        self.is("hoodie.table.version", "6")
    }

    pub fn partition_fields(&self) -> Vec<&str> {
        // A field may have its kind after it, as in `day:TIMESTAMP`.
        self.list("hoodie.table.partition.fields").into_iter().filter_map(|field| field.split(':').next()).collect()
    }
}

fn unescape(text: &str) -> String {
    let (mut units, mut letters) = (Vec::new(), text.chars());
    while let Some(letter) = letters.next() {
        let letter = match (letter, if letter == '\\' { letters.next() } else { None }) {
            (_, Some('u')) => {
                units.extend(u16::from_str_radix(&letters.by_ref().take(4).collect::<String>(), 16));
                continue;
            }
            (_, Some('n')) => '\n',
            (_, Some('r')) => '\r',
            (_, Some('t')) => '\t',
            (plain, escaped) => escaped.unwrap_or(plain),
        };
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}
