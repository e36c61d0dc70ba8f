//! What a tape keeps of a tensor, and how it tells tensors apart.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use millrace_exec::{Handle, Variable};
use millrace_tape::{TensorKey, is_trainable};
use millrace_tensor::{DType, Result, Shape, bail};

use crate::SharedHandle;
use crate::handle::Outline;
use crate::parallel::components;

/// The variable that a handle stands for.
pub(super) fn variable(handle: &SharedHandle) -> Result<&Variable> {
    Handle::resolve(handle.tensor()?)
}

/// What tells a variable from all others. It fails for a resource that is known to be no variable.
pub(super) fn variable_key(handle: &SharedHandle) -> Result<usize> {
    if let Some(parts) = components(handle)? {
        let mut hasher = DefaultHasher::new();
        for part in parts {
            hasher.write_usize(variable_key(part)?);
        }
        // No address is odd.
        return Ok(hasher.finish() as usize | 1);
    }
    Ok(match (handle.held(), handle.remote_value()?) {
        (Some(held), _) => std::ptr::from_ref(held).addr(),
        (_, Some(remote)) => Arc::as_ptr(remote).addr(),
        _ => std::ptr::from_ref(variable(handle)?).addr(),
    })
}

/// A tensor's key, if its type can have a gradient. All handles of one variable have the same.
pub(super) fn key(handle: &SharedHandle) -> Option<TensorKey> {
    let address = match handle.dtype() {
        DType::Resource => variable_key(handle).ok()?,
        dtype if is_trainable(dtype) => Arc::as_ptr(handle.outline()).addr(),
        _ => return None,
    };
    Some(TensorKey(address))
}

/// Like [`key`] for an op's output. A variable that an op passes on is still the same source.
pub(super) fn output_key(handle: &SharedHandle) -> Option<TensorKey> {
    (handle.dtype() != DType::Resource).then(|| key(handle))?
}

/// A tensor of a recorded op. Either form keeps its [`key`] from being given to another.
#[derive(Clone)]
pub(super) enum Saved {
    Whole(SharedHandle),
    /// Without the elements, which go with the caller's handle.
    Withheld(Arc<Outline>),
}

impl Saved {
    /// Lists and variables are always kept, since their zeros do not follow from a shape, and so
    /// is a custom device's value that has no single shape.
    pub(super) fn new(handle: &SharedHandle, is_read: bool) -> Self {
        let is_ragged = || handle.held().is_some() && handle.shape().is_err();
        match is_read || is_ragged() || matches!(handle.dtype(), DType::Resource | DType::Variant) {
            true => Self::Whole(handle.clone()),
            false => Self::Withheld(handle.outline().clone()),
        }
    }

    pub(super) fn dtype(&self) -> DType {
        match self {
            Self::Whole(handle) => handle.dtype(),
            Self::Withheld(outline) => outline.dtype(),
        }
    }

    /// Waits for the shape.
    pub(super) fn shape(&self) -> Result<&Shape> {
        match self {
            Self::Whole(handle) => handle.shape(),
            Self::Withheld(outline) => outline.shape(),
        }
    }

    pub(super) fn handle(&self) -> Result<&SharedHandle> {
        match self {
            Self::Whole(handle) => Ok(handle),
            Self::Withheld(outline) => bail!(
                Internal,
                "the rule reads a {} tensor of shape {} that it does not list as kept",
                outline.dtype(),
                outline.shape()?
            ),
        }
    }

    /// Whether nobody else has a handle, and so could ask about the tensor.
    pub(super) fn is_lost(&self) -> bool {
        match self {
            Self::Whole(handle) => handle.dtype() != DType::Resource && handle.is_unique(),
            Self::Withheld(outline) => outline.is_orphaned(),
        }
    }
}
