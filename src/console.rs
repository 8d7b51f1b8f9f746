//! Standard output, standard error and the log. A failed write to standard error is never a reason to stop.

use crate::Status;
use shardiff_common::report::{Level, Note};
use shardiff_common::{Class, Error, Result};
use shardiff_coordinator::plan::some_of;
use shardiff_report::terminal::{self, Style};
use std::collections::BTreeMap;
use std::io::{ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Whether every line on standard error must be JSON.
static JSON_LOG: AtomicBool = AtomicBool::new(false);

pub fn start_log(level: tracing::Level, json: bool) {
    // Only our own events: a library's may quote a URL or a header.
    let log = tracing_subscriber::registry().with(Targets::new().with_target("shardiff", level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    JSON_LOG.store(json, Ordering::Relaxed);
    match json {
        false => log.with(lines).init(),
        true => log.with(lines.json().flatten_event(true)).init(),
    }
}

pub fn logs_json() -> bool {
    JSON_LOG.load(Ordering::Relaxed)
}

pub fn style(stream: &(impl IsTerminal + AsFd)) -> Style {
    let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let measured =
        || rustix::termios::tcgetwinsize(stream).ok().map(|size| size.ws_col.into()).filter(|width| *width > 0);
    let width = set("COLUMNS").and_then(|columns| columns.parse().ok()).or_else(measured);
    let color = stream.is_terminal() && set("NO_COLOR").is_none() && set("TERM").as_deref() != Some("dumb");
    Style { width: width.unwrap_or(Style::default().width), color, ..Style::default() }
}

/// A reader that has gone away is no error, so that `shardiff … | head` keeps the verdict's status.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::new(Class::Resources, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn tell(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text.trim_end());
}

pub fn warn(notes: &[Note]) {
    for note in notes.iter().filter(|note| note.level == Level::Warning) {
        if logs_json() {
            tracing::warn!(code = note.code, "{}", note.text)
        } else {
            tell(&terminal::warning(note, style(&std::io::stderr())))
        }
    }
}

/// The warnings of a suite's tables. One that several have is told once.
pub fn warn_of<'a>(tables: impl Iterator<Item = (&'a str, &'a [Note])>) {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (table, notes) in tables {
        for note in notes.iter().filter(|note| note.level == Level::Warning) {
            all.entry((&note.code, &note.text, note.side)).or_default().push(table);
        }
    }
    for ((code, text, side), tables) in all {
        let noun = if tables.len() == 1 { "table" } else { "tables" };
        warn(&[Note::warning(code, side, format!("{noun} {}: {text}", some_of(&tables)))]);
    }
}

pub fn fail(error: &Error) -> Status {
    if logs_json() {
        tracing::error!(class = ?error.class(), hint = error.remedy, "{}", error.to_string());
    } else {
        tell(&terminal::error(error, style(&std::io::stderr())));
    }
    Status::Failure
}
