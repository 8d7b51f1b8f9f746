//! Each pattern, planted in a large shuffled table, gets its hint, and a hint's option takes the pattern away.

use crate::harness::{Sandbox, counts};
use fastrand::Rng;
use serde_json::{Value, json};

const ROWS: u32 = 12_000;
const DAYS: u32 = 6;

#[derive(Clone)]
struct Order {
    number: u32,
    id: String,
    day: u32,
    channel: &'static str,
    price: f64,
    hour: u32,
    note: Option<String>,
}

fn order(number: u32) -> Order {
    let random = &mut Rng::with_seed(number.into());
    let (channel, price) =
        (["web", "app", "pos", "mail"][random.usize(..4)], f64::from(random.u32(1..900_000)) / 100.0);
    let note = (random.u8(..9) > 0).then(|| format!("Note {}", random.u32(..)));
    Order { number, id: format!("Ord-{number}"), day: 10 + number % DAYS, channel, price, hour: random.u32(..20), note }
}

fn write(sandbox: &Sandbox, table: &str, header: &str, orders: &[Order]) {
    for day in 10..10 + DAYS {
        let lines = orders.iter().filter(|order| order.day == day).map(|order| {
            let note = order.note.as_ref().map_or(String::new(), |note| format!("\"{note}\""));
            format!("{},{},{},2026-03-{day} {:02}:17:00,{note}\n", order.id, order.channel, order.price, order.hour)
        });
        sandbox
            .write(&format!("{table}/dt=2026-03-{day}/part.csv"), format!("{header}\n{}", lines.collect::<String>()));
    }
}

const HEADER: &str = "id,channel,price,at,note";

/// `edit` gives the target's rows for each of the source's.
fn plant(header: &str, edit: impl FnMut(Order) -> Vec<Order>) -> Sandbox {
    let (sandbox, source) = (Sandbox::new(), (0..ROWS).map(order).collect::<Vec<_>>());
    let mut target: Vec<_> = source.iter().cloned().flat_map(edit).collect();
    Rng::with_seed(1).shuffle(&mut target);
    write(&sandbox, "source", HEADER, &source);
    write(&sandbox, "target", header, &target);
    sandbox
}

/// Changes one row in seven.
fn some(change: impl Fn(&mut Order)) -> Sandbox {
    plant(HEADER, |mut order| {
        if order.number % 7 == 0 {
            change(&mut order);
        }
        vec![order]
    })
}

/// Returns the report that has the one hint, and the report with its option pasted into a shell.
#[track_caller]
fn follow(sandbox: &Sandbox, args: &str, says: &str) -> (Value, Value) {
    let report = sandbox.diff(&format!("source target {args}")).report();
    let [hint] = &report["hints"].as_array().unwrap()[..] else { panic!("{}", report["hints"]) };
    assert!(hint["text"].as_str().unwrap().contains(says), "{hint}");
    let pasted = sandbox.pasted(&format!("source target {args} {}", hint["option"].as_str().unwrap())).report();
    (report, pasted)
}

/// Returns the report, whose one hint has no option.
#[track_caller]
fn only_told(sandbox: &Sandbox, says: &str) -> Value {
    let report = sandbox.diff("source target -k id").report();
    let [hint] = &report["hints"].as_array().unwrap()[..] else { panic!("{}", report["hints"]) };
    assert!(hint["text"].as_str().unwrap().contains(says) && hint["option"].is_null(), "{hint}");
    report
}

#[test]
fn a_change_to_some_numbers_is_told_and_not_accepted() {
    only_told(&some(|order| order.price += 0.37), "0.37 higher");
    only_told(&some(|order| order.price *= 1.19), "1.19 times");
    only_told(&some(|order| order.price = order.price.round()), "lost decimals");
}

#[test]
fn each_pattern_has_an_option_that_accepts_it() {
    let planted = [
        (some(|order| order.note = order.note.take().or(Some(String::new()))), "NULL on one side"),
        (some(|order| order.note = order.note.take().map(|note| note + " ")), "white space"),
        (some(|order| order.note = order.note.take().map(|note| note.to_uppercase())), "letter case"),
        (
            some(|order| order.id = order.id.to_uppercase()),
            "1,715 missing keys would pair with an extra one if keys were lower-cased",
        ),
        (some(|order| order.id += "  "), "if keys were trimmed"),
        (plant("id,channel,unit_price,at,note", |order| vec![order]), "`unit_price`"),
    ];
    for (sandbox, says) in planted {
        let (before, after) = follow(&sandbox, "-k id", says);
        assert_eq!(
            (&before["verdict"], &after["verdict"]),
            (&json!("different"), &json!("same")),
            "{says}: {}",
            before["hints"]
        );
    }
}

