//! The command line as the provenance keeps it.

use shardiff_common::report::MASK;
use shardiff_coordinator::{Mask, shell_quote};
use shardiff_storage::{is_secret, redact};

/// Names a folder of the caller's that will be gone after the run. The Python module keeps outputs and frames there.
const SCRATCH: &str = "SHARDIFF_SCRATCH";

/// This process's arguments as a report may show them, and a shell command that repeats the run.
pub fn typed(mask: &Mask) -> (Vec<String>, String) {
    recorded(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()), mask)
}

/// The same for any arguments.
pub fn recorded(words: impl Iterator<Item = String>, mask: &Mask) -> (Vec<String>, String) {
    let scratch = std::env::var(SCRATCH).ok().filter(|folder| !folder.is_empty());
    let (words, frames) = without_scratch(words, scratch.as_deref());
    let options = without_secrets(without_masked(words, mask));
    let mut command = runnable(&options).iter().fold("shardiff".to_owned(), |all, word| all + " " + &shell_quote(word));
    if !frames.is_empty() {
        command += &format!("  # once the data from Python is saved as {}", frames.join(" and "));
    }
    (options, command)
}

/// The arguments less the outputs in `folder`. A table there keeps its file's name, and is listed.
fn without_scratch(words: impl Iterator<Item = String>, folder: Option<&str>) -> (Vec<String>, Vec<String>) {
    let inside = |path: &str| Some(path.strip_prefix(folder?)?.strip_prefix('/')?.to_owned());
    let is_output =
        |word: &String| word.starts_with("--") && word.split_once('=').is_some_and(|(_, path)| inside(path).is_some());
    let words: Vec<_> = words.filter(|word| !is_output(word)).collect();
    let mut tables: Vec<_> = words.iter().filter_map(|word| inside(word)).collect();
    tables.dedup();
    (words.into_iter().map(|word| inside(&word).unwrap_or(word)).collect(), tables)
}

/// The arguments less the marks that stand for secrets, which would be taken for them and so hide the environment's.
fn runnable(options: &[String]) -> Vec<String> {
    let is_hidden = |setting: &str| setting.split_once('=').is_some_and(|(key, value)| value == MASK && is_secret(key));
    let bare = |url: &str| {
        let url = url.replacen(&format!(":{MASK}@"), "@", 1);
        let Some((place, query)) = url.split_once('?') else { return url };
        let kept = query.split('&').filter(|setting| !is_hidden(setting)).collect::<Vec<_>>().join("&");
        if kept.is_empty() { place.into() } else { format!("{place}?{kept}") }
    };
    let mut kept = Vec::<String>::new();
    for word in options {
        match word.split_once('=') {
            Some((option, setting)) if is_setting(option) && is_hidden(setting) => {}
            _ if is_hidden(word) && kept.pop_if(|option| is_setting(option) && !option.contains('=')).is_some() => {}
            _ if word.contains("://") && word.contains(MASK) && !word.starts_with('-') => kept.push(bare(word)),
            _ => kept.push(word.clone()),
        }
    }
    kept
}

fn is_setting(option: &str) -> bool {
    option.starts_with("--") && option.ends_with("option")
}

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
    let clean = |word: String| match word.split_once('=') {
        _ if std::mem::replace(&mut takes_setting, is_setting(&word) && !word.contains('=')) => setting(&word),
        Some((option, value)) if is_setting(option) => format!("{option}={}", setting(value)),
        Some((option, value)) if option.starts_with("--") => format!("{option}={}", location(value)),
        _ => location(&word),
    };
    words.into_iter().map(clean).collect()
}

/// The arguments, less the values that they give for masked columns.
fn without_masked(words: impl IntoIterator<Item = String>, mask: &Mask) -> Vec<String> {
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
    fn the_command_leaves_secrets_to_the_environment() {
        let typed = "diff postgresql://me:hush@db/shop?sslmode=require&password=hush mysql://db/shop?password=hush \
                     --source-option secret_access_key=hush --option=password=hush --option region=eu -k id";
        let kept = super::runnable(&super::without_secrets(typed.split_whitespace().map(String::from))).join(" ");
        assert_eq!(kept, "diff postgresql://me@db/shop?sslmode=require mysql://db/shop --option region=eu -k id");
    }

    #[test]
    fn no_secret_stays() {
        let typed = "diff postgresql://me:hush@db/shop https://host/a.csv?sig=hush --source-option secret_access_key=hush \
                     --option=password=hush --option=uri=me:hush@host --staging-option region=eu --json=https://me:hush@host/r.json -k id";
        let kept = super::without_secrets(typed.split_whitespace().map(String::from)).join(" ");
        assert!(!kept.contains("hush"), "{kept}");
        assert!(kept.contains("region=eu") && kept.ends_with("-k id"), "{kept}");
    }
}
