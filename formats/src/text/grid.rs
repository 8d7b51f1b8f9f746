//! The rule for titles and headers, for rows that come from a sheet.

use super::csv;
use crate::Title;
use shardiff_common::input::Input;
use shardiff_common::{Result, Side};

#[derive(Default)]
pub struct Header {
    /// Its place among the lines.
    pub line: usize,
    pub title: Option<Title>,
    /// See [`crate::Description::header_like_a_row`].
    pub like_a_row: bool,
}

/// `lines` have commas between their cells, and no quotes. Those that the user skips are not among them.
pub fn header_of(lines: &[String], input: &Input, side: Side) -> Result<Header> {
    let text = lines.join("\n") + "\n";
    let skip_rows = input.skip_rows.map(|_| 0);
    let input = Input { delimiter: Some(b','.into()), skip_rows, no_header: input.no_header, ..Input::default() };
    let found = csv::detect(text.as_bytes(), 0, true, false, None, (&input, side)).map_err(|fault| fault.error)?;
    Ok(found.map_or_else(Header::default, |found| Header {
        line: text[..found.header_start].matches('\n').count(),
        title: found.title,
        like_a_row: found.like_a_row,
    }))
}
