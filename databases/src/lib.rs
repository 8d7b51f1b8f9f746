//! Databases: each side is one read-only snapshot, streamed once as typed rows. Internal to shardiff: any release may
//! change it.
//!
//! A [`Backend`] describes a table or query and streams its rows. What they share is here: the [`Plan`] that
//! travels to workers, the splits, and the loop that feeds a sink.

mod adbc;
mod address;
mod backends;
mod caps;
mod cells;
mod definition;
mod dialect;
mod fault;
mod mysql;
mod namespace;
mod plan;
mod postgres;
mod pushdown;
mod repair;
mod settings;
mod sieve;

pub use caps::gates;
pub use repair::Statements;
pub use sieve::Sieve;

pub use namespace::{Kind, Listed, Namespace};

use address::Address;
use arrow_array::ArrayRef;
use plan::{Column, Plan, Relation, Wanted};
use serde::Serialize;
use serde::de::DeserializeOwned;
use shardiff_common::input::Input;
use shardiff_common::memory::{ROW_BYTES, database};
use shardiff_common::report::{FileRecord, InputRecord, Note};
use shardiff_common::split::{Guess, Split};
use shardiff_common::{Error, Result, Side};
use shardiff_formats::{Description, Layout, Need, Opening, Places, Reader, Request, Sink, Spec, Summary, Table};
use shardiff_storage::Access;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const FORMAT: &str = "database";

const NO_METADATA_CALLS: [&str; 2] = ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "AWS_EC2_METADATA_DISABLED"];
/// How long a silent server is waited for before the sink is asked whether the run goes on.
const PATIENCE: Duration = Duration::from_millis(200);
/// A window's arrays stay in the cache.
const WINDOW_ROWS: usize = 8192;
const WINDOW_BYTES: usize = 4 << 20;
/// The rows that a table is taken to have if its database will not say.
const UNKNOWN_ROWS: u64 = 1 << 20;

trait Backend: 'static {
    /// How one column's cells are decoded.
    type Codec: Clone + Serialize + DeserializeOwned + Send + Sync;
    /// What a scan needs to prove that it reads what was described.
    type Pin: Serialize + DeserializeOwned + Send + Sync;

    fn describe(address: &Address, wanted: &Wanted) -> Result<Found<Self::Codec, Self::Pin>>;

    /// Starts to read some columns of the rows on some pages.
    fn scan(scan: Scan<Self::Codec, Self::Pin>) -> Result<Box<dyn Rows>>;
}

/// What a database says of a table or query.
struct Found<R, P> {
    relation: Relation,
    columns: Vec<Column<R>>,
    primary_key: Vec<String>,
    /// Estimates.
    rows: Option<u64>,
    bytes: Option<u64>,
    snapshot: Option<Snapshot>,
    pin: P,
    /// Their side is filled in later.
    notes: Vec<Note>,
    /// Why its rows cannot be compared. Its columns still can.
    refusal: Option<Error>,
}

impl<R, P: Default> Found<R, P> {
    fn new(relation: Relation, columns: Vec<Column<R>>) -> Self {
        Self {
            relation,
            columns,
            primary_key: Vec::new(),
            rows: None,
            bytes: None,
            snapshot: None,
            pin: P::default(),
            notes: Vec::new(),
            refusal: None,
        }
    }
}

/// A snapshot that other connections can join.
struct Snapshot {
    id: String,
    /// The table's pages, if ranges of them can be read apart.
    pages: Option<u64>,
    /// The snapshot lasts as long as this does.
    _holder: Box<dyn Send>,
}

/// From a page, up to another or to the end.
type Pages = (u64, Option<u64>);

struct Scan<'a, R, P> {
    /// With its secrets.
    address: &'a Address,
    plan: &'a Plan<R>,
    pin: &'a P,
    columns: &'a [usize],
    pages: Option<Pages>,
    /// Only these of their rows.
    kept: Option<&'a [sieve::Kept]>,
    /// For the parameters of the plan's relation, which only a [`Sieve`]'s has.
    bound: Vec<pushdown::Bound>,
    limits: Limits,
}

