//! The value rules, for a table whose partner is not known yet.
//!
//! A [`Rule`](crate::rule::Rule) reads a cell according to both sides' types. A fingerprint has only its own, so its
//! cells are read as they would be against a column just like theirs, and a [`Form`] turns the result into bytes. It also
//! keeps which sorts of value it has [`Seen`]. When the partner is known, [`fit`] tells from those whether the two
//! tables' own rule would have given the same answers.
//!
//! The bytes, the sorts and a [`Column`]'s words are part of a stored format. See `docs/fingerprint-format.md`.

mod bytes;
mod column;
mod fit;
mod form;
mod seen;
#[cfg(test)]
mod tests;

pub use bytes::{Cells, LONGEST};
pub use column::Column;
pub use fit::{Misfit, Stored};
pub use form::{Form, name_order};
pub use seen::Seen;
