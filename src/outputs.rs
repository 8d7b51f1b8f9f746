//! Where results go. Every output is checked before the work starts, and appears whole or not at all.

use crate::{Status, console};
use shardiff_common::fingerprint::Made;
use shardiff_common::report::{Report, SchemaReport, Verdict};
use shardiff_common::suite::SuiteReport;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_coordinator::suite::{Folder, Kind};
use shardiff_coordinator::{Manifest, Repair};
use shardiff_formats::files::Content;
use shardiff_report::terminal::Style;
use shardiff_report::{html, json, junit, markdown, terminal};
use shardiff_storage::{Access, glob_matcher, is_local, redact};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The outputs as the user named them.
#[derive(Default)]
pub struct Named<'a> {
    pub json: Option<&'a str>,
    pub html: Option<&'a str>,
    pub markdown: Option<&'a str>,
    pub junit: Option<&'a str>,
    pub summary: Option<&'a str>,
    pub manifest: Option<&'a str>,
    pub repair: Option<&'a str>,
    pub fingerprint: Option<&'a str>,
    pub title: Option<&'a str>,
    /// A suite's folders, with a file for each table.
    pub manifests: Option<&'a str>,
    pub repairs: Option<&'a str>,
    pub fingerprints: Option<&'a str>,
    /// What is read beside the two sides, and so must not be written over.
    pub read: &'a [String],
}

impl Named<'_> {
    pub fn for_suite(self) -> Self {
        Self { manifests: self.manifest, repairs: self.repair, manifest: None, repair: None, ..self }
    }
}

/// It holds only the places that passed their check, so that a failure never writes over an input.
pub struct Outputs {
    access: Access,
    json_on_stdout: bool,
    json: Option<String>,
    html: Option<String>,
    markdown: Option<String>,
    junit: Option<String>,
    summary: Option<String>,
    title: Option<String>,
    pub manifest: Option<Manifest>,
    pub repair: Option<Repair>,
    pub manifests: Option<Folder>,
    pub repairs: Option<Folder>,
    pub fingerprints: Option<Folder>,
    fingerprint: Option<String>,
    pub exit_zero: bool,
    pub all_samples: bool,
}

impl Outputs {
    /// Checks each place and clears it of an earlier run's output. Returns the first refusal too.
    pub fn prepare(access: Access, named: Named, inputs: Sides<&str>) -> (Self, Result<()>) {
        let (mut checked, mut taken) = (Ok(()), Vec::new());
        let mut check = |option: &str, location: Option<&str>, clear: &mut dyn FnMut(&str) -> Result<()>| {
            let location = location?;
            let cleared = apart_from(inputs, named.read, &mut taken, location).and_then(|()| clear(location));
            let passed = cleared.is_ok().then(|| location.to_owned());
            checked = checked.clone().and(cleared.map_err(|error| error.at(option)));
            passed
        };
        let mut clear = |location: &str| access.check_writable(location).and_then(|()| access.remove(location));
        let json = check("--json", named.json.filter(|json| *json != "-"), &mut clear);
        let html = check("--html", named.html, &mut clear);
        let markdown = check("--markdown", named.markdown, &mut clear);
        let junit = check("--junit", named.junit, &mut clear);
        let summary = check("--summary", named.summary, &mut clear);
        let repair =
            check("--repair", named.repair, &mut clear).map(|location| Repair { access: access.fork(), location });
        let fingerprint = check("--output", named.fingerprint, &mut clear);
        let mut manifest = None;
        check("--manifest", named.manifest, &mut |location| {
            manifest.insert(Manifest::new(access.clone(), location)?).remove()
        });
        let folders = [
            ("--manifest", named.manifests, Kind::Manifests),
            ("--repair", named.repairs, Kind::Repairs),
            ("--output", named.fingerprints, Kind::Fingerprints),
        ];
        let [manifests, repairs, fingerprints] = folders.map(|(option, location, kind)| {
            let mut folder = None;
            check(option, location, &mut |location| {
                folder.insert(Folder::new(access.clone(), location, kind)?).clear()
            });
            folder
        });
        let json_on_stdout = named.json == Some("-");
        let title = named.title.map(String::from);
        (
            Self {
                access,
                json_on_stdout,
                json,
                html,
                markdown,
                junit,
                summary,
                title,
                manifest,
                repair,
                manifests,
                repairs,
                fingerprint,
                fingerprints,
                exit_zero: false,
                all_samples: false,
            },
            checked,
        )
    }

    fn write(&self, location: &Option<String>, text: impl FnOnce() -> String) -> Result<()> {
        let Some(location) = location else { return Ok(()) };
        let mut output = self.access.fork().create(location)?;
        output.append(text().as_bytes())?;
        output.commit()
    }

    /// The verdict is printed last, once nothing else can fail.
    fn finish(
        &self,
        verdict: Verdict,
        json: impl Fn() -> String,
        text: impl FnOnce(Style) -> String,
    ) -> Result<Status> {
        self.write(&self.json, &json)?;
        let style = Style { all_samples: self.all_samples, ..console::style(&std::io::stdout()) };
        console::print(&if self.json_on_stdout { json() } else { text(style) })?;
        Ok(if verdict == Verdict::Different && !self.exit_zero { Status::Different } else { Status::Success })
    }

    pub fn report(&self, report: &Report) -> Result<Status> {
        console::warn(&report.notes);
        self.write(&self.html, || html::report(report))?;
        self.write(&self.markdown, || markdown::report(report))?;
        self.write(&self.junit, || junit::report(report))?;
        self.write(&self.summary, || shardiff_report::summary(report) + "\n")?;
        self.finish(report.verdict, || json::report(report), |style| terminal::report(report, style))
    }

