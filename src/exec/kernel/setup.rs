//! What an op can see while it is being prepared.

use std::sync::Arc;

use millrace_compute::ThreadPool;
use millrace_graph::{Attrs, FunctionLibrary, OpRegistry, OpSignature};
use millrace_proto::ConfigProto;
use millrace_tensor::{DType, PartialShape, Result, Tensor, bail};
use smallvec::SmallVec;

use crate::passes::Planner;
use crate::{Fact, Kernel, Node, Packed, Plan, Program, Resources, Rule, Runtime, Sweep, kernel};

/// A node and all that is known about its inputs. What is known holds for every run of the
/// kernel; but a kernel must also work when nothing is known beyond the types.
pub struct Setup<'a> {
    runtime: &'a Runtime,
    program: &'a Program,
    node: &'a Node,
    absorbed: SmallVec<[usize; 4]>,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(runtime: &'a Runtime, program: &'a Program, node: &'a Node) -> Self {
        Self {
            runtime,
            program,
            node,
            absorbed: SmallVec::new(),
        }
    }

    /// The node's name.
    pub fn name(&self) -> &'a str {
        self.node.name()
    }

    /// What tells a stateful node, or a plugin's, from others of its name, in other functions and in other calls
    /// of its own. It is the same in every plan, and empty outside functions.
    pub fn scope(&self) -> &'a str {
        self.node.scope.as_deref().unwrap_or_default()
    }

    /// The device that the node asks for, if its flow is [irregular](crate::Flow::Irregular).
    pub fn device(&self) -> &'a str {
        self.node.device.as_deref().unwrap_or_default()
    }

    /// The node's op, for a `prepare` function that serves several.
    pub fn op(&self) -> &'a str {
        self.node.op()
    }

    /// The signature of the node's op, unless the node is fused.
    pub fn signature(&self) -> Option<&'a Arc<OpSignature>> {
        self.node.signature()
    }

    /// The settings of the session or eager context.
    pub fn config(&self) -> &'a ConfigProto {
        self.runtime.config()
    }

    /// The node's attributes, with defaults filled in.
    pub fn attrs(&self) -> &'a Attrs {
        self.node.attrs()
    }

    /// The number of inputs, with lists flattened.
    pub fn input_count(&self) -> usize {
        self.node.inputs().len()
    }

    /// An input's type. A reference input is a `Resource` that holds a variable's handle.
    pub fn dtype(&self, input: usize) -> DType {
        self.input(input).dtype
    }

    /// What is known of an input's shape.
    pub fn shape(&self, input: usize) -> &'a PartialShape {
        &self.input(input).shape
    }

    /// Whether an input is the same in every run.
    pub fn is_constant(&self, input: usize) -> bool {
        self.input(input).constant.is_some()
    }

    /// The value of an input that is the same in every run. For weights see [`Setup::packed`].
    pub fn constant(&self, input: usize) -> Result<Option<Tensor>> {
        self.input(input)
            .constant
            .as_ref()
            .map(|constant| constant.tensor())
            .transpose()
    }

    /// A constant input in the form that `pack` gives it, or `None` if it is not constant.
    ///
    /// Every plan shares one copy for each type `P` and `key`, so the key must hold whatever
    /// else the result depends on. The input is [absorbed](Setup::absorb).
    pub fn packed<P: Packed>(
        &mut self,
        input: usize,
        key: &[usize],
        pack: impl FnOnce(&Tensor) -> Result<P>,
    ) -> Result<Option<Arc<P>>> {
        let Some(constant) = &self.input(input).constant else {
            return Ok(None);
        };
        self.absorb(input);
        constant.packed(key, pack).map(Some)
    }

    /// Promises that the kernel will not read a constant input, so the plan need not keep it.
    pub fn absorb(&mut self, input: usize) {
        self.absorbed.push(input);
    }

    /// The types and shapes of the outputs.
    pub fn outputs(&self) -> &'a [Fact] {
        self.node.outputs()
    }

    /// Plans for the functions named in [`OpEntry::bodies`](crate::OpEntry::bodies), in order.
    pub fn bodies(&self) -> Result<Vec<Plan>> {
        self.node
            .bodies()
            .iter()
            .map(|body| Plan::new(self.runtime, body))
            .collect()
    }

    /// A kernel that runs the nodes with which `rule` replaces this one. It serves an op that
    /// stands for several others where no pass can replace it: alone, or in dataflow.
    pub fn expanded(&mut self, rule: Rule) -> Result<Box<dyn Kernel>> {
        let (mut program, mut node) = (Program::default(), self.node.clone());
        node.after.clear();
        for input in &mut node.inputs {
            *input = program.add_argument(self.program.fact(*input));
        }
        node.outputs = node.outputs.iter().map(Fact::unused).collect();
        let (count, id) = (node.outputs.len(), program.insert(node));
        program.order.push(id);
        program.set_results((0..count).map(|index| id.output(index)).collect());
        program.retain_arguments(|input| !self.is_constant(input));
        let (constant, varying): (Vec<_>, Vec<_>) =
            (0..self.input_count()).partition(|&input| self.is_constant(input));
        self.absorbed.extend(constant);

        let planner = Planner::new(self.runtime);
        planner.sweep(&mut program, Sweep::Forward, rule)?;
        if !program.node(id).is_removed() {
            bail!(Internal, "the op's rule left it as it was");
        }
        if self.runtime.optimizes() && self.runtime.fuses() {
            planner.rewrite(&mut program)?;
        }
        let plan = Plan::new(self.runtime, &program)?;
        kernel(move |cx, inputs| {
            let mut values = varying.iter().map(|&input| inputs.take(input)).collect();
            plan.run(cx, &mut values)?;
            Ok(values.into_iter().collect())
        })
    }

    /// Lets `derive` add to a copy of the function library. The kernel may then call what it added.
    pub fn derive_functions<T>(
        &self,
        derive: impl FnOnce(Arc<OpRegistry>, FunctionLibrary) -> Result<(T, FunctionLibrary)>,
    ) -> Result<T> {
        let known = self.runtime.library();
        let (result, all) = derive(self.runtime.registry().ops().clone(), known.clone())?;
        for function in all.iter().filter(|each| known.get(each.name()).is_none()) {
            self.runtime.add_derived(function.clone());
        }
        Ok(result)
    }

    /// The threads that will share the kernel's work, and may share the packing.
    pub fn pool(&self) -> &'a ThreadPool {
        self.runtime.pool()
    }

    /// The state that outlives a run.
    pub fn resources(&self) -> &'a Resources {
        self.runtime.resources()
    }

    pub(crate) fn is_absorbed(&self, input: usize) -> bool {
        self.absorbed.contains(&input)
    }

    fn input(&self, input: usize) -> &'a Fact {
        self.program.fact(self.node.inputs()[input])
    }
}
