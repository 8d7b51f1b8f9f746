//! The suite file's JSON Schema, for editors. `docs/suite.schema.json` is a copy.

use crate::args::settings::Definition;
use serde_json::{Map, Value, json};

fn setting(known: Definition) -> (String, Value) {
    let shape = match (known.is_flag(), known.repeats()) {
        (true, _) => "flag",
        (_, true) => "values",
        _ => "value",
    };
    (known.name().into(), json!({"$ref": format!("#/$defs/{shape}")}))
}

pub fn text() -> String {
    let [of_run, of_table]: [Map<_, _>; 2] = [true, false]
        .map(|for_run| Definition::all().filter(|known| known.is_for_run() == for_run).map(setting).collect());
    let described = |shape: &str, text: &str| json!({"$ref": format!("#/$defs/{shape}"), "description": text});
    let section = |own: Value| json!({"$ref": "#/$defs/settings", "properties": own, "unevaluatedProperties": false});
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A shardiff suite file",
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "source": described("value", "The tables as they were. A path is relative to this file."),
            "target": described("value", "The tables as they are now."),
            "namespace": described("value", "A database's schema or a catalog's namespace, for both sides."),
            "source-namespace": described("value", "The source's."),
            "target-namespace": described("value", "The target's."),
            "skip": described("values", "Globs of the tables to leave out."),
            "only": described("values", "Globs of the only tables to compare."),
            "defaults": section(of_run.into()),
            "tables": {
                "type": "object",
                "additionalProperties": section(json!({"target": described("value", "The target's name for it.")})),
            },
        },
        "$defs": {
            "flag": {"type": "boolean"},
            "value": {"type": ["string", "number"]},
            "values": {"type": ["string", "number", "array"], "items": {"$ref": "#/$defs/value"}},
            "settings": {"description": "The long options of `shardiff diff`.", "type": "object", "properties": of_table},
        },
    });
    format!("{schema:#}\n")
}
