//! A table of plain Parquet files: its plan, and the reader of its splits.

use super::assemble::Binder;
use super::column::{Column, Columns};
use super::cut::{Cut, MOST_ROWS, Piece};
use super::file::{File, notes};
use super::prune::constant_bounds;
use super::schema::Schema;
use super::{FORMAT, folder};
use crate::files::{Part, add_partition_columns, each_part};
use crate::{Description, Layout, Need, Opening, Reader, Request, Sink, Spec, Summary, Table};
use serde::{Deserialize, Serialize};
use shardiff_common::report::{Footer, InputRecord, Note};
use shardiff_common::split::Split;
use shardiff_common::{Error, Result};
use shardiff_storage::{Access, Entry, redact};
use shardiff_values::limits;
use shardiff_values::types::{self, Field, Origin, Type};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

/// What planning keeps of a footer.
struct Outline {
    /// Its place in [`Files::schemas`].
    schema: usize,
    rows: u64,
}

/// A schema that some of the files have.
struct Shared {
    schema: Arc<Schema>,
    /// The first of them.
    part: usize,
    /// For each leaf, its bytes in all of them: as stored, and as arrays.
    sizes: Vec<(f64, f64)>,
    /// Their total size and rows.
    size: f64,
    rows: f64,
}

pub struct Files {
    access: Access,
    threads: usize,
    description: Description,
    parts: Vec<Part>,
    /// By location.
    outlines: HashMap<String, Outline>,
    schemas: Vec<Shared>,
}

#[derive(Serialize, Deserialize)]
struct Detail {
    entry: Entry,
    partition: Vec<(String, Option<String>)>,
    piece: Piece,
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|error| Error::internal(format!("a Parquet plan does not encode: {error}")))
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("a Parquet plan does not decode: {error}")))
}

impl Files {
    pub fn open(opening: Opening, parts: Vec<Part>) -> Result<Self> {
        let interned = Mutex::new(HashMap::<Arc<Schema>, (usize, Vec<(u128, u128)>)>::new());
        let found = each_part(&parts, opening.threads, |part| {
            let footer = File::open(opening.access, &part.entry)?.footer;
            let mut interned = interned.lock().unwrap_or_else(PoisonError::into_inner);
            let next = interned.len();
            let (number, sizes) = interned
                .entry(footer.schema.clone())
                .or_insert_with(|| (next, vec![(0, 0); footer.schema.leaves.len()]));
            for group in &footer.groups {
                for (leaf, sum) in sizes.iter_mut().enumerate() {
                    let (stored, decoded) = footer.sizes(group, leaf);
                    *sum = (sum.0 + u128::from(stored), sum.1 + u128::from(decoded));
                }
            }
            Ok((Outline { schema: *number, rows: footer.rows() }, footer.undercounts))
        })?;
        let mut interned: Vec<_> = interned.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect();
        interned.sort_by_key(|(_, (number, _))| *number);
        let shared = |(schema, (_, sizes)): (_, (_, Vec<_>))| {
            let sizes =
                sizes.into_iter().map(|(stored, decoded): (u128, u128)| (stored as f64, decoded as f64)).collect();
            Shared { schema, part: usize::MAX, sizes, size: 0.0, rows: 0.0 }
        };
        let mut schemas: Vec<_> = interned.into_iter().map(shared).collect();

        let (mut columns, mut all_notes) = (Vec::new(), Vec::<Note>::new());
        for (at, (part, (outline, undercounts))) in parts.iter().zip(&found).enumerate() {
            let shared = &mut schemas[outline.schema];
            (shared.size, shared.rows) = (shared.size + part.entry.size as f64, shared.rows + outline.rows as f64);
            if shared.part == usize::MAX || *undercounts {
                let name = &redact(&part.entry.location);
                shared.part = shared.part.min(at);
                unite(&mut columns, shared.schema.fields()).map_err(|error| error.at(name))?;
                for note in notes(name, &shared.schema, *undercounts, opening.side) {
                    if all_notes.iter().all(|known| known.code != note.code) {
                        all_notes.push(note);
                    }
                }
            }
        }
        let folders: HashSet<_> = parts.iter().flat_map(|part| &part.partition).map(|(name, _)| name).collect();
        for column in columns.iter_mut().filter(|column| column.ty == Type::Null && folders.contains(&column.name)) {
            column.ty = Type::Text(Origin::Folder);
        }
        add_partition_columns(&mut columns, &parts);
        if columns.len() > limits::COLUMNS {
            let location = redact(&opening.input.location);
            return Err(Error::input(format!(
                "{location} has more than {} columns, which is the limit",
                limits::COLUMNS
            )));
        }
        let record = InputRecord {
            location: redact(&opening.input.location),
            format: FORMAT.into(),
            snapshot: None,
            files: parts.iter().map(Part::record).collect(),
        };
        let outlines =
            parts.iter().zip(found).map(|(part, (outline, _))| (part.entry.location.clone(), outline)).collect();
        let partly_zoned = partly_zoned(&columns, &schemas);
        let description = Description { columns, partly_zoned, notes: all_notes, record, ..Description::default() };
        Ok(Self { access: opening.access.clone(), threads: opening.threads, description, parts, outlines, schemas })
    }

