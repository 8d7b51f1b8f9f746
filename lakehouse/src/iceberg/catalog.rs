//! Asking an Iceberg REST catalog for a table's current metadata. Only the coordinator does.

use super::metadata::{MOST_BYTES, Metadata};
use crate::unsupported;
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::Value as Json;
use shardiff_common::input::Role;
use shardiff_common::{Error, Result};
use shardiff_formats::Opening;
use shardiff_storage::{Access, io, redact};
use shardiff_values::names;
use shardiff_values::value::json;
use std::collections::HashMap;
use std::time::Duration;
use url::{Host, Url, form_urlencoded};

/// The options that are the catalog's. They are not plain `token` and `credential`, which object stores would take.
const OPTIONS: [&str; 5] = ["catalog_token", "catalog_credential", "catalog_scope", "catalog_oauth_url", "warehouse"];
const TIMEOUT: Duration = Duration::from_secs(60);
const TRIES: u32 = 5;
/// Of a namespace's tables, when looking for names like a mistyped one.
const MOST_PAGES: usize = 100;

struct Catalog {
    role: Role,
    settings: HashMap<String, String>,
    url: Url,
    client: Client,
    token: Option<String>,
}

/// An answer that is not a failure of the server.
struct Answer {
    status: u16,
    body: Vec<u8>,
}

