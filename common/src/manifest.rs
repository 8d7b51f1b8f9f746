//! The manifest's schema, and cells in the types that other engines read.

use crate::job::Job;
use crate::{Error, Result, Side, Sides};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, IntervalMonthDayNanoType, TimestampMicrosecondType};
use arrow_array::*;
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field as ArrowField, Fields, Schema, SchemaRef, TimeUnit};
use shardiff_values::types::{self, Field, Origin, Type, Unit};
use shardiff_values::value::{self, Value, json};
use std::sync::Arc;

/// A part is about this large at most, because the coordinator holds one while it copies it.
pub const PART_BYTES: usize = 32 << 20;

/// Some rows of one status.
pub struct Rows<'a> {
    pub status: &'a str,
    /// The job's columns, from the sides that have the rows.
    pub source: Option<&'a [ArrayRef]>,
    pub target: Option<&'a [ArrayRef]>,
    /// A list of strings.
    pub changed_columns: ListArray,
}

/// The schema of every part.
pub fn schema(job: &Job) -> Result<SchemaRef> {
    Ok(batch(job, Rows { status: "", source: None, target: None, changed_columns: no_columns(0) })?.schema())
}

/// An empty `changed_columns` for each of these rows.
pub fn no_columns(rows: usize) -> ListArray {
    let offsets = arrow_buffer::OffsetBuffer::new_zeroed(rows);
    ListArray::new(types::element(DataType::Utf8), offsets, new_empty_array(&DataType::Utf8), None)
}

pub fn batch(job: &Job, rows: Rows) -> Result<RecordBatch> {
    let length = rows.changed_columns.len();
    let shown = |column: &usize| !job.columns[*column].masked;
    let mut columns: Vec<(&str, ArrayRef)> = vec![("status", Arc::new(StringArray::from(vec![rows.status; length])))];
    let keys = (0..job.keys()).filter(shown).map(|column| {
        let (pair, side) = (&job.columns[column], if rows.source.is_some() { Side::Source } else { Side::Target });
        let ty = key_type(&pair.spec.types.source, &pair.spec.types.target);
        let cells = match rows.source.or(rows.target) {
            None => new_null_array(&ty.arrow(), length),
            Some(cells) if ty == Type::String => as_text(&pair.spec.types[side], &cells[column])?,
            Some(cells) => value::conform(&cells[column], &pair.spec.types[side], &ty)?,
        };
        export(&pair.name, &ty, &cells)
    });
    columns.extend(structure(keys.collect::<Result<_>>()?, None)?.map(|key| ("key", key)));
    columns.push(("changed_columns", Arc::new(rows.changed_columns)));
    for (name, side, cells) in [("source", Side::Source, rows.source), ("target", Side::Target, rows.target)] {
        let fields = job.values().filter(shown).map(|column| {
            let (pair, ty) = (&job.columns[column], &job.columns[column].spec.types[side]);
            export(
                &pair.name,
                ty,
                &cells.map_or_else(|| new_null_array(&ty.arrow(), length), |cells| cells[column].clone()),
            )
        });
        let nulls = cells.is_none().then(|| NullBuffer::new_null(length));
        columns.extend(structure(fields.collect::<Result<_>>()?, nulls)?.map(|cells| (name, cells)));
    }
    let fields = columns.iter().map(|(name, cells)| ArrowField::new(*name, cells.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Fields>()));
    Ok(RecordBatch::try_new(schema, columns.into_iter().map(|(_, cells)| cells).collect())?)
}

/// Both sides' keys share one column, so its type must hold both.
fn key_type(source: &Type, target: &Type) -> Type {
    let has_nanos = [source, target].iter().any(|ty| matches!(ty, Type::Timestamp { unit: Unit::Nano, .. }));
    match source.union(target) {
        // No Parquet timestamp has both one side's nanoseconds and the other's years.
        Ok(Type::WideTimestamp { .. }) if has_nanos => Type::String,
        union => union.unwrap_or(Type::String),
    }
}

/// Refuses a side's keys if a manifest would have cut one short, so that it no longer finds its row.
pub fn admit_keys(types: &Sides<Type>, side: Side, cells: &ArrayRef) -> Result<()> {
    let is_wide = |ty: &Type| matches!(ty, Type::WideTimestamp { .. });
    let has_nanos = || cells.as_primitive::<Decimal128Type>().iter().flatten().any(is_cut);
    if is_wide(&types[side]) && is_wide(&key_type(&types.source, &types.target)) && has_nanos() {
        return Err(Error::input(format!("a key of the {side} is finer than the microseconds that a manifest holds"))
            .hint("list the keys in a text file, or compare without --keys-from"));
    }
    Ok(())
}

fn is_cut(nanos: i128) -> bool {
    nanos % 1_000 != 0 && nanos.abs() < value::time::INFINITY
}

/// Parquet has no struct without fields.
fn structure(fields: Vec<(ArrowField, ArrayRef)>, nulls: Option<NullBuffer>) -> Result<Option<ArrayRef>> {
    let (fields, columns): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    Ok(if fields.is_empty() { None } else { Some(Arc::new(StructArray::try_new(fields.into(), columns, nulls)?)) })
}

