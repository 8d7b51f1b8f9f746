//! Ruling out row groups and pages by their statistics, where those can be trusted.

use super::column::Columns;
use super::convert::convert;
use super::decode::Cells;
use super::file::File;
use super::footer::{Group, PageIndex, index_range};
use super::schema::{Calendar, Leaf, Physical, Shape};
use parquet::basic::ColumnOrder;
use parquet::data_type::AsBytes;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData as ColumnIndex;
use parquet::file::page_index::index_reader::decode_column_index;
use shardiff_common::prune::{Bounds, Prune};
use shardiff_common::types::{Kind, Type};
use shardiff_common::value::{self, Value};
use shardiff_common::{Class, Error, Result};
use std::ops::Range;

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
    flat: Vec<Flat<'a>>,
    absent: Vec<(usize, Bounds<'a>)>,
    /// None if the statistics do not decode. The rows still may.
    footer: Option<ParquetMetaData>,
}

/// The bounds of one column's pages in a row group.
struct Pages(PageIndex, Vec<Bounds<'static>>);

impl<'a> Pruner<'a> {
    pub fn new(file: &'a File, columns: Columns<'a>, filter: &'a dyn Prune) -> Result<Self> {
        let (schema, mut flat, mut absent) = (&*file.footer.schema, Vec::new(), Vec::new());
        for column in filter.columns() {
            let known =
                columns.table.get(column).ok_or_else(|| Error::internal("the filter names an unknown column"))?;
            match known.find.column(schema) {
                Some(node) if node.shape == Shape::Leaf => {
                    let number = node.leaves.start;
                    flat.push(Flat { column, ty: &known.ty, number, leaf: &schema.leaves[number] });
                }
                Some(_) => {}
                None => absent.push((column, constant_bounds(columns.absent(column)))),
            }
        }
        let leaves: Vec<_> = flat.iter().map(|flat| flat.number).collect();
        let footer =
            (!leaves.is_empty()).then(|| Error::catch(Class::BadInput, || file.footer.with_statistics(&leaves)));
        Ok(Self { file, filter, flat, absent, footer: footer.and_then(Result::ok) })
    }

    /// `kept` has the rows of each row group, and is left with those that may pass.
    pub fn prune(&self, kept: &mut [Vec<Range<u64>>]) -> Result<()> {
        let mut doubtful = Vec::new();
        for (group, kept) in self.file.footer.groups.iter().zip(kept) {
            let bounds: Vec<_> =
                self.flat.iter().map(|flat| self.chunk_bounds(flat, group).unwrap_or_default()).collect();
            if self.may_pass(|at| &bounds[at]) {
                doubtful.push((group, kept, bounds));
            } else {
                kept.clear();
            }
        }
        let indexes =
            doubtful.iter().flat_map(|(group, ..)| self.flat.iter().filter_map(|flat| self.indexes(flat, group)));
        let mut ranges: Vec<_> = indexes.flatten().collect();
        ranges.sort_by_key(|range| range.start);
        let source = self.file.source(ranges, 8 << 20, usize::MAX);
        for (group, kept, whole) in doubtful {
            let pages = self.flat.iter().map(|flat| {
                let Some([bounds, offsets]) = self.indexes(flat, group) else { return Ok(None) };
                let (bounds, offsets) = ((source.read)(bounds)?, (source.read)(offsets)?);
                Ok(Error::catch(Class::BadInput, || Ok(self.page_bounds(flat, group, &bounds, &offsets)))
                    .ok()
                    .flatten())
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

    /// Where a chunk's column index and offset index are.
    fn indexes(&self, flat: &Flat, group: &Group) -> Option<[Range<u64>; 2]> {
        let chunk = self.footer.as_ref()?.row_group(group.number).column(flat.number);
        let bounds = index_range(chunk.column_index_offset(), chunk.column_index_length(), self.file.size())?;
        Some([bounds, group.chunks[flat.number].offset_index.clone()?])
    }

    fn chunk_bounds(&self, flat: &Flat, group: &Group) -> Option<Bounds<'static>> {
        let statistics = self.footer.as_ref()?.row_group(group.number).column(flat.number).statistics()?;
        let ends = statistics.min_bytes_opt().zip(statistics.max_bytes_opt());
        let range = ends.and_then(|ends| self.range(flat, ends, statistics.is_min_max_deprecated()));
        Some(bounds(flat, range, statistics.null_count_opt(), group.len()))
    }

    fn page_bounds(&self, flat: &Flat, group: &Group, encoded: &[u8], offsets: &[u8]) -> Option<Pages> {
        let offsets = PageIndex::new(offsets, &group.chunks[flat.number], group.len())?;
        let physical = self.footer.as_ref()?.file_metadata().schema_descr().column(flat.number).physical_type();
        let index = decode_column_index(encoded, physical).ok()?;
        let index = Option::<ColumnIndex>::from(index).filter(|index| index.num_pages() == offsets.len() as u64)?;
        let each = (0..offsets.len()).map(|page| {
            macro_rules! ends {
                ($index:expr) => {
                    $index.min_value(page).map(AsBytes::as_bytes).zip($index.max_value(page).map(AsBytes::as_bytes))
                };
            }
            let ends = match &index {
                ColumnIndex::BOOLEAN(index) => ends!(index),
                ColumnIndex::INT32(index) => ends!(index),
                ColumnIndex::INT64(index) => ends!(index),
                ColumnIndex::FLOAT(index) => ends!(index),
                ColumnIndex::DOUBLE(index) => ends!(index),
                ColumnIndex::BYTE_ARRAY(index) | ColumnIndex::FIXED_LEN_BYTE_ARRAY(index) => ends!(index),
                _ => None,
            };
            // The flag for a page of NULLs is not used: some writers set it when they merely have no statistics.
            let (nulls, rows) = (index.null_count(page).and_then(|count| count.try_into().ok()), offsets.rows(page));
            bounds(flat, ends.and_then(|ends| self.range(flat, ends, false)), nulls, rows.end - rows.start)
        });
        let each = each.collect();
        Some(Pages(offsets, each))
    }

    /// A least and a greatest stored value as values of the table's type, if they were chosen in that type's order.
    fn range(&self, flat: &Flat, ends: (&[u8], &[u8]), deprecated: bool) -> Option<(Value<'static>, Value<'static>)> {
        let Flat { leaf, ty, .. } = *flat;
        let in_bytes = matches!(leaf.physical, Physical::Bytes | Physical::Fixed(_) | Physical::Int96);
        let sound = match self.footer.as_ref()?.file_metadata().column_order(flat.number) {
            ColumnOrder::TYPE_DEFINED_ORDER(_) | ColumnOrder::IEEE_754_TOTAL_ORDER if !deprecated => true,
            ColumnOrder::UNKNOWN => false,
            // The deprecated fields were compared as signed numbers, or signed bytes.
            _ => !in_bytes && !matches!(leaf.ty, Type::Int { signed: false, .. }),
        };
        let ordered = match (&leaf.ty, leaf.physical) {
            (_, Physical::Int96) | (Type::Interval | Type::Json | Type::Null, _) => false,
            // Writers have compared decimals as unsigned bytes, and have cut short those of varying length.
            (Type::Decimal { .. } | Type::Numeric, Physical::Bytes) => false,
            (Type::Decimal { .. } | Type::Numeric, Physical::Fixed(_)) => {
                !self.file.footer.writer.as_ref().is_some_and(|writer| writer.starts_with("parquet-cpp version"))
            }
            // Such as a geometry, which has no order.
            (Type::Binary, _) if leaf.annotation.is_some() => false,
            _ => !leaf.unknown && leaf.calendar != Calendar::Julian && leaf.ty.kind() == ty.kind(),
        };
        if !(sound && ordered) {
            return None;
        }
        let value = |bytes| {
            let array = convert(leaf, Cells::single(leaf.physical, bytes).ok()?, None, ty).ok()?;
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

fn bounds(
    flat: &Flat,
    range: Option<(Value<'static>, Value<'static>)>,
    nulls: Option<u64>,
    rows: u64,
) -> Bounds<'static> {
    // A writer with no statistics to give may leave the count at zero, and then there is no range either.
    let no_nulls = flat.leaf.defined == 0 || (nulls == Some(0) && range.is_some());
    let all_null = flat.leaf.defined > 0 && nulls == Some(rows) && range.is_none();
    Bounds { range, no_nulls, all_null, constant: None }
}
