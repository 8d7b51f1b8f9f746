//! A statement's rows, in binary. They are the cells that a binary `COPY` would send, but the client runs `COPY` only
//! as a named statement, and drops the server's count of its rows.

use super::catalog;
use super::codec::{Codec, Fault};
use super::connect::{Session, failed};
use crate::cells::Cells;
use crate::plan::Column;
use crate::pushdown::Bound;
use crate::{Limits, PATIENCE, Rows, Window, fault};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use shardiff_common::{Error, Result};
use std::time::{Duration, UNIX_EPOCH};
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Row, RowStream};

enum Message {
    Row(Row),
    /// With the number of rows that the server sent.
    End(Option<u64>),
}

pub struct Stream {
    session: Session,
    /// None once the server has ended it.
    messages: Option<BoxStream<'static, Result<Message, tokio_postgres::Error>>>,
    count: u64,
    /// As in [`super::Pin`].
    members: Vec<u32>,
    columns: Vec<(Column<Codec>, Cells)>,
    limits: Limits,
}

fn parameter(value: Bound) -> (Box<dyn ToSql + Send + Sync>, Type) {
    match value {
        Bound::Integer(number) => (Box::new(number), Type::INT8),
        Bound::Text(text) => (Box::new(text), Type::TEXT),
        Bound::Texts(texts) => (Box::new(texts), Type::TEXT_ARRAY),
        Bound::Time { micros, utc } => {
            let span = Duration::from_micros(micros.unsigned_abs());
            let time = if micros < 0 { UNIX_EPOCH - span } else { UNIX_EPOCH + span };
            (Box::new(time), if utc { Type::TIMESTAMPTZ } else { Type::TIMESTAMP })
        }
    }
}

impl Stream {
    pub fn start(
        session: Session,
        sql: String,
        values: Vec<Bound>,
        members: Vec<u32>,
        columns: Vec<Column<Codec>>,
        limits: Limits,
    ) -> Self {
        let client = session.client.clone();
        let with_end = |rows: RowStream| {
            let mut rows = Box::pin(rows);
            stream::poll_fn(move |context| {
                rows.poll_next_unpin(context).map(|row| {
                    Some(row.map_or_else(|| Ok(Message::End(rows.rows_affected())), |row| row.map(Message::Row)))
                })
            })
        };
        let started =
            async move { client.query_typed_raw(&sql, Vec::from_iter(values.into_iter().map(parameter))).await };
        let messages = Some(started.map_ok(with_end).try_flatten_stream().boxed());
        let cells: Vec<_> = columns.iter().map(|column| Cells::new(&column.field.ty.arrow())).collect();
        Self { session, messages, count: 0, members, columns: columns.into_iter().zip(cells).collect(), limits }
    }

    fn window(&mut self, rows: &[Row], bytes: usize) -> Result<Window> {
        for row in rows {
            for (n, (column, cells)) in self.columns.iter_mut().enumerate() {
                let cell = row.try_get::<_, Option<Raw>>(n).map_err(|_| Fault::Malformed);
                match cell.and_then(|cell| column.codec.push(cell.map(|cell| cell.0), cells)) {
                    Ok(()) => {}
                    Err(Fault::Misfit(what)) => return Err(fault::misfit(&column.field.name, what)),
                    Err(Fault::Malformed) => {
                        return Err(Error::input("the server's rows are not in PostgreSQL's binary format"));
                    }
                }
            }
        }
        let arrays = self.columns.iter_mut().map(|(_, cells)| cells.finish()).collect::<Result<_>>()?;
        Ok(Window { rows: rows.len(), arrays, bytes })
    }
}

impl Rows for Stream {
    fn next(&mut self) -> Result<Option<Window>> {
        let Self { session, messages: Some(messages), limits, .. } = self else { return Ok(None) };
        let (mut rows, mut bytes, mut held) = (Vec::new(), 0, 0);
        let gather = async {
            while rows.len() < limits.rows && held < limits.bytes {
                match messages.next().await.unwrap_or(Ok(Message::End(None)))? {
                    Message::Row(row) => {
                        bytes += row.raw_size_bytes();
                        // The client keeps where each cell lies.
                        held += row.raw_size_bytes() + row.len() * size_of::<Option<std::ops::Range<usize>>>();
                        rows.push(row);
                    }
                    Message::End(sent) => return Ok(Some(sent)),
                }
            }
            Ok(None)
        };
        let end = session.wait(async { tokio::time::timeout(PATIENCE, gather).await.unwrap_or(Ok(None)) });
        self.count += rows.len() as u64;
        if !matches!(end, Ok(None)) {
            self.messages = None;
        }
        if let Some(sent) = end.map_err(failed)? {
            if sent != Some(self.count) {
                return Err(fault::ended_early());
            }
            catalog::check_unchanged(&mut self.session, &self.members)?;
            self.session.end();
        }
        rows.iter().try_for_each(|row| self.limits.admit(row.raw_size_bytes()))?;
        self.window(&rows, bytes).map(Some)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.messages.is_some() {
            self.session.cancel();
        }
    }
}

/// A cell as it came.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, cell: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(cell))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
