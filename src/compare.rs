//! The commands that compare. `diff` is the embedded shell: the coordinator and one worker, joined by channels.

use crate::machine::Resources;
use crate::metrics::Metrics;
use crate::outputs::{Named, Outputs};
use crate::progress::Meter;
use crate::signals::{self, Signal};
use crate::{BUILD, Status, args, console};
use shardiff_common::input::Role;
use shardiff_common::{Class, Error, Result, Sides};
use shardiff_coordinator::plan::Tables;
use shardiff_coordinator::{Diff, Fleet, Jobs, Mask, Notice, Options, Policy, Progress, Run, Stopped};
use shardiff_storage::{Access, Exchange, is_local, join};
use shardiff_worker::{Apart, Crew, Embedded};
use std::cell::RefCell;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;
use tempfile::TempDir;

/// Memory that an embedded thread can put to use, staging included.
const PER_THREAD: usize = 320 << 20;

pub fn schema(args: args::Schema) -> Status {
    args.process.start_log(tracing::Level::WARN);
    let named = Named { json: args.tables.json.as_deref(), ..Named::default() };
    Session::run(&args.tables, named, false, |session| {
        let Resources { threads, memory, ceiling } = Resources::new(&args.process, PER_THREAD);
        let options = Options {
            inputs: args.tables.inputs()?,
            comparison: args.tables.comparison(),
            threads,
            memory,
            ceiling,
            ..Options::default()
        };
        let (ending, access) = (session.clone(), access(&options));
        signals::watch(move |_| ending.end(Err(Error::cancelled())).exit());
        let (mut found, pipes) = (Sides::default(), session.pipes(&options)?);
        let mut tables = Tables::open(&options, &access, &found, pipes)?;
        if tables.find_later_columns(&mut found)? {
            tables = Tables::open(&options, &access, &found, pipes)?;
        }
        session.outputs.schema(&tables.schema_report(args.physical)?)
    })
}

pub fn diff(args: args::Diff) -> Status {
    args.process.start_log(tracing::Level::WARN);
    Session::for_diff(&args, |session| session.compare(&args, embedded(session, &args)?))
}

/// The shell whose one worker is in this process.
pub fn embedded(session: &Session, args: &args::Diff) -> Result<Shell> {
    let resources = Resources::new(&args.process, PER_THREAD);
    let options = options(args, resources, false)?;
    let (budget, staging) = resources.tasks_and_staging(options.inputs.any(|input| !is_local(&input.location)));
    let (budget, exchange) = match &args.staging {
        Some(staging) => (resources.tasks(), session.shared_exchange(staging, None)?),
        None => (budget, Exchange::own(staging)),
    };
    let (fleet, access, apart) = (Fleet::default(), access(&options), Apart::default());
    let embedded = Embedded {
        exchange: exchange.clone(),
        access: access.clone(),
        inputs: options.inputs.clone(),
        apart: apart.clone(),
    };
    let notices = fleet.sender();
    let mut crew = Some(Crew::new(budget, Some(embedded), move |message| drop(notices.send(Notice::Said(0, message)))));
    let link = move |order| crew = crew.take().and_then(|crew: Crew| crew.obey(order));
    fleet.sender().send(Notice::Joined(0, Box::new(link))).map_err(|_| Error::internal("the fleet is gone"))?;
    Ok(Shell { options, access, apart, exchange, fleet, policy: None, resumable: false, metrics: None })
}

pub fn options(args: &args::Diff, resources: Resources, cluster: bool) -> Result<Options> {
    let Resources { threads, memory, ceiling } = resources;
    Ok(Options {
        inputs: args.tables.inputs()?,
        comparison: args.comparison()?,
        buckets: args.buckets(),
        threads,
        memory,
        ceiling,
        cluster,
        list_settings: args.tables.staging_option.clone(),
    })
}

fn named(args: &args::Diff) -> Named<'_> {
    let [json, html, markdown, junit, summary, manifest, title] =
        [&args.tables.json, &args.html, &args.markdown, &args.junit, &args.summary, &args.manifest, &args.title]
            .map(Option::as_deref);
    Named { json, html, markdown, junit, summary, manifest, title, repair: args.repair.as_deref(), ..Named::default() }
}

pub fn access(options: &Options) -> Sides<Access> {
    Sides::new(|side| Access::new(Role::Side(side), &options.inputs[side].options))
}

/// What the embedded shell and the cluster's each bring to a run.
pub struct Shell {
    pub options: Options,
    pub access: Sides<Access>,
    pub apart: Apart,
    pub exchange: Exchange,
    pub fleet: Fleet,
    pub policy: Option<Policy>,
    pub resumable: bool,
    pub metrics: Option<Metrics>,
}

/// One command's outputs and temporary files. It ends once, by the command's thread or by a signal's.
pub struct Session {
    pub outputs: Outputs,
    staging: Access,
    pipes: OnceLock<TempDir>,
    ended: Mutex<Option<Status>>,
}

impl Session {
    pub fn for_diff(args: &args::Diff, work: impl FnOnce(&Arc<Self>) -> Result<Status>) -> Status {
        let read = Vec::from_iter([&args.keys_from, &args.accept].into_iter().flatten().cloned());
        Self::run(&args.tables, Named { read: &read, ..named(args) }, args.samples.is_some(), work)
    }

    /// `read` are the places that it reads beside its two sides.
    pub fn for_suite(args: &args::Diff, read: &[String], work: impl FnOnce(&Arc<Self>) -> Result<Status>) -> Status {
        let named = Named { read, ..named(args).for_suite() };
        Self::run(&args.tables, named, args.samples.is_some(), work)
    }

