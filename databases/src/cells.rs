//! Gathers the cells of rows into one array in its [`Type`]'s layout.

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::{ArrayRef, BooleanArray, ListArray, StructArray, make_array, new_empty_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, MutableBuffer, NullBufferBuilder, OffsetBuffer, ToByteSlice};
use arrow_schema::DataType;
use shardiff_common::Result;
use std::mem::take;
use std::sync::Arc;

/// The caller pushes what the layout takes: a boolean is a `u8`.
pub struct Cells {
    layout: DataType,
    /// Of a cell in `fixed`, or 0.
    width: usize,
    nulls: NullBufferBuilder,
    /// Cells of a fixed width, or a list's lengths.
    fixed: MutableBuffer,
    views: Option<BinaryViewBuilder>,
    /// A list's items, or a struct's fields.
    pub children: Vec<Cells>,
}

impl Cells {
    pub fn new(layout: &DataType) -> Self {
        let (width, children) = match layout {
            DataType::Boolean => (1, Vec::new()),
            DataType::FixedSizeBinary(width) => (*width as usize, Vec::new()),
            DataType::List(item) => (size_of::<u32>(), vec![Self::new(item.data_type())]),
            DataType::Struct(fields) => (0, fields.iter().map(|field| Self::new(field.data_type())).collect()),
            other => (other.primitive_width().unwrap_or(0), Vec::new()),
        };
        let views = (*layout == DataType::BinaryView).then(BinaryViewBuilder::new);
        let (nulls, fixed) = (NullBufferBuilder::new(0), MutableBuffer::new(0));
        Self { layout: layout.clone(), width, nulls, fixed, views, children }
    }

    #[inline]
    pub fn push<T: ArrowNativeType + ToByteSlice>(&mut self, cell: T) {
        self.fixed.push(cell);
        self.nulls.append_non_null();
    }

    /// A string, or the bytes of a UUID.
    #[inline]
    pub fn push_bytes(&mut self, cell: &[u8]) {
        match &mut self.views {
            Some(views) => views.append_value(cell),
            None => {
                self.fixed.extend_from_slice(cell);
                self.nulls.append_non_null();
            }
        }
    }

    /// A list, whose items go to the child.
    pub fn push_list(&mut self, items: u32) {
        self.push(items);
    }

    /// A struct, whose fields go to the children.
    pub fn push_struct(&mut self) {
        self.nulls.append_non_null();
    }

    pub fn push_null(&mut self) {
        if let Some(views) = &mut self.views {
            return views.append_null();
        }
        self.fixed.extend_zeros(self.width);
        self.nulls.append_null();
        if matches!(self.layout, DataType::Struct(_)) {
            self.children.iter_mut().for_each(Self::push_null);
        }
    }

    /// Takes the cells so far.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        if let Some(views) = &mut self.views {
            return Ok(Arc::new(views.finish()));
        }
        let (rows, nulls, fixed) = (self.nulls.len(), self.nulls.finish(), take(&mut self.fixed));
        self.fixed.reserve(fixed.len());
        let mut children = self.children.iter_mut().map(Self::finish).collect::<Result<Vec<_>>>()?;
        Ok(match &self.layout {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| fixed[row] != 0), nulls))
            }
            DataType::List(item) => {
                let offsets = OffsetBuffer::from_lengths(fixed.typed_data::<u32>().iter().map(|&items| items as usize));
                Arc::new(ListArray::try_new(item.clone(), offsets, children.remove(0), nulls)?)
            }
            DataType::Struct(fields) => {
                Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows)?)
            }
            DataType::Null => arrow_array::new_null_array(&DataType::Null, rows),
            layout => {
                let empty = new_empty_array(layout).to_data().into_builder();
                make_array(empty.len(rows).buffers(vec![fixed.into()]).nulls(nulls).build()?)
            }
        })
    }
}
