//! One node of a program.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use millrace_graph::{Attrs, OpSignature};
use millrace_tensor::{DType, PartialShape};
use smallvec::SmallVec;

use crate::registry::Definition;
use crate::{Constant, Flow, NodeId, Operation, Origin, Program, Registry, Value};

/// What is known about a value before a run.
#[derive(Clone)]
pub struct Fact {
    /// Its type.
    pub dtype: DType,
    /// Its shape, as far as it is known.
    pub shape: PartialShape,
    /// The value itself, if it is the same in every run.
    pub constant: Option<Constant>,
    pub(crate) uses: usize,
    /// The value that its remaining users are to read instead, during a pass.
    pub(crate) replacement: Option<Value>,
}

impl Fact {
    /// A value that varies from run to run.
    pub fn new(dtype: DType, shape: PartialShape) -> Self {
        Self {
            dtype,
            shape,
            constant: None,
            uses: 0,
            replacement: None,
        }
    }

    pub(crate) fn of(constant: Constant) -> Self {
        let shape = constant.shape().into();
        Self {
            constant: Some(constant.clone()),
            ..Self::new(constant.dtype(), shape)
        }
    }

    /// The same knowledge, for a new value.
    pub(crate) fn unused(&self) -> Self {
        Self {
            constant: self.constant.clone(),
            ..Self::new(self.dtype, self.shape.clone())
        }
    }
}

#[derive(Clone)]
pub(crate) enum Op {
    Argument,
    /// Its value is in the fact of its output.
    Constant,
    /// A TensorFlow op; the definition is absent if nothing is registered for it.
    Named(Arc<OpSignature>, Option<Arc<Definition>>),
    Fused(Arc<dyn Operation>),
    Removed,
}

/// An op applied to values.
#[derive(Clone)]
pub struct Node {
    pub(crate) name: Arc<str>,
    /// The calls and functions around it, if it is stateful or a plugin's, and came from a function.
    pub(crate) scope: Option<Arc<str>>,
    /// The device that it asks for; only if it may wait for other devices.
    pub(crate) device: Option<Arc<str>>,
    /// The names of the nodes that were fused into this one, in order.
    pub(crate) absorbed: Vec<Arc<str>>,
    pub(crate) op: Op,
    pub(crate) attrs: Attrs,
    pub(crate) inputs: SmallVec<[Value; 4]>,
    /// Control inputs; only in a dataflow program.
    pub(crate) after: Vec<NodeId>,
    pub(crate) outputs: SmallVec<[Fact; 1]>,
    pub(crate) bodies: Vec<Program>,
    /// Its outputs may differ between runs with the same inputs.
    pub(crate) is_stateful: bool,
    /// It runs even if its outputs are unused.
    pub(crate) must_run: bool,
    /// It takes or gives a reference to a variable.
    pub(crate) on_references: bool,
}

impl Node {
    pub(crate) fn new(
        name: Arc<str>,
        op: Op,
        inputs: impl IntoIterator<Item = Value>,
        outputs: impl IntoIterator<Item = Fact>,
    ) -> Self {
        Self {
            name,
            scope: None,
            device: None,
            absorbed: Vec::new(),
            op,
            attrs: Attrs::default(),
            inputs: inputs.into_iter().collect(),
            after: Vec::new(),
            outputs: outputs.into_iter().collect(),
            bodies: Vec::new(),
            is_stateful: false,
            must_run: false,
            on_references: false,
        }
    }

    /// A node that the planner itself adds, without inputs or outputs yet. Its kernel is built in.
    pub(crate) fn named(
        registry: &Registry,
        name: Arc<str>,
        signature: Arc<OpSignature>,
        attrs: Attrs,
    ) -> Self {
        let definition = registry.definition(&signature.name).cloned();
        Self::defined(definition, name, signature, attrs)
    }

    /// The same for a node that the user wrote, whose kernel may be a plugin's.
    pub(crate) fn written(
        registry: &Registry,
        name: Arc<str>,
        signature: Arc<OpSignature>,
        attrs: Attrs,
    ) -> Self {
        let definition = registry.choose(&signature.name, &attrs);
        Self::defined(definition, name, signature, attrs)
    }

    fn defined(
        definition: Option<Arc<Definition>>,
        name: Arc<str>,
        signature: Arc<OpSignature>,
        attrs: Attrs,
    ) -> Self {
        // A plugin can write any variable whose handle it is given, whatever its op declares.
        let takes_handle =
            || (signature.input_types(&attrs)).is_ok_and(|t| t.dtypes().contains(&DType::Resource));
        let is_stateful = signature.is_stateful
            || (definition.as_ref())
                .is_some_and(|op| op.reads_files || (op.plugin.is_some() && takes_handle()));
        let mut node = Self {
            attrs,
            ..Self::new(name, Op::Named(signature, definition), [], [])
        };
        if is_stateful {
            node.set_stateful();
        }
        node
    }

