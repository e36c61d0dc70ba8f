//! One node with its kernel prepared.

use millrace_tensor::{DType, PartialShape, Result, ResultExt, Tensor, bail, error};
use smallvec::SmallVec;

use crate::kernel::{ConfinedKernel, Operand, Outcome};
use crate::program::{Label, Op};
use crate::{Context, Inputs, Kernel, Node, Outputs, Program, Runtime, Setup, Value};

pub(super) struct Step {
    kernel: Box<dyn Kernel>,
    pub(super) operands: SmallVec<[Operand; 4]>,
    /// What the planner relied on, which is checked against each output.
    promised: SmallVec<[(DType, PartialShape); 1]>,
    /// The size of the constants that the kernel absorbed.
    weight_bytes: usize,
    label: Label,
}

impl Step {
    /// Prepares a node's kernel; `locate` is asked for each input that it will read.
    pub(super) fn new(
        runtime: &Runtime,
        program: &Program,
        node: &Node,
        mut locate: impl FnMut(usize, Value) -> Result<Operand>,
    ) -> Result<Self> {
        let label = node.label();
        let confined = runtime.confinement().map(|folders| folders.enter());
        let mut setup = Setup::new(runtime, program, node);
        let plugin = node.definition().and_then(|op| op.plugin.as_ref());
        let kernel = match (&node.op, plugin) {
            (Op::Fused(operation), _) => operation.prepare(&mut setup),
            (_, Some((plugin, origin))) => (plugin.prepare)(&mut setup, origin),
            _ => match node.definition().and_then(|op| op.kernel_for(node.attrs())) {
                Some(prepare) => prepare(&mut setup),
                None => Err(error!(NotFound, "the op has no kernel")),
            },
        };
        let mut kernel = kernel.within(|| &label)?;
        // Every kernel that runs is made here, so no op can forget this.
        if confined.is_some() {
            kernel = Box::new(ConfinedKernel(kernel));
        }
        let (mut operands, mut weight_bytes) = (SmallVec::new(), 0);
        for (index, &input) in node.inputs().iter().enumerate() {
            operands.push(
                match program.constant(input).filter(|_| setup.is_absorbed(index)) {
                    Some(weight) => {
                        weight_bytes +=
                            weight.shape().elements() * weight.dtype().size().unwrap_or(0);
                        Operand::Absorbed
                    }
                    None => locate(index, input)?,
                },
            );
        }
        let promised = node
            .outputs()
            .iter()
            .map(|fact| (fact.dtype, fact.shape.clone()))
            .collect();
        Ok(Self {
            kernel,
            operands,
            promised,
            weight_bytes,
            label,
        })
    }

    #[inline]
    pub(super) fn run(
        &self,
        cx: &Context<'_>,
        slots: &mut [Option<Tensor>],
        constants: &[Tensor],
    ) -> Result<Outputs> {
        let mut inputs = Inputs {
            operands: &self.operands,
            slots,
            constants,
        };
        let outputs = match cx.control.profile() {
            None => self.kernel.run(cx, &mut inputs),
            Some(profile) => {
                let record = profile.begin(&self.label, &inputs, self.weight_bytes);
                let outputs = self.kernel.run(cx, &mut inputs);
                profile.end(
                    record,
                    outputs.as_ref().ok().and_then(Outputs::all).unwrap_or(&[]),
                );
                outputs
            }
        };
        self.accept(outputs)
    }

    /// Checks a kernel's answer, and names the node if it is an error.
    #[inline]
    pub(super) fn accept(&self, outputs: Result<Outputs>) -> Result<Outputs> {
        match &outputs {
            Ok(outputs) => outputs.all().map_or(Ok(()), |all| self.check(all)),
            Err(error) => Err(error.clone()),
        }
        .within(|| &self.label)?;
        outputs
    }

    /// Later kernels trust these facts, so a kernel or shape rule that is wrong must stop here.
    #[inline]
    fn check(&self, outputs: &[Tensor]) -> Result<()> {
        let fits = |(output, (dtype, shape)): (&Tensor, &(DType, PartialShape))| {
            output.dtype() == *dtype && shape.accepts(output.shape())
        };
        if outputs.len() != self.promised.len() || !outputs.iter().zip(&self.promised).all(fits) {
            bail!(
                InvalidArgument,
                "it gave {outputs:?} where {:?} was expected",
                self.promised
            );
        }
        Ok(())
    }

    pub(super) fn not_flat(&self) -> millrace_tensor::Error {
        error!(
            Internal,
            "{} gave dead or pending outputs outside dataflow", self.label
        )
    }
}

/// Runs a node whose inputs are all constant.
pub(crate) fn evaluate(cx: &Context<'_>, program: &Program, node: &Node) -> Result<Vec<Tensor>> {
    // The caller holds the lock of a graph or of a cache of plans, so the node must not pause.
    let _inside = millrace_compute::host::enter();
    let mut constants = Vec::new();
    let step = Step::new(cx.runtime, program, node, |_, input| {
        let constant = program
            .constant(input)
            .ok_or_else(|| error!(Internal, "not a constant"))?;
        constants.push(constant.tensor()?);
        Ok(Operand::Constant(constants.len() as u32 - 1))
    })?;
    match step.run(cx, &mut [], &constants)?.0 {
        Outcome::One(output) => Ok(vec![output]),
        Outcome::Many(outputs) => Ok(outputs.into_vec()),
        _ => Err(step.not_flat()),
    }
}
