//! The targets. Each must run for minutes, so related parsers share one, and a first byte picks.

mod decoders;
mod files;
mod graphs;
mod grpc;
mod kernels;
mod text;

use std::sync::LazyLock;

use millrace_exec::{PreparedOp, RunControl, Runtime, RuntimeOptions, Workspace};
use millrace_graph::{AttrValue, Attrs};
use millrace_kernels::registry;
use millrace_tensor::{Result, TString, Tensor};

use crate::Target;
use crate::sandbox::PATIENCE;

/// Every target.
pub const TARGETS: &[Target] = &[
    // Images, audio, Examples and the other formats that ops decode.
    decoders::TARGET,
    // SavedModels, checkpoints and record files.
    files::TARGET,
    // Importing, differentiating, planning and running a graph.
    graphs::TARGET,
    // Conversations with a server's handlers.
    grpc::TARGET,
    // Every kernel, with extreme attributes, shapes and values.
    kernels::TARGET,
    // Small languages: names, specs, equations, patterns and the text format.
    text::TARGET,
];

/// Larger seeds only slow a search down.
const LONGEST_SEED: usize = 16 << 10;

/// One of the parsers of a target.
struct Parser {
    /// It gets a byte from which to take options, and the text to parse.
    parse: fn(u8, &[u8]) -> Result<()>,
    /// Texts, of which it accepts some.
    examples: fn() -> Vec<Vec<u8>>,
}

fn run_one_of(parsers: &[Parser], input: &[u8]) {
    if let [choice, options, text @ ..] = input {
        _ = (parsers[usize::from(*choice) % parsers.len()].parse)(*options, text);
    }
}

/// For each parser, a few dozen of the examples that it accepts, with options under which it does.
fn seeds_of(parsers: &[Parser]) -> Vec<Vec<u8>> {
    const EACH: usize = 48;
    let mut seeds = Vec::new();
    for (choice, parser) in (0..).zip(parsers) {
        let mut examples = (parser.examples)();
        examples.retain(|text| !text.is_empty() && text.len() <= LONGEST_SEED);
        let step = examples.len().div_ceil(4 * EACH).max(1);
        let accepted =
            (examples.iter().step_by(step).zip((0..=255).cycle())).filter_map(|(text, options)| {
                let is_accepted = |&options: &u8| (parser.parse)(options, text).is_ok();
                let options = [options, 0].into_iter().find(is_accepted)?;
                Some([&[choice, options], &text[..]].concat())
            });
        let accepted: Vec<_> = accepted.collect();
        assert!(!accepted.is_empty(), "parser {choice} accepts no example");
        seeds.extend(
            accepted
                .iter()
                .step_by(accepted.len().div_ceil(EACH))
                .cloned(),
        );
    }
    seeds
}

/// The examples for a parser that the ops with `op` in their names use.
fn near(op: &str) -> Vec<Vec<u8>> {
    crate::recorded::strings_near(op).into_iter().collect()
}

/// Takes a choice out of a byte of options.
fn choose<T: Clone>(options: &mut u8, among: &[T]) -> T {
    let chosen = among[usize::from(*options) % among.len()].clone();
    *options /= among.len() as u8;
    chosen
}

/// Runs an op that keeps no state, with a list of tensors for each of its arguments.
fn call(op: &str, attrs: &[(&str, AttrValue)], arguments: &[&[Tensor]]) -> Result<Vec<Tensor>> {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Runtime::new(registry().clone(), RuntimeOptions::from_environment(1)));
    let signature = registry().ops().signature(op).unwrap();
    let types: Vec<Vec<_>> = (arguments.iter())
        .map(|list| list.iter().map(Tensor::dtype).collect())
        .collect();
    let attrs = (attrs.iter()).fold(Attrs::default(), |all, (name, value)| {
        all.with(name, value.clone())
    });
    let attrs = signature.infer_attrs(&attrs, &types)?;
    let (mut control, mut results) = (RunControl::default(), Vec::new());
    control.set_timeout(PATIENCE);
    PreparedOp::new(&RUNTIME, &signature, &attrs, &types.concat(), false)?.run(
        &RUNTIME,
        &control,
        &mut Workspace::default(),
        &arguments.iter().copied().flatten().collect::<Vec<_>>(),
        &mut results,
    )?;
    Ok(results)
}

/// A vector of strings.
fn strings(items: &[&[u8]]) -> Result<Tensor> {
    let items = items.iter().map(|item| TString::new(item));
    let items = items.collect::<Result<Vec<_>>>()?;
    Tensor::from_slice(&[items.len()], &items)
}
