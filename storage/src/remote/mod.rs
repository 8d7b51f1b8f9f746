//! Object stores and web servers.

mod aws;
mod azure;
mod bucket;
mod connect;
mod fault;
mod http;
mod list;
mod loan;
mod pages;
mod retry;
mod settings;
mod signer;
#[cfg(test)]
mod tests;
mod upload;
mod web;

pub use fault::store_fault;
pub use loan::{Lender, Loan, Loans};
pub use retry::{Cancel, spawn};
pub use settings::check_options;
pub use signer::Signer;
pub use upload::Upload;

use crate::location::{is_web, scheme};
use crate::{Child, Entry, Listing, redact};
use bucket::{Bucket, Object};
use bytes::Bytes;
use loan::Lent;
use object_store::ObjectStore;
use object_store::path::Path;
use settings::{Cloud, Config, Variables};
use shardiff_common::error::place;
use shardiff_common::input::Role;
use shardiff_common::{Error, Result};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use tokio::sync::Mutex;
use web::Resource;

/// Requests to one bucket at once. Each takes a connection, and many systems allow a process 256 or 1,024.
pub const REQUESTS: usize = 64;

/// A role's settings, and the connections made with them.
pub struct Stores {
    pub identity: u64,
    pub role: Role,
    pub options: Vec<(String, String)>,
    /// These come before the role's own credentials, where they serve.
    pub loans: Option<Arc<Loans>>,
    /// By the URL up to the object's name, and the loan's prefix.
    buckets: Cache<Bucket>,
    /// By the URL without its query.
    resources: Cache<Resource>,
}

/// Its lock is only waited for inside [`crate::io::wait`]: a thread that did so with a turn in hand could keep the
/// lock's holder from ever getting one.
type Cache<T> = Mutex<HashMap<String, Arc<T>>>;

impl Stores {
    pub fn new(role: Role, options: &[(String, String)]) -> Self {
        static MADE: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let identity = MADE.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Self {
            identity,
            role,
            options: options.to_vec(),
            loans: None,
            buckets: Cache::default(),
            resources: Cache::default(),
        }
    }

    pub fn borrowing(&self, loans: Loans) -> Self {
        Self { loans: Some(Arc::new(loans)), ..Self::new(self.role, &self.options) }
    }

    async fn config(&self, cloud: Cloud, authority: &str, lent: Option<&Lent>) -> Result<Config> {
        let variables = Variables::of_process(cloud, self.role).await;
        match lent {
            Some(lent) => lent.config(cloud, authority, self.role, &self.options, variables),
            None => Config::gather(cloud, authority, self.role, &self.options, &variables),
        }
    }

    pub async fn signer(&self, service: &str, region: Option<&str>) -> Result<Signer> {
        Signer::new(self.config(Cloud::S3, "", None).await?, service, region).await
    }
}

/// Where a blob's ranges come from.
pub enum Origin {
    Object(Object),
    Web(Arc<Resource>),
}

impl Origin {
    /// Exactly these bytes, of the version that `entry` names.
    pub async fn get(&self, entry: &Entry, range: Range<u64>) -> Result<Bytes> {
        match self {
            Self::Object(object) => object.get(entry, range).await,
            Self::Web(resource) => resource.get(entry, range).await,
        }
    }
}

pub enum Opened {
    Ranged(Origin),
    Copy(Arc<File>),
}

/// The blocking face of the stores, for one access.
#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub stores: &'a Stores,
    pub cancel: &'a Cancel,
}

