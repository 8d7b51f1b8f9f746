//! Planning a table of text files: one set of columns from the parts' heads, and the splits.

use super::csv::{self, Decimals};
use super::head::{self, Head, Kind};
use super::plan::{self, Grammar, Header, Piece, Schema};
use crate::files::{Part, add_partition_columns, each_part};
use crate::{Advice, Description, Layout, Need, Opening, Spec, Table};
use shardiff_common::error::place;
use shardiff_common::input::{Empty, Input};
use shardiff_common::report::{InputRecord, Note};
use shardiff_common::split::{Guess, Split};
use shardiff_common::{Error, Result, memory};
use shardiff_storage::redact;
use shardiff_values::limits;
use shardiff_values::prune::{Bounds, Prune};
use shardiff_values::types::{Field, Origin, Type};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub const FOLDER: Type = Type::Text(Origin::Folder);

/// How much of the first part is looked at. The other parts share [`ALL_HEADS`], each with at least [`SHORT_HEAD`].
pub const FIRST_HEAD: usize = 1 << 20;
const ALL_HEADS: usize = 8 << 20;
const SHORT_HEAD: usize = 8 << 10;
/// A guessed start must be worth its cost, so a split has room for this many rows unless it is asked to be smaller.
const SPLIT_ROWS: u64 = 16;
const SMALLEST_SPLIT: u64 = 256 << 10;
/// Decoded bytes for each compressed one, for sizing.
const COMPRESSION: u64 = 5;

pub struct TextTable {
    description: Description,
    schema: Schema,
    files: Vec<File>,
}

/// A part that has a header or a row.
struct File {
    part: Part,
    path: Arc<str>,
    /// Boxed, because the list of files is copied as it is gathered.
    head: Box<Head>,
    /// Which of [`Schema::headers`].
    header: usize,
}

pub fn too_many_columns() -> Error {
    Error::input(format!("there are more than {} columns, which is the limit", limits::COLUMNS))
}

impl TextTable {
    pub fn open(opening: &Opening, parts: Vec<Part>) -> Result<Self> {
        let Opening { input, side, .. } = *opening;
        check_marks(opening)?;
        // Looking at them all would already pass the budget.
        let planned = parts.len() * memory::plan::FILE;
        if planned > memory::plan::SHARE.of(opening.memory).max(memory::plan::ALWAYS) {
            let what = format!("{} has {} files, and the plan", redact(&input.location), parts.len());
            let hint = "raise --memory, or compare a part of the tables at a time";
            return Err(Error::too_large(what, planned as u64).hint(hint));
        }
        let mut files = look_at(opening, &parts)?;
        let json = is_json(opening, &files)?;
        csv::share_habits(&mut files.iter_mut().filter_map(csv_found).collect::<Vec<_>>());
        let advice = files[0].head.advice.clone();
        let mut columns = Columns::default();
        for file in &mut files {
            file.header =
                columns.add(opening, file).map_err(|error| Advice::add(advice.as_ref(), side, error.at(&file.path)))?;
        }
        let Columns { mut fields, headers, .. } = columns;
        let no_rows = files.iter().all(|file| matches!(&file.head.kind, Kind::Json(found) if found.rows == 0));
        if json {
            let known: HashSet<_> = fields.iter().map(|field| field.name.clone()).collect();
            let late = if no_rows { opening.other_names.unwrap_or_default() } else { opening.found_columns };
            let late = late.iter().filter(|name| !known.contains(*name));
            fields.extend(late.map(|name| Field::new(name, Type::Text(Origin::Json { nested: false }))));
        }
        add_partition_columns(&mut fields, &parts);
        if fields.len() > limits::COLUMNS {
            return Err(too_many_columns().at(redact(&input.location)));
        }
        let mut notes = super::notes::of_heads(opening, files.iter().map(|file| (&*file.part.relative, &*file.head)));
        if !json && !input.no_header && !input.names.is_empty() {
            let text =
                format!("--names was not used, because the file has a header unless --{side}-no-header is given");
            notes.push(Note::warning("names_unused", side, text));
        }
        if !json {
            notes.extend(header_notes(opening, &files, &headers));
        }
        let decimal = if json { None } else { decimal(opening, &files, &mut notes) };
        let description = Description {
            fingerprint: None,
            columns: fields.clone(),
            decimal,
            primary_key: Vec::new(),
            assumed_header: !json && !input.no_header && !input.header,
            header_like_a_row: files.iter_mut().filter_map(csv_found).any(|found| found.like_a_row),
            nameless: if json { no_rows } else { input.no_header && input.names.is_empty() },
            advice: advice.clone(),
            titles: files.iter_mut().filter_map(csv_found).filter_map(|found| found.title).collect(),
            partly_zoned: Vec::new(),
            notes,
            record: InputRecord {
                location: redact(&input.location),
                format: if json { "json" } else { "csv" }.to_owned(),
                snapshot: None,
                files: parts.iter().map(Part::record).collect(),
            },
        };
        let schema = Schema {
            side,
            columns: fields,
            headers,
            nulls: csv::export::nulls(input),
            empty_is_string: input.empty.map_or(input.dialect.is_some(), |empty| empty == Empty::String),
            skip_empty_rows: input.skip_empty_rows,
            advice,
        };
        Ok(Self { description, schema, files })
    }

