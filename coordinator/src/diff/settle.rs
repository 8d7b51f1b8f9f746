//! `--settle`: reading the keys that differ again, as further jobs, until none is left or the time is up.
//!
//! Each round lists the keys that the one before left, with all that has been seen of them, under the first job's seed
//! and buckets. Rounds are not in the journal: their snapshots end with the coordinator, so a resumed run begins them anew.

use super::{Diff, staging};
use crate::options::Options;
use crate::options::Patience;
use crate::pipeline::{End, Pipeline};
use crate::plan::{Plan, Setting, Tables};
use crate::run::{Jobs, Settling};
use crate::scheduler::Ended;
use shardiff_common::input::Input;
use shardiff_common::memory::{listed, process};
use shardiff_common::report::{InputRecord, Note, Report, Settle, Verdict, grouped};
use shardiff_common::staged::Lane;
use shardiff_common::task::{JobId, ROUNDS};
use shardiff_common::{Class, Error, Result, Side, Sides};
use shardiff_values::filter::Shortlist;
use shardiff_values::rule::Rule;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The pause between rounds grows within this range. A key that keeps changing settles sooner if it is read often.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(10)];
/// Looking up more keys than this, if they are a quarter of the rows too, reads about every page.
const MANY_KEYS: u64 = 1_000;

pub struct Rounds<'a> {
    pub diff: &'a Diff<'a>,
    pub jobs: &'a Jobs<'a>,
    pub number: JobId,
    /// The columns that only later rows of JSON have.
    pub found_columns: &'a Sides<Vec<String>>,
}

fn keys_left(ended: &Ended) -> u64 {
    ended.pipeline.findings.tally.moving_keys + ended.pipeline.findings.tally.stuck_keys
}

impl Rounds<'_> {
    /// Brings the first job's report up to date, and returns the job that read the keys last.
    pub fn run(&self, first: Box<Ended>, report: &mut Report) -> Result<Box<Ended>> {
        let Some(&Patience { time, .. }) = self.diff.options.comparison.settle.as_ref() else { return Ok(first) };
        let (plan, keys, started) = (first.pipeline.plan().clone(), keys_left(&first), Instant::now());
        let (mut last, mut newest, mut rounds, mut turn) = (first, None, 0, 0);
        let (mut took, mut is_due, mut told) = (Duration::ZERO, true, false);
        while is_due && keys_left(&last) > 0 {
            let (shortlist, left) = (self.shortlist(&last)?, keys_left(&last));
            let is_whole = shortlist.is_spent() || left > MANY_KEYS.max(report.rows.source.max(report.rows.target) / 4);
            if is_whole && !std::mem::replace(&mut told, true) {
                let text = format!(
                    "{} keys differ, which are too many or of a type that cannot be looked up, so a round of --settle \
                     reads both tables whole",
                    grouped(left)
                );
                tracing::warn!("{text}");
                report.notes.push(Note::new("settle_whole_scan", None, text));
            }
            self.jobs.settling(Some(Settling { round: rounds + 1, keys: left }));
            // The servers get at least as much rest as work.
            let pause = (started.elapsed() / 8).clamp(PAUSES[0], PAUSES[1]).max(took);
            self.wait(pause.min(time.saturating_sub(started.elapsed())))?;
            let (began, number) = (Instant::now(), self.number | ROUNDS[turn % 2]);
            is_due = began - started < time;
            self.jobs.exchange.release(|job, _| job == number);
            match self.round(&plan, &last, shortlist, number) {
                Ok(Some((ended, found))) => {
                    report.metrics.bytes_read += found.metrics.bytes_read;
                    report.metrics.bytes_staged += found.metrics.bytes_staged;
                    (last, newest, rounds, turn) = (ended, Some(found), rounds + 1, turn + 1);
                }
                Ok(None) => rounds += 1,
                Err(error) if is_due && matches!(error.class(), Class::InputChanged | Class::Transient) => {
                    tracing::info!("a table changed or could not be reached while it was read, so it is read again")
                }
                Err(error) => return Err(error),
            }
            took = began.elapsed();
            tracing::info!(round = rounds, keys_left = keys_left(&last), "settling");
        }
        self.jobs.settling(None);
        let tally = &last.pipeline.findings.tally;
        let settle =
            Settle { rounds, settled: keys - keys_left(&last), moving: tally.moving_keys, stuck: tally.stuck_keys };
        report.settle = Some(settle);
        newest.into_iter().try_for_each(|newest| conclude(&plan, report, newest, settle))?;
        Ok(last)
    }

    fn wait(&self, pause: Duration) -> Result<()> {
        let began = Instant::now();
        while !self.jobs.is_over() {
            match pause.checked_sub(began.elapsed()) {
                Some(left) => std::thread::sleep(left.min(PAUSES[0])),
                None => return Ok(()),
            }
        }
        Err(Error::cancelled())
    }

    fn shortlist(&self, last: &Ended) -> Result<Shortlist> {
        let mut all = Shortlist::new(last.pipeline.plan().job.keys());
        let (pieces, memory) = (&last.pipeline.findings.shortlists, listed::READER.of(self.diff.options.memory));
        self.jobs.exchange.each_chunk(pieces, memory, |chunk| {
            let some = postcard::from_bytes(&chunk);
            some.map(|some| all.merge(some)).map_err(|error| Error::internal(format!("cannot decode keys: {error}")))
        })?;
        Ok(all)
    }

    /// None if both tables are as they were.
    fn round(
        &self,
        first: &Plan,
        last: &Ended,
        keys: Shortlist,
        number: JobId,
    ) -> Result<Option<(Box<Ended>, Report)>> {
        let Diff { options, access, pipes, .. } = *self.diff;
        // A suite's shared snapshot would show the same rows for ever.
        let inputs = options.inputs.clone().map(|input| Input { snapshot: None, ..input });
        let options = &Options { inputs, ..options.clone() };
        let mut tables = Tables::open(options, access, self.found_columns, pipes)?;
        tables.admit()?;
        let (seed, staging) = (first.job.seed, staging(self.jobs.exchange));
        let mut plan =
            tables.plan(Setting { seed, by_values: true, staging, shortlist: Some(keys), from_manifest: false })?;
        let before = last.pipeline.plan();
        let is_same =
            |side: Side| !plan.sides[side].live && is_pinned(&plan.sides[side].record, &before.sides[side].record);
        if Side::BOTH.into_iter().all(is_same) {
            return Ok(None);
        }
        check_columns(before, &plan)?;
        (Arc::make_mut(&mut plan.job).buckets, plan.min_rows) = (first.job.buckets, 0);
        let known = first.lists.entries.iter().filter(|object| object.lane == Lane::KNOWN);
        plan.lists.entries = known.chain(&last.pipeline.findings.left).cloned().collect();
        let mut pipeline = Pipeline::new(Arc::new(plan))?;
        pipeline.sample_room = process::SAMPLES.of(options.ceiling);
        let ended = self.jobs.run(number, pipeline, None)?;
        if matches!(ended.pipeline.end, Some(End::Replan(_))) {
            return Err(changed_columns());
        }
        let report = self.diff.conclude(&tables, &ended)?;
        Ok(Some((ended, report)))
    }
}

