//! Reports for the tests.

use serde_json::{Value, json};
use shardiff_common::Error;
use shardiff_common::report::{Cause, Report, Sample};
use shardiff_common::suite::{SuiteHint, SuiteReport, Table};

pub fn missing(id: u64, text: &str) -> Sample {
    serde_json::from_value(json!({"key": {"id": id.to_string()}, "cells": {"note": {"source": text}}})).unwrap()
}

fn column(cause: &str, cells: u64, source: Value, target: Value) -> Value {
    let examples = json!([{"key": {"id": "7"}, "source": source, "target": target}]);
    json!({"changed": cells, "tolerated": 0, "causes": {cause: cells}, "examples": {cause: examples}})
}

/// A report with something in every section, and `text` wherever a user's text can be.
pub fn with_text(text: &str) -> Report {
    let mut report = serde_json::to_value(Report::default()).unwrap();
    let mut risk = column("other", 7, json!("0.25"), json!("0.75"));
    risk["differences"] = json!({"other": {"largest": "+0.5", "usual": "+0.2", "constant": false}});
    let mut late = column("time_shift", 30_870, json!("2026-03-14 10:00:00"), json!("2026-03-14 11:00:00"));
    late["differences"] = json!({"time_shift": {"largest": "+1h", "usual": "+1h", "constant": true}});
    late["shared"] = json!({"time_shift": {"column": "channel", "value": "pos", "estimate": true}});
    let mut payload = column("other", 1, json!("{…}"), json!("{…}"));
    payload["examples"]["other"][0]["paths"] =
        json!([{"path": "payload.items[2].qty", "source": "1", "target": "2"}, {"path": text, "source": text}]);
    let mut named = column("truncated", 2, json!(format!("{text}!")), json!(text));
    named["shared"] = json!({"truncated": {"column": text, "value": text, "estimate": false}});
    let changed = json!({"key": {text: text}, "cells": {text: {"source": text, "target": null}}});
    let input = json!({"location": text, "format": text, "snapshot": text, "files": [
        {"path": text, "size": 1, "etag": text}, {"path": "b", "size": 2000}]});
    let filled = json!({
        "complete": true,
        "rows": {"source": 5000, "target": 5000, "match": 110, "changed": 4390, "missing": 500, "extra": 500, "tolerated": 0},
        "columns": {
            "note": column("null_to_empty", 380_112, Value::Null, json!("")),
            "created_at": late, "risk": risk, "payload": payload, text: named,
        },
        "schema": {
            "only_in_source": ["address.zip"], "only_in_target": [text], "different": false,
            "retyped": [{"column": "risk", "source": "float64", "target": "float32", "compatible": true}],
            "columns": [{"name": "risk", "source": "float64", "target": "float32"}, {"name": text, "target": text}],
        },
        "samples": {
            "changed": [changed], "missing": [missing(3, text)], "extra": [],
            "duplicated": [{"key": {"id": text}, "source": 1, "target": 2}],
        },
        "locations": [{"side": "source", "path": text, "rows": 500, "differing": 500}],
        "hints": [
            {"text": "empty strings", "option": "--normalize note=empty-as-null", "column": "note", "cause": "null_to_empty"},
            {"text": text, "option": text},
        ],
        "notes": [{"level": "note", "code": text, "side": "source", "text": text}],
    });
    report.as_object_mut().unwrap().extend(filled.as_object().unwrap().clone());
    if text != "item" {
        let tables = json!({"source": text, "target": null});
        report["scope"] =
            json!({"exact": false, "columns_left_out": [text], "filters": [text], "rules": [text], "tables": tables});
    }
    report["title"] = json!((text != "item").then_some(text));
    report["keys"]["columns"] = json!(["id"]);
    report["provenance"]["command"] = json!(text);
    report["provenance"]["inputs"] = json!({"source": input, "target": input});
    serde_json::from_value(report).unwrap()
}

pub fn migration() -> Report {
    with_text("item")
}

/// The migration with 105 more columns, each changed in two ways.
pub fn wide() -> Report {
    let mut report = migration();
    let sample = report.samples.changed[0].cells[0].clone();
    for n in 0..105 {
        let mut changed = report.columns["risk"].clone();
        changed.causes = [(Cause::Rounded, 1000), (Cause::Other, 800_000)].into();
        report.columns.insert(format!("c{n:03}"), changed);
        report.samples.changed[0].cells.insert(format!("c{n:03}"), sample.clone());
    }
    report.samples.changed = vec![report.samples.changed[0].clone(); 10];
    report
}

/// A suite of `tables` copies of [`with_text`], and a table of each other standing.
pub fn suite(text: &str, tables: usize) -> SuiteReport {
    let report = Report { title: None, ..with_text(text) };
    let copies = (0..tables).map(|n| (format!("t{n}{text}"), Table::new(text, Ok(report.clone()))));
    let broken = ("broken".into(), Table::new("broken", Err(Error::input(text).hint(text))));
    let mut suite = SuiteReport {
        title: Some(text.into()),
        only_in_source: vec![format!("old{text}")],
        skipped: vec![format!("tmp{text}")],
        tables: copies.chain([broken]).collect(),
        hints: vec![SuiteHint { text: text.into(), tables: Vec::new(), lines: vec![text.into()] }],
        notes: report.notes.clone(),
        ..SuiteReport::default()
    };
    (suite.provenance.command, suite.provenance.inputs.source.location) = (text.into(), text.into());
    suite.conclude()
}
