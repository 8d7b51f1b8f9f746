//! The report of a diff, on one screen.

use super::line::{Ink, Line, Screen};
use super::{Style, samples, sides, title, verdict_line};
use crate::findings::{self, Finding, Findings};
use crate::overview::Standing;
use crate::{visible, words};
use shardiff_common::report::{Hint, Level, Report};
use std::collections::BTreeMap;

/// The lines of one screen.
pub(super) const HEIGHT: usize = 50;

/// How much of each section is shown.
#[derive(Clone, Copy)]
struct Detail {
    /// Columns with unexplained changes.
    unexplained: usize,
    /// Examples of unexplained changes, over all those columns.
    examples: usize,
    patterns: usize,
    pattern_examples: bool,
    /// Lines of samples for each status.
    samples: usize,
    /// Entries in each other list.
    listed: usize,
}

/// From the most to the least. The first that fits on a screen is used.
const DETAILS: [Detail; 8] = [
    Detail { unexplained: 12, examples: 20, patterns: 16, pattern_examples: true, samples: 20, listed: 10 },
    Detail { unexplained: 8, examples: 12, patterns: 12, pattern_examples: true, samples: 5, listed: 6 },
    Detail { unexplained: 8, examples: 10, patterns: 12, pattern_examples: true, samples: 3, listed: 5 },
    Detail { unexplained: 6, examples: 8, patterns: 10, pattern_examples: true, samples: 1, listed: 4 },
    Detail { unexplained: 5, examples: 7, patterns: 10, pattern_examples: true, samples: 1, listed: 3 },
    Detail { unexplained: 5, examples: 7, patterns: 10, pattern_examples: false, samples: 1, listed: 3 },
    Detail { unexplained: 3, examples: 4, patterns: 6, pattern_examples: false, samples: 0, listed: 2 },
    Detail { unexplained: 2, examples: 2, patterns: 0, pattern_examples: false, samples: 0, listed: 1 },
];

/// The verdict, the unexplained changes, the patterns, and then the rest. Warnings are left to [`super::warning`].
pub fn report(report: &Report, style: Style) -> String {
    let findings = Findings::of(report);
    let draw = |detail| Drawing { screen: Screen::new(style), report, detail, elided: false }.all(&findings);
    let fitting = DETAILS.into_iter().find(|&detail| draw(detail).height() <= HEIGHT);
    let detail = fitting.unwrap_or(DETAILS[DETAILS.len() - 1]);
    draw(if style.all_samples { Detail { samples: usize::MAX, ..DETAILS[0] } } else { detail }).finish()
}

struct Drawing<'a> {
    screen: Screen,
    report: &'a Report,
    detail: Detail,
    /// Whether the report holds something that was left out.
    elided: bool,
}

