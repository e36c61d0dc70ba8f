//! The ops that report a tensor's shape.

use millrace_exec::{Context, Editor, Handle, Kernel, Registry, Setup, Variable, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{DType, Element, PartialShape, Result, Tensor, error, with_element};

use crate::shapes;

pub(super) fn register(registry: &mut Registry) {
    for op in ["Shape", "ShapeN"] {
        registry
            .op(op)
            .shape(shape_shapes)
            .kernel(shape)
            .simplify(known_shapes);
    }
    registry
        .op("Size")
        .shape(shapes::scalars)
        .kernel(size)
        .simplify(known_size);
    registry
        .op("Rank")
        .shape(shapes::scalars)
        .kernel(rank)
        .simplify(known_rank);
    registry
        .op("VariableShape")
        .shape(|_| Ok(vec![PartialShape::of_rank(1)?]))
        .kernel(variable_shape)
        .simplify(frozen_shape)
        .only_reads();
}

/// An `int32` or `int64` tensor of `values`, which fill the shape.
pub fn index_tensor(
    cx: &Context<'_>,
    dtype: DType,
    dims: &[usize],
    values: impl IntoIterator<Item = i64>,
) -> Result<Tensor> {
    with_indices(cx.alloc(dtype, dims)?, &mut values.into_iter())
}

fn with_indices(mut tensor: Tensor, values: &mut dyn Iterator<Item = i64>) -> Result<Tensor> {
    fn write<T: Element + TryFrom<i64>>(
        slots: &mut [T],
        values: &mut dyn Iterator<Item = i64>,
    ) -> Result<()> {
        slots.iter_mut().zip(values).try_for_each(|(slot, value)| {
            *slot = T::try_from(value)
                .map_err(|_| error!(InvalidArgument, "{value} does not fit in {}", T::DTYPE))?;
            Ok(())
        })
    }
    with_element!(tensor.dtype(), [i32, i64], T => write::<T>(tensor.values_mut()?, values))?;
    Ok(tensor)
}

/// A constant of these sizes; `None` if one does not fit, which the kernel will report.
pub(super) fn sizes_constant(dtype: DType, dims: &[usize], sizes: &[usize]) -> Option<Tensor> {
    let mut values = sizes.iter().map(|&size| size as i64);
    with_indices(Tensor::zeros(dtype, dims).ok()?, &mut values).ok()
}

fn shape_of(cx: &Context<'_>, dtype: DType, tensor: &Tensor) -> Result<Tensor> {
    let sizes = tensor.shape().iter().map(|&size| size as i64);
    index_tensor(cx, dtype, &[tensor.rank()], sizes)
}

fn shape_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok((0..cx.output_count())
        .map(|index| PartialShape::new([cx.shape(index).rank()]))
        .collect())
}

fn shape(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("out_type")?;
    kernel(move |cx, inputs| (inputs.iter().map(|input| shape_of(cx, dtype, input))).collect())
}

fn known_shapes(editor: &mut Editor<'_>) -> Result<()> {
    let dtype = editor.current().attrs().dtype("out_type")?;
    let known = editor.current().inputs().iter().map(|&input| {
        let shape = editor.shape(input).to_shape()?;
        sizes_constant(dtype, &[shape.rank()], &shape)
    });
    if let Some(shapes) = known.collect::<Option<Vec<_>>>() {
        let values: Vec<_> = (shapes.into_iter())
            .map(|shape| editor.add_constant(shape))
            .collect();
        editor.replace(&values);
    }
    Ok(())
}

fn size(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("out_type")?;
    kernel(move |cx, inputs| Ok(index_tensor(cx, dtype, &[], [inputs[0].len() as i64])?.into()))
}

fn known_size(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(shape) = editor.shape(editor.input(0)).to_shape() {
        replace_with_sizes(editor, &[], &[shape.elements()]);
    }
    Ok(())
}

fn rank(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| Ok(cx.tensor(&[], &[inputs[0].rank() as i32])?.into()))
}

fn known_rank(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(rank) = editor.shape(editor.input(0)).rank() {
        replace_with_sizes(editor, &[], &[rank]);
    }
    Ok(())
}

fn variable_shape(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("out_type")?;
    kernel(move |cx, inputs| {
        let value = Handle::resolve::<Variable>(&inputs[0])?.read()?;
        Ok(shape_of(cx, dtype, &value)?.into())
    })
}

fn frozen_shape(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(value) = editor.frozen(editor.input(0)) {
        replace_with_sizes(editor, &[value.shape().rank()], value.shape());
    }
    Ok(())
}

fn replace_with_sizes(editor: &mut Editor<'_>, dims: &[usize], sizes: &[usize]) {
    if let Some(constant) = sizes_constant(editor.dtype(editor.output(0)), dims, sizes) {
        editor.replace_with_constant(constant);
    }
}
