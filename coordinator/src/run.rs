//! One run: the loop that gives the pure scheduler its clock and its I/O, while other threads plan jobs and hand them in.

use crate::fleet::{Fleet, Notice};
use crate::journal::{Earlier, Header, Journal};
use crate::pipeline::{Accepted, Pipeline};
use crate::scheduler::{Action, Ended, Event, Policy, Scheduler};
use crate::verdict;
use shardiff_common::report::Metrics;
use shardiff_common::task::JobId;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::Exchange;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// For a thread that plans and reports. Values nest up to the stated depth, and a debug build's frames are large.
pub const STACK: usize = 16 << 20;

pub struct Run<'a> {
    pub exchange: &'a Exchange,
    /// None for an embedded worker.
    pub policy: Option<Policy>,
    /// Keep a journal in staging, and go on from one that is there if this build wrote it.
    pub resumable: bool,
    pub build: &'a str,
    /// Set before an abort that should leave the workers and the staging for another coordinator.
    pub suspending: &'a AtomicBool,
    pub observe: &'a dyn Fn(&Progress),
}

/// The round of `--settle` that is under way, and the keys that it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settling {
    pub round: u64,
    pub keys: u64,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    pub stage: &'static str,
    /// Bytes of input in the scan, and rows in the other stages.
    pub done: u64,
    pub total: u64,
    pub settling: Option<Settling>,
    pub workers: usize,
    /// Of all jobs so far. The stage is that of the running job with the most work in it.
    pub metrics: Metrics,
    /// In a suite, the tables that are done and all of them.
    pub tables: Option<(usize, usize)>,
}

impl Progress {
    fn at(self, pipeline: &Pipeline) -> Self {
        let (done, total) = pipeline.work();
        Self { stage: pipeline.stage_name(), done, total, ..self }
    }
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

/// The way into a run, for any number of threads.
pub struct Jobs<'a> {
    pub(crate) exchange: &'a Exchange,
    /// None if the run keeps no journal.
    earlier: Option<Mutex<Earlier>>,
    requests: Option<Sender<Request>>,
    wake: Sender<Notice>,
    over: &'a AtomicBool,
}

enum Request {
    Job(Box<Handed>),
    Settling(Option<Settling>),
    /// What is being done for a job apart from its tasks.
    Stage(&'static str),
    Tables(usize, usize),
}

struct Handed {
    number: JobId,
    pipeline: Pipeline,
    journal: Option<(Header, Accepted)>,
    reply: Sender<Result<Box<Ended>>>,
}

impl Jobs<'_> {
    pub(crate) fn is_resumable(&self) -> bool {
        self.earlier.is_some()
    }

    /// What an earlier coordinator had done of a job.
    pub(crate) fn take_earlier(&self, number: JobId) -> Option<(Header, Accepted)> {
        self.earlier.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner).remove(&number)
    }

    /// Waits until the job has ended. `journal` is its header and the outcomes that the pipeline has been given.
    pub(crate) fn run(
        &self,
        number: JobId,
        pipeline: Pipeline,
        journal: Option<(Header, Accepted)>,
    ) -> Result<Box<Ended>> {
        let (reply, ended) = channel();
        self.ask(Request::Job(Box::new(Handed { number, pipeline, journal, reply })));
        ended.recv().map_err(|_| Error::cancelled())?
    }

    pub(crate) fn settling(&self, round: Option<Settling>) {
        self.ask(Request::Settling(round));
    }

    pub(crate) fn announce(&self, stage: &'static str) {
        self.ask(Request::Stage(stage));
    }

    pub(crate) fn count_tables(&self, done: usize, all: usize) {
        self.ask(Request::Tables(done, all));
    }

    /// Whether the run was cancelled or has failed, so that nothing more should be begun.
    pub(crate) fn is_over(&self) -> bool {
        self.over.load(Ordering::Relaxed)
    }

    /// A run that has ended drops what it is asked.
    fn ask(&self, request: Request) {
        self.requests.iter().zip([request]).for_each(|(requests, request)| drop(requests.send(request)));
        let _ = self.wake.send(Notice::Wake);
    }
}

impl Drop for Jobs<'_> {
    fn drop(&mut self) {
        self.requests = None;
        let _ = self.wake.send(Notice::Wake);
    }
}

impl Run<'_> {
    /// Serves the jobs that `work` hands in, and gives what it returns to `publish` while staging still exists. Unless
    /// the run is left to another coordinator, its workers are then dismissed and its staging is removed.
    pub fn run<R: Send, T>(
        &self,
        fleet: &mut Fleet,
        work: impl FnOnce(&Jobs) -> Result<R> + Send,
        publish: impl FnOnce(R) -> Result<T>,
    ) -> Result<T, Stopped> {
        let scheduler = Scheduler::new(self.policy, self.resumable);
        let (replies, progress, metrics) = Default::default();
        let mut serving =
            Serving { run: self, fleet, scheduler, journal: None, replies, progress, metrics, live: false };
        let done = Error::catch(Class::Internal, || serving.beside(work));
        let Serving { fleet, mut journal, live, .. } = serving;
        let written = journal.as_mut().map_or(Ok(()), Journal::close);
        if journal.as_ref().is_some_and(Journal::is_replaced) {
            return Err(Stopped::Replaced(written.and(done).err().unwrap_or_else(Error::cancelled)));
        }
        if done.is_err() && self.suspending.load(Ordering::Relaxed) {
            return Err(Stopped::Suspended);
        }
        let published = done.and_then(publish);
        if let Exchange::Shared { access, folder } = self.exchange {
            fleet.dismiss();
            if self.resumable && !journal.is_some_and(|journal| journal.has_begun()) {
                // This coordinator has staged nothing, and another may be at work there.
                tracing::info!(folder, "the run was not taken over, so whatever it had staged stays");
            } else if let Err(error) = access.remove_all(folder) {
                tracing::warn!(folder, %error, "the staged data was not removed");
            }
            fleet.dismiss();
        } else if live {
            // A server may go on with a query whose client has gone, so the tasks get time to cancel theirs.
            fleet.dismiss();
        }
        published.map_err(Stopped::Failed)
    }
}

