//! 1 TB a side in 100,000 files, on 1,000 workers. With `--nocapture` it prints the counts in `docs/cluster.md`.

use super::tables::Tables;
use super::work::Work;
use super::world::{Fault, Weather, World};
use crate::pipeline::End;
use crate::verdict;
use shardiff_common::Sides;
use shardiff_common::job::Pairing;

const ROWS: u64 = 10_000_000_000;
const FILES: u32 = 100_000;
/// A task's share of a worker with 4 threads and the memory that it takes by default.
const MEMORY: u64 = 460 << 20;
const SLOTS: usize = 16;

#[test]
fn a_terabyte_a_side_on_a_thousand_workers() {
    let began = std::time::Instant::now();
    let memory = std::env::var("SIMULATION_TASK_MIB").map_or(MEMORY, |mib| mib.parse::<u64>().unwrap() << 20);
    let tables = Tables {
        files: Sides::new(|_| FILES),
        splits_per_file: 1,
        split_bytes: 10_000_000,
        split_rows: ROWS / u64::from(FILES),
        text: false,
        late_column: false,
        differing: Some(100_000),
        shuffled: true,
        pairing: Pairing::Key(1),
        manifest: false,
        fail_fast: false,
        buckets: None,
    };
    let weather = Weather {
        workers: vec![SLOTS; 1000],
        latency: 20,
        task_time: 20_000,
        faults: (1..=10).map(|nth| (nth * 400, Fault::Crash)).collect(),
        ..Weather::default()
    };
    let mut world = World::new(vec![Work::new(&tables, memory)], weather, fastrand::Rng::with_seed(1));
    world.run().unwrap();
    let (work, ended) = (&world.jobs[0].work, world.jobs[0].ended.as_ref().unwrap().as_ref().unwrap());
    let pipeline = &ended.pipeline;
    assert_eq!(pipeline.end, Some(End::Complete));
    let rows = verdict::report(pipeline.plan(), &pipeline.findings, true, None).unwrap().rows;
    assert_eq!((rows.source, rows.target, rows.matched + rows.changed), (ROWS, ROWS, ROWS));
    assert!(rows.changed > 90_000 && ended.dropped >= 10);

    println!("{} buckets, {} attempts dropped, {:.1?}", pipeline.plan().job.buckets, ended.dropped, began.elapsed());
    work.requests.iter().for_each(|(kind, requests)| println!("{kind}: {requests:?}"));
    assert!(work.requests.values().map(|requests| requests.gets).sum::<u64>() < 1_000_000);
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
        let peak = peak.trim().parse::<u64>().unwrap() >> 10;
        println!("{peak} MiB at most");
        assert!(peak < 1024);
    }
}
