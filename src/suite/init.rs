//! `--init`: a suite file to edit, which compares what the command line would have. It never holds a password.

use super::plan::{Plan, Table};
use super::{Request, file, hints};
use crate::args::settings::{Definition, Settings};
use crate::args::without_secrets;
use crate::{Status, console};
use shardiff_common::{Error, Result, Side};
use shardiff_report::prose;
use shardiff_storage::absolute;
use shardiff_values::names;
use std::io::Write;
use std::path::Path;

/// Columns that a table's comment lists.
const COLUMNS: usize = 12;

const EXAMPLES: &str = r#"# Any long option of `shardiff diff`, for every table. One that names a column applies where that column is.
# ignore = ["_loaded_at"]
# normalize = ["trim"]"#;

pub fn refuse_existing(path: &str) -> Result<()> {
    match Path::new(path).exists() {
        true => Err(Error::input(format!("--init {path} exists")).hint("name another file, or remove it first")),
        false => Ok(()),
    }
}

pub fn write(path: &str, text: &str) -> Result<Status> {
    let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| Error::input(format!("cannot write --init {path}: {error}")))?;
    console::tell(&prose(&format!("wrote {path}: look it over, and then run `shardiff suite --config {path}`")));
    Ok(Status::Success)
}

pub fn text(request: &Request, plan: &Plan, path: &str) -> Result<String> {
    let whole = absolute(path)?;
    let folder = Path::new(&whole).parent().unwrap_or(Path::new("/"));
    let located = |location: &str| {
        let location = without_secrets([location.to_owned()]).concat();
        file::with_path(&location, |path| {
            let path = std::path::absolute(path).unwrap_or(path.into());
            path.strip_prefix(folder).ok().filter(|below| *below != Path::new("")).map_or(path.clone(), Into::into)
        })
    };
    let mut lines = vec!["# Run this with: shardiff suite --config FILE. Paths are relative to this file.".to_owned()];
    lines.push(
        "# Passwords belong in the environment, as SHARDIFF_SOURCE_PASSWORD and SHARDIFF_TARGET_PASSWORD.".into(),
    );
    lines.extend(Side::BOTH.map(|side| format!("{side} = {}", file::quoted(&located(&request.sides[side])))));
    let chosen = &request.selection;
    let namespaces =
        [("", &chosen.namespace), ("source-", &chosen.source_namespace), ("target-", &chosen.target_namespace)];
    lines.extend(
        namespaces
            .iter()
            .filter_map(|(side, name)| Some(format!("{side}namespace = {}", file::quoted(name.as_ref()?)))),
    );
    lines.push(if chosen.skip.is_empty() {
        r#"# skip = ["tmp_*"]"#.into()
    } else {
        format!("skip = {}", file::list(&chosen.skip))
    });
    lines.extend((!chosen.only.is_empty()).then(|| format!("only = {}", file::list(&chosen.only))));
    for side in Side::BOTH.into_iter().filter(|side| !plan.lone[*side].is_empty()) {
        let names = Vec::from_iter(plan.lone[side].iter().map(|member| member.name.clone()));
        lines.push(format!(
            "# Only in the {side}, which is a difference until they are skipped or paired: {}",
            prose(&file::list(&names))
        ));
    }
    lines.extend(["".into(), "[defaults]".into(), EXAMPLES.into()]);
    lines.extend(settings(&request.defaults, &located));
    for table in &plan.tables {
        lines.extend(["".into(), file::header(&table.members.source.name)]);
        let Table { members, own, .. } = table;
        if names::pair(&[&members.source.name], &[&members.target.name]).is_empty() {
            lines.push(format!("target = {}", file::quoted(&members.target.name)));
        }
        lines.extend(about(table).into_iter().chain(settings(own, &located)));
    }
    for hint in hints::renames(&plan.lone) {
        lines.push("".into());
        lines.extend([hint.text].iter().chain(&hint.lines).map(|line| format!("# {}", prose(line))));
    }
    Ok(lines.join("\n") + "\n")
}

/// Less what holds a secret.
fn settings(settings: &Settings, located: &dyn Fn(&str) -> String) -> Vec<String> {
    let line = |(known, values): (Definition, &[String])| {
        let is_public = |value: &&String| {
            let word = format!("--{}={value}", known.name());
            known.is_path() || without_secrets([word.clone()]) == [word]
        };
        let kept =
            values.iter().filter(is_public).map(|value| if known.is_path() { located(value) } else { value.clone() });
        let kept = Vec::from_iter(kept);
        (!kept.is_empty() || values.is_empty()).then(|| file::line(known, &kept))
    };
    settings.iter().filter_map(line).collect()
}

/// A table's columns and its key.
fn about(Table { survey, fitted, .. }: &Table) -> Vec<String> {
    let columns = match survey {
        Ok(survey) => &survey.columns.source,
        Err(error) => return vec![format!("# It cannot be read: {}", prose(&error.to_string()))],
    };
    let more = if columns.len() > COLUMNS { format!(" and {} more", columns.len() - COLUMNS) } else { String::new() };
    let mut lines = vec![format!("# {}{more}", prose(&columns[..columns.len().min(COLUMNS)].join(", ")))];
    let key = fitted.settings.get("key");
    if fitted.is_declared {
        lines.push(format!("key = {}", file::list(key)));
    } else if !fitted.settings.has("key") && fitted.settings.get("by-position").is_empty() {
        let likely = columns.iter().find(|name| name.to_lowercase().ends_with("id")).or(columns.first());
        let likely = prose(&file::list(&Vec::from_iter(likely.cloned())));
        lines.push(format!("# key = {likely}    # it declares none, so whole rows are compared"));
    }
    lines
}
