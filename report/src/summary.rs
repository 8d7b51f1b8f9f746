//! The verdict, the counts and the scope, on one line.

use crate::overview::{NAMED, Overview};
use crate::words::{self, Mood};
use shardiff_common::Side;
use shardiff_common::report::Report;
use shardiff_common::suite::SuiteReport;

pub fn report(report: &Report) -> String {
    let mut line = format!("{}: {}", words::verdict(report.verdict), words::outcome(report));
    for side in Side::BOTH {
        line.extend(report.scope.tables[side].iter().map(|table| format!("; {side} table: {}", words::name(table))));
    }
    line.extend(words::scope(&report.scope).iter().map(|(label, text)| format!("; {label}: {text}")));
    line
}

/// It also names the first tables that fail.
pub fn suite(suite: &SuiteReport) -> String {
    let overview = Overview::of(suite);
    let failed = overview.entries.iter().filter(|entry| entry.standing.mood() == Mood::Bad);
    let failed = ("look at", failed.map(|entry| words::name(entry.name)).collect::<Vec<_>>());
    let parts = [failed].into_iter().chain(overview.scope()).filter(|(_, items)| !items.is_empty());
    let parts: String = parts.map(|(label, items)| format!("; {label}: {}", words::some(items, NAMED))).collect();
    format!("{}: {}{parts}", overview.standing().label(), overview.outcome())
}

#[cfg(test)]
mod tests {
    use super::report as summary;
    use crate::fixture;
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