/// The table's name, and its metadata.
pub fn load(opening: &Opening) -> Result<(String, Metadata)> {
    let shown = redact(&opening.input.location);
    let name = opening.input.table.as_deref().unwrap_or_default();
    let Some((namespace, table)) = name.rsplit_once('.').filter(|_| name.split('.').all(|part| !part.is_empty()))
    else {
        return Err(Error::input(format!("{shown} is taken for a REST catalog, and needs a table's full name"))
            .hint(format!("write --{}-table NAMESPACE.NAME", opening.side)));
    };
    let loaded = Catalog::new(opening).and_then(|mut catalog| io::wait(catalog.table(namespace, table)));
    Ok((name.to_owned(), loaded.map_err(|error| error.at(&shown))?))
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

fn not_a_catalog() -> Error {
    Error::input("the server's answer is not that of an Iceberg REST catalog")
        .hint("give the catalog's address up to, and without, /v1")
}

impl Answer {
    fn json(&self) -> Result<Json> {
        serde_json::from_slice(&self.body).map_err(|_| not_a_catalog())
    }
}

impl Catalog {
    fn new(opening: &Opening) -> Result<Self> {
        let role = Role::Side(opening.side);
        let canonical = |key: &str| key.to_ascii_lowercase().replace('-', "_");
        let mut storage = opening.input.options.clone();
        storage.retain(|(key, _)| !OPTIONS.contains(&canonical(key).as_str()));
        Access::new(role, &storage).check_options()?;
        let settings = role.environment().into_iter().chain(opening.input.options.iter().cloned());
        let settings = settings.map(|(key, value)| (canonical(&key), value.trim().to_owned()));
        let settings: HashMap<_, _> = settings.filter(|(_, value)| !value.is_empty()).collect();
        let url = address(&opening.input.location, &settings)?;
        // A redirect would take the credential to an address that the user did not name.
        let mut client = Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
        if is_loopback(&url) {
            client = client.no_proxy();
        }
        if let Some(path) = settings.get("ca_bundle") {
            let issuers = std::fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
            let issuers = issuers.filter(|issuers| !issuers.is_empty());
            client = client
                .tls_certs_merge(issuers.ok_or_else(|| Error::input(format!("{path} gives no PEM certificate")))?);
        }
        let client = client.build().map_err(|error| Error::input(format!("no client: {}", error.without_url())))?;
        Ok(Self { role, token: settings.get("catalog_token").cloned(), settings, url, client })
    }

    async fn table(&mut self, namespace: &str, table: &str) -> Result<Metadata> {
        if self.token.is_none() {
            self.token = self.sign_in().await?;
        }
        let warehouse = self.settings.get("warehouse").map(|name| ("warehouse", name.as_str()));
        let config = self.accepted(self.get(&["config"], warehouse).await?)?.json()?;
        let setting = |name: &str| config["overrides"][name].as_str().or(config["defaults"][name].as_str());
        let separator = percent_encoding::percent_decode_str(setting("namespace-separator").unwrap_or("%1F"));
        let levels = namespace.replace('.', &separator.decode_utf8_lossy());
        let prefix = setting("prefix").unwrap_or_default().split('/').filter(|part| !part.is_empty());
        let prefix: Vec<_> =
            prefix.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy()).collect();
        let mut path: Vec<&str> = prefix.iter().map(AsRef::as_ref).collect();
        path.extend(["namespaces", &levels, "tables", table]);
        let answer = self.get(&path, None).await?;
        if answer.status == 404 {
            let near = self.nearest(&path[..path.len() - 1], table).await;
            let hint = near.map_or("check its name".to_owned(), |near| format!("did you mean {namespace}.{near}?"));
            return Err(Error::input(format!("the catalog has no table `{namespace}.{table}`")).hint(hint));
        }
        let answer = self.accepted(answer)?;
        let members = json::members(&answer.body).map_err(|_| not_a_catalog())?;
        let member = |name: &str| members.iter().find(|(key, _)| **key == *name.as_bytes()).map(|(_, text)| *text);
        let small = |name: &str| member(name).and_then(|text| serde_json::from_slice(text).ok()).unwrap_or(Json::Null);
        let own = small("config");
        if own["scan-planning-mode"].as_str().or(setting("scan-planning-mode")) == Some("server") {
            return Err(unsupported("a catalog that plans scans itself (scan-planning-mode=server)"));
        }
        if small("read-restrictions").as_object().is_some_and(|rules| !rules.is_empty()) {
            return Err(unsupported("a table with row filters or column masks (read-restrictions)"));
        }
        Metadata::parse(member("metadata").ok_or_else(not_a_catalog)?)
    }

    /// OAuth2's client credentials flow.
    async fn sign_in(&self) -> Result<Option<String>> {
        let Some(credential) = self.settings.get("catalog_credential") else { return Ok(None) };
        let url = match self.settings.get("catalog_oauth_url") {
            Some(url) => address(url, &self.settings).map_err(|error| error.at("catalog_oauth_url"))?,
            None => self.endpoint(&["oauth", "tokens"]),
        };
        let (id, secret) = credential.split_once(':').map_or((None, &credential[..]), |(id, rest)| (Some(id), rest));
        let scope = self.settings.get("catalog_scope").map_or("catalog", String::as_str);
        let fields = [("grant_type", "client_credentials"), ("client_secret", secret), ("scope", scope)];
        let fields = fields.into_iter().chain(id.map(|id| ("client_id", id)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let post = || self.client.post(url.clone()).header("content-type", "application/x-www-form-urlencoded");
        let answer = send(|| post().body(form.clone())).await?;
        if answer.status != 200 {
            return Err(Error::input(format!("catalog_credential was refused (HTTP {})", answer.status))
                .hint("write it as CLIENT_ID:SECRET, and check catalog_scope and catalog_oauth_url"));
        }
        answer.json()?["access_token"].as_str().map(|token| Some(token.to_owned())).ok_or_else(not_a_catalog)
    }

    fn endpoint(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        url
    }

    async fn get(&self, path: &[&str], query: Option<(&str, &str)>) -> Result<Answer> {
        let mut url = self.endpoint(path);
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let request = || self.client.get(url.clone()).header("accept", "application/json");
        send(|| self.token.iter().fold(request(), RequestBuilder::bearer_auth)).await
    }

    /// The server's own message is never shown: it may repeat the credential.
    fn accepted(&self, answer: Answer) -> Result<Answer> {
        let role = self.role.to_string().to_uppercase();
        match answer.status {
            200 => Ok(answer),
            status @ (401 | 403 | 419) => Err(Error::input(format!("access is denied (HTTP {status})"))
                .hint(format!("check SHARDIFF_{role}_CATALOG_TOKEN or SHARDIFF_{role}_CATALOG_CREDENTIAL"))),
            status => Err(Error::input(format!("the catalog refused the request (HTTP {status})"))
                .hint("give its address up to, and without, /v1; some catalogs need --option warehouse=NAME")),
        }
    }

    /// The table of a namespace whose name is most like `wanted`.
    async fn nearest(&self, tables: &[&str], wanted: &str) -> Option<String> {
        // An empty token asks for the first page.
        let (mut token, mut best) = (String::new(), (0.75, None));
        for _ in 0..MOST_PAGES {
            let page = self.get(tables, Some(("pageToken", &token))).await.ok()?.json().ok()?;
            for name in page["identifiers"].as_array()?.iter().filter_map(|table| table["name"].as_str()) {
                let likeness = names::likeness(wanted, name);
                if likeness > best.0 {
                    best = (likeness, Some(name.to_owned()));
                }
            }
            match page["next-page-token"].as_str() {
                Some(next) if !next.is_empty() => token = next.to_owned(),
                _ => break,
            }
        }
        best.1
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
