//! Single rules of the scheduler, event by event.

use super::tables::Tables;
use super::world::POLICY;
use crate::pipeline::Pipeline;
use crate::scheduler::{Action, Event, Scheduler, WorkerId};
use shardiff_common::task::{AttemptId, Message, Order};
use shardiff_common::{Class, Error, Result, Sides};
use std::time::Duration;

struct Scene {
    scheduler: Scheduler,
    now: Duration,
    leases: Vec<(WorkerId, AttemptId)>,
}

impl Scene {
    /// One scan task, and workers that have room for all its tries.
    fn new(workers: u64) -> Self {
        Self::with_tasks(1, workers)
    }

    fn with_tasks(tasks: u32, workers: u64) -> Self {
        let tables = Tables::draw(&mut fastrand::Rng::with_seed(0));
        let tables =
            Tables { files: Sides { source: tasks, target: 0 }, splits_per_file: 1, split_bytes: 1 << 30, ..tables };
        let pipeline = Pipeline::new(tables.plan(false)).unwrap();
        let scheduler = Scheduler::new(pipeline, Some(POLICY), false, 0, Duration::ZERO);
        let mut scene = Self { scheduler, now: Duration::ZERO, leases: Vec::new() };
        (0..workers).for_each(|id| scene.join(id));
        scene
    }

    fn join(&mut self, id: WorkerId) {
        self.handle(Event::Joined(id)).unwrap();
        (0..8).for_each(|_| self.handle(Event::Said(id, Message::Pull)).unwrap());
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        self.scheduler.handle(self.now, event)?;
        for action in self.scheduler.actions() {
            if let Action::Send(worker, Order::Run(attempt, _)) = action {
                self.leases.push((worker, attempt));
            }
        }
        Ok(())
    }

    /// In which no worker says anything.
    fn wait(&mut self, seconds: u64) -> Result<()> {
        (0..seconds).try_for_each(|_| {
            self.now += Duration::from_secs(1);
            self.handle(Event::Tick)
        })
    }

    fn fail(&mut self, error: Error) -> Result<()> {
        let (worker, attempt) = self.leases[self.leases.len() - 1];
        self.handle(Event::Said(worker, Message::Failed(attempt, error)))?;
        self.wait(2)
    }
}

#[test]
fn bad_input_is_not_tried_again() {
    assert_eq!(Scene::new(2).fail(Error::input("damaged")), Err(Error::input("damaged")));
}

#[test]
fn a_failed_task_goes_to_other_workers_first_and_has_four_tries() {
    let mut scene = Scene::new(3);
    (0..3).for_each(|_| scene.fail(Error::transient("503")).unwrap());
    assert_eq!(scene.fail(Error::transient("503")), Err(Error::transient("503")));
    assert_eq!(scene.leases, [(0, 0), (1, 1), (2, 2), (0, 3)]);
}

#[test]
fn workers_that_join_together_share_the_scan_whoever_pulls_first() {
    let mut scene = Scene::with_tasks(8, 0);
    (0..4).for_each(|id| scene.handle(Event::Joined(id)).unwrap());
    (0..32).for_each(|pull| scene.handle(Event::Said(pull / 8, Message::Pull)).unwrap());
    // With the last worker's first pull, nobody is waited for any more.
    assert_eq!(scene.leases.iter().map(|(worker, _)| *worker).collect::<Vec<_>>(), [0, 0, 1, 1, 2, 2, 3, 0]);
}

#[test]
fn a_pause_of_the_coordinator_is_not_the_silence_of_its_workers() {
    let mut scene = Scene::new(2);
    scene.now += POLICY.lease * 3;
    scene.wait(POLICY.lease.as_secs()).unwrap();
    assert_eq!(scene.scheduler.workers(), 2);
    scene.wait(2).unwrap();
    assert_eq!(scene.scheduler.workers(), 0);
}

#[test]
fn workers_that_leave_on_purpose_put_no_blame_on_their_tasks() {
    let mut scene = Scene::new(10);
    (0..9).for_each(|id| scene.handle(Event::Said(id, Message::Leave)).unwrap());
    assert_eq!(scene.leases.len(), 10);
}

#[test]
fn the_deadline_for_workers_runs_from_the_loss_of_the_last() {
    let (mut scene, timeout) = (Scene::new(0), POLICY.worker_timeout.as_secs());
    scene.wait(timeout).unwrap();
    scene.join(0);
    scene.handle(Event::Lost(0)).unwrap();
    scene.wait(timeout).unwrap();
    assert_eq!(scene.wait(1).unwrap_err().class, Class::Transient);
}
