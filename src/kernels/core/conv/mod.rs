//! Two-dimensional convolution, dense, grouped and depthwise, and its gradients.

mod filter;
mod routines;
mod sizes;
mod stack;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

use filter::PackedFilter;
use millrace_compute::Epilogue;
use millrace_compute::conv::ConvGeometry;
use millrace_exec::{Context, Inputs, Kernel, Operation, Outputs, Registry, Setup};
use millrace_graph::Attrs;
use millrace_tensor::DType::{self, BF16, F16, F32, F64, I32};
use millrace_tensor::{Result, Shape, Tensor};
use routines::Second;
pub use sizes::group_count;
pub(crate) use stack::Stack;

use crate::tail::Tail;
use crate::types::FLOATS;
use crate::widen::{narrow, widen};
use crate::window::{Margins, Window};

/// The types that can be convolved.
pub const FLOATS_AND_INT: &[DType] = &[F16, BF16, F32, F64, I32];

pub(crate) fn register(registry: &mut Registry) {
    macro_rules! convolution {
        ($op:literal, $types:expr) => {
            registry
                .op($op)
                .types("T", $types)
                .shape(|cx| Ok(vec![Conv::new($op, cx.attrs())?.shape(cx)?]))
                .kernel(|setup| Conv::new($op, setup.attrs())?.prepare(setup));
        };
    }
    convolution!("Conv2D", FLOATS_AND_INT);
    convolution!("Conv2DBackpropInput", FLOATS_AND_INT);
    convolution!("Conv2DBackpropFilter", FLOATS);
    convolution!("DepthwiseConv2dNative", FLOATS);
    convolution!("DepthwiseConv2dNativeBackpropInput", FLOATS);
    convolution!("DepthwiseConv2dNativeBackpropFilter", FLOATS);
}

/// Which of a convolution's three tensors is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// The inputs are the image and the filter.
    Forward,
    /// The inputs are the image's sizes, the filter and the output's gradient.
    InputGradient,
    /// The inputs are the image, the filter's sizes and the output's gradient.
    FilterGradient,
}

/// A convolution op, or a fused one. Its inputs are those of the pass and then those of the tail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Conv {
    pub(crate) pass: Pass,
    /// Whether the filter's last two axes are channel and multiplier, not input and output channel.
    pub(crate) depthwise: bool,
    pub(crate) window: Window,
    /// Zeros around the image before the window's own padding, for the forward pass.
    pub(crate) margins: Margins,
    /// For NHWC, and not for the filter's gradient.
    pub(crate) tail: Tail,
}

impl Conv {
    /// What a node of one of this family's ops does.
    pub(crate) fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        let pass = match op.rsplit_once("Backprop") {
            None => Pass::Forward,
            Some((_, "Input")) => Pass::InputGradient,
            Some(_) => Pass::FilterGradient,
        };
        Ok(Self {
            pass,
            depthwise: op.starts_with("Depthwise"),
            window: Window::new(attrs)?,
            margins: Margins::default(),
            tail: Tail::default(),
        })
    }
}

impl Operation for Conv {
    fn name(&self) -> String {
        let kind = if self.depthwise {
            "DepthwiseConv2dNative"
        } else {
            "Conv2D"
        };
        let pass = match self.pass {
            Pass::Forward => "",
            Pass::InputGradient => "BackpropInput",
            Pass::FilterGradient => "BackpropFilter",
        };
        self.tail.name(&format!("{kind}{pass}"))
    }

    fn prepare(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let filter = setup
            .shape(1)
            .to_shape()
            .filter(|_| self.pass != Pass::FilterGradient && setup.dtype(1) == F32);
        let packed = match filter
            .as_ref()
            .and_then(|filter| self.planned_geometry(setup, filter))
        {
            Some(geometry) => PackedFilter::of_input(setup, 1, self.pass, geometry)?,
            None => None,
        };
        Ok(Box::new(Prepared {
            op: *self,
            packed: packed.zip(filter),
        }))
    }
}

struct Prepared {
    op: Conv,
    /// The filter and its shape, if it is packed.
    packed: Option<(Arc<PackedFilter>, Shape)>,
}

impl Kernel for Prepared {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let (op, format) = (&self.op, self.op.window.format);
        let (geometry, dims) = op.sizes(inputs, self.packed.as_ref().map(|(_, shape)| shape))?;
        cx.count_flops(|| flops(&geometry));
        let image = |tensor| format.tensor_to_nhwc(cx, widen(cx, tensor)?);
        let first = &inputs[if op.pass == Pass::InputGradient { 2 } else { 0 }];
        let (dtype, first) = (first.dtype(), image(first)?);
        let second = match (&self.packed, op.pass) {
            (Some((packed, _)), _) => Second::Packed(packed),
            (None, Pass::FilterGradient) => Second::Raw(image(&inputs[2])?),
            (None, _) => Second::Raw(widen(cx, &inputs[1])?),
        };
        let mut output = cx.alloc(first.dtype(), &dims)?;
        if !output.is_empty() {
            let own_inputs = if op.pass == Pass::Forward { 2 } else { 3 };
            let epilogue = op
                .tail
                .epilogue(inputs, own_inputs, output.len(), dims[3])?;
            routines::run(
                cx,
                op.pass,
                &geometry,
                (&first, &second),
                &epilogue,
                &mut output,
            )?;
        }
        let output: Tensor = if op.pass == Pass::FilterGradient {
            output
        } else {
            format.arrange_tensor(cx, output)?
        };
        narrow(cx, output, dtype).map(Outputs::from)
    }
}

/// Fills `output` with one pass of a convolution in NHWC, for ops that are built on one.
///
/// The operands are the image and the filter, the output's gradient and the filter, or the image
/// and the output's gradient. All three tensors must fit the geometry and have one wide type.
pub fn convolve(
    cx: &Context<'_>,
    pass: Pass,
    geometry: &ConvGeometry,
    [first, second]: [&Tensor; 2],
    output: &mut Tensor,
) -> Result<()> {
    if output.is_empty() {
        return Ok(());
    }
    cx.count_flops(|| flops(geometry));
    let operands = (first, &Second::Raw(Cow::Borrowed(second)));
    routines::run(cx, pass, geometry, operands, &Epilogue::default(), output)
}

fn flops(geometry: &ConvGeometry) -> f64 {
    let pixels = geometry.output_len() / geometry.output_channels.max(1);
    2.0 * pixels as f64 * geometry.filter_len() as f64
}
