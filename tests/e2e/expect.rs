//! `--expect`, and the hints that offer it: pasted, they take their pattern away and leave every fault.

use crate::harness::{Sandbox, counts, note};
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use fastrand::Rng;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;

/// From a random number: a source's cell, what the move makes of it, and a near miss.
type Pattern = fn(i64) -> [String; 3];

fn time(millis: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(1_767_225_600_000 + millis).unwrap()).replace('Z', "")
}

fn decimal(digits: i64, places: u32) -> String {
    format!("{}.{:02$}", digits / 10i64.pow(places), digits % 10i64.pow(places), places as usize)
}

fn in_new_york(n: i64) -> [String; 3] {
    let noon = n % 365 * 86_400_000 + 43_200_000 + n % 1000;
    let zone = TimeZone::get("America/New_York").unwrap();
    let offset = i64::from(zone.to_offset(format!("{}Z", time(noon)).parse().unwrap()).seconds()) * 1000;
    [time(noon + offset), time(noon), time(noon + 3_600_000)]
}

const PATTERNS: [(&str, Pattern); 11] = [
    ("--expect v=times:100", |n| [decimal(n, 2), n.to_string(), (n - 1).to_string()]),
    ("--expect v=times:1.19", |n| [n.to_string(), decimal(n * 119, 2), decimal(n * 119 - 1, 2)]),
    ("--expect v=round:1", |n| [decimal(n, 3), decimal((n + 50) / 100, 1), decimal((n + 50) / 100 + 1, 1)]),
    ("--expect v=cut:0", |n| [decimal(n, 2), (n / 100).to_string(), (n / 100 + 1).to_string()]),
    ("--expect v=float32", |n| {
        let near = (n as f64 / 7.0) as f32;
        [n as f64 / 7.0, near.into(), near.next_up().into()].map(|x| x.to_string())
    }),
    ("--expect v=float64", |n| {
        let id = (1 << 60) + n;
        [id, id as f64 as i64, id as f64 as i64 + 256].map(|id| id.to_string())
    }),
    ("--expect v=shift:-330min", |n| [time(n), time(n - 19_800_000), time(n - 19_740_000)]),
    ("--expect v=cut:s", |n| [time(n), time(n / 1000 * 1000), time(n / 1000 * 1000 + 1000)]),
    ("--expect v=round:min", |n| [n, (n + 30_000) / 60_000 * 60_000, (n + 90_000) / 60_000 * 60_000].map(time)),
    ("--source-timezone v=America/New_York", in_new_york),
    (r#"--expect 'v=recode:{"A":"open","B":"paid","C":"void"}'"#, |n| {
        [["A", "open", "paid"], ["B", "paid", "void"], ["C", "void", "open"]][n as usize % 3].map(String::from)
    }),
];

/// `pick` chooses which of a row's three cells the target has, or none if the row is lost.
fn plant(
    random: &mut Rng,
    rows: usize,
    pattern: Pattern,
    mut pick: impl FnMut(usize, &[String; 3]) -> Option<usize>,
) -> Sandbox {
    let (mut source, mut target, nulls) = (Vec::new(), Vec::new(), [0, 3, 5][random.usize(..3)]);
    for id in 0..rows {
        let cells =
            if random.u8(..10) < nulls { Default::default() } else { pattern(random.i64(100_000..900_000_000)) };
        source.push(format!("{id},{},same\n", cells[0]));
        target.extend(pick(id, &cells).map(|at| format!("{id},{},same\n", cells[at])));
    }
    random.shuffle(&mut target);
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", format!("id,v,w\n{}", source.concat()))
        .write("b.csv", format!("id,v,w\n{}", target.concat()));
    sandbox
}

fn options(report: &Value) -> Vec<&str> {
    report["hints"].as_array().unwrap().iter().filter_map(|hint| hint["option"].as_str()).collect()
}

#[test]
fn pasted_hints_leave_every_planted_fault() {
    for seed in 0..3 * PATTERNS.len() {
        let (random, (option, pattern)) = (&mut Rng::with_seed(seed as u64), PATTERNS[seed % PATTERNS.len()]);
        let (rows, loses_rows) = ([300, 900, 2500][seed / PATTERNS.len()], random.bool());
        let (mut faults, mut lost, mut chance) = (BTreeSet::new(), 0, random.fork());
        let sandbox = plant(random, rows, pattern, |id, cells| {
            if loses_rows && id % 5 == 0 {
                lost += 1;
                return None;
            }
            let is_fault = !cells[0].is_empty() && faults.len() < 3 && chance.u8(..20) == 0;
            faults.extend(is_fault.then(|| id.to_string()));
            // One cell is forgotten, if that shows, and the others are nearly right.
            let is_forgotten = faults.len() == 1 && cells[0].trim_end_matches(['0', '.']) != cells[1];
            Some(if !is_fault {
                1
            } else if is_forgotten && cells[0] != cells[1] {
                0
            } else {
                2
            })
        });
        let before = sandbox.diff("a.csv b.csv -k id").report();
        assert_eq!(options(&before), [option], "seed {seed}: {}", before["hints"]);
        let after = sandbox.pasted(&format!("a.csv b.csv -k id {option}")).report();
        let changed = after["samples"]["changed"].as_array().unwrap().iter();
        let changed: BTreeSet<_> = changed.map(|row| row["key"]["id"].as_str().unwrap().to_owned()).collect();
        assert_eq!((changed, counts(&after)[2]), (faults, lost), "seed {seed}: {option}");
    }
}

