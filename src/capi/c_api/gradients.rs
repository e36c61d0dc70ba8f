//! Adding gradients to a graph.

use std::ffi::{c_char, c_int};
use std::ptr::null;

use millrace_graph::{Graph, Output};
use millrace_tensor::Result;

use super::graph::{TF_Graph, TF_Output};
use crate::boundary::{array, guard, out_array, shared, text};
use crate::tf_status::TF_Status;

/// The arguments that the functions which add gradients share.
pub(crate) struct Request {
    pub(crate) graph: *mut TF_Graph,
    pub(crate) prefix: *const c_char,
    pub(crate) y: (*const TF_Output, c_int),
    pub(crate) x: (*const TF_Output, c_int),
    pub(crate) dx: *const TF_Output,
}

/// A function like [`millrace_tape::add_gradients`].
type Add<G> =
    fn(&mut Graph, Option<&str>, &[Output], &[Output], Option<&[Output]>) -> Result<Vec<Option<G>>>;

impl Request {
    /// Adds the gradients, and writes to `dy` what `convert` makes of each that exists.
    ///
    /// # Safety
    /// The pointers are NULL or as `TF_AddGradientsWithPrefix` describes them.
    pub(crate) unsafe fn answer<G, T: Default>(
        self,
        add: Add<G>,
        dy: *mut T,
        convert: impl Fn(G, &dyn Fn(Output) -> TF_Output) -> T,
    ) -> Result<()> {
        let Self {
            prefix, y, x, dx, ..
        } = self;
        // SAFETY: by the contract. The inputs are copied first, since `dy` may be one of them.
        let (owner, prefix, ys, xs, dxs, dy) = unsafe {
            let owner = shared(self.graph, "g")?;
            let list = |start, len, name| owner.outputs(array(start, len, name)?);
            (
                owner,
                (!prefix.is_null())
                    .then(|| text(prefix, "prefix"))
                    .transpose()?,
                list(y.0, y.1, "y")?,
                list(x.0, x.1, "x")?,
                (!dx.is_null()).then(|| list(dx, y.1, "dx")).transpose()?,
                out_array(dy, x.1, "dy")?,
            )
        };
        let mut graph = owner.graph().write();
        let gradients = add(&mut graph, prefix, &ys, &xs, dxs.as_deref())?;
        let tensor = |output| owner.tensor(&graph, output);
        for (slot, gradient) in dy.iter_mut().zip(gradients) {
            slot.write(gradient.map_or_else(T::default, |each| convert(each, &tensor)));
        }
        Ok(())
    }
}

/// `TF_AddGradientsWithPrefix` without a prefix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddGradients(
    g: *mut TF_Graph,
    y: *mut TF_Output,
    ny: c_int,
    x: *mut TF_Output,
    nx: c_int,
    dx: *mut TF_Output,
    status: Option<&mut TF_Status>,
    dy: *mut TF_Output,
) {
    // SAFETY: the contracts are the same.
    unsafe { TF_AddGradientsWithPrefix(g, null(), y, ny, x, nx, dx, status, dy) }
}

/// Adds operations that compute the gradient of the sum of the `ny` tensors `y` with respect to each
/// of the `nx` tensors `x`, and writes them to `dy`. `dx` has a gradient for each `y`, or is NULL for
/// ones. The gradient of a resource variable's handle is that of its value.
///
/// An `x` from which no `y` is computed is an error. One whose gradient is stopped on the way gets a
/// NULL operation. On failure the graph is unchanged.
///
/// The operations are named under `prefix`, which must be unused, or if that is NULL under
/// "gradients", "gradients_1" and so on. A call, branch or loop between `x` and `y` may gain
/// outputs, which its gradient reads; sessions that have already run it carry on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddGradientsWithPrefix(
    g: *mut TF_Graph,
    prefix: *const c_char,
    y: *mut TF_Output,
    ny: c_int,
    x: *mut TF_Output,
    nx: c_int,
    dx: *mut TF_Output,
    status: Option<&mut TF_Status>,
    dy: *mut TF_Output,
) {
    guard(status, || {
        let request = Request {
            graph: g,
            prefix,
            y: (y, ny),
            x: (x, nx),
            dx,
        };
        // SAFETY: the caller passes a graph, a string and arrays of the stated lengths.
        unsafe {
            request.answer(millrace_tape::add_gradients, dy, |whole, tensor| {
                tensor(whole)
            })
        }
    });
}
