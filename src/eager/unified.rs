//! One way to describe ops, whether they run at once or are traced into a function.

use std::sync::Arc;

use millrace_graph::{
    ArgInput, Function, FunctionSpec, Graph, NodeId, NodeSpec, OpRegistry, Output,
};
use millrace_tensor::{DType, PartialShape, Result, bail, ensure, error};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::{Attr, Context, Op, SharedHandle};

/// The name of TensorFlow's tracer that builds ordinary graphs, as this one does.
const ENGINE: &str = "graphdef";

/// A function that is being traced. Clones share it.
#[derive(Clone)]
pub struct Trace(Arc<Mutex<Option<Draft>>>);

struct Draft {
    graph: Graph,
    /// Its control output is the last stateful node, which waits for those before it.
    spec: FunctionSpec,
}

/// A value within a trace.
#[derive(Clone)]
pub struct TracedTensor {
    trace: Trace,
    output: Output,
}

/// Where an [`AbstractOp`] goes.
pub enum Mode<'a> {
    /// It runs at once.
    Eager(&'a Context),
    /// It becomes a node.
    Traced(&'a Trace),
}

/// An input or output of an [`AbstractOp`].
pub enum AbstractTensor {
    /// A value.
    Eager(SharedHandle),
    /// The place of one.
    Traced(TracedTensor),
}

impl Trace {
    /// Fails unless `name` is that of the one tracer.
    pub fn check_engine(name: &str) -> Result<()> {
        ensure!(
            name == ENGINE,
            "No tracing engine factory has been registered with the key '{name}' (available: {ENGINE})"
        );
        Ok(())
    }

    /// Starts the function `name`.
    pub fn new(ops: Arc<OpRegistry>, name: &str) -> Result<Self> {
        ensure!(!name.is_empty(), "a function needs a name");
        let spec = FunctionSpec {
            name: name.to_owned(),
            ..FunctionSpec::default()
        };
        let graph = Graph::new(ops);
        Ok(Self(Arc::new(Mutex::new(Some(Draft { graph, spec })))))
    }

    fn draft(&self) -> Result<MappedMutexGuard<'_, Draft>> {
        MutexGuard::try_map(self.0.lock(), Option::as_mut)
            .map_err(|_| error!(FailedPrecondition, "the tracing context has been deleted"))
    }

    fn tensor(&self, output: Output) -> AbstractTensor {
        let trace = self.clone();
        AbstractTensor::Traced(TracedTensor { trace, output })
    }

    fn output_of(&self, tensor: &AbstractTensor) -> Result<Output> {
        let AbstractTensor::Traced(TracedTensor { trace, output }) = tensor else {
            bail!(
                InvalidArgument,
                "an eager tensor cannot be traced: pass it to the function as a parameter"
            );
        };
        ensure!(
            Arc::ptr_eq(&trace.0, &self.0),
            "the tensor belongs to another function"
        );
        Ok(*output)
    }

    /// Adds the function's next parameter.
    pub fn add_parameter(&self, dtype: DType, shape: PartialShape) -> Result<AbstractTensor> {
        let mut draft = self.draft()?;
        let spec = NodeSpec::new("Placeholder", "input").attr("dtype", dtype);
        let parameter = draft.add(spec.attr("shape", shape))?.output(0);
        draft.spec.inputs.push(parameter);
        Ok(self.tensor(parameter))
    }

    /// Ends the trace, even if it fails, and gives the function that returns `results`.
    pub fn finish(&self, results: &[AbstractTensor]) -> Result<Function> {
        let finished = self.draft().and_then(|mut draft| {
            for result in results {
                if let AbstractTensor::Eager(_) = result {
                    bail!(Unimplemented, "a function cannot return an eager tensor");
                }
                draft.spec.outputs.push(self.output_of(result)?);
            }
            draft.graph.to_function(&draft.spec)
        });
        self.abandon();
        finished
    }

    /// Frees the nodes, although the caller may still hold ops and tensors.
    pub fn abandon(&self) {
        *self.0.lock() = None;
    }
}

impl Draft {
    /// The node's number makes its name unique.
    fn add(&mut self, mut spec: NodeSpec) -> Result<NodeId> {
        spec.name = format!("{}_{}", spec.name, self.graph.nodes().len());
        self.graph.add_node(spec)
    }
}

impl Mode<'_> {
    /// Lets ops call `function` by its name.
    pub fn register(&self, function: &Arc<Function>) -> Result<()> {
        match self {
            Self::Eager(context) => context.add_function(function.clone()),
            Self::Traced(trace) => trace.draft()?.graph.add_function(function, None),
        }
    }
}

/// The description of an op or of a call, without its inputs. It may be executed many times.
#[derive(Default)]
pub struct AbstractOp {
    op: Option<String>,
    name: Option<String>,
    types: Vec<(String, DType)>,
}

