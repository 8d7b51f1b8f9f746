//! Reading a list: a manifest, or any table that has the key's columns.

use crate::options::Options;
use crate::plan::Tables;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use shardiff_common::error::place;
use shardiff_common::input::{Input, Role};
use shardiff_common::job::{Column, Pair};
use shardiff_common::listed::{Entry, Kind};
use shardiff_common::memory::{listed, process};
use shardiff_common::split::{Seam, Split};
use shardiff_common::{Class, Error, Result, Side, Sides};
use shardiff_formats::{Need, Opening, Places, Request, Sink, Table};
use shardiff_storage::{Access, join, redact};
use shardiff_values::listed::{Listed, Spelling};
use shardiff_values::names;
use shardiff_values::types::{Field, Type};
use shardiff_values::value::{self, Value};
use std::ops::{ControlFlow, Range};
use tempfile::TempDir;

/// Rows that are turned into values at a time.
const ROWS: usize = 256;
/// The keys that one listed key may stand for.
const SPELLINGS: usize = 256;

pub struct List<'a> {
    pub option: &'static str,
    pub options: &'a Options,
    access: Access,
    pub table: Box<dyn Table>,
    /// Holds the copy of a pipe.
    _pipes: Option<TempDir>,
}

impl<'a> List<'a> {
    pub fn open(option: &'static str, location: &str, options: &'a Options) -> Result<Self> {
        if shardiff_databases::is_url(location) {
            return Err(Error::input("a list cannot be in a database").hint("export it to a file, with a header"));
        }
        let is_pipe =
            location == "-" || std::fs::metadata(location).is_ok_and(|file| !file.is_file() && !file.is_dir());
        let pipes = is_pipe.then(|| tempfile::Builder::new().prefix("shardiff-").tempdir()).transpose();
        let pipes =
            pipes.map_err(|error| Error::new(Class::Resources, format!("cannot make a temporary folder: {error}")))?;
        let access = Access::new(Role::Staging, &options.list_settings);
        let table = shardiff_tables::open(Opening {
            side: Side::Source,
            input: &Input { location: location.into(), header: true, ..Input::default() },
            access: &access,
            other_names: None,
            found_columns: &[],
            pipes: pipes.as_ref().map(TempDir::path),
            threads: options.threads,
            memory: options.ceiling,
        })?;
        if table.description().fingerprint.is_some() {
            return Err(Error::input(place(redact(location)) + " is a fingerprint, which lists no row")
                .hint("give a manifest, or the table itself"));
        }
        let list = Self { option, options, access, table, _pipes: pipes };
        if option == "accept" && !list.is_manifest() {
            return Err(Error::input(place(redact(location)) + " is not a manifest").hint("write one with --manifest"));
        }
        let has = |name| list.access.head(&join(location, name)).is_ok_and(|entry| entry.is_some());
        if !location.ends_with(".parquet") && list.is_manifest() && has("manifest-00000.parquet") && !has("_SUCCESS") {
            return Err(Error::input(place(redact(location)) + " has no _SUCCESS, so the manifest may lack parts")
                .hint("write it again, or copy all of it"));
        }
        Ok(list)
    }

    fn columns(&self) -> &[Field] {
        &self.table.description().columns
    }

    pub fn is_manifest(&self) -> bool {
        let has = |name: &str, is_its_type: fn(&Type) -> bool| {
            self.columns().iter().any(|column| column.name == name && is_its_type(&column.ty))
        };
        has("status", |ty| *ty == Type::String) && has("changed_columns", |ty| matches!(ty, Type::List(_)))
    }

