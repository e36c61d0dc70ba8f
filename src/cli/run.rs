//! `millrace run`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use millrace_tensor::Tensor;
use serde_json::{Value, json};

use crate::call::{self, Call};
use crate::data::{self, scalar};
use crate::engine::{Engine, Millrace};
use crate::print::{Report, plain, progress, row, table};

#[derive(Args)]
#[group(id = "run")]
pub struct Options {
    /// Save the outputs to a .npy, .npz, .json or .csv file, instead of printing them
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    call: call::Options,
}

pub fn run(options: &Options, as_json: bool) -> Result<Report> {
    let progress = progress("reading", None);
    let call = Call::new(&options.call, None)?;
    let encoder = |path| data::encoder(path, call.output_names.len()).map(|encode| (path, encode));
    let destination = options.output.as_deref().map(encoder).transpose()?;
    progress.set_message("loading");
    let engine = Millrace::load(&call.job, &call.values).context("cannot load the model")?;
    progress.set_message("running");
    let tensors = engine.outputs().context("the run failed")?;
    let outputs: Vec<_> = call
        .output_names
        .iter()
        .map(String::as_str)
        .zip(&tensors)
        .collect();

    let Some((path, encode)) = destination else {
        return Ok(match as_json {
            true => Report::json(&data::json::write(&outputs)?),
            false => Report::text(outputs.iter().map(preview).collect::<Result<_>>()?),
        });
    };
    data::save(path, &encode(&outputs)?)?;
    if as_json {
        let saved = outputs.iter().map(|(name, tensor)| {
            json!({"name": name, "dtype": tensor.dtype().name(), "shape": &tensor.shape()[..]})
        });
        return Ok(Report::json(
            &json!({"file": path.to_string_lossy(), "outputs": Value::from_iter(saved)}),
        ));
    }
    let saved = outputs
        .iter()
        .map(|(name, tensor)| row![name, tensor.dtype(), tensor.shape()]);
    Ok(Report::text(format!(
        "Saved to {}:\n{}",
        plain(&path.to_string_lossy()),
        table("  <<<", saved)
    )))
}

/// The type and shape, and the start of the first rows.
fn preview(&(name, tensor): &(&str, &Tensor)) -> Result<String> {
    const MOST: usize = 12;
    let width = tensor.shape().last().copied().unwrap_or(1);
    let height = tensor.len().checked_div(width).unwrap_or(0);
    let mut rows = Vec::new();
    for index in 0..height.min(MOST) {
        let start = tensor.view(index * width, &[width.min(MOST)])?;
        let cells = scalar::shortest(&start)?.map(|value| value.to_string());
        rows.push(
            cells
                .chain((width > MOST).then(|| "...".to_owned()))
                .collect(),
        );
    }
    let mut text = format!("{}: {} {}\n", plain(name), tensor.dtype(), tensor.shape());
    text += &table(&format!("  {}", ">".repeat(MOST + 1)), rows);
    if width.max(height) > MOST {
        text += "  ... --json or --output FILE gives all of it\n";
    }
    Ok(text)
}
