//! Text for a person at a terminal. Each function's text ends with a newline.

mod diff;
mod line;
mod samples;
mod schema;
#[cfg(test)]
mod tests;

pub use diff::report;
pub use schema::schema;

use line::{Ink, Line, Screen};
use shardiff_common::Error;
use shardiff_common::report::{Level, Note, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// Columns. Less than 40 counts as 40.
    pub width: usize,
    pub color: bool,
    /// Show every sample that the report holds, even if they take more than one screen.
    pub all_samples: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { width: 100, color: false, all_samples: false }
    }
}

/// The `error:` line and the `hint:` line. They are never wrapped, so that a search of a log finds them.
pub fn error(error: &Error, style: Style) -> String {
    let mut screen = Screen::new(style);
    screen.whole(Line::of(Ink::Bad, "error:").text(" ").text(&error.to_string()));
    if let Some(hint) = &error.remedy {
        screen.whole(Line::of(Ink::Option, "hint:").text(" ").text(hint));
    }
    screen.finish()
}

/// One line, never wrapped.
pub fn warning(note: &Note, style: Style) -> String {
    let mut screen = Screen::new(style);
    screen.whole(note_line(note));
    screen.finish()
}

fn note_line(note: &Note) -> Line {
    let label = match note.level {
        Level::Warning => Line::of(Ink::Caution, "warning: "),
        Level::Note => Line::of(Ink::Faint, "note: "),
    };
    label.text(&crate::words::note(note))
}

fn verdict_line(verdict: Verdict, outcome: &str) -> Line {
    let ink = match verdict {
        Verdict::Same | Verdict::Settled => Ink::Good,
        Verdict::Different => Ink::Bad,
        Verdict::WithinThreshold => Ink::Caution,
    };
    Line::of(ink, &crate::words::verdict(verdict).to_uppercase()).text("  ").text(outcome)
}
