//! A footer as `schema --physical` shows it, with what departs from the Parquet specification.

use super::decode::Codec;
use super::footer::Footer;
use super::schema::{Calendar, Leaf, Node, Physical, Repeats, Shape};
use shardiff_common::report;
use shardiff_values::types::{Type, Unit};

/// What the groups above a leaf have to say about it.
#[derive(Clone, Default)]
struct Above {
    path: String,
    layout: Vec<String>,
    departures: Vec<String>,
    in_variant: bool,
    id: Option<i32>,
}

pub fn describe(file: &str, footer: &Footer) -> report::Footer {
    let mut leaves = Vec::new();
    for column in &footer.schema.columns {
        walk(footer, column, Above { path: column.name.clone(), ..Above::default() }, &mut leaves);
    }
    report::Footer { file: file.to_owned(), files: 1, writer: footer.writer.clone(), leaves }
}

fn add(list: &mut Vec<String>, text: &str) {
    if !list.iter().any(|known| known == text) {
        list.push(text.to_owned());
    }
}

fn walk(footer: &Footer, node: &Node, mut above: Above, out: &mut Vec<report::Leaf>) {
    // The fields of a Variant seldom have ids of their own.
    above.id = node.id.or(above.id.filter(|_| above.in_variant));
    match &node.shape {
        Shape::Leaf => out.push(leaf(footer, node.leaves.start, above)),
        Shape::Unreadable(what) => {
            add(&mut above.departures, &format!("{what}, which cannot be read"));
            out.push(report::Leaf {
                path: above.path,
                physical: "group".into(),
                departures: above.departures,
                ..Default::default()
            });
        }
        Shape::Struct(fields) | Shape::Variant(fields) => {
            if matches!(node.shape, Shape::Variant(_)) {
                add(
                    &mut above.layout,
                    if node.child("typed_value").is_some() { "shredded Variant" } else { "Variant" },
                );
                above.in_variant = true;
            }
            for field in fields {
                let mut below = Above { path: format!("{}.{}", above.path, field.name), ..above.clone() };
                if above.in_variant {
                    variant_field(node, field, &mut below.departures);
                }
                walk(footer, field, below, out);
            }
        }
        Shape::List(item, repeats) => {
            let layout = match repeats {
                Repeats::Standard => "3-level list",
                Repeats::Legacy => "2-level list",
                Repeats::Bare => "repeated field",
            };
            add(&mut above.layout, layout);
            if above.in_variant && *repeats != Repeats::Standard {
                add(&mut above.departures, "a shredded array must be a 3-level list");
            }
            if above.in_variant && item.defined > node.defined + 1 {
                add(&mut above.departures, "a shredded array's element must be required");
            }
            above.path += "[]";
            walk(footer, item, above, out);
        }
        Shape::Map(entry, repeats) => {
            add(&mut above.layout, if *repeats == Repeats::Standard { "map" } else { "legacy map" });
            for (part, name) in entry.children().iter().zip(["key", "value"]) {
                let mut below = Above { path: format!("{}{{}}.{name}", above.path), ..above.clone() };
                if name == "key" && part.defined > entry.defined {
                    add(&mut below.departures, "a map's key must be required");
                }
                walk(footer, part, below, out);
            }
        }
    }
}

fn variant_field(group: &Node, field: &Node, departures: &mut Vec<String>) {
    let optional = field.defined > group.defined;
    if matches!(group.shape, Shape::Variant(_)) {
        if field.name == "metadata" && optional {
            add(departures, "a Variant's metadata must be required");
        }
    } else if group.name == "typed_value"
        && optional
        && matches!(field.shape, Shape::Struct(_))
        && field.name != "typed_value"
    {
        add(departures, "a shredded object's field must be a required group");
    }
}

fn leaf(footer: &Footer, number: usize, mut above: Above) -> report::Leaf {
    let leaf = &footer.schema.leaves[number];
    let mut codecs = Vec::new();
    let used = (0..16).filter(|id| footer.totals[number].codecs >> id & 1 == 1);
    used.for_each(|id| add(&mut codecs, Codec::from_id(id).name()));
    if above.in_variant && above.path.ends_with(".typed_value") {
        above.departures.extend(shredded_type(leaf));
    } else if leaf.physical == Physical::Int96 {
        add(&mut above.departures, "INT96 is deprecated");
    }
    if codecs.iter().any(|codec| codec == "LZ4") {
        add(&mut above.departures, "the LZ4 codec is deprecated in favour of LZ4_RAW");
    }
    if leaf.calendar != Calendar::Gregorian {
        add(&mut above.layout, "legacy calendar");
    }
    report::Leaf {
        path: above.path,
        physical: leaf.physical.to_string(),
        logical: leaf.annotation.clone(),
        layout: above.layout,
        field_id: above.id,
        codec: codecs.join(", "),
        departures: above.departures,
    }
}

/// Holds a `typed_value` to the table of shredded types.
fn shredded_type(leaf: &Leaf) -> Option<String> {
    match (&leaf.ty, leaf.physical) {
        (Type::Decimal { precision: precision @ ..=18, .. }, Physical::Bytes | Physical::Fixed(_)) => {
            Some(format!("a shredded decimal({precision}) must be {}", if *precision <= 9 { "INT32" } else { "INT64" }))
        }
        (Type::Boolean | Type::Int { signed: true, .. } | Type::Float { bits: 32.. } | Type::Date | Type::Uuid, _)
        | (Type::String | Type::Binary, Physical::Bytes)
        | (Type::Decimal { precision: ..=38, .. } | Type::Time { unit: Unit::Micro }, _)
        | (Type::Timestamp { unit: Unit::Micro | Unit::Nano, .. }, _) => None,
        (ty, physical) => Some(format!("a Variant cannot be shredded as {ty} in {physical}")),
    }
}
