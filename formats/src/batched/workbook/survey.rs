//! Finding the table in each workbook: its sheet, its header, its rows and its columns' types.

use super::book::{self, Book};
use super::cell::{Cell, Kinds};
use super::{Sheet, SheetColumn};
use crate::files::{Part, content, each_part};
use crate::{Opening, Title, text};
use shardiff_common::input::Format;
use shardiff_common::memory::batched as shares;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result};
use shardiff_storage::{Blob, redact};
use shardiff_values::types::{Field, Type};
use std::collections::{BTreeMap, HashMap, VecDeque};

/// The rows with cells that are looked at for a header.
const HEAD_ROWS: usize = 100;

type Row = (u32, Vec<(u32, Cell)>);

pub struct Survey {
    pub sheet: Sheet,
    pub title: Option<Title>,
    pub like_a_row: bool,
    pub notes: Vec<Note>,
    /// Of each of the sheet's columns.
    kinds: Vec<Kinds>,
}

pub fn survey(opening: &Opening, parts: &[Part]) -> Result<Vec<Survey>> {
    // One at a time, since each holds its strings.
    let mut surveys = each_part(parts, 1, |part| {
        let (blob, name) = (opening.access.open(&part.entry)?, redact(&part.entry.location));
        look(opening, part, &blob).map_err(|error| content::explain(&blob, Format::Xlsx, error.at(name)))
    })?;
    // A column's type comes from its cells in all the workbooks.
    let mut kinds = HashMap::<String, Kinds>::new();
    for (column, own) in surveys.iter().flat_map(|survey| survey.sheet.columns.iter().zip(&survey.kinds)) {
        kinds.entry(column.field.name.clone()).or_default().merge(own);
    }
    for column in surveys.iter_mut().flat_map(|survey| &mut survey.sheet.columns) {
        column.field.ty = kinds[&column.field.name].ty();
    }
    Ok(surveys)
}

fn look(opening: &Opening, part: &Part, blob: &Blob) -> Result<Survey> {
    let Opening { input, side, .. } = *opening;
    let held = book::check(blob, shares::STRINGS.of(opening.memory))?;
    let mut book = Book::open(blob)?;
    let name = book.choose(input.table.as_deref(), side)?;
    let (skipped, mut head) = (input.skip_rows.unwrap_or(0), Vec::<Row>::new());
    book.each_row(&name, |row, cells| {
        head.extend((u64::from(row) >= skipped).then(|| (row, cells.clone())));
        Ok(head.len() < HEAD_ROWS)
    })?;
    if head.is_empty() {
        return Err(Error::input(format!("the sheet `{name}` has no header"))
            .hint(format!("check --{side}-table and --{side}-skip-rows")));
    }
    let found = text::header_of(&as_lines(&head), input, side)?;
    let header = head.iter().find(|(row, _)| *row >= head[0].0 + found.line as u32).unwrap_or(&head[0]);
    let (start, names) = if input.no_header { (header.0, &[][..]) } else { (header.0 + 1, &header.1[..]) };
    let end = match input.skip_footer {
        Some(footer @ 1..) => end_before(&mut book, &name, footer)?,
        _ => u32::MAX,
    };
    let (skips_empty_rows, nulls) = (input.skip_empty_rows, input.nulls.clone());
    let mut sheet = Sheet { name, rows: start..end, skips_empty_rows, count: 0, columns: Vec::new(), nulls, held };
    let names = names.iter().map(|(at, name)| (*at, name.to_string())).filter(|(_, name)| !name.trim().is_empty());
    let mut columns: BTreeMap<_, _> = names.map(|(at, name)| (at, (Some(name), Kinds::default(), None))).collect();
    let (mut count, mut last, mut empty) = (0, start, None);
    sheet.each_row(&mut book, |row, cells| {
        for (at, cell) in cells {
            let (_, kinds, uncomputed) = columns.entry(*at).or_default();
            kinds.add(cell.ty());
            *uncomputed = uncomputed.or(matches!(cell, Cell::Uncomputed).then_some(row));
        }
        (count, last) = (count + 1, row);
        empty = empty.or((cells.is_empty() && input.nulls.is_empty()).then_some(row));
        Ok(true)
    })?;
    sheet.count = count;
    let first = columns.keys().next().copied().unwrap_or(0);
    let mut lent = Vec::new();
    if input.no_header {
        // An empty column keeps its place, and so does a last one that the user named.
        let end = columns.keys().last().map_or(0, |last| last + 1).max(first + input.names.len() as u32);
        (first..end).for_each(|at| _ = columns.entry(at).or_default());
        lent = text::positional_names(opening, part, columns.len(), false)?;
    }
    let mut kinds = Vec::new();
    for (place, (at, (name, own, uncomputed))) in columns.into_iter().enumerate() {
        let name =
            name.or_else(|| lent.get(place).cloned()).unwrap_or_else(|| text::position_name((at - first) as usize));
        sheet.columns.push(SheetColumn { at, field: Field::new(name, Type::Null), uncomputed });
        kinds.push(own);
    }
    let merged = book.merged(&sheet.name)?.into_iter().find(|rows| *rows.end() >= header.0 && *rows.start() <= last);
    let oddities = [found.title.map(|_| header.0), merged.map(|rows| *rows.start()), empty];
    let notes = notes(opening, part, &sheet.name, oddities);
    Ok(Survey { sheet, title: found.title, like_a_row: found.like_a_row, notes, kinds })
}

/// The rows as a spreadsheet would save them in CSV, from the first row and column that have a cell.
fn as_lines(head: &[Row]) -> Vec<String> {
    let columns = || head.iter().flat_map(|(_, cells)| cells).map(|(at, _)| *at);
    let (first, last) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
    let mut lines = Vec::new();
    for (row, cells) in head {
        lines.resize((row - head[0].0) as usize, String::new());
        let mut texts = vec![String::new(); (last - first + 1) as usize];
        for (at, cell) in cells {
            // Only a cell's start and its kind tell a name from a value.
            let text =
                cell.to_string().chars().take(200).collect::<String>().replace([',', '"', '\r', '\n', '\0', '\\'], " ");
            texts[(at - first) as usize] = text;
        }
        lines.push(texts.join(","));
    }
    lines
}

/// The number of the first of the last `footer` rows that have cells, less the empty rows above it.
fn end_before(book: &mut Book, sheet: &str, footer: u64) -> Result<u32> {
    let (mut last, mut end) = (VecDeque::new(), 0);
    book.each_row(sheet, |row, _| {
        last.push_back(row);
        if last.len() as u64 > footer {
            end = last.pop_front().map_or(0, |row| row + 1);
        }
        Ok(true)
    })?;
    Ok(end)
}

/// Each is of the first row that shows it.
fn notes(Opening { side, .. }: &Opening, part: &Part, sheet: &str, rows: [Option<u32>; 3]) -> Vec<Note> {
    let notes = [
        (Note::new("title_rows", *side, "in "), format!("is the header, below a title; --{side}-skip-rows moves it")),
        (
            Note::warning("merged_cells", *side, "in "),
            "has merged cells, of which all but the first are NULL".to_owned(),
        ),
        (
            Note::warning("empty_rows", *side, "in "),
            format!("is empty, so NULLs; --{side}-skip-empty-rows leaves it out"),
        ),
    ];
    let placed = |((note, text), row): ((Note, String), Option<u32>)| {
        Some(note.file(&part.relative, &format!(", sheet `{sheet}`, row {} {text}", row? + 1)))
    };
    notes.into_iter().zip(rows).filter_map(placed).collect()
}
