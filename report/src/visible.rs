//! Users' text as a person should see it: nothing hidden, nothing that a terminal obeys, and the change marked.

use std::ops::Range;
use unicode_width::UnicodeWidthChar;

/// A run of shown text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Piece {
    pub text: String,
    /// It is our sign for something (NULL, a space, a control character, a cut), and not the text itself.
    pub sign: bool,
    /// The other side has something else here.
    pub changed: bool,
}

impl Piece {
    pub fn sign(text: &str) -> Self {
        Self { text: text.into(), sign: true, changed: false }
    }
}

/// Whether `c` controls a terminal, reorders text, has no width, or passes for a space.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}' | '\u{e0000}'..='\u{e007f}')
}

/// Not `\n`: a newline that became a backslash and an `n` is a fault that the report must show.
fn spell(c: char) -> String {
    match c {
        '\n' => "<LF>".into(),
        '\r' => "<CR>".into(),
        '\t' => "<TAB>".into(),
        '\u{a0}' => "<NBSP>".into(),
        _ => format!("<U+{:04X}>", u32::from(c)),
    }
}

fn spelled(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            out += &spell(c);
        } else {
            out.push(c);
        }
    }
    out
}

/// A sentence or a path, with its hidden characters spelled out.
pub fn prose(text: &str) -> String {
    spelled(text, spell)
}

/// A sentence in parts, each with whether it stood between backticks.
pub fn quoted(text: &str) -> Vec<(bool, String)> {
    let text = prose(text);
    if text.matches('`').count() % 2 == 1 {
        return vec![(false, text)];
    }
    text.split('`').enumerate().map(|(n, part)| (n % 2 == 1, part.into())).collect()
}

/// A shell's words, whose hidden characters all stand between single quotes. Any POSIX shell reads the same words from
/// what is shown. A newline stays, since `$(…)` would drop it.
pub fn command(text: &str) -> String {
    let octal = |c: char| c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>();
    spelled(text, |c| if c == '\n' { c.into() } else { format!("'\"$(printf '{}')\"'", octal(c)) })
}

/// As [`command`], but on one line. A newline then needs bash, zsh or another shell that has `$'…'`.
pub fn option(text: &str) -> String {
    command(text).replace('\n', r"'$'\n''")
}

/// A line of TOML, whose hidden characters all stand in basic strings.
pub fn toml(line: &str) -> String {
    spelled(line, |c| format!("\\U{:08X}", u32::from(c)))
}

/// Terminal columns that `text` takes.
pub fn width(text: &str) -> usize {
    text.chars().map(char_width).sum()
}

pub fn char_width(c: char) -> usize {
    c.width().unwrap_or(0)
}

/// A name or a value as plain text, at most `room` columns wide.
pub fn plain(text: Option<&str>, room: usize) -> String {
    value(text, room).into_iter().map(|piece| piece.text).collect()
}

/// A value, at most `room` columns wide. None is NULL.
pub fn value(text: Option<&str>, room: usize) -> Vec<Piece> {
    excerpt(text, 0, 0..0, room)
}

/// Both sides of a change, each at most `room` columns wide and cut to the place where they differ.
pub fn change(source: Option<&str>, target: Option<&str>, room: usize) -> [Vec<Piece>; 2] {
    let (Some(s), Some(t)) = (source, target) else { return [value(source, room), value(target, room)] };
    let prefix = shared_bytes(s.chars(), t.chars());
    let suffix = shared_bytes(s[prefix..].chars().rev(), t[prefix..].chars().rev());
    let fits =
        |text: &str| glyphs(text, 0, 0..text.len()).take(room + 1).map(|g| width(&g.text)).sum::<usize>() <= room;
    let start = if s == t || (fits(s) && fits(t)) { 0 } else { lead_in(s, prefix, room / 3) };
    [s, t].map(|text| excerpt(Some(text), start, prefix..text.len() - suffix, room))
}

fn shared_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

/// Where to start, so that at most `room` columns come before the byte `at`.
fn lead_in(text: &str, at: usize, room: usize) -> usize {
    let (mut start, mut used) = (at, 0);
    for (index, c) in text[..at].char_indices().rev() {
        used += if is_hidden(c) { spell(c).len() } else { char_width(c).max(1) };
        if used > room {
            break;
        }
        start = index;
    }
    start
}

