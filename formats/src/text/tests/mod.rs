//! The text readers, driven as the coordinator and a worker drive them.

mod detection;
mod exports;
mod faults;
mod fuzz;
mod random;

use crate::{Description, Need, Opening, Places, Request, Sink};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use shardiff_common::input::{Input, Role};
use shardiff_common::split::{Seam, Split};
use shardiff_common::{Result, Side};
use shardiff_storage::Access;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;

type Row = Vec<Option<Vec<u8>>>;

#[derive(Default)]
struct Collected {
    places: Vec<u64>,
    rows: Vec<Row>,
    /// Every other window is kept, with its first row's number, to show that a reader does not write to it again.
    kept: Vec<(usize, Vec<ArrayRef>)>,
    windows: usize,
    most_arrays: usize,
}

fn row_of(arrays: &[ArrayRef], row: usize) -> Row {
    arrays.iter().map(|array| array.is_valid(row).then(|| array.as_binary_view().value(row).to_vec())).collect()
}

impl Sink for Collected {
    fn begin(&mut self, places: Places) -> Result<()> {
        let Places::Each(places) = places else { panic!("text has no runs of places") };
        self.places.extend(places);
        Ok(())
    }

    fn cells(&mut self, _: usize, _: usize, arrays: &[ArrayRef]) -> Result<()> {
        let (first, count) = (self.rows.len(), self.places.len() - self.rows.len());
        assert!(arrays.iter().all(|array| array.len() == count));
        self.rows.extend((0..count).map(|row| row_of(arrays, row)));
        self.windows += 1;
        let distinct = std::collections::HashSet::<_>::from_iter(arrays.iter().map(|it| Arc::as_ptr(it).addr()));
        self.most_arrays = self.most_arrays.max(distinct.len());
        if self.windows.is_multiple_of(2) {
            self.kept.push((first, arrays.to_vec()));
        }
        Ok(())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }
}

#[derive(Clone)]
struct Run {
    input: Input,
    split_bytes: u64,
    memory: usize,
    largest: usize,
    /// All, if none.
    columns: Option<Vec<usize>>,
}

impl Default for Run {
    fn default() -> Self {
        Self { input: Input::default(), split_bytes: 1 << 30, memory: 16 << 20, largest: 64 << 20, columns: None }
    }
}

#[derive(Debug)]
struct Read {
    description: Description,
    rows: Vec<Row>,
    /// Splits that had to be read again.
    misguessed: usize,
    /// Distinct arrays in a window.
    most_arrays: usize,
}

impl Read {
    /// The header and the rows, with `|` between cells, `/` between rows, and `~` for NULL.
    fn show(&self) -> String {
        let names: Vec<_> = self.description.columns.iter().map(|column| column.name.as_str()).collect();
        let cell = |cell: &Option<Vec<u8>>| String::from_utf8_lossy(cell.as_deref().unwrap_or(b"~")).into_owned();
        let rows = self.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join("|"));
        std::iter::once(names.join("|")).chain(rows).collect::<Vec<_>>().join("/")
    }

    fn codes(&self) -> Vec<&str> {
        self.description.notes.iter().map(|note| note.code.as_str()).collect()
    }
}

impl Run {
    fn with(change: impl FnOnce(&mut Input)) -> Self {
        let mut run = Self::default();
        change(&mut run.input);
        run
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<Read> {
        self.folder(&[(name, bytes.as_ref())])
    }

    fn folder(&self, files: &[(&str, &[u8])]) -> Result<Read> {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        let input = Input { location: folder.path().to_str().unwrap().to_owned(), ..self.input.clone() };
        self.read(&input, Vec::new())
    }

    /// Scans every split, proving each start, and checks that fetches give what the scan gave.
    fn read(&self, input: &Input, mut found: Vec<String>) -> Result<Read> {
        let (side, access) = (Side::Source, &Access::new(Role::Side(Side::Source), &[]));
        let opening = Opening {
            side,
            input,
            access,
            other_names: None,
            found_columns: &found,
            pipes: None,
            threads: 2,
            memory: 1 << 30,
        };
        let mut table = crate::plain::tests::open(opening)?;
        let all: Vec<_> = (0..table.description().columns.len()).collect();
        let layout = table.layout(&Need { columns: &all, filter: None, splits: 1, split_bytes: self.split_bytes })?;
        let reader = crate::plain::reader(&layout.spec, access)?;
        let (columns, memory, largest) = (self.columns.as_deref().unwrap_or(&all), self.memory, self.largest);
        let request = Request { columns, together: 0, places: None, window_bytes: None, memory, largest };
        let read = |split: &Split, places| {
            let mut sink = Collected::default();
            reader.read(split, &Request { places, ..request }, &mut sink).map(|summary| (sink, summary))
        };
        let mut result =
            Read { description: table.description().clone(), rows: Vec::new(), misguessed: 0, most_arrays: 0 };
        let mut seam = Seam::default();
        for mut split in layout.splits {
            let (mut scan, mut summary) = read(&split, None)?;
            if !split.continues {
                seam = Seam::default();
            } else if summary.unproved || summary.extent.unwrap().begin != seam.offset {
                result.misguessed += 1;
                split.seam = Some(seam);
                (scan, summary) = read(&split, None)?;
            }
            if !summary.new_columns.is_empty() {
                found.extend(summary.new_columns);
                return self.read(input, found);
            }
            seam = summary.extent.map_or(seam, |extent| Seam { offset: extent.end, lines: seam.lines + extent.lines });
            assert!(scan.places.is_sorted_by(|a, b| a < b));
            assert!(scan.kept.iter().all(|(first, arrays)| row_of(arrays, 0) == scan.rows[*first]));
            for step in [1, 3, 170] {
                let places: Vec<_> = scan.places.iter().copied().skip(step / 2).step_by(step).collect();
                let mut fetched = Collected::default();
                reader.read(&split, &Request { places: Some(&places), ..request }, &mut fetched).unwrap();
                assert_eq!(fetched.places, places);
                assert!(fetched.rows.iter().eq(scan.rows.iter().skip(step / 2).step_by(step)));
            }
            result.most_arrays = result.most_arrays.max(scan.most_arrays);
            result.rows.extend(scan.rows);
        }
        Ok(result)
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Rows that are longer than the head which planning looks at.
fn past_the_head(row: &str) -> String {
    row.repeat(super::table::FIRST_HEAD / row.len() + 1)
}
