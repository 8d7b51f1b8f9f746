//! The real scheduler and pipeline in a made-up world, with virtual time. A seed decides everything, and
//! `SIMULATION_SEED=N cargo test --lib whatever_the_faults` replays one.

mod large;
mod scenes;
mod tables;
mod work;
mod world;

use crate::pipeline::{End, Findings, Pipeline};
use crate::verdict;
use fastrand::Rng;
use shardiff_common::Class;
use shardiff_common::report::Verdict;
use std::collections::BTreeMap;
use tables::Tables;
use work::Work;
use world::{Fault, Simulated, Weather, World};

const SEEDS: u64 = 1000;
/// So little that a scan stages several objects.
const MEMORY: u64 = 40_000;
const FAULTS: [Fault; 8] = [
    Fault::Crash,
    Fault::Vanish,
    Fault::Freeze,
    Fault::Leave,
    Fault::Transient,
    Fault::Straggle,
    Fault::Restart,
    Fault::Stick,
];

fn weather(random: &mut Rng, tables: &Tables) -> Weather {
    let workers: Vec<_> = (0..random.usize(1..5)).map(|_| random.usize(1..5)).collect();
    let poison = (random.u8(..10) == 0).then(|| random.choice(tables.plan(false).sides.target.splits.clone()));
    let poison = poison.flatten().map(|split| split.path);
    let mut faults: Vec<_> =
        (0..random.usize(..12)).map(|_| (random.u64(..30_000), FAULTS[random.usize(..7)])).collect();
    // Only a race frees a stuck task. That takes another worker, and no task that is a suspect is raced.
    if workers.len() > 1 && poison.is_none() && faults.iter().filter(|(_, fault)| kills(fault)).count() < 2 {
        faults.push((random.u64(..15_000), Fault::Stick));
    }
    let (arrival, latency, task_time) = (random.u64(..3000), random.u64(..1000), random.u64(500..4000));
    Weather { workers, arrival, latency, task_time, flaky: random.bool(), faults, poison, journal: true }
}

fn kills(fault: &Fault) -> bool {
    matches!(fault, Fault::Crash | Fault::Vanish | Fault::Freeze)
}

/// What the whole run finds when each task runs once, in order, with no scheduler.
fn fault_free(tables: &Tables) -> Findings {
    let tables = Tables { fail_fast: false, ..tables.clone() };
    let mut pipeline = Pipeline::new(tables.plan(false)).unwrap();
    let (mut work, mut attempts) = (Work::new(&tables, MEMORY), 0..);
    while pipeline.end != Some(End::Complete) {
        if pipeline.end.is_some() {
            pipeline = Pipeline::new(tables.plan(true)).unwrap();
        }
        for (id, attempt) in pipeline.take_ready().into_iter().zip(&mut attempts) {
            let outcome = work.run(&pipeline.plan().job, attempt, &pipeline.task(id));
            pipeline.accept(id, outcome).unwrap();
        }
    }
    nameless(pipeline.findings)
}

/// An object's name holds its attempt's number.
fn nameless(mut findings: Findings) -> Findings {
    findings.manifest.iter_mut().for_each(|part| part.name = "".into());
    findings
}

/// Checks one seed's run, and returns what happened in it.
fn simulate(seed: u64) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let jobs: Vec<_> = (0..[1, 1, 2, 3][random.usize(..4)]).map(|_| Tables::draw(&mut random)).collect();
    let weather = weather(&mut random, &jobs[0]);
    let poison = weather.poison.clone();
    let mut world = World::new(jobs.iter().map(|tables| Work::new(tables, MEMORY)).collect(), weather, random);
    world.run().unwrap();
    let mut seen: Vec<_> = world.fired.iter().map(|fault| format!("{fault:?}")).collect();
    for (number, job) in world.jobs.iter().enumerate() {
        assert!(
            number > 0 || poison.is_none() || matches!(job.ended, Some(Err(_))),
            "a verdict without the poisoned file"
        );
        seen.extend(judge(job, &world.fired, poison.as_deref()).into_iter().map(String::from));
    }
    let ended = |well: bool| world.jobs.iter().any(|job| matches!(job.ended, Some(Ok(_))) == well);
    let whole = [(world.replayed > 0, "replayed"), (ended(true) && ended(false), "one job failed alone")];
    seen.extend(whole.into_iter().filter(|(happened, _)| *happened).map(|(_, what)| what.to_owned()));
    seen
}

