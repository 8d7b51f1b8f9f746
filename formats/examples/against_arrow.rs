//! Reads every cell of a Parquet or CSV file on one thread, and prints the time and the process's peak memory.
//!
//! ```sh
//! cargo run --release --config profile.release.package.arrow-csv.opt-level=3 \
//!     -p shardiff-formats --example against_arrow -- ours|arrow FILE
//! ```
//!
//! Both readers give strings as views, in batches of 4,096 rows, and leave CSV cells as text. Only on Linux.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use shardiff_common::Side;
use shardiff_common::input::{Input, Role};
use shardiff_formats::{Need, Opening, Places, Request, Sink, plain};
use shardiff_storage::Access;
use std::fs::File;
use std::ops::ControlFlow;
use std::sync::Arc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const BATCH_ROWS: usize = 4096;

struct Count(usize);

impl Sink for Count {
    fn begin(&mut self, _: Places) -> shardiff_common::Result<()> {
        Ok(())
    }

    fn cells(&mut self, _: usize, _: usize, arrays: &[ArrayRef]) -> shardiff_common::Result<()> {
        self.0 += arrays.iter().map(|array| array.len()).sum::<usize>();
        Ok(())
    }

    fn end(&mut self) -> shardiff_common::Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }
}

fn ours(path: &str) -> Result<usize> {
    let (side, input) = (Side::Source, &Input { location: path.into(), ..Input::default() });
    let access = &Access::new(Role::Side(side), &[]);
    let opening = Opening {
        side,
        input,
        access,
        other_names: None,
        found_columns: &[],
        pipes: None,
        threads: 1,
        memory: 1 << 30,
    };
    let mut table = plain::open(opening, access.resolve(path)?)?;
    let columns = &Vec::from_iter(0..table.description().columns.len());
    // One split, so that no row's start is guessed.
    let layout = table.layout(&Need { columns, filter: None, splits: 1, split_bytes: 1 << 40 })?;
    let request =
        Request { columns, together: 0, places: None, window_bytes: None, memory: 48 << 20, largest: 1 << 30 };
    let (reader, mut count) = (plain::reader(&layout.spec, access)?, Count(0));
    for split in &layout.splits {
        reader.read(split, &request, &mut count)?;
    }
    Ok(count.0)
}

fn with_views(schema: &Schema) -> Arc<Schema> {
    let field = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => Field::clone(field).with_data_type(DataType::Utf8View),
        _ => Field::clone(field),
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
}

fn count(batches: impl Iterator<Item = std::result::Result<RecordBatch, ArrowError>>) -> Result<usize> {
    batches.map(|batch| Ok(batch.map(|batch| batch.num_rows() * batch.num_columns())?)).sum()
}

fn arrow(path: &str) -> Result<usize> {
    let file = File::open(path)?;
    if path.ends_with(".parquet") {
        let stored = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
        let options = ArrowReaderOptions::new().with_schema(with_views(stored.schema()));
        let footer = ArrowReaderMetadata::try_new(stored.metadata().clone(), options)?;
        count(ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer).with_batch_size(BATCH_ROWS).build()?)
    } else {
        let format = arrow_csv::reader::Format::default().with_header(true);
        let names = format.infer_schema(File::open(path)?, Some(0))?.0;
        let text = names.fields().iter().map(|field| Field::new(field.name(), DataType::Utf8View, true));
        let reader = arrow_csv::ReaderBuilder::new(Arc::new(Schema::new(text.collect::<Vec<_>>())));
        count(reader.with_format(format).with_batch_size(BATCH_ROWS).build(file)?)
    }
}

fn main() -> Result<()> {
    let (arguments, start) = (Vec::from_iter(std::env::args()), std::time::Instant::now());
    let cells = match &arguments[..] {
        [_, reader, path] if reader == "ours" => ours(path)?,
        [_, reader, path] if reader == "arrow" => arrow(path)?,
        _ => return Err("give `ours` or `arrow`, and a file".into()),
    };
    let (seconds, status) = (start.elapsed().as_secs_f64(), std::fs::read_to_string("/proc/self/status")?);
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
    println!("{cells} cells in {seconds:.3} s, at a peak of {}", peak.trim());
    Ok(())
}
