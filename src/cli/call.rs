//! From the options that `run`, `bench` and `profile` share to a job with its inputs.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, value_parser};
use millrace_exec::RuntimeOptions;
use millrace_graph::{Graph, Output};
use millrace_proto::MetaGraphDef;
use millrace_session::{ModelSignature, Signatures};
use millrace_tensor::Tensor;
use serde_json::{Value, json};

use crate::engine::Job;
use crate::inputs::{self, Generation, Input};
use crate::model::{self, Found};
use crate::print::{row, table};

#[derive(Args)]
pub struct Options {
    /// A SavedModel's folder, or a GraphDef's file
    model: PathBuf,
    /// The signature to run [default: serving_default, or the only one]
    #[arg(short, long, value_name = "NAME")]
    signature: Option<String>,
    /// The tags of the graph to load [default: those of the only graph, or serve]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    tags: Vec<String>,
    /// Compute only this output, or this tensor of the graph; may be repeated
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    /// The most threads that share a run [default: the usable cores; 1 for profile]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..=256))]
    pub threads: Option<i32>,
    #[command(flatten)]
    inputs: inputs::Options,
}

/// A run that has been checked against the model's signature.
pub struct Call {
    pub job: Job,
    /// One for each of the job's feeds.
    pub values: Vec<Tensor>,
    /// One for each of the job's fetches.
    pub output_names: Vec<String>,
    signature: String,
    inputs: Vec<Input>,
}

impl Call {
    /// Inputs that are not given are generated, if there is a `generation`.
    pub fn new(options: &Options, generation: Option<&Generation>) -> Result<Self> {
        let (location, is_graph_def, metas) = match model::find(&options.model)? {
            Found::SavedModel { folder, metas } => (folder, false, metas),
            Found::GraphDef { file, meta } => (file, true, vec![*meta]),
            Found::Checkpoint(_) => bail!(
                "{} is a checkpoint, which has values but no graph to run. Restore it in Python, \
                 and export a SavedModel with tf.saved_model.save",
                options.model.display()
            ),
        };
        ensure!(
            !is_graph_def || options.tags.is_empty(),
            "a GraphDef has no tags. Leave out --tags"
        );
        let meta = model::choose(&metas, &options.tags)?;
        let graph = model::import(meta)
            .context("cannot import the graph; `millrace inspect` lists what it needs")?;
        let signature = signature(meta, &graph, options)?;
        ensure!(
            !signature.outputs.is_empty(),
            "the model names no outputs. Name a tensor with --fetch"
        );

        let inputs = inputs::gather(&options.inputs, &signature, generation)?;
        let names: Vec<_> = inputs.iter().map(|input| input.name.as_str()).collect();
        let values: Vec<_> = inputs.iter().map(|input| &input.value).collect();
        let bound = signature.bind(Some(&names), &values, None, signature.outputs.len())?;
        let request = bound.request();
        let name = |output: &Output| format!("{}:{}", graph.node(output.node).name(), output.index);
        let usable_cores = || RuntimeOptions::from_environment(0).threads as i32;
        let job = Job {
            location,
            is_graph_def,
            tags: model::tags(meta).to_vec(),
            threads: options.threads.unwrap_or_else(usable_cores),
            feeds: request.feeds.iter().map(name).collect(),
            fetches: request.fetches.iter().map(name).collect(),
        };
        let values = request.values.iter().map(|&value| value.clone()).collect();
        drop(bound);
        Ok(Self {
            job,
            values,
            output_names: signature
                .outputs
                .into_iter()
                .map(|port| port.name)
                .collect(),
            signature: signature.name,
            inputs,
        })
    }

    /// What to add to the words for a failed run.
    pub fn doubt_about_inputs(&self) -> &'static str {
        match self.inputs.iter().any(|input| input.is_generated) {
            true => " on generated inputs (--input gives real ones, and --sizes other shapes)",
            false => "",
        }
    }

    /// The lines that say what was measured.
    pub fn heading(&self) -> String {
        let inputs = self.inputs.iter().map(
            |Input {
                 name,
                 value,
                 is_generated,
             }| {
                let origin = if *is_generated { ", generated" } else { "" };
                row![
                    "input",
                    format!("{name}: {} {}{origin}", value.dtype(), value.shape())
                ]
            },
        );
        let settings = [
            row!["signature", self.signature],
            row!["threads", self.job.threads],
        ];
        table("<<", settings.into_iter().chain(inputs))
    }

    /// The same as a JSON object, to which a command adds its results.
    pub fn json(&self) -> Value {
        let inputs = self.inputs.iter().map(|Input { name, value, is_generated }| {
            json!({"name": name, "dtype": value.dtype().name(), "shape": &value.shape()[..], "generated": is_generated})
        });
        json!({"signature": self.signature, "threads": self.job.threads, "inputs": Value::from_iter(inputs)})
    }
}

/// The chosen signature, with only the chosen outputs.
fn signature(meta: &MetaGraphDef, graph: &Graph, options: &Options) -> Result<ModelSignature> {
    let signatures = Signatures::new(meta, graph);
    let mut fetches = options.fetch.clone();
    fetches.sort();
    fetches.dedup();
    if signatures.iter().len() == 0 && options.signature.is_none() {
        return model::implied_signature(graph, &fetches).context("--fetch");
    }
    let mut signature = (signatures.find(options.signature.as_deref()).cloned())
        .map_err(|error| anyhow!("{error}. Choose a signature with --signature"))?;
    if !fetches.is_empty() {
        let outputs = fetches.iter().map(|name| match signature.output(name) {
            Ok(place) => Ok(signature.outputs[place].clone()),
            Err(error) => model::port(graph, name).map_err(|_| error),
        });
        signature.outputs = outputs.collect::<Result<_, _>>()?;
    }
    Ok(signature)
}