fn as_text(ty: &Type, cells: &ArrayRef) -> Result<ArrayRef> {
    if let Type::Text(Origin::Json { .. }) = ty {
        let bare = cells.as_binary_view().iter().map(|raw| raw.map(|raw| json::unquote(raw).unwrap_or(raw.into())));
        return Ok(Arc::new(bare.collect::<BinaryViewArray>()));
    } else if ty.arrow() == DataType::BinaryView {
        return Ok(cells.clone());
    }
    let text = |cell: Value| if *ty == Type::Variant && !cell.is_null() { Some(cell.inner()) } else { cell.show() };
    let texts = (0..cells.len()).map(|row| Ok(text(value::read(ty, cells, row)?)));
    Ok(Arc::new(texts.collect::<Result<BinaryViewArray>>()?))
}

fn export(name: &str, ty: &Type, cells: &ArrayRef) -> Result<(ArrowField, ArrayRef)> {
    let cast = |cells: &ArrayRef, to: DataType| arrow_cast::cast(cells, &to);
    let arrow_unit = |unit: Unit| {
        [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond][unit as usize]
    };
    // Parquet counts no coarser than milliseconds, and its readers expect a time of day in micro- or nanoseconds.
    let in_unit = |to: Type| value::conform(cells, ty, &to);
    let zone = || ty.is_utc().then(|| "UTC".into());
    let cells: ArrayRef = match ty {
        Type::Numeric | Type::String | Type::Json | Type::Text(_) | Type::Variant => {
            let texts = as_text(ty, cells)?;
            match texts.as_binary_view().clone().to_string_view() {
                Ok(texts) => Arc::new(texts),
                Err(_) => {
                    let texts =
                        texts.as_binary_view().iter().map(|text| text.map(|text| Value::string(text).to_string()));
                    Arc::new(texts.collect::<StringViewArray>())
                }
            }
        }
        &Type::Timestamp { unit, utc } => {
            let unit = unit.max(Unit::Milli);
            cast(&in_unit(Type::Timestamp { unit, utc })?, DataType::Timestamp(arrow_unit(unit), zone()))?
        }
        Type::WideTimestamp { .. } => {
            let micros = |nanos: i128| nanos.div_euclid(1_000).clamp((-i64::MAX).into(), i64::MAX.into()) as i64;
            Arc::new(
                cells
                    .as_primitive::<Decimal128Type>()
                    .unary::<_, TimestampMicrosecondType>(micros)
                    .with_timezone_opt(zone()),
            )
        }
        &Type::Time { unit } => {
            let unit = unit.max(Unit::Micro);
            cast(&in_unit(Type::Time { unit })?, DataType::Time64(arrow_unit(unit)))?
        }
        &Type::Duration { unit } => cast(cells, DataType::Duration(arrow_unit(unit)))?,
        Type::Interval => {
            let cells = cells.as_primitive::<IntervalMonthDayNanoType>();
            let parts = [("months", 0), ("days", 1), ("nanoseconds", 2)].map(|(name, at)| {
                let part: Int64Array = cells.unary(|cell| [cell.months.into(), cell.days.into(), cell.nanoseconds][at]);
                (ArrowField::new(name, DataType::Int64, true), Arc::new(part) as ArrayRef)
            });
            structure(parts.into(), cells.nulls().cloned())?.unwrap_or_else(|| Arc::new(NullArray::new(cells.len())))
        }
        Type::List(item) => {
            let list = cells.as_list::<i32>();
            let (field, items) = export("element", item, list.values())?;
            Arc::new(ListArray::try_new(field.into(), list.offsets().clone(), items, list.nulls().cloned())?)
        }
        Type::Map(key, item) => {
            let (list, entries) = (cells.as_list::<i32>(), cells.as_list::<i32>().values().as_struct());
            let (key, keys) = export("key", key, entries.column(0))?;
            let (item, items) = export("value", item, entries.column(1))?;
            let entries = StructArray::try_new(vec![key.with_nullable(false), item].into(), vec![keys, items], None);
            let entries = entries.map_err(|_| {
                Error::input(format!("a map in `{name}` has a NULL key, which a manifest cannot hold"))
                    .hint("leave the column out of the manifest with --mask")
            })?;
            let field = ArrowField::new("key_value", entries.data_type().clone(), false);
            Arc::new(MapArray::try_new(field.into(), list.offsets().clone(), entries, list.nulls().cloned(), false)?)
        }
        Type::Struct(fields) => {
            let members = fields.iter().zip(cells.as_struct().columns());
            let members = members.map(|(Field { name, ty }, cells)| export(name, ty, cells)).collect::<Result<_>>()?;
            structure(members, cells.nulls().cloned())?.unwrap_or_else(|| Arc::new(NullArray::new(cells.len())))
        }
        _ => cells.clone(),
    };
    let field = ArrowField::new(name, cells.data_type().clone(), true);
    Ok((field, cells))
}
