//! A suite, sorted into what a reader wants first: its worst tables, and what many tables have in common.

use crate::findings::{self, Findings};
use crate::words::{self, Mood};
use crate::{visible, words::count, words::number};
use indexmap::IndexMap;
use shardiff_common::Side;
use shardiff_common::report::{Cause, Example, Level, Note, Report, Scope, Verdict};
use shardiff_common::suite::{Ending, Failure, SuiteReport, Table};
use std::cmp::Reverse;

/// Tables or columns that a sentence names before it counts the rest.
pub const NAMED: usize = 6;
/// The tables' notes that tell of a run other than the one that was asked for, and so are shown with the suite's.
const SURPRISES: [&str; 3] = ["default_passed_over", "declared_key_unused", "earlier_snapshot"];

/// How a table came out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Error,
    OnlyIn(Side),
    Compared(Verdict),
}

impl Standing {
    pub fn label(self) -> &'static str {
        match self {
            Standing::Error => "error",
            Standing::OnlyIn(Side::Source) => "only in source",
            Standing::OnlyIn(Side::Target) => "only in target",
            Standing::Compared(verdict) => words::verdict(verdict),
        }
    }

    pub fn mood(self) -> Mood {
        match self {
            Standing::Compared(verdict) => Mood::of(verdict),
            _ => Mood::Bad,
        }
    }

    /// The worst is the least.
    fn rank(self) -> (u8, Reverse<u8>) {
        match self {
            Standing::Error => (0, Reverse(0)),
            Standing::Compared(Verdict::Different) => (1, Reverse(0)),
            Standing::OnlyIn(side) => (2 + side as u8, Reverse(0)),
            Standing::Compared(verdict) => (4, Reverse(verdict.gravity())),
        }
    }
}

/// One table of either side.
pub struct Entry<'a> {
    pub name: &'a str,
    pub standing: Standing,
    table: Option<&'a Table>,
}

impl<'a> Entry<'a> {
    pub fn report(&self) -> Option<&'a Report> {
        self.table?.result().ok()
    }

    pub fn failure(&self) -> Option<&'a Failure> {
        self.table?.result().err()
    }

    /// `orders`, or `orders → orders_v2`
    pub fn names(&self) -> String {
        match self.table.filter(|table| table.target != self.name) {
            Some(table) => format!("{} → {}", words::name(self.name), words::name(&table.target)),
            None => words::name(self.name),
        }
    }

    /// What its standing rests on.
    pub fn outcome(&self) -> String {
        match self.table.map(Table::result) {
            Some(Ok(report)) => words::outcome(report),
            Some(Err(failure)) => visible::prose(&failure.message),
            None if self.standing == Standing::OnlyIn(Side::Source) => "the target has no such table".into(),
            None => "the source has no such table".into(),
        }
    }
}

/// Something that is true of one or more tables, said once.
#[derive(Default)]
pub struct Remark<'a> {
    pub text: String,
    /// Each table's number among the entries, with its name or that of its column.
    pub places: Vec<(usize, String)>,
    /// A changed cell of the first place, and its column.
    pub example: Option<(&'a str, &'a Example)>,
    pub cause: Option<Cause>,
    cells: u64,
}

impl Remark<'_> {
    pub fn is_shared(&self) -> bool {
        self.places.len() > 1
    }

    /// The one place, or `14 tables`.
    pub fn lead(&self) -> String {
        let tables = self.places.chunk_by(|a, b| a.0 == b.0).count();
        match &self.places[..] {
            [(_, only)] => only.clone(),
            all if tables == 1 => count(all.len() as u64, "column"),
            _ => count(tables as u64, "table"),
        }
    }

    /// `orders.at, events.at and 12 more`
    pub fn listed(&self) -> String {
        words::some(self.places.iter().map(|(_, place)| place.clone()), NAMED)
    }
}

pub struct Overview<'a> {
    pub suite: &'a SuiteReport,
    /// The worst first.
    pub entries: Vec<Entry<'a>>,
    /// One for each column. The fewest cells first, as in a table's own report.
    pub unexplained: Vec<Remark<'a>>,
    /// One for each cause and amount. The most places first.
    pub patterns: Vec<Remark<'a>>,
}

