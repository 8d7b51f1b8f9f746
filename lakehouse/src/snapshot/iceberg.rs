//! An Iceberg snapshot's data files, each with the delete files that may apply.

use crate::iceberg::deletes::{DeleteFile, Kind};
use crate::iceberg::manifest::{Content, Listed, Manifests};
use crate::iceberg::metadata::{Metadata, Version};
use crate::iceberg::paths::Paths;
use crate::iceberg::{Scope, Shared, catalog, metadata, schema};
use crate::literal::Literal;
use crate::reader::{Deletes, Rules};
use crate::store::{Store, pinned};
use crate::table::{DataFile, Snapshot};
use crate::{blame, damaged};
use shardiff_common::report::Note;
use shardiff_common::{Result, Side};
use shardiff_formats::Opening;
use shardiff_formats::files::each_part;
use shardiff_storage::{Entry, absolute, redact};
use std::collections::HashMap;

pub fn from_folder(opening: &Opening, store: Store) -> Result<Snapshot> {
    let (name, metadata, note) = metadata::newest(&store, opening.side)?;
    let paths = Paths::moved(&metadata, &store);
    let mut snapshot = snapshot(opening, &metadata, store, paths).map_err(|error| about(error, &name))?;
    snapshot.notes.extend(note);
    Ok(snapshot)
}

pub fn from_file(opening: &Opening, entry: Entry) -> Result<Snapshot> {
    let (metadata, name) = (Metadata::read(opening.access, &entry)?, absolute(&entry.location)?);
    let root = name.rsplit_once('/').and_then(|(folder, _)| folder.strip_suffix("/metadata"));
    // Metadata that is kept apart from its table says nothing of where the table now is.
    let root = root.filter(|_| metadata.is_kept_with_table());
    let store = Store::unlisted(opening.access, root.unwrap_or(&name))?;
    let paths = if root.is_some() { Paths::moved(&metadata, &store) } else { Paths::default() };
    snapshot(opening, &metadata, store, paths).map_err(|error| about(error, &name))
}

pub fn from_catalog(opening: &Opening) -> Result<Snapshot> {
    let catalog::Loaded { metadata, access, ticket } = catalog::load(opening)?;
    let store = Store::unlisted(&access, &crate::store::plain(&metadata.location))?;
    let name =
        format!("`{}` at {}", opening.input.table.as_deref().unwrap_or_default(), redact(&opening.input.location));
    let snapshot = snapshot(opening, &metadata, store, Paths::default()).map_err(|error| about(error, &name))?;
    Ok(Snapshot { lent: ticket.map(|ticket| (ticket, access)), ..snapshot })
}

/// Names the metadata in an error that names no file of its own.
fn about(error: shardiff_common::Error, metadata: &str) -> shardiff_common::Error {
    if error.places().any(|place| place.contains('/')) { error } else { error.at(metadata) }
}

fn snapshot(opening: &Opening, metadata: &Metadata, store: Store, paths: Paths) -> Result<Snapshot> {
    let (version, schema_id) = metadata.choose(opening.input.version.as_deref())?;
    let schemas = schema::Schemas::new(metadata)?;
    let schema = schemas.declare(schema_id)?;
    let manifests = Manifests::new(metadata, version, &schema.columns, store, paths.clone(), opening.threads)?;
    let mut shared = Shared { paths, needs_ids: schema.needs_ids, ..Shared::default() };
    let mut files = Vec::new();
    let mut pairing = Pairing::default();
    let (data, deletes) = manifests.files()?.into_iter().partition::<Vec<_>, _>(|file| file.content == Content::Data);
    let notes = version.map(|version| check_summary(version, data.len(), deletes.len(), opening.side)).transpose()?;
    let pins = each_part(&deletes, opening.threads, |file| pinned(&manifests.store.access, &file.entry))?;
    for (file, entry) in deletes.into_iter().zip(pins) {
        let file = Listed { entry, ..file };
        let name = file.entry.location.clone();
        pairing.add(file, &mut shared, &schemas, schema_id).map_err(blame(&name))?;
    }
    for file in data {
        let deletes = pairing.deletes(&file, &shared).map_err(blame(&file.entry.location))?;
        let relative = manifests.store.relative(&file.entry.location).to_owned();
        let Listed { entry, rows, partition, constants, .. } = file;
        files.push(DataFile { entry, relative, partition, rows: Some(rows), constants, deletes });
    }
    Ok(Snapshot {
        format: "iceberg",
        id: version.map(|version| version.snapshot_id.to_string()),
        schema,
        rules: Rules::Iceberg(shared),
        files,
        ruled_out: Some(Box::new(move |filter| manifests.ruled_out(filter))),
        notes: notes.unwrap_or_default(),
        lent: None,
    })
}

