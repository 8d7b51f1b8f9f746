//! Making a client from settings.

use super::aws;
use super::bucket::Bucket;
use super::fault::{chain, store_fault};
use super::http::{Connector, READ_TIMEOUT};
use super::loan::Lent;
use super::retry::{FIRST_PAUSE, LONGEST_PAUSE, retry};
use super::settings::{Cloud, Config};
use crate::{is_secret, local, redact};
use jiff::SignedDuration;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredentialProvider, resolve_bucket_region};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{HttpConnector, HttpError};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, Certificate, ClientOptions, CredentialProvider, RetryConfig};
use shardiff_common::{Class, Error, Result};
use std::sync::Arc;
use std::time::Duration;
use url::{Host, Url};

const PATIENCE: Duration = Duration::from_secs(30);
/// Off the cloud nothing answers at its metadata address, and the user should soon learn that credentials are missing.
const IDENTITY_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a failing request is tried again.
pub fn patience(config: &Config) -> Result<Duration> {
    let Some(text) = config.get("retry_timeout") else { return Ok(PATIENCE) };
    let duration = text.parse::<SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    duration
        .ok_or_else(|| Error::input(format!("retry_timeout={text} is not a duration")).hint("write it as 30s or 5m"))
}

/// The client panics on a header that it cannot send.
pub fn is_sendable(value: &str) -> bool {
    value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

/// The options of the HTTP client that talks to `endpoint`, or to the cloud's own.
pub fn client_options(config: &Config, endpoint: Option<&str>) -> Result<ClientOptions> {
    let is_header = |key: &str| is_secret(key) && key != "google_service_account_key" || key == "aws_region";
    if let Some((key, _)) = config.settings.iter().find(|(key, value)| is_header(key) && !is_sendable(value)) {
        return Err(Error::input(format!("{key} holds a line break or a character that is not ASCII")));
    }
    let mut options = ClientOptions::new().with_timeout_disabled().with_read_timeout(READ_TIMEOUT);
    for (key, value) in &config.settings {
        if let Ok(key) = key.parse() {
            options = options.with_config(key, value);
        }
    }
    if let Some(path) = config.get("ca_bundle") {
        let pem = std::fs::read(path).map_err(|error| local::fault(path, error))?;
        let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
        let certificates = certificates.ok_or_else(|| Error::input(format!("{path} holds no PEM certificate")))?;
        options = certificates.into_iter().fold(options, ClientOptions::with_root_certificate);
    }
    let Some(endpoint) = endpoint else { return Ok(options) };
    let is_sound = |url: &Url| ["http", "https"].contains(&url.scheme()) && !endpoint.contains(char::is_whitespace);
    let url = Url::parse(endpoint).ok().filter(is_sound).ok_or_else(|| {
        Error::input(format!("{} is not a valid address", redact(endpoint))).hint("write it as https://HOST:PORT")
    })?;
    let loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    if url.scheme() == "http" && !loopback && !config.is_set("allow_http") {
        return Err(Error::input(format!("{} is not encrypted", redact(endpoint)))
            .hint("use https://, or accept that with --option allow_http=true"));
    }
    Ok(if url.scheme() == "http" { options.with_allow_http(true) } else { options })
}

/// An error from before any request. It may quote the value at fault, so secrets are cut out of it.
pub fn bad_settings(config: &Config, error: &object_store::Error) -> Error {
    // A JSON parser's message quotes a part of the key file, which no search for a whole value would find.
    if chain(error).any(|cause| cause.is::<serde_json::Error>()) {
        return Error::input("the credentials file is not one of a service account or of a user")
            .hint("for another kind, give a token as bearer_token");
    }
    let cause = std::error::Error::source(error).unwrap_or(error).to_string();
    let secrets = config.settings.iter().filter(|(key, value)| is_secret(key) || redact(value) != **value);
    let cause = secrets.fold(cause, |cause, (_, secret)| cause.replace(secret, "***"));
    Error::input(format!("the storage settings are not valid: {cause}")).hint("docs/storage.md lists them")
}

/// Fails unless the machine has an identity, where that is all there is to go by.
async fn check_identity<T>(config: &Config, provider: &Arc<dyn CredentialProvider<Credential = T>>) -> Result<()> {
    if !config.ambient || config.is_set("skip_signature") {
        return Ok(());
    }
    let ask = || async {
        match tokio::time::timeout(IDENTITY_TIMEOUT, provider.get_credential()).await {
            Ok(Ok(_)) => Ok(true),
            // A service that answers is there, and its fault may pass.
            Ok(Err(error)) if !chain(&error).any(|cause| cause.is::<HttpError>()) => {
                let fault = store_fault("the credential service", &error);
                if fault.class() == Class::Transient { Err(fault) } else { Ok(false) }
            }
            _ => Ok(false),
        }
    };
    let forbidden = config.cloud == Cloud::S3 && config.metadata_disabled;
    if !forbidden && retry(patience(config)?, ask).await? {
        return Ok(());
    }
    let example = config.cloud.example_variable(config.role);
    Err(Error::input("no credentials were found").hint(format!(
        "set the cloud's usual variables, or those like {example}; for a public bucket, give --option skip_signature=true"
    )))
}

/// Gives a cloud's builder the settings that it knows. The HTTP client's own are in its options already.
macro_rules! configured {
    ($builder:expr, $config:expr, $options:expr, $retry:expr, $lent:expr) => {{
        let mut builder = $builder;
        for (key, value) in &$config.settings {
            if let Ok(key) = key.parse() {
                builder = builder.with_config(key, value);
            }
        }
        if let Some(lent) = $lent {
            builder = builder.with_credentials(lent.provider());
        }
        builder.with_http_connector(Connector).with_client_options($options).with_retry($retry)
    }};
}

/// Adds the S3 settings that others imply. The client would go on without them, to another place or in the clear.
fn complete_s3(config: &mut Config, bucket: &str) {
    let keys = [("sse_customer_key_base64", "sse-c"), ("sse_kms_key_id", "aws:kms")];
    if let Some((_, kind)) = keys.into_iter().find(|(key, _)| config.get(key).is_some()) {
        config.settings.entry("aws_server_side_encryption".to_owned()).or_insert(kind.to_owned());
    }
    // With this style the client takes an endpoint for the bucket's own address.
    let endpoint = config.get("endpoint").filter(|_| config.is_set("virtual_hosted_style_request"));
    let Some(mut url) = endpoint.and_then(|endpoint| Url::parse(endpoint).ok()) else { return };
    let domain = url.domain().map(str::to_owned);
    let in_host = domain.as_ref().is_some_and(|host| format!("{host}.").starts_with(&format!("{bucket}.")));
    let in_path = url.path().trim_end_matches('/').ends_with(&format!("/{bucket}"));
    // An IP address has no names below it.
    if !in_host && !in_path && domain.is_none_or(|host| url.set_host(Some(&format!("{bucket}.{host}"))).is_err()) {
        config.settings.remove("aws_virtual_hosted_style_request");
    }
    config.settings.insert("aws_endpoint".to_owned(), url.as_str().trim_end_matches('/').to_owned());
}

fn retries(config: &Config) -> Result<RetryConfig> {
    let backoff = BackoffConfig { init_backoff: FIRST_PAUSE, max_backoff: LONGEST_PAUSE, base: 2.0 };
    Ok(RetryConfig { backoff, max_retries: 5, retry_timeout: patience(config)? })
}

/// A client whose credentials are known to exist, and what it was built from.
async fn s3(
    config: &Config,
    bucket: &str,
    options: &ClientOptions,
    lent: Option<&Lent>,
) -> Result<(AmazonS3, AmazonS3Builder)> {
    let invalid = |error| bad_settings(config, &error);
    // To sign a body is to hash it on the I/O threads. TLS and the exchange's checksums guard it already.
    let builder = AmazonS3Builder::new().with_unsigned_payload(true);
    let builder = configured!(builder, config, options.clone(), retries(config)?, lent);
    let mut builder = builder.with_bucket_name(bucket);
    // A container's credential service speaks plain HTTP.
    let client = || Connector.connect(&options.clone().with_allow_http(true));
    if let Some(credentials) = aws::credentials(config, client).map_err(invalid)? {
        builder = builder.with_credentials(credentials);
    }
    let store = builder.clone().build().map_err(invalid)?;
    check_identity(config, store.credentials()).await?;
    Ok((store, builder))
}

/// Only a bucket's client finds them, but that bucket is never called.
pub async fn aws_credentials(config: &Config) -> Result<AwsCredentialProvider> {
    let (store, _) = s3(config, "none", &client_options(config, None)?, None).await?;
    Ok(store.credentials().clone())
}

pub async fn bucket(url: &str, mut config: Config, lent: Option<&Lent>) -> Result<Bucket> {
    let name = url.split_once("://").map_or(url, |(_, name)| name);
    let (patience, retry) = (patience(&config)?, retries(&config)?);
    let options = client_options(&config, config.get("endpoint"))?;
    if config.cloud == Cloud::S3 {
        complete_s3(&mut config, name);
    }
    let invalid = |error| bad_settings(&config, &error);
    match config.cloud {
        Cloud::S3 => {
            let (mut store, mut builder) = s3(&config, name, &options, lent).await?;
            if config.get("region").is_none()
                && config.get("endpoint").is_none()
                && let Ok(region) = resolve_bucket_region(name, &options).await
            {
                builder = builder.with_region(region);
                store = builder.clone().build().map_err(invalid)?;
            }
            Ok(Bucket::new(url, store, patience).with_builder(builder))
        }
        Cloud::Google => {
            let builder = configured!(GoogleCloudStorageBuilder::new(), config, options, retry, lent);
            let store = builder.with_bucket_name(name).build().map_err(invalid)?;
            check_identity(&config, store.credentials()).await?;
            Ok(Bucket::new(url, store, patience))
        }
        Cloud::Azure => {
            if !name.contains('@') && config.get("account_name").is_none() && !config.is_set("use_emulator") {
                return Err(Error::input("the storage account is not named").hint("give --option account_name=NAME"));
            }
            let builder = configured!(MicrosoftAzureBuilder::new(), config, options, retry, lent);
            let store = builder.with_url(format!("az://{name}")).build().map_err(invalid)?;
            check_identity(&config, store.credentials()).await?;
            Ok(Bucket::new(url, store, patience))
        }
        Cloud::Web => Err(Error::internal("a web server has no buckets")),
    }
}
