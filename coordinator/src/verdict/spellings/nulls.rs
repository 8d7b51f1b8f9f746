//! A word that an export writes for NULL.

use super::{Spellings, examples, lone_cells, pairing_columns};
use crate::pipeline::Findings;
use crate::plan::some_of;
use crate::verdict::hints::{hint, option};
use shardiff_common::Side;
use shardiff_common::job::Job;
use shardiff_common::report::Cause;
use shardiff_values::types::{Kind, Origin, Type};

const WORDS: [&str; 6] = [r"\N", "NULL", "null", "(null)", "<null>", "[NULL]"];
/// As strings these may be values, and NULL in their place is then a loss: `NA` is Namibia.
const DOUBTFUL_WORDS: [&str; 5] = ["NA", "N/A", "#N/A", "None", "NaT"];

pub fn find(job: &Job, findings: &Findings, side: Side, found: &mut Spellings) {
    let (against_null, against_empty) = match side {
        Side::Source => (Cause::BecameNull, Cause::NullToEmpty),
        Side::Target => (Cause::WasNull, Cause::EmptyToNull),
    };
    let tally = |number: usize, cause: Cause| findings.tally.columns.get(&number)?.causes.get(&cause);
    let has_word = |number: usize, word: &str| match tally(number, against_null) {
        Some(tally) => {
            let cells = examples(tally);
            cells.iter().filter(|cell| cell[side] == Some(word)).count() * 2 > cells.len()
        }
        None => {
            let has = |side: Side, cell: Option<&str>| lone_cells(findings, side, number).any(|lone| lone == cell);
            pairing_columns(job).contains(&number)
                && has(side, Some(word))
                && has(side.other(), None)
                && !has(side.other(), Some(word))
        }
    };
    let in_csv =
        (0..job.columns.len()).filter(|&number| job.columns[number].spec.types[side] == Type::Text(Origin::Csv));
    // The option is for every column.
    let strings_may_be_lost = in_csv.clone().any(|number| {
        matches!(job.columns[number].spec.effective(side.other()).kind(), Kind::String | Kind::Text)
            && (tally(number, against_null).is_some() || DOUBTFUL_WORDS.iter().any(|word| has_word(number, word)))
    });
    for word in WORDS.iter().chain(DOUBTFUL_WORDS.iter().filter(|_| !strings_may_be_lost)) {
        let columns: Vec<_> = in_csv.clone().filter(|&number| has_word(number, word)).collect();
        if columns.is_empty() {
            continue;
        }
        let names: Vec<_> = columns.iter().map(|&number| &job.columns[number].name).collect();
        let mut text = format!("The {side} has `{word}` where the {} has NULL, in {}.", side.other(), some_of(&names));
        let mut options = Vec::from_iter(option(&format!("{side}-null"), word));
        // A file that has a word for NULL needs no quotes for the empty string.
        let emptied: Vec<_> = in_csv.clone().filter(|&number| tally(number, against_empty).is_some()).collect();
        if !emptied.is_empty() {
            text += " Its empty cells are then empty strings.";
            options.extend(option(&format!("{side}-empty"), "string"));
        }
        found.hints.push(hint(text, Some(options.join(" "))));
        found.explained.extend(columns.into_iter().map(|number| (number, against_null)));
        found.explained.extend(emptied.into_iter().map(|number| (number, against_empty)));
    }
}
