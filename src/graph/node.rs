//! One operation of a graph or of a function's body.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use millrace_proto::NodeDef;
use millrace_tensor::{DType, Error, Result, ensure, error};
use smallvec::SmallVec;

use crate::{ArgSignature, Attrs, FlatTypes, OpSignature};

/// The attribute that lists the nodes with which a node wants to share a device.
pub const COLOCATION_ATTR: &str = "_class";

/// What comes before a node's name in each item of [`COLOCATION_ATTR`].
pub const COLOCATION_PREFIX: &str = "loc:@";

/// A node's place in its graph or function body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(crate) usize);

impl NodeId {
    /// The index into the list of nodes.
    pub fn index(self) -> usize {
        self.0
    }

    /// This node's output `index`.
    pub fn output(self, index: usize) -> Output {
        Output { node: self, index }
    }
}

/// One output of a node: a tensor of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Output {
    /// The node that makes the tensor.
    pub node: NodeId,
    /// Which of its outputs it is.
    pub index: usize,
}

/// An op with its attributes and inputs, checked against the op's signature.
#[derive(Clone, Debug)]
pub struct Node {
    id: NodeId,
    name: Arc<str>,
    signature: Arc<OpSignature>,
    attrs: Attrs,
    input_types: FlatTypes,
    output_types: FlatTypes,
    pub(crate) inputs: SmallVec<[Output; 2]>,
    pub(crate) control_inputs: Vec<NodeId>,
    pub(crate) device: String,
    annotations: Option<Box<Annotations>>,
}

/// What few nodes have: the parts of a `NodeDef` that are kept only to be exported again, and
/// the node that this one extends.
#[derive(Clone, Debug, Default)]
struct Annotations {
    debug_info: Option<Bytes>,
    full_type: Option<Bytes>,
    extends: Option<Arc<Node>>,
}

impl Node {
    /// A node with the complete attributes `attrs` and no edges yet.
    pub(crate) fn new(
        id: NodeId,
        name: Arc<str>,
        signature: Arc<OpSignature>,
        attrs: Attrs,
    ) -> Result<Node> {
        Ok(Node {
            id,
            name,
            input_types: signature.input_types(&attrs)?,
            output_types: signature.output_types(&attrs)?,
            signature,
            attrs,
            inputs: SmallVec::new(),
            control_inputs: Vec::new(),
            device: String::new(),
            annotations: None,
        })
    }

    /// Takes the device and the annotations of `definition`.
    pub(crate) fn annotated_like(mut self, definition: &NodeDef) -> Node {
        let debug_info = definition.experimental_debug_info.clone();
        let full_type = definition.experimental_type.clone();
        if debug_info.is_some() || full_type.is_some() {
            self.annotations = Some(Box::new(Annotations {
                debug_info,
                full_type,
                extends: None,
            }));
        }
        self.device.clone_from(&definition.device);
        self
    }

    /// The same node with other attributes, which are completed and checked.
    pub(crate) fn with_attrs(&self, attrs: &Attrs) -> Result<Node> {
        let changed = || {
            let attrs = self.signature.complete_attrs(attrs)?;
            Ok(Node {
                input_types: self.signature.input_types(&attrs)?,
                output_types: self.signature.output_types(&attrs)?,
                attrs,
                ..self.clone()
            })
        };
        changed().map_err(|error| in_node(error, &self.name, self.op()))
    }

    pub(crate) fn set_full_type(&mut self, full_type: Bytes) {
        self.annotations.get_or_insert_default().full_type = Some(full_type);
    }

    /// The node that this one has replaced without any change to what its outputs mean.
    pub(crate) fn extends(&self) -> Option<&Arc<Node>> {
        self.annotations.as_ref()?.extends.as_ref()
    }

    pub(crate) fn set_extends(&mut self, older: Option<Arc<Node>>) {
        if older.is_some() || self.annotations.is_some() {
            self.annotations.get_or_insert_default().extends = older;
        }
    }

    /// The nodes that it reads or waits for, once for each edge.
    pub fn sources(&self) -> impl Iterator<Item = NodeId> {
        let data = self.inputs.iter().map(|input| input.node);
        data.chain(self.control_inputs.iter().copied())
    }

    /// The node's place in its graph or function body.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// The node's name, which no other node of its graph has.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// The name of the op, or of the library function that the node calls.
    pub fn op(&self) -> &str {
        &self.signature.name
    }

    /// The signature of the op.
    pub fn signature(&self) -> &Arc<OpSignature> {
        &self.signature
    }

    /// The attributes, defaults included.
    pub fn attrs(&self) -> &Attrs {
        &self.attrs
    }

    /// The device that the node asks for, or the empty string.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// The tensors that the node reads.
    pub fn inputs(&self) -> &[Output] {
        &self.inputs
    }

    /// The nodes that must run before this one, each listed once.
    pub fn control_inputs(&self) -> &[NodeId] {
        &self.control_inputs
    }

    /// The type of each input.
    pub fn input_types(&self) -> &[DType] {
        self.input_types.dtypes()
    }

    /// The type of each output.
    pub fn output_types(&self) -> &[DType] {
        self.output_types.dtypes()
    }

