//! The sentences that all outputs share. Users' text in them is already visible.

use crate::visible;
use shardiff_common::Side;
use shardiff_common::report::{
    Cause, Difference, Key, Keys, Note, Report, Rows, Schema, SchemaColumn, Scope, Settle, Shared, Verdict,
};
use std::collections::{HashMap, HashSet};

pub use shardiff_common::report::grouped as number;

/// Columns that a name or a key's value may take in a sentence.
const NAME_ROOM: usize = 64;

/// Characters of an option that are shown. The JSON report has all of it.
const OPTION_ROOM: usize = 400;

pub fn name(text: &str) -> String {
    visible::plain(Some(text), NAME_ROOM)
}

pub fn names<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    all.into_iter().map(|text| name(text)).collect::<Vec<_>>().join(", ")
}

/// `a, b and 12 more`
pub fn some(all: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut all = all.into_iter();
    let named = all.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match all.count() {
        0 => named,
        rest => format!("{named} and {} more", number(rest as u64)),
    }
}

/// An option of the scope.
pub fn option(option: &str) -> String {
    match option.char_indices().nth(OPTION_ROOM) {
        Some((end, _)) => visible::prose(&option[..end]) + "…",
        None => visible::prose(option),
    }
}

/// `1 row`, `2 rows`
pub fn count(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { "s" })
}

/// A share that is never rounded to none or to all.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        ..0.1 => "<0.1%".into(),
        99.9.. => ">99.9%".into(),
        share => format!("{share:.1}%"),
    }
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Same => "same",
        Verdict::Different => "different",
        Verdict::WithinThreshold => "within threshold",
        Verdict::Settled => "settled",
    }
}

/// How a verdict is coloured. Only a bad one fails a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mood {
    Good,
    Caution,
    Bad,
}

impl Mood {
    pub fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Same | Verdict::Settled => Mood::Good,
            Verdict::Different => Mood::Bad,
            Verdict::WithinThreshold => Mood::Caution,
        }
    }
}

pub fn rows_of(report: &Report, side: Side) -> u64 {
    if side == Side::Source { report.rows.source } else { report.rows.target }
}

pub fn differing(report: &Report) -> u64 {
    report.rows.changed + report.rows.missing + report.rows.extra
}

/// What the verdict rests on.
pub fn outcome(report: &Report) -> String {
    let rows = &report.rows;
    let schemas = if report.schema.different { "the schemas differ; " } else { "" };
    let tolerated = match rows.tolerated {
        0 => String::new(),
        n => format!(" ({} within tolerance)", number(n)),
    };
    let within = match (report.scope.covers_all(), report.columns.is_empty() && !report.keys.columns.is_empty()) {
        (_, true) => ", on the key alone",
        (false, false) => ", within a limited scope",
        (true, false) => "",
    };
    let differing = format!(
        "{} changed, {} missing, {} extra",
        count(rows.changed, "row"),
        number(rows.missing),
        number(rows.extra)
    );
    let cut = if report.has_fingerprint() { "past the fingerprint's capacity" } else { "stopped early" };
    match (report.complete, rows.changed + rows.missing + rows.extra, rows.matched) {
        (false, 0, _) => format!("{schemas}{cut}"),
        (false, ..) => format!("{schemas}{cut}, at least {differing}"),
        (true, 0, 0) if report.scope.filters.is_empty() => format!("{schemas}neither table has rows"),
        (true, 0, 0) => format!("{schemas}no row passes the filters, so nothing was compared"),
        (true, 0, 1) => format!("{schemas}the one row matches{tolerated}{within}"),
        (true, 0, n) => format!("{schemas}all {} rows match{tolerated}{within}", number(n)),
        (true, _, n) => {
            let counts = format!("{differing}{}, {} match{tolerated}", accepted(rows), number(n));
            match report.settle.filter(|settle| settle.rounds > 0) {
                Some(settle) => format!("{schemas}{}; at first {counts}", settling(&settle)),
                None => format!("{schemas}{counts}"),
            }
        }
    }
}

/// ` (3 accepted, 1 not)`
fn accepted(rows: &Rows) -> String {
    match rows.accepted.map(|accepted| (accepted, rows.changed + rows.missing + rows.extra - accepted)) {
        None => String::new(),
        Some((0, _)) => " (none accepted)".into(),
        Some((_, 0)) => " (all accepted)".into(),
        Some((accepted, others)) => format!(" ({} accepted, {} not)", number(accepted), number(others)),
    }
}

