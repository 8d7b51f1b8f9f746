//! AWS profiles, which the store's client does not read.
//!
//! Keys and web identities are read from the files. Single sign-on and assumed roles are left to the AWS command
//! line, which prints credentials in the same form as any `credential_process`.

use super::settings::{Cloud, Layer, Variables};
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use shardiff_common::{Error, Result};
use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::sync::Arc;
use tokio::sync::Mutex;

/// The setting that holds a command which prints credentials. No option can set it: options travel to workers.
pub const COMMAND: &str = "credential_process";
/// Credentials are renewed this long before they expire.
const MARGIN: SignedDuration = SignedDuration::from_mins(2);

/// The lines of one section, if the file has it.
fn section(text: &str, titles: &[&str]) -> Option<Vec<(String, String)>> {
    let (mut found, mut inside, mut nested) = (None, false, None);
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let indent = line.len() - line.trim_start().len();
        if let Some((title, _)) = line.trim().strip_prefix('[').and_then(|line| line.split_once(']')) {
            inside = titles.contains(&title.split_whitespace().collect::<Vec<_>>().join(" ").as_str());
            nested = None;
            if inside {
                found.get_or_insert_with(Vec::new);
            }
        } else if let Some((key, value)) =
            line.split_once('=').filter(|_| inside && nested.is_none_or(|at| indent <= at))
        {
            // A key without a value opens a block of one service's settings.
            nested = value.trim().is_empty().then_some(indent);
            found.get_or_insert_with(Vec::new).push((key.trim().to_ascii_lowercase(), value.trim().to_owned()));
        }
    }
    found
}

pub fn read(name: &str, variables: &Variables) -> Result<Option<Layer>> {
    let lines = |variable, file, titles: &[&str]| {
        let usual = variables.get("home").map(|home| format!("{home}/.aws/{file}"));
        let Some(path) = variables.get(variable).map(str::to_owned).or(usual) else { return Ok(None) };
        match std::fs::read(&path) {
            Ok(text) => Ok(section(&String::from_utf8_lossy(&text), titles)),
            // A container's user often has a home that it may not enter.
            Err(error) if error.kind() == ErrorKind::NotFound || name == "default" => Ok(None),
            Err(error) => Err(crate::local::fault(&path, error)),
        }
    };
    let config = lines("aws_config_file", "config", &[&format!("profile {name}"), name])?;
    let credentials = lines("aws_shared_credentials_file", "credentials", &[name])?;
    if config.is_none() && credentials.is_none() {
        return Ok(None);
    }
    let lines: Vec<_> = config.into_iter().chain(credentials).flatten().collect();
    let value = |key: &str| lines.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.clone());
    let mut layer = Cloud::S3.layer(&lines);
    let delegated = ["source_profile", "credential_source", "sso_session", "sso_start_url", "login_session"];
    if delegated.iter().any(|key| value(key).is_some()) {
        layer.retain(|key, _| !crate::is_secret(key));
        let quoted = name.replace('\'', r"'\''");
        layer.insert(
            COMMAND.to_owned(),
            format!("aws configure export-credentials --profile '{quoted}' --format process"),
        );
    } else if let Some(command) = value(COMMAND).filter(|_| !layer.contains_key("aws_access_key_id")) {
        layer.insert(COMMAND.to_owned(), command);
    }
    Ok(Some(layer))
}

pub fn missing(name: &str) -> Error {
    Error::input(format!("the AWS profile {name} does not exist")).hint("check ~/.aws/config and ~/.aws/credentials")
}

/// Credentials from a command, kept until they are about to expire.
#[derive(Debug)]
pub struct Process {
    command: String,
    last: Mutex<Option<(Arc<AwsCredential>, Timestamp)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl Process {
    pub fn new(command: String) -> Self {
        Self { command, last: Mutex::default() }
    }
}

/// Neither the command nor what it prints is quoted in an error: both may hold a secret.
fn run(command: &str) -> Option<(Arc<AwsCredential>, Timestamp)> {
    let output = Command::new("/bin/sh").args(["-c", command]).stdin(Stdio::null()).output().ok()?;
    let printed: Printed = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success())?;
    let expiry = printed.expiration.map_or(Some(Timestamp::MAX), |text| text.parse().ok())?;
    let Printed { access_key_id: key_id, secret_access_key: secret_key, session_token: token, .. } = printed;
    Some((Arc::new(AwsCredential { key_id, secret_key, token }), expiry))
}

#[async_trait]
impl CredentialProvider for Process {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        if last.as_ref().is_none_or(|(_, expiry)| Timestamp::now().duration_until(*expiry) < MARGIN) {
            let command = self.command.clone();
            *last = tokio::task::spawn_blocking(move || run(&command)).await?;
        }
        last.as_ref().map(|(credential, _)| credential.clone()).ok_or_else(|| {
            let error = Error::input("the AWS profile gave no credentials")
                .hint("see whether `aws configure export-credentials --profile NAME` works; you may have to log in");
            object_store::Error::Generic { store: "S3", source: Box::new(error) }
        })
    }
}
