//! Pairing the two tables' columns, and giving each pair what the options say of it.

use crate::options::{Options, SchemaMode};
use shardiff_common::error::place;
use shardiff_common::job::{Pair, Pairing};
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_formats::{Advice, Description};
use shardiff_values::names;
use shardiff_values::rule::{Expected, Spec, Step, Tolerance};
use shardiff_values::types::{Field, Kind, Origin, Type};
use shardiff_values::value::time;

pub struct Columns<'a> {
    pub options: &'a Options,
    pub tables: Sides<&'a Description>,
    names: Sides<Vec<&'a str>>,
    /// For each source column, its pair if it has one.
    pub(super) pairs: Vec<Option<Pair>>,
    /// Which columns of each side the comparison and the schema check cover.
    pub covered: Sides<Vec<bool>>,
    pub pairing: Pairing,
    /// The keys, then the other covered pairs.
    pub compared: Vec<Pair>,
}

impl<'a> Columns<'a> {
    pub fn pair(options: &'a Options, tables: Sides<&'a Description>) -> Result<Self> {
        let names = tables.map(|table| names::of(&table.columns));
        let (pairs, covered) = (vec![None; names.source.len()], names.as_ref().map(|names| vec![true; names.len()]));
        let mut columns =
            Self { options, tables, names, pairs, covered, pairing: Pairing::Keyless, compared: Vec::new() };
        columns.join()?;
        let keys = columns.keys()?;
        columns.narrow(&keys)?;
        columns.apply_readings()?;
        columns.apply_rules()?;
        let keys = columns.carry(keys)?;
        columns.apply_expected()?;
        let others = (0..columns.pairs.len()).filter(|at| columns.covered.source[*at] && !keys.contains(at));
        columns.compared = keys.iter().copied().chain(others).filter_map(|at| columns.pairs[at].clone()).collect();
        Ok(columns)
    }

    fn find(&self, side: Side, name: &str, option: &str) -> Result<usize> {
        let found =
            self.position(name, &self.names[side]).map_or_else(|| names::find(name, &self.names[side], side), Ok);
        found.map_err(|error| self.header_hint(self.loose_hint(error, &[name], &self.names[side])).at(option))
    }

    pub fn loose_names(&self) -> bool {
        self.options.comparison.loose_names
    }

    fn position(&self, name: &str, names: &[&str]) -> Option<usize> {
        names::position_as(name, names, self.loose_names())
    }

    /// Offers `--loose-names`, if it would pair some of these names that do not pair now.
    fn loose_hint(&self, error: Error, wanted: &[&str], names: &[&str]) -> Error {
        if self.loose_names() || names::pair_as(wanted, names, true).is_empty() {
            return error;
        }
        let before = error.remedy.as_ref().map_or(String::new(), |hint| format!("{hint}; "));
        error.hint(format!("{before}--loose-names pairs names that differ only in `_`, `-` and spaces"))
    }

