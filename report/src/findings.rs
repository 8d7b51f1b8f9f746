//! A report, sorted into what a reader wants first: the changes that nothing explains, then the patterns.

use crate::visible::{self, Piece};
use crate::words;
use shardiff_common::report::{Cause, Cell, Example, Hint, Level, Location, Report};

/// The cells of one column that changed for one cause.
pub struct Finding<'a> {
    pub column: &'a str,
    pub cause: Cause,
    pub cells: u64,
    /// What follows the count: `values are 1h late, all with channel = pos`.
    pub sentence: String,
    /// The sentence for many cells, less what is true of this column only. Findings of one kind are one pattern.
    pub kind: String,
    pub examples: &'a [Example],
    /// What hints add to the sentence: that most of the cells moved alike, or what an option accepts.
    pub remarks: Vec<&'a str>,
    /// The options that accept these changes.
    pub options: Vec<&'a str>,
}

pub struct Findings<'a> {
    /// The fewest cells first: a real fault is rare, and must not be the one that is elided.
    pub unexplained: Vec<Finding<'a>>,
    /// The most cells first.
    pub patterns: Vec<Finding<'a>>,
    /// The hints that belong to no finding.
    pub hints: Vec<&'a Hint>,
}

impl<'a> Findings<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut hints: Vec<_> = report.hints.iter().collect();
        let (mut unexplained, mut patterns) = (Vec::new(), Vec::new());
        for (name, column) in &report.columns {
            for (&cause, &cells) in &column.causes {
                let difference = column.differences.get(&cause);
                let shared = column.shared.get(&cause).map(words::shared).unwrap_or_default();
                let explains = |hint: &mut &Hint| hint.column.as_ref() == Some(name) && hint.cause == Some(cause);
                let own: Vec<_> = hints.extract_if(.., explains).collect();
                let varied = difference.is_some_and(|d| !d.constant && d.factor.is_none())
                    && matches!(cause, Cause::Other | Cause::Scaled | Cause::TimeShift);
                // No cause is named for a recoding or a factor such as 1.19, but a hint has found it.
                let is_explained = cause == Cause::Other && own.iter().any(|hint| hint.option.is_some());
                // The cause starts from the expected value, but the examples show the source's own.
                let examples = column.examples.get(&cause).map_or(&[][..], Vec::as_slice);
                let stayed = |Example { cell, .. }: &Example| cell.source == cell.target;
                let happened = |cells, difference| match (is_explained, is_expected(report, name)) {
                    (true, _) => "values changed, nearly all in one way".into(),
                    (_, true) if !examples.is_empty() && examples.iter().all(stayed) => {
                        format!("{} not what --expect gives", if cells == 1 { "value is" } else { "values are" })
                    }
                    (_, true) => words::happened(cause, cells, difference) + ", measured from the expected value",
                    _ => words::happened(cause, cells, difference),
                };
                let amount = difference.filter(|_| !varied && matches!(cause, Cause::Scaled | Cause::TimeShift));
                let finding = Finding {
                    column: name,
                    cause,
                    cells,
                    sentence: happened(cells, difference) + &shared,
                    kind: happened(2, amount),
                    examples,
                    remarks: own.iter().filter(|_| varied || is_explained).map(|hint| hint.text.as_str()).collect(),
                    options: own.iter().filter_map(|hint| hint.option.as_deref()).collect(),
                };
                if cause == Cause::Other && !is_explained { &mut unexplained } else { &mut patterns }.push(finding);
            }
        }
        unexplained.sort_by_key(|finding| finding.cells);
        patterns.sort_by_key(|finding| std::cmp::Reverse(finding.cells));
        Self { unexplained, patterns, hints }
    }
}

/// Whether `--expect` changes this column.
fn is_expected(report: &Report, column: &str) -> bool {
    let mut changes = report.scope.rules.iter().filter_map(|rule| rule.strip_prefix("--expect "));
    let start = column.to_lowercase() + "=";
    changes.any(|change| change.trim_start_matches(['\'', '"']).to_lowercase().starts_with(&start))
}

/// One place that differs, ready to show.
pub struct Change {
    /// The column, or the path inside it.
    pub place: String,
    pub nested: bool,
    pub source: Vec<Piece>,
    pub target: Vec<Piece>,
}

/// A changed cell as one change, or as one for each path that differs in it. A value takes at most `room` columns.
pub fn changes(column: &str, cell: &Cell, room: usize) -> Vec<Change> {
    if cell.paths.is_empty() {
        let [source, target] = [&cell.source, &cell.target].map(|side| side.as_ref().and_then(Option::as_deref));
        let [source, target] = visible::change(source, target, room);
        // A changed row's side is absent only if it is a fingerprint's.
        let or_hashed = |side: &Option<_>, shown| if side.is_some() { shown } else { vec![Piece::sign("hashed")] };
        let (source, target) = (or_hashed(&cell.source, source), or_hashed(&cell.target, target));
        return vec![Change { place: words::name(column), nested: false, source, target }];
    }
    let paths = cell.paths.iter().map(|at| {
        let [source, target] = visible::change(at.source.as_deref(), at.target.as_deref(), room);
        let or_absent = |side: &Option<String>, shown| if side.is_some() { shown } else { vec![Piece::sign("absent")] };
        let (source, target) = (or_absent(&at.source, source), or_absent(&at.target, target));
        Change { place: visible::prose(&at.path), nested: true, source, target }
    });
    paths.collect()
}

/// The value of a cell in a row that only one side has.
pub fn lone_value(cell: &Cell) -> Option<&str> {
    cell.source.as_ref().or(cell.target.as_ref()).and_then(Option::as_deref)
}

/// The locations, unless each side is one file and so they tell nothing.
pub fn locations(report: &Report) -> &[Location] {
    if report.provenance.inputs.all(|input| input.files.len() <= 1) { &[] } else { &report.locations }
}

/// The notes of one level, without the one that only repeats the schema's section.
pub fn notes(report: &Report, level: Level) -> Vec<String> {
    let notes = report.notes.iter().filter(|note| note.level == level);
    notes.filter(|note| level == Level::Warning || note.code != "retyped").map(words::note).collect()
}
