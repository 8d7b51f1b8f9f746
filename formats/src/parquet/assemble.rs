//! Putting a column's lists, maps, structs and Variants together again from its leaves' levels.

use super::column::Column;
use super::convert::convert;
use super::decode::{BATCH_VALUES, Batch, Cells, at_least, damaged};
use super::schema::{Leaf, Node, Schema, Shape};
use super::variant;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{FieldRef, Fields};
use shardiff_common::{Error, Result};
use shardiff_values::types::{self, Field, Type};
use shardiff_values::value::{self, Value};
use std::sync::Arc;

/// Which of a leaf's levels are cells of an array: all at the top, and one for each item within a list.
#[derive(Clone, Copy, Default)]
struct Scope {
    /// A cell begins at a repetition level up to this…
    repeated: u32,
    /// …and a definition level from this.
    defined: u32,
}

impl Scope {
    /// The NULLs among cells that are defined from the level `defined`.
    fn nulls(self, batch: &Batch, defined: u32) -> Option<NullBuffer> {
        let Batch { repetitions, definitions, .. } = batch;
        let null = self.defined..defined;
        if let Some(valid) = &batch.valid {
            return (!null.is_empty()).then(|| NullBuffer::new(valid.clone())).filter(|nulls| nulls.null_count() > 0);
        }
        if null.is_empty() || !definitions.iter().fold(false, |any, level| any | null.contains(level)) {
            return None;
        }
        if repetitions.is_empty() {
            return Some(NullBuffer::new(at_least(definitions, defined)));
        }
        let (mut cells, mut count) = (vec![0; definitions.len()], 0);
        for (&repeated, &level) in repetitions.iter().zip(definitions) {
            cells[count] = level;
            count += usize::from((repeated <= self.repeated) & (level >= self.defined));
        }
        Some(NullBuffer::new(at_least(&cells[..count], defined)))
    }
}

/// How to make one array.
pub struct Assembly<'a> {
    scope: Scope,
    /// The definition level from which a cell is not NULL.
    defined: u32,
    /// A leaf under it, by its place among the batches. Every one tells the same of the levels above it.
    batch: usize,
    step: Step<'a>,
}

enum Step<'a> {
    /// It keeps the array that it made last.
    Constant(Type, Value<'a>, Option<ArrayRef>),
    Leaf(&'a Leaf, Type),
    Struct(Fields, Vec<Assembly<'a>>),
    List(FieldRef, Box<Assembly<'a>>),
    Variant(&'a Schema, &'a Node, Box<Assembly<'a>>),
}

/// Works out assemblies, and collects the leaves that they need.
pub struct Binder<'a> {
    pub schema: &'a Schema,
    /// By their place in the file.
    pub leaves: Vec<usize>,
}

impl<'a> Binder<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, leaves: Vec::new() }
    }

    pub fn column(&mut self, column: &'a Column, absent: &Value<'a>) -> Result<Assembly<'a>> {
        let assembly = match column.find.column(self.schema) {
            Some(node) => self.bind(node, &column.ty, &column.parts, Scope::default()),
            None => Ok(constant(&column.ty, absent)),
        };
        assembly.map_err(|error| error.at(format_args!("column `{}`", column.name)))
    }

    fn bind(&mut self, node: &'a Node, ty: &Type, parts: &'a [Column], scope: Scope) -> Result<Assembly<'a>> {
        let batch = self.leaves.len();
        let within = Scope { repeated: scope.repeated + 1, defined: node.defined + 1 };
        let inner = |at: usize| parts.get(at).map_or(&[][..], |part| &part.parts);
        let step = match (&node.shape, ty) {
            (Shape::Leaf, _) => Step::Leaf(&self.schema.leaves[node.leaves.start], ty.clone()),
            (Shape::Struct(stored), Type::Struct(fields)) => {
                let members = fields.iter().enumerate().map(|(at, field)| {
                    let (found, absent) = match parts.get(at) {
                        Some(part) => (part.find.field(node), &part.absent),
                        None => {
                            let in_place = stored.get(at).filter(|stored| stored.name == field.name);
                            (in_place.or_else(|| node.child(&field.name)), &Value::Null)
                        }
                    };
                    found.map_or_else(
                        || Ok(constant(&field.ty, absent)),
                        |found| self.bind(found, &field.ty, inner(at), scope),
                    )
                });
                let members = members.collect::<Result<_>>()?;
                Step::Struct(types::members(fields), members)
            }
            (Shape::Struct(stored) | Shape::Variant(stored), Type::Variant) => {
                let fields: Vec<_> =
                    stored.iter().map(|part| Field::new(&part.name, self.schema.type_of(part))).collect();
                let members = stored.iter().zip(&fields).map(|(part, field)| self.bind(part, &field.ty, &[], scope));
                let step = Step::Struct(types::members(&fields), members.collect::<Result<_>>()?);
                Step::Variant(self.schema, node, Box::new(Assembly { scope, defined: node.defined, batch, step }))
            }
            (Shape::List(item, _), Type::List(element)) => {
                Step::List(types::element(element.arrow()), Box::new(self.bind(item, element, inner(0), within)?))
            }
            (Shape::Map(entry, _), Type::Map(key, value)) => {
                let fields = types::entry(key, value);
                let members = fields.iter().enumerate().map(|(at, field)| match entry.children().get(at) {
                    Some(part) => self.bind(part, &field.ty, inner(at), within),
                    None => Ok(constant(&field.ty, &Value::Null)),
                });
                let step = Step::Struct(types::members(&fields), members.collect::<Result<_>>()?);
                let entries = Assembly { scope: within, defined: entry.defined, batch, step };
                Step::List(types::element(Type::Struct(fields.into()).arrow()), Box::new(entries))
            }
            _ => {
                node.check()?;
                let stored = self.schema.type_of(node);
                return Err(Error::input(format!("`{}` is {stored} in the file and {ty} in the table", node.name))
                    .hint("leave the column out with --ignore"));
            }
        };
        // A struct that has none of the wanted fields still needs a leaf, to tell where it is NULL.
        if self.leaves.len() == batch {
            node.check()?;
            self.leaves.push(node.leaves.start);
        }
        Ok(Assembly { scope, defined: node.defined, batch, step })
    }
}

