//! What every op is written against.
//!
//! An op works in two phases. Its [`Prepare`](crate::Prepare) function sees attributes, constant
//! inputs and known shapes in a [`Setup`], and returns a [`Kernel`], which sees only data.

mod confined;
mod context;
mod inputs;
mod outputs;
mod setup;

use std::any::Any;

pub(crate) use confined::ConfinedKernel;
pub use context::{Context, Iteration, Scratch, Workspace};
pub use inputs::Inputs;
pub(crate) use inputs::Operand;
use millrace_tensor::Result;
pub use outputs::Outputs;
pub(crate) use outputs::{Outcome, Pending};
pub use setup::Setup;

/// A prepared op. Many threads may run it at once.
pub trait Kernel: Send + Sync {
    /// Computes the outputs. The inputs have the count and types that the op's signature
    /// promises; their shapes and values must be checked.
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs>;
}

impl<F> Kernel for F
where
    F: Fn(&Context<'_>, &mut Inputs<'_>) -> Result<Outputs> + Send + Sync,
{
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        self(cx, inputs)
    }
}

/// Makes a closure the result of a `prepare` function.
pub fn kernel<F>(run: F) -> Result<Box<dyn Kernel>>
where
    F: Fn(&Context<'_>, &mut Inputs<'_>) -> Result<Outputs> + Send + Sync + 'static,
{
    Ok(Box::new(run))
}

/// An op that only a rewrite makes, such as a convolution with its bias and activation.
/// It is a Rust value, so it needs no signature or attributes.
pub trait Operation: Any + Send + Sync {
    /// What profiles and error messages call it.
    fn name(&self) -> String;

    /// The first phase, as for any op.
    fn prepare(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>>;
}
