//! Random tables and edits give the report of a naive model, whatever the threads, buckets, memory and layout.

use crate::harness::{Sandbox, counts};
use arrow_array::{ArrayRef, Float64Array, Int32Array, Int64Array, StringArray};
use fastrand::Rng;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Two key columns, then values. Each cell is a small number that its column's type spells in its own way.
const COLUMNS: [&str; 8] = ["id", "region", "a", "b", "c", "d", "e", "f"];
type Row = [Option<u32>; 8];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pairing {
    Key,
    Keyless,
    Position,
}

/// SQL, and whether a row passes it.
type Condition = (&'static str, fn(&Row) -> bool);

const CONDITIONS: [Condition; 5] = [
    ("c BETWEEN 1.5 AND 700", |row| row[4].is_some_and(|c| (1..700).contains(&c))),
    ("a NOT IN (0, 7, 8, 9, 500)", |row| row[2].is_some_and(|a| ![0, 7, 8, 9, 500].contains(&a))),
    ("NOT (e > 300 OR region = 's1')", |row| row[6].is_some_and(|e| e <= 300) && row[1] == Some(0)),
    ("id >= 2 OR id IS NULL", |row| row[0].is_none_or(|id| id >= 2)),
    ("b IN ('s1', 's2', 's3', 's4') OR a < 400", |row| {
        matches!(row[3], Some(1..=4)) || row[2].is_some_and(|a| a < 400)
    }),
];

/// The options that change the answer.
#[derive(Default)]
struct Rules {
    /// For the source, the target and both.
    conditions: [Option<Condition>; 3],
    /// For every number, with a tenth of the source's value on top in `a`.
    tolerance: Option<u32>,
    /// What the move multiplied `e` by.
    factor: Option<u32>,
}

impl Rules {
    fn random(random: &mut Rng, pairing: Pairing) -> Self {
        Self {
            conditions: [6, 6, 3].map(|odds| (random.u8(..odds) == 0).then(|| CONDITIONS[random.usize(..5)])),
            tolerance: (pairing != Pairing::Keyless && random.bool()).then(|| [0, 1, 200][random.usize(..3)]),
            factor: (random.u8(..3) == 0).then_some(3),
        }
    }

    fn args(&self) -> String {
        let conditions = ["source-where", "target-where", "where"].into_iter().zip(self.conditions);
        let conditions = conditions.filter_map(|(option, condition)| Some(format!("--{option} \"{}\"", condition?.0)));
        let tolerance = self.tolerance.map(|amount| format!("--tolerance {amount} --rel-tolerance a=0.1"));
        let expect = self.factor.map(|factor| format!("--expect e=times:{factor}"));
        conditions.chain(tolerance).chain(expect).collect::<Vec<_>>().join(" ")
    }

    fn passes(&self, side: usize, row: &Row) -> bool {
        [self.conditions[side], self.conditions[2]].iter().flatten().all(|(_, passes)| passes(row))
    }

    fn moved(&self, mut row: Row) -> Row {
        row[6] = row[6].map(|e| e * self.factor.unwrap_or(1));
        row
    }

    fn tolerates(&self, column: usize, source: Option<u32>, target: Option<u32>) -> bool {
        let (Some(source), Some(target), Some(amount)) = (source, target, self.tolerance) else { return false };
        !is_string(column) && source.abs_diff(target) * 10 <= amount * 10 + if column == 2 { source } else { 0 }
    }
}

fn is_string(column: usize) -> bool {
    column % 2 == 1
}

/// Some strings hold what makes a CSV file hard to cut.
fn shown(column: usize, cell: Option<u32>) -> Option<String> {
    cell.map(|n| match (is_string(column), n % 5) {
        (true, 0) => format!("line\n{n},\"and\",\nmore"),
        (true, _) => format!("s{n}"),
        (false, _) if column == 4 => format!("{n}.5"),
        (false, _) => n.to_string(),
    })
}

fn write(sandbox: &Sandbox, random: &mut Rng, folder: &str, rows: &[Row]) {
    let (csv, mut rest) = (random.bool(), rows);
    for (part, left) in (0..random.usize(1..4)).rev().enumerate() {
        let rows;
        (rows, rest) = rest.split_at(if left == 0 { rest.len() } else { random.usize(..=rest.len()) });
        let mut order: Vec<_> = (0..COLUMNS.len()).collect();
        // The source's column order is the report's, and the first part gives it.
        random.shuffle(&mut order[if folder == "source" && part == 0 { COLUMNS.len() } else { 0 }..]);
        if csv {
            let quoted =
                |text: String| if text.contains('\n') { format!("\"{}\"", text.replace('"', "\"\"")) } else { text };
            let line = |cell: &dyn Fn(usize) -> String| {
                order.iter().map(|&column| cell(column)).collect::<Vec<_>>().join(",") + "\n"
            };
            let lines = rows.iter().map(|row| line(&|column| shown(column, row[column]).map_or(String::new(), quoted)));
            sandbox.write(
                &format!("{folder}/{part}.csv"),
                line(&|column| COLUMNS[column].into()) + &lines.collect::<String>(),
            );
            continue;
        }
        let column = |&column: &usize| -> (&str, ArrayRef) {
            let cells = rows.iter().map(|row| row[column]);
            let cells: ArrayRef = match column {
                _ if is_string(column) => Arc::new(cells.map(|cell| shown(column, cell)).collect::<StringArray>()),
                4 => Arc::new(cells.map(|cell| cell.map(|n| f64::from(n) + 0.5)).collect::<Float64Array>()),
                _ if part == 1 => Arc::new(cells.map(|cell| cell.map(|n| n as i32)).collect::<Int32Array>()),
                _ => Arc::new(cells.map(|cell| cell.map(i64::from)).collect::<Int64Array>()),
            };
            (COLUMNS[column], cells)
        };
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(random.usize(rows.len() / 6 + 1..rows.len() + 2)))
            .set_dictionary_enabled(random.bool())
            .set_write_batch_size(50)
            .set_data_page_row_count_limit(random.usize(50..5000));
        sandbox.parquet(&format!("{folder}/{part}.parquet"), order.iter().map(column).collect(), properties.build());
    }
}

