//! From the arrays that a library or a driver gives, to the one layout of each of our types.

mod adopt;
mod convert;
pub(crate) mod union;

pub use adopt::{Unions, adopt, bytes, type_of};
pub(crate) use convert::{convert, rebase};
