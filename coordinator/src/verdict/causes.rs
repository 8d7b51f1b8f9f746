//! Each column's causes: their counts and examples, how far values moved, and what their rows share.

use super::samples;
use crate::pipeline::Findings;
use indexmap::IndexMap;
use shardiff_common::job::Job;
use shardiff_common::report::{Column, Difference, Example, Shared};
use shardiff_common::tally::{CauseTally, DRAWN, First, Shifts};
use shardiff_values::rule::TIME_UNITS;
use shardiff_values::value::Decimal;

pub use crate::patterns::LEAST_PATTERN;

pub fn columns(job: &Job, findings: &Findings) -> IndexMap<String, Column> {
    let column = |number: usize| {
        let mut column = Column::default();
        let Some(tally) = findings.tally.columns.get(&number) else { return column };
        (column.changed, column.tolerated) = (tally.changed(), tally.tolerated);
        for (&cause, tally) in &tally.causes {
            column.causes.insert(cause, tally.cells);
            let examples = tally
                .examples
                .values()
                .map(|row| Example { key: samples::key(job, &row.key), cell: samples::cell(&row.cells[0]) });
            column
                .examples
                .extend(Some((cause, examples.collect::<Vec<_>>())).filter(|(_, examples)| !examples.is_empty()));
            // An amount would give a masked value away to whoever knows the other side.
            column
                .differences
                .extend(difference(tally).filter(|_| job.shows(number)).map(|difference| (cause, difference)));
            column.shared.extend(shared(job, findings, number, tally).map(|shared| (cause, shared)));
        }
        column
    };
    job.values().map(|number| (job.columns[number].name.clone(), column(number))).collect()
}

/// Whether the shifts are of times, unless they are a mix of times and numbers.
pub fn are_times(shifts: &Shifts) -> Option<bool> {
    let count = shifts.by.count();
    (count > 0 && (shifts.times == 0 || shifts.times == count)).then_some(shifts.times > 0)
}

fn difference(tally: &CauseTally) -> Option<Difference> {
    let (shifts, time) = (&tally.shifts, are_times(&tally.shifts)?);
    let signed = |by: f64| format!("{}{}", if by < 0.0 { "-" } else { "+" }, amount(by, time));
    let every = |(_, count): &(f64, u64)| *count == tally.cells && *count >= LEAST_PATTERN;
    let constant = shifts.by.commonest().filter(every).map(|(by, _)| tidy(by, time));
    let factor = shifts.ratio.commonest().filter(every).filter(|(ratio, _)| constant.is_none() && is_a_factor(*ratio));
    let rough = |by: f64| if time { by } else { significant(by, 4) };
    Some(Difference {
        largest: signed(constant.unwrap_or(rough(shifts.by.largest()))),
        usual: signed(constant.unwrap_or(rough(shifts.by.usual()))),
        constant: constant.is_some(),
        factor: factor.map(|(ratio, _)| number(tidy(ratio, false))),
    })
}

/// Large values that all move a little have ratios as equal as a factor's.
pub fn is_a_factor(ratio: f64) -> bool {
    (ratio - 1.0).abs() > 1e-4
}

fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// Without the noise that float arithmetic leaves in a constant shift or factor.
pub fn tidy(value: f64, time: bool) -> f64 {
    if time || value.fract() == 0.0 { value } else { significant(value, 7) }
}

pub fn number(value: f64) -> String {
    if (1e-6..1e15).contains(&value.abs()) || value == 0.0 {
        Decimal::shortest(value, 64).to_string()
    } else {
        format!("{value:e}")
    }
}

/// A shift's size, as `--tolerance` reads it.
pub fn amount(by: f64, time: bool) -> String {
    if !time {
        return number(by.abs());
    }
    let nanos = by.abs() as i128;
    // Above a second, the largest unit that leaves no fraction reads best.
    let fits = |(_, unit): &&(&str, i128)| nanos >= *unit && (nanos % unit == 0 || *unit <= 1_000_000_000);
    let (name, unit) = TIME_UNITS.iter().find(fits).unwrap_or(&("ns", 1));
    let places = if nanos % unit == 0 {
        Decimal::new(nanos / unit, 0)
    } else {
        Decimal::new(nanos, -(unit.ilog10() as i32)).reduced()
    };
    format!("{places}{name}")
}

/// The value of another column that nearly all of a cause's drawn rows have, and that other rows mostly lack.
fn shared(job: &Job, findings: &Findings, own: usize, tally: &CauseTally) -> Option<Shared> {
    let rows = |drawn: &First<u64, u64>| {
        drawn.values().take(DRAWN).map(|position| findings.context.get(position)).collect::<Option<Vec<_>>>()
    };
    let (affected, all) = (rows(&tally.drawn)?, rows(&findings.tally.drawn)?);
    let affected_share = tally.cells as f64 / findings.tally.sides.source.staged as f64;
    let candidates =
        findings.context_columns.iter().enumerate().filter(|(_, column)| **column != own).filter_map(|(at, column)| {
            let holders = |rows: &[&shardiff_common::task::SampleRow], hash| {
                rows.iter().filter(|row| row.hashes[at] == hash).count() as f64
            };
            let common = affected
                .iter()
                .take(5)
                .find(|row| holders(&affected, row.hashes[at]) >= 0.95 * affected.len() as f64)?;
            let overall = holders(&all, common.hashes[at]) / all.len() as f64;
            let elsewhere = (overall - affected_share) / (1.0 - affected_share);
            let unlikely = overall.powi(affected.len() as i32) < 1e-4;
            (elsewhere < 0.5 && unlikely).then(|| (overall, *column, common.cells[at].clone()))
        });
    let (_, column, value) = candidates.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| affected.len() >= 12)?;
    Some(Shared { column: job.columns[column].name.clone(), value, estimate: true })
}