    pub fn run(
        tables: &args::Tables,
        named: Named,
        all_samples: bool,
        work: impl FnOnce(&Arc<Self>) -> Result<Status>,
    ) -> Status {
        let staging = Access::new(Role::Staging, &tables.staging_option);
        let (mut outputs, checked) = Outputs::prepare(staging.fork(), named, tables.locations());
        (outputs.exit_zero, outputs.all_samples) = (tables.exit_zero, all_samples);
        let session = Arc::new(Self { outputs, staging, pipes: OnceLock::new(), ended: Mutex::new(None) });
        let checked = checked.and_then(|()| session.staging.check_options());
        session.end(checked.and_then(|()| Error::catch(Class::Internal, || work(&session))))
    }

    fn end(&self, result: Result<Status>) -> Status {
        *self.ended.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| {
            self.pipes.get().inspect(|folder| drop(std::fs::remove_dir_all(folder)));
            result.unwrap_or_else(|error| self.outputs.fail(&error))
        })
    }

    /// A private folder for copies of pipes, made only if a table is one.
    pub fn pipes(&self, options: &Options) -> Result<Option<&Path>> {
        let is_pipe = |location: &str| {
            location == "-" || std::fs::metadata(location).is_ok_and(|file| !file.is_file() && !file.is_dir())
        };
        if options.cluster || !options.inputs.any(|input| is_pipe(&input.location)) {
            return Ok(None);
        }
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("shardiff-").permissions(private).tempdir().map_err(|error| {
            Error::new(Class::Resources, format!("cannot make a temporary folder: {error}"))
                .hint("set TMPDIR to one that can be written")
        })?;
        Ok(Some(self.pipes.get_or_init(|| folder).path()))
    }

    /// The run's own folder under `--staging`. Tables skip a name that begins with `_`.
    pub fn shared_exchange(&self, staging: &str, run_id: Option<&str>) -> Result<Exchange> {
        let name = run_id.map_or_else(|| format!("{:016x}", fastrand::u64(..)), String::from);
        let folder = join(&shardiff_storage::absolute(staging)?, &format!("_shardiff-{name}"));
        Ok(Exchange::Shared { access: self.staging.fork(), folder })
    }

    /// The way to staging and the outputs.
    pub fn staging(&self) -> Access {
        self.staging.fork()
    }

    pub fn compare(self: &Arc<Self>, args: &args::Diff, shell: Shell) -> Result<Status> {
        let (options, access, started) = (shell.options.clone(), shell.access.clone(), jiff::Timestamp::now());
        let (pipes, manifest) = (self.pipes(&options)?, self.outputs.manifest.as_ref());
        let diff = Diff { options: &options, access: &access, pipes, manifest, repair: self.outputs.repair.as_ref() };
        self.serve(
            shell,
            args.process.quiet,
            |jobs| diff.report(jobs, 0),
            |mut report| {
                let provenance = &mut report.provenance;
                (provenance.options, provenance.command) = args::typed(&Mask::new(&options.comparison));
                [provenance.started, provenance.finished] = since(started);
                report.title = args.title.clone();
                self.outputs.report(&report)
            },
        )
    }

    /// Runs the jobs that `work` hands in, with signals and progress, and gives what it returns to `publish`.
    pub fn serve<R: Send>(
        self: &Arc<Self>,
        shell: Shell,
        quiet: bool,
        work: impl FnOnce(&Jobs) -> Result<R> + Send,
        publish: impl FnOnce(R) -> Result<Status>,
    ) -> Result<Status> {
        let Shell { access, exchange, mut fleet, policy, resumable, metrics, .. } = shell;
        let suspending = Arc::new(AtomicBool::new(false));
        let (session, notices, stop, staged, flag) =
            (self.clone(), fleet.sender(), access, exchange.clone(), suspending.clone());
        signals::watch(move |signal| {
            let suspend = resumable && signal == Signal::Terminate;
            flag.store(suspend, Ordering::Relaxed);
            let _ = notices.send(Notice::Abort(Error::cancelled()));
            stop.source.cancel();
            stop.target.cancel();
            if let Exchange::Shared { access, .. } = &staged {
                access.cancel();
            }
            // The run ends itself unless it is stuck, as on a pipe that nobody writes to.
            std::thread::sleep(Duration::from_secs(if matches!(staged, Exchange::Own(_)) { 1 } else { 20 }));
            session.end(if suspend { Ok(Status::Suspended) } else { Err(Error::cancelled()) }).exit()
        });
        let meter = RefCell::new((!quiet).then(Meter::new));
        let observe = |progress: &Progress| {
            metrics.iter().for_each(|metrics| metrics.set(progress));
            meter.borrow_mut().iter_mut().for_each(|meter| meter.show(progress));
        };
        let clear = || meter.borrow_mut().iter_mut().for_each(Meter::clear);
        let run =
            Run { exchange: &exchange, policy, resumable, build: BUILD, suspending: &suspending, observe: &observe };
        let ended = run.run(&mut fleet, work, |done| {
            clear();
            publish(done)
        });
        clear();
        match ended {
            Ok(status) => Ok(status),
            Err(Stopped::Failed(error)) => Err(error),
            // The outputs are the other coordinator's to write.
            Err(Stopped::Replaced(error)) => Ok(console::fail(&error)),
            Err(Stopped::Suspended) => {
                tracing::warn!("suspended: start the coordinator again with the same --run-id to go on");
                Ok(Status::Suspended)
            }
        }
    }
}

/// That time and now, as the provenance keeps them.
pub fn since(started: jiff::Timestamp) -> [String; 2] {
    [started, jiff::Timestamp::now()].map(|time| format!("{time:.3}"))
}
