//! Which few rows the coordinator asks to see, and what it learns from them about the columns.

use super::Findings;
use crate::plan::Plan;
use shardiff_common::Side;
use shardiff_common::split::Position;
use shardiff_common::tally::{CauseTally, DRAWN, EARLY_PAIRS, SURVEYED, Tally};
use std::collections::HashSet;

/// A cause with fewer cells could share a value by chance.
const LEAST_CELLS: u64 = 12;
/// The context stage reads rows for this many causes, the largest.
const CAUSES: usize = 24;

/// With few pairs or few columns, fetching them all costs less than finding out which to fetch.
fn suspects_pay(plan: &Plan, tally: &Tally) -> bool {
    tally.unequal > 4 * EARLY_PAIRS as u64 && plan.job.values().len() > 2 && !plan.job.manifest
}

/// The rows of samples, and the early pairs that show which columns differ.
pub fn rows(plan: &Plan, tally: &Tally, stopped: bool) -> Vec<(Side, Position)> {
    let mut rows = Vec::new();
    for side in Side::BOTH {
        rows.extend(tally.sides[side].first_lone.keys().map(|position| (side, *position)));
    }
    if let Some(digest) = &plan.job.digest {
        rows.extend(tally.first_unequal.keys().map(|position| (digest.anchor.other(), *position)));
    }
    let mut pair = |source: Position, target: Position| rows.extend([(Side::Source, source), (Side::Target, target)]);
    if suspects_pay(plan, tally) && !stopped {
        tally.early_pairs.iter().for_each(|((_, source), target)| pair(*source, *target));
    }
    if plan.job.samples > 0 {
        tally.first_near_keys.iter().for_each(|(source, target)| pair(*source, *target));
        rows.extend(tally.first_duplicated.keys());
    }
    rows
}

/// The columns for the first round.
pub fn suspects(plan: &Plan, findings: &Findings) -> Vec<usize> {
    let (shown, all) = (&findings.sampled, plan.job.values());
    let pairs = findings
        .tally
        .early_pairs
        .iter()
        .map(|((_, source), target)| shown.source.get(source).zip(shown.target.get(target)));
    let Some(pairs) = pairs.collect::<Option<Vec<_>>>().filter(|_| suspects_pay(plan, &findings.tally)) else {
        return all.collect();
    };
    if plan.job.by_lines {
        return all.collect();
    }
    let hits =
        |column: usize| pairs.iter().filter(|(source, target)| source.hashes[column] != target.hashes[column]).count();
    let suspects: Vec<_> = all.clone().filter(|&column| hits(column) > 0).collect();
    // The share of columns seen only once estimates the share of pairs that differ in a column not yet seen.
    let seen_once = suspects.iter().filter(|&&column| hits(column) == 1).count();
    let worth_it = !suspects.is_empty() && seen_once * 6 <= pairs.len() && suspects.len() * 3 <= all.len() * 2;
    if worth_it { suspects } else { all.collect() }
}

/// The causes that may be traced to a value of another column, largest first.
fn traceable(tally: &Tally) -> Vec<&CauseTally> {
    let rows = tally.sides.source.staged;
    let causes = tally.columns.values().flat_map(|column| column.causes.values());
    let mut causes: Vec<_> = causes.filter(|cause| cause.cells >= LEAST_CELLS && cause.cells * 5 <= rows * 4).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.cells));
    causes.truncate(CAUSES);
    causes
}

/// Chooses the context's columns, and returns its rows.
pub fn context(plan: &Plan, findings: &mut Findings) -> Vec<(Side, Position)> {
    let seen: Vec<_> = findings.sampled.source.values().collect();
    let repeats = |column: usize| {
        let distinct = seen.iter().map(|row| row.hashes[column]).collect::<HashSet<_>>().len();
        seen.len() < EARLY_PAIRS || distinct * 4 <= seen.len() * 3
    };
    findings.context_columns =
        (0..plan.job.columns.len()).filter(|&column| plan.job.shows(column) && repeats(column)).collect();
    let in_doubt = crate::patterns::columns_in_doubt(&plan.job, &findings.tally);
    let causes = traceable(&findings.tally);
    if causes.is_empty() {
        findings.context_columns.clear();
    }
    let rows = if in_doubt.is_empty() { DRAWN } else { SURVEYED };
    findings.context_columns.extend(in_doubt);
    findings.context_columns.sort();
    findings.context_columns.dedup();
    if findings.context_columns.is_empty() {
        return Vec::new();
    }
    let drawn = causes.iter().flat_map(|cause| cause.drawn.values()).chain(findings.tally.drawn.values().take(rows));
    drawn.map(|position| (Side::Source, *position)).collect()
}
