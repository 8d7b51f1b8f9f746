//! One column's sampled cells, read again by the value rules under each remedy, to see which makes them equal.

use super::examples;
use super::remedy::{Remedy, WAYS, Way};
use crate::plan::Plan;
use crate::verdict::hints::hint;
use shardiff_common::job::Pair;
use shardiff_common::report::Hint;
use shardiff_common::tally::{CauseTally, Tally};
use shardiff_common::{Side, Sides};
use shardiff_values::rule::{Declared, Rule, Spec, lower, order};
use shardiff_values::types::{Kind, Origin, Type};
use shardiff_values::value::{Number, Value, time};
use std::mem::discriminant;

/// Nearer than any two units of an epoch put one count.
const NEAR: u128 = 20 * 365 * time::DAY as u128;

type Values = Vec<Value<'static>>;

pub struct Trial<'a> {
    name: &'a str,
    spec: &'a Spec,
    shown: Sides<Vec<&'a str>>,
    stored: Sides<Values>,
    /// As the run read them.
    before: Sides<Values>,
    /// How many cells each pair of samples stands for. None if they are of lone rows, whose partners are unknown.
    weights: Option<Vec<f64>>,
    /// Which sides are databases.
    live: Sides<bool>,
    /// Too many rows differ in this way for it to be a few stray cells.
    widespread: bool,
}

impl<'a> Trial<'a> {
    pub fn of_changed(
        plan: &'a Plan,
        tally: &Tally,
        number: usize,
        causes: impl Iterator<Item = &'a CauseTally>,
    ) -> Option<Self> {
        let (mut shown, mut weights) = (Sides::<Vec<_>>::default(), Vec::new());
        for cause in causes {
            let cells = examples(cause);
            for cell in &cells {
                shown.source.push(cell.source?);
                shown.target.push(cell.target?);
                weights.push(cause.cells as f64 / cells.len() as f64);
            }
        }
        let widespread = weights.iter().sum::<f64>() * 4.0 >= (tally.equal + tally.unequal) as f64;
        Self::new(plan, number, shown, Some(weights), widespread)
    }

    pub fn of_lone(plan: &'a Plan, tally: &Tally, number: usize, shown: Sides<Vec<&'a str>>) -> Option<Self> {
        Self::new(plan, number, shown, None, tally.sides.all(|side| side.lone * 4 >= side.staged))
    }

    fn new(
        plan: &'a Plan,
        number: usize,
        shown: Sides<Vec<&'a str>>,
        weights: Option<Vec<f64>>,
        widespread: bool,
    ) -> Option<Self> {
        let Pair { name, spec, .. } =
            Some(&plan.job.columns[number]).filter(|_| shown.all(|cells| !cells.is_empty()))?;
        let rule = Rule::new(spec.clone()).ok()?;
        let stored = Sides::new(|side| shown[side].iter().map(|cell| rule.unshow(side, Some(cell))).collect());
        let live = plan.sides.as_ref().map(|side| side.live);
        let trial = Self { name, spec, shown, stored, before: Sides::default(), weights, live, widespread };
        Some(Self { before: trial.read_both(&[])?, ..trial })
    }

    /// The remedies that explain the most, if they explain most.
    pub fn hint(&self) -> Option<Hint> {
        let tried = self.candidates().into_iter().filter_map(|remedies| Some((self.read_both(&remedies)?, remedies)));
        let tried: Vec<_> = tried.collect();
        let shares = tried.iter().map(|(after, remedies)| (self.share_explained(after), remedies));
        let best = shares.filter(|(share, _)| *share > 0.5).min_by(|a, b| b.0.total_cmp(&a.0));
        let remedies = best.map(|(_, remedies)| remedies).or_else(|| {
            // Tables in two orders have no partners among their samples, so the one reading that fits must do.
            let mut fitting =
                tried.iter().filter(|(after, remedies)| self.weights.is_none() && self.fits(after, remedies));
            let (read, remedies) = fitting.next()?;
            fitting.all(|(other, _)| other == read).then_some(remedies)
        })?;
        let sentences: Vec<_> = remedies.iter().map(|remedy| remedy.sentence(self.name)).collect();
        let options: Vec<_> = remedies.iter().filter_map(|remedy| remedy.option(self.name)).collect();
        Some(hint(sentences.join(" "), Some(options.join(" "))))
    }

    /// The simpler come first.
    fn candidates(&self) -> Vec<Vec<Remedy>> {
        let ways = Sides::new(|side| Vec::from_iter(WAYS.iter().filter(|way| self.suits(side, way))));
        let mut all = vec![vec![Remedy::Compose]];
        for side in Side::BOTH {
            all.extend(ways[side].iter().map(|way| vec![Remedy::Type(side, way)]));
            if self.spec.types[side] == Type::Text(Origin::Csv) {
                let mark = Remedy::Decimal(side, if self.point(side) == b',' { b'.' } else { b',' });
                let grouped = WAYS.iter().filter(|way| way.name == "number:grouped");
                all.push(vec![mark]);
                all.extend(grouped.map(|way| vec![mark, Remedy::Type(side, way)]));
            }
        }
        if self.spec.types.any(|ty| !Declared::String.reads(ty)) {
            all.push(vec![Remedy::Trim]);
        }
        for source in &ways.source {
            let unlike = ways.target.iter().filter(|target| *target != source || source.declared == Declared::List);
            all.extend(
                unlike.map(|target| vec![Remedy::Type(Side::Source, source), Remedy::Type(Side::Target, target)]),
            );
        }
        all
    }

