//! Requests to a REST catalog, and how they prove who sends them: a token, OAuth2, or AWS's signature.

use crate::iceberg::metadata::MOST_BYTES;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, RequestBuilder};
use serde_json::Value as Json;
use shardiff_common::input::Role;
use shardiff_common::{Error, Result};
use shardiff_storage::{Access, Signer};
use std::collections::HashMap;
use std::time::Duration;
use url::{Host, Url, form_urlencoded};

/// The options that are the catalog's. They are not plain `token` and `credential`, which object stores would take.
const OPTIONS: [&str; 7] = [
    "catalog_token",
    "catalog_credential",
    "catalog_scope",
    "catalog_oauth_url",
    "catalog_sigv4",
    "catalog_vending",
    "warehouse",
];
const TIMEOUT: Duration = Duration::from_secs(60);
const TRIES: u32 = 5;

pub struct Client {
    role: Role,
    settings: HashMap<String, String>,
    url: Url,
    http: reqwest::Client,
    proof: Proof,
}

enum Proof {
    None,
    Token(String),
    Signature(Signer),
}

/// An answer that is not a failure of the server.
pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
}

/// A name as a part of a URL. Java's servers would read a bare `+` as a space, and stop at a `;`.
pub fn escape(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(name, RESERVED).to_string()
}

/// The service and the region, if the host is that of AWS Glue or of S3 Tables.
fn aws_service(url: &Url) -> Option<(&str, &str)> {
    let (service, rest) = url.domain()?.split_once('.')?;
    let ((region, domain), service) = (rest.split_once('.')?, service.trim_end_matches("-fips"));
    let is_aws = ["amazonaws.com", "amazonaws.com.cn", "api.aws"].contains(&domain);
    (is_aws && ["glue", "s3tables"].contains(&service)).then_some((service, region))
}

/// Whether it is this machine's, which may be reached without TLS.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

fn address(text: &str, settings: &HashMap<String, String>) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| Error::input("that is not a valid address").hint("write it as https://HOST/PATH"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(Error::input("a catalog's address cannot hold a credential or a query")
            .hint("give catalog_token, catalog_credential or warehouse as an option"));
    }
    if url.scheme() == "http" && !is_loopback(&url) && settings.get("allow_http").is_none_or(|allow| allow != "true") {
        return Err(Error::input("that address is not encrypted")
            .hint("use https://, or accept that with --option allow_http=true"));
    }
    Ok(url)
}

pub fn not_a_catalog() -> Error {
    Error::input("the server's answer is not that of an Iceberg REST catalog")
        .hint("give the catalog's address up to, and without, /v1")
}

impl Answer {
    pub fn json(&self) -> Result<Json> {
        serde_json::from_slice(&self.body).map_err(|_| not_a_catalog())
    }
}

fn http_client(url: &Url, settings: &HashMap<String, String>) -> Result<reqwest::Client> {
    // A redirect would take the credential to an address that neither the user nor the catalog named.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
    if is_loopback(url) {
        client = client.no_proxy();
    }
    if let Some(path) = settings.get("ca_bundle") {
        let issuers = std::fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
        let issuers = issuers.filter(|issuers| !issuers.is_empty());
        client =
            client.tls_certs_merge(issuers.ok_or_else(|| Error::input(format!("{path} gives no PEM certificate")))?);
    }
    client.build().map_err(|error| Error::input(format!("no client: {}", error.without_url())))
}

