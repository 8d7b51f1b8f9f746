//! Which tables are compared with which. They pair as columns do.

use crate::plan::some_of;
use shardiff_common::error::place;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_databases::Kind;
use shardiff_storage::{glob_matcher, redact};
use shardiff_tables::Member;
use shardiff_values::names;

/// What the user said of the tables' names.
#[derive(Default)]
pub struct Choice<'a> {
    pub skip: &'a [String],
    pub only: &'a [String],
    pub sections: Vec<Section<'a>>,
    pub loose_names: bool,
}

/// A table that has settings of its own.
pub struct Section<'a> {
    pub name: &'a str,
    pub target: Option<&'a str>,
    /// Where it is written, for an error.
    pub place: &'a str,
}

pub struct Pair {
    pub members: Sides<Member>,
    /// Its place among the choice's sections.
    pub section: Option<usize>,
}

#[derive(Default)]
pub struct Pairs {
    /// In the order of the source's members.
    pub compared: Vec<Pair>,
    pub lone: Sides<Vec<Member>>,
    /// A pair's source first.
    pub skipped: Vec<Vec<(Side, Member)>>,
    pub notes: Vec<Note>,
}

/// A table, on one side or on both.
#[derive(Clone, Copy, Default)]
struct Row {
    at: Sides<Option<usize>>,
    section: Option<usize>,
}

impl Pairs {
    pub fn new(members: Sides<&[Member]>, choice: &Choice) -> Result<Self> {
        let names = members.map(|members| Vec::from_iter(members.iter().map(|member| member.name.as_str())));
        let (mut pairs, mut views) = (Self::default(), Vec::new());
        let (skip, only) = (patterns("skip", choice.skip, &names)?, patterns("only", choice.only, &names)?);
        let any = |patterns: &[Pattern], name: &str| patterns.iter().any(|pattern| (pattern.takes)(name));
        let is_left_out = |names: &[&str]| {
            names.iter().any(|name| any(&skip, name)) || !(only.is_empty() || names.iter().any(|name| any(&only, name)))
        };
        for Pattern { text, .. } in
            only.iter().filter(|it| !names.any(|names| names.iter().any(|name| (it.takes)(name))))
        {
            pairs.notes.push(Note::warning("only_unused", None, format!("--only {text} matches no table")));
        }
        for Row { at, section } in rows(&names, choice, &|name| is_left_out(&[name]))? {
            let found = Side::BOTH.into_iter().filter_map(|side| Some((side, members[side][at[side]?].clone())));
            let found: Vec<_> = found.collect();
            // A table that the user paired goes by the source's name alone.
            let is_renamed = section.is_some_and(|section| choice.sections[section].target.is_some());
            let known =
                Vec::from_iter(found.iter().take(if is_renamed { 1 } else { 2 }).map(|(_, it)| it.name.as_str()));
            let is_asked_for = section.is_some() || only.iter().any(|pattern| known.contains(&pattern.text));
            if found.iter().all(|(_, member)| member.kind != Kind::Table) && !is_asked_for {
                let view = found.iter().find(|(_, member)| member.kind == Kind::View && !is_left_out(&known));
                views.extend(view.map(|(_, member)| member.name.clone()));
                continue;
            } else if is_left_out(&known) {
                pairs.skipped.push(found);
                continue;
            }
            found.iter().try_for_each(|(side, member)| refuse_twins(members[*side], member))?;
            match (at.source, at.target) {
                (Some(source), Some(target)) => {
                    let members =
                        Sides { source: members.source[source].clone(), target: members.target[target].clone() };
                    pairs.compared.push(Pair { members, section });
                }
                _ => found.into_iter().for_each(|(side, member)| pairs.lone[side].push(member)),
            }
        }
        if pairs.compared.is_empty() && pairs.lone.all(Vec::is_empty) {
            return Err(match pairs.skipped.is_empty() {
                _ if !views.is_empty() => {
                    Error::input(format!("the suite has no table, only views: {}", some_of(&views)))
                        .hint("name each one to compare in --only, or give it a section")
                }
                true => Error::input("the suite has no table: neither side has one")
                    .hint("check both sides and --namespace"),
                false => Error::input("the suite has no table: --skip and --only leave every one out"),
            });
        }
        if !views.is_empty() {
            let text = format!(
                "a view or a foreign table is compared only if --only or a section names it, so these were not: {}",
                some_of(&views)
            );
            pairs.notes.push(Note::new("views_passed_over", None, text));
        }
        Ok(pairs)
    }
}

