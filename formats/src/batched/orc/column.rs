//! From the arrays of `orc-rust`, whose Arrow is an older release, to ours. They share their buffers.

use super::time::Clock;
use crate::arrays::{self, union};
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, ListArray, PrimitiveArray, StructArray, types::*};
use arrow_array::{ArrowPrimitiveType, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use orc_arrow::array::{self as old, Array as _, AsArray as _};
use orc_arrow::datatypes as old_types;
use shardiff_common::Result;
use shardiff_values::types::{self, Type};
use shardiff_values::value;
use std::sync::Arc;

/// A stored column, or a part of one.
pub struct Shape {
    /// Its number among the file's types.
    pub id: u32,
    pub form: Form,
    pub ty: Type,
    pub children: Vec<Shape>,
}

/// How it comes from the decoder. See `view`.
#[derive(Clone, Copy)]
pub enum Form {
    Plain,
    Timestamp,
    Map,
    Union,
}

struct Shared(orc_arrow::buffer::Buffer);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.as_slice()
    }
}

fn share(buffer: &orc_arrow::buffer::Buffer) -> Buffer {
    bytes::Bytes::from_owner(Shared(buffer.clone())).into()
}

fn bits(bits: &orc_arrow::buffer::BooleanBuffer) -> BooleanBuffer {
    BooleanBuffer::new(share(bits.inner()), bits.offset(), bits.len())
}

fn nulls(cells: &old::ArrayRef) -> Option<NullBuffer> {
    cells.nulls().map(|nulls| NullBuffer::new(bits(nulls.inner())))
}

fn offsets(offsets: &orc_arrow::buffer::OffsetBuffer<i32>) -> OffsetBuffer<i32> {
    OffsetBuffer::new(share(offsets.inner().inner()).into())
}

fn primitive<T: ArrowPrimitiveType>(cells: &old::ArrayRef, ty: &Type) -> ArrayRef {
    let values = share(&cells.to_data().buffers()[0]).into();
    Arc::new(PrimitiveArray::<T>::new(values, nulls(cells)).with_data_type(ty.arrow()))
}

fn bytes(cells: &old::ArrayRef) -> Result<ArrayRef> {
    let strings = cells.as_string_opt::<i32>().map(|strings| old::BinaryArray::from(strings.clone()));
    let stored = strings.unwrap_or_else(|| cells.as_binary::<i32>().clone());
    let stored = BinaryArray::try_new(offsets(stored.offsets()), share(stored.values()), nulls(cells))?;
    Ok(Arc::new(BinaryViewArray::from(&stored)))
}

impl Shape {
    pub fn adopt(&self, cells: &old::ArrayRef, clock: &Clock) -> Result<ArrayRef> {
        let ty = &self.ty;
        let members = |fields: &[types::Field], cells: &old::ArrayRef| -> Result<ArrayRef> {
            let members = self.children.iter().zip(cells.as_struct().columns());
            let members = members.map(|(child, cells)| child.adopt(cells, clock)).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(types::members(fields), members, nulls(cells))?))
        };
        let list = |items: ArrayRef| -> Result<ArrayRef> {
            let (item, offsets) =
                (types::element(items.data_type().clone()), offsets(cells.as_list::<i32>().offsets()));
            Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls(cells))?))
        };
        Ok(match (self.form, ty) {
            (Form::Union, _) => {
                let (cells, ids) = (cells.as_union(), 0..);
                let branches = self.children.iter().zip(ids).map(|(child, id)| child.adopt(cells.child(id), clock));
                let branches = branches.collect::<Result<Vec<_>>>()?;
                let chosen =
                    |(row, &id): (usize, &i8)| value::read(&self.children[id as usize].ty, &branches[id as usize], row);
                union::build(ty, cells.type_ids().iter().enumerate().map(chosen))?
            }
            (Form::Timestamp, _) => {
                let [decoded, seconds] = [0, 1].map(|at| cells.as_struct().column(at));
                let nanos = decoded.as_primitive::<old_types::Decimal128Type>().values();
                clock.instants(nanos, seconds.as_primitive::<old_types::Int64Type>().values(), nulls(decoded), ty)?
            }
            (_, Type::Struct(fields)) => members(fields, cells)?,
            (_, Type::Map(key, value)) => list(members(&types::entry(key, value), cells.as_list::<i32>().values())?)?,
            (_, Type::List(_)) => list(self.children[0].adopt(cells.as_list::<i32>().values(), clock)?)?,
            (_, Type::Boolean) => Arc::new(BooleanArray::new(bits(cells.as_boolean().values()), nulls(cells))),
            (_, Type::String | Type::Binary) => bytes(cells)?,
            (_, Type::Uuid) => arrays::convert(&bytes(cells)?, &Type::Binary, ty)?,
            (_, Type::Int { bits: 8, .. }) => primitive::<Int8Type>(cells, ty),
            (_, Type::Int { bits: 16, .. }) => primitive::<Int16Type>(cells, ty),
            (_, Type::Int { bits: 32, .. }) => primitive::<Int32Type>(cells, ty),
            (_, Type::Float { bits: 32 }) => primitive::<Float32Type>(cells, ty),
            (_, Type::Float { .. }) => primitive::<Float64Type>(cells, ty),
            (_, Type::Decimal { .. }) => primitive::<Decimal128Type>(cells, ty),
            (_, Type::Date) => clock.in_our_calendar(primitive::<Date32Type>(cells, ty), ty),
            _ => primitive::<Int64Type>(cells, ty),
        })
    }
}
