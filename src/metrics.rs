//! Prometheus metrics. A coordinator's count accepted work, and a worker's count all that it finished.

use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use shardiff_common::tally::Tally;
use shardiff_common::{Error, Result};
use shardiff_coordinator::Progress;
use shardiff_storage::io;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Metrics {
    /// In the order of [`COUNTERS`].
    counters: [Counter; 4],
    peak_index_bytes: Gauge,
    workers: Gauge,
    stage_done: Gauge,
    stage_total: Gauge,
}

/// The encoder adds `_total` to each name.
const COUNTERS: [(&str, &str); 4] = [
    ("rows_compared", "Rows and pairs of rows that have their status"),
    ("value_diverged", "Changed cells"),
    ("bytes_read", "Bytes read from the two tables"),
    ("bytes_staged", "Bytes written to staging"),
];

impl Metrics {
    /// Serves them at `/metrics` until the process ends, if there is an address.
    pub fn serve(address: Option<&str>, coordinator: bool) -> Result<Self> {
        let (metrics, mut registry) = (Self::default(), Registry::default());
        let Some(address) = address else { return Ok(metrics) };
        COUNTERS
            .iter()
            .zip(&metrics.counters)
            .for_each(|((name, help), counter)| registry.register(*name, *help, counter.clone()));
        registry.register(
            "peak_index_bytes",
            "The most that one match task held in records",
            metrics.peak_index_bytes.clone(),
        );
        if coordinator {
            registry.register("workers", "Workers connected", metrics.workers.clone());
            registry.register("stage_work_done", "Bytes scanned, or rows in a later stage", metrics.stage_done.clone());
            registry.register("stage_work", "All that the current stage has to do", metrics.stage_total.clone());
        }
        let listener = io::listen(address);
        let listener = listener.map_err(|error| Error::input(format!("cannot serve metrics on {address}: {error}")))?;
        let registry = Arc::new(registry);
        let page = move || {
            let mut text = String::new();
            let _ = encode(&mut text, &registry);
            std::future::ready(([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
        };
        io::runtime().spawn(axum::serve(listener, axum::Router::new().route("/metrics", get(page))).into_future());
        Ok(metrics)
    }

    /// The run's totals so far.
    pub fn set(&self, progress: &Progress) {
        let now = &progress.metrics;
        for (counter, total) in self.counters.iter().zip([
            now.rows_compared_total,
            now.value_diverged_total,
            now.bytes_read,
            now.bytes_staged,
        ]) {
            counter.inc_by(total.saturating_sub(counter.get()));
        }
        self.peak_index_bytes.set(now.peak_index_bytes as i64);
        self.workers.set(progress.workers as i64);
        self.stage_done.set(progress.done as i64);
        self.stage_total.set(progress.total as i64);
    }

    /// One attempt's counts.
    pub fn add(&self, tally: &Tally) {
        let counts =
            [tally.rows_compared(), tally.cells_changed(), tally.metrics.bytes_read, tally.metrics.bytes_staged];
        self.counters.iter().zip(counts).for_each(|(counter, count)| _ = counter.inc_by(count));
        self.peak_index_bytes.set(self.peak_index_bytes.get().max(tally.metrics.peak_index_bytes as i64));
    }
}
