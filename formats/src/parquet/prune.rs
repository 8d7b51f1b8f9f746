//! Ruling out row groups and pages by their statistics, where those can be trusted.

use super::column::Columns;
use super::convert::convert;
use super::decode::Cells;
use super::file::File;
use super::footer::{Group, PageIndex};
use super::metadata::{Chunk, Statistics, page_statistics};
use super::schema::{Calendar, Leaf, Physical, Shape};
use super::writer::{self, Trust};
use shardiff_common::memory::parquet::PAGE_STATISTICS;
use shardiff_common::{Error, Result};
use shardiff_values::prune::{Bounds, Prune};
use shardiff_values::types::{Kind, Type};
use shardiff_values::value::{self, Value};
use std::ops::Range;

const TYPE_DEFINED_ORDER: i32 = 1;
const IEEE_754_TOTAL_ORDER: i32 = 2;

/// The bounds of a column whose every cell is `value`.
pub fn constant_bounds<'a>(value: &Value<'a>) -> Bounds<'a> {
    Bounds { range: None, no_nulls: !value.is_null(), all_null: value.is_null(), constant: Some(value.clone()) }
}

/// A column of the filter that the file stores as one leaf.
struct Flat<'a> {
    column: usize,
    ty: &'a Type,
    /// Its place in the file.
    number: usize,
    leaf: &'a Leaf,
}

pub struct Pruner<'a> {
    file: &'a File,
    filter: &'a dyn Prune,
    trust: Trust,
    flat: Vec<Flat<'a>>,
    absent: Vec<(usize, Bounds<'a>)>,
}

