//! Leases, as a pure state machine: events and the time in, actions out.
//!
//! A run holds numbered jobs, which share its workers. A job that fails ends alone.
//!
//! A task may have several attempts, but the first to finish is the only one that is accepted. A worker that closes
//! its stream, says that it leaves, or falls silent goes by one path, [`Scheduler::lose`].

use crate::mask::Mask;
use crate::pipeline::{Pipeline, Stage, TaskId};
use shardiff_common::error::words;
use shardiff_common::memory::Reservation;
use shardiff_common::task::{AttemptId, Failed, JobId, Message, NewJob, Order, Outcome, Run, Said};
use shardiff_common::{Class, Error, Result};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

/// One connection of a worker. A worker that dials again is a new one.
pub type WorkerId = u64;

/// Attempts that may fail for a passing reason, each after the storage layer's own retries.
const FAILURES: usize = 4;
/// Workers that a task may take down with it. From the second, it runs alone, so that the blame is its own.
const DEATHS: u32 = 4;
/// An attempt is a straggler when it has taken this many times its stage's median.
const STRAGGLER: u32 = 3;

/// How much the scheduler puts up with. An embedded run has no policy: its worker cannot be lost or slow.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// A worker that is silent for this long is lost.
    pub lease: Duration,
    /// The run fails after this long with no worker.
    pub worker_timeout: Duration,
    /// No attempt is raced sooner.
    pub race_after: Duration,
}

#[derive(Debug)]
pub enum Event {
    Joined(WorkerId),
    Said(WorkerId, Said),
    Lost(WorkerId),
    /// Time has passed. A few a second are enough.
    Tick,
}

pub enum Action {
    Send(WorkerId, Order),
    /// Close its stream. If it is alive it will dial again.
    Disconnect(WorkerId),
    /// For the journal, if the scheduler was asked to record.
    Record(JobId, TaskId, Box<Outcome>),
    Ended(JobId, Result<Box<Ended>>),
}

/// A job whose pipeline has its end.
pub struct Ended {
    pub pipeline: Pipeline,
    /// Attempts that were lost, raced or failed.
    pub dropped: u64,
}

struct Job {
    order: Order,
    pipeline: Pipeline,
    took: BTreeMap<Stage, Vec<Duration>>,
    dropped: u64,
}

/// A task, among those of all jobs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    job: JobId,
    id: TaskId,
}

struct Worker {
    heard: Duration,
    pulls: usize,
    attempts: BTreeSet<AttemptId>,
    /// It runs a task that is suspected of killing workers, and takes no other meanwhile.
    isolated: bool,
}

#[derive(Clone, Copy)]
struct Attempt {
    task: Task,
    worker: WorkerId,
    began: Duration,
}

#[derive(Default)]
struct History {
    attempts: Vec<AttemptId>,
    /// The worker of each failed attempt.
    failures: Vec<WorkerId>,
    last_failure: Duration,
    deaths: u32,
}

#[derive(Default)]
pub struct Scheduler {
    jobs: BTreeMap<JobId, Job>,
    policy: Option<Policy>,
    record: bool,
    workers: BTreeMap<WorkerId, Worker>,
    /// Workers that have pulled, least busy first.
    hungry: BTreeSet<(usize, WorkerId)>,
    /// Workers whose first pull is on its way.
    arriving: BTreeSet<WorkerId>,
    queue: VecDeque<Task>,
    /// Tasks that wait out a back-off.
    delayed: BTreeSet<(Duration, Task)>,
    /// Tasks that wait for a permit, or have failed on every worker that has room and wait for one of the others.
    set_aside: Vec<Task>,
    attempts: BTreeMap<AttemptId, Attempt>,
    /// What scans hold of the caps on their databases.
    permits: BTreeMap<AttemptId, Vec<Reservation>>,
    tasks: BTreeMap<Task, History>,
    next_attempt: AttemptId,
    alone_since: Duration,
    last_event: Duration,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(policy: Option<Policy>, record: bool) -> Self {
        Self { policy, record, ..Self::default() }
    }

    /// Before the first job. `epoch` is higher for each coordinator of a run, which keeps their attempts apart.
    pub fn set_epoch(&mut self, epoch: u32) {
        self.next_attempt = u64::from(epoch) << 32;
    }

