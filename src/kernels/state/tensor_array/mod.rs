//! Tensor arrays, which TensorFlow 1's loops read from and write to.
//!
//! The `flow` that the ops pass along carries no information: it only puts them in order.

mod array;

use millrace_exec::{Kernel, Outputs, Prepare, Registry, Setup, kernel};
use millrace_graph::{ShapeContext, ShapeRule};
use millrace_kernels_core::array::geometry::{length, scalar, vector};
use millrace_kernels_core::list::stack_elements;
use millrace_kernels_core::shapes::scalars;
use millrace_tensor::{PartialShape, Result, Shape, Tensor, ensure, error, try_vec};

use self::array::{Options, TensorArray};
use crate::rows;

pub(crate) fn register(registry: &mut Registry) {
    let ops: [(_, ShapeRule, Prepare); 11] = [
        ("TensorArrayV3", scalars, create),
        ("TensorArrayGradV3", scalars, gradient),
        ("TensorArrayGradWithShape", scalars, gradient),
        ("TensorArraySizeV3", scalars, size),
        ("TensorArrayCloseV3", scalars, close),
        ("TensorArrayWriteV3", scalars, write),
        ("TensorArrayScatterV3", scalars, scatter),
        ("TensorArraySplitV3", scalars, split),
        (
            "TensorArrayReadV3",
            |_| Ok(vec![PartialShape::unknown()]),
            read,
        ),
        ("TensorArrayGatherV3", gathered_shape, gather),
        ("TensorArrayConcatV3", concat_shapes, concat),
    ];
    for (op, shape, prepare) in ops {
        registry
            .op(op)
            .spares_variables()
            .shape(shape)
            .kernel(prepare);
    }
}

fn position(index: i64) -> Result<usize> {
    (index.try_into()).map_err(|_| error!(InvalidArgument, "the index {index} is negative"))
}

fn create(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let options = Options {
        dtype: attrs.dtype("dtype")?,
        clear_after_read: attrs.bool("clear_after_read")?,
        identical_shapes: attrs.bool("identical_element_shapes")?,
        is_gradient: false,
    };
    let (shape, may_grow) = (attrs.shape("element_shape")?, attrs.bool("dynamic_size")?);
    let name = match attrs.string("tensor_array_name")? {
        "" => setup.name().to_owned(),
        name => name.to_owned(),
    };
    let flow = Tensor::scalar(0f32)?;
    kernel(move |_, inputs| {
        let size = scalar(&inputs[0], "the size")?;
        ensure!(size >= 0, "the size must not be negative, but is {size}");
        let array = TensorArray::new(options, shape.clone(), size as usize, may_grow)?;
        Ok([array.into_handle(&name)?, flow.clone()].into())
    })
}

fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (source, flow) = (
        setup.attrs().string("source")?.to_owned(),
        Tensor::scalar(0f32)?,
    );
    kernel(move |_, inputs| {
        let leading = match inputs.get(2) {
            Some(sizes) => Shape::from_i64(&vector(sizes, "shape_to_prepend")?)?,
            None => Shape::scalar(),
        };
        let handle = TensorArray::open(&inputs[0])?.gradient(&source, &leading)?;
        Ok([handle, flow.clone()].into())
    })
}

fn size(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let len = TensorArray::open(&inputs[0])?.len();
        Ok(cx.tensor(&[], &[len as i32])?.into())
    })
}

fn close(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        TensorArray::close(&inputs[0])?;
        Ok(Outputs::none())
    })
}

fn write(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (index, value) = (position(scalar(&inputs[1], "the index")?)?, inputs.take(2));
        TensorArray::open(&inputs[0])?.write(cx, index, value)?;
        Ok(inputs.take(3).reshaped(&[])?.into())
    })
}

fn scatter(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let flow = inputs.take(3).reshaped(&[])?;
        let mut array = TensorArray::open(&inputs[0])?;
        array.expect_dtype(inputs[2].dtype())?;
        for row in rows::indexed(&inputs[1], &inputs[2])? {
            row.and_then(|(index, row)| array.write(cx, index, row))?;
        }
        Ok(flow.into())
    })
}

fn split(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let pieces = rows::split(&inputs[1], &inputs[2])?;
        TensorArray::open(&inputs[0])?.write_all(cx, pieces)?;
        Ok(inputs.take(3).reshaped(&[])?.into())
    })
}

fn read(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("dtype")?;
    kernel(move |cx, inputs| {
        let index = position(scalar(&inputs[1], "the index")?)?;
        let mut array = TensorArray::open(&inputs[0])?;
        array.expect_dtype(dtype)?;
        Ok(array.read(cx, index)?.into())
    })
}

/// The shape of an empty result, for which TensorFlow has this code.
fn fully_defined(shape: &PartialShape) -> Result<Shape> {
    shape.to_shape().ok_or_else(|| {
        error!(
            Unimplemented,
            "there are no elements, and their shape is known only as {shape}"
        )
    })
}

fn gathered_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![rows::stacked(
        length(cx, 1),
        &cx.attrs().shape("element_shape")?,
    )])
}

fn gather(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, wanted) = (
        setup.attrs().dtype("dtype")?,
        setup.attrs().shape("element_shape")?,
    );
    kernel(move |cx, inputs| {
        let [count] = inputs[1].dims("indices")?;
        let mut array = TensorArray::open(&inputs[0])?;
        array.expect_dtype(dtype)?;
        let known = array.refine(&wanted)?.clone();
        let mut elements = try_vec(count)?;
        for &index in inputs[1].values::<i32>()? {
            elements.push(array.read(cx, position(index.into())?)?);
        }
        let shape = match elements.first() {
            Some(first) => first.shape().clone(),
            None => fully_defined(&known)?,
        };
        ensure!(
            wanted.accepts(&shape),
            "the elements have shape {shape}, not {wanted}"
        );
        let stacked = stack_elements(cx, dtype, count, &shape, &|index| elements.get(index))?;
        elements.into_iter().for_each(|element| cx.recycle(element));
        Ok(stacked.into())
    })
}

fn concat_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let row = cx.attrs().shape("element_shape_except0")?;
    Ok(vec![rows::stacked(None, &row), PartialShape::new([None])])
}

fn concat(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (dtype, wanted) = (attrs.dtype("dtype")?, attrs.shape("element_shape_except0")?);
    kernel(move |cx, inputs| {
        let mut array = TensorArray::open(&inputs[0])?;
        array.expect_dtype(dtype)?;
        let count = array.piece_count();
        let (mut elements, mut pieces) = (try_vec(count)?, try_vec(count)?);
        for index in 0..count {
            elements.push(array.read(cx, index)?);
        }
        for element in &elements {
            pieces.push((rows::split_first(element, "an element")?.0, Some(element)));
        }
        let row = match elements.first() {
            Some(first) => Shape::new(&first.shape()[1..])?,
            None => fully_defined(&wanted)?,
        };
        ensure!(
            wanted.accepts(&row),
            "the elements have rows of shape {row}, not {wanted}"
        );
        Ok(rows::concatenate(cx, (dtype, &row), &pieces)?.into())
    })
}
