//! A snapshot's manifests, and the live files that they list.

use super::metadata::{Metadata, PartitionField, Version};
use super::paths::Paths;
use crate::avro::{self, Avro, Record};
use crate::declared::Declared;
use crate::literal::{self, Literal};
use crate::partition::folders;
use crate::store::Store;
use crate::{blame, damaged, unsupported};
use shardiff_common::{Error, Result};
use shardiff_formats::files::each_part;
use shardiff_formats::parquet::Find;
use shardiff_storage::Entry;
use shardiff_values::prune::{Bounds, Prune};
use shardiff_values::types::Type;
use shardiff_values::value::{Value, time};
use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};

/// An entry's status once its file has left the table.
const DELETED: i64 = 2;
/// The id of `file_path` in a file of position deletes.
pub const PATH_ID: i32 = 2_147_483_546;

pub struct Manifests {
    pub store: Store,
    paths: Paths,
    threads: usize,
    specs: HashMap<i32, Vec<PartitionField>>,
    columns: Vec<Declared>,
    all: Vec<Manifest>,
}

struct Manifest {
    entry: Entry,
    /// None if only the manifest's own header gives it.
    spec: Option<i32>,
    sequence: i64,
    /// Its live entries, if the list counts them.
    live: Option<u64>,
}

impl Borrow<Entry> for Manifest {
    fn borrow(&self) -> &Entry {
        &self.entry
    }
}

/// A live data file or delete file.
pub struct Listed {
    pub entry: Entry,
    pub content: Content,
    pub rows: u64,
    /// Its data sequence number: a delete applies only to what came before it.
    pub sequence: i64,
    /// Its spec and partition values, in a form that does not depend on the writer or on a promoted type.
    pub tuple: (i32, Vec<Literal>),
    pub unpartitioned: bool,
    /// As `name=value` folders.
    pub partition: String,
    pub constants: Vec<(usize, Literal)>,
}

impl Borrow<Entry> for Listed {
    fn borrow(&self) -> &Entry {
        &self.entry
    }
}

/// `of` is the present location of the one data file that a delete names.
#[derive(PartialEq)]
pub enum Content {
    Data,
    Positions { of: Option<String> },
    Vector { of: String, offset: u64, length: u64 },
    Equality { ids: Vec<i32> },
}

fn lacks(field: &str) -> Error {
    damaged(format_args!("an entry has no valid `{field}`"))
}

/// The value for a field id in one of the maps of statistics.
fn bound<'a>(file: &'a Avro, map: &str, id: i32) -> Option<&'a [u8]> {
    let entry = file.items(map).iter().find(|entry| entry.long("key") == Some(id.into()))?;
    if let Avro::Bytes(bytes) = entry.get("value")? { Some(bytes) } else { None }
}

impl Manifests {
    pub fn new(
        metadata: &Metadata,
        version: Option<&Version>,
        columns: &[Declared],
        store: Store,
        paths: Paths,
        threads: usize,
    ) -> Result<Self> {
        let mut all = Vec::new();
        match version.map(|version| (&version.manifest_list, &version.manifests)) {
            None => {}
            Some((Some(list), _)) => {
                let list = store.entry(&paths.locate(list), None)?;
                let bytes = store.access.read(&list)?;
                for record in avro::records(&bytes).map_err(blame(&list.location))? {
                    all.push(record.and_then(|it| Manifest::new(&it, &store, &paths)).map_err(blame(&list.location))?);
                }
            }
            Some((None, Some(manifests))) => {
                for path in manifests {
                    let entry = store.entry(&paths.locate(path), None)?;
                    all.push(Manifest { entry, spec: None, sequence: 0, live: None });
                }
            }
            Some((None, None)) => return Err(damaged("its snapshot names no manifests")),
        }
        Ok(Self { store, paths, threads, specs: metadata.specs(), columns: columns.to_vec(), all })
    }

