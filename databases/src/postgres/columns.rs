//! The columns of a table or query, and how each is selected and decoded.

use super::codec::Codec;
use super::connect::Session;
use crate::definition::{Definition, Filled};
use crate::fault;
use crate::plan::{Column, Quotes, Relation};
use serde::{Deserialize, Serialize};
use shardiff_common::Result;
use shardiff_values::types::Type;
use tokio_postgres::Row;
use tokio_postgres::types::{Field, Kind, Type as Pg};

/// Older servers lack the last two fields.
const OF_TABLE: &str = "SELECT attname::text, atttypid, atttypmod, attndims::int,
        coalesce(pg_catalog.to_jsonb(a) ->> 'attgenerated', '') <> '', coalesce(pg_catalog.to_jsonb(a) ->> 'attidentity', '') = 'a'
    FROM pg_catalog.pg_attribute a WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// The columns of several dimensions, in the tables that this transaction has read.
const DIMENSIONS: &str = "SELECT attrelid, attnum, attname::text, atttypid, attndims::int FROM pg_catalog.pg_attribute
    WHERE attndims > 1 AND attrelid IN (SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid())";

const TYPE: &str = "SELECT typname::text, typtype = 'e', typrelid <> 0, typbasetype, typtypmod,
        CASE WHEN typlen = -1 THEN typelem ELSE 0::oid END,
        ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute
            WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        ARRAY(SELECT atttypid FROM pg_catalog.pg_attribute
            WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        ARRAY(SELECT atttypmod FROM pg_catalog.pg_attribute
            WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
    FROM pg_catalog.pg_type WHERE oid = $1";

/// A column as the server has it.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    type_id: u32,
    modifier: i32,
    dimensions: i32,
    /// None in a query.
    filled: Option<Filled>,
}

pub fn attributes(session: &mut Session, relation: &Relation) -> Result<Vec<Attribute>> {
    let attribute = |row: &Row| {
        let filled = match (row.get(4), row.get(5)) {
            (true, _) => Filled::Generated,
            (_, true) => Filled::Identity,
            (false, false) => Filled::AsWritten,
        };
        Attribute {
            name: row.get(0),
            type_id: row.get(1),
            modifier: row.get(2),
            dimensions: row.get(3),
            filled: Some(filled),
        }
    };
    match relation {
        Relation::Table(name) => Ok(session.query(OF_TABLE, &[(name, Pg::TEXT)])?.iter().map(attribute).collect()),
        Relation::Query(_) => of_query(session, &relation.sql()),
    }
}

/// Looks at a row of NULLs in the query's shape. The query is planned, and does not run.
fn of_query(session: &mut Session, query: &str) -> Result<Vec<Attribute>> {
    let nulls = format!("(SELECT) AS one LEFT JOIN (SELECT * FROM {query} LIMIT 0) AS nulls");
    let sql = format!(
        "SELECT ARRAY(SELECT pg_catalog.json_object_keys(pg_catalog.row_to_json(blank.*))),
            pg_catalog.record_send(ROW(blank.*)) FROM (SELECT nulls.* FROM {nulls} ON true OFFSET 0) AS blank"
    );
    let shape = session.query(&sql, &[])?.pop().ok_or_else(fault::ended_early)?;
    // A record is the number of its fields, and then each one's type and length.
    let ids = shape.get::<_, &[u8]>(1).as_chunks().0.iter().skip(1).step_by(2).map(|id| u32::from_be_bytes(*id));
    let names = shape.get::<_, Vec<String>>(0).into_iter();
    let mut found: Vec<_> = names
        .zip(ids)
        .map(|(name, type_id)| Attribute { name, type_id, modifier: -1, dimensions: 0, filled: None })
        .collect();
    if found.is_empty() {
        return Ok(found);
    }
    // A result tells its columns' modifiers and origins, but only built-in types may be in one.
    let aliases: Vec<_> = (0..found.len()).map(|n| format!("c{n}")).collect();
    let listed = found.iter().zip(&aliases).map(|(attribute, alias)| {
        if Pg::from_oid(attribute.type_id).and_then(|pg| Codec::of(&pg, -1, 1, false)).is_some() { alias } else { "0" }
    });
    let sql =
        format!("SELECT {} FROM {nulls} ({}) ON true", listed.collect::<Vec<&str>>().join(", "), aliases.join(", "));
    let result = session.query(&sql, &[])?.pop().ok_or_else(fault::ended_early)?;
    let declared = session.query(DIMENSIONS, &[])?;
    for (attribute, column) in found.iter_mut().zip(result.columns()) {
        let is_origin = |row: &&Row| match column.table_oid().zip(column.column_id()) {
            Some(origin) => origin == (row.get(0), row.get(1)),
            None => {
                Pg::from_oid(attribute.type_id).is_none()
                    && (&*attribute.name, attribute.type_id) == (row.get(2), row.get(3))
            }
        };
        attribute.dimensions = declared.iter().find(is_origin).map_or(0, |row| row.get(4));
        attribute.modifier = column.type_modifier();
    }
    Ok(found)
}

/// A type and its modifier, with each domain in it replaced by its base.
fn resolve(session: &mut Session, id: u32, modifier: i32) -> Result<(Pg, i32)> {
    if let Some(built_in) = Pg::from_oid(id) {
        return Ok((built_in, modifier));
    }
    let row = session.query(TYPE, &[(&id, Pg::OID)])?.pop().ok_or_else(fault::changed_columns)?;
    let kind = match (row.get::<_, bool>(1), row.get::<_, bool>(2), row.get::<_, u32>(3), row.get::<_, u32>(5)) {
        (_, _, base @ 1.., _) => return resolve(session, base, row.get(4)),
        (_, _, _, item @ 1..) => Kind::Array(resolve(session, item, -1)?.0),
        (true, ..) => Kind::Enum(Vec::new()),
        (_, true, ..) => {
            let members = row.get::<_, Vec<String>>(6).into_iter().zip(row.get::<_, Vec<u32>>(7));
            let members = members.map(|(name, id)| Ok(Field::new(name, resolve(session, id, -1)?.0)));
            Kind::Composite(members.collect::<Result<_>>()?)
        }
        _ => Kind::Simple,
    };
    Ok((Pg::new(row.get(0), id, kind, String::new()), modifier))
}

pub fn column(session: &mut Session, attribute: &Attribute, wide: bool) -> Result<Column<Codec>> {
    let (pg, modifier) = resolve(session, attribute.type_id, attribute.modifier)?;
    let new = |ty, codec| Column::new(&attribute.name, Quotes::STANDARD, ty, codec);
    let name = Quotes::STANDARD.name(&attribute.name);
    let column = match Codec::of(&pg, modifier, attribute.dimensions.clamp(1, 6) as u8, wide) {
        Some((codec, ty)) if Pg::from_oid(pg.oid()).is_some() => {
            // An OID wraps round when it is compared with a negative number.
            Column { plain_integer: matches!(codec, Codec::Int2 | Codec::Int4 | Codec::Int8), ..new(ty, codec) }
        }
        // As bytes, its type needs no looking up.
        Some((codec, ty)) => Column {
            expression: Some(format!("pg_catalog.record_send(ROW({name}))")),
            ..new(ty, Codec::Boxed(Box::new(codec)))
        },
        None => {
            let mut text = new(Type::String, Codec::Bytes);
            // A cast to text is not always what clients see: it adds `/32` to an address.
            text.expression = Some(format!("CASE WHEN num_nulls({name}) = 0 THEN format('%s', {name}) END"));
            text.note_text(pg.name());
            text
        }
    };
    let Some(filled) = attribute.filled else { return Ok(column) };
    let (ty, spelled) = (attribute.type_id.to_string(), column.note.is_some());
    let bounds = bounds(session, attribute.type_id, attribute.modifier)?;
    let bounds = if spelled { Definition { bytes: bounds.bytes, ..Definition::default() } } else { bounds };
    Ok(Column { definition: Some(Definition { ty, filled, spelled, ..bounds }), ..column })
}

/// What a type and its modifier say that a value, or each item of an array, may hold.
fn bounds(session: &mut Session, id: u32, modifier: i32) -> Result<Definition> {
    let Some(pg) = Pg::from_oid(id) else {
        let row = session.query(TYPE, &[(&id, Pg::OID)])?.pop().ok_or_else(fault::changed_columns)?;
        return match (row.get::<_, u32>(3), row.get::<_, u32>(5)) {
            (base @ 1.., _) => bounds(session, base, row.get(4)),
            (_, item @ 1..) => bounds(session, item, modifier),
            _ => {
                let members = row.get::<_, Vec<u32>>(7).into_iter().zip(row.get::<_, Vec<i32>>(8));
                let members = members.map(|(id, modifier)| bounds(session, id, modifier)).collect::<Result<_>>()?;
                Ok(Definition { members, ..Definition::default() })
            }
        };
    };
    let item = if let Kind::Array(item) = pg.kind() { item } else { &pg };
    let mut bounds = Definition { padded: *item == Pg::BPCHAR, ..Definition::default() };
    match *item {
        Pg::NAME => bounds.bytes = Some(63),
        Pg::CHAR => bounds.bytes = Some(1),
        _ if modifier < 0 => {}
        Pg::BPCHAR | Pg::VARCHAR => bounds.length = Some((modifier - 4) as u32),
        Pg::NUMERIC => bounds.decimals = Some(((modifier - 4) << 21 >> 21) as i16),
        Pg::TIME | Pg::TIMESTAMP | Pg::TIMESTAMPTZ | Pg::INTERVAL => {
            bounds.decimals = Some((modifier & 0xffff).min(6) as i16);
            let finest = INTERVAL_FIELDS.into_iter().find(|(bit, _)| modifier >> 16 >> bit & 1 == 1);
            bounds.steps = finest.map(|(_, steps)| steps);
        }
        _ => {}
    }
    Ok(bounds)
}

/// From `SECOND` to `YEAR`: each one's bit in the upper half of a modifier, and its [`Definition::steps`].
const INTERVAL_FIELDS: [(i32, [i64; 3]); 6] = [
    (12, [1, 1, 1]),
    (11, [1, 1, 60_000_000_000]),
    (10, [1, 1, 3_600_000_000_000]),
    (3, [1, 1, 0]),
    (1, [1, 0, 0]),
    (2, [12, 0, 0]),
];
