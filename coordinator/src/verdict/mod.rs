//! From the merged findings to the report. No verdict is given unless every row is accounted for.

mod causes;
mod exports;
pub mod fingerprints;
mod hints;
mod locations;
mod names;
mod samples;
mod spellings;

pub use samples::duplicated_key;

use crate::pipeline::Findings;
use crate::plan::{Plan, some_of};
use shardiff_common::job::Pairing;
use shardiff_common::report::{FORMAT_VERSION, Keys, Metrics, Note, Provenance, Report, Rows, Scope, Verdict};
use shardiff_common::tally::Tally;
use shardiff_common::{Error, Result, Side};

/// The provenance's times and command are left for the caller.
pub fn report(plan: &Plan, findings: &Findings, complete: bool, likely_key: Option<Vec<String>>) -> Result<Report> {
    let (job, tally) = (&plan.job, &findings.tally);
    if complete {
        account(plan, tally)?;
    }
    let rows = Rows {
        source: tally.sides.source.staged,
        target: tally.sides.target.staged,
        matched: tally.equal + tally.tolerated,
        changed: if job.has_tolerance() { tally.changed } else { tally.unequal },
        missing: tally.sides.source.lone,
        extra: tally.sides.target.lone,
        tolerated: tally.tolerated,
        accepted: job.recheck.accepting.then_some(tally.accepted),
    };
    let allowed = plan.max_diffs.rows(tally.sides.as_ref().map(|side| side.staged));
    let verdict = match rows.changed + rows.missing + rows.extra {
        differing if plan.schema.different || !complete || differing - tally.accepted > allowed => Verdict::Different,
        0 => Verdict::Same,
        _ => Verdict::WithinThreshold,
    };
    let names: Vec<_> = job.columns.iter().map(|pair| pair.name.clone()).collect();
    let keys = Keys {
        columns: names[..job.keys()].to_vec(),
        by_position: job.pairing == Pairing::Position,
        duplicated: tally.sides.as_ref().map(|side| side.duplicated_keys),
        null: tally.sides.as_ref().map(|side| side.null_keys),
    };
    let places = locations::Places::new(plan, tally);
    let mut inputs = plan.sides.as_ref().map(|side| side.record.clone());
    inputs.source.files.iter_mut().chain(&mut inputs.target.files).for_each(|file| file.path = places.show(&file.path));
    let provenance = Provenance {
        version: env!("CARGO_PKG_VERSION").into(),
        hash: shardiff_values::hash::ALGORITHM.into(),
        seed: format!("{:016x}", job.seed),
        columns: names,
        inputs,
        lists: plan.lists.records.clone(),
        ..Provenance::default()
    };
    let mut report = Report {
        format_version: FORMAT_VERSION,
        title: None,
        verdict,
        complete,
        rows,
        settle: None,
        repair: None,
        scope: Scope { exact: plan.scope.covers_all(), ..plan.scope.clone() },
        keys,
        columns: causes::columns(job, findings),
        schema: plan.schema.clone(),
        samples: samples::samples(job, findings),
        locations: places.worst(),
        hints: hints::hints(plan, findings, complete.then_some(&places), likely_key),
        notes: notes(plan, tally, complete),
        provenance,
        metrics: metrics(tally),
    };
    exports::add(plan, tally, &mut report);
    Ok(report)
}

/// The error of `--min-rows`.
pub fn too_few_rows(plan: &Plan, tally: &Tally) -> Error {
    let short = Side::BOTH.into_iter().filter(|&side| tally.sides[side].staged < plan.min_rows).map(|side| {
        let (location, rows) = (&plan.sides[side].record.location, count(tally.sides[side].staged, "row", "rows"));
        format!(
            "the {side}, {location}, has {rows}{}",
            match (plan.job.filters[side].is_some(), plan.job.recheck.listed) {
                (true, true) => " after --where and --keys-from",
                (true, false) => " after --where",
                (false, true) => " after --keys-from",
                (false, false) => "",
            }
        )
    });
    Error::input(format!("{}, fewer than --min-rows {}", short.collect::<Vec<_>>().join(" and "), plan.min_rows))
        .hint("check that the export or the load has finished, and that the path and the filters are right")
}