    /// A table that could not be compared takes back no output: they tell of the others, and of its error.
    pub fn suite(&self, report: &SuiteReport) -> Result<Status> {
        console::warn(&report.notes);
        console::warn_of(report.reports().map(|(name, table)| (name.as_str(), &table.notes[..])));
        for (name, failure) in report.tables.iter().filter_map(|(name, table)| Some((name, table.result().err()?))) {
            console::fail(&Error::from(failure).at(format_args!("table `{name}`")));
        }
        self.write(&self.html, || html::suite(report))?;
        self.write(&self.markdown, || markdown::suite(report))?;
        self.write(&self.junit, || junit::suite(report))?;
        self.write(&self.summary, || shardiff_report::suite_summary(report) + "\n")?;
        let verdict = report.verdict();
        let shown = verdict.clone().unwrap_or_default();
        let status = self.finish(shown, || json::suite(report), |style| terminal::suite(report, style))?;
        Ok(verdict.map_or_else(|error| console::fail(&error), |_| status))
    }

    pub fn fingerprint(&self, made: &Made, place: &str) -> Result<Status> {
        console::warn(&made.notes);
        console::warn_of(made.tables.iter().flatten().map(|(name, table)| (name.as_str(), &table.notes[..])));
        self.finish(
            Verdict::Same,
            || json::fingerprint(made),
            |_| shardiff_report::fingerprint::made(made, &redact(place)),
        )
    }

    pub fn schema(&self, report: &SchemaReport) -> Result<Status> {
        console::warn(&report.notes);
        self.finish(report.verdict, || json::schema(report), |style| terminal::schema(report, style))
    }

    pub fn fail(&self, error: &Error) -> Status {
        self.leave(error);
        console::fail(error)
    }

    /// Takes back whatever was written, and leaves the error in its place. A second failure must not hide the first.
    pub fn leave(&self, error: &Error) {
        let _ = self.manifest.as_ref().map(Manifest::remove);
        let _ = self.repair.as_ref().map(|repair| self.access.remove(&repair.location));
        [&self.manifests, &self.repairs, &self.fingerprints].into_iter().flatten().for_each(|it| drop(it.clear()));
        [&self.html, &self.json, &self.markdown, &self.junit, &self.summary, &self.fingerprint]
            .into_iter()
            .flatten()
            .for_each(|location| drop(self.access.remove(location)));
        let _ = self.write(&self.json, || json::error(error));
        let _ = self.write(&self.markdown, || markdown::error(error, self.title.as_deref()));
        let _ = self.write(&self.junit, || junit::error(error, self.title.as_deref()));
        let _ = self
            .write(&self.summary, || terminal::error(error, Style::default()).trim_end().replace('\n', "; ") + "\n");
        if self.json_on_stdout {
            let _ = console::print(&json::error(error));
        }
    }
}

/// A location with links and dots resolved, as far as it exists.
fn resolved(location: &str) -> PathBuf {
    if !is_local(location) {
        return location.into();
    }
    let path = PathBuf::from(shardiff_storage::absolute(location).unwrap_or_default());
    let existing =
        path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    // Joining nothing to a file that exists has left a slash after its name.
    existing.unwrap_or(path).components().collect()
}

/// Whether this is a database's file, or the log beside one. No spelling of a side's URL can hide that.
fn holds_database(place: &Path) -> bool {
    let name = place.to_string_lossy();
    let files = ["", "-wal", "-shm", "-journal", ".wal"].into_iter().filter_map(|ending| name.strip_suffix(ending));
    files.filter(|file| Path::new(file).is_file()).any(|file| {
        let mut head = Vec::new();
        let read = std::fs::File::open(file).and_then(|file| file.take(64).read_to_end(&mut head));
        read.is_ok() && Content::of(&head).is_database()
    })
}

fn apart_from(inputs: Sides<&str>, read: &[String], taken: &mut Vec<PathBuf>, output: &str) -> Result<()> {
    let (place, shown) = (resolved(output), redact(output));
    if output == "-" {
        return Err(Error::input("only --json can go to standard output").hint("give a path"));
    } else if Path::new(output).starts_with("/dev") && !Path::new(output).starts_with("/dev/shm") {
        return Ok(());
    }
    for side in Side::BOTH {
        let file =
            ["sqlite://", "duckdb://"].iter().find_map(|scheme| inputs[side].strip_prefix(scheme)?.split('?').next());
        let input = resolved(file.unwrap_or(inputs[side]));
        let matches = glob_matcher(&input.to_string_lossy())
            .is_ok_and(|pattern| place.ancestors().any(|above| pattern.is_match(&above.to_string_lossy())));
        if matches || place.starts_with(&input) || input.starts_with(&place) {
            return Err(
                Error::input(format!("{shown} lies on the {side}")).hint("write it somewhere outside both tables")
            );
        }
    }
    if holds_database(&place) {
        return Err(Error::input(format!("{shown} is a database, or its log")).hint("write it under another name"));
    }
    if read.iter().map(|read| resolved(read)).any(|read| read.starts_with(&place) || place.starts_with(&read)) {
        return Err(Error::input(format!("{shown} lies on a list or a suite file that is read"))
            .hint("write it under another name"));
    }
    if taken.iter().any(|other| other.starts_with(&place) || place.starts_with(other)) {
        return Err(Error::input(format!("{shown} is the place of another output")).hint("give each output its own"));
    }
    taken.push(place);
    Ok(())
}
