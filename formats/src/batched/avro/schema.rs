//! What an Avro schema says that its Arrow form leaves out: Iceberg's field ids, and its maps whose keys are not strings.

use crate::batched::{Node, damaged};
use serde_json::{Value, json};
use shardiff_common::Result;
use shardiff_values::types::Type;

/// A file of anything but records is a table of one column, `value`.
pub fn as_record(schema: &str) -> Result<Value> {
    let schema: Value = serde_json::from_str(schema).map_err(|error| damaged(format_args!("its schema: {error}")))?;
    Ok(match schema["type"] == "record" {
        true => schema,
        false => json!({"type": "record", "name": "shardiff_row", "fields": [{"name": "value", "type": schema}]}),
    })
}

pub fn columns(record: &Value, arrow: &arrow_schema::Schema) -> Vec<Node> {
    let mut columns: Vec<_> = arrow.fields().iter().map(|field| Node::of_arrow(field)).collect();
    identify_fields(&mut columns, record);
    columns
}

fn identify_fields(nodes: &mut [Node], record: &Value) {
    for (node, field) in nodes.iter_mut().zip(record["fields"].as_array().into_iter().flatten()) {
        node.id = field["field-id"].as_i64().and_then(|id| id.try_into().ok());
        identify(node, &field["type"]);
    }
}

/// A type that is given by its name has no ids, and Iceberg gives no record so.
fn identify(node: &mut Node, schema: &Value) {
    let schema = schema.as_array().and_then(|union| union.iter().find(|branch| **branch != "null")).unwrap_or(schema);
    match (&mut node.ty, &mut node.parts[..]) {
        (Type::Struct(fields), parts) => {
            identify_fields(parts, schema);
            *fields = parts.iter().map(Node::field).collect();
        }
        (Type::List(item), [element]) => {
            identify(element, &schema["items"]);
            **item = element.ty.clone();
            if let ([key, value], true) = (&element.parts[..], schema["logicalType"] == "map") {
                node.ty = Type::Map(Box::new(key.ty.clone()), Box::new(value.ty.clone()));
                node.parts = std::mem::take(&mut element.parts);
            }
        }
        (Type::Map(_, item), [_, value]) => {
            identify(value, &schema["values"]);
            **item = value.ty.clone();
        }
        _ => {}
    }
}
