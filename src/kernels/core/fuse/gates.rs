//! A recurrent cell as one step: a product, its split into gates, and the formulas of those gates.
//!
//! The work is cut by units instead of by op. A thread computes every gate of its units and
//! combines them in its own cache, so only the new state moves between cores.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use millrace_compute::elementwise::{Chain, Operand};
use millrace_compute::matmul::{Matrix, Product, Right, panel_len};
use millrace_compute::{Epilogue, Rows, ThreadPool};
use millrace_exec::{Editor, Kernel, NodeId, Operation, Program, Setup, Value, kernel};
use millrace_tensor::{DType, Result, Shape, error};
use smallvec::SmallVec;

use super::formula::Formula;
use super::linear::{Core, Layer};
use super::pattern::ints;
use crate::matmul::Weights;
use crate::tail::Tail;

/// The most values of one gate at a time, so that all of a block's stay in the nearest cache.
const BLOCK_VALUES: usize = 1024;
/// With more rows than this the product dwarfs the rest, and is better cut its own way.
const MOST_ROWS: usize = 32;
/// How many nodes after the first formula are searched for the others.
const LOOK_AHEAD: usize = 8;

/// An operand of a formula.
#[derive(Clone, Copy)]
enum Source {
    Gate(usize),
    /// The result of an earlier formula.
    Result(usize),
    /// An input of the step that has a value for each row and unit, by its place in `states`.
    State(usize),
    /// An input of the step that has one value.
    Scalar(usize),
}

/// Its inputs are those of the product, then the others of the formulas. Each formula is an output.
#[derive(Clone)]
struct Cell {
    rows: usize,
    depth: usize,
    units: usize,
    gates: usize,
    tail: Tail,
    formulas: Vec<(Chain, Vec<Source>)>,
    states: Vec<usize>,
    /// The node that each formula was.
    nodes: Vec<NodeId>,
}

/// Makes the cell at its first formula, and replaces each later one when the sweep reaches it.
pub(super) fn fuse(editor: &mut Editor<'_>) -> Result<()> {
    if editor.current().fused::<Formula>().is_none() {
        return Ok(());
    }
    let computed = editor.current().inputs().iter().find_map(|input| {
        let nodes = &editor.node(input.node).fused::<Cell>()?.nodes;
        Some(
            input
                .node
                .output(nodes.iter().position(|&id| id == editor.id())?),
        )
    });
    if let Some(value) = computed {
        editor.replace(&[value]);
    } else if let Some((cell, inputs)) = find(editor, editor.id()) {
        let outputs = vec![editor.fact(editor.output(0)).clone(); cell.formulas.len()];
        let id = editor.add_fused(cell, &inputs, &outputs);
        editor.replace(&[id.output(0)]);
    }
    Ok(())
}

/// The product that a `Split` cuts into gates, as a cell without formulas.
fn gates_of(program: &Program, split: NodeId) -> Option<(Cell, Vec<Value>)> {
    let node = program.node(split);
    let &[axis, product] = node
        .inputs()
        .first_chunk()
        .filter(|_| node.op() == "Split")?;
    let layer = Layer::of(program, product).filter(|layer| layer.op.reshape.is_none())?;
    let Core::Product(op) = layer.op.core else {
        return None;
    };
    let &[rows, depth] = &*program.shape(layer.operands[0]).to_shape()? else {
        return None;
    };
    let (gates, units) = (node.outputs().len(), node.outputs().first()?.shape.dim(1)?);
    let fits = program.is_private(product)
        && matches!(ints(program, axis)?[..], [1 | -1])
        && op.transposed == [false; 2]
        && **program.constant(layer.operands[1])?.shape() == [depth, gates * units]
        && (1..=MOST_ROWS).contains(&rows)
        && depth > 0
        && units > 0
        && units.is_multiple_of(panel_len());
    let (formulas, states, nodes) = Default::default();
    let cell = Cell {
        rows,
        depth,
        units,
        gates,
        tail: op.tail,
        formulas,
        states,
        nodes,
    };
    fits.then(|| (cell, program.node(product.node).inputs().to_vec()))
}

/// The cell whose first formula is `first`, if its formulas are all that use the gates.
fn find(program: &Program, first: NodeId) -> Option<(Cell, Vec<Value>)> {
    let (split, (mut cell, mut inputs)) = (program.node(first).inputs().iter())
        .find_map(|input| Some((input.node, gates_of(program, input.node)?)))?;
    let shape = program.shape(split.output(0));
    let mut unread: usize = (0..cell.gates)
        .map(|gate| program.uses(split.output(gate)))
        .sum();
    for (id, node) in program
        .nodes()
        .skip_while(|&(id, _)| id != first)
        .take(LOOK_AHEAD)
    {
        let reads = node
            .inputs()
            .iter()
            .filter(|input| input.node == split)
            .count();
        if reads == 0 {
            continue;
        }
        let formula = node
            .fused::<Formula>()
            .filter(|_| program.shape(id.output(0)) == shape)?;
        let mut sources = Vec::new();
        for &input in node.inputs() {
            sources.push(
                match cell.nodes.iter().position(|&earlier| earlier == input.node) {
                    Some(earlier) => Source::Result(earlier),
                    None if input.node == split => Source::Gate(input.index()),
                    // The cell runs in the first formula's place, where nothing later exists yet.
                    None if id != first && !program.node(first).inputs().contains(&input) => {
                        return None;
                    }
                    None => {
                        inputs.push(input);
                        if program.shape(input) == shape {
                            cell.states.push(inputs.len() - 1);
                            Source::State(cell.states.len() - 1)
                        } else {
                            (program.shape(input).rank()? == 0)
                                .then_some(Source::Scalar(inputs.len() - 1))?
                        }
                    }
                },
            );
        }
        // A later formula finds the cell through the result that it reads.
        if id != first
            && !sources
                .iter()
                .any(|source| matches!(source, Source::Result(_)))
        {
            return None;
        }
        cell.formulas.push((formula.chain.clone(), sources));
        cell.nodes.push(id);
        unread -= reads;
    }
    (unread == 0).then_some((cell, inputs))
}

