//! The commands and their options, as they are typed.

mod cluster;
mod fingerprint;
mod record;
pub mod settings;
mod sides;
mod suite;
mod units;
mod usage;

pub use cluster::{Cluster, Coordinator, Worker};
pub use fingerprint::{Fingerprint, is_taken};
pub use record::{recorded, typed, without_secrets};
pub use suite::{Selection, Suite};

use crate::{Status, console};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use shardiff_common::input::Input;
use shardiff_common::staged::MAX_BUCKETS;
use shardiff_common::{Error, Result, Sides};
use shardiff_coordinator::{Allowance, Comparison, Patience, SchemaMode};

/// Samples are held in the coordinator's memory. The manifest has no such limit.
const MAX_SAMPLES: usize = 10_000;

const ABOUT_TABLES: &str = "\
A table is a Parquet, ORC, Avro, Arrow, Excel, CSV or JSON file, a folder or a glob, or a Delta, Iceberg or Hudi \
folder, as a path or an s3://, gs://, az:// or https:// URL; or a database URL; or - for standard input.

Exit status: 0 same, 1 different, 2 could not compare.";

const EXAMPLES: &str = "\
Examples:
  shardiff diff before.csv after.parquet --key id
  shardiff diff s3://old/orders/ s3://new/orders/ -k region,id --html diff.html
  shardiff diff a.csv b.csv -k id --tolerance price=0.01 --normalize name=trim
  shardiff diff postgresql://db/shop lake/orders -k id --source-table orders";

const FIRST_STEPS: &str = "\
Examples:
  shardiff diff before.csv after.parquet --key id
  shardiff suite postgresql://db/shop s3://lake/shop --html audit.html

`shardiff COMMAND --help` lists a command's options.";

/// What a command does comes before what it takes.
const HELP: &str = "{about}\n\n{before-help}{usage-heading} {usage}\n\n{all-args}{after-help}";

/// An exact table diff in flat memory, on one machine or on a cluster
#[derive(Parser)]
#[command(name = "shardiff", version, max_term_width = 120, after_help = FIRST_STEPS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compare two tables on this machine
    #[command(help_template = HELP, before_help = ABOUT_TABLES, after_help = EXAMPLES)]
    Diff(Box<Diff>),
    /// Compare every table of a database or folder with its partner
    #[command(help_template = HELP, before_help = suite::ABOUT, after_help = suite::EXAMPLES)]
    Suite(Box<Suite>),
    /// Write a small file of hashes that can stand in for a table
    #[command(help_template = HELP, before_help = fingerprint::ABOUT, after_help = fingerprint::EXAMPLES)]
    Fingerprint(Box<Fingerprint>),
    /// Compare two tables with workers on other machines
    #[command(help_template = HELP, before_help = ABOUT_TABLES, after_help = cluster::EXAMPLES)]
    Coordinator(Box<Coordinator>),
    /// Work for a coordinator until its run ends
    #[command(after_help = cluster::EXAMPLES)]
    Worker(Worker),
    /// Compare only the columns and types of two tables
    #[command(help_template = HELP, before_help = ABOUT_TABLES)]
    Schema(Box<Schema>),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// What `diff` and `schema` share.
#[derive(Args)]
pub struct Tables {
    /// The table as it was
    source: String,
    /// The table as it is now
    target: String,

    /// Pair rows by these columns. Without a key, whole rows are compared as multisets
    #[arg(short, long, value_name = "A,B", help_heading = "What to compare")]
    key: Vec<String>,
    /// Compare only these columns, and the key
    #[arg(long, value_name = "A,B", help_heading = "What to compare")]
    columns: Vec<String>,
    /// Leave these columns out
    #[arg(long, value_name = "A,B", help_heading = "What to compare")]
    ignore: Vec<String>,
    /// Pair a renamed column. Other options use the source's name
    #[arg(long, value_name = "SOURCE=TARGET", help_heading = "What to compare")]
    map: Vec<String>,
    /// Also pair names that differ only in _, - and spaces
    #[arg(long, help_heading = "What to compare")]
    loose_names: bool,
    /// compatible: a lone column, or one of another kind, is a difference; strict: so is any other type; common: neither is
    #[arg(
        long,
        value_name = "MODE",
        default_value = "compatible",
        hide_possible_values = true,
        help_heading = "What to compare"
    )]
    schema: Mode,

    #[command(flatten)]
    sides: sides::SideOptions,

    /// Write the JSON report to a path or URL. - is standard output, in place of the text
    #[arg(long, value_name = "PATH", help_heading = "Outputs")]
    pub json: Option<String>,
    /// Exit 0 when the tables differ. Errors stay 2
    #[arg(long, help_heading = "Outputs")]
    pub exit_zero: bool,
    /// A storage setting for staging and the outputs
    #[arg(long, value_name = "K=V", value_parser = units::setting, help_heading = "Outputs")]
    pub staging_option: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Compatible,
    Strict,
    Common,
}

