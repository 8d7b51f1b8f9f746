//! Delta tables. `delta_kernel` replays the log and checks the protocol; the rest is ours.

mod log;
mod schema;
mod statistics;

use super::declared::Declared;
use super::literal::Literal;
use super::partition::folders;
use super::reader::{Deletes, Rules};
use super::store::{Store, plain};
use super::table::{DataFile, Snapshot};
use super::vector::{FRAME, Stored, Vector};
use super::{blame, damaged, unsupported};
use log::{Add, Descriptor, Log};
use percent_encoding::percent_decode_str;
use shardiff_common::error::{place, words};
use shardiff_common::report::Note;
use shardiff_common::{Error, Result};
use shardiff_formats::Opening;
use shardiff_storage::is_local;
use shardiff_values::types::Type;
use shardiff_values::value::Value;
use shardiff_values::value::time::Moment;
use std::collections::HashSet;

pub fn open(opening: &Opening, store: Store) -> Result<Snapshot> {
    let version = opening.input.version.as_ref().map(|version| {
        version.parse().map_err(|_| {
            Error::input(words(format!("`{version}` is not a version of ")) + place(&store.root))
                .hint("Delta counts them from 0")
        })
    });
    let log = Log::open(&store, version.transpose()?)?;
    let (schema, stored_names) = schema::declare(&log).map_err(blame(&store.root))?;
    let partition = log.partition_columns().iter().map(|name| {
        let at = schema.columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase());
        at.ok_or_else(|| damaged(format_args!("its schema lacks the partition column `{name}`")).at(&store.root))
    });
    let partition: Vec<_> = partition.collect::<Result<_>>()?;
    let (mut files, mut zoneless) = (Vec::new(), None);
    log.each_file(|add| {
        let entry = store.entry(&locate(&store, add.path)?, Some(add.size))?;
        let (mut constants, mut shown) = (Vec::new(), Vec::new());
        for &at in &partition {
            let Declared { name, ty, .. } = &schema.columns[at];
            let text = partition_value(&add, &stored_names[at]);
            let value = text.filter(|_| *ty != Type::Null).map(|text| Literal::spelled(ty, text)).transpose();
            let place = |error: Error| error.at(format_args!("{}: its value for `{name}`", store.root));
            constants.push((at, value.map_err(place)?.unwrap_or_default()));
            shown.push((name.as_str(), text.map(str::to_owned)));
            if ty.is_utc() && matches!(text.and_then(|text| Moment::parse(text.as_bytes())), Some(Moment::Local(_))) {
                zoneless = Some(name.clone());
            }
        }
        let vector = add.vector.as_ref().map(|it| vector(&store, it).map_err(blame(&entry.location))).transpose()?;
        files.push(DataFile {
            relative: store.relative(&entry.location).to_owned(),
            entry,
            partition: folders(shown),
            rows: add.statistics.and_then(statistics::rows),
            constants,
            deletes: vector.map_or(Deletes::None, Deletes::Vector),
        });
        Ok(())
    })?;
    let note = zoneless.map(|name| {
        let text = format!("the log gives the partition column `{name}` without a zone; it was read as UTC");
        Note::new("partition_zone", opening.side, text)
    });
    let (id, columns) = (log.version().to_string(), schema.columns.clone());
    let ruled_out = move |filter: &dyn shardiff_values::prune::Prune| {
        let mut found = HashSet::new();
        log.each_file(|add| {
            let known = add.statistics.and_then(statistics::Statistics::parse).unwrap_or_default();
            if !filter.may_pass(&|at| known.bounds(&stored_names[at], &columns[at])) {
                found.insert(locate(&store, add.path)?);
            }
            Ok(())
        })?;
        Ok(found)
    };
    Ok(Snapshot {
        format: "delta",
        id: Some(id),
        schema,
        rules: Rules::None,
        files,
        ruled_out: Some(Box::new(ruled_out)),
        notes: note.into_iter().collect(),
        lent: None,
    })
}

/// None is NULL, which the log also writes as the empty string.
fn partition_value<'a>(add: &Add<'a>, name: &str) -> Option<&'a str> {
    let exact = add.partition.iter().find(|(key, _)| *key == name);
    let found = exact.or_else(|| add.partition.iter().find(|(key, _)| key.to_lowercase() == name.to_lowercase()));
    found.and_then(|(_, value)| *value).filter(|value| !value.is_empty())
}

/// The log holds URIs, most of them relative to the table.
fn locate(store: &Store, uri: &str) -> Result<String> {
    let path = percent_decode_str(uri).decode_utf8().map_err(|_| damaged("a path is not UTF-8").at(&store.root))?;
    let has_scheme =
        uri.split_once(":/").is_some_and(|(scheme, _)| scheme.bytes().all(|it| it.is_ascii_alphanumeric()));
    Ok(match path.starts_with('/') {
        false if has_scheme => plain(&path),
        false => store.location(&path),
        true if is_local(&store.root) => path.into_owned(),
        true => store.root.splitn(4, '/').take(3).collect::<Vec<_>>().join("/") + &path,
    })
}

fn vector(store: &Store, descriptor: &Descriptor) -> Result<Vector> {
    /// The letters of a UUID in Z85.
    const ENCODED_UUID: usize = 20;
    let Descriptor { storage, text, offset, size, rows } = *descriptor;
    let invalid = || damaged("the log does not describe its deletion vector");
    let location = match storage {
        "i" => {
            let body = z85::decode(text).ok().and_then(|padded| padded.get(..size as usize).map(<[u8]>::to_vec));
            return Ok(Vector { stored: Stored::Inline(body.ok_or_else(invalid)?), rows });
        }
        "u" => {
            let (folder, uuid) = text.split_at_checked(text.len().saturating_sub(ENCODED_UUID)).ok_or_else(invalid)?;
            let uuid = z85::decode(uuid).ok().and_then(|uuid| uuid.try_into().ok()).ok_or_else(invalid)?;
            store.location(format!("{folder}/deletion_vector_{}.bin", Value::Uuid(uuid)).trim_start_matches('/'))
        }
        "p" => locate(store, text)?,
        other => return Err(unsupported(format_args!("a deletion vector of storage type `{other}`"))),
    };
    // A file's first byte is its format's version.
    let stored =
        Stored::File { entry: store.entry(&location, None)?, offset: offset.unwrap_or(1), length: size + FRAME };
    Ok(Vector { stored, rows })
}
