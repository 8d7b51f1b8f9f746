//! Looking at a table's rows in the coordinator, where a decision needs them.

use super::{Plan, Tables};
use arrow_array::ArrayRef;
use indexmap::IndexSet;
use shardiff_common::job::Job;
use shardiff_common::memory::process;
use shardiff_common::split::{Seam, Split};
use shardiff_common::{Result, Side};
use shardiff_formats::{Need, Places, Reader, Request, Sink, Spec as ReaderSpec};
use shardiff_values::hash::Seed;
use shardiff_values::rule::{Rule, Spec};
use shardiff_values::types::{Kind, Type};
use shardiff_values::value::Value;
use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

const MEMORY: usize = 8 << 20;
/// Files that a look goes through at most.
const SPLITS: usize = 64;

struct Peek<F> {
    look: F,
    rows: usize,
    /// None until a window's first cells.
    enough: Option<bool>,
}

impl<F: FnMut(usize, usize, &ArrayRef) -> Result<bool>> Sink for Peek<F> {
    fn begin(&mut self, places: Places) -> Result<()> {
        self.rows += places.len();
        self.enough = None;
        Ok(())
    }

    fn cells(&mut self, _offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        for (column, cells) in (first..).zip(arrays) {
            *self.enough.get_or_insert(true) &= (self.look)(self.rows, column, cells)?;
        }
        Ok(())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        self.enough.take_if(|_| self.rows == 0);
        Ok(if self.enough == Some(true) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}

/// Shows `look` the rows read so far, a column's place in `columns`, and some of its cells, until it has answered
/// "enough" for a whole window.
pub fn first_rows(
    tables: &Tables,
    job: &Job,
    side: Side,
    splits: &[Split],
    columns: &[usize],
    look: impl FnMut(usize, usize, &ArrayRef) -> Result<bool>,
) -> Result<()> {
    let peek = Peek { look, rows: 0, enough: None };
    read(tables, &spec(job, side), side, &splits[..splits.len().min(SPLITS)], columns, peek).map(drop)
}

/// Gives a table's first split to `sink`.
pub fn first_split(
    tables: &Tables,
    job: &Job,
    side: Side,
    split: &Split,
    columns: &[usize],
    sink: &mut dyn Sink,
) -> Result<()> {
    let (reader, request) = open(tables, &spec(job, side), side, columns)?;
    reader.read(split, &request, sink).map(drop)
}

fn spec(job: &Job, side: Side) -> ReaderSpec {
    ReaderSpec { format: job.tables[side].format.clone(), detail: job.tables[side].detail.clone() }
}

fn open<'a>(
    tables: &Tables,
    spec: &ReaderSpec,
    side: Side,
    columns: &'a [usize],
) -> Result<(Arc<dyn Reader>, Request<'a>)> {
    let reader = shardiff_tables::reader(spec, side, &tables.access[side], Some(&tables.options.inputs[side]))?;
    let largest = process::PEEK.of(tables.options.memory);
    Ok((reader, Request { columns, together: 0, places: None, window_bytes: None, memory: MEMORY, largest }))
}

/// The columns that only a side's later rows have, in the table's order.
pub fn later_columns(tables: &mut Tables, side: Side) -> Result<Vec<String>> {
    if !tables.tables[side].is_open_ended() {
        return Ok(Vec::new());
    }
    let columns = &[0][..tables.tables[side].description().columns.len().min(1)];
    let layout = tables.tables[side].layout(&Need { columns, filter: None, splits: 1, split_bytes: u64::MAX })?;
    let peek = Peek { look: |_, _, _: &ArrayRef| Ok(false), rows: 0, enough: None };
    Ok(Vec::from_iter(read(tables, &layout.spec, side, &layout.splits, columns, peek)?))
}

/// Reads splits in order until `peek` has enough. Returns the columns that they had and the description lacks.
fn read(
    tables: &Tables,
    spec: &ReaderSpec,
    side: Side,
    splits: &[Split],
    columns: &[usize],
    mut peek: Peek<impl FnMut(usize, usize, &ArrayRef) -> Result<bool>>,
) -> Result<IndexSet<String>> {
    let (reader, request) = open(tables, spec, side, columns)?;
    let (mut seam, mut new_columns) = (Seam::default(), IndexSet::new());
    for split in splits {
        let summary = reader.read(&Split { seam: Some(seam), ..split.clone() }, &request, &mut peek)?;
        new_columns.extend(summary.new_columns);
        if peek.enough == Some(true) {
            break;
        }
        seam = seam.after(split, summary.extent.unwrap_or_default());
    }
    Ok(new_columns)
}

/// The likeliest key among the compared columns whose first values are distinct and not NULL on both sides.
pub fn distinct_column(tables: &Tables, plan: &Plan) -> Result<Option<String>> {
    const ROWS: usize = 20_000;
    const CANDIDATES: usize = 12;
    let named_like_one =
        |name: &str| ["id", "key", "uuid", "code", "no", "number"].iter().any(|end| name.to_lowercase().ends_with(end));
    let fits = |ty: &Type| {
        matches!(ty, Type::Int { .. } | Type::Decimal { scale: 0, .. })
            || matches!(ty.kind(), Kind::String | Kind::Text)
    };
    let mut candidates: Vec<_> = plan.job.columns.iter().filter(|pair| pair.spec.types.all(fits)).collect();
    candidates.sort_by_key(|pair| !named_like_one(&pair.name));
    candidates.truncate(CANDIDATES);
    let seed = Seed::new(plan.job.seed, 0);
    for side in Side::BOTH.into_iter().filter(|&side| !plan.sides[side].live) {
        if candidates.is_empty() {
            break;
        }
        let rules = candidates
            .iter()
            .map(|pair| Rule::new(Spec { key: true, ..pair.spec.clone() }))
            .collect::<Result<Vec<_>>>()?;
        let mut seen = vec![Some(HashSet::from([seed.value(&Value::Null)])); candidates.len()];
        let columns: Vec<_> = candidates.iter().map(|pair| pair.at[side]).collect();
        first_rows(tables, &plan.job, side, &plan.sides[side].splits, &columns, |rows, column, cells| {
            let hashes = rules[column].hashes(side, cells, &seed)?;
            seen[column].take_if(|seen| seen.len() < ROWS && !hashes.into_iter().all(|hash| seen.insert(hash)));
            Ok(rows >= ROWS)
        })?;
        let mut seen = seen.into_iter();
        candidates.retain(|_| seen.next().flatten().is_some_and(|seen| seen.len() > 2));
    }
    let looked = plan.sides.any(|side| !side.live) && plan.job.columns.len() > 1;
    Ok(candidates.first().filter(|_| looked).map(|pair| pair.name.clone()))
}
