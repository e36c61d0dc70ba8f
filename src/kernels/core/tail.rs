//! The element-wise steps that a rewrite can fuse onto the end of a product or convolution.

use millrace_compute::{Activation, Epilogue, Residual};
use millrace_exec::Inputs;
use millrace_tensor::{Result, ensure};

/// `activation(result * scale + bias + residual)`, for `f32`. The operands that are present follow
/// the op's own inputs, in that order. The default changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tail {
    /// Whether there is a factor for each channel, in a tensor of any shape.
    pub(crate) scale: bool,
    /// Whether there is a term for each channel, in a tensor of any shape.
    pub(crate) bias: bool,
    /// Whether there is a term for each result, in the results' order.
    pub(crate) residual: bool,
    pub(crate) activation: Activation,
}

impl Tail {
    /// The name of `op` with this tail, such as `Conv2D+bias+Swish`.
    pub(crate) fn name(&self, op: &str) -> String {
        let steps = [
            (self.scale, "+scale"),
            (self.bias, "+bias"),
            (self.residual, "+residual"),
        ];
        let steps: String = steps
            .iter()
            .filter(|step| step.0)
            .map(|step| step.1)
            .collect();
        match self.activation {
            Activation::Identity => format!("{op}{steps}"),
            other => format!("{op}{steps}+{}", other.name()),
        }
    }

    /// The epilogue for `len` results in `channels` channels, with operands from input `first` on.
    #[inline]
    pub(crate) fn epilogue<'a>(
        &self,
        inputs: &'a Inputs<'_>,
        mut first: usize,
        len: usize,
        channels: usize,
    ) -> Result<Epilogue<'a>> {
        let mut operand = |present: bool, what: &str, len: usize| {
            if !present {
                return Ok(None);
            }
            let tensor = &inputs[first];
            first += 1;
            ensure!(
                tensor.len() == len,
                "the {what} has shape {}, but must have {len} elements",
                tensor.shape()
            );
            tensor.values().map(Some)
        };
        Ok(Epilogue {
            scale: operand(self.scale, "scale", channels)?,
            bias: operand(self.bias, "bias", channels)?,
            residual: operand(self.residual, "residual", len)?.map(|data| Residual {
                data,
                stride: channels,
            }),
            activation: self.activation,
        })
    }
}
