//! JUnit's XML, for a CI service's list of tests: one case a table. A case holds its table's terminal report.

use crate::overview::{Entry, Overview, Standing};
use crate::terminal::{self, Style};
use crate::words::{self, Mood};
use crate::{summary, visible};
use askama::Template;
use shardiff_common::report::{Level, Report};
use shardiff_common::suite::{Failure, SuiteReport};
use shardiff_common::{Error, Side};

/// Every text in it is already visible, and so holds no character that XML forbids.
#[derive(Template)]
#[template(path = "junit.xml")]
struct Document<'a> {
    name: String,
    started: &'a str,
    properties: Vec<(&'static str, String)>,
    cases: Vec<Case>,
}

#[derive(Default)]
struct Case {
    name: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`. A case that passes has none.
    element: Option<&'static str>,
    kind: &'static str,
    message: String,
    text: String,
}

/// The one case of a diff, named by its source.
pub fn report(report: &Report) -> String {
    let sides = Side::BOTH.map(|side| (label(side), words::input(report, side)));
    let properties = sides.into_iter().chain(words::scope(&report.scope)).collect();
    let cases = vec![Case::compared(words::input(report, Side::Source), report)];
    Document { name: name(report.title.as_deref()), started: &report.provenance.started, properties, cases }.finish()
}

/// A table on one side only fails, and one that was left out is skipped.
pub fn suite(suite: &SuiteReport) -> String {
    let overview = Overview::of(suite);
    let sides = Side::BOTH.map(|side| (label(side), overview.input(side)));
    let scope = overview.scope().into_iter().map(|(label, items)| (label, items.join(", ")));
    let skipped = suite.skipped.iter().map(|name| Case {
        name: visible::prose(name),
        element: Some("skipped"),
        message: "left out by skip or only".into(),
        ..Case::default()
    });
    let mut cases: Vec<_> = overview.entries.iter().map(Case::of).chain(skipped).collect();
    // No test may seem to have passed the whole run when it has no verdict.
    if let (Err(error), None) = (suite.verdict(), suite.failures().next()) {
        cases.push(Case::failed("shardiff".into(), &(&error).into()));
    }
    let properties = sides.into_iter().chain(scope).collect();
    Document { name: name(suite.title.as_deref()), started: &suite.provenance.started, properties, cases }.finish()
}

/// What takes the report's place on exit 2.
pub fn error(error: &Error, title: Option<&str>) -> String {
    let cases = vec![Case::failed("shardiff".into(), &error.into())];
    Document { name: name(title), started: "", properties: Vec::new(), cases }.finish()
}

fn name(title: Option<&str>) -> String {
    visible::prose(title.unwrap_or("shardiff"))
}

fn label(side: Side) -> &'static str {
    if side == Side::Source { "source" } else { "target" }
}

impl Case {
    fn of(entry: &Entry) -> Self {
        let name = visible::prose(entry.name);
        match (entry.report(), entry.failure()) {
            (Some(report), _) => Self::compared(name, report),
            (_, Some(failure)) => Self::failed(name, failure),
            _ => {
                let (kind, message) = (entry.standing.label(), entry.outcome());
                Self { name, element: Some("failure"), kind, text: message.clone(), message, ..Self::default() }
            }
        }
    }

    fn compared(name: String, report: &Report) -> Self {
        let style = Style { width: 120, ..Style::default() };
        let warnings = report.notes.iter().filter(|note| note.level == Level::Warning);
        let warnings: String = warnings.map(|note| terminal::warning(note, style)).collect();
        Self {
            name,
            seconds: report.metrics.seconds,
            element: (Mood::of(report.verdict) == Mood::Bad).then_some("failure"),
            kind: words::verdict(report.verdict),
            message: summary::report(report),
            text: warnings + &terminal::report(report, style),
        }
    }

    fn failed(name: String, failure: &Failure) -> Self {
        let (message, text) = (visible::prose(&failure.message), terminal::error(&failure.into(), Style::default()));
        Self { name, element: Some("error"), kind: Standing::Error.label(), message, text, ..Self::default() }
    }
}

impl Document<'_> {
    fn count(&self, element: &str) -> usize {
        self.cases.iter().filter(|case| case.element == Some(element)).count()
    }

    fn seconds(&self) -> f64 {
        self.cases.iter().fold(0.0, |sum, case| sum + case.seconds)
    }

    /// JUnit's schema allows neither a fraction nor a zone.
    fn timestamp(&self) -> Option<&str> {
        self.started.get(.."2026-03-14T08:46:00".len())
    }

    fn finish(self) -> String {
        self.render().expect("writing to a string cannot fail") + "\n"
    }
}
