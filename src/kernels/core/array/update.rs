//! What the ops that write part of a variable have in common.

use millrace_exec::{Context, Handle, Inputs, Kernel, Setup, Variable, kernel};
use millrace_tensor::{Result, Tensor, ensure};

/// A kernel that calls `write` on the variable in its first input, which must be of type `T`, and
/// passes a reference on. `use_locking` needs nothing: every write locks.
pub fn update_variable(
    setup: &Setup<'_>,
    write: impl Fn(&Context<'_>, &mut Tensor, &Inputs<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<Box<dyn Kernel>> {
    let (dtype, output_count) = (setup.attrs().dtype("T")?, setup.outputs().len());
    kernel(move |cx, inputs| {
        let variable = Handle::resolve::<Variable>(&inputs[0])?;
        variable.update(|target| {
            let (name, held) = (variable.name(), target.dtype());
            ensure!(
                held == dtype,
                "cannot write {dtype} elements to the {held} variable {name}"
            );
            write(cx, target, inputs)
        })?;
        Ok((0..output_count).map(|index| inputs.take(index)).collect())
    })
}
