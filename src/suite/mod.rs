//! `shardiff suite`: list both sides, pair their tables, look at each, and then run each as one job of one run.

mod file;
mod fingerprint;
mod fit;
mod hints;
mod init;
mod lists;
mod plan;
mod schema;

pub use fingerprint::fingerprint;

use crate::args::settings::Settings;
use crate::args::{self, Selection};
use crate::compare::{self, Session};
use crate::outputs::Outputs;
use crate::{Status, cluster, console};
use file::{File, Section};
use plan::{Ground, Plan, Table};
use shardiff_common::report::Report;
use shardiff_common::suite::{self, SuiteProvenance, SuiteReport};
use shardiff_common::task::JobId;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_coordinator::suite::Lanes;
use shardiff_coordinator::{Diff, Jobs, Mask};
use shardiff_tables::Member;

/// The file with the command line over it.
struct Request {
    sides: Sides<String>,
    selection: Selection,
    defaults: Settings,
    sections: Vec<Section>,
    config: Option<suite::ConfigRecord>,
    /// Only its source is at hand, and stands on both sides.
    alone: bool,
}

impl Request {
    /// With the first thing that is wrong with it. A side that is not known is `-`.
    fn new(args: &args::Suite) -> (Self, Result<()>) {
        let (file, mut checked) = args.own.config.as_deref().map_or((File::default(), Ok(())), File::read);
        let typed = args.sides.clone().map(|(source, target)| Sides { source, target });
        let sides = typed.unwrap_or_else(|| {
            Sides::new(|side| {
                let absent = || {
                    Error::input(format!("the suite has no {side}")).hint(format!(
                        "write `{side} = \"…\"` at the top of the file, or give both sides on the command line"
                    ))
                };
                file.sides[side].clone().unwrap_or_else(|| {
                    checked = checked.clone().and(Err(absent()));
                    "-".into()
                })
            })
        });
        let selection = args.own.selection.clone().over(file.selection);
        let defaults = file.defaults.overridden(&args.defaults);
        (Self { sides, selection, defaults, sections: file.sections, config: file.record, alone: false }, checked)
    }

    fn locations(&self) -> Sides<&str> {
        self.sides.as_ref().map(String::as_str)
    }

    /// What any table hides.
    fn mask(&self) -> Mask {
        let all = || self.sections.iter().map(|section| &section.settings).chain([&self.defaults]);
        let uses = |name| Vec::from_iter(all().flat_map(|settings| settings.get(name).iter().cloned()));
        let samples = usize::from(!uses("samples").iter().any(|samples| samples.parse() == Ok(0)));
        Mask::new(&shardiff_coordinator::Comparison {
            masks: uses("mask"),
            maps: uses("map"),
            samples,
            ..Default::default()
        })
    }
}

pub fn suite(args: args::Suite) -> Status {
    if args.own.file_schema {
        return console::print(&schema::text()).map_or_else(|error| console::fail(&error), |()| Status::Success);
    }
    let (request, checked) = Request::new(&args);
    let (init, started) = (args.own.init.as_deref(), jiff::Timestamp::now());
    // Of the defaults, the run itself takes only what is no table's alone.
    let whole = request.defaults.filter(|known| match known.stem() {
        "option" | "format" | "samples" => true,
        _ => known.is_for_run() && (init.is_none() || !known.is_path()),
    });
    let whole = match whole.unbound_diff(request.locations()) {
        Ok(whole) => whole,
        Err(error) => return console::fail(&error),
    };
    let cluster = args.cluster.as_ref().filter(|_| init.is_none());
    whole.process.start_log(if cluster.is_some() { tracing::Level::INFO } else { tracing::Level::WARN });
    let read: Vec<_> = args.own.config.iter().cloned().chain(lists::places(&request)).collect();
    Session::for_suite(&whole, &read, |session| {
        checked?;
        let shell = match cluster {
            Some(cluster) => cluster::shell(session, &whole, cluster)?,
            None => compare::embedded(session, &whole)?,
        };
        let ground = Ground::new(&request, &shell, session.staging());
        if let Some(path) = init {
            init::refuse_existing(path)?;
            let work = |jobs: &Jobs| init::text(&request, &Plan::new(&ground, jobs)?, path);
            return session.serve(shell, whole.process.quiet, work, |text| init::write(path, &text));
        }
        let suite = Suite { ground: &ground, outputs: &session.outputs, apart: shell.apart.clone() };
        session.serve(
            shell,
            whole.process.quiet,
            |jobs| suite.report(jobs),
            |mut report| {
                let provenance = &mut report.provenance;
                (provenance.options, provenance.command) = args::typed(&request.mask());
                [provenance.started, provenance.finished] = compare::since(started);
                report.title = whole.title.clone();
                session.outputs.suite(&report)
            },
        )
    })
}

