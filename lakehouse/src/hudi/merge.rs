//! Merging a slice's logs into its base file, on a worker.
//!
//! A scan first reads only keys and ordering values, to learn which rows of the base file and which records of the
//! logs survive. Then it gives those. The base file's rows keep their numbers as places, and the logs' records are
//! numbered on from there, whether they survive or not. So a fetch merges nothing.

use super::log::{Block, Kind, Logs};
use super::properties::Properties;
use super::timeline::Commits;
use crate::batches::{digest, each_batch};
use crate::declared::{Declared, Schema};
use crate::literal::{Literal, counted};
use crate::{blame, damaged, unsupported};
use arrow_array::ArrayRef;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use shardiff_common::Result;
use shardiff_common::memory::deletes as shares;
use shardiff_formats::parquet::{Column, Columns, File, Piece};
use shardiff_formats::{Places, Request, Sink, Summary};
use shardiff_storage::Access;
use shardiff_values::types::{Kind as Sort, Type};
use shardiff_values::value::{self, Number, Value};
use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::ControlFlow;

/// What a key takes in the map of versions, with its ordering value and the map's room to grow.
const KEY_BYTES: usize = 256;
/// The merger that Hudi 0.x records, which leaves the choice to the payload class.
const DEFAULT_STRATEGY: &str = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";

#[derive(Serialize, Deserialize)]
pub struct Merge {
    commits: Commits,
    mode: Mode,
    /// What is read of each row: its key, the two marks of a delete, and the columns that order it.
    columns: Vec<Declared>,
}

/// When a later version of a key loses to an earlier one that has a greater ordering value.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Mode {
    /// Never.
    CommitTime,
    /// Always.
    EventTime,
    /// Hudi 0.x with `OverwriteWithLatestAvroPayload`: only to a record of the logs.
    Overwrite,
    /// Hudi 0.x with `DefaultHoodieRecordPayload`: also to the base file's row, unless it is a delete.
    Payload,
}

/// The state of a key after some of its versions.
struct Version {
    /// None for a delete.
    place: Option<u64>,
    /// Empty for a delete that has none, which always takes effect.
    order: Vec<Literal>,
}

/// What a scan leaves out.
#[derive(Default)]
struct Outcome {
    replaced: RoaringTreemap,
    /// The places of the logs' records that survive.
    added: RoaringTreemap,
}

fn mode(properties: &Properties) -> Result<Mode> {
    let refuse = |key: &str| {
        Err(unsupported(format_args!("merging log files under {key}={}", properties.get(key).unwrap_or_default()))
            .hint("compact the table first"))
    };
    let special = ["hoodie.table.partial.update.mode", "hoodie.record.merge.property.hoodie.payload.delete.field"];
    if let Some(key) = special.iter().find(|key| properties.get(key).is_some_and(|value| value != "NONE")) {
        return refuse(key);
    }
    let (merge, payload) = ("hoodie.record.merge.mode", "hoodie.compaction.payload.class");
    let strategy = "hoodie.compaction.record.merger.strategy";
    let class = properties.get(payload).map(|class| class.trim_start_matches("org.apache.hudi.common.model."));
    match (properties.get(merge), class) {
        (Some("COMMIT_TIME_ORDERING"), _) => Ok(Mode::CommitTime),
        (Some("EVENT_TIME_ORDERING"), _) => Ok(Mode::EventTime),
        (Some(_), _) => refuse(merge),
        (None, _) if !properties.is_version_6() => Err(damaged(format_args!("its properties lack {merge}"))),
        (None, _) if properties.get(strategy).is_some_and(|id| id != DEFAULT_STRATEGY) => refuse(strategy),
        (None, None | Some("OverwriteWithLatestAvroPayload")) => Ok(Mode::Overwrite),
        (None, Some("DefaultHoodieRecordPayload" | "EventTimeAvroPayload")) => Ok(Mode::Payload),
        (None, Some(_)) => refuse(payload),
    }
}

impl Merge {
    pub fn new(properties: &Properties, schema: &Schema, commits: Commits) -> Result<Self> {
        let column = |name: &str| {
            let found = schema.columns.iter().find(|column| column.name == name && column.parts.is_empty());
            found.cloned().ok_or_else(|| unsupported(format_args!("merging by `{name}`, which is not a plain column,")))
        };
        let key = match &properties.list("hoodie.table.recordkey.fields")[..] {
            _ if !properties.is("hoodie.populate.meta.fields", "false") => {
                Declared::new("_hoodie_record_key", Type::String)
            }
            [name] if matches!(column(name)?.ty, Type::String | Type::Int { .. }) => column(name)?,
            _ => return Err(unsupported("merging by this key under hoodie.populate.meta.fields=false")),
        };
        let mut columns = vec![
            key,
            Declared::new("_hoodie_is_deleted", Type::Boolean),
            Declared::new("_hoodie_operation", Type::String),
        ];
        let mode = mode(properties)?;
        let ordering =
            ["hoodie.table.ordering.fields", "hoodie.table.precombine.field"].map(|key| properties.list(key));
        for name in ordering.iter().find(|names| !names.is_empty() && mode != Mode::CommitTime).into_iter().flatten() {
            columns.push(column(name)?);
        }
        Ok(Self { commits, mode, columns })
    }

