//! Single rules of the scheduler and of resuming, event by event.

use super::tables::Tables;
use super::world::POLICY;
use crate::journal::Header;
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::scheduler::{Action, Event, Scheduler, WorkerId};
use shardiff_common::task::{AttemptId, Order, Run, Said};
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
        let mut scheduler = Scheduler::new(Some(POLICY), false);
        scheduler.add(Duration::ZERO, 0, pipeline);
        let mut scene = Self { scheduler, now: Duration::ZERO, leases: Vec::new() };
        (0..workers).for_each(|id| scene.join(id));
        scene
    }

    fn join(&mut self, id: WorkerId) {
        self.handle(Event::Joined(id)).unwrap();
        (0..8).for_each(|_| self.handle(Event::Said(id, Said::PULL)).unwrap());
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        self.scheduler.handle(self.now, event)?;
        for action in self.scheduler.actions() {
            match action {
                Action::Send(worker, Order::Run(Run { attempt, .. })) => self.leases.push((worker, attempt)),
                Action::Ended(_, Err(error)) => return Err(error),
                _ => {}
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

    /// In which these workers stay alive.
    fn beat(&mut self, seconds: u64, workers: &[WorkerId]) {
        for _ in 0..seconds {
            workers.iter().for_each(|id| self.handle(Event::Said(*id, Said::HEARTBEAT)).unwrap());
            self.wait(1).unwrap();
        }
    }

    fn fail(&mut self, error: Error) -> Result<()> {
        let (worker, attempt) = self.leases[self.leases.len() - 1];
        self.handle(Event::Said(worker, Said::failed(attempt, error)))?;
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
    (0..32).for_each(|pull| scene.handle(Event::Said(pull / 8, Said::PULL)).unwrap());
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
    (0..9).for_each(|id| scene.handle(Event::Said(id, Said::LEAVE)).unwrap());
    assert_eq!(scene.leases.len(), 10);
}

#[test]
fn the_deadline_for_workers_runs_from_the_loss_of_the_last() {
    let (mut scene, timeout) = (Scene::new(0), POLICY.worker_timeout.as_secs());
    scene.wait(timeout).unwrap();
    scene.join(0);
    scene.handle(Event::Lost(0)).unwrap();
    scene.wait(timeout).unwrap();
    assert_eq!(scene.wait(1).unwrap_err().class(), Class::Transient);
}

/// The task has failed on worker 0, and worker 1 has no room.
fn failed_beside_a_busy_worker() -> Scene {
    let mut scene = Scene::new(1);
    scene.handle(Event::Joined(1)).unwrap();
    scene.fail(Error::transient("cut off")).unwrap();
    scene.beat(60, &[0, 1]);
    assert_eq!(scene.leases, [(0, 0)]);
    scene
}

#[test]
fn a_failed_task_waits_for_a_busy_worker_while_there_is_hope() {
    let mut freed = failed_beside_a_busy_worker();
    freed.handle(Event::Said(1, Said::PULL)).unwrap();
    assert_eq!(freed.leases[1..], [(1, 1)]);

    let mut lost = failed_beside_a_busy_worker();
    lost.handle(Event::Lost(1)).unwrap();
    assert_eq!(lost.leases[1..], [(0, 1)]);

    let mut stuck = failed_beside_a_busy_worker();
    stuck.beat(POLICY.worker_timeout.as_secs(), &[0, 1]);
    assert_eq!(stuck.leases[1..], [(0, 1)]);
}

#[test]
fn rivals_that_fail_do_not_end_a_slow_task() {
    let (mut scene, workers) = (Scene::new(6), [0, 1, 2, 3, 4, 5]);
    scene.beat(POLICY.race_after.as_secs() * 12 + 1, &workers);
    for _ in 0..5 {
        scene.fail(Error::transient("cut off")).unwrap();
        scene.beat(1, &workers);
    }
    assert_eq!(scene.leases.iter().map(|(worker, _)| *worker).collect::<Vec<_>>(), workers);
    scene.beat(POLICY.race_after.as_secs() * 12, &workers);
    assert_eq!(scene.leases[6..], [(1, 6)]);
}

#[test]
fn a_databases_rows_are_kept_under_a_new_password_but_not_under_other_settings() {
    let mut plan = (*Tables::draw(&mut fastrand::Rng::with_seed(0)).plan(false)).clone();
    plan.sides.source.live = true;
    let header = |database: &str, password: &str| {
        let mut options = Options::default();
        options.inputs.source.options = vec![("dbname".into(), database.into()), ("password".into(), password.into())];
        Header::new(&plan, &options, Sides::default()).unwrap()
    };
    let resumes = |new: Header| header("a", "old").carry_over(Vec::new(), &new, &mut plan.clone()).is_some();
    assert!(resumes(header("a", "new")) && !resumes(header("b", "old")));
}
