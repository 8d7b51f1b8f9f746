//! One role's way into storage: its settings, its connections, and listing.

mod blob;
mod output;
mod readahead;

pub use blob::Blob;
pub use output::Output;
pub use readahead::{Readahead, Stream};

use crate::remote::{Cancel, Lender, Loan, Loans, Remote, Signer, Stores};
use crate::{Child, Entry, Listing, is_local, is_secret, local};
use bytes::Bytes;
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};
use shardiff_common::Result;
use shardiff_common::input::Role;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Storage settings that hold no secret, and so may be sent to workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub role: Role,
    pub options: Vec<(String, String)>,
}

/// Cheap to clone. Connections are made at first use, one for each bucket.
#[derive(Clone)]
pub struct Access(Arc<Inner>);

struct Inner {
    stores: Arc<Stores>,
    cancel: Cancel,
    read: Arc<AtomicU64>,
}

impl Access {
    /// `options` are the user's `--option`s. The role's variables, and then the usual ones, fill in the rest.
    pub fn new(role: Role, options: &[(String, String)]) -> Self {
        Self::over(Arc::new(Stores::new(role, options)))
    }

    pub(crate) fn over(stores: Arc<Stores>) -> Self {
        Self(Arc::new(Inner { stores, cancel: Cancel::default(), read: Arc::default() }))
    }

    /// A worker's access: the coordinator's settings, and its own credentials. A worker in the coordinator's
    /// process takes a [fork](Access::fork) instead, which keeps the secrets of the command line.
    pub fn from_settings(settings: &Settings) -> Self {
        Self::new(settings.role, &settings.options)
    }

    /// The same settings and connections, with a count of bytes and a [cancellation](Access::cancel) of its own.
    pub fn fork(&self) -> Self {
        Self::over(self.0.stores.clone())
    }

    /// The same, with its count of bytes and its cancellation, but that a lender's credentials come first. The lender
    /// is asked when they are needed and none of `first` is fresh.
    pub fn borrowing(&self, first: Vec<Loan>, lender: impl Lender + 'static) -> Self {
        let stores = Arc::new(self.0.stores.borrowing(Loans::new(first, Box::new(lender))));
        Self(Arc::new(Inner { stores, cancel: self.0.cancel.clone(), read: self.0.read.clone() }))
    }

    /// For one of AWS's other services. The role's settings give the credentials, and the region if this does not.
    pub async fn signer(&self, service: &str, region: Option<&str>) -> Result<Signer> {
        self.0.stores.signer(service, region).await
    }

    pub fn role(&self) -> Role {
        self.0.stores.role
    }

    /// As they were given, secrets included.
    pub fn options(&self) -> &[(String, String)] {
        &self.0.stores.options
    }

