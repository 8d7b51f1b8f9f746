//! Users' text as Markdown that renders as that text. It must already be visible, and so on one line.
//!
//! Code spans do the work. A backslash would not do: GitHub finds mentions, links and emoji after it has removed them.

use crate::visible;

/// Characters of a sentence or a value. Markup can make that a few times more, which still leaves room for the rest.
const ROOM: usize = 1200;

fn clipped(text: &str) -> String {
    text.char_indices().nth(ROOM).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Backticks that `text` cannot close.
pub fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// A name or a value.
pub fn code(text: &str) -> String {
    let text = clipped(text);
    let edge = ['`', ' '];
    let (fence, pad) = (fence(&text, 1), if text.starts_with(edge) || text.ends_with(edge) { " " } else { "" });
    if text.is_empty() { text } else { format!("{fence}{pad}{text}{pad}{fence}") }
}

/// Whether no renderer gives a meaning to any of it, in the middle of a line.
fn is_plain(word: &str) -> bool {
    let between = |at: usize, fits: fn(char) -> bool| word[..at].ends_with(fits) && word[at + 1..].starts_with(fits);
    let harmless = |(at, c): (usize, char)| match c {
        '_' => between(at, char::is_alphanumeric),
        ':' => at + 1 == word.len() || between(at, |c| c.is_ascii_digit()),
        c => !c.is_ascii_punctuation() || ".,;()%+-=/'\"?".contains(c),
    };
    word.char_indices().all(harmless) && !word.to_lowercase().contains("www.")
}

/// A sentence, with each run of words that might be markup as code.
pub fn plain(text: &str) -> String {
    let text = clipped(text);
    let words: Vec<_> = text.split(' ').map(|word| (is_plain(word), word)).collect();
    let runs = words.chunk_by(|a, b| a.0 == b.0).map(|run| {
        let words = run.iter().map(|(_, word)| *word).collect::<Vec<_>>().join(" ");
        if run[0].0 { words } else { code(&words) }
    });
    runs.collect::<Vec<_>>().join(" ")
}

/// A note, a hint or an error, which quotes names between backticks.
pub fn sentence(text: &str) -> String {
    let parts = visible::quoted(&clipped(text))
        .into_iter()
        .map(|(quoted, part)| if quoted { code(&part) } else { plain(&part) });
    // Two spans that touch would be read as one run of backticks.
    parts.fold(String::new(), |all, part| {
        let gap = if all.ends_with('`') && part.starts_with('`') { " " } else { "" };
        all + gap + &part
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_might_be_markup_is_code() {
        for (text, written) in [
            ("Shop move, week 12: order_id at 08:46 (5%)", "Shop move, week 12: order_id at 08:46 (5%)"),
            ("Load <b>7</b> *now* for @ada", "Load `<b>7</b> *now*` for `@ada`"),
            ("see www.example.org, #1 or :tada:", "see `www.example.org, #1` or `:tada:`"),
            ("_a_ and `b` and c``", "`_a_` and `` `b` `` and ``` c`` ```"),
        ] {
            assert_eq!(plain(text), written);
        }
        assert_eq!(sentence("column `a b`*: gone"), "column `a b` `*:` gone");
    }
}
