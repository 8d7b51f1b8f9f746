//! Text for a person at a terminal. Each function's text ends with a newline.

mod diff;
mod line;
mod samples;
mod schema;
mod suite;
#[cfg(test)]
mod tests;

pub use diff::report;
pub use schema::schema;
pub use suite::suite;

use crate::overview::Standing;
use crate::words::Mood;
use line::{Ink, Line, Screen};
use shardiff_common::report::{Level, Note};
use shardiff_common::{Error, Side};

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

impl From<Mood> for Ink {
    fn from(mood: Mood) -> Self {
        match mood {
            Mood::Good => Ink::Good,
            Mood::Caution => Ink::Caution,
            Mood::Bad => Ink::Bad,
        }
    }
}

fn title(screen: &mut Screen, title: &Option<String>) {
    title.iter().for_each(|title| screen.wrapped(Line::default(), Line::of(Ink::Bold, title), 4));
}

fn verdict_line(standing: Standing, outcome: &str) -> Line {
    Line::of(standing.mood().into(), &standing.label().to_uppercase()).text("  ").text(outcome)
}

/// Each side's rows and place, and how they were paired.
fn sides(screen: &mut Screen, of: impl Fn(Side) -> (String, String), pairing: &str) {
    let both = Side::BOTH.map(of);
    let widest = both.iter().map(|(rows, _)| rows.len()).max().unwrap_or(0);
    for (side, (rows, place)) in Side::BOTH.into_iter().zip(both) {
        let lead = Line::of(Ink::Faint, &format!("  {side}    ")).text(&format!("{rows:>widest$}  "));
        let room = screen.width.saturating_sub(lead.width());
        screen.clipped(lead.then(Line::plain(&place).clip_start(room)));
    }
    screen.clipped(Line::of(Ink::Faint, "  compared  ").text(pairing));
}
