//! Looking at a table's first rows in the coordinator, where a decision needs a few of them.

use super::{Plan, Tables};
use arrow_array::ArrayRef;
use shardiff_common::hash::Seed;
use shardiff_common::job::Job;
use shardiff_common::rule::{Rule, Spec};
use shardiff_common::split::{Seam, Split, Start};
use shardiff_common::types::{Kind, Type};
use shardiff_common::value::Value;
use shardiff_common::{Result, Side};
use shardiff_formats::{Places, Request, Sink, Spec as ReaderSpec};
use std::collections::HashSet;
use std::ops::ControlFlow;

const MEMORY: usize = 8 << 20;
/// Files that a look goes through at most.
const SPLITS: usize = 64;

struct Peek<F> {
    look: F,
    rows: usize,
    enough: bool,
}

impl<F: FnMut(usize, usize, &ArrayRef) -> Result<bool>> Sink for Peek<F> {
    fn begin(&mut self, places: Places) -> Result<()> {
        self.rows += places.len();
        self.enough = true;
        Ok(())
    }

    fn cells(&mut self, _offset: usize, first: usize, arrays: &[ArrayRef]) -> Result<()> {
        for (column, cells) in (first..).zip(arrays) {
            self.enough &= (self.look)(self.rows, column, cells)?;
        }
        Ok(())
    }

    fn end(&mut self) -> Result<ControlFlow<()>> {
        self.enough &= self.rows > 0;
        Ok(if self.enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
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
    let spec = ReaderSpec { format: job.tables[side].format.clone(), detail: job.tables[side].detail.clone() };
    let reader = shardiff_formats::reader(&spec, side, &tables.access[side], Some(&tables.options.inputs[side]))?;
    let largest = tables.options.memory / 2;
    let request = Request { columns, together: 0, places: None, window_bytes: None, memory: MEMORY, largest };
    let (mut peek, mut seam) = (Peek { look, rows: 0, enough: false }, Seam::default());
    for split in splits.iter().take(SPLITS) {
        let start = if split.start == Start::Known { Start::Known } else { Start::Proved(seam) };
        let summary = reader.read(&Split { start, ..split.clone() }, &request, &mut peek)?;
        if peek.enough {
            break;
        }
        seam = seam.after(start, summary.extent.unwrap_or_default());
    }
    Ok(())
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
