//! Signs that a file needs an option which is never assumed, because a wrong guess would change its values.

use super::detect::DELIMITERS;
use super::export::Export;
use crate::Advice;
use shardiff_common::input::{Dialect, Input};

/// The lines in which a delimiter is looked for.
const LINES: usize = 40;

pub fn of(head: &[u8], input: &Input) -> Option<Advice> {
    if input.dialect.is_some() || input.delimiter.is_some_and(|delimiter| !matches!(*delimiter, [1 | b'\t'])) {
        return None;
    }
    let dialect = dialect(head).filter(|_| input.escape.is_none()).map(Advice::Dialect);
    dialect.or_else(|| delimiter(head).filter(|_| input.delimiter.is_none()).map(Advice::Delimiter))
}

/// Ctrl-A is Hive's. Tabs are PostgreSQL's or MySQL's if there are backslashes, and that tool could have written each.
fn dialect(head: &[u8]) -> Option<Dialect> {
    let first = head.split(|byte| *byte == b'\n').next()?;
    let cells = || head.split(|byte| matches!(byte, b'\t' | b'\n'));
    if first.contains(&1) && !first.contains(&b'\t') && !first.contains(&0) {
        return Some(Dialect::Hive);
    }
    if !head.contains(&b'\\') || !first.contains(&b'\t') && !cells().any(|cell| cell == br"\N") {
        return None;
    }
    let writes = |dialect: Dialect| {
        let mut rest = head;
        while let Some(&next) = memchr::memchr(b'\\', rest).and_then(|at| {
            rest = &rest[at + 1..];
            rest.split_off_first()
        }) {
            let letter = Export::of(dialect).letters.iter().any(|(letter, _)| *letter == next);
            if !(letter || matches!(next, b'\\' | b'N') || (dialect == Dialect::Mysql && b"\t\n".contains(&next))) {
                return false;
            }
        }
        first.contains(&b'\t') || !first.iter().any(|byte| DELIMITERS.contains(byte))
    };
    // Where both could have, the spelling of a boolean may tell.
    let digits = cells().any(|cell| cell == b"0") && !cells().any(|cell| matches!(cell, b"t" | b"f"));
    let bare_return = head.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
    let mysql_first = bare_return || (digits && memchr::memmem::find(head, br"\\x").is_none());
    let order = if mysql_first { [Dialect::Mysql, Dialect::Postgres] } else { [Dialect::Postgres, Dialect::Mysql] };
    order.into_iter().find(|dialect| writes(*dialect))
}

/// Marks that part the first line's cells, that most lines have, and that detection does not try.
fn delimiter(head: &[u8]) -> Option<String> {
    let text = head.utf8_chunks().next()?.valid();
    let lines: Vec<_> = text.lines().filter(|line| !line.is_empty()).take(LINES).collect();
    let alone = |c: char| "~^§¦¬þ".contains(c) || c.is_ascii_control() && c != '\r';
    let is_mark = |c: char| alone(c) || "|;,:#@!*$".contains(c);
    let runs = || lines.iter().take(1).flat_map(|line| line.split(|c| !is_mark(c))).filter(|run| !run.is_empty());
    let shortest = runs().min_by_key(|run| run.len())?;
    let unusual = match shortest.as_bytes() {
        [byte] => alone(char::from(*byte)) && !DELIMITERS.contains(byte),
        _ => true,
    };
    let common = lines.iter().filter(|line| line.contains(shortest)).count() * 2 > lines.len();
    (unusual && common && runs().all(|run| run.split(shortest).all(str::is_empty))).then(|| shortest.to_owned())
}
