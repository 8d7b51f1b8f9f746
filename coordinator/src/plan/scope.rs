//! What a verdict will not cover. An option that leaves rows out, or lets unequal values pass, needs a line here.

use super::Doubts;
use super::columns::Columns;
use crate::mask::Mask;
use crate::shell_quote;
use shardiff_common::fingerprint::Header;
use shardiff_common::input::Input;
use shardiff_common::report::{Schema, Scope};
use shardiff_common::{Side, Sides};
use shardiff_storage::redact;
use std::collections::BTreeSet;

pub fn scope(columns: &Columns, schema: &Schema, doubts: &Doubts, mask: &Mask) -> Scope {
    let (comparison, inputs) = (&columns.options.comparison, columns.options.inputs.as_ref());
    let filters = [
        typed(mask, "where", &comparison.filters),
        typed(mask, "source-where", &comparison.side_filters.source),
        typed(mask, "target-where", &comparison.side_filters.target),
        typed(mask, "keys-from", comparison.keys_from.as_deref().map(redact)),
        by_side(mask, "query", inputs.map(|input| &input.query)),
        by_reading(mask, inputs),
        doubts.left_out.clone(),
    ];
    let rules = [
        typed(mask, "tolerance", &comparison.tolerances),
        typed(mask, "rel-tolerance", &comparison.rel_tolerances),
        typed(mask, "normalize", &comparison.normalize),
        typed(mask, "expect", &comparison.expect),
        typed(mask, "max-diffs", &comparison.max_diffs),
        typed(mask, "accept", comparison.accept.as_deref().map(redact)),
        typed(mask, "settle", comparison.settle.iter().map(|patience| &patience.typed)),
    ];
    let source = columns.tables.source.columns.iter().enumerate();
    let uncovered = source.filter(|(at, _)| !columns.covered.source[*at]).chain(columns.lone(Side::Target));
    // The schema also names the struct fields that only one side has.
    let left_out = uncovered.map(|(_, field)| &field.name).chain(&schema.only_in_source).chain(&schema.only_in_target);
    let scope = Scope {
        columns_left_out: BTreeSet::from_iter(left_out).into_iter().cloned().collect(),
        filters: filters.concat(),
        rules: rules.concat(),
        tables: inputs.map(|input| input.table.clone()),
        ..Scope::default()
    };
    columns.fingerprints().fold(scope, |scope, (side, header)| carried(scope, mask, side, header))
}

/// The options for reading that leave rows out.
pub fn by_reading(mask: &Mask, inputs: Sides<&Input>) -> Vec<String> {
    [
        by_side(mask, "skip-rows", inputs.map(|input| input.skip_rows)),
        by_side(mask, "skip-footer", inputs.map(|input| input.skip_footer)),
        by_side(mask, "skip-empty-rows", inputs.map(|input| input.skip_empty_rows.then_some(""))),
        by_side(mask, "exclude", inputs.map(|input| &input.exclude)),
    ]
    .concat()
}

pub fn leaves_rows_out(input: &Input) -> bool {
    input.query.is_some() || !by_reading(&Mask::default(), Sides::new(|_| input)).is_empty()
}

/// With what a fingerprint was made with, though the command does not name it.
fn carried(mut scope: Scope, mask: &Mask, side: Side, header: &Header) -> Scope {
    let left_out = header.left_out.iter().map(|text| match text.strip_prefix("--") {
        Some(option) => format!("--{side}-{option}"),
        None => text.clone(),
    });
    let filters = [typed(mask, "where", &header.filters), typed(mask, &format!("{side}-query"), &header.query)];
    let filters = filters.concat().into_iter().chain(left_out).collect();
    for (listed, more) in
        [(&mut scope.filters, filters), (&mut scope.rules, typed(mask, "normalize", &header.normalize))]
    {
        listed.extend(Vec::from_iter(more.into_iter().filter(|option| !listed.contains(option))));
    }
    scope.tables[side] = header.table.clone();
    scope
}

/// Each use of an option, as one would type it. A flag's value is empty.
fn typed(mask: &Mask, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let option = |value: String| match value {
        _ if value.is_empty() => format!("--{name}"),
        // SQL reads better between these quotes.
        _ if value.contains('\'') && !value.contains(['"', '$', '`', '\\', '!']) => format!("--{name} \"{value}\""),
        _ => format!("--{name} {}", shell_quote(&value)),
    };
    values.into_iter().map(|value| option(mask.option(name, &value.to_string()))).collect()
}

/// An option that exists as `--X`, `--source-X` and `--target-X`.
fn by_side<V: IntoIterator<Item: ToString> + PartialEq>(mask: &Mask, name: &str, values: Sides<V>) -> Vec<String> {
    if values.source == values.target {
        return typed(mask, name, values.source);
    }
    [typed(mask, &format!("source-{name}"), values.source), typed(mask, &format!("target-{name}"), values.target)]
        .concat()
}
