//! One run, from planning to the report: the loop that gives the pure scheduler its clock and its I/O.

use crate::fleet::Fleet;
use crate::journal::{self, Header, Journal};
use crate::manifest::Manifest;
use crate::mask::Mask;
use crate::options::Options;
use crate::pipeline::{Accepted, End, Pipeline, Progress};
use crate::plan::{Setting, Tables};
use crate::scheduler::{Action, Event, Policy, Scheduler};
use crate::verdict;
use shardiff_common::job::{Pairing, Staging};
use shardiff_common::report::Report;
use shardiff_common::{Class, Error, Result, Sides};
use shardiff_storage::{Access, Exchange};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);

pub struct Run<'a> {
    pub options: &'a Options,
    pub access: &'a Sides<Access>,
    pub exchange: &'a Exchange,
    /// None for an embedded worker.
    pub policy: Option<Policy>,
    /// Keep a journal in staging, and go on from one that is there.
    pub resumable: bool,
    /// Set before an abort that should leave the workers and the staging for another coordinator.
    pub suspending: &'a AtomicBool,
    /// A private folder for copies of pipes.
    pub pipes: Option<&'a Path>,
    pub manifest: Option<&'a Manifest>,
    pub observe: &'a dyn Fn(&Progress),
}

/// Why a run gave no report.
#[derive(Debug)]
pub enum Stopped {
    Failed(Error),
    /// Its staging stays, and its workers dial again.
    Suspended,
    /// Another coordinator has its staging now.
    Replaced(Error),
}