impl Operation for Cell {
    fn name(&self) -> String {
        format!("{}+Gates", self.tail.name("MatMul"))
    }

    fn prepare(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let (cell, columns) = (self.clone(), self.gates * self.units);
        let weights = Weights::of_input(setup, 1, &Shape::new(&[self.depth, columns])?, false)?
            .ok_or_else(|| error!(Internal, "the cell's weights are not constant"))?;
        let widest = (BLOCK_VALUES / self.rows).min(self.units / setup.pool().threads());
        let width = (panel_len()..=widest)
            .step_by(panel_len())
            .filter(|&w| self.units.is_multiple_of(w));
        let width = width.last().unwrap_or(panel_len());
        // Walking the weights back and forth starts each step on those that are still in cache.
        let backwards = AtomicBool::new(false);
        kernel(move |cx, inputs| {
            let backwards = backwards.fetch_not(Relaxed);
            let Cell {
                rows,
                depth,
                units,
                gates,
                ..
            } = cell;
            cx.count_flops(|| 2.0 * (rows * depth * columns) as f64);
            let epilogue = cell.tail.epilogue(inputs, 2, rows * columns, columns)?;
            let data = (0..inputs.count())
                .map(|input| {
                    inputs
                        .get(input)
                        .map_or(weights.values(), |input| input.values())
                })
                .collect::<Result<SmallVec<[_; 8]>>>()?;
            let (pool, block_len) = (cx.pool(), rows * width);
            let (count, results_len) = (cell.formulas.len(), cell.formulas.len() * block_len);
            let mut results = cx.scratch(count * rows * units)?;
            let mut scratch =
                cx.scratch((gates + cell.states.len()) * block_len * pool.threads())?;
            let (blocks, cost) = (
                Rows::new(&mut results, results_len),
                block_len * gates * depth / 16,
            );
            pool.split_with_scratch(
                units / width,
                cost,
                blocks,
                &mut scratch,
                |blocks, results, scratch| {
                    for index in in_order(0..blocks.len(), backwards) {
                        let first = (blocks.start + index) * width;
                        let (units, results) =
                            (first..first + width, &mut results[index * results_len..]);
                        cell.multiply(&data, &epilogue, units.clone(), backwards, scratch);
                        cell.combine(pool, &data, units, results, scratch);
                    }
                },
            );
            let output = |formula: usize| {
                let mut output = cx.alloc(DType::F32, &[rows, units])?;
                let pieces = output.values_mut::<f32>()?.chunks_mut(width);
                for (index, piece) in pieces.enumerate() {
                    let (row, block) = (index * width / units, index * width % units / width);
                    piece.copy_from_slice(
                        &results[block * results_len + formula * block_len + row * width..]
                            [..width],
                    );
                }
                Ok(output)
            };
            (0..count).map(output).collect()
        })
    }
}

fn in_order(range: Range<usize>, backwards: bool) -> impl Iterator<Item = usize> {
    range
        .clone()
        .zip(range.rev())
        .map(move |(up, down)| if backwards { down } else { up })
}

impl Cell {
    /// Writes each gate of some units, one matrix after another.
    fn multiply(
        &self,
        data: &[&[f32]],
        epilogue: &Epilogue<'_>,
        units: Range<usize>,
        backwards: bool,
        gates: &mut [f32],
    ) {
        let (rows, depth, columns) = (self.rows, self.depth, units.len());
        for gate in in_order(0..self.gates, backwards) {
            let column = gate * self.units + units.start;
            let operands = (
                Matrix::new(data[0], depth),
                Right::Packed(&data[1][column * depth..]),
            );
            let out = &mut gates[gate * rows * columns..];
            Product {
                rows,
                depth,
                columns,
            }
            .run_here(operands, &epilogue.at(0, column), out, columns, &mut []);
        }
    }

    /// Writes each formula of those units likewise. `scratch` starts with their gates.
    fn combine(
        &self,
        pool: &ThreadPool,
        data: &[&[f32]],
        units: Range<usize>,
        results: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (width, len) = (units.len(), self.rows * units.len());
        let (gates, states) = scratch.split_at_mut(self.gates * len);
        for (&input, copy) in self.states.iter().zip(states.chunks_mut(len)) {
            for (row, copy) in data[input].chunks(self.units).zip(copy.chunks_mut(width)) {
                copy.copy_from_slice(&row[units.clone()]);
            }
        }
        for (index, (chain, sources)) in self.formulas.iter().enumerate() {
            let (earlier, out) = results.split_at_mut(index * len);
            let operands: SmallVec<[_; Chain::MAX_INPUTS]> = (sources.iter())
                .map(|source| match *source {
                    Source::Gate(gate) => Operand::full(&gates[gate * len..]),
                    Source::Result(formula) => Operand::full(&earlier[formula * len..]),
                    Source::State(state) => Operand::full(&states[state * len..]),
                    Source::Scalar(input) => Operand::scalar(&data[input][0]),
                })
                .collect();
            chain.run(pool, &operands, &mut out[..len]);
        }
    }
}
