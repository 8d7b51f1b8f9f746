//! One version of a table, whatever its format, and cutting it into splits.

use super::declared::{self, Schema};
use super::file::{File, open_data};
use super::iceberg::Ticket;
use super::literal::Literal;
use super::partition::in_partition;
use super::reader::{Deletes, Detail, Plan, Rules, values};
use super::store::pinned;
use super::{FORMAT, damaged, encode};
use shardiff_common::error::{place, words};
use shardiff_common::report::{FileRecord, InputRecord, Note};
use shardiff_common::split::Split;
use shardiff_common::{Error, Result, Side};
use shardiff_formats::files::each_part;
use shardiff_formats::parquet::{Column, Columns, Cut, MOST_ROWS, Piece, constant_bounds};
use shardiff_formats::{Description, Layout, Need, Opening, Spec, Table};
use shardiff_storage::{Access, Entry, redact};
use shardiff_values::limits;
use shardiff_values::prune::Prune;
use std::borrow::Borrow;
use std::collections::HashSet;

/// For sizing, where no footer was read: how much larger arrays are than Parquet, and the least that a cell takes.
const EXPANSION: u64 = 3;
const CELL_BYTES: u64 = 12;

/// Reads the metadata again, for the locations of the files whose statistics show that no row passes. Keeping every
/// column's statistics until the filter is known would take far more memory than the list of files.
pub type RuledOut = Box<dyn Fn(&dyn Prune) -> Result<HashSet<String>> + Send + Sync>;

pub struct Snapshot {
    pub format: &'static str,
    /// Its version, snapshot id or instant. A table that was never written to may have none.
    pub id: Option<String>,
    pub schema: Schema,
    pub rules: Rules,
    pub files: Vec<DataFile>,
    pub ruled_out: Option<RuledOut>,
    pub notes: Vec<Note>,
    /// If a catalog gives the credentials for its files: how a worker gets its own, and this process's access.
    pub lent: Option<(Ticket, Access)>,
}

pub struct DataFile {
    pub entry: Entry,
    /// Its path within the table.
    pub relative: String,
    /// From [`folders`]. Empty without a partition.
    pub partition: String,
    /// If the metadata gives them. Deleted ones count.
    pub rows: Option<u64>,
    /// Its partition's values, by column.
    pub constants: Vec<(usize, Literal)>,
    pub deletes: Deletes,
}

impl Borrow<Entry> for DataFile {
    fn borrow(&self) -> &Entry {
        &self.entry
    }
}

struct Lake {
    side: Side,
    access: Access,
    threads: usize,
    description: Description,
    plan: Plan,
    unreadable: Vec<(usize, Error)>,
    files: Vec<DataFile>,
    ruled_out: Option<RuledOut>,
}

pub fn open(opening: Opening, snapshot: Snapshot) -> Result<Box<dyn Table>> {
    let Snapshot { format, id, schema, rules, mut files, ruled_out, mut notes, lent } = snapshot;
    let (ticket, access) = lent.map_or_else(|| (None, opening.access.clone()), |(ticket, lent)| (Some(ticket), lent));
    let Schema { columns, unreadable, needs_ids, key } = schema;
    let location = redact(&opening.input.location);
    declared::distinct(&columns).map_err(|error| error.at(&location))?;
    if columns.len() > limits::COLUMNS {
        return Err(Error::input(
            place(&location) + format!(" has more than {} columns, which is the limit", limits::COLUMNS),
        ));
    }
    files.sort_by(|a, b| a.relative.cmp(&b.relative));
    // Engines disagree on whether its rows then count twice, and on which of its deletes apply.
    if let Some(pair) = files.windows(2).find(|pair| pair[0].entry.location == pair[1].entry.location) {
        return Err(damaged(words("it lists ") + place(&pair[0].relative) + " twice").at(&location));
    }
    let warning = |(_, error): &(_, Error)| format!("{location}: {error}; its type is shown as null");
    notes.extend(unreadable.first().map(|first| Note::warning("unreadable_type", opening.side, warning(first))));
    // Until it is known which files are read, one speaks for the writer's habits.
    if let Some(first) = files.iter().find(|file| file.deletes.has_base()) {
        notes.extend(File::open(&access, &first.entry, first.rows)?.notes(opening.side));
    }
    let record = |DataFile { relative, entry, .. }: &DataFile| FileRecord {
        path: relative.clone(),
        size: entry.size,
        etag: entry.etag.clone(),
    };
    let description = Description {
        columns: columns.iter().map(declared::Declared::field).collect(),
        primary_key: key,
        notes,
        record: InputRecord {
            location,
            format: format.into(),
            snapshot: id,
            files: files.iter().map(record).collect(),
        },
        ..Description::default()
    };
    let plan = Plan { columns, needs_ids, rules, ticket };
    Ok(Box::new(Lake {
        side: opening.side,
        access,
        threads: opening.threads,
        description,
        plan,
        unreadable,
        files,
        ruled_out,
    }))
}

