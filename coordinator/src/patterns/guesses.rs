//! The exact changes that a column's changed cells bring to mind. Loss is never among them.

use super::{Drawn, LEAST_PATTERN};
use indexmap::IndexMap;
use shardiff_common::Side;
use shardiff_common::job::Pair;
use shardiff_common::report::Cause;
use shardiff_common::tally::CELL_BYTES;
use shardiff_values::rule::{Rule, Spec, TIME_UNITS, cause_of, order, usual_truth};
use shardiff_values::value::{Decimal, Value, time};
use std::collections::{BTreeMap, BTreeSet};

/// Cells that guesses are taken from.
const FIRST: usize = 24;
/// A longer recoding is not an option that anyone would read.
const CODES: usize = 64;

/// Many zones have had the same clocks for decades. Of those, these are named first.
const KNOWN_ZONES: [&str; 11] = [
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Sao_Paulo",
    "America/Halifax",
    "Australia/Sydney",
    "Pacific/Auckland",
];

pub struct Guess {
    /// The pair, with the option added.
    pub spec: Spec,
    /// What happened to the values, to end a sentence.
    pub what: String,
    /// Its long name, and its value.
    pub option: (String, String),
    /// The side that it gives a zone.
    pub zoned: Option<Side>,
    /// The values that a recoding gives.
    new_values: Vec<Value<'static>>,
}

impl Guess {
    fn expect(pair: &Pair, op: &str, what: String) -> Option<Self> {
        let spec = Spec { expected: vec![op.parse().ok()?], ..pair.spec.clone() };
        let option = ("expect".into(), format!("{}={op}", pair.name));
        Some(Self { spec, what, option, zoned: None, new_values: Vec::new() })
    }

    pub fn gives(&self, value: &Value) -> bool {
        self.new_values.iter().any(|new| order(new, value).is_eq())
    }

    /// Whether its zone moves this time.
    pub fn moves(&self, nanos: i128) -> bool {
        let zone = self.zoned.and_then(|side| time::named_zone(self.spec.readings[side].zone.as_ref()?).ok());
        zone.is_some_and(|zone| time::localize(nanos, &zone) != nanos)
    }
}

fn numbers(cell: &Drawn) -> Option<(Decimal, Decimal)> {
    let (Value::Number(source), Value::Number(target)) = (&cell.values.source, &cell.values.target) else {
        return None;
    };
    source.decimal().zip(target.decimal())
}

fn instants(cell: &Drawn) -> Option<(i128, i128)> {
    match (&cell.values.source, &cell.values.target) {
        (Value::Instant { nanos: source, .. }, Value::Instant { nanos: target, .. }) => Some((*source, *target)),
        _ => None,
    }
}

/// Factors, shifts and lost precision. Of two that fit alike, the earlier says more.
pub fn steps(pair: &Pair, cells: &[Drawn]) -> Vec<Guess> {
    let mut ops = IndexMap::<String, String>::new();
    for (source, target) in cells.iter().filter_map(numbers).take(FIRST) {
        ops.extend([32, 64].map(|bits| (format!("float{bits}"), format!("went through a {bits}-bit float"))));
        let places = (-target.reduced().exponent()).max(0);
        if places < -source.reduced().exponent() {
            ops.insert(format!("round:{places}"), format!("lost decimals: they were rounded to {places}"));
            ops.insert(format!("cut:{places}"), format!("lost decimals: they were cut to {places}"));
        }
        let ratio = format!("{:.11e}", target.to_f64() / source.to_f64());
        let factor = Decimal::parse(ratio.as_bytes(), b'.', false).filter(|factor| *factor > Decimal::new(0, 0));
        if let Some(factor) = factor.map(|factor| factor.reduced()) {
            ops.insert(format!("times:{factor}"), format!("are {factor} times the source's"));
        }
    }
    for (source, target) in cells.iter().filter_map(instants).take(FIRST) {
        for unit in ["us", "ms", "s", "min", "h", "d"] {
            ops.insert(format!("cut:{unit}"), format!("lost precision: they were cut to 1{unit}"));
            ops.insert(format!("round:{unit}"), format!("lost precision: they were rounded to 1{unit}"));
        }
        let (sign, way) = if target < source { ('-', "earlier") } else { ('+', "later") };
        let nanos = (target - source).abs();
        let (name, unit) = TIME_UNITS.into_iter().find(|(_, unit)| nanos % unit == 0).unwrap_or(("ns", 1));
        let by = format!("{}{name}", nanos / unit);
        ops.insert(format!("shift:{sign}{by}"), format!("are {by} {way} in the target"));
    }
    ops.into_iter().filter_map(|(op, what)| Guess::expect(pair, &op, what)).collect()
}