    /// Whether a way reads some of a side's cells, as something that the other side could hold.
    fn suits(&self, side: Side, way: &'static Way) -> bool {
        let (other, cells) = (self.spec.effective(side.other()), &self.shown[side]);
        let exported = self.live[side.other()];
        let likely = || match way.name.as_str() {
            "hex" => *other != Type::Uuid,
            // Padded keys have a hint of their own.
            "char" => {
                let width = cells[0].chars().count();
                let padded = cells.iter().all(|cell| cell.chars().count() == width)
                    && cells.iter().any(|cell| cell.ends_with(' '));
                padded && !self.spec.key && (exported || self.widespread)
            }
            // A postal code that lost its zeros is a fault.
            "number" => self.spec.key || exported,
            "number:grouped" => {
                cells.iter().any(|cell| Number::parse(cell.as_bytes(), self.point(side), true).is_none())
            }
            _ if let Declared::Boolean(Some(words)) = &way.declared => {
                cells.iter().any(|cell| words.contains(&lower(cell.as_bytes())))
            }
            _ => true,
        };
        let reads = || {
            let after =
                self.rule(&[Remedy::Type(side, way)]).and_then(|rule| self.read(&rule, side)).unwrap_or_default();
            let is_read = |(value, cell): (&Value, &&str)| match value {
                Value::String(bytes) => **bytes != *cell.as_bytes(),
                other => !matches!(other, Value::Unread(_) | Value::Null),
            };
            after.iter().zip(cells).any(is_read)
        };
        way.declared.reads(&self.spec.types[side])
            && self.spec.declared(side) != Some(&Declared::String)
            && (matches!(*other, Type::Text(_) | Type::String) || other.kind() == way.declared.gives().kind())
            && likely()
            && reads()
    }

    /// The share of the differing cells that are now equal.
    fn share_explained(&self, after: &Sides<Values>) -> f64 {
        let equal =
            |values: &Sides<Values>, at: usize, other: usize| order(&values.source[at], &values.target[other]).is_eq();
        // Two numbers, or two instants, were read well enough: there the value changed, and not its spelling.
        let misread = |at: usize, other: usize| {
            let (source, target) = (&self.before.source[at], &self.before.target[other]);
            discriminant(source) != discriminant(target) || !matches!(source, Value::Number(_) | Value::Instant { .. })
        };
        let (sources, targets) = (0..after.source.len(), 0..after.target.len());
        let (mut explained, mut all, mut any_misread) = (0.0, 0.0, false);
        for at in sources {
            let (mut partners, weight) =
                self.weights.as_ref().map_or((targets.clone(), 1.0), |weights| (at..at + 1, weights[at]));
            if partners.clone().any(|other| equal(&self.before, at, other)) {
                continue;
            }
            all += weight;
            if let Some(other) = partners.find(|&other| equal(after, at, other)) {
                explained += weight;
                any_misread |= misread(at, other);
            }
        }
        if any_misread { explained / all } else { 0.0 }
    }

    /// Whether all of one side's cells were unlike the other side's, and are now like them.
    fn fits(&self, after: &Sides<Values>, remedies: &[Remedy]) -> bool {
        Side::BOTH.into_iter().any(|side| {
            let other = &self.spec.types[side.other()];
            let alike = |values: &Sides<Values>, own: &Value, composed: bool| {
                values[side.other()].iter().any(|value| match (own, value) {
                    (Value::Instant { nanos: a, .. }, Value::Instant { nanos: b, .. }) => a.abs_diff(*b) < NEAR,
                    (Value::String(a), Value::String(b)) if *other == Type::Binary => a.len() == b.len(),
                    (Value::String(_), Value::String(b)) => composed && !b.is_ascii(),
                    (Value::Number(_), Value::Number(_)) => other.kind() == Kind::Number,
                    (Value::Uuid(_), Value::Uuid(_)) => self.shown[side][0].len() != self.shown[side.other()][0].len(),
                    _ => false,
                })
            };
            let composed = matches!(remedies, [Remedy::Compose]);
            let own = remedies
                .iter()
                .all(|remedy| !matches!(remedy, Remedy::Type(of, _) | Remedy::Decimal(of, _) if *of != side));
            own && self.before[side]
                .iter()
                .zip(&after[side])
                .all(|(was, is)| was != is && !alike(&self.before, was, false) && alike(after, is, composed))
        })
    }

    fn point(&self, side: Side) -> u8 {
        self.spec.readings[side].decimal.unwrap_or(b'.')
    }

    fn rule(&self, remedies: &[Remedy]) -> Option<Rule> {
        let mut spec = self.spec.clone();
        remedies.iter().for_each(|remedy| remedy.apply(&mut spec));
        Rule::new(spec).ok()
    }

    fn read(&self, rule: &Rule, side: Side) -> Option<Values> {
        self.stored[side].iter().map(|cell| Some(rule.canonical(side, cell.clone()).ok()?.into_owned())).collect()
    }

    fn read_both(&self, remedies: &[Remedy]) -> Option<Sides<Values>> {
        let rule = self.rule(remedies)?;
        Sides::try_new(|side| self.read(&rule, side).ok_or(())).ok()
    }
}
