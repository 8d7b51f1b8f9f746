//! What every stage works with: the job made ready, and one attempt's share of the worker.

use shardiff_common::input::{Input, Role};
use shardiff_common::job::{Column, Job};
use shardiff_common::memory::{Pool, Reservation, Share};
use shardiff_common::staged::{Lane, Piece};
use shardiff_common::tally::Metrics;
use shardiff_common::task::{AttemptId, JobId, NewJob, first_job};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_formats::{Reader, Spec};
use shardiff_storage::{Access, Exchange, Settings};
use shardiff_values::filter::Filter;
use shardiff_values::hash::Seed;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// What a worker in the coordinator's process shares with it, secrets included.
#[derive(Clone)]
pub struct Embedded {
    pub exchange: Exchange,
    pub access: Sides<Access>,
    pub inputs: Sides<Input>,
    pub apart: Apart,
}

/// The jobs that reach their tables with other settings than the run's. Clones are the same list.
#[derive(Clone, Default)]
pub struct Apart(Arc<Mutex<HashMap<JobId, Reach>>>);

type Reach = (Sides<Access>, Sides<Input>);

impl Apart {
    /// Before the job is handed in.
    pub fn insert(&self, job: JobId, access: Sides<Access>, inputs: Sides<Input>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(job, (access, inputs));
    }
}

impl Embedded {
    pub(crate) fn for_job(&self, job: JobId) -> Self {
        let own = self.apart.0.lock().unwrap_or_else(PoisonError::into_inner).get(&first_job(job)).cloned();
        own.map_or_else(|| self.clone(), |(access, inputs)| Self { access, inputs, ..self.clone() })
    }
}

/// A [`Job`] with its rules built and its storage open. All of its tasks on a worker share it.
pub struct Context {
    number: JobId,
    pub job: Job,
    pub columns: Vec<Column>,
    /// If the job goes by lines.
    pub line_seed: Option<Seed>,
    pub filters: Sides<Option<Filter>>,
    pub exchange: Exchange,
    access: Sides<Access>,
    embedded: Option<Embedded>,
    /// Made at first use: a worker that only matches needs no driver or password.
    readers: Sides<OnceLock<Arc<dyn Reader>>>,
}

impl Context {
    pub fn new(new: &NewJob, embedded: Option<Embedded>) -> Result<Self> {
        let (number, job) = (new.number, new.open()?);
        let open = |role, options: &Vec<_>| Access::from_settings(&Settings { role, options: options.clone() });
        let exchange = match (&embedded, &job.staging) {
            (Some(Embedded { exchange: Exchange::Shared { access, folder }, .. }), _) => {
                Exchange::Shared { access: access.fork(), folder: folder.clone() }
            }
            (Some(embedded), _) => embedded.exchange.clone(),
            (None, Some(staging)) => {
                Exchange::Shared { access: open(Role::Staging, &staging.storage), folder: staging.folder.clone() }
            }
            (None, None) => return Err(Error::internal("the job names no staging")),
        };
        let access = Sides::new(|side| match &embedded {
            Some(embedded) => embedded.access[side].fork(),
            None => open(Role::Side(side), &job.tables[side].storage),
        });
        let filters =
            Sides::try_new(|side| job.filters[side].as_ref().map(|spec| Filter::new(spec, side)).transpose())?;
        Ok(Self {
            number,
            line_seed: job.by_lines.then(|| job.line_seed()),
            columns: job.prepare()?,
            filters,
            exchange,
            access,
            embedded,
            readers: Sides::default(),
            job,
        })
    }

    pub fn reader(&self, side: Side) -> Result<Arc<dyn Reader>> {
        if let Some(reader) = self.readers[side].get() {
            return Ok(reader.clone());
        }
        // Not made inside the cell: a thread that waited there would keep its turn from the one that is connecting.
        let table = &self.job.tables[side];
        let spec = Spec { format: table.format.clone(), detail: table.detail.clone() };
        let typed = self.embedded.as_ref().map(|embedded| &embedded.inputs[side]);
        let reader = shardiff_tables::reader(&spec, side, &self.access[side], typed)?;
        Ok(self.readers[side].get_or_init(|| reader).clone())
    }

    /// Ends the requests that tasks are waiting for.
    pub fn cancel(&self) {
        self.access.source.cancel();
        self.access.target.cancel();
        if let Exchange::Shared { access, .. } = &self.exchange {
            access.cancel();
        }
    }
}

pub struct Attempt<'a> {
    pub context: &'a Context,
    pub job: &'a Job,
    /// All that it may hold, which [`shardiff_common::memory`] divides.
    memory: usize,
    pool: Pool,
    /// The same, if the process took all that it may.
    pub ceiling: usize,
    id: AttemptId,
    cancelled: &'a AtomicBool,
    written: Cell<u32>,
    pub metrics: RefCell<Metrics>,
}

impl<'a> Attempt<'a> {
    pub fn new(context: &'a Context, id: AttemptId, memory: usize, ceiling: usize, cancelled: &'a AtomicBool) -> Self {
        let (written, metrics) = Default::default();
        Self { context, job: &context.job, memory, pool: Pool::new(memory), ceiling, id, cancelled, written, metrics }
    }

    /// The same attempt, to be made again with the memory of so many slots. Its objects take new names.
    pub fn widened(self, slots: usize) -> Self {
        let memory = self.memory * slots;
        Self { memory, pool: Pool::new(memory), ceiling: self.ceiling * slots, ..self }
    }

    /// For memory that is held briefly, or that a reader keeps to.
    pub fn share(&self, share: Share) -> usize {
        share.of(self.memory)
    }

    /// For a buffer that stays.
    pub fn reserve(&self, share: Share) -> Result<Reservation> {
        let reserved = self.pool.reserve(self.share(share));
        reserved.ok_or_else(|| Error::internal("a stage's shares of memory come to more than the whole"))
    }

    /// What it has cost so far.
    pub fn take_metrics(&self) -> Metrics {
        let bytes_read = Side::BOTH.iter().map(|&side| self.context.access[side].take_bytes_read()).sum();
        Metrics { bytes_read, ..self.metrics.take() }
    }

    /// Long loops call this now and then.
    pub fn go_on(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Stages an object under a name of this attempt's own. See [`Exchange::write`].
    pub fn stage(&self, lane: Lane, bytes: Vec<u8>, ends: &[(u32, usize)]) -> Result<Piece> {
        self.go_on()?;
        self.metrics.borrow_mut().bytes_staged += bytes.len() as u64;
        let kind = lane.content().as_str_name().to_lowercase();
        let job = self.context.number;
        let name = format!("{kind}-{job}-{:x}-{}", self.id, self.written.replace(self.written.get() + 1));
        self.context.exchange.write(job, lane, &name, bytes, ends)
    }

    /// How large an object should grow, given `room` for it. Large ones save requests, small ones stay in the cache.
    pub fn object_bytes(&self, room: usize) -> usize {
        room.min(if self.job.staging.is_some() { 512 << 20 } else { 16 << 20 })
    }

    /// Refuses a document that could not be compared within the budget.
    pub fn admit(&self, side: Side, column: usize, cells: &dyn arrow_array::Array) -> Result<()> {
        self.context.columns[column].rule.admit(side, cells, shardiff_common::memory::slot::OUTSIZE.of(self.ceiling))
    }

    /// Puts a column's name on an error from its cells.
    pub fn in_column(&self, column: usize) -> impl Fn(Error) -> Error {
        move |error| error.in_column(&self.job.columns[column].name)
    }
}
