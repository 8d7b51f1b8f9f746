//! The one error type, which `proto/error.proto` defines. Its class decides whether a task is tried again. Its message
//! is kept in parts, so that what must be hidden is found by its role and not by its look.

#[rustfmt::skip]
#[allow(clippy::all)]
mod generated;

pub use generated::{Class, Error, Part, Role};
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message in the making, as in `place(path) + " is truncated"`. Plain text is words, which never name a table's file,
/// quote a cell or hold a credential.
#[derive(Clone, Debug, Default)]
pub struct Sentence(Vec<Part>);

fn part(role: Role, text: impl fmt::Display) -> Sentence {
    Sentence(vec![Part { role: role.into(), text: text.to_string() }])
}

pub fn words(text: impl fmt::Display) -> Sentence {
    part(Role::Words, text)
}

pub fn place(text: impl fmt::Display) -> Sentence {
    part(Role::Place, text)
}

pub fn column(name: &str) -> Sentence {
    part(Role::Column, name)
}

pub fn value(shown: &str) -> Sentence {
    part(Role::Value, shown)
}

impl<T: fmt::Display> From<T> for Sentence {
    fn from(text: T) -> Self {
        words(text)
    }
}

impl<T: Into<Sentence>> std::ops::Add<T> for Sentence {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl Error {
    pub fn new(class: Class, message: impl Into<Sentence>) -> Self {
        Self { class: class.into(), parts: message.into().0, remedy: None }
    }

    pub fn input(message: impl Into<Sentence>) -> Self {
        Self::new(Class::BadInput, message)
    }

    pub fn transient(message: impl Into<Sentence>) -> Self {
        Self::new(Class::Transient, message)
    }

    pub fn internal(message: impl Into<Sentence>) -> Self {
        Self::new(Class::Internal, message)
    }

    pub fn cancelled() -> Self {
        Self::new(Class::Cancelled, "the run was cancelled")
    }

    pub fn changed(what: impl fmt::Display) -> Self {
        Self::new(Class::InputChanged, place(what) + " changed during the run")
            .hint("run again when nothing writes to it, or compare a copy")
    }

    /// `what` (a row, page or row group) needs `bytes`, which the budget cannot give.
    pub fn too_large(what: impl Into<Sentence>, bytes: u64) -> Self {
        Self::new(
            Class::Resources,
            what.into() + format!(" needs {} MiB, more than the budget allows", bytes.div_ceil(1 << 20)),
        )
        .hint("raise --memory, lower --threads, or leave its largest column out with --ignore")
    }

    pub fn too_deep() -> Self {
        Self::input(format!("a value is nested more than {} levels deep, which is the limit", crate::limits::DEPTH))
            .hint("leave its column out with --ignore")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.remedy = Some(hint.into());
        self
    }

    /// Puts a place before the message.
    pub fn at(self, at: impl fmt::Display) -> Self {
        self.after(place(at))
    }

    pub fn in_column(self, name: &str) -> Self {
        self.after(words("column `") + column(name) + "`")
    }

    pub fn after(self, first: Sentence) -> Self {
        Self { parts: (first + ": " + Sentence(self.parts)).0, ..self }
    }

    /// Whether it names this file, or a place in it.
    pub fn is_at(&self, file: &str) -> bool {
        self.places().any(|place| place.starts_with(file))
    }

    pub fn places(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter(|part| part.role() == Role::Place).map(|part| &*part.text)
    }

    /// With each part of one role as `show` gives it.
    pub fn showing(mut self, role: Role, show: impl Fn(&str) -> String) -> Self {
        self.parts.iter_mut().filter(|part| part.role() == role).for_each(|part| part.text = show(&part.text));
        self
    }

    /// Whether the same command may succeed if it is run again.
    pub fn retryable(&self) -> bool {
        matches!(self.class(), Class::Transient | Class::InputChanged | Class::Cancelled)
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
        self.parts.iter().try_for_each(|part| f.write_str(&part.text))
    }
}

impl std::error::Error for Error {}

/// For arrays that we built ourselves. A reader gives its decoder's errors a place and a class instead.
impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::internal(error.to_string())
    }
}
