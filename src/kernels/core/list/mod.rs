//! Tensor lists, in which loops collect their results and from which they read their inputs.
//!
//! An op that reads elements checks them against its `element_shape` operand, so that its shape
//! rule holds whatever the list contains.

mod filled;
mod tensor_list;
#[cfg(test)]
mod tests;

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{
    DType, Dims, MAX_RANK, PartialShape, Result, Shape, Tensor, ensure, to_size,
};
pub use tensor_list::{TensorList, check_len};

use crate::array::copy::{Block, assemble};
use crate::array::{index_tensor, scalar};
use crate::shapes;

pub(crate) fn register(registry: &mut Registry) {
    let with_scalar_results: [(_, millrace_exec::Prepare); 6] = [
        ("EmptyTensorList", empty),
        ("TensorListReserve", reserve),
        ("TensorListFromTensor", from_tensor),
        ("TensorListSetItem", set_item),
        ("TensorListPushBack", push_back),
        ("TensorListLength", length),
    ];
    for (op, prepare) in with_scalar_results {
        registry.op(op).shape(shapes::scalars).kernel(prepare);
    }
    registry
        .op("TensorListGetItem")
        .shape(|cx| Ok(vec![known_element_shape(cx, 2)?]))
        .kernel(get_item);
    registry
        .op("TensorListPopBack")
        .shape(|cx| Ok(vec![PartialShape::scalar(), known_element_shape(cx, 1)?]))
        .kernel(pop_back);
    registry
        .op("TensorListStack")
        .shape(stack_shape)
        .simplify(filled::refine_stack)
        .kernel(stack);
    registry.op("TensorListElementShape").kernel(element_shape);
}

/// Reads an `element_shape` operand, in which a scalar -1 is an unknown rank.
pub fn shape_operand(operand: &Tensor) -> Result<PartialShape> {
    if operand.rank() == 0 {
        let size = operand.int("element_shape")?;
        ensure!(size == -1, "a scalar element_shape must be -1, not {size}");
        return Ok(PartialShape::unknown());
    }
    operand.dims::<1>("element_shape")?;
    PartialShape::from_i64(&operand.ints()?)
}

/// What an `element_shape` input tells a shape rule.
pub fn known_element_shape(cx: &ShapeContext<'_>, input: usize) -> Result<PartialShape> {
    match (cx.constant(input), cx.shape(input).dims()) {
        (Some(operand), _) => shape_operand(&operand),
        (None, Some(&[Some(rank @ ..=MAX_RANK)])) => PartialShape::of_rank(rank),
        _ => Ok(PartialShape::unknown()),
    }
}

/// The list in a variant tensor, which must hold this type.
pub fn list_of(handle: &Tensor, dtype: DType) -> Result<&TensorList> {
    let list = handle.object::<TensorList>()?;
    list.expect_dtype(dtype)?;
    Ok(list)
}

/// An index that must be below `len`, unless the list may grow.
fn index_operand(operand: &Tensor, len: usize, may_grow: bool) -> Result<usize> {
    let index = operand.int("the index")?;
    ensure!(
        index >= 0 && (may_grow || index < len as i64),
        "there is no element {index} in a list of {len} elements"
    );
    Ok(index as usize)
}

fn empty(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    kernel(move |_, inputs| {
        let limit = match scalar(&inputs[1], "max_num_elements")? {
            -1 => None,
            limit => Some(limit.max(0) as usize),
        };
        let list = TensorList::new(dtype, shape_operand(&inputs[0])?, 0)?;
        Ok(list.with_limit(limit).into_tensor()?.into())
    })
}

fn reserve(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    kernel(move |_, inputs| {
        let len = to_size(scalar(&inputs[1], "num_elements")?)?;
        let list = TensorList::new(dtype, shape_operand(&inputs[0])?, len)?;
        Ok(list.into_tensor()?.into())
    })
}

fn from_tensor(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (tensor, required) = (&inputs[0], shape_operand(&inputs[1])?);
        ensure!(
            tensor.rank() > 0 && required.accepts(&tensor.shape()[1..]),
            "a tensor of shape {} is not a stack of elements of shape {required}",
            tensor.shape()
        );
        let (len, dims) = (tensor.shape()[0], &tensor.shape()[1..]);
        let size: usize = dims.iter().product();
        let mut list = TensorList::new(tensor.dtype(), required, len)?;
        // Backwards, so that the list allocates once.
        for index in (0..len).rev() {
            list.set(index, tensor.view(index * size, dims)?)?;
        }
        Ok(list.into_tensor()?.into())
    })
}

