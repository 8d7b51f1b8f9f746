//! A table of plain Parquet files: its plan, and the reader of its splits.

use super::FORMAT;
use super::assemble::Binder;
use super::column::{Column, Columns};
use super::cut::{Cut, MOST_ROWS, Piece};
use super::file::{File, notes};
use super::prune::constant_bounds;
use super::schema::Schema;
use crate::files::columns::{self, Union};
use crate::files::{Part, each_part};
use crate::{Description, Layout, Need, Opening, Reader, Request, Sink, Spec, Summary, Table};
use serde::{Deserialize, Serialize};
use shardiff_common::report::Footer;
use shardiff_common::split::Split;
use shardiff_common::{Error, Result};
use shardiff_storage::{Access, Entry, redact};
use shardiff_values::types::Field;
use std::collections::HashMap;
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
            for (sum, total) in sizes.iter_mut().zip(&footer.totals) {
                *sum = (sum.0 + u128::from(total.stored), sum.1 + u128::from(total.decoded));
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

        let mut union = Union::default();
        for (at, (part, (outline, undercounts))) in parts.iter().zip(&found).enumerate() {
            let shared = &mut schemas[outline.schema];
            (shared.size, shared.rows) = (shared.size + part.entry.size as f64, shared.rows + outline.rows as f64);
            if shared.part == usize::MAX || *undercounts {
                let name = &redact(&part.entry.location);
                shared.part = shared.part.min(at);
                union.add(part, shared.schema.fields(), notes(name, &shared.schema, *undercounts, opening.side))?;
            }
        }
        let description = union.describe(&opening, &parts, FORMAT)?;
        let outlines =
            parts.iter().zip(found).map(|(part, (outline, _))| (part.entry.location.clone(), outline)).collect();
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
            let constants = columns::constants(&part.partition, &self.description.columns, need.columns, |name| {
                stored.named(name).is_some()
            });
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
                layout.splits.push(detail.piece.split(&path, &location, encode(&detail)?));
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
    fields: Vec<Field>,
    table: Vec<Column>,
}

impl SplitReader {
    pub fn new(spec: &Spec, access: &Access) -> Result<Self> {
        let fields: Vec<Field> = decode(&spec.detail)?;
        Ok(Self { access: access.clone(), table: fields.iter().map(Column::named).collect(), fields })
    }
}

impl Reader for SplitReader {
    fn read(&self, split: &Split, request: &Request, sink: &mut dyn Sink) -> Result<Summary> {
        let Detail { entry, partition, piece } = decode(&split.detail)?;
        let file = File::open(&self.access, &entry)?;
        let stores = |name: &str| file.footer.schema.named(name).is_some();
        let constants = columns::constants(&partition, &self.fields, request.columns, stores);
        let constants = constants.map_err(|error| file.blame(error))?;
        file.read(&piece, Columns { table: &self.table, constants: &constants }, None, request, sink)
    }
}
