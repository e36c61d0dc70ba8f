//! One op or function call outside any graph, prepared for inputs of any shape.

use std::sync::Arc;

use millrace_compute::FlushDenormals;
use millrace_graph::{Attrs, FunctionLibrary, FunctionRef, InputFacts, OpSignature, ShapeContext};
use millrace_tensor::{DType, PartialShape, Result, ResultExt, Tensor, bail, ensure};

use crate::plan::Direct;
use crate::program::Lowering;
use crate::{Callable, Context, Fact, Flow, Node, Program, RunControl, Runtime, Workspace};

enum Method {
    Direct(Direct),
    /// A function, or an op that has bodies or may wait.
    Planned(Callable),
}

/// An op with its attributes, ready to run. Many threads may run it at once.
pub struct PreparedOp {
    name: Arc<str>,
    output_types: Vec<DType>,
    callee: Option<FunctionRef>,
    is_stateful: bool,
    is_plain: bool,
    method: Method,
}

impl PreparedOp {
    /// Prepares an op, or a function of the runtime's library, with complete attributes. With
    /// `always_plan`, even a plain op goes through the planner, and is specialised on its shapes.
    pub fn new(
        runtime: &Runtime,
        signature: &Arc<OpSignature>,
        attrs: &Attrs,
        input_types: &[DType],
        always_plan: bool,
    ) -> Result<Self> {
        let name = signature.name.clone();
        let output_types = checked_types(signature, attrs, input_types)?;
        let library = runtime.library();
        let callee = callee(runtime, &library, &name, attrs)?;
        let mut is_plugin = false;
        let method = match &callee {
            Some(callee) => Method::Planned(Callable::from_function(runtime, &library, callee)?),
            None => {
                let (registry, attrs) = (runtime.registry(), attrs.clone());
                let mut node = Node::written(registry, name.clone(), signature.clone(), attrs);
                node.outputs = output_types.iter().copied().map(unknown).collect();
                is_plugin = node.is_plugin();
                check_attrs(&node, input_types)?;
                method(runtime, &library, node, input_types, always_plan)?
            }
        };
        Ok(Self {
            name,
            output_types,
            callee,
            is_stateful: signature.is_stateful,
            is_plain: !is_plugin && matches!(method, Method::Direct(_)),
            method,
        })
    }

    /// The name of the op or function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The types of the outputs, with lists flattened.
    #[inline]
    pub fn output_types(&self) -> &[DType] {
        &self.output_types
    }

    /// The function that it calls, if that is all that it does.
    #[inline]
    pub fn callee(&self) -> Option<&FunctionRef> {
        self.callee.as_ref()
    }

    /// Whether it runs as a plan, which may loop or wait, and not as a single kernel.
    #[inline]
    pub fn is_planned(&self) -> bool {
        matches!(self.method, Method::Planned(_))
    }

    /// Whether it is a single built-in kernel, which needs nothing of its run's control.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// Whether preparing it again might lose something, such as its place in a random sequence.
    pub fn may_have_state(&self) -> bool {
        self.is_stateful || self.is_planned()
    }

    /// Runs on the calling thread, with inputs of the types that it was prepared for. `results`
    /// must be empty, and gets the outputs.
    #[inline]
    pub fn run(
        &self,
        runtime: &Runtime,
        control: &RunControl,
        workspace: &mut Workspace,
        inputs: &[&Tensor],
        results: &mut Vec<Tensor>,
    ) -> Result<()> {
        match &self.method {
            Method::Direct(direct) => {
                let _mode = FlushDenormals::new();
                workspace.begin_run();
                direct.run(&Context::new(runtime, control, workspace), inputs, results)
            }
            Method::Planned(callable) => {
                control.check()?;
                callable.run(runtime, control, workspace, inputs, results)?;
                let types = results.iter().map(Tensor::dtype);
                ensure!(
                    types.eq(self.output_types.iter().copied()),
                    "{} gave {results:?}, which do not have the types in its attributes",
                    self.name
                );
                Ok(())
            }
        }
    }
}

impl Workspace {
    /// Offers the buffer of a result that its caller is done with for reuse.
    #[inline]
    pub fn recycle(&mut self, tensor: Tensor) {
        self.recycler.get_mut().recycle(tensor);
    }
}

