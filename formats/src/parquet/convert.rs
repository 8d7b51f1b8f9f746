//! From a leaf's stored values to an array of the table's type. Nothing wraps or rounds: what does not fit is an error.

use super::decode::{Cells, at_least};
use super::schema::{Calendar, Leaf, Physical};
use crate::arrays;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{ArrowNativeType, Buffer, IntervalMonthDayNano, NullBuffer, ScalarBuffer, i256};
use shardiff_common::{Error, Result};
use shardiff_values::types::Type;
use shardiff_values::value::{self, Decimal, Value, time};
use std::sync::Arc;

/// The Julian day number of 1970-01-01, from which INT96 counts.
const EPOCH_JULIAN_DAY: i64 = 2_440_588;

/// `cells` has a zero wherever `nulls` has a NULL.
pub fn convert(leaf: &Leaf, cells: Cells, nulls: Option<NullBuffer>, to: &Type) -> Result<ArrayRef> {
    let array = stored(leaf, cells, nulls).ok_or_else(|| misfit(&leaf.ty))?;
    let array = if leaf.calendar == Calendar::Julian { arrays::rebase(&array, &leaf.ty) } else { array };
    arrays::convert(&array, &leaf.ty, to)
}

fn misfit(ty: &Type) -> Error {
    Error::input(format!("a stored value does not fit the column's type, {ty}"))
        .hint("write the file again, or leave the column out with --ignore")
}

fn array<T: ArrowPrimitiveType>(ty: &Type, values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.arrow()))
}

/// The same bits as another type of their width.
fn cast<T: ArrowPrimitiveType>(bits: Vec<impl ArrowNativeType>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(ScalarBuffer::from(Buffer::from_vec(bits)), nulls))
}

/// None if any value is refused. There is no early exit, so that the loop can use vector instructions.
fn each<S, T: Default>(values: impl Iterator<Item = S>, change: impl Fn(S) -> Option<T>) -> Option<Vec<T>> {
    let mut fits = true;
    let changed = values.map(change).map(|value| {
        fits &= value.is_some();
        value.unwrap_or_default()
    });
    let changed = changed.collect();
    fits.then_some(changed)
}

fn stored(leaf: &Leaf, cells: Cells, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
    fn narrow<T: ArrowPrimitiveType<Native: TryFrom<i32>>>(
        bits: &[u32],
        nulls: Option<NullBuffer>,
    ) -> Option<ArrayRef> {
        Some(cast::<T>(each(bits.iter(), |&bits| T::Native::try_from(bits as i32).ok())?, nulls))
    }
    let ty = &leaf.ty;
    Some(match (cells, ty) {
        (cells, Type::Null) => {
            let all_null = nulls.map_or(0, |nulls| nulls.null_count()) == cells.len();
            all_null.then(|| Arc::new(NullArray::new(cells.len())))?
        }
        (Cells::Four(bits), _) => match ty {
            Type::Boolean => Arc::new(BooleanArray::new(at_least(&bits, 1), nulls)),
            Type::Int { bits: 8, signed: true } => narrow::<Int8Type>(&bits, nulls)?,
            Type::Int { bits: 8, .. } => narrow::<UInt8Type>(&bits, nulls)?,
            Type::Int { bits: 16, signed: true } => narrow::<Int16Type>(&bits, nulls)?,
            Type::Int { bits: 16, .. } => narrow::<UInt16Type>(&bits, nulls)?,
            Type::Int { bits: 32, signed: true } => cast::<Int32Type>(bits, nulls),
            Type::Int { bits: 32, .. } => cast::<UInt32Type>(bits, nulls),
            Type::Float { .. } => cast::<Float32Type>(bits, nulls),
            Type::Date => cast::<Date32Type>(bits, nulls),
            Type::Time { .. } => cast::<Int64Type>(bits.iter().map(|&n| i64::from(n as i32)).collect(), nulls),
            Type::Decimal { .. } => {
                array::<Decimal128Type>(ty, bits.iter().map(|&n| (n as i32).into()).collect(), nulls)
            }
            _ => return None,
        },
        (Cells::Eight(bits), _) => match ty {
            Type::Int { signed: false, .. } => cast::<UInt64Type>(bits, nulls),
            Type::Float { .. } => cast::<Float64Type>(bits, nulls),
            Type::Decimal { .. } => {
                array::<Decimal128Type>(ty, bits.iter().map(|&n| (n as i64).into()).collect(), nulls)
            }
            _ => cast::<Int64Type>(bits, nulls),
        },
        (Cells::Sixteen(digits), _) => {
            let digits = Decimal128Array::new(Buffer::from_vec(digits).into(), nulls);
            Arc::new(digits.with_data_type(ty.arrow()))
        }
        (Cells::Views(views), Type::String | Type::Binary | Type::Json) => Arc::new(views.finish(nulls)),
        (Cells::Views(views), _) => from_bytes(leaf, &views.finish(nulls))?,
    })
}

