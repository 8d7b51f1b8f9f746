//! One pair of tables, from opening them to their report.

mod settle;

use crate::journal::Header;
use crate::list::Given;
use crate::manifest::Manifest;
use crate::mask::Mask;
use crate::options::Options;
use crate::pipeline::{Accepted, End, Pipeline};
use crate::plan::{self, Setting, Tables};
use crate::run::Jobs;
use crate::scheduler::Ended;
use crate::verdict;
use settle::Rounds;
use shardiff_common::job::{Pairing, Staging};
use shardiff_common::memory::process;
use shardiff_common::report::Report;
use shardiff_common::task::{JobId, first_job};
use shardiff_common::{Error, Result, Sides};
use shardiff_storage::{Access, Exchange};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub struct Diff<'a> {
    pub options: &'a Options,
    pub access: &'a Sides<Access>,
    /// A private folder for copies of pipes.
    pub pipes: Option<&'a Path>,
    pub manifest: Option<&'a Manifest>,
    pub repair: Option<&'a crate::Repair>,
}

impl Diff<'_> {
    /// Compares the tables as the run's job of this number, which must be the same when the run is resumed.
    /// It must be below 2³⁰: the numbers above are for the rounds of `--settle`.
    pub fn report(&self, jobs: &Jobs, number: JobId) -> Result<Report> {
        let report = self.compare(jobs, number);
        jobs.exchange.release(|job, _| first_job(job) == number);
        let mask = Mask::new(&self.options.comparison);
        report.map_err(|error| mask.error(error))
    }

    fn compare(&self, jobs: &Jobs, number: JobId) -> Result<Report> {
        let (started, mut earlier) = (Instant::now(), jobs.take_earlier(number));
        let mut found_columns =
            earlier.as_ref().map_or_else(Sides::default, |(header, _)| header.found_columns.clone());
        let mut by_values = earlier.as_ref().is_some_and(|(header, _)| !header.has_shortcut);
        plan::recheck(&self.options.comparison)?;
        let mut lists = Given::open(self.options)?;
        loop {
            jobs.announce("plan");
            let mut tables = Tables::open(self.options, self.access, &found_columns, self.pipes)?;
            tables.admit()?;
            if tables.would_end_unscanned() && tables.find_later_columns(&mut found_columns)? {
                continue;
            }
            let seed = earlier.as_ref().map_or_else(getrandom::u64, |(header, _)| Ok(header.seed));
            let seed = seed.map_err(|error| Error::internal(format!("cannot draw a seed: {error}")))?;
            let (shortlist, from_manifest) = (lists.shortlist(&tables)?, lists.are_keys_from_manifest());
            let staging = staging(jobs.exchange);
            let mut plan = tables.plan(Setting { seed, by_values, staging, shortlist, from_manifest })?;
            plan.lists = lists.records();
            let mut accepted = Accepted::new();
            if let Some((header, done)) = earlier.take() {
                let new = Header::new(&plan, self.options, found_columns.clone())?;
                let Some(kept) = header.carry_over(done, &new, &mut plan) else {
                    tracing::warn!("the inputs or the options have changed, so the run starts again");
                    (found_columns, by_values) = Default::default();
                    continue;
                };
                tracing::info!(outcomes = kept.len(), "resuming");
                accepted = kept;
            }
            let header = jobs.is_resumable().then(|| Header::new(&plan, self.options, found_columns.clone()));
            let journal = header.transpose()?.map(|header| (header, accepted.clone()));
            lists.stage(&tables, &mut plan, jobs, number)?;
            let mut pipeline = Pipeline::new(Arc::new(plan))?;
            pipeline.sample_room = process::SAMPLES.of(self.options.ceiling);
            accepted.into_iter().try_for_each(|(id, outcome)| pipeline.accept(id, outcome))?;
            let ended = jobs.run(number, pipeline, journal)?;
            let new = match ended.pipeline.end {
                Some(End::Replan(new)) => new,
                Some(End::NeedsValues) => {
                    tracing::info!("a shortcut does not settle these tables, so they are scanned again");
                    by_values = true;
                    Sides::default()
                }
                _ => {
                    let mut report = self.conclude(&tables, &ended)?;
                    // A database's snapshot must not be held while its keys settle.
                    drop(tables);
                    let rounds = Rounds { diff: self, jobs, number, found_columns: &found_columns };
                    let last = rounds.run(ended, &mut report)?;
                    self.write_rows(jobs, &last, &mut report)?;
                    report.metrics.seconds = started.elapsed().as_millis() as f64 / 1e3;
                    return Ok(report);
                }
            };
            if new.source.iter().any(|name| found_columns.source.contains(name))
                || new.target.iter().any(|name| found_columns.target.contains(name))
            {
                return Err(Error::internal("planning again did not add the columns that the scan met"));
            }
            found_columns.source.extend(new.source);
            found_columns.target.extend(new.target);
            jobs.exchange.release(|job, _| job == number);
        }
    }

    fn conclude(&self, tables: &Tables, ended: &Ended) -> Result<Report> {
        let (plan, findings) = (ended.pipeline.plan(), &ended.pipeline.findings);
        if ended.pipeline.end == Some(End::DuplicatedKey) {
            return Err(verdict::duplicated_key(plan, findings));
        }
        if ended.pipeline.end == Some(End::TooFewRows) {
            return Err(verdict::too_few_rows(plan, &findings.tally));
        }
        let complete = ended.pipeline.end == Some(End::Complete);
        let unpaired = findings.tally.sides.all(|side| side.lone > 0);
        let likely_key =
            || (plan.job.pairing == Pairing::Keyless).then(|| tables.likely_key(plan, unpaired && complete)).flatten();
        let mut report = match &plan.job.digest {
            None => verdict::report(plan, findings, complete, likely_key())?,
            Some(digest) if !digest.makes => verdict::fingerprints::compare(plan, digest, findings)?,
            Some(_) => {
                verdict::fingerprints::make(plan, findings, &self.access.target, &self.options.inputs.target.location)?
            }
        };
        report.metrics.bytes_read += self.access.source.take_bytes_read() + self.access.target.take_bytes_read();
        report.metrics.attempts_dropped = ended.dropped;
        Ok(report)
    }

    /// The outputs that hold every differing row, from the job that read them last.
    fn write_rows(&self, jobs: &Jobs, last: &Ended, report: &mut Report) -> Result<()> {
        let (plan, findings) = (last.pipeline.plan(), &last.pipeline.findings);
        self.repair.map_or(Ok(()), |repair| repair.write(plan, jobs.exchange, findings, report))?;
        if let Some(manifest) = self.manifest {
            jobs.announce("manifest");
            let rows = findings.tally.changed + findings.tally.sides.source.lone + findings.tally.sides.target.lone;
            manifest.write(&plan.job, jobs.exchange, &findings.manifest, rows)?;
        }
        Ok(())
    }
}

fn staging(exchange: &Exchange) -> Option<Staging> {
    let Exchange::Shared { access, folder } = exchange else { return None };
    Some(Staging { folder: folder.clone(), storage: access.settings().options })
}
