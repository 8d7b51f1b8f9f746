//! The timeline: which writes completed, and what each says that it wrote and replaced.
//!
//! An instant is the time at which a write was requested, as digits. Hudi orders instants as text.

use super::properties::Properties;
use crate::avro::{self, Avro, Record};
use crate::declared::Declared;
use crate::store::Store;
use crate::{blame, damaged, unsupported};
use arrow_array::cast::AsArray;
use serde::{Deserialize, Serialize};
use shardiff_common::error::place;
use shardiff_common::{Error, Result};
use shardiff_formats::files::each_part;
use shardiff_formats::parquet::File;
use shardiff_storage::Entry;
use shardiff_values::types::Type;
use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};

const WRITES: [&str; 3] = ["commit", "deltacommit", "replacecommit"];

/// Which instants' files and log blocks are a part of the table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Commits {
    completed: BTreeSet<String>,
    pending: BTreeSet<String>,
    /// Instants before this have been archived, which only completed ones are.
    start: String,
}

impl Commits {
    pub fn count(&self, instant: &str) -> bool {
        self.is_active(instant) || (instant < self.start.as_str() && !self.pending.contains(instant))
    }

    /// Whether no write was ever begun, as far as the timeline shows.
    pub fn is_empty(&self) -> bool {
        self.completed.is_empty() && self.pending.is_empty()
    }

    /// Whether it completed, and its commit is still there to be read.
    pub fn is_active(&self, instant: &str) -> bool {
        self.completed.contains(instant)
    }
}

/// A file of the timeline.
struct Instant<'a> {
    entry: &'a Entry,
    time: &'a str,
    /// Table version 6 does not record it, and has `time` here.
    completion: &'a str,
    action: &'a str,
    completed: bool,
}