#[derive(Clone, Copy)]
struct Limits {
    /// Of one window.
    rows: usize,
    bytes: usize,
    /// As in [`Request`].
    memory: usize,
    largest: usize,
}

impl Limits {
    fn admit(&self, bytes: usize) -> Result<()> {
        // A row is held as it came and again as cells.
        if bytes * 2 > self.largest.max(self.memory) {
            Err(Error::too_large("a row", bytes as u64 * 2))
        } else {
            Ok(())
        }
    }
}

/// A running query. Dropping it before its end cancels it.
trait Rows {
    /// None once the server has confirmed the end, and its count of the rows if it gives one. A window may be empty, after [`PATIENCE`].
    fn next(&mut self) -> Result<Option<Window>>;
}

#[derive(Default)]
struct Window {
    rows: usize,
    arrays: Vec<ArrayRef>,
    /// As they came from the server.
    bytes: usize,
}

pub fn is_url(location: &str) -> bool {
    location.split_once("://").is_some_and(|(scheme, _)| {
        let scheme = scheme.to_ascii_lowercase();
        postgres::SCHEMES.contains(&&*scheme) || mysql::SCHEMES.contains(&&*scheme) || adbc::serves(&scheme)
    })
}

/// A database's URL without its password and secret parameters. Any other location is returned as it is.
pub fn redact(url: &str) -> String {
    if is_url(url) { Address::parse(url).to_string() } else { url.to_owned() }
}

/// Keeps Snowflake's driver from calling cloud metadata addresses when it is loaded, unless the user chose otherwise.
///
/// # Safety
///
/// It writes to the environment, so no other thread may be running.
pub unsafe fn prepare_environment() {
    for name in NO_METADATA_CALLS.into_iter().filter(|name| std::env::var_os(name).is_none()) {
        // SAFETY: the caller promises that this is the only thread.
        unsafe { std::env::set_var(name, "true") };
    }
}

pub fn open(opening: Opening) -> Result<Box<dyn Table>> {
    let place = redact(&opening.input.location);
    let address = settings::of(opening.input, opening.side).map_err(|error| error.at(&place))?;
    let opened = match address.scheme.as_str() {
        scheme if postgres::SCHEMES.contains(&scheme) => Opened::<postgres::Postgres>::open(&address, opening),
        scheme if mysql::SCHEMES.contains(&scheme) => Opened::<mysql::Mysql>::open(&address, opening),
        _ => Opened::<adbc::Adbc>::open(&address, opening),
    };
    opened.map_err(|error| fault::scrub(error, &address).at(place))
}

pub fn reader(spec: &Spec, side: Side, access: &Access, typed: Option<&Input>) -> Result<Arc<dyn Reader>> {
    let (shared, plan): (Address, _) = postcard::take_from_bytes(&spec.detail).map_err(damaged)?;
    let mut address = match typed {
        Some(input) => settings::of(input, side)?,
        None => settings::with_environment(shared, side),
    };
    address.caps.connections = None;
    match address.scheme.as_str() {
        scheme if postgres::SCHEMES.contains(&scheme) => Streamer::<postgres::Postgres>::shared(address, plan, access),
        scheme if mysql::SCHEMES.contains(&scheme) => Streamer::<mysql::Mysql>::shared(address, plan, access),
        _ => Streamer::<adbc::Adbc>::shared(address, plan, access),
    }
}

fn damaged(error: postcard::Error) -> Error {
    Error::internal(format!("a database's plan is damaged: {error}"))
}

struct Opened<B: Backend> {
    /// Without its secrets.
    address: Address,
    name: Arc<str>,
    found: Found<B::Codec, B::Pin>,
    description: Description,
}

