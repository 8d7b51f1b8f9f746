//! Each side's filter: `--where`, and that side's own conditions.

use super::columns::Columns;
use crate::mask::Mask;
use shardiff_common::report::MASK;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_values::filter::{Expr, FilterColumn, FilterSpec};
use shardiff_values::rule::Spec;
use std::collections::HashMap;

pub fn filters(columns: &Columns) -> Result<Sides<Option<FilterSpec>>> {
    Sides::try_new(|side| filter(columns, side))
}

fn filter(columns: &Columns, side: Side) -> Result<Option<FilterSpec>> {
    let comparison = &columns.options.comparison;
    let (mask, own_option) = (Mask::new(comparison), format!("--{side}-where"));
    let (mut found, mut parts) = (Vec::<FilterColumn>::new(), Vec::new());
    let for_both = comparison.filters.iter().map(|text| (text, true));
    let typed = for_both.chain(comparison.side_filters[side].iter().map(|text| (text, false)));
    // Two fingerprints have the same conditions.
    let carried =
        columns.fingerprints().take(1).flat_map(|it| it.1.filters.iter().map(move |text| ((text, true), Some(it))));
    for ((text, for_both), fingerprint) in typed.map(|typed| (typed, None)).chain(carried) {
        let (option, mut known) = (if for_both { "--where" } else { &own_option }, HashMap::new());
        let mut column = |name: &str| {
            if let Some(number) = known.get(name) {
                return Ok(*number);
            }
            let pair = match fingerprint {
                Some((of, header)) => columns.carried(of, header, name)?.clone(),
                None if for_both => columns.on_both(name, option)?.clone(),
                None => columns.on_side(side, name, option)?,
            };
            let number = found.iter().position(|known| known.at == pair.at[side]).unwrap_or_else(|| {
                let spec = Spec {
                    readings: pair.spec.readings,
                    ..Spec::plain(pair.spec.types.source, pair.spec.types.target)
                };
                found.push(FilterColumn { masked: mask.hides(&pair.name), name: pair.name, at: pair.at[side], spec });
                found.len() - 1
            });
            known.insert(name.to_owned(), number);
            Ok(number)
        };
        // An error quotes the condition, so it must come from the one that may be shown.
        let parsed = Expr::parse(text, option, &mut column).map_err(|_| {
            let shown = mask.option("where", text);
            let plainly = || Error::input(format!("{option} `{shown}` does not parse")).hint("check its quotes");
            Expr::parse(&shown, option, &mut column).err().filter(|_| shown != MASK).unwrap_or_else(plainly)
        });
        parts.push(parsed?);
    }
    Ok((!parts.is_empty()).then_some(FilterSpec { expr: Expr::Join { all: true, parts }, columns: found }))
}
