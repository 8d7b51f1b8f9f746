//! A text file's first lines. A title and a header are guesses, and are not compared: a wrong guess must not hide a
//! difference. A file with no header takes the other side's names.

use crate::options::Comparison;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_formats::Description;

pub fn check(tables: Sides<&Description>) -> Result<Option<Note>> {
    let doubted = Side::BOTH
        .into_iter()
        .find(|&side| tables[side].titles.difference(&tables[side.other()].titles).any(|title| title.may_be_rows));
    let on_both = tables.all(|table| !table.titles.is_empty());
    match doubted {
        Some(side) if on_both => Err(Error::input(format!(
            "{}: the first lines may be a title or rows, and the {}'s are not the same",
            tables[side].record.location,
            side.other()
        ))
        .hint("leave a title of N lines out with --skip-rows N, or read the lines with --skip-rows 0")),
        Some(side) => {
            let text = format!("the {side}'s first lines were taken for a title, and may be rows; see --skip-rows");
            Ok(Some(Note::warning("title_doubtful", side, text)))
        }
        None if on_both && tables.source.titles != tables.target.titles => {
            Ok(Some(Note::warning("titles_differ", None, "the titles above the headers differ, and are not compared")))
        }
        None => Ok(None),
    }
}

/// The sides that have no names of their own, each with those that it should take.
pub fn lent_names(tables: Sides<&Description>, comparison: &Comparison) -> Vec<(Side, Vec<String>)> {
    if tables.all(|table| table.nameless && table.columns.is_empty()) {
        let named = comparison.keys.iter().chain(&comparison.columns).chain(&comparison.ignore);
        let mut names: indexmap::IndexSet<_> = named.flat_map(|names| names.split(',')).map(String::from).collect();
        names.extend((comparison.keys.is_empty() && comparison.columns.is_empty()).then(|| "c1".to_owned()));
        return Side::BOTH.map(|side| (side, names.iter().cloned().collect())).into();
    }
    // Of two, one that has no columns takes them. Else the wider does, as its last delimiter may be a trailing one.
    let width = |side: &Side| tables[*side].columns.len().wrapping_sub(1);
    let taker = [Side::Target, Side::Source].into_iter().filter(|&side| tables[side].nameless).max_by_key(width);
    Vec::from_iter(taker.map(|side| (side, tables[side.other()].columns.iter().map(|it| it.name.clone()).collect())))
}