    /// What `look` makes of each live entry, given its manifest, its spec's id, the entry and the entry's file.
    fn each<T: Send>(&self, look: impl Fn(&Manifest, i32, &Avro, &Avro) -> Result<Option<T>> + Sync) -> Result<Vec<T>> {
        let read = |manifest: &Manifest| {
            let bytes = self.store.access.read(&manifest.entry)?;
            let spec = manifest.spec.map_or_else(|| own_spec(&bytes), Ok)?;
            let (mut found, mut live) = (Vec::new(), 0);
            for entry in avro::records(&bytes)? {
                let entry = entry?;
                match entry.long("status") {
                    Some(DELETED) => continue,
                    Some(0 | 1) => live += 1,
                    _ => return Err(lacks("status")),
                }
                found.extend(look(manifest, spec, &entry, entry.get("data_file").ok_or_else(|| lacks("data_file"))?)?);
            }
            // Avro that is cut between two blocks still decodes.
            match manifest.live.filter(|counted| *counted > live) {
                Some(counted) => Err(damaged(format_args!("it lists {live} files, and its snapshot says {counted}"))),
                None => Ok(found),
            }
        };
        let found = each_part(&self.all, self.threads, |it| read(it).map_err(blame(&it.entry.location)))?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn files(&self) -> Result<Vec<Listed>> {
        self.each(|manifest, spec, entry, file| {
            let location = self.location(file)?;
            let content = self.content(file).map_err(blame(&location))?;
            let mut listed = Listed {
                entry: self.store.entry(&location, file.count("file_size_in_bytes"))?,
                content,
                rows: file.count("record_count").ok_or_else(|| lacks("record_count"))?,
                sequence: entry.long("sequence_number").unwrap_or(manifest.sequence),
                tuple: (spec, Vec::new()),
                unpartitioned: true,
                partition: String::new(),
                constants: Vec::new(),
            };
            self.partition(file, &mut listed)?;
            Ok(Some(listed))
        })
    }

    fn location(&self, file: &Avro) -> Result<String> {
        Ok(self.paths.locate(file.text("file_path").ok_or_else(|| lacks("file_path"))?))
    }

    fn content(&self, file: &Avro) -> Result<Content> {
        if file.get("key_metadata").is_some() {
            return Err(unsupported("Iceberg's table encryption"));
        }
        let format = file.text("file_format").ok_or_else(|| lacks("file_format"))?.to_ascii_uppercase();
        let only_path = || {
            let (lower, upper) = bound(file, "lower_bounds", PATH_ID).zip(bound(file, "upper_bounds", PATH_ID))?;
            // Bounds that were both cut short name no file, and the deletes would be lost.
            std::str::from_utf8(lower).ok().filter(|path| lower == upper && path.ends_with(".parquet"))
        };
        let of = || file.text("referenced_data_file").or_else(only_path).map(|path| self.paths.locate(path));
        let count = |field: &str| file.count(field).ok_or_else(|| lacks(field));
        match (file.long("content").unwrap_or(0), format.as_str()) {
            (0, "PARQUET" | "ORC" | "AVRO") => Ok(Content::Data),
            (1, "PARQUET" | "ORC" | "AVRO") => Ok(Content::Positions { of: of() }),
            (1, "PUFFIN") => Ok(Content::Vector {
                of: of().ok_or_else(|| lacks("referenced_data_file"))?,
                offset: count("content_offset")?,
                length: count("content_size_in_bytes")?,
            }),
            (2, "PARQUET" | "ORC" | "AVRO") => {
                let ids = file.items("equality_ids").iter().map(|id| avro::long(id)?.try_into().ok());
                let mut ids: Vec<_> = ids.collect::<Option<_>>().unwrap_or_default();
                ids.sort_unstable();
                if ids.is_empty() { Err(lacks("equality_ids")) } else { Ok(Content::Equality { ids }) }
            }
            (0..=2, _) => Err(unsupported(format_args!("an Iceberg file in {format}"))),
            (other, _) => Err(unsupported(format_args!("an Iceberg file of content type {other}"))),
        }
    }

    fn partition(&self, file: &Avro, listed: &mut Listed) -> Result<()> {
        let spec = listed.tuple.0;
        let fields = self.specs.get(&spec).ok_or_else(|| damaged(format_args!("its table has no spec {spec}")))?;
        let values = if let Some(Avro::Record(values)) = file.get("partition") { &values[..] } else { &[] };
        if values.len() != fields.len() {
            return Err(lacks("partition"));
        }
        let mut shown = Vec::new();
        for (field, (_, stored)) in fields.iter().zip(values).filter(|(field, _)| field.transform != "void") {
            let bare = bare(stored).ok_or_else(|| lacks("partition"))?;
            let text = match self.columns.iter().position(|column| field.gives(column)) {
                Some(at) => {
                    let Declared { name, ty, .. } = &self.columns[at];
                    let value = Literal::typed(ty, avro::value(stored, ty)?).map_err(|_| lacks("partition"))?;
                    let text = (name.as_str(), value.value().show());
                    listed.constants.push((at, value));
                    text
                }
                None => (field.name.as_str(), transformed(&field.transform, &bare)),
            };
            shown.push(text);
            listed.tuple.1.push(bare);
        }
        (listed.unpartitioned, listed.partition) = (shown.is_empty(), folders(shown));
        Ok(())
    }

    /// The data files in which, by their statistics, no row passes.
    pub fn ruled_out(&self, filter: &dyn Prune) -> Result<HashSet<String>> {
        let found = self.each(|_, spec, _, file| {
            // A partition's value may stand in for the stored column that the statistics describe.
            let known =
                |at: usize| match self.specs.get(&spec).into_iter().flatten().any(|it| it.gives(&self.columns[at])) {
                    true => Bounds::default(),
                    false => bounds(file, &self.columns[at]),
                };
            if file.long("content").unwrap_or(0) != 0 || filter.may_pass(&known) {
                return Ok(None);
            }
            self.location(file).map(Some)
        })?;
        Ok(found.into_iter().collect())
    }
}

impl PartitionField {
    /// Whether its value is the column's.
    fn gives(&self, column: &Declared) -> bool {
        self.transform == "identity" && matches!(column.find, Find::Id(id, _) if Some(id) == self.source_id)
    }
}

impl Manifest {
    fn new(record: &Avro, store: &Store, paths: &Paths) -> Result<Self> {
        if record.get("key_metadata").is_some() {
            return Err(unsupported("Iceberg's table encryption"));
        }
        let path = record.text("manifest_path").ok_or_else(|| lacks("manifest_path"))?;
        let count = |status: &str| {
            record.count(&format!("{status}_files_count")).or(record.count(&format!("{status}_data_files_count")))
        };
        Ok(Self {
            entry: store.entry(&paths.locate(path), record.count("manifest_length"))?,
            spec: record.long("partition_spec_id").and_then(|id| id.try_into().ok()),
            sequence: record.long("sequence_number").unwrap_or(0),
            live: count("added").zip(count("existing")).map(|(added, existing)| added + existing),
        })
    }
}

fn own_spec(manifest: &[u8]) -> Result<i32> {
    let reader = avro::reader(manifest)?;
    let stated = reader.user_metadata().get("partition-spec-id");
    Ok(stated.and_then(|id| std::str::from_utf8(id).ok()?.parse().ok()).unwrap_or(0))
}

/// A partition value without its logical type, on which writers differ.
fn bare(stored: &Avro) -> Option<Literal> {
    match avro::taken(stored) {
        Avro::Float(value) => Literal::of(&Value::float((*value).into(), 64)),
        Avro::Uuid(uuid) => Some(Literal::Bytes(uuid.into_bytes().into())),
        Avro::Decimal(_) => Literal::of(&avro::value(stored, &Type::Decimal { precision: 38, scale: 0 }).ok()?),
        other => match avro::long(other) {
            Some(count) => Some(Literal::Exact(count.into(), 0)),
            None => Literal::of(&avro::value(other, &Type::Binary).ok()?),
        },
    }
}

/// A transform's result as Iceberg's own folders show it.
fn transformed(transform: &str, value: &Literal) -> Option<String> {
    let count = if let Literal::Exact(count, 0) = value { i32::try_from(*count).ok().map(i64::from) } else { None };
    Some(match (transform, count) {
        ("year", Some(years)) => (1970 + years).to_string(),
        ("month", Some(months)) => format!("{}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1),
        ("day", Some(day)) => time::show_date(day),
        ("hour", Some(hours)) => format!("{}-{:02}", time::show_date(hours.div_euclid(24)), hours.rem_euclid(24)),
        _ => value.value().show()?,
    })
}

fn bounds(file: &Avro, column: &Declared) -> Bounds<'static> {
    let Find::Id(id, _) = column.find else { return Bounds::default() };
    // A bound keeps the type that its file was written with, which its length tells.
    let end = |map: &str| {
        let count = match (&column.ty, bound(file, map, id)?) {
            (Type::Int { .. } | Type::Date, &[a, b, c, d]) => i32::from_le_bytes([a, b, c, d]).into(),
            (Type::Int { .. } | Type::Timestamp { .. }, bytes) => i64::from_le_bytes(bytes.try_into().ok()?),
            _ => return None,
        };
        Some(literal::counted(&column.ty, count))
    };
    crate::bounds::within(end("lower_bounds").zip(end("upper_bounds")))
}