    /// Finds these of the job's columns.
    pub fn reading(&self, tables: &Tables, keys: &[Pair], values: &[Pair]) -> Result<Reading> {
        let (is_manifest, mut wanted) = (self.is_manifest(), Vec::new());
        let mut slot = |column: usize| {
            wanted.iter().position(|known| *known == column).unwrap_or_else(|| {
                wanted.push(column);
                wanted.len() - 1
            })
        };
        let column = |name: &str| self.columns().iter().position(|column| column.name == name).filter(|_| is_manifest);
        let status = column("status").map(&mut slot);
        let mut find = |within: &str, pair: &Pair| {
            let fields = match column(within).map(|at| &self.columns()[at].ty) {
                Some(Type::Struct(fields)) => &fields[..],
                _ if is_manifest => &[][..],
                _ => self.columns(),
            };
            let position =
                |name: &str| names::position_as(name, &names::of(fields), self.options.comparison.loose_names);
            let found = position(&pair.name).or_else(|| position(tables.target_name(pair)).filter(|_| !is_manifest));
            let at = found.ok_or_else(|| self.lacks(&pair.name, pair.spec.key))?;
            let (slot, field) = (slot(column(within).unwrap_or(at)), is_manifest.then_some(at));
            let ty = fields[at].ty.clone();
            let listed = Listed::new(&pair.spec, &ty, is_manifest)?;
            Ok::<_, Error>(Cells { name: pair.name.clone(), slot, field, listed, ty })
        };
        let keys = keys.iter().map(|pair| find("key", pair)).collect::<Result<_>>()?;
        let values = Sides::try_new(|side| values.iter().map(|pair| find(&side.to_string(), pair)).collect())?;
        Ok(Reading { columns: wanted, status, keys, values })
    }

    fn lacks(&self, name: &str, is_key: bool) -> Error {
        let what = if is_key { "key column" } else { "compared column" };
        let error =
            Error::input(place(&self.table.description().record.location) + format!(" lacks the {what} `{name}`"));
        let hint = match (self.is_manifest(), is_key) {
            (true, true) => "write the manifest with this --key, and without --mask on it",
            (true, false) => "write the manifest again with that column compared and not masked, or --ignore it here",
            (false, _) => "a list needs each of the key's columns, by name: a text file must begin with a header",
        };
        error.hint(hint).at(format_args!("--{}", self.option))
    }

    /// Gives `take` the reading's columns and some of their rows at a time, until that returns false.
    pub fn read(
        &mut self,
        reading: &Reading,
        take: impl FnMut(&[ArrayRef], Range<usize>) -> Result<bool>,
    ) -> Result<()> {
        self.feed(reading, Rows { take, wanted: true }).map_err(|error| error.at(format_args!("--{}", self.option)))
    }

    fn feed(
        &mut self,
        reading: &Reading,
        mut rows: Rows<impl FnMut(&[ArrayRef], Range<usize>) -> Result<bool>>,
    ) -> Result<()> {
        let (columns, memory) = (&reading.columns[..], listed::READER.of(self.options.memory));
        let request = Request {
            columns,
            together: columns.len(),
            places: None,
            window_bytes: Some(memory / 4),
            memory,
            largest: process::PEEK.of(self.options.ceiling),
        };
        let needed = Vec::from_iter(std::collections::BTreeSet::from_iter(columns.iter().copied()));
        let layout = self.table.layout(&Need { columns: &needed, filter: None, splits: 1, split_bytes: u64::MAX })?;
        let reader = shardiff_tables::reader(&layout.spec, Side::Source, &self.access, None)?;
        let mut seam = Seam::default();
        for split in &layout.splits {
            let summary = reader.read(&Split { seam: Some(seam), ..split.clone() }, &request, &mut rows)?;
            seam = seam.after(split, summary.extent.unwrap_or_default());
            if !rows.wanted {
                break;
            }
        }
        Ok(())
    }
}

struct Rows<F> {
    take: F,
    wanted: bool,
}

impl<F: FnMut(&[ArrayRef], Range<usize>) -> Result<bool>> Sink for Rows<F> {
    fn begin(&mut self, _places: Places) -> Result<()> {
        Ok(())
    }

    fn cells(&mut self, _offset: usize, _first: usize, arrays: &[ArrayRef]) -> Result<()> {
        let rows = arrays.first().map_or(0, |cells| cells.len());
        for first in (0..rows).step_by(ROWS) {
            self.wanted = self.wanted && (self.take)(arrays, first..rows.min(first + ROWS))?;
        }
        Ok(())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        Ok(if self.wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }
}

/// Where a list has some of the job's columns.
pub struct Reading {
    /// The list's columns to read. A slot is a place among these.
    columns: Vec<usize>,
    /// The slot of a manifest's `status`.
    status: Option<usize>,
    pub keys: Vec<Cells>,
    pub values: Sides<Vec<Cells>>,
}

pub struct Cells {
    name: String,
    slot: usize,
    /// Its place in a manifest's struct.
    field: Option<usize>,
    ty: Type,
    pub listed: Listed,
}

impl Cells {
    fn read<'a>(&'a self, arrays: &'a [ArrayRef], row: usize) -> Result<Value<'a>> {
        let column = &arrays[self.slot];
        if column.is_null(row) {
            return Ok(Value::Null);
        }
        value::read(&self.ty, self.field.map_or(column, |field| column.as_struct().column(field)), row)
    }
}

impl Reading {
    fn status(&self, arrays: &[ArrayRef], row: usize) -> Result<Kind> {
        let Some(slot) = self.status else { return Ok(Kind::Listed) };
        match value::read(&Type::String, &arrays[slot], row)? {
            Value::String(status) if *status == *b"changed" => Ok(Kind::Changed),
            Value::String(status) if *status == *b"missing" => Ok(Kind::Missing),
            Value::String(status) if *status == *b"extra" => Ok(Kind::Extra),
            _ => Err(Error::input("the manifest has a `status` that is not changed, missing or extra")),
        }
    }

