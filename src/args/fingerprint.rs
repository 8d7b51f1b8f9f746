//! The options of `fingerprint`: its own, and those of `diff` that read one side or choose what is compared.

use super::settings::{Definition, Settings};
use super::{Cluster, Selection};
use clap::{ArgMatches, Args, FromArgMatches};
use shardiff_common::fingerprint::{MOST_CAPACITY, USUAL_CAPACITY};

pub const ABOUT: &str = "\
A fingerprint holds the table's columns, its row count and hashes, and no cell's value. Either side of `diff` may be \
one. With SHARDIFF_FINGERPRINT_SECRET set, only those who know that secret can test a guess against it.";

pub const EXAMPLES: &str = "\
Examples:
  shardiff fingerprint postgresql://old/shop --table orders -k id -o orders.fp
  shardiff diff orders.fp s3://lake/orders
  shardiff fingerprint postgresql://old/shop --suite -o shop/
  shardiff suite shop/ s3://lake/shop";

#[derive(Args)]
pub struct Own {
    /// The table, as for `diff`; with --suite, a side of one
    #[arg(id = "location", value_name = "TABLE", required_unless_present = "config")]
    pub table: Option<String>,
    /// Where the fingerprint goes, as a path or URL; with --suite, a folder
    #[arg(short, long, value_name = "FILE")]
    pub output: String,
    /// How many differing rows it can count and find. Each takes 100 to 200 bytes
    #[arg(long, value_name = "N", default_value_t = USUAL_CAPACITY, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_CAPACITY)))]
    pub capacity: u32,
    /// Make NAME.fp for each table of a database or folder
    #[arg(long, help_heading = "Which tables")]
    pub suite: bool,
    /// The same, with the settings that a suite file has for its source
    #[arg(long, value_name = "FILE", help_heading = "Which tables")]
    pub config: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
}

pub struct Fingerprint {
    pub own: Own,
    pub settings: Settings,
    pub cluster: Option<Cluster>,
}

/// Whether `fingerprint` takes this option of `diff`. Hints write a side's options as `--source-X`.
pub fn is_taken(known: Definition) -> bool {
    match known.name() {
        "key" | "columns" | "ignore" | "where" | "normalize" | "json" | "staging" | "staging-option" => true,
        "memory" | "threads" | "quiet" | "log-level" | "log-format" => true,
        name => known.reads_a_side() && !name.starts_with("target-"),
    }
}

impl Args for Fingerprint {
    fn augment_args(command: clap::Command) -> clap::Command {
        let taken = Definition::all().filter(|known| is_taken(*known)).map(|known| match known.name() {
            _ if known.reads_a_side() => known.arg().help_heading("Reading the table"),
            "json" => known.arg().help("Write the row count and the file's SHA-256 as JSON. - is standard output"),
            "staging" => known.arg().help("With --listen: a folder or URL that every worker can reach"),
            _ => known.arg(),
        });
        Cluster::optional(Own::augment_args(command).args(taken.map(|arg| arg.display_order(None))))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Fingerprint {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (own, settings) = (Own::from_arg_matches(matches)?, Settings::typed(matches));
        Ok(Self { own, settings, cluster: Cluster::given(matches)? })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
