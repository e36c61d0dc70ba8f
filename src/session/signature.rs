//! A model's signatures, which give names to the tensors that a run feeds and fetches.

use std::collections::BTreeMap;

use millrace_graph::{Graph, Output};
use millrace_proto::tensor_info::Encoding;
use millrace_proto::{
    MetaGraphDef, SignatureDef, TensorInfo, decode, partial_shape_from_proto, tensor_from_proto,
};
use millrace_tensor::{DType, PartialShape, Result, ResultExt, Tensor, bail, ensure, error};
use smallvec::SmallVec;

use crate::saved_model::{INIT_SIGNATURE, tensor_name};
use crate::{Request, Session};

const DEFAULT_SIGNATURE: &str = "serving_default";
/// These name an op for the loader, and no tensors.
const LOADERS_SIGNATURES: [&str; 2] = [INIT_SIGNATURE, "__saved_model_train_op"];

/// An input or output of a signature.
#[derive(Clone, Debug)]
pub struct Port {
    /// What the signature calls it.
    pub name: String,
    /// What the graph calls it, as `node:index`.
    pub tensor_name: String,
    /// Where it is in the graph.
    pub output: Output,
    /// Its type.
    pub dtype: DType,
    /// What is known of its shape.
    pub shape: PartialShape,
    /// What the signature feeds to an input that is left out.
    default: Option<Tensor>,
    has_default_in_graph: bool,
}

impl Port {
    /// The tensor `tensor_name` of `graph`, under `name`.
    pub fn new(name: &str, tensor_name: &str, graph: &Graph) -> Result<Self> {
        let output = graph.find_output(tensor_name)?;
        let node = graph.node(output.node);
        Ok(Self {
            name: name.to_owned(),
            tensor_name: format!("{}:{}", node.name(), output.index),
            output,
            dtype: graph.output_type(output)?,
            shape: graph.shape(output).clone(),
            default: None,
            has_default_in_graph: node.op() == "PlaceholderWithDefault",
        })
    }

    /// Whether a run may leave this input out.
    pub fn is_optional(&self) -> bool {
        self.default.is_some() || self.has_default_in_graph
    }

    fn described(name: &str, info: &TensorInfo, graph: &Graph) -> Result<Self> {
        let tensor =
            tensor_name(info).ok_or_else(|| error!(InvalidArgument, "no tensor is named"))?;
        let mut port = Self::new(name, tensor, graph)?;
        if let Some(shape) = info
            .tensor_shape
            .as_ref()
            .filter(|shape| !shape.unknown_rank)
        {
            port.shape = partial_shape_from_proto(shape)?;
        }
        Ok(port)
    }

    /// One port, or one for each dense part of a sparse or composite tensor.
    fn parts(name: &str, info: &TensorInfo, graph: &Graph) -> Result<Vec<Self>> {
        match &info.encoding {
            Some(Encoding::CooSparse(sparse)) => [
                ("dense_shape", &sparse.dense_shape_tensor_name),
                ("indices", &sparse.indices_tensor_name),
                ("values", &sparse.values_tensor_name),
            ]
            .iter()
            .map(|(part, tensor)| Self::new(&format!("{name}/{part}"), tensor, graph))
            .collect(),
            Some(Encoding::CompositeTensor(composite)) => (composite.components.iter().enumerate())
                .map(|(index, part)| {
                    Self::described(&format!("{name}/{index}"), &decode(part.clone())?, graph)
                })
                .collect(),
            _ => Ok(vec![Self::described(name, info, graph)?]),
        }
    }

    fn all(infos: &BTreeMap<String, TensorInfo>, graph: &Graph) -> Result<Vec<Self>> {
        let mut ports = Vec::new();
        for (name, info) in infos {
            ports.extend(Self::parts(name, info, graph).within(|| format!("'{name}'"))?);
        }
        ports.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = ports.windows(2).find(|pair| pair[0].name == pair[1].name) {
            bail!(InvalidArgument, "two tensors are named '{}'", pair[0].name);
        }
        Ok(ports)
    }
}

/// One way to run a model.
#[derive(Clone, Debug)]
pub struct ModelSignature {
    /// Such as `serving_default`.
    pub name: String,
    /// What it is fed.
    pub inputs: Vec<Port>,
    /// What it can give.
    pub outputs: Vec<Port>,
}

/// A run of a signature, in the graph's terms.
#[derive(Default)]
pub struct Bound<'a> {
    feeds: SmallVec<[Output; 8]>,
    values: SmallVec<[&'a Tensor; 8]>,
    fetches: SmallVec<[Output; 8]>,
}

impl Bound<'_> {
    /// What to ask of the session.
    pub fn request(&self) -> Request<'_> {
        Request {
            feeds: &self.feeds,
            values: &self.values,
            fetches: &self.fetches,
            targets: &[],
        }
    }
}

impl ModelSignature {
    fn new(name: &str, definition: &SignatureDef, graph: &Graph) -> Result<Self> {
        let mut inputs = Port::all(&definition.inputs, graph)?;
        for input in &mut inputs {
            let default = definition.defaults.get(&input.name);
            input.default = default.map(tensor_from_proto).transpose()?;
        }
        Ok(Self {
            name: name.to_owned(),
            inputs,
            outputs: Port::all(&definition.outputs, graph)?,
        })
    }

