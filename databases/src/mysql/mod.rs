//! MySQL and MariaDB: one prepared statement in one read-only transaction. Its binary rows keep floats exact.

mod charset;
mod codec;
mod connect;
pub mod namespace;
mod session;
mod stream;

use super::address::Address;
use super::plan::{self, Quotes, Relation, Subject, Wanted};
use super::pushdown::{Conditions, Syntax};
use super::{Backend, Rows, Scan, fault};
use connect::failed;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row, Statement, from_row_opt};
use session::Session;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result};
use shardiff_storage::io;

pub const SCHEMES: [&str; 2] = ["mysql", "mariadb"];

const QUOTES: Quotes = Quotes('`', '`');
/// The errors for a table or database that does not exist, or whose name could not be one.
const ABSENT: [u16; 4] = [1049, 1102, 1103, 1146];
/// The errors for a definition that this user may not see.
const DENIED: [u16; 3] = [1142, 1143, 1345];

const STATUS: &str = "SELECT table_type, table_rows, data_length FROM information_schema.tables
    WHERE table_schema = ? AND table_name = ? LIMIT 1";

type Found = super::Found<(), ()>;

pub struct Mysql;

impl Backend for Mysql {
    type Codec = ();
    type Pin = ();

    fn describe(address: &Address, wanted: &Wanted) -> Result<Found> {
        io::wait(async {
            let mut session = Session::open(address).await?;
            let found = match wanted.subject {
                Subject::Query(query) => describe_query(&mut session, query, wanted).await,
                Subject::Table(name) => describe_table(&mut session, name, wanted).await,
            };
            let found = match found {
                Ok(mut found) => charset::keep_stray_bytes(&mut session, &mut found).await.map(|()| found),
                failed => failed,
            };
            session.close().await;
            found
        })
    }

    fn scan(Scan { address, plan, columns, limits, .. }: Scan<(), ()>) -> Result<Box<dyn Rows>> {
        let session = io::wait(Session::open(address))?;
        let (sql, places, values) = match (&plan.relation, plan.conditions(Syntax::Mysql, Vec::new())) {
            (Relation::Table(_), Conditions { sql, values }) => {
                (plan.select(&plan.selected(columns), sql), (0..columns.len()).collect(), values)
            }
            (Relation::Query(_), _) => {
                let (sql, places) = plan.statement(columns);
                (sql, places, Vec::new())
            }
        };
        let columns = columns.iter().map(|&column| plan.columns[column].clone()).zip(places).collect();
        Ok(Box::new(stream::Stream::start(
            session,
            &sql,
            values,
            matches!(plan.relation, Relation::Table(_)),
            columns,
            limits,
        )))
    }
}

async fn describe_query(session: &mut Session, query: &str, wanted: &Wanted<'_>) -> Result<Found> {
    let sent = session.connection.prep(query).await.map_err(failed)?.columns();
    if sent.is_empty() {
        return Err(Error::input("the query returns no columns").hint("give one SELECT statement"));
    }
    let columns = sent.iter().map(|sent| codec::column(sent, "", wanted.is_wide(&sent.name_str()), session.is_mariadb));
    Ok(Found::new(Relation::Query(query.into()), columns.collect()))
}

async fn describe_table(session: &mut Session, name: &str, wanted: &Wanted<'_>) -> Result<Found> {
    let (table, mut statement) = find(&mut session.connection, name).await?;
    let text = |row: &Row, at: usize| row.get_opt::<String, _>(at).and_then(Result::ok).unwrap_or_default();
    let keys = show(session, "KEYS FROM", &table).await?;
    let definition = show(session, "CREATE TABLE", &table).await?.first().map(|row| text(row, 1));
    let listed = show(session, "COLUMNS FROM", &table).await?;
    // `*` leaves out the invisible columns.
    if listed.len() > statement.columns().len() {
        let names: Vec<_> = listed.iter().map(|row| QUOTES.name(&text(row, 0))).collect();
        statement =
            session.connection.prep(format!("SELECT {} FROM {table}", names.join(", "))).await.map_err(failed)?;
    }
    let sent = statement.columns();
    let columns = sent.iter().map(|sent| {
        let name = sent.name_str();
        // MariaDB's JSON is text with this check.
        let check = format!("CHECK (json_valid({}))", QUOTES.name(&name));
        let declared = match &definition {
            Some(definition) if definition.contains(&check) => "json".into(),
            _ => listed.iter().find(|row| text(row, 0) == name).map(|row| text(row, 1)).unwrap_or_default(),
        };
        codec::column(sent, &declared, wanted.is_wide(&name), session.is_mariadb)
    });
    let mut found = Found::new(Relation::Table(table), columns.collect());
    found.primary_key = keys.iter().filter(|key| text(key, 2) == "PRIMARY").map(|key| text(key, 4)).collect();

    let first = sent.first().ok_or_else(|| plan::no_such_table(name))?;
    let status = session.connection.exec_first::<Row, _, _>(STATUS, (first.schema_ref(), first.table_ref())).await;
    let kind: String;
    (kind, found.rows, found.bytes) =
        status.map_err(failed)?.and_then(|row| from_row_opt(row).ok()).unwrap_or_default();
    if ["BASE TABLE", "SYSTEM VERSIONED"].contains(&kind.as_str()) {
        // A repair must not depend on its client's default database.
        found.relation = Relation::Table(QUOTES.path(&[first.schema_str().into(), first.table_str().into()]));
        for (column, sent) in found.columns.iter_mut().zip(sent.iter()) {
            let row = listed.iter().find(|row| text(row, 0) == column.field.name);
            column.definition = row.map(|row| codec::definition(sent, text(row, 1), &text(row, 5)));
        }
    }
    if kind == "SYSTEM VERSIONED" {
        let text = "the table is system-versioned: its current rows are compared, and not their history";
        found.notes.push(Note::new("history_left_out", None, text));
    }
    // A column without a grant is not listed. MariaDB refuses `*` then, even if the column is invisible.
    if kind == "BASE TABLE" && definition.is_none() && !session.is_mariadb {
        let error = Error::input(
            "this user's grants are on columns, so the table may have invisible ones that it is not shown",
        );
        found.refusal = Some(error.hint(format!("grant SELECT on the table; {}", fault::OR_QUERY)));
    }
    Ok(found)
}

/// Nothing if it is denied: who may select from a view need not be allowed to see its definition.
async fn show(session: &mut Session, what: &str, table: &str) -> Result<Vec<Row>> {
    let sql = session.sql(&format!("SHOW {what} {table}"));
    match session.connection.query(sql).await {
        Err(mysql_async::Error::Server(error)) if DENIED.contains(&error.code) => Ok(Vec::new()),
        rows => rows.map_err(failed),
    }
}

/// The table's quoted name, and a statement that selects its visible columns.
async fn find(connection: &mut Conn, name: &str) -> Result<(String, Statement)> {
    let mut refusal = None;
    for parts in plan::candidates(name, QUOTES, str::to_owned).iter().filter(|parts| parts.len() <= 2) {
        let path = QUOTES.path(parts);
        match connection.prep(format!("SELECT * FROM {path}")).await {
            Ok(statement) => return Ok((path, statement)),
            Err(mysql_async::Error::Server(error)) if ABSENT.contains(&error.code) => {}
            Err(error) => _ = refusal.get_or_insert(failed(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| plan::no_such_table(name)))
}
