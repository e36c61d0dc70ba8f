//! A signature's inputs, from files and the command line, or generated.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use millrace_compute::host::os;
use millrace_session::{ModelSignature, Port};
use millrace_tensor::{DType, Shape, Tensor};

use crate::data::scalar::{Scalar, tensor_of};
use crate::data::{self, Wanted, csv, json};

#[derive(Args)]
#[command(next_help_heading = "Inputs")]
#[group(id = "inputs")]
pub struct Options {
    /// Read a .npy, .npz, .json, .csv, .tsv or .txt file. NAME is needless if the model has one
    /// input, or if the file names them
    #[arg(short, long, value_name = "[NAME=]FILE")]
    input: Vec<OsString>,
    /// Feed a file's bytes, such as an image's, to a string input; repeat it for a batch
    #[arg(short, long, value_name = "[NAME=]FILE")]
    bytes: Vec<OsString>,
    /// Give a value as JSON, such as x=[[1,2,3]] or 'text=["a b"]'
    #[arg(short, long, value_name = "[NAME=]JSON", allow_negative_numbers = true)]
    value: Vec<OsString>,
    #[command(flatten)]
    csv: csv::Options,
}

#[derive(Args)]
#[command(next_help_heading = "Inputs")]
pub struct Generation {
    /// The unknown sizes of each generated input, in order; any others are 1
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    sizes: Vec<usize>,
}

pub struct Input {
    pub name: String,
    pub value: Tensor,
    pub is_generated: bool,
}

/// The inputs, in the signature's order. Only those with a default may be absent.
pub fn gather(
    options: &Options,
    signature: &ModelSignature,
    generation: Option<&Generation>,
) -> Result<Vec<Input>> {
    let mut given = Vec::new();
    for argument in &options.input {
        let (wanted, path) = split(argument, signature);
        let contents = read(path, &wanted)?;
        let tensors = data::read(path.as_ref(), &contents, &wanted, &options.csv);
        given.extend(tensors.with_context(|| path.display().to_string())?);
    }
    for argument in &options.value {
        let (wanted, text) = split(argument, signature);
        let tensors = json::read(&text.to_string_lossy(), &wanted);
        given.extend(tensors.with_context(|| {
            format!(
                "--value takes NAME=JSON, with text in double quotes ({})",
                wanted.listed()
            )
        })?);
    }
    given.extend(batches_of_files(&options.bytes, signature)?);

    let mut inputs = Vec::new();
    for port in &signature.inputs {
        let Port {
            name, dtype, shape, ..
        } = port;
        let mut values = given.iter().filter(|(its, _)| its.name == *name);
        let (value, is_generated) = match (values.next(), generation) {
            (Some((_, value)), _) => (data::fitted(value, port)?, false),
            (None, _) if port.is_optional() => continue,
            (None, Some(generation)) => (generation.generate(port)?, true),
            (None, None) => bail!(
                "the input '{name}', {dtype} {shape}, is missing. {}",
                how_to_give(port)
            ),
        };
        ensure!(values.next().is_none(), "the input '{name}' is given twice");
        inputs.push(Input {
            name: name.clone(),
            value,
            is_generated,
        });
    }
    Ok(inputs)
}

fn how_to_give(Port { name, dtype, .. }: &Port) -> String {
    let bytes = if *dtype == DType::String {
        format!(", --bytes {name}=FILE")
    } else {
        String::new()
    };
    format!("Give it with --input {name}=FILE{bytes} or --value {name}=JSON")
}

/// Takes `NAME=` off the front, but only for the name of an input, since a path may hold `=` too.
fn split<'a>(argument: &'a OsStr, signature: &'a ModelSignature) -> (Wanted<'a>, &'a OsStr) {
    let named = signature.inputs.iter().filter_map(|port| {
        let rest = argument
            .as_encoded_bytes()
            .strip_prefix(port.name.as_bytes())?;
        Some((port, rest.strip_prefix(b"=")?))
    });
    match named.max_by_key(|(port, _)| port.name.len()) {
        Some((port, rest)) => (Wanted(std::slice::from_ref(port)), os::fs::name(rest)),
        None => (Wanted(&signature.inputs), argument),
    }
}

fn read(path: &OsStr, wanted: &Wanted<'_>) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| {
        let path = Path::new(path).display().to_string();
        match path.split_once('=') {
            Some((name, _)) => anyhow!(
                "cannot read {path}: {error}. Nor is '{name}' an input: {}",
                wanted.listed()
            ),
            None => anyhow!("cannot read {path}: {error}"),
        }
    })
}

/// For each input that `--bytes` names, a string for each of its files.
fn batches_of_files<'a>(
    arguments: &'a [OsString],
    signature: &'a ModelSignature,
) -> Result<Vec<(&'a Port, Tensor)>> {
    let mut batches: Vec<(&Port, Vec<_>)> = Vec::new();
    for argument in arguments {
        let (wanted, path) = split(argument, signature);
        let (file, port) = (Scalar::Bytes(read(path, &wanted)?), wanted.only()?);
        let Port { name, dtype, .. } = port;
        ensure!(
            *dtype == DType::String,
            "--bytes is for strings, but the input '{name}' is {dtype}. Use --input"
        );
        match batches.iter_mut().find(|(its, _)| its.name == *name) {
            Some((_, files)) => files.push(file),
            None => batches.push((port, vec![file])),
        }
    }
    let tensors = batches.into_iter().map(|(port, files)| {
        let dims = if files.len() == 1 {
            vec![]
        } else {
            vec![files.len()]
        };
        Ok((
            port,
            tensor_of(DType::String, &dims, files.into_iter(), &|_| String::new())?,
        ))
    });
    tensors.collect()
}

impl Generation {
    /// Noise for floats and for bytes, which are usually pixels: a flat image is all ties, which two
    /// libraries may break differently. Ones for the rest, which suit ids, masks and labels alike.
    fn generate(&self, port: &Port) -> Result<Tensor> {
        let Port {
            name, dtype, shape, ..
        } = port;
        let mut sizes = self.sizes.iter().copied();
        let dims: Vec<_> = match shape.dims() {
            _ if dtype.size().is_none() => {
                bail!(
                    "the input '{name}', {dtype} {shape}, cannot be generated. {}",
                    how_to_give(port)
                )
            }
            Some(dims) => dims
                .iter()
                .map(|dim| dim.or_else(|| sizes.next()).unwrap_or(1))
                .collect(),
            None if self.sizes.is_empty() => bail!(
                "the input '{name}' has no known rank. {}, or its shape with --sizes",
                how_to_give(port)
            ),
            None => sizes.collect(),
        };
        let is_integer = dtype.name().contains("int") || *dtype == DType::Bool;
        let noise = (0..Shape::new(&dims)?.elements()).map(millrace_measure::noise_at);
        let values = noise.map(|noise| match dtype {
            DType::U8 => Scalar::Int(((noise + 1.0) * 127.5) as i128),
            _ if is_integer => Scalar::Int(1),
            _ => Scalar::Float(noise.into()),
        });
        tensor_of(*dtype, &dims, values, &|_| String::new())
            .with_context(|| format!("cannot generate the input '{name}'"))
    }
}
