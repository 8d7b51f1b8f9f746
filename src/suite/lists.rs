//! As defaults, `--accept` and `--keys-from` are folders with a list for each table, as `--manifest` writes them.

use super::Request;
use super::fit::PASSED_OVER;
use crate::args::settings::Settings;
use shardiff_common::error::place;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result};
use shardiff_coordinator::suite::file_stem;
use shardiff_storage::{Access, is_local, join, redact};
use shardiff_tables::table_name;
use shardiff_values::names;

/// Each, and what becomes of a table that has no list.
const OPTIONS: [(&str, &str); 2] =
    [("accept", "none of its differences is accepted"), ("keys-from", "all of its rows are compared")];

/// For each option, the locations in its folder, and the tables that they are for.
pub struct Lists([(Vec<String>, Vec<String>); 2]);

/// Every place that the suite reads a list from.
pub fn places(request: &Request) -> impl Iterator<Item = String> {
    let all = request.sections.iter().map(|section| &section.settings).chain([&request.defaults]);
    all.flat_map(|settings| OPTIONS.into_iter().flat_map(|(name, _)| settings.get(name).iter().cloned()))
}

impl Lists {
    pub fn new(defaults: &Settings, access: &Access) -> Result<Self> {
        let list = |folder: &String| {
            let children = if std::path::Path::new(folder).is_file() { Vec::new() } else { access.children(folder)? };
            if children.is_empty() && !(is_local(folder) && std::path::Path::new(folder).is_dir()) {
                return Err(Error::input(place(redact(folder)) + " is not a folder")
                    .hint("name one that --manifest wrote, or give a table its own list in its section"));
            }
            Ok(children.iter().map(|child| (join(folder, &child.name), table_name(&child.name).to_owned())).unzip())
        };
        let [accept, keys] = OPTIONS.map(|(name, _)| {
            defaults
                .get(name)
                .first()
                .map_or_else(|| Ok(Default::default()), list)
                .map_err(|error| error.at(format_args!("--{name}")))
        });
        Ok(Self([accept?, keys?]))
    }

    /// The defaults, with this table's lists in the place of the folders.
    pub fn of(&self, table: &str, defaults: &Settings, own: &Settings, notes: &mut Vec<Note>) -> Settings {
        let (mut defaults, stem) = (defaults.clone(), file_stem(table));
        for ((name, otherwise), (locations, tables)) in OPTIONS.into_iter().zip(&self.0) {
            if !defaults.has(name) || own.has(name) {
                continue;
            }
            let exact = locations.iter().position(|location| location.ends_with(&format!("/{stem}.parquet")));
            match exact.or_else(|| names::position(&stem, &Vec::from_iter(tables.iter().map(String::as_str)))) {
                Some(at) => defaults.set(name, vec![locations[at].clone()]),
                None => {
                    notes.push(Note::new(
                        PASSED_OVER,
                        None,
                        format!("--{name} has no list for this table, so {otherwise}"),
                    ));
                    defaults.remove(name);
                }
            }
        }
        defaults
    }
}
