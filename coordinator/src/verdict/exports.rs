//! What the shape of a text file may have hidden, or may explain.

use super::count;
use super::hints::hint;
use crate::plan::{Plan, some_of};
use shardiff_common::Side;
use shardiff_common::report::{Hint, Note, Report, Verdict};
use shardiff_common::tally::Tally;
use shardiff_formats::Advice;
use shardiff_values::types::Kind;

pub fn add(plan: &Plan, tally: &Tally, report: &mut Report) {
    report.notes.extend(Side::BOTH.into_iter().filter_map(|side| two_nulls(plan, tally, side)));
    if report.verdict != Verdict::Different {
        return report.notes.extend(plan.doubts.header.clone());
    }
    let advised = Side::BOTH.into_iter().filter_map(|side| advised(plan, tally, side));
    report.hints.splice(..0, advised.chain(empty_rows(plan, tally).filter(|_| report.complete)));
    if plan.doubts.headerless && plan.schema.different {
        // The other options go by names that this one would take away.
        report.hints.iter_mut().for_each(|hint| hint.option = None);
        let text = "Both first lines look like rows, and were taken for names.";
        report.hints.insert(0, hint(text.into(), Some("--no-header".into())));
    }
}

fn two_nulls(plan: &Plan, tally: &Tally, side: Side) -> Option<Note> {
    let blanks = &tally.sides[side].blanks;
    let merged = plan.job.columns.iter().filter(|pair| {
        let is_string = |side| matches!(pair.spec.effective(side).kind(), Kind::String | Kind::Text);
        let at = &pair.at[side];
        blanks.empty.contains(at) && blanks.spelled.contains(at) && Side::BOTH.into_iter().all(is_string)
    });
    let names: Vec<_> = merged.map(|pair| &pair.name).collect();
    let text = format!(
        "the {side} has both a spelling of NULL and empty cells in {}, and both were read as NULL; \
         --{side}-empty string reads an empty cell as the empty string",
        some_of(&names)
    );
    (!names.is_empty()).then(|| Note::warning("two_nulls", side, text))
}

/// Advice from a file's head is given only if the differences bear it out.
fn advised(plan: &Plan, tally: &Tally, side: Side) -> Option<Hint> {
    let advice = plan.doubts.advice[side].as_ref()?;
    let causes = tally.columns.values().flat_map(|column| column.causes.values());
    let cells = causes.flat_map(|cause| cause.examples.iter()).flat_map(|(_, row)| &row.cells);
    let escaped = cells.filter_map(|cell| cell.values[side].as_ref()).any(|text| text.contains('\\') && text != r"\N");
    let option = match advice {
        Advice::Dialect(_) if escaped && plan.doubts.has_header[side] => {
            format!("{} --{side}-header", advice.option(side))
        }
        Advice::Dialect(_) if escaped => advice.option(side),
        Advice::Delimiter(_) if plan.schema.different => advice.option(side),
        _ => return None,
    };
    Some(hint(format!("The {side} {}.", advice.finding()), Some(option)))
}

fn empty_rows(plan: &Plan, tally: &Tally) -> Option<Hint> {
    let rows = |side: Side| if plan.doubts.skips_empty_rows[side] { 0 } else { tally.sides[side].blanks.rows };
    let side = Side::BOTH.into_iter().find(|&side| rows(side) > rows(side.other()))?;
    let (own, other) = (&tally.sides[side], &tally.sides[side.other()]);
    // A typed table may have rows of NULLs that match them.
    let differ =
        own.lone >= rows(side) - rows(side.other()) && (plan.job.keys() == 0 || own.null_keys > other.null_keys);
    let text = format!(
        "The {side} has {} of only delimiters, as a spreadsheet writes for an empty row.",
        count(rows(side), "line", "lines")
    );
    let prefix = if rows(side.other()) > 0 { String::new() } else { format!("{side}-") };
    differ.then(|| hint(text, Some(format!("--{prefix}skip-empty-rows"))))
}