/// The bounds of one column's pages in a row group.
struct Pages(PageIndex, Vec<Bounds<'static>>);

/// Where a chunk's column index and offset index are.
fn indexes(chunk: &Chunk) -> Option<[Range<u64>; 2]> {
    Some([chunk.column_index.clone()?, chunk.offset_index.clone()?])
}

impl<'a> Pruner<'a> {
    pub fn new(file: &'a File, columns: Columns<'a>, filter: &'a dyn Prune) -> Result<Self> {
        let (schema, mut flat, mut absent) = (&*file.footer.schema, Vec::new(), Vec::new());
        let trust = writer::trust(file.footer.writer.as_deref().unwrap_or_default());
        for column in filter.columns() {
            let known =
                columns.table.get(column).ok_or_else(|| Error::internal("the filter names an unknown column"))?;
            match known.find.column(schema) {
                Some(node) if node.shape == Shape::Leaf && trust != Trust::Nothing => {
                    let number = node.leaves.start;
                    flat.push(Flat { column, ty: &known.ty, number, leaf: &schema.leaves[number] });
                }
                Some(_) => {}
                None => absent.push((column, constant_bounds(columns.absent(column)))),
            }
        }
        Ok(Self { file, filter, trust, flat, absent })
    }

    /// `kept` has the rows of each row group, and is left with those that may pass.
    pub fn prune(&self, kept: &mut [Vec<Range<u64>>]) -> Result<()> {
        let (footer, mut doubtful) = (&self.file.footer, Vec::new());
        let source = self.file.descriptions(&footer.groups)?;
        for (group, kept) in footer.groups.iter().zip(kept) {
            let chunks = footer.chunks(group, &source.read)?;
            let bounds = |flat: &Flat| chunks.statistics(flat.number).map(|it| self.bounds(flat, it, group.len()));
            let bounds: Vec<_> = self.flat.iter().map(|flat| bounds(flat).unwrap_or_default()).collect();
            if self.may_pass(|at| &bounds[at]) {
                let chunks: Vec<_> = self.flat.iter().map(|flat| chunks.all[flat.number].clone()).collect();
                doubtful.push((group, kept, bounds, chunks));
            } else {
                kept.clear();
            }
        }
        let mut ranges: Vec<_> =
            doubtful.iter().flat_map(|(.., chunks)| chunks).filter_map(indexes).flatten().collect();
        ranges.sort_by_key(|range| range.start);
        let source = self.file.source(ranges, PAGE_STATISTICS, usize::MAX)?;
        for (group, kept, whole, chunks) in doubtful {
            let pages = self.flat.iter().zip(&chunks).map(|(flat, chunk)| {
                let Some([bounds, offsets]) = indexes(chunk) else { return Ok(None) };
                let (bounds, offsets) = ((source.read)(bounds)?, (source.read)(offsets)?);
                Ok(PageIndex::new(&offsets, chunk, group.len())
                    .and_then(|index| self.page_bounds(flat, index, &bounds)))
            });
            let pages = pages.collect::<Result<Vec<_>>>()?;
            if pages.iter().any(Option::is_some) {
                *kept = self.passing(group, &whole, &pages);
            }
        }
        Ok(())
    }

    /// `bounds` takes a place in `self.flat`.
    fn may_pass<'b>(&self, bounds: impl Fn(usize) -> &'b Bounds<'static>) -> bool {
        self.filter.may_pass(&|column| match self.flat.iter().position(|flat| flat.column == column) {
            Some(at) => bounds(at).clone(),
            None => {
                self.absent.iter().find(|(at, _)| *at == column).map(|(_, bounds)| bounds.clone()).unwrap_or_default()
            }
        })
    }

    /// Tests each stretch of rows in which no column changes page.
    fn passing(&self, group: &Group, whole: &[Bounds<'static>], pages: &[Option<Pages>]) -> Vec<Range<u64>> {
        let (mut kept, mut row) = (Vec::<Range<u64>>::new(), 0);
        while row < group.len() {
            let ends = pages.iter().flatten().map(|Pages(index, _)| index.rows(index.page_of(row)).end);
            let end = ends.min().unwrap_or(group.len());
            if self.may_pass(|at| {
                pages[at].as_ref().map_or(&whole[at], |Pages(index, bounds)| &bounds[index.page_of(row)])
            }) {
                let rows = group.rows.start + row..group.rows.start + end;
                match kept.last_mut() {
                    Some(last) if last.end == rows.start => last.end = rows.end,
                    _ => kept.push(rows),
                }
            }
            row = end;
        }
        kept
    }

    fn page_bounds(&self, flat: &Flat, index: PageIndex, statistics: &[u8]) -> Option<Pages> {
        let pages = page_statistics(statistics).filter(|pages| pages.len() == index.len())?.into_iter().enumerate();
        let bounds =
            pages.map(|(at, page)| self.bounds(flat, page, index.rows(at).end - index.rows(at).start)).collect();
        Some(Pages(index, bounds))
    }

    fn bounds(&self, flat: &Flat, statistics: Statistics, rows: u64) -> Bounds<'static> {
        let (Statistics { ends, deprecated, nulls }, required) = (statistics, flat.leaf.defined == 0);
        let nulls = nulls.filter(|_| self.trust == Trust::All);
        Bounds {
            range: ends.and_then(|ends| self.range(flat, ends, deprecated)),
            // A writer with no statistics to give may leave the count at zero, and then there are no ends either.
            no_nulls: required || (nulls == Some(0) && ends.is_some()),
            all_null: !required && nulls == Some(rows) && ends.is_none(),
            constant: None,
        }
    }

    /// A least and a greatest stored value as values of the table's type, if they were chosen in that type's order.
    fn range(&self, flat: &Flat, ends: (&[u8], &[u8]), deprecated: bool) -> Option<(Value<'static>, Value<'static>)> {
        let Flat { leaf, ty, .. } = *flat;
        let is_signed_integer = matches!(leaf.physical, Physical::Int32 | Physical::Int64)
            && !matches!(leaf.ty, Type::Int { signed: false, .. });
        let sound = match self.file.footer.orders.get(flat.number) {
            Some(&(TYPE_DEFINED_ORDER | IEEE_754_TOTAL_ORDER)) if !deprecated && self.trust == Trust::All => true,
            Some(&TYPE_DEFINED_ORDER) | None => is_signed_integer,
            // The deprecated fields were compared as signed numbers, whatever the column's order.
            Some(_) => deprecated && is_signed_integer,
        };
        let ordered = match (&leaf.ty, leaf.physical) {
            (_, Physical::Int96) | (Type::Interval | Type::Json | Type::Null, _) => false,
            // Writers have cut short decimals of varying length.
            (Type::Decimal { .. } | Type::Numeric, Physical::Bytes) => false,
            // Such as a geometry, which has no order.
            (Type::Binary, _) if leaf.annotation.is_some() => false,
            // A UUID's text may be in either case.
            (Type::String | Type::Binary, _) if *ty == Type::Uuid => false,
            _ => !leaf.unknown && leaf.calendar != Calendar::Julian && leaf.ty.kind() == ty.kind(),
        };
        if !(sound && ordered) {
            return None;
        }
        let value = |bytes| {
            let array = convert(leaf, Cells::single(leaf, bytes).ok()?, None, ty).ok()?;
            Some(value::read(ty, &array, 0).ok()?.into_owned())
        };
        let (least, greatest) = (value(ends.0)?, value(ends.1)?);
        let in_order = match (&least, &greatest) {
            (Value::Number(a), Value::Number(b)) => !a.is_nan() && !b.is_nan() && a.order(b).is_le(),
            _ => ty.kind() != Kind::String || ends.0 <= ends.1,
        };
        in_order.then_some((least, greatest))
    }
}