/// `often` is the percentage of rows that are edited.
fn tables(random: &mut Rng, rows: usize, often: u32, pairing: Pairing, rules: &Rules) -> [Vec<Row>; 2] {
    let ids = [3, rows / 2 + 1, rows * 1000 + 1][random.usize(..5).min(2)] as u32;
    let values = [2, 1000][random.usize(..2)];
    let row = |random: &mut Rng| -> Row {
        std::array::from_fn(|column| (random.u8(..30) > 0).then(|| random.u32(..[ids, 2, values][column.min(2)])))
    };
    let source: Vec<_> = (0..rows).map(|_| row(random)).collect();
    let usual = random.usize(2..8);
    let mut target = Vec::new();
    for mut copy in source.iter().map(|row| rules.moved(*row)) {
        // Most edits are in one column, and a few elsewhere, which the first round of comparing must not miss.
        for (column, cell) in copy.iter_mut().enumerate().skip(2) {
            if random.u32(..if column == usual { 100 } else { 20_000 }) < often {
                *cell = row(random)[column];
            }
        }
        let disturbed = often > 0 && pairing != Pairing::Position;
        target.extend(std::iter::repeat_n(copy, if disturbed { [0, 2, 1][random.usize(..40).min(2)] } else { 1 }));
    }
    target.extend((0..random.u32(..=often.min(3))).map(|_| row(random)));
    if pairing != Pairing::Position {
        random.shuffle(&mut target);
    }
    [source, target]
}

