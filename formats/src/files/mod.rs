//! What all file formats share: what a file's first bytes and its path say of it.

pub(crate) mod columns;
pub(crate) mod content;
pub mod folder;
mod part;
mod seeker;
pub(crate) mod side_files;

pub(crate) use content::unsupported;
pub use content::{Content, explain};
pub use part::{Part, add_partition_columns, each_part};
pub(crate) use seeker::Seeker;
