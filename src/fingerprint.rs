//! `shardiff fingerprint`, for one table. To the engine it is a diff whose target is the file that it writes.

use crate::args::{self};
use crate::compare::Session;
use crate::outputs::Named;
use crate::{Status, cluster, console, suite};
use shardiff_common::fingerprint::Made;
use shardiff_common::{Error, Sides};
use shardiff_coordinator::Diff;

pub fn fingerprint(args: args::Fingerprint) -> Status {
    let args::Fingerprint { own, settings, cluster } = &args;
    let Some(table) = own.table.as_deref().filter(|_| !own.suite && own.config.is_none()) else {
        return suite::fingerprint(&args);
    };
    let diff = match settings.diff(Sides { source: table, target: "-" }) {
        Ok(diff) => diff,
        Err(error) => return console::fail(&error),
    };
    let named = Named { json: diff.tables.json.as_deref(), fingerprint: Some(&own.output), ..Named::default() };
    Session::run(&diff.tables, named, false, |session| {
        if own.selection != Default::default() {
            return Err(Error::input("--skip, --only and --namespace choose among many tables")
                .hint("add --suite, or name one table with --table"));
        }
        let shell = cluster::shell_if_any(session, &diff, cluster.as_ref())?;
        let options = shell.options.clone().for_fingerprint(own.capacity, &own.output);
        let access = Sides { source: shell.access.source.clone(), target: session.staging() };
        let making =
            Diff { options: &options, access: &access, pipes: session.pipes(&options)?, manifest: None, repair: None };
        let publish = |report| session.outputs.fingerprint(&Made::of(&report), &own.output);
        session.serve(shell, diff.process.quiet, |jobs| making.report(jobs, 0), publish)
    })
}
