//! `millrace inspect`.

mod ops;
mod survey;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use millrace_files::{Checkpoint, exists, join, shown};
use millrace_graph::Attrs;
use millrace_proto::MetaGraphDef;
use millrace_tensor::{DType, PartialShape};
use serde_json::{Value, json};

use self::survey::{Entry, Survey, VARIABLE_OPS};
use crate::model::{self, Found};
use crate::print::{Report, counted, plain, progress, row, table};

#[derive(Args)]
pub struct Options {
    /// A SavedModel's folder, a GraphDef's file, or a checkpoint's prefix or folder
    path: PathBuf,
    /// List every variable, not only the first
    #[arg(short, long)]
    all: bool,
}

struct Variable {
    name: String,
    dtype: DType,
    shape: PartialShape,
}

pub fn inspect(options: &Options, as_json: bool) -> Result<Report> {
    let _progress = progress("reading", None);
    let (kind, metas, variables) = match model::find(&options.path)? {
        Found::SavedModel { folder, metas } => {
            let prefix = join(folder, "variables/variables");
            let variables = match exists([&prefix[..], b".index"].concat())? {
                true => stored(&Checkpoint::open(prefix).context("cannot read the variables")?)?,
                false => Vec::new(),
            };
            ("SavedModel", metas, variables)
        }
        Found::GraphDef { meta, .. } => {
            let variables = declared(&meta);
            ("GraphDef", vec![*meta], variables)
        }
        Found::Checkpoint(checkpoint) => ("checkpoint", Vec::new(), stored(&checkpoint)?),
    };
    let has_checkpoint = kind == "SavedModel" && !variables.is_empty();
    let surveys = metas.iter().map(|meta| Survey::new(meta, has_checkpoint));
    let surveys = surveys.collect::<Result<Vec<_>>>()?;
    let can_run = surveys.iter().all(|survey| survey.problems.is_empty());
    if as_json {
        let variables = variables.iter().map(|Variable { name, dtype, shape }| {
            json!({"name": name, "dtype": dtype.name(), "shape": shape.dims()})
        });
        let graphs = Value::from_iter(surveys.iter().map(graph_json));
        let report =
            json!({"kind": kind, "graphs": graphs, "variables": Value::from_iter(variables)});
        return Ok(Report::json(&report).with_verdict(can_run));
    }
    let mut text = format!("{}: a {kind}\n", plain(&options.path.to_string_lossy()));
    text += &variables_text(&variables, options.all);
    text.extend(surveys.iter().map(graph_text));
    Ok(Report::text(text).with_verdict(can_run))
}

fn stored(checkpoint: &Checkpoint) -> Result<Vec<Variable>> {
    let names = checkpoint
        .names()
        .into_iter()
        .filter(|&name| name != b"_CHECKPOINTABLE_OBJECT_GRAPH");
    let variables = names.map(|name| {
        let (dtype, shape) = checkpoint.describe(name)?;
        Ok(Variable {
            name: shown(name).into_owned(),
            dtype,
            shape: (&shape).into(),
        })
    });
    variables.collect()
}

/// The variables of a graph that has no checkpoint.
fn declared(meta: &MetaGraphDef) -> Vec<Variable> {
    let nodes = meta.graph_def.iter().flat_map(|graph| &graph.node);
    let nodes = nodes.filter(|node| VARIABLE_OPS.contains(&node.op.as_str()));
    Vec::from_iter(nodes.filter_map(|node| {
        let attrs = Attrs::decode(&node.attr).ok()?;
        let (dtype, shape) = (
            attrs.dtype("dtype").ok()?,
            attrs.shape("shape").ok()?.clone(),
        );
        Some(Variable {
            name: node.name.clone(),
            dtype,
            shape,
        })
    }))
}

