//! All the tables of one side: a database's schema, a catalog's namespace, or the children of a folder.

use shardiff_common::error::place;
use shardiff_common::input::Input;
use shardiff_common::report::{InputRecord, Note};
use shardiff_common::suite::SideRecord;
use shardiff_common::{Error, Result, Side};
use shardiff_databases::{Kind, Listed, Namespace};
use shardiff_formats::files::folder;
use shardiff_storage::{Access, Child, join, redact};
use std::collections::BTreeSet;

const COMPRESSIONS: &[&str] = &["gz", "gzip", "zst", "zstd", "bz2", "bzip2", "xz", "zip", "snappy", "lz4", "zlib"];
const FORMATS: &[&str] = &[
    "parquet", "parq", "pq", "orc", "avro", "arrow", "arrows", "feather", "ipc", "xlsx", "xlsm", "csv", "tsv", "tab",
    "psv", "tbl", "txt", "dat", "json", "jsonl", "ndjson", "delta",
];
/// Without `--max-connections`, many tables at once could take every connection that a server has for its own users.
const CONNECTIONS: u32 = 16;

/// A shared snapshot lasts as long as this does.
pub struct Collection {
    /// In the order of their names. Two files may give one name.
    pub members: Vec<Member>,
    pub record: SideRecord,
    pub notes: Vec<Note>,
    _holder: Option<Box<dyn Send>>,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub name: String,
    /// A view or a partition is compared only if it is asked for, or the other side has such a table.
    pub kind: Kind,
    /// As the side's own was typed, so it may hold a secret.
    pub location: String,
    /// Its full name in a database or a catalog.
    pub table: Option<String>,
    snapshot: Option<String>,
}

impl Member {
    /// The input that reads this table with the options of `input`. A query takes the table's place.
    pub fn input(&self, input: Input) -> Input {
        let table = self.table.clone().filter(|_| input.query.is_none()).or(input.table);
        let max_connections = input.max_connections.or(Some(CONNECTIONS));
        Input { location: self.location.clone(), table, snapshot: self.snapshot.clone(), max_connections, ..input }
    }
}

impl Collection {
    /// A folder has no namespace, and passes over the one that is given.
    pub fn open(side: Side, input: &Input, namespace: Option<&str>, access: &Access) -> Result<Self> {
        let mut collection = if shardiff_databases::is_url(&input.location) {
            Self::of_database(side, input, namespace)?
        } else if shardiff_lakehouse::is_in_catalog(input) {
            Self::of_catalog(side, input, namespace, access)?
        } else {
            Self::new(
                children(&input.location, access)?,
                SideRecord { location: redact(&input.location), ..SideRecord::default() },
            )
        };
        collection.members.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(collection)
    }

    /// Takes back the shared snapshot unless it is the one in which each table was `read`. A resumed run keeps rows of an
    /// earlier one, and two schemas of one database are both read in the source's.
    pub fn correct<'a>(&mut self, side: Side, read: impl Iterator<Item = &'a InputRecord>) {
        let read = BTreeSet::from_iter(read.map(|input| input.snapshot.clone()));
        if self.record.snapshot.is_some() && !read.is_empty() {
            self.record.snapshot = read.first().filter(|_| read.len() == 1).cloned().flatten();
            self.notes.extend(self.record.snapshot.is_none().then(|| separate_snapshots(side)));
        }
    }

    fn new(members: Vec<Member>, record: SideRecord) -> Self {
        Self { members, record, notes: Vec::new(), _holder: None }
    }

    fn of_catalog(side: Side, input: &Input, namespace: Option<&str>, access: &Access) -> Result<Self> {
        let location = redact(&input.location);
        let namespace = namespace.ok_or_else(|| {
            Error::input(place(&location) + " is taken for a REST catalog, which has no default namespace")
                .hint(format!("name one with --{side}-namespace"))
        })?;
        let member = |name: String| {
            let table = Some(format!("{namespace}.{name}"));
            Member { name, location: input.location.clone(), table, ..Member::default() }
        };
        let members =
            shardiff_lakehouse::tables_in_catalog(access, &input.location, namespace)?.into_iter().map(member);
        Ok(Self::new(members.collect(), SideRecord { location, namespace: Some(namespace.into()), snapshot: None }))
    }

    fn of_database(side: Side, input: &Input, namespace: Option<&str>) -> Result<Self> {
        let Namespace { name, tables, snapshot } = Namespace::open(side, input, namespace)?;
        let (snapshot, _holder) = snapshot.unzip();
        let member = |Listed { name, path, kind }| {
            let (location, snapshot) = (input.location.clone(), snapshot.clone());
            Member { name, kind, location, table: Some(path), snapshot }
        };
        let notes = Vec::from_iter(snapshot.is_none().then(|| separate_snapshots(side)));
        let members = tables.into_iter().map(member).collect();
        let record =
            SideRecord { location: shardiff_databases::redact(&input.location), namespace: Some(name), snapshot };
        Ok(Self { members, record, notes, _holder })
    }
}

fn separate_snapshots(side: Side) -> Note {
    let text = format!("the {side}'s tables were not all read from one snapshot, so they may be of different moments");
    Note::new("separate_snapshots", side, text)
}

fn children(location: &str, access: &Access) -> Result<Vec<Member>> {
    let refuse = |what: &str, hint: &str| Err(Error::input(place(redact(location)) + what).hint(hint));
    let one_table = "give `suite` the folder that holds the tables, or compare one table with `shardiff diff`";
    if std::path::Path::new(location).is_file() || location == "-" {
        return refuse(
            " is not a folder",
            &format!("{one_table}; a database's file is sqlite://PATH or duckdb://PATH"),
        );
    }
    let children = access.children(location)?;
    if children.is_empty() && !shardiff_storage::is_local(location) {
        return refuse(": no such folder", "check the path");
    } else if children.iter().any(|child| folder::mark(&format!("{}/", child.name)).is_some()) {
        return refuse(" is one table", one_table);
    }
    let member = |Child { name, is_folder }| {
        // In a bucket, a file may have a folder's name.
        let slash = if is_folder && !shardiff_storage::is_local(location) { "/" } else { "" };
        // A fingerprint's name is its table's, escaped.
        let escaped = name.strip_suffix(shardiff_common::fingerprint::EXTENSION).filter(|_| !is_folder);
        Member {
            name: escaped.map_or_else(|| table_name(&name).into(), folder::decode),
            location: join(location, &name) + slash,
            ..Member::default()
        }
    };
    Ok(children
        .into_iter()
        .filter(|child| !child.name.is_empty() && !child.name.starts_with(['.', '_']))
        .map(member)
        .collect())
}

/// A child's name less its format's extension, and its compression's before or after that.
pub fn table_name(child: &str) -> &str {
    fn without<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
        let (stem, extension) = name.rsplit_once('.')?;
        (!stem.is_empty() && extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))).then_some(stem)
    }
    match without(child, COMPRESSIONS) {
        Some(name) => without(name, FORMATS).unwrap_or(name),
        // `zip` is also a word, and no typed format is compressed that way.
        None => without(child, FORMATS).map_or(child, |name| {
            let is_typed = without(child, &["parquet", "orc", "avro"]).is_some() && without(name, &["zip"]).is_none();
            without(name, COMPRESSIONS).filter(|_| is_typed).unwrap_or(name)
        }),
    }
}
