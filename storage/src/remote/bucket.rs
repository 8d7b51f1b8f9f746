//! One bucket, and the single requests about an object in it.

use super::fault::{answer, store_fault};
use super::pages;
use super::retry::retry;
use crate::Entry;
use crate::entry::truncated;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, Checksum};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{Attribute, Error as StoreError, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use object_store::{PutMode, PutOptions, PutPayload};
use shardiff_common::{Error, Result};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::Semaphore;

/// What the version of an object begins with, if its server gives no ETag.
const MODIFIED: &str = "modified:";

pub trait Store: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Store for T {}

pub struct Bucket {
    /// As the user wrote it, without a slash at its end.
    pub url: String,
    pub store: Arc<dyn Store>,
    /// S3's, to make `summing` from.
    builder: Option<AmazonS3Builder>,
    /// A client that sends checksums, once the bucket has asked for them: one with Object Lock does. They cost time,
    /// and some compatible stores refuse them.
    summing: OnceLock<Arc<dyn Store>>,
    patience: Duration,
    requests: Semaphore,
}

impl Bucket {
    pub fn new(url: &str, store: impl Store, patience: Duration) -> Self {
        let (url, store, requests) = (url.to_owned(), Arc::new(store), Semaphore::new(super::REQUESTS));
        Self { url, store, builder: None, summing: OnceLock::new(), patience, requests }
    }

    pub fn with_builder(self, builder: AmazonS3Builder) -> Self {
        Self { builder: Some(builder), ..self }
    }

    pub fn entry(&self, meta: ObjectMeta) -> Entry {
        let etag = meta.e_tag.or_else(|| Some(format!("{MODIFIED}{}", meta.last_modified.timestamp())));
        Entry { location: format!("{}/{}", self.url, pages::key(&meta.location)), size: meta.size, etag }
    }

    pub fn writer(&self) -> Arc<dyn Store> {
        self.summing.get().unwrap_or(&self.store).clone()
    }

    /// Runs `write`, and once more if its failure has changed the [writer](Self::writer).
    pub fn writing<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        let was_summing = self.summing.get().is_some();
        write().or_else(|error| if self.summing.get().is_some() && !was_summing { write() } else { Err(error) })
    }

    fn heed(&self, error: &StoreError) {
        if let (Some((400, Some(code))), Some(builder)) = (answer(error), &self.builder)
            && ["InvalidRequest", "MissingContentMD5"].contains(&code.as_str())
            && let Ok(store) = builder.clone().with_checksum_algorithm(Checksum::SHA256).build()
        {
            self.summing.get_or_init(|| Arc::new(store));
        }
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
    /// Another name in the same bucket.
    pub fn at(&self, key: &str) -> Result<Self> {
        let unnamed = || {
            Error::input("the name begins with a slash").at(format_args!("{}/{key}", self.bucket.url)).hint("rename it")
        };
        Ok(Self { bucket: self.bucket.clone(), path: pages::path(key).ok_or_else(unnamed)? })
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
            send()
                .await
                .inspect_err(|error| self.bucket.heed(error))
                .map_err(|error| store_fault(&self.location(), &error))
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
            let modified = pinned.and_then(|pinned| pinned.strip_prefix(MODIFIED));
            let if_match = entry.etag.clone().filter(|_| modified.is_none());
            let options = GetOptions { if_match, range: Some(range.clone().into()), ..GetOptions::default() };
            let got = self.bucket.store.get_opts(&self.path, options).await?;
            // Not every server honours the condition. Azure lists an ETag without the quotes that it sends.
            let is_version = |pinned: &str| match (modified, got.meta.last_modified.timestamp()) {
                (Some(planned), seen) => seen == 0 || seen.to_string() == planned,
                _ => got.meta.e_tag.as_ref().is_none_or(|seen| seen.trim_matches('"') == pinned.trim_matches('"')),
            };
            let same = |pinned: &str| got.meta.size == entry.size && is_version(pinned);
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
        let store = &self.bucket.writer();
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
        let list = || self.bucket.store.list(Some(&self.path)).try_collect::<Vec<_>>();
        let found = self.request(list).await?;
        self.remove_each(&found.iter().filter_map(|meta| pages::path(&pages::key(&meta.location))).collect::<Vec<_>>())
            .await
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
