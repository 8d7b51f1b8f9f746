//! The options that exist three times: `--X` for both tables, `--source-X` and `--target-X`.

use super::units;
use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches};
use shardiff_common::input::{Delimiter, Dialect, Empty, Format, Input};
use shardiff_common::{Error, Result, Side};

const HEADING: &str = "Reading the tables (each also as --source-X and --target-X)";

/// The name, the value's name if it takes one, and the help.
const OPTIONS: [(&str, Option<&str>, &str); 24] = [
    (
        "format",
        Some("FORMAT"),
        "parquet, orc, avro, arrow, xlsx, csv, tsv, json, delta, iceberg or hudi [default: detected]",
    ),
    (
        "type",
        Some("COL=TYPE"),
        "Read text as string, char, number[:grouped], boolean[:YES/NO], json, uuid, hex, base64, list, date[:STRFTIME], \
         timestamp[:STRFTIME] or epoch:s|ms|us|ns|excel",
    ),
    ("timezone", Some("[COL=]ZONE"), "The zone of times that have none [default: UTC]"),
    ("null", Some("TEXT"), "Another spelling of NULL in a CSV file"),
    ("empty", Some("null|string"), "What an unquoted empty cell is [default: null]"),
    ("dialect", Some("NAME"), "A database's own text format: postgres, mysql or hive"),
    ("delimiter", Some("TEXT"), "What parts a CSV file's cells [default: detected]"),
    ("quote", Some("CHAR|none"), "What encloses a cell [default: \"]"),
    ("escape", Some("CHAR"), "What protects a quote, a delimiter or a line end [default: detected]"),
    ("encoding", Some("NAME"), "Such as utf-8, utf-16 or windows-1252 [default: detected]"),
    ("decimal", Some("CHAR"), "The decimal mark [default: detected]"),
    ("skip-rows", Some("N"), "Lines before the header [default: detected]"),
    ("skip-footer", Some("N"), "Lines after the last row"),
    ("skip-empty-rows", None, "Leave out lines that have only delimiters"),
    ("exclude", Some("GLOB"), "Leave out a folder's files, by their path below it"),
    ("header", None, "The first row has the names"),
    ("no-header", None, "The first row is data. Names come from --names, or else from the other table"),
    ("names", Some("A,B"), "The columns' names"),
    ("version", Some("ID"), "A Delta version, an Iceberg snapshot id, branch or tag, or a Hudi instant"),
    ("table", Some("NAME"), "A database's or a catalog's table, or a workbook's sheet"),
    ("query", Some("SQL"), "A database query, in place of --table"),
    ("max-connections", Some("N"), "Keep no more connections to a database open, over all workers"),
    ("max-rows-per-second", Some("N"), "Read a database no faster, over all workers"),
    ("option", Some("K=V"), "A setting for storage, a catalog or a driver"),
];

pub struct SideOptions(ArgMatches);

