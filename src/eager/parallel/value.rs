//! What a handle on a parallel device holds: a handle for each component.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use millrace_tensor::{PartialShape, Result, ensure, error};

use crate::{CustomValue, SharedHandle, TensorHandle};

/// Where an op leaves the components of one output.
pub(super) type Slot = Arc<OnceLock<Vec<SharedHandle>>>;

pub(super) struct Components {
    slot: Slot,
    /// A promise that is kept once the slot is filled, or that has the op's error.
    filled: Option<SharedHandle>,
}

impl Components {
    pub(super) fn ready(parts: Vec<SharedHandle>) -> Self {
        Self {
            slot: Arc::new(parts.into()),
            filled: None,
        }
    }

    pub(super) fn promised(slot: Slot, filled: SharedHandle) -> Self {
        let filled = Some(filled);
        Self { slot, filled }
    }

    fn wait(&self) -> Result<&[SharedHandle]> {
        self.filled.as_ref().map(|it| it.tensor()).transpose()?;
        let parts = self.slot.get().map(Vec::as_slice);
        parts.ok_or_else(|| error!(Internal, "an op on a parallel device left an output unset"))
    }
}

impl CustomValue for Components {
    fn rank(&self) -> Result<usize> {
        let ranks = self.wait()?.iter().map(|part| part.rank());
        let ranks = ranks.collect::<Result<Vec<_>>>()?;
        ensure!(
            ranks.iter().all(|&rank| rank == ranks[0]),
            "the components of a parallel tensor have different ranks, {ranks:?}"
        );
        Ok(ranks[0])
    }

    fn size(&self, axis: usize) -> Result<i64> {
        let sizes = self.wait()?.iter().map(|part| part.size(axis as i32));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let is_common = sizes.iter().all(|&size| size == sizes[0]);
        Ok(if is_common { sizes[0] } else { -1 })
    }

    fn summary(&self) -> Option<String> {
        Some("the parallel tensor".into())
    }
}

fn inside(handle: &TensorHandle) -> Option<&Components> {
    (handle.custom_value()? as &dyn Any).downcast_ref()
}

/// Whether a handle is on a parallel device.
pub(crate) fn is_parallel(handle: &TensorHandle) -> bool {
    inside(handle).is_some()
}

/// Waits for the components of a handle, if it is on a parallel device. There is at least one.
pub(crate) fn components(handle: &TensorHandle) -> Result<Option<&[SharedHandle]>> {
    inside(handle).map(Components::wait).transpose()
}

/// Waits for a handle's shape, as far as its components agree on one.
pub(crate) fn common_shape(handle: &TensorHandle) -> Result<PartialShape> {
    let Some(parts) = components(handle)? else {
        return handle.shape().map(PartialShape::from);
    };
    (parts[1..].iter()).try_fold(common_shape(&parts[0])?, |common, part| {
        Ok(common.generalize(&common_shape(part)?))
    })
}
