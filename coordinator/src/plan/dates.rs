//! Whether `03/04/2026` is in March or April. It is settled for each column from its first rows, and never guessed.

use super::{SidePlan, Tables, peek};
use shardiff_common::error::place;
use shardiff_common::job::Job;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_values::rule::{DateOrder, LocalDate, Rule, Spec, usual_spellings};
use shardiff_values::value::time::Moment;

/// Rows that are read for a column that has shown no date, or only ambiguous ones.
const QUIET_ROWS: usize = 50_000;
const AMBIGUOUS_ROWS: usize = 2_000_000;

/// What a column's cells have shown.
#[derive(Clone, Default)]
struct Evidence {
    iso: bool,
    day_first: bool,
    month_first: bool,
    /// A date that reads either way, as two different days.
    ambiguous: bool,
    /// A date such as `01/01/2026`.
    either: bool,
    /// The first date whose order matters.
    example: Vec<u8>,
}

impl Evidence {
    fn see(&mut self, text: &[u8]) {
        let Some(date) = LocalDate::parse(text).filter(LocalDate::needs_order) else {
            self.iso |= Moment::parse(text).is_some();
            return;
        };
        if self.example.is_empty() {
            self.example = text.into();
        }
        match [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| date.read(Some(order))) {
            [Some(_), None] => self.day_first = true,
            [None, Some(_)] => self.month_first = true,
            [Some(a), Some(b)] if a == b => self.either = true,
            [Some(_), Some(_)] => self.ambiguous = true,
            [None, None] => {}
        }
    }

    /// The `TYPE`s that read such dates, with their separator and their time: the day first, and the month first.
    fn spellings(&self) -> [String; 2] {
        let both = |name: String| [name.clone(), name.replace("%m", "%d").replacen("%d", "%m", 1)];
        let reads =
            |name: &String| name.split_once(':').and_then(|(_, pattern)| Moment::parse_as(pattern, &self.example));
        let mut day_first = usual_spellings().map(|(name, _)| name).filter(|name| name.contains(":%d")).map(both);
        day_first
            .find(|names| names.iter().any(|name| reads(name).is_some()))
            .unwrap_or_else(|| both("date:%d/%m/%Y".into()))
    }

    fn is_enough(&self, rows: usize) -> bool {
        self.day_first
            || self.month_first
            || if self.ambiguous || self.either { rows >= AMBIGUOUS_ROWS } else { self.iso || rows >= QUIET_ROWS }
    }
}

pub fn settle(tables: &Tables, job: &mut Job, sides: &Sides<SidePlan>, notes: &mut Vec<Note>) -> Result<()> {
    for side in Side::BOTH.into_iter().filter(|&side| !sides[side].live && !sides[side].splits.is_empty()) {
        let filtered = job.filters[side].iter().flat_map(|filter| &filter.columns);
        let filtered = filtered.map(|column| (&column.name, column.at, &column.spec));
        let mut columns: Vec<(String, usize, Rule)> = Vec::new();
        for (name, at, spec) in job.columns.iter().map(|pair| (&pair.name, pair.at[side], &pair.spec)).chain(filtered) {
            let rule = Rule::new(spec.clone())?;
            if rule.reads_dates(side) && columns.iter().all(|(_, known, _)| *known != at) {
                columns.push((name.clone(), at, rule));
            }
        }
        if columns.is_empty() {
            continue;
        }
        let mut evidence = vec![Evidence::default(); columns.len()];
        let places: Vec<_> = columns.iter().map(|(_, at, _)| *at).collect();
        peek::first_rows(tables, job, side, &sides[side].splits, &places, |rows, column, cells| {
            let (rule, evidence) = (&columns[column].2, &mut evidence[column]);
            for row in 0..cells.len() {
                rule.normalized_text(side, &rule.stored(side, cells, row)?).inspect(|text| evidence.see(text));
            }
            Ok(evidence.is_enough(rows))
        })?;
        for ((name, at, _), evidence) in columns.iter().zip(evidence) {
            let order = decide(&evidence).map_err(|why| {
                let [day_first, month_first] = evidence
                    .spellings()
                    .map(|spelling| format!("--{side}-type {}", crate::shell_quote(&format!("{name}={spelling}"))));
                Error::input(place(&sides[side].record.location) + format!(": the dates in `{name}` {why}"))
                    .hint(format!("say which with {day_first} or {month_first}"))
            })?;
            if evidence.day_first || evidence.month_first {
                let first = if evidence.day_first { "day" } else { "month" };
                notes.push(Note::new(
                    "date_order",
                    side,
                    format!("the {side}'s dates in `{name}` are read with the {first} first"),
                ));
            }
            let filtered = job.filters[side]
                .iter_mut()
                .flat_map(|filter| &mut filter.columns)
                .map(|column| (column.at, &mut column.spec));
            let specs = job.columns.iter_mut().map(|pair| (pair.at[side], &mut pair.spec)).chain(filtered);
            specs
                .filter(|(place, _)| place == at)
                .for_each(|(_, spec): (_, &mut Spec)| spec.readings[side].date_order = order);
        }
    }
    Ok(())
}

fn decide(evidence: &Evidence) -> Result<Option<DateOrder>, &'static str> {
    match evidence {
        Evidence { day_first: true, month_first: true, .. } => {
            Err("have the day first in some rows and the month in others")
        }
        Evidence { day_first: true, .. } => Ok(Some(DateOrder::DayFirst)),
        Evidence { month_first: true, .. } => Ok(Some(DateOrder::MonthFirst)),
        Evidence { ambiguous: true, .. } => Err("are ambiguous: the day or the month could be first"),
        _ => Ok(None),
    }
}
