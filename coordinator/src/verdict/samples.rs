//! The report's sample rows.

use crate::pipeline::Findings;
use crate::plan::Plan;
use shardiff_common::error::{column, place, value, words};
use shardiff_common::job::{Job, Pairing};
use shardiff_common::report::{Cell, Duplicated, Key, Sample, Samples};
use shardiff_common::tally::ChangedCell;
use shardiff_common::{Error, Side};

pub fn samples(job: &Job, findings: &Findings) -> Samples {
    let tally = &findings.tally;
    let changed = tally.first_changed.values().map(|row| Sample {
        key: key(job, &row.key),
        cells: row.cells.iter().map(|changed| (job.columns[changed.column].name.clone(), cell(changed))).collect(),
    });
    let lone = |side: Side| {
        let rows = tally.sides[side]
            .first_lone
            .iter()
            .filter_map(|(position, number)| Some((findings.sampled[side].get(position)?, number)));
        let sample = rows.map(|(row, number)| {
            let cells = job.values().map(|column| {
                let [source, target] = Side::BOTH.map(|holder| (holder == side).then(|| row.cells[column].clone()));
                (job.columns[column].name.clone(), Cell { source, target, paths: Vec::new() })
            });
            let numbered = [Some((number + 1).to_string())];
            Sample {
                key: key(job, if job.pairing == Pairing::Position { &numbered } else { &row.cells }),
                cells: cells.collect(),
            }
        });
        sample.collect()
    };
    let duplicated = tally.first_duplicated.iter().filter_map(|((side, position), rows)| {
        Some(Duplicated {
            key: key(job, &findings.sampled[*side].get(position)?.cells),
            source: rows.source,
            target: rows.target,
        })
    });
    Samples {
        changed: changed.collect(),
        missing: lone(Side::Source),
        extra: lone(Side::Target),
        duplicated: duplicated.take(job.samples).collect(),
    }
}

/// `cells` begin with the key's.
pub fn key(job: &Job, cells: &[Option<String>]) -> Key {
    let names = job.columns[..job.keys()].iter().map(|pair| pair.name.clone());
    names.chain((job.pairing == Pairing::Position).then(|| "row".into())).zip(cells.iter().cloned()).collect()
}

pub fn cell(changed: &ChangedCell) -> Cell {
    let values = changed.values.clone();
    Cell { source: Some(values.source), target: Some(values.target), paths: changed.paths.clone() }
}

/// The error of `--unique-key`.
pub fn duplicated_key(plan: &Plan, findings: &Findings) -> Error {
    let side = if findings.tally.sides.source.duplicated_keys > 0 { Side::Source } else { Side::Target };
    let keys = super::count(findings.tally.sides[side].duplicated_keys, "duplicated key", "duplicated keys");
    let mut message =
        words(format!("the {side}, ")) + place(&plan.sides[side].record.location) + format!(", has {keys}");
    for (nth, (name, cell)) in
        samples(&plan.job, findings).duplicated.iter().take(1).flat_map(|first| &first.key).enumerate()
    {
        let before = if nth == 0 { "; the first is " } else { ", " };
        message = message + before + column(name) + " = " + value(cell.as_deref().unwrap_or("NULL"));
    }
    Error::input(message).hint("add a column to --key, or leave out --unique-key to see them in the report")
}