struct Suite<'a> {
    ground: &'a Ground<'a>,
    outputs: &'a Outputs,
    apart: shardiff_worker::Apart,
}

impl Suite<'_> {
    fn report(&self, jobs: &Jobs) -> Result<SuiteReport> {
        let request = self.ground.request;
        let Plan { mut collections, ref tables, lone, skipped, notes } = Plan::new(self.ground, jobs)?;
        let sizes = Vec::from_iter(tables.iter().map(|table| table.survey.as_ref().map_or(0, |survey| survey.bytes)));
        let results =
            Lanes::new(&self.ground.options).each(jobs, &sizes, |at| self.table(jobs, at as JobId, &tables[at]))?;
        for side in Side::BOTH {
            collections[side].correct(side, results.iter().flatten().map(|report| &report.provenance.inputs[side]));
        }
        let names = |members: &[Member]| members.iter().map(|member| member.name.clone()).collect();
        let of_sides = Side::BOTH.iter().flat_map(|side| &collections[*side].notes);
        let hints = [hints::hints(request, tables, &results), hints::renames(&lone)].concat();
        let named = |(table, result): (&Table, _)| {
            (table.members.source.name.clone(), suite::Table::new(&table.members.target.name, result))
        };
        let report = SuiteReport {
            only_in_source: names(&lone.source),
            only_in_target: names(&lone.target),
            skipped,
            tables: tables.iter().zip(results).map(named).collect(),
            hints,
            notes: of_sides.chain(&notes).cloned().collect(),
            provenance: SuiteProvenance {
                version: env!("CARGO_PKG_VERSION").into(),
                config: request.config.clone(),
                inputs: collections.as_ref().map(|collection| collection.record.clone()),
                ..SuiteProvenance::default()
            },
            ..SuiteReport::default()
        };
        Ok(report.conclude())
    }

    /// A table's number is its place among the names. If a resumed run finds another table there, the journal's
    /// header does not fit, and the table starts again.
    fn table(&self, jobs: &Jobs, number: JobId, table: &Table) -> Result<Report> {
        let (started, ground) = (jiff::Timestamp::now(), self.ground);
        table.survey.as_ref().map_err(Error::clone)?;
        let (settings, name) = (&table.fitted.settings, &table.members.source.name);
        let args = settings.diff(table.members.as_ref().map(|member| member.location.as_str()))?;
        let mut options = compare::options(&args, ground.resources(), ground.options.cluster)?;
        options.inputs = Sides::new(|side| table.members[side].input(options.inputs[side].clone()));
        let access = ground.access(&options);
        if Side::BOTH.iter().any(|&side| options.inputs[side].options != ground.options.inputs[side].options) {
            self.apart.insert(number, access.clone(), options.inputs.clone());
        }
        let Outputs { manifests, repairs, .. } = self.outputs;
        let manifest = manifests.as_ref().map(|folder| folder.manifest(name));
        let repair = repairs.as_ref().filter(|_| args.repair.is_some()).map(|folder| folder.repair(name));
        let diff = Diff {
            options: &options,
            access: &access,
            pipes: None,
            manifest: manifest.as_ref(),
            repair: repair.as_ref(),
        };
        let take_back = |_: &Error| manifests.iter().chain(repairs).for_each(|folder| drop(folder.remove(name)));
        let mut report = diff.report(jobs, number).inspect_err(take_back)?;
        report.notes.extend(table.fitted.notes.iter().cloned());

        let mut alone = settings.filter(|known| !known.is_for_run() || known.name() == "staging-option");
        for (side, name) in [(Side::Source, "source-table"), (Side::Target, "target-table")] {
            options.inputs[side].table.iter().for_each(|table| alone.set(name, vec![table.clone()]));
        }
        let sides = Side::BOTH.map(|side| table.members[side].location.clone());
        let words = ["diff".to_owned()].into_iter().chain(alone.words()).chain(["--".to_owned()]).chain(sides);
        let provenance = &mut report.provenance;
        (provenance.options, provenance.command) = args::recorded(words, &Mask::new(&options.comparison));
        [provenance.started, provenance.finished] = compare::since(started);
        Ok(report)
    }
}