    /// As [`shardiff_formats::Reader::read`] does, for a whole slice.
    pub fn read(
        &self,
        access: &Access,
        base: Option<&File>,
        logs: &Logs,
        columns: Columns,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Summary> {
        let mut start = base.map_or(0, File::rows);
        let reaches_logs = request.places.is_none_or(|places| places.last().is_some_and(|last| *last >= start));
        let blocks = if reaches_logs { logs.blocks(access, &self.commits, request.largest)? } else { Vec::new() };
        let outcome = if request.places.is_none() { self.settle(base, &blocks, request)? } else { Outcome::default() };
        let within = |start: u64, count: u64| {
            let places = request.places?.iter().filter(|place| (start..start + count).contains(place));
            Some(places.map(|place| place - start).collect::<Vec<_>>())
        };
        let mut sink = Shifted { sink, by: 0, places: Vec::new(), stopped: false };
        if let Some(base) = base {
            let places = within(0, start);
            let (piece, request) = (Piece::new(0..start), Request { places: places.as_deref(), ..*request });
            base.read(&piece, columns, Some(&outcome.replaced), &request, &mut sink)?;
        }
        for block in blocks.iter().filter(|block| block.kind != Kind::Deletes) {
            if sink.stopped {
                break;
            }
            let records = block.records(request.largest).map_err(blame(block.file()))?;
            let (places, numbers) = (within(start, records.count), 0..records.count);
            let lost = places.is_none().then(|| numbers.filter(|it| !outcome.added.contains(start + it)).collect());
            sink.by = start;
            records.read(columns, lost.as_ref(), &Request { places: places.as_deref(), ..*request }, &mut sink)?;
            start += records.count;
        }
        Ok(Summary { deleted: outcome.replaced.len(), added: outcome.added.len(), ..Summary::default() })
    }

    /// Keys that do not fit in memory together are settled a share at a time.
    fn settle(&self, base: Option<&File>, blocks: &[Block], request: &Request) -> Result<Outcome> {
        let table: Vec<_> = self.columns.iter().map(Declared::column).collect();
        let room = (shares::VERSIONS.of(request.memory) / KEY_BYTES).max(1024);
        let (mut outcome, mut shares, mut share) = (Outcome::default(), 1, 0);
        while share < shares {
            let mut pass = Pass {
                merge: self,
                table: &table,
                request,
                shares,
                share,
                room,
                left_out: 0,
                versions: HashMap::new(),
            };
            pass.read_logs(base.map_or(0, File::rows), blocks)?;
            if pass.left_out > 0 {
                shares = (shares * (room + pass.left_out) as u64 * 5 / 4).div_ceil(room as u64);
                (outcome, share) = (Outcome::default(), 0);
                continue;
            }
            if let Some(base) = base.filter(|_| !pass.versions.is_empty()) {
                pass.read_base(base, &mut outcome.replaced).map_err(blame(base.name()))?;
            }
            outcome.added.extend(pass.versions.values().filter_map(|version| version.place));
            share += 1;
        }
        Ok(outcome)
    }

    /// Whether `later` takes the place of `earlier`.
    fn wins(&self, later: &Version, earlier: &Version, earlier_is_base: bool) -> Result<bool> {
        // A delete without an ordering value is not weakened by one that has one, and could lose to the base file.
        if later.place.is_none() && earlier.place.is_none() && earlier.order.is_empty() && !earlier_is_base {
            return Ok(false);
        }
        let by_order = match self.mode {
            Mode::CommitTime => false,
            Mode::EventTime => true,
            _ if earlier.place.is_none() => false,
            Mode::Overwrite => !earlier_is_base,
            Mode::Payload => !earlier_is_base || later.place.is_some(),
        };
        for (later, earlier) in later.order.iter().zip(&earlier.order).filter(|_| by_order) {
            match order(&later.value(), &earlier.value()) {
                Some(Ordering::Equal) => {}
                Some(unequal) => return Ok(unequal.is_gt()),
                None => return Err(unsupported("an ordering value that is NULL, or of another type than its column,")),
            }
        }
        Ok(true)
    }
}

fn order(later: &Value, earlier: &Value) -> Option<Ordering> {
    Some(match (later, earlier) {
        (Value::Null, Value::Null) => Ordering::Equal,
        (_, Value::Null) => Ordering::Greater,
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(b),
        (Value::Number(a), Value::Number(b)) => a.order(b),
        (Value::String(a), Value::String(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Time(a), Value::Time(b)) | (Value::Instant { nanos: a, .. }, Value::Instant { nanos: b, .. }) => {
            a.cmp(b)
        }
        _ => return None,
    })
}

/// Settles one share of the keys.
struct Pass<'a> {
    merge: &'a Merge,
    table: &'a [Column],
    request: &'a Request<'a>,
    shares: u64,
    share: u64,
    /// For this many keys. Versions of any others are counted, and the pass is void.
    room: usize,
    left_out: usize,
    versions: HashMap<u128, Version>,
}

impl Pass<'_> {
    fn read_logs(&mut self, mut start: u64, blocks: &[Block]) -> Result<()> {
        let (table, request) = (self.table, self.request);
        for block in blocks {
            let read = if block.kind == Kind::Deletes {
                block.each_delete(request.largest, |key, order| {
                    let order = order.zip(table.get(3)).map(|(value, column)| delete_order(value, &column.ty));
                    self.meet(
                        digest([Ok(Value::string(key))])?,
                        Version { place: None, order: order.into_iter().collect() },
                    )
                })
            } else {
                block.records(request.largest).and_then(|records| {
                    let columns = Columns { table, constants: &[] };
                    let read = |request: &Request, sink: &mut dyn Sink| records.read(columns, None, request, sink);
                    each_batch(table.len(), request, read, |places, cells| {
                        let mut rows = places.iter().enumerate();
                        rows.try_for_each(|(row, place)| {
                            self.meet(key(table, cells, row)?, version(table, cells, row, start + place)?)
                        })
                    })?;
                    start += records.count;
                    Ok(())
                })
            };
            read.map_err(blame(block.file()))?;
        }
        Ok(())
    }