impl Borrow<Entry> for &Instant<'_> {
    fn borrow(&self) -> &Entry {
        self.entry
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Commit {
    #[serde(skip)]
    pub instant: String,
    #[serde(skip)]
    completion: String,
    partition_to_write_stats: HashMap<String, Vec<Written>>,
    /// File groups, by their folder.
    pub partition_to_replace_file_ids: HashMap<String, Vec<String>>,
    extra_metadata: HashMap<String, Option<String>>,
    operation_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    path: Option<String>,
    log_offset: Option<i64>,
    file_size_in_bytes: Option<i64>,
}

pub struct Timeline {
    pub commits: Commits,
    /// In the order in which they completed.
    pub active: Vec<Commit>,
    /// The folder of archived instants, in a table that records when each completed.
    history: Option<String>,
}

impl<'a> Instant<'a> {
    /// Reads `TIME[_COMPLETION].ACTION[.STATE]`. A commit in flight is just `TIME.inflight`.
    fn new(name: &'a str, entry: &'a Entry) -> Option<Self> {
        let (times, rest) = name.split_once('.')?;
        let (time, completion) = times.split_once('_').unwrap_or((times, times));
        let (action, completed) = match rest.split_once('.') {
            Some((action, "requested" | "inflight")) => (action, false),
            Some(_) => return None,
            None if rest == "inflight" => ("commit", false),
            None => (rest, true),
        };
        let is_time = !time.is_empty() && time.bytes().all(|byte| byte.is_ascii_digit());
        is_time.then_some(Self { entry, time, completion, action, completed })
    }
}

impl Timeline {
    /// As of the commit `version`, if one is given.
    pub fn read(store: &Store, properties: &Properties, version: Option<&str>, threads: usize) -> Result<Self> {
        let folder = match properties.is_version_6() {
            true => ".hoodie".to_owned(),
            false => format!(".hoodie/{}", properties.get("hoodie.timeline.path").unwrap_or("timeline")),
        };
        let all: Vec<_> = store.files_in(&folder).filter_map(|(name, entry)| Instant::new(name, entry)).collect();
        let (done, mut pending): (Vec<_>, Vec<_>) = all.iter().partition(|instant| instant.completed);
        let finished: BTreeSet<_> = done.iter().map(|instant| instant.time).collect();
        pending.retain(|instant| !finished.contains(instant.time));
        if let Some(restore) = pending.iter().find(|instant| instant.action == "restore") {
            return Err(Error::input(place(&restore.entry.location) + ": a restore is under way")
                .hint("compare the table once it has finished"));
        }
        let mut writes: Vec<_> = done.iter().copied().filter(|instant| WRITES.contains(&instant.action)).collect();
        // Archiving may pass over a savepoint, and leave it behind.
        let is_saved = |time: &str| done.iter().any(|instant| instant.action == "savepoint" && instant.time == time);
        let times = || writes.iter().map(|instant| instant.time);
        let mut start = times().filter(|time| !is_saved(time)).min().or(times().min()).unwrap_or_default();
        if let Some(version) = version {
            let is_kept = is_saved(version) || times().max() == Some(version);
            if !times().any(|time| time == version) || (!is_kept && is_cleaned(store, &all, version)?) {
                return Err(Error::input(
                    place(&store.root) + format!(" has no instant `{version}`: it has expired, or never was"),
                )
                .hint(format!("name a completed commit in {folder} that the cleaner has kept")));
            }
            writes.retain(|instant| instant.time <= version);
            start = start.min(version);
        }
        writes.sort_by_key(|instant| instant.completion);
        let active = each_part(&writes, threads, |instant| {
            let commit = Commit::parse(&store.access.read(instant.entry)?).map_err(blame(&instant.entry.location))?;
            Ok(Commit { instant: instant.time.into(), completion: instant.completion.into(), ..commit })
        })?;
        if active.iter().any(|commit| commit.extra("latest_schema").is_some()) {
            return Err(unsupported("schema evolution on read (hoodie.schema.on.read.enable)").at(&store.root));
        }
        let commits = Commits {
            completed: writes.iter().map(|instant| instant.time.to_owned()).collect(),
            pending: pending.iter().map(|instant| instant.time.to_owned()).collect(),
            start: start.to_owned(),
        };
        let history = properties.get("hoodie.timeline.history.path").unwrap_or("history");
        Ok(Self { commits, active, history: (!properties.is_version_6()).then(|| format!("{folder}/{history}")) })
    }

    pub fn latest(&self) -> Option<String> {
        self.commits.completed.last().cloned()
    }

    /// The last writer's. A compaction or a clustering may still have the one from before.
    pub fn schema(&self) -> Option<&str> {
        let has_fields = |schema: &&str| schema.contains("\"fields\"");
        let stated = || self.active.iter().rev().filter_map(|it| Some((it, it.extra("schema").filter(has_fields)?)));
        let rewrites =
            |it: &Commit| matches!(it.operation_type.as_deref(), Some("COMPACT" | "LOG_COMPACT" | "CLUSTER"));
        stated().find(|(commit, _)| !rewrites(commit)).or_else(|| stated().next()).map(|(_, schema)| schema)
    }

    /// Whether a log file is named for the write that made it, and not for its base file.
    pub fn names_logs_for_writes(&self) -> bool {
        self.history.is_some()
    }

    /// When each of these instants completed, if that is recorded.
    pub fn completions(&self, store: &Store, wanted: &BTreeSet<&str>) -> Result<HashMap<String, String>> {
        let mut found: HashMap<_, _> =
            self.active.iter().map(|it| (it.instant.clone(), it.completion.clone())).collect();
        let Some(history) = self.history.as_ref().filter(|_| !wanted.iter().all(|it| found.contains_key(*it))) else {
            return Ok(found);
        };
        let columns = ["instantTime", "completionTime"].map(|name| Declared::new(name, Type::String).column());
        for (_, entry) in store.files_in(history).filter(|(name, _)| name.ends_with(".parquet")) {
            let cells = File::open(&store.access, entry)?.read_all(&columns)?;
            let texts =
                |at: usize| cells[at].as_binary_view().iter().map(|it| String::from_utf8_lossy(it.unwrap_or_default()));
            let rows = texts(0).zip(texts(1)).filter(|(time, _)| wanted.contains(&**time));
            found.extend(rows.map(|(time, completion)| (time.into_owned(), completion.into_owned())));
        }
        Ok(found)
    }
}

/// Whether the cleaner may have removed files of that version. Nothing else would show that they are gone.
fn is_cleaned(store: &Store, all: &[Instant], version: &str) -> Result<bool> {
    let cleans = all.iter().filter(|instant| instant.action == "clean" && instant.time > version);
    let Some(last) = cleans.max_by_key(|instant| (instant.time, instant.completed)) else { return Ok(false) };
    let bytes = store.access.read(last.entry)?;
    let record = avro::records(&bytes).ok().and_then(|mut records| records.next()?.ok());
    let kept = record.as_ref().and_then(|record| record.text("earliestCommitToRetain"));
    Ok(kept.is_none_or(|kept| kept.is_empty() || version < kept))
}

impl Commit {
    /// JSON up to table version 6, and Avro since.
    fn parse(bytes: &[u8]) -> Result<Self> {
        let json = match bytes.starts_with(avro::MAGIC) {
            true => avro::records(bytes)?.next().transpose()?.as_ref().map(as_json),
            false => serde_json::from_slice(bytes).ok().map(without_nulls),
        };
        let commit = json.filter(serde_json::Value::is_object).and_then(|json| serde_json::from_value(json).ok());
        commit.ok_or_else(|| damaged("it is not a Hudi commit"))
    }

    fn extra(&self, key: &str) -> Option<&str> {
        self.extra_metadata.get(key)?.as_deref().filter(|value| !value.is_empty())
    }

    /// The paths that it wrote to, with where it began in each, and the size that each had at least.
    pub fn files(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        let bytes = |stated: Option<i64>| stated.unwrap_or(0).max(0) as u64;
        self.partition_to_write_stats.values().flatten().filter_map(move |file| {
            Some((
                file.path.as_deref()?.trim_start_matches('/'),
                bytes(file.log_offset),
                bytes(file.file_size_in_bytes),
            ))
        })
    }
}

fn without_nulls(mut commit: serde_json::Value) -> serde_json::Value {
    if let Some(members) = commit.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    commit
}

/// As far as a commit needs it. Fields that are null are left out.
fn as_json(value: &Avro) -> serde_json::Value {
    let member = |name: &String, value: &Avro| Some((name.clone(), as_json(value))).filter(|(_, it)| !it.is_null());
    match avro::taken(value) {
        Avro::String(text) => text.as_str().into(),
        Avro::Array(items) => items.iter().map(as_json).collect(),
        Avro::Map(entries) => entries.iter().filter_map(|(name, value)| member(name, value)).collect(),
        Avro::Record(fields) => fields.iter().filter_map(|(name, value)| member(name, value)).collect(),
        other => avro::long(other).into(),
    }
}
