//! The options of `suite`. Those of `diff` are among them, as every table's defaults.

use super::Cluster;
use super::settings::{self, Settings};
use clap::{ArgMatches, Args, FromArgMatches};

pub const ABOUT: &str = "\
A side is a database, a folder or bucket whose every file or folder is a table, or an Iceberg REST catalog. \
The options of `diff` are each table's defaults.

Exit status: 0 same, 1 different, 2 some table could not be compared.";

pub const EXAMPLES: &str = "\
Examples:
  shardiff suite postgresql://db/shop s3://lake/shop --html audit.html
  shardiff suite old/ new/ --key id --skip 'tmp_*' --manifest rows/
  shardiff suite postgresql://db/shop s3://lake/shop --init shop.toml
  shardiff suite --config shop.toml";

const HEADING: &str = "Which tables";

/// What a suite file holds at its top, beside the two sides.
#[derive(Args, Clone, Default, PartialEq)]
pub struct Selection {
    /// Leave out the tables with such names
    #[arg(long, value_name = "GLOB", help_heading = HEADING)]
    pub skip: Vec<String>,
    /// Compare only the tables with such names
    #[arg(long, value_name = "GLOB", help_heading = HEADING)]
    pub only: Vec<String>,
    /// A database's schema or a catalog's namespace; also as --source-namespace and --target-namespace
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub namespace: Option<String>,
    #[arg(long, value_name = "NAME", hide = true)]
    pub source_namespace: Option<String>,
    #[arg(long, value_name = "NAME", hide = true)]
    pub target_namespace: Option<String>,
}

impl Selection {
    /// As the command line overrides a file.
    pub fn over(self, under: Self) -> Self {
        let list = |over: Vec<String>, under| if over.is_empty() { under } else { over };
        let own = |own: Option<String>, under: Option<String>| own.or(under.filter(|_| self.namespace.is_none()));
        Self {
            source_namespace: own(self.source_namespace, under.source_namespace),
            target_namespace: own(self.target_namespace, under.target_namespace),
            namespace: self.namespace.or(under.namespace),
            skip: list(self.skip, under.skip),
            only: list(self.only, under.only),
        }
    }
}

#[derive(Args)]
pub struct Own {
    /// Read the sides, the defaults and each table's settings from a TOML file
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub config: Option<String>,
    /// Write such a file from the tables that are found, and compare nothing
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub init: Option<String>,
    /// Print the JSON Schema of such files, for an editor
    #[arg(long, exclusive = true, help_heading = HEADING)]
    pub file_schema: bool,
    #[command(flatten)]
    pub selection: Selection,
}

pub struct Suite {
    /// The source and the target.
    pub sides: Option<(String, String)>,
    pub own: Own,
    pub defaults: Settings,
    pub cluster: Option<Cluster>,
}

impl Args for Suite {
    fn augment_args(command: clap::Command) -> clap::Command {
        let command = Cluster::optional(settings::unbound(Own::augment_args(command)));
        command.mut_args(|arg| match arg.get_id().as_str() {
            "source" => arg
                .required(false)
                .required_unless_present_any(["config", "file_schema"])
                .help("The tables as they were"),
            "target" => arg.required(false).help("The tables as they are now"),
            "manifest" => arg.value_name("FOLDER").help("Write every differing row, as NAME.parquet for each table"),
            "repair" => arg
                .value_name("FOLDER")
                .help("Write the SQL that would mend each table of a target in a database, as NAME.sql"),
            "keys_from" => arg.value_name("FOLDER").help("Compare only the keys that these manifests list"),
            "accept" => arg.value_name("FOLDER").help("Let the differences in these manifests pass"),
            "side:table" | "side:query" => arg.hide(true),
            _ => arg,
        })
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Suite {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let word = |id| matches.get_one::<String>(id).cloned();
        if word("source").is_some() && word("target").is_none() {
            let text = "a suite takes both SOURCE and TARGET, or its file as --config FILE";
            return Err(clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, text));
        }
        Ok(Self {
            sides: word("source").zip(word("target")),
            own: Own::from_arg_matches(matches)?,
            defaults: Settings::typed(matches),
            cluster: Cluster::given(matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