    /// Waits for a request of the caller's own, until the access is [cancelled](Access::cancel).
    pub fn wait<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        self.0.cancel.wait(request)
    }

    /// The same for its clones and forks, and for no other access in this process. Under two identities, one
    /// [`Entry`] may be two files.
    pub fn identity(&self) -> u64 {
        self.0.stores.identity
    }

    pub fn settings(&self) -> Settings {
        let Stores { role, options, .. } = &*self.0.stores;
        let public = options.iter().filter(|(key, value)| !is_secret(key) && crate::redact(value) == *value);
        Settings { role: *role, options: public.cloned().collect() }
    }

    /// Refuses an option that no store knows.
    pub fn check_options(&self) -> Result<()> {
        crate::remote::check_options(&self.0.stores.options)
    }

    /// Ends every read, listing and upload of this access and its clones, now and later, with `Class::Cancelled`.
    /// Removing still works, so that a cancelled run can clean up.
    pub fn cancel(&self) {
        self.0.cancel.set();
    }

    /// Fails once it is cancelled, for one who waits on something other than storage.
    pub fn go_on(&self) -> Result<()> {
        self.0.cancel.check()
    }

    pub(crate) fn remote(&self) -> Remote<'_> {
        Remote { stores: &self.0.stores, cancel: &self.0.cancel }
    }

    /// A file, folder or glob. A location that does not exist is an error, and so is an unknown option.
    pub fn resolve(&self, location: &str) -> Result<Listing> {
        self.check_options()?;
        if is_local(location) { local::resolve(location) } else { self.remote().resolve(location) }
    }

    /// Every file under a folder, at any depth, in path order. A folder that does not exist has none.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        if is_local(folder) { local::list(folder) } else { self.remote().list(folder) }
    }

    /// What lies directly in a folder, by name. A prefix in a bucket exists only while something lies under it, so there
    /// the answer may be nothing where a local folder that does not exist is an error.
    pub fn children(&self, folder: &str) -> Result<Vec<Child>> {
        self.check_options()?;
        let mut children = if is_local(folder) { local::children(folder) } else { self.remote().children(folder) }?;
        children.sort_unstable();
        Ok(children)
    }

    /// The file, if it exists.
    pub fn head(&self, location: &str) -> Result<Option<Entry>> {
        if is_local(location) { local::head(location) } else { self.remote().head(location) }
    }

    pub fn open(&self, entry: &Entry) -> Result<Blob> {
        Blob::open(self, entry)
    }

    /// The whole of a small file.
    pub fn read(&self, entry: &Entry) -> Result<Bytes> {
        self.open(entry)?.read(0..entry.size)
    }

    /// Exactly these ranges, in their order. Those in object stores are fetched many at once.
    pub fn read_many(&self, ranges: &[(Entry, Range<u64>)]) -> Result<Vec<Bytes>> {
        blob::read_many(self, ranges)
    }

    /// Writes a staged file whole or not at all, making its folders. Locally, only this user can read it:
    /// [`Access::create`] is for outputs.
    pub fn put(&self, location: &str, parts: Vec<Bytes>) -> Result<()> {
        if is_local(location) {
            local::put(location, &parts, true).map(drop)
        } else {
            self.remote().put(location, parts)
        }
    }

    /// Like [`Access::put`], but returns false and changes nothing if the file exists. For small files.
    pub fn put_new(&self, location: &str, parts: Vec<Bytes>) -> Result<bool> {
        if is_local(location) { local::put(location, &parts, false) } else { self.remote().put_new(location, parts) }
    }

    /// Begins a file for the user, making its folders.
    pub fn create(&self, location: &str) -> Result<Output> {
        Output::create(self, location)
    }

    /// Refuses a place where [`Access::create`] would fail, or whose local folder does not exist. Changes nothing.
    pub fn check_writable(&self, location: &str) -> Result<()> {
        if is_local(location) { local::check_writable(location) } else { self.remote().check_writable(location) }
    }

    /// The same for a folder of outputs, which need not exist yet.
    pub fn check_writable_folder(&self, folder: &str) -> Result<()> {
        if is_local(folder) {
            local::check_writable_folder(folder)
        } else {
            self.remote().check_writable(&crate::join(folder, "_SUCCESS"))
        }
    }

    /// Removes a file. One that does not exist is no error, and a device or a pipe stays.
    pub fn remove(&self, location: &str) -> Result<()> {
        if is_local(location) { local::remove(location) } else { self.fork().remote().remove(location) }
    }

    /// Removes a folder and all in it. One that does not exist is no error.
    pub fn remove_all(&self, folder: &str) -> Result<()> {
        if is_local(folder) { local::remove_all(folder) } else { self.fork().remote().remove_all(folder) }
    }

    /// The store that holds a location, and its path there, for a library that reads by itself. Its errors may
    /// quote a credential: show them only through [`store_fault`](crate::store_fault).
    pub fn object_store(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, object_store::path::Path)> {
        if is_local(location) { local::object_store(location) } else { self.remote().object_store(location) }
    }

    /// Adds to the bytes read, for a reader that has its own connection.
    pub fn count(&self, bytes: u64) {
        self.0.read.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The bytes read since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.0.read.swap(0, Ordering::Relaxed)
    }
}
