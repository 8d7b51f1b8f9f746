//! Progress on standard error: a bar on a terminal, and an occasional plain line in a log.

use crate::console;
use indicatif::{HumanBytes, HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use shardiff_coordinator::{Progress, Settling};
use std::io::IsTerminal;
use std::time::{Duration, Instant};

/// A run that ends sooner shows no bar.
const BAR_AFTER: Duration = Duration::from_millis(300);
const LINE_EVERY: Duration = Duration::from_secs(10);

pub struct Meter {
    on_terminal: bool,
    bar: Option<ProgressBar>,
    next: Instant,
    stage: (&'static str, Instant),
}

impl Meter {
    pub fn new() -> Self {
        let on_terminal = std::io::stderr().is_terminal() && !console::logs_json();
        let next = Instant::now() + if on_terminal { BAR_AFTER } else { LINE_EVERY };
        Self { on_terminal, bar: None, next, stage: ("", Instant::now()) }
    }

    pub fn show(&mut self, progress: &Progress) {
        let now = Instant::now();
        let progress = &Progress { stage: progress.settling.map_or(progress.stage, |_| "settle"), ..*progress };
        if self.stage.0 != progress.stage {
            self.stage = (progress.stage, now);
        }
        if now < self.next {
            return;
        }
        let (stage, done, total, pace) = match progress.tables {
            Some((done, all)) => ("tables", done as u64, all as u64, over_tables(done, all, progress)),
            None => (progress.stage, progress.done, progress.total, pace(progress, now - self.stage.1)),
        };
        if self.on_terminal {
            let style = ProgressStyle::with_template("{prefix:8} [{bar:24}] {wide_msg}")
                .map(|style| style.progress_chars("=> "));
            let bar = self.bar.get_or_insert_with(|| {
                ProgressBar::no_length().with_style(style.unwrap_or(ProgressStyle::default_bar()))
            });
            bar.update(|state| {
                state.set_len(total.max(1));
                state.set_pos(done);
            });
            bar.set_prefix(stage);
            bar.set_message(pace);
        } else if console::logs_json() {
            tracing::info!(stage, done, total, "{pace}");
        } else {
            console::tell(&format!("{stage}: {pace}"));
        }
        self.next = if self.on_terminal { now } else { now + LINE_EVERY };
    }

    pub fn clear(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}

fn pace(progress: &Progress, elapsed: Duration) -> String {
    let Progress { stage, done, total, workers, .. } = *progress;
    if let Some(Settling { round, keys }) = progress.settling {
        return format!("round {round}, keys left: {}", HumanCount(keys));
    }
    if done == 0 || elapsed.is_zero() {
        return if workers == 0 && total > 0 { "waiting for a worker" } else { "starting" }.into();
    }
    let rate = (done as f64 / elapsed.as_secs_f64()) as u64;
    let rate = if stage == "scan" { HumanBytes(rate).to_string() } else { format!("{} rows", HumanCount(rate)) };
    let left = elapsed.mul_f64(total.saturating_sub(done) as f64 / done as f64);
    format!("{}%, {rate}/s, {} left", done * 100 / total.max(1), HumanDuration(left))
}

/// Tables differ too much in size to tell the time that is left.
fn over_tables(done: usize, all: usize, progress: &Progress) -> String {
    let largest = match *progress {
        Progress { total: 0, .. } => String::new(),
        Progress { workers: 0, .. } => ", waiting for a worker".into(),
        Progress { stage, done, total, .. } => format!(", the largest at {}% of its {stage}", done * 100 / total),
    };
    let [done, all] = [done, all].map(|count| HumanCount(count as u64));
    format!("{done} of {all} done, {} read{largest}", HumanBytes(progress.metrics.bytes_read))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_has_share_rate_and_time_left() {
        let progress = Progress { stage: "scan", done: 100 << 20, total: 400 << 20, workers: 1, ..Progress::default() };
        assert_eq!(pace(&progress, Duration::from_secs(10)), "25%, 10.00 MiB/s, 30 seconds left");
        assert_eq!(over_tables(3, 1000, &progress), "3 of 1,000 done, 0 B read, the largest at 25% of its scan");
    }
}
