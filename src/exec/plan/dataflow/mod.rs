//! The executor for steps that wait, and for TensorFlow 1's control flow. A step runs when its
//! inputs have arrived; all steps still run on the caller's thread.

mod run;
mod waiting;

use std::ops::Range;

use millrace_tensor::{Result, Tensor};
use rustc_hash::FxHashMap;

use super::step::Step;
use crate::kernel::Operand;
use crate::{Constant, Context, Flow, Program, Runtime, Value, murmur};

/// Where a value or a control signal goes.
#[derive(Clone, Copy)]
enum Edge {
    Input { vertex: usize, position: usize },
    Control { vertex: usize },
    Result(usize),
}

/// What a vertex does besides running its kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Plain,
    Send,
    Merge,
    Trigger,
    Enter { loop_id: usize, is_constant: bool },
    Exit,
    NextIteration,
}

struct Vertex {
    step: Step,
    role: Role,
    /// Where its inputs are among a run's slots.
    slots: Range<usize>,
    /// How many inputs arrive in one iteration: a loop's merge gets only one of its two.
    arriving: usize,
    control_inputs: usize,
    /// The edges of each output.
    outputs: Vec<Vec<Edge>>,
    controlled: Vec<Edge>,
}

pub(super) struct Dataflow {
    vertices: Vec<Vertex>,
    arguments: Vec<Vec<Edge>>,
    result_count: usize,
    slot_count: usize,
    /// For each loop, the hash of its name and how many vertices enter it.
    entries: Vec<(u64, usize)>,
}

impl Dataflow {
    pub(super) fn new(runtime: &Runtime, program: &Program) -> Result<Self> {
        let program = &with_constants(program);
        let steps = || program.nodes().filter(|(_, node)| node.is_step());
        let mut edges: FxHashMap<Value, Vec<Edge>> = FxHashMap::default();
        let mut controlled = vec![Vec::new(); program.id_limit()];
        for (vertex, (_, node)) in steps().enumerate() {
            for (position, &input) in node.inputs().iter().enumerate() {
                edges
                    .entry(input)
                    .or_default()
                    .push(Edge::Input { vertex, position });
            }
            node.after
                .iter()
                .for_each(|id| controlled[id.index()].push(Edge::Control { vertex }));
        }
        for (index, &result) in program.results().iter().enumerate() {
            edges.entry(result).or_default().push(Edge::Result(index));
        }

        let mut edges_of = |value| edges.remove(&value).unwrap_or_default();
        let (mut loops, mut entries) = (FxHashMap::default(), Vec::new());
        let (mut vertices, mut slot_count) = (Vec::new(), 0);
        for (id, node) in steps() {
            let role = match node.flow() {
                None | Some(Flow::Irregular | Flow::Switch) => Role::Plain,
                Some(Flow::Send) => Role::Send,
                Some(Flow::Trigger) => Role::Trigger,
                Some(Flow::Merge) => Role::Merge,
                Some(Flow::Exit) => Role::Exit,
                Some(Flow::NextIteration) => Role::NextIteration,
                Some(Flow::Enter) => {
                    let name = node.attrs().string("frame_name")?;
                    let loop_id = *loops.entry(name).or_insert(entries.len());
                    entries.resize(loops.len(), (murmur(name.as_bytes()), 0));
                    entries[loop_id].1 += 1;
                    Role::Enter {
                        loop_id,
                        is_constant: node.attrs().bool("is_constant")?,
                    }
                }
            };
            let loops_back = (node.inputs().iter())
                .any(|input| program.node(input.node).flow() == Some(Flow::NextIteration));
            slot_count += node.inputs().len();
            vertices.push(Vertex {
                slots: slot_count - node.inputs().len()..slot_count,
                step: Step::new(runtime, program, node, |i, _| Ok(Operand::Last(i as u32)))?,
                role,
                arriving: if role == Role::Merge && loops_back {
                    1
                } else {
                    node.inputs().len()
                },
                control_inputs: node.after.len(),
                outputs: (0..node.outputs().len())
                    .map(|i| edges_of(id.output(i)))
                    .collect(),
                controlled: std::mem::take(&mut controlled[id.index()]),
            });
        }
        let arguments = program
            .arguments()
            .iter()
            .map(|&argument| edges_of(argument))
            .collect();
        Ok(Self {
            vertices,
            arguments,
            result_count: program.results().len(),
            slot_count,
            entries,
        })
    }

    pub(super) fn run(
        &self,
        cx: &Context<'_>,
        arguments: Vec<Tensor>,
        results: &mut Vec<Tensor>,
    ) -> Result<()> {
        results.extend(run::run(self, cx, arguments)?);
        Ok(())
    }
}

/// Marks the values that are copies of constants whenever they are live, so that kernels pack
/// their weights once. They still travel along the edges, which is how liveness does.
fn with_constants(program: &Program) -> Program {
    let mut marked = program.clone();
    for (id, node) in program.nodes() {
        let copied = || marked.constant(*node.inputs().first()?).cloned();
        let constant = match (node.op(), node.flow()) {
            ("Const", _) => node.attrs().tensor("value").ok().map(Constant::new),
            ("Identity", _) | (_, Some(Flow::Switch | Flow::Enter)) => copied(),
            _ => None,
        };
        for fact in &mut marked.node_mut(id).outputs {
            if let Some(constant) = constant
                .as_ref()
                .filter(|value| value.dtype() == fact.dtype)
            {
                (fact.shape, fact.constant) = (constant.shape().into(), Some(constant.clone()));
            }
        }
    }
    marked
}
