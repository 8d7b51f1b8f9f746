//! The report's sample rows.

use crate::pipeline::Findings;
use crate::plan::Plan;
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
            .filter_map(|(position, number)| Some((findings.shown[side].get(position)?, number)));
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
            key: key(job, &findings.shown[*side].get(position)?.cells),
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
    let first = samples(&plan.job, findings).duplicated.into_iter().next().map_or(String::new(), |first| {
        let cells = first.key.iter().map(|(name, value)| format!("{name} = {}", value.as_deref().unwrap_or("NULL")));
        format!("; the first is {}", cells.collect::<Vec<_>>().join(", "))
    });
    let keys = super::count(findings.tally.sides[side].duplicated_keys, "duplicated key", "duplicated keys");
    Error::input(format!("the {side}, {}, has {keys}{first}", plan.sides[side].record.location))
        .hint("add a column to --key, or leave out --unique-key to see them in the report")
}