/// A manifest list that is cut between two blocks still decodes, and only the summary shows it. Writers have
/// miscounted, though, so a difference is only warned of while any data is left.
fn check_summary(version: &Version, data: usize, deletes: usize, side: Side) -> Result<Vec<Note>> {
    if data == 0 && version.files("data").is_some_and(|counted| counted > 0) {
        return Err(damaged("the snapshot's summary counts data files, and its manifests list none"));
    }
    let warning = |(kind, listed): (&str, usize)| {
        let counted = version.files(kind).filter(|counted| *counted != listed)?;
        let text = format!("the snapshot's summary counts {counted} {kind} files, and its manifests list {listed}");
        Some(Note::warning("snapshot_summary", side, text))
    };
    Ok([("data", data), ("delete", deletes)].into_iter().filter_map(warning).collect())
}

/// Finds the deletes that may apply to a data file.
#[derive(Default)]
struct Pairing {
    /// By the one data file that they name.
    own: HashMap<String, Vec<Listed>>,
    /// A place in [`Shared::partitions`], by spec and values.
    partitions: HashMap<(i32, Vec<Literal>), usize>,
    /// A place in [`Shared::keys`], by field ids.
    keys: HashMap<Vec<i32>, usize>,
}

impl Pairing {
    fn add(&mut self, file: Listed, shared: &mut Shared, schemas: &schema::Schemas, schema_id: i64) -> Result<()> {
        let kind = match &file.content {
            Content::Positions { of: Some(data) } | Content::Vector { of: data, .. } => {
                self.own.entry(data.clone()).or_default().push(file);
                return Ok(());
            }
            Content::Equality { ids } => {
                if !self.keys.contains_key(ids) {
                    shared.keys.push(ids.iter().map(|id| schemas.key(*id, schema_id)).collect::<Result<_>>()?);
                    self.keys.insert(ids.clone(), shared.keys.len() - 1);
                }
                Kind::Equality(self.keys[ids])
            }
            _ => Kind::Positions,
        };
        let files = if file.unpartitioned && kind != Kind::Positions {
            &mut shared.global
        } else {
            let next = shared.partitions.len();
            let at = *self.partitions.entry(file.tuple.clone()).or_insert(next);
            shared.partitions.resize_with(self.partitions.len(), Vec::new);
            &mut shared.partitions[at]
        };
        files.push(delete_file(&file, kind));
        Ok(())
    }

    fn deletes(&self, file: &Listed, shared: &Shared) -> Result<Deletes> {
        let partition = self.partitions.get(&file.tuple).copied();
        let mut scope = Scope { sequence: file.sequence, vector: None, own: Vec::new(), partition };
        let own = self.own.get(&file.entry.location).into_iter().flatten();
        for delete in own.filter(|delete| delete.sequence >= file.sequence) {
            match &delete.content {
                Content::Vector { .. } if scope.vector.is_some() => return Err(damaged("it has two deletion vectors")),
                Content::Vector { offset, length, .. } => {
                    let (entry, offset, length) = (delete.entry.clone(), *offset, *length);
                    let stored = crate::vector::Stored::File { entry, offset, length };
                    scope.vector = Some(crate::vector::Vector { stored, rows: delete.rows });
                }
                _ => scope.own.push(delete_file(delete, Kind::Positions)),
            }
        }
        let applies = scope.vector.is_some() || shared.files(&scope).next().is_some();
        Ok(if applies { Deletes::Files(scope) } else { Deletes::None })
    }
}

fn delete_file(file: &Listed, kind: Kind) -> DeleteFile {
    DeleteFile { entry: file.entry.clone(), rows: file.rows, sequence: file.sequence, kind }
}