    /// For each schema, the needed columns' share of a file's size, and their bytes for each row as arrays.
    fn weigh(&self, table: &[Column], need: &Need) -> Result<Vec<(f64, f64)>> {
        let weigh = |shared: &Shared| {
            let mut binder = Binder::new(&shared.schema);
            for column in need.columns.iter().map(|&at| &table[at]) {
                binder
                    .column(column, &column.absent)
                    .map_err(|error| error.at(redact(&self.parts[shared.part].entry.location)))?;
            }
            let sizes = binder.leaves.iter().map(|&leaf| shared.sizes[leaf]);
            let (stored, decoded) = sizes.fold((0.0, 0.0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
            Ok((stored / shared.size, decoded / shared.rows.max(1.0)))
        };
        self.schemas.iter().map(weigh).collect()
    }
}

/// [`types::unite`] looks for each new column among the known ones, which the first part has no need of.
fn unite(columns: &mut Vec<Field>, part: Vec<Field>) -> Result<()> {
    if columns.is_empty() {
        *columns = part;
        return Ok(());
    }
    types::unite(columns, &part)
}

fn partly_zoned(columns: &[Field], schemas: &[Shared]) -> Vec<String> {
    let united: HashMap<_, _> = columns.iter().map(|column| (&column.name, &column.ty)).collect();
    let stored = schemas.iter().flat_map(|shared| shared.schema.fields());
    let gaining = stored.filter(|field| united.get(&field.name).is_some_and(|united| field.ty.gains_zone(united)));
    Vec::from_iter(gaining.map(|field| field.name).collect::<HashSet<_>>())
}

impl Table for Files {
    fn description(&self) -> &Description {
        &self.description
    }

    fn layout(&mut self, need: &Need) -> Result<Layout> {
        let table: Vec<_> = self.description.columns.iter().map(Column::named).collect();
        let weights = self.weigh(&table, need)?;
        let total: u64 = self.outlines.values().map(|outline| outline.rows).sum();
        let cuts = each_part(&self.parts, self.threads, |part| {
            let Outline { schema, rows } = self.outlines[&part.entry.location];
            let stored = &self.schemas[schema].schema;
            let constants = folder::constants(&part.partition, &table, need.columns, stored);
            let constants = constants.map_err(|error| error.at(redact(&part.entry.location)))?;
            let by_folder =
                |column| constants.iter().find(|(at, _)| *at == column).map(|(_, value)| constant_bounds(value));
            if rows == 0
                || need.filter.is_some_and(|filter| !filter.may_pass(&|column| by_folder(column).unwrap_or_default()))
            {
                return Ok(Cut { pieces: Vec::new(), pruned: rows });
            }
            let splits = (need.splits as f64 * rows as f64 / total as f64).round() as usize;
            let bytes = (part.entry.size as f64 * weights[schema].0) as u64;
            let by_statistics = need
                .filter
                .is_some_and(|filter| filter.columns().into_iter().any(|column| by_folder(column).is_none()));
            // A file that is one split needs no second look at its footer.
            if !by_statistics && splits <= 1 && bytes <= need.split_bytes && rows <= MOST_ROWS {
                let mut piece = Piece::new(0..rows);
                (piece.bytes, piece.decoded_bytes) = (bytes, (rows as f64 * weights[schema].1) as u64);
                return Ok(Cut { pieces: vec![piece], pruned: 0 });
            }
            File::open(&self.access, &part.entry)?
                .cut(Columns { table: &table, constants: &constants }, &Need { splits, ..*need })
        })?;
        let spec = Spec { format: FORMAT.into(), detail: encode(&self.description.columns)? };
        let mut layout = Layout { spec, splits: Vec::new(), rows: Some(total), pruned: 0 };
        for (part, cut) in self.parts.iter().zip(cuts) {
            let (path, location): (Arc<str>, Arc<str>) = (redact(&part.entry.location).into(), part.location().into());
            for piece in cut.pieces {
                let detail = Detail { entry: part.entry.clone(), partition: part.partition.clone(), piece };
                layout.splits.push(detail.piece.split(path.clone(), location.clone(), encode(&detail)?));
            }
            layout.pruned += cut.pruned;
        }
        Ok(layout)
    }

    fn footers(&self) -> Result<Vec<Footer>> {
        let distinct = Mutex::new(Vec::<Footer>::new());
        let found = each_part(&self.parts, self.threads, |part| {
            let footer = File::open(&self.access, &part.entry)?.physical();
            let mut distinct = distinct.lock().unwrap_or_else(PoisonError::into_inner);
            let known =
                distinct.iter().position(|known| (&known.writer, &known.leaves) == (&footer.writer, &footer.leaves));
            Ok(known.unwrap_or_else(|| {
                distinct.push(Footer { files: 0, ..footer });
                distinct.len() - 1
            }))
        })?;
        let (mut distinct, mut order) = (distinct.into_inner().unwrap_or_else(PoisonError::into_inner), Vec::new());
        for (part, at) in self.parts.iter().zip(found) {
            if distinct[at].files == 0 {
                distinct[at].file.clone_from(&part.relative);
                order.push(at);
            }
            distinct[at].files += 1;
        }
        Ok(order.into_iter().map(|at| std::mem::take(&mut distinct[at])).collect())
    }
}

pub struct SplitReader {
    access: Access,
    table: Vec<Column>,
}

impl SplitReader {
    pub fn new(spec: &Spec, access: &Access) -> Result<Self> {
        Ok(Self {
            access: access.clone(),
            table: decode::<Vec<Field>>(&spec.detail)?.iter().map(Column::named).collect(),
        })
    }
}

impl Reader for SplitReader {
    fn read(&self, split: &Split, request: &Request, sink: &mut dyn Sink) -> Result<Summary> {
        let Detail { entry, partition, piece } = decode(&split.detail)?;
        let file = File::open(&self.access, &entry)?;
        let constants = folder::constants(&partition, &self.table, request.columns, &file.footer.schema);
        let constants = constants.map_err(|error| file.blame(error))?;
        file.read(&piece, Columns { table: &self.table, constants: &constants }, None, request, sink)
    }
}