    /// Whether input `i` must be a reference to a variable's storage.
    pub fn input_is_ref(&self, i: usize) -> bool {
        self.input_types.is_ref(i)
    }

    /// Whether output `i` is a reference to a variable's storage.
    pub fn output_is_ref(&self, i: usize) -> bool {
        self.output_types.is_ref(i)
    }

    /// Which inputs belong to the input argument `name`.
    pub fn input_range(&self, name: &str) -> Result<Range<usize>> {
        self.arg_range(&self.signature.inputs, "input", name)
    }

    /// Which outputs belong to the output argument `name`.
    pub fn output_range(&self, name: &str) -> Result<Range<usize>> {
        self.arg_range(&self.signature.outputs, "output", name)
    }

    fn arg_range(&self, args: &[ArgSignature], side: &str, name: &str) -> Result<Range<usize>> {
        ArgSignature::range(args, name, &self.attrs)?
            .ok_or_else(|| self.error(format!("there is no {side} argument '{name}'")))
    }

    /// The inputs and then the control inputs, as a `NodeDef` names them.
    pub fn input_names<'a>(&self, source: impl Fn(NodeId) -> &'a Node) -> Vec<String> {
        let data =
            (self.inputs.iter()).map(|input| match (source(input.node).name(), input.index) {
                (name, 0) => name.to_string(),
                (name, index) => format!("{name}:{index}"),
            });
        let control = (self.control_inputs.iter()).map(|&id| format!("^{}", source(id).name()));
        data.chain(control).collect()
    }

    /// The type of output `index`, or an error if the node has no such output.
    pub fn output_type(&self, index: usize) -> Result<DType> {
        let dtypes = self.output_types();
        dtypes.get(index).copied().ok_or_else(|| {
            let message = format!("there is no output {index} among its {}", dtypes.len());
            in_node(error!(OutOfRange, "{message}"), &self.name, self.op())
        })
    }

    /// Whether it has all its inputs. Only a loop that is being changed may lack some.
    pub fn is_connected(&self) -> bool {
        self.inputs.len() == self.input_types().len()
    }

    /// Checks the number and the types of the inputs, whose nodes `source` finds.
    pub(crate) fn check_inputs<'a>(&self, source: impl Fn(NodeId) -> &'a Node) -> Result<()> {
        let (expected, given) = (self.input_types().len(), self.inputs.len());
        if expected != given {
            return Err(self.error(format!("expected {expected} inputs, but got {given}")));
        }
        self.check_input_types(source)
    }

    /// Checks the types of the inputs that it has.
    pub(crate) fn check_input_types<'a>(&self, source: impl Fn(NodeId) -> &'a Node) -> Result<()> {
        for (i, (input, &expected)) in self.inputs.iter().zip(self.input_types()).enumerate() {
            let from = source(input.node);
            let fault = match from.output_types().get(input.index) {
                None => format!("that node has {} outputs", from.output_types().len()),
                Some(&dtype) if dtype != expected => format!("it is {dtype}, not {expected}"),
                _ if self.input_is_ref(i) && !from.output_is_ref(input.index) => {
                    "it is not a reference".to_owned()
                }
                _ => continue,
            };
            let (name, index) = (&from.name, input.index);
            return Err(self.error(format!("input {i} cannot be '{name}:{index}': {fault}")));
        }
        Ok(())
    }

    /// Adds an edge from an output of `source`, or with no `index` a control edge.
    pub(crate) fn push_input(&mut self, source: NodeId, index: Option<usize>) -> Result<()> {
        let Some(index) = index else {
            self.control_inputs.push(source);
            return Ok(());
        };
        let expected = self.input_types().len();
        ensure!(
            self.inputs.len() < expected,
            "expected {expected} inputs, but got more"
        );
        ensure!(
            self.control_inputs.is_empty(),
            "control inputs must come after the others"
        );
        self.inputs.push(source.output(index));
        Ok(())
    }

    /// Lists each control input once, keeping their order.
    pub(crate) fn dedup_control_inputs(&mut self) {
        if self.control_inputs.len() > 1 {
            let mut seen = rustc_hash::FxHashSet::default();
            self.control_inputs.retain(|&id| seen.insert(id));
        }
    }

    /// The node as a message, with `input` as the names of its inputs.
    pub(crate) fn to_node_def(&self, input: Vec<String>) -> Result<NodeDef> {
        let annotations = self.annotations.as_deref();
        Ok(NodeDef {
            name: self.name.to_string(),
            op: self.op().to_owned(),
            input,
            device: self.device.clone(),
            attr: self.attrs.encode()?,
            experimental_debug_info: annotations.and_then(|kept| kept.debug_info.clone()),
            experimental_type: annotations.and_then(|kept| kept.full_type.clone()),
        })
    }

    /// An invalid-argument error about this node.
    pub(crate) fn error(&self, message: String) -> Error {
        in_node(error!(InvalidArgument, "{message}"), &self.name, self.op())
    }
}

/// Names the node that `error` is about.
pub(crate) fn in_node(error: Error, name: &str, op: &str) -> Error {
    error.within(format_args!("node '{name}' ({op})"))
}