impl<B: Backend> Opened<B> {
    fn open(address: &Address, Opening { side, input, .. }: Opening) -> Result<Box<dyn Table>> {
        let wanted = Wanted::new(input, address, side)?;
        let found = B::describe(address, &wanted)?;
        let mut names = HashSet::new();
        if let Some(twice) = found.columns.iter().find(|column| !names.insert(&column.field.name)) {
            let error = Error::input(format!("two columns are named `{}`", twice.field.name));
            return Err(error.hint("give each column of the query its own name, with AS"));
        }
        if let Some(unknown) = wanted.wide.iter().find(|name| !names.contains(name)) {
            return Err(Error::input(format!("the option `wide` names `{unknown}`, which is not a column")));
        }
        let notes = found.columns.iter().filter_map(|column| {
            let text = format!("column `{}` {}", column.field.name, column.note.as_ref()?);
            Some(Note::new("database_type", side, text))
        });
        let mut notes: Vec<_> = notes.chain(found.notes.clone()).collect();
        notes.iter_mut().for_each(|note| note.side = Some(side));
        let file = address.is_file().then(|| std::fs::metadata(&address.path).ok()).flatten();
        let description = Description {
            columns: found.columns.iter().map(|column| column.field.clone()).collect(),
            primary_key: found.primary_key.clone(),
            notes,
            record: InputRecord {
                location: redact(&input.location),
                format: address.scheme.clone(),
                snapshot: found.snapshot.as_ref().map(|snapshot| snapshot.id.clone()),
                files: Vec::from_iter(file.map(|file| FileRecord {
                    path: address.path.clone(),
                    size: file.len(),
                    etag: None,
                })),
            },
            ..Description::default()
        };
        let name = input.table.as_deref().unwrap_or("query").into();
        Ok(Box::new(Self { address: address.without_secrets(), name, found, description }))
    }

    fn path(&self) -> String {
        format!("{} ({})", self.description.record.location, self.name)
    }
}

impl<B: Backend> Table for Opened<B> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn layout(&mut self, need: &Need) -> Result<Layout> {
        let found = &self.found;
        let mut refusals = found.refusal.iter().chain(need.columns.iter().flat_map(|&at| &found.columns[at].refusal));
        if let Some(refusal) = refusals.next() {
            return Err(refusal.clone().at(self.path()));
        }
        let row_bytes = 16 * found.columns.len().max(1) as u64;
        let rows = found.rows.or(found.bytes.map(|bytes| bytes / row_bytes)).unwrap_or(UNKNOWN_ROWS);
        let bytes = found.bytes.unwrap_or(rows * row_bytes);
        let plan = Plan {
            relation: found.relation.clone(),
            columns: found.columns.clone(),
            filter: need.filter.map(|filter| filter.pushdown()).unwrap_or_default(),
            snapshot: found.snapshot.as_ref().map(|snapshot| snapshot.id.clone()),
            row_bytes: (bytes / rows.max(1)).max(1),
        };
        let decoded = bytes.max(rows * row_bytes) / found.columns.len().max(1) as u64 * need.columns.len() as u64;
        // Each range would look up all of the keys.
        let keys = need.filter.and_then(|filter| filter.lookups()).filter(|_| plan.can_look_up());
        let ranges = cut(found.snapshot.as_ref().and_then(|snapshot| snapshot.pages).filter(|_| keys.is_none()), bytes);
        let share = |total: u64| total.div_ceil(ranges.len() as u64);
        let split = |pages: &Option<Pages>| {
            Ok(Split {
                path: self.path(),
                location: self.name.to_string(),
                bytes: share(bytes),
                guess: Guess { rows: share(rows), places: share(rows), decoded_bytes: share(decoded) },
                spooled: true,
                detail: postcard::to_stdvec(pages).map_err(damaged)?,
                ..Split::default()
            })
        };
        let detail = postcard::to_stdvec(&(&self.address, &plan, &found.pin)).map_err(damaged)?;
        let splits = ranges.iter().map(split).collect::<Result<_>>()?;
        Ok(Layout { spec: Spec { format: FORMAT.into(), detail }, splits, ..Layout::default() })
    }
}

