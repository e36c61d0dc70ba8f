//! Calls every kernel with extreme attributes, shapes and values.
//!
//! A case starts as a valid call, taken from the recorded scenarios or found from the op's
//! signature, and a string of bytes says how to spoil it and how to run it. Any status is a pass.
//! The test `sweep` goes through all ops, and [`fuzz`] lets a fuzzer choose.

#![forbid(unsafe_code)]

mod case;
mod choices;
mod extremes;
mod invent;
mod mutate;
mod run;
mod trace;
mod values;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

pub use case::Case;
pub use choices::Choices;
use flate2::read::GzDecoder;
use millrace_kernels::registry;
use millrace_tensor::Result;
pub use run::Use;
use trace::Trace;

/// The scenarios that the kernel tests replay.
pub const RECORDED: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../kernels/tests/recorded/answers"
);

#[derive(Default)]
struct OpSeeds {
    /// Steps of traces, the cheapest first.
    recorded: Vec<(Arc<Trace>, usize)>,
    invented: OnceLock<Vec<Case>>,
}

/// Valid calls of every op that has a kernel.
pub struct Seeds {
    by_op: BTreeMap<&'static str, OpSeeds>,
    /// How often a valid call is guessed at, for an op that no scenario has.
    guesses: usize,
}

impl Seeds {
    /// Reads the scenarios in these folders. From here on the process trusts no model, so its
    /// ops can reach only the sweep's folder in `ram://`, and they print nothing.
    pub fn load(folders: &[impl AsRef<Path>], guesses: usize) -> io::Result<Self> {
        millrace_files::Trust::withhold_from_all();
        millrace_exec::log::add_listener(|_| {});
        let mut ops =
            BTreeMap::from_iter(registry().kernel_names().map(|op| (op, OpSeeds::default())));
        let mut paths = Vec::new();
        for folder in folders {
            for entry in fs::read_dir(folder)? {
                paths.push(entry?.path());
            }
        }
        paths.sort_unstable();
        for path in paths {
            let mut json = Vec::new();
            GzDecoder::new(File::open(path)?).read_to_end(&mut json)?;
            let scenarios: Vec<serde_json::Value> = serde_json::from_slice(&json)?;
            // Some graphs are recorded because they are refused.
            for trace in scenarios.iter().flat_map(Trace::record).map(Arc::new) {
                for (step, call) in trace.calls().enumerate() {
                    if let Some(op) = ops.get_mut(&*call.signature.name) {
                        op.recorded.push((trace.clone(), step));
                    }
                }
            }
        }
        for op in ops.values_mut() {
            op.recorded
                .sort_by_cached_key(|(trace, step)| cost(trace, *step));
        }
        Ok(Self {
            by_op: ops,
            guesses,
        })
    }

    /// The ops, in the order of their names.
    pub fn ops(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.by_op.keys().copied()
    }

    /// The ops that some scenario calls.
    fn recorded_ops(&self) -> impl Iterator<Item = &'static str> {
        let ops = self.by_op.iter();
        ops.filter_map(|(&op, seeds)| (!seeds.recorded.is_empty()).then_some(op))
    }

    fn recorded_case(&self, op: &str, neighbours: bool, choices: &mut Choices) -> Option<Case> {
        let recorded = &self.by_op[op].recorded;
        let index = choices
            .below(recorded.len())
            .min(choices.below(recorded.len()));
        let (trace, step) = recorded.get(index)?;
        Some(trace.case(*step, neighbours))
    }

    /// Makes sure that there are seeds of `op`, which may take many trials.
    pub fn prepare(&self, op: &str) {
        let seeds = &self.by_op[op];
        if seeds.recorded.is_empty() {
            seeds.invented.get_or_init(|| invent::invent(self, op));
        }
    }

    /// A spoilt call of `op`.
    pub fn case(&self, op: &str, choices: &mut Choices) -> Option<Case> {
        self.prepare(op);
        let mut case = (self.recorded_case(op, choices.one_in(4), choices))
            .or_else(|| choices.any(self.by_op[op].invented.get()?))?;
        mutate::mutate(&mut case, choices);
        Some(case)
    }
}

/// About how long a step's case takes, as a number of elements.
fn cost(trace: &Trace, step: usize) -> usize {
    const CALL: usize = 500;
    let elements = |call: &case::Call| call.values().map(|value| value.len()).sum::<usize>();
    trace.history(step).map(|call| CALL + elements(call)).sum()
}

/// Runs a case eagerly and in one other way, and gives the better outcome.
pub fn exercise(case: &Case, choices: &mut Choices) -> Result<()> {
    let way = choices.of([
        Use::OptimisedGraph,
        Use::Graph,
        Use::OptimisedGraph,
        Use::Function,
    ]);
    case.run(Use::Eager, choices).or(case.run(way, choices))
}

/// Runs the case that `bytes` describe. The caller sets a memory budget.
pub fn fuzz(bytes: &[u8]) {
    static SEEDS: LazyLock<Seeds> = LazyLock::new(|| {
        Seeds::load(&[RECORDED], 100).expect("the recorded scenarios can be read")
    });
    let choices = &mut Choices::new(bytes);
    let op = SEEDS.ops().nth(choices.below(SEEDS.ops().len()));
    if let Some(case) = op.and_then(|op| SEEDS.case(op, choices)) {
        _ = exercise(&case, choices);
    }
}
