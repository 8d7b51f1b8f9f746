//! Hints for the columns that only one side has.

use super::hints::{hint, option};
use crate::plan::Plan;
use shardiff_common::report::Hint;
use shardiff_common::{Side, Sides};
use shardiff_values::names;

pub fn hints(plan: &Plan) -> Vec<Hint> {
    let lone = Sides { source: &plan.schema.only_in_source, target: &plan.schema.only_in_target };
    let loose = names::pair_as(lone.source, lone.target, true);
    let mut explained = Sides::new(|side| Vec::from_iter(loose.iter().map(|at| &lone[side][at[side]])));
    let mut hints = Vec::from_iter(explained.source.first().zip(explained.target.first()).map(|(source, target)| {
        let text = format!("Some names differ only in `_`, `-` and spaces, as `{source}` and `{target}` do.");
        hint(text, Some("--loose-names".into()))
    }));
    for side in Side::BOTH.into_iter().filter(|_| plan.schema.different) {
        for name in lone[side].iter().filter(|name| is_an_index(plan, name)) {
            let text = format!("The {side}'s `{name}` may be the index that pandas writes beside a table's columns.");
            hints.push(hint(text, option("ignore", name)));
            explained[side].push(name);
        }
    }
    let renames = plan.renames.iter();
    let renames = renames.filter(|names| Side::BOTH.iter().all(|&side| !explained[side].contains(&&names[side])));
    hints.extend(renames.map(|Sides { source, target }| {
        let text = format!("The source's `{source}` may be the target's `{target}`, renamed.");
        hint(text, option("map", &format!("{source}={target}")))
    }));
    hints
}

/// In CSV it has no name, so it is called `c1`; pandas calls it `Unnamed: 0` when it reads that file.
fn is_an_index(plan: &Plan, name: &str) -> bool {
    let numbered =
        |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let in_text = || {
        let column = plan.schema.columns.iter().find(|column| column.name == name);
        column.is_some_and(|column| column.source.as_ref().or(column.target.as_ref()).is_some_and(|ty| ty == "text"))
    };
    numbered("__index_level_")
        || name == "Unnamed: 0"
        || (name == "c1" && in_text() && plan.schema.columns.iter().all(|column| column.name != "c2"))
}
