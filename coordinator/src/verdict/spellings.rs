//! Text that differs only because nothing said how to read it. The samples show that, and `--type` mends it.

use super::causes::LEAST_PATTERN;
use super::hints::{hint, option};
use crate::pipeline::Findings;
use shardiff_common::job::{Job, Pair};
use shardiff_common::report::{Cause, Hint};
use shardiff_common::tally::ColumnTally;
use shardiff_common::{Side, Sides};
use shardiff_values::types::Type;
use shardiff_values::value::Decimal;
use shardiff_values::value::time::{DAY, Moment};

const DATES: [&str; 12] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
];
const CLOCKS: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

pub fn hints(job: &Job, findings: &Findings) -> Vec<Hint> {
    let keys = (0..job.keys()).filter(|&key| job.shows(key)).filter_map(|key| numbers_as_keys(job, key, findings));
    let columns = findings.tally.columns.iter().filter(|(number, _)| job.shows(**number));
    keys.chain(columns.filter_map(|(&number, column)| dates(&job.columns[number], column))).collect()
}

/// Two text keys pair by their bytes, so `1001.0` and `001001` do not find `1001`.
fn numbers_as_keys(job: &Job, key: usize, findings: &Findings) -> Option<Hint> {
    let Pair { name, spec, .. } = &job.columns[key];
    if !spec.types.all(|ty| matches!(ty, Type::Text(_))) || !spec.readings.all(|reading| reading.declared.is_none()) {
        return None;
    }
    // Each sampled lone key, and the shortest way to write its number.
    let lone = |side: Side| {
        let rows = findings.tally.sides[side].first_lone.keys().filter_map(|row| findings.shown[side].get(row));
        let texts = rows.filter_map(|row| row.cells[key].as_deref());
        let read = texts.map(|text| Some((text, Decimal::parse(text.as_bytes(), b'.', true)?.reduced().to_string())));
        read.collect::<Option<Vec<_>>>().filter(|keys| keys.len() as u64 >= LEAST_PATTERN)
    };
    let keys = Sides { source: lone(Side::Source)?, target: lone(Side::Target)? };
    let padded = |side: Side| keys[side].iter().filter(|(text, shortest)| text != shortest);
    let side = Side::BOTH
        .into_iter()
        .find(|&side| padded(side).count() * 2 > keys[side].len() && padded(side.other()).next().is_none())?;
    let (text, shortest) = padded(side).next()?;
    let text = format!("The keys in `{name}` are compared as text, and the {side} writes {shortest} as {text}.");
    Some(hint(text, option("type", &format!("{name}=number"))))
}

/// The pattern under which most of a column's unexplained changes are the other side's ISO dates.
fn dates(pair: &Pair, column: &ColumnTally) -> Option<Hint> {
    let examples = column.causes.get(&Cause::Other)?.examples.values();
    let cells: Vec<_> = examples.filter_map(|row| Some(&row.cells.first()?.values)).collect();
    let instant = |moment| match moment {
        Moment::Date(day) => i128::from(day) * DAY,
        Moment::Local(nanos) | Moment::Utc(nanos) => nanos,
    };
    let agreeing = |side: Side, pattern: &str| {
        let agrees = |cell: &Sides<Option<String>>| {
            let own = Moment::parse_as(pattern, cell[side].as_ref()?.as_bytes())?;
            Some(instant(own) == instant(Moment::parse(cell[side.other()].as_ref()?.as_bytes())?))
        };
        cells.iter().filter(|cell| agrees(cell) == Some(true)).count()
    };
    let is_text = |side: Side| matches!(pair.spec.types[side], Type::Text(_) | Type::String);
    let sides = Side::BOTH.into_iter().filter(|&side| is_text(side) && pair.spec.declared(side).is_none());
    let readings = sides.flat_map(|side| DATES.iter().flat_map(move |date| CLOCKS.map(|clock| (side, date, clock))));
    let (side, date, clock) = readings
        .map(|(side, date, clock)| (agreeing(side, &format!("{date}{clock}")), (side, date, clock)))
        .filter(|(count, _)| *count as u64 >= LEAST_PATTERN && count * 2 > cells.len())
        .min_by_key(|(count, _)| std::cmp::Reverse(*count))?
        .1;
    let (name, kind) = (&pair.name, if clock.is_empty() { "date" } else { "timestamp" });
    let text = format!("The {side} spells the dates in `{name}` another way, so they were compared as text.");
    let option = option(&format!("{side}-type"), &format!("{name}={kind}:{date}{clock}"));
    Some(Hint { column: Some(name.clone()), ..hint(text, option) })
}