fn unknown(dtype: DType) -> Fact {
    Fact::new(dtype, PartialShape::unknown())
}

/// The types of the outputs, once those of the inputs are known to fit.
pub fn checked_types(
    signature: &OpSignature,
    attrs: &Attrs,
    given: &[DType],
) -> Result<Vec<DType>> {
    let name = &signature.name;
    let mut args = signature.inputs.iter().chain(&signature.outputs);
    if let Some(arg) = args.find(|arg| arg.is_ref) {
        bail!(
            Unimplemented,
            "{name} runs only in a graph, because '{}' is a reference",
            arg.name
        );
    }
    let expected = signature.input_types(attrs)?;
    let expected = expected.dtypes();
    ensure!(
        expected.len() == given.len(),
        "{name} expected {} inputs, got {}",
        expected.len(),
        given.len()
    );
    for (index, (expected, given)) in expected.iter().zip(given).enumerate() {
        ensure!(
            expected == given,
            "input #{index} of {name} was expected to be a {expected} tensor but is a {given} tensor"
        );
    }
    Ok(signature.output_types(attrs)?.dtypes().to_vec())
}

fn callee(
    runtime: &Runtime,
    library: &FunctionLibrary,
    name: &Arc<str>,
    attrs: &Attrs,
) -> Result<Option<FunctionRef>> {
    if library.get(name).is_some() {
        let (name, attrs) = (name.clone(), attrs.clone());
        return Ok(Some(FunctionRef { name, attrs }));
    }
    let attr = runtime
        .registry()
        .choose(name, attrs)
        .and_then(|op| op.callee);
    attr.map(|attr| attrs.function(attr).cloned()).transpose()
}

struct OnlyTypes<'a>(&'a [DType], PartialShape);

impl InputFacts for OnlyTypes<'_> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn dtype(&self, input: usize) -> DType {
        self.0[input]
    }

    fn shape(&self, _: usize) -> &PartialShape {
        &self.1
    }

    fn constant(&self, _: usize) -> Option<Tensor> {
        None
    }
}

/// Finds the kernel, and applies the shape rule: in a graph that has seen the attributes before
/// any kernel does, so kernels rely on it.
fn check_attrs(node: &Node, input_types: &[DType]) -> Result<()> {
    if let Some(op) = node.missing_kernel() {
        bail!(NotFound, "No OpKernel was registered to support {op}");
    }
    if let Some(rule) = node.definition().and_then(|op| op.shape) {
        let attrs = node.attrs();
        let inputs = OnlyTypes(input_types, PartialShape::unknown());
        rule(&ShapeContext::new(attrs, &inputs, node.outputs().len())).within(|| node.label())?;
    }
    Ok(())
}

/// Completes a node that has a kernel, and chooses how it runs.
fn method(
    runtime: &Runtime,
    library: &FunctionLibrary,
    mut node: Node,
    input_types: &[DType],
    always_plan: bool,
) -> Result<Method> {
    let (body_attrs, flow) = (node.definition()).map_or((&[][..], None), |op| (op.bodies, op.flow));
    let mut program = Program::default();
    // The other kinds of flow only route values between the steps of a graph.
    program.is_dataflow = matches!(flow, Some(Flow::Irregular | Flow::Send | Flow::Switch));
    for &dtype in input_types {
        node.inputs.push(program.add_argument(&unknown(dtype)));
    }
    let mut lowering = Lowering::new(runtime, library);
    for &attr in body_attrs {
        for function in node.attrs.require(attr)?.function_refs() {
            node.bodies.push(lowering.function(function)?);
        }
    }
    if !(always_plan || program.is_dataflow) && node.bodies.is_empty() {
        let _mode = FlushDenormals::new();
        return Direct::new(runtime, &program, &node).map(Method::Direct);
    }

    let mut inner = node.bodies.iter().flat_map(Program::nodes);
    let has_state = inner.any(|(_, inner)| inner.is_stateful);
    drop(inner);
    node.is_stateful |= has_state;
    node.must_run = true;
    let count = node.outputs.len();
    let id = program.insert(node);
    program.order.push(id);
    program.set_results((0..count).map(|index| id.output(index)).collect());
    Callable::new(runtime, || Ok(program)).map(Method::Planned)
}
