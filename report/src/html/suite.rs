//! The page of a suite: the record of a migration, for the person who signs it off.

use super::bar::{Segment, bar};
use super::table::Body;
use super::{Page, headline};
use crate::overview::{NAMED, Overview, Standing};
use crate::{findings, visible, words};
use askama::Template;
use shardiff_common::Side;
use shardiff_common::report::{Level, Report};
use shardiff_common::suite::SuiteReport;

/// Sample cells, examples and files that the tables share out, which keeps the page of a large suite quick.
const ROOM: usize = 30_000;

/// Entries of a list that is about the whole suite. Each table's own part has the rest.
const LISTED: usize = 40;

/// The whole page.
pub fn suite(suite: &SuiteReport) -> String {
    let overview = Overview::of(suite);
    let headline = match overview.standing() {
        Standing::Compared(verdict) => headline(verdict, overview.covers_all()),
        _ => "Not every table could be compared",
    };
    let differing = overview.reports().filter(|(.., report)| words::differing(report) > 0).count();
    let (mood, outcome) = (overview.standing().mood(), overview.outcome());
    let content = Content { suite, overview, room: ROOM / differing.max(1) };
    Page { title: suite.title.as_deref(), mood, headline, outcome, content: &content }.finish()
}

#[derive(Template)]
#[template(path = "suite.html")]
struct Content<'a> {
    suite: &'a SuiteReport,
    overview: Overview<'a>,
    room: usize,
}

impl<'a> Content<'a> {
    fn class(&self, standing: &Standing) -> &'static str {
        match standing {
            Standing::Error => "failed",
            Standing::OnlyIn(_) => "lone",
            Standing::Compared(_) => standing.mood().class(),
        }
    }

    fn number(&self, n: usize) -> String {
        words::number(n as u64)
    }

    fn tables_bar(&self) -> Vec<Segment> {
        let counts = self.overview.counts().into_iter();
        let parts = counts.map(|(standing, n)| (self.class(&standing).into(), standing.label().into(), n));
        bar(parts, self.overview.entries.len() as u64)
    }

    fn body(&self, report: &'a Report) -> Body<'a> {
        Body::among(report, self.room, ROOM / 4 / self.overview.entries.len())
    }

    /// The counts of a table's line, each with its heading.
    fn counts(&self, report: &Report) -> [(&'static str, u64); 5] {
        let rows = &report.rows;
        [
            ("source", rows.source),
            ("target", rows.target),
            ("changed", rows.changed),
            ("missing", rows.missing),
            ("extra", rows.extra),
        ]
    }

    /// What a table's counts do not tell, and must not be read without.
    fn marks(&self, report: &Report) -> String {
        let warned = report.notes.iter().any(|note| note.level == Level::Warning);
        let marks = [
            (report.schema.different, "schemas differ"),
            (report.rows.accepted.is_some_and(|rows| rows > 0), "accepted rows"),
            (report.settle.is_some_and(|settle| settle.rounds > 0), "counts before settling"),
            (!report.complete, "counts incomplete"),
            (!report.scope.covers_all(), "limited scope"),
            (report.keys.columns.is_empty() && !report.keys.by_position, "no key"),
            (warned, "warning"),
        ];
        marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark).collect::<Vec<_>>().join(" · ")
    }

    /// Each table that has a snapshot of its own, with both sides'.
    fn snapshots(&self) -> Vec<(String, [String; 2])> {
        let tables = self.suite.reports().map(|(name, report)| {
            let own = Side::BOTH.map(|side| {
                let (own, shared) = (&report.provenance.inputs[side], &self.suite.provenance.inputs[side]);
                let snapshot = own.snapshot.as_ref().filter(|_| own.snapshot != shared.snapshot);
                snapshot.map(|snapshot| visible::prose(&format!("{} {snapshot}", own.format))).unwrap_or_default()
            });
            (words::name(name), own)
        });
        tables.filter(|(_, own)| own.iter().any(|snapshot| !snapshot.is_empty())).collect()
    }
}