#[derive(Args)]
pub struct Schema {
    #[command(flatten)]
    pub tables: Tables,
    /// Show the two sides' Parquet footers too
    #[arg(long, help_heading = "Outputs")]
    pub physical: bool,
    #[command(flatten)]
    pub process: Process,
}

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    pub tables: Tables,

    /// Pair the nth row with the nth
    #[arg(long, conflicts_with = "key", help_heading = "What to compare")]
    by_position: bool,
    /// Compare only the rows that pass this SQL condition
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true, help_heading = "What to compare")]
    filter: Vec<String>,
    /// A further condition for the source's rows
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, help_heading = "What to compare")]
    source_where: Vec<String>,
    /// A further condition for the target's rows
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, help_heading = "What to compare")]
    target_where: Vec<String>,
    /// Exit 2 if a table has fewer rows than this, after the conditions
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "What to compare")]
    min_rows: Option<u64>,

    /// Allow numbers to differ by X, or times by X with a unit, such as 1ms
    #[arg(long, value_name = "[COL=]X", allow_negative_numbers = true, help_heading = "What counts as the same")]
    tolerance: Vec<String>,
    /// Allow numbers to differ by X times the source's value
    #[arg(long, value_name = "[COL=]X", allow_negative_numbers = true, help_heading = "What counts as the same")]
    rel_tolerance: Vec<String>,
    /// First apply trim, lower, nfc, collapse-spaces, empty-as-null, nan-as-null, round:N or unordered
    #[arg(long, value_name = "[COL=]OP,OP", help_heading = "What counts as the same")]
    normalize: Vec<String>,
    /// What the move was meant to do: times:X, round:N, cut:N, float32, float64, shift:+1h, round:UNIT, cut:UNIT or recode:JSON
    #[arg(long, value_name = "COL=OP", help_heading = "What counts as the same")]
    expect: Vec<String>,
    /// Exit 0 if no more rows than this differ
    #[arg(long, value_name = "N|P%", allow_hyphen_values = true, help_heading = "What counts as the same")]
    max_diffs: Option<Allowance>,
    /// Exit 2 if a key occurs twice in a table
    #[arg(long, requires = "key", help_heading = "What counts as the same")]
    unique_key: bool,
    /// Stop as soon as the tables are certain to differ
    #[arg(long, help_heading = "What counts as the same")]
    fail_fast: bool,

    /// Compare only the keys that this manifest, or any table with the key's columns, lists
    #[arg(long, value_name = "PATH", help_heading = "After the first run")]
    pub keys_from: Option<String>,
    /// Let the differences in this manifest pass, while their values stay as they were
    #[arg(long, value_name = "PATH", help_heading = "After the first run")]
    pub accept: Option<String>,
    /// Tell lag from loss: read the differing keys again for up to this long, such as 30s or 5min
    #[arg(long, value_name = "TIME", value_parser = units::patience, help_heading = "After the first run")]
    settle: Option<Patience>,
    /// Write the SQL that would make a target in a database equal the source. It is never run
    #[arg(long, value_name = "PATH", requires = "key", help_heading = "After the first run")]
    pub repair: Option<String>,

    /// Write the report as one page
    #[arg(long, value_name = "PATH", help_heading = "Outputs")]
    pub html: Option<String>,
    /// Write the report as Markdown, for a pull request or a job summary
    #[arg(long, value_name = "PATH", help_heading = "Outputs")]
    pub markdown: Option<String>,
    /// Write the report as JUnit XML, for CI
    #[arg(long, value_name = "PATH", help_heading = "Outputs")]
    pub junit: Option<String>,
    /// Head each report with this
    #[arg(long, value_name = "TEXT", help_heading = "Outputs")]
    pub title: Option<String>,
    /// Write every differing row as Parquet: one file if PATH ends in .parquet, else a folder
    #[arg(long, value_name = "PATH", help_heading = "Outputs")]
    pub manifest: Option<String>,
    /// Write the verdict and the counts, or the error, on one line
    #[arg(long, value_name = "PATH", help_heading = "Outputs")]
    pub summary: Option<String>,
    /// Rows to show for each status, up to 10,000. With 0 no value appears in a report [default: 10]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Outputs")]
    pub samples: Option<usize>,
    /// Compare these columns, but never show their values
    #[arg(long, value_name = "A,B", help_heading = "Outputs")]
    mask: Vec<String>,

    /// A folder or URL for data between stages [default for diff: memory, then TMPDIR]
    #[arg(long, value_name = "URL", help_heading = "Resources")]
    pub staging: Option<String>,
    /// Whether two tables of one PostgreSQL or DuckDB database are compared inside it
    #[arg(long, value_name = "WHEN", default_value = "auto", value_parser = ["auto", "never"], help_heading = "Resources")]
    in_database: String,
    /// How many ways rows are divided by key [default: from the input]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Resources")]
    buckets: Option<u32>,
    #[command(flatten)]
    pub process: Process,
}

