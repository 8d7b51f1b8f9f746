//! GitHub's Markdown, for a pull request's comment or a job's summary. It holds no HTML.

mod sheet;
mod text;

use crate::findings::{self, Change, Finding, Findings};
use crate::overview::{NAMED, Overview, Remark, Standing};
use crate::visible::{self, Piece};
use crate::words::{self, Mood};
use shardiff_common::report::{Example, Level, Report};
use shardiff_common::suite::{Failure, SuiteReport};
use shardiff_common::{Error, Side};
use sheet::{LONG, SHORT, Sheet, labelled};
use text::{code, plain, sentence};

/// Columns that a value may take.
const VALUE_ROOM: usize = 80;

/// Cells that are shown of a row that only one side has.
const CELLS: usize = 6;

/// The report of a diff.
pub fn report(report: &Report) -> String {
    let (mut sheet, found) = (Sheet::new(report.title.as_deref()), Findings::of(report));
    sheet.paragraph(&verdict(Standing::Compared(report.verdict), &plain(&words::outcome(report))));
    let rows = |side| words::count(words::rows_of(report, side), "row");
    let sides = Side::BOTH.map(|side| sheet::side(side, &words::input(report, side), &rows(side)));
    let compared = labelled("compared", &plain(&words::pairing(report)));
    let scope = words::scope(&report.scope).into_iter().map(|(label, text)| labelled(label, &code(&text)));
    let warnings =
        findings::notes(report, Level::Warning).into_iter().map(|text| labelled("warning", &sentence(&text)));
    sheet.list("", sides.into_iter().chain([compared]).chain(scope).chain(warnings), LONG);

    let row = |finding: &Finding| {
        let said = plain(&format!("{} {}", words::number(finding.cells), finding.sentence));
        let options = finding.options.iter().map(|option| format!("; to accept: {}", code(&visible::option(option))));
        let shown = finding.examples.first().map(|first| example(finding.column, first));
        [code(&words::name(finding.column)), said + &options.collect::<String>(), shown.unwrap_or_default()]
    };
    for (heading, all) in [("Unexplained changes", &found.unexplained), ("Patterns", &found.patterns)] {
        sheet.table(heading, ["Column", "Change", "Example"], all.iter().map(row), 2 * SHORT);
    }
    let hints = found.hints.iter().map(|hint| {
        let option = hint.option.iter().map(|option| format!("; try {}", code(&visible::option(option))));
        labelled("hint", &sentence(&hint.text)) + &option.collect::<String>()
    });
    sheet.list("What stands out", hints, SHORT);
    let schema = words::schema(&report.schema).into_iter().map(|text| [plain(&text)]);
    sheet.table("Schema", ["Difference"], schema, SHORT);
    let locations = findings::locations(report).iter().map(|at| {
        let share = format!("{} of {}", words::number(at.differing), words::number(at.rows));
        [at.side.to_string(), code(&visible::prose(&at.path)), share]
    });
    sheet.table("Where", ["Side", "Partition or file", "Differing rows"], locations, SHORT);
    sheet.table("Samples", ["Status", "Row", "Column", "Source", "Target"], samples(report, usize::MAX), 2 * SHORT);
    close(sheet, findings::notes(report, Level::Note), &report.provenance.command)
}

/// The report of a suite.
pub fn suite(suite: &SuiteReport) -> String {
    let (mut sheet, overview) = (Sheet::new(suite.title.as_deref()), Overview::of(suite));
    sheet.paragraph(&verdict(overview.standing(), &overview.outcome()));
    let sides = Side::BOTH.map(|side| sheet::side(side, &overview.input(side), &overview.rows(side)));
    let compared = labelled("compared", &overview.pairing());
    let scope = overview.scope().into_iter().map(|(label, items)| labelled(label, &code(&words::some(items, 20))));
    let warnings = overview.notes(Level::Warning).into_iter().map(|text| labelled("warning", &sentence(&text)));
    sheet.list("", sides.into_iter().chain([compared]).chain(scope).chain(warnings), LONG);

    let tables = overview.entries.iter().map(|entry| {
        let standing = format!("{} {}", sign(entry.standing), entry.standing.label());
        [standing, code(&entry.names()), entry.failure().map_or_else(|| plain(&entry.outcome()), failure)]
    });
    sheet.table("Tables", ["Verdict", "Table", "Rows"], tables, LONG);
    let place = |remark: &Remark| match remark.is_shared() {
        true => format!("**{}:** {}", remark.lead(), code(&remark.listed())),
        false => code(&remark.lead()),
    };
    for (heading, all) in [("Unexplained changes", &overview.unexplained), ("Patterns", &overview.patterns)] {
        let rows = all.iter().map(|remark| {
            let shown = remark.example.map(|(column, first)| example(column, first));
            [place(remark), plain(&remark.text), shown.unwrap_or_default()]
        });
        sheet.table(heading, ["Where", "Change", "Example"], rows, SHORT);
    }
    let others =
        [("Warnings", overview.warnings()), ("Schema", overview.schemas()), ("What stands out", overview.sights())];
    for (heading, all) in others {
        let rows = all.iter().map(|remark| [place(remark), sentence(&remark.text)]);
        sheet.table(heading, ["Where", "What"], rows, SHORT / 2);
    }
    sheet.listing("If these changes are expected, set this in the suite file", "toml", &overview.settings().join("\n"));
    let rows = overview.reports().flat_map(|(_, table, report)| {
        samples(report, NAMED / 2).map(move |[status, key, column, source, target]| {
            [code(&words::name(table)), status, key, column, source, target]
        })
    });
    sheet.table("Samples", ["Table", "Status", "Row", "Column", "Source", "Target"], rows, SHORT);
    close(sheet, overview.notes(Level::Note), &suite.provenance.command)
}

