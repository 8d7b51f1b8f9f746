//! What `--mask` and `--samples 0` hide beside cells: the values in partition folders' names, and in options.

use crate::options::Comparison;
use shardiff_common::Error;
use shardiff_common::error::Role;
use shardiff_common::report::MASK;
use shardiff_values::filter::{conceal_condition, conceal_query};

/// It rests on the options alone, so it also serves a run that ends before its columns are paired.
#[derive(Clone, Debug, Default)]
pub struct Mask {
    all: bool,
    /// The [`letters`] of both sides' names for the masked columns.
    names: Vec<String>,
}

/// What is left of a name however loosely it pairs.
fn letters(name: &str) -> String {
    name.to_lowercase().replace(|c: char| c.is_whitespace() || "_-".contains(c), "")
}

/// Each way to part `COL=X`: only a table can tell where a name with `=` in it ends.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]))
}

impl Mask {
    pub fn new(comparison: &Comparison) -> Self {
        let names = comparison.masks.iter().flat_map(|names| names.split(',').chain([names.as_str()]));
        let mut mask = Self { all: comparison.samples == 0, names: names.map(letters).collect() };
        let maps = comparison.maps.iter().flat_map(|map| assignments(map));
        let renamed: Vec<_> = maps.filter(|(source, _)| mask.has(source)).map(|(_, target)| letters(target)).collect();
        mask.names.extend(renamed);
        mask
    }

    /// For a log line that is written without a table's options at hand.
    pub fn everything() -> Self {
        Self { all: true, names: Vec::new() }
    }

    fn has(&self, name: &str) -> bool {
        [name, &decode(name)].iter().any(|name| self.names.contains(&letters(name)))
    }

    /// Whether no value of this column may be shown.
    pub fn hides(&self, name: &str) -> bool {
        self.all || self.has(name)
    }

    /// The value of the option with this long name, as it may be shown.
    pub fn option(&self, name: &str, value: &str) -> String {
        let hides = |name: &str| self.hides(name);
        let recodes = |(column, op): &(&str, &str)| op.starts_with("recode") && hides(column);
        match name.trim_start_matches("source-").trim_start_matches("target-") {
            _ if !self.all && self.names.is_empty() => value.into(),
            "where" => conceal_condition(value, &hides),
            "query" => conceal_query(value, &hides),
            "exclude" => self.path(value),
            "expect" if let Some((column, _)) = assignments(value).find(recodes) => format!("{column}=recode:{MASK}"),
            _ => value.into(),
        }
    }

    pub fn path(&self, path: &str) -> String {
        // Iceberg names a partition that is derived from a column `COLUMN_day`, `COLUMN_trunc` and so on.
        let hides = |name: &str| self.has(name) || name.match_indices('_').any(|(at, _)| self.has(&name[..at]));
        // Other words may come before a relative path's first name.
        let hides = |name: &str| hides(name) || name.match_indices(' ').any(|(at, _)| hides(&name[at + 1..]));
        let folders = path.split('/').map(|folder| match folder.split_once('=') {
            Some((name, _)) if self.all || hides(name) => format!("{name}={MASK}"),
            _ => folder.to_owned(),
        });
        folders.collect::<Vec<_>>().join("/")
    }

    pub fn error(&self, error: Error) -> Error {
        error.showing(Role::Place, |place| self.place(place))
    }

    /// A place in an error. What follows its last folder is a file's name, and perhaps where in that file.
    pub fn place(&self, text: &str) -> String {
        text.rsplit_once('/').map_or_else(|| text.into(), |(folders, rest)| format!("{}/{rest}", self.path(folders)))
    }
}

fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