/// The rules for rows, said as plainly as they can be.
fn model(tables: &[Vec<Row>; 2], pairing: Pairing, rules: &Rules) -> Value {
    let passing = |side: usize| tables[side].iter().copied().filter(|row| rules.passes(side, row)).collect::<Vec<_>>();
    let written = [0, 1].map(passing);
    let tables = [written[0].iter().map(|row| rules.moved(*row)).collect(), written[1].clone()];
    let keys = if pairing == Pairing::Key { 2 } else { 0 };
    let mut groups: BTreeMap<Vec<Option<u32>>, [Vec<usize>; 2]> = BTreeMap::new();
    for (side, rows) in tables.iter().enumerate() {
        for (at, row) in rows.iter().enumerate() {
            let key = match pairing {
                Pairing::Key => row[..2].to_vec(),
                Pairing::Keyless => row.to_vec(),
                Pairing::Position => vec![Some(at as u32)],
            };
            groups.entry(key).or_default()[side].push(at);
        }
    }
    let (mut matched, mut changed, mut lone) = (0, Vec::new(), [Vec::new(), Vec::new()]);
    for group in groups.values() {
        let mut copies: BTreeMap<Row, [Vec<usize>; 2]> = BTreeMap::new();
        (0..2).for_each(|side| {
            group[side].iter().for_each(|&at| copies.entry(tables[side][at]).or_default()[side].push(at))
        });
        for [source, target] in copies.values_mut() {
            let equal = source.len().min(target.len());
            matched += source.drain(..equal).zip(target.drain(..equal)).count();
        }
        let mut left = [0, 1].map(|side| {
            copies.values().map(|rows| rows[side].clone()).filter(|rows| !rows.is_empty()).collect::<Vec<_>>()
        });
        if let [[source], [target]] = left.each_mut().map(Vec::as_mut_slice) {
            let pairs = source.len().min(target.len());
            changed.extend(source.drain(..pairs).zip(target.drain(..pairs)));
        }
        (0..2).for_each(|side| lone[side].extend(left[side].concat()));
    }
    let differs = |(source, target): (usize, usize), column: usize| {
        let (source, target) = (tables[0][source][column], tables[1][target][column]);
        source != target && !rules.tolerates(column, source, target)
    };
    let tolerated = changed.extract_if(.., |pair| !(keys..8).any(|column| differs(*pair, column))).count();
    changed.sort();
    lone.iter_mut().for_each(|rows| rows.sort());

    let key = |side: usize, at: usize| match pairing {
        Pairing::Position => json!({"row": (at + 1).to_string()}),
        _ => (0..keys).map(|column| (COLUMNS[column], shown(column, tables[side][at][column]))).collect(),
    };
    let changed_samples = changed.iter().take(10).map(|&(source, target)| {
        let cell = |column| json!({"source": shown(column, written[0][source][column]), "target": shown(column, tables[1][target][column])});
        let cells: Value = (keys..8).filter(|&column| differs((source, target), column)).map(|column| (COLUMNS[column], cell(column))).collect();
        json!({"key": key(0, source), "cells": cells})
    });
    let lone_samples = |side: usize| -> Value {
        let cell = |at: usize, column| {
            (COLUMNS[column], json!({["source", "target"][side]: shown(column, written[side][at][column])}))
        };
        lone[side].iter().take(10).map(|&at| json!({"key": key(side, at), "cells": Value::from_iter((keys..8).map(|column| cell(at, column)))})).collect()
    };
    let per_side = |count: &dyn Fn(usize) -> usize| json!({"source": count(0), "target": count(1)});
    json!({
        "counts": [matched + tolerated, changed.len(), lone[0].len(), lone[1].len()],
        "tolerated": tolerated,
        "cells": Value::from_iter((keys..8).map(|column| changed.iter().filter(|&&pair| differs(pair, column)).count())),
        "duplicated": per_side(&|side| groups.values().filter(|group| keys > 0 && group[side].len() > 1).count()),
        "null": per_side(&|side| tables[side].iter().filter(|row| row[..keys].contains(&None)).count()),
        "samples": [Value::from_iter(changed_samples), lone_samples(0), lone_samples(1)],
    })
}

