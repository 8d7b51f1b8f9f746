//! Cells that differ only because nothing said how to read them. The samples show that, and an option mends it.

mod nulls;
mod remedy;
mod trial;

use super::causes::LEAST_PATTERN;
use super::hints::{hint, option};
use crate::pipeline::Findings;
use crate::plan::Plan;
use shardiff_common::job::{Job, Pair, Pairing};
use shardiff_common::report::{Cause, Hint};
use shardiff_common::tally::CauseTally;
use shardiff_common::{Side, Sides};
use shardiff_values::types::Type;
use shardiff_values::value::Decimal;
use std::collections::BTreeSet;
use std::ops::Range;
use trial::Trial;

/// Trying every spelling on a column takes about a millisecond.
const COLUMNS: usize = 1_000;

const OF_NULLS: [Cause; 4] = [Cause::NullToEmpty, Cause::EmptyToNull, Cause::BecameNull, Cause::WasNull];

#[derive(Default)]
pub struct Spellings {
    pub hints: Vec<Hint>,
    /// The columns' causes that these hints explain, and that need no other.
    pub explained: BTreeSet<(usize, Cause)>,
}

pub fn find(plan: &Plan, findings: &Findings) -> Spellings {
    let (job, mut found) = (&*plan.job, Spellings::default());
    Side::BOTH.into_iter().for_each(|side| nulls::find(job, findings, side, &mut found));
    for number in pairing_columns(job).filter(|&number| job.shows(number)).take(COLUMNS) {
        let cells = Sides::new(|side| lone_cells(findings, side, number).flatten().collect());
        let trial = || Trial::of_lone(plan, &findings.tally, number, cells)?.hint();
        found.hints.extend(numbers_as_keys(job, number, findings).or_else(trial));
    }
    for (&number, column) in findings.tally.columns.iter().filter(|(number, _)| job.shows(**number)).take(COLUMNS) {
        let causes = column.causes.iter().filter(|(cause, _)| !OF_NULLS.contains(cause));
        let trial = Trial::of_changed(plan, &findings.tally, number, causes.clone().map(|(_, tally)| tally));
        if let Some(hint) = trial.and_then(|trial| trial.hint()) {
            let cause = causes.clone().max_by_key(|(_, tally)| tally.cells).map(|(cause, _)| *cause);
            found.hints.push(Hint { column: Some(job.columns[number].name.clone()), cause, ..hint });
            found.explained.extend(causes.map(|(cause, _)| (number, *cause)));
        }
    }
    found
}

/// The columns by which rows find their partners, so that another spelling there leaves them missing and extra.
fn pairing_columns(job: &Job) -> Range<usize> {
    0..if job.pairing == Pairing::Keyless { job.columns.len() } else { job.keys() }
}

/// A column's cells in the sampled missing or extra rows.
fn lone_cells(findings: &Findings, side: Side, column: usize) -> impl Iterator<Item = Option<&str>> {
    let rows = findings.tally.sides[side].first_lone.keys().filter_map(move |row| findings.sampled[side].get(row));
    rows.map(move |row| row.cells[column].as_deref())
}

fn examples(tally: &CauseTally) -> Vec<Sides<Option<&str>>> {
    tally.examples.values().filter_map(|row| Some(row.cells.first()?.values.as_ref().map(Option::as_deref))).collect()
}

/// Two text keys pair by their bytes, so `1001.0` and `001001` do not find `1001`.
fn numbers_as_keys(job: &Job, key: usize, findings: &Findings) -> Option<Hint> {
    let Pair { name, spec, .. } = &job.columns[key];
    if !spec.key
        || !spec.types.all(|ty| matches!(ty, Type::Text(_)))
        || !spec.readings.all(|reading| reading.declared.is_none())
    {
        return None;
    }
    // Each sampled lone key, and the shortest way to write its number.
    let lone = |side: Side| {
        let texts = lone_cells(findings, side, key).flatten();
        let read = texts.map(|text| Some((text, Decimal::parse(text.as_bytes(), b'.', true)?.reduced().to_string())));
        read.collect::<Option<Vec<_>>>().filter(|keys| keys.len() as u64 >= LEAST_PATTERN)
    };
    let keys = Sides { source: lone(Side::Source)?, target: lone(Side::Target)? };
    let padded = |side: Side| keys[side].iter().filter(|(text, shortest)| text != shortest);
    let side = Side::BOTH
        .into_iter()
        .find(|&side| padded(side).count() * 2 > keys[side].len() && padded(side.other()).next().is_none())?;
    let (text, shortest) = padded(side).next()?;
    let text = format!("The keys in `{name}` are compared as text, and the {side} writes {shortest} as {text}.");
    Some(hint(text, option("type", &format!("{name}=number"))))
}