struct Serving<'a> {
    run: &'a Run<'a>,
    fleet: &'a mut Fleet,
    scheduler: Scheduler,
    journal: Option<Journal>,
    replies: HashMap<JobId, Sender<Result<Box<Ended>>>>,
    progress: Progress,
    /// Each job's latest.
    metrics: HashMap<JobId, Metrics>,
    /// Some job has read a database.
    live: bool,
}

impl Serving<'_> {
    /// Runs `work` on a thread of its own, and serves it on this one.
    fn beside<R: Send>(&mut self, work: impl FnOnce(&Jobs) -> Result<R> + Send) -> Result<R> {
        let mut earlier = None;
        if let (true, Exchange::Shared { access, folder }) = (self.run.resumable, self.run.exchange) {
            let opened = Journal::open(access, folder, self.run.build)?;
            (self.journal, earlier) = (Some(opened.0), Some(Mutex::new(opened.1)));
        }
        let ((requests, asked), over) = (channel(), &AtomicBool::new(false));
        let jobs =
            Jobs { exchange: self.run.exchange, earlier, requests: Some(requests), wake: self.fleet.sender(), over };
        std::thread::scope(|scope| {
            let work = move || Error::catch(Class::Internal, || work(&jobs));
            let working = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
            let working =
                working.map_err(|error| Error::new(Class::Resources, format!("cannot start a thread: {error}")))?;
            let served = Error::catch(Class::Internal, || self.serve(asked));
            over.store(true, Ordering::Relaxed);
            self.replies.clear();
            served.and(working.join().map_err(|_| Error::internal("planning failed"))?)
        })
    }

    /// Until nobody can ask any more.
    fn serve(&mut self, asked: Receiver<Request>) -> Result<()> {
        let (started, mut next_tick) = (Instant::now(), Duration::ZERO);
        loop {
            // What is waiting comes before the tick, or a pause of ours would look like the workers' silence.
            let event = self.fleet.next(next_tick.saturating_sub(started.elapsed()))?.unwrap_or(Event::Tick);
            let ticked = matches!(event, Event::Tick);
            self.scheduler.handle(started.elapsed(), event)?;
            match asked.try_recv() {
                Ok(Request::Settling(round)) => self.progress.settling = round,
                Ok(Request::Job(handed)) => self.add(started.elapsed(), *handed)?,
                Ok(Request::Stage(stage)) => self.progress = Progress { stage, done: 0, total: 0, ..self.progress },
                Ok(Request::Tables(done, all)) => self.progress.tables = Some((done, all)),
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return Ok(()),
            }
            let only = self.scheduler.pipelines().next().filter(|_| self.replies.len() == 1);
            if ticked || only.is_some_and(|pipeline| pipeline.stage_name() != self.progress.stage) {
                next_tick = started.elapsed() + TICK;
                let is_spent = |job, lane| self.scheduler.pipeline(job).is_some_and(|pipeline| pipeline.is_spent(lane));
                self.run.exchange.release(is_spent);
                self.observe();
            }
            self.act();
        }
    }

    fn observe(&mut self) {
        let running = self.replies.keys().filter_map(|job| Some((*job, self.scheduler.pipeline(*job)?)));
        self.metrics.extend(running.map(|(job, pipeline)| (job, verdict::metrics(&pipeline.findings.tally))));
        let largest = self.scheduler.pipelines().max_by_key(|pipeline| pipeline.work().1);
        self.progress = largest.map_or(self.progress, |pipeline| self.progress.at(pipeline));
        let metrics = self.metrics.values().fold(Metrics::default(), |sum, job| Metrics {
            bytes_read: sum.bytes_read + job.bytes_read,
            bytes_staged: sum.bytes_staged + job.bytes_staged,
            rows_compared_total: sum.rows_compared_total + job.rows_compared_total,
            value_diverged_total: sum.value_diverged_total + job.value_diverged_total,
            peak_index_bytes: sum.peak_index_bytes.max(job.peak_index_bytes),
            ..sum
        });
        (self.run.observe)(&Progress { workers: self.scheduler.workers(), metrics, ..self.progress });
    }

    fn add(&mut self, now: Duration, Handed { number, pipeline, journal, reply }: Handed) -> Result<()> {
        if let Some((journal, (header, accepted))) = self.journal.as_mut().zip(journal)
            && let Some(epoch) = journal.begin(number, header, accepted, self.fleet.sender())?
        {
            self.scheduler.set_epoch(epoch);
        }
        self.live |= pipeline.plan().sides.any(|side| side.live);
        self.replies.insert(number, reply);
        self.scheduler.add(now, number, pipeline);
        Ok(())
    }

    fn act(&mut self) {
        for action in self.scheduler.actions() {
            match action {
                Action::Send(worker, order) => self.fleet.send(worker, order),
                Action::Disconnect(worker) => self.fleet.disconnect(worker),
                Action::Record(job, id, outcome) => {
                    if let Some(journal) = &self.journal {
                        journal.record(job, id, *outcome);
                    }
                }
                Action::Ended(job, ended) => {
                    if let Ok(Ended { pipeline, .. }) = ended.as_deref() {
                        self.progress = self.progress.at(pipeline);
                        self.metrics.insert(job, verdict::metrics(&pipeline.findings.tally));
                    }
                    self.replies.remove(&job).map(|reply| reply.send(ended));
                }
            }
        }
    }
}
