//! Dates and times as text. An instant is `i128` nanoseconds since 1970, in the proleptic Gregorian calendar.

use super::Value;
use super::number::Decimal;
use crate::{Error, Result};
use jiff::tz::{AmbiguousOffset, TimeZone};

pub const SECOND: i128 = 1_000_000_000;
pub const HOUR: i128 = 3_600 * SECOND;
pub const DAY: i128 = 24 * HOUR;
/// A database's `infinity`: later than any date that a column can hold. Its negation is `-infinity`.
pub const INFINITY: i128 = i32::MAX as i128 * DAY * 1_000_000;

/// Days since 1970, if the date exists. Unlike jiff's, it takes every year that a file can hold.
#[inline]
pub fn days(year: i64, month: u32, day: u32) -> Option<i64> {
    let leap = || year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let length = *[31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31].get(month.checked_sub(1)? as usize)?;
    if day == 0 || (day > length && !(day == 29 && leap())) {
        return None;
    }
    // Years start in March here, which puts the leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    Some(year * 365 + leap_days + i64::from((153 * month + 2) / 5 + day) - 719_469)
}

/// Like [`days`], but MySQL's dates that no calendar has, such as `0000-00-00` and `2024-02-31`, each take a day of their
/// own from the year -99,999 on.
pub fn lenient_days(year: i64, month: u32, day: u32) -> Option<i64> {
    days(year, month, day).or_else(|| {
        let storable = (0..=9999).contains(&year) && month <= 12 && day <= 31;
        storable.then_some(days(-99_999, 1, 1)? + (year * 13 + i64::from(month)) * 32 + i64::from(day))
    })
}

/// Undoes [`lenient_days`].
pub fn lenient_civil(day: i64) -> (i64, u32, u32) {
    match day - days(-99_999, 1, 1).unwrap_or(0) {
        odd @ 0..4_160_000 => (odd / 32 / 13, (odd / 32 % 13) as u32, (odd % 32) as u32),
        _ => civil(day),
    }
}

/// The year, month and day of a day since 1970.
pub fn civil(day: i64) -> (i64, u32, u32) {
    let start = |year, month| days(year, month, 1).unwrap_or(i64::MAX);
    let mut year = 1971 + (i128::from(day) * 400).div_euclid(146_097) as i64;
    while start(year, 1) > day {
        year -= 1;
    }
    let month = (1..=12).rfind(|&month| start(year, month) <= day).unwrap_or(1);
    (year, month, (day - start(year, month)) as u32 + 1)
}

/// A date or timestamp as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Date(i64),
    /// A time on a clock whose zone the text does not give.
    Local(i128),
    Utc(i128),
}

#[inline]
fn two(text: &[u8]) -> Option<(u32, &[u8])> {
    match *text {
        [a @ b'0'..=b'9', b @ b'0'..=b'9', ref rest @ ..] => {
            Some((u32::from(a - b'0') * 10 + u32::from(b - b'0'), rest))
        }
        _ => None,
    }
}

/// Reads `MM[:SS[.fraction]]`, and returns what follows. A fraction finer than a nanosecond does not read.
fn minutes(text: &[u8]) -> Option<(i128, &[u8])> {
    let (minute, rest) = two(text)?;
    let (second, mut rest) = rest.strip_prefix(b":").map_or(Some((0, rest)), two)?;
    let mut nanos = 0;
    if text.len() - rest.len() == 5
        && let [b'.' | b',', fraction @ ..] = rest
    {
        let length = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if length == 0 || fraction[length.min(9)..length].iter().any(|&digit| digit != b'0') {
            return None;
        }
        nanos = (0..9).fold(0, |sum, at| sum * 10 + if at < length { i64::from(fraction[at] - b'0') } else { 0 });
        rest = &fraction[length..];
    }
    (minute < 60 && second < 60).then(|| ((i64::from(minute * 60 + second) * 1_000_000_000 + nanos).into(), rest))
}

fn clock(text: &[u8]) -> Option<(i128, &[u8])> {
    let (hour, rest) = two(text)?;
    let (nanos, rest) = minutes(rest.strip_prefix(b":")?)?;
    let nanos = i128::from(hour) * HOUR + nanos;
    (nanos <= DAY).then_some((nanos, rest))
}