    /// The place of an input among [`ModelSignature::inputs`].
    pub fn input(&self, name: &str) -> Result<usize> {
        self.position(&self.inputs, "input", name)
    }

    /// The place of an output among [`ModelSignature::outputs`].
    pub fn output(&self, name: &str) -> Result<usize> {
        self.position(&self.outputs, "output", name)
    }

    fn position(&self, ports: &[Port], kind: &str, name: &str) -> Result<usize> {
        ports
            .iter()
            .position(|port| port.name == name)
            .ok_or_else(|| {
                let (signature, known) = (&self.name, listed(ports.iter().map(|port| &port.name)));
                error!(
                    InvalidArgument,
                    "the signature '{signature}' has no {kind} '{name}'. It has: {known}"
                )
            })
    }

    /// Checks `values` against the inputs, adds defaults, and finds the `output_count` outputs.
    /// Names that are `None` stand for all the inputs or outputs, in order.
    pub fn bind<'a>(
        &'a self,
        input_names: Option<&[&str]>,
        values: &[&'a Tensor],
        output_names: Option<&[&str]>,
        output_count: usize,
    ) -> Result<Bound<'a>> {
        let mut given = SmallVec::<[_; 8]>::from_elem(None, self.inputs.len());
        let places = self.places(&self.inputs, "input", input_names, values.len())?;
        for (place, &value) in places.into_iter().zip(values) {
            ensure!(
                given[place].replace(value).is_none(),
                "the input '{}' is given twice",
                self.inputs[place].name
            );
        }
        // Feeds go in the signature's order, so that the caller's does not make another plan.
        let mut bound = Bound::default();
        for (port, value) in self.inputs.iter().zip(given) {
            let Port {
                name, dtype, shape, ..
            } = port;
            let Some(value) = value.or(port.default.as_ref()) else {
                ensure!(
                    port.is_optional(),
                    "the input '{name}', {dtype} {shape}, is missing"
                );
                continue;
            };
            ensure!(
                value.dtype() == *dtype && shape.accepts(value.shape()),
                "the input '{name}' must be {dtype} {shape}, but is {} {}",
                value.dtype(),
                value.shape()
            );
            bound.feeds.push(port.output);
            bound.values.push(value);
        }
        let places = self.places(&self.outputs, "output", output_names, output_count)?;
        (bound.fetches).extend(places.into_iter().map(|place| self.outputs[place].output));
        Ok(bound)
    }

    fn places(
        &self,
        ports: &[Port],
        kind: &str,
        names: Option<&[&str]>,
        count: usize,
    ) -> Result<SmallVec<[usize; 8]>> {
        if let Some(names) = names {
            return (names.iter().map(|name| self.position(ports, kind, name))).collect();
        }
        // An empty array of names may be NULL in C.
        ensure!(
            count == ports.len() || count == 0,
            "{count} {kind}s are given without names, but the signature '{}' has {}: {}",
            self.name,
            ports.len(),
            listed(ports.iter().map(|port| &port.name))
        );
        Ok((0..count).collect())
    }
}

/// A model's signatures by name. One that is broken does not spoil the others.
#[derive(Debug, Default)]
pub struct Signatures(BTreeMap<String, Result<ModelSignature>>);

impl Signatures {
    /// Those of `meta`, whose graph was imported as `graph`. Their ports are in the order of their names.
    pub fn new(meta: &MetaGraphDef, graph: &Graph) -> Self {
        let public = (meta.signature_def.iter())
            .filter(|(name, _)| !LOADERS_SIGNATURES.contains(&name.as_str()));
        let resolved = public.map(|(name, definition)| {
            let signature = ModelSignature::new(name, definition, graph);
            let signature = signature.within(|| format!("the signature '{name}' is broken"));
            (name.clone(), signature)
        });
        Self(resolved.collect())
    }

    /// Each one, or why it is broken, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Result<ModelSignature>> {
        self.0.values()
    }

    /// The one of this name. Without a name: `serving_default`, or else the only one.
    pub fn find(&self, name: Option<&str>) -> Result<&ModelSignature> {
        let wanted = name.unwrap_or(DEFAULT_SIGNATURE);
        let only = || (self.iter().next()).filter(|_| name.is_none() && self.0.len() == 1);
        match self.0.get(wanted).or_else(only) {
            Some(signature) => signature.as_ref().map_err(Clone::clone),
            None => {
                let known = listed(self.0.keys());
                bail!(
                    NotFound,
                    "the model has no signature '{wanted}'. It has: {known}"
                )
            }
        }
    }
}

impl Session {
    /// The signatures of the model that it was loaded from; none if it was not loaded.
    pub fn read_signatures(&self) -> Result<Signatures> {
        let Some(source) = &self.source else {
            return Ok(Signatures::default());
        };
        let meta = decode(source.meta_graph.clone())?;
        Ok(self.with_graph(|graph| Signatures::new(&meta, graph)))
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(String::as_str).collect();
    match names.is_empty() {
        true => "none".into(),
        false => names.join(", "),
    }
}