    fn meet(&mut self, key: u128, later: Version) -> Result<()> {
        if key as u64 % self.shares != self.share {
            return Ok(());
        }
        match self.versions.get(&key) {
            None if self.versions.len() >= self.room => self.left_out += 1,
            Some(earlier) if !self.merge.wins(&later, earlier, false)? => {}
            _ => drop(self.versions.insert(key, later)),
        }
        Ok(())
    }

    /// As in Hudi, a key's version meets only the first row that has the key.
    fn read_base(&mut self, base: &File, replaced: &mut RoaringTreemap) -> Result<()> {
        let (table, piece, mut met) = (self.table, Piece::new(0..base.rows()), Vec::new());
        let columns = Columns { table, constants: &[] };
        let read = |request: &Request, sink: &mut dyn Sink| base.read(&piece, columns, None, request, sink);
        each_batch(table.len(), self.request, read, |places, cells| {
            for (row, &place) in places.iter().enumerate() {
                let Some((key, later)) = self.versions.remove_entry(&key(table, cells, row)?) else { continue };
                if self.merge.wins(&later, &version(table, cells, row, place)?, true)? {
                    replaced.insert(place);
                    met.push((key, later.place));
                }
            }
            Ok(())
        })?;
        self.versions.extend(met.into_iter().map(|(key, place)| (key, Version { place, order: Vec::new() })));
        Ok(())
    }
}

/// A delete may give a date or a timestamp as its stored number.
fn delete_order(value: Value, ty: &Type) -> Literal {
    let count = if let Value::Number(Number::Exact(number)) = &value { number.whole() } else { None };
    let count =
        count.and_then(|count| count.try_into().ok()).filter(|_| matches!(ty.kind(), Sort::Instant | Sort::Time));
    Literal::of(&count.map_or(value, |count| counted(ty, count))).unwrap_or_default()
}

/// Of the key's text, which is what a delete gives.
fn key(table: &[Column], cells: &[ArrayRef], row: usize) -> Result<u128> {
    match value::read(&table[0].ty, &cells[0], row)? {
        Value::Null => Err(damaged(format_args!("a row has no `{}`", table[0].name))),
        Value::Number(number) => digest([Ok(Value::string(&number.to_string()))]),
        text => digest([Ok(text)]),
    }
}

fn version(table: &[Column], cells: &[ArrayRef], row: usize, place: u64) -> Result<Version> {
    let cell = |at: usize| value::read(&table[at].ty, &cells[at], row);
    // Flink's change logs mark a delete, and the old image of an update.
    let deletes = cell(1)? == Value::Boolean(true) || ["D", "-U"].map(Value::string).contains(&cell(2)?);
    let order = (3..table.len()).map(|at| Ok(Literal::of(&cell(at)?).unwrap_or_default()));
    Ok(Version { place: (!deletes).then_some(place), order: order.collect::<Result<_>>()? })
}

/// Moves the places of a block's records to where the block begins.
struct Shifted<'a> {
    sink: &'a mut dyn Sink,
    by: u64,
    places: Vec<u64>,
    stopped: bool,
}

impl Sink for Shifted<'_> {
    fn begin(&mut self, places: Places) -> Result<()> {
        match places {
            Places::Run(run) => self.sink.begin(Places::Run(run.start + self.by..run.end + self.by)),
            Places::Each(places) => {
                self.places.clear();
                self.places.extend(places.iter().map(|place| place + self.by));
                self.sink.begin(Places::Each(&self.places))
            }
        }
    }

    fn cells(&mut self, offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        self.sink.cells(offset, first, arrays)
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        let flow = self.sink.end()?;
        self.stopped |= flow.is_break();
        Ok(flow)
    }
}
