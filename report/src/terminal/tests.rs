use super::*;
use crate::{fixture, visible};
use shardiff_common::Sides;
use shardiff_common::report::{Cause, Footer, Leaf, SchemaReport};

fn at(width: usize) -> Style {
    Style { width, ..Style::default() }
}

fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(0, |from, part| from + text[from..].find(part).unwrap_or_else(|| panic!("no {part} in\n{text}")));
}

#[test]
fn the_unexplained_comes_before_the_patterns() {
    assert_in_order(
        &report(&fixture::migration(), at(100)),
        &[
            "DIFFERENT  4,390 rows changed, 500 missing, 500 extra, 110 match",
            "payload.items[2].qty: 1 → 2",
            "risk: 7 changes fit no pattern",
            "id=7  0.25 → 0.75",
            "note: 380,112 NULLs became empty strings",
            "--normalize note=empty-as-null",
            "created_at: 30,870 values are 1h late, all with channel = pos (estimate)",
        ],
    );
}

#[test]
fn a_wide_table_takes_one_screen_and_keeps_every_cause() {
    let wide = fixture::wide();
    for width in [80, 100, 200] {
        let text = report(&wide, at(width));
        assert!(text.lines().count() <= diff::HEIGHT, "{text}");
        assert_in_order(
            &text,
            &["risk: 7 changes", "more columns", "105 columns: 105,000 values were rounded", "--html"],
        );
        assert!(text.contains("1h late"), "{text}");
    }
}

#[test]
fn every_sample_is_shown_on_request() {
    let mut many = fixture::migration();
    many.samples.missing = (1000..1200).map(|id| fixture::missing(id, "x")).collect();
    assert!(!report(&many, at(100)).contains("id=1199"));
    assert!(report(&many, Style { all_samples: true, ..at(100) }).contains("id=1199"));
}

#[test]
fn lines_fit_any_width() {
    for mut hostile in
        [fixture::wide(), fixture::with_text(&"日本 語\t".repeat(200)), fixture::with_text(&"x".repeat(999))]
    {
        hostile.hints.iter_mut().for_each(|hint| hint.option = None);
        for (width, all_samples) in [(0, false), (41, true), (57, false), (80, true), (133, false)] {
            let style = Style { all_samples, ..at(width) };
            let text = report(&hostile, style) + &schema(&schema_of(&hostile), style);
            assert!(text.lines().all(|line| visible::width(line) <= width.max(40)), "{text}");
        }
    }
}

#[test]
fn no_text_reaches_the_terminal_as_a_control() {
    let text = "\u{1b}]0;x\u{7}\u{9b}2J\r\n\u{202e}";
    let hostile = fixture::with_text(text);
    let all = |style| {
        report(&hostile, style)
            + &schema(&schema_of(&hostile), style)
            + &error(&Error::input(text).hint(text), style)
            + &warning(&Note::warning("code", None, text), style)
    };
    let plain = all(Style { all_samples: true, ..at(200) });
    assert!(plain.chars().all(|c| c == '\n' || !visible::is_hidden(c)), "{plain:?}");
    assert!(plain.contains("<U+001B>]0;x<U+0007><U+009B>2J<CR><LF><U+202E>"));

    let colored = all(Style { all_samples: true, color: true, width: 200 });
    let mut runs = colored.split("\u{1b}[");
    let start = runs.next().unwrap().to_string();
    assert_eq!(start + &runs.map(|run| run.split_once('m').unwrap().1).collect::<String>(), plain);
}

#[test]
fn counts_stand_without_examples() {
    let mut masked = fixture::migration();
    masked.columns["risk"].examples.shift_remove(&Cause::Other);
    masked.columns["risk"].differences.clear();
    assert!(report(&masked, at(100)).contains("risk: 7 changes fit no pattern\n"));
}

#[test]
fn an_error_gives_its_hint_and_a_warning_its_side() {
    let failed = Error::input("a.csv: line 3 has 2 cells").hint("fix the row");
    assert_eq!(error(&failed, at(20)), "error: a.csv: line 3 has 2 cells\nhint: fix the row\n");
    let note = Note::warning("null_keys", shardiff_common::Side::Target, "2 rows have a NULL key");
    assert_eq!(warning(&note, at(20)), "warning: target: 2 rows have a NULL key\n");
}

fn schema_of(report: &shardiff_common::report::Report) -> SchemaReport {
    let leaf = |path: &str, physical: &str, departures: &[&str]| Leaf {
        path: path.into(),
        physical: physical.into(),
        codec: "ZSTD".into(),
        departures: departures.iter().map(|text| text.to_string()).collect(),
        ..Leaf::default()
    };
    let file = &report.provenance.inputs.source.location;
    let footer = |leaves| vec![Footer { file: file.clone(), files: 3, writer: Some(file.clone()), leaves }];
    let source = footer(vec![leaf("id", "INT32", &[]), leaf("tags[]", "INT32", &[])]);
    let target = footer(vec![leaf("tags[]", "INT32", &["a 2-level shredded array"]), leaf("id", "INT64", &[])]);
    let (schema, notes) = (report.schema.clone(), report.notes.clone());
    SchemaReport { schema, notes, physical: Some(Sides { source, target }), ..SchemaReport::default() }
}

#[test]
fn schemas_and_footers_stand_side_by_side() {
    let text = schema(&schema_of(&fixture::migration()), at(100));
    let squeezed = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    assert_in_order(
        &squeezed,
        &[
            "risk float64 float32 retyped, compatible",
            "address.zip field - only in the source",
            "≠ id INT32, ZSTD INT64, ZSTD",
            "! tags[] INT32, ZSTD INT32, ZSTD",
            "! target tags[]: a 2-level shredded array",
        ],
    );
}
