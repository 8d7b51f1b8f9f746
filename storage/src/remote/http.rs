//! The HTTP client under every store's. It sees each answer before the store's client, which keeps little but text.

use super::fault::{no_ranges, refusal_of};
use super::pages;
use futures::future::BoxFuture;
use jiff::SignedDuration;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpService, ReqwestConnector};
use object_store::client::{HttpRequest, HttpResponse};
use object_store::{ClientConfigKey, ClientOptions};
use shardiff_common::{Class, Error};
use std::time::Duration;
use tokio::sync::OnceCell;

/// Silence for this long fails a request. There is no limit on a whole download, which may be long and healthy.
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// A server is silent while it takes a body, so an upload gets the timeout once more for each of these.
const UPLOAD_STEP: usize = 1 << 20;

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Service { client, options: options.clone(), uploader: OnceCell::new() }))
    }
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    options: ClientOptions,
    /// Without the read timeout, which runs from a request's start.
    uploader: OnceCell<HttpClient>,
}

impl Service {
    async fn upload(&self, request: HttpRequest, steps: u32) -> Result<HttpResponse, HttpError> {
        let connect = async || ReqwestConnector::default().connect(&self.options.clone().with_read_timeout_disabled());
        let uploader = self.uploader.get_or_try_init(connect).await;
        let uploader = uploader.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let step = self.options.get_config_value(&ClientConfigKey::ReadTimeout);
        let step = step.and_then(|text| text.parse::<SignedDuration>().ok()).map(|step| step.unsigned_abs());
        let send = async {
            let (head, body) = uploader.execute(request).await?.into_parts();
            Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
        };
        let sent = tokio::time::timeout(step.unwrap_or(READ_TIMEOUT).saturating_mul(steps + 1), send).await;
        sent.unwrap_or_else(|late| Err(HttpError::new(HttpErrorKind::Timeout, late)))
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let asks = |pair| request.uri().query().is_some_and(|query| query.split('&').any(|given| given == pair));
        let (lists_keys, lists_blobs) = (asks("list-type=2"), asks("comp=list"));
        let (is_head, is_ranged) = (request.method() == "HEAD", request.headers().contains_key("range"));
        let response = match request.body().content_length() / UPLOAD_STEP {
            0 => self.client.execute(request).await?,
            steps => self.upload(request, steps as u32).await?,
        };
        let refuse = |error: Error| {
            // The store's client tries the first kind again.
            let kind = if error.class() == Class::Transient { HttpErrorKind::Request } else { HttpErrorKind::Decode };
            HttpError::new(kind, error)
        };
        let status = response.status().as_u16();
        match status {
            200 if is_ranged || (is_head && !response.headers().contains_key("content-length")) => {
                return Err(refuse(no_ranges()));
            }
            // A redirect that says where to has been followed.
            301 | 302 | 307 | 308 => return Err(refuse(refusal_of(301, b""))),
            200..=299 if lists_keys || lists_blobs => {}
            400 => {}
            _ => return Ok(response),
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let text = String::from_utf8_lossy(&body);
        let text = match (status, refusal_of(status, &body)) {
            (400, refusal) if refusal.class() == Class::Transient => return Err(refuse(refusal)),
            (400, _) => text.into_owned(),
            _ if lists_blobs => pages::mend(&text, ["Blob", "Name"], ["BlobPrefix", "Name"]),
            _ => {
                pages::check(&text).map_err(refuse)?;
                pages::mend(&text, ["Contents", "Key"], ["CommonPrefixes", "Prefix"])
            }
        };
        Ok(HttpResponse::from_parts(head, text.into()))
    }
}

impl HttpService for Service {
    fn call<'a: 'b, 'b>(&'a self, request: HttpRequest) -> BoxFuture<'b, Result<HttpResponse, HttpError>>
    where
        Self: 'b,
    {
        Box::pin(self.send(request))
    }
}
