//! One file on a web server.
//!
//! Only GET is used, since a presigned URL allows nothing else. A file whose server gives no ranges, or no way to tell
//! its versions apart, is downloaded once to a temporary file and pinned by its checksum.

use super::connect::{bad_settings, client_options, patience};
use super::fault::{refusal, transport_fault};
use super::retry::retry;
use super::settings::{Config, variable};
use crate::{Entry, local};
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::HeaderValue;
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody, HttpResponse, ReqwestConnector};
use shardiff_common::error::place;
use shardiff_common::input::Role;
use shardiff_common::{Error, Result};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

/// What the ETag of a downloaded file begins with.
const COPIED: &str = "crc32:";
/// A web server is not built for as many connections as an object store.
const REQUESTS: usize = 16;

/// The URL without its query, which may be a signature.
pub fn public(location: &str) -> &str {
    location.split(['?', '#']).next().unwrap_or(location)
}

pub fn is_copied(entry: &Entry) -> bool {
    entry.etag.as_ref().is_some_and(|etag| etag.starts_with(COPIED))
}

pub struct Resource {
    location: String,
    /// As it was first asked for.
    asked: String,
    /// With its query.
    url: Url,
    role: Role,
    authorization: Option<HeaderValue>,
    client: HttpClient,
    patience: Duration,
    requests: Semaphore,
    copy: OnceCell<(Entry, Arc<File>)>,
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// What changes whenever the file's bytes do. A weak ETag does not promise that, nor does a time in the present second.
fn version(response: &HttpResponse) -> Option<&str> {
    let modified = || header(response, "last-modified").filter(|time| Some(*time) != header(response, "date"));
    header(response, "etag").filter(|etag| !etag.starts_with("W/")).or_else(modified)
}

/// The first byte of a partial answer, the file's size, and its version.
fn describe(response: &HttpResponse) -> Option<(u64, u64, &str)> {
    let (range, size) = header(response, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()?, version(response)?))
        .filter(|_| response.status() == 206)
}

impl Resource {
    pub fn new(location: &str, config: Config) -> Result<Self> {
        let mut url = Url::parse(location).map_err(|error| Error::input(format!("not a valid URL: {error}")))?;
        if !url.username().is_empty() || url.password().is_some() {
            let hint = format!("give the Authorization header in {}", config.cloud.example_variable(config.role));
            return Err(Error::input("a credential cannot be a part of this URL").hint(hint));
        }
        url.set_fragment(None);
        if url.query().is_none() {
            url.set_query(config.get("url_query").map(|query| query.trim_start_matches('?')));
        }
        if url.query().is_none() && config.is_set("needs_query") {
            return Err(Error::input("the URL has a query, which may be a secret and so is not sent to workers")
                .hint(format!("set {} on each worker", variable(config.role, "url_query"))));
        }
        let options = client_options(&config, Some(&url.origin().ascii_serialization()))?;
        Ok(Self {
            location: public(location).to_owned(),
            asked: location.to_owned(),
            url,
            role: config.role,
            authorization: config.get("authorization").and_then(|value| value.parse().ok()),
            client: ReqwestConnector::default().connect(&options).map_err(|error| bad_settings(&config, &error))?,
            patience: patience(&config)?,
            requests: Semaphore::new(REQUESTS),
            copy: OnceCell::new(),
        })
    }