impl Run<'_> {
    /// Runs the diff, and gives the report to `publish` while staging still exists. Unless the run is left to another
    /// coordinator, its workers are then dismissed and its staging is removed.
    pub fn run<T>(&self, fleet: &mut Fleet, publish: impl FnOnce(Report) -> Result<T>) -> Result<T, Stopped> {
        let mut journal = None;
        let report = Error::catch(Class::Internal, || self.compare(fleet, &mut journal));
        let mask = Mask::as_typed(&self.options.comparison);
        let report = report.map_err(|error| Error { message: mask.sentence(&error.message), ..error });
        let written = journal.as_mut().map_or(Ok(()), Journal::flush);
        if let Some(error) =
            [report.as_ref().err(), written.as_ref().err()].into_iter().flatten().find(|e| journal::is_replaced(e))
        {
            return Err(Stopped::Replaced(error.clone()));
        }
        if report.is_err() && self.suspending.load(Ordering::Relaxed) {
            return Err(Stopped::Suspended);
        }
        let published = report.and_then(publish);
        if let Exchange::Shared { access, folder } = self.exchange {
            fleet.dismiss();
            if self.resumable && !journal.is_some_and(|journal| journal.has_begun()) {
                // This coordinator has staged nothing, and another may be at work there.
                tracing::info!(folder, "the run was not taken over, so whatever it had staged stays");
            } else if let Err(error) = access.remove_all(folder) {
                tracing::warn!(folder, error = error.message, "the staged data was not removed");
            }
            fleet.dismiss();
        } else if self.options.inputs.any(|input| shardiff_databases::is_url(&input.location)) {
            // A server may go on with a query whose client has gone, so the tasks get time to cancel theirs.
            fleet.dismiss();
        }
        published.map_err(Stopped::Failed)
    }

    fn compare(&self, fleet: &mut Fleet, journal: &mut Option<Journal>) -> Result<Report> {
        let started = Instant::now();
        (self.observe)(&Progress { stage: "plan", ..Progress::default() });
        let mut earlier = None;
        if let (true, Exchange::Shared { access, folder }) = (self.resumable, self.exchange) {
            let opened = Journal::open(access, folder)?;
            (*journal, earlier) = (Some(opened.0), opened.1);
        }
        let mut found_columns =
            earlier.as_ref().map_or_else(Sides::default, |(header, _)| header.found_columns.clone());
        let mut scheduler: Option<Scheduler> = None;
        loop {
            let mut tables = Tables::open(self.options, self.access, &found_columns, self.pipes)?;
            if tables.would_end_unscanned() && tables.find_later_columns(&mut found_columns)? {
                continue;
            }
            let seed = earlier.as_ref().map_or_else(getrandom::u64, |(header, _)| Ok(header.seed));
            let seed = seed.map_err(|error| Error::internal(format!("cannot draw a seed: {error}")))?;
            let mut plan = tables.plan(Setting { seed, staging: self.staging() })?;
            let (mut accepted, mut epoch) = (Accepted::new(), 0);
            if let Some(journal) = journal {
                if let Some((header, done)) = earlier.take() {
                    let new = Header::new(&plan, self.options, found_columns.clone())?;
                    let Some(kept) = header.carry_over(done, &new, &mut plan) else {
                        tracing::warn!("the inputs or the options have changed, so the run starts again");
                        found_columns = Sides::default();
                        continue;
                    };
                    tracing::info!(outcomes = kept.len(), "resuming");
                    accepted = kept;
                }
                let header = Header::new(&plan, self.options, found_columns.clone())?;
                epoch = journal.begin(&header, &accepted, fleet.sender())?;
            }
            let mut pipeline = Pipeline::new(Arc::new(plan))?;
            accepted.into_iter().try_for_each(|(id, outcome)| pipeline.accept(id, outcome))?;
            let scheduler = match &mut scheduler {
                Some(scheduler) => {
                    scheduler.restart(pipeline, started.elapsed());
                    scheduler
                }
                none => none.insert(Scheduler::new(pipeline, self.policy, self.resumable, epoch, started.elapsed())),
            };
            match self.drive(scheduler, fleet, journal.as_ref(), started)? {
                End::Replan(new) => {
                    if new.source.iter().any(|name| found_columns.source.contains(name))
                        || new.target.iter().any(|name| found_columns.target.contains(name))
                    {
                        return Err(Error::internal("planning again did not add the columns that the scan met"));
                    }
                    found_columns.source.extend(new.source);
                    found_columns.target.extend(new.target);
                    self.exchange.release(|_| true);
                }
                end => return self.conclude(&tables, scheduler, end == End::Complete, started),
            }
        }
    }

    fn staging(&self) -> Option<Staging> {
        let Exchange::Shared { access, folder } = self.exchange else { return None };
        Some(Staging { folder: folder.clone(), storage: access.settings().options })
    }

    fn drive(
        &self,
        scheduler: &mut Scheduler,
        fleet: &mut Fleet,
        journal: Option<&Journal>,
        started: Instant,
    ) -> Result<End> {
        let (mut next_tick, mut stage) = (Duration::ZERO, "");
        loop {
            // What is waiting comes before the tick, or a pause of ours would look like the workers' silence.
            let event = fleet.next(next_tick.saturating_sub(started.elapsed()))?.unwrap_or(Event::Tick);
            let ticked = matches!(event, Event::Tick);
            let handled = scheduler.handle(started.elapsed(), event);
            if std::mem::replace(&mut stage, scheduler.pipeline.stage_name()) != stage || ticked {
                next_tick = started.elapsed() + TICK;
                self.exchange.release(|lane| scheduler.pipeline.is_spent(lane));
                (self.observe)(&Progress { workers: scheduler.workers(), ..scheduler.pipeline.progress() });
            }
            for action in scheduler.actions() {
                match action {
                    Action::Send(worker, order) => fleet.send(worker, order),
                    Action::Disconnect(worker) => fleet.disconnect(worker),
                    Action::Record(id, outcome) => {
                        if let Some(journal) = journal {
                            journal.record(id, *outcome);
                        }
                    }
                }
            }
            handled?;
            if let Some(end) = &scheduler.pipeline.end {
                return Ok(end.clone());
            }
        }
    }

    fn conclude(&self, tables: &Tables, scheduler: &Scheduler, complete: bool, started: Instant) -> Result<Report> {
        let (plan, findings) = (scheduler.pipeline.plan(), &scheduler.pipeline.findings);
        let unpaired = findings.tally.sides.all(|side| side.lone > 0);
        let likely_key =
            (plan.job.pairing == Pairing::Keyless).then(|| tables.likely_key(plan, unpaired && complete)).flatten();
        let mut report = verdict::report(plan, findings, complete, likely_key)?;
        if let Some(manifest) = self.manifest {
            (self.observe)(&Progress { stage: "manifest", ..scheduler.pipeline.progress() });
            let rows = report.rows.changed + report.rows.missing + report.rows.extra;
            manifest.write(&plan.job, self.exchange, &findings.manifest, rows)?;
        }
        report.metrics.bytes_read += self.access.source.take_bytes_read() + self.access.target.take_bytes_read();
        report.metrics.attempts_dropped = scheduler.dropped;
        report.metrics.seconds = started.elapsed().as_millis() as f64 / 1e3;
        Ok(report)
    }
}
