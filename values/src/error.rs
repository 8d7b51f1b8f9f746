//! The one error type. Its class survives the wire, and decides whether a task is tried again.

use serde::{Deserialize, Serialize};
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, by what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// A file, an option or a credential must be fixed.
    BadInput,
    /// An input is no longer what was planned.
    InputChanged,
    /// The network or a server failed, and may not fail next time.
    Transient,
    /// Memory or disk ran out.
    Resources,
    /// A signal, or the end of the run, stopped the work.
    Cancelled,
    /// A fault of ours, or damage to staged data.
    Internal,
}

/// A message names the file and the place, and never quotes a cell or a credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub class: Class,
    pub message: String,
    /// The remedy.
    pub hint: Option<String>,
}

impl Error {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, message: message.into(), hint: None }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Class::BadInput, message)
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Class::Transient, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Class::Internal, message)
    }

    pub fn cancelled() -> Self {
        Self::new(Class::Cancelled, "the run was cancelled")
    }

    pub fn changed(what: impl fmt::Display) -> Self {
        Self::new(Class::InputChanged, format!("{what} changed during the run"))
            .hint("run again when nothing writes to it, or compare a copy")
    }

    /// `what` (a row, page or row group) needs `bytes`, which the budget cannot give.
    pub fn too_large(what: impl fmt::Display, bytes: u64) -> Self {
        Self::new(
            Class::Resources,
            format!("{what} needs {} MiB, more than the budget allows", bytes.div_ceil(1 << 20)),
        )
        .hint("raise --memory, lower --threads, or leave its largest column out with --ignore")
    }

    pub fn too_deep() -> Self {
        Self::input(format!("a value is nested more than {} levels deep, which is the limit", crate::limits::DEPTH))
            .hint("leave its column out with --ignore")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts the place before the message.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Whether the same command may succeed if it is run again.
    pub fn retryable(&self) -> bool {
        matches!(self.class, Class::Transient | Class::InputChanged | Class::Cancelled)
    }

    /// Runs `work`, and turns a panic (decoders panic on some corrupt files) into an error of `class`.
    pub fn catch<T>(class: Class, work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
            Err(match class {
                Class::BadInput => Self::input("the data cannot be decoded").hint("it is damaged: write it again"),
                _ => Self::new(class, "shardiff failed unexpectedly")
                    .hint("please report this, with the log of a run with --log-level debug"),
            })
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// For arrays that we built ourselves. A reader gives its decoder's errors a place and a class instead.
impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::internal(error.to_string())
    }
}
