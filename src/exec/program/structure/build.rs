//! Making the nested programs.
//!
//! Neighbouring items of one choice become one `If`. A choice may thus become several, as when a
//! gradient returns to a branch; what a later one reads from an earlier one is passed on as an
//! output, for which the other side has a stand-in.

use std::sync::Arc;

use millrace_graph::Attrs;
use millrace_tensor::{PartialShape, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::regions::{Choice, MAX_DEPTH, Part, ROOT, RegionId, Regions};
use super::schedule::{Item, Schedule, Work};
use crate::program::Op;
use crate::{Fact, Node, NodeId, Program, Registry, Value};

/// A program being made, with what the source's values have become in it.
#[derive(Default)]
struct Scope {
    program: Program,
    values: FxHashMap<Value, Value>,
    /// The source's values that its items have made, in order.
    made: Vec<Value>,
    /// How many programs are around it.
    depth: usize,
}

impl Scope {
    fn append(&mut self, node: Node) -> NodeId {
        let id = self.program.insert(node);
        self.program.order.push(id);
        id
    }

    fn define(&mut self, source: Value, value: Value) {
        self.values.insert(source, value);
        self.made.push(source);
    }

    fn constant(&mut self, tensor: Tensor) -> Value {
        let fact = Fact::of(tensor.into());
        self.append(Node::new("constant".into(), Op::Constant, [], [fact]))
            .output(0)
    }

    fn finish(mut self, results: Vec<Value>) -> Program {
        self.program.set_results(results);
        self.program
    }
}

struct Builder<'a> {
    registry: &'a Registry,
    source: &'a Program,
    regions: &'a Regions<'a>,
    schedule: &'a Schedule,
}

pub(super) fn build(
    registry: &Registry,
    source: &Program,
    regions: &Regions<'_>,
    schedule: &Schedule,
) -> Option<Program> {
    let builder = Builder {
        registry,
        source,
        regions,
        schedule,
    };
    let mut scope = builder.scope_of(source.arguments(), 0)?;
    builder.items(&mut scope, ROOT, &Vec::from_iter(&schedule.items[ROOT]))?;
    let results = builder.read_all(&mut scope, source.results().iter().copied())?;
    Some(scope.finish(results))
}

