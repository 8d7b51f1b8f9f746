//! The JSON that scripts read. `report.schema.json` describes every record.

use shardiff_common::Error;
use shardiff_common::report::{Report, SchemaReport};
use shardiff_common::suite::{ErrorRecord, SuiteReport};

/// The report of a diff, with a final newline.
pub fn report(report: &Report) -> String {
    finish(serde_json::to_string_pretty(report))
}

/// The report of `shardiff schema`, with a final newline.
pub fn schema(report: &SchemaReport) -> String {
    finish(serde_json::to_string_pretty(report))
}

/// The report of a suite, with a final newline.
pub fn suite(report: &SuiteReport) -> String {
    finish(serde_json::to_string_pretty(report))
}

/// The report of `shardiff fingerprint`, with a final newline.
pub fn fingerprint(made: &shardiff_common::fingerprint::Made) -> String {
    finish(serde_json::to_string_pretty(made))
}

/// What takes the report's place on exit 2, with a final newline.
pub fn error(error: &Error) -> String {
    finish(serde_json::to_string_pretty(&ErrorRecord::from(error)))
}

/// `--json -` often goes to a terminal, and serde escapes only the C0 controls. Other hidden characters can
/// occur only inside strings, where an escape means the same.
fn finish(json: serde_json::Result<String>) -> String {
    let json = json.expect("every map in a report has string keys");
    let mut out = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c > '~' && crate::visible::is_hidden(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(c);
        }
    }
    out + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;
    use serde_json::{Value, json};

    #[test]
    fn a_report_reads_back_and_holds_no_control_character() {
        let hostile = fixture::with_text("\u{1b}[2J\u{9b}2J\u{202e}\u{7f}\u{e0041}é");
        let text = report(&hostile);
        assert_eq!(serde_json::from_str::<Report>(&text).unwrap(), hostile);
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7f}', '\u{e0041}']));
        assert!(text.contains('é'));
    }

    #[test]
    fn an_error_has_its_class_and_remedy() {
        let record: Value = serde_json::from_str(&error(&Error::input("a.csv: no such file").hint("look"))).unwrap();
        let fields =
            json!({"class": "bad_input", "message": "a.csv: no such file", "retryable": false, "hint": "look"});
        assert_eq!(record, json!({"format_version": 1, "error": fields}));
    }
}
