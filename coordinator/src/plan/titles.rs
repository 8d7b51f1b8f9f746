//! A title above a header is a guess, and is not compared. A wrong guess must not hide a difference.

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
