//! What a kernel answers.

use std::pin::Pin;
use std::time::Instant;

use millrace_tensor::{Result, Tensor, bail};
use smallvec::SmallVec;

#[expect(
    clippy::large_enum_variant,
    reason = "boxing would allocate in every step with several outputs"
)]
pub(crate) enum Outcome {
    One(Tensor),
    Many(SmallVec<[Tensor; 4]>),
    Only(usize, Tensor),
    Pending(Pending),
}

pub(crate) struct Pending {
    pub(crate) future: Pin<Box<dyn Future<Output = Result<Outputs>> + Send>>,
    /// When it is polled even if nothing has woken it.
    pub(crate) alarm: Option<Instant>,
}

/// A kernel's outputs, with lists flattened. Make them with `into` from a tensor or an array of
/// tensors, or with `collect`.
pub struct Outputs(pub(crate) Outcome);

impl Outputs {
    /// For an op without outputs.
    pub fn none() -> Self {
        Self(Outcome::Many(SmallVec::new()))
    }

    /// One live output, with all others dead. The op must be registered with a
    /// [`Flow`](crate::Flow).
    pub fn only(index: usize, output: Tensor) -> Self {
        Self(Outcome::Only(index, output))
    }

    /// Outputs that come later, while other steps go on. Dropping the future cancels the wait.
    /// The op must be registered with a [`Flow`](crate::Flow).
    pub fn pending(later: impl Future<Output = Result<Self>> + Send + 'static) -> Self {
        Self::pending_until(None, later)
    }

    /// The same, for a future that gives up at `deadline`, and needs no timer for that.
    pub fn pending_until(
        deadline: Option<Instant>,
        later: impl Future<Output = Result<Self>> + Send + 'static,
    ) -> Self {
        Self(Outcome::Pending(Pending {
            future: Box::pin(later),
            alarm: deadline,
        }))
    }

    /// The output of a kernel that has just one, for a kernel that wraps it.
    #[inline]
    pub fn into_only(self) -> Result<Tensor> {
        match self.0 {
            Outcome::One(output) => Ok(output),
            _ => bail!(Internal, "the kernel has not exactly one output"),
        }
    }

    /// The outputs, if all are there.
    #[inline]
    pub(crate) fn all(&self) -> Option<&[Tensor]> {
        match &self.0 {
            Outcome::One(output) => Some(std::slice::from_ref(output)),
            Outcome::Many(outputs) => Some(outputs),
            Outcome::Only(..) | Outcome::Pending(_) => None,
        }
    }
}

impl From<Tensor> for Outputs {
    #[inline]
    fn from(output: Tensor) -> Self {
        Self(Outcome::One(output))
    }
}

impl<const N: usize> From<[Tensor; N]> for Outputs {
    fn from(outputs: [Tensor; N]) -> Self {
        outputs.into_iter().collect()
    }
}

impl FromIterator<Tensor> for Outputs {
    fn from_iter<I: IntoIterator<Item = Tensor>>(outputs: I) -> Self {
        Self(Outcome::Many(outputs.into_iter().collect()))
    }
}
