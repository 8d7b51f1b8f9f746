//! Object stores.

use crate::{Entry, Listing, Settings};
use bytes::Bytes;
use object_store::ObjectStore;
use shardiff_common::input::Role;
use shardiff_common::{Error, Result};
use std::sync::Arc;

pub struct Stores {
    role: Role,
}

fn unsupported<T>(location: &str) -> Result<T> {
    Err(Error::input(format!("{location}: object stores are not supported")))
}

impl Stores {
    pub fn new(role: Role, _options: &[(String, String)]) -> Self {
        Self { role }
    }

    pub fn settings(&self) -> Settings {
        Settings { role: self.role, options: Vec::new() }
    }

    pub fn locate(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, object_store::path::Path)> {
        unsupported(location)
    }

    pub fn resolve(&self, location: &str) -> Result<Listing> {
        unsupported(location)
    }

    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        unsupported(folder)
    }

    pub fn head(&self, location: &str) -> Result<Option<Entry>> {
        unsupported(location)
    }

    pub fn put(&self, location: &str, _parts: Vec<Bytes>, _replace: bool) -> Result<bool> {
        unsupported(location)
    }

    pub fn remove_all(&self, folder: &str) -> Result<()> {
        unsupported(folder)
    }
}