/// Ranges that tile every page there could be, so that a wrong count loses no row.
///
/// The machine has no say: a range takes rows from every partition, so the ranges decide the order of the samples.
fn cut(pages: Option<u64>, bytes: u64) -> Vec<Option<Pages>> {
    // Each range opens a connection, which takes about as long as reading the smallest.
    const BYTES: Range<u64> = 4 << 20..128 << 20;
    const ENOUGH: u64 = 16;
    let count = (bytes / BYTES.start).min(ENOUGH).max(bytes / BYTES.end).min(pages.unwrap_or(1));
    match pages {
        Some(pages) if count > 1 => {
            let start = |n: u64| pages * n / count;
            (0..count).map(|n| Some((start(n), (n + 1 < count).then(|| start(n + 1))))).collect()
        }
        _ => vec![None],
    }
}

struct Streamer<B: Backend> {
    address: Address,
    plan: Plan<B::Codec>,
    pin: B::Pin,
    access: Access,
}

impl<B: Backend> Streamer<B> {
    fn shared(address: Address, plan: &[u8], access: &Access) -> Result<Arc<dyn Reader>> {
        let (plan, pin) = postcard::from_bytes(plan).map_err(damaged)?;
        Ok(Arc::new(Self { address, plan, pin, access: access.clone() }))
    }
}

impl<B: Backend> Reader for Streamer<B> {
    fn read(&self, split: &Split, request: &Request, sink: &mut dyn Sink) -> Result<Summary> {
        if request.places.is_some() {
            return Err(Error::internal("a database's rows cannot be read again by place"));
        }
        let placed = |error| fault::scrub(error, &self.address).at(&split.path);
        let limits = Limits {
            rows: (request.memory / ROW_BYTES).min(self.address.caps.window_rows()).clamp(1, WINDOW_ROWS),
            bytes: request
                .window_bytes
                .unwrap_or(usize::MAX)
                .min(database::WINDOW.of(request.memory))
                .clamp(1, WINDOW_BYTES),
            memory: request.memory,
            largest: request.largest,
        };
        let (pages, kept) = postcard::take_from_bytes(&split.detail).map_err(damaged)?;
        let kept: Option<Vec<sieve::Kept>> =
            (!kept.is_empty()).then(|| postcard::from_bytes(kept)).transpose().map_err(damaged)?;
        let (address, plan, pin, kept) = (&self.address, &self.plan, &self.pin, kept.as_deref());
        let scan = Scan { address, plan, pin, columns: request.columns, pages, kept, bound: Vec::new(), limits };
        let not_as_kept = || Error::changed(&split.path);
        let mut rows = B::scan(scan).map_err(placed)?;
        let (mut place, mut asked) = (0, Instant::now());
        while let Some(window) = rows.next().map_err(placed)? {
            self.access.count(window.bytes as u64);
            if window.rows == 0 {
                sink.idle()?;
                continue;
            }
            let places = place..place + window.rows as u64;
            place = places.end;
            let own = kept.map(|kept| kept.get(places.start as usize..place as usize).ok_or_else(not_as_kept));
            let own: Option<Vec<_>> = own.transpose()?.map(|kept| kept.iter().map(|kept| kept.place).collect());
            if sink.window(own.as_deref().map_or(Places::Run(places), Places::Each), &window.arrays)?.is_break() {
                return Ok(Summary::default());
            }
            self.address.caps.pace(asked, window.rows, || sink.idle())?;
            asked = Instant::now();
        }
        if kept.is_some_and(|kept| kept.len() as u64 != place) {
            return Err(not_as_kept());
        }
        Ok(Summary::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_tile_the_pages_and_the_last_is_open() {
        for pages in [2000, 12_345, 4_000_000_000] {
            let ranges: Vec<_> = cut(Some(pages), pages * 8192).into_iter().flatten().collect();
            assert!(ranges.len() > 1 && ranges[0].0 == 0 && ranges[ranges.len() - 1].1.is_none());
            assert!(ranges.windows(2).all(|pair| pair[0].1 == Some(pair[1].0) && pair[0].0 < pair[1].0));
        }
        assert_eq!(cut(Some(0), 0), [None]);
        assert_eq!(cut(None, 1 << 40), [None]);
    }
}