impl Client {
    /// Signs in, with the access's options and its role's variables.
    pub async fn connect(access: &Access, location: &str) -> Result<Self> {
        let (role, mut storage) = (access.role(), access.options().to_vec());
        let canonical = |key: &str| key.to_ascii_lowercase().replace('-', "_");
        storage.retain(|(key, _)| !OPTIONS.contains(&canonical(key).as_str()));
        Access::new(role, &storage).check_options()?;
        let settings = role.environment().into_iter().chain(access.options().iter().cloned());
        let settings = settings.map(|(key, value)| (canonical(&key), value.trim().to_owned()));
        let settings: HashMap<_, _> = settings.filter(|(_, value)| !value.is_empty()).collect();
        let url = address(location, &settings)?;
        let mut client = Self { role, http: http_client(&url, &settings)?, settings, url, proof: Proof::None };
        client.proof = client.sign_in(access).await?;
        Ok(client)
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// Whether the catalog is to be asked for credentials to a table's files.
    pub fn vending(&self) -> Result<bool> {
        let given = self.setting("catalog_vending").unwrap_or("true");
        let refusal = |_| Error::input(format!("catalog_vending={given} is not valid")).hint("write true or false");
        given.to_ascii_lowercase().parse().map_err(refusal)
    }

    /// Sends all later requests to another address, which is held to the same rules.
    pub fn move_to(&mut self, location: &str) -> Result<()> {
        self.url = address(location, &self.settings)?;
        self.http = http_client(&self.url, &self.settings)?;
        Ok(())
    }

    async fn sign_in(&self, access: &Access) -> Result<Proof> {
        let (token, credential) = (self.setting("catalog_token"), self.setting("catalog_credential"));
        let (named, of_host) = (self.setting("catalog_sigv4"), aws_service(&self.url));
        match (token, credential, named.or(of_host.map(|(service, _)| service))) {
            _ if named.is_some() && token.or(credential).is_some() => {
                Err(Error::input("catalog_sigv4 cannot go with catalog_token or catalog_credential").hint("give one"))
            }
            (Some(token), ..) => Ok(Proof::Token(token.to_owned())),
            (_, Some(credential), _) => self.token_for(credential).await.map(Proof::Token),
            (.., Some(service))
                if service == "true" || !service.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') =>
            {
                Err(Error::input(format!("catalog_sigv4={service} does not name a service"))
                    .hint("write glue, s3tables, or execute-api for an API Gateway"))
            }
            (.., Some(service)) => {
                access.signer(service, of_host.map(|(_, region)| region)).await.map(Proof::Signature)
            }
            _ => Ok(Proof::None),
        }
    }

    /// OAuth2's client credentials flow.
    async fn token_for(&self, credential: &str) -> Result<String> {
        let url = match self.setting("catalog_oauth_url") {
            Some(url) => address(url, &self.settings).map_err(|error| error.at("catalog_oauth_url"))?,
            None => self.endpoint("oauth/tokens"),
        };
        let (id, secret) = credential.split_once(':').map_or((None, credential), |(id, rest)| (Some(id), rest));
        let scope = self.setting("catalog_scope").unwrap_or("catalog");
        let fields = [("grant_type", "client_credentials"), ("client_secret", secret), ("scope", scope)];
        let fields = fields.into_iter().chain(id.map(|id| ("client_id", id)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let post = || self.http.post(url.clone()).header("content-type", "application/x-www-form-urlencoded");
        let answer = send(|| post().body(form.clone())).await?;
        if answer.status != 200 {
            return Err(Error::input(format!("catalog_credential was refused (HTTP {})", answer.status))
                .hint("write it as CLIENT_ID:SECRET, and check catalog_scope and catalog_oauth_url"));
        }
        answer.json()?["access_token"].as_str().map(str::to_owned).ok_or_else(not_a_catalog)
    }

    fn endpoint(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/v1/{path}", self.url.path().trim_end_matches('/')));
        url
    }

    /// `path` follows `/v1/`, and is escaped already. With `vending`, it asks for credentials too.
    pub async fn get(&self, path: &str, query: Option<(&str, &str)>, vending: bool) -> Result<Answer> {
        let mut url = self.endpoint(path);
        url.set_query(query.map(|(name, value)| format!("{name}={}", escape(value))).as_deref());
        let signed = match &self.proof {
            Proof::Signature(signer) => signer.headers_to_get(&url).await?,
            _ => HeaderMap::new(),
        };
        send(|| {
            let mut request = self.http.get(url.clone()).headers(signed.clone()).header("accept", "application/json");
            if vending {
                request = request.header("x-iceberg-access-delegation", "vended-credentials");
            }
            if let Proof::Token(token) = &self.proof { request.bearer_auth(token) } else { request }
        })
        .await
    }

    /// The server's own message is never shown: it may repeat the credential.
    pub fn accepted(&self, answer: Answer) -> Result<Answer> {
        let role = self.role.to_string().to_uppercase();
        let remedy = match self.proof {
            Proof::Signature(_) => "check this side's AWS credentials and region, and what they are allowed".to_owned(),
            _ => format!("check SHARDIFF_{role}_CATALOG_TOKEN or SHARDIFF_{role}_CATALOG_CREDENTIAL"),
        };
        match answer.status {
            200 => Ok(answer),
            status @ (401 | 403 | 419) => Err(Error::input(format!("access is denied (HTTP {status})")).hint(remedy)),
            status => Err(Error::input(format!("the catalog refused the request (HTTP {status})"))
                .hint("give its address up to, and without, /v1; some catalogs need --option warehouse=NAME")),
        }
    }
}

/// Tries again while the server or the network fails.
async fn send(request: impl Fn() -> RequestBuilder) -> Result<Answer> {
    for tried in 1..TRIES {
        match once(request()).await {
            Err(error) if error.retryable() => tokio::time::sleep(Duration::from_millis(100 << tried)).await,
            done => return done,
        }
    }
    once(request()).await
}

async fn once(request: RequestBuilder) -> Result<Answer> {
    let mut response = request.send().await.map_err(transport_fault)?;
    let (status, mut body) = (response.status().as_u16(), Vec::new());
    if matches!(status, 408 | 429 | 500 | 502..) {
        return Err(Error::transient(format!("the catalog keeps failing (HTTP {status})")).hint("try again later"));
    }
    while let Some(chunk) = response.chunk().await.map_err(transport_fault)? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > MOST_BYTES {
            return Err(Error::input("the catalog's answer holds more than 1 GiB, which is the limit"));
        }
    }
    Ok(Answer { status, body })
}

fn transport_fault(error: reqwest::Error) -> Error {
    if error.is_builder() {
        return Error::input("the token holds a character that a header cannot");
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    match cause.contains("certificate") {
        true => Error::input(cause).hint("name the issuer's certificate with --option ca_bundle=FILE"),
        false => Error::transient(cause).hint("check the address and the network"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_of_aws_get_a_signature_unasked() {
        for (host, found) in [
            ("glue.eu-west-1.amazonaws.com", Some(("glue", "eu-west-1"))),
            ("glue-fips.us-east-2.amazonaws.com", Some(("glue", "us-east-2"))),
            ("s3tables.us-east-1.api.aws", Some(("s3tables", "us-east-1"))),
            ("glue.eu-west-1.amazonaws.com.example", None),
            ("glue.s3.amazonaws.com.example", None),
            ("lake.eu-west-1.amazonaws.com", None),
        ] {
            assert_eq!(aws_service(&Url::parse(&format!("https://{host}/iceberg")).unwrap()), found, "{host}");
        }
    }
}
