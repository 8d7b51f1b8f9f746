//! What a file's schema means: its columns as trees of lists, maps, structs and Variants over leaves.

use super::decode::{damaged, unsupported};
use super::hints::Hints;
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Stored};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type as Element};
use shardiff_common::{Error, Result};
use shardiff_values::limits;
use shardiff_values::types::{Field, Type, Unit};
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Physical {
    Boolean,
    Int32,
    Int64,
    Int96,
    Float,
    Double,
    Bytes,
    Fixed(usize),
}

impl Physical {
    /// The bytes in a PLAIN value, if every value has as many.
    pub fn width(self) -> Option<usize> {
        match self {
            Physical::Boolean | Physical::Bytes => None,
            Physical::Int32 | Physical::Float => Some(4),
            Physical::Int64 | Physical::Double => Some(8),
            Physical::Int96 => Some(12),
            Physical::Fixed(width) => Some(width),
        }
    }
}

impl fmt::Display for Physical {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Physical::Bytes => f.write_str("BYTE_ARRAY"),
            Physical::Fixed(width) => write!(f, "FIXED_LEN_BYTE_ARRAY({width})"),
            other => f.write_str(&format!("{other:?}").to_uppercase()),
        }
    }
}

/// How a leaf's dates or timestamps count days before 1582.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Calendar {
    Gregorian,
    /// Spark's legacy calendar. Values are moved to the Gregorian day of the same name.
    Julian,
    /// Perhaps the same, or in a time zone whose history only the writer's Java knew. Values are read as stored.
    Doubtful,
}

/// A stored column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Leaf {
    pub physical: Physical,
    pub ty: Type,
    /// The definition level of a value that is not NULL.
    pub defined: u32,
    /// The highest repetition level.
    pub repeated: u32,
    /// The digits after the point, which [`Type::Numeric`] does not carry.
    pub scale: i32,
    pub calendar: Calendar,
    /// Its logical type, as the specification writes it.
    pub annotation: Option<String>,
    /// The annotation is newer than this reader, so the type is the physical one.
    pub unknown: bool,
}

