//! A suite's manifests, repair scripts or fingerprints: a folder with one file for each table.

use crate::manifest::Manifest;
use crate::repair::{Repair, SIGNATURE};
use shardiff_common::input::{Format, Input};
use shardiff_common::{Error, Result, Side};
use shardiff_formats::Opening;
use shardiff_storage::{Access, Entry, is_draft, join, redact};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Manifests,
    Repairs,
    Fingerprints,
}

pub struct Folder {
    access: Access,
    location: String,
    kind: Kind,
}

/// A table's name as a file's: a database's may hold anything.
pub fn file_stem(table: &str) -> String {
    let letter = |letter: char| match letter {
        '/' | '%' | '\0'..='\x1f' | '\x7f' => format!("%{:02X}", u32::from(letter)),
        _ => letter.into(),
    };
    table.chars().map(letter).collect()
}

impl Folder {
    /// Refuses a place that cannot be written.
    pub fn new(access: Access, location: &str, kind: Kind) -> Result<Self> {
        let folder = Self { access, location: location.to_owned(), kind };
        if location.ends_with(folder.extension()) {
            return Err(Error::input(format!("{} is a file's name", redact(location)))
                .hint("name a folder: a suite writes a file for each table"));
        }
        folder.access.check_writable_folder(location).map(|()| folder)
    }

    fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Manifests => ".parquet",
            Kind::Repairs => ".sql",
            Kind::Fingerprints => shardiff_common::fingerprint::EXTENSION,
        }
    }

    pub fn place(&self, table: &str) -> String {
        let mut stem = file_stem(table);
        // A folder of fingerprints is a suite's side, where a name that begins so would be passed over.
        if self.kind == Kind::Fingerprints && stem.starts_with(['.', '_']) {
            stem = format!("%{:02X}{}", stem.as_bytes()[0], &stem[1..]);
        }
        join(&self.location, &(stem + self.extension()))
    }

    pub fn manifest(&self, table: &str) -> Manifest {
        Manifest::unchecked(self.access.fork(), self.place(table))
    }

    pub fn repair(&self, table: &str) -> Repair {
        Repair { access: self.access.fork(), location: self.place(table) }
    }

    pub fn remove(&self, table: &str) -> Result<()> {
        self.access.remove(&self.place(table))
    }

    /// Removes an earlier suite's files, or what was written of this one's. If it holds anything else, that is an
    /// error, and nothing is removed. Only its content tells such a file from somebody's own.
    pub fn clear(&self) -> Result<()> {
        let (files, prefix) = (self.access.fork().list(&self.location)?, join(&self.location, ""));
        let has_content = |file: &Entry| match self.kind {
            Kind::Manifests => self.is_manifest(&file.location),
            Kind::Repairs => self.is_script(file),
            Kind::Fingerprints => shardiff_formats::fingerprint::is_one(&self.access.fork(), file),
        };
        let is_ours = |file: &&Entry| {
            let name = file.location.strip_prefix(&prefix).filter(|name| !name.contains('/'));
            name.is_some_and(|name| is_draft(name) || name.ends_with(self.extension()) && has_content(file))
        };
        if let Some(Entry { location, .. }) = files.iter().find(|file| !is_ours(file)) {
            return Err(Error::input(format!("{} holds {location}, which no suite wrote there", self.location))
                .hint("name a new or empty folder"));
        }
        files.iter().try_for_each(|file| self.access.remove(&file.location))
    }

    fn is_script(&self, file: &Entry) -> bool {
        let head = self.access.fork().open(file).and_then(|blob| blob.read(0..file.size.min(4096)));
        head.is_ok_and(|head| String::from_utf8_lossy(&head).contains(SIGNATURE))
    }

    fn is_manifest(&self, file: &str) -> bool {
        const COLUMNS: [&str; 5] = ["status", "key", "changed_columns", "source", "target"];
        let opened = shardiff_tables::open(Opening {
            side: Side::Source,
            input: &Input { location: file.into(), format: Some(Format::Parquet), ..Input::default() },
            access: &self.access.fork(),
            other_names: None,
            found_columns: &[],
            pipes: None,
            threads: 1,
            memory: usize::MAX,
        });
        opened.is_ok_and(|table| {
            let names = shardiff_values::names::of(&table.description().columns);
            names.contains(&"status")
                && names.contains(&"changed_columns")
                && names.iter().all(|name| COLUMNS.contains(name))
        })
    }
}
