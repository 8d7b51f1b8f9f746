//! Walking tables that are in one order gives the report that scanning each alone gives.

use crate::harness::{Sandbox, counts};
use arrow_array::{Int64Array, StringArray};
use fastrand::Rng;
use parquet::file::properties::WriterProperties;
use std::sync::Arc;

const ROWS: usize = 220_000;
/// More than the trial looks at, so that what is planted after these is first met by the tasks.
const PLAIN_ROWS: usize = 30_000;

type Row = (Option<i64>, String);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Twist {
    /// Rows change, go, come and move, and the order breaks in the last quarter.
    None,
    /// A key is repeated, and none of its rows meet.
    UnequalRepeats,
    /// A row that meets its partner has a copy far away.
    TargetCopy,
    BothCopy,
    NullKeys,
}

fn tables(random: &mut Rng, twist: Twist) -> [Vec<Row>; 2] {
    let mut source: Vec<Row> = (0..ROWS as i64).map(|n| (Some(n * 7919 % 1_000_003), (n % 97).to_string())).collect();
    let mut target = source.clone();
    for nth in 0..200 {
        let at = random.usize(PLAIN_ROWS + 10..target.len() - 500);
        match random.u8(..6) {
            0 => target[at].1.push_str(".0"),
            1 => target[at].1.push('1'),
            2 => drop(target.remove(at)),
            3 => drop(target.drain(at..at + random.usize(..100))),
            4 => target.insert(at, (Some(2_000_000 + nth), "1".into())),
            _ => target.swap(at, at + random.usize(..400)),
        }
    }
    random.shuffle(&mut target[ROWS * 3 / 4..]);
    let (early, far) = (source[PLAIN_ROWS].clone(), ROWS * 2 / 3);
    let mut plant = |side: usize, row: Row| [&mut source, &mut target][side].insert(far, row);
    match twist {
        Twist::None => {}
        Twist::UnequalRepeats => (0..2).for_each(|_| plant(1, (Some(-1000), "1".into()))),
        Twist::TargetCopy => plant(1, early),
        Twist::BothCopy => (0..2).for_each(|side| plant(side, early.clone())),
        Twist::NullKeys => [&mut source, &mut target].into_iter().for_each(|rows| {
            rows[PLAIN_ROWS].0 = None;
            rows[PLAIN_ROWS + 1].0 = None;
        }),
    }
    [source, target]
}

fn write(sandbox: &Sandbox, name: &str, rows: &[Row]) {
    if name.ends_with(".csv") {
        let line = |(id, n): &Row| format!("{},{n}\n", id.map_or(String::new(), |id| id.to_string()));
        sandbox.write(name, rows.iter().map(line).fold("id,n\n".to_owned(), |text, line| text + &line));
    } else {
        let ids = Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.0)));
        let texts = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.1)));
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(10_000)).build();
        sandbox.parquet(name, vec![("id", ids), ("n", texts)], properties);
    }
}

#[test]
fn walks_and_scans_give_one_report() {
    let cases = [
        (Twist::None, "b.csv", ""),
        (Twist::None, "b.parquet", "--where id>500 --manifest m.parquet"),
        (Twist::UnequalRepeats, "b.csv", ""),
        (Twist::TargetCopy, "b.csv", ""),
        (Twist::BothCopy, "b.parquet", ""),
        (Twist::NullKeys, "b.csv", ""),
    ];
    for (seed, (twist, name, options)) in (0..).zip(cases) {
        let (sandbox, [source, target]) = (Sandbox::new(), tables(&mut Rng::with_seed(seed), twist));
        write(&sandbox, "a.csv", &source);
        write(&sandbox, name, &target);
        // There are never so many stretches, so that run does not walk.
        let [walked, scanned] = [2, 100].map(|threads| {
            sandbox.diff(format!("a.csv {name} --key id --log-level info --threads {threads} {options}").trim())
        });
        let started_again = walked.stderr.contains("a shortcut does not settle");
        assert_eq!(started_again, !matches!(twist, Twist::None | Twist::UnequalRepeats), "{twist:?}");
        let (walked, scanned) = (walked.report(), scanned.report());
        for field in ["verdict", "rows", "keys", "samples", "columns"] {
            assert_eq!(walked[field], scanned[field], "{field} under {twist:?}, {options}");
        }
        let staged = |report: &serde_json::Value| report["metrics"]["bytes_staged"].as_u64().unwrap();
        assert!(started_again || staged(&walked) * 3 < staged(&scanned) * 2, "{twist:?}, {options}");
        assert!(counts(&walked).iter().all(|rows| *rows > 0));
    }
}

#[test]
fn a_start_that_was_guessed_wrong_loses_no_row() {
    // Each note reads as rows to one who starts inside it.
    let note = "1,x\n".repeat(60_000);
    let row = |n: usize| if n == ROWS / 2 { format!("{n},\"{note}\"\n") } else { format!("{n},y\n") };
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", (0..ROWS).map(row).fold("id,note\n".to_owned(), |text, row| text + &row));
    let ran = sandbox.diff("a.csv a.csv --key id --threads 2 --log-level info");
    assert!(ran.stderr.contains("a shortcut does not settle"), "{}", ran.stderr);
    assert_eq!(counts(&ran.report()), [ROWS as u64, 0, 0, 0]);
}
