//! Each file group's latest slice: a base file, and the log files that came after it.
//!
//! Hudi finds them by listing. The commits that are not archived yet also name what they wrote, which shows a file
//! that is missing, and one that a failed task left behind.

use super::log::LogFile;
use super::timeline::{Commits, Timeline};
use crate::store::Store;
use crate::{damaged, unsupported};
use shardiff_common::error::{Sentence, place};
use shardiff_common::{Error, Result};
use shardiff_storage::{Entry, is_local};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub struct Slice {
    /// Its partition's, within the table.
    pub folder: String,
    pub base: Option<Entry>,
    /// In the order in which they are merged.
    pub logs: Vec<LogFile>,
}

/// `GROUP_TOKEN_INSTANT.parquet`, or `.GROUP_INSTANT.log.NUMBER_TOKEN`. The order is that of merging.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a> {
    folder: &'a str,
    group: &'a str,
    instant: &'a str,
    /// A log file's number.
    log: Option<u64>,
    token: &'a str,
    path: &'a str,
}

impl<'a> Name<'a> {
    fn new(path: &'a str) -> Option<Self> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let (group, instant, log, token) = match name.strip_prefix('.') {
            Some(name) => {
                let (stem, rest) = name.split_once(".log.")?;
                let ((group, instant), (number, token)) =
                    (stem.rsplit_once('_')?, rest.split_once('_').unwrap_or((rest, "")));
                (group, instant, Some(number.parse().ok()?), token)
            }
            None => {
                let (rest, instant) = name.rsplit_once('.')?.0.rsplit_once('_')?;
                let (group, token) = rest.rsplit_once('_')?;
                (group, instant, None, token)
            }
        };
        // This leaves out checksums and change logs, whose names end otherwise.
        let is_sound = !instant.is_empty() && instant.bytes().all(|byte| byte.is_ascii_digit()) && !token.contains('.');
        is_sound.then_some(Self { folder, group, instant, log, token, path })
    }

    /// Whether it looks like the table's own, wherever it lies: a writer's token, and no hidden folder.
    fn is_data(&self) -> bool {
        let is_hidden = |folder: &str| folder.starts_with(['.', '_']) && !folder.contains('=');
        let is_token = self.token.split('-').map(|part| part.parse::<u64>().is_ok()).eq([true; 3]);
        is_token && !self.folder.split('/').any(is_hidden)
    }
}

/// What the active commits say of a file.
#[derive(Default)]
struct Promise {
    size: u64,
    writes: BTreeMap<String, u64>,
}

pub fn latest(store: &Store, timeline: &Timeline) -> Result<Vec<Slice>> {
    let mut promises = HashMap::<&str, Promise>::new();
    let mut replaced = HashSet::new();
    for commit in &timeline.active {
        for (path, offset, size) in commit.files() {
            let promise = promises.entry(path).or_default();
            promise.size = promise.size.max(size);
            let first = promise.writes.entry(commit.instant.clone()).or_insert(offset);
            *first = offset.min(*first);
        }
        for (folder, groups) in &commit.partition_to_replace_file_ids {
            replaced.extend(groups.iter().map(|group| (folder.as_str(), group.as_str())));
        }
    }
    let mut groups = BTreeMap::<_, Vec<Name>>::new();
    for name in names(store, &timeline.commits, &promises)? {
        let counts = match name.log {
            None if timeline.commits.is_active(name.instant) => promises.contains_key(name.path),
            // Each of its blocks says which write it belongs to.
            Some(_) if !timeline.names_logs_for_writes() => true,
            _ => timeline.commits.count(name.instant),
        };
        if counts && !replaced.contains(&(name.folder, name.group)) {
            groups.entry((name.folder, name.group)).or_default().push(name);
        }
    }
    // A write that began before a compaction, and completed after it began, is not in the base file that it made.
    let earlier = groups.values().flat_map(|names| names.iter().filter(|name| is_earlier_log(name, base(names))));
    let completions = match timeline.names_logs_for_writes() {
        true => timeline.completions(store, &earlier.map(|name| name.instant).collect())?,
        false => HashMap::new(),
    };
    let slice = |((folder, _), names): ((&str, &str), Vec<Name>)| {
        let base = base(&names);
        let completed_later = |log: &Name| {
            completions.get(log.instant).zip(base).is_some_and(|(completion, base)| completion.as_str() > base.instant)
        };
        let logs =
            names.iter().filter(|name| name.log.is_some() && (!is_earlier_log(name, base) || completed_later(name)));
        let logs = logs.map(|name| log_file(store, timeline, name, promises.get(name.path))).collect::<Result<_>>()?;
        let base = base.map(|base| match base.path.ends_with(".parquet") {
            true => store.entry(&store.location(base.path), None),
            false => Err(unsupported("a base file that is not Parquet").at(store.location(base.path))),
        });
        Ok(Slice { folder: folder.to_owned(), base: base.transpose()?, logs })
    };
    groups.into_iter().map(slice).collect()
}

