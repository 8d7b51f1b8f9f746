//! Planning a job that makes a fingerprint, or that has one for a side.
//!
//! Making one is a diff of the table against a twin that has its columns and no rows. So its cells are read by the rule
//! that they would have against a table just like theirs.

use super::columns::Columns;
use super::{Doubts, titles};
use crate::mask::Mask;
use crate::options::Options;
use shardiff_common::error::place;
use shardiff_common::fingerprint::{Fingerprint, FirstLines, Header, Secret};
use shardiff_common::job::Digest;
use shardiff_common::job::Pair;
use shardiff_common::report::{InputRecord, Note};
use shardiff_common::{Error, Result, Side, Sides, memory};
use shardiff_formats::fingerprint::Rowless;
use shardiff_formats::{Description, Table};
use shardiff_storage::redact;
use shardiff_values::filter::FilterSpec;
use shardiff_values::fingerprint::{Column, Misfit, Stored, name_order};
use shardiff_values::rule::{Rule, Spec};
use std::collections::HashMap;
use std::sync::Arc;

/// The sides that are not scanned. One that is being made has no rows yet.
pub type Fingerprints = Sides<Option<Arc<Fingerprint>>>;

/// The table whose fingerprint is made, and its twin. `open` takes the names for a table that has none.
pub fn with_twin(
    options: &Options,
    open: impl Fn(Option<&[String]>) -> Result<Box<dyn Table>>,
) -> Result<Sides<Box<dyn Table>>> {
    let mut table = open(None)?;
    let first = table.description().clone();
    if first.fingerprint.is_some() {
        return Err(Error::input(place(&first.record.location) + " is a fingerprint already").hint("name the table"));
    } else if first.nameless && first.columns.is_empty() {
        let names = titles::lent_names(Sides::new(|_| &first), &options.comparison).pop().map(|(_, names)| names);
        table = open(names.as_deref())?;
    }
    let location = redact(&options.inputs.target.location);
    let twin = Description {
        columns: table.description().columns.clone(),
        decimal: first.decimal,
        nameless: first.nameless,
        record: InputRecord { location, format: shardiff_common::report::FINGERPRINT.into(), ..InputRecord::default() },
        ..Description::default()
    };
    Ok(Sides { source: table, target: Box::new(Rowless(twin)) })
}

pub fn plan(
    columns: &Columns,
    filters: &Sides<Option<FilterSpec>>,
    doubts: &Doubts,
    notes: &mut Vec<Note>,
) -> Result<(Option<Digest>, Fingerprints)> {
    let making = columns.options.comparison.fingerprint;
    let mut fingerprints = columns.tables.map(|table| table.fingerprint.clone());
    if let Some(capacity) = making {
        admit(capacity, columns.options.ceiling)?;
        let header = header(columns, filters, doubts, capacity)?;
        notes.retain(|note| note.side == Some(Side::Source));
        if header.first_lines.assumed_header && header.first_lines.header_like_a_row {
            let text = "the first line looks like a row, and was taken for names, which a fingerprint holds in the \
                        clear: give --no-header if it is a row, or --header if not";
            notes.push(Note::warning("header_doubtful", Side::Source, text));
        }
        fingerprints.target = Some(Arc::new(Fingerprint::empty(header)));
    }
    let mut sides = Side::BOTH.into_iter().filter_map(|side| Some((side, &fingerprints[side].as_ref()?.header)));
    let (Some((anchor, header)), second) = (sides.next(), sides.next()) else { return Ok((None, fingerprints)) };
    let order = |side: Side, header: &Header| {
        let numbers: HashMap<_, _> = columns.compared.iter().map(|pair| pair.at[side]).zip(0..).collect();
        let order = header.hashed.iter().map(|at| numbers.get(at).copied()).collect::<Option<Vec<usize>>>();
        order.filter(|order| order.len() == numbers.len()).ok_or_else(|| Error::internal("other columns were hashed"))
    };
    let (capacity, secret) = (header.capacity, header.secret.clone());
    let digest = Digest { anchor, order: order(anchor, header)?, capacity, secret, makes: making.is_some() };
    match second {
        None => drop(Secret::with_check(&header.secret)?),
        Some((_, second)) if second.secret != header.secret => {
            return Err(Error::input("the two fingerprints were not made with the same secret")
                .hint("make both with one SHARDIFF_FINGERPRINT_SECRET, or both with none"));
        }
        Some((side, second)) if order(side, second)? != digest.order => {
            return Err(Error::input(
                "the two fingerprints hashed their columns in other orders, as their names differ",
            )
            .hint("compare one fingerprint with the other table itself, where --map works"));
        }
        Some(_) => {}
    }
    for (side, _) in columns.fingerprints() {
        fingerprints[side].iter().try_for_each(|it| fit(columns, side, it, &filters[side], second.is_some()))?;
    }
    Ok((Some(digest), fingerprints))
}

