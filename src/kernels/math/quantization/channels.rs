//! Parameters that hold for a whole tensor, or for each slice along one axis.

use millrace_exec::Context;
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::elementwise::vectorized;
use millrace_tensor::{Element, PartialShape, Result, Tensor, ensure, try_vec};

/// The axis in an attribute, in which -1 stands for the whole tensor.
pub(super) fn axis_attr(attrs: &Attrs, name: &str) -> Result<Option<usize>> {
    let axis = attrs.int(name)?;
    ensure!(axis >= -1, "{name} must be at least -1, but is {axis}");
    Ok(axis.try_into().ok())
}

/// The shape of a parameter for the first input.
pub(super) fn parameter_shape(cx: &ShapeContext<'_>) -> Result<PartialShape> {
    Ok(PartialShape::new(
        axis_attr(cx.attrs(), "axis")?.map(|axis| cx.shape(0).dim(axis)),
    ))
}

/// How a tensor's elements take turns among the channels.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    /// `None` if the whole tensor is one channel.
    count: Option<usize>,
    /// How many neighbouring elements are in the same channel.
    run: usize,
}

impl Channels {
    pub(super) fn new(input: &Tensor, axis: Option<usize>) -> Result<Self> {
        let Some(axis) = axis else {
            return Ok(Self {
                count: None,
                run: input.len().max(1),
            });
        };
        let shape = input.shape();
        ensure!(
            axis < shape.rank(),
            "The axis {axis} is out of range for an input of shape {shape}"
        );
        Ok(Self {
            count: Some(shape[axis]),
            run: shape[axis + 1..].iter().product::<usize>().max(1),
        })
    }

    /// The sizes of a tensor with a value for each channel.
    pub(super) fn dims(&self) -> &[usize] {
        self.count.as_slice()
    }

    /// The values of a parameter, which must have one for each channel.
    pub(super) fn parameter<'a, T: Element>(
        self,
        tensor: &'a Tensor,
        what: &str,
    ) -> Result<&'a [T]> {
        ensure!(
            **tensor.shape() == *self.dims(),
            "{what} must have shape {:?}, but has shape {}",
            self.dims(),
            tensor.shape()
        );
        tensor.values()
    }

    /// The runs of `values`, each with its channel.
    pub(super) fn runs<T>(self, values: &[T]) -> impl Iterator<Item = (usize, &[T])> {
        (0..self.count.unwrap_or(1))
            .cycle()
            .zip(values.chunks(self.run))
    }

    /// A function of each element and its channel's parameters.
    pub(super) fn map<T: Element + Copy, U: Element, P: Copy + Sync>(
        self,
        cx: &Context<'_>,
        input: &Tensor,
        parameters: &[P],
        function: impl Fn(T, P) -> U + Sync,
    ) -> Result<Tensor> {
        let (values, mut output) = (input.values::<T>()?, cx.alloc(U::DTYPE, input.shape())?);
        cx.pool()
            .split_rows(output.values_mut()?, 1, 2, |range, results| {
                vectorized(
                    #[inline(always)]
                    || {
                        let mut at = range.start;
                        while at < range.end {
                            let channel = at / self.run % parameters.len();
                            let pairs = results[at - range.start..].iter_mut().zip(&values[at..]);
                            if self.run == 1 && parameters.len() > 1 {
                                for ((result, &value), &parameter) in
                                    pairs.zip(&parameters[channel..])
                                {
                                    *result = function(value, parameter);
                                }
                                at += parameters.len() - channel;
                            } else {
                                let (len, parameter) =
                                    (self.run - at % self.run, parameters[channel]);
                                for (result, &value) in pairs.take(len) {
                                    *result = function(value, parameter);
                                }
                                at += len;
                            }
                        }
                    },
                )
            });
        Ok(output)
    }
}

/// Works out each channel's parameters from its values in two inputs.
pub(super) fn derive<A: Copy, B: Copy, P>(
    a: &[A],
    b: &[B],
    each: impl Fn(A, B) -> Result<P>,
) -> Result<Vec<P>> {
    let mut parameters = try_vec(a.len())?;
    for (&a, &b) in a.iter().zip(b) {
        parameters.push(each(a, b)?);
    }
    Ok(parameters)
}

/// Like `clamp`, but limits that cross or are NaN are no error. A NaN value stays.
#[inline(always)]
pub(super) fn limit<T: PartialOrd>(value: T, low: T, high: T) -> T {
    let value = if value > high { high } else { value };
    if value < low { low } else { value }
}
