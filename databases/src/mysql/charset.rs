//! Text in older character sets. The server sends `?`, with no warning, for each byte that stands for no character, so
//! cells that differ would arrive equal.

use super::session::Session;
use super::{Found, failed};
use crate::plan::Relation;
use mysql_async::Row;
use mysql_async::prelude::Queryable;
use shardiff_common::Result;
use shardiff_values::types::Type;

/// Whatever a column of these can hold comes to us whole.
const WHOLE: [&str; 10] = ["utf8mb4", "utf8mb3", "utf8", "latin1", "ucs2", "utf16", "utf16le", "utf32", "binary", ""];

/// The errors for a statement that cannot stand there, and for two columns of one name.
const NO_SUBQUERY: [u16; 3] = [1060, 1064, 1234];

/// Has such a cell sent as the byte FF and then its stored bytes, which no UTF-8 equals.
pub async fn keep_stray_bytes(session: &mut Session, found: &mut Found) -> Result<()> {
    let mut texts: Vec<_> = found.columns.iter_mut().filter(|column| column.field.ty == Type::String).collect();
    if texts.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = texts.iter().map(|column| column.name.as_str()).collect();
    let listed: Vec<_> = names.iter().map(|name| format!("CHARSET(MAX({name}))")).collect();
    let none = format!("SELECT {} FROM {} LIMIT 0", names.join(", "), found.relation.sql());
    let sql = session.sql(&format!("SELECT {} FROM ({none}) AS nothing", listed.join(", ")));
    let sets = match (session.connection.query_first::<Row, _>(sql).await, &found.relation) {
        // Such as SHOW, which reads no table and cannot be a subquery.
        (Err(mysql_async::Error::Server(error)), Relation::Query(_)) if NO_SUBQUERY.contains(&error.code) => None,
        (sets, _) => sets.map_err(failed)?,
    };
    for (at, column) in texts.iter_mut().enumerate() {
        let set = sets.as_ref().and_then(|sets| sets.get_opt::<String, _>(at)?.ok()).unwrap_or_default();
        if !WHOLE.contains(&set.as_str()) {
            let (name, sent) = (&column.name, format!("CONVERT({} USING utf8mb4)", column.name));
            column.expression = Some(format!(
                "IF(CHAR_LENGTH({sent}) = CHAR_LENGTH({name}) \
                    AND CHAR_LENGTH(REPLACE({sent}, '?', '')) = CHAR_LENGTH(REPLACE({name}, '?', '')), \
                    CAST({sent} AS BINARY), CONCAT(X'FF', CAST({name} AS BINARY))) AS {name}"
            ));
        }
    }
    // The query is now a subquery, whose order MariaDB keeps only if it has a limit. If it has one, this is refused.
    if let Relation::Query(query) = &mut found.relation
        && texts.iter().any(|column| column.expression.is_some())
    {
        let limited = format!("{query}\nLIMIT {}", u64::MAX);
        if session.connection.prep(&limited).await.is_ok() {
            *query = limited;
        }
    }
    Ok(())
}