impl<'a> Overview<'a> {
    pub fn of(suite: &'a SuiteReport) -> Self {
        let paired = suite.tables.iter().map(|(name, table)| {
            let standing = table.result().map_or(Standing::Error, |report| Standing::Compared(report.verdict));
            Entry { name, standing, table: Some(table) }
        });
        let lone = [(Side::Source, &suite.only_in_source), (Side::Target, &suite.only_in_target)];
        let lone = lone.into_iter().flat_map(|(side, names)| {
            names.iter().map(move |name| Entry { name, standing: Standing::OnlyIn(side), table: None })
        });
        let mut entries: Vec<_> = paired.chain(lone).collect();
        entries.sort_by_key(|entry| (entry.standing.rank(), Reverse(entry.report().map_or(0, words::differing))));
        let mut overview = Self { suite, entries, unexplained: Vec::new(), patterns: Vec::new() };
        (overview.unexplained, overview.patterns) = overview.findings();
        overview
    }

    /// Each compared table with its number among the entries.
    pub fn reports(&self) -> impl Iterator<Item = (usize, &'a str, &'a Report)> {
        self.entries.iter().enumerate().filter_map(|(n, entry)| Some((n, entry.name, entry.report()?)))
    }

    fn findings(&self) -> (Vec<Remark<'a>>, Vec<Remark<'a>>) {
        let (mut unexplained, mut patterns) = (Vec::new(), IndexMap::<_, Remark>::new());
        for (n, table, report) in self.reports() {
            let own = |finding: &findings::Finding<'a>| Remark {
                text: format!("{} {}", number(finding.cells), finding.sentence),
                places: vec![(n, format!("{}.{}", words::name(table), words::name(finding.column)))],
                example: finding.examples.first().map(|example| (finding.column, example)),
                cause: Some(finding.cause),
                cells: finding.cells,
            };
            let found = Findings::of(report);
            unexplained.extend(found.unexplained.iter().map(own));
            for finding in &found.patterns {
                let all = patterns.entry((finding.cause, finding.kind.clone())).or_default();
                if all.places.is_empty() {
                    *all = own(finding);
                } else {
                    all.places.extend(own(finding).places);
                    all.cells += finding.cells;
                    all.text = format!("{} {}", number(all.cells), finding.kind);
                }
            }
        }
        let mut patterns: Vec<_> = patterns.into_values().collect();
        unexplained.sort_by_key(|remark| remark.cells);
        patterns.sort_by_key(|remark| Reverse((remark.places.len(), remark.cells)));
        (unexplained, patterns)
    }

    /// Each sentence once, with the tables that it is said of. The most tables first.
    fn gather(&self, sentences: impl Fn(&str, &Report) -> Vec<String>) -> Vec<Remark<'a>> {
        let mut all = IndexMap::<_, Vec<_>>::new();
        for (n, table, report) in self.reports() {
            sentences(table, report)
                .into_iter()
                .for_each(|text| all.entry(text).or_default().push((n, words::name(table))));
        }
        all.values_mut().for_each(Vec::dedup);
        all.sort_by_cached_key(|_, places| Reverse(places.len()));
        all.into_iter().map(|(text, places)| Remark { text, places, ..Remark::default() }).collect()
    }

    /// The ways in which schemas make tables different.
    pub fn schemas(&self) -> Vec<Remark<'a>> {
        self.gather(|_, report| if report.schema.different { words::schema(&report.schema) } else { Vec::new() })
    }

    /// The tables' hints that belong to no finding.
    pub fn sights(&self) -> Vec<Remark<'a>> {
        self.gather(|_, report| Findings::of(report).hints.iter().map(|hint| visible::prose(&hint.text)).collect())
    }

    /// The tables' warnings.
    pub fn warnings(&self) -> Vec<Remark<'a>> {
        self.gather(|_, report| findings::notes(report, Level::Warning))
    }

    /// The notes of one level that are about the whole suite.
    pub fn notes(&self, level: Level) -> Vec<String> {
        let own = self.suite.notes.iter().filter(|note| note.level == level).map(words::note);
        let is_shown = |note: &&Note| note.level == level && SURPRISES.contains(&note.code.as_str());
        let surprises = self.gather(|_, report| report.notes.iter().filter(is_shown).map(words::note).collect());
        own.chain(surprises.iter().map(|remark| format!("{} (in {})", remark.text, remark.listed()))).collect()
    }

    pub fn standing(&self) -> Standing {
        match self.suite.ending {
            Ending::Verdict(verdict) => Standing::Compared(verdict),
            Ending::Error(_) => Standing::Error,
        }
    }

    /// Each standing that a table has, and how many have it.
    pub fn counts(&self) -> Vec<(Standing, u64)> {
        let alike = self.entries.chunk_by(|a, b| a.standing == b.standing);
        alike.map(|all| (all[0].standing, all.len() as u64)).collect()
    }

    pub fn covers_all(&self) -> bool {
        self.suite.skipped.is_empty() && self.reports().all(|(.., report)| report.scope.covers_all())
    }

    /// What the verdict rests on.
    pub fn outcome(&self) -> String {
        let within = if self.covers_all() { "" } else { ", within a limited scope" };
        let part = |&(standing, n): &(Standing, u64)| match standing {
            Standing::Error => format!("{} could not be compared", number(n)),
            Standing::OnlyIn(side) => format!("{} only in the {side}", number(n)),
            Standing::Compared(_) => format!("{} {}", number(n), standing.label()),
        };
        match &self.counts()[..] {
            [(Standing::Compared(Verdict::Same), 1)] => format!("the one table matches{within}"),
            [(Standing::Compared(Verdict::Same), n)] => format!("all {} tables match{within}", number(*n)),
            counts => {
                let parts = counts.iter().map(part).collect::<Vec<_>>().join(", ");
                let within = if self.standing().mood() == Mood::Bad { "" } else { within };
                format!("of {}, {parts}{within}", count(self.entries.len() as u64, "table"))
            }
        }
    }

    /// Where a side is.
    pub fn input(&self, side: Side) -> String {
        let input = &self.suite.provenance.inputs[side];
        let namespace = input.namespace.iter().map(|name| format!(", namespace {}", words::name(name)));
        visible::prose(&input.location) + &namespace.collect::<String>()
    }

    /// A side's rows in the tables that were compared.
    pub fn rows(&self, side: Side) -> String {
        let rows = self.reports().map(|(.., report)| words::rows_of(report, side)).sum();
        let bound = if self.reports().all(|(.., report)| report.complete) { "" } else { "at least " };
        let among = if self.reports().count() < self.entries.len() { " compared" } else { "" };
        format!("{bound}{}{among}", count(rows, "row"))
    }

    /// How many tables were compared, and how their rows were paired.
    pub fn pairing(&self) -> String {
        let way = |report: &Report| match &report.keys {
            keys if keys.by_position => "by position",
            keys if keys.columns.is_empty() => "as whole rows (no key)",
            _ => "by key",
        };
        let ways = self.gather(|_, report| vec![way(report).into()]);
        let part = |way: &Remark| match ways.len() {
            1 => format!(", {}", way.text),
            _ => format!(", {} {}", number(way.places.len() as u64), way.text),
        };
        count(self.reports().count() as u64, "table") + &ways.iter().map(part).collect::<String>()
    }

    /// What the verdict does not cover, in up to four parts, each with its label and its items.
    pub fn scope(&self) -> Vec<(&'static str, Vec<String>)> {
        let tables = self.reports().count();
        let part = |list: fn(&Scope) -> &Vec<String>, show: fn(&str) -> String| {
            let items = self.gather(|table, report| {
                Vec::from_iter(list(&report.scope).iter().map(|item| show(&of_any(item, table))))
            });
            let placed = |item: Remark| match item.places.len() {
                n if n == tables && n > 1 => format!("{} (in every table)", item.text),
                ..=3 => format!("{} (in {})", item.text, item.listed()),
                _ => format!("{} (in {})", item.text, item.lead()),
            };
            items.into_iter().map(placed).collect::<Vec<_>>()
        };
        let parts = [
            ("skipped", self.suite.skipped.iter().map(|name| words::name(name)).collect()),
            ("left out", part(|scope| &scope.columns_left_out, words::name)),
            ("filters", part(|scope| &scope.filters, words::option)),
            ("rules", part(|scope| &scope.rules, words::option)),
        ];
        parts.into_iter().filter(|(_, items)| !items.is_empty()).collect()
    }

    /// The hints as lines of the suite file. Those for one pattern share its comment.
    pub fn settings(&self) -> Vec<String> {
        let mut alike = IndexMap::<_, Vec<_>>::new();
        self.suite.hints.iter().for_each(|hint| alike.entry(&hint.text).or_default().extend(&hint.lines));
        let hints = alike.into_iter().flat_map(|(text, lines)| {
            let comments = text.lines().map(|line| format!("# {}", visible::prose(line)));
            [String::new()].into_iter().chain(comments).chain(lines.into_iter().map(|line| visible::toml(line)))
        });
        hints.skip(1).collect()
    }
}

/// A table's own list in a folder of them, as it reads for every table.
fn of_any(option: &str, table: &str) -> String {
    match ["--keys-from ", "--accept "].iter().any(|name| option.starts_with(name)) {
        true => option.replace(&format!("/{table}.parquet"), "/NAME.parquet"),
        false => option.into(),
    }
}
