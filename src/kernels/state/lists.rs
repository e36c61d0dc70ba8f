//! The ops on tensor lists that move many elements at once. Those of ordinary loops are in core.

use millrace_exec::{Context, Kernel, Outputs, Prepare, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{length, scalar};
use millrace_kernels_core::list::{
    TensorList, known_element_shape, list_of, shape_operand, stack_elements,
};
use millrace_kernels_core::shapes;
use millrace_tensor::{
    DType, Object, PartialShape, Result, Tensor, bail, ensure, error, to_size, try_vec,
};

use crate::rows;

pub(crate) fn register(registry: &mut Registry) {
    let with_scalar_results: [(_, Prepare); 5] = [
        ("TensorListResize", resize),
        ("TensorListScatter", scatter),
        ("TensorListScatterV2", scatter),
        ("TensorListScatterIntoExistingList", scatter_into),
        ("TensorListSplit", split),
    ];
    for (op, prepare) in with_scalar_results {
        registry.op(op).shape(shapes::scalars).kernel(prepare);
    }
    registry
        .op("TensorListGather")
        .shape(|cx| {
            Ok(vec![rows::stacked(
                length(cx, 1),
                &known_element_shape(cx, 2)?,
            )])
        })
        .kernel(gather);
    for op in ["TensorListConcat", "TensorListConcatV2"] {
        registry.op(op).shape(concat_shapes).kernel(concat);
    }
    registry
        .op("TensorListConcatLists")
        .shape(|cx| Ok(vec![cx.shape(0).merge(cx.shape(1))?]))
        .kernel(concat_lists);
    registry
        .op("TensorListPushBackBatch")
        .shape(shapes::unchanged)
        .kernel(push_back_batch);
}

fn resize(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (mut handle, len) = (inputs.take(0), to_size(scalar(&inputs[1], "size")?)?);
        TensorList::edit(&mut handle, |list| list.resize(len))?;
        Ok(handle.reshaped(&[])?.into())
    })
}

fn set_rows(list: &mut TensorList, indices: &Tensor, tensor: &Tensor) -> Result<()> {
    list.expect_dtype(tensor.dtype())?;
    rows::indexed(indices, tensor)?.try_for_each(|row| row.and_then(|(i, row)| list.set(i, row)))
}

fn scatter(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let len = inputs
            .get(3)
            .map_or(Ok(-1), |len| scalar(len, "num_elements"))?;
        let least = if len == -1 { 0 } else { to_size(len)? };
        let mut list = TensorList::new(inputs[0].dtype(), shape_operand(&inputs[2])?, least)?;
        if len != -1 {
            let outside = inputs[1]
                .values::<i32>()?
                .iter()
                .find(|&&i| i64::from(i) >= len);
            if let Some(index) = outside {
                bail!(
                    InvalidArgument,
                    "there is no element {index} in a list of {len} elements"
                );
            }
        }
        set_rows(&mut list, &inputs[1], &inputs[0])?;
        Ok(list.into_tensor()?.into())
    })
}

fn scatter_into(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let mut handle = inputs.take(0);
        TensorList::edit(&mut handle, |list| set_rows(list, &inputs[2], &inputs[1]))?;
        Ok(handle.reshaped(&[])?.into())
    })
}

fn split(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (tensor, shape) = (&inputs[0], shape_operand(&inputs[1])?);
        let (_, row) = rows::split_first(tensor, "the tensor")?;
        ensure!(
            row_shape(&shape)?.accepts(row),
            "a tensor of shape {} cannot be split into elements of shape {shape}",
            tensor.shape()
        );
        let mut list = TensorList::new(tensor.dtype(), shape, 0)?;
        (rows::split(tensor, &inputs[2])?.into_iter()).try_for_each(|piece| list.push(piece))?;
        Ok(list.into_tensor()?.into())
    })
}

fn gather(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    kernel(move |cx, inputs| {
        let (list, indices) = (list_of(&inputs[0], dtype)?, &inputs[1]);
        let mut shape = list.element_shape().merge(&shape_operand(&inputs[2])?)?;
        let rows = rows::starts(cx, indices, list.len(), 1)?;
        let element = |place: usize| list.get(rows[place]);
        if let Some(first) = (0..rows.len()).find_map(element) {
            shape = shape.merge(&first.shape().into())?;
        }
        let shape = shape.to_shape().ok_or_else(|| {
            error!(
                InvalidArgument,
                "no gathered element is set, and their shape is known only as {shape}"
            )
        })?;
        Ok(stack_elements(cx, dtype, rows.len(), &shape, &element)?.into())
    })
}

