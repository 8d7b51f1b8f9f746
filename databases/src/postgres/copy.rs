//! The stream of a binary `COPY`. The server sends one row in each message:
//!
//! ```text
//! first message only: "PGCOPY\n\xff\r\n\0" | flags: u32 | extension length: u32 | extension
//! a row:              cells: i16 | for each, length: i32 (-1 is NULL) | bytes
//! the end:            -1: i16
//! ```

use super::codec::{Codec, Fault, Wire};
use super::connect::{Session, failed};
use crate::cells::Cells;
use crate::plan::Column;
use crate::{Limits, PATIENCE, Rows, Window, fault};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt};
use shardiff_common::{Error, Result};

const SIGNATURE: &[u8; 11] = b"PGCOPY\n\xff\r\n\0";

pub struct Copy {
    session: Session,
    /// None once the server has ended it.
    messages: Option<BoxStream<'static, Result<Bytes, tokio_postgres::Error>>>,
    /// The rows of one window, as they came.
    received: Vec<u8>,
    decoder: Decoder,
    limits: Limits,
}

impl Copy {
    pub fn start(session: Session, sql: String, columns: Vec<Column<Codec>>, limits: Limits) -> Self {
        let client = session.client.clone();
        let messages = async move { client.copy_out(&sql).await }.try_flatten_stream().boxed();
        Self { session, messages: Some(messages), received: Vec::new(), decoder: Decoder::new(columns), limits }
    }
}

impl Rows for Copy {
    fn next(&mut self) -> Result<Option<Window>> {
        let Self { session, messages: Some(messages), received, limits, .. } = self else {
            return if self.decoder.ended { Ok(None) } else { Err(Error::transient("the rows ended early")) };
        };
        received.clear();
        let mut admitted = Ok(());
        let gather = async {
            for _ in 0..limits.rows {
                let Some(row) = messages.next().await.transpose()? else { return Ok(true) };
                admitted = limits.admit(row.len());
                if admitted.is_err() {
                    break;
                }
                received.extend_from_slice(&row);
                if received.len() >= limits.bytes {
                    break;
                }
            }
            Ok(false)
        };
        let ended = session.wait(async { tokio::time::timeout(PATIENCE, gather).await.unwrap_or(Ok(false)) });
        if !matches!(ended, Ok(false)) {
            self.messages = None;
        }
        ended.map_err(failed)?;
        admitted?;
        self.decoder.window(&self.received).map(Some)
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if self.messages.is_some() {
            self.session.cancel();
        }
    }
}

struct Decoder {
    columns: Vec<Column<Codec>>,
    cells: Vec<Cells>,
    begun: bool,
    ended: bool,
}

impl Decoder {
    fn new(columns: Vec<Column<Codec>>) -> Self {
        let cells = columns.iter().map(|column| Cells::new(&column.field.ty.arrow())).collect();
        Self { columns, cells, begun: false, ended: false }
    }

    fn window(&mut self, bytes: &[u8]) -> Result<Window> {
        let rows = self.rows(Wire(bytes)).map_err(|(column, fault)| match fault {
            Fault::Misfit(what) => fault::misfit(&self.columns[column].field.name, what),
            Fault::Malformed => Error::input("the server's rows are not in PostgreSQL's binary format"),
        })?;
        Ok(Window {
            rows,
            arrays: self.cells.iter_mut().map(Cells::finish).collect::<Result<_>>()?,
            bytes: bytes.len(),
        })
    }

    fn rows(&mut self, mut wire: Wire) -> Result<usize, (usize, Fault)> {
        let malformed = |fault| (0, fault);
        if !self.begun && !wire.0.is_empty() {
            if wire.take().map_err(malformed)? != *SIGNATURE {
                return Err(malformed(Fault::Malformed));
            }
            wire.int().and_then(|_flags| wire.cell()).map_err(malformed)?;
            self.begun = true;
        }
        let mut rows = 0;
        while !wire.0.is_empty() {
            match wire.take().map(i16::from_be_bytes).map_err(malformed)? {
                -1 => {
                    self.ended = true;
                    continue;
                }
                // With no column to read, a constant is selected.
                1 if self.columns.is_empty() => _ = wire.cell().map_err(malformed)?,
                count if count as usize == self.columns.len() && !self.ended => {}
                _ => return Err(malformed(Fault::Malformed)),
            }
            for (n, (column, cells)) in self.columns.iter().zip(&mut self.cells).enumerate() {
                column.reading.next(&mut wire, cells).map_err(|fault| (n, fault))?;
            }
            rows += 1;
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Quotes;
    use shardiff_values::types::Type;
    use shardiff_values::value::{self, Value};

    #[test]
    fn a_damaged_stream_is_an_error_or_has_no_end() {
        let ty = Type::List(Box::new(Type::Int { bits: 32, signed: true }));
        let decoder = || {
            Decoder::new(vec![Column::new("a", Quotes::STANDARD, ty.clone(), Codec::Array(1, Box::new(Codec::Int4)))])
        };
        let ints = |ints: &[i32]| ints.iter().flat_map(|int| int.to_be_bytes()).collect::<Vec<_>>();
        let stream = [&SIGNATURE[..], &[0; 8], &[0, 1], &ints(&[32, 1, 1, 23, 2, 1, 4, 7, -1]), &[0xff; 2]].concat();
        let mut whole = decoder();
        let window = whole.window(&stream).unwrap();
        assert!(whole.ended && window.rows == 1);
        assert_eq!(value::read(&ty, &window.arrays[0], 0).unwrap(), Value::List(vec![Value::int(7), Value::Null]));
        for length in 0..stream.len() {
            let mut cut = decoder();
            assert!(cut.window(&stream[..length]).is_err() || !cut.ended);
            let mut damaged = stream.clone();
            damaged[length] ^= 0x55;
            assert!(decoder().window(&damaged).map_or(true, |window| window.arrays[0].len() == window.rows));
        }
    }
}
