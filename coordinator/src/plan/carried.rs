//! A fingerprint's options, carried over to the other side. Its hashes cannot be made again, so an option that would
//! have changed them is refused.

use super::columns::Columns;
use crate::options::Comparison;
use shardiff_common::error::{Sentence, place, words};
use shardiff_common::fingerprint::Header;
use shardiff_common::job::{Pair, Pairing};
use shardiff_common::{Error, Result, Side};
use shardiff_values::filter::Expr;
use shardiff_values::fingerprint::Column;
use shardiff_values::names;
use shardiff_values::rule::{Declared, SideOptions};
use std::collections::BTreeSet;

const AGAIN: &str = "leave the option out, or make the fingerprint again with it";

impl<'a> Columns<'a> {
    /// The sides that are fingerprints.
    pub fn fingerprints(&self) -> impl Iterator<Item = (Side, &'a Header)> + use<'a> {
        let tables = self.tables;
        Side::BOTH.into_iter().filter_map(move |side| Some((side, &tables[side].fingerprint.as_ref()?.header)))
    }

    pub(super) fn fingerprint(&self, side: Side) -> Sentence {
        words("the fingerprint ") + place(&self.tables[side].record.location)
    }

    /// Takes the source's key columns as they were typed, and returns them as the fingerprints have them.
    pub(super) fn carry(&mut self, mut keys: Vec<usize>) -> Result<Vec<usize>> {
        for (nth, (side, header)) in self.fingerprints().enumerate() {
            refuse_options(&self.options.comparison)?;
            self.check_origin(side, header)?;
            // What the first fingerprint has settled, the second must agree with.
            let rival = (nth > 0).then(|| self.fingerprint(side.other()));
            let partners = self.partners(side);
            keys = self.carry_key(side, header, &partners, keys, &rival)?;
            self.carry_columns(side, header, &partners, &rival)?;
            self.check_filters(side, header, &rival)?;
        }
        Ok(keys)
    }

    /// For each of a side's columns, the source's place of its pair.
    fn partners(&self, side: Side) -> Vec<Option<usize>> {
        let mut partners = vec![None; self.tables[side].columns.len()];
        self.pairs.iter().flatten().for_each(|pair| partners[pair.at[side]] = Some(pair.at.source));
        partners
    }

    fn missing(&self, side: Side, at: usize) -> Error {
        let (name, other) = (&self.tables[side].columns[at].name, side.other());
        let message = self.fingerprint(side) + format!(" covers `{name}`, and the {other} has no such column");
        Error::input(message).hint(format!(
            "pair a renamed column with --map SOURCE=TARGET or --loose-names, or make the fingerprint again with \
             --ignore {}",
            crate::shell_quote(name)
        ))
    }

    fn conflict(&self, side: Side, option: &str, made: String, rival: &Option<Sentence>) -> Error {
        let made = self.fingerprint(side) + format!(" was made {made}");
        match rival {
            Some(rival) => Error::input(made + ", and " + rival.clone() + " was not")
                .hint(format!("make both with the same {option}")),
            None => Error::input(words(format!("{option} conflicts: ")) + made).hint(AGAIN),
        }
    }

    /// A fingerprint stands for what it was made of, and no option can choose another table in its place. One that is
    /// given for both sides is meant for the other.
    fn check_origin(&self, side: Side, header: &Header) -> Result<()> {
        let (own, other) = (&self.options.inputs[side], &self.options.inputs[side.other()]);
        let choices = [
            ("table", &own.table, &other.table, &header.table),
            ("query", &own.query, &other.query, &header.query),
            ("version", &own.version, &other.version, &header.version),
        ];
        match choices.into_iter().find(|(_, own, other, made)| own.is_some() && own != other && own != made) {
            Some((name, ..)) => {
                Err(self.conflict(side, &format!("--{side}-{name}"), format!("without that {name}"), &None))
            }
            None => Ok(()),
        }
    }

    fn carry_key(
        &mut self,
        side: Side,
        header: &Header,
        partners: &[Option<usize>],
        given: Vec<usize>,
        rival: &Option<Sentence>,
    ) -> Result<Vec<usize>> {
        let keys = header.key.iter().map(|&at| partners[at].ok_or_else(|| self.missing(side, at)));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        if BTreeSet::from_iter(&keys) != BTreeSet::from_iter(&given) && (rival.is_some() || !given.is_empty()) {
            let names: Vec<_> = header.key.iter().map(|&at| &header.columns[at].field.name).collect();
            let made =
                if keys.is_empty() { "with no key".into() } else { format!("with the key {}", super::some_of(&names)) };
            return Err(self.conflict(side, "--key", made, rival));
        }
        for &at in &keys {
            self.pairs[at].iter_mut().for_each(|pair| pair.spec.key = true);
            // `--columns` always includes the key.
            if !self.options.comparison.columns.is_empty() {
                self.cover(at, true);
            }
        }
        self.pairing = if keys.is_empty() { Pairing::Keyless } else { Pairing::Key(keys.len()) };
        Ok(if given.is_empty() { keys } else { given })
    }

    fn carry_columns(
        &mut self,
        side: Side,
        header: &Header,
        partners: &[Option<usize>],
        rival: &Option<Sentence>,
    ) -> Result<()> {
        let (comparison, hashed) = (&self.options.comparison, BTreeSet::from_iter(&header.hashed));
        for (at, (column, partner)) in header.columns.iter().zip(partners).enumerate() {
            let (name, is_hashed) = (&column.field.name, hashed.contains(&at));
            let is_chosen = !comparison.columns.is_empty() || (rival.is_some() && partner.is_some());
            if is_hashed != self.covered[side][at] && (is_hashed || is_chosen) {
                let made = format!("{} `{name}`", if is_hashed { "with" } else { "without" });
                return Err(self.conflict(side, "--columns or --ignore", made, rival));
            }
            let Some(source) = *partner else {
                self.covered[side][at] = false;
                if is_hashed {
                    return Err(self.missing(side, at));
                }
                continue;
            };
            self.cover(source, is_hashed);
            let Some(mut pair) = self.pairs[source].take() else { continue };
            if is_hashed && pair.spec.steps != column.steps && (rival.is_some() || !pair.spec.steps.is_empty()) {
                let how = if column.steps.is_empty() { "without normalizing" } else { "with other steps for" };
                return Err(self.conflict(side, "--normalize", format!("{how} `{name}`"), rival));
            }
            pair.spec.readings[side] = self.reading(side, &pair, column, is_hashed)?;
            pair.spec.steps = column.steps.clone();
            self.pairs[source] = Some(pair);
        }
        // The other side's own columns are beyond a fingerprint's `--columns`, as they would be beyond a diff's.
        if header.chosen && self.tables[side.other()].fingerprint.is_none() {
            self.lone(side.other()).for_each(|(at, _)| self.covered[side.other()][at] = false);
        }
        Ok(())
    }

    /// A fingerprint was read with its own options. One that is given for both sides is meant for the other.
    fn reading(&self, side: Side, pair: &Pair, column: &Column, is_hashed: bool) -> Result<SideOptions> {
        let (mut kept, typed, inputs) = (column.reading.clone(), &pair.spec.readings[side], &self.options.inputs);
        // Its numbers were hashed by value. Whether that is what `number` gives is for the fit to say.
        if kept.declared.is_none() && typed.declared == Some(Declared::Number) && pair.spec.declared(side).is_some() {
            kept.declared = Some(Declared::Number);
        }
        let is_own = |own: &[String], other: &[String]| is_hashed && own.iter().any(|text| !other.contains(text));
        let other = &pair.spec.readings[side.other()];
        let types =
            pair.spec.declared(side).is_some() && typed.declared != kept.declared && typed.declared != other.declared;
        let zones = typed.zone.is_some() && typed.zone != kept.zone && typed.zone != other.zone;
        let option = match () {
            _ if types && is_own(&inputs[side].types, &inputs[side.other()].types) => "type",
            _ if zones && is_own(&inputs[side].timezones, &inputs[side.other()].timezones) => "timezone",
            _ => return Ok(kept),
        };
        Err(self.conflict(side, &format!("--{side}-{option}"), format!("with `{}` read otherwise", pair.name), &None))
    }

    /// The pair of a column that a fingerprint's own condition names.
    pub(super) fn carried(&self, side: Side, header: &Header, name: &str) -> Result<&Pair> {
        let own: Vec<_> = header.columns.iter().map(|column| column.field.name.as_str()).collect();
        let at = names::find(name, &own, "fingerprint")?;
        self.pairs.iter().flatten().find(|pair| pair.at[side] == at).ok_or_else(|| self.missing(side, at))
    }

    /// Conditions are the same if they parse to the same tests of the same columns.
    fn check_filters(&self, side: Side, header: &Header, rival: &Option<Sentence>) -> Result<()> {
        let parsed = |texts: &[String], whose: Option<(Side, &Header)>| {
            let mut column = |name: &str| {
                let pair = whose.map_or_else(|| self.on_both(name, "--where"), |(of, it)| self.carried(of, it, name));
                pair.map(|pair| pair.at.source)
            };
            Vec::from_iter(texts.iter().map(|text| Expr::parse(text, "--where", &mut column).ok()))
        };
        let (comparison, own) = (&self.options.comparison, parsed(&header.filters, Some((side, header))));
        let within = |some: &[Option<Expr>], all: &[Option<Expr>]| some.iter().all(|test| all.contains(test));
        let made = || if own.is_empty() { "with no condition" } else { "with a condition of its own" }.to_owned();
        for (option, texts) in
            [("--where".into(), &comparison.filters), (format!("--{side}-where"), &comparison.side_filters[side])]
        {
            if !within(&parsed(texts, None), &own) {
                return Err(self.conflict(side, &option, made(), &None));
            }
        }
        match self.fingerprints().next().filter(|_| rival.is_some()).map(|first| parsed(&first.1.filters, Some(first)))
        {
            Some(first) if !within(&first, &own) || !within(&own, &first) => {
                Err(self.conflict(side, "--where", made(), rival))
            }
            _ => Ok(()),
        }
    }
}

/// These need both sides' values, or rows in their order.
fn refuse_options(comparison: &Comparison) -> Result<()> {
    const ROUND: &str = "hashes cannot be near each other: make the fingerprint with --normalize round:N instead";
    const TABLES: &str = "leave it out, or compare the tables themselves";
    let given = [
        ("--tolerance", !comparison.tolerances.is_empty(), ROUND),
        ("--rel-tolerance", !comparison.rel_tolerances.is_empty(), ROUND),
        ("--max-diffs", comparison.max_diffs.is_some(), TABLES),
        ("--expect", !comparison.expect.is_empty(), TABLES),
        ("--by-position", comparison.by_position, TABLES),
        ("--keys-from", comparison.keys_from.is_some(), TABLES),
        ("--accept", comparison.accept.is_some(), TABLES),
        ("--settle", comparison.settle.is_some(), TABLES),
        ("--repair", comparison.repair, TABLES),
    ];
    match given.into_iter().find(|(_, given, _)| *given) {
        Some((option, _, hint)) => Err(Error::input(format!("{option} cannot be used with a fingerprint")).hint(hint)),
        None => Ok(()),
    }
}
