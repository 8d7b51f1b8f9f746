//! Comparing two tables inside PostgreSQL. Under one snapshot, a row's partition and `ctid` find it again.

use super::codec::Codec;
use super::{Pin, Postgres};
use crate::dialect::{self, Dialect};
use crate::plan::{Column, Plan};
use crate::pushdown::{Bound, Conditions, Syntax};
use crate::sieve::{Half, Kept, Sieved};
use shardiff_common::split::position;
use shardiff_common::{Result, Sides};
use shardiff_values::types::Type;
use shardiff_values::value::Value;

/// Two connections that give one answer to this are to one database, as one user, whatever their URLs.
pub const SERVER: &str = "SELECT pg_catalog.concat_ws('/', pg_catalog.pg_postmaster_start_time(),
    pg_catalog.inet_server_port(), pg_catalog.current_database(), current_user)";

impl Sieved for Postgres {
    const INTEGER: Codec = Codec::Int8;
    const ROW: &str = "(shardiff_row::text::point)[0]::int8 * 65536 + (shardiff_row::text::point)[1]::int8";

    fn unite(sides: &mut Sides<Half<Self>>) -> Result<bool> {
        let shared =
            sides.source.pin.server == sides.target.pin.server && sides.all(|side| side.plan.snapshot.is_some());
        if shared {
            sides.target.plan.snapshot = sides.source.plan.snapshot.clone();
        }
        Ok(shared)
    }

    fn pin(sides: &mut Sides<Half<Self>>) -> Option<Pin> {
        sides.all(|side| side.pin.has_pages).then(Pin::default)
    }

    /// Each range is read as its scan would read it, so the rows are numbered alike.
    fn rows(Half { plan, pin, pages, .. }: &Half<Self>, listed: &str, bound: &mut Vec<Bound>) -> String {
        // A filter sends no text.
        let (syntax, before) = (Syntax::Postgres { takes_unicode: &mut || false }, bound.len());
        let Conditions { sql, values } = plan.conditions(syntax, std::mem::take(bound));
        let order = pin.order(values.len() > before, pages[0]);
        *bound = values;
        let ranges = (0..).zip(pages).map(|(split, pages)| {
            let (from, to) = pages.unwrap_or((0, None));
            format!("({}::int8, '({from},0)'::tid, '({},0)'::tid)", position(split, 0), to.unwrap_or(u32::MAX.into()))
        });
        let listed = format!(
            "shardiff_first + row_number() OVER ({order}) - 1 AS shardiff_position, tableoid AS shardiff_member, \
             ctid AS shardiff_row{listed}"
        );
        let in_range = "ctid >= shardiff_from AND ctid < shardiff_to".into();
        let conditions = sql.into_iter().chain(pin.of_members()).chain([in_range]);
        format!(
            "SELECT ranged.* FROM (VALUES {}) AS ranges (shardiff_first, shardiff_from, shardiff_to), LATERAL ({}) AS ranged",
            ranges.collect::<Vec<_>>().join(", "),
            plan.select(&[&listed], conditions.collect())
        )
    }

    /// A record's bytes name its fields' types, so those that are read alike are given one.
    fn exact(column: &Column<Codec>) -> Option<String> {
        Some(match column.field.ty {
            Type::String if column.definition.as_ref()?.spelled => format!("({})", column.selected()),
            Type::String => format!("{}::text", column.name),
            Type::Int { .. } => format!("{}::int8", column.name),
            _ => column.name.clone(),
        })
    }

    fn grouped(column: &Column<Codec>) -> String {
        let collation = if column.field.ty == Type::String { " COLLATE \"C\"" } else { "" };
        Self::exact(column).unwrap_or_default() + collation
    }

    fn constant(column: &Column<Codec>, value: &Value) -> Option<String> {
        dialect::postgres::Postgres.literal(column.definition.as_ref()?, &column.field.ty, value).ok()
    }

    fn image(exact: Vec<String>) -> String {
        format!("pg_catalog.sha256(pg_catalog.record_send(ROW({})))", exact.join(", "))
    }
}

/// Selects these rows, in their order. They pass the `conditions`, which spare the server the rest of the table.
pub fn select(plan: &Plan<Codec>, listed: &[&str], kept: &[Kept], mut conditions: Vec<String>) -> String {
    let members: Vec<_> = kept.iter().map(|kept| kept.member.to_string()).collect();
    let rows: Vec<_> = kept.iter().map(|kept| format!("\"({},{})\"", kept.row >> 16, kept.row & 0xffff)).collect();
    conditions.push("tableoid = shardiff_member AND ctid = shardiff_row".into());
    format!(
        "SELECT {} FROM {}, unnest('{{{}}}'::oid[], '{{{}}}'::tid[]) WITH ORDINALITY \
         AS shardiff_kept (shardiff_member, shardiff_row, shardiff_place) WHERE {} ORDER BY shardiff_place",
        listed.join(", "),
        plan.relation.sql(),
        members.join(","),
        rows.join(","),
        conditions.join(" AND ")
    )
}
