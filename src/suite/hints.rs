//! The tables' hints as lines for the suite file. Each line takes the place of the one of its name, if there is one.

use super::fit::Columns;
use super::plan::Table;
use super::{Request, file};
use crate::args::settings::{Definition, Setting, Settings};
use shardiff_common::report::Report;
use shardiff_common::suite::SuiteHint;
use shardiff_common::{Result, Side, Sides};
use shardiff_coordinator::Mask;
use shardiff_tables::Member;
use shardiff_values::names;

/// How alike two lone tables' names must be to be offered as one renamed table.
const ALIKE: f64 = 0.85;

/// One hint's option: its name, and its values.
type Offer = (&'static str, Vec<String>);

/// The options in what a hint gives to a shell.
fn offers(option: &str) -> Vec<Offer> {
    let (mut words, mut offers) = (shlex::split(option).unwrap_or_default().into_iter(), Vec::<Offer>::new());
    while let Some(word) = words.next() {
        let (name, value) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value.to_owned())));
        let Some(known) = name.strip_prefix("--").and_then(Definition::of) else { return Vec::new() };
        let value = if known.is_flag() { Some(String::new()) } else { value.or_else(|| words.next()) };
        match offers.last_mut() {
            Some((last, values)) if *last == known.name() => values.extend(value),
            _ => offers.push((known.name(), Vec::from_iter(value))),
        }
    }
    offers
}

/// `results` are those of `tables`.
pub fn hints(request: &Request, tables: &[Table], results: &[Result<Report>]) -> Vec<SuiteHint> {
    let offered = |result: &Result<Report>| {
        let hints = result.iter().flat_map(|report| &report.hints);
        let each = hints
            .flat_map(|hint| hint.option.iter().flat_map(|option| offers(option)).map(|offer| (offer, &hint.text)));
        each.map(|(offer, text)| (offer, text.clone())).collect::<Vec<_>>()
    };
    let offered: Vec<_> = results.iter().map(offered).collect();
    let has = |table: usize, offer: &Offer| offered[table].iter().any(|(own, _)| own == offer);
    // As a default it reaches every table with its columns, and must accept nothing that was not seen there.
    let is_common = |offer: &Offer| {
        let reaches = |table: &Table| {
            let lacks = |survey, known| Columns::new(survey, &table.fitted.settings).lacks(known, &offer.1);
            !table.survey.as_ref().ok().zip(Definition::of(offer.0)).is_some_and(|(survey, known)| lacks(survey, known))
        };
        let replaces = offer.0 == "key" && request.defaults.has("key");
        let fits = |at: usize| if has(at, offer) { !tables[at].own.has(offer.0) } else { !reaches(&tables[at]) };
        !replaces && (0..tables.len()).filter(|&at| has(at, offer)).count() > 1 && (0..tables.len()).all(fits)
    };
    let (mut common, mut seen) = (Vec::<&(Offer, String)>::new(), std::collections::HashSet::new());
    for hint in offered.iter().flatten().filter(|(offer, _)| seen.insert(offer) && is_common(offer)) {
        // There is one default key.
        if hint.0.0 != "key" || common.iter().all(|(offer, _)| offer.0 != "key") {
            common.push(hint);
        }
    }
    let (mask, name) = (request.mask(), |at: usize| tables[at].members.source.name.clone());
    let sharing = (0..tables.len()).filter(|&at| common.iter().any(|(offer, _)| has(at, offer))).map(name).collect();
    let own = offered.iter().enumerate().map(|(at, offered)| {
        let rest = Vec::from_iter(offered.iter().filter(|(offer, _)| common.iter().all(|(shared, _)| shared != offer)));
        section(file::header(&name(at)), vec![name(at)], &tables[at].own, &rest, &mask)
    });
    [section("[defaults]".into(), sharing, &request.defaults, &common, &mask)]
        .into_iter()
        .chain(own)
        .flatten()
        .collect()
}

/// Pairs the lone tables each of which is more like the other than any else.
pub fn renames(lone: &Sides<Vec<Member>>) -> Vec<SuiteHint> {
    let nearest = |name: &str, side: Side| {
        let all = lone[side].iter().map(|other| (names::likeness(name, &other.name), &other.name));
        all.filter(|(likeness, _)| *likeness >= ALIKE).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
    };
    let hint = |Member { name, .. }: &Member| {
        let target = nearest(name, Side::Target).filter(|target| nearest(target, Side::Source) == Some(name))?;
        Some(SuiteHint {
            text: format!("`{name}` may have been renamed."),
            tables: vec![name.clone()],
            lines: vec![file::header(name), format!("target = {}", file::quoted(target))],
        })
    };
    lone.source.iter().filter_map(hint).collect()
}

fn section(
    header: String,
    tables: Vec<String>,
    before: &Settings,
    hints: &[&(Offer, String)],
    mask: &Mask,
) -> Option<SuiteHint> {
    let mut after = Settings::default();
    for ((name, values), _) in hints {
        let known = Definition::of(name)?;
        let earlier = if after.has(name) { after.get(name) } else { before.get(name) };
        let mut all = if known.repeats() && *name != "key" { earlier.to_vec() } else { Vec::new() };
        all.extend(values.iter().filter(|value| !all.contains(value)).cloned().collect::<Vec<_>>());
        after.insert(known, Setting { values: all, listed: true });
    }
    let line = |(known, values): (Definition, &[String])| {
        file::line(known, &Vec::from_iter(values.iter().map(|value| mask.option(known.name(), value))))
    };
    let mut texts = Vec::from_iter(hints.iter().map(|(_, text)| text.as_str()));
    texts.dedup();
    let lines = [header].into_iter().chain(after.iter().map(line)).collect();
    (!hints.is_empty()).then(|| SuiteHint { text: texts.join(" "), tables, lines })
}