fn from_bytes(leaf: &Leaf, cells: &BinaryViewArray) -> Option<ArrayRef> {
    let (ty, nulls) = (&leaf.ty, cells.nulls().cloned());
    // A NULL has no bytes.
    fn fixed<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
        if bytes.is_empty() { Some([0; N]) } else { bytes.try_into().ok() }
    }
    let bytes = (0..cells.len()).map(|row| cells.value(row));
    Some(match ty {
        Type::Decimal { precision: ..=38, .. } => {
            let digits = |(row, &view): (usize, &u128)| match view as u32 {
                // Up to twelve bytes lie within the view, after their length.
                length @ 1..=12 => Some((view >> 32).swap_bytes() as i128 >> (128 - 8 * length)),
                _ => extend(cells.value(row)).map(i128::from_be_bytes),
            };
            array::<Decimal128Type>(ty, each(cells.views().iter().enumerate(), digits)?, nulls)
        }
        Type::Decimal { .. } => {
            array::<Decimal256Type>(ty, each(bytes, |bytes| extend(bytes).map(i256::from_be_bytes))?, nulls)
        }
        Type::Numeric => {
            let number = |bytes| Value::decimal(Decimal::from_be_bytes(bytes, leaf.scale));
            value::build(ty, &cells.iter().map(|cell| cell.map_or(Value::Null, number)).collect::<Vec<_>>()).ok()?
        }
        Type::Float { .. } => cast::<Float16Type>(each(bytes, |bytes| fixed(bytes).map(u16::from_le_bytes))?, nulls),
        Type::Uuid => {
            let uuids = each(bytes, fixed::<16>)?.into_flattened();
            Arc::new(FixedSizeBinaryArray::try_new(16, uuids.into(), nulls).ok()?)
        }
        Type::Interval => {
            let interval = |bytes| {
                let bytes = fixed::<12>(bytes)?;
                let [months, days, millis] = [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
                Some(IntervalMonthDayNano::new(
                    months.try_into().ok()?,
                    days.try_into().ok()?,
                    i64::from(millis) * 1_000_000,
                ))
            };
            array::<IntervalMonthDayNanoType>(ty, each(bytes, interval)?, nulls)
        }

        Type::WideTimestamp { .. } if leaf.physical == Physical::Int96 => {
            let nanos = |view: &u128| {
                let day = i64::from((view >> 96) as i32) - EPOCH_JULIAN_DAY;
                i128::from(day) * time::DAY + i128::from((view >> 32) as i64)
            };
            array::<Decimal128Type>(ty, cells.views().iter().map(nanos).collect(), nulls)
        }
        _ => return None,
    })
}

/// Big-endian two's complement in `N` bytes, if it fits.
#[inline]
fn extend<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let sign = |bytes: &[u8]| if bytes.first().is_some_and(|byte| *byte >= 0x80) { 0xff } else { 0 };
    let (surplus, digits) = bytes.split_at(bytes.len().saturating_sub(N));
    let mut out = [sign(digits); N];
    out[N - digits.len()..].copy_from_slice(digits);
    surplus.iter().all(|byte| *byte == sign(digits)).then_some(out)
}