/// One piece for each character from the byte `start` on.
fn glyphs(text: &str, start: usize, changed: Range<usize>) -> impl Iterator<Item = Piece> {
    text[start..].char_indices().map(move |(offset, c)| {
        let at = start + offset;
        let changed = changed.contains(&at);
        let blank = |neighbour: Option<char>| neighbour.is_none_or(char::is_whitespace);
        // A loose accent or a variation selector can be all that parts two values which look alike.
        let modifier = changed && matches!(c, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}');
        if is_hidden(c) || modifier {
            Piece { text: spell(c), sign: true, changed }
        } else if c == ' ' && (blank(text[..at].chars().next_back()) || blank(text[at + 1..].chars().next())) {
            Piece { text: "␣".into(), sign: true, changed }
        } else {
            Piece { text: c.into(), sign: false, changed }
        }
    })
}

fn excerpt(text: Option<&str>, start: usize, changed: Range<usize>, room: usize) -> Vec<Piece> {
    let text = match text {
        None => return vec![Piece::sign("NULL")],
        Some("") => return vec![Piece::sign("\"\"")],
        // Without colour, these two would pass for the signs above.
        Some(text @ ("NULL" | "\"\"")) => return vec![Piece { text: format!("'{text}'"), ..Piece::default() }],
        Some(text) => text,
    };
    let mut shown = if start > 0 { vec![Piece::sign("…")] } else { Vec::new() };
    let mut used = shown.len();
    for glyph in glyphs(text, start, changed) {
        used += width(&glyph.text);
        shown.push(glyph);
        // Marks of no width must end too.
        if used > room || shown.len() > 4 * room {
            while let Some(last) = shown.pop() {
                used -= width(&last.text);
                if used < room {
                    break;
                }
            }
            shown.push(Piece::sign("…"));
            break;
        }
    }
    shown.dedup_by(|next, run| {
        let alike = (run.sign, run.changed) == (next.sign, next.changed);
        if alike {
            run.text += &next.text;
        }
        alike
    });
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(source: &str, target: &str, room: usize) -> [String; 2] {
        change(Some(source), Some(target), room).map(|pieces| {
            pieces.into_iter().map(|p| if p.changed { format!("[{}]", p.text) } else { p.text }).collect()
        })
    }

    #[test]
    fn nothing_hides() {
        for (text, shown) in [
            (None, "NULL"),
            (Some("NULL"), "'NULL'"),
            (Some(""), "\"\""),
            (Some("\"\""), "'\"\"'"),
            (Some(" a b  c "), "␣a b␣␣c␣"),
            (Some("a\r\n\\n\tb\u{a0}"), "a<CR><LF>\\n<TAB>b<NBSP>"),
            (Some("\u{1b}[0m\u{9b}\u{202e}\u{200b}"), "<U+001B>[0m<U+009B><U+202E><U+200B>"),
            (Some("नमस्ते 日本"), "नमस्ते 日本"),
        ] {
            assert_eq!(plain(text, 80), shown);
        }
    }

    #[test]
    fn the_change_is_marked() {
        assert_eq!(marked("12.50", "12.90", 20), ["12.[5]0", "12.[9]0"]);
        assert_eq!(marked("aa", "aaa", 20), ["aa", "aa[a]"]);
        assert_eq!(marked("Zoë", "ZoÃ«", 20), ["Zo[ë]", "Zo[Ã«]"]);
        assert_eq!(marked("caf\u{e9}", "cafe\u{301}", 20), ["caf[é]", "caf[e][<U+0301>]"]);
    }

    #[test]
    fn long_values_are_shown_where_they_differ() {
        let around = |middle| format!("{0}{middle}{0}", "abcdefghij".repeat(1000));
        assert_eq!(marked(&around("X"), &around("Y"), 12), ["…ghij[X]abcde…", "…ghij[Y]abcde…"]);
    }

    #[test]
    fn any_pair_fits_its_room() {
        let alphabet = ['a', 'b', ' ', '日', '\n', '\u{301}', '\u{202e}', 'é'];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut text = || (0..random.usize(..30)).map(|_| alphabet[random.usize(..8)]).collect::<String>();
            let (shared, source, target) = (text(), text(), text());
            let room = random.usize(4..40);
            for side in change(Some(&(shared.clone() + &source)), Some(&(shared + &target)), room) {
                assert!(side.iter().map(|piece| width(&piece.text)).sum::<usize>() <= room);
                assert!(!side.iter().any(|piece| piece.text.chars().any(is_hidden)));
            }
        }
    }
}