impl Remote<'_> {
    fn cached<T>(self, cache: &Cache<T>, key: &str, make: impl AsyncFnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(found) = cache.try_lock().ok().and_then(|cache| cache.get(key).cloned()) {
            return Ok(found);
        }
        self.cancel.wait(async {
            let mut cache = cache.lock().await;
            if !cache.contains_key(key) {
                cache.insert(key.to_owned(), Arc::new(make().await?));
            }
            Ok(cache[key].clone())
        })
    }

    fn object(self, location: &str) -> Result<Object> {
        let shown = redact(location);
        let refuse = |fault: &str, hint: &str| Err(Error::input(place(&shown) + format!(": {fault}")).hint(hint));
        let (scheme, rest) = scheme(location).unwrap_or_default();
        let Some(cloud) = Cloud::of(scheme) else {
            return match is_web(location) {
                true => refuse("a web address can only be read, as one file", "use a path, s3://, gs:// or az://"),
                false => refuse("the scheme is not known", "use a path, s3://, gs://, az:// or https://"),
            };
        };
        if shown != location {
            let hint = format!("give it in a variable, such as {}", cloud.example_variable(self.stores.role));
            return refuse("a credential cannot be a part of this URL", &hint);
        }
        let (authority, name) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._@$".contains(&byte);
        if authority.is_empty() || !authority.bytes().all(is_name) {
            return refuse("that is not a bucket's name", "write SCHEME://BUCKET/PATH");
        }
        let Some(path) = pages::path(name.trim_end_matches('/')) else {
            return refuse(
                "the path is not valid",
                "leave out a second / after the bucket, . and .., and control characters",
            );
        };
        let url = format!("{scheme}://{authority}");
        let lent = self.stores.loans.as_ref().map(|loans| self.cancel.wait(Lent::serving(loans, location)));
        let lent = lent.transpose()?.flatten();
        let lent = lent.as_ref();
        let key = lent.map_or_else(|| url.clone(), |lent| format!("{url} {}", lent.loan.prefix));
        let connect = async || connect::bucket(&url, self.stores.config(cloud, authority, lent).await?, lent).await;
        let bucket = self.cached(&self.stores.buckets, &key, connect).map_err(|error| error.at(&shown))?;
        Ok(Object { bucket, path })
    }

    fn resource(self, location: &str) -> Result<Arc<Resource>> {
        let open = async || Resource::new(location, self.stores.config(Cloud::Web, "", None).await?);
        self.cached(&self.stores.resources, web::public(location), open).map_err(|error| error.at(redact(location)))
    }

    pub fn object_store(self, location: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        self.object(location).map(|object| (object.bucket.store.clone() as Arc<dyn ObjectStore>, object.path))
    }

    pub fn resolve(self, location: &str) -> Result<Listing> {
        if is_web(location) {
            return self.cancel.wait(self.resource(location)?.resolve(location)).map(Listing::File);
        }
        self.cancel.wait(list::resolve(&self.object(location)?, location))
    }

    pub fn list(self, folder: &str) -> Result<Vec<Entry>> {
        if is_web(folder) { Ok(Vec::new()) } else { self.cancel.wait(list::files(&self.object(folder)?)) }
    }

    pub fn children(self, folder: &str) -> Result<Vec<Child>> {
        self.cancel.wait(list::children(&self.object(folder)?))
    }

    pub fn head(self, location: &str) -> Result<Option<Entry>> {
        if is_web(location) {
            return self.cancel.wait(self.resource(location)?.head());
        }
        self.cancel.wait(self.object(location)?.head())
    }

    pub fn open(self, entry: &Entry) -> Result<Opened> {
        if !is_web(&entry.location) {
            return Ok(Opened::Ranged(Origin::Object(self.object(&entry.location)?)));
        }
        let resource = self.resource(&entry.location)?;
        match web::is_copied(entry) {
            true => self.cancel.wait(resource.copy_of(entry)).map(Opened::Copy),
            false => Ok(Opened::Ranged(Origin::Web(resource))),
        }
    }

    pub fn upload(self, location: &str) -> Result<Upload> {
        let object = self.object(location)?;
        if location.ends_with('/') || object.path.as_ref().is_empty() {
            return Err(Error::input(place(location) + " is a folder").hint("name a file to write"));
        }
        Ok(Upload::new(object, self.cancel.clone()))
    }

    pub fn put(self, location: &str, parts: Vec<Bytes>) -> Result<()> {
        self.object(location)?.bucket.writing(|| self.upload(location)?.put(parts.clone()))
    }

    pub fn put_new(self, location: &str, parts: Vec<Bytes>) -> Result<bool> {
        let object = self.object(location)?;
        object.bucket.writing(|| self.cancel.wait(object.put_new(parts.iter().cloned().collect())))
    }

    pub fn check_writable(self, location: &str) -> Result<()> {
        check_options(&self.stores.options)?;
        self.object(location)?.bucket.writing(|| self.upload(location)?.probe())
    }

    pub fn remove(self, location: &str) -> Result<()> {
        self.cancel.wait(self.object(location)?.remove())
    }

    pub fn remove_all(self, folder: &str) -> Result<()> {
        self.cancel.wait(self.object(folder)?.remove_all())
    }
}
