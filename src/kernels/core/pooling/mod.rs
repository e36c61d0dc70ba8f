//! Max and average pooling of images, and their gradients.

mod argmax;

use std::borrow::Cow;

use millrace_compute::conv::ConvGeometry;
use millrace_compute::pooling::{average_pool, average_pool_gradient, max_pool, max_pool_gradient};
use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{
    Code, DType, Dim, Element, PartialShape, Result, Shape, Tensor, bail, ensure, with_element,
};

use crate::in_place::recycle;
use crate::reduction::Reducer;
use crate::types::{FLOATS, REALS};
use crate::widen::{convert, narrow, wide_type};
use crate::window::{Format, Window, covered, input_dims, output_dims, spatial};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["MaxPool", "MaxPoolV2"] {
        registry
            .op(op)
            .types("T", REALS)
            .shape(pooled_shape)
            .kernel(max);
    }
    for op in ["MaxPoolGrad", "MaxPoolGradV2"] {
        registry
            .op(op)
            .types("T", REALS)
            .shape(like_input)
            .kernel(max_gradient);
    }
    registry
        .op("AvgPool")
        .types("T", FLOATS)
        .shape(pooled_shape)
        .kernel(average);
    registry
        .op("AvgPoolGrad")
        .types("T", FLOATS)
        .shape(average_gradient_shape)
        .kernel(average_gradient);
    argmax::register(registry);
}

/// The attributes of a second-version op, with `ksize` and `strides` from its last two inputs.
fn with_window(attrs: &Attrs, sizes: &Tensor, strides: &Tensor) -> Result<Attrs> {
    let attrs = attrs.with("ksize", sizes.ints()?.to_vec());
    Ok(attrs.with("strides", strides.ints()?.to_vec()))
}

/// The kernel that runs `run` with what `parse` makes of the attributes, once they are complete.
fn windowed<P: Send + Sync + 'static>(
    setup: &Setup<'_>,
    parse: impl Fn(&Attrs) -> Result<P> + Send + Sync + 'static,
    run: fn(&P, &Context<'_>, &Inputs<'_>) -> Result<Tensor>,
) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs().clone();
    if attrs.get("ksize").is_some() {
        let parsed = parse(&attrs)?;
        return kernel(move |cx, inputs| Ok(run(&parsed, cx, inputs)?.into()));
    }
    kernel(move |cx, inputs| {
        let last = inputs.count() - 1;
        let parsed = parse(&with_window(&attrs, &inputs[last - 1], &inputs[last])?)?;
        Ok(run(&parsed, cx, inputs)?.into())
    })
}

/// A window and its size.
#[derive(Clone, Copy)]
struct Pooling {
    window: Window,
    taps: [usize; 2],
}

impl Pooling {
    fn new(attrs: &Attrs) -> Result<Self> {
        let window = Window::new(attrs)?;
        let taps = spatial("ksize", attrs.ints("ksize")?, window.format)?;
        Ok(Self { window, taps })
    }

    /// The geometry for an input of these sizes, which are in the op's format.
    fn geometry(&self, dims: [usize; 4]) -> Result<ConvGeometry> {
        let dims = self.window.format.to_nhwc(dims);
        self.window
            .geometry(dims, self.taps, dims[3], dims[3].max(1))
    }

    fn ensure_pooled(&self, geometry: &ConvGeometry, tensor: &Tensor, what: &str) -> Result<()> {
        let (wanted, shape) = (
            self.window.format.arrange(output_dims(geometry)),
            tensor.shape(),
        );
        ensure!(
            **shape == wanted,
            "Expected the shape of {what} to be {wanted:?}, but got {shape}"
        );
        Ok(())
    }

    /// Has `compute` fill an NHWC tensor of the sizes `dims` from NHWC inputs, with the halves
    /// as `f32`, and gives the result in the inputs' type and format.
    fn run<const N: usize>(
        &self,
        cx: &Context<'_>,
        inputs: [&Tensor; N],
        dims: [usize; 4],
        compute: impl FnOnce([&Tensor; N], &mut Tensor) -> Result<()>,
    ) -> Result<Tensor> {
        let (format, dtype) = (self.window.format, inputs[0].dtype());
        let work_type = if wide_type(dtype) == DType::F32 {
            DType::F32
        } else {
            dtype
        };
        let mut inputs = inputs.map(Cow::Borrowed);
        for input in &mut inputs {
            *input = format.tensor_to_nhwc(cx, convert(cx, input.clone(), work_type)?)?;
        }
        let mut output = cx.alloc(work_type, &dims)?;
        compute(inputs.each_ref().map(|input| &**input), &mut output)?;
        inputs.into_iter().for_each(|input| recycle(cx, input));
        narrow(cx, format.arrange_tensor(cx, output)?, dtype)
    }
}

