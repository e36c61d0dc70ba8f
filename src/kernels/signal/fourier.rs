//! Discrete Fourier transforms over the last one, two or three axes.

use std::sync::Arc;

use millrace_compute::Rows;
use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{Sizes, exact, one, sizes_of};
use millrace_kernels_core::array::strided::{Walk, strides};
use millrace_tensor::{DType, Dims, Element, PartialShape, Result, Tensor, bail, ensure, to_size};
use num_complex::Complex;
use rustfft::{Fft, FftDirection};

use crate::plans::{Cache, Real, RealPlan, complex_plan, cost};

/// How many lines along an outer axis are gathered at a time, so that whole cache lines are used.
const LINES: usize = 8;

pub(crate) fn register(registry: &mut Registry) {
    macro_rules! transforms {
        ($($op:literal)+) => {$(
            registry.op($op).shape(|cx| Transform::of($op).shape(cx)).kernel(prepare);
        )+};
    }
    transforms!("FFT" "FFT2D" "FFT3D" "IFFT" "IFFT2D" "IFFT3D");
    transforms!("RFFT" "RFFT2D" "RFFT3D" "IRFFT" "IRFFT2D" "IRFFT3D");
}

#[derive(Clone, Copy)]
struct Transform {
    axes: usize,
    direction: FftDirection,
    /// Whether the signal is real, so that only half of its spectrum's last axis is kept.
    is_real: bool,
}

impl Transform {
    fn of(op: &str) -> Self {
        Self {
            axes: 1 + usize::from(op.ends_with("2D")) + 2 * usize::from(op.ends_with("3D")),
            direction: if op.starts_with('I') {
                FftDirection::Inverse
            } else {
                FftDirection::Forward
            },
            is_real: op.contains('R'),
        }
    }

    fn shape(self, cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
        let Some(input) = cx.shape(0).dims() else {
            return Ok(vec![PartialShape::unknown()]);
        };
        let lengths = self.is_real.then(|| cx.constant(1)).flatten();
        one(&self.output(Sizes::from_slice(input), lengths.as_ref())?)
    }

    /// The output's sizes, from the input's and from `fft_length` if that is known.
    fn output(self, mut sizes: Sizes, lengths: Option<&Tensor>) -> Result<Sizes> {
        let (rank, axes) = (sizes.len(), self.axes);
        ensure!(
            rank >= axes,
            "the input needs at least {axes} axes, but has {rank}"
        );
        match lengths {
            Some(lengths) => {
                let [_, written] = self.extents(lengths)?;
                sizes.truncate(rank - axes);
                sizes.extend(written.into_iter().map(Some));
            }
            None if self.is_real => sizes[rank - axes..].fill(None),
            None => {}
        }
        Ok(sizes)
    }

    /// How much of each transformed axis a real transform reads, and how much it writes.
    fn extents(self, lengths: &Tensor) -> Result<[Dims; 2]> {
        let (shape, axes) = (lengths.shape(), self.axes);
        ensure!(
            **shape == [axes],
            "fft_length needs shape [{axes}], but has {shape}"
        );
        let signal = lengths
            .ints()?
            .into_iter()
            .map(to_size)
            .collect::<Result<Dims>>()?;
        let mut spectrum = signal.clone();
        if signal[axes - 1] > 0 {
            spectrum[axes - 1] = signal[axes - 1] / 2 + 1;
        }
        Ok(match self.direction {
            FftDirection::Forward => [signal, spectrum],
            FftDirection::Inverse => [spectrum, signal],
        })
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    use DType::{Complex64, Complex128, F32, F64};
    let transform = Transform::of(setup.op());
    match (setup.dtype(0), setup.outputs()[0].dtype) {
        (F32 | Complex64, F32 | Complex64) => Ok(Box::new(Prepared::<f32>::new(transform))),
        (F64 | Complex128, F64 | Complex128) => Ok(Box::new(Prepared::<f64>::new(transform))),
        (from, to) => bail!(InvalidArgument, "{from} cannot be transformed to {to}"),
    }
}

struct Prepared<T> {
    transform: Transform,
    complex_plans: Cache<Arc<dyn Fft<T>>>,
    real_plans: Cache<Arc<RealPlan<T>>>,
}

impl<T: Real> Kernel for Prepared<T>
where
    Complex<T>: Element,
{
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let transform = self.transform;
        let dims = exact(&transform.output(sizes_of(&inputs[0]), inputs.get(1))?)?;
        if !transform.is_real {
            return self.complex(cx, inputs.take(0)).map(Outputs::from);
        }
        let [read, _] = transform.extents(&inputs[1])?;
        let input = crop(cx, &inputs[0], &read)?;
        match transform.direction {
            FftDirection::Forward => self.spectrum(cx, &input, &dims),
            FftDirection::Inverse => self.signal(cx, input, &dims),
        }
        .map(Outputs::from)
    }
}