impl Lake {
    /// `need.splits` is this file's share.
    fn cut(&self, file: &DataFile, entry: &Entry, columns: Columns, need: &Need) -> Result<Cut> {
        let open = || open_data(&self.access, entry, file.rows, self.plan.needs_ids);
        let whole = |rows: u64, size: u64| {
            let mut piece = Piece::new(0..rows);
            piece.bytes = (size as f64 * need.columns.len() as f64 / columns.table.len().max(1) as f64) as u64;
            piece.decoded_bytes =
                rows.saturating_mul(CELL_BYTES * need.columns.len() as u64).max(piece.bytes.saturating_mul(EXPANSION));
            Ok(Cut { pieces: vec![piece], pruned: 0 })
        };
        let is_constant = |column: &usize| columns.constants.iter().any(|(at, _)| at == column);
        let by_statistics = need.filter.is_some_and(|filter| !filter.columns().iter().all(is_constant));
        let is_small = need.splits <= 1 && file.entry.size <= need.split_bytes;
        match (&file.deletes, file.rows) {
            // Any row may meet a record of the log, so the base file stays in one piece.
            (Deletes::Log(logs), _) if logs.has_base => whole(open()?.rows(), file.entry.size + logs.bytes()),
            (Deletes::Log(logs), _) => whole(0, logs.bytes()),
            (_, Some(rows @ 1..=MOST_ROWS)) if is_small && !by_statistics => whole(rows, file.entry.size),
            _ => open()?.cut(columns, need),
        }
    }
}

impl Table for Lake {
    fn description(&self) -> &Description {
        &self.description
    }

    fn layout(&mut self, need: &Need) -> Result<Layout> {
        if let Some((_, error)) = self.unreadable.iter().find(|(column, _)| need.columns.contains(column)) {
            return Err(error.clone().at(&self.description.record.location));
        }
        let table: Vec<Column> = self.plan.columns.iter().map(declared::Declared::column).collect();
        let ruled_out = self.ruled_out.as_ref().zip(need.filter).map(|(find, filter)| find(filter));
        let ruled_out = ruled_out.transpose()?.unwrap_or_default();
        let total: f64 = self.files.iter().map(|file| file.entry.size as f64).sum();
        let has_instants = need.columns.iter().any(|&at| self.plan.columns[at].has_instants());
        let cuts = each_part(&self.files, self.threads, |file| {
            let constants = values(&file.constants);
            let bounds = |column| {
                let constant = constants.iter().find(|(at, _)| *at == column);
                constant.map(|(_, value)| constant_bounds(value)).unwrap_or_default()
            };
            if ruled_out.contains(&file.entry.location) || need.filter.is_some_and(|filter| !filter.may_pass(&bounds)) {
                return Ok((None, Cut { pieces: Vec::new(), pruned: file.rows.unwrap_or(0) }, Vec::new()));
            }
            let pin = file.deletes.has_base().then(|| pinned(&self.access, &file.entry)).transpose()?;
            let entry = pin.as_ref().unwrap_or(&file.entry);
            // Each file has its own calendar.
            let notes = match has_instants && file.deletes.has_base() {
                true => File::open(&self.access, entry, file.rows)?.notes(self.side),
                false => Vec::new(),
            };
            let splits = (need.splits as f64 * file.entry.size as f64 / total).round() as usize;
            let columns = Columns { table: &in_partition(&table, &constants), constants: &constants };
            let cut = self.cut(file, entry, columns, &Need { splits, ..*need })?;
            Ok((pin, cut, notes))
        })?;
        let spec = Spec { format: FORMAT.into(), detail: encode(&self.plan)? };
        let (mut layout, mut rows) = (Layout { spec, ..Layout::default() }, 0u64);
        for (file, (pin, cut, notes)) in self.files.iter_mut().zip(cuts) {
            if let Some(entry) = pin {
                file.entry = entry;
            }
            self.description.add_notes(notes);
            let in_pieces = || cut.pieces.iter().map(|piece| piece.rows.end - piece.rows.start).sum::<u64>();
            rows = rows.saturating_add(file.rows.unwrap_or_else(|| cut.pruned + in_pieces()));
            layout.pruned = layout.pruned.saturating_add(cut.pruned);
            for piece in cut.pieces {
                layout.splits.push(split(file, piece)?);
            }
        }
        Ok(Layout { rows: Some(rows), ..layout })
    }
}

fn split(file: &DataFile, piece: Piece) -> Result<Split> {
    let DataFile { entry: Entry { location, size, etag }, rows, constants, deletes, .. } = file;
    let (etag, constants, deletes) = (etag.clone(), constants.clone(), deletes.clone());
    let detail = Detail { size: *size, etag, rows: *rows, constants, deletes, piece };
    let place = if file.partition.is_empty() { &file.relative } else { &file.partition };
    let mut split = detail.piece.split(location, place, encode(&detail)?);
    if let Deletes::Log(logs) = &file.deletes {
        split.guess.rows += logs.guess_rows();
        split.guess.places += logs.guess_rows();
    }
    Ok(split)
}
