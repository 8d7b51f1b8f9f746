//! A table of plain files: its plan, and the reader of its splits.

use super::file::{File, split_bytes};
use super::workbook::{self, Sheet};
use super::{FORMAT, Run, WHOLE};
use crate::files::columns::{self, Union};
use crate::files::{Part, each_part};
use crate::parquet::{Column, Columns, constant_bounds};
use crate::{Description, Layout, Need, Opening, Reader, Request, Sink, Spec, Summary, Table, text};
use serde::{Deserialize, Serialize};
use shardiff_common::input::Format;
use shardiff_common::report::Note;
use shardiff_common::split::{Guess, Split};
use shardiff_common::{Error, Result};
use shardiff_storage::{Access, Entry, redact};
use shardiff_values::types::Field;
use std::borrow::Borrow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

/// What planning keeps of a file.
struct Outline {
    source: Source,
    /// Shared among the files that have the same.
    fields: Arc<[Field]>,
    /// The columns that cannot be read.
    faults: Vec<(String, Error)>,
    whole: Run,
}

/// All that opening a part again takes.
#[derive(Clone, Serialize, Deserialize)]
struct Source {
    part: Part,
    /// The names that its columns take by position, if it has none of its own.
    names: Vec<String>,
    sheet: Option<Sheet>,
}

impl Borrow<Entry> for Outline {
    fn borrow(&self) -> &Entry {
        &self.source.part.entry
    }
}

impl Borrow<Entry> for Source {
    fn borrow(&self) -> &Entry {
        &self.part.entry
    }
}

impl Source {
    fn open(&self, access: &Access, format: Format) -> Result<File> {
        let mut file = match &self.sheet {
            Some(sheet) => File::new(access, &self.part.entry, format, |blob| Ok(workbook::open(blob, sheet)))?,
            None => File::open(access, &self.part.entry, format)?,
        };
        file.rename(&self.names).map(|()| file)
    }
}

struct Files {
    access: Access,
    threads: usize,
    format: Format,
    description: Description,
    outlines: Vec<Outline>,
}

/// Reads every part's metadata, and all of a workbook, whose cells alone tell its types.
pub fn open(opening: Opening, parts: Vec<Part>, format: Format) -> Result<Box<dyn Table>> {
    let Opening { access, side, threads, .. } = opening;
    let source = |part: &Part| Source { part: part.clone(), names: Vec::new(), sheet: None };
    let mut sources: Vec<_> = parts.iter().map(source).collect();
    let mut surveys = match format {
        Format::Xlsx => workbook::survey(&opening, &parts)?,
        _ => Vec::new(),
    };
    sources.iter_mut().zip(&surveys).for_each(|(source, survey)| source.sheet = Some(survey.sheet.clone()));
    let interned = Mutex::new(HashSet::<Arc<[Field]>>::new());
    let found = each_part(&sources, threads, |source| {
        let (mut file, mut source) = (source.open(access, format)?, source.clone());
        let is_nameless = format == Format::Orc && is_hives(&file);
        if is_nameless && (opening.other_names.is_some() || !opening.input.names.is_empty()) {
            source.names = text::positional_names(&opening, &source.part, file.columns.len(), false)?;
            file.rename(&source.names)?;
        }
        let mut notes = file.notes(side);
        if is_nameless && !is_hives(&file) {
            let text = " has Hive's `_col0`, `_col1`…, which took other names by position";
            notes.push(Note::new("names_by_position", side, "").file(file.name(), text));
        }
        let fields: Arc<[Field]> = file.columns.iter().map(|column| column.field()).collect();
        let mut interned = interned.lock().unwrap_or_else(PoisonError::into_inner);
        let fields = interned.get(&fields).cloned().unwrap_or(fields);
        interned.insert(fields.clone());
        let faults = file.columns.iter().filter_map(|it| Some((it.name.clone(), it.fault.clone()?))).collect();
        Ok((Outline { source, fields, faults, whole: file.whole }, notes, is_nameless))
    })?;
    let (mut union, mut outlines, mut nameless) = (Union::default(), Vec::<Outline>::new(), false);
    for (at, (outline, mut notes, is_nameless)) in found.into_iter().enumerate() {
        notes.extend(surveys.get_mut(at).into_iter().flat_map(|survey| survey.notes.drain(..)));
        let is_known = outlines.last().is_some_and(|last| Arc::ptr_eq(&last.fields, &outline.fields));
        union.add(&outline.source.part, if is_known { Vec::new() } else { outline.fields.to_vec() }, notes)?;
        nameless |= is_nameless;
        outlines.push(outline);
    }
    let (input, is_workbook) = (opening.input, format == Format::Xlsx);
    let name = match format {
        Format::Orc => "orc",
        Format::Avro => "avro",
        Format::Arrow => "arrow",
        _ => "xlsx",
    };
    let description = Description {
        nameless: input.names.is_empty() && (nameless || (is_workbook && input.no_header)),
        assumed_header: is_workbook && !input.no_header && !input.header,
        header_like_a_row: surveys.iter().any(|survey| survey.like_a_row),
        titles: surveys.iter().filter_map(|survey| survey.title).collect(),
        ..union.describe(&opening, &parts, name)?
    };
    Ok(Box::new(Files { access: access.clone(), threads, format, description, outlines }))
}