/// What takes the report's place on exit 2.
pub fn error(error: &Error, title: Option<&str>) -> String {
    let mut sheet = Sheet::new(title);
    sheet.paragraph(&verdict(Standing::Error, &failure(&error.into())));
    sheet.finish()
}

fn close(mut sheet: Sheet, notes: Vec<String>, command: &str) -> String {
    sheet.listing("To repeat the run", "sh", &visible::command(command));
    sheet.list("", notes.iter().map(|text| labelled("note", &sentence(text))), SHORT);
    sheet.finish()
}

fn sign(standing: Standing) -> &'static str {
    match standing.mood() {
        _ if standing == Standing::Error => "🛑",
        Mood::Good => "✅",
        Mood::Caution => "🟡",
        Mood::Bad => "❌",
    }
}

fn verdict(standing: Standing, outcome: &str) -> String {
    format!("{} {}", sign(standing), labelled(standing.label(), outcome))
}

fn failure(failure: &Failure) -> String {
    let hint = failure.hint.iter().map(|hint| format!(" (hint: {})", sentence(hint)));
    sentence(&failure.message) + &hint.collect::<String>()
}

fn value(pieces: &[Piece]) -> String {
    code(&pieces.iter().map(|piece| piece.text.as_str()).collect::<String>())
}

/// `id=7`: `0.25` → `0.75`
fn example(column: &str, example: &Example) -> String {
    let changes = findings::changes(column, &example.cell, VALUE_ROOM).into_iter().take(1);
    let shown = changes.map(|Change { place, nested, source, target }| {
        let place = if nested { code(&place) + " " } else { String::new() };
        format!("{}: {place}{} → {}", code(&words::key(&example.key)), value(&source), value(&target))
    });
    shown.collect()
}

/// At most `most` samples of each status, as the cells of a table.
fn samples(report: &Report, most: usize) -> impl Iterator<Item = [String; 5]> {
    let all = &report.samples;
    let changed = all.changed.iter().take(most).flat_map(|sample| {
        let changes = sample.cells.iter().flat_map(|(column, cell)| findings::changes(column, cell, VALUE_ROOM));
        changes.map(|at| {
            ["changed".into(), code(&words::key(&sample.key)), code(&at.place), value(&at.source), value(&at.target)]
        })
    });
    let lone = [("missing", &all.missing), ("extra", &all.extra)].into_iter().flat_map(move |(status, rows)| {
        rows.iter().take(most).map(move |sample| {
            let cells = sample.cells.iter().map(|(column, cell)| {
                let shown = visible::plain(findings::lone_value(cell), VALUE_ROOM / 2);
                code(&format!("{}={shown}", words::name(column)))
            });
            let mut row = [status.into(), code(&words::key(&sample.key)), String::new(), String::new(), String::new()];
            row[if status == "missing" { 3 } else { 4 }] = words::some(cells, CELLS);
            row
        })
    });
    let duplicated = all.duplicated.iter().take(most).map(|sample| {
        let [source, target] = [sample.source, sample.target].map(|rows| words::count(rows, "row"));
        ["duplicated".into(), code(&words::key(&sample.key)), String::new(), source, target]
    });
    changed.chain(lone).chain(duplicated)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn no_report_outgrows_a_comment_or_loses_its_scope() {
        let long = "`😀 a| ".repeat(3000);
        let texts = [report(&fixture::with_text(&long)), suite(&fixture::suite(&long, 300))];
        for text in &texts {
            assert!(text.contains("**Different:**") || text.contains("**Error:**"));
            assert!(text.contains("**Filters:**") && text.contains("**Rules:**") && text.contains("did not fit"));
        }
        assert!(
            texts.iter().chain([&report(&fixture::wide())]).all(|text| text.len() <= 65_536 && text.ends_with("\n\n"))
        );
    }
}
