//! Tests through the crate's own interface, on files that they write with the `parquet` crate.

mod damage;
mod decoding;
mod fuzz;
mod planning;
mod stored;
mod table_formats;
mod types;
mod variants;

use crate::{Layout, Need, Opening, Places, Request, Sink, Summary, Table};
use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use shardiff_common::input::{Input, Role};
use shardiff_common::split::Split;
use shardiff_common::{Result, Side};
use shardiff_storage::Access;
use shardiff_values::prune::Prune;
use shardiff_values::types::Type;
use shardiff_values::value;
use std::ops::ControlFlow;
use tempfile::TempDir;

fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
}

fn encode(columns: Vec<(&str, ArrayRef)>, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn show(ty: &Type, array: &ArrayRef) -> Vec<String> {
    (0..array.len()).map(|row| value::read(ty, array, row).unwrap().to_string()).collect()
}

/// A sink that holds the reader to its contract, and keeps every cell as text.
#[derive(Default)]
struct Cells {
    types: Vec<Type>,
    columns: Vec<Vec<String>>,
    places: Vec<u64>,
    /// Where the window begins in `places`.
    start: usize,
    windows: usize,
    /// How many columns came in each call.
    widths: Vec<usize>,
}

impl Cells {
    fn new(types: Vec<Type>) -> Self {
        Self { columns: vec![Vec::new(); types.len()], types, ..Self::default() }
    }
}

impl Sink for Cells {
    fn begin(&mut self, places: Places) -> Result<()> {
        assert!(!places.is_empty());
        (self.start, self.windows) = (self.places.len(), self.windows + 1);
        match places {
            Places::Run(run) => self.places.extend(run),
            Places::Each(places) => self.places.extend(places),
        }
        Ok(())
    }

    fn cells(&mut self, offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        self.widths.push(arrays.len());
        for (at, array) in (first..).zip(arrays) {
            assert_eq!((array.data_type(), array.len()), (&self.types[at].arrow(), arrays[0].len()));
            assert_eq!(self.columns[at].len(), self.start + offset);
            array.to_data().validate_full().unwrap();
            for row in 0..array.len() {
                self.columns[at].push(value::read(&self.types[at], array, row)?.to_string());
            }
        }
        Ok(())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        assert!(self.columns.iter().all(|column| column.len() == self.places.len()));
        Ok(ControlFlow::Continue(()))
    }
}

fn scan(columns: &[usize]) -> Request<'_> {
    Request { columns, together: 0, places: None, window_bytes: None, memory: 64 << 20, largest: 256 << 20 }
}

/// A table in a folder of its own.
struct Fixture {
    table: Box<dyn Table>,
    access: Access,
    _folder: TempDir,
}

impl Fixture {
    fn new(files: &[(&str, &[u8])]) -> Result<Self> {
        let folder = TempDir::new().unwrap();
        for (name, bytes) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        let access = Access::new(Role::Side(Side::Source), &[]);
        let input = Input { location: folder.path().to_str().unwrap().into(), ..Input::default() };
        let table = crate::plain::tests::open(Opening {
            side: Side::Source,
            input: &input,
            access: &access,
            other_names: None,
            found_columns: &[],
            pipes: None,
            threads: 2,
            memory: 1 << 30,
        })?;
        Ok(Self { table, access, _folder: folder })
    }

    fn of(file: &[u8]) -> Self {
        Self::new(&[("a.parquet", file)]).unwrap()
    }

    fn all(&self) -> Vec<usize> {
        (0..self.table.description().columns.len()).collect()
    }

    fn layout(&mut self, columns: &[usize], filter: Option<&dyn Prune>, splits: usize) -> Result<Layout> {
        self.table.layout(&Need { columns, filter, splits, split_bytes: 128 << 20 })
    }

    /// Reads these splits, and holds a scan of each to the accounting check.
    fn read(&self, layout: &Layout, splits: &[Split], request: &Request) -> Result<Cells> {
        let columns = &self.table.description().columns;
        let mut cells = Cells::new(request.columns.iter().map(|&at| columns[at].ty.clone()).collect());
        let reader = crate::plain::reader(&layout.spec, &self.access)?;
        for split in splits {
            let before = cells.places.len();
            let Summary { pruned, .. } = reader.read(split, request, &mut cells)?;
            if request.places.is_none() {
                assert_eq!(split.rows, Some((cells.places.len() - before) as u64 + pruned));
            }
        }
        Ok(cells)
    }

    fn scan(&mut self, columns: &[usize]) -> Result<Vec<Vec<String>>> {
        let layout = self.layout(columns, None, 1)?;
        Ok(self.read(&layout, &layout.splits, &scan(columns))?.columns)
    }

    fn scan_all(&mut self) -> Result<Vec<Vec<String>>> {
        self.scan(&self.all())
    }
}
