//! PostgreSQL: ranges of pages, read with binary `COPY` under one exported snapshot.

mod codec;
mod connect;
mod copy;
mod numeric;
mod tls;

use super::address::Address;
use super::plan::{self, Column, Quotes, Relation, Subject, Wanted};
use super::{Backend, Found, Rows, Scan, Snapshot};
use codec::Codec;
use connect::Session;
use shardiff_common::Result;
use shardiff_values::types::Type;
use std::collections::HashMap;

pub const SCHEMES: [&str; 2] = ["postgresql", "postgres"];

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";

const FIND: &str = "SELECT c.oid, n.nspname::text, c.relname::text
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = pg_catalog.to_regclass($1::text) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')";

const PRIMARY_KEY: &str = "SELECT a.attname::text FROM pg_catalog.pg_constraint k
    JOIN pg_catalog.pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
    WHERE k.conrelid = $1 AND k.contype = 'p' ORDER BY pg_catalog.array_position(k.conkey, a.attnum)";

const DIMENSIONS: &str = "SELECT attrelid, attnum, attndims::int FROM pg_catalog.pg_attribute
    WHERE attrelid = ANY ($1) AND attndims > 1";

/// Bytes, rows and most pages of a table and its partitions, and whether ranges of pages are cheap and allowed.
/// A range applies to every partition alike. Before version 14 each would scan the whole table.
const SIZE: &str = "WITH RECURSIVE family(id) AS (
        SELECT $1::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = id)
    SELECT sum(pg_catalog.pg_relation_size(c.oid))::int8, sum(greatest(c.reltuples, 0))::int8,
        max(pg_catalog.pg_relation_size(c.oid)) / current_setting('block_size')::int8,
        bool_and(c.relkind = 'p' OR (c.relkind IN ('r', 'm') AND m.amname IS NOT DISTINCT FROM 'heap'))
            AND current_setting('server_version_num')::int >= 140000 AND has_table_privilege($1::oid, 'SELECT')
    FROM family JOIN pg_catalog.pg_class c ON c.oid = id LEFT JOIN pg_catalog.pg_am m ON m.oid = c.relam
    WHERE c.relkind <> 'p'";

pub struct Postgres;

impl Backend for Postgres {
    type Reading = Codec;

    fn describe(address: &Address, wanted: &Wanted) -> Result<Found<Codec>> {
        let mut session = Session::open(address)?;
        let (relation, table) = match wanted.subject {
            Subject::Query(query) => (Relation::Query(query.into()), None),
            Subject::Table(name) => find(&mut session, name).map(|(name, oid)| (Relation::Table(name), Some(oid)))?,
        };
        // TRUNCATE and some forms of ALTER TABLE empty a table even for older snapshots, so the lock comes first.
        // Where LOCK is refused, preparing the statement takes the same lock a moment later.
        if table.is_none() || session.run(&format!("{BEGIN}; LOCK {} IN ACCESS SHARE MODE", relation.sql())).is_err() {
            session.run(&format!("ROLLBACK; {BEGIN}"))?;
        }
        let columns = columns(&mut session, &relation, wanted)?;
        let mut found = Found { relation, columns, primary_key: Vec::new(), rows: None, bytes: None, snapshot: None };
        let mut pages = None;
        if let Some(oid) = table {
            found.primary_key = session.query(PRIMARY_KEY, &[&oid])?.iter().map(|row| row.get(0)).collect();
            for size in session.query(SIZE, &[&oid])? {
                let count = |n| size.get::<_, Option<i64>>(n).filter(|&count| count > 0).map(|count| count as u64);
                (found.bytes, found.rows) = (count(0), count(1));
                pages = count(2).filter(|_| size.get::<_, Option<bool>>(3) == Some(true));
            }
        }
        if address.get("parallel") != Some("false") {
            let id = session.query("SELECT pg_catalog.pg_export_snapshot()", &[]).map_err(|error| error.hint(ALONE))?;
            found.snapshot = id.first().map(|id| Snapshot { id: id.get(0), pages, _holder: Box::new(session) });
        }
        Ok(found)
    }

    fn scan(Scan { address, plan, columns, pages, limits }: Scan<Codec>) -> Result<Box<dyn Rows>> {
        let mut session = Session::open(address)?;
        session.run(BEGIN)?;
        if let Some(id) = &plan.snapshot {
            session.join(id)?;
        }
        let mut conditions = Vec::new();
        if let Some((from, to)) = pages {
            conditions.push(format!("ctid >= '({from},0)'"));
            conditions.extend(to.map(|to| format!("ctid < '({to},0)'")));
        }
        let select = plan.select(&plan.selected(columns), conditions);
        let columns = columns.iter().map(|&column| plan.columns[column].clone()).collect();
        Ok(Box::new(copy::Copy::start(session, format!("COPY ({select}) TO STDOUT (FORMAT binary)"), columns, limits)))
    }
}

const ALONE: &str = "if connections cannot share a snapshot here, add parallel=false to the URL's parameters";

/// The table's full name, which no `search_path` can change, and its OID.
fn find(session: &mut Session, name: &str) -> Result<(String, u32)> {
    let mut refusal = None;
    for parts in plan::readings(name, Quotes::STANDARD, str::to_ascii_lowercase) {
        match session.query(FIND, &[&Quotes::STANDARD.path(&parts)]).as_deref() {
            Ok([row]) => return Ok((Quotes::STANDARD.path(&[row.get(1), row.get(2)]), row.get(0))),
            Ok(_) => {}
            Err(error) => _ = refusal.get_or_insert(error.clone()),
        }
    }
    Err(refusal.unwrap_or_else(|| plan::no_such_table(name)))
}

fn columns(session: &mut Session, relation: &Relation, wanted: &Wanted) -> Result<Vec<Column<Codec>>> {
    let statement = session.prepare(&format!("SELECT * FROM {}", relation.sql()))?;
    let tables: Vec<u32> = statement.columns().iter().filter_map(|column| column.table_oid()).collect();
    let dimensions: HashMap<(u32, i16), i32> =
        session.query(DIMENSIONS, &[&tables])?.iter().map(|row| ((row.get(0), row.get(1)), row.get(2))).collect();
    let column = |column: &tokio_postgres::Column| {
        let declared = column.table_oid().zip(column.column_id()).and_then(|origin| dimensions.get(&origin));
        let dimensions = declared.map_or(1, |&count| count.min(6) as u8);
        match Codec::of(column.type_(), column.type_modifier(), dimensions, wanted.is_wide(column.name())) {
            Some((codec, ty)) => {
                // An OID wraps round when it is compared with a negative number.
                let plain_integer = matches!(codec, Codec::Int2 | Codec::Int4 | Codec::Int8);
                Column { plain_integer, ..Column::new(column.name(), Quotes::STANDARD, ty, codec) }
            }
            None => {
                let mut text = Column::new(column.name(), Quotes::STANDARD, Type::String, Codec::Bytes);
                // A cast to text is not always what clients see: it adds `/32` to an address.
                text.expression = Some(format!("CASE WHEN num_nulls({0}) = 0 THEN format('%s', {0}) END", text.name));
                text.note_text(column.type_().name());
                text
            }
        }
    };
    Ok(statement.columns().iter().map(column).collect())
}
