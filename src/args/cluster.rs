//! The options of a cluster's two roles.

use super::{Diff, Process, units};
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;

pub const EXAMPLES: &str = "\
Example:
  export SHARDIFF_TOKEN=$(openssl rand -hex 16)    # the same for every process
  shardiff coordinator s3://old/orders/ s3://new/orders/ -k id \\
    --listen 0.0.0.0:7311 --staging s3://scratch/
  shardiff worker --coordinator http://HOST:7311   # on each machine";

#[derive(Args)]
pub struct Coordinator {
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub diff: Diff,
}

/// What makes a command a coordinator.
#[derive(Args)]
pub struct Cluster {
    /// Where workers dial in. `:PORT` is every address, of IPv4 and IPv6
    #[arg(long, value_name = "HOST:PORT", help_heading = "Cluster")]
    pub listen: String,
    /// Keep a journal, so that a coordinator started again with this ID goes on. SIGTERM then only suspends
    #[arg(long, value_name = "ID", value_parser = run_id, help_heading = "Cluster")]
    pub run_id: Option<String>,
    /// Give up after this long with no worker
    #[arg(long, value_name = "TIME", default_value = "10min", value_parser = units::duration, help_heading = "Cluster")]
    pub worker_timeout: Duration,
    /// Give a worker's tasks to others when it has been silent for this long
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = units::duration, help_heading = "Cluster")]
    pub lease: Duration,
    /// Listen beyond loopback although SHARDIFF_TOKEN is not set
    #[arg(long, help_heading = "Cluster")]
    pub insecure: bool,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "PATH", requires = "tls_key", help_heading = "Cluster")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "PATH", requires = "tls_cert", help_heading = "Cluster")]
    pub tls_key: Option<PathBuf>,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, value_name = "HOST:PORT", help_heading = "Cluster")]
    pub metrics_listen: Option<String>,
}

impl Cluster {
    /// Adds these options to a command that is a coordinator only if it is told where to listen.
    pub(super) fn optional(command: clap::Command) -> clap::Command {
        let own = Self::augment_args(clap::Command::new("cluster"));
        Self::augment_args(command).mut_args(|arg| match arg.get_id().as_str() {
            "listen" => arg.required(false).help("Be a coordinator, whose workers dial in here"),
            _ if own.get_arguments().any(|known| known.get_id() == arg.get_id()) => arg.requires("listen"),
            _ => arg,
        })
    }

    pub(super) fn given(matches: &clap::ArgMatches) -> Result<Option<Self>, clap::Error> {
        matches.contains_id("listen").then(|| clap::FromArgMatches::from_arg_matches(matches)).transpose()
    }
}

#[derive(Args)]
pub struct Worker {
    /// http://HOST:PORT, or https:// if the coordinator serves TLS
    #[arg(long, value_name = "URL", help_heading = "Cluster")]
    pub coordinator: String,
    /// Exit 2 after this long with no coordinator
    #[arg(long, value_name = "TIME", default_value = "5min", value_parser = units::duration, help_heading = "Cluster")]
    pub connect_timeout: Duration,
    /// Trust this PEM certificate authority, and not the system's
    #[arg(long, value_name = "PATH", help_heading = "Cluster")]
    pub tls_ca: Option<PathBuf>,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, value_name = "HOST:PORT", help_heading = "Cluster")]
    pub metrics_listen: Option<String>,
    #[command(flatten)]
    pub process: Process,
}

/// It becomes a folder's name, and that folder is removed.
fn run_id(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:+".contains(&byte));
    if plain && (1..=200).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("use up to 200 letters, digits and - _ . : +")
    }
}
