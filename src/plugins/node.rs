//! The node that a plugin's kernel is created for.

use std::ops::Range;
use std::sync::Arc;

use millrace_exec::{Origin, Setup};
use millrace_graph::{ArgSignature, Attrs, FlatTypes, OpSignature};
use millrace_proto::{Message, NodeDef};
use millrace_tensor::{DType, Result, error};

/// All that a kernel may ask about itself. It lives as long as the kernel.
pub struct Node {
    /// Its name, which in eager mode is its op's.
    pub name: String,
    /// Its attributes, with defaults filled in.
    pub attrs: Attrs,
    /// Its inputs' names, its device and its graph's version.
    pub origin: Origin,
    /// The encoded `ConfigProto` of its session or eager context.
    pub config: Vec<u8>,
    /// The types of its inputs.
    pub inputs: FlatTypes,
    /// The types of its outputs.
    pub outputs: FlatTypes,
    pub(crate) signature: Arc<OpSignature>,
    /// The arguments that the kernel has declared to be in host memory.
    host_args: Vec<String>,
}

impl Node {
    pub(crate) fn new(setup: &Setup<'_>, origin: &Origin, host_args: &[String]) -> Result<Self> {
        let signature = (setup.signature().cloned())
            .ok_or_else(|| error!(Internal, "a plugin was given a fused node"))?;
        Ok(Self {
            name: setup.name().into(),
            attrs: setup.attrs().clone(),
            origin: origin.clone(),
            config: setup.config().encode_to_vec(),
            inputs: signature.input_types(setup.attrs())?,
            outputs: signature.output_types(setup.attrs())?,
            signature,
            host_args: host_args.to_vec(),
        })
    }

    /// The node as a message.
    pub fn to_node_def(&self) -> Result<NodeDef> {
        Ok(NodeDef {
            name: self.name.clone(),
            op: self.signature.name.to_string(),
            input: self.origin.inputs.clone(),
            device: self.origin.device.clone(),
            attr: self.attrs.encode()?,
            ..NodeDef::default()
        })
    }

    /// Which inputs belong to the argument `name`.
    pub fn input_range(&self, name: &str) -> Result<Range<usize>> {
        ArgSignature::range(&self.signature.inputs, name, &self.attrs)?
            .ok_or_else(|| error!(InvalidArgument, "Unknown input name: {name}"))
    }

    /// The index and the type of an input that must exist.
    pub fn input(&self, index: i32) -> Result<(usize, DType)> {
        checked(&self.inputs, "input", index)
    }

    /// The same for an output.
    pub fn output(&self, index: i32) -> Result<(usize, DType)> {
        checked(&self.outputs, "output", index)
    }

    /// Whether TensorFlow counts an input as host memory rather than the device's, even on a CPU.
    pub fn is_host_input(&self, index: i32) -> Result<bool> {
        Ok(self.is_on_host(&self.signature.inputs, self.input(index)?))
    }

    /// The same for an output.
    pub fn is_host_output(&self, index: i32) -> Result<bool> {
        Ok(self.is_on_host(&self.signature.outputs, self.output(index)?))
    }

    fn is_on_host(&self, args: &[ArgSignature], (index, dtype): (usize, DType)) -> bool {
        let range = |name: &String| ArgSignature::range(args, name, &self.attrs).ok()?;
        matches!(dtype, DType::String | DType::Resource)
            || (self.host_args.iter().filter_map(range)).any(|range| range.contains(&index))
    }
}

fn checked(types: &FlatTypes, side: &str, index: i32) -> Result<(usize, DType)> {
    let (types, place) = (types.dtypes(), usize::try_from(index).ok());
    (place.and_then(|place| Some((place, *types.get(place)?)))).ok_or_else(|| {
        let count = types.len();
        error!(
            OutOfRange,
            "{side} index out of range: {index}, of {count} {side}s"
        )
    })
}