/// What every process takes.
#[derive(Args)]
pub struct Process {
    /// Stay within this, such as 512MiB or 4GB [default: from the machine or container]
    #[arg(long, value_name = "SIZE", value_parser = units::memory, help_heading = "Resources")]
    pub memory: Option<usize>,
    /// Cores to use [default: all that the machine or container gives]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Resources")]
    pub threads: Option<u16>,

    /// Show no progress
    #[arg(short, long, help_heading = "Logging")]
    pub quiet: bool,
    /// error, warn, info or debug [default: warn, or info on a cluster]
    #[arg(long, value_name = "LEVEL", env = "SHARDIFF_LOG", help_heading = "Logging")]
    pub log_level: Option<tracing::Level>,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Logging")]
    pub log_format: LogFormat,
}

impl Process {
    pub fn start_log(&self, usual: tracing::Level) {
        let level = self.log_level.unwrap_or(if self.quiet { tracing::Level::WARN } else { usual });
        console::start_log(level, self.log_format == LogFormat::Json);
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// A usage error ends the process with status 2.
pub fn parse() -> Command {
    Cli::try_parse().unwrap_or_else(|error| usage::exit(&Cli::command(), error)).command
}

pub fn completions(shell: clap_complete::Shell) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "shardiff", &mut script);
    console::print(&String::from_utf8_lossy(&script)).map_or_else(|error| console::fail(&error), |()| Status::Success)
}

impl Tables {
    pub fn locations(&self) -> Sides<&str> {
        Sides { source: &self.source, target: &self.target }
    }

    pub fn inputs(&self) -> Result<Sides<Input>> {
        Sides::try_new(|side| self.sides.input(side, self.locations()[side]))
    }

    pub fn comparison(&self) -> Comparison {
        Comparison {
            keys: self.key.clone(),
            columns: self.columns.clone(),
            ignore: self.ignore.clone(),
            maps: self.map.clone(),
            loose_names: self.loose_names,
            schema: match self.schema {
                Mode::Compatible => SchemaMode::Compatible,
                Mode::Strict => SchemaMode::Strict,
                Mode::Common => SchemaMode::Common,
            },
            ..Comparison::default()
        }
    }
}

impl Diff {
    pub fn comparison(&self) -> Result<Comparison> {
        let tolerances = [("--tolerance", &self.tolerance), ("--rel-tolerance", &self.rel_tolerance)];
        if let Some((option, _)) = tolerances.iter().find(|(_, given)| !given.is_empty())
            && self.tables.key.is_empty()
            && !self.by_position
        {
            return Err(Error::input(format!("{option} needs rows to be paired"))
                .hint("add --key or --by-position, or round the values with --normalize round:N"));
        }
        Ok(Comparison {
            by_position: self.by_position,
            tolerances: self.tolerance.clone(),
            rel_tolerances: self.rel_tolerance.clone(),
            normalize: self.normalize.clone(),
            expect: self.expect.clone(),
            masks: self.mask.clone(),
            filters: self.filter.clone(),
            side_filters: Sides { source: self.source_where.clone(), target: self.target_where.clone() },
            min_rows: self.min_rows.unwrap_or(0),
            unique_key: self.unique_key,
            max_diffs: self.max_diffs.clone(),
            keys_from: self.keys_from.clone(),
            accept: self.accept.clone(),
            settle: self.settle.clone(),
            fail_fast: self.fail_fast,
            samples: self.samples.unwrap_or(10).min(MAX_SAMPLES),
            manifest: self.manifest.is_some() || self.repair.is_some(),
            repair: self.repair.is_some(),
            streamed: self.in_database == "never",
            ..self.tables.comparison()
        })
    }

    pub fn buckets(&self) -> Option<u32> {
        self.buckets.map(|buckets| buckets.min(MAX_BUCKETS))
    }
}
