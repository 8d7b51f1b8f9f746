//! Variants: from any shredding to the plain `metadata` and `value`.
//!
//! Bytes are written straight into one buffer for each batch. What a row left in `value` is copied, not parsed.

mod encoding;

use super::decode::{damaged, unsupported};
use super::schema::{Node, Schema, Shape};
use arrow_array::builder::{BinaryViewBuilder, make_view};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, ListArray, StructArray};
use arrow_buffer::NullBuffer;
use encoding::{Keys, Member, NULL, Object, Scalars};
use shardiff_common::{Error, Result};
use shardiff_values::types;
use std::collections::HashMap;
use std::sync::Arc;

/// A group of `value` and `typed_value`, either of which may be left out.
#[derive(Default)]
struct Slot<'a> {
    residual: Option<&'a BinaryViewArray>,
    /// With its NULLs.
    typed: Option<(Option<&'a NullBuffer>, Typed<'a>)>,
}

enum Typed<'a> {
    Scalar(Scalars<'a>),
    /// In the order of their names. The number is the name's place in [`Binder::names`].
    Object(Vec<(usize, Slot<'a>)>),
    List(&'a ListArray, Box<Slot<'a>>),
}

fn invalid(what: &str) -> Error {
    damaged(format_args!("a Variant {what}"))
}

/// Pairs a shredding with one batch's arrays.
struct Binder<'a> {
    schema: &'a Schema,
    /// Of every shredded field.
    names: Vec<&'a [u8]>,
}

impl<'a> Binder<'a> {
    fn slot(&mut self, node: &'a Node, array: &'a ArrayRef) -> Result<Slot<'a>> {
        let group = array.as_struct_opt().ok_or_else(|| unsupported("this shredding of a Variant"))?;
        let mut slot = Slot::default();
        for (part, array) in node.children().iter().zip(group.columns()) {
            if part.name != "metadata" {
                self.part(&mut slot, part, array)?;
            }
        }
        Ok(slot)
    }

    fn part(&mut self, slot: &mut Slot<'a>, part: &'a Node, array: &'a ArrayRef) -> Result<()> {
        match (part.name.as_str(), array.as_binary_view_opt()) {
            // Most batches use only some of a shredding's columns.
            ("value" | "typed_value", _) if array.logical_null_count() == array.len() => {}
            ("value", Some(residual)) => slot.residual = Some(residual),
            ("typed_value", _) => slot.typed = Some((array.nulls(), self.typed(part, array)?)),
            // The specification keeps these names for additions that readers may ignore.
            (name, _) if name.starts_with('_') => {}
            (name, _) => return Err(unsupported(format_args!("a Variant with this field `{name}`"))),
        }
        Ok(())
    }

    fn typed(&mut self, node: &'a Node, array: &'a ArrayRef) -> Result<Typed<'a>> {
        Ok(match &node.shape {
            Shape::Leaf => Typed::Scalar(Scalars::new(&self.schema.leaves[node.leaves.start].ty, array)),
            Shape::Struct(stored) => {
                let mut fields = Vec::with_capacity(stored.len());
                for (field, array) in stored.iter().zip(array.as_struct().columns()) {
                    self.names.push(field.name.as_bytes());
                    fields.push((self.names.len() - 1, self.slot(field, array)?));
                }
                fields.sort_by_key(|(name, _)| self.names[*name]);
                Typed::Object(fields)
            }
            Shape::List(item, _) => {
                let (list, mut slot) = (array.as_list(), Slot::default());
                // A 2-level list whose element has one field looks like a 3-level list of that field.
                match item.name.as_str() {
                    "value" | "typed_value" => self.part(&mut slot, item, list.values())?,
                    _ => slot = self.slot(item, list.values())?,
                }
                Typed::List(list, Box::new(slot))
            }
            _ => return Err(unsupported("this shredding of a Variant")),
        })
    }
}

/// One `metadata`, and the ids that it gives the shredded fields.
struct Dictionary<'a> {
    keys: Keys<'a>,
    /// By the place of the name.
    ids: Vec<Option<u32>>,
}

struct Writer<'a> {
    names: &'a [&'a [u8]],
    out: Vec<u8>,
    /// Of the objects and lists that are open.
    members: Vec<Member<'a>>,
    /// A list can repeat a large dictionary entry any number of times.
    largest: usize,
}

impl<'a> Writer<'a> {
    /// Returns false, having written nothing, if the slot is empty.
    #[inline(always)]
    fn slot(&mut self, slot: &Slot<'a>, row: usize, dictionary: &mut Dictionary<'a>) -> Result<bool> {
        let residual = slot.residual.filter(|cells| cells.is_valid(row)).map(|cells| cells.value(row));
        let typed = slot.typed.as_ref().filter(|(nulls, _)| nulls.is_none_or(|nulls| nulls.is_valid(row)));
        match (typed.map(|(_, typed)| typed), residual) {
            (None, None) => return Ok(false),
            // It must not borrow the bytes that will follow it.
            (None, Some(value)) => self.out.extend_from_slice(encoding::whole(value)?),
            (Some(Typed::Object(fields)), _) => self.object(fields, residual, row, dictionary)?,
            (Some(_), Some(_)) => return Err(invalid("has both a value and a typed value")),
            (Some(Typed::Scalar(cells)), None) => cells.write(row, &mut self.out)?,
            (Some(Typed::List(list, item)), None) => self.list(list, item, row, dictionary)?,
        }
        if self.out.len() > self.largest {
            return Err(Error::too_large("a batch of Variants", self.out.len() as u64));
        }
        Ok(true)
    }

