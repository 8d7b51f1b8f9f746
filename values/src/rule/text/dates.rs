//! Dates that ISO 8601's usual form does not cover: those that people write, and a database's far ones.

use super::Dialect;
use crate::rule::DateOrder;
use crate::value::time::{self, Moment};

/// Reads `infinity`, `0044-03-15 BC` and `10000-01-01`; from MySQL, also a day that no calendar has.
pub fn far(text: &[u8], dialect: Option<Dialect>) -> Option<Moment> {
    let text = std::str::from_utf8(text).ok()?;
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |text| (-1, text));
    if text.eq_ignore_ascii_case("infinity") {
        return Some(Moment::Utc(i128::from(sign) * time::INFINITY));
    }
    let number = |digits: &str| digits.parse::<u32>().ok().filter(|_| !digits.starts_with('+'));
    let before_christ = text.strip_suffix(" BC");
    let (year, rest) = before_christ.unwrap_or(text).split_once('-')?;
    let year = i64::from(number(year).filter(|_| (4..=7).contains(&year.len()))?);
    let year = match before_christ {
        Some(_) => (sign > 0 && year > 0).then_some(1 - year)?,
        None => year * sign,
    };
    let (month, day) = (number(rest.get(..2)?)?, number(rest.get(2..5)?.strip_prefix('-')?)?);
    let day = match dialect {
        Some(Dialect::Mysql) => time::lenient_days(year, month, day)?,
        _ => time::days(year, month, day)?,
    };
    Moment::on(day, &rest.as_bytes()[5..])
}

/// A date as people write it: three numbers between slashes, dots or dashes, the year first or last.
pub struct LocalDate<'a> {
    year: i64,
    year_first: bool,
    /// The other two numbers, as they stand.
    numbers: [u32; 2],
    rest: &'a [u8],
}

impl<'a> LocalDate<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (date, rest) = text.split_at(text.iter().position(|byte| b" Tt".contains(byte)).unwrap_or(text.len()));
        let separator = date.iter().find(|byte| !byte.is_ascii_digit()).filter(|byte| b"/.-".contains(byte))?;
        let mut parts = date.split(|byte| byte == separator).map(|part| {
            let digits = (part.len() <= 4 && part.iter().all(u8::is_ascii_digit)).then_some(part)?;
            Some((digits.len(), digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))))
        });
        match [parts.next()??, parts.next()??, parts.next()??] {
            _ if parts.next().is_some() => None,
            [(4, year), (1 | 2, a), (1 | 2, b)] => {
                Some(Self { year: year.into(), year_first: true, numbers: [a, b], rest })
            }
            [(1 | 2, a), (1 | 2, b), (4, year)] => {
                Some(Self { year: year.into(), year_first: false, numbers: [a, b], rest })
            }
            _ => None,
        }
    }

    /// Whether its column's order matters to it.
    pub fn needs_order(&self) -> bool {
        !self.year_first
    }

    pub fn read(&self, order: Option<DateOrder>) -> Option<Moment> {
        let [a, b] = self.numbers;
        let month_first = match order {
            _ if self.year_first || a == b => true,
            Some(order) => order == DateOrder::MonthFirst,
            None if a.max(b) > 12 => a < b,
            None => return None,
        };
        let (month, day) = if month_first { (a, b) } else { (b, a) };
        let day = time::days(self.year, month, day)?;
        Moment::on(day, self.rest).or_else(|| {
            // Spreadsheets write `9:05` and `9:05:00 PM`.
            let clock = std::str::from_utf8(self.rest).ok()?.strip_prefix(' ')?.to_ascii_uppercase();
            let (hour, rest) = clock.split_once(':')?;
            let (hour, rest) = match (hour.parse::<u8>().ok()?, rest.rsplit_once(' ')) {
                (hour @ 1..=12, Some((rest, "AM"))) => (hour % 12, rest),
                (hour @ 1..=12, Some((rest, "PM"))) => (hour % 12 + 12, rest),
                (hour, _) => (hour, rest),
            };
            Moment::on(day, format!(" {hour:02}:{rest}").as_bytes())
        })
    }
}
