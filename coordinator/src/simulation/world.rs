//! Virtual time, workers and a network round the real scheduler.
//!
//! A session's stream keeps its order, as gRPC's does. Results travel apart from it, as Flight's do, so they overtake
//! it and each other, arrive twice, and reach a coordinator that has been restarted.

use super::work::Work;
use crate::pipeline::{Accepted, End, Pipeline};
use crate::plan::Plan;
use crate::scheduler::{Action, Ended, Event, Policy, Scheduler, WorkerId};
use fastrand::Rng;
use shardiff_common::job::Job;
use shardiff_common::task::{AttemptId, JobId, Order, Outcome, Run, Said, Task};
use shardiff_common::{Error, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const SECOND: u64 = 1000;
pub const POLICY: Policy = Policy {
    lease: Duration::from_secs(10),
    worker_timeout: Duration::from_secs(600),
    race_after: Duration::from_secs(5),
};
/// A run that has not ended by then never will.
const FOR_EVER: u64 = 20_000 * SECOND;
/// So long that a run which waits for it counts as hung.
const STUCK: u64 = 2 * FOR_EVER;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The worker dies, and its stream closes.
    Crash,
    /// The worker dies, and nobody is told.
    Vanish,
    /// The worker stops for a while, which may be longer than its lease.
    Freeze,
    Leave,
    /// The next attempt fails for a passing reason.
    Transient,
    /// The next attempt takes ten times as long.
    Straggle,
    /// The next attempt never ends, though its worker lives.
    Stick,
    /// The coordinator dies. The next finds a prefix of the journal.
    Restart,
}

#[derive(Clone, Debug, Default)]
pub struct Weather {
    /// Each worker's slots.
    pub workers: Vec<usize>,
    /// Milliseconds, at most: until a worker first dials, for a message, and for a task.
    pub arrival: u64,
    pub latency: u64,
    pub task_time: u64,
    /// Some results are sent twice, and some are very late.
    pub flaky: bool,
    /// With their times.
    pub faults: Vec<(u64, Fault)>,
    /// Scanning this file of the first job kills a worker.
    pub poison: Option<String>,
    pub journal: bool,
}

enum Happening {
    Dial(usize),
    Tick,
    Fault(Fault),
    Hear(Event),
    At(WorkerId, Step),
}

#[expect(clippy::large_enum_variant, reason = "a boxed order could not be matched")]
enum Step {
    Obey(Order),
    Closed,
    Beat,
    Finish(AttemptId),
    Die,
    Wake,
}

#[derive(Default)]
struct Session {
    slots: usize,
    jobs: BTreeMap<JobId, Job>,
    has_pulled: bool,
    /// None if it is going to fail.
    running: BTreeMap<AttemptId, Option<Outcome>>,
    frozen_until: u64,
    put_off: Vec<Step>,
}

/// One of the run's jobs.
pub struct Simulated {
    pub work: Work,
    pub ended: Option<Result<Box<Ended>>>,
    plan: Arc<Plan>,
    journal: Accepted,
    /// Outcomes that came with the journal's header, and so cannot be lost.
    safe: usize,
}

pub struct World {
    pub jobs: Vec<Simulated>,
    scheduler: Scheduler,
    /// Milliseconds.
    pub now: u64,
    /// The faults that took effect.
    pub fired: Vec<Fault>,
    /// Outcomes that a restarted coordinator took from the journal.
    pub replayed: usize,
    weather: Weather,
    random: Rng,
    future: BTreeMap<(u64, u64), Happening>,
    /// Numbers sessions, and orders happenings of one instant.
    count: u64,
    sessions: BTreeMap<WorkerId, Session>,
    /// When the last thing sent each way on each stream arrives.
    streams: BTreeMap<(WorkerId, bool), u64>,
    /// Faults that wait for the next attempt.
    due: Vec<Fault>,
    epoch: u32,
}

impl World {
    pub fn new(works: Vec<Work>, weather: Weather, random: Rng) -> Self {
        let job =
            |work: Work| Simulated { plan: work.tables.plan(false), work, ended: None, journal: Vec::new(), safe: 0 };
        let (jobs, scheduler) = (works.into_iter().map(job).collect(), Scheduler::new(Some(POLICY), weather.journal));
        let (fired, future, sessions, streams, due) = Default::default();
        Self {
            jobs,
            scheduler,
            now: 0,
            fired,
            replayed: 0,
            weather,
            random,
            future,
            count: 0,
            sessions,
            streams,
            due,
            epoch: 0,
        }
    }

