//! The kernels of an untrusted model. A trusted one pays nothing for them.

use std::future::poll_fn;

use millrace_tensor::Result;

use super::{Context, Inputs, Kernel, Outcome, Outputs};

/// Runs any kernel within its runtime's confinement, also the part of it that finishes later.
pub(crate) struct ConfinedKernel(pub(crate) Box<dyn Kernel>);

impl Kernel for ConfinedKernel {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let confinement = cx.runtime.confinement().cloned().unwrap_or_default();
        let _confined = confinement.enter();
        match self.0.run(cx, inputs)?.0 {
            Outcome::Pending(mut pending) => {
                let alarm = pending.alarm;
                let later = poll_fn(move |task| {
                    let _confined = confinement.enter();
                    pending.future.as_mut().poll(task)
                });
                Ok(Outputs::pending_until(alarm, later))
            }
            outcome => Ok(Outputs(outcome)),
        }
    }
}