/// Reads `Z`, `UTC`, `+01`, `+0100`, `+01:00` or `+00:19:32` as nanoseconds east of UTC.
fn offset(text: &[u8]) -> Option<i128> {
    let text = text.strip_prefix(b" ").unwrap_or(text);
    if text.eq_ignore_ascii_case(b"z") || text.eq_ignore_ascii_case(b"utc") {
        return Some(0);
    }
    let [sign @ (b'+' | b'-'), rest @ ..] = text else { return None };
    let (hour, rest) = two(rest).filter(|(hour, _)| *hour < 24)?;
    let (nanos, rest) = if rest.is_empty() { (0, rest) } else { minutes(rest.strip_prefix(b":").unwrap_or(rest))? };
    rest.is_empty().then(|| (i128::from(hour) * HOUR + nanos) * if *sign == b'-' { -1 } else { 1 })
}

impl Moment {
    /// Reads an ISO 8601 date or timestamp, with `T` or a space.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (century, rest) = two(text)?;
        let (year, rest) = two(rest)?;
        let (month, rest) = two(rest.strip_prefix(b"-")?)?;
        let (day, rest) = two(rest.strip_prefix(b"-")?)?;
        Self::on(days((century * 100 + year).into(), month, day)?, rest)
    }

    /// A day, and the text that followed its date: nothing, or a time and perhaps a zone.
    #[inline]
    pub fn on(day: i64, rest: &[u8]) -> Option<Self> {
        let time = match rest {
            [] => return Some(Moment::Date(day)),
            [b'T' | b't' | b' ', time @ ..] => time,
            _ => return None,
        };
        let (time, zone) = clock(time)?;
        let local = i128::from(day) * DAY + time;
        Some(if zone.is_empty() { Moment::Local(local) } else { Moment::Utc(local - offset(zone)?) })
    }

    /// Since 1970, with a date at its midnight and no zone for UTC.
    #[inline]
    pub fn nanos(self) -> i128 {
        match self {
            Moment::Date(day) => i128::from(day) * DAY,
            Moment::Local(nanos) | Moment::Utc(nanos) => nanos,
        }
    }

    /// Reads text by a strftime pattern.
    pub fn parse_as(pattern: &str, text: &[u8]) -> Option<Self> {
        let read = jiff::fmt::strtime::parse(pattern, text).ok()?;
        // The parser takes second 60 for 59, which is another time.
        let is_the_second = |at: usize| {
            let earlier = jiff::fmt::strtime::parse(pattern, [&text[..at], b"58", &text[at + 2..]].concat());
            earlier.is_ok_and(|earlier| earlier.second() == Some(58))
        };
        if read.second() == Some(59) && (0..text.len()).any(|at| text[at..].starts_with(b"60") && is_the_second(at)) {
            return None;
        }
        let Ok(date) = read.to_date() else {
            // The parser keeps a fraction apart from the seconds of `%s`.
            let (seconds, fraction) =
                (read.to_timestamp().ok()?.as_nanosecond(), read.subsec_nanosecond().unwrap_or(0));
            let is_negative = seconds < 0 || (seconds == 0 && text.starts_with(b"-"));
            return Some(Moment::Utc(seconds + i128::from(if is_negative { -fraction } else { fraction })));
        };
        let day = days(date.year().into(), date.month() as u32, date.day() as u32)?;
        if read.hour().is_none() {
            return Some(Moment::Date(day));
        }
        let local =
            i128::from(day) * DAY + read.to_time().ok()?.duration_since(jiff::civil::Time::midnight()).as_nanos();
        Some(match (read.offset(), read.iana_time_zone()) {
            (Some(offset), _) => Moment::Utc(local - i128::from(offset.seconds()) * SECOND),
            (None, Some(name)) => Moment::Utc(localize(local, &TimeZone::get(name).ok()?)),
            (None, None) => Moment::Local(local),
        })
    }
}

/// The zone of that name, or a fixed offset such as `+02:00`.
pub fn named_zone(name: &str) -> Result<TimeZone> {
    let zone = match offset(name.as_bytes()) {
        Some(nanos) => jiff::tz::Offset::from_seconds((nanos / SECOND) as i32).map(TimeZone::fixed),
        None => TimeZone::get(name),
    };
    zone.map_err(|_| {
        Error::input(format!("`{name}` is not a time zone")).hint("use a name like Europe/Berlin, or +02:00")
    })
}

/// The names of the zones of places, sorted.
pub fn zone_names() -> Vec<String> {
    let names = jiff::tz::db().available().map(|name| name.to_string());
    let mut names: Vec<_> = names.filter(|name| name.contains('/') && !name.starts_with("Etc/")).collect();
    names.sort();
    names
}

/// The instant at which clocks in `zone` showed `local`. Where they skipped or repeated it, the earlier offset holds.
pub fn localize(local: i128, zone: &TimeZone) -> i128 {
    if local.abs() >= INFINITY {
        return local;
    }
    let second = local.div_euclid(SECOND).clamp(-377_000_000_000, 253_402_000_000);
    let shown = TimeZone::UTC.to_datetime(jiff::Timestamp::from_second(second as i64).unwrap_or_default());
    let offset = match zone.to_ambiguous_timestamp(shown).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    };
    local - i128::from(offset.seconds()) * SECOND
}

