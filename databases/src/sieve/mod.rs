//! Two tables of one database, compared inside it.
//!
//! The server never decides that rows are equal. It only finds those that are identical byte for byte, and whose key
//! no other row could share; it tells where all other rows are, and the scans read just those, at the places that they
//! would have had among all rows. So our rules still judge every difference, and the report does not change.

mod filter;
mod statement;

use crate::address::Address;
use crate::plan::{Column, Plan, Quotes, Relation};
use crate::pushdown::Bound;
use crate::{Backend, Limits, Pages, Scan, WINDOW_BYTES, WINDOW_ROWS, damaged, settings};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use serde::{Deserialize, Serialize};
use shardiff_common::input::Input;
use shardiff_common::job::Job;
use shardiff_common::memory::process;
use shardiff_common::split::{Position, SPAN, Split, place_of, position, split_of};
use shardiff_common::tally::{SURVEYED, draw};
use shardiff_common::{Class, Error, Result, Side, Sides};
use shardiff_storage::Access;
use shardiff_values::types::Type;
use shardiff_values::value::Value;
use statement::{Listed, listed, statement};
use std::collections::{BTreeMap, BinaryHeap};

/// With more rows to stream, their list would be too long for a task.
const MOST_KEPT: usize = 2 << 20;

/// Likewise the list of drawn rows for a statement.
const MOST_DRAWN: u64 = 200_000;

/// A row that must be streamed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kept {
    pub place: u64,
    /// The partition that holds it, and where it is in that.
    pub member: u32,
    pub row: u64,
}

/// What a database brings to this. Each `String` is SQL.
pub trait Sieved: Backend {
    const INTEGER: Self::Codec;
    /// The integer for `shardiff_row`.
    const ROW: &str;

    /// Whether both are in one database. If so, their scans will see one state of it.
    fn unite(sides: &mut Sides<Half<Self>>) -> Result<bool>;

    /// What a statement over both tables is pinned to, if their rows can be found again.
    fn pin(sides: &mut Sides<Half<Self>>) -> Option<Self::Pin>;

    /// What is `listed` of each row, after `shardiff_position`, `shardiff_member` and `shardiff_row`. The rows are
    /// those that its scan would ask for, and the values for their parameters are added to `bound`.
    fn rows(side: &Half<Self>, listed: &str, bound: &mut Vec<Bound>) -> String;

    /// A value that two cells share only if they would be read alike.
    fn exact(column: &Column<Self::Codec>) -> Option<String>;

    /// A value of a string, number, time or boolean that two cells share if they are equal by our rules.
    fn grouped(column: &Column<Self::Codec>) -> String;

    /// A value of the column's type, to compare with [`Sieved::grouped`].
    fn constant(column: &Column<Self::Codec>, value: &Value) -> Option<String>;

    /// A cryptographic hash of these values.
    fn image(exact: Vec<String>) -> String;
}

/// One side's table.
pub struct Half<B: Backend + ?Sized> {
    /// Without its secrets.
    pub address: Address,
    pub plan: Plan<B::Codec>,
    pub pin: B::Pin,
    /// Of each split.
    pub pages: Vec<Option<Pages>>,
}

pub struct Sieve<'a> {
    pub inputs: &'a Sides<Input>,
    pub access: &'a Access,
    /// What the process must stay within.
    pub memory: usize,
}

/// What the database made of two of its tables.
#[derive(Default)]
pub struct Sifted {
    /// The one snapshot in which both are now read.
    pub snapshot: Option<String>,
    /// The rows of each split that stay in the database. None if all are streamed.
    pub identical: Option<Sides<Vec<u64>>>,
}