    /// Hands a job to the scheduler, with what its journal holds.
    fn add(&mut self, number: usize) -> Result<()> {
        let job = &self.jobs[number];
        let mut pipeline = Pipeline::new(job.plan.clone())?;
        job.journal.iter().try_for_each(|(id, outcome)| pipeline.accept(*id, outcome.clone()))?;
        self.scheduler.add(Duration::from_millis(self.now), number as JobId, pipeline);
        self.act()
    }

    /// Runs until every job has ended, and panics if one never does.
    pub fn run(&mut self) -> Result<()> {
        (0..self.jobs.len()).try_for_each(|number| self.add(number))?;
        let Weather { workers, faults, .. } = self.weather.clone();
        workers.into_iter().for_each(|slots| self.dial(slots, self.weather.arrival));
        faults.into_iter().for_each(|(time, fault)| self.at(time, Happening::Fault(fault)));
        self.at(0, Happening::Tick);
        while self.jobs.iter().any(|job| job.ended.is_none()) {
            let ((now, _), happening) = self.future.pop_first().expect("ticks never stop");
            self.now = now;
            assert!(now < FOR_EVER, "the run does not end");
            match happening {
                Happening::Tick => {
                    self.at(now + SECOND, Happening::Tick);
                    self.hear(Event::Tick)?;
                }
                Happening::Dial(slots) => {
                    let id = self.count;
                    self.sessions.insert(id, Session { slots, ..Session::default() });
                    self.at(now, Happening::At(id, Step::Beat));
                    self.hear(Event::Joined(id))?;
                }
                Happening::Hear(event) => self.hear(event)?,
                Happening::At(id, step) => self.step(id, step),
                Happening::Fault(fault) => self.strike(fault)?,
            }
        }
        Ok(())
    }

    fn at(&mut self, time: u64, happening: Happening) {
        self.count += 1;
        self.future.insert((time, self.count), happening);
    }

    fn dial(&mut self, slots: usize, within: u64) {
        let time = self.now + self.random.u64(..=within);
        self.at(time, Happening::Dial(slots));
    }

    fn stream(&mut self, id: WorkerId, happening: Happening) {
        let last = self.streams.entry((id, matches!(happening, Happening::Hear(_)))).or_default();
        let time = (self.now + self.random.u64(..=self.weather.latency)).max(*last);
        *last = time;
        self.at(time, happening);
    }

    fn say(&mut self, id: WorkerId, message: Said) {
        self.stream(id, Happening::Hear(Event::Said(id, message)));
    }

    fn hear(&mut self, event: Event) -> Result<()> {
        self.scheduler.handle(Duration::from_millis(self.now), event)?;
        self.act()
    }

    fn act(&mut self) -> Result<()> {
        let mut again = Vec::new();
        for action in self.scheduler.actions() {
            match action {
                Action::Send(id, order) => self.stream(id, Happening::At(id, Step::Obey(order))),
                Action::Disconnect(id) => self.stream(id, Happening::At(id, Step::Closed)),
                Action::Record(job, task, outcome) => {
                    let journal = &mut self.jobs[job as usize].journal;
                    assert!(journal.iter().all(|(other, _)| *other != task), "{task:?} was accepted twice");
                    journal.push((task, *outcome));
                }
                Action::Ended(number, Ok(ended)) if matches!(ended.pipeline.end, Some(End::Replan(_))) => {
                    let job = &mut self.jobs[number as usize];
                    (job.plan, job.journal, job.safe) = (job.work.tables.plan(true), Vec::new(), 0);
                    again.push(number as usize);
                }
                Action::Ended(job, ended) => self.jobs[job as usize].ended = Some(ended),
            }
        }
        again.into_iter().try_for_each(|number| self.add(number))
    }