fn base<'a, 'n>(group: &'a [Name<'n>]) -> Option<&'a Name<'n>> {
    group.iter().rfind(|name| name.log.is_none())
}

fn is_earlier_log(name: &Name, base: Option<&Name>) -> bool {
    name.log.is_some() && base.is_some_and(|base| name.instant < base.instant)
}

/// The files in the table's partitions, and those that its commits name.
fn names<'a>(store: &'a Store, commits: &Commits, promises: &HashMap<&'a str, Promise>) -> Result<BTreeSet<Name<'a>>> {
    let listed = || store.files().map(|(path, _)| path).filter(|path| !path.starts_with(".hoodie/"));
    let folders = listed().map(|path| path.rsplit_once('/').unwrap_or(("", path)));
    let partitions = folders.filter(|(_, name)| name.starts_with(".hoodie_partition_metadata"));
    let partitions: HashSet<_> = partitions.map(|(folder, _)| folder).collect();
    let (mut names, strays): (BTreeSet<_>, _) =
        listed().filter_map(Name::new).partition(|name| partitions.contains(name.folder));
    // Tools that copy a table may skip hidden files, and what is left must not pass for a table with fewer rows.
    let incomplete = |what: Sentence| Error::input(what).hint("copy the table again, with its hidden files");
    if let Some(name) =
        names.iter().chain(&strays).find(|name| commits.is_empty() && name.is_data() && name.log.is_none())
    {
        return Err(incomplete(
            place(&store.root) + " has no commit in its timeline, though it holds " + place(name.path),
        ));
    }
    let is_archived = |name: &Name| commits.count(name.instant) && !commits.is_active(name.instant);
    if let Some(name) = strays.iter().find(|name| name.is_data() && is_archived(name)) {
        let file = store.location(name.path);
        return Err(incomplete(place(file) + " is in a folder that has no .hoodie_partition_metadata"));
    }
    for path in promises.keys().filter(|path| !path.ends_with(".cdc")) {
        names.insert(Name::new(path).ok_or_else(|| unsupported("this kind of Hudi file").at(store.location(path)))?);
    }
    Ok(names)
}

fn log_file(store: &Store, timeline: &Timeline, name: &Name, promise: Option<&Promise>) -> Result<LogFile> {
    let entry = store.entry(&store.location(name.path), None)?;
    if let Some(Promise { size, .. }) = promise.filter(|promise| promise.size > entry.size) {
        return Err(
            damaged(format_args!("it has {} bytes, and its commit wrote {size}", entry.size)).at(&entry.location)
        );
    }
    // An archived commit may have written any part of it.
    let is_archived = timeline.commits.count(name.instant) && !timeline.commits.is_active(name.instant);
    let committed = if is_archived { entry.size } else { promise.map_or(0, |promise| promise.size) };
    let writes = promise.map(|promise| promise.writes.clone()).unwrap_or_default();
    // A writer may append to it meanwhile. What was there stays as it is, and only that is read. In an object store,
    // though, none goes back to a file that is committed.
    let is_final = timeline.names_logs_for_writes() || (promise.is_some() && !is_local(&entry.location));
    let etag = entry.etag.clone().filter(|_| is_final);
    Ok(LogFile { entry: Entry { etag, ..entry }, committed, writes })
}
