//! Signals, taken by one thread that may then do anything. Having a handler, they also reach a process that is PID 1.

use shardiff_common::{Class, Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use std::sync::Mutex;

static HELD: Mutex<Option<Signals>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Terminate,
    /// Ctrl-C, or the terminal closing.
    Interrupt,
}

/// `nohup` ignores SIGHUP so that we do too. Where the system does not say, the signal is left as it is.
fn heeds_hangup() -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u128::from_str_radix(ignored.trim(), 16).ok()? & (1 << (SIGHUP - 1)) == 0)
}

/// Keeps the signals that come from now on for [`watch`].
pub fn hold() -> Result<()> {
    // With SIGXFSZ caught, passing a limit on file size is a failed write, like a full disk.
    let caught = [SIGTERM, SIGINT, SIGXFSZ].into_iter().chain((heeds_hangup() == Some(true)).then_some(SIGHUP));
    let signals =
        Signals::new(caught).map_err(|error| Error::new(Class::Resources, format!("cannot take signals: {error}")))?;
    *HELD.lock().expect("nothing panics while it holds the signals") = Some(signals);
    Ok(())
}

/// Calls `react` on a thread of its own when the first signal comes.
pub fn watch(react: impl FnOnce(Signal) + Send + 'static) {
    let Some(mut signals) = HELD.lock().ok().and_then(|mut held| held.take()) else { return };
    std::thread::spawn(move || {
        let signal = signals.forever().find(|signal| *signal != SIGXFSZ);
        react(if signal == Some(SIGTERM) { Signal::Terminate } else { Signal::Interrupt });
    });
}
