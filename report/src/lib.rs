//! Results out: a report as terminal text, JSON, a page, Markdown or JUnit's XML. Internal to shardiff: any release may
//! change it.
//!
//! Nothing here does I/O or hides a value: masking and `--samples 0` are applied before a report is built. The outputs
//! share their sentences (`words`), their order (`findings`, and `overview` for a suite) and their way of showing a
//! value (`visible`).

mod findings;
pub mod fingerprint;
#[cfg(test)]
mod fixture;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
mod overview;
mod summary;
pub mod terminal;
mod visible;
mod words;

pub use summary::{report as summary, suite as suite_summary};
pub use visible::prose;
