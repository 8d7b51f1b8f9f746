//! Telling the user what was detected.

use super::encoding::Charset;
use super::footer::Count;
use super::head::{Head, Kind};
use crate::Opening;
use shardiff_common::report::Note;

/// One note for each thing that some parts have. What the user gave, and what is usual, is not noted.
pub fn of_heads<'a>(opening: &Opening, heads: impl Iterator<Item = (&'a str, &'a Head)>) -> Vec<Note> {
    let mut seen: Vec<((&str, String), &str, usize)> = Vec::new();
    let mut parts = 0;
    for (name, head) in heads {
        parts += 1;
        for finding in findings(opening, head) {
            match seen.iter_mut().find(|(known, ..)| *known == finding) {
                Some((.., count)) => *count += 1,
                None => seen.push((finding, name, 1)),
            }
        }
    }
    let note = |((code, text), first, count): ((&str, String), &str, usize)| {
        let note = |start: String| Note::new(code, opening.side, start);
        match count {
            _ if count == parts => note(text),
            1 => note("in ".into()).file(first, &format!(", {text}")),
            _ => note(format!("in {count} of {parts} files (")).file(first, &format!(" is one), {text}")),
        }
    };
    seen.into_iter().map(note).collect()
}

fn findings(opening: &Opening, head: &Head) -> Vec<(&'static str, String)> {
    let Opening { input, side, .. } = opening;
    let mut findings = Vec::new();
    if let Charset::Other(name) = &head.coding.charset
        && (input.encoding.is_none() || head.bom)
    {
        let doubt = if head.bom { String::new() } else { format!("; --{side}-encoding names another") };
        findings.push(("encoding", format!("the text was read as {name}{doubt}")));
    }
    if head.bom {
        findings.push(("bom", "a byte-order mark was skipped".to_owned()));
    }
    let Kind::Csv(found) = &head.kind else { return findings };
    let dialect = found.dialect;
    let detected = input.dialect.is_none();
    if detected && input.delimiter.is_none() && found.width > 1 && (*dialect.delimiter != *b"," || dialect.spaced) {
        let space =
            if dialect.spaced { format!(" and a space; --{side}-delimiter keeps the space") } else { String::new() };
        findings.push(("delimiter", format!("the delimiter is `{}`{space}", dialect.delimiter.escape_ascii())));
    }
    if let Some(line_end) = head.line_end {
        findings.push(("line_ends", format!("lines end with {line_end}")));
    }
    if detected && input.escape.is_none() && dialect.escape.is_some() {
        findings.push(("escape", "a backslash escapes a quote".to_owned()));
    }
    if head.title_lines > 0 {
        let line = head.title_lines + 1;
        findings
            .push(("title_rows", format!("the header is on line {line}, below a title; --{side}-skip-rows moves it")));
    }
    if let Count::Found(_) = head.footer.count {
        findings.push(("footer", "the last line counts the rows, and is not one".to_owned()));
    }
    if head.rule {
        findings.push(("header_rule", "the dashes under the header are not a row".to_owned()));
    }
    if dialect.all_quoted {
        findings.push(("all_quoted", "every cell is quoted, so \"\" is NULL".to_owned()));
    }
    if !input.no_header && found.names.len() < found.width {
        findings.push((
            "trailing_delimiter",
            "empty columns with no name at the end of each line were left out".to_owned(),
        ));
    }
    if found.names.iter().any(|name| name.trim().is_empty()) {
        findings.push(("unnamed_column", "a column with no name is called by its position, such as `c1`".to_owned()));
    }
    findings
}
