//! The suite file. It is a stored format: later releases read what this one does.

use crate::args::Selection;
use crate::args::settings::{Definition, Setting, Settings};
use sha2::{Digest, Sha256};
use shardiff_common::suite::ConfigRecord;
use shardiff_common::{Error, Result, Sides};
use shardiff_storage::is_local;
use shardiff_values::names;
use std::ops::Range;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

const TOP: [&str; 9] =
    ["source", "target", "namespace", "source-namespace", "target-namespace", "skip", "only", "defaults", "tables"];
/// The URLs of databases that are files.
const FILE_SCHEMES: [&str; 2] = ["sqlite://", "duckdb://"];

/// Its paths have been made relative to the working folder.
#[derive(Default)]
pub struct File {
    pub record: Option<ConfigRecord>,
    pub sides: Sides<Option<String>>,
    pub selection: Selection,
    pub defaults: Settings,
    pub sections: Vec<Section>,
}

/// `[tables.NAME]`.
pub struct Section {
    pub name: String,
    pub target: Option<String>,
    pub settings: Settings,
    /// The file and the line.
    pub place: String,
}

/// A location with its local path changed, if it has one.
pub fn with_path(location: &str, change: impl FnOnce(&Path) -> std::path::PathBuf) -> String {
    let scheme = FILE_SCHEMES.into_iter().find(|scheme| location.to_ascii_lowercase().starts_with(scheme));
    let (scheme, path) = location.split_at(scheme.map_or(0, str::len));
    match path.contains("://") || !is_local(path) || path == "-" || path.is_empty() {
        true => location.into(),
        false => format!("{scheme}{}", change(Path::new(path)).display()),
    }
}

impl File {
    /// What the file gives, as far as it is valid, and the first thing that is not: the outputs that it names must not
    /// keep an earlier run's verdict.
    pub fn read(path: &str) -> (Self, Result<()>) {
        let mut file = Self::default();
        let read =
            std::fs::read(path).map_err(|error| Error::input(error.to_string()).at(format_args!("--config {path}")));
        let read = read.and_then(|bytes| {
            file.record = Some(ConfigRecord { path: path.into(), sha256: hex::encode(Sha256::digest(&bytes)) });
            let text = String::from_utf8(bytes)
                .map_err(|_| Error::input("it is not UTF-8").hint("save it as UTF-8").at(path))?;
            Reader { path, text: text.trim_start_matches('\u{feff}'), faults: Vec::new() }.file(&mut file)
        });
        (file, read)
    }
}

type Key<'a> = Spanned<DeString<'a>>;

struct Reader<'a> {
    path: &'a str,
    text: &'a str,
    /// Each with where it is.
    faults: Vec<(usize, Error)>,
}