impl Builder<'_> {
    fn fact_like(&self, value: Value) -> Fact {
        Fact::new(self.source.dtype(value), PartialShape::unknown())
    }

    fn scope_of(&self, arguments: &[Value], depth: usize) -> Option<Scope> {
        let mut scope = Scope {
            depth,
            ..Scope::default()
        };
        for &value in arguments {
            let argument = scope.program.add_argument(&self.fact_like(value));
            scope.values.insert(value, argument);
        }
        (depth <= MAX_DEPTH).then_some(scope)
    }

    fn read(&self, scope: &mut Scope, value: Value) -> Option<Value> {
        let value = self.regions.origin(value);
        if self.regions.part(value.node) == Part::Constant && !scope.values.contains_key(&value) {
            let copy = self.copy(scope, value.node)?;
            scope.program.node_mut(copy).must_run = false;
            scope.values.insert(value, copy.output(0));
        }
        scope.values.get(&value).copied()
    }

    fn read_all(
        &self,
        scope: &mut Scope,
        values: impl IntoIterator<Item = Value>,
    ) -> Option<Vec<Value>> {
        values
            .into_iter()
            .map(|value| self.read(scope, value))
            .collect()
    }

    fn copy(&self, scope: &mut Scope, id: NodeId) -> Option<NodeId> {
        let mut node = self.source.node(id).clone();
        (node.inputs, node.after) = (self.read_all(scope, node.inputs)?.into(), Vec::new());
        node.outputs
            .iter_mut()
            .for_each(|fact| *fact = fact.unused());
        Some(scope.append(node))
    }

    fn step(&self, scope: &mut Scope, id: NodeId) -> Option<NodeId> {
        let copy = self.copy(scope, id)?;
        for index in 0..self.source.node(id).outputs.len() {
            scope.define(id.output(index), copy.output(index));
        }
        Some(copy)
    }

    /// A node whose outputs have the types of its last body's results.
    fn with_bodies(
        &self,
        op: &str,
        name: Arc<str>,
        inputs: Vec<Value>,
        bodies: [Program; 2],
    ) -> Option<Node> {
        let signature = self.registry.ops().signature(op).ok()?;
        let mut node = Node::named(self.registry, name, signature, Attrs::default());
        let types = bodies[1]
            .results()
            .iter()
            .map(|&result| bodies[1].dtype(result));
        node.outputs = types
            .map(|dtype| Fact::new(dtype, PartialShape::unknown()))
            .collect();
        node.inputs = inputs.into();
        bodies.into_iter().for_each(|body| node.add_body(body));
        Some(node)
    }

    /// An `If` or a `While` takes any tensor for a condition, whereas a switch takes only a scalar.
    fn predicate(&self, scope: &mut Scope, choice: Choice) -> Option<Value> {
        let signature = self.registry.ops().signature("EnsureShape").ok()?;
        let name = self.source.node(choice.predicate.node).name.clone();
        let attrs = Attrs::default().with("shape", PartialShape::scalar());
        let mut node = Node::named(self.registry, name, signature, attrs);
        node.inputs.push(self.read(scope, choice.predicate)?);
        node.outputs.push(self.fact_like(choice.predicate));
        Some(scope.append(node).output(0))
    }

    /// The choice in `region` that an item belongs to, and its side unless it joins the two.
    fn choice_of(&self, item: &Item, region: RegionId) -> Option<(Choice, Option<bool>)> {
        let mut path = self.regions.path(item.region);
        match (path.find(|(choice, _)| choice.within == region), item.work) {
            (Some((choice, side)), _) => Some((choice, Some(side))),
            (None, Work::Loop(_)) => None,
            (None, Work::Node(id)) => match self.regions.part(id) {
                Part::Join(choice, _) => Some((choice, None)),
                _ => None,
            },
        }
    }

    /// Adds items that are in `region` or further in.
    fn items(&self, scope: &mut Scope, region: RegionId, items: &[&Item]) -> Option<()> {
        let choice_of = |item: &Item| self.choice_of(item, region).map(|(choice, _)| choice);
        for run in items.chunk_by(|a, b| choice_of(a).is_some() && choice_of(a) == choice_of(b)) {
            match (choice_of(run[0]), run[0].work) {
                (Some(choice), _) => self.branch(scope, choice, run)?,
                (None, Work::Node(id)) => self.step(scope, id).map(drop)?,
                (None, Work::Loop(frame)) => self.repeat(scope, frame)?,
            }
        }
        Some(())
    }

    fn branch(&self, scope: &mut Scope, choice: Choice, run: &[&Item]) -> Option<()> {
        let mut seen = FxHashSet::default();
        let mut arguments: Vec<_> = run
            .iter()
            .flat_map(|item| item.reads.iter().copied())
            .collect();
        arguments.retain(|&value| {
            let is_constant = self.regions.part(value.node) == Part::Constant;
            !is_constant && scope.values.contains_key(&value) && seen.insert(value)
        });
        let side = |side| {
            self.side(
                self.scope_of(&arguments, scope.depth + 1)?,
                choice,
                side,
                run,
            )
        };
        let mut sides = [side(true)?, side(false)?];

        let last = run.last()?;
        let mut outputs: Vec<_> = sides
            .iter()
            .flat_map(|side| side.made.iter().copied())
            .collect();
        outputs.retain(|&value| {
            self.schedule.is_read_after(value, last.position) && seen.insert(value)
        });
        let mut results = [Vec::new(), Vec::new()];
        for (side, results) in sides.iter_mut().zip(&mut results) {
            for &output in &outputs {
                results.push(match side.values.get(&output) {
                    Some(&value) => value,
                    None => side.constant(Tensor::zeros(self.source.dtype(output), &[0]).ok()?),
                });
            }
        }
        let ([taken, other], [taken_results, other_results]) = (sides, results);
        let bodies = [taken.finish(taken_results), other.finish(other_results)];
        let mut inputs = vec![self.predicate(scope, choice)?];
        inputs.extend(self.read_all(scope, arguments)?);
        let id = scope.append(self.with_bodies(
            "StatelessIf",
            self.name_of(last.work),
            inputs,
            bodies,
        )?);
        for (index, output) in outputs.into_iter().enumerate() {
            scope.define(output, id.output(index));
        }
        Some(())
    }

    fn side(&self, mut scope: Scope, choice: Choice, side: bool, run: &[&Item]) -> Option<Scope> {
        let region = self.regions.sides(choice)[usize::from(side)];
        let side_of = |item: &Item| self.choice_of(item, choice.within)?.1;
        let items: Vec<_> = run
            .iter()
            .copied()
            .filter(|item| side_of(item) != Some(!side))
            .collect();
        for items in items.chunk_by(|a, b| side_of(a).is_some() && side_of(b).is_some()) {
            if let (None, Work::Node(id)) = (side_of(items[0]), items[0].work) {
                let taken = usize::from(self.regions.part(id) != Part::Join(choice, side));
                let value = self.read(&mut scope, self.source.node(id).inputs[taken])?;
                scope.define(id.output(0), value);
                if self.source.uses(id.output(1)) > 0 {
                    let index = scope.constant(Tensor::scalar(taken as i32).ok()?);
                    scope.define(id.output(1), index);
                }
            } else {
                self.items(&mut scope, region, items)?;
            }
        }
        Some(scope)
    }

    fn name_of(&self, work: Work) -> Arc<str> {
        let id = match work {
            Work::Node(id) => id,
            Work::Loop(frame) => self.regions.frames[frame].exits[0],
        };
        self.source.node(id).name.clone()
    }

    /// A `While` whose variables are those of the frame, and then the constants that enter it.
    fn repeat(&self, scope: &mut Scope, number: usize) -> Option<()> {
        let (frame, input_of) = (&self.regions.frames[number], |id| {
            self.source.node(id).inputs[0]
        });
        let choice = frame.condition?;
        let invariants =
            || (frame.enters.iter().copied()).filter(|&id| !self.regions.enters_once(id));
        let variables = || frame.variables.iter().copied();
        let arguments = variables().map(|(merge, ..)| merge).chain(invariants());
        let arguments: Vec<_> = arguments.map(|id| id.output(0)).collect();

        let (mut testing, mut repeated) = (Vec::new(), Vec::new());
        for item in &self.schedule.items[number] {
            match self.choice_of(item, frame.root) {
                Some((made, Some(true))) if made == choice => repeated.push(item),
                Some((made, _)) if made == choice => return None,
                _ => testing.push(item),
            }
        }
        let mut condition = self.scope_of(&arguments, scope.depth + 1)?;
        self.items(&mut condition, frame.root, &testing)?;
        let goes_on = self.predicate(&mut condition, choice)?;

        // The body may read what the condition computed, so it does that again where it can.
        let mut body = self.scope_of(&arguments, scope.depth + 1)?;
        for item in testing.iter().filter(|item| item.region == frame.root) {
            if let Work::Node(id) = item.work
                && self.regions.part(id) == Part::Step
                && self.source.node(id).is_pure()
                && let Some(copy) = self.step(&mut body, id)
            {
                body.program.node_mut(copy).must_run = false;
            }
        }
        self.items(&mut body, self.regions.sides(choice)[1], &repeated)?;
        let next = variables().map(|(.., next)| input_of(next.node));
        let results = self.read_all(&mut body, next.chain(invariants().map(|id| id.output(0))))?;

        let first = variables()
            .map(|(_, first, _)| first.node)
            .chain(invariants());
        let inputs = self.read_all(scope, first.map(input_of))?;
        let bodies = [condition.finish(vec![goes_on]), body.finish(results)];
        let name = self.name_of(Work::Loop(number));
        let id = scope.append(self.with_bodies("StatelessWhile", name, inputs, bodies)?);
        let places: FxHashMap<_, _> = arguments.into_iter().zip(0..).collect();
        for &exit in &frame.exits {
            let place = places.get(&self.regions.origin(input_of(exit)))?;
            scope.define(exit.output(0), id.output(*place));
        }
        Some(())
    }
}