    async fn send(&self, range: Option<&Range<u64>>) -> Result<HttpResponse> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        let uri = self.url.as_str().parse();
        *request.uri_mut() = uri.map_err(|_| Error::input(place(&self.location) + ": not a valid URL"))?;
        let range = range.and_then(|range| format!("bytes={}-{}", range.start, range.end - 1).parse().ok());
        for (name, value) in [("range", range), ("authorization", self.authorization.clone())] {
            value.map(|value| request.headers_mut().insert(name, value));
        }
        self.client.execute(request).await.map_err(|error| transport_fault(&self.location, &error))
    }

    fn refusal(&self, response: &HttpResponse) -> Error {
        let status = response.status().as_u16();
        let error = refusal(&self.location, status, None);
        match (status, self.url.query()) {
            (401 | 403, Some(_)) => error.hint("if the URL is signed, it may have expired"),
            (400..=403, None) => error.hint(format!(
                "give the Authorization header in {}, or a signed URL's query in {}",
                variable(self.role, "authorization"),
                variable(self.role, "url_query"),
            )),
            _ => error,
        }
    }

    pub async fn resolve(&self, location: &str) -> Result<Entry> {
        // An entry holds no query, so the two files could not be told apart when they are read.
        if location != self.asked {
            return Err(Error::input(place(&self.location) + " is named twice, with different queries")
                .hint("download one of the two files"));
        }
        self.head().await?.ok_or_else(|| refusal(&self.location, 404, None))
    }

    pub async fn head(&self) -> Result<Option<Entry>> {
        let probe = || async {
            let response = self.send(Some(&(0..1))).await?;
            match (response.status().as_u16(), describe(&response)) {
                (_, Some((_, size, version))) => {
                    Ok(Some(Entry { location: self.location.clone(), size, etag: Some(version.to_owned()) }))
                }
                (404 | 410, _) => Ok(None),
                (200, _) => Ok(Some(self.copy.get_or_try_init(|| self.save(response)).await?.0.clone())),
                (206 | 416, _) => Ok(Some(self.download().await?.0.clone())),
                _ => Err(self.refusal(&response)),
            }
        };
        retry(self.patience, probe).await
    }

    pub async fn get(&self, entry: &Entry, range: Range<u64>) -> Result<Bytes> {
        let get = || async {
            let _turn = self.requests.acquire().await;
            let response = self.send(Some(&range)).await?;
            if !matches!(response.status().as_u16(), 200 | 206 | 404 | 410 | 416) {
                return Err(self.refusal(&response));
            }
            let is_planned = |(start, size, version): (u64, u64, &str)| {
                (start, size) == (range.start, entry.size) && entry.etag.as_ref().is_none_or(|etag| etag == version)
            };
            // Some servers answer a range that is the whole file as if none was asked for.
            let whole = version(&response).filter(|_| response.status() == 200).map(|version| (0, range.end, version));
            if !describe(&response).or(whole).is_some_and(is_planned) {
                return Err(Error::changed(&self.location));
            }
            let bytes = response.into_body().bytes().await.map_err(|error| transport_fault(&self.location, &error))?;
            match bytes.len() as u64 == range.end - range.start {
                true => Ok(bytes),
                false => Err(Error::transient(place(&self.location) + ": the server sent other bytes than were asked")),
            }
        };
        retry(self.patience, get).await
    }

    pub async fn copy_of(&self, entry: &Entry) -> Result<Arc<File>> {
        let (copied, file) = retry(self.patience, || self.download()).await?;
        if copied == entry { Ok(file.clone()) } else { Err(Error::changed(&self.location)) }
    }

    async fn download(&self) -> Result<&(Entry, Arc<File>)> {
        let download = || async {
            let response = self.send(None).await?;
            if response.status() == 200 { self.save(response).await } else { Err(self.refusal(&response)) }
        };
        self.copy.get_or_try_init(download).await
    }

    /// Writing blocks, which is harmless here: this runs on the caller's thread and not on the runtime's.
    async fn save(&self, response: HttpResponse) -> Result<(Entry, Arc<File>)> {
        let unwritable = |error| local::fault(&std::env::temp_dir().to_string_lossy(), error);
        let mut file = tempfile::tempfile().map_err(unwritable)?;
        let (mut size, mut checksum) = (0, crc32fast::Hasher::new());
        let mut body = response.into_body().bytes_stream();
        while let Some(bytes) = body.try_next().await.map_err(|error| transport_fault(&self.location, &error))? {
            file.write_all(&bytes).map_err(unwritable)?;
            checksum.update(&bytes);
            size += bytes.len() as u64;
        }
        let etag = Some(format!("{COPIED}{:08x}", checksum.finalize()));
        Ok((Entry { location: self.location.clone(), size, etag }, Arc::new(file)))
    }
}
