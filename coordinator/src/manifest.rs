//! Putting the manifest together from the parts that accepted attempts staged.

use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use shardiff_common::job::Job;
use shardiff_common::staged::Piece;
use shardiff_common::{Error, Result, manifest};
use shardiff_storage::{Access, Exchange, Output, is_draft, join};

const SUCCESS: &str = "_SUCCESS";

/// Where a manifest goes: one file if the location ends in `.parquet`, else a folder of parts.
pub struct Manifest {
    access: Access,
    location: String,
}

fn part_name(number: usize) -> String {
    format!("manifest-{number:05}.parquet")
}

fn is_ours(name: &str) -> bool {
    let number = name.strip_prefix("manifest-").and_then(|rest| rest.strip_suffix(".parquet")?.parse().ok());
    name == SUCCESS || is_draft(name) || number.is_some_and(|number| part_name(number) == name)
}

impl Manifest {
    /// Refuses a place that cannot be written, or a folder that holds anything but an earlier manifest.
    pub fn new(access: Access, location: &str) -> Result<Self> {
        let manifest = Self::unchecked(access, location.to_owned());
        if manifest.is_file() {
            manifest.access.check_writable(location)?;
        } else {
            manifest.access.check_writable_folder(location)?;
            manifest.files()?;
        }
        Ok(manifest)
    }

    pub(crate) fn unchecked(access: Access, location: String) -> Self {
        Self { access, location }
    }

    fn is_file(&self) -> bool {
        self.location.ends_with(".parquet")
    }

    /// The folder's files, `_SUCCESS` before the parts.
    fn files(&self) -> Result<Vec<String>> {
        let files = self.access.fork().list(&self.location)?.into_iter().map(|entry| entry.location);
        let (files, prefix) = (files.collect::<Vec<_>>(), join(&self.location, ""));
        match files.iter().find(|file| !file.strip_prefix(&prefix).is_some_and(is_ours)) {
            Some(other) => Err(Error::input(format!(
                "--manifest {} holds {other}, which is not part of a manifest",
                self.location
            ))
            .hint("name a new or empty folder")),
            None => Ok(files),
        }
    }

    /// Removes an earlier manifest, or what was written of this one.
    pub fn remove(&self) -> Result<()> {
        let files = if self.is_file() { vec![self.location.clone()] } else { self.files()? };
        files.iter().try_for_each(|file| self.access.remove(file))
    }

    /// `rows` is how many the report counts. A manifest with any other number is never finished.
    pub(crate) fn write(&self, job: &Job, exchange: &Exchange, parts: &[Piece], rows: u64) -> Result<()> {
        let each_part = |add: &mut dyn FnMut(&Bytes, &ParquetMetaData) -> Result<()>| {
            let mut written = 0;
            let mut count = |part: Bytes| {
                let footer = ParquetMetaDataReader::new().parse_and_finish(&part).map_err(fault)?;
                written += footer.file_metadata().num_rows() as u64;
                add(&part, &footer)
            };
            if parts.is_empty() {
                count(empty_part(job)?)?
            } else {
                exchange.each_chunk(parts, manifest::PART_BYTES, count)?
            }
            match written == rows {
                true => Ok(()),
                false => Err(Error::internal(format!("the manifest has {written} rows, and the report {rows}"))),
            }
        };
        if !self.is_file() {
            let mut count = 0;
            each_part(&mut |part, _| {
                let mut output = self.access.create(&join(&self.location, &part_name(count)))?;
                count += 1;
                output.append(part).and_then(|()| output.commit())
            })?;
            return self.access.create(&join(&self.location, SUCCESS))?.commit();
        }
        let mut output = self.access.create(&self.location)?;
        let (mut unused, mut file) = (Some(&mut output), None);
        let added = each_part(&mut |part, footer| {
            if let Some(output) = unused.take() {
                let schema = footer.file_metadata().schema_descr().root_schema_ptr();
                file = Some(SerializedFileWriter::new(output, schema, Default::default()).map_err(fault)?);
            }
            file.iter_mut().try_for_each(|file| append(file, part, footer)).map_err(fault)
        });
        let closed = file.map_or(Ok(()), |file| file.into_inner().map(drop).map_err(fault));
        output.check().and(added).and(closed).and_then(|()| output.commit())
    }
}

fn fault(error: ParquetError) -> Error {
    Error::internal(format!("cannot put the manifest together: {error}"))
}

/// A part with no rows, so that a manifest of equal tables still has its schema.
fn empty_part(job: &Job) -> Result<Bytes> {
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
    let file = ArrowWriter::try_new_with_options(Vec::new(), manifest::schema(job)?, options)
        .and_then(ArrowWriter::into_inner);
    file.map(Bytes::from).map_err(|error| Error::internal(format!("cannot write the manifest: {error}")))
}

/// Copies a part's row groups without decoding them.
fn append(
    file: &mut SerializedFileWriter<&mut Output>,
    part: &Bytes,
    footer: &ParquetMetaData,
) -> Result<(), ParquetError> {
    for group in footer.row_groups() {
        let mut writer = file.next_row_group()?;
        for column in group.columns() {
            let chunk = ColumnCloseResult {
                bytes_written: column.compressed_size() as u64,
                rows_written: group.num_rows() as u64,
                metadata: column.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            writer.append_column(part, chunk)?;
        }
        writer.close()?;
    }
    Ok(())
}
