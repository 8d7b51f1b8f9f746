//! One exact change that nearly every row of a column went through, and the option that accepts only that.
//!
//! A [`Guess`] is put to drawn cells through the very rule that its option would give. It must fit 95% of the cells
//! that it would change. Those that the move left alone count against it, so drawn source rows are read to find them.

mod guesses;

use guesses::Guess;
use shardiff_common::job::Job;
use shardiff_common::split::Position;
use shardiff_common::tally::{SURVEYED, Tally};
use shardiff_common::{Side, Sides};
use shardiff_values::rule::{Rule, order};
use shardiff_values::value::Value;
use std::collections::HashSet;

/// Fewer cells than this may change alike by chance.
pub const LEAST_PATTERN: u64 = 3;

/// A pattern may miss one cell in this many.
const EXCEPTIONS: usize = 20;

/// A changed cell that was drawn.
pub struct Drawn {
    pub shown: Sides<Option<String>>,
    pub stored: Sides<Value<'static>>,
    /// Its canonical forms under the options that were given.
    pub values: Sides<Value<'static>>,
}

/// A guess that fits the changed cells.
struct Trial {
    guess: Guess,
    rule: Rule,
    /// The drawn cells that it explains, and those that it would change to something else.
    fits: usize,
    misses: usize,
}

/// One column, and what is known of it without reading more.
struct Survey {
    rule: Rule,
    /// The best first.
    trials: Vec<Trial>,
    /// The changed cells that each drawn one stands for.
    weight: f64,
    /// Paired rows in which the column did not change.
    unchanged: u64,
}

fn canonical(rule: &Rule, side: Side, stored: &Value) -> Option<Value<'static>> {
    rule.canonical(side, stored.clone().into_owned()).ok().map(Value::into_owned)
}

/// Whether a cell holds nothing of what it held.
fn is_emptied(values: &Sides<Value>) -> bool {
    let has_size = |value: &Value| matches!(value, Value::Number(n) if n.decimal().is_some_and(|n| !n.is_zero()));
    has_size(&values.source) && !has_size(&values.target)
}

impl Trial {
    fn new(guess: Guess, cells: &[Drawn]) -> Option<Self> {
        let rule = Rule::new(guess.spec.clone()).ok().filter(|_| guess.spec.check_expected().is_ok())?;
        let (mut trial, mut emptied) = (Self { guess, rule, fits: 0, misses: 0 }, 0);
        for cell in cells {
            let [source, target] = Side::BOTH.map(|side| canonical(&trial.rule, side, &cell.stored[side]));
            if trial.rule.agree(&source?, &target?) {
                trial.fits += 1;
                emptied += usize::from(is_emptied(&cell.values));
            } else if trial.concerns(&cell.stored.source, &cell.values.source) {
                trial.misses += 1;
            }
            if trial.misses * EXCEPTIONS > cells.len() {
                return None;
            }
        }
        // Rounding that leaves mostly zeros is loss.
        (trial.fits as u64 >= LEAST_PATTERN && emptied * 2 <= trial.fits).then_some(trial)
    }

    /// Whether a cell of the source is among those that the pattern must fit. `value` is its form without the guess.
    fn concerns(&self, stored: &Value, value: &Value) -> bool {
        match self.guess.zoned {
            _ if self.guess.spec.is_recoded() => !value.is_null(),
            // The target's clock showed what the source's did, if the cell was left alone.
            Some(Side::Target) => matches!(value, &Value::Instant { nanos, .. } if self.guess.moves(nanos)),
            _ => canonical(&self.rule, Side::Source, stored).is_none_or(|changed| order(&changed, value).is_ne()),
        }
    }
}

