//! PostgreSQL: ranges of pages, read in binary under one exported snapshot.

mod catalog;
mod codec;
mod columns;
mod connect;
pub mod namespace;
mod numeric;
mod sieve;
mod stream;
mod tls;

use super::address::Address;
use super::definition::Definition;
use super::plan::{Relation, Subject, Wanted};
use super::pushdown::{Conditions, Syntax};
use super::{Backend, Found, Pages, Rows, Scan, Snapshot, fault};
use codec::Codec;
use connect::Session;
use serde::{Deserialize, Serialize};
use shardiff_common::report::Note;
use shardiff_common::{Class, Result};
use std::time::Duration;

pub const SCHEMES: [&str; 2] = ["postgresql", "postgres"];

const ALONE: &str = "if connections cannot share a snapshot here, add parallel=false to the URL's parameters";
const IS_UTF8: &str = "SELECT pg_catalog.current_setting('server_encoding') = 'UTF8'";
/// How long a pool may take to find a connection beside the one that holds the snapshot.
const WAIT_FOR_SPARE: Duration = Duration::from_secs(3);

pub struct Postgres;

#[derive(Default, Serialize, Deserialize)]
pub struct Pin {
    attributes: Vec<columns::Attribute>,
    /// The table and its partitions in the shared snapshot. Scans pass over any that is attached later.
    members: Vec<u32>,
    /// Its rows can be asked for by where they are.
    has_pages: bool,
    /// See [`sieve::SERVER`].
    server: String,
    /// The snapshot's holder has no lock on the table, so its columns may change.
    unlocked: bool,
}

impl Pin {
    /// The condition that a row is from one of the members.
    fn of_members(&self) -> Option<String> {
        let ids: Vec<_> = self.members.iter().map(u32::to_string).collect();
        (!ids.is_empty()).then(|| format!("tableoid = ANY ('{{{}}}')", ids.join(",")))
    }

    /// Rows that an index finds for bound values come in its order, and samples follow the table's.
    fn order(&self, is_bound: bool, pages: Option<Pages>) -> &'static str {
        if is_bound && pages.is_none() && self.has_pages { " ORDER BY tableoid, ctid" } else { "" }
    }
}

impl Backend for Postgres {
    type Codec = Codec;
    type Pin = Pin;

    fn describe(address: &Address, wanted: &Wanted) -> Result<Found<Codec, Pin>> {
        let mut session = Session::open(address)?;
        let relation = match wanted.subject {
            Subject::Query(query) => Relation::Query(query.into()),
            Subject::Table(name) => Relation::Table(catalog::find(&mut session, name)?),
        };
        match wanted.snapshot {
            Some(id) => session.join(id).and_then(|()| session.set_up())?,
            None => take_snapshot(&mut session, &relation)?,
        }
        let attributes = columns::attributes(&mut session, &relation)?;
        let columns = attributes.iter().map(|one| columns::column(&mut session, one, wanted.is_wide(&one.name)));
        let mut found = Found::<_, Pin>::new(relation, columns.collect::<Result<_>>()?);
        found.pin.attributes = attributes;
        let mut family = catalog::Family::default();
        if let Relation::Table(name) = &found.relation {
            found.primary_key = catalog::primary_key(&mut session, name)?;
            family = catalog::family(&mut session, name)?;
            (found.bytes, found.rows) = (family.bytes, family.rows);
            found.pin.has_pages = family.pages.is_some();
            let is_table = catalog::is_table(&mut session, name)?;
            for column in &mut found.columns {
                let indexed = found.primary_key.contains(&column.field.name);
                column.definition =
                    column.definition.take().filter(|_| is_table).map(|own| Definition { indexed, ..own });
            }
        }
        found.pin.server = session.query(sieve::SERVER, &[])?.first().ok_or_else(fault::ended_early)?.get(0);
        if let Some(id) = wanted.snapshot {
            found.snapshot = Some(Snapshot { id: id.into(), pages: family.pages, _holder: Box::new(()) });
            (found.pin.members, found.pin.unlocked) = (family.members, true);
        } else if address.get("parallel") != Some("false") {
            if has_spare(address) {
                let id = export(&mut session)?;
                found.snapshot = Some(Snapshot { id, pages: family.pages, _holder: Box::new(session) });
                found.pin.members = family.members;
                return Ok(found);
            }
            let text = "the server, its pool or --max-connections has no connection to spare, so one connection reads every row";
            found.notes.push(Note::new("one_connection", None, text));
        }
        session.end();
        Ok(found)
    }

    fn scan(
        Scan { address, plan, pin, columns, pages, kept, bound, limits }: Scan<Codec, Pin>,
    ) -> Result<Box<dyn Rows>> {
        let mut session = Session::open(address)?;
        if let Some(id) = &plan.snapshot {
            session.join(id)?;
            session.set_up()?;
        } else {
            take_snapshot(&mut session, &plan.relation)?;
        }
        if (plan.snapshot.is_none() || pin.unlocked)
            && columns::attributes(&mut session, &plan.relation)? != pin.attributes
        {
            return Err(fault::changed_columns());
        }
        if matches!(plan.relation, Relation::Table(_)) {
            // The server then fails where it would have applied a policy, also under a view.
            session.run("SET LOCAL row_security = off")?;
        }
        let takes_unicode = &mut || session.query(IS_UTF8, &[]).is_ok_and(|rows| rows.iter().any(|row| row.get(0)));
        // Rows that were kept must all come, each at its place.
        let Conditions { sql: mut conditions, values } = if kept.is_none() {
            plan.conditions(Syntax::Postgres { takes_unicode }, bound)
        } else {
            Conditions::default()
        };
        conditions.extend(pin.of_members());
        let order = pin.order(!values.is_empty(), pages);
        if let Some((from, to)) = pages {
            conditions.push(format!("ctid >= '({from},0)'"));
            conditions.extend(to.map(|to| format!("ctid < '({to},0)'")));
        }
        let select = match kept {
            Some(kept) => sieve::select(plan, &plan.selected(columns), kept, conditions),
            None => plan.select(&plan.selected(columns), conditions) + order,
        };
        let columns = columns.iter().map(|&column| plan.columns[column].clone()).collect();
        Ok(Box::new(stream::Stream::start(session, select, values, pin.members.clone(), columns, limits)))
    }
}

fn has_spare(address: &Address) -> bool {
    address.caps.has_spare() && Session::open(address).is_ok_and(|mut spare| spare.is_served_within(WAIT_FOR_SPARE))
}

/// The name by which other connections join the session's snapshot.
fn export(session: &mut Session) -> Result<String> {
    let id = session.query("SELECT pg_catalog.pg_export_snapshot()", &[]).map_err(|error| error.hint(ALONE))?;
    Ok(id.first().ok_or_else(fault::ended_early)?.get(0))
}

/// A table is locked before the snapshot if it can be, and so waits for a `TRUNCATE` that is under way. A query's
/// tables are locked just after it, and [`catalog::check_unchanged`] finds what came between.
fn take_snapshot(session: &mut Session, relation: &Relation) -> Result<()> {
    if let Relation::Table(name) = relation {
        // LOCK is refused for some kinds of table and of grant. With no grant at all, the columns can still be told.
        for lock in [format!("LOCK {name} IN ACCESS SHARE MODE"), format!("SELECT FROM {name} LIMIT 0")] {
            match session.begin(&lock) {
                Err(error) if error.class() == Class::BadInput => {}
                locked => return locked.and_then(|()| session.set_up()),
            }
        }
    }
    session.begin("")?;
    session.set_up()
}