    /// Adds a job under a number that no running one has.
    pub fn add(&mut self, now: Duration, number: JobId, pipeline: Pipeline) {
        if self.jobs.is_empty() {
            self.alone_since = now;
        }
        let order = match NewJob::new(number, &pipeline.plan().job) {
            Ok(job) => Order::Job(job),
            Err(error) => return self.actions.push(Action::Ended(number, Err(error))),
        };
        self.actions.extend(self.workers.keys().map(|id| Action::Send(*id, order.clone())));
        self.jobs.insert(number, Job { order, pipeline, took: BTreeMap::new(), dropped: 0 });
        self.advance(number, Ok(()));
        self.assign(now);
    }

    /// The running jobs, in the order of their numbers.
    pub fn pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        self.jobs.values().map(|job| &job.pipeline)
    }

    pub fn pipeline(&self, number: JobId) -> Option<&Pipeline> {
        self.jobs.get(&number).map(|job| &job.pipeline)
    }

    /// After a job's pipeline has changed, or the job has failed: drops the attempts that it no longer needs, and
    /// queues its new tasks or ends it.
    fn advance(&mut self, number: JobId, result: Result<()>) {
        let Some(Job { pipeline, .. }) = self.jobs.get_mut(&number) else { return };
        self.queue.extend(pipeline.take_ready().into_iter().map(|id| Task { job: number, id }));
        let ended = result.is_err() || pipeline.end.is_some();
        // `--fail-fast` closes a whole stage at once.
        let own = || self.attempts.iter().filter(|(_, attempt)| attempt.task.job == number);
        if ended || own().next().is_some_and(|(_, oldest)| !self.is_open(oldest.task)) {
            own().map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.cancel(id));
        }
        if let Some(Job { pipeline, dropped, .. }) = ended.then(|| self.jobs.remove(&number)).flatten() {
            self.queue.retain(|task| task.job != number);
            self.delayed.retain(|(_, task)| task.job != number);
            self.set_aside.retain(|task| task.job != number);
            self.tasks.retain(|task, _| task.job != number);
            self.actions.extend(self.workers.keys().map(|id| Action::Send(*id, Order::Forget(number))));
            self.actions.push(Action::Ended(number, result.map(|()| Box::new(Ended { pipeline, dropped }))));
        }
    }

    fn is_open(&self, task: Task) -> bool {
        self.pipeline(task.job).is_some_and(|pipeline| pipeline.is_open(task.id))
    }

    fn count_dropped(&mut self, task: Task) {
        self.jobs.entry(task.job).and_modify(|job| job.dropped += 1);
    }

    /// After a time in which the coordinator did not listen, nobody's silence counts.
    fn renew(&mut self, now: Duration) {
        self.alone_since = now;
        self.workers.values_mut().for_each(|worker| worker.heard = now);
    }

    pub fn workers(&self) -> usize {
        self.workers.len()
    }

    pub fn actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// An error ends the run.
    pub fn handle(&mut self, now: Duration, event: Event) -> Result<()> {
        let paused = now - std::mem::replace(&mut self.last_event, now);
        if self.policy.is_some_and(|policy| paused > policy.lease / 2) {
            self.renew(now);
        }
        match event {
            Event::Joined(id) => {
                self.arriving.insert(id);
                self.workers.insert(id, Worker { heard: now, pulls: 0, attempts: BTreeSet::new(), isolated: false });
                self.actions.extend(self.jobs.values().map(|job| Action::Send(id, job.order.clone())));
            }
            Event::Said(id, message) => self.hear(now, id, message),
            Event::Lost(id) => self.lose(now, id, true),
            Event::Tick => self.tick(now)?,
        }
        self.assign(now);
        Ok(())
    }

    fn hear(&mut self, now: Duration, from: WorkerId, message: Said) {
        self.update(from, |worker| worker.heard = now);
        match message {
            Said::Message(Message::Heartbeat(()) | Message::Hello(_)) => {}
            Said::Message(Message::Pull(())) => {
                self.arriving.remove(&from);
                self.update(from, |worker| worker.pulls += 1);
            }
            Said::Message(Message::Leave(())) => self.lose(now, from, false),
            Said::Done(id, _) | Said::Message(Message::Failed(Failed { attempt: id, .. }))
                if self.attempts.get(&id).is_none_or(|known| known.worker != from) =>
            {
                tracing::info!(worker = from, attempt = id, "dropped a late result");
            }
            Said::Done(id, outcome) => {
                let Some(Attempt { task, began, .. }) = self.close(id) else { return };
                tracing::info!(worker = from, attempt = id, job = task.job, stage = ?task.id.stage, side = %task.id.side, index = task.id.index, "accepted");
                self.actions.extend(self.record.then(|| Action::Record(task.job, task.id, outcome.clone())));
                let rivals = self.tasks.remove(&task).map_or(Vec::new(), |history| history.attempts);
                rivals.into_iter().for_each(|id| self.cancel(id));
                let Some(job) = self.jobs.get_mut(&task.job) else { return };
                job.took.entry(task.id.stage).or_default().push(now - began);
                let accepted = job.pipeline.accept(task.id, *outcome);
                self.advance(task.job, accepted);
            }
            Said::Message(Message::Failed(Failed { attempt: id, error })) => {
                let Some(Attempt { task, .. }) = self.close(id) else { return };
                let history = self.tasks.entry(task).or_default();
                history.failures.push(from);
                history.last_failure = now;
                let used_up = history.failures.len() >= FAILURES && history.attempts.is_empty();
                if error.class() != Class::Transient || used_up {
                    return self.advance(task.job, Err(error));
                }
                tracing::warn!(
                    worker = from,
                    attempt = id,
                    error = %Mask::everything().error(error),
                    "a task failed, and will be tried again"
                );
                if history.attempts.is_empty() {
                    self.delayed.insert((now + Duration::from_millis(250 << history.failures.len()), task));
                }
                self.count_dropped(task);
            }
        }
    }

    fn lose(&mut self, now: Duration, id: WorkerId, died: bool) {
        self.arriving.remove(&id);
        self.update(id, |worker| worker.pulls = 0);
        let Some(worker) = self.workers.remove(&id) else { return };
        tracing::info!(worker = id, died, tasks = worker.attempts.len(), "lost a worker");
        self.actions.push(Action::Disconnect(id));
        self.alone_since = now;
        for attempt in worker.attempts {
            let Some(Attempt { task, .. }) = self.close(attempt) else { continue };
            tracing::info!(worker = id, attempt, job = task.job, stage = ?task.id.stage, side = %task.id.side, index = task.id.index, "lost an attempt");
            self.count_dropped(task);
            let history = self.tasks.entry(task).or_default();
            history.deaths += u32::from(died);
            if history.deaths >= DEATHS {
                let message =
                    words(format!("{DEATHS} workers died while ")) + self.jobs[&task.job].pipeline.describe(task.id);
                let error = Error::new(Class::Resources, message);
                self.advance(task.job, Err(error.hint("see their logs; if they ran out of memory, give them more")));
            } else if history.attempts.is_empty() {
                self.queue.push_front(task);
            }
        }
    }

    fn tick(&mut self, now: Duration) -> Result<()> {
        while let Some(&(_, task)) = self.delayed.first().filter(|(due, _)| *due <= now) {
            self.delayed.pop_first();
            self.queue.push_front(task);
        }
        let Some(policy) = self.policy else { return Ok(()) };
        let silent = self.workers.iter().filter(|(_, worker)| now - worker.heard > policy.lease);
        for id in silent.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.lose(now, id, true);
        }
        if self.workers.is_empty() && now - self.alone_since > policy.worker_timeout && !self.jobs.is_empty() {
            return Err(Error::transient(format!(
                "no worker has been connected for {} s",
                policy.worker_timeout.as_secs()
            ))
            .hint("start `shardiff worker` with this coordinator's address and token, or raise --worker-timeout"));
        }
        if self.queue.is_empty() && !self.hungry.is_empty() {
            self.race(now, policy);
        }
        Ok(())
    }

    /// Gives a second attempt, on another worker, to each task that is much slower than its stage's others.
    fn race(&mut self, now: Duration, policy: Policy) {
        let mut patience = BTreeMap::new();
        for Attempt { task: Task { job, id }, .. } in self.attempts.values() {
            let took = self.jobs.get_mut(job).and_then(|job| job.took.get_mut(&id.stage));
            patience.entry(*job).or_insert_with(|| match took.map(|took| (took.len() / 2, took)) {
                Some((middle, took)) => policy.race_after.max(*took.select_nth_unstable(middle).1 * STRAGGLER),
                // With nothing to go by, it may only be a long task.
                None => policy.race_after * 12,
            });
        }
        let alone =
            |task| self.tasks.get(&task).is_some_and(|history| history.attempts.len() == 1 && history.deaths < 2);
        let slow =
            self.attempts.values().filter(|slow| now - slow.began > patience[&slow.task.job] && alone(slow.task));
        for slow in
            slow.filter(|slow| self.jobs[&slow.task.job].pipeline.may_race(slow.task.id)).copied().collect::<Vec<_>>()
        {
            let mut others = self.hungry.iter().map(|(_, id)| *id).filter(|id| *id != slow.worker);
            let untried = others.clone().find(|id| !self.has_failed_on(slow.task, *id));
            // If the attempt is stuck, a worker on which a rival has failed may be the only way on.
            let rested = now - self.tasks[&slow.task].last_failure > patience[&slow.task.job];
            if let Some(worker) = untried.or_else(|| others.next().filter(|_| rested)) {
                tracing::info!(slow = slow.worker, worker, "racing a straggler");
                self.lease(now, slow.task, worker, false);
            }
        }
    }

    fn has_failed_on(&self, task: Task, worker: WorkerId) -> bool {
        self.tasks.get(&task).is_some_and(|history| history.failures.contains(&worker))
    }

    /// Whether a worker on which the task has not failed may yet get room. One whose slots are all stuck never does.
    fn has_better_hope(&self, now: Duration, task: Task) -> bool {
        let Some((policy, history)) = self.policy.zip(self.tasks.get(&task)) else { return false };
        now - history.last_failure < policy.worker_timeout
            && self.workers.keys().any(|id| !history.failures.contains(id))
    }

    fn assign(&mut self, now: Duration) {
        while let Some(task) = self.set_aside.pop() {
            self.queue.push_front(task);
        }
        while let (Some(&task), Some(least_busy)) = (self.queue.front(), self.hungry.first()) {
            let isolate = self.tasks.get(&task).is_some_and(|history| history.deaths >= 2);
            // A worker that is cut off from storage is always idle, and would use up all of a task's tries.
            let untried = self.hungry.iter().find(|(_, id)| !self.has_failed_on(task, *id));
            let &(busy, worker) = untried.unwrap_or(least_busy);
            if !self.is_open(task) {
                self.queue.pop_front();
            } else if untried.is_none() && self.has_better_hope(now, task) {
                self.set_aside.extend(self.queue.pop_front());
            } else if isolate && busy > 0 {
                // Handing out nothing more lets some worker run dry.
                break;
            } else if !self.arriving.is_empty() && busy * self.workers.len() >= self.queue.len() + self.attempts.len() {
                // It has its share. Otherwise the first few workers to pull would take the whole scan.
                break;
            } else if let Some(permits) = self.take_permits(task) {
                self.queue.pop_front();
                self.permits.insert(self.next_attempt, permits);
                self.lease(now, task, worker, isolate);
            } else {
                self.set_aside.extend(self.queue.pop_front());
            }
        }
    }

    /// None if the task would take a database past its caps. Only scans read one, and those are never raced.
    fn take_permits(&self, Task { job, id }: Task) -> Option<Vec<Reservation>> {
        let gates = self.pipeline(job)?.plan().gates[id.side].iter().filter(|_| id.stage == Stage::Scan);
        gates.map(|gate| gate.reserve(1)).collect()
    }

    fn lease(&mut self, now: Duration, task: Task, to: WorkerId, isolate: bool) {
        let id = self.next_attempt;
        self.next_attempt += 1;
        self.update(to, |worker| {
            (worker.pulls, worker.isolated) = (worker.pulls - 1, isolate);
            worker.attempts.insert(id);
        });
        tracing::info!(worker = to, attempt = id, job = task.job, stage = ?task.id.stage, side = %task.id.side, index = task.id.index, "leased");
        self.attempts.insert(id, Attempt { task, worker: to, began: now });
        self.tasks.entry(task).or_default().attempts.push(id);
        self.actions.push(Action::Send(
            to,
            Order::Run(Run { attempt: id, job: task.job, task: Some(self.jobs[&task.job].pipeline.task(task.id)) }),
        ));
    }

    fn cancel(&mut self, id: AttemptId) {
        if let Some(attempt) = self.close(id) {
            self.count_dropped(attempt.task);
            self.actions.push(Action::Send(attempt.worker, Order::Cancel(id)));
        }
    }

    /// Forgets an attempt, however it ended.
    fn close(&mut self, id: AttemptId) -> Option<Attempt> {
        let attempt = self.attempts.remove(&id)?;
        self.permits.remove(&id);
        self.update(attempt.worker, |worker| {
            worker.attempts.remove(&id);
            worker.isolated = false;
        });
        self.tasks.entry(attempt.task).or_default().attempts.retain(|other| *other != id);
        Some(attempt)
    }

    /// Changes a worker, if it is still known, and keeps its place among the hungry right.
    fn update(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        self.hungry.remove(&(worker.attempts.len(), id));
        change(worker);
        if worker.pulls > 0 && !worker.isolated {
            self.hungry.insert((worker.attempts.len(), id));
        }
    }
}
