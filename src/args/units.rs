//! Sizes, durations and settings, as they are typed.

use shardiff_coordinator::Patience;
use shardiff_values::rule::time_unit;
use shardiff_values::value::Decimal;
use std::time::Duration;

/// The program itself, its threads' stacks and one task's smallest buffers take this much.
const LEAST_MEMORY: usize = 32 << 20;
const NOT_A_TIME: &str = "write a time such as 30s or 5min";

/// Parts `1.5GB` into its number and its unit, and multiplies the one by the other's worth.
fn scaled(text: &str, worth: impl Fn(&str) -> Option<i128>) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = worth(&text[number.len()..].to_ascii_lowercase())?;
    Decimal::parse(number.trim().as_bytes(), b'.', true)?.times(&Decimal::new(unit, 0)).cut(0).whole()?.try_into().ok()
}

pub fn memory(text: &str) -> Result<usize, String> {
    let worth = |unit: &str| {
        let unit = unit.strip_suffix('b').unwrap_or(unit);
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000i128), |prefix| (prefix, 1024));
        Some(base.pow(["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)? as u32))
    };
    match scaled(text, worth).map(|bytes| bytes as usize) {
        None => Err("write a size such as 512MiB, 4GB or 2Gi".into()),
        Some(..LEAST_MEMORY) => Err(format!("shardiff needs at least {}MiB", LEAST_MEMORY >> 20)),
        Some(bytes) => Ok(bytes),
    }
}

/// `90s`, `500ms`, `5min` or `2h`. A bare number is seconds.
fn time(text: &str) -> Result<Duration, &'static str> {
    scaled(text, |unit| time_unit(if unit.is_empty() { "s" } else { unit })).map(Duration::from_nanos).ok_or(NOT_A_TIME)
}

/// A time that is not zero.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    time(text).and_then(|time| if time.is_zero() { Err(NOT_A_TIME) } else { Ok(time) })
}

pub fn patience(text: &str) -> Result<Patience, &'static str> {
    time(text).map(|time| Patience { time, typed: text.into() })
}

/// `K=V`. It cannot fail, since clap would echo a value that may be a secret: a lone word is a key with no value.
pub fn setting(text: &str) -> Result<(String, String), std::convert::Infallible> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    Ok((key.into(), value.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_kubernetes_and_people_write_them() {
        let sizes = ["512MiB", "4GB", "2Gi", "1.5 gb", "536870912", "500M"].map(|text| memory(text).unwrap());
        assert_eq!(sizes, [512 << 20, 4_000_000_000, 2 << 30, 1_500_000_000, 512 << 20, 500_000_000]);
        assert!(["lots", "", "-1GB", "1MiB", "4XB"].iter().all(|text| memory(text).is_err()));
    }
}