impl Args for SideOptions {
    fn augment_args(command: clap::Command) -> clap::Command {
        let args = OPTIONS.into_iter().flat_map(|(name, value, help)| {
            ["", "source-", "target-"].map(|prefix| {
                let long = format!("{prefix}{name}");
                let arg = Arg::new(format!("side:{long}")).long(long).help(help).help_heading(HEADING);
                let arg = arg.hide(!prefix.is_empty());
                match value {
                    Some(value) => arg
                        .value_name(value)
                        .action(ArgAction::Append)
                        .allow_hyphen_values(matches!(name, "null" | "timezone" | "version" | "query")),
                    None => arg.action(ArgAction::SetTrue),
                }
            })
        });
        command.args(args)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SideOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

impl SideOptions {
    /// The values for both sides, then the side's own, so that the side's come last and win.
    fn all(&self, side: Side, name: &str) -> Vec<String> {
        [format!("side:{name}"), format!("side:{side}-{name}")]
            .iter()
            .filter_map(|id| self.0.get_many(id))
            .flatten()
            .cloned()
            .collect()
    }

    fn one<T>(&self, side: Side, name: &str, wanted: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let read = |text: String| {
            read(&text)
                .ok_or_else(|| Error::input(format!("--{name} cannot be `{text}`")).hint(format!("give {wanted}")))
        };
        self.all(side, name).pop().map(read).transpose()
    }

    fn flag(&self, prefix: &str, name: &str) -> bool {
        self.0.get_flag(&format!("side:{prefix}{name}"))
    }

    /// Whether the first row has the names, if the user said. The side's own word wins.
    fn header(&self, side: Side) -> Result<Option<bool>> {
        for prefix in [&format!("{side}-"), ""] {
            match ["header", "no-header"].map(|name| self.flag(prefix, name)) {
                [true, true] => {
                    return Err(Error::input(format!("--{prefix}header and --{prefix}no-header are both given"))
                        .hint("leave one out"));
                }
                [false, false] => {}
                [header, _] => return Ok(Some(header)),
            }
        }
        Ok(None)
    }

    pub fn input(&self, side: Side, location: &str) -> Result<Input> {
        const CHAR: &str = "one ASCII character, or `tab`";
        const COUNT: &str = "a whole number above 0";
        let last = |name| self.all(side, name).pop();
        let quote = |text: &str| if text == "none" { Some(None) } else { character(text).map(Some) };
        let own_names = self.0.get_many::<String>(&format!("side:{side}-names"));
        let names = own_names.or_else(|| self.0.get_many("side:names")).into_iter().flatten();
        let dialects = Dialect::ALL.map(|dialect| (dialect.name(), dialect));
        let dialect = self.one(side, "dialect", "postgres, mysql or hive", |text| choice(text, &dialects))?;
        let empties = [("null", Empty::Null), ("string", Empty::String)];
        let header = self.header(side)?;
        Ok(Input {
            location: location.into(),
            format: self.one(
                side,
                "format",
                "parquet, orc, avro, arrow, xlsx, csv, tsv, json, delta, iceberg or hudi",
                format,
            )?,
            dialect,
            delimiter: self.one(side, "delimiter", "`tab`, or up to 16 bytes with no line end", delimiter)?,
            quote: self.one(side, "quote", "one ASCII character, or `none`", quote)?,
            escape: self.one(side, "escape", CHAR, character)?,
            encoding: last("encoding"),
            decimal: self.one(side, "decimal", "a point or a comma", |text| {
                character(text).filter(|mark| b".,".contains(mark))
            })?,
            skip_rows: self.one(side, "skip-rows", "a number of lines", |text| text.parse().ok())?,
            skip_footer: self.one(side, "skip-footer", "a number of lines", |text| text.parse().ok())?,
            skip_empty_rows: ["", &format!("{side}-")].iter().any(|prefix| self.flag(prefix, "skip-empty-rows")),
            exclude: self.all(side, "exclude"),
            header: header == Some(true),
            no_header: !header.unwrap_or(dialect.is_none()),
            empty: self.one(side, "empty", "null or string", |text| choice(text, &empties))?,
            names: names.flat_map(|names| names.split(',')).map(String::from).collect(),
            nulls: self.all(side, "null"),
            version: last("version"),
            table: last("table"),
            query: last("query"),
            max_connections: self.one(side, "max-connections", COUNT, |text| text.parse().ok().filter(|n| *n > 0))?,
            max_rows_per_second: self
                .one(side, "max-rows-per-second", COUNT, |text| text.parse().ok().filter(|n| *n > 0))?,
            snapshot: None,
            options: self.all(side, "option").iter().flat_map(|text| units::setting(text)).collect(),
            types: self.all(side, "type"),
            timezones: self.all(side, "timezone"),
        })
    }
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(name, _)| text.eq_ignore_ascii_case(name)).map(|(_, choice)| *choice)
}

fn character(text: &str) -> Option<u8> {
    delimiter(text).filter(|text| text.len() == 1).map(|text| text[0])
}

/// `\t` and `\x1f` stand for the control characters that are hard to type.
fn delimiter(text: &str) -> Option<Delimiter> {
    let text = match text {
        "tab" => "\t".to_owned(),
        r"\001" | r"\u0001" => "\x01".to_owned(),
        _ => (1..32u8).fold(text.replace(r"\t", "\t"), |text, byte| {
            text.replace(&format!(r"\x{byte:02x}"), &char::from(byte).to_string())
        }),
    };
    Delimiter::new(text.as_bytes())
}

fn format(text: &str) -> Option<Format> {
    Some(match text.to_ascii_lowercase().as_str() {
        "parquet" => Format::Parquet,
        "orc" => Format::Orc,
        "avro" => Format::Avro,
        "arrow" | "ipc" | "feather" => Format::Arrow,
        "xlsx" | "excel" => Format::Xlsx,
        "csv" => Format::Csv,
        "tsv" => Format::Tsv,
        "json" | "jsonl" | "ndjson" => Format::Json,
        "delta" => Format::Delta,
        "iceberg" => Format::Iceberg,
        "hudi" => Format::Hudi,
        _ => return None,
    })
}