#[test]
fn text_that_needs_a_type_gets_one() {
    type Line = fn(u32) -> String;
    let planted: [(Line, &str); 5] = [
        (|n| format!("{n}.0,2026-03-{n:02} 14:05:00"), "the target writes 1 as 1.0"),
        (|n| format!("{n:06},2026-03-{n:02} 14:05:00"), "the target writes 1 as 000001"),
        (|n| format!("{n},{n:02}/03/2026 14:05"), "The target spells the dates in `at`"),
        (|n| format!("{n},3/{n}/2026 2:05:00 PM"), "The target spells the dates in `at`"),
        (|n| format!("{n},{n} Mar 2026 14:05:00"), "The target spells the dates in `at`"),
    ];
    let table = |line: Line| (1..=28).fold("id,at\n".to_owned(), |table, n| table + &line(n) + "\n");
    for (line, says) in planted {
        let sandbox = Sandbox::new();
        sandbox.write("source/part.csv", table(|n| format!("{n},2026-03-{n:02} 14:05:00")));
        sandbox.write("target/part.csv", table(line));
        let report = sandbox.diff("source target -k id --mask id,at").report();
        assert_eq!(report["hints"], json!([]));
        let (before, after) = follow(&sandbox, "-k id", says);
        assert_eq!((&before["verdict"], &after["verdict"]), (&json!("different"), &json!("same")), "{says}");
    }
}

#[test]
fn a_shift_is_traced_to_the_value_that_its_rows_share() {
    let sandbox = plant(HEADER, |order| vec![Order { hour: order.hour + u32::from(order.channel == "pos"), ..order }]);
    let before = only_told(&sandbox, "1h later");
    assert_eq!(
        before["columns"]["at"]["shared"]["time_shift"],
        json!({"column": "channel", "value": "pos", "estimate": true})
    );
    for hidden in ["--mask channel", "--samples 0"] {
        assert!(!sandbox.diff(&format!("source target -k id {hidden}")).stdout.contains("\"pos\""));
    }
}

#[test]
fn a_partition_that_is_missing_or_loaded_twice_is_named_and_counted() {
    let rows = ROWS / DAYS;
    let sandbox = plant(HEADER, |order| if order.day == 14 { vec![] } else { vec![order] });
    let before = only_told(&sandbox, "`dt=2026-03-14` is missing");
    assert_eq!(
        before["locations"],
        json!([{"side": "source", "path": "dt=2026-03-14", "rows": rows, "differing": rows}])
    );
    for hidden in ["--mask dt", "--samples 0"] {
        let mut report = sandbox.diff(&format!("source target -k id --ignore at {hidden}")).report();
        assert_eq!(report["locations"][0]["path"].take(), "dt=***");
        assert!(!report.to_string().contains("03-14"), "{report}");
    }

    let sandbox = plant(HEADER, |order| if order.day == 12 { vec![order.clone(), order] } else { vec![order] });
    let report = sandbox.diff("source target -k id").report();
    assert!(
        report["hints"][0]["text"].as_str().unwrap().contains("`dt=2026-03-12` was loaded twice"),
        "{}",
        report["hints"]
    );
    assert_eq!(
        report["locations"],
        json!([{"side": "target", "path": "dt=2026-03-12", "rows": 2 * rows, "differing": rows}])
    );
}

#[test]
fn a_keyless_run_suggests_a_key() {
    let (before, after) = follow(&some(|order| order.channel = "fax"), "", "`id` looks like a key");
    assert_eq!((counts(&before), counts(&after)), ([10_285, 0, 1715, 1715], [10_285, 1715, 0, 0]));
}

#[test]
fn random_edits_give_no_hint_and_exact_locations() {
    for seed in 0..4 {
        let (mut random, mut differing) = (Rng::with_seed(seed), [0; DAYS as usize]);
        let sandbox = plant(HEADER, |old| {
            let other = order(random.u32(ROWS..));
            let edited = match random.u32(..20 << (2 * seed)) {
                0 => vec![],
                1 => vec![Order { price: other.price, ..old.clone() }],
                2 => vec![Order { note: Some(other.id), ..old.clone() }],
                _ => return vec![old],
            };
            differing[old.day as usize - 10] += 1;
            edited
        });
        let report = sandbox.diff("source target -k id").report();
        assert_eq!(report["hints"], json!([]));
        assert!(
            report["columns"].as_object().unwrap().values().all(|column| column["shared"]["other"].is_null()),
            "{report}"
        );
        let mut located = [0; DAYS as usize];
        for place in report["locations"].as_array().unwrap().iter().filter(|place| place["side"] == "source") {
            located[place["path"].as_str().unwrap()[11..].parse::<usize>().unwrap() - 10] =
                place["differing"].as_u64().unwrap();
        }
        assert_eq!(located, differing);
    }
}
