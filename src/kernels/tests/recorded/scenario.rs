//! The format that `scripts/recorder.py` writes, and running it.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use millrace_exec::{Callable, RunControl, Runtime, RuntimeOptions, Workspace};
use millrace_graph::{Graph, ImportOptions};
use millrace_kernels::registry;
use millrace_proto::{Bytes, decode, tensor_from_proto};
use millrace_tensor::{Result, Tensor};
use serde_json::Value;

use crate::compare::compare;

/// Turns a run that would wait for ever into a failure.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A graph, and runs of one session on it with their answers.
pub struct Scenario {
    pub name: String,
    recorded: Value,
}

impl Scenario {
    pub fn load_all() -> Vec<Self> {
        let mut all = Vec::new();
        // Tests run in the folder of their package.
        for entry in fs::read_dir("tests/recorded/answers").unwrap() {
            let path = entry.unwrap().path();
            let reader = BufReader::new(GzDecoder::new(File::open(&path).unwrap()));
            let scenarios: Vec<Value> = serde_json::from_reader(reader).unwrap();
            let file = path.file_prefix().unwrap().display();
            all.extend(
                scenarios
                    .into_iter()
                    .enumerate()
                    .map(|(index, recorded)| Self {
                        name: format!("{file}: {} #{index}", text(&recorded["name"])),
                        recorded,
                    }),
            );
        }
        all
    }

    pub fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::new(registry().ops().clone());
        graph.import_graph_def(
            &decode(bytes(&self.recorded["graph"]))?,
            &ImportOptions::default(),
        )?;
        Ok(graph)
    }

    /// Describes the first run that differs from the record.
    pub fn replay(&self, optimize: bool) -> Result<(), String> {
        self.replay_under(optimize, RunControl::default).map(drop)
    }

    /// The op of each step of every run, when optimised.
    pub fn steps(&self) -> Result<Vec<String>, String> {
        self.replay_under(true, || {
            let mut control = RunControl::default();
            control.start_profile();
            control
        })
    }

    fn replay_under(
        &self,
        optimize: bool,
        control: fn() -> RunControl,
    ) -> Result<Vec<String>, String> {
        let mut steps = Vec::new();
        let folder = tempfile::tempdir().unwrap();
        for (name, contents) in self.recorded["files"].as_object().unwrap() {
            fs::write(folder.path().join(name), bytes(contents)).unwrap();
        }
        let graph = self.graph();
        let runtime = Runtime::new(
            registry().clone(),
            RuntimeOptions {
                threads: 2,
                optimize,
            },
        );
        for (index, recorded) in list(&self.recorded["runs"]).iter().enumerate() {
            let mut control = control();
            control.set_timeout(TIMEOUT);
            // A bad call may be refused as early as when its graph is built.
            let outcome = (graph.as_ref().map_err(Clone::clone))
                .and_then(|graph| run(&runtime, &control, graph, folder.path(), recorded));
            check(outcome, recorded).map_err(|fault| format!("run {index}: {fault}"))?;
            if let Some(profile) = control.profile() {
                steps.extend(profile.records().iter().map(|step| step.op.clone()));
            }
        }
        Ok(steps)
    }
}

fn run(
    runtime: &Runtime,
    control: &RunControl,
    graph: &Graph,
    folder: &Path,
    recorded: &Value,
) -> Result<Vec<Tensor>> {
    let mut feeds = vec![graph.find_output("folder:0")?];
    let mut values = vec![Tensor::string(folder.to_str().unwrap())?];
    for (name, value) in recorded["feeds"].as_object().unwrap() {
        feeds.push(graph.find_output(name)?);
        values.push(tensor(value));
    }
    let names = |key: &str| list(&recorded[key]).iter().map(text);
    let fetches: Vec<_> = names("fetches")
        .map(|name| graph.find_output(name))
        .collect::<Result<_>>()?;
    let targets: Vec<_> = names("targets")
        .map(|name| graph.find(name).unwrap())
        .collect();
    let mut results = Vec::new();
    Callable::from_graph(runtime, graph, &feeds, &fetches, &targets)?.run(
        runtime,
        control,
        &mut Workspace::default(),
        &values.iter().collect::<Vec<_>>(),
        &mut results,
    )?;
    Ok(results)
}

fn check(outcome: Result<Vec<Tensor>>, recorded: &Value) -> Result<(), String> {
    match (outcome, recorded["code"].as_i64()) {
        (Err(error), Some(code)) if error.code() as i64 == code => Ok(()),
        (Err(error), code) => Err(format!(
            "expected code {}, got {:?}: {error}",
            code.unwrap_or(0),
            error.code()
        )),
        (Ok(_), Some(code)) => Err(format!("expected code {code}, but it ran")),
        (Ok(results), None) => results.iter().enumerate().try_for_each(|(index, got)| {
            compare(
                got,
                &tensor(&recorded["values"][index]),
                recorded["tolerance"].as_f64(),
            )
            .map_err(|fault| format!("{}: {fault}", text(&recorded["fetches"][index])))
        }),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn bytes(value: &Value) -> Bytes {
    BASE64_STANDARD.decode(text(value)).unwrap().into()
}

fn tensor(value: &Value) -> Tensor {
    tensor_from_proto(&decode(bytes(value)).unwrap()).unwrap()
}
