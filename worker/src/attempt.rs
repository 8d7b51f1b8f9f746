//! What every stage works with: the job made ready, and one attempt's share of the worker.

use crate::Embedded;
use shardiff_common::input::Role;
use shardiff_common::job::{Column, Job};
use shardiff_common::staged::{Lane, Piece};
use shardiff_common::tally::Metrics;
use shardiff_common::task::{AttemptId, Outcome, Task};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_formats::{Reader, Spec};
use shardiff_storage::{Access, Exchange, Settings};
use shardiff_values::filter::Filter;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// A [`Job`] with its rules built and its storage open. All of a worker's tasks share it.
pub struct Context {
    pub job: Arc<Job>,
    pub columns: Vec<Column>,
    pub filters: Sides<Option<Filter>>,
    pub exchange: Exchange,
    access: Sides<Access>,
    embedded: Option<Embedded>,
    /// Made at first use: a worker that only matches needs no driver or password.
    readers: Sides<OnceLock<Arc<dyn Reader>>>,
}

impl Context {
    pub fn new(job: Arc<Job>, embedded: Option<Embedded>) -> Result<Self> {
        let open = |role, options: &Vec<_>| Access::from_settings(&Settings { role, options: options.clone() });
        let exchange = match (&embedded, &job.staging) {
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
        let filters = Sides::try_new(|side| job.filter.as_ref().map(|spec| Filter::new(spec, side)).transpose())?;
        Ok(Self { columns: job.prepare()?, filters, exchange, access, embedded, readers: Sides::default(), job })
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
    /// All that it may hold. Each stage says how it divides this.
    pub memory: usize,
    /// What it may hold for one outsize row or page.
    pub largest: usize,
    id: AttemptId,
    cancelled: &'a AtomicBool,
    written: Cell<u32>,
    pub metrics: RefCell<Metrics>,
}

impl<'a> Attempt<'a> {
    pub fn new(context: &'a Context, id: AttemptId, memory: usize, largest: usize, cancelled: &'a AtomicBool) -> Self {
        Self {
            context,
            job: &context.job,
            // Writing Parquet frees buffers of many sizes, and the allocator is slow to give those back.
            memory: if context.job.manifest { memory / 4 * 3 } else { memory },
            largest,
            id,
            cancelled,
            written: Cell::new(0),
            metrics: RefCell::default(),
        }
    }

    pub fn run(&self, task: &Task) -> Result<Outcome> {
        let mut outcome = match task {
            Task::Scan { side, splits } => crate::scan::run(self, *side, splits),
            Task::Match(task) => crate::matching::run(self, task),
            Task::Show(task) => crate::show::run(self, task),
            Task::Fetch(target) => crate::fetch::run(self, target),
            Task::Compare { source, cells } => crate::compare::run(self, source, cells),
        }?;
        let bytes_read = Side::BOTH.iter().map(|&side| self.context.access[side].take_bytes_read()).sum();
        outcome.tally.metrics = Metrics { bytes_read, ..self.metrics.take() };
        Ok(outcome)
    }

    /// Long loops call this now and then.
    pub fn go_on(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Stages an object under a name of this attempt's own. See [`Exchange::write`].
    pub fn stage(&self, lane: Lane, bytes: Vec<u8>, ends: &[(u32, usize)]) -> Result<Piece> {
        self.go_on()?;
        self.metrics.borrow_mut().bytes_staged += bytes.len() as u64;
        let kind = match lane {
            Lane::Records(_) => "records",
            Lane::Wants(..) => "wants",
            Lane::Cells(_) => "cells",
            Lane::Spool => "spool",
            Lane::Manifest => "manifest",
        };
        let name = format!("{kind}-{:x}-{}", self.id, self.written.replace(self.written.get() + 1));
        self.context.exchange.write(lane, &name, bytes, ends)
    }

    /// How large an object should grow, given `room` for it. Large ones save requests, small ones stay in the cache.
    pub fn object_bytes(&self, room: usize) -> usize {
        room.min(if self.job.staging.is_some() { 512 << 20 } else { 16 << 20 })
    }

    /// Puts a column's name on an error from its cells.
    pub fn in_column(&self, column: usize) -> impl Fn(Error) -> Error {
        move |error| error.at(format_args!("column `{}`", self.job.columns[column].name))
    }
}