fn graph_json(survey: &Survey) -> Value {
    let entries = |entries: &[Entry]| {
        Value::from_iter(entries.iter().map(|Entry { name, dtype, shape, tensor, is_optional }| {
            json!({"name": name, "dtype": dtype, "shape": shape.dims(), "tensor": tensor, "optional": is_optional})
        }))
    };
    let signatures = survey.signatures.iter().map(|signature| {
        json!({"name": signature.name, "inputs": entries(&signature.inputs), "outputs": entries(&signature.outputs)})
    });
    json!({
        "tags": survey.tags,
        "written_by": survey.written_by,
        "signatures": Value::from_iter(signatures),
        "ops": survey.ops,
        "can_run": survey.problems.is_empty(),
        "missing_ops": survey.missing_ops(),
        "problems": survey.problems,
        "variables_lack_values": survey.lacks_values,
    })
}

fn variables_text(variables: &[Variable], all: bool) -> String {
    const FIRST: usize = 8;
    if variables.is_empty() {
        return String::new();
    }
    let elements = |variable: &Variable| {
        variable
            .shape
            .to_shape()
            .map_or(0, |shape| shape.elements())
    };
    let values = variables
        .iter()
        .map(elements)
        .fold(0, usize::saturating_add);
    let mut text = format!(
        "\n{}, with {}\n",
        counted(variables.len(), "variable"),
        counted(values, "value")
    );
    let listed = if all { variables.len() } else { FIRST };
    let rows = variables
        .iter()
        .take(listed)
        .map(|Variable { name, dtype, shape }| {
            row![
                name.trim_end_matches("/.ATTRIBUTES/VARIABLE_VALUE"),
                dtype,
                shape
            ]
        });
    text += &table("  <<<", rows);
    if variables.len() > listed {
        text += &format!(
            "  and {} more; --all lists them\n",
            variables.len() - listed
        );
    }
    text
}

fn graph_text(survey: &Survey) -> String {
    let mut text = String::new();
    if !survey.tags.is_empty() {
        let version = survey
            .written_by
            .iter()
            .map(|version| format!(", written by TensorFlow {version}"));
        text += &format!(
            "\n{}\n",
            plain(&format!(
                "Tags {}{}",
                survey.tags.join(","),
                String::from_iter(version)
            ))
        );
    }
    for signature in &survey.signatures {
        let sides = [("input", &signature.inputs), ("output", &signature.outputs)];
        let rows = sides.into_iter().flat_map(|(side, entries)| {
            entries.iter().map(
                move |Entry {
                          name,
                          dtype,
                          shape,
                          tensor,
                          is_optional,
                      }| {
                    row![
                        side,
                        name,
                        dtype,
                        shape,
                        tensor,
                        if *is_optional { "optional" } else { "" }
                    ]
                },
            )
        });
        text += &format!(
            "\nSignature {}\n{}",
            plain(&signature.name),
            table("  <<<<<<", rows)
        );
    }
    let ops: Vec<_> = survey
        .ops
        .iter()
        .map(|(op, count)| format!("{op} {count}"))
        .collect();
    text += &format!(
        "\n{} in use, with their numbers of nodes\n",
        counted(ops.len(), "op")
    );
    text += &table("  <<<<", ops.chunks(4).map(<[_]>::to_vec));

    if survey.lacks_values {
        text += "\nIts variables come without values, so `millrace run` cannot use it. Freeze the \
                 graph, or export a SavedModel with its variables folder.\n";
    }
    if survey.problems.is_empty() {
        return match survey.lacks_values {
            true => text + "Millrace has all of its ops.\n",
            false => text + "\nMillrace can run it.\n",
        };
    }
    text += "\nMillrace cannot run all of it.\n";
    text.extend(
        survey
            .problems
            .iter()
            .map(|problem| format!("  {}\n", plain(problem))),
    );
    let missing = survey.missing_ops();
    if !missing.is_empty() {
        text += &format!("Missing ops: {}\n", plain(&missing.join(", ")));
        text += "Export the model without them, or supply them to the C library as a plugin.\n";
    }
    if missing.contains(&"XlaCallModule") {
        text += "XlaCallModule comes from JAX. Keras writes plain ops when KERAS_BACKEND is tensorflow.\n";
    }
    text
}
