//! One version of a Delta log, through `delta_kernel`.

use crate::store::Store;
use crate::{damaged, unsupported};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, StringArray, StructArray};
use arrow_schema::DataType;
use delta_kernel::engine::arrow_data::ArrowEngineData;
pub use delta_kernel::table_features::ColumnMappingMode as Mapping;
use delta_kernel::{Engine, KernelError, Snapshot};
use delta_kernel_default_engine::DefaultEngine;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use shardiff_common::error::place;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::{io, is_local, join, store_fault};
use std::error::Error as Cause;
use std::sync::Arc;
use url::Url;

pub struct Log {
    /// As errors name it.
    folder: String,
    engine: Box<dyn Engine>,
    snapshot: Arc<Snapshot>,
}

/// A live file.
pub struct Add<'a> {
    pub path: &'a str,
    pub size: u64,
    /// In JSON.
    pub statistics: Option<&'a str>,
    pub partition: Vec<(&'a str, Option<&'a str>)>,
    pub vector: Option<Descriptor<'a>>,
}

/// Of a deletion vector.
#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    pub storage: &'a str,
    pub text: &'a str,
    pub offset: Option<u64>,
    pub size: u64,
    pub rows: u64,
}

impl Log {
    pub fn open(store: &Store, version: Option<u64>) -> Result<Self> {
        let folder = store.location("_delta_log");
        // An object's path cannot hold `..`.
        let real = is_local(&store.root).then(|| std::fs::canonicalize(&store.root).ok()).flatten();
        let (objects, path) =
            store.access.object_store(real.as_ref().and_then(|it| it.to_str()).unwrap_or(&store.root))?;
        // The kernel goes by the URL's path, and sorts a listing itself where the scheme or the host calls for it.
        let origin = store.root.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let url = Url::parse(&if is_local(&store.root) { "file:///".to_owned() } else { origin + "/" });
        let mut url = url.map_err(|_| Error::input(place(&store.root) + " is not a valid URL"))?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.as_ref().split('/').filter(|name| !name.is_empty())).push("");
        }
        let executor = Arc::new(TokioMultiThreadExecutor::new(io::runtime().handle().clone()));
        let engine = Box::new(DefaultEngine::builder(objects).with_task_executor(executor).build());
        let builder = version.into_iter().fold(Snapshot::builder_for(url), |builder, at| builder.at_version(at));
        let snapshot =
            Error::catch(Class::BadInput, || Ok(builder.build(&*engine))).map_err(|error| error.at(&folder))?;
        let snapshot = snapshot.map_err(|error| match version {
            Some(version) if is_absence(&error) => {
                Error::input(place(&store.root) + format!(" has no version {version}: it has expired, or never was"))
                    .hint("the names of the files in _delta_log show the versions that it has")
            }
            _ => fault(&folder, &error),
        })?;
        // The kernel takes it for a commit that does nothing, but every writer records at least that it committed.
        let commits = &snapshot.log_segment().listed.ascending_commit_files;
        if let Some(empty) = commits.iter().find(|commit| commit.location.size == 0) {
            return Err(damaged("the commit is empty").at(join(&folder, &empty.filename)));
        }
        Ok(Self { folder, engine, snapshot })
    }

    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    /// As the log spells it.
    pub fn schema(&self) -> &str {
        self.snapshot.table_configuration().metadata().schema_string()
    }

    pub fn partition_columns(&self) -> &[String] {
        self.snapshot.table_configuration().metadata().partition_columns()
    }

    pub fn mapping(&self) -> Mapping {
        self.snapshot.table_configuration().column_mapping_mode()
    }

    pub fn each_file(&self, mut take: impl FnMut(Add) -> Result<()>) -> Result<()> {
        let fault = |error| fault(&self.folder, &error);
        Error::catch(Class::BadInput, || {
            let scan = self.snapshot.clone().scan_builder().without_row_transforms().build().map_err(fault)?;
            for found in scan.scan_metadata(&*self.engine).map_err(fault)? {
                let live = found.and_then(|found| found.scan_files.apply_selection_vector());
                let live = live.and_then(ArrowEngineData::try_from_engine_data).map_err(fault)?;
                let adds = Adds::new(&live.record_batch().clone().into());
                let adds = adds.ok_or_else(|| Error::internal("the Delta kernel lists files in an unknown form"))?;
                for row in (0..adds.paths.len()).filter(|row| adds.paths.is_valid(*row)) {
                    take(adds.get(row).ok_or_else(|| damaged("an add action is not valid").at(&self.folder))?)?;
                }
            }
            Ok(())
        })
    }
}

