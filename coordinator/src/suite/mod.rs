//! Many tables in one run: which of them pair, when each starts, and where their files go. Each is one more job.

mod folder;
mod lanes;
mod pairs;

pub use folder::{Folder, Kind, file_stem};
pub use lanes::Lanes;
pub use pairs::{Choice, Pair, Pairs, Section};
