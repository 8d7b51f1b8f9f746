//! What the catalog says of a table: its name, key, size and partitions, and whether it has kept its shape.

use super::connect::Session;
use crate::plan::{self, Quotes};
use shardiff_common::{Error, Result};
use std::collections::BTreeSet;
use tokio_postgres::types::Type;

const FIND: &str = "SELECT n.nspname::text, c.relname::text
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = pg_catalog.to_regclass($1) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')";

const PRIMARY_KEY: &str = "SELECT a.attname::text FROM pg_catalog.pg_constraint k
    JOIN pg_catalog.pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
    WHERE k.conrelid = $1::regclass AND k.contype = 'p' ORDER BY pg_catalog.array_position(k.conkey, a.attnum)";

/// A range of pages applies to every partition alike. Before version 14 each would scan the whole table.
/// A grant on columns does not cover `ctid` and `tableoid`.
const FAMILY: &str = "WITH RECURSIVE family(id) AS (
        SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = id)
    SELECT sum(pg_catalog.pg_relation_size(c.oid))::int8,
        sum(greatest(c.reltuples, 0)) FILTER (WHERE c.relkind <> 'p')::int8,
        CASE WHEN bool_and(c.relkind = 'p' OR (c.relkind IN ('r', 'm') AND m.amname IS NOT DISTINCT FROM 'heap'))
                AND current_setting('server_version_num')::int >= 140000 AND has_table_privilege($1, 'SELECT')
            THEN max(pg_catalog.pg_relation_size(c.oid)) / current_setting('block_size')::int8 END,
        CASE WHEN count(*) > 1 AND has_table_privilege($1, 'SELECT') THEN array_agg(c.oid) ELSE '{}' END
    FROM family JOIN pg_catalog.pg_class c ON c.oid = id LEFT JOIN pg_catalog.pg_am m ON m.oid = c.relam";

/// What this transaction has read, in views and functions too, and the partitions that it should have read.
/// Users' objects have the ids from 16384 on.
const READ: &str = "WITH locked AS (SELECT relation FROM pg_catalog.pg_locks
        WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation' AND relation >= 16384)
    SELECT relation FROM locked UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN locked ON inhparent = relation";

/// Each table's name, its file and its parents.
const SHAPES: &str = "SELECT n.nspname || '.' || c.relname, c.oid, c.relfilenode,
        ARRAY(SELECT i::text FROM pg_catalog.pg_inherits i WHERE inhrelid = c.oid ORDER BY inhseqno)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = ANY ($1) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')";

type Shape = (String, u32, u32, Vec<String>);

/// The table's full name, which no `search_path` can change.
pub fn find(session: &mut Session, name: &str) -> Result<String> {
    let mut refusal = None;
    for parts in plan::candidates(name, Quotes::STANDARD, str::to_ascii_lowercase) {
        session.begin("")?;
        match session.query(FIND, &[(&Quotes::STANDARD.path(&parts), Type::TEXT)]).as_deref() {
            Ok([row]) => return Ok(Quotes::STANDARD.path(&[row.get(0), row.get(1)])),
            Ok(_) => {}
            Err(error) => _ = refusal.get_or_insert(error.clone()),
        }
    }
    Err(refusal.unwrap_or_else(|| plan::no_such_table(name)))
}

pub fn primary_key(session: &mut Session, table: &str) -> Result<Vec<String>> {
    Ok(session.query(PRIMARY_KEY, &[(&table, Type::TEXT)])?.iter().map(|row| row.get(0)).collect())
}

/// And not a view, or a table of another server.
pub fn is_table(session: &mut Session, table: &str) -> Result<bool> {
    let sql = "SELECT FROM pg_catalog.pg_class WHERE oid = $1::regclass AND relkind IN ('r', 'p')";
    Ok(!session.query(sql, &[(&table, Type::TEXT)])?.is_empty())
}

/// A table with its partitions and heirs.
#[derive(Default)]
pub struct Family {
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
    /// Of its largest member, if ranges of pages are cheap and allowed.
    pub pages: Option<u64>,
    /// Their ids, if there are several and a scan may ask which one a row is from.
    pub members: Vec<u32>,
}

pub fn family(session: &mut Session, table: &str) -> Result<Family> {
    let rows = session.query(FAMILY, &[(&table, Type::TEXT)])?;
    Ok(rows.first().map_or_else(Family::default, |row| {
        let count = |n| row.get::<_, Option<i64>>(n).map(|count| count as u64);
        let known = |n| count(n).filter(|&count| count > 0);
        Family { bytes: known(0), rows: known(1), pages: count(2), members: row.get(3) }
    }))
}

/// Ends the transaction, and fails unless its tables were those of its snapshot: `members`, or else all that it read.
///
/// The server plans with today's catalog whatever the snapshot. A table that was truncated, rewritten or swapped since
/// then looks empty, and a partition that was attached or detached adds or takes rows. Queries on the catalog do obey
/// the snapshot, so a new transaction's answer shows any such change.
pub fn check_unchanged(session: &mut Session, members: &[u32]) -> Result<()> {
    let read: Vec<u32> = match members {
        [] => session.query(READ, &[])?.iter().map(|row| row.get(0)).collect(),
        _ => members.into(),
    };
    let shapes = |session: &mut Session| -> Result<BTreeSet<Shape>> {
        let rows = session.query(SHAPES, &[(&read, Type::OID_ARRAY)])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1), row.get(2), row.get(3))).collect())
    };
    let then = shapes(session)?;
    session.begin("")?;
    match then.symmetric_difference(&shapes(session)?).next() {
        Some((name, ..)) => Err(Error::changed(format!(
            "table `{name}` was truncated, rewritten, renamed, attached or detached, so it"
        ))),
        None => Ok(()),
    }
}
