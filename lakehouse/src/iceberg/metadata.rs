//! A table's metadata file: finding the current one, and choosing a snapshot in it.

use crate::store::{Store, below, plain};
use crate::{blame, damaged, unsupported};
use serde::Deserialize;
use shardiff_common::error::place;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result, Side};
use shardiff_storage::{Access, Entry};
use shardiff_values::value::json;
use std::collections::HashMap;
use std::io::Read;

/// The most that a metadata file may hold, once it is decompressed.
pub const MOST_BYTES: u64 = 1 << 30;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Metadata {
    table_uuid: Option<String>,
    pub location: String,
    last_updated_ms: i64,
    current_schema_id: Option<i64>,
    /// Of format version 1.
    partition_spec: Vec<PartitionField>,
    partition_specs: Vec<PartitionSpec>,
    properties: Option<HashMap<String, serde_json::Value>>,
    current_snapshot_id: Option<i64>,
    snapshots: Option<Vec<Version>>,
    refs: Option<HashMap<String, Reference>>,
    /// Each as its JSON text, since a default must keep every digit.
    #[serde(skip)]
    pub schemas: Vec<Vec<u8>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PartitionSpec {
    spec_id: i32,
    fields: Vec<PartitionField>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub name: String,
    pub transform: String,
    pub source_id: Option<i32>,
}

/// What Iceberg calls a snapshot.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Version {
    pub snapshot_id: i64,
    pub manifest_list: Option<String>,
    /// Format version 1 may list them here.
    pub manifests: Option<Vec<String>>,
    schema_id: Option<i64>,
    summary: Option<HashMap<String, serde_json::Value>>,
    key_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Reference {
    snapshot_id: i64,
    #[serde(rename = "type")]
    kind: String,
}

impl Version {
    /// The live `data` or `delete` files, as its writer counted them.
    pub fn files(&self, kind: &str) -> Option<usize> {
        self.summary.as_ref()?.get(&format!("total-{kind}-files"))?.as_str()?.parse().ok()
    }
}

impl Metadata {
    pub fn read(access: &Access, entry: &Entry) -> Result<Self> {
        let too_large = || Error::input(place(&entry.location) + " holds more than 1 GiB, which is the limit");
        if entry.size > MOST_BYTES {
            return Err(too_large());
        }
        let (stored, mut inflated) = (access.read(entry)?, Vec::new());
        if !stored.starts_with(&[0x1f, 0x8b]) {
            return Self::parse(&stored).map_err(blame(&entry.location));
        }
        match flate2::read::MultiGzDecoder::new(&stored[..]).take(MOST_BYTES + 1).read_to_end(&mut inflated) {
            Ok(size) if size as u64 > MOST_BYTES => Err(too_large()),
            Ok(_) => Self::parse(&inflated).map_err(blame(&entry.location)),
            Err(_) => Err(damaged("its gzip cannot be decoded").at(&entry.location)),
        }
    }

    pub fn parse(text: &[u8]) -> Result<Self> {
        let invalid = || damaged("it is not the metadata of an Iceberg table");
        let members = json::members(text).map_err(|_| invalid())?;
        let member = |name: &str| members.iter().find(|(key, _)| **key == *name.as_bytes()).map(|(_, text)| *text);
        if member("view-uuid").is_some() {
            return Err(unsupported("an Iceberg view"));
        }
        match member("format-version").and_then(|text| serde_json::from_slice::<u32>(text).ok()).ok_or_else(invalid)? {
            1..=3 => {}
            other => return Err(unsupported(format_args!("Iceberg format version {other}"))),
        }
        let schemas = match member("schemas") {
            Some(all) => json::elements(all).map_err(|_| invalid())?,
            None => vec![member("schema").ok_or_else(invalid)?],
        };
        let metadata: Self = serde_json::from_slice(text).map_err(|_| invalid())?;
        if metadata.location.is_empty() {
            return Err(invalid());
        }
        Ok(Self { schemas: schemas.into_iter().map(<[u8]>::to_vec).collect(), ..metadata })
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.as_ref()?.get(name)?.as_str()
    }

    pub fn is_kept_with_table(&self) -> bool {
        self.property("write.metadata.path").is_none_or(|folder| {
            below(&plain(&self.location), &plain(folder)).is_some_and(|path| path.trim_end_matches('/') == "metadata")
        })
    }

    pub fn manifest_lists(&self) -> impl Iterator<Item = &str> {
        self.snapshots.iter().flatten().filter_map(|version| version.manifest_list.as_deref())
    }

    pub fn specs(&self) -> HashMap<i32, Vec<PartitionField>> {
        match self.partition_specs.is_empty() {
            true => HashMap::from([(0, self.partition_spec.clone())]),
            false => self.partition_specs.iter().map(|spec| (spec.spec_id, spec.fields.clone())).collect(),
        }
    }

    /// The snapshot that has this id, branch or tag, or else the current one, and the id of the schema to read it by.
    pub fn choose(&self, wanted: Option<&str>) -> Result<(Option<&Version>, i64)> {
        let current = self.current_schema_id.unwrap_or(0);
        let find = |id: i64| self.snapshots.iter().flatten().find(|version| version.snapshot_id == id);
        let named = |name: &str| self.refs.as_ref()?.get(name);
        let (version, follows_table) = match wanted {
            None => {
                let id = self.current_snapshot_id.filter(|id| *id != -1);
                let Some(id) = id.or_else(|| Some(named("main")?.snapshot_id)) else { return Ok((None, current)) };
                (find(id).ok_or_else(|| damaged("its current snapshot is not among its snapshots"))?, true)
            }
            Some(wanted) => {
                let by_id = wanted.parse().ok().and_then(find).map(|version| (version, false));
                let by_name = || named(wanted).and_then(|it| Some((find(it.snapshot_id)?, it.kind == "branch")));
                by_id.or_else(by_name).ok_or_else(|| self.no_such(wanted))?
            }
        };
        if version.key_id.is_some() {
            return Err(unsupported("Iceberg's table encryption"));
        }
        Ok((Some(version), version.schema_id.filter(|_| !follows_table).unwrap_or(current)))
    }

    fn no_such(&self, wanted: &str) -> Error {
        let latest = self.snapshots.iter().flatten().rev().take(5).map(|version| version.snapshot_id.to_string());
        Error::input(format!("the table has no snapshot, branch or tag `{wanted}`: it has expired, or never was"))
            .hint(format!("its latest snapshots are [{}]", latest.collect::<Vec<_>>().join(", ")))
    }
}

/// The number in `v3.metadata.json` or `00003-<uuid>.metadata.json`.
fn number(name: &str) -> Option<u64> {
    let name = name.strip_prefix('v').unwrap_or(name);
    let (digits, rest) = name.split_at(name.find(['-', '.'])?);
    // A name that is only a UUID may begin with eight digits.
    digits.parse().ok().filter(|_| digits.len() != 8 || rest.starts_with('.') || rest.len() > 50)
}

/// The newest metadata file in a table's folder: its location, its content, and a warning if that is in doubt.
pub fn newest(store: &Store, side: Side) -> Result<(String, Metadata, Option<Note>)> {
    let is_metadata = |name: &str| {
        !name.starts_with(['.', '_']) && name.strip_suffix(".gz").unwrap_or(name).ends_with(".metadata.json")
    };
    let files = store.files_in("metadata").filter(|(name, _)| is_metadata(name));
    let mut files: Vec<_> = files.map(|(name, entry)| (number(name), entry)).collect();
    files.sort_by_key(|(number, _)| *number);
    let (Some(first), Some(last)) = (files.first(), files.last()) else {
        return Err(Error::input(place(&store.root) + " has no metadata/*.metadata.json, as an Iceberg table does")
            .hint("name the table's folder, or its metadata file"));
    };
    let read = |entry: &Entry| Metadata::read(&store.access, entry).map(|read| (entry.location.clone(), read));
    let mut best: (String, Metadata) = read(last.1)?;
    // Two writers may have tried the last commit.
    let mut in_doubt = matches!(&files[..], [.., before, _] if first.0.is_none() || before.0 == last.0);
    // A dropped table may have left its files here, with higher numbers than its successor's.
    let repeated = files.windows(2).find(|pair| pair[0].0 == pair[1].0).unwrap_or_default();
    for (_, entry) in repeated.iter().chain([first]).filter(|(_, entry)| *entry != last.1) {
        in_doubt = in_doubt || read(entry)?.1.table_uuid != best.1.table_uuid;
    }
    if !in_doubt {
        return Ok((best.0, best.1, None));
    }
    for (_, entry) in files.iter().rev().skip(1) {
        let other = read(entry)?;
        if other.1.last_updated_ms > best.1.last_updated_ms {
            best = other;
        }
    }
    let text = format!(
        "several metadata files could be the current one; {} was read, as the last written. To be sure, name the \
         metadata file, or the table in its catalog",
        best.0
    );
    Ok((best.0, best.1, Some(Note::warning("metadata_in_doubt", side, text))))
}
