//! Rows and cells in the terminal report.

use super::line::{Ink, Line, Screen};
use crate::findings::{self, Change};
use crate::{visible, words};
use shardiff_common::Side;
use shardiff_common::report::{Cell, Example, Key, Report, Sample};

/// Draws at most `most` lines of a column's examples, and returns how many.
pub fn examples(screen: &mut Screen, column: &str, all: &[Example], most: usize) -> usize {
    let shown = &all[..all.len().min(most)];
    let keys = key_width(screen, shown.iter().map(|example| &example.key));
    let lines = shown.iter().flat_map(|example| {
        let lead = Line::indent(4).then(key(&example.key, keys));
        cell(lead, column, &example.cell, false, screen.width)
    });
    let lines: Vec<_> = lines.take(most).collect();
    let drawn = lines.len();
    lines.into_iter().for_each(|line| screen.clipped(line));
    drawn
}

/// Draws at most `most` lines for each status, and returns whether a sample was left out.
pub fn draw(screen: &mut Screen, report: &Report, most: usize) -> bool {
    let samples = &report.samples;
    let rows = samples.changed.iter().chain(&samples.missing).chain(&samples.extra).map(|sample| &sample.key);
    let keys = key_width(screen, rows.chain(samples.duplicated.iter().map(|sample| &sample.key)));
    let label = if samples.duplicated.is_empty() { 11 } else { 14 };
    let lead = |status: &str, row: &Key| Line::indent(2).text(status).pad(label).then(key(row, keys));
    let width = screen.width;

    let changed = samples.changed.iter().map(|sample| changed(lead("changed", &sample.key), sample, most, width));
    let lone =
        |status, rows: &[Sample]| rows.iter().map(|row| lone(lead(status, &row.key), row, most, width)).collect();
    let duplicated = samples.duplicated.iter().map(|sample| {
        let rows = format!(
            "{} in the source, {} in the target",
            words::count(sample.source, "row"),
            words::number(sample.target)
        );
        vec![lead("duplicated", &sample.key).text(&rows)]
    });
    let statuses: [Vec<Vec<Line>>; 4] =
        [changed.collect(), lone("missing", &samples.missing), lone("extra", &samples.extra), duplicated.collect()];

    let (mut lines, mut elided) = (Vec::new(), false);
    for rows in statuses {
        let mut room = most;
        for row in rows {
            elided |= row.len() > room;
            room = match room.checked_sub(row.len()) {
                Some(left) => {
                    lines.extend(row);
                    left
                }
                None => 0,
            };
        }
    }
    if !lines.is_empty() {
        screen.heading("Samples", "missing: only in the source; extra: only in the target");
        lines.into_iter().for_each(|line| screen.clipped(line));
    }
    elided
}

/// The width of the column of keys, with the gap after it.
fn key_width<'a>(screen: &Screen, keys: impl Iterator<Item = &'a Key>) -> usize {
    let widest = keys.map(|key| visible::width(&words::key(key))).max().unwrap_or(0);
    if widest == 0 { 0 } else { widest.min(screen.width * 2 / 5) + 2 }
}

fn key(key: &Key, columns: usize) -> Line {
    Line::of(Ink::Faint, &words::key(key)).clip(columns.saturating_sub(2)).pad(columns)
}

/// A changed row in at most `most` lines.
fn changed(mut lead: Line, sample: &Sample, most: usize, width: usize) -> Vec<Line> {
    let hang = Line::indent(lead.width());
    let mut lines = Vec::new();
    // A row of a wide table must leave room for the next.
    let most = if most == usize::MAX { most } else { most.clamp(1, 4) };
    for (n, (column, value)) in sample.cells.iter().enumerate() {
        let more = (n + 1 < sample.cells.len()).then(|| format!("  and {} more", sample.cells.len() - n - 1));
        let room = width - more.as_ref().filter(|_| most != usize::MAX).map_or(0, String::len);
        lines.extend(cell(std::mem::replace(&mut lead, hang.clone()), column, value, true, room));
        if lines.len() >= most {
            lines.truncate(most);
            let last = lines.pop().unwrap_or_default();
            lines.push(last.clip(room).add(Ink::Faint, &more.unwrap_or_default()));
            break;
        }
    }
    if lines.is_empty() { vec![lead] } else { lines }
}

/// `place: source → target`, on one line for each place that differs.
fn cell(mut lead: Line, column: &str, cell: &Cell, named: bool, width: usize) -> Vec<Line> {
    let hang = Line::indent(lead.width());
    let room = width.saturating_sub(lead.width());
    let draw = |change: &Change| {
        let place = Line::plain(&change.place).clip_start(room / 2).text(": ");
        let place = if named || change.nested { place } else { Line::default() };
        (
            place,
            Line::default().value(&change.source, Side::Source),
            Line::default().value(&change.target, Side::Target),
        )
    };
    let whole = findings::changes(column, cell, room);
    let lines = whole.iter().map(draw).enumerate().map(|(n, (place, source, target))| {
        let values = room.saturating_sub(place.width() + 3);
        let (_, source, target) = match source.width() + target.width() <= values {
            true => (Line::default(), source, target),
            false => draw(&findings::changes(column, cell, (values / 2).max(4))[n]),
        };
        std::mem::replace(&mut lead, hang.clone()).then(place).then(source).add(Ink::Faint, " → ").then(target)
    });
    lines.collect()
}

/// A missing or extra row: one line, or all its cells where every sample is wanted.
fn lone(mut line: Line, sample: &Sample, most: usize, width: usize) -> Vec<Line> {
    let hang = line.width();
    let mut lines = Vec::new();
    for (column, cell) in &sample.cells {
        let value = visible::value(findings::lone_value(cell), 32);
        let next = Line::of(Ink::Faint, &format!("{}=", words::name(column))).value(&value, Side::Source);
        if line.width() > hang && line.width() + 1 + next.width() + 2 > width {
            if most != usize::MAX {
                line = line.add(Ink::Faint, " …");
                break;
            }
            lines.push(std::mem::replace(&mut line, Line::indent(hang)));
        }
        line = if line.width() > hang { line.text(" ") } else { line }.then(next);
    }
    lines.push(line);
    lines
}
