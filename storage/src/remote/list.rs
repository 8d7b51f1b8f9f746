//! Finding a table's objects in a bucket.

use super::REQUESTS;
use super::bucket::Object;
use crate::glob::{self, Glob};
use crate::{Entry, Listing};
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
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
        (Ok(None), Ok(_)) => {
            let Some((root, pattern)) = glob::split(object.path.as_ref()) else {
                return Err(Error::input(format!("{location}: no such file or folder")).hint("check the path"));
            };
            let root = object.at(Path::parse(root).map_err(|error| Error::internal(error.to_string()))?);
            let files = matches(&root, &Glob::new(location, pattern)?).await?;
            if files.is_empty() { Err(glob::no_match(location)) } else { folder(&root, files) }
        }
    }
}

fn folder(root: &Object, files: Vec<Entry>) -> Result<Listing> {
    Ok(Listing::Folder { root: root.location(), files })
}

async fn everything(folder: &Object) -> Result<Vec<ObjectMeta>> {
    folder.request(|| folder.bucket.store.list(Some(&folder.path)).try_collect()).await
}

pub async fn files(folder: &Object) -> Result<Vec<Entry>> {
    entries(folder, everything(folder).await?).await
}

/// Goes down a level at a time while the pattern rules folders out, so that a glob in a huge bucket lists little.
async fn matches(root: &Object, glob: &Glob) -> Result<Vec<Entry>> {
    let relative = |path: &Path| path.as_ref()[root.path.as_ref().len()..].trim_start_matches('/').to_owned();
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
            let wanted = |path: &Path| glob.takes(&relative(path)) || glob.leads_into(&relative(path));
            folders.extend(below.into_iter().filter(wanted).map(|path| root.at(path)));
        }
        depth += 1;
    }
    entries(root, found).await
}

/// Sorts, and drops the empty objects by which consoles and Hadoop mark folders. The client lists `a/` as `a`.
async fn entries(root: &Object, mut found: Vec<ObjectMeta>) -> Result<Vec<Entry>> {
    found.sort_unstable_by(|a, b| a.location.as_ref().cmp(b.location.as_ref()));
    let is_file = async |meta: &ObjectMeta| {
        let inside = format!("{}/", meta.location);
        let next = found.get(found.partition_point(|other| other.location.as_ref() < inside.as_str()));
        let is_folder = next.is_some_and(|next| next.location.as_ref().starts_with(&inside));
        if is_folder || meta.location == root.path || inside.ends_with("_$folder$/") {
            return Ok::<_, Error>(false);
        }
        Ok(inside.ends_with("/_SUCCESS/") || root.at(meta.location.clone()).head().await?.is_some())
    };
    let empty = stream::iter(found.iter().filter(|meta| meta.size == 0));
    let mut kept = empty.map(is_file).buffered(REQUESTS).try_collect::<Vec<_>>().await?.into_iter();
    found.retain(|meta| meta.size > 0 || kept.next() == Some(true));
    Ok(found.into_iter().map(|meta| root.bucket.entry(meta)).collect())
}