fn check(seed: u64, rows: usize, often: u32, pairing: Pairing, settings: &[&str]) {
    let (random, sandbox) = (&mut Rng::with_seed(seed), Sandbox::new());
    let rules = if rows < 10_000 && random.u8(..4) > 0 { Rules::random(random, pairing) } else { Rules::default() };
    let tables = tables(random, rows, often, pairing, &rules);
    write(&sandbox, random, "source", &tables[0]);
    write(&sandbox, random, "target", &tables[1]);
    let paired = match pairing {
        Pairing::Key => "-k id,region",
        Pairing::Keyless => "",
        Pairing::Position => "--by-position",
    };
    let args = format!("source target {paired} {} {}", settings.join(" "), rules.args());
    let report = sandbox.pasted(&args).report();
    let compared = COLUMNS.iter().filter_map(|name| report["columns"].get(name));
    let found = json!({
        "counts": counts(&report),
        "tolerated": report["rows"]["tolerated"],
        "cells": Value::from_iter(compared.map(|column| column["changed"].clone())),
        "duplicated": report["keys"]["duplicated"],
        "null": report["keys"]["null"],
        "samples": (["changed", "missing", "extra"].map(|status| &report["samples"][status])),
    });
    assert_eq!(found, model(&tables, pairing, &rules), "seed {seed}: {args}");
    assert_eq!(report["verdict"] == "same", counts(&report)[1..] == [0; 3], "seed {seed}");
}

#[test]
fn small_tables_give_the_models_report() {
    for seed in 0..120 {
        let random = &mut Rng::with_seed(!seed);
        let settings =
            ["--threads 1", "--buckets 13", "--memory 32MiB", "--staging tmp"].into_iter().filter(|_| random.bool());
        let settings: Vec<_> = settings.collect();
        let rows = [1, 8, 200, 1500][random.usize(..4)];
        check(
            seed,
            rows,
            [0, 2, 30, 95][random.usize(..4)],
            [Pairing::Keyless, Pairing::Position, Pairing::Key][random.usize(..4).min(2)],
            &settings,
        );
    }
}

/// Large enough that one bucket and a group's wants outgrow the smallest budget.
#[test]
fn tables_that_spill_give_the_models_report() {
    for (seed, pairing) in [(1, Pairing::Key), (2, Pairing::Key), (3, Pairing::Position), (4, Pairing::Keyless)] {
        check(seed, 70_000, 95, pairing, &["--memory 32MiB --buckets 1"]);
    }
}

/// The smaller table's cells are read a range at a time, and the larger's through a file.
#[test]
fn cells_that_outgrow_the_budget_meet_their_partners() {
    for rows in [4_500, 45_000] {
        let sandbox = Sandbox::new();
        let write = |name, ids: &[i64], note: fn(i64) -> String| {
            let columns: Vec<(&str, ArrayRef)> = vec![
                ("id", Arc::new(Int64Array::from(ids.to_vec()))),
                ("note", Arc::new(StringArray::from_iter_values(ids.iter().map(|&id| note(id))))),
            ];
            let small_pages = WriterProperties::builder().set_dictionary_enabled(false).set_write_batch_size(64);
            sandbox.parquet(name, columns, small_pages.build());
        };
        let mut ids: Vec<_> = (0..rows).collect();
        write("source", &ids, |id| format!("{id:x<2000}"));
        Rng::with_seed(1).shuffle(&mut ids);
        write("target", &ids, |id| if id % 3 == 0 { format!("{id:X<2000}") } else { format!("{id:x<2000} ") });
        let report = sandbox.diff("source target -k id --memory 32MiB").report();
        assert_eq!(report["columns"]["note"]["causes"], json!({"letter_case": rows / 3, "whitespace": rows / 3 * 2}));
    }
}