/// Every table once: the source's in their order, and then those of the target alone.
fn rows(names: &Sides<Vec<&str>>, choice: &Choice, is_left_out: &dyn Fn(&str) -> bool) -> Result<Vec<Row>> {
    let position = |side: Side, name: &str| names::position_as(name, &names[side], choice.loose_names);
    let absent = |side: Side, name: &str| {
        names::nearest(Error::input(format!("the {side} has no table `{name}`")), name, &names[side])
    };
    let mut rows = Vec::from_iter(
        (0..names.source.len()).map(|at| Row { at: Sides { source: Some(at), target: None }, section: None }),
    );
    let (mut taken, mut of_target) = (vec![false; names.target.len()], vec![None; names.target.len()]);
    for (number, &Section { name, target, place }) in choice.sections.iter().enumerate() {
        let Some(source) = position(Side::Source, name) else {
            let at = position(Side::Target, name).filter(|_| target.is_none());
            of_target[at.ok_or_else(|| absent(Side::Source, name).at(place))?] = Some(number);
            continue;
        };
        if rows[source].section.replace(number).is_some() {
            return Err(Error::input(format!("the table `{}` has another section", names.source[source])).at(place));
        }
        match target.map(|target| (target, position(Side::Target, target))) {
            Some((target, Some(at))) if taken[at] => {
                return Err(Error::input(format!("`{target}` is the target of another table")).at(place));
            }
            Some((_, Some(at))) => (rows[source].at.target, taken[at]) = (Some(at), true),
            Some((target, None)) if !is_left_out(names.source[source]) => {
                return Err(absent(Side::Target, target).at(place));
            }
            _ => {}
        }
    }
    let free = Sides {
        source: Vec::from_iter((0..rows.len()).filter(|&at| rows[at].at.target.is_none())),
        target: Vec::from_iter((0..taken.len()).filter(|&at| !taken[at])),
    };
    let free_names = Sides::new(|side| Vec::from_iter(free[side].iter().map(|&at| names[side][at])));
    for at in names::pair_as(&free_names.source, &free_names.target, choice.loose_names) {
        let target = free.target[at.target];
        (rows[free.source[at.source]].at.target, taken[target]) = (Some(target), true);
    }
    for (at, section) in of_target.into_iter().enumerate() {
        match section.map(|section| &choice.sections[section]) {
            Some(Section { name, place, .. }) if taken[at] => {
                let error = Error::input(format!("`{name}` is the target's name for a table"));
                return Err(error.hint("a section goes by the source's name").at(place));
            }
            _ if taken[at] => {}
            _ => rows.push(Row { at: Sides { source: None, target: Some(at) }, section }),
        }
    }
    Ok(rows)
}

/// `members` are in the order of their names.
fn refuse_twins(members: &[Member], member: &Member) -> Result<()> {
    match &members[members.partition_point(|other| other.name < member.name)..] {
        [one, other, ..] if other.name == member.name => {
            let both = place(redact(&one.location)) + " and " + place(redact(&other.location));
            Err(Error::input(both + format!(" are both the table `{}`", member.name))
                .hint("move or rename one of them"))
        }
        _ => Ok(()),
    }
}

struct Pattern<'a> {
    text: &'a str,
    takes: Box<dyn Fn(&str) -> bool + 'a>,
}

/// A table's exact name stands for that table. Anything else is a list of globs, in any letter case.
fn patterns<'a>(option: &str, texts: &'a [String], names: &Sides<Vec<&str>>) -> Result<Vec<Pattern<'a>>> {
    let is_name = |text: &str| names.any(|names| names.contains(&text));
    let parts = texts.iter().flat_map(|text| match is_name(text) || text.contains('{') {
        true => vec![text.as_str()],
        false => text.split(',').map(str::trim).collect(),
    });
    let pattern = |text: &'a str| {
        if is_name(text) {
            return Ok(Pattern { text, takes: Box::new(move |name| name == text) });
        }
        let glob = glob_matcher(&text.to_lowercase())
            .map_err(|why| Error::input(format!("--{option} {text} is not a valid pattern: {why}")))?;
        Ok(Pattern { text, takes: Box::new(move |name| glob.is_match(&name.to_lowercase())) })
    };
    parts.map(pattern).collect()
}
