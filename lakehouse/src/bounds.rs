//! What a table's own statistics prove.
//!
//! They do not name their writer, and are often copied from the footer of a file that another tool wrote. So they get
//! the trust of the worst known one: decimals, floats, strings and NULL counts are left to each file's own statistics.

use shardiff_values::prune::Bounds;
use shardiff_values::value::{Value, time};
use std::ops::Range;

/// The years 1973 to 9999, in days. Outside them a bound may be in another calendar than the file is read in, have
/// lost the seconds of its zone's offset, or count another unit than its type's.
const SOUND_DAYS: Range<i128> = 1_096..2_932_897;

/// `ends` are the least and the greatest of an integer, date or timestamp column.
pub fn within(ends: Option<(Value<'static>, Value<'static>)>) -> Bounds<'static> {
    let sound = |end: &Value| match *end {
        Value::Date(day) => SOUND_DAYS.contains(&day.into()),
        Value::Instant { nanos, .. } => SOUND_DAYS.contains(&(nanos / time::DAY)),
        _ => true,
    };
    Bounds { range: ends.filter(|(least, greatest)| sound(least) && sound(greatest)), ..Bounds::default() }
}