/// Checks how one job ended, and returns what happened in it.
fn judge(job: &Simulated, fired: &[Fault], poison: Option<&str>) -> Vec<&'static str> {
    let pipeline = match job.ended.as_ref().unwrap() {
        Ok(ended) => &ended.pipeline,
        Err(error)
            if error.class() == Class::Resources && poison.is_some_and(|path| error.to_string().contains(path)) =>
        {
            return vec!["poisoned"];
        }
        Err(error) => {
            let deaths = fired.iter().filter(|fault| kills(fault)).count();
            let failures = fired.iter().filter(|fault| **fault == Fault::Transient).count();
            // Beside a poisoned task, an innocent one may have lost three workers already.
            let enough = if poison.is_some() { 1 } else { 4 };
            let unlucky = (error.class() == Class::Resources && deaths >= enough)
                || (error.class() == Class::Transient && failures >= 4);
            assert!(unlucky, "{error}");
            return vec!["gave up"];
        }
    };
    let (expected, complete) = (fault_free(&job.work.tables), pipeline.end == Some(End::Complete));
    let [part, whole] = [(&pipeline.findings, complete), (&expected, true)]
        .map(|(findings, complete)| verdict::report(pipeline.plan(), findings, complete, None).unwrap());
    if complete {
        assert_eq!(nameless(pipeline.findings.clone()), expected);
    } else {
        assert!(job.work.tables.fail_fast && whole.verdict == Verdict::Different);
        let (part, whole) = (part.rows, whole.rows);
        assert!(part.changed <= whole.changed && part.missing <= whole.missing && part.extra <= whole.extra);
        assert!(part.changed + part.missing + part.extra > 0);
    }
    let seen = [
        (true, if complete { "complete" } else { "stopped" }),
        (pipeline.plan().job.seed > 0, "planned again"),
        (!pipeline.findings.context.is_empty(), "context"),
        (job.work.second_rounds > 0 && pipeline.findings.tally.changed > 0, "second round"),
        (job.work.wrong_guesses > 0, "wrong guess"),
    ];
    seen.into_iter().filter(|(happened, _)| *happened).map(|(_, what)| what).collect()
}

/// Text and databases promise no rows, so with a whole scan lost every sum of rows would be 0 = 0.
#[test]
fn a_scan_that_was_lost_whole_gives_no_verdict() {
    let drawn = Tables::draw(&mut Rng::with_seed(0));
    let tables = Tables { files: shardiff_common::Sides::new(|_| 1), text: true, ..drawn };
    let verdict = verdict::report(&tables.plan(false), &Findings::default(), true, None);
    assert_eq!(verdict.err().map(|error| error.class()), Some(Class::Internal));
}

#[test]
fn each_task_counts_once_and_the_run_ends_whatever_the_faults() {
    if let Ok(seed) = std::env::var("SIMULATION_SEED") {
        return println!("{:?}", simulate(seed.parse().unwrap()));
    }
    let mut seen = BTreeMap::<_, u64>::new();
    for seed in 0..SEEDS {
        let happened = std::panic::catch_unwind(|| simulate(seed));
        let happened = happened.unwrap_or_else(|_| panic!("replay this with SIMULATION_SEED={seed}"));
        happened.into_iter().for_each(|what| *seen.entry(what).or_default() += 1);
    }
    println!("{seen:?}");
    let paths = [
        "complete",
        "stopped",
        "poisoned",
        "replayed",
        "planned again",
        "context",
        "second round",
        "wrong guess",
        "one job failed alone",
    ];
    for what in paths.map(String::from).into_iter().chain(FAULTS.map(|fault| format!("{fault:?}"))) {
        assert!(seen.get(&what) >= Some(&(SEEDS / 50)), "too few runs had: {what}");
    }
    assert!(seen.get("gave up") <= Some(&(SEEDS / 50)));
}

#[test]
fn a_seed_replays() {
    (0..20).for_each(|seed| assert_eq!(simulate(seed), simulate(seed)));
}
