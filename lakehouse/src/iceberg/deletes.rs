//! Applying delete files, on a worker: from what may apply to a data file, to the numbers of its deleted rows.
//!
//! A delete file that is too large for the cache is read again for each split.

use super::manifest::PATH_ID;
use super::paths::Paths;
use crate::batches::{digest, each_batch};
use crate::declared::{Declared, int};
use crate::file::File;
use crate::file::open_data;
use crate::partition::in_partition;
use crate::vector::Vector;
use crate::{blame, damaged};
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use shardiff_common::Result;
use shardiff_common::memory::deletes as shares;
use shardiff_formats::Request;
use shardiff_formats::parquet::{Column, Columns, Find, Piece};
use shardiff_storage::{Access, Entry};
use shardiff_values::types::Type;
use shardiff_values::value::{self, Value};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

/// The id of `pos` in a file of position deletes.
const POSITION_ID: i32 = 2_147_483_545;
/// What a bitmap takes for a row, unless it is very sparse.
const POSITION_BYTES: u64 = 4;

/// The delete files that may apply to many data files. A split names them by place, so that a plan's size follows the
/// sum of the two kinds of file and not their product.
#[derive(Default, Serialize, Deserialize)]
pub struct Shared {
    pub paths: Paths,
    pub needs_ids: bool,
    pub global: Vec<DeleteFile>,
    pub partitions: Vec<Vec<DeleteFile>>,
    /// The sets of columns that equality deletes go by.
    pub keys: Vec<Vec<Declared>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DeleteFile {
    pub entry: Entry,
    pub rows: u64,
    pub sequence: i64,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Positions,
    /// By a place in [`Shared::keys`].
    Equality(usize),
}

/// Which deletes may apply to one data file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    pub sequence: i64,
    pub vector: Option<Vector>,
    /// Position deletes that name no other file.
    pub own: Vec<DeleteFile>,
    /// A place in [`Shared::partitions`].
    pub partition: Option<usize>,
}

/// The rows that are about to be read.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub access: &'a Access,
    /// As deletes name the file.
    pub location: &'a str,
    pub file: &'a File,
    pub piece: &'a Piece,
    pub columns: Columns<'a>,
    pub request: &'a Request<'a>,
}

enum Loaded {
    /// By the present location of the data file.
    Positions(HashMap<String, RoaringTreemap>),
    Keys(Vec<u128>),
}

/// The delete files that were read lately, the oldest first, with their sizes.
#[derive(Default)]
pub struct Cache(Mutex<Kept>);

/// One file may be listed twice, to delete by different columns.
type Key = (Entry, Kind);

#[derive(Default)]
struct Kept {
    files: HashMap<Key, Arc<Loaded>>,
    order: VecDeque<(Key, usize)>,
    bytes: usize,
}

impl DeleteFile {
    fn key(&self) -> Key {
        (self.entry.clone(), self.kind)
    }
}

impl Cache {
    fn get(&self, file: &DeleteFile) -> Option<Arc<Loaded>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).files.get(&file.key()).cloned()
    }

    fn put(&self, file: &DeleteFile, loaded: Loaded, room: usize) -> Arc<Loaded> {
        let bytes = match &loaded {
            Loaded::Positions(all) => {
                all.iter().map(|(path, rows)| 128 + path.len() + 2 * rows.serialized_size()).sum()
            }
            Loaded::Keys(keys) => size_of_val(&keys[..]),
        } + 512;
        let (loaded, mut kept) = (Arc::new(loaded), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if kept.files.insert(file.key(), loaded.clone()).is_none() {
            kept.order.push_back((file.key(), bytes));
            kept.bytes += bytes;
        }
        while kept.bytes > room
            && let Some((key, bytes)) = kept.order.pop_front()
        {
            kept.files.remove(&key);
            kept.bytes -= bytes;
        }
        loaded
    }
}

impl Shared {
    /// The delete files that apply, by the specification's rules.
    pub fn files<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a DeleteFile> {
        let partition = scope.partition.and_then(|at| self.partitions.get(at)).into_iter().flatten();
        scope.own.iter().chain(partition).chain(&self.global).filter(|file| match file.kind {
            // A vector holds all earlier position deletes of its file.
            Kind::Positions => file.sequence >= scope.sequence && scope.vector.is_none(),
            Kind::Equality(_) => file.sequence > scope.sequence,
        })
    }

    /// The deleted rows of the target's piece, and perhaps others of its file.
    pub fn deleted(&self, scope: &Scope, target: Target, cache: &Cache) -> Result<RoaringTreemap> {
        let vector = scope.vector.as_ref().map(|vector| vector.load(target.access, target.request.largest));
        let (mut deleted, mut keys) = (vector.transpose()?.unwrap_or_default(), BTreeSet::new());
        for file in self.files(scope) {
            match file.kind {
                Kind::Equality(key) => drop(keys.insert(key)),
                Kind::Positions => {
                    let loaded = self.positions(file, target, cache).map_err(blame(&file.entry.location))?;
                    if let Loaded::Positions(all) = &*loaded
                        && let Some(rows) = all.get(target.location)
                    {
                        deleted |= rows;
                    }
                }
            }
        }
        for key in keys {
            let files = self.files(scope).filter(|file| file.kind == Kind::Equality(key));
            let columns: Vec<_> = self.keys[key].iter().map(Declared::column).collect();
            let mut sieve = Sieve { target, key: &columns, keys: Vec::new(), deleted: &mut deleted };
            for file in files {
                sieve.add_file(file, self.needs_ids, cache)?;
            }
            sieve.sift()?;
        }
        Ok(deleted)
    }