fn constant<'a>(ty: &Type, value: &Value<'a>) -> Assembly<'a> {
    Assembly { scope: Scope::default(), defined: 0, batch: 0, step: Step::Constant(ty.clone(), value.clone(), None) }
}

fn disagree() -> Error {
    damaged("the leaves of a nested column do not agree")
}

impl Assembly<'_> {
    /// Makes the array of `cells` cells, and takes the values out of `batches`. It may take up to `largest` bytes.
    pub fn array(&mut self, batches: &mut [Batch], cells: usize, largest: usize) -> Result<ArrayRef> {
        let Self { scope, defined, batch, .. } = *self;
        let array: ArrayRef = match &mut self.step {
            Step::Constant(ty, value, last) => {
                let array = match last.take().filter(|array| array.len() >= cells) {
                    Some(array) => array,
                    None if value.is_null() => arrow_array::new_null_array(&ty.arrow(), cells),
                    None => value::constant(ty, value, cells)?,
                };
                *last = (cells <= BATCH_VALUES).then(|| array.clone());
                array.slice(0, cells)
            }
            Step::Leaf(leaf, ty) => {
                let nulls = scope.nulls(&batches[batch], defined);
                let mut values = std::mem::replace(&mut batches[batch].cells, Cells::Four(Vec::new()));
                if let Some(nulls) = &nulls {
                    if nulls.len() - nulls.null_count() != values.len() {
                        return Err(disagree());
                    }
                    values.spread(nulls.inner());
                }
                convert(leaf, values, nulls, ty)?
            }
            Step::Struct(fields, members) => {
                let nulls = scope.nulls(&batches[batch], defined);
                let members = members.iter_mut().map(|member| member.array(batches, cells, largest));
                let array =
                    StructArray::try_new_with_length(fields.clone(), members.collect::<Result<_>>()?, nulls, cells);
                Arc::new(array.map_err(|_| disagree())?)
            }
            Step::List(field, items) => {
                let nulls = scope.nulls(&batches[batch], defined);
                let offsets = offsets(&batches[batch], scope, items.scope)?;
                let items = items.array(batches, offsets[offsets.len() - 1] as usize, largest)?;
                Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls).map_err(|_| disagree())?)
            }
            Step::Variant(schema, node, stored) => {
                variant::unshred(schema, node, &stored.array(batches, cells, largest)?, largest)?
            }
        };
        if array.len() == cells { Ok(array) } else { Err(disagree()) }
    }

    /// Frees what it keeps between batches.
    pub fn park(&mut self) {
        match &mut self.step {
            Step::Constant(.., last) => *last = None,
            Step::Leaf(..) => {}
            Step::Struct(_, members) => members.iter_mut().for_each(Assembly::park),
            Step::List(_, inner) | Step::Variant(.., inner) => inner.park(),
        }
    }
}

/// Where each of the `lists` begins among the `items`.
fn offsets(batch: &Batch, lists: Scope, items: Scope) -> Result<OffsetBuffer<i32>> {
    i32::try_from(batch.repetitions.len()).map_err(|_| disagree())?;
    // Lengths vary from row to row, so the loop has no branch on them: it always writes, and sometimes moves on.
    let (mut offsets, mut cells, mut count) = (vec![0; batch.repetitions.len() + 1], 0, 0);
    let (mut open, mut sound) = (false, true);
    for (&repeated, &defined) in batch.repetitions.iter().zip(&batch.definitions) {
        let (begins, filled) = (repeated <= lists.repeated, defined >= items.defined);
        offsets[cells] = count;
        cells += usize::from(begins & (defined >= lists.defined));
        count += i32::from(filled & (repeated <= items.repeated));
        // Nothing goes on with a list that is empty or NULL.
        sound &= begins | (open & filled);
        open = filled;
    }
    offsets[cells] = count;
    offsets.truncate(cells + 1);
    if sound { Ok(OffsetBuffer::new(offsets.into())) } else { Err(disagree()) }
}
