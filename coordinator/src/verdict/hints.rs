//! Patterns in the differences, each with the option that accepts it, if one does. No hint changes a verdict.

use super::causes::{LEAST_PATTERN, amount, are_times, is_a_factor, number, tidy};
use super::count;
use super::locations::Places;
use crate::mask::decode;
use crate::pipeline::Findings;
use crate::plan::Plan;
use shardiff_common::Side;
use shardiff_common::job::Pair;
use shardiff_common::report::{Cause, Hint, grouped};
use shardiff_common::tally::{CauseTally, ColumnTally};
use shardiff_values::names;
use shardiff_values::rule::{lower, trim};

/// For each side.
const PLACES: usize = 5;

pub fn shell_quote(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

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
    hints.extend(plan.renames.iter().map(|names| {
        let text = format!("The source's `{}` may be the target's `{}`, renamed.", names.source, names.target);
        hint(text, option("map", &format!("{}={}", names.source, names.target)))
    }));
    hints.extend(near_keys(plan, findings));
    hints.extend(super::spellings::hints(&plan.job, findings));
    for side in Side::BOTH {
        hints.extend(places.into_iter().flat_map(|places| whole_places(plan, places, side)).take(PLACES));
    }
    for (&number, column) in &findings.tally.columns {
        for (&cause, tally) in &column.causes {
            let found = pattern(&plan.job.columns[number], plan.job.shows(number), column, cause, tally);
            hints.extend(found.map(|hint| Hint {
                column: Some(plan.job.columns[number].name.clone()),
                cause: Some(cause),
                ..hint
            }));
        }
    }
    hints
}

fn near_keys(plan: &Plan, findings: &Findings) -> Option<Hint> {
    let (job, tally) = (&plan.job, &findings.tally);
    let rows = tally
        .first_near_keys
        .iter()
        .filter_map(|(source, target)| findings.shown.source.get(source).zip(findings.shown.target.get(target)));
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
fn whole_places<'a>(plan: &'a Plan, places: &'a Places, side: Side) -> impl Iterator<Item = Hint> + 'a {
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
                Some(hint(
                    text,
                    outside(plan, path).filter(|_| shown == **path).and_then(|filter| option("where", &filter)),
                ))
            } else {
                None
            }
        },
    )
}

/// A filter that passes every row but a partition folder's.
fn outside(plan: &Plan, folder: &str) -> Option<String> {
    let shared: Vec<_> = plan.shared.iter().map(String::as_str).collect();
    let tests = folder.split('/').map(|part| {
        let (name, value) = part.split_once('=')?;
        let name = format!("\"{}\"", shared[names::position(&decode(name), &shared)?].replace('"', "\"\""));
        Some(match value {
            "__HIVE_DEFAULT_PARTITION__" => format!("{name} IS NOT NULL"),
            _ => format!("{name} <> '{}' OR {name} IS NULL", decode(value).replace('\'', "''")),
        })
    });
    Some(tests.collect::<Option<Vec<_>>>()?.join(" OR "))
}

/// What one cause in one column suggests, if it is too large a part of the column's changes to be chance.
fn pattern(pair: &Pair, shown: bool, column: &ColumnTally, cause: Cause, tally: &CauseTally) -> Option<Hint> {
    let name = &pair.name;
    let stands_out = |cells: u64| cells >= LEAST_PATTERN && cells * 3 >= column.changed();
    let values = |cells| format!("{} in `{name}`", count(cells, "value", "values"));
    let for_column = |which: &str, value: &str| option(which, &format!("{name}={value}"));
    let plain = |what: &str, option| Some(hint(format!("{} {what}.", values(tally.cells)), option));
    // Rounding to a float may have left the largest shift a little short.
    let within = |by: f64, time| {
        for_column("tolerance", &amount(if by.abs() < 1e15 { by } else { by * (1.0 + 1e-12) }, time)).filter(|_| shown)
    };
    let time = are_times(&tally.shifts);
    match cause {
        _ if !stands_out(tally.cells) => None,
        Cause::NullToEmpty | Cause::EmptyToNull => {
            plain("are NULL on one side and empty on the other", for_column("normalize", "empty-as-null"))
        }
        Cause::Whitespace => plain("differ only in outer white space", for_column("normalize", "trim")),
        Cause::LetterCase => plain("differ only in letter case", for_column("normalize", "lower")),
        Cause::Float32 => plain("went through a 32-bit float", for_column("rel-tolerance", "2e-7")),
        Cause::Rounded => plain("lost decimals", within(round_up(tally.shifts.by.largest()), false)),
        Cause::TimePrecision => plain("lost precision", within(round_up(tally.shifts.by.largest()), true)),
        Cause::TimeShift | Cause::Scaled | Cause::Other if shown => {
            let (time, most) = (time?, |(_, cells): &(f64, u64)| stands_out(*cells) && *cells * 2 > tally.cells);
            if let Some((by, cells)) = tally.shifts.by.commonest().filter(most) {
                let way = [["higher", "lower"], ["later", "earlier"]][usize::from(time)][usize::from(by < 0.0)];
                let zone = if cause == Cause::TimeShift {
                    " That looks like a time zone: see --source-timezone and --target-timezone."
                } else {
                    ""
                };
                let text = format!("{} are {} {way} in the target.{zone}", values(cells), amount(tidy(by, time), time));
                // Noise above the tidy amount must pass too.
                let allowed = if by == tidy(by, time) { by } else { tidy(by * (1.0 + 1e-6), time) };
                return Some(hint(text, within(allowed, time)));
            }
            let (ratio, cells) =
                tally.shifts.ratio.commonest().filter(most).filter(|(ratio, _)| is_a_factor(*ratio))?;
            let text = format!("{} are {} times the source's.", values(cells), number(tidy(ratio, false)));
            Some(hint(text, for_column("rel-tolerance", &number(tidy((ratio - 1.0).abs() * (1.0 + 1e-4), false)))))
        }
        _ => None,
    }
}

/// The least of 1, 5, 10, 50 and so on, at any scale, that is as large.
fn round_up(value: f64) -> f64 {
    let power = value.abs().log10().floor() as i32;
    let steps = [1, 5, 10, 50].map(|digits| format!("{digits}e{power}").parse().unwrap_or(value));
    steps.into_iter().find(|step| *step >= value.abs()).unwrap_or(value)
}
