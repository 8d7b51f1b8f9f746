//! Finding a table's objects in a bucket.

use super::bucket::Object;
use super::{REQUESTS, pages};
use crate::glob::{self, Glob};
use crate::{Child, Entry, Listing};
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use shardiff_common::error::place;
use shardiff_common::{Error, Result};

pub async fn resolve(object: &Object, location: &str) -> Result<Listing> {
    let head = async { if location.ends_with('/') { Ok(None) } else { object.head().await } };
    // Both are asked at once, and either may be forbidden while the other answers.
    let (head, below) = future::join(head, files(object)).await;
    match (head, below) {
        (Ok(Some(entry)), Ok(files)) if entry.size == 0 && !files.is_empty() => folder(object, files),
        (Ok(Some(entry)), _) => Ok(Listing::File(entry)),
        (_, Ok(files)) if !files.is_empty() => folder(object, files),
        (_, Err(error)) | (Err(error), _) => Err(error),
        (Ok(None), Ok(_)) => resolve_glob(object, location).await,
    }
}

/// A folder that exists is a name and no pattern, whatever it holds.
async fn resolve_glob(object: &Object, location: &str) -> Result<Listing> {
    let (path, mut start) = (object.path.as_ref(), 0);
    while let Some((root, pattern)) = glob::split(path, start) {
        if let Some(slash) = pattern.find('/') {
            start = root.len() + slash;
            let named = object.at(&path[..start])?;
            let first = || async { named.bucket.store.list(Some(&named.path)).try_next().await };
            if named.request(first).await?.is_some() {
                continue;
            }
        }
        let root = object.at(root.strip_suffix('/').unwrap_or(root))?;
        let files = matches(&root, &Glob::new(location, pattern)?).await?;
        return if files.is_empty() { Err(glob::no_match(location)) } else { folder(&root, files) };
    }
    Err(Error::input(place(location) + ": no such file or folder").hint("check the path"))
}

fn folder(root: &Object, files: Vec<Entry>) -> Result<Listing> {
    Ok(Listing::Folder { root: root.location(), files })
}

async fn everything(folder: &Object) -> Result<Vec<ObjectMeta>> {
    folder.request(|| folder.bucket.store.list(Some(&folder.path)).try_collect()).await
}

pub async fn files(folder: &Object) -> Result<Vec<Entry>> {
    Ok(entries(folder, everything(folder).await?))
}

pub async fn children(folder: &Object) -> Result<Vec<Child>> {
    let level = folder.request(|| folder.bucket.store.list_with_delimiter(Some(&folder.path))).await?;
    let child =
        |path: &Path, is_folder| Child { name: pages::key(path).rsplit('/').next().unwrap_or("").into(), is_folder };
    let is_marker = |meta: &ObjectMeta| {
        meta.size == 0
            && (meta.location.as_ref().ends_with("_$folder$") || level.common_prefixes.contains(&meta.location))
    };
    let files = level.objects.iter().filter(|meta| !is_marker(meta)).map(|meta| child(&meta.location, false));
    Ok(files.chain(level.common_prefixes.iter().map(|path| child(path, true))).collect())
}

/// Goes down a level at a time while the pattern rules folders out, so that a glob in a huge bucket lists little.
async fn matches(root: &Object, glob: &Glob) -> Result<Vec<Entry>> {
    // As in a local path, `a//b` is `a/b` to a pattern.
    let relative = |path: &Path| {
        let key = pages::key(path);
        let below = key.strip_prefix(root.path.as_ref()).unwrap_or(&key);
        below.split('/').filter(|name| !name.is_empty()).collect::<Vec<_>>().join("/")
    };
    let (mut found, mut folders, mut depth) = (Vec::new(), vec![root.clone()], 0);
    while !folders.is_empty() {
        let list = async |folder: Object| {
            if !glob.narrows_at(depth) {
                return Ok((everything(&folder).await?, Vec::new()));
            }
            let level = folder.request(|| folder.bucket.store.list_with_delimiter(Some(&folder.path))).await?;
            Ok::<_, Error>((level.objects, level.common_prefixes))
        };
        let level = stream::iter(std::mem::take(&mut folders)).map(list).buffer_unordered(REQUESTS);
        for (objects, below) in level.try_collect::<Vec<_>>().await? {
            found.extend(objects.into_iter().filter(|meta| glob.takes(&relative(&meta.location))));
            for (path, relative) in below.iter().map(|path| (path, relative(path))) {
                let key = pages::key(path);
                if relative.is_empty() || glob.takes(&relative) || glob.leads_into(&relative) {
                    folders.push(root.at(if key.is_empty() { "/" } else { &key })?);
                }
            }
        }
        depth += 1;
    }
    Ok(entries(root, found))
}

/// Sorts, and drops the empty objects by which Hadoop marks folders. Markers that end in a slash are never listed.
fn entries(root: &Object, found: Vec<ObjectMeta>) -> Vec<Entry> {
    let mut found: Vec<_> = found.into_iter().map(|meta| root.bucket.entry(meta)).collect();
    found.sort_unstable_by(|a, b| a.location.cmp(&b.location));
    let is_marker = |entry: &Entry| {
        let inside = format!("{}/", entry.location);
        let next = found.get(found.partition_point(|other| other.location < inside));
        inside.ends_with("_$folder$/") || next.is_some_and(|next| next.location.starts_with(&inside))
    };
    let mut kept = found.iter().map(|entry| entry.size > 0 || !is_marker(entry)).collect::<Vec<_>>().into_iter();
    found.retain(|_| kept.next() == Some(true));
    found
}