impl AbstractOp {
    /// Starts the description anew, unless it has been named.
    pub fn set_type(&mut self, mode: &Mode<'_>, op: &str) -> Result<()> {
        if self.name.is_some() {
            bail!(FailedPrecondition, "the op has a type and a name already");
        }
        // As in TensorFlow, a trace looks the type up only when the op is executed.
        if let Mode::Eager(context) = mode {
            context.signature(op)?;
        }
        self.op = Some(op.to_owned());
        self.types.clear();
        Ok(())
    }

    fn op(&self) -> Result<&str> {
        (self.op.as_deref()).ok_or_else(|| error!(FailedPrecondition, "the op has no type yet"))
    }

    /// Gives the start of the traced node's name, which is otherwise its type.
    pub fn set_name(&mut self, mode: &Mode<'_>, name: &str) -> Result<()> {
        ensure!(
            matches!(mode, Mode::Traced(_)),
            "only an op that is traced can have a name"
        );
        self.op()?;
        if self.name.is_some() {
            bail!(FailedPrecondition, "the op has a name already");
        }
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
        ensure!(
            name.starts_with(is_allowed) && name.chars().all(is_allowed),
            "'{name}' cannot be the name of a node"
        );
        self.name = Some(name.to_owned());
        Ok(())
    }

    /// Sets an attribute that holds a type.
    pub fn set_type_attr(&mut self, name: &str, dtype: DType) -> Result<()> {
        self.op()?;
        self.types.push((name.to_owned(), dtype));
        Ok(())
    }

    /// Runs or traces the op on `inputs`, in which lists are spread out. It fails, and does nothing,
    /// if there are more outputs than `room`. Only a trace can do without that limit.
    pub fn execute(
        &self,
        mode: &Mode<'_>,
        inputs: &[AbstractTensor],
        room: Option<usize>,
    ) -> Result<Vec<AbstractTensor>> {
        let Some(name) = &self.op else {
            bail!(InvalidArgument, "the op is incomplete: it has no type");
        };
        let mut op = match mode {
            Mode::Eager(context) => context.new_op(name)?,
            Mode::Traced(_) => Op::new(name),
        };
        for (name, dtype) in &self.types {
            op.set_attr(name, Attr::Type(*dtype))?;
        }
        match mode {
            Mode::Eager(context) => run(context, op, inputs, room.unwrap_or(0)),
            Mode::Traced(trace) => self.trace(trace, op, inputs, room.unwrap_or(usize::MAX)),
        }
    }

    /// `op` works out the attributes, so that they are those of an eager run.
    fn trace(
        &self,
        trace: &Trace,
        mut op: Op,
        inputs: &[AbstractTensor],
        room: usize,
    ) -> Result<Vec<AbstractTensor>> {
        let mut draft = trace.draft()?;
        let inputs = inputs.iter().map(|input| trace.output_of(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        for &input in &inputs {
            op.add_input_type(draft.graph.output_type(input)?);
        }
        let signature = (draft.graph.functions()).signature(op.name(), draft.graph.ops())?;
        let mut spec = NodeSpec::new(op.name(), self.name.as_deref().unwrap_or(op.name()));
        spec.attrs = op.final_attrs(&signature)?;

        let (wanted, given) = (signature.input_types(&spec.attrs)?, inputs.len());
        let wanted = wanted.dtypes().len();
        ensure!(
            wanted == given,
            "{} takes {wanted} inputs, but was given {given}",
            op.name()
        );
        let count = signature.output_types(&spec.attrs)?.dtypes().len();
        ensure!(
            count <= room,
            "Expecting {count} outputs, but the list has room for {room}"
        );
        let mut inputs = inputs.into_iter();
        for arg in &signature.inputs {
            let tensors = Vec::from_iter(inputs.by_ref().take(arg.tensor_count(&spec.attrs)?));
            spec.inputs.push(match tensors[..] {
                [tensor] if !arg.is_list() => ArgInput::One(tensor),
                _ => ArgInput::List(tensors),
            });
        }

        // Effects keep the order that they would have had in an eager run.
        if signature.is_stateful {
            spec.control_inputs.clone_from(&draft.spec.control_outputs);
        }
        let node = draft.add(spec)?;
        if signature.is_stateful {
            draft.spec.control_outputs = vec![node];
        }
        Ok(Vec::from_iter(
            (0..count).map(|index| trace.tensor(node.output(index))),
        ))
    }
}

fn run(
    context: &Context,
    mut op: Op,
    inputs: &[AbstractTensor],
    room: usize,
) -> Result<Vec<AbstractTensor>> {
    for input in inputs {
        let AbstractTensor::Eager(handle) = input else {
            bail!(InvalidArgument, "a traced tensor has no value to run on");
        };
        op.add_input(handle.clone());
    }
    let mut outputs = Vec::new();
    context.execute(&mut op, room, |output| {
        outputs.push(AbstractTensor::Eager(output));
    })?;
    Ok(outputs)
}
