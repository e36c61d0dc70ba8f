//! Using a SavedModel or a checkpoint to the full, whatever it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_files::{Checkpoint, shown};
use millrace_graph::{Graph, Output};
use millrace_kernels::registry;
use millrace_proto::tensor_info::Encoding;
use millrace_proto::{Message, MetaGraphDef, TensorInfo, decode, tensor_to_proto};
use millrace_session::{Request, Session, SessionOptions, load_saved_model};
use millrace_tensor::{DType, Result, Tensor, bail};
use parking_lot::RwLock;

/// Encoded tensors by name, which can be compared.
pub type Answers = BTreeMap<String, Vec<u8>>;

/// A loaded SavedModel.
pub struct Model {
    /// Its session.
    pub session: Session,
    meta: MetaGraphDef,
}

impl Model {
    /// Loads the meta graph that is for serving.
    pub fn load(folder: &[u8], options: &SessionOptions) -> Result<Self> {
        let graph = Arc::new(RwLock::new(Graph::new(registry().ops().clone())));
        let loaded = load_saved_model(
            registry().clone(),
            graph.clone(),
            options,
            None,
            folder,
            &["serve"],
        );
        assert!(
            loaded.is_ok() || graph.read().nodes().is_empty(),
            "a failed load left nodes"
        );
        let loaded = loaded?;
        Ok(Self {
            session: loaded.session,
            meta: decode(loaded.meta_graph).unwrap(),
        })
    }

    /// Runs each signature once. A model without any is taken to compute `y` from `x`.
    pub fn answers(&self) -> Result<Answers> {
        let name = |info: &TensorInfo| match &info.encoding {
            Some(Encoding::Name(name)) => Some(name.clone()),
            _ => None,
        };
        let signatures = self.meta.signature_def.iter();
        let mut calls: Vec<[Vec<_>; 2]> = (signatures.filter(|(key, _)| !key.starts_with("__")))
            .map(|(_, it)| {
                [&it.inputs, &it.outputs].map(|all| all.values().filter_map(name).collect())
            })
            .collect();
        if calls.is_empty() {
            calls.push([vec!["x".into()], vec!["y".into()]]);
        }
        let mut answers = Answers::new();
        let outcomes = calls
            .iter()
            .map(|[inputs, outputs]| self.call(inputs, outputs, &mut answers));
        // One that fails does not keep the others from running.
        outcomes
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(answers)
    }

    fn call(&self, inputs: &[String], outputs: &[String], answers: &mut Answers) -> Result<()> {
        let graph = self.session.graph().read();
        let find = |names: &[String]| -> Result<Vec<_>> {
            names.iter().map(|name| graph.find_output(name)).collect()
        };
        let (feeds, fetches) = (find(inputs)?, find(outputs)?);
        let values = feeds.iter().map(|&feed| some_value(&graph, feed));
        let values = values.collect::<Result<Vec<_>>>()?;
        drop(graph);
        let request = Request {
            feeds: &feeds,
            values: &values.iter().collect::<Vec<_>>(),
            fetches: &fetches,
            targets: &[],
        };
        self.session.run(request, None, None, |index, result| {
            answers.insert(outputs[index].clone(), encoded(&result));
        })
    }
}

/// A tensor that suits an output, in which no float is zero, so that every weight matters.
fn some_value(graph: &Graph, output: Output) -> Result<Tensor> {
    let sizes = graph.shape(output).dims().unwrap_or_default().iter();
    let dims: Vec<_> = sizes.map(|size| size.unwrap_or(1)).collect();
    if dims.iter().any(|&size| size > 1 << 10) || dims.len() > 4 {
        bail!(ResourceExhausted, "the input is too large to try");
    }
    let mut value = Tensor::zeros(graph.output_type(output)?, &dims)?;
    if value.dtype() == DType::F32 {
        (value
            .values_mut::<f32>()?
            .iter_mut()
            .zip([0.5, 0.25, 1.0].iter().cycle()))
        .for_each(|(element, number)| *element = *number);
    }
    Ok(value)
}

fn encoded(tensor: &Tensor) -> Vec<u8> {
    tensor_to_proto(tensor).unwrap_or_default().encode_to_vec()
}

/// Every tensor of a checkpoint.
pub fn checkpoint_contents(prefix: &[u8]) -> Result<Answers> {
    let checkpoint = Checkpoint::open(prefix)?;
    let wanted: Vec<_> = checkpoint
        .names()
        .into_iter()
        .map(|name| (name, None))
        .collect();
    let tensors = checkpoint.read_all(&wanted, |count, read| (0..count).for_each(read))?;
    let named = wanted.iter().zip(tensors);
    Ok((named.map(|((name, _), tensor)| (shown(name).into(), encoded(&tensor)))).collect())
}