fn admit(capacity: u32, ceiling: usize) -> Result<()> {
    let (bytes, share) = (Fingerprint::memory(capacity), memory::fingerprint::ONE_COPY);
    if bytes <= share.of(ceiling).max(memory::fingerprint::ALWAYS) {
        return Ok(());
    }
    Err(Error::too_large(format!("--capacity {capacity}"), (bytes * share.1) as u64)
        .hint("lower it, or raise --memory"))
}

fn header(columns: &Columns, filters: &Sides<Option<FilterSpec>>, doubts: &Doubts, capacity: u32) -> Result<Header> {
    let (table, comparison, input) =
        (columns.tables.source, &columns.options.comparison, &columns.options.inputs.source);
    let mut described: Vec<_> = table.columns.iter().cloned().map(Column::new).collect();
    let filtered = filters.source.iter().flat_map(|filter| &filter.columns).map(|column| (column.at, &column.spec));
    for (at, spec) in filtered.chain(columns.compared.iter().map(|pair| (pair.at.source, &pair.spec))) {
        (described[at].reading, described[at].steps) = (spec.readings.source.clone(), spec.steps.clone());
    }
    let mut hashed: Vec<&Pair> = columns.compared.iter().collect();
    hashed.sort_by_cached_key(|pair| (!pair.spec.key, name_order(&pair.name)));
    let left_out = super::scope::by_reading(&Mask::default(), Sides::new(|_| input));
    Ok(Header {
        capacity,
        secret: Secret::from_environment()?.check(),
        columns: described,
        key: columns.compared.iter().filter(|pair| pair.spec.key).map(|pair| pair.at.source).collect(),
        hashed: hashed.into_iter().map(|pair| pair.at.source).collect(),
        chosen: !comparison.columns.is_empty(),
        filters: comparison.filters.clone(),
        normalize: comparison.normalize.clone(),
        table: input.table.clone(),
        query: input.query.clone(),
        version: input.version.clone(),
        left_out: [left_out, doubts.left_out.clone()].concat(),
        first_lines: FirstLines {
            nameless: columns.tables.target.nameless,
            assumed_header: table.assumed_header && !titles::names_a_column(columns.options),
            header_like_a_row: table.header_like_a_row,
            titles: table.titles.iter().map(|title| (title.hash, title.may_be_rows)).collect(),
        },
    })
}

/// Refuses a column whose hashes do not give the answers that its values would.
fn fit(columns: &Columns, side: Side, of: &Fingerprint, filter: &Option<FilterSpec>, both: bool) -> Result<()> {
    let compared = columns.compared.iter().map(|pair| (pair.at[side], &pair.spec, false));
    let filtered = filter.iter().flat_map(|filter| &filter.columns).map(|column| (column.at, &column.spec, true));
    for (at, spec, filters) in compared.chain(filtered) {
        let (column, sums) = (&of.header.columns[at], of.sums.column(at));
        let own = Rule::new(Spec { key: spec.key, steps: spec.steps.clone(), ..column.alone() })?;
        let stored = Stored { own: &own, pair: &Rule::new(spec.clone())?, side, seen: sums.seen, both };
        let fit = if filters { Stored { seen: sums.seen_by_filter, ..stored }.fit_filter() } else { stored.fit() };
        let Err(misfit) = fit else { continue };
        let (name, other) = (&column.field.name, side.other());
        let instead = format!("make a fingerprint of the {other} and compare it with this side's table");
        let (message, hint) = match misfit {
            Misfit::Field(field) => (
                format!(" covers the field `{field}` of `{name}`, and the {other} has no such field"),
                format!("make it again with --ignore {}, or {instead}", crate::shell_quote(name)),
            ),
            Misfit::Values(remedy) => (
                format!(
                    " {} `{name}` as {}, and without the values that cannot be compared with the {other}'s {}",
                    if filters { "chose its rows by" } else { "holds" },
                    own.spec().effective(side),
                    spec.effective(other),
                ),
                match remedy.map(|ty| crate::shell_quote(&format!("{name}={ty}"))) {
                    Some(ty) => format!("make it again with --type {ty}, or {instead}"),
                    None => format!("no --type settles this: {instead}, or leave the column out with --ignore"),
                },
            ),
        };
        return Err(Error::input(columns.fingerprint(side) + message).hint(hint));
    }
    Ok(())
}