impl Survey {
    fn new(job: &Job, tally: &Tally, number: usize) -> Option<Self> {
        let (pair, column) = (&job.columns[number], &tally.columns[&number]);
        // Another change on top of the expected one could only undo it, or hide its exceptions.
        let rule = Rule::new(pair.spec.clone()).ok().filter(|_| pair.spec.expected.is_empty())?;
        let drawn = |shown: &Sides<Option<String>>| {
            let stored = Sides::new(|side| rule.unshow(side, shown[side].as_deref()));
            let values = Sides::try_new(|side| canonical(&rule, side, &stored[side]).ok_or(())).ok()?;
            Some(Drawn { shown: shown.clone(), stored, values })
        };
        let cells = column.drawn.cells.values().map(drawn).collect::<Option<Vec<_>>>()?;
        let try_all = |guesses: Vec<Guess>| guesses.into_iter().filter_map(|guess| Trial::new(guess, &cells));
        let mut trials: Vec<_> = try_all(guesses::steps(pair, &cells)).collect();
        if trials.iter().all(|trial| trial.fits < cells.len()) {
            trials.extend(try_all(guesses::zones(pair, &cells)));
        }
        trials.sort_by_key(|trial| std::cmp::Reverse(trial.fits));
        if trials.is_empty() {
            trials.extend(try_all(Vec::from_iter(guesses::recoding(pair, &rule, &cells))));
        }
        let unchanged = (tally.equal + tally.unequal).saturating_sub(column.changed());
        Some(Self { weight: column.changed() as f64 / cells.len().max(1) as f64, rule, trials, unchanged })
    }

    /// `left_alone` is the share of the unchanged cells that the trial concerns.
    fn holds(&self, trial: &Trial, left_alone: f64) -> bool {
        let misses = trial.misses as f64 * self.weight + self.unchanged as f64 * left_alone;
        misses * (EXCEPTIONS - 1) as f64 <= trial.fits as f64 * self.weight * (1.0 + 1e-9)
    }
}

/// The columns for which a pattern cannot be judged without the drawn source rows.
pub fn columns_in_doubt(job: &Job, tally: &Tally) -> Vec<usize> {
    let in_doubt = |survey: Survey| {
        let is_certain = |trial: &Trial| survey.holds(trial, 1.0) && !trial.guess.spec.is_recoded();
        survey.unchanged > 0 && survey.trials.first().is_some_and(|best| !is_certain(best))
    };
    tally.columns.keys().copied().filter(|&number| Survey::new(job, tally, number).is_some_and(in_doubt)).collect()
}

/// The drawn source rows in which a column is known to be unchanged.
fn unchanged(tally: &Tally, number: usize) -> impl Iterator<Item = &Position> {
    let column = &tally.columns[&number];
    let (mut differing, mut horizon) = (HashSet::new(), u64::MAX);
    let changed: Vec<_> = column.drawn.cells.keys().copied().collect();
    for (lots, limit) in [(changed, column.drawn.limit), (tally.drawn_missing.keys().copied().collect(), SURVEYED)] {
        // A full sample says nothing of higher lots than its own.
        horizon = lots.last().filter(|_| lots.len() >= limit).map_or(horizon, |last| horizon.min(*last));
        differing.extend(lots);
    }
    let rows = tally.drawn.iter().filter(move |(lot, _)| *lot <= horizon && !differing.contains(lot));
    rows.map(|(_, position)| position)
}

/// The guess that holds for a column. `shown` gives its cell in a drawn source row, if that was read.
pub fn find<'a>(
    job: &Job,
    tally: &Tally,
    number: usize,
    shown: impl Fn(&Position) -> Option<&'a Option<String>>,
) -> Option<Guess> {
    let mut survey = Survey::new(job, tally, number)?;
    let cells =
        unchanged(tally, number).filter_map(shown).map(|shown| survey.rule.unshow(Side::Source, shown.as_deref()));
    let cells: Vec<_> =
        cells.filter_map(|stored| Some((canonical(&survey.rule, Side::Source, &stored)?, stored))).collect();
    let holds = |trial: &Trial| {
        let concerned = cells.iter().filter(|(value, stored)| trial.concerns(stored, value)).count();
        let left_alone = if cells.is_empty() { 1.0 } else { concerned as f64 / cells.len() as f64 };
        survey.holds(trial, left_alone) && !cells.iter().any(|(value, _)| trial.guess.gives(value))
    };
    let best = survey.trials.iter().position(holds)?;
    Some(survey.trials.swap_remove(best).guess)
}