/// `3 keys stuck, 0 moving, 1,339 settled in 12 rounds`
fn settling(&Settle { rounds, settled, moving, stuck }: &Settle) -> String {
    let rounds = count(rounds, "round");
    match moving + stuck {
        0 => format!("{} settled in {rounds}", count(settled, "key")),
        _ => {
            format!("{} stuck, {} moving, {} settled in {rounds}", count(stuck, "key"), number(moving), number(settled))
        }
    }
}

/// What the verdict does not cover, in up to three parts, each with its label.
pub fn scope(scope: &Scope) -> Vec<(&'static str, String)> {
    let options = |all: &[String]| all.iter().map(|text| option(text)).collect::<Vec<_>>().join(" ");
    let parts = [
        ("left out", names(&scope.columns_left_out)),
        ("filters", options(&scope.filters)),
        ("rules", options(&scope.rules)),
    ];
    parts.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

/// Where a side is, and which of its tables.
pub fn input(report: &Report, side: Side) -> String {
    let input = &report.provenance.inputs[side];
    let sort = if input.format == shardiff_common::report::FINGERPRINT { " (a fingerprint)" } else { "" };
    let location = visible::prose(&input.location) + sort;
    report.scope.tables[side].iter().fold(location, |location, table| format!("{location}, table {}", name(table)))
}

/// How the rows were paired, and on how many columns.
pub fn pairing(report: &Report) -> String {
    let columns = count(report.columns.len() as u64, "column");
    match &report.keys {
        Keys { by_position: true, .. } => format!("{columns}, by position"),
        Keys { columns: key, .. } if key.is_empty() => format!("{columns}, as whole rows (no key)"),
        Keys { columns: key, .. } => format!("{columns}, by the key {}", names(key)),
    }
}

/// `order_id=7 line=2`
pub fn key(key: &Key) -> String {
    let part = |(column, value): (&String, &Option<String>)| {
        format!("{}={}", name(column), visible::plain(value.as_deref(), NAME_ROOM))
    };
    key.iter().map(part).collect::<Vec<_>>().join(" ")
}

/// What happened to `n` cells, without the number: `NULLs became empty strings`.
pub fn happened(cause: Cause, n: u64, difference: Option<&Difference>) -> String {
    let pick = |one: &'static str, many: &'static str| if n == 1 { one } else { many };
    let (values, were, are) = (pick("value", "values"), pick("was", "were"), pick("is", "are"));
    let constant = difference.filter(|d| d.constant).map(|d| visible::prose(&d.usual));
    let factor = difference.and_then(|d| d.factor.as_deref()).map(visible::prose);
    let spread = match difference {
        Some(d) if n == 1 => format!(" (by {})", visible::prose(&d.largest)),
        Some(d) if d.constant => format!(" (each by {})", visible::prose(&d.usual)),
        Some(d) => {
            format!(" (usually by {}, at most {})", visible::prose(&d.usual), visible::prose(&d.largest))
        }
        None => String::new(),
    };
    match (cause, factor, constant) {
        (Cause::NullToEmpty, ..) => pick("NULL became an empty string", "NULLs became empty strings").into(),
        (Cause::EmptyToNull, ..) => pick("empty string became NULL", "empty strings became NULL").into(),
        (Cause::BecameNull, ..) => format!("{values} became NULL"),
        (Cause::WasNull, ..) => pick("NULL was filled in", "NULLs were filled in").into(),
        (Cause::Whitespace, ..) => format!("{values} gained or lost outer spaces"),
        (Cause::LetterCase, ..) => format!("{values} changed only in letter case"),
        (Cause::Truncated, ..) => format!("{values} {were} cut short"),
        (Cause::Mojibake, ..) => format!("{values} {were} garbled (UTF-8 read as Latin-1)"),
        (Cause::Float32, ..) => format!("{values} lost digits as float32"),
        (Cause::Rounded, ..) => format!("{values} {were} rounded"),
        (Cause::Scaled, Some(factor), _) => format!("{values} {were} multiplied by {factor}"),
        (Cause::Scaled, None, _) => format!("{values} {were} multiplied or divided by a power of ten"),
        (Cause::TimePrecision, ..) => format!("{values} lost time precision{spread}"),
        (Cause::TimeShift, _, Some(shift)) => match shift.strip_prefix('-') {
            Some(shift) => format!("{values} {are} {shift} early"),
            None => format!("{values} {are} {} late", shift.trim_start_matches('+')),
        },
        (Cause::TimeShift, _, None) => format!("{values} moved by whole quarter hours{spread}"),
        (Cause::Other, _, Some(shift)) if n > 1 => format!("values all moved by {shift}"),
        (Cause::Other, Some(factor), _) if n > 1 => format!("values were all multiplied by {factor}"),
        (Cause::Other, ..) => format!("{} no pattern{spread}", pick("change fits", "changes fit")),
    }
}

/// `, all with channel = pos (estimate)`
pub fn shared(shared: &Shared) -> String {
    let value = visible::plain(shared.value.as_deref(), NAME_ROOM);
    format!(", all with {} = {value}{}", name(&shared.column), if shared.estimate { " (estimate)" } else { "" })
}

/// One sentence for each way in which the schemas differ, the gravest first.
pub fn schema(schema: &Schema) -> Vec<String> {
    let lone = [("source", &schema.only_in_source), ("target", &schema.only_in_target)];
    let lone = lone.into_iter().filter(|(_, columns)| !columns.is_empty());
    let lone =
        lone.map(|(side, all)| format!("{} only in the {side}: {}", count(all.len() as u64, "column"), names(all)));
    let mut retyped: Vec<_> = schema.retyped.iter().collect();
    retyped.sort_by_key(|column| column.compatible);
    lone.chain(retyped.into_iter().map(|column| {
        let types = visible::prose(&format!("{} → {}", column.source, column.target));
        format!("{}: {types} ({})", name(&column.column), compatibility(column.compatible))
    }))
    .collect()
}

fn compatibility(compatible: bool) -> &'static str {
    if compatible { "compatible" } else { "not compatible" }
}

