//! `shardiff fingerprint --suite`: a side is planned as a suite against itself, and each table's job makes a file.

use super::Request;
use super::file::File;
use super::fit::Columns;
use super::plan::{Ground, Plan, Table};
use crate::args::settings::{Definition, Setting, Settings};
use crate::args::{self, Selection};
use crate::compare::{self, Session};
use crate::outputs::Named;
use crate::{Status, console};
use shardiff_common::fingerprint::Made;
use shardiff_common::report::{Note, Report};
use shardiff_common::task::JobId;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_coordinator::suite::Lanes;
use shardiff_coordinator::{Diff, Jobs};
use shardiff_worker::Apart;

pub fn fingerprint(args: &args::Fingerprint) -> Status {
    let (request, notes, checked) = request(args);
    let whole = request.defaults.filter(|known| known.is_for_run() || matches!(known.stem(), "option" | "format"));
    let whole = match whole.unbound_diff(request.locations()) {
        Ok(whole) => whole,
        Err(error) => return console::fail(&error),
    };
    let (json, folder, read) = (whole.tables.json.as_deref(), &args.own.output, args.own.config.as_slice());
    Session::run(
        &whole.tables,
        Named { json, fingerprints: Some(folder), read, ..Named::default() },
        false,
        |session| {
            checked?;
            let shell = crate::cluster::shell_if_any(session, &whole, args.cluster.as_ref())?;
            let (ground, apart) = (Ground::new(&request, &shell, session.staging()), shell.apart.clone());
            let making = Making { ground: &ground, session, apart, args, notes: &notes };
            session.serve(
                shell,
                whole.process.quiet,
                |jobs| making.all(jobs),
                |made| session.outputs.fingerprint(&made, folder),
            )
        },
    )
}

/// With warnings of the rules that it drops, and the first thing that is wrong with it.
fn request(args: &args::Fingerprint) -> (Request, Vec<Note>, Result<()>) {
    let (mut file, mut checked) = args.own.config.as_deref().map_or((File::default(), Ok(())), File::read);
    let all = || file.sections.iter().map(|section| &section.settings).chain([&file.defaults]);
    if let Some(name) =
        ["source-where", "by-position"].into_iter().find(|name| all().any(|it| !it.get(name).is_empty()))
    {
        let error = Error::input(format!("`{name}` cannot be used with a fingerprint"));
        checked = checked.and(Err(error.hint("take it out of the suite file; `where` and `key` hold for both sides")));
    }
    let is_lost = |name: &&str| all().any(|it| !it.get(name).is_empty());
    let lost = ["expect", "tolerance", "rel-tolerance", "max-diffs"].into_iter().filter(is_lost).map(|name| {
        let text = format!(
            "the suite file's `{name}` is left out, and cannot be used against a fingerprint: to carry a change, make it \
             in a `source-query`"
        );
        Note::warning("rule_not_carried", None, text)
    });
    let notes = lost.collect();
    let side = args.own.table.clone().or(file.sides.source.take()).unwrap_or_else(|| {
        checked = checked.clone().and(Err(Error::input("the suite has no source").hint("name it before the options")));
        "-".into()
    });
    for section in &mut file.sections {
        (section.target, section.settings) = (None, of_source(&section.settings));
    }
    // The file's outputs are those of its suite.
    file.defaults.remove("json");
    let Selection { skip, only, namespace, source_namespace, .. } = args.own.selection.clone().over(file.selection);
    let request = Request {
        sides: Sides::new(|_| side.clone()),
        selection: Selection { skip, only, namespace: source_namespace.or(namespace), ..Selection::default() },
        defaults: of_source(&file.defaults).overridden(&of_source(&args.settings)),
        sections: file.sections,
        config: file.record,
        alone: true,
    };
    (request, notes, checked)
}

/// Those that `fingerprint` takes, with the source's own as everyone's, since it is on both sides.
fn of_source(settings: &Settings) -> Settings {
    let mut kept = settings.filter(|known| args::is_taken(known) && known.name() == known.stem());
    for (known, values) in settings.iter().filter(|(known, _)| args::is_taken(*known) && known.name() != known.stem()) {
        let Some(both) = Definition::of(known.stem()) else { continue };
        let before = if both.repeats() && both.name() != "names" { kept.get(both.name()) } else { &[] };
        let (values, mut own) = ([before, values].concat(), Settings::default());
        own.insert(both, Setting { values, listed: false });
        kept = kept.overridden(&own);
    }
    kept
}

struct Making<'a> {
    ground: &'a Ground<'a>,
    session: &'a Session,
    apart: Apart,
    args: &'a args::Fingerprint,
    notes: &'a [Note],
}

impl Making<'_> {
    /// A folder that lacks a table would pass for a side without it, so one table's failure is the command's.
    fn all(&self, jobs: &Jobs) -> Result<Made> {
        let Plan { mut collections, ref tables, notes, .. } = Plan::new(self.ground, jobs)?;
        let name = |table: &Table| table.members.source.name.clone();
        let failed = |table: &Table, error: &Error| error.clone().at(format_args!("table `{}`", name(table)));
        let sizes = tables.iter().map(|table| table.survey.as_ref().map(|it| it.bytes).map_err(|it| failed(table, it)));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let reports =
            Lanes::new(&self.ground.options).each(jobs, &sizes, |at| self.one(jobs, at as JobId, &tables[at]))?;
        collections.source.correct(Side::Source, reports.iter().flatten().map(|it| &it.provenance.inputs.source));
        let made = tables.iter().zip(reports).map(|(table, report)| {
            report.map(|report| (name(table), Made::of(&report))).map_err(|error| failed(table, &error))
        });
        Ok(Made::of_tables(made.collect::<Result<_>>()?, [self.notes, &collections.source.notes, &notes].concat()))
    }

    fn one(&self, jobs: &Jobs, number: JobId, table: &Table) -> Result<Report> {
        let (ground, member, mut settings) = (self.ground, &table.members.source, table.fitted.settings.clone());
        if let Ok(survey) = &table.survey {
            // The suite may ignore a column that only its target has.
            let columns = Columns::new(survey, &settings);
            let parted = |names: &String| match columns.has(names) {
                true => vec![names.clone()],
                false => names.split(',').filter(|name| columns.has(name)).map(String::from).collect(),
            };
            let ignored = settings.get("ignore").iter().flat_map(parted).collect();
            settings.set("ignore", ignored);
        }
        let args = settings.diff(Sides::new(|_| member.location.as_str()))?;
        let mut options = compare::options(&args, ground.resources(), ground.options.cluster)?;
        options.inputs.source = member.input(options.inputs.source.clone());
        let access = Sides { target: self.session.staging(), ..ground.access(&options) };
        if options.inputs.source.options != ground.options.inputs.source.options {
            self.apart.insert(number, access.clone(), options.inputs.clone());
        }
        let folder =
            self.session.outputs.fingerprints.as_ref().ok_or_else(|| Error::internal("no folder was checked"))?;
        let options = options.for_fingerprint(self.args.own.capacity, &folder.place(&member.name));
        let mut report = Diff { options: &options, access: &access, pipes: None, manifest: None, repair: None }
            .report(jobs, number)?;
        report.notes.extend(table.fitted.notes.iter().cloned());
        Ok(report)
    }
}
