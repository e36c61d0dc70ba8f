//! `millrace/gradients.h`: gradients of graphs that may be row slices.

use std::ffi::{c_char, c_int};

use millrace_graph::Output;
use millrace_tape::{Gradient, add_sliced_gradients};

use crate::boundary::guard;
use crate::c_api::gradients::Request;
use crate::c_api::graph::{TF_Graph, TF_Output};
use crate::tf_status::TF_Status;

/// A gradient in a graph: whole, row slices, or none. What it lacks has a NULL operation.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Millrace_GraphGradient {
    /// The whole gradient, or one row for each of `indices`.
    pub values: TF_Output,
    /// For row slices, a vector of row numbers. Rows with the same number add up, and all others
    /// are zero.
    pub indices: TF_Output,
    /// For row slices, the shape of the whole gradient.
    pub shape: TF_Output,
}

fn convert(
    gradient: Gradient<Output>,
    tensor: &dyn Fn(Output) -> TF_Output,
) -> Millrace_GraphGradient {
    match gradient.map(tensor) {
        Gradient::Dense(values) => Millrace_GraphGradient {
            values,
            ..Default::default()
        },
        Gradient::Rows {
            values,
            indices,
            shape,
        } => Millrace_GraphGradient {
            values,
            indices,
            shape,
        },
    }
}

/// Like `TF_AddGradientsWithPrefix`, but the gradient of a tensor or variable from which rows are
/// gathered stays those rows, so that it does not cost the size of the table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_AddGradients(
    g: *mut TF_Graph,
    prefix: *const c_char,
    y: *const TF_Output,
    ny: c_int,
    x: *const TF_Output,
    nx: c_int,
    dx: *const TF_Output,
    status: Option<&mut TF_Status>,
    dy: *mut Millrace_GraphGradient,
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
        unsafe { request.answer(add_sliced_gradients, dy, convert) }
    });
}
