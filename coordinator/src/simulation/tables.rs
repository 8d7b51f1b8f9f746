//! Made-up tables, and the plan for them. The real `sizing` cuts it.

use crate::options::{Allowance, Options};
use crate::plan::{Plan, SidePlan, sizing};
use shardiff_common::Sides;
use shardiff_common::job::{Job, Pair, Pairing, Table};
use shardiff_common::report::{FileRecord, InputRecord};
use shardiff_common::split::{Guess, Split};
use shardiff_values::rule::Spec;
use shardiff_values::types::Type;
use std::sync::Arc;

/// The first is the key.
const COLUMNS: usize = 5;

#[derive(Clone, Debug)]
pub struct Tables {
    pub files: Sides<u32>,
    pub splits_per_file: u32,
    pub split_bytes: u64,
    pub split_rows: u64,
    /// Splits in the middle of a file start at a guess, and one guess in three is wrong.
    pub text: bool,
    /// The scan meets a column that the first plan lacks.
    pub late_column: bool,
    /// One pair in this many differs.
    pub differing: Option<u64>,
    /// The two rows of a pair lie anywhere, and not at about the same place.
    pub shuffled: bool,
    pub pairing: Pairing,
    pub manifest: bool,
    pub fail_fast: bool,
    pub buckets: Option<u32>,
}

impl Tables {
    /// A few files, a few thousand rows.
    pub fn draw(random: &mut fastrand::Rng) -> Self {
        let files = random.u32(0..6);
        let (manifest, text) = (random.u8(..4) == 0, random.bool());
        Self {
            files: Sides { source: files, target: files + u32::from(random.u8(..3) == 0) },
            splits_per_file: random.u32(1..5),
            split_bytes: random.u64(1..12) << 20,
            split_rows: random.u64(1..300),
            text,
            late_column: text && random.u8(..5) == 0,
            differing: [None, Some(200), Some(8), Some(8)][random.usize(..4)],
            shuffled: random.bool(),
            pairing: if random.u8(..5) == 0 { Pairing::Position } else { Pairing::Key(1) },
            manifest,
            fail_fast: !manifest && random.u8(..4) == 0,
            buckets: Some(random.u32(1..8)),
        }
    }

    fn splits(&self, side: shardiff_common::Side) -> (Vec<Split>, InputRecord) {
        let mut record = InputRecord::default();
        let mut splits = Vec::new();
        for file in 0..self.files[side] {
            let folder = format!("day={:04}", file / 100);
            let path = format!("s3://warehouse/{side}/orders/{folder}/part-{file:06}");
            let size = self.split_bytes * u64::from(self.splits_per_file);
            record.files.push(FileRecord { path: path.clone(), size, etag: Some(format!("{file:032x}")) });
            splits.extend((0..self.splits_per_file).map(|nth| Split {
                path: path.clone(),
                location: folder.as_str().into(),
                bytes: self.split_bytes,
                rows: (!self.text).then_some(self.split_rows),
                guess: Guess { rows: self.split_rows, places: self.split_rows, decoded_bytes: self.split_bytes },
                continues: self.text && nth > 0,
                seam: None,
                spooled: false,
                // About what a Parquet file's path, ETag and row groups take.
                detail: vec![0; 160],
            }));
        }
        (splits, record)
    }

    /// `replanned` is the plan after the late column was met.
    pub fn plan(&self, replanned: bool) -> Arc<Plan> {
        let options = Options { buckets: self.buckets, cluster: true, ..Options::default() };
        let mut found = Sides::new(|side| self.splits(side));
        let splits = found.as_ref().map(|(splits, _)| &splits[..]);
        let (groups, buckets) = (sizing::groups(&options, splits, true), sizing::buckets(&options, splits));
        let match_bytes = sizing::match_bytes(&options, splits);
        let column = |at| Pair {
            name: format!("c{at}"),
            at: Sides::new(|_| at),
            spec: Spec::plain(Type::String, Type::String),
            masked: false,
        };
        let job = Job {
            digest: None,
            seed: replanned.into(),
            pairing: self.pairing,
            columns: (0..COLUMNS).map(column).collect(),
            filters: Sides::default(),
            tables: splits.map(|splits| Table { splits: splits.len() as u32, ..Table::default() }),
            buckets,
            by_lines: false,
            samples: 10,
            manifest: self.manifest,
            repair: false,
            recheck: Default::default(),
            staging: None,
            remote: true,
        };
        let sides = Sides::new(|side| {
            let (splits, record) = std::mem::take(&mut found[side]);
            SidePlan { splits, groups: groups[side].clone(), promised: None, live: false, record }
        });
        let (schema, notes, renames, scope, doubts, mask) = Default::default();
        Arc::new(Plan {
            source_in_part: false,
            fingerprints: Sides::default(),
            job: Arc::new(job),
            sides,
            schema,
            notes,
            renames,
            scope,
            doubts,
            mask,
            lists: Default::default(),
            min_rows: 0,
            unique_key: false,
            max_diffs: Allowance::Rows(3),
            fail_fast: self.fail_fast,
            match_bytes,
            identical: None,
            gates: Sides::default(),
            walks: Vec::new(),
        })
    }
}
