//! Finding local files. Links are followed. What cannot be read is an error unless it is hidden: to skip a part
//! would be to compare less than was asked.

use super::{entry, fault, is_absent, path};
use crate::glob::{self, Glob};
use crate::{Child, Entry, Listing, join};
use shardiff_common::error::place;
use shardiff_common::{Error, Result};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;

pub fn not_unicode(location: &str) -> Error {
    Error::input(place(location) + ": the name is not valid UTF-8").hint("rename it")
}

pub fn resolve(location: &str) -> Result<Listing> {
    if location == "-" {
        return Ok(Listing::Pipe);
    }
    match fs::metadata(path(location)) {
        Ok(metadata) if metadata.is_dir() => {
            let root = location.trim_end_matches('/');
            Ok(Listing::Folder { root: root.to_owned(), files: Walk::table(None).run(root)? })
        }
        Ok(metadata) if metadata.is_file() => Ok(Listing::File(entry(location.to_owned(), &metadata))),
        Ok(_) => Ok(Listing::Pipe),
        Err(error) => match split_glob(location).filter(|_| is_absent(&error)) {
            Some((root, pattern)) => {
                let root = if root.is_empty() { "." } else { root.trim_end_matches('/') };
                let files = Walk::table(Some(Glob::new(location, pattern)?)).run(root)?;
                if files.is_empty() {
                    return Err(glob::no_match(location));
                }
                Ok(Listing::Folder { root: root.to_owned(), files })
            }
            None => Err(fault(location, error)),
        },
    }
}

/// Like [`glob::split`], but a folder that exists is a name and no pattern, whatever it holds.
fn split_glob(location: &str) -> Option<(&str, &str)> {
    let mut start = 0;
    loop {
        let (root, pattern) = glob::split(location, start)?;
        match pattern.find('/').map(|slash| root.len() + slash + 1) {
            Some(end) if path(&location[..end]).is_dir() => start = end,
            _ => return Some((root, pattern)),
        }
    }
}

pub fn list(folder: &str) -> Result<Vec<Entry>> {
    Walk::default().run(folder.trim_end_matches('/'))
}

pub fn children(folder: &str) -> Result<Vec<Child>> {
    let child = |child: std::io::Result<fs::DirEntry>| {
        let child = child.map_err(|error| fault(folder, error))?;
        let name = child.file_name().to_string_lossy().into_owned();
        if child.file_name().to_str().is_none() && !is_hidden(&name) {
            return Err(not_unicode(&join(folder, &name)));
        }
        Ok(Child { name, is_folder: child.path().is_dir() })
    };
    fs::read_dir(path(folder)).map_err(|error| fault(folder, error))?.map(child).collect()
}

#[derive(Default)]
struct Walk {
    glob: Option<Glob>,
    /// Whether the files are a table's, and so must hold still while they are listed.
    table: bool,
    /// The device and inode of each folder that the walk is in.
    ancestors: Vec<(u64, u64)>,
    files: Vec<Entry>,
}

/// Whether no table can need it. A table format's own folder is needed, though its name looks hidden.
fn is_hidden(name: &str) -> bool {
    let looks_hidden = name.starts_with('.') || (name.starts_with('_') && !name.contains('='));
    looks_hidden && !["_delta_log", ".hoodie"].contains(&name)
}

/// Hidden folders that may be huge.
fn is_foreign(name: &str) -> bool {
    is_hidden(name) && (name.starts_with('.') || name == "_temporary")
}

impl Walk {
    fn table(glob: Option<Glob>) -> Self {
        Self { glob, table: true, ..Self::default() }
    }

    fn run(mut self, root: &str) -> Result<Vec<Entry>> {
        let root = join(root, "");
        match fs::metadata(path(&root)) {
            Ok(metadata) => self.folder(&root, "", &metadata)?,
            Err(error) if is_absent(&error) => {}
            Err(error) => return Err(fault(&root, error)),
        }
        self.files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(self.files)
    }

    /// `root` ends with a slash, and so does `relative` unless it is empty.
    fn folder(&mut self, root: &str, relative: &str, metadata: &Metadata) -> Result<()> {
        let location = format!("{root}{relative}");
        let identity = (metadata.dev(), metadata.ino());
        if self.ancestors.contains(&identity) {
            let message = place(location.trim_end_matches('/')) + " links to a folder that holds it";
            return Err(Error::input(message).hint("remove the link, or name the files with a glob"));
        }
        let children = fs::read_dir(path(&location)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let children = children.map_err(|error| fault(&location, error))?.into_iter();
        // Only names are kept, so that no folder stays open while those in it are read.
        let names: Vec<_> = children.map(|child| child.file_name()).collect();
        let depth = self.ancestors.len();
        self.ancestors.push(identity);
        for name in names {
            let child = format!("{relative}{}", name.to_string_lossy());
            let found = self.child(root, &child, name.to_str().is_some());
            if !child.split('/').any(is_hidden) {
                found?;
            }
            self.ancestors.truncate(depth + 1);
        }
        self.ancestors.truncate(depth);
        Ok(())
    }

    fn child(&mut self, root: &str, relative: &str, is_unicode: bool) -> Result<()> {
        let location = format!("{root}{relative}");
        let taken = self.glob.as_ref().is_none_or(|glob| glob.takes(relative));
        if !taken && !self.glob.as_ref().is_some_and(|glob| glob.leads_into(relative)) {
            return Ok(());
        }
        if !is_unicode {
            return Err(not_unicode(&location));
        }
        match fs::metadata(path(&location)) {
            Ok(metadata) if metadata.is_dir() => {
                let name = relative.rsplit('/').next().unwrap_or(relative);
                if !(self.table && is_foreign(name)) {
                    self.folder(root, &format!("{relative}/"), &metadata)?;
                }
            }
            Ok(_) if !taken => {}
            Ok(metadata) if metadata.is_file() => self.files.push(entry(location, &metadata)),
            Ok(_) => {
                let message = place(&location) + " is a pipe or a device, and cannot be a part of a table";
                return Err(Error::input(message).hint("move it, or name the files with a glob"));
            }
            Err(error) if !is_absent(&error) => return Err(fault(&location, error)),
            Err(_) if path(&location).is_symlink() => {
                let message = place(&location) + " links to a file that does not exist";
                return Err(Error::input(message).hint("restore the file, or remove the link"));
            }
            Err(_) if self.table && taken => return Err(Error::changed(location)),
            Err(_) => {}
        }
        Ok(())
    }
}
