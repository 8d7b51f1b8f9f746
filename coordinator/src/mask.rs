//! The name of a partition folder holds a value, which `--mask` and `--samples 0` hide like any other.

use crate::options::Comparison;
use shardiff_common::report::MASK;
use shardiff_values::names;

pub struct Mask<'a> {
    all: bool,
    names: Vec<&'a str>,
}

impl<'a> Mask<'a> {
    /// `names` are both sides' names for the masked columns.
    pub fn new(samples: usize, names: &'a [String]) -> Self {
        Self { all: samples == 0, names: names.iter().map(String::as_str).collect() }
    }

    /// For a run that may have ended before its columns were paired.
    pub fn as_typed(comparison: &'a Comparison) -> Self {
        let mut mask = Self::new(comparison.samples, &comparison.masks);
        mask.names.extend(comparison.masks.iter().flat_map(|names| names.split(',')));
        let maps = comparison.maps.iter().filter_map(|map| map.split_once('='));
        let renamed: Vec<_> = maps.filter(|(source, _)| mask.has(source)).map(|(_, target)| target).collect();
        mask.names.extend(renamed);
        mask
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|masked| names::position(&decode(name), &[masked]).is_some())
    }

    pub fn path(&self, path: &str) -> String {
        // Iceberg names a partition that is derived from a column `COLUMN_day`, `COLUMN_trunc` and so on.
        let hides = |name: &str| self.has(name) || name.match_indices('_').any(|(at, _)| self.has(&name[..at]));
        // In a sentence, other words come before a path's first name.
        let hides = |name: &str| hides(name) || name.match_indices(' ').any(|(at, _)| hides(&name[at + 1..]));
        let folders = path.split('/').map(|folder| match folder.split_once('=') {
            Some((name, _)) if self.all || hides(name) => format!("{name}={MASK}"),
            _ => folder.to_owned(),
        });
        folders.collect::<Vec<_>>().join("/")
    }

    /// A note or an error that may name files.
    pub fn sentence(&self, text: &str) -> String {
        text.rsplit_once('/').map_or_else(|| text.into(), |(folders, rest)| format!("{}/{rest}", self.path(folders)))
    }
}

pub fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
