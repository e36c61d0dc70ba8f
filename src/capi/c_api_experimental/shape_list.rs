//! Lists of shapes and types, whose fields C reads.

use std::ffi::c_int;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use millrace_tensor::{DType, PartialShape, Result, error, try_vec};

use crate::boundary::{array, delete, guard, required};
use crate::c_api::tensor_shape::{c_rank, c_sizes, read_partial_shape};
use crate::tf_datatype::RawDataType;

/// What is known of a tensor.
#[repr(C)]
pub struct TF_ShapeAndType {
    /// The rank, or -1 if it is unknown.
    num_dims: c_int,
    /// The sizes, with -1 for an unknown one.
    dims: *mut i64,
    /// The type, or 0 if it is unknown.
    dtype: RawDataType,
}

/// A list that the library made. Read its fields, and change it only with the functions below.
#[repr(C)]
pub struct TF_ShapeAndTypeList {
    /// The length of `items`.
    num_items: c_int,
    /// The shapes and types.
    items: *mut TF_ShapeAndType,
}

/// Hands an array to C. An empty one is NULL.
fn lend<T>(items: Vec<T>) -> *mut T {
    match items.is_empty() {
        true => null_mut(),
        false => Box::into_raw(items.into_boxed_slice()).cast(),
    }
}

/// # Safety
/// `start` is what [`lend`] returned for `len` items, and is not used again.
unsafe fn free<T>(start: *mut T, len: c_int) {
    if !start.is_null() {
        // SAFETY: by the contract.
        drop(unsafe { Box::from_raw(slice_from_raw_parts_mut(start, len as usize)) });
    }
}

impl TF_ShapeAndType {
    fn new(shape: &PartialShape, dtype: RawDataType) -> Self {
        Self {
            num_dims: c_rank(shape),
            dims: lend(c_sizes(shape).collect()),
            dtype,
        }
    }

    /// The shape.
    pub fn shape(&self) -> Result<PartialShape> {
        // SAFETY: `new` set both fields.
        unsafe { read_partial_shape(self.dims, self.num_dims) }
    }

    /// The type, if it is known.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype.get().ok()
    }
}

impl Drop for TF_ShapeAndType {
    fn drop(&mut self) {
        // SAFETY: `new` set both fields.
        unsafe { free(self.dims, self.num_dims) }
    }
}

impl TF_ShapeAndTypeList {
    /// A list of these shapes and types.
    pub fn new(
        items: impl ExactSizeIterator<Item = (PartialShape, RawDataType)>,
    ) -> Result<Box<Self>> {
        let mut list = try_vec(items.len())?;
        list.extend(items.map(|(shape, dtype)| TF_ShapeAndType::new(&shape, dtype)));
        Ok(Box::new(Self {
            num_items: list.len() as c_int,
            items: lend(list),
        }))
    }

    /// Lists in the form that `TF_DeleteShapeAndTypeListArray` frees.
    pub fn array(lists: Vec<Option<Box<Self>>>) -> *mut *mut Self {
        lend(lists).cast()
    }

    /// The items.
    pub fn items(&self) -> Result<&[TF_ShapeAndType]> {
        // SAFETY: `new` set both fields.
        unsafe { array(self.items, self.num_items, "items") }
    }
}

impl Drop for TF_ShapeAndTypeList {
    fn drop(&mut self) {
        // SAFETY: `new` set both fields.
        unsafe { free(self.items, self.num_items) }
    }
}

fn edit(
    list: Option<&mut TF_ShapeAndTypeList>,
    index: c_int,
    change: impl FnOnce(&mut TF_ShapeAndType) -> Result<()>,
) {
    guard(None, || {
        let list = required(list, "shape_list")?;
        if !(0..list.num_items).contains(&index) {
            return Err(error!(OutOfRange, "the list has no item {index}"));
        }
        // SAFETY: the index was checked, and the list is borrowed alone.
        change(unsafe { &mut *list.items.add(index as usize) })
    });
}

/// Makes a list of scalars of unknown type. Free it with `TF_DeleteShapeAndTypeList`. Returns NULL if
/// `num_shapes` is negative or too large.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewShapeAndTypeList(num_shapes: c_int) -> Option<Box<TF_ShapeAndTypeList>> {
    let count = usize::try_from(num_shapes).ok()?;
    guard(None, || {
        let item = (PartialShape::from_i64(&[])?, RawDataType::default());
        TF_ShapeAndTypeList::new(std::iter::repeat_n(item, count))
    })
}

/// Sets an item's shape to a copy of `dims`. A bad index or shape changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeAndTypeListSetShape(
    shape_list: Option<&mut TF_ShapeAndTypeList>,
    index: c_int,
    dims: *const i64,
    num_dims: c_int,
) {
    edit(shape_list, index, |item| {
        // SAFETY: the caller passes that many sizes.
        *item = TF_ShapeAndType::new(&unsafe { read_partial_shape(dims, num_dims) }?, item.dtype);
        Ok(())
    });
}

/// Makes an item's rank unknown. A bad index changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeAndTypeListSetUnknownShape(
    shape_list: Option<&mut TF_ShapeAndTypeList>,
    index: c_int,
) {
    edit(shape_list, index, |item| {
        *item = TF_ShapeAndType::new(&PartialShape::unknown(), item.dtype);
        Ok(())
    });
}

/// Sets an item's type. A bad index changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeAndTypeListSetDtype(
    shape_list: Option<&mut TF_ShapeAndTypeList>,
    index: c_int,
    dtype: RawDataType,
) {
    edit(shape_list, index, |item| {
        item.dtype = dtype;
        Ok(())
    });
}

/// Frees a list. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteShapeAndTypeList(shape_list: Option<Box<TF_ShapeAndTypeList>>) {
    delete(shape_list);
}

/// Frees an array of `num_items` lists that the library returned, and the lists. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteShapeAndTypeListArray(
    shape_list_array: *mut *mut TF_ShapeAndTypeList,
    num_items: c_int,
) {
    let lists = shape_list_array.cast::<Option<Box<TF_ShapeAndTypeList>>>();
    // SAFETY: the caller passes what `TF_ShapeAndTypeList::array` returned, and its length.
    unsafe { free(lists, num_items) }
}
