//! Results out: a report as terminal text, JSON or a page. Internal to shardiff: any release may change it.
//!
//! Nothing here does I/O or hides a value: masking and `--samples 0` are applied before a report is built.
//! The terminal and the page share their sentences (`words`, `findings`) and their way of showing a value (`visible`).

mod findings;
#[cfg(test)]
mod fixture;
pub mod html;
pub mod json;
pub mod terminal;
mod visible;
mod words;

pub use visible::prose;

use shardiff_common::Side;
use shardiff_common::report::Report;

/// The verdict, the counts and the scope, on one line.
pub fn summary(report: &Report) -> String {
    let mut line = format!("{}: {}", words::verdict(report.verdict), words::outcome(report));
    for side in Side::BOTH {
        line.extend(report.scope.tables[side].iter().map(|table| format!("; {side} table: {}", words::name(table))));
    }
    line.extend(words::scope(&report.scope).iter().map(|(label, text)| format!("; {label}: {text}")));
    line
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_common::report::{Rows, Verdict};

    #[test]
    fn the_summary_gives_verdict_and_counts() {
        let mut report = fixture::migration();
        assert_eq!(summary(&report), "different: 4,390 rows changed, 500 missing, 500 extra, 110 match");
        report.complete = false;
        assert!(summary(&report).contains("stopped early, at least 4,390 rows changed"));

        report.complete = true;
        report.rows = Rows { source: 3, target: 3, matched: 3, ..Rows::default() };
        report.schema.different = true;
        assert_eq!(summary(&report), "different: the schemas differ; all 3 rows match");

        (report.verdict, report.schema.different, report.rows.tolerated) = (Verdict::Same, false, 2);
        assert_eq!(summary(&report), "same: all 3 rows match (2 within tolerance)");
        report.rows = Rows::default();
        assert_eq!(summary(&report), "same: neither table has rows");
    }
}