/// The first few zones whose clocks one side may show, if the shifts are of several sizes or of just an hour.
pub fn zones(pair: &Pair, cells: &[Drawn]) -> Vec<Guess> {
    let is_shifted = |cell: &&Drawn| cause_of(&cell.values.source, &cell.values.target) == Cause::TimeShift;
    let shifted: Vec<_> = cells.iter().filter(is_shifted).filter_map(instants).collect();
    if (shifted.len() as u64) < LEAST_PATTERN || shifted.len() * 2 < cells.len() {
        return Vec::new();
    }
    let guesses = |name: String| {
        let zone = time::named_zone(&name).ok();
        let explains = |side: Side, &(source, target): &(i128, i128)| {
            let (local, utc) = if side == Side::Source { (source, target) } else { (target, source) };
            zone.as_ref().is_some_and(|zone| time::localize(local, zone) == utc)
        };
        let is_likely = |side: &Side| {
            let misses = shifted.iter().filter(|times| !explains(*side, times));
            pair.spec.readings[*side].zone.is_none()
                && misses.take(shifted.len() / 10 + 1).count() <= shifted.len() / 10
        };
        let side = Side::BOTH.into_iter().find(is_likely)?;
        let mut spec = pair.spec.clone();
        spec.readings[side].zone = Some(name.clone());
        let what = format!("are moved as if the {side} showed the clocks of {name}, daylight saving included");
        let option = (format!("{side}-timezone"), format!("{}={name}", pair.name));
        Some(Guess { spec, what, option, zoned: Some(side), new_values: Vec::new() })
    };
    KNOWN_ZONES.map(String::from).into_iter().chain(time::zone_names()).filter_map(guesses).take(FIRST).collect()
}

/// Whether a value may have been replaced on purpose, and was not emptied, cut, garbled or negated.
fn is_a_new_code(cell: &Drawn) -> bool {
    let is_short = cell.shown.all(|text| text.as_ref().is_some_and(|text| text.len() < CELL_BYTES));
    let is_lost =
        numbers(cell).is_some_and(|(source, target)| target.is_zero() || source.to_f64() * target.to_f64() < 0.0);
    let cause = cause_of(&cell.values.source, &cell.values.target);
    is_short && !is_lost && cell.shown.target.as_deref() != Some("") && matches!(cause, Cause::Other | Cause::Scaled)
}

/// What each repeated value mostly became, if no two became one, and none became a value that the source has.
pub fn recoding(pair: &Pair, rule: &Rule, cells: &[Drawn]) -> Option<Guess> {
    let mut seen = BTreeMap::<String, BTreeMap<&Option<String>, Vec<&Drawn>>>::new();
    for (code, cell) in cells.iter().filter_map(|cell| Some((rule.code(&cell.stored.source)?, cell))) {
        seen.entry(code).or_default().entry(&cell.shown.target).or_default().push(cell);
    }
    let usual = seen.iter().filter_map(|(code, became)| {
        let (most, all) =
            (became.values().max_by_key(|cells| cells.len())?, became.values().map(Vec::len).sum::<usize>());
        (most.len() > 1 && most.len() * 2 > all && is_a_new_code(most[0])).then_some((code, most[0]))
    });
    let codes: Vec<_> = usual.collect();
    let distinct: BTreeSet<_> = codes.iter().map(|(_, cell)| cell.values.target.show()).collect();
    // A flag that was inverted is a fault, however each side spells it.
    let is_inverted = |(_, cell): &(_, &Drawn)| {
        let truths = cell.shown.as_ref().map(|text| text.as_deref().and_then(usual_truth));
        truths.all(Option::is_some) && truths.source != truths.target
    };
    if codes.iter().all(is_inverted) || codes.len() > CODES || distinct.len() < codes.len() {
        return None;
    }
    let entries = codes
        .iter()
        .map(|(code, cell)| (code.as_bytes().into(), Value::string(cell.shown.target.as_deref().unwrap_or_default())));
    let op = format!("recode:{}", Value::Object(entries.collect()));
    let new_values = codes.iter().map(|(_, cell)| cell.values.target.clone()).collect();
    let guess =
        Guess { new_values, ..Guess::expect(pair, &op, "were recoded, each to a new value of its own".into())? };
    (!cells.iter().any(|cell| guess.gives(&cell.values.source))).then_some(guess)
}
