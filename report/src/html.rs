//! One page that opens offline. The template escapes all text, and the page's policy lets nothing load or run
//! but its own style sheet and script.

use crate::findings::{self, Change, Finding, Findings};
use crate::visible::{self, Piece};
use crate::words;
use askama::Template;
use base64::Engine;
use sha2::{Digest, Sha256};
use shardiff_common::Side;
use shardiff_common::report::{Cause, Cell, Column, Level, Report, Sample, Verdict};

const STYLE: &str = include_str!("../templates/report.css");
const SCRIPT: &str = include_str!("../templates/report.js");

/// Characters of a value that are shown. The manifest has all of it.
const VALUE_ROOM: usize = 240;

/// Files that are listed for a side. The JSON report has all of them.
const FILES: usize = 200;

/// Locations that are charted. The JSON report has more.
const LOCATIONS: usize = 10;

/// The whole page.
pub fn report(report: &Report) -> String {
    Page { report, findings: Findings::of(report) }.render().expect("writing to a string cannot fail")
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    findings: Findings<'a>,
}

/// A part of a bar. Its place is in SVG attributes, since the page's policy allows no inline style.
struct Segment {
    class: String,
    label: String,
    start: String,
    width: String,
}

/// Lays counts end to end on a bar that stands for `whole`. A count above zero always gets a sliver.
fn bar(parts: impl IntoIterator<Item = (String, String, u64)>, whole: u64) -> Vec<Segment> {
    let parts: Vec<_> = parts.into_iter().filter(|(.., n)| *n > 0).collect();
    let share = |n: u64| (100.0 * n as f64 / whole.max(1) as f64).max(0.6);
    let squeeze = (parts.iter().map(|(.., n)| share(*n)).sum::<f64>() / 100.0).max(1.0);
    let mut end = 0.0;
    let segments = parts.into_iter().map(|(class, label, n)| {
        let (start, width) = (end, share(n) / squeeze);
        end += width;
        let label = format!("{label}: {}", words::number(n));
        Segment { class, label, start: format!("{start:.2}%"), width: format!("{width:.2}%") }
    });
    segments.collect()
}

struct Status {
    name: &'static str,
    meaning: &'static str,
    rows: u64,
}

impl Page<'_> {
    fn policy(&self) -> String {
        let hash = |text: &str| base64::engine::general_purpose::STANDARD.encode(Sha256::digest(text));
        format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; base-uri 'none'; form-action 'none'",
            hash(STYLE),
            hash(SCRIPT)
        )
    }

    /// The verdict's class and its sentence.
    fn headline(&self) -> (&'static str, &'static str) {
        match self.report.verdict {
            Verdict::Same if !self.report.scope.covers_all() => {
                ("same", "The tables are the same in what was compared")
            }
            Verdict::Same => ("same", "The tables are the same"),
            Verdict::Different => ("different", "The tables are different"),
            Verdict::WithinThreshold => ("within", "The tables differ, within the allowed threshold"),
            Verdict::Settled => ("same", "Every difference settled"),
        }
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

    fn rows_of(&self, side: &Side) -> u64 {
        if *side == Side::Source { self.report.rows.source } else { self.report.rows.target }
    }

    fn input(&self, side: &Side) -> String {
        words::input(self.report, *side)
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

    /// A finding's first `most` examples, as keys and changes.
    fn examples(&self, finding: &Finding, most: usize) -> Vec<(String, Change)> {
        let examples = finding.examples.iter().take(most).flat_map(|example| {
            self.changes(finding.column, &example.cell).into_iter().map(|change| (words::key(&example.key), change))
        });
        examples.collect()
    }

    fn lone(&self, cell: &Cell) -> Vec<Piece> {
        visible::value(findings::lone_value(cell), VALUE_ROOM)
    }

    fn lone_rows(&self) -> impl Iterator<Item = (&'static str, &Sample)> {
        let samples = &self.report.samples;
        samples.missing.iter().map(|row| ("missing", row)).chain(samples.extra.iter().map(|row| ("extra", row)))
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

    /// A sentence in parts, each with whether it stood between backticks.
    fn quoted(&self, text: &str) -> Vec<(bool, String)> {
        let text = visible::prose(text);
        if text.matches('`').count() % 2 == 1 {
            return vec![(false, text)];
        }
        text.split('`').enumerate().map(|(n, part)| (n % 2 == 1, part.into())).collect()
    }

    fn size(&self, side: &Side) -> String {
        let files = &self.report.provenance.inputs[*side].files;
        format!("{}, {}", words::count(files.len() as u64, "file"), words::bytes(files.iter().map(|f| f.size).sum()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn text_stays_text() {
        let page = report(&fixture::with_text("</script><img src=x onerror=alert(1)>\"'\u{202e}"));
        assert!(!page.contains("<img") && !page.contains('\u{202e}'));
        assert_eq!(page.matches("</script>").count(), 1);
        assert!(page.contains("&#60;img src=x onerror=alert(1)&#62;"));
    }

    #[test]
    fn the_page_tells_the_findings_and_marks_the_change() {
        let page = report(&fixture::migration());
        for part in ["380,112 NULLs became empty strings", "0.<mark>7</mark>5", "payload.items[2].qty", "500 of 500"] {
            assert!(page.contains(part), "{part}");
        }
    }

    #[test]
    fn an_empty_report_has_no_empty_section() {
        let page = report(&Report { verdict: Verdict::Same, complete: true, ..Report::default() });
        assert!(page.contains("The tables are the same") && !page.contains("<h2>Samples") && !page.contains("NaN"));
    }

    #[test]
    fn a_rare_count_still_shows_in_its_bar() {
        let segments = bar([1_000_000, 0, 1].map(|n| (String::new(), String::new(), n)), 1_000_001);
        let places: Vec<_> = segments.iter().map(|s| (s.start.as_str(), s.width.as_str())).collect();
        assert_eq!(places, [("0.00%", "99.40%"), ("99.40%", "0.60%")]);
    }
}