/// Whether files are known to be what they were.
fn is_pinned(now: &InputRecord, then: &InputRecord) -> bool {
    now == then && (now.snapshot.is_some() || now.files.iter().all(|file| file.etag.is_some()))
}

/// A key that hashed in another way would be on neither side, and so would seem to have settled.
fn check_columns(then: &Plan, now: &Plan) -> Result<()> {
    let mut pairs = then.job.columns.iter().zip(&now.job.columns);
    let mut is_kept = then.job.columns.len() == now.job.columns.len() && pairs.all(|(a, b)| a.name == b.name);
    for (then, now) in then.job.columns[..then.job.keys()].iter().zip(&now.job.columns) {
        is_kept &= Rule::new(then.spec.clone())?.is_kept_by(&Rule::new(now.spec.clone())?);
    }
    if is_kept { Ok(()) } else { Err(changed_columns()) }
}

fn changed_columns() -> Error {
    Error::input("the tables' columns, or the key's type, changed between two rounds of --settle")
        .hint("run again when the change is over")
}

/// The counts stay the first job's. The verdict, and all that shows rows, become the `newest` round's.
fn conclude(first: &Plan, report: &mut Report, mut newest: Report, settle: Settle) -> Result<()> {
    let rows = &newest.rows;
    let differing = rows.changed + rows.missing + rows.extra - rows.accepted.unwrap_or(0);
    if (differing == 0) != (settle.moving + settle.stuck == 0) {
        return Err(Error::internal("the rows and the keys that did not settle do not add up"));
    }
    if newest.schema.different && !report.schema.different {
        report.schema = newest.schema;
    }
    let allowed = first.max_diffs.rows(Sides { source: report.rows.source, target: report.rows.target });
    let verdict = match differing {
        _ if report.schema.different || differing > allowed => Verdict::Different,
        // An accepted row still differs.
        0 if [&report.rows, rows].iter().all(|rows| rows.accepted.unwrap_or(0) == 0) => Verdict::Settled,
        _ => Verdict::WithinThreshold,
    };
    if verdict != Verdict::Different && report.verdict == Verdict::Different {
        report.notes.extend(first.doubts.header.clone());
    }
    if settle.settled > 0 {
        // They would take lag for a pattern.
        report.hints.retain(|hint| hint.option.is_some() && differing > 0);
    }
    for (name, column) in &mut report.columns {
        column.examples = newest.columns.swap_remove(name).unwrap_or_default().examples;
        column.examples.retain(|cause, _| column.causes.contains_key(cause));
    }
    (report.verdict, report.samples) = (verdict, newest.samples);
    Ok(())
}