/// The size of the groups of channels, if the op pools over those instead of over pixels.
fn channel_group(attrs: &Attrs) -> Result<Option<usize>> {
    let (sizes, strides) = (attrs.ints("ksize")?, attrs.ints("strides")?);
    match *sizes {
        [1, 1, 1, group @ (2..)] if Format::new(attrs)? == Format::Nhwc => {
            if strides != sizes {
                bail!(
                    Unimplemented,
                    "Pooling over channels needs strides {strides:?} equal to ksize {sizes:?}"
                );
            }
            Ok(Some(group as usize))
        }
        _ => Ok(None),
    }
}

fn group_count(channels: usize, group: usize) -> Result<usize> {
    if !channels.is_multiple_of(group) {
        bail!(
            Unimplemented,
            "Groups of {group} do not evenly divide {channels} channels"
        );
    }
    Ok(channels / group)
}

fn like_input(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![PartialShape::new(cx.shape(0).with_rank::<4>()?)])
}

fn pooled_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut dims: [Dim; 4] = cx.shape(0).with_rank()?;
    let mut attrs = Cow::Borrowed(cx.attrs());
    if attrs.get("ksize").is_none() {
        let last = cx.input_count() - 1;
        let Some((sizes, strides)) = cx.constant(last - 1).zip(cx.constant(last)) else {
            return Ok(vec![PartialShape::new([dims[0], None, None, None])]);
        };
        attrs = Cow::Owned(with_window(&attrs, &sizes, &strides)?);
    }
    if let Some(group) = channel_group(&attrs)? {
        dims[3] = dims[3]
            .map(|channels| group_count(channels, group))
            .transpose()?;
        return Ok(vec![PartialShape::new(dims)]);
    }
    let Pooling { window, taps } = match Pooling::new(&attrs) {
        // As in TensorFlow, a window that no kernel has is refused only by a run.
        Err(error) if error.code() == Code::Unimplemented => {
            return Ok(vec![PartialShape::of_rank(4)?]);
        }
        pooling => pooling?,
    };
    let [batch, height, width, channels] = window.format.to_nhwc(dims);
    let (height, width) = (
        window.output_dim(0, height, Some(taps[0]))?,
        window.output_dim(1, width, Some(taps[1]))?,
    );
    Ok(vec![PartialShape::new(
        window.format.arrange([batch, height, width, channels]),
    )])
}

/// The inputs in the window of output `at`, for the types that have no vector routine.
fn window_of(geometry: &ConvGeometry, at: usize) -> impl Iterator<Item = usize> + Clone {
    let ([_, height, width, channels], pixel) =
        (input_dims(geometry), at / geometry.output_channels);
    let (row, column) = (pixel / geometry.output[1], pixel % geometry.output[1]);
    let top = row / geometry.output[0] * height;
    covered(geometry, 0, row % geometry.output[0]).flat_map(move |y| {
        covered(geometry, 1, column)
            .map(move |x| ((top + y) * width + x) * channels + at % channels)
    })
}

fn fill<T: Element>(output: &mut Tensor, value: impl Fn(usize) -> T) -> Result<()> {
    output
        .values_mut()?
        .iter_mut()
        .enumerate()
        .for_each(|(at, to)| *to = value(at));
    Ok(())
}

/// What a maximum is taken over.
enum Region {
    Pixels(Pooling),
    Channels(usize, Reducer),
}

fn max(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.dtype(0);
    let parse = move |attrs: &Attrs| match channel_group(attrs)? {
        Some(group) => Ok(Region::Channels(group, Reducer::new("Max", dtype)?)),
        None => Pooling::new(attrs).map(Region::Pixels),
    };
    windowed(setup, parse, |region, cx, inputs| {
        let pooling = match region {
            Region::Pixels(pooling) => pooling,
            &Region::Channels(group, ref reducer) => {
                let mut dims: [usize; 4] = inputs[0].dims("the images")?;
                dims[3] = group_count(dims[3], group)?;
                let groups = inputs[0].view(0, &[inputs[0].len() / group, group])?;
                return reducer.reduce(cx, &groups, |axis| axis == 1, &dims);
            }
        };
        let geometry = &pooling.geometry(inputs[0].dims("the images")?)?;
        pooling.run(cx, [&inputs[0]], output_dims(geometry), |[input], output| {
            if input.dtype() == DType::F32 {
                max_pool(cx.pool(), geometry, input.values()?, output.values_mut()?);
                return Ok(());
            }
            with_element!(input.dtype(), [f64, i8, i16, i32, i64, u8, u16, u32, u64], T => {
                let values = input.values::<T>()?;
                fill(output, |at| window_of(geometry, at).map(|from| values[from]).fold(T::MIN, |most, x| if x > most { x } else { most }))
            })
        })
    })
}

fn average(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let geometry = &pooling.geometry(inputs[0].dims("the images")?)?;
        let pooled = pooling.run(
            cx,
            [&inputs[0]],
            output_dims(geometry),
            |[input], output| {
                if input.dtype() == DType::F32 {
                    average_pool(cx.pool(), geometry, input.values()?, output.values_mut()?);
                    return Ok(());
                }
                let values = input.values::<f64>()?;
                fill(output, |at| {
                    let window = window_of(geometry, at);
                    window.clone().map(|from| values[from]).sum::<f64>() / window.count() as f64
                })
            },
        );
        Ok(pooled?.into())
    })
}