impl Reader<'_> {
    fn place(&self, span: Range<usize>) -> String {
        let line =
            self.text.as_bytes()[..span.start.min(self.text.len())].iter().filter(|byte| **byte == b'\n').count();
        format!("{}, line {}", self.path, line + 1)
    }

    fn keep<T>(&mut self, key: &Key, read: Result<T>) -> Option<T> {
        read.map_err(|error| self.faults.push((key.span().start, error.at(self.place(key.span()))))).ok()
    }

    fn located(&self, location: &str) -> String {
        with_path(location, |path| Path::new(self.path).parent().unwrap_or(Path::new("")).join(path))
    }

    fn file(mut self, file: &mut File) -> Result<()> {
        let top = DeTable::parse(self.text).map_err(|error| self.unparsed(&error))?;
        for (key, value) in top.get_ref() {
            let read = self.entry(file, key, value.get_ref());
            self.keep(key, read);
        }
        self.faults.into_iter().min_by_key(|(at, _)| *at).map_or(Ok(()), |(_, error)| Err(error))
    }

    /// The parser's own display quotes the line, which may hold a password.
    fn unparsed(&self, error: &toml::de::Error) -> Error {
        let span = error.span().unwrap_or_default();
        match (error.message().trim(), self.text.get(span.clone())) {
            ("duplicate key", Some(name)) => Error::input(format!("`{name}` is there already"))
                .hint("keep one section of each name, and one line for each setting in it"),
            (message, _) => Error::input(message).hint(
                r#"the file is TOML: write name = "value" with straight quotes, or 'value' if it has a backslash"#,
            ),
        }
        .at(self.place(span))
    }

    fn entry(&mut self, file: &mut File, key: &Key, value: &DeValue) -> Result<()> {
        let (name, chosen) = (&**key.get_ref(), &mut file.selection);
        match name {
            "source" => file.sides.source = Some(self.located(&text(name, value)?)),
            "target" => file.sides.target = Some(self.located(&text(name, value)?)),
            "namespace" => chosen.namespace = Some(text(name, value)?),
            "source-namespace" => chosen.source_namespace = Some(text(name, value)?),
            "target-namespace" => chosen.target_namespace = Some(text(name, value)?),
            "skip" => chosen.skip = texts(name, value)?,
            "only" => chosen.only = texts(name, value)?,
            "defaults" => file.defaults = self.settings(table(name, value)?, None),
            "tables" => {
                for (key, value) in table(name, value)? {
                    let (name, mut target) = (key.get_ref().to_string(), None);
                    let Some(own) = self.keep(key, table(&format!("tables.{name}"), value.get_ref())) else { continue };
                    let settings = self.settings(own, Some(&mut target));
                    file.sections.push(Section { name, target, settings, place: self.place(key.span()) });
                }
            }
            _ if Definition::of(name).is_some() && !value.is_table() => {
                return Err(unknown(name, &[]).hint("write it under [defaults]"));
            }
            _ => return Err(unknown(name, &TOP)),
        }
        Ok(())
    }

    /// A table's section has a `target`.
    fn settings(&mut self, table: &DeTable, mut target: Option<&mut Option<String>>) -> Settings {
        let mut settings = Settings::default();
        for (key, value) in table {
            let (name, value) = (&**key.get_ref(), value.get_ref());
            let read = match (Definition::of(name), &mut target) {
                (_, Some(target)) if name == "target" => text(name, value).map(|name| **target = Some(name)),
                (Some(known), Some(_)) if known.is_for_run() => {
                    Err(Error::input(format!("`{name}` is for the whole suite")).hint("write it under [defaults]"))
                }
                (Some(known), _) => self.setting(known, value).map(|setting| settings.insert(known, setting)),
                (None, _) if TOP.contains(&name) => Err(unknown(name, &[]).hint("write it above the first [section]")),
                (None, Some(_)) if value.is_table() => {
                    Err(unknown(name, &[]).hint("put a name that has a dot in quotes, as in [tables.\"a.b\"]"))
                }
                (None, _) => Err(unknown(name, &Vec::from_iter(Definition::all().map(Definition::name)))),
            };
            self.keep(key, read);
        }
        settings
    }

    fn setting(&self, known: Definition, value: &DeValue) -> Result<Setting> {
        let name = known.name();
        let mut values = match (known.is_flag(), value.as_bool()) {
            (true, Some(on)) => Vec::from_iter(on.then(String::new)),
            (true, None) => return Err(Error::input(format!("`{name}` must be true or false"))),
            _ if known.repeats() => texts(name, value)?,
            _ => vec![text(name, value)?],
        };
        values.iter_mut().filter(|_| known.is_path()).for_each(|path| *path = self.located(path));
        let (setting, mut alone) = (Setting { values, listed: value.is_array() }, Settings::default());
        alone.insert(known, setting.clone());
        alone.unbound_diff(Sides::new(|_| "-"))?.tables.inputs()?;
        Ok(setting)
    }
}

fn unknown(name: &str, known: &[&str]) -> Error {
    names::nearest(Error::input(format!("there is no setting `{name}` here")), name, known)
}

fn table<'a, 'i>(name: &str, value: &'a DeValue<'i>) -> Result<&'a DeTable<'i>> {
    let header = if name == "tables" { "tables.NAME" } else { name };
    value
        .as_table()
        .ok_or_else(|| Error::input(format!("`{name}` must be a section")).hint(format!("begin it with [{header}]")))
}

/// A number stays as it was written, so that no digit is lost.
fn text(name: &str, value: &DeValue) -> Result<String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str().into()),
        DeValue::Float(number) => Ok(number.as_str().into()),
        _ => Err(Error::input(format!("`{name}` cannot be this {}", value.type_str()))
            .hint("write a value as it would be typed after the option, in quotes")),
    }
}

fn texts(name: &str, value: &DeValue) -> Result<Vec<String>> {
    match value.as_array() {
        Some(items) => items.iter().map(|item| text(name, item.get_ref())).collect(),
        None => Ok(vec![text(name, value)?]),
    }
}

/// JSON's escapes are TOML's too.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

pub fn list(values: &[String]) -> String {
    format!("[{}]", Vec::from_iter(values.iter().map(|value| quoted(value))).join(", "))
}

pub fn header(table: &str) -> String {
    let is_bare = !table.is_empty() && table.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    format!("[tables.{}]", if is_bare { table.into() } else { quoted(table) })
}

/// The line that reads back as this setting.
pub fn line(known: Definition, values: &[String]) -> String {
    let value = match values {
        _ if known.is_flag() => (!values.is_empty()).to_string(),
        [value] if !known.repeats() || known.naming().is_none() => quoted(value),
        _ => list(values),
    };
    format!("{} = {value}", known.name())
}