/// Each column, and each struct field that differs, with how its two sides differ (if they do).
pub fn columns(schema: &Schema) -> Vec<(SchemaColumn, String)> {
    let listed: HashSet<_> = schema.columns.iter().map(|column| &column.name).collect();
    let field = |name: &String, source: Option<&str>, target: Option<&str>| {
        let (source, target) = (source.map(String::from), target.map(String::from));
        (!listed.contains(name)).then(|| SchemaColumn { name: name.clone(), target_name: None, source, target })
    };
    let fields = (schema.only_in_source.iter().map(|name| field(name, Some("field"), None)))
        .chain(schema.only_in_target.iter().map(|name| field(name, None, Some("field"))))
        .chain(schema.retyped.iter().map(|r| field(&r.column, Some(&r.source), Some(&r.target))));
    let retyped: HashMap<_, _> = schema.retyped.iter().map(|r| (&r.column, r.compatible)).collect();
    let standing = |column: SchemaColumn| {
        let mut marks = match (&column.source, &column.target, retyped.get(&column.name)) {
            (_, None, _) => vec!["only in the source".into()],
            (None, ..) => vec!["only in the target".into()],
            (.., Some(&compatible)) => vec![format!("retyped, {}", compatibility(compatible))],
            _ => Vec::new(),
        };
        marks.extend(column.target_name.iter().map(|target| format!("named {} in the target", name(target))));
        (column, marks.join("; "))
    };
    schema.columns.iter().cloned().chain(fields.flatten()).map(standing).collect()
}

/// A note's text, led by its side unless it names that itself.
pub fn note(note: &Note) -> String {
    match note.side.map(|side| side.to_string()) {
        Some(side) if !note.text.contains(&side) => format!("{side}: {}", visible::prose(&note.text)),
        _ => visible::prose(&note.text),
    }
}

/// `1.5 GB`
pub fn bytes(n: u64) -> String {
    match [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")].into_iter().find(|(size, _)| n as f64 >= *size) {
        Some((size, unit)) => format!("{:.1} {unit}", n as f64 / size),
        None => count(n, "byte"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_never_rounded_to_none_or_all() {
        let shares = [0, 1, 500_000, 999_999, 1_000_000].map(|part| percent(part, 1_000_000));
        assert_eq!(shares, ["0%", "<0.1%", "50.0%", ">99.9%", "100%"]);
        assert_eq!(percent(0, 0), "0%");
    }

    #[test]
    fn a_shift_says_which_way() {
        let by =
            |amount: &str| Difference { usual: amount.into(), largest: amount.into(), constant: true, factor: None };
        assert_eq!(happened(Cause::TimeShift, 2, Some(&by("+1h"))), "values are 1h late");
        assert_eq!(happened(Cause::TimeShift, 1, Some(&by("-30m"))), "value is 30m early");
        assert_eq!(happened(Cause::Other, 9, Some(&by("+5"))), "values all moved by +5");
        assert_eq!(happened(Cause::Other, 1, Some(&by("+5"))), "change fits no pattern (by +5)");
    }
}