/// Each scan checked its own splits against their metadata. This checks that no task was lost or counted twice.
fn account(plan: &Plan, tally: &Tally) -> Result<()> {
    let check = |what: String, a: u64, b: u64| match a == b {
        true => Ok(()),
        false => {
            Err(Error::internal(format!("the rows do not add up: {what} are {a} and {b}")).hint("please report this"))
        }
    };
    for side in Side::BOTH {
        let (planned, counted) = (&plan.sides[side], &tally.sides[side]);
        let in_splits = planned.splits.iter().filter_map(|split| split.rows).sum();
        check(format!("the {side}'s promised and planned rows"), planned.promised.unwrap_or(in_splits), in_splits)?;
        check(format!("the {side}'s planned and scanned splits"), planned.splits.len() as u64, counted.scanned)?;
        check(format!("the {side}'s planned and scanned rows"), in_splits, counted.promised)?;
        check(format!("the {side}'s staged and matched rows"), counted.staged, counted.classified)?;
        check(
            format!("the {side}'s staged and classified rows"),
            counted.staged,
            tally.equal + tally.unequal + counted.lone,
        )?;
    }
    check("the unequal and compared pairs".into(), tally.unequal, tally.changed + tally.tolerated)
}

pub fn metrics(tally: &Tally) -> Metrics {
    Metrics {
        bytes_read: tally.metrics.bytes_read,
        bytes_staged: tally.metrics.bytes_staged,
        rows_compared_total: tally.rows_compared(),
        value_diverged_total: tally.cells_changed(),
        peak_index_bytes: tally.metrics.peak_index_bytes,
        rows_fetched: tally.metrics.rows_fetched,
        ..Metrics::default()
    }
}

fn notes(plan: &Plan, tally: &Tally, complete: bool) -> Vec<Note> {
    let mut notes: Vec<_> = plan.notes.iter().map(|note| note.showing(|file| plan.mask.path(file))).collect();
    for side in Side::BOTH {
        let (duplicated, null) = (tally.sides[side].duplicated_keys, tally.sides[side].null_keys);
        if duplicated > 0 {
            let text =
                format!("the {side} has {} more than once", count(duplicated, "key that occurs", "keys that occur"));
            notes.push(Note::warning("duplicated_keys", side, text));
        }
        if tally.sides[side].unread > 0 {
            let filtered = plan.job.filters[side].iter().flat_map(|filter| &filter.columns);
            let text = format!(
                "--where left out {} of the {side} because text in {} does not read as what it is compared with; \
                 --type says how to read it, as COL=number does for 007",
                count(tally.sides[side].unread, "row", "rows"),
                some_of(
                    &filtered.filter(|column| column.may_be_text(side)).map(|column| &column.name).collect::<Vec<_>>()
                ),
            );
            notes.push(Note::warning("where_unread", side, text));
        }
        if null > 0 {
            notes.push(Note::warning(
                "null_keys",
                side,
                format!("the {side} has {} with a NULL in the key", count(null, "row", "rows")),
            ));
        }
    }
    if tally.absent_keys > 0 {
        let keys = count(tally.absent_keys, "listed key is", "listed keys are");
        notes.push(Note::warning("keys_absent", None, format!("{keys} in neither the source nor the target")));
    }
    if plan.lists.known > tally.accepted {
        let rows =
            count(plan.lists.known - tally.accepted, "row that --accept lists is", "rows that --accept lists are");
        notes.push(Note::new("accepted_gone", None, format!("{rows} no longer among the differences")));
    }
    if complete && tally.sides.all(|side| side.staged == 0) {
        let text = if plan.job.recheck.listed {
            "no row of the source or the target has a key that --keys-from lists"
        } else if plan.job.is_filtered() {
            "no row of the source or the target passes --where"
        } else {
            "the source and the target have no rows"
        };
        notes.push(Note::warning("no_rows", None, text));
    }
    let respelled =
        |column: &usize| tally.sides.source.spellings.get(column) != tally.sides.target.spellings.get(column);
    let respelled: Vec<_> = (0..plan.job.columns.len())
        .filter(|&column| plan.job.columns[column].spec.expected.is_empty())
        .filter(respelled)
        .collect();
    // A row that differs or is filtered out changes the sums too, so then they prove nothing.
    let certain = tally.unequal + tally.sides.source.lone + tally.sides.target.lone == 0 && !plan.job.is_filtered();
    if !respelled.is_empty() {
        let names: Vec<_> = respelled.iter().map(|&column| &plan.job.columns[column].name).collect();
        let text = format!(
            "text was compared by value, and {} other spellings (as 1.50 for 1.5) in {}; --type COL=string compares the letters",
            if certain { "holds" } else { "may hold" },
            some_of(&names),
        );
        notes.push(Note::new("other_spellings", None, text));
    }
    notes
}

fn count(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", shardiff_common::report::grouped(number), if number == 1 { one } else { many })
}