/// The columns of a batch of add actions.
struct Adds {
    paths: StringArray,
    sizes: Int64Array,
    statistics: StringArray,
    partition_offsets: Vec<i32>,
    partition: [StringArray; 2],
    has_vector: ArrayRef,
    vector_texts: [StringArray; 2],
    vector_counts: [Int64Array; 3],
}

impl Adds {
    fn new(batch: &StructArray) -> Option<Self> {
        let texts = |cells: &ArrayRef| Some(arrow_cast::cast(cells, &DataType::Utf8).ok()?.as_string().clone());
        let text = |group: &StructArray, name: &str| texts(group.column_by_name(name)?);
        let count = |group: &StructArray, name: &str| {
            let cells = arrow_cast::cast(group.column_by_name(name)?, &DataType::Int64).ok()?;
            Some(cells.as_primitive::<Int64Type>().clone())
        };
        let constants = batch.column_by_name("fileConstantValues")?.as_struct_opt()?;
        let partition = constants.column_by_name("partitionValues")?.as_map_opt()?;
        let has_vector = batch.column_by_name("deletionVector")?;
        let vector = has_vector.as_struct_opt()?;
        Some(Self {
            paths: text(batch, "path")?,
            sizes: count(batch, "size")?,
            statistics: text(batch, "stats")?,
            partition_offsets: partition.value_offsets().to_vec(),
            partition: [texts(partition.keys())?, texts(partition.values())?],
            has_vector: has_vector.clone(),
            vector_texts: [text(vector, "storageType")?, text(vector, "pathOrInlineDv")?],
            vector_counts: [count(vector, "offset")?, count(vector, "sizeInBytes")?, count(vector, "cardinality")?],
        })
    }

    fn get(&self, row: usize) -> Option<Add<'_>> {
        fn text(cells: &StringArray, row: usize) -> Option<&str> {
            cells.is_valid(row).then(|| cells.value(row))
        }
        let count = |cells: &Int64Array| cells.is_valid(row).then(|| cells.value(row).try_into().ok())?;
        let ([storage, texts], [offsets, sizes, rows]) = (&self.vector_texts, &self.vector_counts);
        let vector = match text(storage, row).filter(|_| self.has_vector.is_valid(row)) {
            Some(storage) => {
                let (text, offset) = (text(texts, row)?, count(offsets));
                Some(Descriptor { storage, text, offset, size: count(sizes)?, rows: count(rows)? })
            }
            None => None,
        };
        let entries = self.partition_offsets[row] as usize..self.partition_offsets[row + 1] as usize;
        Some(Add {
            path: self.paths.value(row),
            size: count(&self.sizes)?,
            statistics: text(&self.statistics, row),
            partition: entries.map(|at| (self.partition[0].value(at), text(&self.partition[1], at))).collect(),
            vector,
        })
    }
}

fn bare(error: &KernelError) -> &KernelError {
    if let KernelError::Backtraced { source, .. } = error { bare(source) } else { error }
}

fn is_absence(error: &KernelError) -> bool {
    matches!(bare(error), KernelError::MissingVersion(_) | KernelError::EmptyLog)
}

/// The kernel's messages may quote a request with its credential, or a line of the log with its statistics. Only
/// those that are known to speak of the table's structure are passed on.
fn fault(folder: &str, error: &KernelError) -> Error {
    let error = bare(error);
    let inner: &(dyn Cause + 'static) = match error {
        KernelError::ObjectStore(inner) => inner,
        KernelError::Arrow(inner) => inner,
        other => other,
    };
    let mut causes = std::iter::successors(Some(inner), |&cause| cause.source());
    if let Some(store) = causes.find_map(|cause| cause.downcast_ref()) {
        return store_fault(folder, store);
    }
    match error {
        KernelError::Unsupported(what) | KernelError::InvalidProtocol(what) | KernelError::MaxCatalogVersion(what) => {
            let remedy = unsupported("").remedy;
            Error { remedy, ..Error::input(format!("the table needs what this reader lacks: {what}")) }
        }
        KernelError::EmptyLog => Error::input("it holds no commit").hint("name the folder that holds _delta_log"),
        KernelError::FileNotFound(file) => damaged(place(file) + " is missing"),
        KernelError::MissingVersion(_)
        | KernelError::MissingMetadata
        | KernelError::MissingProtocol
        | KernelError::MissingMetadataAndProtocol
        | KernelError::InvalidColumnMappingMode(_)
        | KernelError::InvalidCheckpoint(_)
        | KernelError::InvalidLogPath(_)
        | KernelError::InvalidLogSegment(_)
        | KernelError::Schema(_) => damaged(error),
        KernelError::IOError(cause) => Error::input(cause.kind().to_string()),
        _ => damaged("a commit or a checkpoint cannot be decoded"),
    }
    .at(folder)
}
