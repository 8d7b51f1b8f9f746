//! The report of `shardiff schema`.

use super::line::{Ink, Line, Screen};
use super::{Style, note_line, verdict_line};
use crate::overview::Standing;
use crate::words;
use shardiff_common::report::{Footer, Leaf, Level, Schema, SchemaReport};
use shardiff_common::{Side, Sides};
use std::collections::{HashMap, HashSet};

/// Every column with its type on each side, and the footers if they were asked for.
/// Warnings are left to [`super::warning`].
pub fn schema(report: &SchemaReport, style: Style) -> String {
    let mut screen = Screen::new(style);
    screen.wrapped(Line::default(), verdict_line(Standing::Compared(report.verdict), &outcome(&report.schema)), 4);
    columns(&mut screen, &report.schema);
    if let Some(footers) = &report.physical {
        physical(&mut screen, footers);
    }
    for (n, note) in report.notes.iter().filter(|note| note.level == Level::Note).enumerate() {
        if n == 0 {
            screen.whole(Line::default());
        }
        screen.wrapped(Line::default(), note_line(note), usize::MAX);
    }
    screen.finish()
}

fn outcome(schema: &Schema) -> String {
    let paired = schema.columns.iter().filter(|column| column.source.is_some() && column.target.is_some()).count();
    let mut text = format!("{} on both sides", words::count(paired as u64, "column"));
    for (n, what) in [
        (schema.only_in_source.len(), "only in the source"),
        (schema.only_in_target.len(), "only in the target"),
        (schema.retyped.len(), "retyped"),
    ] {
        if n > 0 {
            text += &format!(", {} {what}", words::number(n as u64));
        }
    }
    text
}

fn header(titles: [&str; 3]) -> Vec<Line> {
    titles.map(|title| Line::of(Ink::Bold, title)).into()
}

fn columns(screen: &mut Screen, schema: &Schema) {
    let kind = |name: &Option<String>| name.as_deref().map_or_else(|| Line::of(Ink::Faint, "-"), Line::plain);
    let mut rows = vec![header(["column", "source", "target"])];
    rows.extend(words::columns(schema).into_iter().map(|(column, standing)| {
        let name = Line::plain(&words::name(&column.name));
        vec![name, kind(&column.source), kind(&column.target), Line::of(Ink::Caution, &standing)]
    }));
    screen.whole(Line::default());
    screen.table(&rows);
}

/// The nth layout of the source beside the nth of the target. A side with one layout repeats it.
fn physical(screen: &mut Screen, footers: &Sides<Vec<Footer>>) {
    let layouts = footers.source.len().max(footers.target.len());
    if layouts == 0 {
        screen.heading("Physical layout", "neither side has Parquet files");
    }
    for n in 0..layouts {
        let pair = footers.as_ref().map(|all| all.get(if all.len() == 1 { 0 } else { n }));
        let which = if layouts > 1 { format!("{} of {layouts}; ", n + 1) } else { String::new() };
        screen.heading("Physical layout", &format!("{which}≠ the sides differ, ! departs from the specification"));
        side_by_side(screen, pair);
    }
}

fn side_by_side(screen: &mut Screen, pair: Sides<Option<&Footer>>) {
    let about = |title: &str, text: fn(&Footer) -> String| {
        let [source, target] = Side::BOTH.map(|side| Line::plain(&pair[side].map_or("-".into(), text)));
        vec![Line::default(), Line::of(Ink::Faint, title), source, target]
    };
    let mut rows = vec![
        [vec![Line::default()], header(["leaf", "source", "target"])].concat(),
        about("(file)", |footer| match footer.files {
            0 | 1 => footer.file.clone(),
            n => format!("{} and {} more", footer.file, words::number(n - 1)),
        }),
        about("(writer)", |footer| footer.writer.clone().unwrap_or("unknown".into())),
    ];
    let leaves = pair.map(|footer| footer.map_or(&[][..], |footer| &footer.leaves));
    let by_path = leaves.map(|all| all.iter().map(|leaf| (&leaf.path, leaf)).collect::<HashMap<_, _>>());
    let mut seen = HashSet::new();
    let mut departures = Vec::new();
    for path in leaves.source.iter().chain(leaves.target).map(|leaf| &leaf.path).filter(|path| seen.insert(*path)) {
        let leaf = by_path.as_ref().map(|all| all.get(path).copied());
        let mark = if leaf.any(|leaf| leaf.is_some_and(|leaf| !leaf.departures.is_empty())) {
            Line::of(Ink::Bad, "!")
        } else if pair.all(Option::is_some) && leaf.source.map(encoding) != leaf.target.map(encoding) {
            Line::of(Ink::Caution, "≠")
        } else {
            Line::default()
        };
        let [source, target] = Side::BOTH.map(|side| leaf[side].map_or(Line::of(Ink::Faint, "-"), describe));
        rows.push(vec![mark, Line::plain(path), source, target]);
        for side in Side::BOTH {
            let texts = leaf[side].into_iter().flat_map(|leaf| &leaf.departures);
            departures.extend(texts.map(|text| format!("{side} {path}: {text}")));
        }
    }
    screen.table(&rows);
    if !departures.is_empty() {
        screen.whole(Line::default());
    }
    for text in departures {
        screen.wrapped(Line::of(Ink::Bad, "  !  "), Line::plain(&text), usize::MAX);
    }
}

/// What a reader must understand. Codec and field id differ too often to be worth a mark.
fn encoding(leaf: &Leaf) -> String {
    let logical = leaf.logical.iter().map(|logical| format!(" {logical}"));
    let layout = leaf.layout.iter().map(|layout| format!(", {layout}"));
    std::iter::once(leaf.physical.clone()).chain(logical).chain(layout).collect()
}

fn describe(leaf: &Leaf) -> Line {
    let id = leaf.field_id.map(|id| format!(", id {id}")).unwrap_or_default();
    Line::plain(&encoding(leaf)).add(Ink::Faint, &format!("{id}, {}", leaf.codec))
}