    /// Whose key a row has: in a manifest the source's, if there is one.
    fn side(&self, arrays: &[ArrayRef], row: usize) -> Result<Side> {
        Ok(if self.status(arrays, row)? == Kind::Extra { Side::Target } else { Side::Source })
    }

    /// A row's key as canonical forms.
    fn key<'a>(&'a self, arrays: &'a [ArrayRef], row: usize, spelling: Spelling) -> Result<Vec<Value<'a>>> {
        let side = self.side(arrays, row)?;
        self.keys.iter().map(|cells| cells.listed.form(side, &cells.read(arrays, row)?, spelling)).collect()
    }

    fn may_be(&self, spelling: Spelling, arrays: &[ArrayRef], row: usize) -> bool {
        let mut all = self.keys.iter().chain(&self.values.source).chain(&self.values.target);
        all.any(|cells| cells.read(arrays, row).is_ok_and(|cell| cells.listed.may_be(spelling, &cell)))
    }

    /// Gives `take` each row's key, and then the others that it may stand for.
    pub fn each_key(
        &self,
        arrays: &[ArrayRef],
        rows: Range<usize>,
        mut take: impl FnMut(&[Value], Kind),
    ) -> Result<()> {
        for row in rows {
            let (side, mut keys) = (self.side(arrays, row)?, vec![Vec::new()]);
            for cells in &self.keys {
                let forms = cells.listed.forms(side, &cells.read(arrays, row)?);
                let forms = forms.map_err(|error| error.in_column(&cells.name))?;
                let longer = |form| keys.iter().map(move |key: &Vec<_>| [key, std::slice::from_ref(form)].concat());
                keys = forms.iter().flat_map(longer).collect();
                if keys.len() > SPELLINGS {
                    return Err(Error::input(format!("a listed key may be spelled in more than {SPELLINGS} ways"))
                        .hint("say with --type how the key's columns are read"));
                }
            }
            for (nth, key) in keys.iter().enumerate() {
                take(key, if nth == 0 { Kind::Listed } else { Kind::Respelled });
            }
        }
        Ok(())
    }

    /// The entries of a manifest's rows. One that may hold escaped bytes has two.
    pub fn differences(&self, columns: &[Column], arrays: &[ArrayRef], rows: Range<usize>) -> Result<Vec<Entry>> {
        let escaped = rows.clone().filter(|&row| self.may_be(Spelling::Escaped, arrays, row)).collect();
        let mut entries = Vec::new();
        for (spelling, rows) in [(Spelling::Likeliest, Vec::from_iter(rows)), (Spelling::Escaped, escaped)] {
            let mut sums = Sides::new(|_| vec![0; rows.len()]);
            for side in Side::BOTH {
                for (cells, column) in self.values[side].iter().zip(&columns[self.keys.len()..]) {
                    let values = rows.iter().map(|&row| cells.read(arrays, row)).collect::<Result<Vec<_>>>()?;
                    cells.listed.add_hashes(side, &values, spelling, &column.seed, &mut sums[side])?;
                }
            }
            for (at, &row) in rows.iter().enumerate() {
                let kind = self.status(arrays, row)?;
                let key = Entry::of_key(columns, &self.key(arrays, row, spelling)?, kind).key_hash();
                let hash = |side: Side, absent| if kind == absent { 0 } else { sums[side][at] };
                entries.push(Entry::new(key, kind, hash(Side::Source, Kind::Extra), hash(Side::Target, Kind::Missing)));
            }
        }
        Ok(entries)
    }
}
