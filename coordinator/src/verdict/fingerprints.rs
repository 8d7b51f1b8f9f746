//! The report of a job with a fingerprint. The sums give the counts, and a side that is a table gives the rows.

use super::hints::hint;
use super::{count, samples};
use crate::pipeline::{Findings, digest::sums};
use crate::plan::{Plan, some_of};
use crate::shell_quote;
use shardiff_common::fingerprint::{self, Difference, Fingerprint};
use shardiff_common::job::Digest;
use shardiff_common::report::{Cell, Hint, Note, Report, Sample, grouped};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_storage::Access;

/// Writes the fingerprint that the job was for. The report is that of the table against it.
pub fn make(plan: &Plan, findings: &Findings, access: &Access, location: &str) -> Result<Report> {
    let mut findings = findings.clone();
    let made = plan.fingerprints.target.as_ref().ok_or_else(|| Error::internal("the plan has no fingerprint"))?;
    let (sums, tally) = (sums(plan, &findings.tally, Side::Source).into_owned(), &mut findings.tally);
    let (rows, null_keys) = (tally.sides.source.staged, tally.sides.source.null_keys);
    (tally.equal, tally.sides.target.staged) = (rows, rows);
    Side::BOTH.into_iter().for_each(|side| tally.sides[side].classified = rows);
    let mut report = super::report(plan, &findings, true, None)?;
    let file = Fingerprint { header: made.header.clone(), rows, null_keys, sums }.to_bytes()?;
    let mut output = access.create(location)?;
    output.append(&file)?;
    output.commit()?;
    report.provenance.inputs.target.snapshot = Some(fingerprint::snapshot(&file));
    report.notes.retain(|note| note.side == Some(Side::Source));
    report.notes.extend((rows == 0).then(|| Note::warning("no_rows", Side::Source, "the fingerprint covers no rows")));
    Ok(report)
}

pub fn compare(plan: &Plan, digest: &Digest, found: &Findings) -> Result<Report> {
    let table = Some(digest.anchor.other()).filter(|&side| plan.fingerprints[side].is_none());
    let capacity = Side::BOTH.iter().filter_map(|&side| Some(plan.fingerprints[side].as_ref()?.header.capacity)).min();
    let capacity = u64::from(capacity.unwrap_or(digest.capacity));
    let complete = found.difference.as_ref().is_some_and(|difference| difference.rows() <= capacity);
    let findings = counted(plan, table, found)?;
    // Without a table, or past the capacity, not every key of a fingerprint is seen.
    let knows_keys = table.is_some() && found.difference.is_some();
    if plan.unique_key && findings.tally.sides.any(|side| side.duplicated_keys > 0) {
        return Err(samples::duplicated_key(plan, &findings));
    } else if plan.unique_key && !knows_keys {
        return Err(Error::input("--unique-key cannot be checked, because a fingerprint does not list its keys")
            .hint("leave it out: it needs one side to be a table that differs within the capacity"));
    }
    let mut report = super::report(plan, &findings, complete, None)?;
    (report.provenance.hash, report.provenance.seed) = (fingerprint::ALGORITHM.into(), format!("{:016x}", 0));
    name_columns(plan, &findings, &mut report);
    report.samples.changed = table.map_or(Vec::new(), |side| changed(plan, &findings, side, &report));
    report.hints.extend(way_back(plan, &report).filter(|_| found.difference.is_some()));
    if report.samples.changed.iter().any(|sample| sample.cells.len() > 1) {
        let text = "a fingerprint does not tell which of a row's cells changed, so samples show each one that may have";
        report.notes.push(Note::new("cells_unknown", None, text));
    }
    if !complete {
        let text = format!(
            "more rows differ than the fingerprint's capacity of {}; a larger --capacity counts and shows them all",
            grouped(capacity)
        );
        report.notes.push(Note::warning("past_capacity", None, text));
    }
    if !knows_keys && plan.job.keys() > 0 {
        let text = "a fingerprint does not list its keys, so it may have duplicated ones that are not counted";
        report.notes.push(Note::new("keys_unchecked", None, text));
    }
    let held = table.map_or(0, |side| found.tally.changed + found.tally.sides[side].lone);
    if plan.job.manifest && (held < report.rows.changed + report.rows.missing + report.rows.extra || !complete) {
        let text = format!("the manifest has {}: a fingerprint has no rows to give", count(held, "row", "rows"));
        report.notes.push(Note::warning("manifest_partial", None, text));
    }
    Ok(report)
}

