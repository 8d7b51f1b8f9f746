//! Matching text tables by whole lines gives the report that matching by values gives.

use crate::harness::{Sandbox, counts};
use fastrand::Rng;

/// More than the trial looks at, so that what is planted after these is first met by the match.
const PLAIN_ROWS: usize = 26_000;
const NOTE: &str = "some words to make a megabyte";

/// An id and an amount as they are spelled, and a note.
type Row = (String, String, String);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Twist {
    None,
    ExactCopies,
    RespelledCopy,
    NullKeys,
    ManyChanges,
}

fn tables(random: &mut Rng, twist: Twist) -> [Vec<Row>; 2] {
    let rows = PLAIN_ROWS + if twist == Twist::ManyChanges { 10_000 } else { 2_000 };
    let mut source: Vec<Row> = (0..rows).map(|n| (n.to_string(), format!("{}.5", n % 97), NOTE.into())).collect();
    let mut target = source.clone();
    for _ in 0..60 {
        let at = random.usize(..target.len());
        match random.u8(..5) {
            0 => target[at].1.push('0'),
            1 => target[at].1.push('1'),
            2 => target[at].2 = "a \"quoted\"\nnote".into(),
            3 => drop(target.remove(at)),
            _ => target[at].0.push('x'),
        }
    }
    let last = source[rows - 1].clone();
    match twist {
        Twist::None => {}
        Twist::ExactCopies => target.extend([last.clone(), last]),
        Twist::RespelledCopy => {
            source.push((last.0.clone(), "7".into(), NOTE.into()));
            target.extend([(last.0.clone(), "7.0".into(), NOTE.into()), (last.0, "8".into(), NOTE.into())]);
        }
        Twist::NullKeys => {
            source.extend(["1", "2"].map(|amount| (String::new(), amount.into(), NOTE.into())));
            target.extend(["2.0", "3"].map(|amount| (String::new(), amount.into(), NOTE.into())));
        }
        Twist::ManyChanges => target[PLAIN_ROWS..].iter_mut().for_each(|row| row.1.push('0')),
    }
    // The order breaks halfway.
    random.shuffle(&mut target[PLAIN_ROWS / 2..PLAIN_ROWS - 100]);
    [source, target]
}

/// With `swapped`, the two value columns trade places, and no line equals the other side's.
fn text(rows: &[Row], json: bool, swapped: bool) -> String {
    let line = |(id, amount, note): &Row| {
        let id = if json && id.is_empty() {
            "null".into()
        } else if json {
            format!("{id:?}")
        } else {
            id.clone()
        };
        let mut cells = match json {
            true => [format!("\"amount\":{amount}"), format!("\"note\":{note:?}")],
            false if note == NOTE => [amount.clone(), note.clone()],
            false => [amount.clone(), format!("\"{}\"", note.replace('"', "\"\""))],
        };
        cells.rotate_left(usize::from(swapped));
        if json { format!("{{\"id\":{id},{}}}\n", cells.join(",")) } else { format!("{id},{}\n", cells.join(",")) }
    };
    let header = [if swapped { "id,note,amount\n" } else { "id,amount,note\n" }, ""][usize::from(json)];
    rows.iter().map(line).fold(header.to_owned(), |text, line| text + &line)
}

#[test]
fn lines_and_values_give_one_report() {
    let twists = [Twist::None, Twist::ExactCopies, Twist::RespelledCopy, Twist::NullKeys, Twist::ManyChanges];
    let cases = twists.map(|twist| (twist, false, "--key id"));
    let others =
        [(Twist::None, true, "--key id"), (Twist::None, false, "--key id --tolerance 0.02 --manifest m.parquet")];
    for (seed, (twist, json, options)) in (0..).zip(cases.into_iter().chain(others)) {
        let (sandbox, [source, target]) = (Sandbox::new(), tables(&mut Rng::with_seed(seed), twist));
        sandbox.write("source", text(&source, json, false));
        let [by_lines, by_values] = [false, true].map(|swapped| {
            sandbox.write("target", text(&target, json, swapped));
            sandbox.diff(&format!("source target {options} --log-level info"))
        });
        let fell_back = by_lines.stderr.contains("a shortcut does not settle");
        assert_eq!(fell_back, !matches!(twist, Twist::None | Twist::ExactCopies), "{twist:?}");
        let (by_lines, by_values) = (by_lines.report(), by_values.report());
        for field in ["verdict", "rows", "keys", "samples"] {
            assert_eq!(by_lines[field], by_values[field], "{field} under {twist:?}, {options}");
        }
        for column in ["amount", "note"] {
            assert_eq!(by_lines["columns"][column]["causes"], by_values["columns"][column]["causes"]);
        }
        // Only lines make it read respelled rows again.
        let fetched = |report: &serde_json::Value| report["metrics"]["rows_fetched"].as_u64();
        assert!(fell_back || fetched(&by_lines) > fetched(&by_values), "{twist:?}, {options}");
        assert!(counts(&by_lines).iter().all(|rows| *rows > 0));
    }
}

#[test]
fn equal_lines_differ_where_the_sides_read_them_differently() {
    let rows: String = (0..PLAIN_ROWS).map(|n| format!("{n},2026-03-14 08:00:00,1,{NOTE}\n")).collect();
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", format!("id,at,n,note\n{rows}")).write("b.csv", format!("id,at,n,note\n{rows}"));
    sandbox.write("swapped.csv", format!("id,n,at,note\n{rows}"));
    for args in ["b.csv --source-timezone +02:00", "b.csv --expect n=times:2", "b.csv --target-null 1", "swapped.csv"] {
        assert_eq!(counts(&sandbox.diff(&format!("a.csv {args} --key id")).report())[0], 0, "{args}");
    }
}
