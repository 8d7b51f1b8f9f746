//! A fingerprint as a table: it has columns, and no rows to read.

use crate::{Description, Layout, Need, Opening, Table, Title};
use shardiff_common::fingerprint::{self, Fingerprint, MAGIC};
use shardiff_common::report::{FileRecord, InputRecord};
use shardiff_common::{Error, Result, memory};
use shardiff_storage::{Access, Entry, redact};
use shardiff_values::fingerprint::Column;
use shardiff_values::names;
use shardiff_values::types::{Field, Origin, Type};
use std::sync::Arc;

pub struct Rowless(pub Description);

impl Table for Rowless {
    fn description(&self) -> &Description {
        &self.0
    }

    fn layout(&mut self, _need: &Need) -> Result<Layout> {
        Ok(Layout::default())
    }
}

/// Whether a file is a fingerprint, whatever its name.
pub fn is_one(access: &Access, entry: &Entry) -> bool {
    let head = access.open(entry).and_then(|blob| blob.read(0..entry.size.min(MAGIC.len() as u64)));
    head.is_ok_and(|head| fingerprint::has_magic(&head))
}

pub fn open(opening: &Opening, entry: &Entry, name: &str) -> Result<Box<dyn Table>> {
    let location = redact(&opening.input.location);
    if entry.size > memory::fingerprint::ONE_COPY.of(opening.memory).max(memory::fingerprint::ALWAYS) as u64 {
        let needed = entry.size * memory::fingerprint::ONE_COPY.1 as u64;
        return Err(Error::too_large("comparing this fingerprint", needed).hint("raise --memory").at(location));
    }
    let file = opening.access.read(entry)?;
    let mut fingerprint = Fingerprint::from_bytes(&file).map_err(|error| error.at(&location))?;
    let mut names = Vec::from_iter(fingerprint.header.columns.iter().map(|column| column.field.name.clone()));
    match opening.other_names {
        Some(other) if fingerprint.rows == 0 => {
            take_columns(&mut fingerprint, other);
            names = fingerprint.header.columns.iter().map(|column| column.field.name.clone()).collect();
        }
        Some(other) if other.len() == names.len() => names = other.to_vec(),
        _ => {}
    }
    let (header, lines) = (&fingerprint.header, &fingerprint.header.first_lines);
    let record = InputRecord {
        location,
        format: shardiff_common::report::FINGERPRINT.into(),
        snapshot: Some(fingerprint::snapshot(&file)),
        files: vec![FileRecord { path: name.into(), size: entry.size, etag: entry.etag.clone() }],
    };
    Ok(Box::new(Rowless(Description {
        columns: names
            .into_iter()
            .zip(&header.columns)
            .map(|(name, it)| Field::new(name, it.field.ty.clone()))
            .collect(),
        primary_key: header.key.iter().map(|&at| header.columns[at].field.name.clone()).collect(),
        nameless: lines.nameless && opening.other_names.is_none(),
        assumed_header: lines.assumed_header,
        header_like_a_row: lines.header_like_a_row,
        titles: lines.titles.iter().map(|&(hash, may_be_rows)| Title { hash, may_be_rows }).collect(),
        record,
        fingerprint: Some(Arc::new(fingerprint)),
        ..Description::default()
    })))
}

/// A table with no rows and no names, such as `[]`, has the other side's columns. Its sums are zero for any.
fn take_columns(fingerprint: &mut Fingerprint, other: &[String]) {
    let header = &mut fingerprint.header;
    // Its only column is a placeholder, unless an option named some.
    if header.key.is_empty() && !header.chosen {
        let placeholders = std::mem::take(&mut header.hashed);
        let mut places = 0..;
        header.columns.retain(|_| !placeholders.contains(&places.next().unwrap_or_default()));
    }
    let own: Vec<_> = header.columns.iter().map(|column| column.field.name.clone()).collect();
    let paired = names::pair(other, &own);
    for (_, name) in other.iter().enumerate().filter(|(at, _)| paired.iter().all(|pair| pair.source != *at)) {
        header.hashed.extend((!header.chosen).then_some(header.columns.len()));
        header.columns.push(Column::new(Field::new(name, Type::Text(Origin::Json { nested: false }))));
    }
}
