//! Graphs, from their import to their runs. An input is a byte of options, and a [`Scenario`].

use std::sync::Arc;

use millrace_graph::{Graph, ImportOptions, Output};
use millrace_kernels::registry;
use millrace_proto::{GraphDef, Message, decode, tensor_from_proto};
use millrace_session::{Request, Session};
use millrace_tape::add_gradients;
use millrace_tensor::{Result, Tensor};
use parking_lot::RwLock;

use super::{LONGEST_SEED, choose};
use crate::recorded::{self, Run, Scenario};
use crate::sandbox::PATIENCE;
use crate::{Folder, Scratch, Target};

pub(super) const TARGET: Target = Target {
    name: "graphs",
    run: |input| _ = run(input),
    seeds,
    cases: 1000,
};

/// Each may wait for as long as it is allowed to.
const MOST_RUNS: usize = 12;

fn seeds() -> Vec<Vec<u8>> {
    let seed =
        |(options, scenario): (u8, &Scenario)| [vec![options], scenario.encode_to_vec()].concat();
    let all = (0..=255).cycle().zip(&*recorded::ALL).map(seed);
    all.filter(|seed| seed.len() <= 2 * LONGEST_SEED).collect()
}

fn run(input: &[u8]) -> Result<()> {
    let Some((&(mut choices), scenario)) = input.split_first() else {
        return Ok(());
    };
    let scenario: Scenario = decode(scenario.to_vec().into())?;
    let definition: GraphDef = decode(scenario.graph)?;
    let mut graph = Graph::new(registry().ops().clone());
    if let Err(error) = graph.import_graph_def(&definition, &ImportOptions::default()) {
        assert!(graph.nodes().is_empty(), "a failed import left nodes");
        return Err(error);
    }

    let (scratch, mut folder) = (Scratch::default(), Folder::default());
    folder.files = scenario.files;
    folder.write(scratch.name().as_bytes());
    let mut options = scratch.options();
    options.optimize = Some(choose(&mut choices, &[true, true, false]));
    options.config.intra_op_parallelism_threads = choose(&mut choices, &[1, 1, 1, 2]);
    options.config.operation_timeout_in_ms = PATIENCE.as_millis() as i64;
    let differentiates = choose(&mut choices, &[false, false, true]);
    if choose(&mut choices, &[false, false, true]) {
        _ = import_its_export(&mut graph);
    }
    let session = Session::new(registry().clone(), Arc::new(RwLock::new(graph)), &options)?;
    for run in scenario.runs.iter().take(MOST_RUNS) {
        _ = replay(&session, run, &scratch, differentiates);
    }
    Ok(())
}

fn import_its_export(graph: &mut Graph) -> Result<()> {
    let options = ImportOptions {
        uniquify_names: true,
        ..ImportOptions::default()
    };
    graph
        .import_graph_def(&graph.to_graph_def()?, &options)
        .map(drop)
}

fn replay(session: &Session, run: &Run, folder: &Scratch, differentiates: bool) -> Result<()> {
    let mut graph = session.graph().write();
    let (mut feeds, mut values) = (Vec::new(), Vec::new());
    for (name, value) in &run.feeds {
        feeds.push(graph.find_output(name)?);
        values.push(tensor_from_proto(&decode(value.clone())?)?);
    }
    let fetches = run.fetches.iter().map(|name| graph.find_output(name));
    let mut fetches = fetches.collect::<Result<Vec<Output>>>()?;
    if differentiates && let Ok(gradients) = add_gradients(&mut graph, None, &fetches, &feeds, None)
    {
        fetches.extend(gradients.into_iter().flatten());
    }
    if let Ok(output) = graph.find_output("folder") {
        feeds.push(output);
        values.push(Tensor::string(folder.name())?);
    }
    let targets: Vec<_> = run
        .targets
        .iter()
        .filter_map(|name| graph.find(name))
        .collect();
    drop(graph);
    let request = Request {
        feeds: &feeds,
        values: &values.iter().collect::<Vec<_>>(),
        fetches: &fetches,
        targets: &targets,
    };
    session.run(request, None, None, |_, _| {})
}