/// Older Hive keeps the names in its metastore alone.
fn is_hives(file: &File) -> bool {
    !file.columns.is_empty() && file.columns.iter().enumerate().all(|(at, column)| column.name == format!("_col{at}"))
}

impl Table for Files {
    fn description(&self) -> &Description {
        &self.description
    }

    fn layout(&mut self, need: &Need) -> Result<Layout> {
        let table = &self.description.columns;
        let bytes = split_bytes(self.outlines.iter().map(|outline| outline.whole.bytes).sum(), need);
        let cuts = each_part(&self.outlines, self.threads, |Outline { source, fields, faults, whole }| {
            let path = redact(&source.part.entry.location);
            if let Some((name, fault)) =
                faults.iter().find(|(name, _)| need.columns.iter().any(|&at| table[at].name == *name))
            {
                return Err(fault.clone().at(format_args!("{path}, column `{name}`")));
            }
            let stores = |name: &str| fields.iter().any(|field| field.name == name);
            let constants = columns::constants(&source.part.partition, table, need.columns, stores);
            let constants = constants.map_err(|error| error.at(&path))?;
            let bounds = |column| {
                let constant = constants.iter().find(|(at, _)| *at == column);
                constant.map(|(_, value)| constant_bounds(value)).unwrap_or_default()
            };
            match need.filter {
                Some(filter) if !filter.may_pass(&bounds) => Ok(Vec::new()),
                _ if whole.bytes <= bytes => Ok(vec![whole.clone()]),
                _ => source.open(&self.access, self.format)?.runs(bytes),
            }
        })?;
        let spec = Spec { format: FORMAT.into(), detail: encode(&(self.format, table))? };
        let mut layout = Layout { spec, ..Layout::default() };
        for (Outline { source, fields, .. }, runs) in self.outlines.iter().zip(cuts) {
            let path: Arc<str> = redact(&source.part.entry.location).into();
            let location: Arc<str> = source.part.location().into();
            for run in runs {
                layout.splits.push(Split {
                    path: path.to_string(),
                    location: location.to_string(),
                    bytes: run.bytes,
                    rows: run.counted.then_some(run.rows),
                    guess: Guess {
                        rows: run.rows,
                        places: run.rows,
                        decoded_bytes: run.decoded_bytes(need, fields.len()),
                    },
                    detail: encode(&(source, &run.span))?,
                    ..Split::default()
                });
            }
        }
        Ok(layout)
    }
}

pub fn reader(spec: &Spec, access: &Access) -> Result<Arc<dyn Reader>> {
    let (format, fields): (Format, Vec<Field>) = decode(&spec.detail)?;
    let table = fields.iter().map(Column::named).collect();
    Ok(Arc::new(SplitReader { access: access.clone(), format, fields, table }))
}

struct SplitReader {
    access: Access,
    format: Format,
    fields: Vec<Field>,
    table: Vec<Column>,
}

impl Reader for SplitReader {
    fn read(&self, split: &Split, request: &Request, sink: &mut dyn Sink) -> Result<Summary> {
        let (source, span): (Source, _) = decode(&split.detail)?;
        let file = source.open(&self.access, self.format)?;
        let stores = |name: &str| file.columns.iter().any(|column| column.name == name);
        let constants = columns::constants(&source.part.partition, &self.fields, request.columns, stores);
        let constants = constants.map_err(|error| error.at(file.name()))?;
        let columns = Columns { table: &self.table, constants: &constants };
        Ok(file.read_span((span, WHOLE), columns, None, request, sink)?.0)
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|error| Error::internal(format!("a plan of files does not encode: {error}")))
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("a plan of files does not decode: {error}")))
}
