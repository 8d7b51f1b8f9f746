//! The two stages that differ when a fingerprint is made, or is a side. The others read rows again as usual.

pub mod find;
pub mod scan;
