//! Each page of a listing, checked and mended before the store's client reads it.
//!
//! The client takes any XML without a continuation token for the last page: an error sent with status 200, a proxy's
//! page, or the first page from a server that knows only the older way of paging. A table would silently lose files.
//! It also lists the folder marker `a/` as the object `a`, and fails on a key with `//`.
//!
//! An object's name cannot be mistaken for a tag, since XML escapes its `<`.

use super::fault::{not_a_store, refusal_in};
use object_store::path::{Path, PathPart};
use shardiff_common::{Error, Result};

/// Stands in a listing for the name between two slashes. It is a character for private use.
const NO_NAME: &str = "\u{10fffd}";

/// For S3 and GCS.
pub fn check(page: &str) -> Result<()> {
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

/// Drops the folder markers, and names what has no name. Each kind of item is its element and that of its key.
pub fn mend(page: &str, object: [&str; 2], folder: [&str; 2]) -> String {
    let pass = |page: &str, [item, key]: [&str; 2], keeps_folders: bool| {
        let (open, close, key) = (format!("<{item}>"), format!("</{item}>"), format!("<{key}>"));
        let mut pieces = page.split(&open);
        let mut mended = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let named = piece.split_once(&key).and_then(|(before, rest)| Some((before, rest.split_once('<')?)));
            match (named, piece.split_once(&close)) {
                (Some((_, (name, _))), Some((_, after))) if name.ends_with('/') && !keeps_folders => mended += after,
                (Some((before, (name, after))), _) => {
                    let name =
                        name.split_inclusive('/').flat_map(|part| [if part == "/" { NO_NAME } else { "" }, part]);
                    mended.extend([open.as_str(), before, &key].into_iter().chain(name).chain(["<", after]));
                }
                (None, _) => mended.extend([&open, piece]),
            }
        }
        mended
    };
    pass(&pass(page, object, false), folder, true)
}

/// The key that a listed path stands for.
pub fn key(listed: &Path) -> String {
    listed.as_ref().split('/').map(|part| if part == NO_NAME { "" } else { part }).collect::<Vec<_>>().join("/")
}

/// The path by which the client asks for a key. It has none for one that begins with a slash.
pub fn path(key: &str) -> Option<Path> {
    let path = key.split('/').try_fold(Path::default(), |path, part| Some(path.join(PathPart::parse(part).ok()?)));
    path.filter(|path| path.as_ref() == key)
}
