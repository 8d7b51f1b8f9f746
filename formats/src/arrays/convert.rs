//! From a file's type to the table's, and from the hybrid calendar to ours. Nothing wraps or rounds.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType};
use shardiff_common::Result;
use shardiff_values::types::{Type, Unit};
use shardiff_values::value::{self, time};
use std::sync::Arc;

/// 1582-10-15, from which both calendars agree.
const GREGORIAN_START: i64 = -141_427;

/// The same values in another type's layout. One that does not fit is an error.
pub fn convert(cells: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
    if from == to {
        return Ok(cells.clone());
    }
    promote(cells, from, to).map_or_else(|| value::conform(cells, from, to), Ok)
}

/// The changes of type that whole tables go through, without a [`Value`] for each cell. None leaves the rest, and
/// any value that does not simply fit, to [`value::conform`].
fn promote(cells: &ArrayRef, from: &Type, to: &Type) -> Option<ArrayRef> {
    fn by<S: ArrowPrimitiveType, T: ArrowPrimitiveType>(
        cells: &ArrayRef,
        to: &Type,
        change: impl Fn(S::Native) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let changed = cells.as_primitive::<S>().try_unary::<_, T, _>(|value| change(value).ok_or(())).ok()?;
        Some(Arc::new(changed.with_data_type(to.arrow())))
    }
    let finite = |count: i64| (count.unsigned_abs() < i64::MAX as u64).then_some(count);
    match (from, to) {
        (Type::WideTimestamp { .. }, Type::WideTimestamp { .. }) => Some(cells.clone()),
        (Type::WideTimestamp { .. }, Type::Timestamp { unit, .. }) => {
            let per = i128::from(unit.nanos());
            by::<Decimal128Type, Int64Type>(cells, to, |nanos| {
                finite((nanos / per).try_into().ok()?).filter(|count| i128::from(*count) * per == nanos)
            })
        }
        (Type::Timestamp { unit, .. }, Type::WideTimestamp { .. }) => {
            by::<Int64Type, Decimal128Type>(cells, to, |count| {
                Some(i128::from(finite(count)?) * i128::from(unit.nanos()))
            })
        }
        (Type::Timestamp { unit: a, .. }, Type::Timestamp { unit: b, .. }) if a < b => {
            by::<Int64Type, Int64Type>(cells, to, |count| count.checked_mul(a.nanos() / b.nanos()))
        }
        (Type::Decimal { precision: ..=38, scale: a }, Type::Decimal { precision: ..=38, scale: b }) if a <= b => {
            let factor = 10i128.checked_pow((b - a) as u32)?;
            by::<Decimal128Type, Decimal128Type>(cells, to, |digits| digits.checked_mul(factor))
        }
        // Hudi lets a column of integers become one of strings.
        (Type::Int { .. }, Type::String) => {
            arrow_cast::cast(&arrow_cast::cast(cells, &arrow_schema::DataType::Utf8View).ok()?, &to.arrow()).ok()
        }
        (Type::Float { bits: 32 }, Type::Float { bits: 64 }) => {
            by::<Float32Type, Float64Type>(cells, to, |number| Some(number.into()))
        }
        _ => None,
    }
}

/// Moves dates or timestamps from the hybrid calendar of Java and of older Spark, to the Gregorian day of the same name.
pub fn rebase(cells: &ArrayRef, ty: &Type) -> ArrayRef {
    let moved = |count: i128, per_day: i128| {
        if count >= i128::from(GREGORIAN_START) * per_day {
            return count;
        }
        let day = count.div_euclid(per_day) as i64;
        count + i128::from(gregorian_day(day) - day) * per_day
    };
    // Going back, the Julian calendar's days have later names, so that nothing moves past the type's least value.
    match ty {
        Type::Date => {
            Arc::new(cells.as_primitive::<Date32Type>().unary::<_, Date32Type>(|day| moved(day.into(), 1) as i32))
        }
        Type::Timestamp { unit: unit @ (Unit::Milli | Unit::Micro), .. } => {
            let per_day = time::DAY / i128::from(unit.nanos());
            Arc::new(
                cells.as_primitive::<Int64Type>().unary::<_, Int64Type>(|count| moved(count.into(), per_day) as i64),
            )
        }
        Type::WideTimestamp { .. } => {
            let moved =
                cells.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|nanos| moved(nanos, time::DAY));
            Arc::new(moved.with_data_type(ty.arrow()))
        }
        _ => cells.clone(),
    }
}

/// A 29 February that only the Julian calendar has becomes 1 March, as in Spark.
fn gregorian_day(day: i64) -> i64 {
    // Counting from the Julian 1 March of year 0 puts each leap day at the end of its year.
    let since = day + 719_470;
    let year = (4 * since + 3).div_euclid(1461);
    let within = since - (1461 * year).div_euclid(4);
    time::days(year, 3, 1).map_or(day, |march| march + within)
}
