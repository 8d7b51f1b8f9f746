//! A statement's rows, and the proof that they were all of them.

use super::codec;
use super::connect::failed;
use super::session::{Canceller, Session};
use crate::cells::Cells;
use crate::plan::Column;
use crate::pushdown::Bound;
use crate::{Limits, PATIENCE, Rows, Window, fault};
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt};
use mysql_async::prelude::{Query, Queryable, WithParams};
use mysql_async::{Conn, Row, Value, from_row_opt};
use shardiff_common::{Error, Result};
use shardiff_storage::io;
use std::time::Duration;
use tokio::time::timeout;

/// The warnings with which a server cuts a result short and still reports success, and the limit behind each.
const CUTS: [(u32, &str); 3] = [
    (1260, "group_concat_max_len"),
    (1301, "max_allowed_packet"),
    (1931, "max_recursive_iterations or LIMIT ROWS EXAMINED"),
];

pub struct Stream {
    batches: BoxStream<'static, Result<Vec<Row>>>,
    /// None once the statement has ended.
    running: Option<Canceller>,
    /// Each with its place in a row.
    columns: Vec<(Column<()>, usize)>,
    cells: Vec<Cells>,
    limits: Limits,
}

impl Stream {
    /// `counted` if the server's count is that of the rows sent, which a user's query can make untrue.
    pub fn start(
        mut session: Session,
        sql: &str,
        values: Vec<Bound>,
        counted: bool,
        columns: Vec<(Column<()>, usize)>,
        limits: Limits,
    ) -> Self {
        let (sql, running) = (session.sql(sql), Some(session.canceller()));
        let (sender, batches) = mpsc::channel(0);
        let run = async move {
            let whole = match send(&mut session.connection, sql, values, limits, sender).await {
                Ok(rows) => check_whole(&mut session.connection, counted.then_some(rows)).await,
                Err(error) => Err(failed(error)),
            };
            session.close().await;
            whole.map(|()| Vec::new())
        };
        let cells = columns.iter().map(|(column, _)| Cells::new(&column.field.ty.arrow())).collect();
        Self { batches: stream::select(batches.map(Ok), run.into_stream()).boxed(), running, columns, cells, limits }
    }

    fn window(&mut self, rows: &[Row]) -> Result<Window> {
        let Some(first) = rows.first() else { return Ok(Window::default()) };
        let packed = |(column, at): &(Column<()>, usize)| {
            let sent = first.columns_ref().get(*at).filter(|sent| sent.name_str() == column.field.name);
            sent.map(codec::is_packed).ok_or_else(fault::changed_columns)
        };
        let packed = self.columns.iter().map(packed).collect::<Result<Vec<_>>>()?;
        let mut bytes = 0;
        for row in rows {
            let size = size(row);
            self.limits.admit(size)?;
            bytes += size;
            for (((column, at), cells), &packed) in self.columns.iter().zip(&mut self.cells).zip(&packed) {
                codec::push(column, packed, row.as_ref(*at).ok_or_else(fault::changed_columns)?, cells)?;
            }
        }
        Ok(Window { rows: rows.len(), arrays: self.cells.iter_mut().map(Cells::finish).collect::<Result<_>>()?, bytes })
    }
}

fn size(row: &Row) -> usize {
    (0..row.len()).map(|at| if let Some(Value::Bytes(bytes)) = row.as_ref(at) { bytes.len() } else { 8 }).sum()
}

/// Returns the number of rows.
async fn send(
    connection: &mut Conn,
    sql: String,
    values: Vec<Bound>,
    limits: Limits,
    mut sender: mpsc::Sender<Vec<Row>>,
) -> mysql_async::Result<u64> {
    let value = |value| match value {
        Bound::Integer(number) => Value::Int(number),
        Bound::Text(text) => text.into(),
        Bound::Texts(_) | Bound::Time { .. } => unreachable!("MySQL is sent neither"),
    };
    let mut rows = sql.with(Vec::from_iter(values.into_iter().map(value))).stream::<Row, _>(connection).await?.boxed();
    let (mut batch, mut held, mut count) = (Vec::new(), 0, 0);
    while let Some(row) = rows.next().await.transpose()? {
        count += 1;
        held += size(&row) + row.len() * size_of::<Value>();
        batch.push(row);
        if batch.len() >= limits.rows || held >= limits.bytes {
            // The receiver outlives this.
            _ = sender.send(std::mem::take(&mut batch)).await;
            held = 0;
        }
    }
    _ = sender.send(batch).await;
    Ok(count)
}

/// A result's end carries no count, so the server is asked. Either question would spoil the other's answer.
async fn check_whole(connection: &mut Conn, rows: Option<u64>) -> Result<()> {
    if connection.get_warnings() > 0 {
        let warnings: Vec<Row> = connection.query("SHOW WARNINGS LIMIT 65535").await.map_err(failed)?;
        let has = |code: u32| warnings.iter().any(|row| row.get_opt(1) == Some(Ok(code)));
        if let Some((code, limit)) = CUTS.into_iter().find(|(code, _)| has(*code)) {
            return Err(Error::input(format!("the server cut the result short at its {limit} (warning {code})"))
                .hint("raise that limit, on the server or in the query"));
        }
    } else if let Some(rows) = rows {
        let sent = connection.query_first::<Row, _>("SELECT FOUND_ROWS() LIMIT 1").await.map_err(failed)?;
        if matches!(sent.map(from_row_opt::<u64>), Some(Ok(sent)) if sent > rows) {
            return Err(fault::ended_early());
        }
    }
    Ok(())
}

impl Rows for Stream {
    fn next(&mut self) -> Result<Option<Window>> {
        match io::wait(async { timeout(PATIENCE, self.batches.next()).await }) {
            Err(_silent) => Ok(Some(Window::default())),
            Ok(Some(Ok(rows))) => self.window(&rows).map(Some),
            Ok(end) => {
                self.running = None;
                end.transpose().map(|_| None)
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            _ = io::wait(async { timeout(Duration::from_secs(2), running.cancel()).await });
        }
    }
}