    /// The columns of `A,B`. A name may hold a comma, so the whole is tried first.
    fn list<'o>(&self, values: &'o [String]) -> Vec<&'o str> {
        let whole = |value: &str| self.names.any(|names| self.position(value, names).is_some());
        values
            .iter()
            .flat_map(|value| if whole(value) { vec![value.as_str()] } else { value.split(',').collect() })
            .collect()
    }

    /// Parts `[COL=]X`. A name may hold `=`, so the longest that is a column wins.
    fn assignment<'o>(&self, side: Side, text: &'o str, option: &str) -> Result<(Option<usize>, &'o str)> {
        let known = |(at, _): (usize, _)| Some((Some(self.position(&text[..at], &self.names[side])?), &text[at + 1..]));
        match (text.rmatch_indices('=').find_map(known), text.split_once('=')) {
            (Some(found), _) => Ok(found),
            (None, Some((name, value))) => Ok((Some(self.find(side, name, option)?), value)),
            (None, None) => Ok((None, text)),
        }
    }

    fn join(&mut self) -> Result<()> {
        let mut places: Vec<Sides<usize>> = Vec::new();
        for map in &self.options.comparison.maps {
            let (Some(source), target) = self.assignment(Side::Source, map, "--map")? else {
                return Err(Error::input(format!("--map {map} is not SOURCE=TARGET")));
            };
            let target = self.find(Side::Target, target, "--map")?;
            if places.iter().any(|at| (at.source == source) != (at.target == target)) {
                return Err(Error::input(format!("--map {map} names a column that another --map has paired")));
            }
            places.push(Sides { source, target });
        }
        let free = Sides::new(|side| {
            Vec::from_iter((0..self.names[side].len()).filter(|&n| places.iter().all(|at| at[side] != n)))
        });
        let free_names = Sides::new(|side| free[side].iter().map(|&at| self.names[side][at]).collect::<Vec<_>>());
        places.extend(
            names::pair_as(&free_names.source, &free_names.target, self.loose_names())
                .into_iter()
                .map(|at| Sides::new(|side| free[side][at[side]])),
        );
        for at in places {
            let fields = Sides::new(|side| &self.tables[side].columns[at[side]]);
            let spec = Spec::plain(fields.source.ty.clone(), fields.target.ty.clone());
            let spec = Spec { loose_names: self.loose_names(), ..spec };
            self.pairs[at.source] = Some(Pair { name: fields.source.name.clone(), at, spec, masked: false });
        }
        Ok(())
    }

    /// The pair of a source column that an option needs on both sides.
    pub fn on_both(&self, name: &str, option: &str) -> Result<&Pair> {
        self.pairs[self.find(Side::Source, name, option)?].as_ref().ok_or_else(|| {
            let error = names::find(name, &self.lone_names(Side::Target), Side::Target).err();
            let error = error.unwrap_or_else(|| Error::input(format!("the target's `{name}` is ambiguous")));
            let nearest = error.remedy.as_ref().map_or(String::new(), |nearest| format!("{nearest}; "));
            let error = error.hint(format!("{nearest}pair a renamed column with --map {name}=NAME"));
            self.header_hint(self.loose_hint(error, &[name], &self.lone_names(Side::Target))).at(option)
        })
    }

    /// A column that an option needs on one side only. One without a partner is paired with itself.
    pub fn on_side(&self, side: Side, name: &str, option: &str) -> Result<Pair> {
        if let Ok(pair) = self.on_both(name, option) {
            return Ok(pair.clone());
        }
        let at = self.find(side, name, option)?;
        if let Some(pair) = self.pairs.iter().flatten().find(|pair| pair.at[side] == at) {
            return Ok(pair.clone());
        }
        let (Field { name, ty }, input) = (self.tables[side].columns[at].clone(), &self.options.inputs[side]);
        let said = |texts: &'a [String]| {
            let given = general_first(texts).filter_map(|text| self.assignment(side, text, option).ok());
            given.filter(|(column, _)| column.is_none_or(|column| column == at)).last().map(|(_, value)| value)
        };
        let mut spec = Spec::plain(ty.clone(), ty);
        spec.readings[side].declared = said(&input.types).map(str::parse).transpose()?;
        spec.readings[side].zone = said(&input.timezones).map(String::from);
        spec.readings[side].decimal = input.decimal.or(self.tables[side].decimal);
        Ok(Pair { name, at: Sides::new(|_| at), spec, masked: false })
    }

    fn keys(&mut self) -> Result<Vec<usize>> {
        let mut keys = Vec::new();
        for name in self.list(&self.options.comparison.keys) {
            let at = self.on_both(name, "--key")?.at.source;
            self.pairs[at].iter_mut().for_each(|pair| pair.spec.key = true);
            keys.extend((!keys.contains(&at)).then_some(at));
        }
        self.pairing = match keys.len() {
            _ if self.options.comparison.by_position => Pairing::Position,
            0 => Pairing::Keyless,
            count => Pairing::Key(count),
        };
        Ok(keys)
    }

    fn narrow(&mut self, keys: &[usize]) -> Result<()> {
        let comparison = &self.options.comparison;
        if !comparison.columns.is_empty() {
            let named =
                self.list(&comparison.columns).into_iter().map(|name| self.find(Side::Source, name, "--columns"));
            let named = named.collect::<Result<Vec<_>>>()?;
            self.covered = self.names.as_ref().map(|names| vec![false; names.len()]);
            named.iter().chain(keys).for_each(|&at| self.cover(at, true));
        }
        for name in self.list(&comparison.ignore) {
            match (self.find(Side::Source, name, "--ignore"), self.lone_target(name)) {
                (Ok(at), _) if keys.contains(&at) => {
                    return Err(Error::input(format!("--ignore names `{name}`, which is a key"))
                        .hint("take it out of one of the two"));
                }
                (Ok(at), lone) => {
                    self.cover(at, false);
                    lone.into_iter().for_each(|at| self.covered.target[at] = false);
                }
                (Err(_), Some(at)) => self.covered.target[at] = false,
                (Err(error), None) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn cover(&mut self, source: usize, covered: bool) {
        self.covered.source[source] = covered;
        self.pairs[source].iter().for_each(|pair| self.covered.target[pair.at.target] = covered);
    }

    /// The pairs that `[COL=]X` is for, and its X.
    fn targets<'o>(&mut self, text: &'o str, option: &str) -> Result<(Vec<&mut Pair>, bool, &'o str)> {
        let (column, value) = self.assignment(Side::Source, text, option)?;
        let pairs = self.pairs.iter_mut().flatten().filter(|pair| column.is_none_or(|at| pair.at.source == at));
        Ok((pairs.collect(), column.is_some(), value))
    }

    fn apply_readings(&mut self) -> Result<()> {
        for side in Side::BOTH {
            let (input, decimal) = (&self.options.inputs[side], self.tables[side].decimal);
            let decimal = input.decimal.or(decimal).filter(|point| *point != b'.');
            for text in &input.types {
                let (pairs, true, name) = self.targets(text, "--type")? else {
                    return Err(Error::input(format!("--type {text} is not COL=TYPE")));
                };
                let declared = Some(name.parse().map_err(|error: Error| error.at("--type"))?);
                pairs.into_iter().for_each(|pair| pair.spec.readings[side].declared = declared.clone());
            }
            let in_csv = |pair: &&mut Pair| pair.spec.types[side] == Type::Text(Origin::Csv);
            self.pairs
                .iter_mut()
                .flatten()
                .filter(in_csv)
                .for_each(|pair| pair.spec.readings[side].dialect = input.dialect);
            let is_text = |pair: &&mut Pair| {
                let (stored, declared) = (pair.spec.types[side].kind(), pair.spec.declared(side));
                stored == Kind::Text || declared.is_some_and(|declared| declared.gives() == Type::Numeric)
            };
            self.pairs.iter_mut().flatten().filter(is_text).for_each(|pair| pair.spec.readings[side].decimal = decimal);
            for text in general_first(&input.timezones) {
                let (pairs, _, zone) = self.targets(text, "--timezone")?;
                time::named_zone(zone).map_err(|error| error.at("--timezone"))?;
                let holds_times = |pair: &&mut Pair| {
                    Side::BOTH.iter().all(|&side| {
                        let spec = &pair.spec;
                        !matches!(spec.types[side].kind(), Kind::Number | Kind::Boolean)
                            || spec.declared(side).is_some()
                    })
                };
                pairs
                    .into_iter()
                    .filter(holds_times)
                    .for_each(|pair| pair.spec.readings[side].zone = Some(zone.into()));
            }
            self.check_zones(side)?;
        }
        Ok(())
    }

    /// Rules see a column's one type, so they cannot tell which of its parts had no zone.
    fn check_zones(&self, side: Side) -> Result<()> {
        let table = self.tables[side];
        let comparison = &self.options.comparison;
        let is_filtered = !comparison.filters.is_empty() || !comparison.side_filters[side].is_empty();
        let is_read = |pair: &&Pair| self.covered.source[pair.at.source] || is_filtered;
        let moves = |pair: &&Pair| pair.spec.readings[side].zone.as_ref().is_some_and(|zone| zone != "UTC");
        let mut moved = self.pairs.iter().flatten().filter(is_read).filter(moves);
        match moved.find(|pair| table.partly_zoned.contains(&table.columns[pair.at[side]].name)) {
            None => Ok(()),
            Some(Pair { name, .. }) => Err(Error::input(
                place(&table.record.location)
                    + format!(
                        ": `{name}` has a zone in some parts and none in others, so --timezone cannot apply to it"
                    ),
            )
            .hint("compare the two sorts of parts separately, or name the other columns as --timezone COL=ZONE")),
        }
    }

    fn apply_rules(&mut self) -> Result<()> {
        let comparison = &self.options.comparison;
        for text in &comparison.normalize {
            let (pairs, _, steps) = self.targets(text, "--normalize")?;
            let steps = steps
                .split(',')
                .map(str::parse)
                .collect::<Result<Vec<Step>>>()
                .map_err(|error| error.at("--normalize"))?;
            pairs.into_iter().for_each(|pair| pair.spec.steps.extend(&steps));
        }
        for (option, texts) in
            [("--tolerance", &comparison.tolerances), ("--rel-tolerance", &comparison.rel_tolerances)]
        {
            for text in general_first(texts) {
                let (pairs, named, amount) = self.targets(text, option)?;
                let set = |tolerance: &mut Tolerance| {
                    let set = if option == "--tolerance" {
                        tolerance.set_absolute(amount)
                    } else {
                        tolerance.set_relative(amount)
                    };
                    set.map_err(|error| error.at(option))
                };
                set(&mut Default::default())?;
                for pair in pairs {
                    if !pair.spec.key {
                        set(&mut pair.spec.tolerance)?;
                    }
                    if named {
                        check_tolerance(pair).map_err(|error| error.at(format_args!("{option} {text}")))?;
                    }
                }
            }
        }
        for name in self.list(&comparison.masks) {
            match self.find(Side::Source, name, "--mask") {
                Ok(at) => self.pairs[at].iter_mut().for_each(|pair| pair.masked = true),
                Err(error) => drop(self.lone_target(name).ok_or(error)?),
            }
        }
        Ok(())
    }

    fn apply_expected(&mut self) -> Result<()> {
        for text in &self.options.comparison.expect {
            let (Some(at), op) = self.assignment(Side::Source, text, "--expect")? else {
                let op = text.split('{').next().unwrap_or_default();
                return Err(Error::input(format!("--expect {op} is not COL=OP")));
            };
            let name = self.on_both(self.names.source[at], "--expect")?.name.clone();
            let step: Expected = op.parse().map_err(|error: Error| error.at(format_args!("--expect for `{name}`")))?;
            self.pairs[at].iter_mut().for_each(|pair| pair.spec.expected.push(step.clone()));
        }
        self.pairs.iter().flatten().try_for_each(|Pair { name, spec, .. }| {
            spec.check_expected().map_err(|error| error.at(format_args!("--expect for `{name}`")))
        })
    }

    /// A verdict of "same" must rest on some compared value.
    pub fn require_something_to_compare(&self) -> Result<()> {
        let lone = Sides::new(|side| self.lone(side).filter(|(at, _)| self.covered[side][*at]).count());
        let values = || self.compared.iter().filter(|pair| !pair.spec.key);
        let no_value =
            !values().any(|pair| share_a_value(&pair.spec.types.source, &pair.spec.types.target, self.loose_names()));
        let unpaired = lone.any(|lone| *lone > 0) || values().next().is_some();
        let message = if self.pairs.iter().all(Option::is_none) {
            "the tables share no column"
        } else if self.compared.is_empty() {
            return Err(Error::input("--columns and --ignore leave no shared column to compare"));
        } else if no_value && unpaired && self.options.comparison.schema == SchemaMode::Common {
            "the tables share no column or struct field but the key, so --schema common would compare no value"
        } else {
            return Ok(());
        };
        let hint = "see both sides' names with `shardiff schema`, and pair renamed columns with --map";
        let lone = Sides::new(|side| self.lone_names(side));
        Err(self.header_hint(self.loose_hint(Error::input(message).hint(hint), &lone.source, &lone.target)))
    }

    /// When no name pairs, the likeliest reason is a first row that was taken for a header.
    fn header_hint(&self, error: Error) -> Error {
        let assumed = Side::BOTH.into_iter().filter(|&side| self.tables[side].assumed_header);
        let options: Vec<_> = assumed.map(|side| format!("--{side}-no-header")).collect();
        if self.pairs.iter().any(Option::is_some) {
            return error;
        }
        let before = error.remedy.as_ref().map_or(String::new(), |hint| format!("{hint}; "));
        let error = match options.is_empty() {
            true => error,
            false => error.hint(format!("{before}if a file has no header, add {}", options.join(" or "))),
        };
        Side::BOTH
            .into_iter()
            .rev()
            .fold(error, |error, side| Advice::add(self.tables[side].advice.as_ref(), side, error))
    }

    /// A side's columns that have no partner.
    pub fn lone(&self, side: Side) -> impl Iterator<Item = (usize, &'a Field)> + use<'a> {
        let mut paired = vec![false; self.names[side].len()];
        self.pairs.iter().flatten().for_each(|pair| paired[pair.at[side]] = true);
        self.tables[side].columns.iter().enumerate().filter(move |(at, _)| !paired[*at])
    }

    fn lone_names(&self, side: Side) -> Vec<&str> {
        self.lone(side).map(|(_, field)| field.name.as_str()).collect()
    }

    fn lone_target(&self, name: &str) -> Option<usize> {
        self.lone(Side::Target).nth(self.position(name, &self.lone_names(Side::Target))?).map(|(at, _)| at)
    }

    pub fn partner(&self, source: usize) -> Option<&Pair> {
        self.pairs[source].as_ref()
    }
}

/// Two structs do only if some field is in both.
fn share_a_value(source: &Type, target: &Type, loose: bool) -> bool {
    match (source, target) {
        (Type::List(a), Type::List(b)) => share_a_value(a, b, loose),
        (Type::Struct(a), Type::Struct(b)) => {
            names::pair_fields(a, b, loose).iter().any(|at| share_a_value(&a[at.source].ty, &b[at.target].ty, loose))
        }
        _ => true,
    }
}

/// What is said of one column overrides what is said of all, in whichever order they were given.
fn general_first(texts: &[String]) -> impl Iterator<Item = &String> {
    texts.iter().filter(|text| !text.contains('=')).chain(texts.iter().filter(|text| text.contains('=')))
}

/// A tolerance that names a column and cannot apply to it is a mistake, and should not pass in silence.
fn check_tolerance(pair: &Pair) -> Result<()> {
    let (name, tolerance) = (&pair.name, &pair.spec.tolerance);
    let has = |kinds: &[Kind]| Side::BOTH.iter().any(|&side| kinds.contains(&pair.spec.effective(side).kind()));
    let for_numbers = tolerance.absolute.is_some() || tolerance.relative.is_some();
    if pair.spec.key {
        Err(Error::input(format!("`{name}` is a key, and keys take no tolerance")).hint("round a key with --normalize"))
    } else if has(&[Kind::Instant, Kind::Time, Kind::Duration]) && tolerance.nanos.is_none() {
        Err(Error::input(format!("`{name}` holds times")).hint(format!("give --tolerance a unit, as in {name}=1ms")))
    } else if has(&[Kind::Number]) && !for_numbers {
        Err(Error::input(format!("`{name}` holds numbers")).hint("leave the unit out"))
    } else {
        Ok(())
    }
}
