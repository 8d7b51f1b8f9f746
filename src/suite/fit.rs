//! Fitting the defaults to one table. A default is passed over where it names a column that is not there, and never
//! in a way that lets more pass.

use crate::args::settings::{Definition, Naming, Settings};
use shardiff_common::report::Note;
use shardiff_common::{Error, Side, Sides};
use shardiff_coordinator::plan::{Survey, recheck};
use shardiff_values::filter::Expr;
use shardiff_values::names;

pub const PASSED_OVER: &str = "default_passed_over";

/// What a table is compared with.
#[derive(Clone, Default)]
pub struct Fitted {
    pub settings: Settings,
    pub notes: Vec<Note>,
    /// The key is one that a side declares.
    pub is_declared: bool,
}

/// A table's columns, found as options find them.
pub struct Columns<'a> {
    names: Sides<Vec<&'a str>>,
    loose: bool,
    /// The source's and the target's place of each renamed column.
    mapped: Vec<Sides<usize>>,
}

/// The columns that one use of an option names. A name may hold `,` or `=`, so that depends on which there are.
fn named(naming: Naming, value: &str, exists: &dyn Fn(&str) -> bool) -> Vec<String> {
    let parted = || {
        let mut ways = value.rmatch_indices('=').map(|(at, _)| (&value[..at], &value[at + 1..]));
        ways.find(|(name, _)| exists(name)).or(value.split_once('='))
    };
    match naming {
        Naming::List if exists(value) => vec![value.into()],
        Naming::List => value.split(',').map(String::from).collect(),
        Naming::Assignment => Vec::from_iter(parted().map(|(name, _)| name.into())),
        Naming::Map => parted().map_or(Vec::new(), |(source, target)| vec![source.into(), target.into()]),
        Naming::Condition => {
            let mut names = Vec::new();
            let parsed = Expr::parse(value, "--where", &mut |name| {
                names.push(name.to_owned());
                Ok(names.len() - 1)
            });
            // Each table then says what is wrong with it.
            parsed.map_or(Vec::new(), |_| names)
        }
    }
}

/// The first column that these settings name and that does not exist, with its option.
pub fn absent(settings: &Settings, exists: &dyn Fn(&str) -> bool) -> Option<(Definition, String)> {
    settings.iter().find_map(|(known, values)| {
        let naming = known.naming()?;
        Some((known, values.iter().flat_map(|value| named(naming, value, exists)).find(|name| !exists(name))?))
    })
}

/// The error for a default's column that none of these tables has.
pub fn unknown(known: Definition, name: &str, surveys: &[&Survey]) -> Error {
    let all = surveys.iter().flat_map(|survey| survey.columns.source.iter().chain(&survey.columns.target));
    let all = Vec::from_iter(std::collections::BTreeSet::from_iter(all.map(String::as_str)));
    names::nearest(Error::input(format!("no table has a column `{name}`")), name, &all)
        .at(format_args!("--{}", known.name()))
}

impl<'a> Columns<'a> {
    /// `settings` say how names pair.
    pub fn new(survey: &'a Survey, settings: &Settings) -> Self {
        let names = survey.columns.as_ref().map(|names| names.iter().map(String::as_str).collect());
        let mut columns = Self { names, loose: !settings.get("loose-names").is_empty(), mapped: Vec::new() };
        columns.mapped = settings.get("map").iter().filter_map(|map| columns.map(map)).collect();
        columns
    }

    fn place(&self, side: Side, name: &str) -> Option<usize> {
        names::position_as(name, &self.names[side], self.loose)
    }

    fn map(&self, map: &str) -> Option<Sides<usize>> {
        let [source, target] = &named(Naming::Map, map, &|name| self.place(Side::Source, name).is_some())[..] else {
            return None;
        };
        Some(Sides { source: self.place(Side::Source, source)?, target: self.place(Side::Target, target)? })
    }

    pub fn has(&self, name: &str) -> bool {
        Side::BOTH.into_iter().any(|side| self.place(side, name).is_some())
    }

    /// The place on the other side of a side's column.
    fn partner(&self, side: Side, name: &str) -> Option<usize> {
        let (at, other) = (self.place(side, name)?, side.other());
        let is_free = |place: &usize| self.mapped.iter().all(|map| map[other] != *place);
        let mapped = self.mapped.iter().find(|map| map[side] == at).map(|map| map[other]);
        mapped.or_else(|| self.place(other, self.names[side][at]).filter(is_free))
    }

    fn is_shared(&self, name: &str) -> bool {
        self.partner(Side::Source, name).is_some()
    }

    fn named(&self, naming: Naming, values: &[String]) -> Vec<String> {
        values.iter().flat_map(|value| named(naming, value, &|name| self.has(name))).collect()
    }

    fn is_among(&self, name: &str, others: &[String]) -> bool {
        let at = self.place(Side::Source, name);
        at.is_some() && self.named(Naming::List, others).iter().any(|other| self.place(Side::Source, other) == at)
    }

