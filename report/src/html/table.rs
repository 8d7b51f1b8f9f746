//! What a page tells of one table: on its own page, or folded under its line on a suite's.

use super::bar::{Segment, bar};
use crate::findings::{self, Change, Finding, Findings};
use crate::visible::{self, Piece};
use crate::words;
use askama::Template;
use shardiff_common::Side;
use shardiff_common::report::{Cause, Cell, Column, Example, Level, Report, Sample};

/// Characters of a value that are shown. The manifest has all of it.
const VALUE_ROOM: usize = 240;

/// Files that are listed for a side. The JSON report has all of them.
const FILES: usize = 200;

/// Locations that are charted. The JSON report has more.
const LOCATIONS: usize = 10;

#[derive(Template)]
#[template(path = "table.html")]
pub struct Body<'a> {
    report: &'a Report,
    findings: Findings<'a>,
    /// Whether the page is this table's alone.
    alone: bool,
    /// The element of a heading.
    h: &'static str,
    /// Samples of each status, and examples of each finding.
    rows: usize,
    pub files: usize,
}

struct Status {
    name: &'static str,
    meaning: &'static str,
    rows: u64,
}

/// A column's examples, as keys and changes.
pub fn examples(column: &str, all: &[Example]) -> Vec<(String, Change)> {
    let each = all.iter().flat_map(|example| {
        let changes = findings::changes(column, &example.cell, VALUE_ROOM);
        changes.into_iter().map(|change| (words::key(&example.key), change))
    });
    each.collect()
}

impl<'a> Body<'a> {
    pub fn alone(report: &'a Report) -> Self {
        Self { report, findings: Findings::of(report), alone: true, h: "h2", rows: usize::MAX, files: FILES }
    }

    /// In a suite, with room for about this many sample cells and files.
    pub fn among(report: &'a Report, cells: usize, files: usize) -> Self {
        let rows = (cells / 3 / report.columns.len().max(1)).max(1);
        Self { alone: false, h: "h3", rows, files: files.clamp(1, FILES), ..Self::alone(report) }
    }

    fn statuses(&self) -> [Status; 4] {
        let rows = &self.report.rows;
        [
            Status { name: "match", meaning: "equal in both tables", rows: rows.matched },
            Status { name: "changed", meaning: "in both, with other values", rows: rows.changed },
            Status { name: "missing", meaning: "only in the source", rows: rows.missing },
            Status { name: "extra", meaning: "only in the target", rows: rows.extra },
        ]
    }

    fn all_rows(&self) -> u64 {
        self.statuses().iter().map(|status| status.rows).sum()
    }

    fn rows_bar(&self) -> Vec<Segment> {
        bar(self.statuses().map(|status| (status.name.into(), status.name.into(), status.rows)), self.all_rows())
    }

    fn paired(&self) -> u64 {
        self.report.rows.matched + self.report.rows.changed
    }

    /// The columns with changed or tolerated cells, the most changed first.
    fn touched(&self) -> Vec<(&String, &Column)> {
        let mut columns: Vec<_> = self.report.columns.iter().filter(|(_, c)| c.changed + c.tolerated > 0).collect();
        columns.sort_by_key(|(_, column)| std::cmp::Reverse(column.changed));
        columns
    }

    fn untouched(&self) -> Vec<&String> {
        self.report.columns.iter().filter(|(_, c)| c.changed + c.tolerated == 0).map(|(name, _)| name).collect()
    }

    fn causes(&self) -> Vec<Cause> {
        let all = self.report.columns.values().flat_map(|column| column.causes.keys().copied());
        all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    fn causes_bar(&self, column: &Column) -> Vec<Segment> {
        let most = self.report.columns.values().map(|column| column.changed).max().unwrap_or(0);
        bar(column.causes.iter().map(|(cause, &n)| (self.class(cause), self.label(cause).into(), n)), most)
    }

    fn location_bar(&self, differing: &u64, rows: &u64) -> Vec<Segment> {
        bar([("changed".into(), "differing rows".into(), *differing)], *rows)
    }

    fn class(&self, cause: &Cause) -> String {
        format!("{cause:?}")
    }

    fn label(&self, cause: &Cause) -> &'static str {
        match cause {
            Cause::NullToEmpty => "NULL became empty",
            Cause::EmptyToNull => "empty became NULL",
            Cause::BecameNull => "became NULL",
            Cause::WasNull => "was NULL",
            Cause::Whitespace => "outer spaces",
            Cause::LetterCase => "letter case",
            Cause::Truncated => "cut short",
            Cause::Mojibake => "garbled",
            Cause::Float32 => "float32",
            Cause::Rounded => "rounded",
            Cause::Scaled => "scaled",
            Cause::TimePrecision => "time precision",
            Cause::TimeShift => "time shift",
            Cause::Other => "unexplained",
        }
    }

    fn changes(&self, column: &str, cell: &Cell) -> Vec<Change> {
        findings::changes(column, cell, VALUE_ROOM)
    }

    fn examples(&self, finding: &Finding, most: usize) -> Vec<(String, Change)> {
        examples(finding.column, &finding.examples[..finding.examples.len().min(most).min(self.rows)])
    }

    fn is_cut(&self) -> bool {
        let samples = &self.report.samples;
        [&samples.changed, &samples.missing, &samples.extra].iter().any(|all| all.len() > self.rows)
    }

    fn lone(&self, cell: &Cell) -> Vec<Piece> {
        visible::value(findings::lone_value(cell), VALUE_ROOM)
    }

    fn lone_rows(&self) -> impl Iterator<Item = (&'static str, &Sample)> {
        let samples = &self.report.samples;
        let missing = samples.missing.iter().take(self.rows).map(|row| ("missing", row));
        missing.chain(samples.extra.iter().take(self.rows).map(|row| ("extra", row)))
    }

    /// The statuses that have samples.
    fn sampled(&self) -> Vec<&'static str> {
        let samples = &self.report.samples;
        let counts = [
            ("changed", samples.changed.len()),
            ("missing", samples.missing.len()),
            ("extra", samples.extra.len()),
            ("duplicated", samples.duplicated.len()),
        ];
        counts.into_iter().filter(|(_, n)| *n > 0).map(|(status, _)| status).collect()
    }

    pub fn size(&self, side: &Side) -> String {
        let files = &self.report.provenance.inputs[*side].files;
        format!("{}, {}", words::count(files.len() as u64, "file"), words::bytes(files.iter().map(|f| f.size).sum()))
    }
}