    fn positions(&self, file: &DeleteFile, target: Target, cache: &Cache) -> Result<Arc<Loaded>> {
        if let Some(loaded) = cache.get(file) {
            return Ok(loaded);
        }
        let room = shares::CACHE.of(target.request.memory);
        let keeps_all = file.rows.saturating_mul(POSITION_BYTES) <= room as u64;
        let column = |name: &str, id, ty| Declared::new(name, ty).named(name, Find::Id(id, vec![name.into()])).column();
        let columns = [column("file_path", PATH_ID, Type::Binary), column("pos", POSITION_ID, int(64))];
        let mut all = HashMap::<String, RoaringTreemap>::new();
        let opened = open_data(target.access, &file.entry, Some(file.rows), false)?;
        read_whole(&opened, &columns, target.request, |cells| {
            let (paths, positions) = (cells[0].as_binary_view(), cells[1].as_primitive::<Int64Type>().values());
            if cells.iter().any(|cells| cells.null_count() > 0) || positions.iter().any(|position| *position < 0) {
                return Err(damaged("a position delete lacks its path or its position"));
            }
            let mut start = 0;
            while start < positions.len() {
                let path = paths.value(start);
                let end = (start..positions.len()).find(|row| paths.value(*row) != path).unwrap_or(positions.len());
                let location = self.paths.locate(&String::from_utf8_lossy(path));
                if keeps_all || location == target.location {
                    all.entry(location).or_default().extend(positions[start..end].iter().map(|row| *row as u64));
                }
                start = end;
            }
            Ok(())
        })?;
        Ok(if keeps_all { cache.put(file, Loaded::Positions(all), room) } else { Arc::new(Loaded::Positions(all)) })
    }
}

fn read_whole(
    file: &File,
    table: &[Column],
    serving: &Request,
    mut take: impl FnMut(&[ArrayRef]) -> Result<()>,
) -> Result<()> {
    if let Some(column) = table.iter().find(|column| !file.has(column)) {
        return Err(damaged(format_args!("it lacks the column `{}`", column.name)).at(file.name()));
    }
    let (piece, columns) = (Piece::new(0..file.rows()), Columns { table, constants: &[] });
    each_batch(table.len(), serving, |request, sink| file.read(&piece, columns, None, request, sink), |_, it| take(it))
}

/// A field within a NULL struct is NULL.
fn key_digest(key: &[Column], cells: &[ArrayRef], row: usize) -> Result<u128> {
    digest(key.iter().zip(cells).map(|(column, cells)| {
        let mut value = value::read(&column.ty, cells, row)?;
        while let Value::Object(members) = &mut value
            && members.len() == 1
        {
            value = members.remove(0).1;
        }
        Ok(value)
    }))
}

/// Finds the rows that have a deleted key. Whenever the keys fill their memory, the piece is read against them.
struct Sieve<'a> {
    target: Target<'a>,
    key: &'a [Column],
    keys: Vec<u128>,
    deleted: &'a mut RoaringTreemap,
}

impl Sieve<'_> {
    fn add_file(&mut self, file: &DeleteFile, needs_ids: bool, cache: &Cache) -> Result<()> {
        if let Some(Loaded::Keys(keys)) = cache.get(file).as_deref() {
            return keys.iter().try_for_each(|key| self.add(*key));
        }
        let (Target { access, request, .. }, key) = (self.target, self.key);
        let room = shares::CACHE.of(request.memory);
        let mut kept = (file.rows <= (room / 2 / size_of::<u128>()) as u64).then(Vec::new);
        read_whole(&open_data(access, &file.entry, Some(file.rows), needs_ids)?, key, request, |cells| {
            (0..cells[0].len()).try_for_each(|row| {
                let digest = key_digest(key, cells, row).map_err(blame(&file.entry.location))?;
                kept.iter_mut().for_each(|kept| kept.push(digest));
                self.add(digest)
            })
        })?;
        kept.map(|keys| cache.put(file, Loaded::Keys(keys), room));
        Ok(())
    }

    fn add(&mut self, key: u128) -> Result<()> {
        self.keys.push(key);
        if size_of_val(&self.keys[..]) < shares::KEYS.of(self.target.request.memory) { Ok(()) } else { self.sift() }
    }

    fn sift(&mut self) -> Result<()> {
        let Self { target: Target { file, piece, columns, request, .. }, key, keys, deleted } = self;
        if keys.is_empty() {
            return Ok(());
        }
        keys.sort_unstable();
        // A column that the file leaves to its partition may be a part of the key.
        let constants = columns.constants.iter().filter_map(|(at, value)| {
            let Find::Id(id, _) = columns.table[*at].find else { return None };
            Some((key.iter().position(|column| matches!(column.find, Find::Id(own, _) if own == id))?, value.clone()))
        });
        let constants: Vec<_> = constants.collect();
        let columns = Columns { table: &in_partition(key, &constants), constants: &constants };
        let read =
            |request: &Request, sink: &mut dyn shardiff_formats::Sink| file.read(piece, columns, None, request, sink);
        each_batch(key.len(), request, read, |places, cells| {
            for (row, place) in places.iter().enumerate() {
                if keys.binary_search(&key_digest(key, cells, row)?).is_ok() {
                    deleted.insert(piece.rows.start + place);
                }
            }
            Ok(())
        })?;
        keys.clear();
        Ok(())
    }
}
