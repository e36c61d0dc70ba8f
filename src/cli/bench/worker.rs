//! One measurement of one library, in a process of its own.
//!
//! So each has a cold start and a peak memory of its own, two libraries never share a process, and
//! a crash is only reported. Both messages pass through a nameless file, the worker's standard
//! input, since a library may print anything on the other two.

use std::env;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use millrace_compute::host::os;
use millrace_proto::{Bytes, Message, TensorProto, tensor_from_proto, tensor_to_proto};
use millrace_tensor::Tensor;

use super::foreign::{Foreign, Library};
use crate::engine::{Engine, Job, Millrace};

/// The hidden subcommand that is a worker.
pub const COMMAND: &str = "bench-worker";

#[derive(Clone, prost::Message)]
pub struct Order {
    #[prost(message, required, tag = 1)]
    pub job: Job,
    #[prost(message, repeated, tag = 2)]
    pub values: Vec<TensorProto>,
    /// The path of another libtensorflow, or none for Millrace.
    #[prost(bytes, optional, tag = 3)]
    pub library: Option<Vec<u8>>,
    /// It times runs until both of these are reached.
    #[prost(double, tag = 4)]
    pub seconds: f64,
    #[prost(uint32, tag = 5)]
    pub runs: u32,
}

/// Times are in seconds.
#[derive(Clone, prost::Message)]
pub struct Measurement {
    #[prost(string, optional, tag = 1)]
    error: Option<String>,
    #[prost(string, tag = 2)]
    pub version: String,
    /// For the library and the model.
    #[prost(double, tag = 3)]
    pub load: f64,
    #[prost(double, tag = 4)]
    pub first_run: f64,
    #[prost(double, repeated, tag = 5)]
    pub later_runs: Vec<f64>,
    #[prost(double, optional, tag = 6)]
    pub peak_bytes: Option<f64>,
    /// Those of the first run, after which a model may have changed its variables.
    #[prost(message, repeated, tag = 7)]
    pub outputs: Vec<TensorProto>,
}

pub fn encode(tensors: &[Tensor]) -> Result<Vec<TensorProto>> {
    Ok(tensors
        .iter()
        .map(tensor_to_proto)
        .collect::<Result<_, _>>()?)
}

pub fn decode(protos: &[TensorProto]) -> Result<Vec<Tensor>> {
    Ok(protos
        .iter()
        .map(tensor_from_proto)
        .collect::<Result<_, _>>()?)
}

fn put(file: &mut File, message: &impl Message) -> io::Result<()> {
    file.rewind()?;
    file.write_all(&message.encode_to_vec())
}

/// Reads the whole file, and leaves it empty.
fn take(file: &mut File) -> io::Result<Bytes> {
    let mut contents = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut contents)?;
    file.set_len(0)?;
    Ok(contents.into())
}

/// Has a new process carry out the order.
pub fn measure(order: &Order) -> Result<Measurement> {
    let mut mailbox = tempfile::tempfile().context("cannot make a temporary file. Set TMPDIR")?;
    put(&mut mailbox, order)?;
    let mut command = Command::new(env::current_exe()?);
    command.arg(COMMAND).stdin(mailbox.try_clone()?);
    if let Some(folder) = order.library_path().and_then(Path::parent) {
        // Its libtensorflow_framework must be its own, even where the path leads to Millrace's.
        let inherited = env::var_os(os::LIBRARY_PATH_VARIABLE).unwrap_or_default();
        let others = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
        if let Ok(path) = env::join_paths([folder.to_owned()].into_iter().chain(others)) {
            command.env(os::LIBRARY_PATH_VARIABLE, path);
        }
    }
    let ended = command.output().context("cannot start a process")?;
    let answer = take(&mut mailbox)?;
    if !ended.status.success() || answer.is_empty() {
        let printed = String::from_utf8_lossy(&ended.stderr);
        let lines: Vec<_> = printed.lines().map(|line| format!("\n  {line}")).collect();
        let last = lines[lines.len().saturating_sub(8)..].concat();
        let printed = if last.is_empty() {
            ""
        } else {
            ", after printing:"
        };
        bail!("its process ended with {}{printed}{last}", ended.status);
    }
    let mut measurement = Measurement::decode(answer)?;
    match measurement.error.take() {
        Some(error) => bail!(error),
        None => Ok(measurement),
    }
}

/// The worker's side of [`measure`].
pub fn serve() -> Result<()> {
    let mut mailbox = os::standard_input()?;
    // Anything else there is a file of the user's, which must not be emptied.
    let is_nameless = os::fs::is_nameless(&mailbox.metadata()?);
    ensure!(is_nameless, "only `millrace bench` starts this command");
    let order = Order::decode(take(&mut mailbox)?)?;
    let measurement = order.carry_out().unwrap_or_else(|error| Measurement {
        error: Some(format!("{error:#}")),
        ..Default::default()
    });
    Ok(put(&mut mailbox, &measurement)?)
}

impl Order {
    fn library_path(&self) -> Option<&Path> {
        Some(os::fs::name(self.library.as_ref()?).as_ref())
    }

    fn carry_out(&self) -> Result<Measurement> {
        /// Their times would count as the library's memory.
        const MOST_RUNS: usize = 100_000;
        let values = decode(&self.values)?;
        let start = Instant::now();
        let (engine, version): (Box<dyn Engine>, _) = match self.library_path() {
            Some(path) => {
                let library = Library::open(path)?;
                (
                    Box::new(Foreign::load(library, &self.job, &values)?),
                    library.version(),
                )
            }
            None => (
                Box::new(Millrace::load(&self.job, &values)?),
                env!("CARGO_PKG_VERSION").into(),
            ),
        };
        let load = start.elapsed().as_secs_f64();
        let outputs = engine.outputs()?;
        let first_run = start.elapsed().as_secs_f64() - load;

        let (start, mut later_runs) = (Instant::now(), Vec::new());
        while later_runs.len() < self.runs as usize
            || (start.elapsed().as_secs_f64() < self.seconds && later_runs.len() < MOST_RUNS)
        {
            let run = Instant::now();
            engine.run()?;
            later_runs.push(run.elapsed().as_secs_f64());
        }
        let peak_bytes = os::peak_memory().map(|bytes| bytes as f64);
        Ok(Measurement {
            error: None,
            version,
            load,
            first_run,
            later_runs,
            peak_bytes,
            outputs: encode(&outputs)?,
        })
    }
}
