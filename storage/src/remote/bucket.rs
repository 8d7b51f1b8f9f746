//! One bucket, and the single requests about an object in it.

use super::fault::{answer, store_fault};
use super::retry::retry;
use crate::Entry;
use crate::blob::truncated;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{Attribute, Error as StoreError, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use object_store::{PutMode, PutOptions, PutPayload};
use shardiff_common::{Error, Result};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

pub struct Bucket {
    /// As the user wrote it, without a slash at its end.
    pub url: String,
    pub store: Arc<dyn ObjectStore>,
    pub parts: Arc<dyn MultipartStore>,
    patience: Duration,
    requests: Semaphore,
}

impl Bucket {
    pub fn new(url: &str, store: impl ObjectStore + MultipartStore, patience: Duration) -> Self {
        let store = Arc::new(store);
        Self { url: url.to_owned(), parts: store.clone(), store, patience, requests: Semaphore::new(super::REQUESTS) }
    }

    pub fn entry(&self, meta: ObjectMeta) -> Entry {
        Entry { location: format!("{}/{}", self.url, meta.location), size: meta.size, etag: meta.e_tag }
    }
}

/// A name in a bucket: an object's, or a folder's.
#[derive(Clone)]
pub struct Object {
    pub bucket: Arc<Bucket>,
    pub path: Path,
}

/// Whether the object is missing from a bucket that exists.
fn is_absent(error: &StoreError) -> bool {
    let code = answer(error).and_then(|(_, code)| code);
    matches!(error, StoreError::NotFound { .. })
        && !matches!(code.as_deref(), Some("NoSuchBucket" | "ContainerNotFound"))
}

impl Object {
    pub fn at(&self, path: Path) -> Self {
        Self { bucket: self.bucket.clone(), path }
    }

    pub fn location(&self) -> String {
        format!("{}/{}", self.bucket.url, self.path).trim_end_matches('/').to_owned()
    }

    /// Makes a request in its turn, again while it fails transiently.
    pub async fn request<T, F>(&self, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let once = || async {
            let _turn = self.bucket.requests.acquire().await;
            send().await.map_err(|error| store_fault(&self.location(), &error))
        };
        retry(self.bucket.patience, once).await
    }

    pub async fn head(&self) -> Result<Option<Entry>> {
        if self.path.as_ref().is_empty() {
            return Ok(None);
        }
        self.request(|| async {
            match self.bucket.store.head(&self.path).await {
                Err(error) if is_absent(&error) => Ok(None),
                found => found.map(|meta| Some(self.bucket.entry(meta))),
            }
        })
        .await
    }

    pub async fn get(&self, entry: &Entry, range: Range<u64>) -> Result<Bytes> {
        let pinned = entry.etag.as_deref();
        let other = || match pinned {
            Some(_) => Err(Error::changed(&entry.location)),
            None => Err(truncated(&entry.location, range.end)),
        };
        let get = || async {
            let options =
                GetOptions { if_match: entry.etag.clone(), range: Some(range.clone().into()), ..GetOptions::default() };
            let got = self.bucket.store.get_opts(&self.path, options).await?;
            // Not every server honours the condition. Azure lists an ETag without the quotes that it sends.
            let seen = got.meta.e_tag.as_deref().map(|etag| etag.trim_matches('"'));
            let same =
                |etag: &str| got.meta.size == entry.size && seen.is_none_or(|seen| seen == etag.trim_matches('"'));
            if got.range != range || !pinned.is_none_or(same) {
                return Ok(other());
            }
            let bytes = got.bytes().await?;
            Ok(if bytes.len() as u64 == range.end - range.start { Ok(bytes) } else { other() })
        };
        // The client resumes a body that was cut off, and wraps what the server then says.
        let is_other = |error: &StoreError| match answer(error) {
            Some((412 | 416, _)) => true,
            Some((404, _)) => pinned.is_some(),
            _ => pinned.is_some() && matches!(error, StoreError::Precondition { .. } | StoreError::NotFound { .. }),
        };
        self.request(|| async { get().await.or_else(|error| if is_other(&error) { Ok(other()) } else { Err(error) }) })
            .await?
    }

    pub async fn put_new(&self, payload: PutPayload) -> Result<bool> {
        // If an answer is lost, the next try finds our own object. The mark tells it from a rival's.
        let writer = Attribute::Metadata("shardiffwriter".into());
        let mark = format!("{:x}", fastrand::u128(..) ^ u128::from(getrandom::u64().unwrap_or_default()));
        let store = &self.bucket.store;
        self.request(|| async {
            let attributes = [(writer.clone(), mark.clone())].into_iter().collect();
            let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
            match store.put_opts(&self.path, payload.clone(), options).await {
                Err(error @ (StoreError::AlreadyExists { .. } | StoreError::Precondition { .. })) => {
                    match store.get_opts(&self.path, GetOptions { head: true, ..GetOptions::default() }).await {
                        Ok(found) => Ok(found.attributes.get(&writer).is_some_and(|seen| **seen == *mark)),
                        Err(StoreError::NotFound { .. }) => Err(error),
                        Err(error) => Err(error),
                    }
                }
                put => put.map(|_| true),
            }
        })
        .await
    }

    pub async fn remove(&self) -> Result<()> {
        // A role that may write but not delete can still make a new output.
        if matches!(self.head().await, Ok(None)) {
            return Ok(());
        }
        self.remove_each(std::slice::from_ref(&self.path)).await
    }

    pub async fn remove_all(&self) -> Result<()> {
        let list = || self.bucket.store.list(Some(&self.path)).map_ok(|meta| meta.location).try_collect::<Vec<_>>();
        self.remove_each(&self.request(list).await?).await
    }

    async fn remove_each(&self, paths: &[Path]) -> Result<()> {
        self.request(|| async {
            let mut removed = self.bucket.store.delete_stream(stream::iter(paths.to_vec()).map(Ok).boxed());
            while let Some(result) = removed.next().await {
                result.map(drop).or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })?;
            }
            Ok(())
        })
        .await
    }
}