    fn may_pass(&self, file: &File, filter: &dyn Prune) -> bool {
        filter.may_pass(&|column| {
            let field = &self.schema.columns[column];
            let constant = file.part.folder_value(&field.name).filter(|_| field.ty == FOLDER);
            Bounds { constant, ..Bounds::default() }
        })
    }

    fn cut(&self, file: &File, need: &Need, share: u64, splits: &mut Vec<Split>) -> Result<()> {
        let File { part, head, .. } = file;
        let ratio = if head.coding.compression.is_some() { COMPRESSION } else { 1 };
        let length = head.size.unwrap_or(part.entry.size * ratio).saturating_sub(head.start);
        let row_bytes = head.row_bytes as u64;
        let size = share.max(SMALLEST_SPLIT).max(row_bytes * SPLIT_ROWS).min(need.split_bytes).max(1);
        let stored = part.entry.size.min(head.footer.end).saturating_sub(head.start);
        // A little more is let pass, so that two files of nearly one size are cut alike.
        let count = if head.divisible { stored.saturating_sub(size / 4).div_ceil(size).max(1) } else { 1 };
        let step = if count > 1 { stored / count } else { length };
        let rows = step.div_ceil(row_bytes);
        let needed = need.columns.len() as u64;
        let text_bytes = step * needed / self.schema.columns.len().max(1) as u64;
        let guess = Guess { rows, places: step + count, decoded_bytes: rows * needed * 16 + text_bytes };
        let mut piece = Piece {
            part: part.clone(),
            coding: head.coding.clone(),
            grammar: match &head.kind {
                Kind::Csv(found) => Grammar::Csv(found.dialect),
                Kind::Json(found) => Grammar::Json { array: found.array },
            },
            header: file.header,
            range: 0..0,
            footer: head.footer,
            short: head.size.is_some(),
            header_lines: head.lines,
            newline: head.newline,
            row_bytes: head.row_bytes,
        };
        for number in 0..count {
            let start = head.start + step * number;
            piece.range = start..if number + 1 == count { u64::MAX } else { start + step };
            splits.push(Split {
                path: file.path.to_string(),
                location: part.location().into(),
                bytes: part.entry.size / count,
                rows: None,
                guess,
                continues: number > 0,
                seam: None,
                spooled: false,
                detail: plan::encode(&piece)?,
            });
        }
        Ok(())
    }
}

impl Table for TextTable {
    fn description(&self) -> &Description {
        &self.description
    }

    fn is_open_ended(&self) -> bool {
        self.files.iter().any(|file| matches!(file.head.kind, Kind::Json(_)))
    }

    fn line_form(&self, columns: &[usize]) -> Option<Vec<u8>> {
        let Schema { side: _, columns: fields, headers, nulls, empty_is_string, skip_empty_rows: _, advice: _ } =
            &self.schema;
        let names: HashSet<_> = columns.iter().map(|&column| &fields[column].name).collect();
        let in_folders = |file: &File| file.part.partition.iter().any(|(name, _)| names.contains(name));
        let grammar = |file: &File| match &file.head.kind {
            Kind::Csv(found) => Some((found.dialect, file.header)),
            Kind::Json(_) => None,
        };
        let first = grammar(self.files.first()?);
        // Only a look at each cell tells whether a column has both a spelled NULL and an empty one.
        if !nulls.is_empty() || self.files.iter().any(|file| grammar(file) != first || in_folders(file)) {
            return None;
        }
        let Some((dialect, header)) = first else {
            return plan::encode(&(None::<()>, Vec::from_iter(columns.iter().map(|&column| &fields[column].name))))
                .ok();
        };
        let cell_of: std::collections::HashMap<_, _> = headers[header].columns.iter().zip(0usize..).collect();
        let cells = columns.iter().map(|column| cell_of.get(column)).collect::<Option<Vec<_>>>()?;
        plan::encode(&Some((dialect, empty_is_string, cells))).ok()
    }

