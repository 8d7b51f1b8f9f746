//! A query's batches. The driver runs on a thread of its own, so that a call that blocks can be cancelled.

use super::arrays::{self, Transfer};
use super::session::{self, Session, Setup};
use super::{Statement, file};
use crate::address::Address;
use crate::plan::Column;
use crate::pushdown::Bound;
use crate::{Limits, PATIENCE, Rows, Window, fault};
use adbc_core::{CancelHandle, Optionable, Statement as _};
use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use shardiff_common::{Class, Error, Result};
use shardiff_storage::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// Query planners recurse deeply.
const STACK: usize = 16 << 20;

type Cancel = Arc<OnceLock<Box<dyn CancelHandle>>>;

pub struct Stream {
    batches: mpsc::Receiver<RecordBatch>,
    /// Sent once the connection is closed. None once it was received.
    outcome: Option<oneshot::Receiver<Result<()>>>,
    cancel: Cancel,
    /// What is left of a batch that is larger than a window, and the bytes of one of its rows.
    rest: Option<(RecordBatch, usize)>,
    places: Vec<usize>,
    guarded: bool,
    columns: Vec<Column<Transfer>>,
    limits: Limits,
}

/// One row, with a column for each.
fn parameters(values: Vec<Bound>) -> Result<RecordBatch> {
    let column = |value| -> ArrayRef {
        match value {
            Bound::Text(text) => Arc::new(StringArray::from(vec![text])),
            Bound::Texts(texts) => {
                let mut list = ListBuilder::new(StringBuilder::new());
                list.append_value(texts.into_iter().map(Some));
                Arc::new(list.finish())
            }
            Bound::Integer(_) | Bound::Time { .. } => unreachable!("drivers are sent text"),
        }
    };
    Ok(RecordBatch::try_from_iter(values.into_iter().enumerate().map(|(at, value)| (at.to_string(), column(value))))?)
}

impl Stream {
    pub fn start(
        setup: Setup,
        address: Address,
        pin: Option<file::Pin>,
        statement: Statement,
        columns: Vec<Column<Transfer>>,
        limits: Limits,
    ) -> Result<Self> {
        let Statement { sql, values, places, options, guarded } = statement;
        let ((sender, batches), (finish, outcome)) = (mpsc::channel(1), oneshot::channel());
        let cancel = Cancel::default();
        let handle = cancel.clone();
        let run = move || {
            let mut session = Session::open(&setup, &address)?;
            let held = pin.map(|pin| pin.hold(&mut session, &address.path)).transpose()?;
            let mut statement = session.statement(&sql)?;
            for (key, value) in options {
                statement.set_option(key.into(), value.into()).map_err(session::failed)?;
            }
            if !values.is_empty() {
                statement.bind(parameters(values)?).map_err(session::failed)?;
            }
            handle.get_or_init(|| statement.get_cancel_handle());
            if sender.is_closed() {
                return Ok(());
            }
            let mut skip = usize::from(guarded);
            for batch in statement.execute().map_err(|error| session::stopped(&error.message))? {
                let batch = batch.map_err(session::interrupted)?;
                let skipped = skip.min(batch.num_rows());
                skip -= skipped;
                if sender.blocking_send(batch.slice(skipped, batch.num_rows() - skipped)).is_err() {
                    break;
                }
            }
            held.map_or(Ok(()), |held| held.check(&address.path))
        };
        let thread = std::thread::Builder::new().name("driver".into()).stack_size(STACK);
        let started = thread.spawn(move || _ = finish.send(Error::catch(Class::Internal, run)));
        started.map_err(|error| Error::new(Class::Resources, format!("a thread cannot be started: {error}")))?;
        Ok(Self { batches, outcome: Some(outcome), cancel, rest: None, places, guarded, columns, limits })
    }

    fn window(&mut self, batch: RecordBatch, row_bytes: usize) -> Result<Window> {
        let rows = batch.num_rows().min(self.limits.rows).min(self.limits.bytes.div_ceil(row_bytes));
        self.rest = (rows < batch.num_rows()).then(|| (batch.slice(rows, batch.num_rows() - rows), row_bytes));
        let batch = batch.slice(0, rows);
        let guard = batch.columns().last().and_then(|guard| guard.as_primitive_opt::<Int64Type>());
        if self.guarded && guard.is_none_or(|guard| guard.values().iter().any(|&misfit| misfit != 0)) {
            return Err(fault::changed_columns());
        }
        let array = |(column, &place): (&Column<Transfer>, &usize)| {
            arrays::read(column, batch.columns().get(place..).unwrap_or_default())
        };
        let arrays = self.columns.iter().zip(&self.places).map(array).collect::<Result<_>>()?;
        Ok(Window { rows, arrays, bytes: rows * row_bytes })
    }
}

impl Rows for Stream {
    fn next(&mut self) -> Result<Option<Window>> {
        if let Some((batch, row_bytes)) = self.rest.take() {
            return self.window(batch, row_bytes).map(Some);
        }
        match io::wait(async { timeout(PATIENCE, self.batches.recv()).await }) {
            Err(_silent) => Ok(Some(Window::default())),
            Ok(Some(batch)) if batch.num_rows() == 0 => Ok(Some(Window::default())),
            Ok(Some(batch)) => {
                let bytes: usize = batch.columns().iter().map(|column| column.get_buffer_memory_size()).sum();
                let row_bytes = bytes.div_ceil(batch.num_rows()).max(1);
                self.limits.admit(row_bytes)?;
                self.window(batch, row_bytes).map(Some)
            }
            Ok(None) => match self.outcome.take().map(io::wait) {
                Some(Ok(outcome)) => outcome.map(|()| None),
                _ => Err(Error::internal("the driver's thread ended without an outcome")),
            },
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Some(outcome) = self.outcome.take() else { return };
        self.batches.close();
        if let Some(handle) = self.cancel.get() {
            _ = handle.try_cancel();
        }
        // A driver that is still at work when the process exits may crash it. Not all can cancel, hence the limit.
        _ = io::wait(async { timeout(Duration::from_secs(2), outcome).await });
    }
}
