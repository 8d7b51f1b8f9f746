//! What a plan tells workers, and reading a split with its deletes applied.

use super::declared::Declared;
use super::file::{File, open_data};
use super::literal::Literal;
use super::partition::in_partition;
use super::vector::Vector;
use super::{blame, decode, hudi, iceberg, unsupported};
use serde::{Deserialize, Serialize};
use shardiff_common::memory::deletes as shares;
use shardiff_common::split::Split;
use shardiff_common::{Error, Result};
use shardiff_formats::parquet::{Column, Columns, Piece};
use shardiff_formats::{Reader, Request, Sink, Summary};
use shardiff_storage::{Access, Entry};
use shardiff_values::value::Value;

/// What holds for the whole table.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub columns: Vec<Declared>,
    pub needs_ids: bool,
    pub rules: Rules,
    /// If a catalog gives the credentials for its files.
    pub ticket: Option<iceberg::Ticket>,
}

#[derive(Serialize, Deserialize)]
pub enum Rules {
    None,
    Iceberg(iceberg::Shared),
    Hudi(hudi::Merge),
}

/// What takes rows away from one data file.
#[derive(Clone, Serialize, Deserialize)]
pub enum Deletes {
    None,
    Vector(Vector),
    Files(iceberg::Scope),
    /// These replace and add rows too.
    Log(hudi::Logs),
}

impl Deletes {
    /// Whether the data file is Parquet, and not just the first of a slice's logs.
    pub fn has_base(&self) -> bool {
        !matches!(self, Self::Log(logs) if !logs.has_base)
    }
}

/// What holds for one split.
#[derive(Serialize, Deserialize)]
pub struct Detail {
    pub size: u64,
    pub etag: Option<String>,
    /// Of the whole file, if the metadata gives them.
    pub rows: Option<u64>,
    pub constants: Vec<(usize, Literal)>,
    pub deletes: Deletes,
    pub piece: Piece,
}

pub fn values(constants: &[(usize, Literal)]) -> Vec<(usize, Value<'_>)> {
    constants.iter().map(|(column, literal)| (*column, literal.value())).collect()
}

pub struct SplitReader {
    access: Access,
    table: Vec<Column>,
    plan: Plan,
    cache: iceberg::Cache,
}

impl SplitReader {
    pub fn new(plan: Plan, access: &Access) -> Self {
        let table = plan.columns.iter().map(Declared::column).collect();
        let access = plan.ticket.as_ref().map_or_else(|| access.clone(), |ticket| ticket.access(access, Vec::new()));
        Self { access, table, plan, cache: iceberg::Cache::default() }
    }
}

impl Reader for SplitReader {
    fn read(&self, split: &Split, request: &Request, sink: &mut dyn Sink) -> Result<Summary> {
        let Detail { size, etag, rows, constants, deletes, piece } = decode(&split.detail)?;
        let (access, entry) = (&self.access, Entry { location: split.path.to_string(), size, etag });
        let constants = values(&constants);
        let columns = Columns { table: &in_partition(&self.table, &constants), constants: &constants };
        let open = || open_data(access, &entry, rows, self.plan.needs_ids);
        if let (Deletes::Log(logs), Rules::Hudi(merge)) = (&deletes, &self.plan.rules) {
            let base = logs.has_base.then(open).transpose()?;
            let parquet = |base| File::parquet(base).ok_or_else(|| unsupported("a Hudi base file that is not Parquet"));
            return merge.read(access, base.as_ref().map(parquet).transpose()?, logs, columns, request, sink);
        }
        let file = open()?;
        let deleted = match (&deletes, &self.plan.rules) {
            // A fetch names only rows that a scan gave.
            _ if request.places.is_some() => None,
            (Deletes::None, _) => None,
            (Deletes::Vector(vector), _) => Some(vector.load(access, request.largest).map_err(blame(file.name()))?),
            (Deletes::Files(scope), Rules::Iceberg(shared)) => {
                let target =
                    iceberg::Target { access, location: &entry.location, file: &file, piece: &piece, columns, request };
                Some(shared.deleted(scope, target, &self.cache)?)
            }
            _ => return Err(Error::internal("a split does not belong to its table")),
        };
        // The rows come faster without a bitmap, and the file's other pieces have no part in this one.
        let deleted = deleted.filter(|deleted| deleted.range_cardinality(piece.rows.clone()) > 0);
        let memory = if deleted.is_some() { shares::BESIDE_BITMAP.of(request.memory) } else { request.memory };
        file.read(&piece, columns, deleted.as_ref(), &Request { memory, ..*request }, sink)
    }
}