    pub(crate) fn set_stateful(&mut self) {
        self.is_stateful = true;
        self.must_run |= !self
            .definition()
            .is_some_and(|definition| definition.only_reads);
    }

    /// The name that it had in its graph or function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its TensorFlow op; empty for arguments, constants and fused nodes. It is empty
    /// for a node that a plugin runs too, so that no rewrite can match one.
    pub fn op(&self) -> &str {
        match &self.op {
            Op::Named(signature, _) if !self.is_plugin() => &signature.name,
            _ => "",
        }
    }

    pub(crate) fn signature(&self) -> Option<&Arc<OpSignature>> {
        match &self.op {
            Op::Named(signature, _) => Some(signature),
            _ => None,
        }
    }

    pub(crate) fn is_plugin(&self) -> bool {
        self.definition().is_some_and(|op| op.plugin.is_some())
    }

    /// Does nothing unless a plugin runs the node.
    pub(crate) fn set_origin(&mut self, origin: impl FnOnce() -> Origin) {
        if let Op::Named(_, Some(definition)) = &mut self.op
            && let Some((_, known)) = Arc::get_mut(definition).and_then(|op| op.plugin.as_mut())
        {
            *known = origin();
        }
    }

    /// If it needs a kernel and has none, its op and why.
    pub(crate) fn missing_kernel(&self) -> Option<String> {
        let op = &self.signature()?.name;
        let why = (self.definition()).map_or(Some(String::new()), |d| d.why_no_kernel(&self.attrs));
        why.map(|why| format!("Op '{op}'{why}"))
    }

    /// Its fused operation, if that is a `T`.
    pub fn fused<T: Operation>(&self) -> Option<&T> {
        match &self.op {
            Op::Fused(operation) => (&**operation as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// Its attributes.
    pub fn attrs(&self) -> &Attrs {
        &self.attrs
    }

    /// What it reads.
    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// What it makes.
    pub fn outputs(&self) -> &[Fact] {
        &self.outputs
    }

    /// The programs of the functions that it runs.
    pub fn bodies(&self) -> &[Program] {
        &self.bodies
    }

    /// Whether it has no effect, and gives the same outputs for the same inputs.
    pub fn is_pure(&self) -> bool {
        !self.is_stateful
    }

    /// Whether it runs even if its outputs are unused.
    pub fn must_run(&self) -> bool {
        self.must_run
    }

    pub(crate) fn definition(&self) -> Option<&Definition> {
        match &self.op {
            Op::Named(_, definition) => definition.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn flow(&self) -> Option<Flow> {
        self.definition()?.flow
    }

    /// Gives it the program of a function, and with that the function's effects.
    pub(crate) fn add_body(&mut self, body: Program) {
        self.is_stateful |= body.nodes().any(|(_, inner)| inner.is_stateful);
        self.must_run |= body.nodes().any(|(_, inner)| inner.must_run);
        self.bodies.push(body);
    }

    /// Whether it may run functions that the planner does not see.
    pub(crate) fn has_hidden_calls(&self) -> bool {
        self.bodies.is_empty()
            && self
                .attrs
                .iter()
                .any(|(_, value)| !value.function_refs().is_empty())
    }

    pub(crate) fn is_step(&self) -> bool {
        matches!(self.op, Op::Named(..) | Op::Fused(_))
    }

    pub(crate) fn is_removed(&self) -> bool {
        matches!(self.op, Op::Removed)
    }

    pub(crate) fn total_uses(&self) -> usize {
        self.outputs.iter().map(|output| output.uses).sum()
    }

    pub(crate) fn is_needless(&self) -> bool {
        !matches!(self.op, Op::Argument | Op::Removed)
            && !self.must_run
            && self.outputs.iter().all(|output| output.uses == 0)
    }

    /// Lets go of all that the node holds, and returns the inputs that it no longer uses.
    pub(crate) fn remove(&mut self) -> SmallVec<[Value; 4]> {
        self.op = Op::Removed;
        self.bodies.clear();
        self.outputs
            .iter_mut()
            .for_each(|output| output.constant = None);
        std::mem::take(&mut self.inputs)
    }

    pub(crate) fn label(&self) -> Label {
        let op = match &self.op {
            Op::Fused(operation) => operation.name(),
            Op::Named(signature, _) => signature.name.to_string(),
            _ => String::new(),
        };
        Label {
            op,
            nodes: self.absorbed.iter().chain([&self.name]).cloned().collect(),
        }
    }
}

/// What errors and profiles call a step.
pub(crate) struct Label {
    pub(crate) op: String,
    pub(crate) nodes: SmallVec<[Arc<str>; 1]>,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.nodes.len() > 1 { "s" } else { "" };
        write!(
            f,
            "node{plural} '{}' ({})",
            self.nodes.join("', '"),
            self.op
        )
    }
}
