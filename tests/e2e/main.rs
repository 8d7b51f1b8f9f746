//! Tests of the binary, in one program because linking is slow.

mod expect;
mod fingerprints;
mod harness;
mod hints;
mod lines;
mod model;
mod notes;
mod parquet;
mod process;
mod protocol;
mod recheck;
mod scope;
mod spellings;
mod suite;
mod text;
mod walks;