impl Sieve<'_> {
    pub(crate) fn sift<B: Sieved>(&self, job: &mut Job, mut splits: Sides<&mut [Split]>) -> Result<Sifted> {
        let mut sides = Sides::try_new(|side| {
            let (address, plan, pin) = postcard::from_bytes(&job.tables[side].detail)?;
            let pages = splits[side].iter().map(|split| postcard::from_bytes(&split.detail));
            Ok(Half::<B> { address, plan, pin, pages: pages.collect::<Result<_, _>>()? })
        })
        .map_err(damaged)?;
        if !B::unite(&mut sides)? {
            return Ok(Sifted::default());
        }
        let mut sifted = Sifted { snapshot: sides.source.plan.snapshot.clone(), identical: None };
        // The server would read at its own pace.
        let is_paced = self.inputs.any(|input| input.max_rows_per_second.is_some());
        let listed = listed(job, &sides).filter(|_| !is_paced);
        if let Some((listed, pin)) = listed.and_then(|listed| Some((listed, B::pin(&mut sides)?))) {
            match self.find(job, &sides, &pin, &listed) {
                Ok((identical, kept)) => {
                    for side in Side::BOTH {
                        for (split, kept) in splits[side].iter_mut().zip(&kept[side]) {
                            split.detail.extend(postcard::to_stdvec(kept).map_err(damaged)?);
                        }
                    }
                    sifted.identical = Some(identical);
                }
                Err(error) if error.class() == Class::Cancelled => return Err(error),
                // If the fault is in a table, its scan will meet it too.
                Err(error) => {
                    tracing::info!(%error, "the database did not compare the tables, so all rows are streamed")
                }
            }
        }
        for side in Side::BOTH {
            let Half { address, plan, pin, .. } = &sides[side];
            job.tables[side].detail = postcard::to_stdvec(&(address, plan, pin)).map_err(damaged)?;
        }
        Ok(sifted)
    }

    /// For each split, how many rows are identical, and the others.
    #[expect(clippy::type_complexity)]
    fn find<B: Sieved>(
        &self,
        job: &Job,
        sides: &Sides<Half<B>>,
        pin: &B::Pin,
        listed: &Listed,
    ) -> Result<(Sides<Vec<u64>>, Sides<Vec<Vec<Kept>>>)> {
        let stray = || Error::internal("the database gave a row of no split");
        let (mut counts, mut places) = (sides.as_ref().map(|side| vec![0; side.pages.len()]), BTreeMap::new());
        for side in Side::BOTH {
            let mut bound = Vec::new();
            let rows = B::rows(&sides[side], &format!(", {} AS passes", listed.passes[side]), &mut bound);
            let sql = format!(
                "SELECT shardiff_position >> {}, count(*), CAST(sum(passes) AS BIGINT) FROM ({rows}) AS numbered GROUP BY 1",
                SPAN.ilog2()
            );
            self.ask(&sides.source, pin, &sql, bound, |[split, rows, passing]| {
                places.extend((side == Side::Source).then_some((split as u32, rows)));
                counts[side].get_mut(split as usize).map(|count| *count = passing).ok_or_else(stray)
            })?;
        }
        let most = (process::KEPT_ROWS.of(self.memory) / size_of::<Kept>()).min(MOST_KEPT);
        let drawn = if job.samples > 0 { drawn(&places, counts.source.iter().sum())? } else { Vec::new() };
        let (sql, bound) = statement(job, sides, listed, &drawn, most);
        let (mut kept, mut left) = (counts.as_ref().map(|counts| vec![Vec::new(); counts.len()]), counts.clone());
        let (mut total, mut differs) = (0, false);
        self.ask(&sides.source, pin, &sql, bound, |[position, mark, member, row]| {
            let (side, split) = (Side::BOTH[mark as usize & 1], split_of(position) as usize);
            (total, differs) = (total + 1, differs || mark & 2 == 0);
            let rows = kept[side].get_mut(split).ok_or_else(stray)?;
            rows.push(Kept { place: place_of(position), member: member as u32, row });
            left[side][split] = left[side][split].checked_sub(mark >> 2).ok_or_else(stray)?;
            Ok(())
        })?;
        if total > most {
            return Err(Error::new(Class::Resources, format!("more than {most} rows differ")));
        }
        // With nothing to explain, nobody looks at the drawn rows.
        kept.source
            .iter_mut()
            .chain(&mut kept.target)
            .for_each(|kept| if differs { kept.sort() } else { kept.clear() });
        let counts = if differs { left } else { counts };
        if counts.source.iter().sum::<u64>() != counts.target.iter().sum::<u64>() {
            return Err(Error::internal("the sides' identical rows are not as many"));
        }
        Ok((counts, kept))
    }

    /// Runs a statement whose columns are integers, on the source's connection and in its snapshot.
    fn ask<B: Sieved, const N: usize>(
        &self,
        source: &Half<B>,
        pin: &B::Pin,
        sql: &str,
        bound: Vec<Bound>,
        mut take: impl FnMut([u64; N]) -> Result<()>,
    ) -> Result<()> {
        let column =
            |n| Column::new(&format!("c{n}"), Quotes::STANDARD, Type::Int { bits: 64, signed: true }, B::INTEGER);
        let (columns, places): (Vec<_>, Vec<_>) = (0..N).map(|n| (column(n), n)).unzip();
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let relation = Relation::Table(format!("({sql}) AS answer ({})", names.join(", ")));
        let snapshot = source.plan.snapshot.clone();
        let plan = Plan { relation, columns, filter: Vec::new(), snapshot, row_bytes: 1 };
        let address = settings::of(&self.inputs.source, Side::Source)?;
        let _permit = settings::of(&self.inputs.target, Side::Target)?.caps.permit();
        let memory = process::SIEVE.of(self.memory);
        let limits = Limits { rows: WINDOW_ROWS, bytes: WINDOW_BYTES, memory, largest: memory };
        let scrubbed = |error| crate::fault::scrub(error, &address);
        let scan =
            Scan { address: &address, plan: &plan, pin, columns: &places, pages: None, kept: None, bound, limits };
        let mut rows = B::scan(scan).map_err(scrubbed)?;
        while let Some(window) = rows.next().map_err(scrubbed)? {
            self.access.go_on()?;
            self.access.count(window.bytes as u64);
            let cell = |column: usize, row| window.arrays[column].as_primitive::<Int64Type>().value(row) as u64;
            (0..window.rows).try_for_each(|row| take(std::array::from_fn(|column| cell(column, row))))?;
        }
        Ok(())
    }
}

/// The source's rows that a scan of all of them might draw. Hints look at those, so they are streamed too.
fn drawn(places: &BTreeMap<u32, u64>, passing: u64) -> Result<Vec<Position>> {
    // Under a filter, so many more that enough of them are all but sure to pass.
    let wanted = match places.values().sum::<u64>() {
        _ if passing == 0 => 0,
        rows if rows == passing => SURVEYED as u64,
        rows => (rows * SURVEYED as u64 * 3 / 2 / passing).min(rows),
    };
    if wanted > MOST_DRAWN {
        return Err(Error::new(Class::Resources, "few rows pass the filter"));
    }
    let mut lowest = BinaryHeap::new();
    for at in places.iter().flat_map(|(&split, &count)| (0..count).map(move |place| position(split, place))) {
        if (lowest.len() as u64) < wanted {
            lowest.push((draw(at), at));
        } else if let Some(mut highest) = lowest.peek_mut().filter(|highest| draw(at) < highest.0) {
            *highest = (draw(at), at);
        }
    }
    Ok(lowest.into_iter().map(|(_, at)| at).collect())
}
