//! Tests of the binary, in one program because linking is slow.

mod harness;
mod process;
mod protocol;
mod text;