/// What clocks in `zone` showed at an instant.
pub fn on_clock(nanos: i128, zone: &TimeZone) -> i128 {
    let at = jiff::Timestamp::from_nanosecond(nanos.clamp(-377_000_000_000 * SECOND, 253_402_000_000 * SECOND));
    nanos + i128::from(zone.to_offset(at.unwrap_or_default()).seconds()) * SECOND
}

/// Reads `HH:MM[:SS[.fraction]]` as nanoseconds since midnight.
pub fn parse_time(text: &[u8]) -> Option<i128> {
    clock(text).and_then(|(nanos, rest)| rest.is_empty().then_some(nanos))
}

/// Reads ISO 8601 (`P1M2DT3H`) or SQL words (`1 month 2 days 03:00:00`) as months, days and nanoseconds.
pub fn parse_interval(text: &[u8]) -> Option<(i32, i32, i128)> {
    let text = std::str::from_utf8(text).ok()?.to_ascii_lowercase();
    let mut sum = [0i128; 3];
    let mut add = |amount: &str, (part, unit): (usize, i128)| {
        let amount = Decimal::parse(amount.as_bytes(), b'.', true)?.times(&Decimal::new(unit, 0));
        sum[part] = sum[part].checked_add(amount.whole()?)?;
        Some(())
    };
    let unit = |name: &str| match name.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(name) {
        "y" | "year" => Some((0, 12)),
        "mon" | "month" => Some((0, 1)),
        "w" | "week" => Some((1, 7)),
        "d" | "day" => Some((1, 1)),
        "h" | "hour" => Some((2, HOUR)),
        "m" | "min" | "minute" => Some((2, 60 * SECOND)),
        "s" | "sec" | "second" => Some((2, SECOND)),
        _ => None,
    };
    let mut sign = 1;
    if let Some(iso) = text.strip_prefix('p').or(text.strip_prefix("-p")).filter(|iso| iso.len() > 1) {
        sign = if text.starts_with('-') { -1 } else { 1 };
        let mut in_time = false;
        for part in iso.split_inclusive(|c: char| c.is_ascii_alphabetic()) {
            match part.split_at_checked(part.len() - 1)? {
                ("", "t") => in_time = true,
                (amount, "m") if !in_time => add(amount, (0, 1))?,
                (amount, name) => add(amount, unit(name)?)?,
            }
        }
    } else {
        let mut words = text.split(' ');
        while let Some(word) = words.next() {
            let Some((hours, rest)) = word.split_once(':') else {
                add(word, unit(words.next()?.trim_end_matches(','))?)?;
                continue;
            };
            let (nanos, []) = minutes(rest.as_bytes())? else { return None };
            add(hours, (2, HOUR))?;
            add("1", (2, if hours.starts_with('-') { -nanos } else { nanos }))?;
        }
    }
    Some(((sum[0] * sign).try_into().ok()?, (sum[1] * sign).try_into().ok()?, sum[2] * sign))
}

pub fn show_date(day: i64) -> String {
    let (year, month, day) = civil(day);
    format!("{}{:04}-{month:02}-{day:02}", if year < 0 { "-" } else { "" }, year.abs())
}

/// `HH:MM:SS`, and a fraction of 3, 6 or 9 digits if there is one. A duration may have any number of hours.
pub fn show_time(nanos: i128) -> String {
    let (seconds, fraction) = (nanos.abs() / SECOND, nanos.abs() % SECOND);
    let sign = if nanos < 0 { "-" } else { "" };
    let whole = format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match fraction {
        0 => whole,
        _ if fraction % 1_000_000 == 0 => format!("{whole}.{:03}", fraction / 1_000_000),
        _ if fraction % 1_000 == 0 => format!("{whole}.{:06}", fraction / 1_000),
        _ => format!("{whole}.{fraction:09}"),
    }
}

pub fn show_instant(nanos: i128, utc: bool) -> String {
    if nanos.abs() >= INFINITY {
        return if nanos > 0 { "infinity" } else { "-infinity" }.into();
    }
    let (date, time) = (show_date(nanos.div_euclid(DAY) as i64), show_time(nanos.rem_euclid(DAY)));
    format!("{date}T{time}{}", if utc { "Z" } else { "" })
}

impl From<Moment> for Value<'_> {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Date(day) => Value::Date(day),
            Moment::Local(nanos) => Value::Instant { nanos, utc: false },
            Moment::Utc(nanos) => Value::Instant { nanos, utc: true },
        }
    }
}
