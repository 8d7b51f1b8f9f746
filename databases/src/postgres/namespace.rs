//! A schema's tables, as one snapshot has them.

use super::connect::Session;
use crate::address::Address;
use crate::namespace::{Catalog, Namespace};
use crate::plan::Quotes;
use shardiff_common::Result;

/// `information_schema` would hide the tables that this user may not read. A partition is read with its table, unless
/// that is in another schema.
const CATALOG: Catalog = Catalog {
    quotes: Quotes::STANDARD,
    usual: "SELECT coalesce(pg_catalog.current_schema()::text, '')",
    namespaces: "SELECT nspname::text FROM pg_catalog.pg_namespace",
    tables: "SELECT n.nspname::text, c.relname::text,
            CASE WHEN EXISTS (
                SELECT FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class p ON p.oid = inhparent
                WHERE inhrelid = c.oid AND c.relispartition AND p.relnamespace = c.relnamespace
            ) THEN 'PARTITION' WHEN c.relkind IN ('r', 'p') THEN 'BASE TABLE' ELSE 'VIEW' END
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')",
};

/// The holder locks no table, so a long suite keeps nobody from altering one. Each scan finds out if somebody did.
pub fn list(address: &Address, wanted: Option<&str>) -> Result<Namespace> {
    let mut session = Session::open(address)?;
    session.begin("")?;
    session.set_up()?;
    let listed = CATALOG.list(wanted, &mut |sql| {
        Ok(session.query(sql, &[])?.iter().map(|row| (0..row.len()).map(|at| row.get(at)).collect()).collect())
    })?;
    if address.get("parallel") == Some("false") || !super::has_spare(address) {
        session.end();
        return Ok(listed);
    }
    Ok(Namespace { snapshot: Some((super::export(&mut session)?, Box::new(session))), ..listed })
}