    fn layout(&mut self, need: &Need) -> Result<Layout> {
        let passing = |file: &&File| need.filter.is_none_or(|filter| self.may_pass(file, filter));
        let files: Vec<_> = self.files.iter().filter(passing).collect();
        let share = files.iter().map(|file| file.part.entry.size).sum::<u64>().div_ceil(need.splits.max(1) as u64);
        let mut splits = Vec::new();
        files.iter().try_for_each(|file| self.cut(file, need, share, &mut splits))?;
        let spec = Spec { format: super::FORMAT.to_owned(), detail: plan::encode(&self.schema)? };
        Ok(Layout { spec, splits, rows: None, pruned: 0 })
    }
}

/// The delimiter, the quote and the escape must be told from each other and from line ends.
fn check_marks(opening: &Opening) -> Result<()> {
    let Opening { input, side, .. } = opening;
    let csv::Dialect { delimiter, quote, escape, .. } = csv::Dialect::given(input, b','.into());
    for (option, mark) in [("quote", quote), ("escape", escape)] {
        let Some(mark) = mark else { continue };
        if delimiter.contains(&mark) || matches!(mark, b'\n' | b'\r' | 0x80..) {
            return Err(Error::input(format!("`{}` cannot be the {side}'s {option}", mark.escape_ascii()))
                .hint("--delimiter, --quote and --escape take different characters, and no line end"));
        }
    }
    Ok(())
}

fn look_at(opening: &Opening, parts: &[Part]) -> Result<Vec<File>> {
    let look = |part: &Part, length, like: Option<&Head>| {
        let piped = opening.pipes.is_some_and(|pipes| std::path::Path::new(&part.entry.location).starts_with(pipes));
        let path: Arc<str> = redact(if piped { &opening.input.location } else { &part.entry.location }).into();
        let head = head::look(opening, part, &path, length, like)?;
        Ok(head.map(|head| File { part: part.clone(), path, head: Box::new(head), header: 0 }))
    };
    for (at, part) in parts.iter().enumerate() {
        let Some(first) = look(part, FIRST_HEAD, None)? else { continue };
        let length = (ALL_HEADS / parts.len()).clamp(SHORT_HEAD, FIRST_HEAD);
        let others = each_part(&parts[at + 1..], opening.threads, |part| look(part, length, Some(&*first.head)))?;
        return Ok(std::iter::once(first).chain(others.into_iter().flatten()).collect());
    }
    let hint = match opening.input {
        Input { skip_rows: Some(1..), .. } => format!("check --{}-skip-rows", opening.side),
        Input { skip_footer: Some(1..), .. } => format!("check --{}-skip-footer", opening.side),
        _ => "check the job that wrote it".to_owned(),
    };
    Err(Error::input(place(redact(&opening.input.location)) + " has no header and no rows").hint(hint))
}

fn is_json(opening: &Opening, files: &[File]) -> Result<bool> {
    let find = |json| files.iter().find(|file| matches!(file.head.kind, Kind::Json(_)) == json);
    match (find(true), find(false)) {
        (Some(json), Some(csv)) => {
            Err(Error::input(place(&json.path) + " is JSON, and " + place(&csv.path) + " is CSV").hint(format!(
                "a table's parts must have one format: choose them with a glob, or give --{}-format",
                opening.side
            )))
        }
        (json, _) => Ok(json.is_some()),
    }
}

fn csv_found(file: &mut File) -> Option<&mut csv::Found> {
    if let Kind::Csv(found) = &mut file.head.kind { Some(found) } else { None }
}

fn decimal(opening: &Opening, files: &[File], notes: &mut Vec<Note>) -> Option<u8> {
    let side = opening.side;
    if let Some(given) = opening.input.decimal {
        return Some(given).filter(|mark| *mark != b'.');
    }
    let seen = files.iter().fold(Decimals::default(), |seen, file| match &file.head.kind {
        Kind::Csv(found) => seen.and(found.decimals),
        Kind::Json(_) => seen,
    });
    if seen.is_comma() {
        notes.push(Note::new("decimal_comma", side, "numbers have a decimal comma"));
    } else if seen.is_doubtful() {
        let text = format!("digits with a comma were read as text; if it is a decimal comma, give --{side}-decimal ,");
        notes.push(Note::warning("decimal_doubtful", side, text));
    }
    seen.is_comma().then_some(b',')
}

