//! A plan of one step, which needs neither a schedule nor a frame.

use millrace_tensor::{Result, Tensor};
use smallvec::SmallVec;

use super::step::Step;
use crate::kernel::{Operand, Outcome};
use crate::{Context, Node, Program, Runtime};

pub(crate) struct Direct(Step);

impl Direct {
    /// Prepares a node that reads its program's arguments, in order.
    pub(crate) fn new(runtime: &Runtime, program: &Program, node: &Node) -> Result<Self> {
        let locate = |index: usize, _| Ok(Operand::Last(index as u32));
        Step::new(runtime, program, node, locate).map(Self)
    }

    /// The caller still holds the inputs, so the kernel cannot overwrite them.
    #[inline]
    pub(crate) fn run(
        &self,
        cx: &Context<'_>,
        inputs: &[&Tensor],
        results: &mut Vec<Tensor>,
    ) -> Result<()> {
        let mut slots = SmallVec::<[Option<Tensor>; 4]>::new();
        for &input in inputs {
            slots.push(Some(input.clone()));
        }
        match self.0.run(cx, &mut slots, &[])?.0 {
            Outcome::One(output) => results.push(output),
            Outcome::Many(outputs) => results.extend(outputs),
            Outcome::Only(..) | Outcome::Pending(_) => return Err(self.0.not_flat()),
        }
        Ok(())
    }
}
