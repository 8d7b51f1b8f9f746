//! The manifest's parts, staged as the rows go by. Only an accepted attempt's parts reach the manifest.

use crate::attempt::Attempt;
use crate::differing::Differing;
use crate::{batches, reread};
use arrow_array::{ArrayRef, ListArray, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use shardiff_common::manifest::{self, Rows};
use shardiff_common::memory::reread::{MANIFEST_BATCH, MANIFEST_PART};
use shardiff_common::staged::{Lane, Piece, Want};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_values::types;
use std::borrow::Cow;
use std::sync::Arc;

/// It does nothing if no manifest was asked for.
pub struct Manifest<'a> {
    attempt: &'a Attempt<'a>,
    writer: Option<ArrowWriter<Vec<u8>>>,
    objects: Vec<Piece>,
    differing: Differing<'a>,
}

/// How many rows to write at a time.
pub fn batch_rows(attempt: &Attempt) -> usize {
    (attempt.share(MANIFEST_BATCH) / size_of::<u128>() / attempt.job.columns.len().max(1)).clamp(64, 4096)
}

fn fault(error: parquet::errors::ParquetError) -> Error {
    Error::internal(format!("cannot write the manifest: {error}"))
}

impl<'a> Manifest<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        Self { attempt, writer: None, objects: Vec::new(), differing: Differing::new(attempt) }
    }

    /// Writes the rows that have no partner, and returns the others. With such rows, `cells` are all the job's columns.
    pub fn take_lone<'w>(
        &mut self,
        side: Side,
        wants: &'w [Want],
        cells: Vec<ArrayRef>,
    ) -> Result<(Cow<'w, [Want]>, Vec<ArrayRef>)> {
        if !wants.iter().any(Want::is_lone) {
            return Ok((wants.into(), cells));
        }
        let (lone, paired): (Vec<u32>, Vec<u32>) =
            (0..wants.len() as u32).partition(|&row| wants[row as usize].is_lone());
        self.differing.add(side, wants, &cells, lone.iter().copied())?;
        let attempt = self.attempt;
        let is_changed = |row: &u32| crate::fingerprint::find::is_changed(attempt, &wants[*row as usize]);
        let of_one_status = lone.chunk_by(|a, b| is_changed(a) == is_changed(b));
        for rows in of_one_status.flat_map(|rows| rows.chunks(batch_rows(attempt))) {
            let lone = batches::take(&cells, rows.iter().copied())?;
            reread::verify(self.attempt, side, rows.iter().map(|&row| wants[row as usize].hash), &lone)?;
            let changed_columns = manifest::no_columns(rows.len());
            let status = |lone| if is_changed(&rows[0]) { "changed" } else { lone };
            self.write(match side {
                Side::Source => Rows { status: status("missing"), source: Some(&lone), target: None, changed_columns },
                Side::Target => Rows { status: status("extra"), source: None, target: Some(&lone), changed_columns },
            })?;
        }
        Ok((paired.iter().map(|&row| wants[row as usize]).collect(), batches::take(&cells, paired)?))
    }

    /// Writes the pairs that changed. `changed` has each column's changed rows, and `wants` are the source's.
    pub fn changed(
        &mut self,
        wants: &[Want],
        keys: &[ArrayRef],
        cells: Sides<&[ArrayRef]>,
        changed: &[Vec<u32>],
    ) -> Result<()> {
        let job = self.attempt.job;
        if !job.manifest || changed.iter().all(Vec::is_empty) {
            return Ok(());
        }
        let mut names = vec![Vec::new(); cells.source[0].len()];
        for (pair, rows) in job.columns[job.values()].iter().zip(changed) {
            rows.iter().for_each(|&row| names[row as usize].push(pair.name.as_str()));
        }
        let rows = || (0..).zip(&names).filter(|(_, names)| !names.is_empty());
        self.differing.add(Side::Source, wants, keys, rows().map(|(row, _)| row))?;
        let offsets = OffsetBuffer::from_lengths(rows().map(|(_, names)| names.len()));
        let listed = Arc::new(StringArray::from(names.concat()));
        let changed_columns = ListArray::try_new(types::element(DataType::Utf8), offsets, listed, None)?;
        let cells = Sides::try_new(|side| batches::take(&[keys, cells[side]].concat(), rows().map(|(row, _)| row)))?;
        self.write(Rows {
            status: "changed",
            source: Some(&cells.source),
            target: Some(&cells.target),
            changed_columns,
        })
    }

    fn write(&mut self, rows: Rows) -> Result<()> {
        let batch = manifest::batch(self.attempt.job, rows)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                // A dictionary or a large page for each of hundreds of columns would not fit the budget.
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_dictionary_enabled(false)
                    .set_data_page_size_limit(64 << 10)
                    .set_statistics_enabled(EnabledStatistics::Chunk);
                let options =
                    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
                none.insert(ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).map_err(fault)?)
            }
        };
        writer.write(&batch).map_err(fault)?;
        let full = self.attempt.share(MANIFEST_PART).min(manifest::PART_BYTES);
        if writer.in_progress_size() + writer.bytes_written() >= full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            let file = writer.into_inner().map_err(fault)?;
            let end = file.len();
            self.objects.push(self.attempt.stage(Lane::MANIFEST, file, &[(0, end)])?);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Piece>> {
        self.flush()?;
        Ok([self.objects, self.differing.finish()?].concat())
    }
}
