//! What `shardiff fingerprint` prints.

use crate::{visible, words};
use shardiff_common::fingerprint::Made;
use shardiff_common::report::Level;

/// A line for each file, and one for each note. Warnings are left to [`crate::terminal::warning`].
pub fn made(made: &Made, place: &str) -> String {
    let entry = |name: String, made: &Made| {
        let tables = made.tables.as_ref().map(|tables| format!(" in {}", words::count(tables.len() as u64, "table")));
        let rest = tables.or(made.sha256.as_ref().map(|sum| format!(", SHA-256 {sum}"))).unwrap_or_default();
        let notes = made.notes.iter().filter(|note| note.level == Level::Note);
        let notes: String = notes.map(|note| format!("  note: {}\n", words::note(note))).collect();
        format!("{name}: {}{rest}\n{notes}", words::count(made.rows, "row"))
    };
    let tables = made.tables.iter().flatten().map(|(name, table)| entry(words::name(name), table));
    tables.chain([entry(visible::prose(place), made)]).collect()
}