fn max_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    windowed(setup, Pooling::new, |pooling, cx, inputs| {
        let geometry = &pooling.geometry(inputs[0].dims("orig_input")?)?;
        pooling.ensure_pooled(geometry, &inputs[1], "orig_output")?;
        pooling.ensure_pooled(geometry, &inputs[2], "grad")?;
        let (operands, dims) = ([&inputs[0], &inputs[2]], input_dims(geometry));
        pooling.run(cx, operands, dims, |[input, gradient], output| {
            if input.dtype() == DType::F32 {
                let (input, gradient) = (input.values()?, gradient.values()?);
                max_pool_gradient(cx.pool(), geometry, input, gradient, output.values_mut()?);
            } else {
                let winners = argmax::winners(cx, geometry, input)?;
                *output = argmax::spread(cx, gradient, winners.values()?, &dims)?;
            }
            Ok(())
        })
    })
}

fn original_shape(sizes: &Tensor) -> Result<Shape> {
    ensure!(
        **sizes.shape() == [4],
        "orig_input_shape must be a vector of 4 elements, not {}",
        sizes.shape()
    );
    Shape::from_i64(&sizes.ints()?)
}

fn average_gradient_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![match cx.constant(0) {
        Some(sizes) => PartialShape::from(&original_shape(&sizes)?),
        None => cx.as_shape(0).merge(&PartialShape::of_rank(4)?)?,
    }])
}

fn average_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let shape = original_shape(&inputs[0])?;
        let geometry = &pooling.geometry([0, 1, 2, 3].map(|axis| shape[axis]))?;
        pooling.ensure_pooled(geometry, &inputs[1], "grad")?;
        let spread = pooling.run(
            cx,
            [&inputs[1]],
            input_dims(geometry),
            |[gradient], output| {
                if gradient.dtype() == DType::F32 {
                    average_pool_gradient(
                        cx.pool(),
                        geometry,
                        gradient.values()?,
                        output.values_mut()?,
                    );
                    return Ok(());
                }
                let sums = output.values_mut::<f64>()?;
                sums.fill(0.0);
                for (at, gradient) in gradient.values::<f64>()?.iter().enumerate() {
                    let share = gradient / window_of(geometry, at).count() as f64;
                    window_of(geometry, at).for_each(|from| sums[from] += share);
                }
                Ok(())
            },
        );
        Ok(spread?.into())
    })
}

#[cfg(test)]
mod tests {
    use millrace_graph::AttrValue;

    use super::*;
    use crate::testing::{assert_close, floats, run};

    fn attrs(format: &str, size: [i64; 4]) -> [(&'static str, AttrValue); 4] {
        let size = || size.to_vec().into();
        [
            ("ksize", size()),
            ("strides", size()),
            ("padding", "SAME".into()),
            ("data_format", format.into()),
        ]
    }

    /// Pools `[1, 5, 3]` in pairs, so that the last window holds one pixel and padding.
    fn check_all_ops<T: Element + From<f32>>(format: Format, name: &str) {
        let dims = |width| format.arrange([1, 1, width, 1]);
        let line = |values: &[f32]| {
            Tensor::from_slice(
                &dims(values.len()),
                &values.iter().map(|&x| T::from(x)).collect::<Vec<_>>(),
            )
            .unwrap()
        };
        let attrs = attrs(name, dims(2).map(|size| size as i64));
        let check = |op, inputs: &[Tensor], want: &[f32]| {
            assert_close(&run(op, &attrs, inputs).unwrap()[0], &line(want))
        };
        let (input, gradient) = (|| line(&[1.0, 5.0, 3.0]), || line(&[8.0, 6.0]));
        check("MaxPool", &[input()], &[5.0, 3.0]);
        check("AvgPool", &[input()], &[3.0, 3.0]);
        check(
            "MaxPoolGrad",
            &[input(), line(&[5.0, 3.0]), gradient()],
            &[0.0, 8.0, 6.0],
        );
        let sizes = Tensor::from_slice(&[4], &dims(3).map(|size| size as i32)).unwrap();
        check(
            "AvgPoolGrad",
            &[sizes.clone(), gradient()],
            &[4.0, 4.0, 6.0],
        );
        assert!(run("AvgPoolGrad", &attrs, &[sizes, input()]).is_err());
    }

    #[test]
    fn padding_takes_no_part() {
        check_all_ops::<f32>(Format::Nhwc, "NHWC");
        check_all_ops::<f32>(Format::Nchw, "NCHW");
        check_all_ops::<f64>(Format::Nhwc, "NHWC");
    }

    #[test]
    fn windows_may_lie_along_either_end_of_the_axes() {
        let input = [floats(&[1, 2, 1, 2], &[1.0, 2.0, 4.0, 3.0])];
        for format in ["NHWC", "NCHW"] {
            let pooled = run("MaxPool", &attrs(format, [1, 1, 1, 2]), &input).unwrap();
            assert_close(&pooled[0], &floats(&[1, 2, 1, 1], &[2.0, 4.0]));
        }
    }
}
