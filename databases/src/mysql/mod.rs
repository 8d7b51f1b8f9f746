//! MySQL and MariaDB: one prepared statement in one read-only transaction. Its binary rows keep floats exact.

mod codec;
mod connect;

use super::address::Address;
use super::cells::Cells;
use super::plan::{self, Column, Quotes, Relation, Subject, Wanted};
use super::{Backend, Found, Limits, PATIENCE, Rows, Scan, Window, fault};
use codec::Reading;
use connect::failed;
use futures::StreamExt;
use futures::stream::BoxStream;
use mysql_async::prelude::{Query, Queryable, WithParams};
use mysql_async::{Conn, Opts, Row, Value};
use shardiff_common::{Error, Result};
use shardiff_storage::io;
use std::collections::HashMap;
use std::time::Duration;

pub const SCHEMES: [&str; 2] = ["mysql", "mariadb"];

const QUOTES: Quotes = Quotes('`', '`');
/// The errors for a table or database that does not exist, or whose name could not be one.
const ABSENT: [u16; 4] = [1049, 1102, 1103, 1146];

pub struct Mysql;

impl Backend for Mysql {
    type Reading = Reading;

    fn describe(address: &Address, wanted: &Wanted) -> Result<Found<Reading>> {
        io::wait(async {
            let mut connection = connect::open(address).await?;
            let found = describe(&mut connection, wanted).await;
            _ = connection.disconnect().await;
            found
        })
    }

    fn scan(Scan { address, plan, columns, limits, .. }: Scan<Reading>) -> Result<Box<dyn Rows>> {
        let connection = io::wait(connect::open(address))?;
        let (sql, places) = plan.statement(columns);
        let running = Some((connection.opts().clone(), connection.id()));
        let rows = futures::TryFutureExt::try_flatten_stream(sql.with(()).stream::<Row, _>(connection)).boxed();
        let columns: Vec<_> = columns.iter().map(|&column| plan.columns[column].clone()).zip(places).collect();
        let cells = columns.iter().map(|(column, _)| Cells::new(&column.field.ty.arrow())).collect();
        Ok(Box::new(Stream { rows, running, columns, cells, limits }))
    }
}

async fn describe(connection: &mut Conn, wanted: &Wanted<'_>) -> Result<Found<Reading>> {
    let (relation, statement) = match wanted.subject {
        Subject::Query(query) => (Relation::Query(query.into()), connection.prep(query).await.map_err(failed)?),
        Subject::Table(name) => find(connection, name).await?,
    };
    let described = statement.columns();
    let Some(first) = described.first() else {
        return Err(Error::input("the query returns no columns").hint("give one SELECT statement"));
    };
    let mut found =
        Found { relation, columns: Vec::new(), primary_key: Vec::new(), rows: None, bytes: None, snapshot: None };
    let mut declared = HashMap::<String, String>::new();
    if let Relation::Table(name) = &found.relation {
        // These only refine the result, and a user who may select from a view may not always see its definition.
        let mut show = async |sql: String| connection.query::<Row, _>(sql).await.unwrap_or_default();
        let text = |row: &Row, at: usize| row.get_opt::<String, _>(at).and_then(Result::ok).unwrap_or_default();
        let keys = show(format!("SHOW KEYS FROM {name}")).await;
        found.primary_key = keys.iter().filter(|key| text(key, 2) == "PRIMARY").map(|key| text(key, 4)).collect();
        let definition = show(format!("SHOW CREATE TABLE {name}")).await.first().map(|row| text(row, 1));
        for row in show(format!("SHOW COLUMNS FROM {name}")).await {
            // MariaDB's JSON is text with this check.
            let check = format!("CHECK (json_valid({}))", QUOTES.name(&text(&row, 0)));
            let is_json = definition.as_ref().is_some_and(|definition| definition.contains(&check));
            declared.insert(text(&row, 0), if is_json { "json".into() } else { text(&row, 1) });
        }
        let size =
            "SELECT table_rows, data_length FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
        let size = connection.exec_first(size, (first.schema_ref(), first.table_ref())).await;
        (found.rows, found.bytes) = size.ok().flatten().unwrap_or_default();
    }
    for column in described.iter() {
        let name = column.name_str();
        found.columns.push(codec::column(
            column,
            declared.get(&*name).map_or("", String::as_str),
            wanted.is_wide(&name),
        ));
    }
    Ok(found)
}

async fn find(connection: &mut Conn, name: &str) -> Result<(Relation, mysql_async::Statement)> {
    let mut refusal = None;
    for parts in plan::readings(name, QUOTES, str::to_owned).iter().filter(|parts| parts.len() <= 2) {
        let path = QUOTES.path(parts);
        match connection.prep(format!("SELECT * FROM {path}")).await {
            Ok(statement) => return Ok((Relation::Table(path), statement)),
            Err(mysql_async::Error::Server(error)) if ABSENT.contains(&error.code) => {}
            Err(error) => _ = refusal.get_or_insert(failed(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| plan::no_such_table(name)))
}

struct Stream {
    rows: BoxStream<'static, mysql_async::Result<Row>>,
    /// How to reach the server, and our connection's id there, until the query ends.
    running: Option<(Opts, u32)>,
    /// Each with its place in a row.
    columns: Vec<(Column<Reading>, usize)>,
    cells: Vec<Cells>,
    limits: Limits,
}

impl Rows for Stream {
    fn next(&mut self) -> Result<Option<Window>> {
        if self.running.is_none() {
            return Ok(None);
        }
        let (mut window, mut received, mut held) = (Window::default(), Vec::new(), 0);
        let gather = async {
            while received.len() < self.limits.rows && held < self.limits.bytes {
                let Some(row) = self.rows.next().await.transpose().map_err(failed)? else {
                    self.running = None;
                    break;
                };
                let size = |at| if let Some(Value::Bytes(bytes)) = row.as_ref(at) { bytes.len() } else { 8 };
                let bytes = (0..row.len()).map(size).sum();
                self.limits.admit(bytes)?;
                window.bytes += bytes;
                held += bytes + row.len() * size_of::<Value>();
                received.push(row);
            }
            Ok::<_, Error>(())
        };
        io::wait(async { tokio::time::timeout(PATIENCE, gather).await.unwrap_or(Ok(())) })?;
        let Some(first) = received.first() else { return Ok(Some(window)) };
        let fits = |(column, at): &(Column<Reading>, usize)| {
            first.columns_ref().get(*at).is_some_and(|sent| sent.name_str() == column.field.name)
        };
        if !self.columns.iter().all(fits) {
            return Err(fault::changed_columns());
        }
        window.rows = received.len();
        for row in received {
            for ((column, at), cells) in self.columns.iter().zip(&mut self.cells) {
                codec::push(column, row.as_ref(*at).ok_or_else(fault::changed_columns)?, cells)?;
            }
        }
        window.arrays = self.cells.iter_mut().map(Cells::finish).collect::<Result<_>>()?;
        Ok(Some(window))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Some((options, id)) = self.running.take() else { return };
        let kill = async {
            let mut connection = Conn::new(options).await?;
            connection.query_drop(format!("KILL QUERY {id}")).await?;
            connection.disconnect().await
        };
        _ = io::wait(async { tokio::time::timeout(Duration::from_secs(2), kill).await });
    }
}
