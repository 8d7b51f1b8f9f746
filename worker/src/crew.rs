//! A worker's threads, and how they share its memory.

use crate::attempt::{Attempt, Context, Embedded};
use crate::{compare, fetch, matching, sample, scan};
use shardiff_common::memory::slot;
use shardiff_common::task::{AttemptId, JobId, Order, Outcome, Run, Said, Task};
use shardiff_common::{Class, Error, Result};
use shardiff_storage::io::Turns;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

/// Tasks for each thread when they wait for a network.
const OVERLAP: usize = 4;
/// Values nest up to the stated depth, and a debug build's frames are large.
const STACK: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub threads: usize,
    /// For all tasks together.
    pub memory: usize,
    /// What all tasks together may take when each meets an outsize row or page. It exceeds `memory` only if the
    /// user set no limit.
    pub ceiling: usize,
}

impl Budget {
    /// How many tasks run at once.
    pub fn slots(&self, remote: bool) -> usize {
        let computing = self.threads.min(self.memory / slot::LEAST).max(1);
        if remote { (computing * OVERLAP).min(self.memory / slot::LEAST_SPARE).max(computing) } else { computing }
    }
}

type Running = Arc<Mutex<HashMap<AttemptId, Arc<AtomicBool>>>>;

struct Assignment {
    context: Arc<Result<Context>>,
    id: AttemptId,
    task: Option<Task>,
    cancelled: Arc<AtomicBool>,
}

/// Dropping it cancels its tasks, without waiting for them.
pub struct Crew {
    budget: Budget,
    embedded: Option<Embedded>,
    outbox: Arc<Outbox>,
    jobs: HashMap<JobId, Arc<Result<Context>>>,
    running: Running,
    queue: Option<Sender<Assignment>>,
}

/// Says `Leave` once the crew and its last thread have let go of it.
struct Outbox(Box<dyn Fn(Said) + Send + Sync>);

