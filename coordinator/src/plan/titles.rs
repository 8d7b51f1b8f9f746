//! A text file's first lines. A title and a header are guesses, and are not compared: a wrong guess must not hide a
//! difference. A file with no header takes the other side's names.

use super::columns::Columns;
use crate::options::{Comparison, Options};
use shardiff_common::error::place;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_formats::{Advice, Description};
use std::collections::BTreeSet;

/// What the verdict needs to know of how the sides' text was read.
#[derive(Clone, Debug, Default)]
pub struct Doubts {
    /// The lines that may be rows and are not compared, as the scope lists them.
    pub left_out: Vec<String>,
    /// The warning for a verdict of "same".
    pub header: Option<Note>,
    /// Both first lines look like rows.
    pub headerless: bool,
    pub has_header: Sides<bool>,
    pub skips_empty_rows: Sides<bool>,
    pub advice: Sides<Option<Advice>>,
}

impl Doubts {
    pub(super) fn new(columns: &Columns, notes: &mut Vec<Note>) -> Result<Self> {
        let (tables, inputs) = (columns.tables, columns.options.inputs.as_ref());
        let titles = check(tables)?;
        let names = tables.map(|table| BTreeSet::from_iter(table.columns.iter().map(|column| &column.name)));
        let open = names.source != names.target && !names_a_column(columns.options);
        let doubted: Vec<_> = Side::BOTH.into_iter().filter(|&side| open && tables[side].assumed_header).collect();
        let like_rows: Vec<_> = doubted.iter().filter(|side| tables[**side].header_like_a_row).collect();
        let first_lines = like_rows.iter().map(|side| format!("the {side}'s first line, taken for names"));
        let left_out = titles.iter().map(|_| "the lines taken for a title".to_owned()).chain(first_lines).collect();
        notes.extend(titles);
        let text = "a first line was taken for names, which are not exactly the other side's, so it may be a row that \
                    was not compared: give --no-header if it is one, or --header if not";
        let side = if let [side] = doubted[..] { Some(side) } else { None };
        Ok(Self {
            left_out,
            header: (!doubted.is_empty()).then(|| Note::warning("header_doubtful", side, text)),
            headerless: like_rows.len() == 2,
            has_header: Sides::new(|side| !inputs[side].no_header && (!open || !tables[side].header_like_a_row)),
            skips_empty_rows: inputs.map(|input| input.skip_empty_rows),
            advice: tables.map(|table| table.advice.clone()),
        })
    }
}

/// Someone who names a column has seen the header.
pub(super) fn names_a_column(options: &Options) -> bool {
    let (it, Sides { source, target }) = (&options.comparison, &options.inputs);
    let conditions = [&it.filters, &it.side_filters.source, &it.side_filters.target];
    let always = [&it.keys, &it.columns, &it.ignore, &it.maps, &it.masks, &it.expect, &source.types, &target.types];
    let sometimes = [&it.tolerances, &it.rel_tolerances, &it.normalize, &source.timezones, &target.timezones];
    always.iter().chain(&conditions).any(|uses| !uses.is_empty())
        || sometimes.into_iter().flatten().any(|text| text.contains('='))
}

fn check(tables: Sides<&Description>) -> Result<Option<Note>> {
    let doubted = Side::BOTH
        .into_iter()
        .find(|&side| tables[side].titles.difference(&tables[side.other()].titles).any(|title| title.may_be_rows));
    let on_both = tables.all(|table| !table.titles.is_empty());
    match doubted {
        Some(side) if on_both => Err(Error::input(
            place(&tables[side].record.location)
                + format!(": the first lines may be a title or rows, and the {}'s are not the same", side.other()),
        )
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
