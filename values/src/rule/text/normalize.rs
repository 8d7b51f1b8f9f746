//! The steps of `--normalize` that act on strings.

use crate::rule::Step;
use std::borrow::Cow;
use unicode_normalization::UnicodeNormalization;

/// Without its outer white space, Unicode's included.
pub fn trim(text: &[u8]) -> &[u8] {
    if text.first().zip(text.last()).is_some_and(|(first, last)| first.is_ascii_graphic() && last.is_ascii_graphic()) {
        return text;
    }
    std::str::from_utf8(text).map_or(text.trim_ascii(), |text| text.trim().as_bytes())
}

pub fn lower(text: &[u8]) -> Vec<u8> {
    std::str::from_utf8(text).map_or_else(|_| text.to_ascii_lowercase(), |text| text.to_lowercase().into_bytes())
}

/// Applies the steps that act on strings, in order. None is NULL.
pub fn normalize<'a>(mut text: Cow<'a, [u8]>, steps: &[Step]) -> Option<Cow<'a, [u8]>> {
    for step in steps {
        text = match (step, text) {
            (Step::Trim, Cow::Borrowed(text)) => trim(text).into(),
            (Step::Trim, Cow::Owned(text)) => trim(&text).to_vec().into(),
            (Step::Lower, text) => lower(&text).into(),
            (Step::Nfc, text) if !text.is_ascii() => match std::str::from_utf8(&text) {
                Ok(letters) => letters.nfc().collect::<String>().into_bytes().into(),
                Err(_) => text,
            },
            (Step::CollapseSpaces, text) => {
                let mut spaced: Vec<u8> =
                    text.iter().map(|&b| if b.is_ascii_whitespace() { b' ' } else { b }).collect();
                spaced.dedup_by(|a, b| *a == b' ' && *b == b' ');
                spaced.into()
            }
            (Step::EmptyAsNull, text) if text.is_empty() => return None,
            (_, text) => text,
        };
    }
    Some(text)
}
