//! SQL as it may be shown: without the values that it gives for masked columns.

use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

/// It is a literal, so a condition that parsed still does.
const HIDDEN: &str = "'***'";

/// A condition, less the literals of each comparison that names a masked column.
pub fn conceal_condition(text: &str, is_masked: &dyn Fn(&str) -> bool) -> String {
    let mut in_between = false;
    let ends_comparison = |token: &Token| match keyword(token) {
        Keyword::BETWEEN => {
            in_between = true;
            false
        }
        Keyword::AND | Keyword::OR => !std::mem::take(&mut in_between),
        _ => false,
    };
    conceal(text, is_masked, ends_comparison)
}

/// A query, less all of its literals if it names a masked column anywhere.
pub fn conceal_query(text: &str, is_masked: &dyn Fn(&str) -> bool) -> String {
    conceal(text, is_masked, |_| false)
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn conceal(text: &str, is_masked: &dyn Fn(&str) -> bool, ends_part: impl FnMut(&Token) -> bool) -> String {
    let Ok(tokens) = Tokenizer::new(&GenericDialect, text).with_unescape(false).tokenize() else {
        let hides = is_masked(text) || text.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_masked);
        return if hides { "***" } else { text }.into();
    };
    let (mut shown, mut changed) = (String::new(), false);
    for part in tokens.split_inclusive(ends_part) {
        let hides = part.iter().any(|token| matches!(token, Token::Word(word) if is_masked(&word.value)));
        changed |= hides;
        for token in part {
            match token {
                _ if !hides => shown += &token.to_string(),
                Token::Minus | Token::Plus => {}
                _ if may_be_a_value(token, is_masked) => shown += HIDDEN,
                _ => shown += &token.to_string(),
            }
        }
    }
    if changed { shown } else { text.into() }
}

fn may_be_a_value(token: &Token, is_masked: &dyn Fn(&str) -> bool) -> bool {
    match token {
        // A string in double quotes is a common slip.
        Token::Word(word) => {
            matches!(word.keyword, Keyword::TRUE | Keyword::FALSE)
                || (word.quote_style == Some('"') && !is_masked(&word.value))
        }
        Token::Whitespace(Whitespace::Space | Whitespace::Newline | Whitespace::Tab) => false,
        _ => token.to_string().chars().any(|c| c.is_alphanumeric() || "'\"$".contains(c)),
    }
}