/// The union of the parts' columns.
#[derive(Default)]
struct Columns {
    fields: Vec<Field>,
    by_name: HashMap<String, usize>,
    headers: Vec<Header>,
    by_names: HashMap<(Arc<[String]>, usize), usize>,
}

impl Columns {
    /// Returns the number of the file's header.
    fn add(&mut self, opening: &Opening, file: &File) -> Result<usize> {
        match &file.head.kind {
            // Without a header, every part must have the first one's columns.
            Kind::Csv(_) if opening.input.no_header && !self.headers.is_empty() => Ok(0),
            Kind::Csv(found) if opening.input.no_header => self.header(
                positional_names(opening, &file.part, found.width, found.trailing)?.into(),
                found.width,
                Origin::Csv,
            ),
            Kind::Csv(found) => self.header(found.names.clone(), found.width, Origin::Csv),
            Kind::Json(found) => {
                let header = self.header(found.names[..].into(), found.names.len(), Origin::Json { nested: false })?;
                for (&column, _) in
                    self.headers[header].columns.iter().zip(&found.nested).filter(|(_, nested)| **nested)
                {
                    self.fields[column].ty = Type::Text(Origin::Json { nested: true });
                }
                Ok(header)
            }
        }
    }

    fn header(&mut self, names: Arc<[String]>, width: usize, origin: Origin) -> Result<usize> {
        let key = (names, width);
        if let Some(&known) = self.by_names.get(&key) {
            return Ok(known);
        }
        let (mut columns, mut taken) = (Vec::new(), HashSet::new());
        for (at, name) in key.0.iter().enumerate() {
            let name = if origin == Origin::Csv && name.trim().is_empty() { position_name(at) } else { name.clone() };
            let column = *self.by_name.entry(name.clone()).or_insert_with(|| {
                self.fields.push(Field::new(&name, Type::Text(origin)));
                self.fields.len() - 1
            });
            if !taken.insert(column) {
                return Err(Error::input(format!("two columns are named `{name}`"))
                    .hint("rename one; or give --no-header, with --skip-rows 1 if the first line is a header"));
            }
            columns.push(column);
        }
        self.headers.push(Header { columns, width });
        self.by_names.insert(key, self.headers.len() - 1);
        Ok(self.headers.len() - 1)
    }
}

pub fn position_name(at: usize) -> String {
    format!("c{}", at + 1)
}

/// The user's names, else the other side's (but for those that this side's folders give), else `c1`, `c2` and so on. A
/// delimiter that ends each line adds no column beyond them.
pub fn positional_names(opening: &Opening, part: &Part, width: usize, trailing: bool) -> Result<Vec<String>> {
    let Opening { input, side, other_names, .. } = opening;
    let one_short = |names: &[String]| trailing && names.len() + 1 == width;
    let others = other_names.unwrap_or_default();
    let stored: Vec<_> = others.iter().filter(|name| part.folder_value(name).is_none()).cloned().collect();
    match input.names.len() {
        0 if one_short(&stored) => Ok(stored),
        0 if one_short(others) => Ok(others.to_vec()),
        0 => {
            let others = if others.len() <= width { others } else { &stored };
            Ok((0..width).map(|at| others.get(at).cloned().unwrap_or_else(|| position_name(at))).collect())
        }
        count if count == width || one_short(&input.names) => Ok(input.names.clone()),
        count => Err(Error::input(format!("--{side}-names gives {count} names, and the first row has {width} cells"))
            .hint(format!("give a name for each cell, or check --{side}-delimiter"))),
    }
}

/// What only the parts' headers together show.
fn header_notes(opening: &Opening, files: &[File], headers: &[Header]) -> Option<Note> {
    let (side, first) = (opening.side, &headers[0]);
    if opening.input.no_header {
        let text = "the delimiter at the end of each line adds no column";
        return (first.columns.len() < first.width).then(|| Note::new("trailing_delimiter", side, text));
    }
    // The first header's columns come first.
    let apart = |file: &&File| headers[file.header].columns.iter().all(|&column| column >= first.columns.len());
    let advice = format!(", and was still taken for its header; see --{side}-no-header");
    let note = Note::warning("part_header_doubtful", side, "the first line of ");
    let note = note.file(&files.iter().find(apart)?.part.relative, " shares no name with that of ");
    Some(note.file(&files[0].part.relative, &advice))
}
