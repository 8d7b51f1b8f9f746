//! ORC's timestamps: seconds since 2015 began on the writer's clock, and nanoseconds. A value is what that clock showed.
//!
//! `orc-rust` joins the two, and they are parted again here. It takes the negative nanoseconds that pyarrow writes
//! before 1970 for huge ones, which moves a value by centuries, and it panics on a zone's name that it does not know.

use crate::arrays;
use crate::batched::{damaged, unsupported};
use arrow_array::{ArrayRef, Decimal128Array};
use arrow_buffer::NullBuffer;
use jiff::tz::TimeZone;
use shardiff_common::Result;
use shardiff_values::types::Type;
use shardiff_values::value::time::{self, SECOND};
use std::sync::Arc;

/// In seconds since 1970, in UTC.
const YEAR_2015: i128 = 1_420_070_400;
const YEAR_1900: i128 = -2_208_988_800;
/// A winter and a summer that are late enough to show a zone's present rules.
const SEASONS: [i128; 2] = [2_115_000_000, 2_131_000_000];

pub struct Clock {
    /// None is UTC. An unknown one is a fault only if a timestamp needs it.
    zone: Result<Option<TimeZone>>,
    is_javas: bool,
    hybrid: bool,
}

impl Clock {
    pub fn new(zone: &str, is_javas: bool, hybrid: bool) -> Self {
        let zone = match zone {
            "" | "UTC" | "GMT" | "Etc/UTC" => Ok(None),
            // Java spells a fixed offset as `GMT+08:00`.
            name => time::named_zone(name.strip_prefix("GMT").filter(|offset| offset.contains(':')).unwrap_or(name))
                .map(Some)
                .map_err(|_| unsupported(format_args!("its writer's time zone, `{name}`,"))),
        };
        Self { zone, is_javas, hybrid }
    }

    pub fn in_our_calendar(&self, cells: ArrayRef, ty: &Type) -> ArrayRef {
        if self.hybrid { arrays::rebase(&cells, ty) } else { cells }
    }

    /// `decoded` is what the library made of each timestamp in no zone, and `seconds` is as stored.
    pub fn instants(
        &self,
        decoded: &[i128],
        seconds: &[i64],
        nulls: Option<NullBuffer>,
        ty: &Type,
    ) -> Result<ArrayRef> {
        let zone = if ty.is_utc() { None } else { self.zone.as_ref().map_err(Clone::clone)?.as_ref() };
        let origin = zone.map_or(YEAR_2015, |zone| time::localize(YEAR_2015 * SECOND, zone) / SECOND);
        // Java's zones have no history before 1900, and give their present standard offset there.
        let ancient =
            zone.filter(|_| self.is_javas).and_then(|zone| SEASONS.map(|at| offset(zone, at)).into_iter().min());
        let mut cells = Vec::with_capacity(decoded.len());
        for (row, (&decoded, &seconds)) in decoded.iter().zip(seconds).enumerate() {
            let Some(nanos) = stored_nanos(decoded, i128::from(seconds) + YEAR_2015) else {
                nulls
                    .as_ref()
                    .filter(|nulls| nulls.is_null(row))
                    .ok_or_else(|| damaged("a timestamp is out of range"))?;
                cells.push(0);
                continue;
            };
            // Writers cut milliseconds toward zero.
            let second = i128::from(seconds) + origin;
            let second = second - i128::from(second < 0 && nanos > 999_999);
            let ahead =
                zone.map_or(0, |zone| ancient.filter(|_| second < YEAR_1900).unwrap_or_else(|| offset(zone, second)));
            cells.push((second + ahead) * SECOND + nanos);
        }
        let cells = Decimal128Array::new(cells.into(), nulls).with_data_type(ty.arrow());
        Ok(self.in_our_calendar(Arc::new(cells), ty))
    }
}

/// The seconds by which the zone's clocks were ahead of UTC.
fn offset(zone: &TimeZone, second: i128) -> i128 {
    let at = jiff::Timestamp::from_second(second.clamp(-377_000_000_000, 253_402_000_000) as i64).unwrap_or_default();
    zone.to_offset(at).seconds().into()
}

/// The nanoseconds that the library added to `second`. Before 1970 it also took a second away, if they were many.
#[inline]
fn stored_nanos(decoded: i128, second: i128) -> Option<i128> {
    let added = decoded - second * SECOND;
    if (0..SECOND).contains(&added) {
        return Some(added);
    }
    // It shifts the stored number by three bits as if it had no sign, so that only the low 61 are right.
    let nanos = i128::from(((added + if second < 0 { SECOND } else { 0 }) as i64) << 3 >> 3);
    (nanos.abs() < SECOND).then_some(nanos)
}
