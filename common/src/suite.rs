//! The report of a suite: many tables, one verdict. Like a table's report, its fields are only ever added.

use crate::report::{FORMAT_VERSION, Note, Report, Verdict, grouped};
use crate::{Class, Error, Sides};
use serde::Serialize;
use std::collections::BTreeMap;

/// Tables that a suite's error names. The report has them all.
const NAMED: usize = 20;

/// Fill in the tables and the lists, and then call [`SuiteReport::conclude`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SuiteReport {
    pub format_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(flatten)]
    pub ending: Ending,
    pub only_in_source: Vec<String>,
    pub only_in_target: Vec<String>,
    /// What `skip` or `only` left out.
    pub skipped: Vec<String>,
    /// By the source's name.
    pub tables: BTreeMap<String, Table>,
    pub hints: Vec<SuiteHint>,
    /// Those of the whole suite. A table's own are in its report.
    pub notes: Vec<Note>,
    pub provenance: SuiteProvenance,
}

/// A suite has a verdict only if each of its tables has one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Verdict(Verdict),
    Error(Failure),
}

impl Default for Ending {
    fn default() -> Self {
        Self::Verdict(Verdict::default())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Table {
    /// The target's name for it.
    pub target: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Compared(Box<Report>),
    Failed(ErrorRecord),
}

/// What takes a report's place when the tables could not be compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ErrorRecord {
    pub format_version: u32,
    pub error: Failure,
}

/// An error as a report keeps it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub class: Class,
    pub message: String,
    pub retryable: bool,
    pub hint: Option<String>,
}

/// Lines for the suite file, which accept a pattern that was seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SuiteHint {
    /// What they accept. It is shown as a comment above them.
    pub text: String,
    /// The tables that they are for.
    pub tables: Vec<String>,
    /// TOML, from the section's header on. No two hints of a report have the same section.
    pub lines: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SuiteProvenance {
    pub version: String,
    pub started: String,
    pub finished: String,
    /// The arguments, without credentials.
    pub options: Vec<String>,
    /// A shell command that repeats the run.
    pub command: String,
    /// The suite file, if there was one.
    pub config: Option<ConfigRecord>,
    pub inputs: Sides<SideRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ConfigRecord {
    pub path: String,
    /// Of its bytes, in hexadecimal.
    pub sha256: String,
}

/// Where one side's tables are.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SideRecord {
    /// Without credentials.
    pub location: String,
    pub namespace: Option<String>,
    /// The snapshot that all its tables share, if they do. Each table's report has its own.
    pub snapshot: Option<String>,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            class: error.class(),
            message: error.to_string(),
            retryable: error.retryable(),
            hint: error.remedy.clone(),
        }
    }
}

impl From<&Failure> for Error {
    fn from(failure: &Failure) -> Self {
        Self { remedy: failure.hint.clone(), ..Self::new(failure.class, &failure.message) }
    }
}

impl From<&Error> for ErrorRecord {
    fn from(error: &Error) -> Self {
        Self { format_version: FORMAT_VERSION, error: error.into() }
    }
}

impl Table {
    /// The report or the error must already be masked.
    pub fn new(target: impl Into<String>, result: Result<Report, Error>) -> Self {
        let outcome = match result {
            Ok(report) => Outcome::Compared(Box::new(report)),
            Err(error) => Outcome::Failed((&error).into()),
        };
        Self { target: target.into(), outcome }
    }

    pub fn result(&self) -> Result<&Report, &Failure> {
        match &self.outcome {
            Outcome::Compared(report) => Ok(report),
            Outcome::Failed(record) => Err(&record.error),
        }
    }
}

impl Verdict {
    /// A suite's verdict is its tables' gravest.
    pub fn gravity(self) -> u8 {
        match self {
            Verdict::Same => 0,
            Verdict::Settled => 1,
            Verdict::WithinThreshold => 2,
            Verdict::Different => 3,
        }
    }
}

impl SuiteReport {
    /// Sorts the lists, and gives the suite its verdict or its error.
    pub fn conclude(mut self) -> Self {
        for list in [&mut self.only_in_source, &mut self.only_in_target, &mut self.skipped] {
            list.sort();
            list.dedup();
        }
        let lone = !self.only_in_source.is_empty() || !self.only_in_target.is_empty();
        let verdicts = self.reports().map(|(_, report)| report.verdict).chain(lone.then_some(Verdict::Different));
        let ending = match (self.failure(), verdicts.max_by_key(|verdict| verdict.gravity())) {
            (Some(error), _) => Ending::Error((&error).into()),
            (None, Some(worst)) => Ending::Verdict(worst),
            (None, None) => Ending::Error((&Error::input("the suite has no table")).into()),
        };
        Self { format_version: FORMAT_VERSION, ending, ..self }
    }

    /// The verdict, or the error that stands in its place.
    pub fn verdict(&self) -> Result<Verdict, Error> {
        match &self.ending {
            Ending::Verdict(verdict) => Ok(*verdict),
            Ending::Error(failure) => Err(failure.into()),
        }
    }

    /// The tables that were compared.
    pub fn reports(&self) -> impl Iterator<Item = (&String, &Report)> {
        self.tables.iter().filter_map(|(name, table)| Some((name, table.result().ok()?)))
    }

    /// The tables that could not be compared.
    pub fn failures(&self) -> impl Iterator<Item = (&String, &Failure)> {
        self.tables.iter().filter_map(|(name, table)| Some((name, table.result().err()?)))
    }

    /// It is retryable only if every table's error is.
    fn failure(&self) -> Option<Error> {
        let (_, worst) = self.failures().min_by_key(|(_, failure)| failure.retryable)?;
        let all = self.failures().count();
        let mut names = self.failures().take(NAMED).map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        if all > NAMED {
            names += &format!(" and {} more", grouped((all - NAMED) as u64));
        }
        let tables = if all == 1 { "table" } else { "tables" };
        let message = format!("{} {tables} could not be compared: {names}", grouped(all as u64));
        Some(Error::new(worst.class, message).hint("mend what each table's error names, or leave it out with --skip"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::{Different, Same, WithinThreshold};

    fn suite(results: Vec<Result<Verdict, Error>>) -> SuiteReport {
        let report = |verdict| Report { verdict, ..Report::default() };
        let tables = results.into_iter().enumerate().map(|(n, one)| (format!("t{n}"), Table::new("", one.map(report))));
        SuiteReport { tables: tables.collect(), ..SuiteReport::default() }
    }

    #[test]
    fn the_verdict_is_the_worst() {
        let verdict = |all: &[Verdict]| suite(all.iter().copied().map(Ok).collect()).conclude().verdict();
        assert_eq!(verdict(&[Same, Same]), Ok(Same));
        assert_eq!(verdict(&[Same, WithinThreshold, Same]), Ok(WithinThreshold));
        assert_eq!(verdict(&[Different, WithinThreshold, Same]), Ok(Different));
        assert!(verdict(&[]).is_err());
        let lone = SuiteReport { only_in_target: vec!["audit".into()], ..suite(vec![Ok(Same)]) };
        assert_eq!(lone.conclude().verdict(), Ok(Different));
    }

    #[test]
    fn a_failed_table_leaves_no_verdict() {
        let failed = suite(vec![Err(Error::transient("lost")), Ok(Different), Err(Error::input("cut"))]);
        let error = failed.conclude().verdict().unwrap_err();
        assert_eq!(error.to_string(), "2 tables could not be compared: t0, t2");
        assert!(!error.retryable());
    }
}
