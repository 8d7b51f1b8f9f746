//! A command line that does not parse still names its outputs, and an earlier run's verdict must not stay in them.

use crate::outputs::{Named, Outputs};
use crate::{Status, console};
use clap::error::ContextValue;
use shardiff_common::input::Role;
use shardiff_common::{Error, Sides};
use shardiff_report::prose;
use shardiff_storage::Access;

/// Prints the help or the error. What an error quotes of the command line holds nothing that a terminal obeys.
pub fn exit(commands: &clap::Command, mut error: clap::Error) -> ! {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if !error.use_stderr() {
        error.exit()
    }
    for (kind, value) in error.context().map(|(kind, value)| (kind, value.clone())).collect::<Vec<_>>() {
        if let ContextValue::String(quoted) = value {
            error.insert(kind, ContextValue::String(prose(&quoted)));
        }
    }
    leave_error(commands, &words, &error);
    if words.iter().all(|word| prose(word) == *word) {
        error.exit()
    }
    // A tip, or the message of a value's parser, may quote the word again.
    console::tell(&error.render().to_string().split('\n').map(prose).collect::<Vec<_>>().join("\n"));
    Status::Failure.exit()
}

/// Does nothing unless both tables can be told apart from the options: `--json a.json b.json` may mean two tables.
fn leave_error(commands: &clap::Command, words: &[String], error: &clap::Error) -> Option<()> {
    let command = commands.find_subcommand(words.first()?)?;
    let (mut tables, mut options, mut rest) = (Vec::new(), Vec::new(), words[1..].iter().map(String::as_str));
    while let Some(word) = rest.next() {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let known = command.get_arguments().find(|known| {
            known.get_long().is_some_and(|long| name == format!("--{long}"))
                || known.get_short().is_some_and(|short| name == format!("-{short}"))
        });
        match known {
            Some(known) if known.get_action().takes_values() => options
                .extend(value.or_else(|| rest.next()).filter(|value| !value.starts_with("--")).map(|v| (name, v))),
            Some(_) => {}
            None if word == "-" || !word.starts_with('-') => tables.push(word),
            None if tables.len() < 2 => return None,
            None => {}
        }
    }
    let (&[source, target, ..], true) = (&tables[..], command.get_positionals().count() == 2) else { return None };
    let given = |name: &'static str| options.iter().filter(move |(known, _)| *known == name).map(|(_, value)| *value);
    let settings: Vec<_> = given("--staging-option").filter_map(|text| super::units::setting(text).ok()).collect();
    let [json, html, markdown, junit, summary, manifest, title] =
        ["--json", "--html", "--markdown", "--junit", "--summary", "--manifest", "--title"]
            .map(|name| given(name).next());
    let read = Vec::from_iter(["--keys-from", "--accept", "--config"].into_iter().flat_map(given).map(String::from));
    let named = Named {
        read: &read,
        json,
        html,
        markdown,
        junit,
        summary,
        manifest,
        title,
        repair: given("--repair").next(),
        ..Named::default()
    };
    let named = if command.get_name() == "suite" { named.for_suite() } else { named };
    let (outputs, _) = Outputs::prepare(Access::new(Role::Staging, &settings), named, Sides { source, target });
    outputs.leave(&self::error(error));
    Some(())
}

/// The first paragraph of what the parser says.
pub fn error(error: &clap::Error) -> Error {
    let text = error.render().to_string();
    let said = text.trim_start_matches("error: ").split("\n\n").take(1).flat_map(str::split_whitespace);
    Error::input(super::without_secrets(said.map(String::from)).join(" "))
}