/// The shape of a row of elements that are joined or split along their first axis.
fn row_shape(element: &PartialShape) -> Result<PartialShape> {
    match element.dims() {
        None => Ok(PartialShape::unknown()),
        Some([_, row @ ..]) => Ok(PartialShape::new(row.iter().copied())),
        Some([]) => bail!(
            InvalidArgument,
            "the elements must be at least vectors, not scalars"
        ),
    }
}

fn concat_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let element = match cx.input_count() {
        1 => cx.attrs().shape("element_shape")?,
        _ => known_element_shape(cx, 1)?,
    };
    Ok(vec![
        rows::stacked(None, &row_shape(&element)?),
        PartialShape::new([None]),
    ])
}

fn concat(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    let declared = setup.attrs().shape("element_shape").ok();
    kernel(move |cx, inputs| {
        let list = list_of(&inputs[0], dtype)?;
        match &declared {
            Some(shape) if inputs.count() == 1 => join(cx, (list, dtype), shape, &[]),
            _ => join(
                cx,
                (list, dtype),
                &shape_operand(&inputs[1])?,
                inputs[2].values()?,
            ),
        }
    })
}

/// `lengths` says how many rows an unset element has, if nothing else does.
fn join(
    cx: &Context<'_>,
    (list, dtype): (&TensorList, DType),
    wanted: &PartialShape,
    lengths: &[i64],
) -> Result<Outputs> {
    let mut row = row_shape(wanted)?.merge(&row_shape(list.element_shape())?)?;
    let mut usual_length = list.element_shape().dim(0).or(wanted.dim(0));
    if let Some(first) = list.set_elements().next() {
        row = row.merge(&row_shape(&first.shape().into())?)?;
        let length = first.shape()[0];
        let is_usual = |element: &Tensor| element.shape().first() == Some(&length);
        if lengths.is_empty() && list.set_elements().all(is_usual) {
            usual_length = usual_length.or(Some(length));
        }
    }
    let row = row.to_shape().ok_or_else(|| {
        error!(
            InvalidArgument,
            "no element of the list is set, and their rows are known only as {row}"
        )
    })?;
    let mut pieces = try_vec(list.len())?;
    for index in 0..list.len() {
        let element = list.get(index);
        let length = match (element, usual_length, lengths.get(index)) {
            (Some(element), ..) => rows::split_first(element, "an element")?.0,
            (None, Some(length), _) => length,
            (None, None, Some(&length)) => to_size(length)?,
            _ => bail!(
                InvalidArgument,
                "the element {index} is unset, and leading_dims has no length for it"
            ),
        };
        pieces.push((length, element));
    }
    Ok(rows::concatenate(cx, (dtype, &row), &pieces)?.into())
}

/// A tensor of lists, each a changed copy of its counterpart in `handles`.
fn change_each(
    handles: &Tensor,
    dtype: DType,
    change: impl Fn(usize, &mut TensorList) -> Result<()>,
) -> Result<Outputs> {
    let mut changed = Tensor::zeros(DType::Variant, handles.shape())?;
    for (index, slot) in changed.cells_mut()?.iter_mut().enumerate() {
        let mut list = list_of(&handles.view(index, &[])?, dtype)?.copy()?;
        change(index, &mut list)?;
        *slot = Object::new(list);
    }
    Ok(changed.into())
}

fn concat_lists(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("element_dtype")?;
    kernel(move |_, inputs| {
        let (fronts, backs) = (&inputs[0], &inputs[1]);
        ensure!(
            fronts.shape() == backs.shape(),
            "cannot join {} lists to {} lists",
            backs.shape(),
            fronts.shape()
        );
        change_each(fronts, dtype, |index, front| {
            let back = backs.view(index, &[])?;
            let (back, start) = (list_of(&back, dtype)?, front.len());
            ensure!(
                front.element_shape() == back.element_shape(),
                "cannot join lists of elements of shapes {} and {}",
                front.element_shape(),
                back.element_shape()
            );
            front.resize(start + back.len())?;
            (0..back.len())
                .filter_map(|index| Some((start + index, back.get(index)?)))
                .try_for_each(|(index, element)| front.set(index, element.clone()))
        })
    })
}

fn push_back_batch(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (handles, tensor) = (&inputs[0], &inputs[1]);
        let ([lists], (count, row)) = (
            handles.dims("input_handles")?,
            rows::split_first(tensor, "the tensor")?,
        );
        ensure!(lists == count, "there are {count} rows for {lists} lists");
        let size: usize = row.iter().product();
        change_each(handles, tensor.dtype(), |index, list| {
            list.set(list.len(), tensor.view(index * size, row)?)
        })
    })
}
