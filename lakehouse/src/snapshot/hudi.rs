//! A Hudi table's base files as of one instant, each with its logs.

use crate::declared::{Declared, Schema};
use crate::hudi::properties::Properties;
use crate::hudi::timeline::Timeline;
use crate::hudi::{Logs, Merge, schema, slices};
use crate::literal::Literal;
use crate::partition::folders;
use crate::reader::{Deletes, Rules};
use crate::store::Store;
use crate::table::{DataFile, Snapshot};
use crate::{blame, unsupported};
use percent_encoding::percent_decode_str;
use shardiff_common::error::place;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result};
use shardiff_formats::Opening;
use shardiff_formats::parquet::Find;
use shardiff_values::types::{Origin, Type};

pub fn open(opening: &Opening, store: Store) -> Result<Snapshot> {
    let properties = Properties::read(&store)?;
    let timeline = Timeline::read(&store, &properties, opening.input.version.as_deref(), opening.threads)?;
    let slices = slices::latest(&store, &timeline)?;
    let stated = timeline.schema().or(properties.get("hoodie.table.create.schema"));
    let stated = stated.ok_or_else(|| Error::input(place(&store.root) + " has no commit that gives its schema"))?;
    let mut schema = schema::declare(stated).map_err(blame(&store.root))?;
    let fields = properties.partition_fields();
    let in_folders = match properties.is("hoodie.datasource.write.drop.partition.columns", "true") {
        true => fields.iter().map(|name| folder_column(&mut schema, name)).collect(),
        false => Vec::new(),
    };
    let column = |name: &str| schema.columns.iter().position(|column| column.name == name);
    schema.set_key(properties.list("hoodie.table.recordkey.fields").into_iter().map(column).collect());
    // A table whose logs we could not merge is still read while it has none.
    let rules = match slices.iter().any(|slice| !slice.logs.is_empty()) {
        true => Rules::Hudi(Merge::new(&properties, &schema, timeline.commits.clone()).map_err(blame(&store.root))?),
        false => Rules::None,
    };
    let mut files = Vec::new();
    for slices::Slice { folder, base, logs } in slices {
        let values = partition_values(&fields, &folder);
        if !in_folders.is_empty() && values.len() != in_folders.len() {
            return Err(
                unsupported("a partition column that is kept only in several levels of folders").at(&store.root)
            );
        }
        let literal = |value: &Option<String>| value.clone().map_or(Literal::Null, |text| Literal::Bytes(text.into()));
        let Some(entry) = base.clone().or_else(|| Some(logs.first()?.entry.clone())) else { continue };
        files.push(DataFile {
            relative: store.relative(&entry.location).to_owned(),
            entry,
            constants: in_folders.iter().copied().zip(values.iter().map(literal)).collect(),
            partition: folders(fields.iter().copied().zip(values)),
            rows: None,
            deletes: if logs.is_empty() {
                Deletes::None
            } else {
                Deletes::Log(Logs { has_base: base.is_some(), files: logs })
            },
        });
    }
    let note = Note::new("hudi_columns", opening.side, "Hudi's own columns, `_hoodie_*`, are left out");
    Ok(Snapshot {
        format: "hudi",
        id: timeline.latest(),
        schema,
        rules,
        files,
        ruled_out: None,
        notes: vec![note],
        lent: None,
    })
}

/// Makes a column one that folders give, as text, and returns its place.
fn folder_column(schema: &mut Schema, name: &str) -> usize {
    let column = Declared::new(name, Type::Text(Origin::Folder)).named(name, Find::Nowhere);
    let at = schema.columns.iter().position(|known| known.name == name).unwrap_or(schema.columns.len());
    schema.columns.splice(at..schema.columns.len().min(at + 1), [column]);
    at
}

/// A value for each field. If the folder has other levels than one for each, as `2024/05/17` has, it is all one value.
fn partition_values(fields: &[&str], folder: &str) -> Vec<Option<String>> {
    let levels: Vec<_> =
        if folder.split('/').count() == fields.len() { folder.split('/').collect() } else { vec![folder] };
    let value = |(name, level): (&&str, &str)| {
        let text = level.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')).unwrap_or(level);
        let decoded = percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
        (text != "__HIVE_DEFAULT_PARTITION__").then_some(decoded)
    };
    fields.iter().zip(levels).map(value).collect()
}