    fn step(&mut self, id: WorkerId, step: Step) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if self.now < session.frozen_until {
            return session.put_off.push(step);
        }
        if !session.put_off.is_empty() {
            let steps = std::mem::take(&mut session.put_off);
            return steps.into_iter().chain([step]).for_each(|step| self.step(id, step));
        }
        match step {
            Step::Beat => {
                self.say(id, Said::HEARTBEAT);
                self.at(self.now + 2 * SECOND, Happening::At(id, Step::Beat));
            }
            Step::Obey(Order::Forget(job)) => drop(session.jobs.remove(&job).expect("it has had the job")),
            Step::Obey(Order::Job(job)) => {
                assert!(session.jobs.insert(job.number, job.open().unwrap()).is_none(), "two jobs have one number");
                let pulls = if std::mem::replace(&mut session.has_pulled, true) { 0 } else { session.slots };
                (0..pulls).for_each(|_| self.say(id, Said::PULL));
            }
            Step::Obey(Order::Run(Run { attempt, job, task })) => self.begin(id, attempt, job, &task.unwrap()),
            Step::Obey(Order::Cancel(attempt)) => {
                if session.running.remove(&attempt).is_some() {
                    self.say(id, Said::PULL);
                }
            }
            Step::Obey(Order::Welcome(_) | Order::End(())) => {
                unreachable!("the scheduler neither greets nor dismisses")
            }
            Step::Finish(attempt) => {
                match session.running.remove(&attempt) {
                    Some(Some(outcome)) => self.put(id, attempt, outcome),
                    Some(None) => self.say(id, Said::failed(attempt, Error::transient("the server keeps failing"))),
                    None => return,
                }
                self.say(id, Said::PULL);
            }
            Step::Wake => {}
            Step::Closed | Step::Die => self.end(id, Some(Event::Lost(id))),
        }
    }

    fn begin(&mut self, id: WorkerId, attempt: AttemptId, job: JobId, task: &Task) {
        let session = self.sessions.get_mut(&id).expect("it has just obeyed");
        assert!(session.running.len() < session.slots, "a task came that was not pulled");
        let outcome = self.jobs[job as usize].work.run(&session.jobs[&job], attempt, task);
        let fault = self.due.pop().inspect(|fault| self.fired.push(*fault));
        session.running.insert(attempt, (fault != Some(Fault::Transient)).then_some(outcome));
        let usual = self.random.u64(self.weather.task_time / 4..=self.weather.task_time);
        let poisoned = |poison: &String| match task {
            Task::Scan(scan) if job == 0 => scan.splits.iter().any(|assigned| assigned.split.path == *poison),
            _ => false,
        };
        let (time, step) = match fault {
            _ if self.weather.poison.as_ref().is_some_and(poisoned) => (usual, Step::Die),
            Some(Fault::Straggle) => (usual * 10, Step::Finish(attempt)),
            Some(Fault::Stick) => (STUCK, Step::Finish(attempt)),
            _ => (usual, Step::Finish(attempt)),
        };
        self.at(self.now + time, Happening::At(id, step));
    }

    fn put(&mut self, id: WorkerId, attempt: AttemptId, outcome: Outcome) {
        let twice = (self.weather.flaky && self.random.u8(..5) == 0).then(|| outcome.clone());
        for outcome in twice.into_iter().chain([outcome]) {
            let late = self.weather.flaky && self.random.u8(..10) == 0;
            let time = self.now + self.random.u64(..=if late { 20 * SECOND } else { self.weather.latency });
            self.at(time, Happening::Hear(Event::Said(id, Said::Done(attempt, Box::new(outcome)))));
        }
    }

    /// Ends a session. The worker, or one in its place, dials again.
    fn end(&mut self, id: WorkerId, last_word: Option<Event>) {
        let Some(session) = self.sessions.remove(&id) else { return };
        last_word.into_iter().for_each(|event| self.stream(id, Happening::Hear(event)));
        self.dial(session.slots, 3 * SECOND);
    }

    fn strike(&mut self, fault: Fault) -> Result<()> {
        match (fault, self.random.choice(self.sessions.keys().copied())) {
            (Fault::Transient | Fault::Straggle | Fault::Stick, _) => {
                self.due.push(fault);
                return Ok(());
            }
            (Fault::Restart, _) => self.restart()?,
            (_, None) => return Ok(()),
            (Fault::Crash, Some(id)) => self.end(id, Some(Event::Lost(id))),
            (Fault::Vanish, Some(id)) => self.end(id, None),
            (Fault::Leave, Some(id)) => self.end(id, Some(Event::Said(id, Said::LEAVE))),
            (Fault::Freeze, Some(id)) => {
                let until = self.now + self.random.u64(..25 * SECOND);
                self.sessions.entry(id).and_modify(|session| session.frozen_until = until.max(session.frozen_until));
                self.at(until, Happening::At(id, Step::Wake));
            }
        }
        self.fired.push(fault);
        Ok(())
    }

    fn restart(&mut self) -> Result<()> {
        self.epoch += 1;
        self.scheduler = Scheduler::new(Some(POLICY), true);
        self.scheduler.set_epoch(self.epoch);
        for id in self.sessions.keys().copied().collect::<Vec<_>>() {
            self.stream(id, Happening::At(id, Step::Closed));
        }
        for job in &mut self.jobs {
            job.safe = self.random.usize(job.safe.max(job.journal.len().saturating_sub(6))..=job.journal.len());
            job.journal.truncate(job.safe);
            (self.replayed, job.ended) = (self.replayed + job.safe, None);
        }
        (0..self.jobs.len()).try_for_each(|number| self.add(number))
    }
}
