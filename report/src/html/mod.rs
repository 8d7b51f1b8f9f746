//! One page that opens offline. The templates escape all text, and the page's policy lets nothing load or run
//! but its own style sheet and script.

mod bar;
mod suite;
mod table;

pub use suite::suite;

use crate::words::{self, Mood};
use crate::{findings, visible};
use askama::Template;
use base64::Engine;
use sha2::{Digest, Sha256};
use shardiff_common::Side;
use shardiff_common::report::{Level, Report, Verdict};
use table::Body;

const STYLE: &str = include_str!("../../templates/report.css");
const SCRIPT: &str = include_str!("../../templates/report.js");

/// The page of a diff.
pub fn report(report: &Report) -> String {
    let headline = headline(report.verdict, report.scope.covers_all());
    let content = Diff { report, body: Body::alone(report) };
    let (mood, outcome) = (Mood::of(report.verdict), words::outcome(report));
    Page { title: report.title.as_deref(), mood, headline, outcome, content: &content }.finish()
}

/// The frame, and the start of the header. The content goes on from there.
#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: Option<&'a str>,
    mood: Mood,
    headline: &'static str,
    outcome: String,
    content: &'a dyn std::fmt::Display,
}

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff<'a> {
    report: &'a Report,
    body: Body<'a>,
}

fn headline(verdict: Verdict, covers_all: bool) -> &'static str {
    match verdict {
        Verdict::Same if !covers_all => "The tables are the same in what was compared",
        Verdict::Same => "The tables are the same",
        Verdict::Settled => "Every difference settled",
        Verdict::Different => "The tables are different",
        Verdict::WithinThreshold => "The tables differ, within the allowed threshold",
    }
}

impl Mood {
    fn class(self) -> &'static str {
        match self {
            Mood::Good => "same",
            Mood::Caution => "within",
            Mood::Bad => "different",
        }
    }
}

impl Page<'_> {
    fn policy(&self) -> String {
        let hash = |text: &str| base64::engine::general_purpose::STANDARD.encode(Sha256::digest(text));
        format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; base-uri 'none'; form-action 'none'",
            hash(STYLE),
            hash(SCRIPT)
        )
    }

    fn finish(self) -> String {
        self.render().expect("writing to a string cannot fail")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn text_stays_text() {
        let text = "</script><img src=x onerror=alert(1)>\"'\u{202e}";
        for page in [report(&fixture::with_text(text)), suite(&fixture::suite(text, 3))] {
            assert!(!page.contains("<img") && !page.contains('\u{202e}'));
            assert_eq!(page.matches("</script>").count(), 1);
            assert!(page.contains("&#60;img src=x onerror=alert(1)&#62;"));
        }
    }

    #[test]
    fn the_page_tells_the_findings_and_marks_the_change() {
        let page = report(&fixture::migration());
        for part in ["380,112 NULLs became empty strings", "0.<mark>7</mark>5", "payload.items[2].qty", "500 of 500"] {
            assert!(page.contains(part), "{part}");
        }
    }

    #[test]
    fn an_empty_report_has_no_empty_section() {
        let page = report(&Report { verdict: Verdict::Same, complete: true, ..Report::default() });
        assert!(page.contains("The tables are the same") && !page.contains("<h2>Samples") && !page.contains("NaN"));
    }
}