#[test]
fn a_change_to_some_rows_gets_no_option() {
    for (seed, (option, pattern)) in (0..).zip(PATTERNS) {
        for tenths in [3, 8] {
            let sandbox = plant(&mut Rng::with_seed(seed), 1500, pattern, |id, _| Some(usize::from(id % 10 < tenths)));
            assert_eq!(options(&sandbox.diff("a.csv b.csv -k id").report()), [""; 0], "{option}, {tenths} in 10");
        }
    }
}

#[test]
fn loss_gets_no_option() {
    fn to(source: impl ToString, target: impl ToString) -> [String; 3] {
        [source.to_string(), target.to_string(), String::new()]
    }
    let losses: [Pattern; 9] = [
        |n| to(n, 0),
        |n| to(decimal(n % 40 + 1, 2), 0),
        |n| to(n, -n),
        |n| to(n % 3 + 1, -(n % 3 + 1)),
        |_| to(7, 0),
        |n| to(["a", "b"][n as usize % 2], ""),
        |n| to(["north", "south"][n as usize % 2], ["n", "s"][n as usize % 2]),
        |n| to(["Y", "N"][n as usize % 2], ["N", "Y"][n as usize % 2]),
        |n| to(["Y", "N"][n as usize % 2], "unknown"),
    ];
    for (seed, loss) in (0..).zip(losses) {
        let sandbox = plant(&mut Rng::with_seed(seed), 200, loss, |_, _| Some(1));
        assert_eq!(options(&sandbox.diff("a.csv b.csv -k id").report()), [""; 0], "{:?}", loss(1));
    }
}

fn with_ids(sandbox: &Sandbox, name: &str, cells: ArrayRef) {
    let ids = Arc::new(Int64Array::from_iter_values(0..cells.len() as i64));
    sandbox.parquet(name, vec![("id", ids), ("v", cells)], Default::default());
}

#[test]
fn steps_apply_in_order_across_types() {
    let strings = |cells: &[&str]| Arc::new(StringArray::from(cells.to_vec())) as ArrayRef;
    let doubles = |cells: &[f64]| Arc::new(Float64Array::from(cells.to_vec())) as ArrayRef;
    let integers = |cells: &[i64]| Arc::new(Int64Array::from(cells.to_vec())) as ArrayRef;
    // In each, only the last row differs.
    let cases = [
        (doubles(&[1e300, 0.125, f64::NAN, 0.125]), doubles(&[1e300, 0.13, f64::NAN, 0.125]), "v=round:2"),
        (doubles(&[0.07, 0.07]), integers(&[7, 8]), "v=times:100"),
        (integers(&[1, 2, 3]), strings(&["one", "2", "one"]), r#"v=recode:{"1":"one"}"#),
        (strings(&["ten", "3", "ten"]), integers(&[20, 6, 10]), r#"v=recode:{"ten":10} --expect v=times:2"#),
        (
            doubles(&[0.6, 0.4]),
            Arc::new(BooleanArray::from(vec![true, true])),
            r#"v=round:0 --expect v=recode:{"1":true}"#,
        ),
        (doubles(&[0.104, 0.2]), doubles(&[0.1, 0.3]), "v=float64 --normalize round:2"),
    ];
    for (source, target, expect) in cases {
        let (sandbox, last) = (Sandbox::new(), source.len() as u64 - 1);
        with_ids(&sandbox, "a", source);
        with_ids(&sandbox, "b", target);
        let report = sandbox.diff(&format!("a b -k id --expect {expect}")).report();
        assert_eq!(counts(&report), [last, 1, 0, 0], "{expect}");
        assert_eq!(report["samples"]["changed"][0]["key"]["id"], last.to_string(), "{expect}");
        if expect.contains("recode") {
            assert_eq!(
                (&report["schema"]["different"], &note(&report, "recoded")["level"]),
                (&json!(false), &json!("note"))
            );
        }
    }
}

#[test]
fn a_change_that_cannot_fit_is_refused() {
    let sandbox = Sandbox::new();
    with_ids(&sandbox, "a", Arc::new(StringArray::from(vec!["1"])));
    let cases = [
        ("v=times:2", "the source's column is string"),
        ("id=cut:ms", "is for instants"),
        ("id=times:0.0", "loss of every value"),
        ("id=shift:1", "is not a change"),
        ("times:2", "is not COL=OP"),
        (r#"v=recode:{"a":"b","a":"c"}"#, "lists each value once"),
    ];
    for (expect, says) in cases {
        assert!(sandbox.diff(&format!("a a --expect {expect}")).error().contains(says), "{expect}");
    }
}