    /// Whether a default names a column that keeps it from applying.
    pub fn lacks(&self, known: Definition, values: &[String]) -> bool {
        known.naming().is_some_and(|naming| self.named(naming, values).iter().any(|name| !self.serves(known, name)))
    }

    /// Whether a default that names this column can apply.
    fn serves(&self, known: Definition, name: &str) -> bool {
        match known.name() {
            "key" | "where" | "expect" => self.is_shared(name),
            "source-where" => self.place(Side::Source, name).is_some(),
            "target-where" => self.is_shared(name) || self.place(Side::Target, name).is_some(),
            // A name that fits several columns stays, so that the table is refused and not shown.
            "mask" => {
                self.names.any(|names| names.iter().any(|own| names::position_as(name, &[own], self.loose).is_some()))
            }
            _ if matches!(known.naming(), Some(Naming::List | Naming::Map)) => self.has(name),
            _ => self.place(Side::Source, name).is_some(),
        }
    }

    /// What is left of a default's values.
    fn keep(&self, known: Definition, values: &[String], notes: &mut Vec<Note>) -> Vec<String> {
        let Some(naming) = known.naming() else { return values.into() };
        let mut applies = |values: &[String]| {
            let lacking = self.named(naming, values).into_iter().find(|name| !self.serves(known, name));
            if let Some(name) = lacking.as_ref().filter(|_| naming != Naming::Assignment) {
                let text =
                    format!("the default --{} does not apply, because a side has no column `{name}`", known.name());
                notes.push(Note::new(PASSED_OVER, None, text));
            }
            lacking.is_none()
        };
        match naming {
            Naming::List if known.name() == "key" => {
                Vec::from_iter(applies(values).then_some(values).into_iter().flatten().cloned())
            }
            Naming::List => self.named(naming, values).into_iter().filter(|name| self.serves(known, name)).collect(),
            Naming::Map => values.iter().filter(|map| !map.contains('=') || self.map(map).is_some()).cloned().collect(),
            _ => values.iter().filter(|value| applies(std::slice::from_ref(value))).cloned().collect(),
        }
    }

    /// The first key that a side declares and that can be used, in the source's names.
    fn declared(&self, keys: &Sides<Vec<String>>, ignored: &[String], notes: &mut Vec<Note>) -> Option<Vec<String>> {
        Side::BOTH.into_iter().filter(|side| !keys[*side].is_empty()).find_map(|side| {
            let of_source = |name: &String| {
                let partner = self.partner(side, name)?;
                let name = if side == Side::Source { name } else { self.names.source[partner] };
                (!self.is_among(name, ignored)).then(|| name.to_owned())
            };
            let key: Option<Vec<_>> = keys[side].iter().map(of_source).collect();
            if key.is_none() {
                let text = format!(
                    "the {side}'s key, {}, is not used: a column of it is ignored or has no partner",
                    keys[side].join(", ")
                );
                notes.push(Note::new("declared_key_unused", side, text));
            }
            key
        })
    }
}

pub fn fit(defaults: &Settings, own: &Settings, survey: &Survey) -> Fitted {
    let (columns, mut notes) = (Columns::new(survey, &defaults.clone().under(own)), Vec::new());
    let mut fitting = Settings::default();
    let is_paired_by_own = own.has("key") || !own.get("by-position").is_empty();
    for (known, values) in defaults.iter().filter(|(known, _)| known.name() != "key" || !is_paired_by_own) {
        let kept = columns.keep(known, values, &mut notes);
        // `key = []` says that there is none, and a key that was passed over does not.
        if !kept.is_empty() || values.is_empty() {
            fitting.set(known.name(), kept);
        }
    }
    let ignored = fitting.get("ignore").iter().filter(|name| !columns.is_among(name, own.get("key")));
    fitting.set("ignore", ignored.cloned().collect());

    let given = fitting.clone().under(own);
    let is_open = !given.has("key") && given.get("by-position").is_empty();
    let declared = is_open.then(|| columns.declared(&survey.keys, given.get("ignore"), &mut notes)).flatten();
    let is_declared = declared.is_some();
    declared.into_iter().for_each(|key| fitting.set("key", key));
    if !is_declared && given.get("key").is_empty() {
        let pairing = given.filter(|known| known.name() == "by-position");
        for name in Vec::from_iter(fitting.iter().map(|(known, _)| known.name())) {
            if needs_key(&fitting.filter(|known| known.name() == name), &pairing) {
                notes.push(Note::new(PASSED_OVER, None, format!("--{name} does not apply to a table with no key")));
                fitting.remove(name);
            }
        }
    }
    Fitted { settings: fitting.under(own), notes, is_declared }
}

/// Whether `diff` refuses a setting under this pairing, and takes it with a key.
fn needs_key(setting: &Settings, pairing: &Settings) -> bool {
    let is_taken = |pairing: &Settings| {
        let diff = setting.clone().overridden(pairing).diff(Sides::new(|_| "-"));
        diff.and_then(|diff| recheck(&diff.comparison()?)).is_ok()
    };
    let mut keyed = Settings::default();
    keyed.set("key", vec!["id".into()]);
    !is_taken(pairing) && is_taken(&keyed)
}