impl Drop for Outbox {
    fn drop(&mut self) {
        self.0(Said::LEAVE);
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Crew {
    /// `send` takes the messages for the coordinator, from any thread.
    pub fn new(budget: Budget, embedded: Option<Embedded>, send: impl Fn(Said) + Send + Sync + 'static) -> Self {
        let outbox = Arc::new(Outbox(Box::new(send)));
        Self { budget, embedded, outbox, jobs: HashMap::new(), running: Running::default(), queue: None }
    }

    /// Returns at once, and with nothing once the run has ended.
    pub fn obey(mut self, order: Order) -> Option<Self> {
        match order {
            Order::Job(job) => {
                let context = Context::new(&job, self.embedded.as_ref().map(|embedded| embedded.for_job(job.number)));
                if self.queue.is_none() {
                    self.queue = Some(
                        self.start(self.budget.slots(context.as_ref().is_ok_and(|context| context.job.remote)), STACK),
                    );
                }
                self.jobs.insert(job.number, Arc::new(context));
            }
            Order::Forget(number) => self.jobs.remove(&number).iter().flat_map(|job| &**job).for_each(Context::cancel),
            Order::Run(Run { attempt: id, job, task }) => {
                let cancelled = lock(&self.running).entry(id).or_default().clone();
                let queued = self.queue.as_ref().zip(self.jobs.get(&job).cloned());
                if queued
                    .is_none_or(|(queue, context)| queue.send(Assignment { context, id, task, cancelled }).is_err())
                {
                    let error = Error::new(Class::Resources, "the worker cannot start a thread for its task")
                        .hint("raise the system's limits on threads and address space");
                    self.outbox.0(Said::failed(id, error));
                }
            }
            Order::Cancel(id) => {
                lock(&self.running).get(&id).into_iter().for_each(|flag| flag.store(true, Ordering::Relaxed))
            }
            Order::Welcome(_) => {}
            Order::End(()) => return None,
        }
        Some(self)
    }

    fn start(&self, slots: usize, stack: usize) -> Sender<Assignment> {
        let (queue, assignments) = channel();
        let (assignments, turns) = (Arc::new(Mutex::new(assignments)), Turns::new(self.budget.threads));
        let (mut started, room) = (0, Arc::default());
        for _ in 0..slots {
            let slot = Slot {
                budget: self.budget,
                slots,
                room: Arc::clone(&room),
                assignments: assignments.clone(),
                turns: turns.clone(),
                running: self.running.clone(),
                outbox: self.outbox.clone(),
            };
            match std::thread::Builder::new().name("task".into()).stack_size(stack).spawn(|| slot.work()) {
                Ok(_) => started += 1,
                Err(error) => tracing::warn!(%error, "cannot start a thread"),
            }
        }
        if started == 0 {
            // The task that answers this fails. Without one, the run would wait for ever.
            self.outbox.0(Said::PULL);
        }
        queue
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        lock(&self.running).values().for_each(|flag| flag.store(true, Ordering::Relaxed));
        self.jobs.values().flat_map(|job| &**job).for_each(Context::cancel);
    }
}

struct Slot {
    budget: Budget,
    slots: usize,
    /// Tasks share it, and one that needs the memory of all slots takes it alone.
    room: Arc<RwLock<()>>,
    assignments: Arc<Mutex<Receiver<Assignment>>>,
    turns: Arc<Turns>,
    running: Running,
    outbox: Arc<Outbox>,
}

impl Slot {
    fn work(self) {
        loop {
            self.outbox.0(Said::PULL);
            let Ok(Assignment { context, id, task, cancelled }) = lock(&self.assignments).recv() else { return };
            let context = context.as_ref().as_ref().map_err(Error::clone);
            let task = task.ok_or_else(|| Error::internal("an attempt has no task"));
            let outcome = context.and_then(|context| self.attempt(context, id, &task?, &cancelled));
            lock(&self.running).remove(&id);
            match outcome {
                _ if cancelled.load(Ordering::Relaxed) => {}
                Ok(outcome) => self.outbox.0(Said::Done(id, Box::new(outcome))),
                Err(error) => self.outbox.0(Said::failed(id, error)),
            }
        }
    }

    fn attempt(&self, context: &Context, id: AttemptId, task: &Task, cancelled: &AtomicBool) -> Result<Outcome> {
        let Budget { memory, ceiling, .. } = self.budget;
        let attempt = Attempt::new(context, id, memory / self.slots, ceiling / self.slots, cancelled);
        let run = |attempt: &Attempt| self.turns.take(|| Error::catch(Class::Internal, || run(attempt, task)));
        let shared = self.room.read();
        match run(&attempt) {
            Err(error) if error.class() == Class::Resources && self.slots > 1 => {
                drop(shared);
                let _alone = self.room.write();
                attempt.go_on()?;
                run(&attempt.widened(self.slots))
            }
            outcome => outcome,
        }
    }
}

fn run(attempt: &Attempt, task: &Task) -> Result<Outcome> {
    let mut outcome = match task {
        Task::Scan(task) if let Some(digest) = &attempt.job.digest => {
            crate::fingerprint::scan::run(attempt, digest, &task.splits)
        }
        Task::Match(task) if let Some(digest) = &attempt.job.digest => {
            crate::fingerprint::find::run(attempt, digest, task)
        }
        Task::Scan(task) => scan::run(attempt, task.side(), &task.splits),
        Task::Walk(task) => crate::walk::run(attempt, task),
        Task::Match(task) => matching::run(attempt, task),
        Task::Sample(task) => sample::run(attempt, task),
        Task::Fetch(target) => fetch::run(attempt, target),
        Task::Compare(source) => compare::run(attempt, source),
        Task::Review(task) => matching::review(attempt, task),
    }?;
    outcome.tally.metrics = attempt.take_metrics();
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_common::task::Message;

    #[test]
    fn a_crew_without_threads_fails_a_task_and_does_not_just_wait() {
        let (said, messages) = channel();
        let budget = Budget { threads: 2, memory: slot::LEAST, ceiling: slot::LEAST };
        let mut crew = Crew::new(budget, None, move |message| drop(said.send(message)));
        // No system has room for such a stack.
        crew.queue = Some(crew.start(2, usize::MAX / 4));
        crew.jobs.insert(0, Arc::new(Err(Error::cancelled())));
        assert_eq!(messages.try_recv(), Ok(Said::PULL));
        let _crew = crew.obey(Order::Run(Run { attempt: 7, job: 0, task: Some(Task::Scan(Default::default())) }));
        assert!(
            matches!(messages.try_recv(), Ok(Said::Message(Message::Failed(failed))) if failed.error.class() == Class::Resources)
        );
    }
}
