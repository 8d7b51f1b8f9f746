//! The `coordinator` and `worker` commands.

use crate::compare::{self, Session, Shell};
use crate::machine::Resources;
use crate::metrics::Metrics;
use crate::{BUILD, Status, args, console, signals};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shardiff_common::input::{Input, Role};
use shardiff_common::{Error, Result, Side};
use shardiff_coordinator::{Fleet, Listener, Policy};
use shardiff_proto::Token;
use shardiff_worker::{Client, DIAL_EVERY};
use std::path::Path;
use std::time::Instant;

/// Memory that a worker's thread can put to use: larger tasks write fewer, larger objects.
const PER_THREAD: usize = 2 << 30;
/// Files and connections that a process asks to be allowed. Some systems refuse the first.
const OPEN_FILES: [u64; 2] = [65_536, 10_240];

/// A coordinator has a connection for each worker. Past the usual 1,024, its server would spin and accept no more.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    for wanted in OPEN_FILES.map(|wanted| wanted.min(limit.maximum.unwrap_or(u64::MAX))) {
        if limit.current.is_none_or(|current| wanted <= current)
            || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok()
        {
            break;
        }
    }
}

/// Workers are not sent a web URL's query, and without it the URL may name another file. So they are told of it.
fn mark_query(side: Side, input: &mut Input) {
    let location = input.location.to_ascii_lowercase();
    let is_query = |(key, value): &(String, String)| key.eq_ignore_ascii_case("url_query") && !value.is_empty();
    let has_query = location.split_once('?').is_some_and(|(_, query)| !query.is_empty())
        || input.options.iter().chain(&Role::Side(side).environment()).any(is_query);
    if has_query && ["http://", "https://"].iter().any(|scheme| location.starts_with(scheme)) {
        input.options.push(("needs_query".into(), "true".into()));
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::input(format!("{}: {error}", path.display())))
}

pub fn coordinator(args: args::Coordinator) -> Status {
    args.diff.process.start_log(tracing::Level::INFO);
    Session::for_diff(&args.diff, |session| session.compare(&args.diff, shell(session, &args.diff, &args.cluster)?))
}

/// The shell whose workers dial in.
pub fn shell(session: &Session, diff: &args::Diff, args: &args::Cluster) -> Result<Shell> {
    allow_many_connections();
    let mut options = compare::options(diff, Resources::new(&diff.process, 0), true)?;
    Side::BOTH.into_iter().for_each(|side| mark_query(side, &mut options.inputs[side]));
    let staging = diff.staging.as_ref().ok_or_else(|| {
        Error::input("a coordinator needs --staging").hint("name a bucket or a folder that every worker can reach")
    })?;
    let exchange = session.shared_exchange(staging, args.run_id.as_deref())?;
    let tls = args.tls_cert.as_deref().zip(args.tls_key.as_deref());
    let tls = tls.map(|(certificate, key)| Ok::<_, Error>((read(certificate)?, read(key)?))).transpose()?;
    let (fleet, metrics) = (Fleet::default(), Some(Metrics::serve(args.metrics_listen.as_deref(), true)?));
    let listener = Listener {
        address: &args.listen,
        build: BUILD,
        token: Token::from_environment()?,
        insecure: args.insecure,
        tls,
        lease: args.lease,
    };
    let address = listener.serve(fleet.sender())?;
    tracing::info!(%address, "listening");
    let fleet = fleet.lingering_until(Instant::now() + DIAL_EVERY * 3 / 2);
    let policy = Some(Policy { lease: args.lease, worker_timeout: args.worker_timeout, race_after: args.lease / 2 });
    let (access, resumable) = (compare::access(&options), args.run_id.is_some());
    Ok(Shell { options, access, apart: Default::default(), exchange, fleet, policy, resumable, metrics })
}

pub fn worker(args: args::Worker) -> Status {
    args.process.start_log(tracing::Level::INFO);
    let (leave, leaving) = tokio::sync::watch::channel(false);
    let (got, signal) = std::sync::mpsc::channel();
    signals::watch(move |signal| _ = (got.send(signal), leave.send(true)));
    let work = || {
        let metrics = Metrics::serve(args.metrics_listen.as_deref(), false)?;
        let budget = Resources::new(&args.process, PER_THREAD).tasks();
        tracing::info!(threads = budget.threads, task_mib = budget.memory >> 20, "starting");
        Client {
            coordinator: &args.coordinator,
            build: BUILD,
            token: Token::from_environment()?,
            authority: args.tls_ca.as_deref().map(read).transpose()?,
            connect_timeout: args.connect_timeout,
            budget,
            leaving,
            observe: &|tally| metrics.add(tally),
        }
        .run()
    };
    match work() {
        Ok(()) => Status::Success,
        // A scheduler replaces a worker that it stopped, but not one that gave up.
        Err(_) if signal.try_recv() == Ok(signals::Signal::Terminate) => Status::Suspended,
        Err(error) => console::fail(&error),
    }
}

/// Embedded, unless it listens for workers.
pub fn shell_if_any(session: &Session, diff: &args::Diff, cluster: Option<&args::Cluster>) -> Result<Shell> {
    diff.process.start_log(if cluster.is_some() { tracing::Level::INFO } else { tracing::Level::WARN });
    cluster.map_or_else(|| compare::embedded(session, diff), |cluster| shell(session, diff, cluster))
}