impl Leaf {
    /// Whether its values are big-endian integers of one width that 16 bytes hold, as most decimals are.
    pub fn is_fixed_integer(&self) -> bool {
        matches!((self.physical, &self.ty), (Physical::Fixed(1..=16), Type::Decimal { precision: ..=38, .. }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub name: String,
    pub id: Option<i32>,
    /// The definition level from which it is not NULL. A list or map has an item from one level higher.
    pub defined: u32,
    /// The leaves under it, by their place in the file.
    pub leaves: Range<usize>,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Leaf,
    Struct(Vec<Node>),
    Variant(Vec<Node>),
    List(Box<Node>, Repeats),
    /// Its item is a struct of a key and, usually, a value.
    Map(Box<Node>, Repeats),
    /// Names what cannot be read.
    Unreadable(String),
}

/// How a list or map is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repeats {
    Standard,
    /// A list whose repeated field is the element, or a map marked only with MAP_KEY_VALUE.
    Legacy,
    /// A repeated field with no LIST around it.
    Bare,
}

impl Node {
    pub fn children(&self) -> &[Node] {
        match &self.shape {
            Shape::Struct(fields) | Shape::Variant(fields) => fields,
            Shape::List(item, _) | Shape::Map(item, _) => std::slice::from_ref(item),
            Shape::Leaf | Shape::Unreadable(_) => &[],
        }
    }

    pub fn child(&self, name: &str) -> Option<&Node> {
        self.children().iter().find(|child| child.name == name)
    }

    /// Fails if any part of it cannot be read.
    pub fn check(&self) -> Result<()> {
        match &self.shape {
            Shape::Unreadable(what) => Err(unsupported(what)),
            _ => self.children().iter().try_for_each(Node::check),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Schema {
    pub columns: Vec<Node>,
    pub leaves: Vec<Leaf>,
    /// Places in `columns`, in order of name and of field id.
    by_name: Vec<usize>,
    by_id: Vec<(i32, usize)>,
}

impl Schema {
    pub fn new(stored: &SchemaDescriptor, hints: &Hints) -> Result<Self> {
        let roots = stored.root_schema().get_fields();
        if roots.len() > limits::COLUMNS {
            return Err(Error::input(format!("it has more than {} columns, which is the limit", limits::COLUMNS)));
        }
        let leaves = stored.columns().iter().enumerate().map(|(at, column)| leaf(column, at, hints));
        let leaves = leaves.collect::<Result<_>>()?;
        let mut walk = Walk { next_leaf: 0, bare_variants: hints.bare_variants };
        let columns: Vec<_> = roots.iter().map(|root| walk.field(root, 0, 0)).collect();
        let mut by_name: Vec<_> = (0..columns.len()).collect();
        by_name.sort_by_key(|&at| &columns[at].name);
        if let Some(pair) = by_name.windows(2).find(|pair| columns[pair[0]].name == columns[pair[1]].name) {
            return Err(Error::input(format!("two columns are named `{}`", columns[pair[0]].name))
                .hint("write the file again with distinct names"));
        }
        let mut by_id: Vec<_> = columns.iter().enumerate().filter_map(|(at, node)| Some((node.id?, at))).collect();
        by_id.sort_unstable();
        Ok(Self { columns, leaves, by_name, by_id })
    }

    pub fn named(&self, name: &str) -> Option<&Node> {
        let at = self.by_name.binary_search_by_key(&name, |&at| &self.columns[at].name).ok()?;
        Some(&self.columns[self.by_name[at]])
    }

    pub fn numbered(&self, id: i32) -> Option<&Node> {
        Some(&self.columns[self.by_id[self.by_id.binary_search_by_key(&id, |(id, _)| *id).ok()?].1])
    }

    pub fn fields(&self) -> Vec<Field> {
        self.fields_of(&self.columns)
    }

    fn fields_of(&self, nodes: &[Node]) -> Vec<Field> {
        nodes.iter().map(|node| Field::new(&node.name, self.type_of(node))).collect()
    }

    /// What cannot be read has the type that goes with any other.
    pub fn type_of(&self, node: &Node) -> Type {
        match &node.shape {
            Shape::Leaf => self.leaves[node.leaves.start].ty.clone(),
            Shape::Struct(fields) => Type::Struct(self.fields_of(fields)),
            Shape::Variant(_) => Type::Variant,
            Shape::List(item, _) => Type::List(Box::new(self.type_of(item))),
            Shape::Map(entry, _) => {
                let part = |at| Box::new(entry.children().get(at).map_or(Type::Null, |part| self.type_of(part)));
                Type::Map(part(0), part(1))
            }
            Shape::Unreadable(_) => Type::Null,
        }
    }
}

/// Goes through a schema in the order of its leaves.
struct Walk {
    next_leaf: usize,
    bare_variants: bool,
}

fn repetition(element: &Element) -> Repetition {
    let info = element.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

fn count_leaves(element: &Element) -> usize {
    if element.is_primitive() { 1 } else { element.get_fields().iter().map(|field| count_leaves(field)).sum() }
}

impl Walk {
    /// A field of a group that is defined from level `parent`.
    fn field(&mut self, element: &Element, parent: u32, depth: usize) -> Node {
        match repetition(element) {
            Repetition::REQUIRED => self.node(element, parent, depth),
            Repetition::OPTIONAL => self.node(element, parent + 1, depth),
            Repetition::REPEATED => {
                let item = Box::new(self.node(element, parent + 1, depth + 1));
                let (name, leaves) = (item.name.clone(), item.leaves.clone());
                Node { name, id: item.id, defined: parent, leaves, shape: Shape::List(item, Repeats::Bare) }
            }
        }
    }

    /// An element, apart from its own repetition.
    fn node(&mut self, element: &Element, defined: u32, depth: usize) -> Node {
        self.shaped(element, defined, |walk| match () {
            _ if depth > limits::DEPTH => Shape::Unreadable(format!("nesting more than {} levels deep", limits::DEPTH)),
            _ if element.is_primitive() => Shape::Leaf,
            _ => walk.group(element, defined, depth + 1),
        })
    }

    fn shaped(&mut self, element: &Element, defined: u32, shape: impl FnOnce(&mut Self) -> Shape) -> Node {
        let (info, first) = (element.get_basic_info(), self.next_leaf);
        let shape = shape(self);
        self.next_leaf = first + count_leaves(element);
        let id = info.has_id().then(|| info.id());
        Node { name: element.name().to_owned(), id, defined, leaves: first..self.next_leaf, shape }
    }

    fn fields(&mut self, group: &Element, defined: u32, depth: usize) -> Vec<Node> {
        group.get_fields().iter().map(|field| self.field(field, defined, depth)).collect()
    }

    fn group(&mut self, group: &Element, defined: u32, depth: usize) -> Shape {
        let info = group.get_basic_info();
        let repeated = match group.get_fields() {
            [] => return Shape::Unreadable("a group with no fields".into()),
            [only] if repetition(only) == Repetition::REPEATED => Some(only),
            _ => None,
        };
        let is_entry = |entry: &Element| entry.is_group() && matches!(entry.get_fields().len(), 1 | 2);
        match (info.converted_type(), repeated) {
            (ConvertedType::LIST, Some(repeated)) => match wrapped_element(group, repeated) {
                Some(element) => Shape::List(Box::new(self.field(element, defined + 1, depth)), Repeats::Standard),
                None => Shape::List(Box::new(self.node(repeated, defined + 1, depth)), Repeats::Legacy),
            },
            (kind @ (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE), Some(entry)) if is_entry(entry) => {
                let item =
                    self.shaped(entry, defined + 1, |walk| Shape::Struct(walk.fields(entry, defined + 1, depth)));
                Shape::Map(Box::new(item), if kind == ConvertedType::MAP { Repeats::Standard } else { Repeats::Legacy })
            }
            (kind @ (ConvertedType::LIST | ConvertedType::MAP), _) => {
                Shape::Unreadable(format!("a {kind} group that is not laid out as one"))
            }
            _ => {
                let fields = self.fields(group, defined, depth);
                let mut names = HashSet::new();
                if let Some(twice) = fields.iter().find(|field| !names.insert(field.name.as_str())) {
                    return Shape::Unreadable(format!("a struct with two fields named `{}`", twice.name));
                }
                let alike = names.contains("metadata")
                    && names.len() > 1
                    && names.iter().all(|name| matches!(*name, "metadata" | "value" | "typed_value"));
                let marked = matches!(info.logical_type_ref(), Some(LogicalType::Variant(_)));
                if marked || (alike && self.bare_variants) { Shape::Variant(fields) } else { Shape::Struct(fields) }
            }
        }
    }
}

/// The element of a 3-level list. By the specification's rules for older files, None if `repeated` is the element.
fn wrapped_element<'a>(list: &Element, repeated: &'a Element) -> Option<&'a Element> {
    let [only] = repeated.is_group().then(|| repeated.get_fields())? else { return None };
    let legacy_name = repeated.name() == "array" || repeated.name().strip_suffix("_tuple") == Some(list.name());
    (repetition(only) != Repetition::REPEATED && !legacy_name).then_some(only)
}

fn unit(unit: &TimeUnit) -> Unit {
    match unit {
        TimeUnit::MILLIS => Unit::Milli,
        TimeUnit::MICROS => Unit::Micro,
        TimeUnit::NANOS => Unit::Nano,
    }
}

/// The `parquet` crate has checked that the annotation suits the physical type.
fn leaf(column: &ColumnDescriptor, at: usize, hints: &Hints) -> Result<Leaf> {
    use ConvertedType as C;
    let int = |bits, signed| Type::Int { bits, signed };
    let (physical, bare) = match column.physical_type() {
        Stored::BOOLEAN => (Physical::Boolean, Type::Boolean),
        Stored::INT32 => (Physical::Int32, int(32, true)),
        Stored::INT64 => (Physical::Int64, int(64, true)),
        Stored::INT96 => (Physical::Int96, Type::WideTimestamp { utc: false }),
        Stored::FLOAT => (Physical::Float, Type::Float { bits: 32 }),
        Stored::DOUBLE => (Physical::Double, Type::Float { bits: 64 }),
        Stored::BYTE_ARRAY => (Physical::Bytes, Type::Binary),
        Stored::FIXED_LEN_BYTE_ARRAY => {
            let width = column.type_length().try_into().map_err(|_| damaged("a column has a negative width"))?;
            (Physical::Fixed(width), Type::Binary)
        }
    };
    let (logical, converted) = (column.logical_type_ref(), column.converted_type());
    let (precision, scale) = (column.type_precision(), column.type_scale());
    let ty = match (logical, converted) {
        (Some(LogicalType::Time(time)), _) => Type::Time { unit: unit(&time.unit) },
        (Some(LogicalType::Timestamp(at)), _) => Type::Timestamp { unit: unit(&at.unit), utc: at.is_adjusted_to_u_t_c },
        (Some(LogicalType::Unknown), _) => Type::Null,
        (Some(LogicalType::Uuid), _) => Type::Uuid,
        (Some(LogicalType::Float16), _) => Type::Float { bits: 16 },
        (_, C::UTF8 | C::ENUM) => Type::String,
        (_, C::JSON) => Type::Json,
        (_, C::DECIMAL) if precision > 76 => Type::Numeric,
        (_, C::DECIMAL) => Type::Decimal { precision: precision as u8, scale: scale as i8 },
        (_, C::DATE) => Type::Date,
        (_, C::TIME_MILLIS) => Type::Time { unit: Unit::Milli },
        (_, C::TIME_MICROS) => Type::Time { unit: Unit::Micro },
        (_, C::TIMESTAMP_MILLIS) => Type::Timestamp { unit: Unit::Milli, utc: true },
        (_, C::TIMESTAMP_MICROS) => Type::Timestamp { unit: Unit::Micro, utc: true },
        (_, C::INT_8 | C::UINT_8) => int(8, converted == C::INT_8),
        (_, C::INT_16 | C::UINT_16) => int(16, converted == C::INT_16),
        (_, C::UINT_32) => int(32, false),
        (_, C::UINT_64) => int(64, false),
        (_, C::INTERVAL) => Type::Interval,
        _ => hints.integer_meaning(at, physical).unwrap_or(bare),
    };
    let annotation = match (logical, &ty) {
        (None, _) if converted == C::NONE => None,
        _ if converted == C::DECIMAL => Some(format!("DECIMAL({precision},{scale})")),
        (Some(LogicalType::Integer(int)), _) => {
            Some(format!("INT({}, {}signed)", int.bit_width, if int.is_signed { "" } else { "un" }))
        }
        (Some(_), Type::Time { unit }) => Some(format!("TIME({unit})")),
        (Some(_), Type::Timestamp { unit, utc }) => {
            Some(format!("TIMESTAMP({unit}{})", if *utc { ", UTC" } else { "" }))
        }
        (Some(LogicalType::_Unknown { field_id }), _) => Some(format!("logical type number {field_id}")),
        (Some(other), _) => format!("{other:?}").split(['(', ' ']).next().map(str::to_uppercase),
        (None, _) => Some(converted.to_string()),
    };
    Ok(Leaf {
        physical,
        calendar: hints.calendar(&ty),
        ty,
        defined: column.max_def_level() as u32,
        repeated: column.max_rep_level() as u32,
        scale,
        annotation,
        unknown: matches!(logical, Some(LogicalType::_Unknown { .. })) && converted == C::NONE,
    })
}