    fn list(&mut self, list: &ListArray, item: &Slot<'a>, row: usize, dictionary: &mut Dictionary<'a>) -> Result<()> {
        let (start, first) = (self.out.len(), self.members.len());
        for row in list.offsets()[row]..list.offsets()[row + 1] {
            self.members.push(Member { name: &[], id: 0, offset: self.out.len() - start });
            if !self.slot(item, row as usize, dictionary)? {
                self.out.push(NULL);
            }
        }
        self.close(false, start, first);
        Ok(())
    }

    fn object(
        &mut self,
        fields: &[(usize, Slot<'a>)],
        residual: Option<&'a [u8]>,
        row: usize,
        dictionary: &mut Dictionary<'a>,
    ) -> Result<()> {
        let (start, first) = (self.out.len(), self.members.len());
        for (name, slot) in fields {
            let offset = self.out.len() - start;
            if self.slot(slot, row, dictionary)? {
                let id = *dictionary.ids[*name].get_or_insert_with(|| dictionary.keys.id(self.names[*name]));
                self.members.push(Member { name: self.names[*name], id, offset });
            }
        }
        if let Some(residual) = residual {
            let object = Object::new(residual).ok_or_else(|| invalid("has shredded fields and is not an object"))?;
            // An object's values may lie in any order, so these move as one block.
            for (id, offset) in object.members() {
                let name = dictionary.keys.stored(id).filter(|_| offset < object.values.len());
                let name = name.ok_or_else(|| invalid("does not decode"))?;
                self.members.push(Member { name, id, offset: self.out.len() - start + offset });
            }
            self.out.extend_from_slice(object.values);
            let members = &mut self.members[first..];
            members.sort_by_key(|member| member.name);
            if members.windows(2).any(|pair| pair[0].name == pair[1].name) {
                return Err(invalid("has a field both in its value and in its typed value"));
            }
        }
        self.close(true, start, first);
        Ok(())
    }

    /// Puts the header before the values from `start` on, which belong to the members from `first` on.
    fn close(&mut self, object: bool, start: usize, first: usize) {
        encoding::enclose(object, &self.members[first..], start, &mut self.out);
        self.members.truncate(first);
    }
}

/// `stored` is the struct of the group `node`, as the file has it. The result takes at most `largest` bytes.
pub fn unshred(schema: &Schema, node: &Node, stored: &ArrayRef, largest: usize) -> Result<ArrayRef> {
    let metadata = stored.as_struct().column_by_name("metadata").and_then(|cells| cells.as_binary_view_opt());
    let metadata = metadata.ok_or_else(|| unsupported("a Variant with no binary `metadata`"))?;
    if metadata.null_count() > stored.null_count() {
        return Err(invalid("has no metadata"));
    }
    let mut binder = Binder { schema, names: Vec::new() };
    let slot = binder.slot(node, stored)?;
    let [metadata, values] = match slot.residual {
        Some(values) if slot.typed.is_none() && values.null_count() == stored.null_count() => {
            [metadata.clone(), values.clone()]
        }
        _ => rebuild(&binder.names, &slot, metadata, largest)?,
    };
    let (fields, nulls) = (types::members(&types::variant_fields()), stored.nulls().cloned());
    let array = StructArray::try_new(fields, vec![Arc::new(metadata), Arc::new(values)], nulls);
    Ok(Arc::new(array?))
}

fn rebuild<'a>(
    names: &'a [&'a [u8]],
    slot: &Slot<'a>,
    metadata: &'a BinaryViewArray,
    largest: usize,
) -> Result<[BinaryViewArray; 2]> {
    /// Rows seldom have many dictionaries unless each has its own, and then keeping them is no use.
    const KEPT: usize = 256;
    let largest = largest.min(i32::MAX as usize);
    let mut writer = Writer { names, out: Vec::new(), members: Vec::new(), largest };
    let (mut dictionaries, mut known) = (Vec::<Dictionary>::new(), HashMap::new());
    let (mut last, mut grown) = (None, Vec::new());
    let mut views = Vec::with_capacity(metadata.len());
    for (row, encoded) in metadata.iter().enumerate() {
        let Some(encoded) = encoded else {
            views.push(0);
            continue;
        };
        let at =
            match last.filter(|(bytes, _)| *bytes == encoded).map(|(_, at)| at).or_else(|| known.get(encoded).copied())
            {
                Some(at) => at,
                None => {
                    if dictionaries.len() < KEPT {
                        known.insert(encoded, dictionaries.len());
                    }
                    dictionaries.truncate(KEPT);
                    let keys = Keys::new(encoded).ok_or_else(|| invalid("has metadata that does not decode"))?;
                    dictionaries.push(Dictionary { keys, ids: vec![None; names.len()] });
                    dictionaries.len() - 1
                }
            };
        last = Some((encoded, at));
        let start = writer.out.len();
        if !writer.slot(slot, row, &mut dictionaries[at])? {
            writer.out.push(NULL);
        }
        views.push(make_view(&writer.out[start..], 0, start as u32));
        grown.extend(dictionaries[at].keys.grown().map(|encoded| (row, encoded)));
    }
    let values = BinaryViewArray::try_new(views.into(), vec![writer.out.into()], metadata.nulls().cloned())?;
    if grown.is_empty() {
        return Ok([metadata.clone(), values]);
    }
    let (mut all, mut grown) = (BinaryViewBuilder::with_capacity(metadata.len()), grown.iter().peekable());
    for (row, encoded) in metadata.iter().enumerate() {
        all.append_option(grown.next_if(|(at, _)| *at == row).map(|(_, grown)| &grown[..]).or(encoded));
    }
    Ok([all.finish(), values])
}
