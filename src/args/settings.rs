//! The long options of `diff` as data, which a suite lays over each other. All that is known of one comes from its
//! definition: its value's name tells whether it is a path or names columns, and its heading whether it is the run's.

use super::Diff;
use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use shardiff_common::{Result, Sides};
use std::collections::BTreeMap;
use std::sync::LazyLock;

static BOUND: LazyLock<Command> = LazyLock::new(|| built(Diff::augment_args));
static UNBOUND: LazyLock<Command> = LazyLock::new(|| built(unbound));

/// To give one of these is to take back the other.
const OPPOSITES: [[&str; 2]; 4] = [
    ["key", "by-position"],
    ["header", "no-header"],
    ["source-header", "source-no-header"],
    ["target-header", "target-no-header"],
];

fn built(augment: fn(Command) -> Command) -> Command {
    let mut command = augment(Command::new("diff").no_binary_name(true).disable_help_flag(true));
    command.build();
    command
}

/// Adds the options of `diff`, none of which needs another: a table's key may come from anywhere.
pub(super) fn unbound(command: Command) -> Command {
    Diff::augment_args(command).mut_args(|arg| arg.requires(Resettable::<clap::Id>::Reset))
}

#[derive(Clone, Copy)]
pub struct Definition(&'static Arg);

/// How a value names columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    /// `A,B`.
    List,
    /// `COL=X` or `[COL=]X`.
    Assignment,
    /// `SOURCE=TARGET`.
    Map,
    Condition,
}

impl Definition {
    pub fn all() -> impl Iterator<Item = Self> {
        BOUND.get_arguments().filter(|arg| arg.get_long().is_some()).map(Self)
    }

    pub fn of(name: &str) -> Option<Self> {
        Self::all().find(|known| known.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.0.get_long().unwrap_or_default()
    }

    /// Less `source-` or `target-`.
    pub fn stem(self) -> &'static str {
        self.name().trim_start_matches("source-").trim_start_matches("target-")
    }

    fn value_name(self) -> &'static str {
        self.0.get_value_names().and_then(|names| names.first()).map_or("", |name| name.as_str())
    }

    pub(super) fn arg(self) -> Arg {
        self.0.clone()
    }

    /// Whether it is one of those that exist for each side, or for both.
    pub fn reads_a_side(self) -> bool {
        self.0.get_id().as_str().starts_with("side:")
    }

    pub fn is_flag(self) -> bool {
        !self.0.get_action().takes_values()
    }

    pub fn repeats(self) -> bool {
        matches!(self.0.get_action(), ArgAction::Append)
    }

    pub fn is_path(self) -> bool {
        matches!(self.value_name(), "PATH" | "URL")
    }

    /// Whether a suite has it once, so that no table can have its own.
    pub fn is_for_run(self) -> bool {
        match self.stem() {
            "samples" | "mask" | "buckets" | "in-database" => false,
            "repair" | "max-connections" | "max-rows-per-second" => true,
            _ => matches!(self.0.get_help_heading(), Some("Outputs" | "Resources" | "Logging")),
        }
    }

    pub fn naming(self) -> Option<Naming> {
        match self.value_name() {
            // `names` gives a table its columns.
            "A,B" if self.stem() != "names" => Some(Naming::List),
            "SOURCE=TARGET" => Some(Naming::Map),
            "EXPR" => Some(Naming::Condition),
            value => value.trim_start_matches('[').starts_with("COL=").then_some(Naming::Assignment),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setting {
    /// One for each use of the option. A flag has one empty value, and none if it is turned off.
    pub values: Vec<String>,
    /// It was written as a list.
    pub listed: bool,
}

/// By their long names, each of which has a [`Definition`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(BTreeMap<&'static str, Setting>);

impl Settings {
    /// Those on the command line.
    pub(super) fn typed(matches: &ArgMatches) -> Self {
        let setting = |known: Definition| {
            let id = known.0.get_id().as_str();
            let raw =
                matches.try_get_raw(id).ok()?.filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))?;
            let values = raw.map(|value| if known.is_flag() { String::new() } else { value.to_string_lossy().into() });
            Some((known.name(), Setting { values: values.collect(), listed: false }))
        };
        Self(Definition::all().filter_map(setting).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Definition, &[String])> {
        self.0.iter().filter_map(|(name, setting)| Some((Definition::of(name)?, &setting.values[..])))
    }

    /// Whether it is given at all, if only as an empty list.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn get(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], |setting| &setting.values)
    }

    pub fn insert(&mut self, known: Definition, setting: Setting) {
        self.0.insert(known.name(), setting);
    }

    pub fn set(&mut self, name: &'static str, values: Vec<String>) {
        self.0.insert(name, Setting { values, listed: false });
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn filter(&self, keep: impl Fn(Definition) -> bool) -> Self {
        let kept = self.0.iter().filter(|(name, _)| Definition::of(name).is_some_and(&keep));
        Self(kept.map(|(name, setting)| (*name, setting.clone())).collect())
    }

    /// Each of `others` in the place of ours, as the command line overrides a file.
    pub fn overridden(mut self, others: &Self) -> Self {
        for (name, _) in others.0.iter().filter(|(_, setting)| !setting.values.is_empty()) {
            OPPOSITES.iter().filter(|both| both.contains(name)).flatten().for_each(|name| self.remove(name));
        }
        // Hiding one more column must never show another.
        let kept = self.get("mask").iter().filter(|name| !others.get("mask").contains(name));
        let masks = [&Vec::from_iter(kept.cloned())[..], others.get("mask")].concat();
        self.0.extend(others.0.clone());
        if !masks.is_empty() {
            self.set("mask", masks);
        }
        self
    }

    /// A table's own settings over these defaults. They add to a list and override the rest. A key is one value, and so
    /// is a condition that is not written as a list.
    pub fn under(self, own: &Self) -> Self {
        let mut own = own.clone();
        for (name, setting) in &mut own.0 {
            let adds = Definition::of(name).is_some_and(|known| {
                known.repeats() && *name != "key" && (setting.listed || known.naming() != Some(Naming::Condition))
            });
            if adds {
                setting.values.splice(..0, self.get(name).iter().cloned());
            }
        }
        self.overridden(&own)
    }

    /// As they would be typed.
    pub fn words(&self) -> Vec<String> {
        let uses = self.iter().flat_map(|(known, values)| values.iter().map(move |value| (known, value)));
        uses.map(|(known, value)| match known.is_flag() {
            true => format!("--{}", known.name()),
            false => format!("--{}={value}", known.name()),
        })
        .collect()
    }

    /// The `diff` of these tables.
    pub fn diff(&self, tables: Sides<&str>) -> Result<Diff> {
        self.parse(&BOUND, tables)
    }

    /// The same, though options may lack the key that they need.
    pub fn unbound_diff(&self, tables: Sides<&str>) -> Result<Diff> {
        self.parse(&UNBOUND, tables)
    }

    fn parse(&self, command: &Command, tables: Sides<&str>) -> Result<Diff> {
        let words = self.words().into_iter().chain(["--", tables.source, tables.target].map(String::from));
        let parsed = command.clone().try_get_matches_from(words).and_then(|matches| Diff::from_arg_matches(&matches));
        parsed.map_err(|error| super::usage::error(&error))
    }
}
