//! Patterns in the differences, each with the option that accepts it and nothing else, if one does.
//! No hint changes a verdict.

use super::causes::{LEAST_PATTERN, amount, are_times, is_a_factor, number, tidy};
use super::count;
use super::locations::Places;
use crate::pipeline::Findings;
use crate::plan::Plan;
use crate::shell_quote;
use shardiff_common::Side;
use shardiff_common::job::Pair;
use shardiff_common::report::{Cause, Hint, grouped};
use shardiff_common::tally::{CauseTally, ColumnTally};
use shardiff_values::rule::{lower, trim};

/// For each side.
const PLACES: usize = 5;

pub fn option(name: &str, value: &str) -> Option<String> {
    Some(format!("--{name}{}{}", if value.starts_with('-') { "=" } else { " " }, shell_quote(value)))
}

pub fn hint(text: String, option: Option<String>) -> Hint {
    Hint { text, option, ..Hint::default() }
}

/// `places` is None if the run stopped before their counts were whole.
pub fn hints(plan: &Plan, findings: &Findings, places: Option<&Places>, likely_key: Option<Vec<String>>) -> Vec<Hint> {
    let mut hints = Vec::new();
    hints.extend(likely_key.map(|key| {
        let text =
            format!("{} looks like a key. With it, a changed row shows its changed cells.", crate::plan::some_of(&key));
        let options: Vec<_> = key.iter().filter_map(|name| option("key", name)).collect();
        hint(text, Some(options.join(" ")))
    }));
    hints.extend(super::names::hints(plan));
    hints.extend(near_keys(plan, findings));
    let spellings = super::spellings::find(plan, findings);
    hints.extend(spellings.hints);
    for side in Side::BOTH {
        hints.extend(places.into_iter().flat_map(|places| whole_places(places, side)).take(PLACES));
    }
    for (&number, column) in &findings.tally.columns {
        let pair = &plan.job.columns[number];
        let is_open = |cause: Cause| !spellings.explained.contains(&(number, cause));
        // A run that stopped early has not counted the cells that a pattern must fit.
        let exact = places.filter(|_| column.causes.keys().all(|&cause| is_open(cause)));
        let exact = exact.and_then(|_| exact_change(plan, findings, number));
        let others =
            column.causes.iter().filter(|(cause, _)| exact.as_ref().is_none_or(|exact| exact.cause != Some(**cause)));
        hints.extend(others.filter(|(cause, _)| is_open(**cause)).filter_map(|(&cause, tally)| {
            let found = of_cause(pair, plan.job.shows(number), column, cause, tally)?;
            Some(Hint { column: Some(pair.name.clone()), cause: Some(cause), ..found })
        }));
        hints.extend(exact);
    }
    hints
}

/// The one change that nearly all of a column went through. It is shown beside the column's largest cause.
fn exact_change(plan: &Plan, findings: &Findings, number: usize) -> Option<Hint> {
    let at = findings.context_columns.iter().position(|column| *column == number);
    let found =
        crate::patterns::find(&plan.job, &findings.tally, number, |row| findings.context.get(row)?.cells.get(at?))?;
    let (name, causes) = (&plan.job.columns[number].name, &findings.tally.columns[&number].causes);
    Some(Hint {
        text: format!("The values in `{name}` {}.", found.what),
        option: option(&found.option.0, &found.option.1),
        column: Some(name.clone()),
        cause: causes.iter().max_by_key(|(_, tally)| tally.cells).map(|(cause, _)| *cause),
    })
}

fn near_keys(plan: &Plan, findings: &Findings) -> Option<Hint> {
    let (job, tally) = (&plan.job, &findings.tally);
    let rows = tally
        .first_near_keys
        .iter()
        .filter_map(|(source, target)| findings.sampled.source.get(source).zip(findings.sampled.target.get(target)));
    let rows: Vec<_> = rows.collect();
    let (mut options, mut trims, mut lowers) = (Vec::new(), false, false);
    for key in (0..job.keys())
        .filter(|&key| job.columns[key].spec.types.all(|ty| ty.arrow() == shardiff_values::types::Type::String.arrow()))
    {
        let differing = rows.iter().filter(|(source, target)| source.hashes[key] != target.hashes[key]);
        let texts: Vec<_> = differing
            .filter_map(|(source, target)| source.cells[key].as_ref().zip(target.cells[key].as_ref()))
            .collect();
        let texts =
            texts.iter().map(|(a, b)| (a.as_bytes(), b.as_bytes())).filter(|(a, b)| lower(trim(a)) == lower(trim(b)));
        // Where the keys may not be seen, either step may be the one.
        let unseen = !job.shows(key) && (job.samples == 0 || texts.clone().next().is_some());
        let (needs_trim, needs_lower) = (
            unseen || texts.clone().any(|(a, b)| lower(a) != lower(b)),
            unseen || texts.clone().any(|(a, b)| trim(a) != trim(b)),
        );
        let steps: Vec<_> = [(needs_trim, "trim"), (needs_lower, "lower")]
            .into_iter()
            .filter_map(|(needed, step)| needed.then_some(step))
            .collect();
        options.extend(
            option("normalize", &format!("{}={}", job.columns[key].name, steps.join(",")))
                .filter(|_| !steps.is_empty()),
        );
        (trims, lowers) = (trims || needs_trim, lowers || needs_lower);
    }
    let how = if trims && lowers {
        "trimmed and lower-cased"
    } else if trims {
        "trimmed"
    } else {
        "lower-cased"
    };
    let text = format!(
        "{} would pair with an extra one if keys were {how}.",
        count(tally.near_keys, "missing key", "missing keys")
    );
    (tally.near_keys > 0 && !options.is_empty()).then(|| hint(text, Some(options.join(" "))))
}

