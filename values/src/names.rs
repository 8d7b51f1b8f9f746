//! How names pair: exactly, else ignoring case and outer spaces where that is unambiguous. `--loose-names` then
//! ignores `_`, `-` and all spaces.

use crate::types::Field;
use crate::{Error, Result, Sides};
use std::collections::HashMap;

fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

fn squeezed(name: &str) -> String {
    name.to_lowercase().replace(|c: char| c == '_' || c == '-' || c.is_whitespace(), "")
}

/// The places of the names that pair, in the source's order.
pub fn pair(source: &[impl AsRef<str>], target: &[impl AsRef<str>]) -> Vec<Sides<usize>> {
    pair_as(source, target, false)
}

/// Like [`pair`], and if `loose`, as `--loose-names` goes on to pair the rest.
pub fn pair_as(source: &[impl AsRef<str>], target: &[impl AsRef<str>], loose: bool) -> Vec<Sides<usize>> {
    let exact: HashMap<_, _> = target.iter().map(AsRef::as_ref).zip(0..).collect();
    let mut partners: Vec<Option<usize>> = source.iter().map(|name| exact.get(name.as_ref()).copied()).collect();
    for form in &[folded, squeezed][..1 + usize::from(loose)] {
        let mut taken = vec![false; target.len()];
        partners.iter().flatten().for_each(|&at| taken[at] = true);
        let mut alike: HashMap<String, Sides<Vec<usize>>> = HashMap::new();
        for at in (0..source.len()).filter(|&at| partners[at].is_none()) {
            alike.entry(form(source[at].as_ref())).or_default().source.push(at);
        }
        for at in (0..target.len()).filter(|&at| !taken[at]) {
            alike.entry(form(target[at].as_ref())).or_default().target.push(at);
        }
        for places in alike.values() {
            if let ([source], [target]) = (&places.source[..], &places.target[..]) {
                partners[*source] = Some(*target);
            }
        }
    }
    partners.into_iter().enumerate().filter_map(|(source, target)| Some(Sides { source, target: target? })).collect()
}

pub fn of(fields: &[Field]) -> Vec<&str> {
    fields.iter().map(|field| field.name.as_str()).collect()
}

pub fn pair_fields(source: &[Field], target: &[Field], loose: bool) -> Vec<Sides<usize>> {
    pair_as(&of(source), &of(target), loose)
}

/// The place of the one name that pairs with `wanted`.
pub fn position(wanted: &str, names: &[&str]) -> Option<usize> {
    position_as(wanted, names, false)
}

/// Like [`position`], and if `loose`, under `--loose-names`.
pub fn position_as(wanted: &str, names: &[&str], loose: bool) -> Option<usize> {
    let paired = || pair_as(&[wanted], names, loose).first().map(|at| at.target);
    names.iter().position(|name| *name == wanted).or_else(paired)
}

/// Like [`position`], with an error that gives the nearest names. `table` is whose names they are.
pub fn find(wanted: &str, names: &[&str], table: impl std::fmt::Display) -> Result<usize> {
    position(wanted, names)
        .ok_or_else(|| nearest(Error::input(format!("the {table} has no column `{wanted}`")), wanted, names))
}

/// The error, with a hint of the names that are most like `wanted`.
pub fn nearest(error: Error, wanted: &str, names: &[&str]) -> Error {
    let mut nearest: Vec<_> = names.iter().map(|name| (likeness(wanted, name), name)).collect();
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<_> = nearest.iter().take(3).map(|(_, name)| format!("`{name}`")).collect();
    if nearest.is_empty() { error } else { error.hint(format!("the nearest names are {}", nearest.join(", "))) }
}

/// From 0 for names with nothing in common to 1 for names that differ only in case and punctuation.
pub fn likeness(a: &str, b: &str) -> f64 {
    let letters = |name: &str| folded(name).chars().filter(|c| c.is_alphanumeric()).take(200).collect::<String>();
    strsim::jaro_winkler(&letters(a), &letters(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_names_pair_first_and_ambiguous_ones_never() {
        let places = |source: &[&str], target: &[&str]| -> Vec<_> {
            pair(source, target).iter().map(|at| (at.source, at.target)).collect()
        };
        assert_eq!(places(&["a", "A"], &["A", " a "]), [(0, 1), (1, 0)]);
        assert_eq!(places(&["Rate", "id"], &["ID", "rate", "RATE"]), [(1, 0)]);
    }

    #[test]
    fn loose_names_pair_last_and_only_where_unambiguous() {
        let (source, target) = (["Order Id", "a_b", "a b", "x-y"], ["A_B", "order_id", "ab", "xy", "x_y"]);
        let places: Vec<_> = pair_as(&source, &target, true).iter().map(|at| (at.source, at.target)).collect();
        assert_eq!(places, [(0, 1), (1, 0), (2, 2)]);
    }

    #[test]
    fn an_unknown_name_gets_the_nearest_ones() {
        let error = find("amont", &["id", "note", "amount", "zone"], "source").unwrap_err();
        assert!(error.remedy.unwrap().starts_with("the nearest names are `amount`"));
    }
}
