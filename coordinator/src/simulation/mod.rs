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
use world::{Fault, Weather, World};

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
    let tables = Tables::draw(&mut random);
    let weather = weather(&mut random, &tables);
    let poison = weather.poison.clone();
    let mut world = World::new(&tables, Work::new(&tables, MEMORY), weather, random).unwrap();
    let ended = world.run();
    let (pipeline, expected) = (&world.scheduler.pipeline, fault_free(&tables));
    let deaths = world.fired.iter().filter(|fault| kills(fault)).count();
    let failures = world.fired.iter().filter(|fault| **fault == Fault::Transient).count();
    assert!(poison.is_none() || ended.is_err(), "a verdict without the poisoned file");
    let end = match ended {
        Ok(End::Complete) => {
            assert_eq!(nameless(pipeline.findings.clone()), expected);
            verdict::report(pipeline.plan(), &pipeline.findings, true, None).unwrap();
            "complete"
        }
        Ok(_) => {
            let [part, whole] = [(&pipeline.findings, false), (&expected, true)]
                .map(|(findings, complete)| verdict::report(pipeline.plan(), findings, complete, None).unwrap());
            assert!(tables.fail_fast && whole.verdict == Verdict::Different);
            let (part, whole) = (part.rows, whole.rows);
            assert!(part.changed <= whole.changed && part.missing <= whole.missing && part.extra <= whole.extra);
            assert!(part.changed + part.missing + part.extra > 0);
            "stopped"
        }
        Err(error) if error.class == Class::Resources && poison.iter().any(|path| error.message.contains(&**path)) => {
            "poisoned"
        }
        Err(error) => {
            // Beside a poisoned task, an innocent one may have lost three workers already.
            let enough = if poison.is_some() { 1 } else { 4 };
            let unlucky = (error.class == Class::Resources && deaths >= enough)
                || (error.class == Class::Transient && failures >= 4);
            assert!(unlucky, "{error}");
            "gave up"
        }
    };
    let tally = &pipeline.findings.tally;
    let seen = [
        (true, end),
        (world.replayed > 0, "replayed"),
        (pipeline.plan().job.seed > 0, "planned again"),
        (!pipeline.findings.context.is_empty(), "context"),
        (world.work.second_rounds > 0 && tally.changed > 0, "second round"),
        (world.work.wrong_guesses > 0, "wrong guess"),
    ];
    let seen = seen.into_iter().filter(|(happened, _)| *happened).map(|(_, what)| what.to_owned());
    seen.chain(world.fired.iter().map(|fault| format!("{fault:?}"))).collect()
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
    let paths =
        ["complete", "stopped", "poisoned", "replayed", "planned again", "context", "second round", "wrong guess"];
    for what in paths.map(String::from).into_iter().chain(FAULTS.map(|fault| format!("{fault:?}"))) {
        assert!(seen.get(&what) >= Some(&(SEEDS / 50)), "too few runs had: {what}");
    }
    assert!(seen.get("gave up") <= Some(&(SEEDS / 50)));
}

#[test]
fn a_seed_replays() {
    (0..20).for_each(|seed| assert_eq!(simulate(seed), simulate(seed)));
}