/// Partitions or files that the other side wholly lacks, or that were loaded twice.
fn whole_places<'a>(places: &'a Places, side: Side) -> impl Iterator<Item = Hint> + 'a {
    let some_pair = places.counts[side].values().any(|counts| counts.lone < counts.rows);
    places.counts[side].iter().filter(move |(_, counts)| counts.lone >= LEAST_PATTERN && some_pair).filter_map(
        move |(path, counts)| {
            let (shown, rows) = (places.show(path), count(counts.lone, "row", "rows"));
            if counts.copies == counts.rows {
                Some(hint(
                    format!("The {side}'s `{shown}` only repeats {rows} that it already had: it was loaded twice."),
                    None,
                ))
            } else if counts.copies * 2 >= counts.rows {
                Some(hint(
                    format!(
                        "The {side}'s `{shown}` was loaded twice: {} of its rows are copies.",
                        grouped(counts.copies)
                    ),
                    None,
                ))
            } else if counts.lone == counts.rows {
                let text = match side {
                    Side::Source => format!("`{shown}` is missing from the target: none of its {rows} arrived."),
                    Side::Target => format!("`{shown}` is only in the target: the source has none of its {rows}."),
                };
                Some(hint(text, None))
            } else {
                None
            }
        },
    )
}

/// What one cause in one column suggests, if it is too large a part of the column's changes to be chance. Numbers and
/// times get no option here: only [`crate::patterns`] knows whether nearly every row changed alike.
fn of_cause(pair: &Pair, shown: bool, column: &ColumnTally, cause: Cause, tally: &CauseTally) -> Option<Hint> {
    let name = &pair.name;
    let stands_out = |cells: u64| cells >= LEAST_PATTERN && cells * 3 >= column.changed();
    let values = |cells| format!("{} in `{name}`", count(cells, "value", "values"));
    let normalize = |step: &str| option("normalize", &format!("{name}={step}"));
    let plain = |what: &str, option| Some(hint(format!("{} {what}.", values(tally.cells)), option));
    match cause {
        _ if !stands_out(tally.cells) => None,
        Cause::NullToEmpty | Cause::EmptyToNull => {
            // The option accepts both directions, so it would hide a few cells that went the other way.
            let both = [Cause::NullToEmpty, Cause::EmptyToNull].map(|cause| column.causes.get(&cause));
            let is_safe = both.iter().flatten().all(|tally| stands_out(tally.cells));
            plain("are NULL on one side and empty on the other", normalize("empty-as-null").filter(|_| is_safe))
        }
        Cause::Whitespace => plain("differ only in outer white space", normalize("trim")),
        Cause::LetterCase => plain("differ only in letter case", normalize("lower")),
        Cause::Float32 => plain("went through a 32-bit float", None),
        Cause::Rounded => plain("lost decimals", None),
        Cause::TimePrecision => plain("lost precision", None),
        Cause::TimeShift | Cause::Scaled | Cause::Other if shown => {
            let time = are_times(&tally.shifts)?;
            let most = |(_, cells): &(f64, u64)| stands_out(*cells) && *cells * 2 > tally.cells;
            if let Some((by, cells)) = tally.shifts.by.commonest().filter(most) {
                let way = [["higher", "lower"], ["later", "earlier"]][usize::from(time)][usize::from(by < 0.0)];
                let text = format!("{} are {} {way} in the target.", values(cells), amount(tidy(by, time), time));
                return Some(hint(text, None));
            }
            let (ratio, cells) =
                tally.shifts.ratio.commonest().filter(most).filter(|(ratio, _)| is_a_factor(*ratio))?;
            Some(hint(format!("{} are {} times the source's.", values(cells), number(tidy(ratio, false))), None))
        }
        _ => None,
    }
}