impl Drawing<'_> {
    fn all(mut self, findings: &Findings) -> Screen {
        self.head();
        self.unexplained(&findings.unexplained);
        self.patterns(&findings.patterns);
        self.hints(&findings.hints);
        self.list("Schema", words::schema(&self.report.schema));
        self.locations();
        self.elided |= samples::draw(&mut self.screen, self.report, self.detail.samples);
        self.list("Notes", findings::notes(self.report, Level::Note));
        if self.elided {
            self.screen.whole(Line::default());
            let text = "The rest is in --html PATH or --json PATH, and every row in --manifest PATH.";
            self.screen.wrapped(Line::default(), Line::of(Ink::Faint, text), 3);
        }
        self.screen
    }

    fn head(&mut self) {
        let report = self.report;
        title(&mut self.screen, &report.title);
        let verdict = verdict_line(Standing::Compared(report.verdict), &words::outcome(report));
        self.screen.wrapped(Line::default(), verdict, 4);
        let side = |side| (words::count(words::rows_of(report, side), "row"), words::input(report, side));
        sides(&mut self.screen, side, &words::pairing(report));
        for (label, text) in words::scope(&report.scope) {
            self.screen.wrapped(Line::of(Ink::Caution, &format!("  {label:<10}")), Line::plain(&text), 8);
        }
    }

    fn unexplained(&mut self, all: &[Finding]) {
        if all.is_empty() {
            return;
        }
        self.screen.heading("Unexplained changes", "source → target");
        let (shown, rest) = all.split_at(all.len().min(self.detail.unexplained));
        let mut examples = self.detail.examples;
        for (n, finding) in shown.iter().enumerate() {
            let drawn = self.finding(finding, examples.div_ceil(shown.len() - n));
            examples = examples.saturating_sub(drawn);
            self.elided |= drawn < finding.examples.len();
        }
        if !rest.is_empty() {
            self.elided = true;
            let each = rest.iter().map(|f| format!("{} ({})", words::name(f.column), words::number(f.cells)));
            let more = words::count(rest.len() as u64, "more column");
            self.screen.clipped(Line::plain(&format!("  and {more}: {}", each.collect::<Vec<_>>().join(", "))));
        }
    }

    /// Where there are too many, the causes that hit the most columns take one line each, so that none is left out.
    fn patterns(&mut self, all: &[Finding]) {
        if all.is_empty() {
            return;
        }
        self.screen.heading("Patterns", "");
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        all.iter().for_each(|finding| by_cause.entry(finding.cause).or_default().push(finding));
        let mut groups: Vec<_> = by_cause.into_values().filter(|group| group.len() > 1).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let mut entries = all.len();
        groups.retain(|group| {
            let crowded = entries > self.detail.patterns;
            entries -= if crowded { group.len() - 1 } else { 0 };
            crowded
        });
        for group in &groups {
            self.elided = true;
            let cells = group.iter().map(|finding| finding.cells).sum();
            let names: Vec<_> = group.iter().map(|finding| words::name(finding.column)).collect();
            let happened = words::happened(group[0].cause, cells, None);
            let lead = Line::indent(2).add(Ink::Bold, &words::count(group.len() as u64, "column"));
            self.screen.clipped(lead.text(&format!(": {} {happened}, in {}", words::number(cells), names.join(", "))));
        }
        for finding in all.iter().filter(|finding| groups.iter().all(|group| group[0].cause != finding.cause)) {
            self.finding(finding, usize::from(self.detail.pattern_examples));
        }
    }

    /// A finding's sentence, at most `examples` lines of examples, and its option. Returns those lines' number.
    fn finding(&mut self, finding: &Finding, examples: usize) -> usize {
        let lead = Line::indent(2).add(Ink::Bold, &words::name(finding.column)).text(": ");
        let sentence = Line::plain(&format!("{} {}", words::number(finding.cells), finding.sentence));
        self.screen.wrapped(lead, sentence, 3);
        let drawn = samples::examples(&mut self.screen, finding.column, finding.examples, examples);
        if self.detail.patterns == 0 {
            self.elided |= !finding.options.is_empty();
            return drawn;
        }
        for remark in &finding.remarks {
            self.screen.wrapped(Line::indent(4), Line::plain(remark), 2);
        }
        for option in &finding.options {
            self.screen.beside(Line::of(Ink::Faint, "to accept: ").add(Ink::Option, &visible::option(option)));
        }
        drawn
    }

    fn locations(&mut self) {
        let all = findings::locations(self.report);
        if all.is_empty() {
            return;
        }
        self.screen.heading("Where", "the most differing rows");
        let shown = &all[..all.len().min(self.detail.listed)];
        self.elided |= shown.len() < all.len();
        let rows = shown.iter().map(|at| {
            let share = words::percent(at.differing, at.rows);
            vec![
                Line::of(Ink::Faint, &at.side.to_string()),
                Line::plain(&at.path).clip_start(self.screen.width / 2),
                Line::plain(&format!("{} of {} ({share})", words::number(at.differing), words::count(at.rows, "row"))),
            ]
        });
        self.screen.table(&rows.collect::<Vec<_>>());
    }

    fn hints(&mut self, hints: &[&Hint]) {
        if hints.is_empty() {
            return;
        }
        self.screen.heading("Hints", "");
        for hint in hints.iter().take(self.detail.listed) {
            self.screen.wrapped(Line::indent(2), Line::plain(&hint.text), 3);
            if let Some(option) = &hint.option {
                self.screen.beside(Line::of(Ink::Faint, "try: ").add(Ink::Option, &visible::option(option)));
            }
        }
        self.more(hints.len());
    }

    fn list(&mut self, title: &str, entries: Vec<String>) {
        let all = entries.len();
        if all > 0 {
            self.screen.heading(title, "");
        }
        for entry in entries.into_iter().take(self.detail.listed) {
            self.screen.wrapped(Line::indent(2), Line::plain(&entry), self.detail.listed.min(3));
        }
        self.more(all);
    }

    fn more(&mut self, entries: usize) {
        if entries > self.detail.listed {
            self.elided = true;
            let rest = words::number((entries - self.detail.listed) as u64);
            self.screen.clipped(Line::of(Ink::Faint, &format!("  and {rest} more")));
        }
    }
}
