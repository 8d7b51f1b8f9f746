//! From a format's metadata to one version's files, each with its deletes. Delta's kernel does this for `delta`.

pub mod hudi;
pub mod iceberg;
