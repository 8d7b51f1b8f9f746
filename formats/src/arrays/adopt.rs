//! Arrow's many types and layouts, as ours.

use super::union;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, BinaryViewArray, ListArray, StructArray, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_cast::CastOptions;
use arrow_schema::{DataType, Field as ArrowField, TimeUnit};
use shardiff_common::{Error, Result};
use shardiff_values::types::{self, Field, Type, Unit};
use std::collections::HashSet;
use std::sync::Arc;

/// What becomes of a union of several types.
#[derive(Clone, Copy, PartialEq)]
pub enum Unions {
    Documents,
    Refused,
}

fn unit(unit: &TimeUnit) -> Unit {
    match unit {
        TimeUnit::Second => Unit::Second,
        TimeUnit::Millisecond => Unit::Milli,
        TimeUnit::Microsecond => Unit::Micro,
        TimeUnit::Nanosecond => Unit::Nano,
    }
}

/// None if it, or a part of it, has no counterpart.
pub fn type_of(field: &ArrowField, unions: Unions) -> Option<Type> {
    match field.extension_type_name() {
        Some("arrow.bool8") => Some(Type::Boolean),
        Some("arrow.uuid") => Some(Type::Uuid),
        Some("arrow.json") => Some(Type::Json),
        Some("arrow.parquet.variant") => {
            matches!(field.data_type(), DataType::Struct(parts) if parts.len() == 2 && parts[1].name() == "value")
                .then_some(Type::Variant)
        }
        Some("arrow.opaque") => None,
        // As Avro's reader marks it.
        _ if field.data_type() == &DataType::FixedSizeBinary(16)
            && field.metadata().get("logicalType").is_some_and(|name| name == "uuid") =>
        {
            Some(Type::Uuid)
        }
        _ => stored_type(field.data_type(), unions),
    }
}

fn stored_type(arrow: &DataType, unions: Unions) -> Option<Type> {
    use DataType::*;
    let bits = arrow.primitive_width().unwrap_or(0).min(8) as u8 * 8;
    let of = |field: &ArrowField| type_of(field, unions);
    Some(match arrow {
        Null => Type::Null,
        Boolean => Type::Boolean,
        _ if arrow.is_integer() => Type::Int { bits, signed: arrow.is_signed_integer() },
        Float16 | Float32 | Float64 => Type::Float { bits },
        &(Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)) => Type::Decimal { precision, scale },
        Utf8 | LargeUtf8 | Utf8View => Type::String,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Binary,
        Date32 => Type::Date,
        Date64 => Type::Timestamp { unit: Unit::Milli, utc: false },
        Timestamp(count, zone) => {
            Type::Timestamp { unit: unit(count), utc: zone.as_ref().is_some_and(|zone| !zone.is_empty()) }
        }
        Time32(count) | Time64(count) => Type::Time { unit: unit(count) },
        Duration(count) => Type::Duration { unit: unit(count) },
        Interval(_) => Type::Interval,
        Dictionary(_, values) => stored_type(values, unions)?,
        RunEndEncoded(_, values) => of(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            Type::List(Box::new(of(item)?))
        }
        // Fields are found by name.
        Struct(fields) if fields.iter().map(|field| field.name()).collect::<HashSet<_>>().len() == fields.len() => {
            Type::Struct(fields.iter().map(|field| Some(Field::new(field.name(), of(field)?))).collect::<Option<_>>()?)
        }
        Map(entry, _) => match entry.data_type() {
            Struct(parts) if parts.len() == 2 => Type::Map(Box::new(of(&parts[0])?), Box::new(of(&parts[1])?)),
            _ => return None,
        },
        Union(branches, _) if unions == Unions::Documents => {
            union::type_of(branches.iter().map(|(_, branch)| of(branch)).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

pub(super) fn misfit() -> Error {
    Error::input("its values are not of the type that it declares")
}

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    arrow_cast::cast_with_options(array, to, &options).map_err(|_| misfit())
}

/// Strings as bytes, whose UTF-8 is not looked at.
pub fn bytes(array: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(match array.data_type() {
        DataType::Utf8 => BinaryViewArray::from(&BinaryArray::from(array.as_string::<i32>().clone())),
        DataType::Binary => BinaryViewArray::from(array.as_binary::<i32>()),
        DataType::Utf8View => array.as_string_view().clone().to_binary_view(),
        DataType::BinaryView => array.as_binary_view().clone(),
        DataType::LargeUtf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
            BinaryViewArray::from(cast(array, &DataType::LargeBinary)?.as_binary::<i64>())
        }
        _ => return Err(misfit()),
    })
}

/// The array in the layout of `ty`, which is what [`type_of`] gave for its field.
pub fn adopt(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    use DataType::*;
    let list = |item: &Type, offsets: &OffsetBuffer<i32>, items: &ArrayRef| -> Result<ArrayRef> {
        // A slice of a batch keeps the items of all its rows.
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        let items = adopt(&items.slice(first, last - first), item)?;
        let offsets = OffsetBuffer::from_lengths(offsets.lengths());
        Ok(Arc::new(ListArray::try_new(types::element(item.arrow()), offsets, items, array.nulls().cloned())?))
    };
    match (ty, array.data_type()) {
        (_, Null) => Ok(new_null_array(&ty.arrow(), array.len())),
        (_, Dictionary(..)) => {
            let dictionary = array.as_any_dictionary();
            adopt(&arrow_select::take::take(dictionary.values(), dictionary.keys(), None)?, ty)
        }
        (_, RunEndEncoded(_, values)) => adopt(&cast(array, values.data_type())?, ty),
        (_, LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item)) => {
            adopt(&cast(array, &List(item.clone()))?, ty)
        }
        (_, Union(..)) => union::adopt(array.as_union(), ty),
        (Type::String | Type::Binary | Type::Json, _) => Ok(Arc::new(bytes(array)?)),
        (Type::List(item), List(_)) => list(item, array.as_list().offsets(), array.as_list::<i32>().values()),
        (Type::Map(key, value), Map(..)) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            list(&Type::Struct(types::entry(key, value).into()), array.as_map().offsets(), &entries)
        }
        (Type::Map(key, value), List(_)) => {
            adopt(array, &Type::List(Box::new(Type::Struct(types::entry(key, value).into()))))
        }
        (Type::Variant, _) => adopt(array, &Type::Struct(types::variant_fields().into())),
        (Type::Struct(fields), Struct(sent)) if fields.len() == sent.len() => {
            let members = array.as_struct().columns().iter().zip(fields);
            let members = members.map(|(member, field)| adopt(member, &field.ty)).collect::<Result<_>>()?;
            let nulls = array.nulls().cloned();
            Ok(Arc::new(StructArray::try_new_with_length(types::members(fields), members, nulls, array.len())?))
        }
        (Type::Boolean, Int8) | (Type::Uuid, FixedSizeBinary(16)) => cast(array, &ty.arrow()),
        (_, sent) if stored_type(sent, Unions::Refused).as_ref() != Some(ty) => Err(misfit()),
        (_, Time32(_)) => {
            Ok(Arc::new(cast(array, &Int32)?.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from)))
        }
        _ => cast(array, &ty.arrow()),
    }
}
