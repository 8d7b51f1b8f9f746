//! Checking each page of an S3 or GCS listing before the store's client reads it.
//!
//! The client takes any XML without a continuation token for the last page: an error sent with status 200, a proxy's
//! page, or the first page from a server that knows only the older way of paging. A table would silently lose files.

use super::fault::{not_a_store, refusal_in};
use futures::future::BoxFuture;
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpService, ReqwestConnector};
use object_store::client::{HttpRequest, HttpResponse};
use shardiff_common::{Error, Result};

#[derive(Debug)]
pub struct CheckedPages;

impl HttpConnector for CheckedPages {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Checking(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Checking(HttpClient);

impl HttpService for Checking {
    fn call<'a: 'b, 'b>(&'a self, request: HttpRequest) -> BoxFuture<'b, Result<HttpResponse, HttpError>>
    where
        Self: 'b,
    {
        let lists = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "list-type=2"));
        Box::pin(async move {
            let response = self.0.execute(request).await?;
            if !lists || !response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let page = body.bytes().await?;
            check(&String::from_utf8_lossy(&page)).map_err(|error| HttpError::new(HttpErrorKind::Decode, error))?;
            Ok(HttpResponse::from_parts(head, page.into()))
        })
    }
}

/// An object's name cannot be mistaken for a tag, since XML escapes its `<`.
fn check(page: &str) -> Result<()> {
    let text = |tag: &str| Some(page.split_once(tag)?.1.split('<').next()?.trim());
    match text("<IsTruncated>") {
        Some("true") if text("<NextContinuationToken>").is_none_or(str::is_empty) => {
            Err(Error::input("the server gives only the first part of the listing")
                .hint("use a server that has ListObjectsV2, or compare folders that hold fewer files"))
        }
        None if !page.contains("<ListBucket") => Err(match text("<Code>") {
            _ if page.trim().is_empty() => Error::transient("the server's listing is empty"),
            Some(code) => refusal_in(code),
            None => not_a_store(),
        }),
        _ => Ok(()),
    }
}