fn set_item(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let may_grow = setup.attrs().bool("resize_if_index_out_of_bounds")?;
    kernel(move |_, inputs| {
        let (mut handle, element) = (inputs.take(0), inputs.take(2));
        TensorList::edit(&mut handle, |list| {
            list.set(index_operand(&inputs[1], list.len(), may_grow)?, element)
        })?;
        Ok(handle.reshaped(&[])?.into())
    })
}

fn push_back(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (mut handle, element) = (inputs.take(0), inputs.take(1));
        TensorList::edit(&mut handle, |list| list.push(element))?;
        Ok(handle.reshaped(&[])?.into())
    })
}

/// What reading an element gives: zeros if it is unset.
fn read(
    cx: &Context<'_>,
    (list, dtype): (&TensorList, DType),
    element: Option<Tensor>,
    wanted: &Tensor,
) -> Result<Tensor> {
    let wanted = shape_operand(wanted)?;
    let Some(element) = element else {
        return cx.zeros(dtype, &list.common_shape(&wanted)?);
    };
    ensure!(
        wanted.accepts(element.shape()),
        "the element has shape {}, but element_shape is {wanted}",
        element.shape()
    );
    Ok(element)
}

fn get_item(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    kernel(move |cx, inputs| {
        let list = list_of(&inputs[0], dtype)?;
        let element = list.get(index_operand(&inputs[1], list.len(), false)?);
        Ok(read(cx, (list, dtype), element.cloned(), &inputs[2])?.into())
    })
}

fn pop_back(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    kernel(move |cx, inputs| {
        let mut handle = inputs.take(0);
        let element = TensorList::edit(&mut handle, |list| {
            list.expect_dtype(dtype)?;
            let element = list.pop()?;
            // Unlike indexing, popping does not take an unset element's shape from the others.
            if element.is_none() {
                let shape = list.element_shape().merge(&shape_operand(&inputs[1])?)?;
                ensure!(
                    shape.to_shape().is_some(),
                    "the last element is unset, and its shape is known only as {shape}"
                );
            }
            read(cx, (list, dtype), element, &inputs[1])
        })?;
        Ok([handle.reshaped(&[])?, element].into())
    })
}

fn stack_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let len = usize::try_from(cx.attrs().int("num_elements")?).ok();
    let element = known_element_shape(cx, 1)?;
    let stacked = (element.dims()).map(|dims| PartialShape::new([&[len], dims].concat()));
    Ok(vec![stacked.unwrap_or_default()])
}

fn stack(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    let expected = setup.attrs().int("num_elements")?;
    kernel(move |cx, inputs| {
        let list = list_of(&inputs[0], dtype)?;
        let len = list.len();
        ensure!(
            expected == -1 || expected == len as i64,
            "expected a list of {expected} elements, but it has {len}"
        );
        let shape = list.common_shape(&shape_operand(&inputs[1])?)?;
        Ok(stack_elements(cx, dtype, len, &shape, &|index| list.get(index))?.into())
    })
}

/// Stacks `len` elements of this type, which must have this shape. An absent one is zeros.
pub fn stack_elements<'a>(
    cx: &Context<'_>,
    dtype: DType,
    len: usize,
    shape: &Shape,
    element: &(dyn Fn(usize) -> Option<&'a Tensor> + Sync),
) -> Result<Tensor> {
    for element in (0..len).filter_map(element) {
        ensure!(
            element.shape() == shape,
            "cannot stack an element of shape {} as one of shape {shape}",
            element.shape()
        );
    }
    let dims: Dims = [len].iter().chain(shape.iter()).copied().collect();
    if len == 1
        && let Some(only) = element(0)
    {
        return only.view(0, &dims);
    }
    let (size, zero) = (shape.elements(), cx.zeros(dtype, &[])?);
    let stacked = assemble(cx, dtype, &dims, size, &|range, target| {
        (range.enumerate()).try_for_each(|(done, index)| match element(index) {
            Some(element) => target.copy(element, Block::run(done * size, 0, size)),
            None => target.copy(&zero, Block::fill(done * size, size)),
        })
    });
    cx.recycle(zero);
    stacked
}

fn length(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let len = inputs[0].object::<TensorList>()?.len();
        Ok(index_tensor(cx, DType::I32, &[], [len as i64])?.into())
    })
}

fn element_shape(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("shape_type")?;
    kernel(move |cx, inputs| {
        let shape = match inputs[0].object::<TensorList>()?.element_shape().dims() {
            Some(dims) => {
                let sizes = dims.iter().map(|dim| dim.map_or(-1, |size| size as i64));
                index_tensor(cx, dtype, &[dims.len()], sizes)
            }
            None => index_tensor(cx, dtype, &[], [-1]),
        };
        Ok(shape?.into())
    })
}