impl<T: Real> Prepared<T>
where
    Complex<T>: Element,
{
    fn new(transform: Transform) -> Self {
        Self {
            transform,
            complex_plans: Cache::new(),
            real_plans: Cache::new(),
        }
    }

    fn complex(&self, cx: &Context<'_>, mut data: Tensor) -> Result<Tensor> {
        if data.is_empty() {
            return Ok(data);
        }
        self.along_outer_axes(cx, &mut data)?;
        let last = data.rank() - 1;
        self.along(cx, &mut data, last)?;
        if self.transform.direction == FftDirection::Inverse {
            let scale = self.inverse_scale(data.shape());
            (data.values_mut::<Complex<T>>()?.iter_mut()).for_each(|value| *value = *value * scale);
        }
        Ok(data)
    }

    fn spectrum(&self, cx: &Context<'_>, signal: &Tensor, dims: &[usize]) -> Result<Tensor> {
        if signal.is_empty() {
            return cx.zeros(Complex::<T>::DTYPE, dims);
        }
        let mut output = cx.alloc(Complex::<T>::DTYPE, dims)?;
        let (len, bins) = (signal.shape()[dims.len() - 1], dims[dims.len() - 1]);
        let (plan, signal) = (self.real_plan(len)?, signal.values::<T>()?);
        cx.pool().split_with_scratch(
            signal.len() / len,
            cost(len) / 2,
            Rows::new(output.values_mut()?, bins),
            &mut cx.scratch(plan.scratch_len() * cx.pool().threads())?,
            |rows, spectra, scratch| {
                for (row, spectrum) in rows.zip(spectra.chunks_mut(bins)) {
                    plan.forward(&signal[row * len..][..len], spectrum, scratch);
                }
            },
        );
        self.along_outer_axes(cx, &mut output)?;
        Ok(output)
    }

    fn signal(&self, cx: &Context<'_>, mut spectrum: Tensor, dims: &[usize]) -> Result<Tensor> {
        if spectrum.is_empty() {
            return cx.zeros(T::DTYPE, dims);
        }
        let mut output = cx.alloc(T::DTYPE, dims)?;
        self.along_outer_axes(cx, &mut spectrum)?;
        let (len, bins) = (dims[dims.len() - 1], spectrum.shape()[dims.len() - 1]);
        let (plan, scale) = (self.real_plan(len)?, self.inverse_scale(dims));
        let spectra = spectrum.values::<Complex<T>>()?;
        cx.pool().split_with_scratch(
            spectra.len() / bins,
            cost(len) / 2,
            Rows::new(output.values_mut()?, len),
            &mut cx.scratch(plan.scratch_len() * cx.pool().threads())?,
            |rows, signals, scratch| {
                for (row, signal) in rows.zip(signals.chunks_mut(len)) {
                    plan.inverse(&spectra[row * bins..][..bins], signal, scale, scratch);
                }
            },
        );
        Ok(output)
    }

    fn real_plan(&self, len: usize) -> Result<Arc<RealPlan<T>>> {
        self.real_plans
            .get(len, || RealPlan::new(len, self.transform.direction))
    }

    fn inverse_scale(&self, signal: &[usize]) -> T {
        let count: usize = signal[signal.len() - self.transform.axes..]
            .iter()
            .product();
        T::round_from(1.0 / count as f64)
    }

    /// Transforms along each axis that the op names, except the last.
    fn along_outer_axes(&self, cx: &Context<'_>, data: &mut Tensor) -> Result<()> {
        let rank = data.rank();
        (rank - self.transform.axes..rank - 1).try_for_each(|axis| self.along(cx, data, axis))
    }

    /// Transforms a tensor that is not empty along one axis.
    fn along(&self, cx: &Context<'_>, data: &mut Tensor, axis: usize) -> Result<()> {
        let (len, stride) = (data.shape()[axis], strides(data.shape())[axis]);
        let plan = self
            .complex_plans
            .get(len, || complex_plan(len, self.transform.direction))?;
        let gathered_len = if stride == 1 {
            0
        } else {
            len * LINES.min(stride)
        };
        let scratch_len = gathered_len + plan.get_inplace_scratch_len();
        data.make_unique()?;
        cx.pool().split_with_scratch(
            data.len() / (len * stride),
            cost(len).saturating_mul(stride),
            Rows::new(data.values_mut()?, len * stride),
            &mut cx.scratch(scratch_len * cx.pool().threads())?,
            |_, blocks, scratch| match stride {
                1 => plan.process_with_scratch(blocks, scratch),
                _ => (blocks.chunks_mut(len * stride))
                    .for_each(|block| columns(&*plan, block, scratch)),
            },
        );
        Ok(())
    }
}

/// Transforms each column of a matrix that has a row for each of the plan's length.
fn columns<T: Real>(plan: &dyn Fft<T>, matrix: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
    let (len, width) = (plan.len(), matrix.len() / plan.len());
    for first in (0..width).step_by(LINES) {
        let (lines, scratch) = scratch.split_at_mut(len * LINES.min(width - first));
        for (row, values) in matrix.chunks(width).enumerate() {
            (lines.chunks_mut(len).zip(&values[first..]))
                .for_each(|(line, &value)| line[row] = value);
        }
        plan.process_with_scratch(lines, scratch);
        for (row, values) in matrix.chunks_mut(width).enumerate() {
            (lines.chunks(len).zip(&mut values[first..]))
                .for_each(|(line, value)| *value = line[row]);
        }
    }
}

/// The start of each of the last axes. An empty axis stays so.
fn crop(cx: &Context<'_>, input: &Tensor, lengths: &[usize]) -> Result<Tensor> {
    let mut dims = input.shape().to_dims();
    for (axis, &len) in (input.rank() - lengths.len()..).zip(lengths) {
        let size = dims[axis];
        ensure!(
            size == 0 || size >= len,
            "axis {axis} of the input has {size} entries, but fft_length asks for {len}"
        );
        dims[axis] = size.min(len);
    }
    let mut walk = Walk::default();
    (strides(input.shape()).into_iter().zip(&dims))
        .for_each(|(stride, &len)| walk.whole(stride, len));
    walk.read(cx, input, &dims)
}
