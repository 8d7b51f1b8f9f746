//! Warnings that the files being read may not be the table that the user means.

use crate::files::Part;
use crate::files::folder::{mark, relative};
use crate::{Description, Layout, Need, Opening, Table};
use shardiff_common::Result;
use shardiff_common::input::Format;
use shardiff_common::report::{Footer, Note};
use shardiff_storage::{Access, Listing, absolute, join, redact};

/// The warning for a folder that was taken for one table format, and has another's metadata too.
pub fn other_format(opening: &Opening, listing: &Listing, read: Format) -> Option<Note> {
    let Listing::Folder { root, files } = listing else { return None };
    let mut marks = files.iter().filter_map(|entry| mark(relative(root, &entry.location)));
    let (_, other) = marks.find(|(folder, format)| folder.is_empty() && *format != read)?;
    let text = format!(
        "{} has {other:?} metadata too, and was read as {read:?}. Either may be out of date; choose with --{}-format",
        redact(&opening.input.location),
        opening.side
    );
    (opening.input.format != Some(read)).then(|| Note::warning("several_formats", opening.side, text))
}

/// What a listing says of the table around its files, before the hidden ones are dropped.
pub struct Surroundings {
    is_glob: bool,
    in_hudi_partition: bool,
}

impl Surroundings {
    /// None for one file, which its user has asked for as a file.
    pub fn of(opening: &Opening, listing: &Listing) -> Option<Self> {
        let Listing::Folder { root, files } = listing else { return None };
        let spelled = |location: &str| absolute(location).ok().map(|it| it.trim_end_matches('/').to_owned());
        Some(Self {
            is_glob: spelled(root) != spelled(&opening.input.location),
            in_hudi_partition: files.iter().any(|entry| entry.location.contains("/.hoodie_partition_metadata")),
        })
    }

    /// The warning for loose files that belong to a table. The first stands for all, since each look is a request.
    pub fn table(&self, opening: &Opening, first: &Part) -> Option<Note> {
        let table = match self.in_hudi_partition {
            true => "a Hudi table".to_owned(),
            false => self.search(opening.access, first).map(|(at, format)| format!("the {format:?} table {at}"))?,
        };
        let text = format!(
            "{} is within {table}, and was read as loose files, with any rows that the table has deleted or \
             rewritten. Name the table's own folder, and choose rows with --where",
            redact(&opening.input.location)
        );
        Some(Note::warning("loose_files", opening.side, text))
    }

    /// Goes up from the file to the listing's root, and on through the folders that tables keep their files in.
    fn search(&self, access: &Access, file: &Part) -> Option<(String, Format)> {
        let (mut folder, mut child) = file.entry.location.rsplit_once('/')?;
        let depth = file.relative.matches('/').count();
        for level in 0.. {
            let (parent, name) = folder.rsplit_once('/')?;
            // A folder's own listing has shown all that is in it.
            let is_unseen = (self.is_glob || level > depth) && !name.contains('=');
            if let Some(format) = is_unseen.then(|| format_at(access, folder, child)).flatten() {
                return Some((redact(folder), format));
            }
            if parent.ends_with(":/") || (level >= depth && name != "data" && !name.contains('=')) {
                break;
            }
            (folder, child) = (parent, name);
        }
        None
    }
}

/// A folder that we may not look into is no fault: the user did not name it.
fn format_at(access: &Access, folder: &str, child: &str) -> Option<Format> {
    let listed = |name: &str| access.list(&join(folder, name)).unwrap_or_default();
    let marked = |name: &str| listed(name).iter().find_map(|entry| Some(mark(relative(folder, &entry.location))?.1));
    let hudi = || access.head(&join(folder, ".hoodie/hoodie.properties")).ok()?.map(|_| Format::Hudi);
    marked("_delta_log").or_else(hudi).or_else(|| (child == "data").then(|| marked("metadata"))?)
}

/// The table, with one more note if there is one.
pub fn noted(table: Box<dyn Table>, note: Option<Note>) -> Box<dyn Table> {
    let Some(note) = note else { return table };
    let mut description = table.description().clone();
    description.notes.push(note);
    Box::new(Noted { table, description })
}

struct Noted {
    table: Box<dyn Table>,
    description: Description,
}

impl Table for Noted {
    fn description(&self) -> &Description {
        &self.description
    }

    fn layout(&mut self, need: &Need) -> Result<Layout> {
        let layout = self.table.layout(need)?;
        self.description.add_notes(self.table.description().notes.clone());
        Ok(layout)
    }

    fn footers(&self) -> Result<Vec<Footer>> {
        self.table.footers()
    }

    fn is_open_ended(&self) -> bool {
        self.table.is_open_ended()
    }
}
