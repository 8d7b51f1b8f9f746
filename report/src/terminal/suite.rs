//! The report of a suite: one line a table, and then what the tables have in common.

use super::diff::HEIGHT;
use super::line::{Ink, Line, Screen};
use super::{Style, samples, title, verdict_line};
use crate::overview::{NAMED, Overview, Remark};
use crate::visible;
use crate::words::{self, Mood};
use shardiff_common::Side;
use shardiff_common::report::Level;
use shardiff_common::suite::SuiteReport;

/// Entries of each list, other than that of the tables.
const LISTED: usize = 12;

/// Warnings are left to [`super::warning`].
pub fn suite(suite: &SuiteReport, style: Style) -> String {
    let (overview, mut screen) = (Overview::of(suite), Screen::new(style));
    let verdict = verdict_line(overview.standing(), &overview.outcome());
    title(&mut screen, &suite.title);
    screen.wrapped(Line::default(), verdict.clone(), 4);
    sides(&mut screen, &overview);
    tables(&mut screen, &overview);
    remarks(&mut screen, "Unexplained changes", "source → target", &overview.unexplained);
    remarks(&mut screen, "Patterns", "", &overview.patterns);
    remarks(&mut screen, "Schema", "", &overview.schemas());
    remarks(&mut screen, "What stands out", "", &overview.sights());
    if !suite.hints.is_empty() {
        screen.heading("Hints", "if these changes are expected, set this in the suite file");
    }
    for line in overview.settings() {
        screen.whole(Line::indent(2).add(if line.starts_with('#') { Ink::Faint } else { Ink::Option }, &line));
    }
    let notes = overview.notes(Level::Note);
    if !notes.is_empty() {
        screen.heading("Notes", "");
    }
    notes.iter().take(LISTED).for_each(|note| screen.wrapped(Line::indent(2), Line::plain(note), 3));
    more(&mut screen, notes.len());
    if overview.reports().any(|(.., report)| words::differing(report) > 0) {
        screen.whole(Line::default());
        let text = "Each table's samples are in --html PATH or --json PATH, and every row in --manifest FOLDER.";
        screen.wrapped(Line::default(), Line::of(Ink::Faint, text), 3);
    }
    // The top has scrolled away.
    if screen.height() > HEIGHT {
        screen.whole(Line::default());
        screen.wrapped(Line::default(), verdict, 4);
        let failed = overview.entries.iter().filter(|entry| entry.standing.mood() == Mood::Bad);
        let failed = words::some(failed.map(|entry| words::name(entry.name)), NAMED);
        if !failed.is_empty() {
            screen.wrapped(Line::of(Ink::Faint, "  look at   "), Line::plain(&failed), 2);
        }
    }
    screen.finish()
}

fn sides(screen: &mut Screen, overview: &Overview) {
    super::sides(screen, |side: Side| (overview.rows(side), overview.input(side)), &overview.pairing());
    for (label, items) in overview.scope() {
        let text = words::some(items, LISTED);
        screen.wrapped(Line::of(Ink::Caution, &format!("  {label:<10}")), Line::plain(&text), 8);
    }
}

fn tables(screen: &mut Screen, overview: &Overview) {
    screen.heading("Tables", "the worst first");
    let entries = &overview.entries;
    let labels = entries.iter().map(|entry| entry.standing.label().len()).max().unwrap_or(0) + 4;
    let widths = entries.iter().map(|entry| visible::width(&entry.names()));
    // A name is never cut: one that is too long pushes the rest of its own line aside.
    let names = widths.filter(|width| *width <= screen.width / 3).max().unwrap_or(0);
    for entry in entries {
        let lead = Line::indent(2).add(entry.standing.mood().into(), entry.standing.label()).pad(labels);
        let lead = lead.add(Ink::Bold, &entry.names()).pad(labels + names).text("  ");
        screen.whole(lead.text(&entry.outcome()));
        if let Some(hint) = entry.failure().and_then(|failure| failure.hint.as_ref()) {
            screen.whole(Line::indent(labels).add(Ink::Option, "hint: ").text(hint));
        }
    }
}

fn remarks(screen: &mut Screen, title: &str, about: &str, all: &[Remark]) {
    if !all.is_empty() {
        screen.heading(title, about);
    }
    for remark in all.iter().take(LISTED) {
        screen.wrapped(Line::indent(2).add(Ink::Bold, &remark.lead()).text(": "), Line::plain(&remark.text), 3);
        if remark.is_shared() {
            screen.wrapped(Line::of(Ink::Faint, "    in "), Line::plain(&remark.listed()), 2);
        }
        if let Some((column, example)) = remark.example {
            samples::examples(screen, column, std::slice::from_ref(example), 1);
        }
    }
    more(screen, all.len());
}

fn more(screen: &mut Screen, entries: usize) {
    if entries > LISTED {
        screen.clipped(Line::of(Ink::Faint, &format!("  and {} more", words::number((entries - LISTED) as u64))));
    }
}
