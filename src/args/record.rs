//! The command line as the provenance keeps it.

use shardiff_common::report::MASK;
use shardiff_coordinator::Mask;
use shardiff_storage::{is_secret, redact};

fn location(word: &str) -> String {
    if shardiff_databases::is_url(word) { shardiff_databases::redact(word) } else { redact(word) }
}

fn setting(word: &str) -> String {
    match word.split_once('=') {
        Some((key, _)) if is_secret(key) => format!("{key}={MASK}"),
        // A driver's connection string has a form of its own, in which we cannot find the password.
        Some(("uri", value)) if !value.contains("://") => format!("uri={MASK}"),
        Some((key, value)) => format!("{key}={}", location(value)),
        None => word.to_owned(),
    }
}

/// The arguments, with every password, key and token taken out.
pub fn without_secrets(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut takes_setting = false;
    let clean = |word: String| {
        let is_setting = |option: &str| option.starts_with("--") && option.ends_with("option");
        match word.split_once('=') {
            _ if std::mem::replace(&mut takes_setting, is_setting(&word) && !word.contains('=')) => setting(&word),
            Some((option, value)) if is_setting(option) => format!("{option}={}", setting(value)),
            Some((option, value)) if option.starts_with("--") => format!("{option}={}", location(value)),
            _ => location(&word),
        }
    };
    words.into_iter().map(clean).collect()
}

/// The arguments, less the values that they give for masked columns.
pub fn without_masked(words: impl IntoIterator<Item = String>, mask: &Mask) -> Vec<String> {
    let mut before = String::new();
    let clean = |word: String| {
        let own = word.strip_prefix("--").and_then(|option| option.split_once('='));
        let word = own.map_or(word.clone(), |(name, value)| format!("--{name}={}", mask.option(name, value)));
        let before = std::mem::replace(&mut before, word.clone());
        mask.option(before.strip_prefix("--").unwrap_or_default(), &word)
    };
    words.into_iter().map(clean).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_secret_stays() {
        let typed = "diff postgresql://me:hush@db/shop https://host/a.csv?sig=hush --source-option secret_access_key=hush \
                     --option=password=hush --option=uri=me:hush@host --staging-option region=eu --json=https://me:hush@host/r.json -k id";
        let kept = super::without_secrets(typed.split_whitespace().map(String::from)).join(" ");
        assert!(!kept.contains("hush"), "{kept}");
        assert!(kept.contains("region=eu") && kept.ends_with("-k id"), "{kept}");
    }
}