/// The findings as a diff of two tables would have left them.
fn counted(plan: &Plan, table: Option<Side>, found: &Findings) -> Result<Findings> {
    let mut findings = found.clone();
    let tally = &mut findings.tally;
    let rows = tally.sides.as_ref().map(|side| side.staged);
    // The rows that one side has more are the least that differ.
    let least =
        Difference { lone: Sides::new(|side| rows[side].saturating_sub(rows[side.other()])), ..Difference::default() };
    let difference = found.difference.as_ref().unwrap_or(&least);
    if let (Some(side), Some(_)) = (table, &found.difference)
        && (tally.changed, tally.sides[side].lone) != (difference.changed, difference.lone[side])
    {
        return Err(Error::input(format!("the fingerprint's sums list rows that the {side} does not have"))
            .hint("it was not made by shardiff, or was altered: make it again"));
    }
    (tally.unequal, tally.changed) = (difference.changed, difference.changed);
    tally.equal = found.difference.as_ref().map_or(0, |_| rows.source - difference.changed - difference.lone.source);
    for side in Side::BOTH {
        let counts = &mut tally.sides[side];
        counts.lone = difference.lone[side];
        if table != Some(side) {
            let keys = difference.keys().filter(|rows| rows.iter().map(|row| row.copies(side)).sum::<u64>() > 1);
            let beside_table = if found.difference.is_some() { counts.duplicated_keys } else { 0 };
            counts.duplicated_keys = beside_table + if plan.job.keys() > 0 { keys.count() as u64 } else { 0 };
            counts.classified = counts.staged;
        }
    }
    if found.difference.is_none() {
        tally.first_duplicated = Default::default();
    }
    Ok(findings)
}

/// A row that is missing or extra changes every column's sum, so then they tell nothing.
fn name_columns(plan: &Plan, findings: &Findings, report: &mut Report) {
    let sums = Sides::new(|side| sums(plan, &findings.tally, side));
    let all_paired = findings.difference.is_some() || (plan.job.keys() > 0 && sums.source.keys == sums.target.keys);
    if !all_paired || report.rows.missing + report.rows.extra > 0 {
        return;
    }
    for (pair, column) in plan.job.columns[plan.job.values()].iter().zip(report.columns.values_mut()) {
        column.differs = Some(sums.source.column(pair.at.source).cells != sums.target.column(pair.at.target).cells);
    }
    let names = Vec::from_iter(report.columns.iter().filter(|(_, it)| it.differs == Some(true)).map(|(name, _)| name));
    if !names.is_empty() {
        report.hints.insert(0, hint(format!("The changes are in {}, and in no other column.", some_of(&names)), None));
    }
}

/// The table's side of each changed row, less the columns that are known to be equal.
fn changed(plan: &Plan, findings: &Findings, side: Side, report: &Report) -> Vec<Sample> {
    let rows = findings.tally.first_unequal.keys().filter_map(|position| findings.sampled[side].get(position));
    let sample = |cells: &[Option<String>]| {
        let open = plan.job.values().zip(&report.columns).filter(|(_, (_, column))| column.differs != Some(false));
        let cell = |(number, (name, _)): (usize, (&String, _))| {
            let [source, target] = Side::BOTH.map(|holder| (holder == side).then(|| cells[number].clone()));
            (name.clone(), Cell { source, target, paths: Vec::new() })
        };
        Sample { key: samples::key(&plan.job, cells), cells: open.map(cell).collect() }
    };
    rows.map(|row| sample(&row.cells)).collect()
}

/// How the owner of a fingerprint's table gets the rows that only it has.
fn way_back<'a>(plan: &'a Plan, report: &Report) -> impl Iterator<Item = Hint> + use<'a> {
    let unseen =
        Sides { source: report.rows.missing, target: report.rows.extra }.map(|lone| lone + report.rows.changed);
    Side::BOTH.into_iter().filter(move |&side| unseen[side] > 0).filter_map(move |side| {
        let (header, other) = (&plan.fingerprints[side].as_ref()?.header, side.other());
        let (step, file) = match &plan.fingerprints[other] {
            Some(_) => (format!("Take the {other}'s fingerprint"), shell_quote(&plan.sides[other].record.location)),
            None => {
                let mut options = Vec::new();
                let mut add = |name: &str, value: &str| options.push(format!(" --{name} {}", shell_quote(value)));
                plan.job.columns[..plan.job.keys()].iter().for_each(|key| add("key", &key.name));
                let rest =
                    header.hashed.len() < header.columns.len() || header.filters.len() + header.normalize.len() > 0;
                let rest = if rest { " and the options of this scope" } else { "" };
                let command = format!("`shardiff fingerprint TABLE -o {other}.fp{}`{rest}", options.concat());
                (format!("Fingerprint the {other} with {command}, take that"), format!("{other}.fp"))
            }
        };
        let [source, target] = Side::BOTH.map(|of| if of == side { "TABLE" } else { &file });
        let text = format!(
            "The {side}'s values for {} are not in its fingerprint. {step} to the {side}'s table, and run \
             `shardiff diff {source} {target}` there.",
            count(unseen[side], "row", "rows")
        );
        Some(hint(text, None))
    })
}
