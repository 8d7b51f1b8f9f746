//! Stated limits. Past one, a run ends with exit 2. `docs/inputs.md` lists them for users.

/// Levels of nesting in a type or a document. The value rules recurse, so this bounds their stack.
pub const DEPTH: usize = 128;

/// Columns in a table.
pub const COLUMNS: usize = 100_000;

/// Bytes in one row of a text file. It also ends the search for the close of a stray quote.
pub const ROW_BYTES: usize = 256 << 20;

/// The largest exponent with which text is still a number. Exact arithmetic needs that many digits.
pub const EXPONENT: i32 = 9_999;
