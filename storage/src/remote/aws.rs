//! What the store's client leaves to `aws-config`: profiles, and the credentials of a profile or a container.

use super::fault::{chain, refusal_of};
use super::settings::{Cloud, Config, IGNORE_ENDPOINTS, Layer, NAMES};
use async_trait::async_trait;
use aws_config::Region;
use aws_config::credential_process::CredentialProcessProvider;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_runtime::env_config::property::PropertiesKey;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpError};
use shardiff_common::{Class, Error, Result};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tokio::sync::Mutex;

/// Settings that say where credentials come from. No option can set them: options travel to workers.
pub const FROM_PROFILE: &str = "from_profile";
pub const FROM_LOGIN: &str = "from_login";
pub const FROM_CONTAINER: &str = "from_container";
/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(120);

pub async fn profiles() -> Result<ProfileSet> {
    let loaded = aws_config::profile::load(&Default::default(), &Default::default(), &Default::default(), None).await;
    loaded.map_err(|error| {
        let cause = chain(&error).last().map(|cause| cause.to_string().replace("\n  ", " ")).unwrap_or_default();
        Error::input(format!("the AWS profiles cannot be read: {cause}"))
            .hint("mend the file: it is UTF-8 with no byte order mark, and a section's first setting is not indented")
    })
}

/// The settings of a profile, if it exists.
pub fn profile(profiles: &ProfileSet, name: &str) -> Option<Layer> {
    let profile = profiles.get_profile(name)?;
    let keys = NAMES.split_whitespace().chain(["role_session_name", "checksum_algorithm", "endpoint_url"]);
    let keys = keys.filter(|key| *key != "profile").flat_map(|key| [key.to_owned(), format!("aws_{key}")]);
    let mut pairs: Vec<_> = keys.filter_map(|key| profile.get(&key).map(|value| (key, value.to_owned()))).collect();
    let of_s3 = profile.get("services").and_then(|services| {
        let key = PropertiesKey::builder().section_key("services").section_name(services).property_name("s3");
        profiles.other_sections().get(&key.sub_property_name("endpoint_url").build().ok()?)
    });
    pairs.extend(of_s3.map(|endpoint| ("endpoint".to_owned(), endpoint.clone())));
    pairs.extend(profile.get(IGNORE_ENDPOINTS).map(|value| (IGNORE_ENDPOINTS.to_owned(), value.to_owned())));
    let mut layer = Cloud::S3.layer(&pairs);
    let has = |key: &str| profile.get(key).is_some();
    let delegates = ["source_profile", "credential_source", "sso_session", "sso_start_url"].into_iter().any(has)
        || (has("credential_process") && !has("aws_access_key_id"));
    if delegates || has("login_session") {
        layer.retain(|key, _| !crate::is_secret(key));
        layer.insert(if delegates { FROM_PROFILE } else { FROM_LOGIN }.to_owned(), name.to_owned());
    }
    Some(layer)
}

/// None where the store's client finds the credentials itself, as it does static keys. Nothing is started then.
pub fn credentials(
    config: &Config,
    client: impl Fn() -> object_store::Result<HttpClient>,
) -> object_store::Result<Option<AwsCredentialProvider>> {
    let sdk = || {
        let connector = SharedHttpConnector::new(Connector(client()?));
        let region = Region::new(config.get("region").unwrap_or("us-east-1").to_owned());
        let sdk = ProviderConfig::without_region().with_region(Some(region));
        Ok::<_, object_store::Error>(sdk.with_http_client(http_client_fn(move |_, _| connector.clone())))
    };
    let of_profile = |name: &str| {
        Error::input(format!("the AWS profile {name} gave no credentials"))
            .hint("see whether `aws configure export-credentials --profile NAME` works; you may have to log in")
    };
    let (source, refusal): (Box<dyn ProvideCredentials>, _) = if let Some(name) = config.settings.get(FROM_PROFILE) {
        let provider = ProfileFileCredentialsProvider::builder().configure(&sdk()?).profile_name(name);
        (Box::new(provider.build()), of_profile(name))
    } else if let Some(name) = config.settings.get(FROM_LOGIN) {
        let command = format!("aws configure export-credentials --profile '{}'", name.replace('\'', r"'\''"));
        (Box::new(CredentialProcessProvider::new(command)), of_profile(name))
    } else if config.settings.contains_key(FROM_CONTAINER) {
        let refusal = Error::input("the container's credential service gave no credentials")
            .hint("check the role of the task or pod, and the variables AWS_CONTAINER_*");
        (Box::new(EcsCredentialsProvider::builder().configure(&sdk()?).build()), refusal)
    } else {
        return Ok(None);
    };
    Ok(Some(Arc::new(Renewed { source, refusal, last: Mutex::default() })))
}

/// Credentials that are kept until they are about to expire.
#[derive(Debug)]
struct Renewed {
    source: Box<dyn ProvideCredentials>,
    /// In place of the library's message, which may quote a command or what it printed.
    refusal: Error,
    last: Mutex<Option<Credentials>>,
}

#[async_trait]
impl CredentialProvider for Renewed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let lasting = |last: &Credentials| last.expiry().is_none_or(|end| SystemTime::now() + MARGIN < end);
        let found = match last.clone().filter(lasting) {
            Some(found) => found,
            None => self.source.provide_credentials().await.map_err(|error| {
                let passing = chain(&error).any(|cause| cause.is::<Error>() || cause.is::<HttpError>());
                let source: BoxError = if passing { error.into() } else { self.refusal.clone().into() };
                object_store::Error::Generic { store: "S3", source }
            })?,
        };
        let found = last.insert(found);
        let (key_id, secret_key) = (found.access_key_id().to_owned(), found.secret_access_key().to_owned());
        Ok(Arc::new(AwsCredential { key_id, secret_key, token: found.session_token().map(str::to_owned) }))
    }
}

/// Sends the library's requests by the role's own HTTP client, which knows its proxy and its certificates.
#[derive(Debug)]
struct Connector(HttpClient);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        let send = async move {
            let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec().into());
            let (head, body) = client.execute(request).await?.into_parts();
            let (status, body) = (head.status, body.bytes().await?);
            let refusal = refusal_of(status.as_u16(), &body);
            if refusal.class() == Class::Transient {
                return Err(refusal.at("the credential service").into());
            }
            let mut response = HttpResponse::new(status.into(), body.into());
            *response.headers_mut() = head.headers.try_into()?;
            Ok::<_, BoxError>(response)
        };
        HttpConnectorFuture::new(async { send.await.map_err(|error| ConnectorError::other(error, None)) })
    }
}
