//! The command line. `main` only maps how a command ended to an exit status.

mod args;
mod cluster;
mod compare;
mod console;
mod fingerprint;
mod machine;
mod metrics;
mod outputs;
mod progress;
mod signals;
mod slack;
mod suite;

use args::Command;
use shardiff_common::{Class, Error};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A worker, or a journal, is accepted only from the same build.
const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("SOURCE_DIGEST"));

/// Only a verdict gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Success = 0,
    Different = 1,
    Failure = 2,
    /// What a shell reports for SIGTERM.
    Suspended = 143,
}

impl Status {
    /// Ends the process without freeing its memory piece by piece.
    pub fn exit(self) -> ! {
        std::process::exit(self as i32)
    }
}

fn main() {
    // SAFETY: no other thread exists yet, so none can be reading the environment.
    unsafe { shardiff_databases::prepare_environment() };
    // A caught panic becomes an error with a place. Its own text is for developers, and may quote a cell.
    std::panic::set_hook(Box::new(|panic| tracing::debug!(at = ?panic.location(), "a panic was caught")));
    let run = || {
        signals::hold()?;
        Ok(match args::parse() {
            Command::Diff(args) => compare::diff(*args),
            Command::Suite(args) => suite::suite(*args),
            Command::Fingerprint(args) => fingerprint::fingerprint(*args),
            Command::Coordinator(args) => cluster::coordinator(*args),
            Command::Worker(args) => cluster::worker(args),
            Command::Schema(args) => compare::schema(*args),
            Command::Completions { shell } => args::completions(shell),
        })
    };
    Error::catch(Class::Internal, run).unwrap_or_else(|error| console::fail(&error)).exit()
}
