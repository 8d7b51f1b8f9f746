//! When the script of `--repair` could not be right.

use shardiff_common::job::Job;
use shardiff_common::{Error, Result};
use shardiff_databases::Statements;

/// Refuses, before any row is read, a job whose script could not be right.
pub fn admit(job: &Job) -> Result<()> {
    Statements::new(job)?;
    if let Some(masked) = job.columns.iter().find(|pair| pair.masked) {
        return Err(Error::input(format!(
            "--repair would have to write the values of `{}`, which is masked",
            masked.name
        ))
        .hint("leave out --mask, or leave the column out with --ignore"));
    }
    let mut filtered = job.filters.target.iter().flat_map(|filter| &filter.columns);
    match filtered.find(|column| job.columns.iter().all(|pair| pair.at.target != column.at)) {
        Some(column) => Err(Error::input(format!(
            "--repair could change rows that the filter left out, because the filter reads `{}`, which is not compared",
            column.name
        ))
        .hint("compare that column too")),
        None => Ok(()),
    }
}
